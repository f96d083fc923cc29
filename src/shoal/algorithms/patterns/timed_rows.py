"""Rows in order of time, in which a binary search finds the edges of any period. The graph keeps them."""

from typing import NamedTuple

import numpy as np

from shoal.algorithms.patterns.rows import EdgeGrouping, Way, sorted_rows
from shoal.algorithms.times import TimeColumn, edge_times
from shoal.graph.storage.csr import blocks
from shoal.graph.storage.store import Store
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Int64s, UInt32s
from shoal.runtime.threads import parallel_map


class TimedRows(NamedTuple):
    """The edges of the vertex with index v lie in the *slots* from `starts[v]` up to `starts[v + 1]`."""

    starts: Int64s
    neighbors: UInt32s
    #: Each edge's place in the input.
    positions: Int64s
    #: Keys, which never fall along a row. If it is empty, every edge has the time 0.
    times: Int64s


def timed_rows(store: Store, graph: Store, column: TimeColumn | None) -> tuple[TimedRows, TimedRows]:
    """The out-edges and the in-edges of `graph`, which is `whole_graph(store)`. This is a collective."""
    ways: list[Way] = ["out", "in"] if graph.directed else ["both"]

    def build(column: TimeColumn) -> list[TimedRows]:
        times = edge_times(store, column)
        return [_in_order_of_time(graph, way, times) for way in ways]

    if column is None:
        rows = [TimedRows(*sorted_rows(graph, way), np.empty(0, np.int64)) for way in ways]
    else:
        rows = graph.built.get(("timed rows", column.name), lambda: build(column))
    return rows[0], rows[-1]


def _in_order_of_time(graph: Store, way: Way, times: np.ndarray) -> TimedRows:
    grouping = EdgeGrouping(graph.edges, graph.vertex_count, way)
    positions = grouping.column(np.int64, lambda span: np.arange(span.start, span.stop))
    rows = TimedRows(
        grouping.starts, grouping.neighbors(), positions, grouping.column(np.int64, times.__getitem__)
    )
    parallel_map(lambda block: _sort_rows(rows, block.start, block.stop), blocks(rows.starts))
    return rows


@kernel
def _sort_rows(rows: TimedRows, first: int, stop: int) -> None:
    for vertex in range(first, stop):
        sort_by_time(rows.times, rows.neighbors, rows.positions, rows.starts[vertex], rows.starts[vertex + 1])


@inline
def sort_by_time(times: Int64s, neighbors: UInt32s, positions: Int64s, low: int, high: int) -> None:
    """Shellsort, which needs no space. Payments often come in order of time, and then it takes one pass."""
    ordered = low + 1
    while ordered < high and times[ordered - 1] <= times[ordered]:
        ordered += 1
    gap = 1 if ordered < high else 0
    while gap and 12 * gap < high - low:
        gap = 3 * gap + 1
    while gap:
        for slot in range(low + gap, high):
            time, neighbor, position, place = times[slot], neighbors[slot], positions[slot], slot
            while place - gap >= low and times[place - gap] > time:
                before = place - gap
                times[place], neighbors[place] = times[before], neighbors[before]
                positions[place], place = positions[before], before
            times[place], neighbors[place], positions[place] = time, neighbor, position
        gap //= 3


@inline
def time_at(times: Int64s, slot: int) -> int:
    return times[slot] if len(times) else 0


@inline
def first_after(times: Int64s, low: int, high: int, time: int) -> int:
    """The first slot from `low` on with a later time, or else `high`."""
    if not len(times):
        return low if time < 0 else high
    count = high - low
    while count > 1:
        half = count >> 1
        low += half * (times[np.uint64(low + half - 1)] <= time)
        count -= half
    return low + (count > 0 and times[np.uint64(low)] <= time)
