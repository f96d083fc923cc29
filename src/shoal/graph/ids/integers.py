"""Numbers 64-bit ids in sorted order, in one pass that keeps four bytes for each occurrence."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.graph.ids.runs import IdRuns
from shoal.graph.ids.sorting import ranks_of, sort_ids
from shoal.graph.ids.table import NEXT, STOP, IdTable, Piece, use_up
from shoal.jit.indexes import NO_INDEX, LocalIndexes
from shoal.jit.intrinsics import atomic_load, compare_and_swap, count_bits, lowest_bit, prefetch, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.radix_sort import Keyed
from shoal.jit.random import mix
from shoal.jit.signatures import Int64s, UInt64s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import fill, pieces
from shoal.runtime.threads import parallel_map, spans

_AHEAD = 32
_BLOCK, _AHEAD_IN_BLOCK = 1024, 48
_SPAN = 1 << 18
_SMALL = 1 << 20


class IntegerIds(IdRuns):
    """Ids below 2^32 are their own codes, and are ranked by a bitmap if they prove dense enough.

    Others go through the hash table.
    """

    def __init__(self) -> None:
        super().__init__(IntegerTable, pa.int64())
        self._plain: list[np.ndarray] = []
        self._largest_plain = -1
        self._is_hashing = False

    @property
    def code_limit(self) -> int:
        return super().code_limit if self._is_hashing else self._largest_plain + 1

    def encode(self, columns: Sequence[Piece]) -> list[np.ndarray]:
        if not self._is_hashing:
            largest = parallel_map(lambda column: _narrow(_words(column.ids), column.codes), columns)
            if min(largest) >= 0:
                self._largest_plain = max(self._largest_plain, *largest)
                return self._plain
        self._is_hashing = True
        return super().encode(columns)

    def finish(self) -> pa.ChunkedArray:
        plain, self._plain = self._plain, []
        size = self._largest_plain // 4
        is_dense = size < 16 * sum(map(len, plain)) + (1 << 16)
        if not self._is_hashing and is_dense and (size <= memory.table_room() or size < 1 << 10):
            return pa.chunked_array([from_numbers(_rank_by_bitmap(plain, self._largest_plain + 1))])
        for codes in plain:
            super().encode([Piece(from_numbers(codes.astype(np.int64)), codes)]).append(codes)
        return super().finish()


def _words(ids: pa.Array) -> np.ndarray:
    return to_numbers(ids if ids.type.byte_width == 8 else ids.cast(pa.int64())).view(np.int64)


def _rank_by_bitmap(arrays: list[np.ndarray], limit: int) -> np.ndarray:
    """The distinct ids. A word has a bit for each of 32 ids and, above those, how many ids come before."""
    words = np.zeros(limit // 32 + 1, np.int64)
    memory.charge(words, words.nbytes)
    parallel_map(lambda codes: _mark(codes, words), arrays)
    ids, count = (
        memory.empty(sum(int(np.bitwise_count(words[span]).sum()) for span in pieces(len(words))), np.int64),
        0,
    )
    for span in pieces(len(words), 32 * 4):
        count = _list_marked(words, span.start, span.stop, ids, count)
    parallel_map(lambda codes: _rank(codes, words), arrays)
    return ids


class IntegerTable(IdTable):
    """A slot is an id and its code + 1. Since 0 marks an empty slot, the id 0 has the last one to itself."""

    _grains_in_piece = 4

    def __init__(self) -> None:
        super().__init__()
        self._slots = np.zeros(2, np.int64)

    @property
    def peak_bytes(self) -> int:
        return 60 * self.code_limit

    def finish(self, arrow_type: pa.DataType, recode: Callable[[LocalIndexes], None]) -> pa.Array:
        # With its sign bit flipped, a signed integer sorts as an unsigned one.
        sign = np.uint64(0 if arrow_type == pa.uint64() else 1 << 63)
        keyed = self._listed(sign)
        del self._slots
        sort_ids(keyed)
        recode(ranks_of(keyed.codes, self.code_limit))
        ids = fill(keyed.keys, lambda span: keyed.keys[span] ^ sign)
        return from_numbers(ids.view(np.int64) if sign else ids)

    def _listed(self, sign: np.uint64) -> Keyed:
        parts = [self._slots[span] for span in spans(len(self._slots), _SPAN)]
        starts = np.cumsum([0, *parallel_map(lambda slots: np.count_nonzero(slots[1::2]), parts)])
        keyed = Keyed.empty(starts[-1])
        parallel_map(
            lambda at: _list_slots(parts[at], sign, keyed.part(slice(*starts[at : at + 2]))),
            range(len(parts)),
        )
        return keyed

    def _reserve(self, columns: list[pa.Array]) -> None:
        if (count := self.code_limit + sum(map(len, columns))) > self._capacity:
            size = 1 << (4 * count // 3).bit_length()
            if self._capacity:  # Each step stops all threads, so a table with many ids skips the small sizes.
                size = max(size, 1 << min(self.encoded // 4, memory.window() >> 9, _SMALL - 1).bit_length())
            slots, larger = self._slots, np.zeros(2 * size + 2, np.int64)
            use_up(slots, lambda span: _rehash(slots[span], larger))
            self._slots, self._capacity = larger, 3 * size // 4

    def _insert(self, piece: Piece, lease: Int64s) -> int:
        homes, others = np.zeros((2, _BLOCK + _AHEAD_IN_BLOCK), np.uint64)
        return _encode(_words(piece.ids), piece.codes, self._slots, lease, homes, others)

    def _renew(self, lease: Int64s, ids: pa.Array) -> bool:
        return self._lease_codes(lease, len(ids))


@kernel
def _narrow(ids: Int64s, codes: LocalIndexes) -> int:
    """Copy the ids and return the largest, or -1 if one does not fit."""
    largest = np.uint64(0)
    for position in range(len(ids)):
        codes[position] = ids[position]
        if np.uint64(ids[position]) > largest:
            largest = np.uint64(ids[position])
    return int(np.int64(largest)) if largest < np.uint64(NO_INDEX) else -1


@inline
def _code_at(position: int, codes: np.ndarray, words: np.ndarray) -> np.int64:
    if position + 2 * _AHEAD < len(codes):
        prefetch(words, codes[position + 2 * _AHEAD] >> 5)
    return np.int64(codes[position])


@kernel
def _mark(codes: LocalIndexes, words: Int64s) -> None:
    for position in range(len(codes)):
        code = _code_at(position, codes, words)
        place, bit = np.uint64(code >> 5), 1 << (code & 31)
        word = words[place]
        while not word & bit and not compare_and_swap(words, place, word, word | bit):
            word = words[place]


@kernel
def _list_marked(words: Int64s, first: int, stop: int, ids: Int64s, count: int) -> int:
    for place in range(first, stop):
        bits = words[place]
        words[place] |= count << 32
        while bits:
            ids[count] = 32 * place + lowest_bit(bits)
            bits &= bits - 1
            count += 1
    return count


@kernel
def _rank(codes: LocalIndexes, words: Int64s) -> None:
    for position in range(len(codes)):
        code = _code_at(position, codes, words)
        word = words[np.uint64(code >> 5)]
        codes[position] = (word >> 32) + count_bits(word & ((1 << (code & 31)) - 1))


@inline
def _home(vertex: int, slots: Int64s) -> np.uint64:
    return mix(vertex) & to_word(len(slots) - 4) if vertex else to_word(len(slots) - 2)


@inline
def _find(vertex: int, slots: Int64s, slot: np.uint64) -> np.uint64:
    """From `slot` on, the first that has the id or is empty."""
    held = slots[slot]  # read once, since another thread may be filling it
    while held != vertex and held != 0:
        slot = slot + np.uint64(2) & to_word(len(slots) - 4)
        held = slots[slot]
    return slot


@inline
def _claim(vertex: int, slots: Int64s, slot: np.uint64) -> np.uint64:
    """From `slot` on, the one that has the id, which takes an empty slot if it is new."""
    while atomic_load(slots, slot) != vertex:
        slot = _find(vertex, slots, slot)
        compare_and_swap(slots, slot, 0, vertex)
    return slot


@inline
def _encode_at_home(ids: Int64s, codes: LocalIndexes, slots: Int64s, homes: UInt64s, others: UInt64s) -> int:
    """Encode the ids that are in their first slot, as most frequent ones are. List the rest, and count them.

    No branch depends on a slot, so the processor has many cache misses under way at once.
    """
    count = 0
    for at in range(len(ids)):
        homes[at] = _home(ids[at], slots)
    for at in range(_AHEAD_IN_BLOCK):
        prefetch(slots, homes[at])
    for at in range(len(ids)):
        prefetch(slots, homes[to_word(at + _AHEAD_IN_BLOCK)])
        code = atomic_load(slots, homes[at] + np.uint64(1))
        codes[at], others[to_word(count)] = code - 1, at
        count += (code == 0) | (slots[homes[at]] != ids[at])
    return count


@kernel
def _encode(
    ids: Int64s, codes: LocalIndexes, slots: Int64s, lease: Int64s, homes: UInt64s, others: UInt64s
) -> int:
    for first in range(0, len(ids), _BLOCK):
        block, own = ids[first : first + _BLOCK], codes[first : first + _BLOCK]
        for at in others[: _encode_at_home(block, own, slots, homes, others)]:
            vertex = block[at]
            slot = _find(vertex, slots, homes[at])
            # The slot may have been empty and then taken by another id, so the id is read after the code.
            code = atomic_load(slots, slot + np.uint64(1))
            if code == 0 or slots[slot] != vertex:
                if lease[NEXT] == lease[STOP]:
                    return first + int(np.int64(at))
                # Any thread that finds an id without a code offers one, so none waits for another.
                slot = _claim(vertex, slots, slot) + np.uint64(1)
                lease[NEXT] += compare_and_swap(slots, slot, 0, lease[NEXT] + 1)
                code = atomic_load(slots, slot)
            own[at] = code - 1
    return len(ids)


@kernel
def _rehash(slots: Int64s, larger: Int64s) -> None:
    for old in range(0, len(slots), 2):
        if slots[old + 1] != 0:
            larger[_claim(slots[old], larger, _home(slots[old], larger)) + np.uint64(1)] = slots[old + 1]


@kernel
def _list_slots(slots: Int64s, sign: np.uint64, keyed: Keyed) -> None:
    slot = count = 0
    while count < len(keyed.keys):
        keyed.keys[count], keyed.codes[count] = to_word(slots[slot]) ^ sign, slots[slot + 1] - 1
        count += slots[slot + 1] != 0
        slot += 2
