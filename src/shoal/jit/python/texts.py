"""Comparing, hashing and joining texts, and the steps that their methods are written in."""

import operator
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import classes_of
from shoal.jit.lowering.vertex_id import COMPARISONS
from shoal.jit.python.hashing import finish, key_hash, mix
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
)
from shoal.jit.python.value_types import TextLiteral, TextType, is_text, text_type
from shoal.jit.scalars import is_bool, is_float

_BYTE = ir.IntType(8)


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
def _read_word(address: Any, position: Any) -> Operation:
    return on_words(types.int64, partial(read_number, WORD), 2)


@primitive
def _write_byte(address: Any, position: Any, byte: Any) -> Operation:
    return on_words(None, partial(write_number, _BYTE), 3)


def byte_at(text: Any, position: int) -> int:
    return _read_byte(text._data, position)


def put_byte(text: Any, position: int, byte: int) -> None:
    """For a text that `new_text` has just made."""
    _write_byte(text._data, position, byte)


def copy_into(text: Any, position: int, other: Any) -> None:
    copy_bytes(text._data + position, other._data, other._size)


@primitive
def new_text(size: Any, length: Any) -> Operation:
    """Of so many bytes, which are yet to be written, and characters."""

    def emit(code: Code, size: Any, length: Any) -> Any:
        return code.struct(text_type, [*allocate_counted(code, size), size, length]).native

    return on_words(text_type, emit, 2)


@primitive
def text_in(text: Any, address: Any, size: Any, length: Any) -> Operation:
    """The text at an address, in the memory of another text. For memory that outlives it, pass ""."""

    def emit(code: Code, owner: Value, *numbers: Value) -> Any:
        return code.retained(
            code.struct(text_type, [_member("_owner", code, owner), *(it.native for it in numbers)])
        )

    return converting(Operation(text_type, emit), text_type, *[types.int64] * 3)


def characters_in(address: int, size: int) -> int:
    length = 0
    for position in range(size):
        length += _read_byte(address, position) & 0xC0 != 0x80
    return length


def part_of(text: Any, start: int, stop: int) -> str:
    """Between two places among the bytes. It shares their memory."""
    address, size = text._data + start, stop - start
    return text_in(text, address, size, size if text._size == len(text) else characters_in(address, size))


@primitive
def _compare_bytes(first: Any, second: Any, size: Any) -> Operation:
    def emit(code: Code, first: Any, second: Any, size: Any) -> Any:
        pointers = [code.builder.inttoptr(address, cgutils.voidptr_t) for address in (first, second)]
        return code.builder.sext(code.call_c("memcmp", ir.IntType(32), *pointers, size), WORD)

    return on_words(types.int64, emit, 3)


def _match(comparison: Any, left: Any, right: Any) -> bool:
    """The right one is more often a constant, whose size lets LLVM compare without a call."""
    is_equal = left._size == right._size and _compare_bytes(left._data, right._data, right._size) == 0
    return comparison(is_equal, True)


def _order(comparison: Any, left: Any, right: Any) -> bool:
    """UTF-8 sorts as its code points do."""
    order = _compare_bytes(left._data, right._data, min(left._size, right._size))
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


def _hash(text: Any) -> int:
    state, words, rest = 0, text._size >> 3, 0
    for position in range(words):
        state = mix(state, _read_word(text._data, position))
    for position in range(8 * words, text._size):
        rest = rest << 8 | byte_at(text, position)
    state = mix(state, rest)
    return finish(state ^ state >> 32, text._size)


rule(key_hash)(lambda text: converting(calling(_hash, text_type), text_type) if is_text(text) else None)


def _joined(left: Any, right: Any) -> str:
    both = new_text(left._size + right._size, len(left) + len(right))
    copy_into(both, 0, left)
    copy_into(both, left._size, right)
    return both


@rule(operator.add)
def _join(left: Any, right: Any) -> Operation | None:
    if isinstance(left, TextLiteral) and isinstance(right, TextLiteral):
        return constant(left.literal_value + right.literal_value)
    is_both = is_text(left) and is_text(right)
    return converting(calling(_joined, text_type, text_type), text_type, text_type) if is_both else None


@rarely
def _digits(number: int) -> str:
    text, start, rest = new_text(20, 20), 20, number
    while start == 20 or rest:
        digit = rest % 10 if number > 0 else (10 - rest % 10) % 10
        start, rest = start - 1, (rest - digit if number > 0 else rest + digit) // 10
        put_byte(text, start, ord("0") + digit)
    if number < 0:
        start -= 1
        put_byte(text, start, ord("-"))
    return part_of(text, start, 20)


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
