"""Kleinberg's hubs and authorities, each summing to 1:

    authority(v) ~ sum of hub(u) over edges u -> v        hub(u) ~ sum of authority(v) over edges u -> v

The answer is the limit of repeating these from equal hubs. Lanczos's method reaches it in about the square
root of as many passes over the edges.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from shoal.algorithms.arguments import check_positive, check_total_weight
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import warn
from shoal.graph.primitives.arrays import Replay
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.graph.primitives.neighbor_reduce import neighbor_sum
from shoal.graph.storage.store import Store
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Floats
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory.pieces import copy_of, fill, for_pieces

Product = Callable[[np.ndarray], np.ndarray]

#: The small eigenproblem grows with the cube of the steps, so the method then starts again.
_MOST_STEPS = 1024


def hits(store: Store, tolerance: float, max_iterations: int, weighted: bool | None) -> Result:
    check_positive("tolerance", tolerance)
    whole_number(max_iterations, "max_iterations", 1)
    if is_weighted := store.uses_weights(weighted):
        store.check_weights("HITS", allow_infinite=False)
        store = rounded(store)
    graph = LocalGraph(store)
    *scores, steps, converged = interruptible(lambda: _scores(graph, tolerance, max_iterations, is_weighted))
    if not converged:
        warn(f"HITS had not converged after {steps} iterations: raise max_iterations or tolerance")
    hubs, authorities = map(graph.column, scores)
    return graph.result({"hub": hubs, "authority": authorities}, converged=converged, supersteps=steps)


def _scores(
    graph: LocalGraph, tolerance: float, limit: int, weighted: bool
) -> tuple[VertexArray, VertexArray, int, bool]:
    inward = partial(neighbor_sum, graph, graph.rows("in", weighted=weighted))
    outward = partial(neighbor_sum, graph, graph.rows("out", weighted=weighted))
    even = graph.vertex_map(np.float64, lambda _: 1 / graph.vertex_count)
    scores = inward(even)
    if not (unit := _total(graph, scores) * graph.vertex_count):
        return even, even, 0, True
    check_total_weight("HITS", unit)

    def product(vector: VertexArray) -> VertexArray:
        """The weights are scaled, since their squares might not fit a float."""
        return _divided(inward(_divided(outward(vector), unit)), unit)

    steps, converged = 0, False
    while steps < limit and not converged:
        start = _shares(graph, scores)
        scores, more, converged = _leading(graph, product, start, tolerance, min(_MOST_STEPS, limit - steps))
        steps += more
    authorities = _shares(graph, scores)
    return _shares(graph, outward(authorities)), authorities, steps, converged


def _leading(
    graph: LocalGraph, product: Product, start: VertexArray, tolerance: float, limit: int
) -> tuple[VertexArray, int, bool]:
    """The leading eigenvector's direction, the steps taken, and whether its residual is within tolerance."""
    basis = Replay(graph.communicator, lambda: (vector for vector, _, _ in _lanczos(graph, product, start)))
    alphas, betas, due = [], [], 1
    for vector, alpha, beta in _lanczos(graph, product, start):
        basis.add(vector)
        alphas.append(alpha)
        betas.append(beta)
        report("running", steps := len(alphas), None, "supersteps")
        if steps < min(due, limit) and beta > tolerance * alphas[0]:
            continue
        # LAPACK may round differently on each machine, so all take the first one's answer.
        values, vectors = np.linalg.eigh(np.diag(alphas) + np.diag(betas[:-1], -1))
        value, mix = graph.communicator.all_gather((values[-1], vectors[:, -1]))[0]
        if (converged := bool(beta * abs(mix[-1]) <= tolerance * value)) or steps == limit:
            break
        due = steps + 1 + steps // 8
    leading = graph.array(np.float64)
    for share, vector in zip(mix * math.copysign(1, mix[0]), basis, strict=True):
        for_pieces(lambda span, s=share, v=vector: _add(leading[span], s, v[span]), graph.size)  # type: ignore[misc]
    return leading, steps, converged


def _lanczos(
    graph: LocalGraph, product: Product, start: VertexArray
) -> Iterator[tuple[VertexArray, float, float]]:
    """Orthonormal vectors, and the diagonals of the matrix in their terms."""
    before = vector = _divided(copy_of(start), math.sqrt(_dot(graph, start, start)))
    beta = 0.0

    def straighten(span: slice) -> float:
        return _straighten(image[span], alpha, vector[span], beta, before[span])

    while True:
        alpha = _dot(graph, image := product(vector), vector)
        beta = math.sqrt(graph.vertex_reduce(sum, straighten))
        yield vector, alpha, beta
        before, vector = vector, _divided(image, beta)


def _dot(graph: LocalGraph, one: VertexArray, other: VertexArray) -> float:
    return float(graph.vertex_reduce(sum, lambda span: np.einsum("i,i", one[span], other[span])))


def _total(graph: LocalGraph, vector: VertexArray) -> float:
    return float(graph.vertex_reduce(sum, lambda span: vector[span].sum()))


def _divided(vector: VertexArray, divisor: float) -> VertexArray:
    for_pieces(lambda span: np.divide(vector[span], divisor, out=vector[span]), len(vector))
    return vector


def _shares(graph: LocalGraph, vector: VertexArray) -> VertexArray:
    """Only rounding makes a score negative."""
    return _divided(fill(vector, lambda span: np.maximum(vector[span], 0.0)), _total(graph, vector))


@kernel
def _add(total: Floats, share: float, vector: Floats) -> None:
    for place in range(len(total)):
        total[place] += share * vector[place]


@kernel
def _straighten(image: Floats, alpha: float, vector: Floats, beta: float, before: Floats) -> float:
    """Take the last two directions out, and return the square of what is left."""
    square = 0.0
    for place in range(len(image)):
        image[place] -= alpha * vector[place] + beta * before[place]
        square += image[place] ** 2
    return square
