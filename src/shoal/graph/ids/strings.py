"""A hash table of string and binary ids, which stores each distinct id once."""

from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shoal.graph.ids.runs import check_vertex_count, ranks_of
from shoal.graph.ids.string_sort import PADDING, load_bytes, sorted_order
from shoal.jit.intrinsics import copy_items, prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.ragged import Ragged, Strings, append, span_of, value_count
from shoal.jit.random import GOLDEN_GAMMA, mix
from shoal.jit.signatures import Int64s, UInt8s, UInt32s
from shoal.runtime.threads import parallel_map, spans

_SPAN = 1 << 16
_AHEAD = 12
_LOW = 0xFFFFFFFF
#: A hash has 32 bits.
_MOST_SLOTS = 2**32
_Offset = TypeVar("_Offset", np.int32, np.int64)


class StringTable:
    """A slot is 32 bits of hash, then code + 1. The strings are stored in the order of their codes."""

    def __init__(self) -> None:
        self._table = np.zeros(0, np.int64)
        self._strings = Ragged.empty(np.uint8, 0, PADDING, np.empty)

    @property
    def peak_bytes(self) -> int:
        return 32 * value_count(self._strings) + 2 * self._strings.item_count

    def encode(self, ids: pa.Array, codes: np.ndarray) -> None:
        given = Ragged.from_arrow(ids)
        batch = Ragged.empty(np.uint8, len(ids), given.item_count + PADDING, np.empty)
        batch.extend(given)
        self._strings.grow_in_place(len(ids), len(batch.items))
        self._reserve(value_count(self._strings) + len(ids) + 1)
        hashes = np.empty(len(ids), np.int64)
        _hash(batch, hashes)
        _encode(batch, hashes, codes, self._table, self._strings)
        check_vertex_count(value_count(self._strings))

    def finish(self, arrow_type: pa.DataType) -> tuple[pa.Array, np.ndarray]:
        del self._table
        pa.default_memory_pool().release_unused()  # the reader's buffers, before memory peaks
        order, text = sorted_order(self._strings), self._strings.items
        ranks = ranks_of(order)
        # Each array is dropped once it is copied, since the ids are most of a graph's memory.
        starts, offsets = _places(self._strings, order)
        del order, self._strings
        data = np.empty(offsets[-1], np.uint8)
        parallel_map(
            lambda span: _copy(text, starts[span], offsets[span.start :], data), spans(len(starts), _SPAN)
        )
        stored_type = pa.binary() if offsets.dtype == np.int32 else arrow_type
        return Ragged.of(offsets, data).to_arrow(stored_type), ranks

    def _reserve(self, count: int) -> None:
        if count * 5 > len(self._table) * 4 and len(self._table) < _MOST_SLOTS:
            larger = np.zeros(min(2 * count, _MOST_SLOTS), np.int64)
            # Both tables are in order of hash, so one can shrink as the other's pages are first written.
            for span in reversed(spans(len(self._table), 1 << 20)):
                _rehash(self._table[span], larger)
                self._table.resize(span.start, refcheck=False)
            self._table = larger


def _places(strings: Strings, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each string starts now, and its offset once they are in order."""
    dtype: Any = np.int32 if strings.item_count < 2**31 else np.int64
    starts, offsets = np.empty(len(order), dtype), np.zeros(len(order) + 1, dtype)
    parallel_map(
        lambda span: _measure(strings, order[span], starts[span], offsets[1:][span]), spans(len(order), _SPAN)
    )
    return starts, np.cumsum(offsets, out=offsets)


@kernel
def _measure(strings: Strings, order: UInt32s, starts: NDArray[_Offset], lengths: NDArray[_Offset]) -> None:
    for position in range(len(order)):
        starts[position], lengths[position] = span_of(strings, np.int64(order[position]))


@kernel
def _copy(text: UInt8s, starts: NDArray[_Offset], new_offsets: NDArray[_Offset], new_text: UInt8s) -> None:
    for position in range(len(starts)):
        if position + _AHEAD < len(starts):
            prefetch(text, starts[position + _AHEAD])
        start = new_offsets[position]
        copy_items(new_text, start, text, starts[position], new_offsets[position + 1] - start)


@kernel
def _hash(batch: Strings, hashes: Int64s) -> None:
    for position in range(len(hashes)):
        start, length = span_of(batch, position)
        state = np.uint64(length) * GOLDEN_GAMMA
        for done in range(0, length, 8):
            state = mix(state ^ load_bytes(batch.items, start + done, length - done))
        hashes[position] = state >> np.uint64(32)


@inline
def _is_same(one: Strings, start: int, other: Strings, other_start: int, length: int) -> bool:
    for done in range(0, length, 8):
        left = length - done
        if load_bytes(one.items, start + done, left) != load_bytes(other.items, other_start + done, left):
            return False
    return True


@kernel
def _encode(batch: Strings, hashes: Int64s, codes: UInt32s, table: Int64s, stored: Strings) -> None:
    """`codes` first holds, for each string, the first slot that is empty or has its hash."""
    for position in range(-3 * _AHEAD, len(codes)):
        # A look-up misses the cache three times over: at the slot, the offset and the bytes.
        if position + 3 * _AHEAD < len(codes):
            prefetch(table, _home(table, hashes[position + 3 * _AHEAD]))
            prefetch(table, (_home(table, hashes[position + 3 * _AHEAD])) + 8)
        if 0 <= position + 2 * _AHEAD < len(codes):
            codes[position + 2 * _AHEAD] = slot = _probe(table, hashes[position + 2 * _AHEAD])
            prefetch(stored.offsets, table[slot] & _LOW)
        if 0 <= position + _AHEAD < len(codes):
            likely = table[codes[position + _AHEAD]] & _LOW
            prefetch(stored.items, stored.offsets[likely - (likely > 0)])
            prefetch(stored.items, stored.offsets[likely])
        if position < 0:
            continue
        start, length = span_of(batch, position)
        slot = int(np.int64(codes[position]))
        while table[slot] != 0:
            if (table[slot] >> 32) & _LOW == hashes[position]:
                stored_start, stored_length = span_of(stored, (table[slot] & _LOW) - 1)
                if stored_length == length and _is_same(batch, start, stored, stored_start, length):
                    break
            slot = _next(table, slot)
        if table[slot] == 0:
            append(stored, batch.items, start, length)
            table[slot] = (hashes[position] << 32) | value_count(stored)
        codes[position] = (table[slot] & _LOW) - 1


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
