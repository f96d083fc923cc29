"""Writes the pairs that a function yields into a pair block, and its counts into their log.

A *form* says what to do at each part of a key or a value. Its functions take a number, such as the address
to write at, and give the next. `_fold` applies them to an object of any type that has an encoding.
"""

from operator import index
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.errors import TypingError

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import classes_of
from shoal.jit.packed.addresses import copy_bytes, set_uint32_at, set_word_at, uint32_at, word_at
from shoal.jit.python.heap import on_words, primitive
from shoal.jit.python.rules import Code, Operation, Value, calling, give_up, procedure, rule
from shoal.jit.python.texts import characters_in, text_in
from shoal.jit.python.value_types import class_of_tuple, described, is_flavour, is_text, parts_of, undefined
from shoal.mapreduce import keys, values
from shoal.mapreduce.blocks import HAS_ORIGINAL, ORIGINAL_HEADER, PAIR_HEADER
from shoal.mapreduce.compiled.native.basics import Sealed, call_trusted, get, put, trusted
from shoal.mapreduce.compiled.native.rows import FixedRow
from shoal.mapreduce.compiled.state import (
    CURSOR,
    IS_SHUFFLED,
    KEPT,
    LIMIT,
    LOG_CURSOR,
    LOG_HEADER,
    LOG_KEPT,
    LOG_LIMIT,
    LOG_START,
    MOST_HELD_BYTES,
    NEEDED,
)
from shoal.mapreduce.report import count

#: No sum of the amounts in one log can then overflow.
_LARGEST_AMOUNT = 1 << 40
#: A pair's header has 31 bits for a size.
_LARGEST_PAIR = 1 << 31
_STATE = "shoal.state"


class _MostBytes:
    """In either encoding."""

    none = staticmethod(lambda size: size + 1)
    truth = integer = real = staticmethod(lambda size, number: size + keys.NUMBER_BYTES)
    text = staticmethod(lambda size, text: size + values.HEADER_BYTES + text._size)
    opening = staticmethod(lambda size, tag, length: size + values.HEADER_BYTES)
    closing = staticmethod(lambda size: size)


class _NeedsOriginal:
    none = closing = staticmethod(lambda found: found)
    integer = text = staticmethod(lambda found, item: found)
    truth = real = staticmethod(lambda found, number: 1)
    opening = staticmethod(lambda found, tag, length: found if tag == values.TUPLE else 1)


class _AsKey:
    none = staticmethod(lambda at: keys.write_tag(at, keys.NONE))
    truth = staticmethod(lambda at, number: keys.write_int(at, int(number)))
    integer, real = staticmethod(keys.write_int), staticmethod(keys.write_float)
    text = staticmethod(lambda at, text: keys.write_text(at, text._data, text._size))
    closing = staticmethod(lambda at: keys.write_tag(at, keys.END))

    @staticmethod
    def opening(at: int, tag: int, length: int) -> int:
        if tag != values.TUPLE:
            give_up(TypeError, "a list or a dict cannot be a key")
        return keys.write_tag(at, keys.TUPLE)


class _AsValue:
    none = staticmethod(lambda at: values.write_tag(at, values.NONE))
    truth = staticmethod(lambda at, number: values.write_tag(at, values.FALSE + int(number)))
    integer, real = staticmethod(values.write_int), staticmethod(values.write_float)
    text = staticmethod(lambda at, text: values.write_sized(at, values.TEXT, text._data, text._size))
    opening = staticmethod(values.write_header)
    closing = staticmethod(lambda at: at)


@primitive
def _fold(form: Any, start: Any, item: Any) -> Operation:
    def emit(code: Code, _: Value, number: Value, given: Value) -> Any:
        return _folded(code, form.value, Value(types.int64, number.native), given).native

    return Operation(types.int64, emit)


def _folded(code: Code, form: Any, number: Value, item: Value) -> Value:
    kind = types.unliteral(item.type)
    item = Value(kind, item.native)
    if kind == types.none or kind is undefined:
        return call_trusted(code, form.none, number)
    if is_text(kind):
        return call_trusted(code, form.text, number, item)
    if isinstance(kind, types.Optional):
        result = code.variable(number.native)
        with code.builder.if_else(code.is_none(item)) as (missing, present):
            with missing:
                code.builder.store(call_trusted(code, form.none, number).native, result)
            with present:
                code.builder.store(_folded(code, form, number, code.unwrapped(item)).native, result)
        return Value(types.int64, code.builder.load(result))
    if classes_of(kind) and set(classes_of(kind)) <= {bool, int, float}:
        return _folded_number(code, form, number, item)
    tag = _tag_of(kind)
    length = Value(types.int64, code.call(len, item).native)
    number = call_trusted(code, form.opening, number, code.constant(tag), length)
    if isinstance(kind, types.BaseTuple | FixedRow):
        for place, part in enumerate(code.items(item)):
            if tag == values.DICT:
                number = _folded(code, form, number, code.constant(kind.purpose[place]))
            number = _folded(code, form, number, part)
    else:
        number = code.call(
            _fold_entries if tag == values.DICT else _fold_items, code.constant(form), number, item
        )
    return call_trusted(code, form.closing, number)


