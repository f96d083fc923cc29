"""Iterators. Ranges and sequences have cursors, and all other iterators are generators in plain Python."""

import operator
from collections import deque
from functools import cache, partial
from typing import Any

from numba import types
from numba.core import cgutils

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import classes_of
from shoal.jit.lowering.views import SequenceType
from shoal.jit.python import integers
from shoal.jit.python.heap import field_address, item_at, new_object, store_field
from shoal.jit.python.joining import joined
from shoal.jit.python.rules import (
    Code,
    Operation,
    Value,
    by_numba,
    calling,
    constant,
    converting,
    identity,
    resolve,
    rule,
    unchecked,
    wrapped,
)
from shoal.jit.python.source import own_function
from shoal.jit.python.value_types import Collection, Cursor, List, Shared, is_flavour, is_iterator, undefined

#: They have a length, and `item_at`.
SEQUENCES = (List, types.BaseTuple, SequenceType, types.Array, types.RangeType)
_RANGE = types.range_state64_type
_COUNTER = Cursor(range, types.int64, types.int64, types.int64)


def item_type(items: Any) -> Any:
    return resolve("advance", resolve("getiter", items).result).result


def uniform(items: Any) -> Any:
    """The type of a tuple whose items have all been widened to one type."""
    return types.UniTuple(joined(*items), len(items)) if len(items) else items


def _cursor_over(items: Any) -> Operation:
    cursor = Cursor(list, items, types.int64)
    emit = lambda code, given: code.retained(code.tuple(cursor, [given, code.constant(0)]))  # noqa: E731
    return Operation(cursor, emit, {0: items}, lambda wanted: _cursor_over(wanted.parts[0]))


def _range_length(code: Code, numbers: Value) -> Any:
    """To be read as unsigned."""
    builder = code.builder
    start, stop, step = (builder.extract_value(numbers.native, at) for at in range(3))
    falls = integers.is_negative(code, step)
    low, high = builder.select(falls, stop, start), builder.select(falls, start, stop)
    steps = builder.udiv(builder.sub(builder.sub(high, low), WORD(1)), integers.magnitude(code, step))
    return builder.select(builder.icmp_signed("<", low, high), builder.add(steps, WORD(1)), WORD(0))


def _count_from(code: Code, numbers: Value) -> Any:
    start, _, step = (code.builder.extract_value(numbers.native, at) for at in range(3))
    return code.struct(_COUNTER, [step, start, _range_length(code, numbers)]).native


@rule("getiter", iter)
def _iterate(items: Any) -> Operation | None:
    if isinstance(items, types.RangeType):
        return Operation(_COUNTER, _count_from)
    if isinstance(items, SEQUENCES) and not is_flavour(items, deque):  # a deque notices changes
        return _cursor_over(uniform(items) if isinstance(items, types.BaseTuple) else items)
    return identity(items) if is_iterator(items) else None


def _members(code: Code, cursor: Value) -> list[Any]:
    return [cgutils.gep_inbounds(code.builder, cursor.native, 0, at) for at in range(len(cursor.type.parts))]


def _count_on(code: Code, cursor: Value, ended: Any) -> Any:
    builder, places = code.builder, _members(code, cursor)
    step, number, left = map(builder.load, places)
    with builder.if_then(integers.is_zero(code, left)):
        builder.branch(ended)
    builder.store(builder.add(number, step), places[1])
    builder.store(builder.sub(left, WORD(1)), places[2])
    return number


def _move_on(item: Operation, code: Code, cursor: Value, ended: Any) -> Any:
    builder, places = code.builder, _members(code, cursor)
    items, position = map(Value, cursor.type.parts, map(builder.load, places))
    with builder.if_then(builder.icmp_signed(">=", position.native, code.call(len, items).native)):
        builder.branch(ended)
    builder.store(builder.add(position.native, WORD(1), flags=["nsw", "nuw"]), places[1])
    return item.emit(code, items, position)


def _advance_shared(inner: Operation, code: Code, place: Value, ended: Any) -> Any:
    address = field_address(code, Value(place.type, code.builder.load(place.native)), "_iterator")
    return inner.emit(code, Value(place.type.iterator, address), ended)


