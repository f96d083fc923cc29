"""Eigenvector centrality, scaled to a length of 1 as in NetworkX:

    eigenvector(v) ~ sum of weight * eigenvector(u) over the edges u -> v

The answer is the limit of repeating this from equal scores, where each round keeps a part of the old scores
so that they cannot swing for ever. An undirected graph's matrix is symmetric, so Lanczos's method reaches the
same limit in far fewer passes over the edges.
"""

import math

import numpy as np

from shoal.algorithms.arguments import check_positive, check_total_weight
from shoal.algorithms.centrality.lanczos import MOST_STEPS, Product, divided, dot, leading_vector, total_of
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import warn
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.graph.primitives.neighbor_reduce import neighbor_sum
from shoal.graph.storage.store import Store
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory.pieces import fill

#: The old scores' part in a round, beside 1 for the new ones. Any part above 0 has the same limit.
_KEPT = 0.25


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
        warn(
            f"eigenvector centrality had not converged after {steps} iterations: raise max_iterations or "
            "tolerance, or use katz_centrality or pagerank, which suit graphs with few cycles"
        )
    return graph.result({"eigenvector": graph.column(scores)}, converged=converged, supersteps=steps)


def _scores(graph: LocalGraph, tolerance: float, limit: int, weighted: bool) -> tuple[VertexArray, int, bool]:
    rows = graph.rows("in", weighted=weighted)
    scores = graph.vertex_map(np.float64, lambda _: 1 / math.sqrt(graph.vertex_count))
    if not (unit := total_of(graph, neighbor_sum(graph, rows, scores)) * math.sqrt(graph.vertex_count)):
        return scores, 0, True
    check_total_weight("eigenvector centrality", unit)

    def product(vector: VertexArray) -> VertexArray:
        """The weights are scaled, since their squares might not fit a float."""
        return divided(neighbor_sum(graph, rows, vector), unit)

    steps, converged = 0, False
    while steps < limit and not converged:
        if graph.store.directed:
            converged = _advance(graph, product, scores) <= tolerance
            report("running", steps := steps + 1, None, "supersteps")
        else:
            most = min(MOST_STEPS, limit - steps)
            scores, more, converged = leading_vector(graph, product, scores, tolerance, most)
            steps += more
            _clip(scores)
        divided(scores, math.sqrt(dot(graph, scores, scores)))
    return scores, steps, converged


def _clip(scores: VertexArray) -> None:
    """The limit has no negative score."""
    fill(scores, lambda span: np.maximum(scores[span], 0.0))


def _advance(graph: LocalGraph, product: Product, scores: VertexArray) -> float:
    """Run one round in place. Returns how far the scores were from the direction of their image."""
    image = product(scores)
    if not (length := math.sqrt(dot(graph, image, image))):
        return 0.0

    def mix(span: slice) -> float:
        new = image[span] / length
        change = new - scores[span]
        scores[span] = new + _KEPT * scores[span]
        return np.einsum("i,i", change, change)

    return math.sqrt(graph.vertex_reduce(sum, mix))