def _folded_number(code: Code, form: Any, start: Value, item: Value) -> Value:
    builder, number, result = code.builder, code.number(item), code.variable(start.native)
    for cls in number.classes:
        with builder.if_then(number.is_of([cls])):
            if cls is bool:
                step, own = form.truth, Value(types.boolean, builder.trunc(number.bits, ir.IntType(1)))
            elif cls is int:
                step, own = form.integer, Value(types.int64, number.bits)
            else:
                step, own = form.real, Value(types.float64, number.real)
            builder.store(call_trusted(code, step, start, own).native, result)
    return Value(types.int64, builder.load(result))


def _tag_of(kind: Any) -> int:
    if is_flavour(kind, tuple) or (isinstance(kind, types.BaseTuple) and class_of_tuple(kind) is tuple):
        return values.TUPLE
    if is_flavour(kind, list) or (isinstance(kind, FixedRow) and kind.is_list):
        return values.LIST
    if is_flavour(kind, dict) or isinstance(kind, FixedRow):
        return values.DICT
    raise TypingError(f"yielding a {described(kind)} does not compile")


def _fold_items(form: Any, number: int, items: Any) -> int:
    for item in items:
        number = _fold(form, number, item)
    return number


def _fold_entries(form: Any, number: int, mapping: Any) -> int:
    for key, value in mapping.items():
        number = _fold(form, _fold(form, number, key), value)
    return number


def _no_room(state: int, held: int, more: int) -> None:
    if held <= MOST_HELD_BYTES and more < _LARGEST_PAIR:
        put(state, NEEDED, held + more)
    give_up(MemoryError, "the block is full")


def _write_pair(state: int, key: Any, value: Any) -> None:
    start, has_original = get(state, CURSOR), _fold(_NeedsOriginal, 0, key)
    most = (1 + has_original) * _fold(_MostBytes, ORIGINAL_HEADER, key) + _fold(
        _MostBytes, PAIR_HEADER, value
    )
    held = start - get(state, KEPT)
    if start + most > get(state, LIMIT) or held > MOST_HELD_BYTES:
        _no_room(state, held, most)
    at = start + PAIR_HEADER
    if not has_original or get(state, IS_SHUFFLED):
        at = _fold(_AsKey, at, key)
    key_size = at - start - PAIR_HEADER
    if has_original:
        end = _fold(_AsValue, at + ORIGINAL_HEADER, key)
        set_uint32_at(at, end - at - ORIGINAL_HEADER)
        at, key_size = end, key_size + HAS_ORIGINAL
    end = _fold(_AsValue, at, value)
    set_word_at(start, key_size | (end - at) << 32)
    put(state, CURSOR, end)


class Sink(Sealed):
    """What a function's pairs are added to. Its part is the address of the state."""


@rule(".add")
def _add(sink: Any, pair: Any) -> Operation | None:
    is_sequence = isinstance(pair, types.BaseTuple) or (isinstance(pair, FixedRow) and pair.is_list)
    if not isinstance(sink, Sink) or not is_sequence or len(parts_of(pair)) != 2:
        return None

    def emit(code: Code, own: Value, given: Value) -> None:
        call_trusted(code, _write_pair, *code.items(own), *code.items(given))

    return procedure(emit)


# Counters


def _state_variable(code: Code) -> Any:
    module = code.builder.module
    if _STATE not in module.globals:
        variable = ir.GlobalVariable(module, WORD, _STATE)
        variable.linkage, variable.initializer = "internal", WORD(0)
    return module.globals[_STATE]


@primitive
def begin_counting(state: Any) -> Operation:
    """Any helper of the user's may count, and none is given the state."""
    return on_words(None, lambda code, address: code.builder.store(address, _state_variable(code)), 1)


@primitive
def _counting_state() -> Operation:
    def emit(code: Code) -> Any:
        code.builder.module.counts = True
        return code.builder.load(_state_variable(code))

    return Operation(types.int64, emit)


@trusted
def _log(at: int, name: Any, amount: int) -> int:
    set_word_at(at, amount)
    set_uint32_at(at + 8, name._size)
    copy_bytes(at + LOG_HEADER, name._data, name._size)
    return at + LOG_HEADER + name._size


def _count(name: Any, n: int = 1) -> None:
    state, amount = _counting_state(), index(n)
    if not -_LARGEST_AMOUNT < amount < _LARGEST_AMOUNT:
        give_up(OverflowError, "the amount is too large")
    held, size = get(state, LOG_CURSOR) - get(state, LOG_KEPT), LOG_HEADER + name._size
    if get(state, LOG_CURSOR) + size > get(state, LOG_LIMIT) or held > MOST_HELD_BYTES:
        _no_room(state, held, size)
    put(state, LOG_CURSOR, _log(get(state, LOG_CURSOR), name, amount))


rule(count)(lambda name, *n, **named: calling(_count, name, *n, **named) if is_text(name) else None)


def _add_up_log(state: int) -> None:
    totals: dict[str, int] = {}
    at = get(state, LOG_START)
    while at < get(state, LOG_KEPT):
        amount, size, at = word_at(at), uint32_at(at + 8), at + LOG_HEADER
        name = text_in("", at, size, characters_in(at, size))
        totals[name] = totals.get(name, 0) + amount
        at += size
    # The sums go after the log, since the names are views of it.
    put(state, LOG_START, at)
    for name, amount in totals.items():
        at = _log(at, name, amount)
    put(state, LOG_KEPT, at)


@primitive
def end_counting(state: Any) -> Operation:
    """Leave one entry in the log for each name. The log's array has as much room again after its limit."""

    def emit(code: Code, address: Value) -> None:
        if getattr(code.builder.module, "counts", False):
            code.call(_add_up_log, address)

    return procedure(emit)
