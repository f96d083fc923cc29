"""A hash table of string and binary ids, which stores each distinct id once."""

from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shoal.formats.arrow.arrays import text_buffers
from shoal.graph.ids.sorting import Keyed, load_bytes, ranks_of, sort_ids
from shoal.graph.ids.table import BYTE_STOP, FIRST, NEXT, STOP, IdTable, Piece
from shoal.jit.indexes import LocalIndexes
from shoal.jit.intrinsics import atomic_load, compare_and_swap, copy_items, prefetch, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.ragged import Ragged, Strings, span_of
from shoal.jit.random import GOLDEN_GAMMA, mix
from shoal.jit.signatures import Int64s, UInt8s, UInt32s
from shoal.runtime.memory.pieces import fill
from shoal.runtime.threads import parallel_map, spans

_SPAN = 1 << 16
_AHEAD = 16
#: Holds the hashes of the strings whose look-ups have begun.
_RING = 4 * _AHEAD
_LOW = 0xFFFFFFFF
#: A hash has 32 bits.
_MOST_SLOTS = 2**32
_Offset = TypeVar("_Offset", np.int32, np.int64)


class StringTable(IdTable):
    """A slot is 32 bits of hash, then code + 1. A code's string is that value of one Ragged.

    A lease also has a range of the bytes. Where either range is renewed, one code is left unused, since its
    offset marks the end of the string before it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._slots = np.zeros(0, np.int64)
        self._strings = Ragged.empty(np.uint8, 0, 0, np.empty)
        self._byte_limit = 0
        #: The codes that leases have used up.
        self._used: list[range] = []

    @property
    def peak_bytes(self) -> int:
        return 32 * self.code_limit + 2 * self._byte_limit

    def finish(self, arrow_type: pa.DataType) -> tuple[pa.Array, LocalIndexes]:
        del self._slots
        pa.default_memory_pool().release_unused()  # the reader's buffers, before memory peaks
        order, text = self._sorted_codes(), self._strings.items
        ranks = ranks_of(order, self.code_limit)
        # Each array is dropped once it is copied, since the ids are most of a graph's memory.
        starts, offsets = _places(self._strings, order, np.int32 if self._byte_limit < 2**31 else np.int64)
        del order, self._strings
        data = np.empty(offsets[-1], np.uint8)
        parallel_map(
            lambda span: _copy(text, starts[span], offsets[span.start :], data), spans(len(starts), _SPAN)
        )
        stored_type = pa.binary() if offsets.dtype == np.int32 else arrow_type
        return Ragged.of(offsets, data).to_arrow(stored_type), ranks

    def _sorted_codes(self) -> LocalIndexes:
        used = [*self._used, *(range(lease[FIRST], lease[NEXT]) for lease in self._leases)]
        starts = np.cumsum([0, *map(len, used)])
        keyed = Keyed.empty(starts[-1])

        def list_codes(at: int) -> None:
            keyed.codes[starts[at] : starts[at + 1]] = np.arange(
                used[at].start, used[at].stop, dtype=np.uint32
            )

        parallel_map(list_codes, range(len(used)))
        sort_ids(keyed, self._strings)
        return keyed.codes

    def _reserve(self, columns: list[pa.Array]) -> None:
        offsets, items, filled = self._strings
        count = self.code_limit + sum(len(ids) + 1 for ids in columns)
        if count > self._capacity:
            slots, larger = self._slots, np.zeros(min(5 * count // 2, _MOST_SLOTS), np.int64)
            parallel_map(lambda span: _rehash(slots[span], larger), spans(len(slots), _SPAN))
            self._slots, self._capacity = larger, max(count, 3 * len(larger) // 4)
            del slots
            offsets = _longer(offsets, self.code_limit, self._capacity)
        if (size := self._byte_limit + sum(map(_byte_count, columns))) > len(items):
            items = _longer(items, self._byte_limit, 2 * size)
        self._strings = Ragged(offsets, items, filled)

    def _insert(self, piece: Piece, lease: Int64s) -> int:
        batch = Ragged.of(*text_buffers(piece.ids))
        return _encode(batch, piece.codes, self._slots, self._strings, lease, np.empty(_RING, np.int64))

    def _renew(self, lease: Int64s, ids: pa.Array) -> bool:
        offsets, used = self._strings.offsets, range(lease[FIRST], lease[NEXT])
        if lease[NEXT] + 1 >= lease[STOP]:
            end = offsets[lease[NEXT]] if lease[STOP] else 0
            if not self._lease_codes(lease, len(ids) + 1):
                return False
        else:
            if (stop := self._byte_limit + _byte_count(ids)) > len(self._strings.items):
                return False
            end, lease[BYTE_STOP], self._byte_limit = self._byte_limit, stop, stop
            lease[FIRST] = lease[NEXT] = lease[NEXT] + bool(used)
        offsets[lease[NEXT]] = end
        self._used.append(used)
        return True


def _byte_count(ids: pa.Array) -> int:
    offsets, _ = text_buffers(ids)
    return int(offsets[-1] - offsets[0])


def _longer(array: np.ndarray, used: int, length: int) -> np.ndarray:
    """The rest takes no memory until it is written."""
    fill((longer := np.empty(length, array.dtype))[:used], array.__getitem__)
    return longer


def _places(strings: Strings, order: np.ndarray, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """Where each string starts now, and its offset once they are in order."""
    starts, offsets = np.empty(len(order), dtype), np.zeros(len(order) + 1, dtype)
    parts, ends = spans(len(order), _SPAN), offsets[1:]
    sizes = parallel_map(lambda span: _measure(strings, order[span], starts[span], ends[span]), parts)
    parallel_map(
        lambda part: ends[part[0]].__iadd__(part[1]), zip(parts[1:], accumulate(sizes), strict=False)
    )
    return starts, offsets


@kernel
def _measure(strings: Strings, order: UInt32s, starts: NDArray[_Offset], ends: NDArray[_Offset]) -> int:
    size = 0
    for position in range(len(order)):
        if position + 2 * _AHEAD < len(order):
            prefetch(strings.offsets, order[position + 2 * _AHEAD])
        starts[position], length = span_of(strings, np.int64(order[position]))
        ends[position] = size = size + length
    return size


@kernel
def _copy(text: UInt8s, starts: NDArray[_Offset], new_offsets: NDArray[_Offset], new_text: UInt8s) -> None:
    for position in range(len(starts)):
        if position + _AHEAD < len(starts):
            prefetch(text, starts[position + _AHEAD])
        start = new_offsets[position]
        copy_items(new_text, start, text, starts[position], new_offsets[position + 1] - start)


@inline
def _hash(batch: Strings, position: int) -> int:
    start, length = span_of(batch, position)
    state = np.uint64(length) * GOLDEN_GAMMA
    for done in range(0, length, 8):
        state = mix(state ^ load_bytes(batch.items, start + done, length - done))
    return int(np.int64(state >> np.uint64(32)))


@inline
def _is_same(one: Strings, start: int, other: Strings, other_start: int, length: int) -> bool:
    for done in range(0, length, 8):
        left = length - done
        if load_bytes(one.items, start + done, left) != load_bytes(other.items, other_start + done, left):
            return False
    return True


@kernel
def _encode(
    batch: Strings, codes: UInt32s, slots: Int64s, stored: Strings, lease: Int64s, hashes: Int64s
) -> int:
    """`codes` first holds, for each string, the first slot that is empty or has its hash."""
    for position in range(-3 * _AHEAD, len(codes)):
        # A look-up misses the cache three times over: at the slot, the offset and the bytes.
        far, middle, near = position + 3 * _AHEAD, position + 2 * _AHEAD, position + _AHEAD
        if far < len(codes):
            hashes[far & _RING - 1] = hashed = _hash(batch, far)
            prefetch(slots, _home(slots, hashed))
            prefetch(slots, _home(slots, hashed) + 4)
        if 0 <= middle < len(codes):
            codes[middle] = slot = _probe(slots, hashes[middle & _RING - 1])
            prefetch(stored.offsets, slots[slot] & _LOW)
        if 0 <= near < len(codes):
            likely = slots[codes[near]] & _LOW
            prefetch(stored.items, stored.offsets[likely - (likely > 0)])
            prefetch(stored.items, stored.offsets[likely])
        if position < 0:
            continue
        start, length = span_of(batch, position)
        slot, hashed = int(np.int64(codes[position])), hashes[position & _RING - 1]
        while True:
            entry = atomic_load(slots, slot)
            if entry == 0:
                # The string is stored first, so that whoever sees the slot can compare with it.
                code = lease[NEXT]
                if code + 1 >= lease[STOP] or stored.offsets[code] + length > lease[BYTE_STOP]:
                    return position
                copy_items(stored.items, stored.offsets[code], batch.items, start, length)
                stored.offsets[code + 1] = stored.offsets[code] + length
                entry = hashed << 32 | code + 1
                if compare_and_swap(slots, slot, 0, entry):
                    lease[NEXT] = code + 1
                    break
                continue
            if (entry >> 32) & _LOW == hashed:
                stored_start, stored_length = span_of(stored, (entry & _LOW) - 1)
                if stored_length == length and _is_same(batch, start, stored, stored_start, length):
                    break
            slot = _next(slots, slot)
        codes[position] = (entry & _LOW) - 1
    return len(codes)


@inline
def _home(slots: np.ndarray, hashed: int) -> int:
    return int(np.int64(np.uint64(hashed) * np.uint64(len(slots)) >> np.uint64(32)))


@inline
def _next(slots: np.ndarray, slot: int) -> int:
    return slot + 1 if slot + 1 < len(slots) else 0


@inline
def _probe(slots: np.ndarray, hashed: int) -> int:
    slot = _home(slots, hashed)
    entry = slots[to_word(slot)]  # read once, since another thread may be filling it
    while entry != 0 and (entry >> 32) & _LOW != hashed:
        slot = _next(slots, slot)
        entry = slots[to_word(slot)]
    return slot


@kernel
def _rehash(slots: Int64s, larger: Int64s) -> None:
    for entry in slots:
        if entry != 0:
            slot = _home(larger, (entry >> 32) & _LOW)
            while larger[slot] != 0 or not compare_and_swap(larger, slot, 0, entry):
                slot = _next(larger, slot)
