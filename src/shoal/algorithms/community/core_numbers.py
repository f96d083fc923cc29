"""Core numbers in the simple undirected graph: the largest k for which a vertex is in a subgraph where every
degree is at least k.

For rising k, the vertices with k neighbours left are peeled off, which may expose more.
"""

from typing import NamedTuple

import numpy as np

from shoal.dataflow.result import Result
from shoal.graph.primitives.buckets import Buckets
from shoal.graph.primitives.edge_map import EdgeMap
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.graph.primitives.supersteps import supersteps
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Store
from shoal.jit.signatures import UInt32s
from shoal.runtime.cancellation import interruptible


class _Peel(NamedTuple):
    #: A degree never falls below the level, so it ends as the core number.
    degrees: UInt32s
    level: int

    def message(self, source: int) -> int:
        return 1

    def combine(self, first: int, second: int) -> int:
        return first + second

    def update(self, target: int, lost: int) -> bool:
        """Half of the neighbours are already peeled, at random, so a condition or a branch would be slow."""
        spare = max(int(np.int64(self.degrees[target])) - self.level, 0)
        self.degrees[target] -= min(lost, spare)
        return bool(np.uint64(spare - 1) < np.uint64(lost))  # that is, 0 < spare <= lost


def core_numbers(store: Store) -> Result:
    graph = LocalGraph(facing(store, "both"))
    return graph.result({"core": graph.column(interruptible(lambda: _peel(graph)), np.int64)})


def _peel(graph: LocalGraph) -> VertexArray:
    edges = EdgeMap(graph, simple=True)
    degrees = graph.vertex_map(np.uint32, edges.rows.lengths.__getitem__)
    with supersteps(graph, "core_numbers", _Peel, [degrees]) as steps:
        for level, bucket in Buckets(graph, degrees).rising_from(steps.progress + 1 if steps.resume() else 0):
            edges.traverse(bucket, _Peel(degrees, level))
            steps.barrier(level)
    return degrees
