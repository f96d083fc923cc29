"""Each vertex's last step on a shortest path, once the distances are known.

Of several nearer vertices that would do, it is the one with the smallest id, however the search ran. Edges
that add nothing to a distance may form cycles, so a vertex that only they reach takes the fewest of them.
"""

from typing import NamedTuple

import numpy as np

from shoal.graph.primitives.edge_map import EdgeMap
from shoal.graph.primitives.local_graph import VertexArray
from shoal.graph.storage.answers import VertexIds
from shoal.jit.indexes import NO_INDEX
from shoal.jit.signatures import Floats, Int64s, UInt32s

#: The length of a path, how many edges at its end add nothing, and the index of its last vertex but one.
Offer = tuple[float, int, int]


class _LastStep(NamedTuple):
    distances: Floats
    free_edges: UInt32s
    predecessors: UInt32s | Int64s
    indexes: UInt32s | Int64s

    def message(self, source: int) -> Offer:
        return self.distances[source], self.free_edges[source] + 1, self.indexes[source] + 0

    def along(self, offer: Offer, weight: float) -> Offer:
        near, free_edges, index = offer
        return near + weight, free_edges if near + weight == near else 0, index

    def condition(self, target: int, offer: Offer) -> bool:
        is_shortest = offer[0] == self.distances[target] < np.inf
        return is_shortest and offer[1:] < (self.free_edges[target], self.predecessors[target])

    def combine(self, first: Offer, second: Offer) -> Offer:
        return second if second < first else first

    def update(self, target: int, offer: Offer) -> bool:
        has_fallen = offer[1] < self.free_edges[target]
        self.free_edges[target], self.predecessors[target] = offer[1:]
        return has_fallen


def find_predecessors(edges: EdgeMap, distances: VertexArray, starts: np.ndarray) -> VertexIds:
    graph = edges.graph
    free_edges = graph.array(np.uint32, NO_INDEX)
    predecessors = graph.array(graph.index_type, np.iinfo(graph.index_type).max)
    graph.put(free_edges, starts, 0)
    reached = graph.where(lambda span: distances[span] < np.inf)
    edges.step(reached, last_step := _LastStep(distances, free_edges, predecessors, graph.indexes()))
    if graph.vertex_reduce(any, lambda span: np.any((distances[span] < np.inf) & (free_edges[span] > 0))):
        edges.traverse(reached, last_step)
    return VertexIds(graph.by_index(predecessors))
