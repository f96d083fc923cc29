"""Simple cycles up to some length, perhaps in order of time.

Each out-edge is a root of the enumeration, so that threads can share a hub. `cycle_edges` finds the edges
that can lead back to its source, and `cycle_walk` follows only those. With times, `cycle_sieve` first rules
out most roots.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from shoal.algorithms.patterns.cycle_edges import FITS, LABELLED, VERTEX_COLUMNS, CycleQuery, Reach
from shoal.algorithms.patterns.cycle_sieve import new_sieve
from shoal.algorithms.patterns.cycle_walk import DEPTH, NEXT_SLOT, CycleWalk, FoundCycles, walk_cycles
from shoal.algorithms.patterns.timed_rows import timed_rows
from shoal.algorithms.times import time_column
from shoal.dataflow.arguments import whole_number
from shoal.errors import InputError
from shoal.graph.primitives import arrays
from shoal.graph.primitives.enumeration import Enumeration, Found
from shoal.graph.primitives.enumeration_columns import Fetchers, Lists, list_of, plain
from shoal.graph.primitives.random_access import whole_graph
from shoal.graph.storage.store import Store
from shoal.runtime.memory.pieces import tabulate

_FIRST_TABLE_ROWS = 64
#: Buffers are sized for cycles of at most this length. They hold fewer of longer ones.
_USUAL_LENGTH = 8


def cycles(
    store: Store, max_length: int, min_length: int, increasing: str | None, within: Any
) -> Enumeration:
    shortest, longest = whole_number(min_length, "min_length", 1), whole_number(max_length, "max_length", 1)
    if longest < shortest:
        raise InputError(f"max_length is {longest}, which is below min_length, {shortest}; lower that too")
    if within is not None and increasing is None:
        raise InputError(
            "within bounds the column that increases along a cycle, so name that with increasing"
        )
    column = None if increasing is None else time_column(store, increasing, "increasing")
    window = math.inf if column is None or within is None else column.span(within, "within")
    graph = whole_graph(store, "cycles")
    outgoing, incoming = timed_rows(store, graph, column)
    slot_count, longest = len(outgoing.neighbors), min(longest, max(1, graph.vertex_count))
    deadlines, degrees = np.empty(0, np.int64), np.empty(0, np.uint32)

    def degrees_of(span: slice) -> np.ndarray:
        ends = slice(span.start, span.stop + 1)
        return np.diff(outgoing.starts[ends] + incoming.starts[ends]).clip(max=2**32 - 1)

    if column is None:
        degrees = tabulate(graph.vertex_count, np.uint32, degrees_of, is_table=True)
    else:
        deadlines = tabulate(slot_count, np.int64, lambda span: column.later_by(outgoing.times[span], window))
    query = CycleQuery(outgoing, incoming, deadlines, degrees, shortest, longest, graph.directed)
    fetchers = Fetchers(store, graph)
    length = min(longest, max(_USUAL_LENGTH, shortest))
    columns = {
        "length": plain(np.int64),
        "vertices": list_of(fetchers.ids, length),
        "edges": list_of(fetchers.edges, length),
    }
    return Enumeration(
        "cycles",
        slot_count if shortest <= longest else 0,
        columns,
        _CycleSearch.listed,
        scratch=lambda: _CycleSearch(query, length),
        count=_CycleSearch.counted,
        tables=[*outgoing, *incoming, degrees],
        unit="edges",
    )


class _CycleSearch:
    """One thread's search. Its tables grow to what the busiest root needs."""

    def __init__(self, query: CycleQuery, usual_length: int) -> None:
        self._query, self._usual_length = query, usual_length
        self._sieve = new_sieve()
        self._places = arrays.zero_table(len(query.outgoing.starts) - 1, np.uint32)
        self._tables = [_table(_FIRST_TABLE_ROWS, width) for width in (VERTEX_COLUMNS, 4, 4, 5)]
        self._state, self._path = np.zeros(6, np.int64), _table(query.max_length + 1, 6)
        self._reach, self._walk = self._new_reach(), self._new_walk()

    def counted(self, roots: slice) -> Iterator[int]:
        nowhere = _buffers(0, 0)
        for _ in self._calls(roots):
            yield self._advance(roots, nowhere)

    def listed(self, roots: slice, room: int) -> Iterator[Found]:
        for _ in self._calls(roots):
            found = _buffers(room + 1, room * self._usual_length + self._query.max_length)
            offsets = found.offsets[: self._advance(roots, found) + 1]
            yield {
                "length": np.diff(offsets),
                "vertices": Lists(offsets, found.vertices),
                "edges": Lists(offsets, found.positions),
            }

    def _calls(self, roots: slice) -> Iterator[None]:
        self._state[NEXT_SLOT] = roots.start
        while self._state[NEXT_SLOT] < roots.stop or self._state[DEPTH]:
            yield None

    def _advance(self, roots: slice, found: FoundCycles) -> int:
        count, full = walk_cycles(self._query, self._sieve, self._reach, self._walk, roots.stop, found)
        if full != FITS:
            rows, width = self._tables[full].shape
            self._tables[full] = _table(4 * rows, width)
            self._reach, self._walk = self._new_reach(), self._new_walk()
        return count

    def _new_reach(self) -> Reach:
        vertices, forward, backward, labelled = self._tables
        return Reach(self._places, vertices, forward, backward, labelled, np.zeros(4, np.int64))

    def _new_walk(self) -> CycleWalk:
        room = len(self._tables[LABELLED])
        times = arrays.zero_table(room if len(self._query.deadlines) else 0, np.int64)
        heads, positions, hops, ends = (
            arrays.zero_table(room, kind) for kind in (np.uint32, *[np.int64] * 3)
        )
        return CycleWalk(self._state, self._path, times, heads, positions, hops, ends)


def _table(rows: int, width: int) -> np.ndarray:
    return arrays.zero_table((rows, width), np.int64)


def _buffers(offset_count: int, item_count: int) -> FoundCycles:
    offsets = np.empty(offset_count, np.int64)
    offsets[:1] = 0
    return FoundCycles(offsets, arrays.buffer(item_count, np.uint32), arrays.buffer(item_count, np.int64))
