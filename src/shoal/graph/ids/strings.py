"""A hash table of string and binary ids, which stores each distinct id once."""

from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shoal.formats.arrow.arrays import text_buffers
from shoal.graph.ids.runs import check_vertex_count, ranks_of
from shoal.graph.ids.string_sort import sorted_order
from shoal.jit.intrinsics import copy_items, load_word, prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.random import GOLDEN_GAMMA, mix
from shoal.jit.signatures import Int64s, UInt8s, UInt32s
from shoal.runtime.threads import parallel_map, spans

_SPAN = 1 << 16
_AHEAD = 12
_LOW = 0xFFFFFFFF
_Offset = TypeVar("_Offset", np.int32, np.int64)


class StringTable:
    """A slot is 32 bits of hash, then code + 1."""

    def __init__(self) -> None:
        self._table = np.zeros(0, np.int64)
        self._count = 0
        self._offsets = np.zeros(1, np.int64)
        self._bytes = np.zeros(8, np.uint8)

    @property
    def peak_bytes(self) -> int:
        return 32 * self._count + 2 * int(self._offsets[self._count])

    def encode(self, ids: pa.Array, codes: np.ndarray) -> None:
        offsets, data = text_buffers(ids)
        text = np.empty(offsets[-1] - offsets[0] + 8, np.uint8)  # padded, to be read a word at a time
        text[:-8] = data[offsets[0] : offsets[-1]]
        bounds = offsets - offsets[0]
        self._reserve(len(bounds), len(text))
        hashes = np.empty(len(ids), np.int64)
        _hash(bounds, text, hashes)
        self._count = _encode(
            bounds, text, hashes, codes, self._table, self._offsets, self._bytes, self._count
        )
        check_vertex_count(self._count)

    def finish(self, arrow_type: pa.DataType) -> tuple[pa.Array, np.ndarray]:
        del self._table
        pa.default_memory_pool().release_unused()  # the reader's buffers, before memory peaks
        offsets = self._offsets[: self._count + 1]
        order = sorted_order(offsets, self._bytes)
        ranks = ranks_of(order)
        # Each array is dropped once it is copied, since the ids are most of a graph's memory.
        starts, new_offsets = _places(offsets, order)
        del offsets, order, self._offsets
        data = np.empty(new_offsets[-1], np.uint8)
        parallel_map(
            lambda it: _copy(self._bytes, starts[it], new_offsets[it.start :], data),
            spans(len(starts), _SPAN),
        )
        del self._bytes
        stored_type = pa.binary() if new_offsets.dtype == np.int32 else arrow_type
        buffers = [None, pa.py_buffer(new_offsets), pa.py_buffer(data)]
        return pa.Array.from_buffers(stored_type, self._count, buffers), ranks

    def _reserve(self, ids: int, size: int) -> None:
        used = self._offsets[self._count]
        self._offsets = _with_room(self._offsets, self._count + 1, ids)
        self._bytes = _with_room(self._bytes, used, size)
        if (self._count + ids) * 5 > len(self._table) * 4 and len(self._table) < 2**32:
            larger = np.zeros(min(2 * (self._count + ids), 2**32), np.int64)
            # Both tables are in order of hash, so one can shrink as the other's pages are first written.
            for span in reversed(spans(len(self._table), 1 << 20)):
                _rehash(self._table[span], larger)
                self._table.resize(span.start, refcheck=False)
            self._table = larger


def _with_room(array: np.ndarray, used: int, more: int) -> np.ndarray:
    if used + more <= len(array):
        return array
    larger = np.empty(4 * (used + more), array.dtype)  # pages cost nothing until they are written
    larger[:used] = array[:used]
    return larger


