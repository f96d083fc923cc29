"""The memory that one family of slots keeps its blobs in.

Each thread takes blobs from a chunk of its own, one after another. Chunks come from the memory manager, so
they are on disk when they do not fit. Nothing is freed while a kernel runs, and so an unpacked value can
borrow from its blob. Between calls, `compact` or `expire` frees what is no longer needed.

No slot of the family ever holds the address of freed memory, even one that is not in use.
"""

import ctypes
import threading
import weakref
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from shoal.jit.callbacks import address_of, deferring
from shoal.jit.extend import WORD
from shoal.jit.kernel import kernel
from shoal.jit.packed.addresses import copy_bytes, emit_equal, pointer, set_word_at, word_at
from shoal.jit.packed.blobs import Blobs
from shoal.jit.packed.schemas import WORD_BYTES
from shoal.jit.signatures import Int64s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import fill, pieces

_Refill = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
#: A thread's cursor takes a cache line: its owner, the free part of its chunk, and its latest blob.
_OWNER, _NEXT, _LIMIT, _LATEST = range(4)
_CURSOR_WORDS, _CURSOR_BITS = 8, 9
_CURSORS = 1 << _CURSOR_BITS
_LEAST_CHUNK, _MOST_CHUNK = 1 << 12, 4 << 20
#: Less garbage than this is not worth a pass over the slots.
_LEAST_GARBAGE = 4 << 20


class BlobHeap:
    def __init__(self) -> None:
        #: Row 0 has the address of the function that gives a cursor a new chunk. The rest are the cursors.
        self._words = np.zeros((1 + _CURSORS, _CURSOR_WORDS), np.int64)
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
        self._words[1:, _OWNER] = 0  # Threads come and go, so they claim their cursors anew.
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
        set_word_at(cursor + _NEXT * WORD_BYTES, chunk.ctypes.data)
        set_word_at(cursor + _LIMIT * WORD_BYTES, chunk.ctypes.data + chunk.nbytes)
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
                if cursor[_NEXT] + WORD_BYTES + size > cursor[_LIMIT]:
                    return position
                copy_bytes(cursor[_NEXT], header, WORD_BYTES + size)
                set_word_at(header, -cursor[_NEXT] - WORD_BYTES)
                cursor[_NEXT] += WORD_BYTES + size
            addresses[position] = -word_at(header)
    return len(addresses)


class Allocation:
    """A new blob in a heap, while code is being generated."""

    def __init__(self, context: Any, builder: Any, heap: Any) -> None:
        self._context, self._builder, self._heap = context, builder, heap
        self._cursor = builder.call(_cursor_function(builder.module), [heap])
        self._fail_if(builder.icmp_unsigned("==", self._cursor, WORD(0)))

    def latest(self) -> Any:
        """The address of the blob that this thread made last, or 0."""
        return self._load(_LATEST)

    def begin(self, size: Any) -> Any:
        """Gives the address at which to write."""
        builder, heap, cursor, self._size = self._builder, self._heap, self._cursor, size
        whole = builder.add(size, WORD(WORD_BYTES))
        is_full = builder.icmp_unsigned(">", builder.add(self._load(_NEXT), whole), self._load(_LIMIT))
        with builder.if_then(is_full, likely=False):
            refill = builder.load(pointer(builder, heap, ir.FunctionType(WORD, [WORD, WORD]).as_pointer()))
            self._fail_if(builder.icmp_unsigned("!=", builder.call(refill, [cursor, whole]), WORD(0)))
        header = self._load(_NEXT)
        builder.store(size, pointer(builder, header))
        self._address = builder.add(header, WORD(WORD_BYTES))
        return self._address

    def finish(self, likely_twin: Any = None) -> Any:
        """The address of the blob, once it is written.

        If it equals the twin, or by default the thread's latest blob, it is dropped in favour of that. So
        what is sent along many edges is stored once, and a value that has not changed leaves no garbage.
        """
        builder = self._builder
        twin = self._load(_LATEST) if likely_twin is None else likely_twin
        is_same = cgutils.alloca_once_value(builder, cgutils.false_bit)
        with builder.if_then(builder.icmp_unsigned("!=", twin, WORD(0))):
            twin_size = builder.load(pointer(builder, twin, WORD, -WORD_BYTES))
            with builder.if_then(builder.icmp_unsigned("==", twin_size, self._size)):
                builder.store(emit_equal(builder, twin, self._address, self._size), is_same)
        with builder.if_then(builder.not_(builder.load(is_same))):
            builder.store(builder.add(self._address, self._size), self._word(_NEXT))
            builder.store(self._address, self._word(_LATEST))
        return builder.select(builder.load(is_same), twin, self._address)

    def _word(self, position: int) -> Any:
        return pointer(self._builder, self._cursor, WORD, position * WORD_BYTES)

    def _load(self, position: int) -> Any:
        return self._builder.load(self._word(position))

    def _fail_if(self, condition: Any) -> None:
        with self._builder.if_then(condition, likely=False):
            self._context.call_conv.return_user_exc(self._builder, MemoryError, ("out of memory",))


def _libc(module: Any, name: str, result: Any, *arguments: Any) -> Any:
    return cgutils.get_or_insert_function(module, ir.FunctionType(result, arguments), name)


def _cursor_function(module: Any) -> Any:
    """Takes a heap and gives the calling thread's cursor, or 0 if other threads have them all."""
    function = _libc(module, "shoal_heap_cursor", WORD, WORD)
    if not function.is_declaration:
        return function
    function.linkage = "linkonce_odr"
    builder = ir.IRBuilder(function.append_basic_block())
    thread = builder.call(_libc(module, "pthread_self", WORD), [])
    first = builder.lshr(builder.mul(thread, WORD(0x61C8864680B583EB)), WORD(64 - _CURSOR_BITS))
    with cgutils.for_range(builder, WORD(_CURSORS)) as loop:
        row = builder.add(builder.and_(builder.add(first, loop.index), WORD(_CURSORS - 1)), WORD(1))
        cursor = builder.add(function.args[0], builder.mul(row, WORD(_CURSOR_WORDS * WORD_BYTES)))
        owner = pointer(builder, cursor, WORD, _OWNER * WORD_BYTES)
        with builder.if_then(
            builder.icmp_unsigned("==", builder.load_atomic(owner, "monotonic", 8), thread), likely=True
        ):
            builder.ret(cursor)
        with (
            builder.if_then(builder.icmp_unsigned("==", builder.load_atomic(owner, "monotonic", 8), WORD(0))),
            builder.if_then(builder.extract_value(builder.cmpxchg(owner, WORD(0), thread, "acquire"), 1)),
        ):
            builder.ret(cursor)
    builder.ret(WORD(0))
    return function