@rule("advance")
def _advance(iterator: Any) -> Operation | None:
    """Its `emit` takes the iterator's address, and the block to go to if no item is left."""
    if isinstance(iterator, Shared):
        return wrapped(resolve("advance", iterator.iterator), _advance_shared)
    if not isinstance(iterator, Cursor):
        return None
    if iterator == _COUNTER:
        return Operation(types.int64, _count_on)
    grown = lambda needs: {0: Cursor(list, needs.get(0, iterator.parts[0]), types.int64)}  # noqa: E731
    return wrapped(resolve(item_at, *iterator.parts), _move_on, grown)


@rule("copy_as")
def _share(iterator: Any, wanted: Any) -> Operation | None:
    def emit(code: Code, value: Value, _: Value) -> Any:
        store_field(code, made := new_object(code, wanted), "_iterator", value)
        return made.native

    return Operation(wanted, emit) if isinstance(wanted, Shared) else None


def _picked_at_run_time(items: Any) -> Operation:
    def emit(code: Code, given: Value, position: Value) -> Any:
        stored = code.variable(code.converted(given, items).native)
        return code.retained(
            Value(items[0], code.builder.load(code.builder.gep(stored, [WORD(0), position.native])))
        )

    widen = lambda wanted: _picked_at_run_time(types.UniTuple(wanted, len(items)))  # noqa: E731
    return Operation(items[0], emit, {0: items}, widen)


def _in_range(code: Code, numbers: Value, position: Value) -> Any:
    start, _, step = (code.builder.extract_value(numbers.native, at) for at in range(3))
    return code.builder.add(start, code.builder.mul(step, position.native))


@rule(item_at)
def _item_at(items: Any, position: Any) -> Operation | None:
    match items:
        case types.BaseTuple() if len(items):
            return converting(_picked_at_run_time(uniform(items)), items, types.int64)
        case types.BaseTuple():
            return constant(None)._replace(result=undefined)
        case types.RangeType():
            return converting(Operation(types.int64, _in_range), items, types.int64)
        case SequenceType():
            return converting(resolve("._at", items, types.int64), items, types.int64)
    return resolve(operator.getitem, items, position) if isinstance(items, types.Array) else None


@rule(range)
def _range(*limits: Any) -> Operation | None:
    def emit(code: Code, *values: Value) -> Any:
        numbers = [code.call(operator.index, value).native for value in values]
        if len(numbers) == 3:
            code.raise_if(integers.is_zero(code, numbers[2]), ValueError, "range() arg 3 must not be zero")
        return code.struct(_RANGE, [*[WORD(0)] * (len(numbers) == 1), *numbers, WORD(1)][:3]).native

    for limit in limits:
        resolve(operator.index, limit)
    return Operation(_RANGE, emit) if 1 <= len(limits) <= 3 else None


@rule(getattr)
def _limit(owner: Any, attribute: Any) -> Operation | None:
    """A slice's limits are as Numba fills them in: in the place of None, the ends of the integers."""
    names = ("start", "stop", "step") if isinstance(owner, types.RangeType) else ("_start", "_stop", "_step")
    name = getattr(attribute, "literal_value", None)
    if not isinstance(owner, types.RangeType | types.SliceType) or name not in names:
        return None
    return Operation(
        types.int64, lambda code, it, _: code.builder.extract_value(it.native, names.index(name))
    )


def _checked_length(code: Code, numbers: Value) -> Any:
    code.overflow_if(integers.is_negative(code, length := _range_length(code, numbers)))
    return length


def _first_size(code: Code, array: Value) -> Any:
    shape = code.context.make_helper(code.builder, *array).shape
    return code.builder.extract_value(shape, 0)


@rule(len)
def _length(items: Any) -> Operation | None:
    if isinstance(items, types.BaseTuple):
        return constant(len(items))
    if isinstance(items, Collection | SequenceType):
        name = (
            "_size" if isinstance(items, List) else "_count" if isinstance(items, Collection) else "_length"
        )
        return Operation(types.int64, lambda code, it: code.call(getattr, it, code.constant(name)).native)
    if isinstance(items, types.RangeType):
        return Operation(types.int64, _checked_length)
    return Operation(types.int64, _first_size) if isinstance(items, types.Array) and items.ndim else None


