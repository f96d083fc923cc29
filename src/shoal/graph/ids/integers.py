"""Numbers 64-bit ids in sorted order, in one pass that keeps four bytes for each occurrence."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.graph.ids.runs import IdRuns, check_vertex_count, ranks_of
from shoal.jit.indexes import NO_INDEX, LocalIndex, LocalIndexes
from shoal.jit.intrinsics import compare_and_swap, count_bits, lowest_bit, prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.random import mix
from shoal.jit.signatures import Int64s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import pieces
from shoal.runtime.threads import parallel_map

_AHEAD = 24


class IntegerIds(IdRuns):
    """Ids below 2^32 are their own codes, and are ranked by a bitmap if they prove dense enough.

    Others go through the hash table.
    """

    def __init__(self) -> None:
        super().__init__(IntegerTable, pa.int64())
        self._plain: list[np.ndarray] = []
        self._largest_plain = -1
        self._is_hashing = False

    def encode(self, columns: Sequence[pa.Array], codes: Sequence[np.ndarray]) -> list[np.ndarray]:
        if not self._is_hashing:
            largest = [_narrow(_words(ids), filled) for ids, filled in zip(columns, codes, strict=True)]
            if min(largest) >= 0:
                self._largest_plain = max(self._largest_plain, *largest)
                return self._plain
        self._is_hashing = True
        return super().encode(columns, codes)

    def finish(self) -> pa.ChunkedArray:
        plain, self._plain = self._plain, []
        size = self._largest_plain // 4
        is_dense = size < 16 * sum(map(len, plain)) + (1 << 16)
        if not self._is_hashing and is_dense and (size <= memory.table_room() or size < 1 << 10):
            return pa.chunked_array([from_numbers(_rank_by_bitmap(plain, self._largest_plain + 1))])
        for codes in plain:
            super().encode([from_numbers(codes.astype(np.int64))], [codes]).append(codes)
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


class IntegerTable:
    def __init__(self) -> None:
        self._table = np.zeros(0, np.int64)  # pairs of an id and its code + 1
        self._count = 0

    @property
    def peak_bytes(self) -> int:
        return 72 * self._count

    def encode(self, ids: pa.Array, codes: np.ndarray) -> None:
        while (self._count + len(ids)) * 3 >= len(self._table):
            larger = np.zeros(max(64, 2 * len(self._table)), np.int64)
            _rehash(self._table, larger)
            self._table = larger
        self._count = _encode(_words(ids), codes, self._table, self._count)
        check_vertex_count(self._count)

    def finish(self, arrow_type: pa.DataType) -> tuple[pa.Array, np.ndarray]:
        ids = self._table[::2][self._table[1::2] != 0]
        typed = ids.view(np.uint64) if arrow_type == pa.uint64() else ids
        typed.sort()
        order = np.empty(len(ids), LocalIndex)
        _encode(ids, order, self._table, self._count)
        del self._table
        return from_numbers(typed), ranks_of(order)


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
def _home(vertex: int, table: np.ndarray) -> np.int64:
    return np.int64(mix(vertex)) & (len(table) - 2)


@inline
def _find(vertex: int, table: np.ndarray) -> np.int64:
    slot = _home(vertex, table)
    while table[slot] != vertex and table[slot + 1] != 0:
        slot = (slot + 2) & (len(table) - 2)
    return slot


@kernel
def _encode(ids: Int64s, codes: LocalIndexes, table: Int64s, count: int) -> int:
    for position in range(len(ids)):
        if position + _AHEAD < len(ids):
            prefetch(table, _home(ids[position + _AHEAD], table))
        slot = _find(ids[position], table)
        if table[slot + 1] == 0:
            count += 1
            table[slot], table[slot + 1] = ids[position], count
        codes[position] = table[slot + 1] - 1
    return count


@kernel
def _rehash(table: Int64s, larger: Int64s) -> None:
    for old in range(0, len(table), 2):
        if table[old + 1] != 0:
            slot = _find(table[old], larger)
            larger[slot], larger[slot + 1] = table[old], table[old + 1]
