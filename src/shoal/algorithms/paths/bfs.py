"""Hops from the nearest start; null where unreachable."""

from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.paths.predecessors import find_predecessors
from shoal.algorithms.paths.starts import find_some_starts
from shoal.dataflow.result import Result
from shoal.graph.primitives.edge_map import EdgeMap
from shoal.graph.primitives.local_graph import LocalGraph
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Store
from shoal.jit.signatures import Bools, UInt32s


class _Visit(NamedTuple):
    #: A quarter the size of the hops, so that it stays in cache.
    is_reached: Bools
    hops: UInt32s

    def message(self, source: int) -> int:
        return self.hops[source] + 1

    def is_unvisited(self, target: int) -> bool:
        return not self.is_reached[target]

    def combine(self, first: int, second: int) -> int:
        return min(first, second)

    def update(self, target: int, hops: int) -> bool:
        self.is_reached[target], self.hops[target] = True, hops
        return True


def bfs(store: Store, start: Any, direction: str, predecessor: bool, invalid: str) -> Result:
    graph = LocalGraph(facing(store, direction))
    starts, dropped = find_some_starts(store, start, invalid)
    is_reached, hops = graph.array(np.bool_), graph.array(np.uint32)
    frontier, edges = graph.put(is_reached, starts, True), EdgeMap(graph)
    edges.traverse(frontier, _Visit(is_reached, hops), checkpoints=("bfs", starts - graph.bounds[0]))

    columns = {"hops": graph.column(hops, np.int64, where=is_reached)}
    if predecessor:
        distances = graph.vertex_map(np.float64, lambda span: np.where(is_reached[span], hops[span], np.inf))
        columns["predecessor"] = find_predecessors(edges, distances, starts)
    farthest = graph.vertex_reduce(lambda parts: max(parts, default=0), lambda span: hops[span].max())
    result = graph.result(columns, supersteps=1 + int(farthest))
    result.counters |= dropped
    return result