def _next(iterator: Any) -> Any:
    for item in iterator:
        return item
    raise StopIteration


def _next_or_default(iterator: Any, default: Any) -> Any:
    for item in iterator:
        return item
    return default


@rule(next)
def _next_rule(iterator: Any, *default: Any) -> Operation | None:
    return (
        calling(_next_or_default if default else _next, iterator, *default) if is_iterator(iterator) else None
    )


def _numbered(iterator: Any, count: int) -> Any:
    for item in iterator:
        count += 1
        yield count, item


def _enumerate(iterable: Any, start: int = 0) -> Any:
    return _numbered(iter(iterable), operator.index(start) - 1)


@cache
def _zipping(count: int, may_be_strict: bool) -> Any:
    """A function of so many iterators. Each `for` takes one item, and its `else` means there was none.

    Checking for `strict` passes the iterators on, which moves them to the heap.
    """
    names = [f"_iterator{at}" for at in range(count)]
    lines = [f"def zipped(is_strict, {', '.join(names)}):", " while True:"]
    for at, name in enumerate(names):
        is_uneven = "True" if at else " or ".join([*(f"_has_more({it})" for it in names[1:]), "False"])
        lines += [f"  for item{at} in {name}: break", "  else:"]
        lines += [f"   if is_strict and ({is_uneven}): _uneven()"] * may_be_strict
        lines += ["   return"]
    lines += [f"  yield {''.join(f'item{at}, ' for at in range(count))}"]
    lines += [f"def zip({', '.join(names)}, strict=False):"]
    lines += [f" return zipped(strict, {', '.join(f'iter({name})' for name in names)})"]
    return own_function("\n".join(lines), "zip", globals())


def _has_more(iterator: Any) -> bool:
    for _ in iterator:
        return True
    return False


def _uneven() -> None:
    raise ValueError("the arguments of zip() have different lengths")


@rule(zip)
def _zip(*iterables: Any, **named: Any) -> Operation | None:
    return calling(_zipping(len(iterables), bool(named)), *iterables, **named) if iterables else None


def _map(function: Any, iterable: Any) -> Any:
    return (function(item) for item in iterable)


def _map_many(function: Any, *iterables: Any) -> Any:
    return (function(*items) for items in zip(*iterables))  # noqa: B905


def _filter(test: Any, iterable: Any) -> Any:
    return (item for item in iterable if (item if test is None else test(item)))


def _backwards(items: Any, position: int) -> Any:
    while True:
        position -= 1
        if not 0 <= position < len(items):
            return
        yield item_at(items, position)


def _reversed(items: Any) -> Any:
    return _backwards(items, len(items))


rule(enumerate)(partial(calling, _enumerate))
rule(map)(lambda function, *iterables: calling(_map_many if iterables[1:] else _map, function, *iterables))
rule(filter)(partial(calling, _filter))
rule(reversed)(lambda items: calling(_reversed, items) if isinstance(items, SEQUENCES) else None)


def _slice_with_gaps(start: int | None, stop: int | None, step: int | None = None) -> slice:
    stride = 1 if step is None else step
    first, last = (0, 2**63 - 1) if stride > 0 else (2**63 - 1, -(2**63))
    return slice(first if start is None else start, last if stop is None else stop, stride)


@rule(slice)
def _slice(*limits: Any) -> Operation | None:
    if len(limits) > 1 and any(isinstance(limit, types.Optional) for limit in limits):
        return calling(_slice_with_gaps, *limits)
    if not all(limit == types.none or classes_of(limit) for limit in limits):
        return None
    wanted = [limit if limit == types.none else resolve(operator.index, limit).result for limit in limits]
    return converting(by_numba(slice, *wanted), *wanted)


@unchecked
def _clamped(limit: int, length: int, least: int) -> int:
    return max(limit + length, least) if limit < 0 else min(limit, length + least)


def _indices(part: Any, length: int) -> tuple[int, int, int]:
    if part._step == 0:
        raise ValueError("slice step cannot be zero")
    least = -1 if part._step < 0 else 0
    return _clamped(part._start, length, least), _clamped(part._stop, length, least), part._step


rule(".indices")(
    lambda part, length: calling(_indices, part, length) if isinstance(part, types.SliceType) else None
)
