"""Reads and writes many bytes at a time, as LLVM's vectors.

A *window* is a vector of the bytes from an address on. A test of a window gives a *mask*, an integer whose
bit i stands for byte i. A window may reach past the end of its text, and the bytes there mean nothing, but
it never touches a page that holds none of the text.
"""

from functools import reduce
from itertools import groupby
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.extending import register_model

from shoal.jit.lowering.extend import WORD
from shoal.jit.python.heap import on_words, primitive
from shoal.jit.python.rules import Code, Operation, Value, procedure

#: In bytes: of most windows, and of the widest, whose mask fills an integer.
WIDTH, WIDEST = 32, 64
#: No system has smaller ones.
_PAGE = 4096
_BYTE, _INDEX, _FLAG = ir.IntType(8), ir.IntType(32), ir.IntType(1)


class ByteVector(types.Type):
    def __init__(self, width: int) -> None:
        self.vector = ir.VectorType(_BYTE, width)
        super().__init__(f"window of {width}")


register_model(ByteVector)(lambda manager, it: models.PrimitiveModel(manager, it, it.vector))


@primitive
def load_window(address: Any, size: Any, width: Any) -> Operation:
    """`size` bytes at the address may be read. It may be 0, but not less."""
    result = ByteVector(width.literal_value)

    def emit(code: Code, address: Any, size: Any, width: Any) -> Any:
        builder, pointer = code.builder, result.vector.as_pointer()
        # Less one, since an empty text may lie just beyond a page.
        offset = builder.and_(builder.sub(address, WORD(1)), WORD(_PAGE - 1))
        is_near_end = builder.icmp_unsigned(">=", offset, builder.sub(WORD(_PAGE), width))
        source = code.variable(builder.inttoptr(address, pointer))
        with builder.if_then(is_near_end, likely=False):
            copy = code.variable(result.vector(None))
            cgutils.raw_memcpy(builder, copy, builder.load(source), code.intrinsic("umin", size, width), 1)
            builder.store(copy, source)
        return builder.load(builder.load(source), align=1)

    return on_words(result, emit, 3)


@primitive
def store_window(address: Any, window: ByteVector) -> Operation:
    def emit(code: Code, address: Value, given: Value) -> None:
        pointer = code.builder.inttoptr(address.native, window.vector.as_pointer())
        code.builder.store(given.native, pointer, align=1)

    return procedure(emit)


def _filled(builder: Any, vector: Any, number: Any) -> Any:
    first = builder.insert_element(vector(None), builder.trunc(number, _BYTE), _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, vector.count)(None))


def _are_between(builder: Any, window: Any, least: Any, most: Any) -> Any:
    above = builder.sub(window, _filled(builder, window.type, least))
    return builder.icmp_unsigned("<=", above, _filled(builder, window.type, builder.sub(most, least)))


def _mask(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), WORD)


@primitive
def between(window: ByteVector, least: Any, most: Any) -> Operation:
    """The mask of the bytes from `least` to `most`."""

    def emit(code: Code, *values: Value) -> Any:
        return _mask(code.builder, _are_between(code.builder, *(it.native for it in values)))

    return Operation(types.int64, emit)


@primitive
def among(window: ByteVector, characters: Any) -> Operation:
    """The mask of the bytes that are ASCII characters of a constant text."""
    groups = groupby(range(128), lambda byte: chr(byte) in characters.literal_value)
    runs = [[*run] for is_member, run in groups if is_member]

    def emit(code: Code, given: Value, _: Value) -> Any:
        tests = [_are_between(code.builder, given.native, WORD(run[0]), WORD(run[-1])) for run in runs]
        return _mask(code.builder, reduce(code.builder.or_, tests)) if tests else WORD(0)

    return Operation(types.int64, emit)


@primitive
def flipped(window: ByteVector, first: Any) -> Operation:
    """The 26 letters from the code `first` change case."""

    def emit(code: Code, given: Value, first: Value) -> Any:
        builder, vector = code.builder, window.vector
        are_letters = _are_between(builder, given.native, first.native, builder.add(first.native, WORD(25)))
        other_case = builder.xor(given.native, _filled(builder, vector, WORD(32)))
        return builder.select(are_letters, other_case, given.native)

    return Operation(window, emit)


@primitive
def words_in(window: ByteVector, size: Any) -> Operation:
    """A tuple of integers of eight bytes each, in which the bytes from `size` on are zero."""
    count = window.vector.count // 8
    result = types.UniTuple(types.int64, count)

    def emit(code: Code, given: Value, size: Value) -> Any:
        builder, vector = code.builder, window.vector
        limit = _filled(builder, vector, code.intrinsic("umin", size.native, WORD(vector.count)))
        are_kept = builder.icmp_signed("<", vector([*range(vector.count)]), limit)
        kept = builder.select(are_kept, given.native, vector(None))
        words = builder.bitcast(kept, ir.VectorType(WORD, count))
        return code.struct(result, [builder.extract_element(words, _INDEX(at)) for at in range(count)]).native

    return Operation(result, emit)


# Masks


@primitive
def first_bits(count: Any) -> Operation:
    """The mask of the first bytes. `count` is not negative, and may be more than 64."""

    def emit(code: Code, count: Any) -> Any:
        builder = code.builder
        some = builder.not_(builder.shl(WORD(-1), count))
        return builder.select(builder.icmp_unsigned("<", count, WORD(64)), some, WORD(-1))

    return on_words(types.int64, emit, 1)


@primitive
def first_bit(mask: Any) -> Operation:
    """The place of the lowest bit that is set, or 64."""
    return on_words(types.int64, lambda code, mask: code.builder.cttz(mask, _FLAG(0)), 1)


@primitive
def after_last_bit(mask: Any) -> Operation:
    """One more than the place of the highest bit that is set, or 0."""
    emit = lambda code, mask: code.builder.sub(WORD(64), code.builder.ctlz(mask, _FLAG(0)))  # noqa: E731
    return on_words(types.int64, emit, 1)


@primitive
def count_bits(mask: Any) -> Operation:
    return on_words(types.int64, lambda code, mask: code.builder.ctpop(mask), 1)
