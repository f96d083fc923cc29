"""Blobs side by side in one array, in which form they are sent to other processes and written to disk.

A blob's address is that of its fixed part. The word before holds its size in bytes, which is a multiple of
eight. The address 0 stands for a slot that has no value.
"""

import ctypes
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from shoal.jit.kernel import kernel
from shoal.jit.packed.addresses import copy_bytes, word_at
from shoal.jit.packed.encoding import decode, encode
from shoal.jit.packed.schemas import WORD_BYTES, Schema
from shoal.jit.signatures import Int64s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import concatenate, cut, evicting, fill, pieces, tabulate

#: Gives an array of so many words.
AllocateWords = Callable[[int], np.ndarray]

#: NumPy's temporaries, for each byte of a run of blobs.
_WORKING_BYTES = 32
_LEAST_RUN, _MOST_RUN = 1 << 14, 4 << 20


def _new_words(count: int) -> np.ndarray:
    return memory.buffer(count, np.int64)


@dataclass(frozen=True)
class Blobs:
    #: Where each value's blob starts among the bytes of `words`, or 0. Several values may share one.
    starts: np.ndarray
    words: np.ndarray

    @classmethod
    def at(cls, addresses: np.ndarray, allocate: AllocateWords = _new_words) -> "Blobs":
        """Copies of the blobs at these addresses."""
        spans = cut(len(addresses), WORD_BYTES)
        starts, end = memory.buffer(len(addresses), np.int64), 0
        for span in evicting(spans):
            distinct, places = np.unique(addresses[span], return_inverse=True)
            end = _place(distinct, found := np.empty_like(distinct), end)
            starts[span] = found[places]
        words = allocate(end // WORD_BYTES)
        for span in evicting(spans):
            _copy(np.ascontiguousarray(addresses[span]), starts[span], words.ctypes.data)
        return cls(starts, words)

    @classmethod
    def of(cls, schema: Schema, values: Iterable[Any]) -> "Blobs":
        starts, data = [], bytearray()
        for value in values:
            starts.append(len(data) + WORD_BYTES)
            data += encode(schema, value)
        return cls(np.array(starts, np.int64), np.frombuffer(data, np.int64))

    @classmethod
    def joined(cls, parts: Sequence["Blobs"]) -> "Blobs":
        shifts = np.cumsum([0, *(part.words.nbytes for part in parts)]).tolist()
        starts = [part._shifted(shift) for part, shift in zip(parts, shifts, strict=False)]
        return cls(concatenate(starts, np.int64), concatenate([part.words for part in parts], np.int64))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Blobs":
        return self.copied(chosen, _new_words)

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.words.nbytes

    def addresses(self) -> np.ndarray:
        """They are valid for as long as `words` lives."""
        return self._shifted(self.words.ctypes.data)

    def copied(self, chosen: np.ndarray | slice | None, allocate: AllocateWords) -> "Blobs":
        """Some of the values, or all."""
        if chosen is None:
            return Blobs(self.starts, fill(allocate(len(self.words)), self.words.__getitem__))
        return Blobs.at(Blobs(self.starts[chosen], self.words).addresses(), allocate)

    def value(self, schema: Schema, position: int) -> Any:
        return decode(schema, self.words.view(np.uint8).data, int(self.starts[position]))

    def _shifted(self, shift: int) -> np.ndarray:
        starts = self.starts
        return tabulate(len(starts), np.int64, lambda span: np.where(starts[span], starts[span] + shift, 0))


def spans_of_blobs(addresses: np.ndarray) -> Iterator[slice]:
    """Cut some blobs into runs that are small enough to work on in memory, however long the values are."""
    most = min(max(memory.window() // _WORKING_BYTES, _LEAST_RUN), _MOST_RUN)
    for span in pieces(len(addresses), WORD_BYTES):
        starts = np.empty(span.stop - span.start, np.int64)
        _place(np.ascontiguousarray(addresses[span]), starts, 0)
        cuts = [0, *(np.flatnonzero(np.diff(starts // most)) + 1).tolist(), len(starts)]
        yield from evicting(slice(span.start + first, span.start + stop) for first, stop in pairwise(cuts))


def value_at(schema: Schema, address: int) -> Any:
    size = ctypes.c_int64.from_address(address - WORD_BYTES).value
    return decode(schema, ctypes.string_at(address, size), 0)


@kernel
def _place(addresses: Int64s, starts: Int64s, end: int) -> int:
    """Line the blobs up from `end` on, and return where the last one ends."""
    for position in range(len(addresses)):
        starts[position] = 0
        if addresses[position]:
            starts[position] = end + WORD_BYTES
            end += WORD_BYTES + word_at(addresses[position] - WORD_BYTES)
    return end


@kernel
def _copy(addresses: Int64s, starts: Int64s, base: int) -> None:
    for position in range(len(addresses)):
        if addresses[position]:
            header = addresses[position] - WORD_BYTES
            copy_bytes(base + starts[position] - WORD_BYTES, header, WORD_BYTES + word_at(header))
