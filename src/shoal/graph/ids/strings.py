"""Tables of string and binary ids.

StringTable hashes ids and stores each once. StringList is for ids that should all differ, and StringIndex
finds ids among known ones.
"""

from collections.abc import Callable, Iterable
from itertools import accumulate

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import text_buffers
from shoal.formats.arrow.gather import copy_strings, measure
from shoal.graph.ids.sorting import ranks_of, sort_ids
from shoal.graph.ids.table import BYTE_STOP, FIRST, NEXT, STOP, IdTable, Piece, check_vertex_count, use_up
from shoal.graph.tuning import tuning
from shoal.jit.indexes import NO_INDEX, LocalIndex, LocalIndexes
from shoal.jit.intrinsics import atomic_load, compare_and_swap, copy_items, prefetch, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.radix_sort import Keyed
from shoal.jit.ragged import Ragged, Strings, hash_bytes, same_bytes, span_of, value_count
from shoal.jit.signatures import Int64s, Matrix, UInt32s
from shoal.runtime.memory import manager as memory
from shoal.runtime.threads import parallel_map, spans

_SPAN = 1 << 16
_BLOCK = 256
_LOW = 0xFFFFFFFF
#: A hash has 32 bits.
_MOST_SLOTS = 2**32
#: Offsets have 32 bits for as long as they can.
_MOST_NARROW_BYTES = 2**31 - 1


