"""What the hash tables of integer and string ids share: all threads fill one table, and none waits.

A thread gives new ids the codes of its *lease*, a range that is its own, and claims their slots by
compare-and-swap. So codes differ from run to run, and a few are never used. Indexes come from sorting the
ids, and do not differ. A table grows only while no thread is in it.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.graph.tuning import tuning
from shoal.jit.indexes import MAX_VERTICES, LocalIndexes
from shoal.jit.signatures import Int64s
from shoal.runtime.engine import current_engine
from shoal.runtime.threads import parallel_map, spans

#: A lease holds its next code, the ends of its codes and of its bytes, and its first code.
NEXT, STOP, BYTE_STOP, FIRST = range(4)
#: So that two leases never share a cache line.
_LEASE_WORDS = 24
_SPAN_BYTES = 1 << 20


class Piece(NamedTuple):
    ids: pa.Array
    codes: LocalIndexes

    def part(self, span: slice) -> "Piece":
        return Piece(self.ids[span], self.codes[span])


class IdTable(ABC):
    #: A lease is for one grain of ids. Where they are quick to encode, a thread takes more at a time.
    _grains_in_piece = 1

    def __init__(self) -> None:
        #: All codes are below this.
        self.code_limit = 0
        #: How many ids it was given, with their repeats.
        self.encoded = 0
        #: How many codes the table has room for.
        self._capacity = 0
        self._leases: list[Int64s] = []
        self._lock = threading.Lock()

    @property
    def distinct(self) -> int:
        """Very nearly how many ids it has."""
        return self.code_limit - sum(int(lease[STOP] - lease[NEXT]) for lease in self._leases)

    @property
    @abstractmethod
    def peak_bytes(self) -> int:
        """What it will take at most, while it grows or finishes."""

    @abstractmethod
    def finish(self, arrow_type: pa.DataType, recode: Callable[[LocalIndexes], None]) -> pa.Array:
        """The distinct ids, sorted. `recode` is called with each code's place among them."""

    def encode(self, columns: Iterable[Piece]) -> None:
        """Fill in the codes. An id has the same one wherever it occurs."""
        grain = tuning.get().grain
        size = self._grains_in_piece * grain
        waiting = [column.part(span) for column in columns for span in spans(len(column.ids), size)]
        self.encoded += sum(len(piece.ids) for piece in waiting)
        while waiting:
            self._reserve([piece.ids[:grain] for piece in waiting[: current_engine().workers]])
            waiting = [rest for rest in parallel_map(self._encode_piece, waiting) if rest]

    def _encode_piece(self, piece: Piece) -> Piece | None:
        """Returns the rest of the piece, if the table has to grow first."""
        with self._lock:
            lease = self._leases.pop() if self._leases else np.zeros(_LEASE_WORDS, np.int64)
        while (done := self._insert(piece, lease)) < len(piece.codes):
            piece = piece.part(slice(done, None))
            with self._lock:
                if not self._renew(lease, piece.ids[: tuning.get().grain]):
                    self._leases.append(lease)
                    return piece
        self._leases.append(lease)
        return None

    def _lease_codes(self, lease: Int64s, count: int) -> bool:
        if has_room := self.code_limit + count <= self._capacity:
            check_vertex_count(self.code_limit + count)
            lease[FIRST] = lease[NEXT] = self.code_limit
            lease[STOP] = self.code_limit = self.code_limit + count
        return has_room

    @abstractmethod
    def _reserve(self, columns: list[pa.Array]) -> None:
        """Grow until a lease for each of these would fit."""

    @abstractmethod
    def _insert(self, piece: Piece, lease: Int64s) -> int:
        """Encode ids until one is new and the lease has no room for it. Return how many were encoded."""

    @abstractmethod
    def _renew(self, lease: Int64s, ids: pa.Array) -> bool:
        """Replace what the lease has run out of with enough for these ids, and say whether there was room."""


def use_up(array: np.ndarray, work: Callable[[slice], object]) -> None:
    """`work` for each span of an array that has no views, which shrinks from its end as they are done.

    Tables are most of a graph's memory, and this way one can be copied without there ever being two.
    """
    waiting, count = spans(len(array), _SPAN_BYTES // array.itemsize), 2 * current_engine().workers
    while waiting:
        waiting, wave = waiting[:-count], waiting[-count:]
        parallel_map(work, wave)
        array.resize(wave[0].start, refcheck=False)


def check_vertex_count(count: int) -> None:
    if count > MAX_VERTICES:
        raise InputError(f"a graph can have at most {MAX_VERTICES:,} vertices")
