"""The code that reads and writes memory by its address."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shoal.jit.lowering.extend import WORD, lowered
from shoal.jit.packed.addresses import copy_bytes, set_word_at, word_at


def pointer(builder: Any, address: Any, to: Any = WORD, offset: int = 0) -> Any:
    return builder.inttoptr(builder.add(address, WORD(offset)) if offset else address, to.as_pointer())


def emit_copy(builder: Any, target: Any, source: Any, size: Any) -> None:
    ends = (builder.inttoptr(address, cgutils.voidptr_t) for address in (target, source))
    cgutils.raw_memcpy(builder, *ends, size, 1)


def emit_equal(builder: Any, first: Any, second: Any, size: Any) -> Any:
    signature = ir.FunctionType(ir.IntType(32), [cgutils.voidptr_t, cgutils.voidptr_t, WORD])
    ends = [builder.inttoptr(address, cgutils.voidptr_t) for address in (first, second)]
    order = builder.call(cgutils.get_or_insert_function(builder.module, signature, "memcmp"), [*ends, size])
    return builder.icmp_signed("==", order, order.type(0))


@lowered(word_at)
def _word_at(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(pointer(builder, arguments[0]), align=1)

    return types.int64(types.int64), generate


@lowered(set_word_at)
def _set_word_at(typing: Any, address: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[1], pointer(builder, arguments[0]))

    return types.void(types.int64, types.int64), generate


@lowered(copy_bytes)
def _copy_bytes(typing: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_copy(builder, *arguments)

    return types.void(types.int64, types.int64, types.int64), generate
