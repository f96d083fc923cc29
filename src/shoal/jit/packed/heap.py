"""The memory that one family of slots keeps its blobs in.

Each thread takes blobs from a chunk of its own, one after another. Chunks come from the memory manager, so
they are on disk when they do not fit. Nothing is freed while a kernel runs, and so an unpacked value can
borrow from its blob. Between calls, `compact` or `expire` frees what is no longer needed.

No slot of the family ever holds the address of freed memory, even one that is not in use.
"""

import ctypes
import threading
import weakref

import numpy as np

from shoal.jit.callbacks import address_of, deferring
from shoal.jit.kernel import kernel
from shoal.jit.packed.addresses import copy_bytes, set_word_at, word_at
from shoal.jit.packed.blobs import Blobs
from shoal.jit.packed.schemas import WORD_BYTES
from shoal.jit.signatures import Int64s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import fill, pieces

_Refill = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
#: A thread's cursor takes a cache line: its owner, the free part of its chunk, and its latest blob.
OWNER, NEXT, LIMIT, LATEST = range(4)
CURSOR_WORDS, CURSOR_BITS = 8, 9
CURSORS = 1 << CURSOR_BITS
_LEAST_CHUNK, _MOST_CHUNK = 1 << 12, 4 << 20
#: Less garbage than this is not worth a pass over the slots.
_LEAST_GARBAGE = 4 << 20


class BlobHeap:
    def __init__(self) -> None:
        #: Row 0 has the address of the function that gives a cursor a new chunk. The rest are the cursors.
        self._words = np.zeros((1 + CURSORS, CURSOR_WORDS), np.int64)
        self.address = self._words.ctypes.data
        itself = weakref.proxy(self)  # or the chunks would last until the collector runs
        self._callback = _Refill(deferring(lambda cursor, size: itself._refill(cursor, size), 1))
        self._words[0, 0] = address_of(self._callback)
        self._columns: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()
        self._chunks: list[np.ndarray] = []
        #: The chunks of the generation before, which `expire` frees next.
        self._older: list[np.ndarray] = []
        self._begin_generation()
        self._live_bytes = 0

    @property
    def nbytes(self) -> int:
        return self._bytes + sum(chunk.nbytes for chunk in self._older)

    def watch(self, column: np.ndarray) -> None:
        """Keep the blobs whose addresses are in this array, for as long as it lives."""
        with self._lock:
            self._columns[id(column)] = column

    def add(self, blobs: Blobs, chosen: np.ndarray | None = None) -> np.ndarray:
        """Copy blobs in, and return their addresses."""
        return blobs.copied(chosen, self._take_words).addresses()

    def compact(self) -> None:
        """Move the blobs that slots hold to new chunks, if garbage may have outgrown them."""
        if not self._is_worth_a_pass(self._bytes - 2 * self._live_bytes):
            return
        old = self._begin_generation()
        cursor = self._words[1]
        for column in self._watched():
            for span in pieces(len(column), WORD_BYTES):
                addresses = column[span]
                while len(addresses := addresses[_relocate(addresses, cursor) :]):
                    self._refill(cursor.ctypes.data, WORD_BYTES + word_at(int(addresses[0]) - WORD_BYTES))
        self._live_bytes = self._bytes
        old.clear()

    def expire(self) -> None:
        """For messages. It may free any blob that was made before the call before this one."""
        if not self._is_worth_a_pass(self.nbytes):
            return
        expired, self._older = self._older, self._begin_generation()
        starts = sorted((chunk.ctypes.data, chunk.nbytes) for chunk in expired)
        # An address is inside a chunk if an odd number of these lie below it.
        bounds = np.array([bound for start, size in starts for bound in (start, start + size)], np.int64)
        for column in self._watched() if expired else ():
            fill(column, lambda span, it=column: np.where(bounds.searchsorted(it[span]) & 1, 0, it[span]))  # type: ignore[misc]

    def _is_worth_a_pass(self, garbage: int) -> bool:
        self._words[1:, OWNER] = 0  # Threads come and go, so they claim their cursors anew.
        if garbage <= min(_LEAST_GARBAGE, memory.window()):
            return False
        return garbage > sum(column.nbytes for column in self._watched())

    def _watched(self) -> list[np.ndarray]:
        return list(self._columns.values())

    def _begin_generation(self) -> list[np.ndarray]:
        """Returns the chunks so far."""
        chunks, self._chunks, self._bytes = self._chunks, [], 0
        self._arena, self._free = memory.Arena(), np.empty(0, np.int64)
        self._words[1:] = 0
        return chunks

    def _new_chunk(self, least_bytes: int) -> np.ndarray:
        usual = max(_LEAST_CHUNK, min(self._bytes // 8, _MOST_CHUNK, memory.thread_window() // 4))
        self._chunks.append(chunk := self._arena.empty(max(least_bytes, usual) // WORD_BYTES, np.int64))
        self._bytes += chunk.nbytes
        return chunk

    def _take_words(self, count: int) -> np.ndarray:
        with self._lock:
            if count > len(self._free):
                self._free = self._new_chunk(count * WORD_BYTES)
            taken, self._free = self._free[:count], self._free[count:]
        return taken

    def _refill(self, cursor: int, size: int) -> int:
        """Called from inside a kernel, when a blob of `size` bytes does not fit its thread's chunk."""
        with self._lock:
            chunk = self._new_chunk(size)
        set_word_at(cursor + NEXT * WORD_BYTES, chunk.ctypes.data)
        set_word_at(cursor + LIMIT * WORD_BYTES, chunk.ctypes.data + chunk.nbytes)
        memory.evict()
        return 0


@kernel
def _relocate(addresses: Int64s, cursor: Int64s) -> int:
    """Returns how many were moved before the chunk was full.

    The size of a blob that has moved is replaced by its new address, negated, so that it stays shared.
    """
    for position in range(len(addresses)):
        if addresses[position]:
            header = addresses[position] - WORD_BYTES
            size = word_at(header)
            if size >= 0:
                if cursor[NEXT] + WORD_BYTES + size > cursor[LIMIT]:
                    return position
                copy_bytes(cursor[NEXT], header, WORD_BYTES + size)
                set_word_at(header, -cursor[NEXT] - WORD_BYTES)
                cursor[NEXT] += WORD_BYTES + size
            addresses[position] = -word_at(header)
    return len(addresses)
