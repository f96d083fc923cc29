"""Comparing, hashing and joining texts, and the steps that their methods are written in."""

import operator
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import classes_of
from shoal.jit.lowering.vertex_id import COMPARISONS
from shoal.jit.python.hashing import key_hash
from shoal.jit.python.heap import allocate_counted, copy_bytes, on_words, primitive, read_number, write_number
from shoal.jit.python.rules import (
    Code,
    Operation,
    Value,
    calling,
    calling_with,
    constant,
    converting,
    identity,
    rarely,
    rule,
    unchecked,
)
from shoal.jit.python.value_types import TextLiteral, TextType, is_text, text_type
from shoal.jit.python.windows import (
    WIDTH,
    between,
    count_bits,
    first_bits,
    load_window,
    store_window,
    words_in,
)
from shoal.jit.scalars import is_bool, is_float

_BYTE = ir.IntType(8)
#: Any odd numbers with about half their bits set would do. None is UTF-8, so no text cancels one.
_SEEDS = 0x2D358DCCAA6CFFA5, 0x4B33A62ED433FFA3


def _member(name: str, code: Code, text: Value, *_: Value) -> Any:
    return code.builder.extract_value(text.native, list(TextType.fields).index(name))


@rule(getattr)
def _field(text: Any, attribute: Any) -> Operation | None:
    name = getattr(attribute, "literal_value", None)
    return (
        Operation(types.int64, partial(_member, name))
        if is_text(text) and name in ("_data", "_size")
        else None
    )


@rule(len)
def _length(text: Any) -> Operation | None:
    return Operation(types.int64, partial(_member, "_length")) if is_text(text) else None


def size_of(text: Any) -> int:
    """In bytes."""
    return text._size


@primitive
def _read_byte(address: Any, position: Any) -> Operation:
    return on_words(types.int64, partial(read_number, _BYTE), 2)


@primitive
def _write_byte(address: Any, position: Any, byte: Any) -> Operation:
    return on_words(None, partial(write_number, _BYTE), 3)


def byte_at(text: Any, position: int) -> int:
    return _read_byte(text._data, position)


def put_byte(text: Any, position: int, byte: int) -> None:
    """For a text that `new_text` has just made."""
    _write_byte(text._data, position, byte)


@unchecked
def window_at(text: Any, byte: int) -> Any:
    return load_window(text._data + byte, text._size - byte, WIDTH)


@unchecked
def within(text: Any, byte: int) -> int:
    """The mask of the bytes of `window_at` that belong to the text."""
    return first_bits(text._size - byte) & (1 << WIDTH) - 1


@unchecked
def put_window(text: Any, position: int, window: Any) -> None:
    """As `put_byte`."""
    store_window(text._data + position, window)


@unchecked
def copy_into(text: Any, position: int, other: Any) -> int:
    """Gives the position after the copy. Bytes beyond that are overwritten too, so fill a text in order."""
    if other._size <= WIDTH:
        put_window(text, position, window_at(other, 0))
    else:
        copy_bytes(text._data + position, other._data, other._size)
    return position + other._size


@primitive
def new_text(size: Any, length: Any) -> Operation:
    """Of so many bytes, which are yet to be written, and characters. It has room for one window more."""

    def emit(code: Code, size: Any, length: Any) -> Any:
        room = code.builder.add(size, WORD(WIDTH))
        return code.struct(text_type, [*allocate_counted(code, room), size, length]).native

    return on_words(text_type, emit, 2)


@primitive
def text_in(text: Any, address: Any, size: Any, length: Any) -> Operation:
    """The text at an address, in the memory of another text. For memory that outlives it, pass ""."""

    def emit(code: Code, owner: Value, *numbers: Value) -> Any:
        return code.retained(
            code.struct(text_type, [_member("_owner", code, owner), *(it.native for it in numbers)])
        )

    return converting(Operation(text_type, emit), text_type, *[types.int64] * 3)


@rarely
@unchecked
def characters_in(address: int, size: int) -> int:
    length = left = size
    while left > 0:
        window = load_window(address + size - left, left, WIDTH)
        length, left = length - count_bits(between(window, 0x80, 0xBF) & first_bits(left)), left - WIDTH
    return length


@unchecked
def part_of(text: Any, start: int, stop: int) -> str:
    """Between two places among the bytes. It shares their memory."""
    address, size = text._data + start, stop - start
    return text_in(text, address, size, size if text._size == len(text) else characters_in(address, size))


@unchecked
def bytes_between(text: Any, start: int, stop: int) -> str:
    """A part that is only to be copied or compared: it has no length, and does not keep the text alive."""
    return text_in("", text._data + start, stop - start, 0)


@unchecked
def written(text: Any, size: int, length: int) -> str:
    """The start of a text for which `new_text` made more room than it needed."""
    return text_in(text, text._data, size, length)


