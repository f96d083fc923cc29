"""The code that reads and writes memory by its address."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shoal.jit.lowering.extend import WORD, lowered
from shoal.jit.packed import addresses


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


def _lower_access(read: Any, write: Any, bits: int, *, swapped: bool = False) -> None:
    item = ir.IntType(bits)

    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = builder.load(pointer(builder, arguments[0], item), align=1)
        return builder.zext(builder.bswap(number) if swapped else number, WORD)

    def store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        number = builder.trunc(arguments[1], item)
        place = pointer(builder, arguments[0], item)
        builder.store(builder.bswap(number) if swapped else number, place, align=1)

    lowered(read)(lambda typing, address: (types.int64(types.int64), load))
    lowered(write)(lambda typing, address, number: (types.void(types.int64, types.int64), store))


_lower_access(addresses.byte_at, addresses.set_byte_at, 8)
_lower_access(addresses.uint32_at, addresses.set_uint32_at, 32)
_lower_access(addresses.word_at, addresses.set_word_at, 64)
_lower_access(addresses.big_endian_at, addresses.set_big_endian_at, 64, swapped=True)


@lowered(addresses.start_of)
def _start_of(typing: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, arguments[0]).data, WORD)

    return types.int64(array), generate


@lowered(addresses.float_of_bits)
def _float_of_bits(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.DoubleType())

    return types.float64(types.int64), generate


@lowered(addresses.copy_bytes)
def _copy_bytes(typing: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_copy(builder, *arguments)

    return types.void(types.int64, types.int64, types.int64), generate
