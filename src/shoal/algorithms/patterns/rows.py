"""Rows in order of neighbour, which can be intersected and searched. The graph keeps them once built.

All these functions take a graph whose edges are all on this worker.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from shoal.graph.storage.csr import blocks
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.grouping import Arcs, group
from shoal.graph.storage.layout import count_degrees, partition
from shoal.graph.storage.store import Store
from shoal.jit.counting_sort import next_place
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Int64s, UInt32s, UInt64s
from shoal.runtime.events import report
from shoal.runtime.memory.pieces import arange, prefix_sum
from shoal.runtime.threads import parallel_map

#: "both" has each edge at both its ends, and a loop once. In an undirected graph all three are "both".
Way = Literal["out", "in", "both"]


class SortedRows(NamedTuple):
    """The edges of the vertex with index v lie from `starts[v]` up to `starts[v + 1]`."""

    starts: Int64s
    #: Indexes, which rise along a row. Parallel edges follow each other in input order.
    neighbors: UInt32s
    #: Each edge's place in the input.
    positions: Int64s


def sorted_rows(store: Store, way: Way) -> SortedRows:
    def build() -> SortedRows:
        grouping = _Grouping(store.edges, store.vertex_count, way)
        neighbors = grouping.neighbors()
        positions = grouping.column(np.int64, lambda span: np.arange(span.start, span.stop))
        starts = grouping.starts

        def sort(rows: slice) -> None:
            edges = slice(starts[rows.start], starts[rows.stop])
            keys = neighbors[edges].astype(np.uint64) << 32
            keys |= np.arange(len(keys), dtype=np.uint64)
            keys.sort()
            cursors = starts[rows] - edges.start
            owners = np.repeat(np.arange(len(cursors), dtype=np.uint32), _lengths(starts, rows))
            _deal(keys, owners, cursors, positions[edges].copy(), neighbors[edges], positions[edges])

        parallel_map(sort, blocks(starts))
        return SortedRows(starts, neighbors, positions)

    way = way if store.directed else "both"
    return store.built.get(("sorted rows", way), build)


class _Grouping:
    """Groups the edges' columns by vertex index, in input order."""

    def __init__(self, edges: EdgeList, count: int, way: Way) -> None:
        report("sorting edges")
        self._edges, self._way = edges, way
        ends = {"out": (0,), "in": (1,), "both": (0, 1)}[way]
        degrees = count_degrees(edges, count, (True, way != "both"), ends)

        def lengths(span: slice) -> np.ndarray:
            return np.sum([part[span] for part in degrees], axis=0, dtype=np.int64)

        self.starts = prefix_sum(count, lengths)
        self._places = partition(count, lengths), self.starts, arange(count, np.uint32)

    def neighbors(self) -> np.ndarray:
        return self._group(np.uint32, lambda chunk: self._ends(chunk)[::-1])

    def column(self, dtype: type, values: Callable[[slice], np.ndarray]) -> np.ndarray:
        return self._group(dtype, lambda chunk: (items := values(chunk.span), items))

    def _ends(self, chunk: EdgeChunk) -> tuple[np.ndarray, np.ndarray]:
        return chunk.ends[::-1] if self._way == "in" else chunk.ends

    def _group(self, dtype: type, items: Callable[[EdgeChunk], tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        def arcs(chunk: EdgeChunk) -> Arcs:
            return Arcs(*self._ends(chunk), self._way == "both", lambda: items(chunk))

        return group(list(map(arcs, self._edges.chunks)), np.dtype(dtype), *self._places)


def _lengths(starts: np.ndarray, rows: slice) -> np.ndarray:
    return np.diff(starts[rows.start : rows.stop + 1])


@kernel
def _deal(
    keys: UInt64s, owners: UInt32s, cursors: Int64s, given: Int64s, neighbors: UInt32s, positions: Int64s
) -> None:
    """Put sorted edges back in their rows. A key holds the neighbour and the edge's old place."""
    for key in keys:
        old = key & np.uint64(0xFFFFFFFF)
        new = next_place(cursors, owners[old])
        neighbors[new], positions[new] = key >> np.uint64(32), given[old]
