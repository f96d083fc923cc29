"""The code that takes a new blob from a heap."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.packed.addresses import emit_equal, pointer
from shoal.jit.packed.heap import (
    CURSOR_BITS,
    CURSOR_WORDS,
    CURSORS,
    LATEST,
    LIMIT,
    NEXT,
    OWNER,
)
from shoal.jit.packed.schemas import WORD_BYTES


class Allocation:
    """A new blob in a heap, while code is being generated."""

    def __init__(self, context: Any, builder: Any, heap: Any) -> None:
        self._context, self._builder, self._heap = context, builder, heap
        self._cursor = builder.call(_cursor_function(builder.module), [heap])
        self._fail_if(builder.icmp_unsigned("==", self._cursor, WORD(0)))

    def latest(self) -> Any:
        """The address of the blob that this thread made last, or 0."""
        return self._load(LATEST)

    def begin(self, size: Any) -> Any:
        """Gives the address at which to write."""
        builder, heap, cursor, self._size = self._builder, self._heap, self._cursor, size
        whole = builder.add(size, WORD(WORD_BYTES))
        is_full = builder.icmp_unsigned(">", builder.add(self._load(NEXT), whole), self._load(LIMIT))
        with builder.if_then(is_full, likely=False):
            refill = builder.load(pointer(builder, heap, ir.FunctionType(WORD, [WORD, WORD]).as_pointer()))
            self._fail_if(builder.icmp_unsigned("!=", builder.call(refill, [cursor, whole]), WORD(0)))
        header = self._load(NEXT)
        builder.store(size, pointer(builder, header))
        self._address = builder.add(header, WORD(WORD_BYTES))
        return self._address

    def finish(self, likely_twin: Any = None) -> Any:
        """The address of the blob, once it is written.

        If it equals the twin, or by default the thread's latest blob, it is dropped in favour of that. So
        what is sent along many edges is stored once, and a value that has not changed leaves no garbage.
        """
        builder = self._builder
        twin = self._load(LATEST) if likely_twin is None else likely_twin
        is_same = cgutils.alloca_once_value(builder, cgutils.false_bit)
        with builder.if_then(builder.icmp_unsigned("!=", twin, WORD(0))):
            twin_size = builder.load(pointer(builder, twin, WORD, -WORD_BYTES))
            with builder.if_then(builder.icmp_unsigned("==", twin_size, self._size)):
                builder.store(emit_equal(builder, twin, self._address, self._size), is_same)
        with builder.if_then(builder.not_(builder.load(is_same))):
            builder.store(builder.add(self._address, self._size), self._word(NEXT))
            builder.store(self._address, self._word(LATEST))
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
    first = builder.lshr(builder.mul(thread, WORD(0x61C8864680B583EB)), WORD(64 - CURSOR_BITS))
    with cgutils.for_range(builder, WORD(CURSORS)) as loop:
        row = builder.add(builder.and_(builder.add(first, loop.index), WORD(CURSORS - 1)), WORD(1))
        cursor = builder.add(function.args[0], builder.mul(row, WORD(CURSOR_WORDS * WORD_BYTES)))
        owner = pointer(builder, cursor, WORD, OWNER * WORD_BYTES)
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