def _places(offsets: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each string starts now, and its offset once they are in order."""
    dtype: Any = np.int32 if offsets[-1] < 2**31 else np.int64
    starts, new_offsets = np.empty(len(order), dtype), np.zeros(len(order) + 1, dtype)
    parallel_map(
        lambda it: _measure(offsets, order[it], starts[it], new_offsets[1:][it]), spans(len(order), _SPAN)
    )
    return starts, np.cumsum(new_offsets, out=new_offsets)


@kernel
def _measure(offsets: Int64s, order: UInt32s, starts: NDArray[_Offset], lengths: NDArray[_Offset]) -> None:
    for position in range(len(order)):
        string = np.int64(order[position])
        starts[position], lengths[position] = offsets[string], offsets[string + 1] - offsets[string]


@kernel
def _copy(text: UInt8s, starts: NDArray[_Offset], new_offsets: NDArray[_Offset], new_text: UInt8s) -> None:
    for position in range(len(starts)):
        if position + _AHEAD < len(starts):
            prefetch(text, starts[position + _AHEAD])
        start = new_offsets[position]
        copy_items(new_text, start, text, starts[position], new_offsets[position + 1] - start)


@inline
def _word(text: np.ndarray, position: int, remaining: int) -> np.uint64:
    word = load_word(text, position)
    return word if remaining >= 8 else word & ((np.uint64(1) << np.uint64(8 * remaining)) - np.uint64(1))


@kernel
def _hash(bounds: Int64s, text: UInt8s, hashes: Int64s) -> None:
    for position in range(len(hashes)):
        start, stop = bounds[position], bounds[position + 1]
        state = np.uint64(stop - start) * GOLDEN_GAMMA
        for place in range(start, stop, 8):
            state = mix(state ^ _word(text, place, stop - place))
        hashes[position] = state >> np.uint64(32)


@inline
def _is_same(text: np.ndarray, start: int, other: np.ndarray, other_start: int, length: int) -> bool:
    for done in range(0, length, 8):
        if _word(text, start + done, length - done) != _word(other, other_start + done, length - done):
            return False
    return True


@kernel
def _encode(
    bounds: Int64s,
    text: UInt8s,
    hashes: Int64s,
    codes: UInt32s,
    table: Int64s,
    offsets: Int64s,
    stored: UInt8s,
    count: int,
) -> int:
    """`codes` first holds, for each string, the first slot that is empty or has its hash."""
    for position in range(-3 * _AHEAD, len(codes)):
        # A look-up misses the cache three times over: at the slot, the offset and the bytes.
        if position + 3 * _AHEAD < len(codes):
            prefetch(table, _home(table, hashes[position + 3 * _AHEAD]))
            prefetch(table, (_home(table, hashes[position + 3 * _AHEAD])) + 8)
        if 0 <= position + 2 * _AHEAD < len(codes):
            codes[position + 2 * _AHEAD] = slot = _probe(table, hashes[position + 2 * _AHEAD])
            prefetch(offsets, table[slot] & _LOW)
        if 0 <= position + _AHEAD < len(codes):
            likely = table[codes[position + _AHEAD]] & _LOW
            prefetch(stored, offsets[likely - (likely > 0)])
            prefetch(stored, offsets[likely])
        if position < 0:
            continue
        start, length = bounds[position], bounds[position + 1] - bounds[position]
        slot = int(np.int64(codes[position]))
        while table[slot] != 0:
            code = (table[slot] & _LOW) - 1
            if (
                (table[slot] >> 32) & _LOW == hashes[position]
                and offsets[code + 1] - offsets[code] == length
                and _is_same(text, start, stored, offsets[code], length)
            ):
                break
            slot = _next(table, slot)
        if table[slot] == 0:
            copy_items(stored, offsets[count], text, start, length)
            offsets[count + 1] = offsets[count] + length
            count += 1
            table[slot] = (hashes[position] << 32) | count
        codes[position] = (table[slot] & _LOW) - 1
    return count


@inline
def _home(table: np.ndarray, hashed: int) -> int:
    return int(np.int64(np.uint64(hashed) * np.uint64(len(table)) >> np.uint64(32)))


@inline
def _next(table: np.ndarray, slot: int) -> int:
    return slot + 1 if slot + 1 < len(table) else 0


@inline
def _probe(table: np.ndarray, hashed: int) -> int:
    slot = _home(table, hashed)
    while table[slot] != 0 and (table[slot] >> 32) & _LOW != hashed:
        slot = _next(table, slot)
    return slot


@kernel
def _rehash(table: Int64s, larger: Int64s) -> None:
    for entry in table:
        if entry != 0:
            slot = _home(larger, (entry >> 32) & _LOW)
            while larger[slot] != 0:
                slot = _next(larger, slot)
            larger[slot] = entry
