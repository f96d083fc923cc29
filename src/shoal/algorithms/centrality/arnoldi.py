"""The limit of rounds that multiply scores by a matrix with no negative entry, which need not be symmetric.

Plain rounds alternate with Arnoldi's method, which finds the best mix of the scores of many rounds. A mix
keeps the proportions between parts that share the largest eigenvalue, so the limit stays the same. Arnoldi's
method can be misled by long paths, so only the plain rounds decide that the scores have converged.
"""

import math

import numpy as np

from shoal.algorithms.centrality.lanczos import Product, add_multiple, divided, dot, total_of
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Floats
from shoal.runtime.events import report
from shoal.runtime.memory.pieces import copy_of, fill

#: The old scores' part in a round, beside 1 for the new ones. Any part above 0 has the same limit.
KEPT = 0.25
#: The most vectors in a mix, and the rounds from one to the next.
_BASIS, _STRIDE = 40, 4
_ROUNDS_BETWEEN = 16
#: A smaller residual is only rounding, and to mix that in would change the proportions.
_LEAST_RESIDUAL = 1e-14


class NotConvergedError(Exception):
    pass


class Rounds:
    """Counts the products, up to a limit."""

    def __init__(self, limit: int) -> None:
        self.steps, self.limit = 0, limit

    def counting(self, product: Product) -> Product:
        def counted(vector: VertexArray) -> VertexArray:
            if self.steps == self.limit:
                raise NotConvergedError
            self.steps += 1
            report("running", self.steps, None, "supersteps")
            return product(vector)

        return counted


def limit_of(graph: LocalGraph, product: Product, scores: VertexArray, tolerance: float) -> VertexArray:
    """Its length is 1. This overwrites `scores`, and goes on until they converge or `product` raises."""
    rounds, proven = _ROUNDS_BETWEEN, 0.0
    while True:
        for _ in range(rounds):
            change, _, value = advance(graph, product, scores, KEPT)
        # A mix can cancel the strongest part. The scores then rest at a lower eigenvalue than was seen.
        if change <= tolerance and value >= proven * (1 - 1e-6 - tolerance):
            break
        mixed, seen = _best_mix(graph, product, scores, value, max(tolerance / 8, _LEAST_RESIDUAL))
        if advance(graph, product, mixed, KEPT)[0] < change / 2:
            scores, rounds, proven = mixed, _ROUNDS_BETWEEN, max(proven, seen)
        else:
            rounds *= 4
    divided(scores, math.copysign(1, total_of(graph, scores)))
    return normalized(graph, fill(scores, lambda span: np.maximum(scores[span], 0.0)))


def _best_mix(
    graph: LocalGraph, product: Product, start: VertexArray, value: float, tolerance: float
) -> tuple[VertexArray, float]:
    """The leading Ritz vector, and the largest eigenvalue that has converged. `value` estimates that."""
    basis = [normalized(graph, copy_of(start, is_table=True))]
    matrix = np.zeros((_BASIS + 1, _BASIS))
    for size in range(1, _BASIS + 1):
        image = basis[-1]
        for _ in range(_STRIDE):
            before, image = image, divided(product(image), value * (1 + KEPT))
            add_multiple(image, KEPT / (1 + KEPT), before)
        for row, vector in enumerate(basis):
            matrix[row, size - 1] = share = dot(graph, image, vector)
            add_multiple(image, -share, vector)
        matrix[size, size - 1] = rest = math.sqrt(dot(graph, image, image))
        values, mixes = np.linalg.eig(matrix[:size, :size])
        residuals, leading = rest * abs(mixes[-1]), values.real.argmax()
        if residuals[leading] <= tolerance or size == _BASIS:
            break
        basis.append(divided(image, rest))
    mixed = graph.array(np.float64)
    for share, vector in zip(mixes[:, leading].real, basis, strict=True):
        add_multiple(mixed, share, vector)
    seen = values.real[residuals <= 1e-10].max(initial=0.0)
    return mixed, value * (seen ** (1 / _STRIDE) * (1 + KEPT) - KEPT)


def normalized(graph: LocalGraph, vector: VertexArray) -> VertexArray:
    return divided(vector, math.sqrt(dot(graph, vector, vector)))


def advance(
    graph: LocalGraph, product: Product, scores: VertexArray, kept: float
) -> tuple[float, int, float]:
    """Run a round in place. Returns how far the direction moved, the count above 0, and the growth."""
    image = product(scores)
    if not (length := math.sqrt(dot(graph, image, image))):
        return 0.0, 0, 0.0
    before = math.sqrt(dot(graph, scores, scores))
    square, alive = graph.vertex_reduce(
        lambda parts: np.sum(list(parts), axis=0),
        lambda span: _mix(scores[span], 1 / before, image[span], 1 / length, kept),
    )
    return math.sqrt(square), int(alive), length / before


@kernel
def _mix(scores: Floats, scale: float, image: Floats, image_scale: float, kept: float) -> tuple[float, int]:
    square, alive = 0.0, 0
    for place in range(len(scores)):
        old, new = scores[place] * scale, image[place] * image_scale
        scores[place] = new + kept * old
        square += (new - old) ** 2
        alive += new > 0
    return square, alive
