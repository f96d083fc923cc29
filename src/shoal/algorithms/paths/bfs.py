"""Hops from the nearest start; null where unreachable."""

from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.arguments import starts_of
from shoal.algorithms.paths.predecessors import find_predecessors
from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.formats.arrow.long_columns import with_nulls
from shoal.graph.primitives.edge_map import EdgeMap
from shoal.graph.primitives.local_graph import LocalGraph
from shoal.graph.storage.answers import Answer
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Store
from shoal.jit.signatures import UInt32s


class _Visit(NamedTuple):
    #: How many vertices are on the path from a start, or 0 if there is none yet.
    depths: UInt32s

    def message(self, source: int) -> int:
        return self.depths[source] + 1

    def is_unvisited(self, target: int) -> bool:
        return self.depths[target] == 0

    def combine(self, first: int, second: int) -> int:
        return min(first, second)

    def update(self, target: int, depth: int) -> bool:
        self.depths[target] = depth
        return True


def bfs(store: Store, start: Any, direction: str, predecessor: bool) -> Result:
    graph, starts = LocalGraph(facing(store, direction)), starts_of(store, start)
    depths = graph.array(np.uint32)
    EdgeMap(graph).traverse(graph.put(depths, starts, 1), _Visit(depths), checkpoints=("bfs", starts))

    found = graph.by_index(depths)
    hops = graph.vertex_map(np.int64, lambda span: np.subtract(found[span], 1, dtype=np.int64))
    columns: dict[str, Answer] = {"hops": with_nulls(from_numbers(hops), lambda span: found[span] > 0)}
    if predecessor:
        distances = graph.vertex_map(np.float64, lambda span: np.where(depths[span], depths[span], np.inf))
        columns["predecessor"] = find_predecessors(graph, distances, starts, weighted=False)
    return graph.result(columns, supersteps=int(graph.vertex_reduce(max, lambda span: depths[span].max())))
