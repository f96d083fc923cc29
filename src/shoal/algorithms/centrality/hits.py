"""Kleinberg's hubs and authorities, each summing to 1:

    authority(v) ~ sum of hub(u) over edges u -> v        hub(u) ~ sum of authority(v) over edges u -> v

The answer is the limit of repeating these from equal hubs. Lanczos's method reaches it in about the square
root of as many passes over the edges. Its vectors are kept while they fit, and otherwise made a second time.
"""

import math
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from shoal.algorithms.arguments import check_positive, check_total_weight
from shoal.algorithms.places import of_all, own_rows, pooled
from shoal.algorithms.rows import Rows, weight_at
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import warn
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.storage.store import Direction, Store
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import template as kernel
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import fill, for_pieces, tabulate

Product = Callable[[np.ndarray], np.ndarray]

#: The small eigenproblem grows with the cube of the steps, so the method then starts again.
_MOST_STEPS = 1024
_AHEAD = 32


def hits(store: Store, tolerance: float, max_iterations: int, weighted: bool | None) -> Result:
    check_positive("tolerance", tolerance)
    whole_number(max_iterations, "max_iterations", 1)
    if is_weighted := store.uses_weights(weighted):
        store.check_weights("HITS", allow_infinite=False)
        store = rounded(store)
    hubs, authorities, steps, converged = interruptible(
        lambda: _scores(store, tolerance, max_iterations, is_weighted)
    )
    if not converged:
        warn(f"HITS had not converged after {steps} iterations: raise max_iterations or tolerance")
    scores = {"hub": hubs, "authority": authorities}
    columns = {name: from_numbers(take(it, store.layout.number_of)) for name, it in scores.items()}
    return store.result(columns, converged=converged, supersteps=steps)


def _scores(
    store: Store, tolerance: float, limit: int, weighted: bool
) -> tuple[np.ndarray, np.ndarray, int, bool]:
    inward, outward = _summing(store, "in", weighted), _summing(store, "out", weighted)
    even = tabulate(store.vertex_count, np.float64, lambda _: 1 / store.vertex_count)
    scores = inward(even)
    if not (unit := _total(scores) * store.vertex_count):
        return even, even, 0, True
    check_total_weight("HITS", unit)

    def product(vector: np.ndarray) -> np.ndarray:
        """The weights are scaled, since their squares might not fit a float."""
        return _divided(inward(_divided(outward(vector), unit)), unit)

    steps, converged = 0, False
    while steps < limit and not converged:
        start = _shares(scores)
        scores, more, converged = _leading(store, product, start, tolerance, min(_MOST_STEPS, limit - steps))
        steps += more
    authorities = _shares(scores)
    return _shares(outward(authorities)), authorities, steps, converged


def _leading(
    store: Store, product: Product, start: np.ndarray, tolerance: float, limit: int
) -> tuple[np.ndarray, int, bool]:
    """The leading eigenvector's direction, the steps taken, and whether its residual is within tolerance."""
    basis: list[np.ndarray] = []
    alphas, betas, room, due = [], [], min(of_all(store, memory.room() // 2 // start.nbytes)), 1
    for vector, alpha, beta in _lanczos(product, start):
        basis += [vector] * (len(basis) < room)
        alphas.append(alpha)
        betas.append(beta)
        report("running", steps := len(alphas), None, "supersteps")
        if steps < min(due, limit) and of_all(store, beta > tolerance * alphas[0])[0]:
            continue
        values, vectors = np.linalg.eigh(np.diag(alphas) + np.diag(betas[:-1], -1))
        mix, converged = of_all(
            store, (vectors[:, -1], beta * abs(vectors[-1, -1]) <= tolerance * values[-1])
        )[0]
        if converged or steps == limit:
            break
        due = steps + 1 + steps // 8
    again = (vector for vector, _, _ in islice(_lanczos(product, start), steps))
    leading = memory.zeros(len(start), np.float64)
    for share, vector in zip(mix * math.copysign(1, mix[0]), basis if steps <= room else again, strict=True):
        for_pieces(lambda it, s=share, v=vector: _add(leading[it], s, v[it]), len(start))  # type: ignore[misc]
    return leading, steps, bool(converged)


def _lanczos(product: Product, start: np.ndarray) -> Iterator[tuple[np.ndarray, float, float]]:
    """Orthonormal vectors, and the diagonals of the matrix in their terms."""
    count, beta = len(start), 0.0
    before = vector = _divided(tabulate(count, np.float64, start.__getitem__), math.sqrt(_dot(start, start)))

    def straighten(span: slice) -> float:
        return _straighten(image[span], alpha, vector[span], beta, before[span])

    while True:
        alpha = _dot(image := product(vector), vector)
        beta = math.sqrt(sum(for_pieces(straighten, count)))
        yield vector, alpha, beta
        before, vector = vector, _divided(image, beta)


def _summing(store: Store, direction: Direction, weighted: bool) -> Product:
    own = own_rows(store, direction, weighted=weighted)
    rows, tasks = Rows.of(own, direction, weighted=weighted), own.blocks(direction)

    def product(vector: np.ndarray) -> np.ndarray:
        sums = memory.table(len(vector), np.float64)
        with memory.pin(vector, what="the scores of HITS"):
            rows.scan(lambda it: _sum_rows(rows, vector, sums, it.start, it.stop), tasks)
        return pooled(store, sums)

    return product


def _dot(one: np.ndarray, other: np.ndarray) -> float:
    return float(sum(for_pieces(lambda it: np.einsum("i,i", one[it], other[it]), len(one))))


def _total(vector: np.ndarray) -> float:
    return float(sum(for_pieces(lambda it: vector[it].sum(), len(vector))))


def _divided(vector: np.ndarray, divisor: float) -> np.ndarray:
    for_pieces(lambda it: np.divide(vector[it], divisor, out=vector[it]), len(vector))
    return vector


def _shares(vector: np.ndarray) -> np.ndarray:
    """Only rounding makes a score negative."""
    return _divided(fill(vector, lambda it: np.maximum(vector[it], 0.0)), _total(vector))


@kernel
def _sum_rows(rows: Rows, vector: np.ndarray, sums: np.ndarray, first: int, stop: int) -> None:
    for vertex in range(first, stop):
        total = 0.0
        ahead = np.uint64(_AHEAD * (rows.ends[vertex] + _AHEAD < len(rows.neighbors)))
        for position in range(np.uint64(rows.starts[vertex]), np.uint64(rows.ends[vertex])):
            prefetch(vector, rows.neighbors[position + ahead])
            total += weight_at(rows.weights, position) * vector[rows.neighbors[position]]
        sums[vertex] = total


@kernel
def _add(total: np.ndarray, share: float, vector: np.ndarray) -> None:
    for place in range(len(total)):
        total[place] += share * vector[place]


@kernel
def _straighten(
    image: np.ndarray, alpha: float, vector: np.ndarray, beta: float, before: np.ndarray
) -> float:
    """Take the last two directions out, and return the square of what is left."""
    square = 0.0
    for place in range(len(image)):
        image[place] -= alpha * vector[place] + beta * before[place]
        square += image[place] ** 2
    return square
