"""Weighted degrees: the sums of the weights of the edges at each vertex."""

import numpy as np

from shoal.algorithms.weights import rounded
from shoal.dataflow.result import Result
from shoal.graph.primitives.local_graph import LocalGraph
from shoal.graph.primitives.neighbor_reduce import neighbor_sum
from shoal.graph.storage.store import Store


def weighted_degrees(store: Store) -> Result:
    store.check_weights("weighted degrees", allow_infinite=False, allow_negative=True)
    graph = LocalGraph(rounded(store))
    ones = graph.array(np.float64, 1)
    both = entering = leaving = neighbor_sum(graph, graph.rows("out", weighted=True), ones)
    if store.directed:
        entering = neighbor_sum(graph, graph.rows("in", weighted=True), ones)
        both = graph.vertex_map(np.float64, lambda span: entering[span] + leaving[span])
    sums = {"degree": both, "in_degree": entering, "out_degree": leaving}
    return graph.result({name: graph.column(values) for name, values in sums.items()})
