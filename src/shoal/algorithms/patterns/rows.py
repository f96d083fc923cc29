"""Rows in order of neighbour, which can be intersected and searched. The graph keeps them once built.

All these functions take a graph whose edges are all on this worker.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from shoal.graph.primitives.arrays import empty, pin, zero_table, zeros
from shoal.graph.primitives.intersect import degree_ranks
from shoal.graph.storage.csr import blocks
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.grouping import Arcs, group
from shoal.graph.storage.layout import count_degrees, partition
from shoal.graph.storage.store import Store
from shoal.jit.counting_sort import next_place
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Int64s, UInt32s, UInt64s
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import take, take_from_each
from shoal.runtime.memory.pieces import arange, concatenate, fill, positions_where, prefix_sum, tabulate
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
        grouping = EdgeGrouping(store.edges, store.vertex_count, way)
        neighbors = grouping.neighbors()
        positions = grouping.column(np.int64, lambda span: np.arange(span.start, span.stop))
        starts = grouping.starts

        def sort(rows: slice) -> None:
            edges = slice(starts[rows.start], starts[rows.stop])
            keys: np.ndarray = neighbors[edges].astype(np.uint64) << 32
            keys |= np.arange(len(keys), dtype=np.uint64)
            keys.sort()
            cursors = starts[rows] - edges.start
            owners = np.repeat(np.arange(len(cursors), dtype=np.uint32), _lengths(starts, rows))
            _deal(keys, owners, cursors, positions[edges].copy(), neighbors[edges], positions[edges])

        parallel_map(sort, blocks(starts))
        return SortedRows(starts, neighbors, positions)

    way = way if store.directed else "both"
    return store.built.get(("sorted rows", way), build)


def stacked_rows(
    store: Store, relations: Sequence[tuple[Way, np.ndarray | None]], *, with_positions: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `SortedRows` for several relations end to end, with a row of starts for each.

    A relation is a way and, unless it has all edges, flags by position for those that it keeps.
    """
    parts = [_kept(sorted_rows(store, way), keep) for way, keep in relations]
    if len(parts) == 1:
        return parts[0].starts[np.newaxis], parts[0].neighbors, parts[0].positions
    starts, first = zero_table((len(parts), store.vertex_count + 1), np.int64), 0
    for row, part in zip(starts, parts, strict=True):
        fill(row, partial(_shifted, part.starts, first))
        first += len(part.neighbors)
    return (
        starts,
        concatenate([part.neighbors for part in parts], np.uint32),
        concatenate([part.positions for part in parts if with_positions], np.int64),
    )


def _shifted(starts: np.ndarray, first: int, span: slice) -> np.ndarray:
    return starts[span] + first


def _kept(rows: SortedRows, keep: np.ndarray | None) -> SortedRows:
    if keep is None:
        return rows
    places = positions_where(len(rows.positions), take(keep, rows.positions).__getitem__)
    return SortedRows(
        _starts_among(places, rows.starts), *take_from_each([rows.neighbors, rows.positions], places)
    )


def _starts_among(places: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Where the rows start once only these places are left."""

    def search(span: slice) -> np.ndarray:
        first, stop = np.searchsorted(places, starts[[span.start, span.stop - 1]])
        return first + np.searchsorted(places[first:stop], starts[span])

    return tabulate(len(starts), np.int64, search)


class RankedRows(NamedTuple):
    """Rows whose vertices go by `degree_ranks`, so that the hubs are first."""

    starts: Int64s
    #: Distinct ranks, which fall along a row.
    neighbors: UInt32s
    #: How many parallel edges each entry stands for. Empty if there are none.
    multiplicities: Int64s


def ranked_rows(store: Store, way: Way, keep: np.ndarray | None, *, drops_loops: bool) -> RankedRows:
    """`keep` has flags by position. The graph keeps the rows only if that is None."""

    def ranked(chunk: EdgeChunk) -> list[np.ndarray]:
        ends = chunk.ends if keep is None else [end[keep[chunk.span]] for end in chunk.ends]
        ends = [end[ends[0] != ends[1]] for end in ends] if drops_loops else ends
        return [ranks.take(end) for end in ends]

    def build() -> RankedRows:
        with pin(ranks):
            grouping = EdgeGrouping(store.edges.rewritten(ranked), store.vertex_count, way)
        starts, neighbors = grouping.starts, grouping.neighbors()

        def sort(rows: slice) -> int:
            row = neighbors[starts[rows.start] : starts[rows.stop]]
            keys = np.repeat(np.arange(rows.stop - rows.start, dtype=np.uint64) << 32, _lengths(starts, rows))
            keys |= ~row
            keys.sort()
            np.invert(keys.astype(np.uint32), out=row)
            return len(keys) - int(np.count_nonzero(keys[1:] == keys[:-1]))

        tasks = blocks(starts)
        firsts = np.cumsum([0, *parallel_map(sort, tasks)])
        rows, count = RankedRows(starts, neighbors, np.empty(0, np.int64)), int(firsts[-1])
        if count == len(neighbors):
            return rows
        merged = RankedRows(zeros(len(starts), np.int64), empty(count, np.uint32), zeros(count, np.int64))
        parallel_map(
            lambda task: _merge(rows, merged, tasks[task].start, tasks[task].stop, firsts[task]),
            range(len(tasks)),
        )
        return merged

    ranks, drops_loops = degree_ranks(store), drops_loops and len(looped_ranks(store)) > 0
    way = way if store.directed else "both"
    return store.built.get(("ranked rows", way, drops_loops), build) if keep is None else build()


def looped_ranks(store: Store) -> np.ndarray:
    """By rank, whether a vertex has a loop. It is empty if none has."""

    def build() -> np.ndarray:
        ranks, flags, has_any = degree_ranks(store), zero_table(store.vertex_count, np.bool_), False
        for chunk in store.edges:
            looped = chunk.sources[chunk.sources == chunk.targets]
            flags[ranks[looped]], has_any = True, has_any or len(looped) > 0
        return flags if has_any else np.empty(0, np.bool_)

    return store.built.get("looped ranks", build)


class EdgeGrouping:
    """Groups the edges' columns by vertex index, in input order."""

    def __init__(self, edges: EdgeList, count: int, way: Way) -> None:
        report("sorting edges")
        self._edges, self._way = edges, way
        ends = {"out": (0,), "in": (1,), "both": (0, 1)}[way]
        degrees = count_degrees(edges, count, (True, way != "both"), ends)

        def lengths(span: slice) -> np.ndarray:
            return np.asarray(np.sum([part[span] for part in degrees], axis=0, dtype=np.int64))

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


@kernel
def _merge(rows: RankedRows, merged: RankedRows, first: int, stop: int, end: int) -> None:
    """Make one entry of parallel edges, for a range of rows whose entries start at `end`."""
    for rank in range(first, stop):
        previous = np.int64(-1)
        for neighbor in rows.neighbors[rows.starts[rank] : rows.starts[rank + 1]]:
            end, previous = end + (neighbor != previous), np.int64(neighbor)
            merged.neighbors[end - 1] = neighbor
            merged.multiplicities[end - 1] += 1
        merged.starts[rank + 1] = end
