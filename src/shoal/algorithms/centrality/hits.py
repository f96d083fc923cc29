"""Kleinberg's hubs and authorities, each summing to 1:

    authority(v) ~ sum of hub(u) over edges u -> v        hub(u) ~ sum of authority(v) over edges u -> v

The answer is the limit of repeating these from equal hubs. Lanczos's method reaches it in about the square
root of as many passes over the edges.
"""

from functools import partial

import numpy as np

from shoal.algorithms.arguments import check_positive, check_total_weight
from shoal.algorithms.centrality.lanczos import divided, leading_vector, total_of
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import warn
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.graph.primitives.neighbor_reduce import neighbor_sum
from shoal.graph.storage.store import Store
from shoal.runtime.cancellation import interruptible
from shoal.runtime.memory.pieces import fill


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
    if not (unit := total_of(graph, scores) * graph.vertex_count):
        return even, even, 0, True
    check_total_weight("HITS", unit)

    def product(vector: VertexArray) -> VertexArray:
        """The weights are scaled, since their squares might not fit a float."""
        return divided(inward(divided(outward(vector), unit)), unit)

    make, steps, converged = leading_vector(graph, product, _shares(graph, scores), tolerance, limit)
    authorities = _shares(graph, make())
    return _shares(graph, outward(authorities)), authorities, steps, converged


def _shares(graph: LocalGraph, vector: VertexArray) -> VertexArray:
    """Only rounding makes a score negative."""
    return divided(fill(vector, lambda span: np.maximum(vector[span], 0.0)), total_of(graph, vector))
