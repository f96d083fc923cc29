"""Katz centrality: the walks that end at each vertex, where one of k edges counts for alpha^k.

    katz(v) = 1 + alpha * (sum of weight * katz(u) over the edges u -> v)

Each round adds the walks that are one edge longer. As in NetworkX, the scores are scaled to a length of 1.
"""

import numpy as np

from shoal.algorithms.arguments import check_positive
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.graph.primitives.local_graph import LocalGraph
from shoal.graph.primitives.neighbor_reduce import neighbor_sum
from shoal.graph.storage.store import Store
from shoal.runtime.memory.pieces import fill

#: The squares of larger sums might not fit a float.
_MOST = 1e140


def katz_centrality(
    store: Store, alpha: float, tolerance: float, max_iterations: int, weighted: bool | None
) -> Result:
    alpha, tolerance = check_positive("alpha", alpha), check_positive("tolerance", tolerance)
    whole_number(max_iterations, "max_iterations", 1)
    if is_weighted := store.uses_weights(weighted):
        store.check_weights("Katz centrality", allow_infinite=False)
    graph = LocalGraph(rounded(store) if is_weighted else store)
    rows = graph.rows("in", weighted=is_weighted)
    scores, walks = graph.array(np.float64, 1), graph.array(np.float64, 1)

    def add_walks(span: slice) -> float:
        with np.errstate(over="ignore"):
            walks[span] *= alpha
            scores[span] += walks[span]
            return walks[span].sum()

    gains, enough = [float(graph.vertex_count)], tolerance * graph.vertex_count
    while len(gains) <= max_iterations and enough < gains[-1] < _MOST:
        walks = neighbor_sum(graph, rows, walks)
        gains.append(graph.vertex_reduce(sum, add_walks))

    if not gains[-1] <= enough:
        # Several rounds are compared, since the gains of a bipartite graph alternate.
        recent = max(2, len(gains) // 8 * 2)
        if gains[-1] >= _MOST or (
            len(gains) >= 4 and sum(gains[-recent:]) >= sum(gains[-2 * recent : -recent])
        ):
            raise InputError(
                f"Katz centrality was still growing at iteration {len(gains) - 1}. alpha is {alpha:g}, and "
                "must be below 1 over the graph's largest eigenvalue; below 1 over its largest (weighted) "
                "degree is safe"
            )
        raise InputError(
            f"Katz centrality had not converged after {max_iterations} iterations: raise max_iterations"
        )
    length = graph.vertex_reduce(sum, lambda span: np.square(scores[span]).sum()) ** 0.5
    katz = graph.column(fill(scores, lambda span: scores[span] / length))
    return graph.result({"katz": katz}, supersteps=len(gains) - 1)