class StringTable(IdTable):
    """A slot is 32 bits of hash, then code + 1. A code's string is that value of one Ragged.

    A lease also has a range of the bytes. Where either range is renewed, one code is left unused, since its
    offset marks the end of the string before it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._slots = np.zeros(0, np.int64)
        self._strings = Ragged.empty(np.uint8, 0, 8, np.empty, np.int32)
        self._byte_limit = 0
        #: The codes that leases have used up.
        self._used: list[range] = []

    @property
    def peak_bytes(self) -> int:
        return 32 * self.code_limit + 2 * self._byte_limit

    def finish(self, arrow_type: pa.DataType, recode: Callable[[LocalIndexes], None]) -> pa.Array:
        del self._slots
        order, text = self._sorted_codes(), self._strings.items
        recode(ranks_of(order, self.code_limit))
        # Each array is dropped once it is copied, since the ids are most of a graph's memory.
        starts, offsets = _places(self._strings, order)
        del order, self._strings
        data = np.empty(offsets[-1], np.uint8)
        use_up(starts, lambda span: copy_strings(text, starts[span], offsets[span.start :], data))
        stored_type = pa.binary() if offsets.dtype == np.int32 else arrow_type
        return Ragged.of(offsets, data).to_arrow(stored_type)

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
        count = self.code_limit + sum(len(ids) + 1 for ids in columns)
        if count > self._capacity:
            slots, larger = self._slots, np.zeros(min(3 * count, _MOST_SLOTS), np.int64)
            use_up(slots, lambda span: _rehash(slots[span], larger))  # both are in order of hash
            self._slots, self._capacity = larger, max(count, 4 * len(larger) // 5)
        self._grow_strings(self._byte_limit + sum(map(_byte_count, columns)))

    def _grow_strings(self, size: int) -> None:
        """Make room for `size` bytes, and for as many strings as the capacity."""
        offsets, items, filled = self._strings
        if size > len(items):
            length = 3 * size if size > _MOST_NARROW_BYTES else min(3 * size, _MOST_NARROW_BYTES)
            items = _longer(items, self._byte_limit, length, np.uint8)
        dtype = np.int32 if len(items) <= _MOST_NARROW_BYTES else np.int64
        if self._capacity > len(offsets) or dtype != offsets.dtype:
            offsets = _longer(offsets, self.code_limit, 3 * self._capacity, dtype)
        self._strings = Ragged(offsets, items, filled)

    def _insert(self, piece: Piece, lease: Int64s) -> int:
        return _encode(_loadable(piece.ids), piece.codes, self._slots, self._strings, lease, _scratch())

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


class StringList(StringTable):
    """It hashes nothing, and gives every occurrence a code. Repeats show once the ids are sorted."""

    def encode(self, columns: Iterable[Piece]) -> None:
        for ids, codes in columns:
            first, stop, start = self.code_limit, self.code_limit + len(ids), self._byte_limit
            check_vertex_count(stop)
            offsets, text = text_buffers(ids if len(ids) else ids.cast(pa.large_binary()))
            self._capacity, end = stop + 1, start + len(text) - int(offsets[0])
            self._grow_strings(end)
            self._strings.offsets[first : stop + 1] = offsets.astype(np.int64) + (start - int(offsets[0]))
            self._strings.items[start:end], codes[:] = text[offsets[0] :], np.arange(first, stop)
            self._used.append(range(first, stop))
            self.code_limit, self.encoded, self._byte_limit = stop, stop, end

    def finish(self, arrow_type: pa.DataType, recode: Callable[[LocalIndexes], None]) -> pa.Array:
        places: list[LocalIndexes] = []
        ids = super().finish(arrow_type, places.append)
        parts = [ids[max(0, span.start - 1) : span.stop] for span in spans(len(ids), _SPAN)]
        if not any(parallel_map(lambda part: _has_repeat(_loadable(part)), parts)):
            recode(places[0])
            return ids
        table, codes = StringTable(), np.empty(len(ids), LocalIndex)
        table.encode([Piece(ids, codes)])
        return table.finish(arrow_type, lambda ranks: recode(ranks[codes[places[0]]]))


class StringIndex:
    """Finds strings among distinct ones. It has the slots of a StringTable, and a code is a position."""

    def __init__(self, known: pa.Array) -> None:
        self._strings = _loadable(known)
        self._slots = np.zeros(_slot_count(known), np.int64)
        memory.charge(self._slots, self._slots.nbytes)
        parallel_map(
            lambda span: _index(self._strings, span.start, span.stop, self._slots, _scratch()[0]),
            spans(len(known), _SPAN),
        )

    @staticmethod
    def fits(known: pa.Array) -> bool:
        """Whether these strings are in memory, and there is room for their slots."""
        return not memory.bytes_on_disk(*known.buffers()) and 8 * _slot_count(known) <= memory.room()

    def find(self, columns: Iterable[Piece]) -> None:
        """Fill in the codes, with NO_INDEX for a string that is not known."""

        def find_piece(piece: Piece) -> None:
            _find(_loadable(piece.ids), piece.codes, self._slots, self._strings, _scratch())

        grain = tuning.get().grain
        parallel_map(find_piece, [ids.part(span) for ids in columns for span in spans(len(ids.codes), grain)])


def _loadable(ids: pa.Array) -> Strings:
    return Ragged.of(*text_buffers(ids)).loadable()


def _slot_count(known: pa.Array) -> int:
    return min(3 * len(known) // 2 + 1, _MOST_SLOTS)


def _scratch() -> np.ndarray:
    return np.empty((2, _BLOCK), np.int64)


def _byte_count(ids: pa.Array) -> int:
    offsets, _ = text_buffers(ids)
    return int(offsets[-1] - offsets[0])


def _longer(array: np.ndarray, used: int, length: int, dtype: type) -> np.ndarray:
    """The rest takes no memory until it is written."""
    array.resize(used, refcheck=False)
    longer: np.ndarray = np.empty(length, dtype)
    use_up(array, lambda span: np.copyto(longer[span], array[span]))
    return longer


def _places(strings: Strings, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each string starts now, and its offset once they are in order."""
    old: np.ndarray = strings.offsets
    starts, offsets = np.empty(len(order), old.dtype), np.zeros(len(order) + 1, old.dtype)
    parts, ends = spans(len(order), _SPAN), offsets[1:]
    sizes = parallel_map(lambda span: measure(old, order[span], starts[span], ends[span]), parts)
    parallel_map(
        lambda part: ends[part[0]].__iadd__(part[1]), zip(parts[1:], accumulate(sizes), strict=False)
    )
    return starts, offsets


@inline
def hash_of(batch: Strings, position: int) -> int:
    start, length = span_of(batch, position)
    return int(np.int64(hash_bytes(batch.items, start, length) >> np.uint64(32)))


