"""Eigenvector centrality, scaled to a length of 1 as in NetworkX:

    eigenvector(v) ~ sum of weight * eigenvector(u) over the edges u -> v

The answer is the limit of repeating this from equal scores, where each round keeps a part of the old scores
so that they cannot swing for ever. If the matrix is symmetric, Lanczos's method reaches the same limit in far
fewer passes over the edges. That holds for an undirected graph, and for one that lists every edge both ways.
"""

import math

import numpy as np

from shoal.algorithms.arguments import check_positive, check_total_weight
from shoal.algorithms.centrality.lanczos import Product, divided, dot, leading_vector, total_of
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.graph.primitives.neighbor_reduce import neighbor_sum
from shoal.graph.storage.store import Store
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Floats
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory.pieces import fill

#: The old scores' part in a round, beside 1 for the new ones. Any part above 0 has the same limit.
_KEPT = 0.25
#: A directed graph that needs so many rounds is tested for symmetry.
_PATIENCE = 24


def eigenvector_centrality(
    store: Store, tolerance: float, max_iterations: int, weighted: bool | None
) -> Result:
    tolerance = check_positive("tolerance", tolerance)
    whole_number(max_iterations, "max_iterations", 1)
    if is_weighted := store.uses_weights(weighted):
        store.check_weights("eigenvector centrality", allow_infinite=False)
    graph = LocalGraph(rounded(store) if is_weighted else store)
    scores, steps, converged = interruptible(lambda: _scores(graph, tolerance, max_iterations, is_weighted))
    if not converged:
        in_series = (
            " It is slowest if a cycle leads to another of equal strength, where the error falls only as "
            "1 / iterations; a tolerance of 1e-6 then leaves an error of about 0.001."
        )
        raise InputError(
            f"eigenvector centrality had not converged after {steps} iterations. It is slow on long chains, "
            f"and on parts of nearly equal strength.{in_series if store.directed else ''} Raise "
            "max_iterations or tolerance, or use pagerank or katz_centrality, which suit such graphs"
        )
    return graph.result({"eigenvector": graph.column(scores)}, supersteps=steps)


def _scores(graph: LocalGraph, tolerance: float, limit: int, weighted: bool) -> tuple[VertexArray, int, bool]:
    rows = graph.rows("in", weighted=weighted)
    scores = graph.vertex_map(np.float64, lambda _: 1 / math.sqrt(graph.vertex_count))
    if not (unit := total_of(graph, neighbor_sum(graph, rows, scores)) * math.sqrt(graph.vertex_count)):
        return scores, 0, True
    check_total_weight("eigenvector centrality", unit)

    def product(vector: VertexArray) -> VertexArray:
        """The weights are scaled, since their squares might not fit a float."""
        return divided(neighbor_sum(graph, rows, vector), unit)

    steps, converged, alive, is_draining = 0, False, graph.vertex_count, True
    while graph.store.directed and steps < limit and not converged:
        if steps == _PATIENCE and _is_symmetric(graph, product):
            break
        # While vertices run dry, nothing old is kept. Those that no cycle reaches then become exactly 0.
        change, left = _advance(graph, product, scores, 0.0 if is_draining else _KEPT)
        converged, is_draining, alive = change <= tolerance, is_draining and left < alive, left
        report("running", steps := steps + 1, None, "supersteps")
    if steps < limit and not converged:
        make, more, converged = leading_vector(graph, product, scores, tolerance, limit - steps)
        steps += more
        if converged:  # Only rounding makes a score negative.
            scores = make()
            fill(scores, lambda span: np.maximum(scores[span], 0.0))
    return divided(scores, math.sqrt(dot(graph, scores, scores))), steps, converged


def _is_symmetric(graph: LocalGraph, product: Product) -> bool:
    """Freivalds's test: for any other matrix A, and nearly all x and y, x A y differs from y A x."""
    indexes = graph.indexes()

    def noise(key: int) -> VertexArray:
        return graph.vertex_map(np.float64, lambda span: np.sin(key * (indexes[span] + 0.5)) * 1e6 % 1 - 0.5)

    one, other = noise(1), noise(2)
    image = product(one)
    difference = dot(graph, other, image) - dot(graph, one, product(other))
    return abs(difference) <= 1e-12 * math.sqrt(dot(graph, image, image))


def _advance(graph: LocalGraph, product: Product, scores: VertexArray, kept: float) -> tuple[float, int]:
    """Run one round in place. Returns how far the scores' direction moved, and how many are not 0."""
    image = product(scores)
    if not (length := math.sqrt(dot(graph, image, image))):
        return 0.0, 0
    before = math.sqrt(dot(graph, scores, scores))
    square, alive = graph.vertex_reduce(
        lambda parts: np.sum(list(parts), axis=0),
        lambda span: _mix(scores[span], 1 / before, image[span], 1 / length, kept),
    )
    return math.sqrt(square), int(alive)


@kernel
def _mix(scores: Floats, scale: float, image: Floats, image_scale: float, kept: float) -> tuple[float, int]:
    square, alive = 0.0, 0
    for place in range(len(scores)):
        old, new = scores[place] * scale, image[place] * image_scale
        scores[place] = new + kept * old
        square += (new - old) ** 2
        alive += new > 0
    return square, alive
