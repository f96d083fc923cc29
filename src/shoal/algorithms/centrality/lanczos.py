"""Lanczos's method, for the leading eigenvector of a symmetric matrix that is known only by its products."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from shoal.graph.primitives.arrays import Replay
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Floats
from shoal.runtime.events import report
from shoal.runtime.memory.pieces import copy_of, for_pieces

Product = Callable[[np.ndarray], np.ndarray]

#: The small eigenproblem grows with the cube of the steps, so the method then starts again.
MOST_STEPS = 1024


def leading_vector(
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
    before = vector = divided(copy_of(start), math.sqrt(dot(graph, start, start)))
    beta = 0.0

    def straighten(span: slice) -> float:
        return _straighten(image[span], alpha, vector[span], beta, before[span])

    while True:
        alpha = dot(graph, image := product(vector), vector)
        beta = math.sqrt(graph.vertex_reduce(sum, straighten))
        yield vector, alpha, beta
        before, vector = vector, divided(image, beta)


def dot(graph: LocalGraph, one: VertexArray, other: VertexArray) -> float:
    return float(graph.vertex_reduce(sum, lambda span: np.einsum("i,i", one[span], other[span])))


def total_of(graph: LocalGraph, vector: VertexArray) -> float:
    return float(graph.vertex_reduce(sum, lambda span: vector[span].sum()))


def divided(vector: VertexArray, divisor: float) -> VertexArray:
    for_pieces(lambda span: np.divide(vector[span], divisor, out=vector[span]), len(vector))
    return vector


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