@primitive
def _compare_bytes(first: Any, second: Any, size: Any) -> Operation:
    def emit(code: Code, first: Any, second: Any, size: Any) -> Any:
        pointers = [code.builder.inttoptr(address, cgutils.voidptr_t) for address in (first, second)]
        return code.builder.sext(code.call_c("memcmp", ir.IntType(32), *pointers, size), WORD)

    return on_words(types.int64, emit, 3)


@unchecked
def has_at(text: Any, wanted: Any, byte: int) -> bool:
    """The text must have room for `wanted` there."""
    return _compare_bytes(text._data + byte, wanted._data, wanted._size) == 0


def _match(comparison: Any, left: Any, right: Any) -> bool:
    """The right one is more often a constant, whose size lets LLVM compare without a call."""
    return comparison(left._size == right._size and has_at(left, right, 0), True)


@unchecked
def _order(comparison: Any, left: Any, right: Any) -> bool:
    """UTF-8 sorts as its code points do."""
    common = min(left._size, right._size)
    order = common and (
        byte_at(left, 0) - byte_at(right, 0) or _compare_bytes(left._data, right._data, common)
    )
    return comparison(order or left._size - right._size, 0)


def _compare(comparison: Any, left: Any, right: Any) -> Operation | None:
    if isinstance(left, TextLiteral) and isinstance(right, TextLiteral):
        return constant(comparison(left.literal_value, right.literal_value))
    if not is_text(left) or not is_text(right):
        return None
    function = _match if comparison in (operator.eq, operator.ne) else _order
    return converting(calling_with(function, comparison, text_type, text_type), text_type, text_type)


for _comparison in COMPARISONS:
    rule(_comparison)(partial(_compare, _comparison))


@primitive
def _folded_product(left: Any, right: Any) -> Operation:
    """The two halves of their product, one over the other."""

    def emit(code: Code, *factors: Any) -> Any:
        builder, wide = code.builder, ir.IntType(128)
        product = builder.mul(*(builder.zext(factor, wide) for factor in factors))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), WORD)

    return on_words(types.int64, emit, 2)


@unchecked
def _hash(text: Any) -> int:
    """It takes 16 bytes at a time, so that the length of a word decides no branch."""
    state = left = text._size
    while True:
        words = words_in(load_window(text._data + text._size - left, left, 16), left)
        state, left = _folded_product(words[0] ^ _SEEDS[0], words[1] ^ _SEEDS[1] ^ state), left - 16
        if left <= 0:
            return (state ^ state >> 29) & 0x7FFF_FFFF_FFFF_FFFF


rule(key_hash)(lambda text: converting(calling(_hash, text_type), text_type) if is_text(text) else None)


def concatenated(*texts: str) -> str:
    return "".join(texts)


def _concatenate(code: Code, *texts: Value) -> Any:
    totals = [
        reduce(code.builder.add, [_member(name, code, it) for it in texts]) for name in ("_size", "_length")
    ]
    whole, position = (
        code.call(new_text, *(Value(types.int64, it) for it in totals)),
        Value(types.int64, WORD(0)),
    )
    for text in texts:
        position = code.call(copy_into, whole, position, text)
    return whole.native


@rule(concatenated, "build_string", operator.add)
def _join(*texts: Any) -> Operation | None:
    if all(isinstance(text, TextLiteral) for text in texts):
        return constant("".join(text.literal_value for text in texts))
    if not all(map(is_text, texts)):
        return None
    if len(texts) == 1:
        return identity(texts[0])
    return converting(Operation(text_type, _concatenate), *[text_type] * len(texts))


@primitive
def _tenth(number: Any) -> Operation:
    """Of a number that is read as unsigned."""
    return on_words(types.int64, lambda code, number: code.builder.udiv(number, WORD(10)), 1)


@rarely
@unchecked
def padded_digits(number: int, width: int) -> str:
    """Zeros after the sign bring it to the width."""
    size, is_negative = max(width, 20), number < 0
    text, start, rest = new_text(size, size), size, 0 - number if is_negative else number
    while True:
        start, tenth = start - 1, _tenth(rest)
        put_byte(text, start, ord("0") + rest - 10 * tenth)
        if not (rest := tenth) and size - start + is_negative >= width:
            break
    if is_negative:
        put_byte(text, start := start - 1, ord("-"))
    return part_of(text, start, size)


def _digits(number: int) -> str:
    return padded_digits(number, 0)


@rule(str)
def _text(value: Any) -> Operation | None:
    if is_text(value):
        return identity(value)
    classes = classes_of(value)
    if not classes or any(is_float(cls) or is_bool(cls) for cls in classes):
        return None
    return converting(calling(_digits, types.int64), types.int64)


@rule(format)
def _plain_format(value: Any, form: Any) -> Operation | None:
    found = _text(value) if form == TextLiteral("") else None
    return found and Operation(found.result, lambda code, it, _: found.emit(code, it))


rule(ord)(lambda text: constant(ord(text.literal_value)) if isinstance(text, TextLiteral) else None)
