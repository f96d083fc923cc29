"""Lanczos's method, for the leading eigenvector of a symmetric matrix that is known only by its products."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from shoal.graph.primitives.arrays import Replay
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Floats
from shoal.runtime.events import report
from shoal.runtime.memory.pieces import copy_of, for_pieces

Product = Callable[[np.ndarray], np.ndarray]

#: If it takes more steps, their vectors are made a second time instead of being kept.
_MOST_KEPT = 256


def leading_vector(
    graph: LocalGraph, product: Product, start: VertexArray, tolerance: float, limit: int
) -> tuple[Callable[[], VertexArray], int, bool]:
    """What makes the leading eigenvector, the steps taken, and whether its residual is within tolerance.

    Making it may cost as much as the steps did, so a caller that needs convergence can do without.
    """

    def vectors() -> Iterator[VertexArray]:
        return (vector for vector, _, _ in _lanczos(graph, product, start))

    basis = Replay(graph.communicator, vectors, _MOST_KEPT)
    alphas, betas, due = [], [], 1
    for vector, alpha, beta in _lanczos(graph, product, start):
        basis.add(vector)
        alphas.append(alpha)
        betas.append(beta)
        report("running", steps := len(alphas), None, "supersteps")
        if steps < min(due, limit) and beta > tolerance * alphas[0]:
            continue
        value = _leading_pair(np.array(alphas), np.array(betas), np.empty(steps), mix := np.zeros(steps))
        # Processors may round differently, so all take the first one's answer.
        value, mix = graph.communicator.all_gather((value, mix))[0]
        if (converged := bool(beta * mix[-1] <= tolerance * value)) or steps == limit:
            break
        due = steps + 1 + steps // 32
    return partial(_combined, graph, mix, basis), steps, converged


def _combined(graph: LocalGraph, mix: np.ndarray, basis: Replay) -> VertexArray:
    leading = graph.array(np.float64)
    for share, vector in zip(mix, basis, strict=True):
        add_multiple(leading, share, vector)
    return leading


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


def add_multiple(total: VertexArray, share: float, vector: VertexArray) -> None:
    for_pieces(lambda span: _add(total[span], share, vector[span]), len(total))


def divided(vector: VertexArray, divisor: float) -> VertexArray:
    for_pieces(lambda span: np.divide(vector[span], divisor, out=vector[span]), len(vector))
    return vector


@kernel
def _leading_pair(alphas: Floats, betas: Floats, pivots: Floats, mix: Floats) -> float:
    """The largest eigenvalue of the tridiagonal matrix, by bisection. Its eigenvector goes into `mix`.

    Both take linear time, where NumPy's `eigh` would take longer than all the passes over a grid's edges.
    """
    low = high = 0.0
    count = len(alphas)
    for row in range(count):
        high = max(high, 2 * (alphas[row] + betas[row] + (betas[row - 1] if row else 0)))
    for _ in range(64):
        middle = (low + high) / 2
        if _is_above(middle, alphas, betas, pivots):
            high = middle
        else:
            low = middle
    _is_above(high * (1 + 1e-14), alphas, betas, pivots)  # with a margin for rounding
    mix[0] = 1
    for _ in range(3):  # inverse iteration
        for row in range(1, count):
            mix[row] += betas[row - 1] / pivots[row - 1] * mix[row - 1]
        later = square = 0.0
        for row in range(count - 1, -1, -1):
            mix[row] = later = (high * mix[row] + betas[row] * later) / pivots[row]
            square += later**2
        for row in range(count):
            mix[row] /= math.sqrt(square)
    return high


@inline
def _is_above(shift: float, alphas: Floats, betas: Floats, pivots: Floats) -> bool:
    """Whether `shift` is above every eigenvalue. The pivots of `shift` less the matrix are then positive."""
    for row in range(len(alphas)):
        pivots[row] = shift - alphas[row] - (betas[row - 1] / pivots[row - 1] * betas[row - 1] if row else 0)
        if pivots[row] <= 0:
            return False
    return True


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
