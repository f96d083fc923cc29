"""Vertex cuts: each edge goes to one part, and a vertex has a copy in every part that has an edge of it.

`random` hashes the two ends, whichever way the edge points, as PowerGraph does. `grid` is GraphX's 2D cut:
the source picks a column of parts and the target a part in it, so a vertex has at most 2 sqrt(parts) copies.
`greedy` is HDRF (Petroni et al., 2015): an edge goes where its ends already are, and if they are apart, the
end of higher degree is copied. HDRF alone puts a connected stream, such as a chain, all in one part, so here
a part that is too far ahead of the mean is closed until the others catch up.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from shoal.graph.partition.methods import hashed_parts
from shoal.graph.primitives import by_index
from shoal.graph.storage.store import Store
from shoal.jit.indexes import LocalIndex, LocalIndexes
from shoal.jit.intrinsics import lowest_bit, prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.random import random_below
from shoal.jit.signatures import Int64s, Matrix, UInt16s, UInt32s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import arange, evicting, fill, for_pieces, tabulate
from shoal.runtime.threads import spans

CUTS = ("random", "grid", "greedy")

#: How far a part may be ahead of the mean, as a share of it.
_SLACK = 0.03
_AHEAD = 16
#: Edges times parts in one native call, which keeps it short.
_MOST_STEPS = 1 << 25
#: Choices that must not depend on each other draw at different positions. `hashed_parts` draws at 1.
_PAIR_DRAW, _SOURCE_DRAW, _TARGET_DRAW, _FIRST_MASTER_DRAW = range(2, 6)
_NO_LOT = 2**32 - 1


class Cut:
    """Places edges, chunk after chunk. How the edges are cut into chunks changes nothing."""

    def __init__(self, name: str, parts: int, store: Store) -> None:
        """A collective."""
        self._parts = parts
        self._place: Callable[..., None]
        if name == "greedy":
            self._place = _Greedy(parts, store)
        elif name == "grid":
            self._place = _by_position(store, partial(_place_on_grid, *_columns(parts)))
        else:
            self._place = _by_position(store, partial(_place_at_random, parts))

    def __call__(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The part of each edge, given the local indexes of its ends."""
        placed = np.empty(len(sources), np.uint16)
        for span in evicting(spans(len(placed), _MOST_STEPS // self._parts)):
            self._place(sources[span], targets[span], placed[span])
        return placed


def _positions(store: Store, local: np.ndarray) -> np.ndarray:
    """Where vertices stand among all the ids. Hashes take these, since every worker agrees on them."""
    return np.subtract(store.global_indexes(local), store.ids.bounds[0], dtype=np.int64)


def _by_position(store: Store, place: Callable[..., None]) -> Callable[..., None]:
    return lambda sources, targets, placed: place(
        _positions(store, sources), _positions(store, targets), placed
    )


@inline
def _pair(source: int, target: int) -> np.uint64:
    low, half = np.uint64(min(source, target)), np.uint64(32)
    return (low << half | low >> half) ^ np.uint64(max(source, target))


@kernel
def _place_at_random(parts: int, sources: Int64s, targets: Int64s, placed: UInt16s) -> None:
    for edge in range(len(placed)):
        placed[edge] = random_below(_pair(sources[edge], targets[edge]), _PAIR_DRAW, parts)


def _columns(parts: int) -> tuple[np.ndarray, np.ndarray]:
    """For each part, the first part of its column and that column's height. Heights differ by at most one."""
    count = round(math.sqrt(parts))
    bounds = np.arange(count + 1) * parts // count
    heights = np.diff(bounds)
    return np.repeat(bounds[:-1], heights), np.repeat(heights, heights)


@kernel
def _place_on_grid(
    firsts: Int64s, heights: Int64s, sources: Int64s, targets: Int64s, placed: UInt16s
) -> None:
    for edge in range(len(placed)):
        # Picking a column by one of its parts gives a taller column more sources.
        part = random_below(sources[edge], _SOURCE_DRAW, len(firsts))
        placed[edge] = firsts[part] + random_below(targets[edge], _TARGET_DRAW, heights[part])


class _Tables(NamedTuple):
    #: For each local index, its degree and then a bit for each part that holds it: one cache miss for both.
    rows: Matrix[np.uint32]
    #: The edges that each part has so far.
    loads: Int64s
    #: How many edges a part may be ahead by, besides the slack.
    head_start: float


class _Greedy:
    def __init__(self, parts: int, store: Store) -> None:
        count, width = store.local_count, 1 + -(-parts // 32)
        leaving, entering = store.counted_ends()
        counted = tabulate(
            count, np.int64, lambda span: np.add(leaving[span], entering[span], dtype=np.int64)
        )
        degrees = store.at_ends(store.sum_at_keepers(counted))
        rows = memory.zeros((count, width), np.uint32, is_table=True)

        def note_degrees(span: slice) -> None:
            rows[span, 0] = degrees[span].clip(1, 2**32 - 1)

        for_pieces(note_degrees, count, 4 * width)
        edges = sum(store.communicator.all_gather(len(store.edges)))
        # With as many Cuts as parts, their head starts still add up to no more than the slack.
        self._tables = _Tables(rows, np.zeros(parts, np.int64), max(1.0, _SLACK * edges / parts**2))
        self._lightest, self._place_at_random = 0, _by_position(store, partial(_place_at_random, parts))
        self._names: np.ndarray | None = None

    def __call__(self, sources: np.ndarray, targets: np.ndarray, placed: np.ndarray) -> None:
        parts, warned_of = len(self._tables.loads), ""
        if self._names is None:
            # Ties go to low parts, so Cuts of different edges each turn the parts round by their own amount.
            self._place_at_random(sources[:1], targets[:1], placed[:1])
            self._names = np.roll(np.arange(parts, dtype=np.uint16), placed[0])
            warned_of = "the greedy cut's tables"
        with memory.pin(self._tables.rows, what=warned_of):
            self._lightest = _place_greedily(self._tables, self._lightest, sources, targets, placed)
        placed[:] = self._names.take(placed)


@kernel
def _place_greedily(
    tables: _Tables, lightest: int, sources: LocalIndexes, targets: LocalIndexes, placed: UInt16s
) -> int:
    """`lightest` is a part with the fewest edges, and so is what is returned."""
    rows, loads, head_start = tables
    parts, done, most = len(loads), 0, 0
    for load in loads:
        done, most = done + load, max(most, load)
    growth = (1 + _SLACK) / parts
    for edge in range(len(placed)):
        if edge + _AHEAD < len(placed):
            prefetch(rows, sources[edge + _AHEAD] * rows.shape[1])
            prefetch(rows, targets[edge + _AHEAD] * rows.shape[1])
        source, target = sources[edge], targets[edge]
        full, least = int((done + edge) * growth + head_start) + 1, loads[lightest]

        # A part with both ends outscores all others, and one with either outscores those with neither.
        part, load = _lightest_holder(tables, source, target, full)
        if part < 0:
            part, load = _lightest_holder(tables, source, source, full)
            other, other_load = _lightest_holder(tables, target, target, full)
            source_degree, target_degree = float(rows[source, 0]), float(rows[target, 0])
            lean = (source_degree - target_degree) / (source_degree + target_degree)
            if part < 0 or (other >= 0 and lean * (1 + most - least) > other_load - load):
                part = other if other >= 0 else lightest

        placed[edge] = part
        rows[source, 1 + (part >> 5)] |= 1 << (part & 31)
        rows[target, 1 + (part >> 5)] |= 1 << (part & 31)
        loads[part] += 1
        most = max(most, loads[part])
        if part == lightest:
            lightest = _next_lightest(loads, lightest, least)
    return lightest


@inline
def _lightest_holder(tables: _Tables, one: int, other: int, full: int) -> tuple[int, int]:
    """Of the parts in both rows that have fewer edges than `full`, the lightest, or -1, and its load."""
    rows, loads, _ = tables
    found, least = -1, full
    for word in range(1, rows.shape[1]):
        bits = np.int64(rows[one, word] & rows[other, word])
        while bits:
            part = 32 * (word - 1) + lowest_bit(bits)
            if loads[part] < least:
                found, least = part, loads[part]
            bits &= bits - 1
    return found, least


@inline
def _next_lightest(loads: np.ndarray, start: int, least: int) -> int:
    """The next part in turn that still has `least` edges, or else `start`, which has just got one more."""
    for step in range(1, len(loads)):
        part = start + step - (len(loads) if start + step >= len(loads) else 0)
        if loads[part] == least:
            return part
    return start


def cut_shard(shard: Store, name: str) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """A collective. The ranks of each chunk's edges, by the chunk's start, and the kept vertices' masters."""
    parts, arena = shard.communicator.size, memory.Arena()
    cut = Cut(name, parts, shard)
    placed = {chunk.span.start: arena.add(cut(*chunk.ends)) for chunk in shard.edges}
    return placed, masters(shard, placed, parts)


def masters(store: Store, placed: dict[int, np.ndarray], parts: int) -> np.ndarray:
    """A collective. For each kept vertex, one of the parts that have an edge of it, or any if none has.

    Each such part draws a lot for the vertex, and the lowest wins. So the choice is even, and it does not
    matter which worker read which edge.
    """
    lots = fill(memory.table(store.local_count, np.uint32), lambda _: _NO_LOT)
    with memory.pin_if_they_fit(lots):
        for chunk in store.edges:
            for ends in chunk.ends:
                _draw_lots(ends, _positions(store, ends), placed[chunk.span.start], lots)
    first = store.ids.kept.start - int(store.ids.bounds[0])
    lowest = fill(memory.table(len(store.ids.own), np.uint32), lambda _: _NO_LOT)
    by_index.put(store, lowest, store.global_indexes(arange(len(lots), LocalIndex)), lots, np.minimum)

    def winners(span: slice) -> np.ndarray:
        anywhere = hashed_parts(slice(first + span.start, first + span.stop), parts)
        return np.where(lowest[span] == _NO_LOT, anywhere, lowest[span] & 0xFFFF)

    return tabulate(len(lowest), np.uint16, winners)


@kernel
def _draw_lots(ends: LocalIndexes, positions: Int64s, placed: UInt16s, lots: UInt32s) -> None:
    """A lot is a random number in the high 16 bits, and its part in the low ones."""
    for edge in range(len(ends)):
        part = np.int64(placed[edge])
        lot = random_below(positions[edge], _FIRST_MASTER_DRAW + part, 0xFFFF) << 16 | part
        lots[ends[edge]] = min(np.int64(lots[ends[edge]]), lot)