@inline
def _look_ahead(
    batch: Strings, first: int, codes: UInt32s, slots: Int64s, stored: Strings, scratch: Matrix[np.int64]
) -> None:
    """Hash a block of strings, and set `codes` to the first slot that is empty or has that hash.

    A look-up misses the cache at the slot, the offset and the bytes. Each miss has a short loop to itself, so
    that the processor has many under way at once.
    """
    hashes, likely, count = scratch[0], scratch[1], 0
    for at in range(len(codes)):
        hashes[at] = hash_of(batch, first + at)
    for at in range(len(codes)):
        prefetch(slots, _home(slots, hashes[at]))
        prefetch(slots, _home(slots, hashes[at]) + 7)
    for at in range(len(codes)):
        codes[at] = _probe(slots, hashes[at])
        likely[count] = slots[codes[at]] & _LOW
        count += likely[count] != 0
    for at in range(count):
        prefetch(stored.offsets, likely[at] - 1)
        prefetch(stored.offsets, likely[at])
    for at in range(count):
        prefetch(stored.items, stored.offsets[to_word(likely[at] - 1)])
        prefetch(stored.items, stored.offsets[to_word(likely[at])])


@kernel
def _encode(
    batch: Strings, codes: UInt32s, slots: Int64s, stored: Strings, lease: Int64s, scratch: Matrix[np.int64]
) -> int:
    for position in range(len(codes)):
        if position % _BLOCK == 0:
            _look_ahead(batch, position, codes[position : position + _BLOCK], slots, stored, scratch)
        start, length = span_of(batch, position)
        slot, hashed = int(np.int64(codes[position])), scratch[0, position % _BLOCK]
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
            if (entry >> 32) & _LOW == hashed and _is_stored(batch, start, length, stored, entry):
                break
            slot = _next(slots, slot)
        codes[position] = (entry & _LOW) - 1
    return len(codes)


@inline
def _is_stored(batch: Strings, start: int, length: int, stored: Strings, entry: int) -> bool:
    """Whether these bytes of the batch are the string of a slot's entry."""
    stored_start, stored_length = span_of(stored, (entry & _LOW) - 1)
    return stored_length == length and same_bytes(batch.items, start, stored.items, stored_start, length)


@kernel
def _find(batch: Strings, codes: UInt32s, slots: Int64s, stored: Strings, scratch: Matrix[np.int64]) -> None:
    for position in range(len(codes)):
        if position % _BLOCK == 0:
            _look_ahead(batch, position, codes[position : position + _BLOCK], slots, stored, scratch)
        start, length = span_of(batch, position)
        slot, hashed = int(np.int64(codes[position])), scratch[0, position % _BLOCK]
        codes[position] = NO_INDEX
        while slots[slot] != 0:
            entry = slots[slot]
            if (entry >> 32) & _LOW == hashed and _is_stored(batch, start, length, stored, entry):
                codes[position] = (entry & _LOW) - 1
                break
            slot = _next(slots, slot)


@kernel
def _has_repeat(ordered: Strings) -> bool:
    for position in range(1, value_count(ordered)):
        start, length = span_of(ordered, position)
        if _is_stored(ordered, start, length, ordered, position):  # An entry is a code plus one.
            return True
    return False


@kernel
def _index(known: Strings, start: int, stop: int, slots: Int64s, hashes: Int64s) -> None:
    for first in range(start, stop, _BLOCK):
        count = min(_BLOCK, stop - first)
        for at in range(count):
            hashes[at] = hash_of(known, first + at)
        for at in range(count):
            prefetch(slots, _home(slots, hashes[at]))
        for at in range(count):
            _place(slots, hashes[at] << 32 | first + at + 1)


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


@inline
def _place(slots: Int64s, entry: int) -> None:
    """Add an entry whose string is in no other."""
    slot = _home(slots, (entry >> 32) & _LOW)
    while slots[slot] != 0 or not compare_and_swap(slots, slot, 0, entry):
        slot = _next(slots, slot)


@kernel
def _rehash(slots: Int64s, larger: Int64s) -> None:
    for entry in slots:
        if entry != 0:
            _place(larger, entry)
