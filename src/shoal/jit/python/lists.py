"""Lists, and what tuples of any length, deques and views share with them.

A list's type grows to hold whatever is put in it, so that no item is ever cast.
"""

import operator
from collections import deque
from functools import partial
from typing import Any

from numba import types
from numba.core.errors import TypingError

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import classes_of
from shoal.jit.lowering.views import SequenceType
from shoal.jit.python.comparisons import same
from shoal.jit.python.heap import (
    allocate,
    building,
    bytes_of_entry,
    check_changeable,
    copy_bytes,
    drop,
    entry_bytes,
    field_address,
    free,
    item_at,
    new_object,
    on_words,
    primitive,
    put,
    relabelled,
    set_item,
)
from shoal.jit.python.iteration import SEQUENCES, item_type
from shoal.jit.python.joining import demanded, joined
from shoal.jit.python.rules import Code, Operation, Value, calling, converting, rarely, rule, unchecked
from shoal.jit.python.value_types import List, is_flavour, is_list, is_text, is_tuple, undefined

#: A new list has room for about this many bytes of items in its own object.
_FIRST_BYTES = 128


def new_list(code: Code, numba_type: Any, items: Any = ()) -> Value:
    items, size = list(items), bytes_of_entry(code, numba_type)
    capacity = max(len(items), _FIRST_BYTES // max(size, 1))
    made = new_object(code, numba_type, capacity * size)
    for position, item in enumerate(items):
        code.call(put, made, code.constant(position), item)
    for name, number in {"_size": len(items), "_capacity": capacity}.items():
        code.builder.store(WORD(number), field_address(code, made, name))
    return made


def _with_room(result: List) -> Operation:
    def emit(code: Code, room: Any) -> Any:
        made = new_object(code, result, code.builder.mul(room, WORD(bytes_of_entry(code, result))))
        code.builder.store(room, field_address(code, made, "_capacity"))
        return made.native

    return on_words(result, emit, 1)._replace(widen=_with_room)


@primitive
def list_with_room(room: Any) -> Operation:
    """An empty list that takes so many items with no further allocation."""
    return _with_room(List(undefined))


@rule("build_list")
def _build(*items: Any) -> Operation:
    try:
        item = joined(undefined, *items)
    except TypingError as error:
        raise TypingError(
            f"{error}. Unlike a list, a tuple or a dataclass has a type for each item"
        ) from None
    return building(new_list, List(item), len(items))


@rule("copy_as")
def _copy_as(items: Any, wanted: Any) -> Operation | None:
    def emit(code: Code, given: Value, _: Value) -> Any:
        if isinstance(items, types.BaseTuple):
            return new_list(code, wanted, code.items(given)).native
        code.call(_extend, made := new_list(code, List(wanted.item)), given)
        return made.native

    return Operation(wanted, emit) if isinstance(wanted, List) else None


# Room


@rarely
def _reallocate(items: Any, room: int, capacity: int) -> None:
    size = entry_bytes(items)
    block = allocate((room + capacity) * size + 1)
    copy_bytes(block + room * size, items._items, items._size * size)
    free(items._block)
    items._block, items._items, items._room, items._capacity = block, block + room * size, room, capacity


def make_writable(items: Any) -> None:
    if items._capacity < items._size:
        _reallocate(items, 0, items._size)


def _reserve(items: Any, count: int) -> None:
    if items._size + count > items._capacity:
        _reallocate(items, 0, 2 * items._size + count)


def _move(items: Any, target: int, source: int, count: int) -> None:
    size = entry_bytes(items)
    copy_bytes(items._items + target * size, items._items + source * size, count * size)


def _shift_start(items: Any, count: int) -> None:
    items._items += count * entry_bytes(items)
    items._size, items._capacity, items._room = (
        items._size - count,
        items._capacity - count,
        items._room + count,
    )


def _cut(items: Any, start: int, stop: int) -> None:
    if start and stop < items._size:
        make_writable(items)
    for position in range(start, stop):
        drop(items, position)
    if start == 0 and stop < items._size:
        _shift_start(items, stop)
    else:
        _move(items, start, stop, items._size - stop)
        items._size -= stop - start


# Reading


@unchecked
def checked_place(place: Any, length: int) -> int:
    position = operator.index(place)
    position = position + length if position < 0 else position
    if not 0 <= position < length:
        raise IndexError("index out of range")
    return position


def _item(items: Any, place: Any) -> Any:
    return item_at(items, checked_place(place, len(items)))


def _sliced(items: Any, part: slice) -> Any:
    numbers = range(*part.indices(len(items)))
    found = list_with_room(len(numbers))
    for position in numbers:
        found.append(item_at(items, position))
    return found


def _sliced_tuple(items: Any, part: slice) -> Any:
    return relabelled(_sliced(items, part), tuple)


@rule(operator.getitem)
def _get(items: Any, place: Any) -> Operation | None:
    is_known = isinstance(items, types.BaseTuple) and isinstance(place, types.Literal)
    if not isinstance(items, SEQUENCES) or isinstance(items, types.Array) or is_known:
        return None
    if isinstance(place, types.SliceType) and (is_list(items) or is_tuple(items)):
        return calling(_sliced_tuple if is_tuple(items) else _sliced, items, place)
    return calling(_item, items, place) if classes_of(place) else None


def _listed(items: Any) -> Any:
    found: list[Any] = []
    found.extend(items)
    return found


def _as_tuple(items: Any) -> Any:
    return relabelled(list(items), tuple)


def _concatenated(left: Any, right: Any) -> Any:
    both: list[Any] = []
    both.extend(left)
    both.extend(right)
    return both


def _concatenated_tuples(left: Any, right: Any) -> Any:
    return relabelled(_concatenated(left, right), tuple)


def _repeated(items: Any, count: int) -> Any:
    found, times = [], max(operator.index(count), 0) if len(items) else 0  # type: ignore[var-annotated]
    _reserve(found, times * len(items))
    for _ in range(times):
        for item in items:
            found.append(item)
    return found


def _repeated_tuple(items: Any, count: int) -> Any:
    return relabelled(_repeated(items, count), tuple)


def _count_times(count: int, items: Any) -> Any:
    return items * count


def _count(items: Any, wanted: Any) -> int:
    count = 0
    for item in items:
        count += same(item, wanted)
    return count


def _index(items: Any, wanted: Any, start: int = 0, stop: int = 2**63 - 1, /) -> int:
    for position in range(*slice(start, stop).indices(len(items))):
        if same(item_at(items, position), wanted):
            return position
    raise ValueError("the value is not in the sequence")


@rule(list)
def _list(items: Any = None, /) -> Operation | None:
    return _build() if items is None else None if is_text(items) else calling(_listed, items)


@rule(tuple)
def _tuple(items: Any, /) -> Operation | None:
    return None if is_tuple(items) else calling(_as_tuple, items)


@rule(operator.add)
def _add(left: Any, right: Any) -> Operation | None:
    if is_tuple(left) and is_tuple(right) and any(isinstance(it, List) for it in (left, right)):
        return calling(_concatenated_tuples, left, right)
    return calling(_concatenated, left, right) if is_list(left) and is_list(right) else None


@rule(operator.mul)
def _repeat(left: Any, right: Any) -> Operation | None:
    if classes_of(left) and (is_list(right) or is_tuple(right)):
        return calling(_count_times, left, right)
    if not classes_of(right) or not (is_list(left) or is_tuple(left)):
        return None
    return calling(_repeated_tuple if is_tuple(left) else _repeated, left, right)


def _reading(function: Any, items: Any, /, *operands: Any) -> Operation | None:
    is_sequence = isinstance(items, List | SequenceType | types.BaseTuple | types.RangeType)
    return calling(function, items, *operands) if is_sequence else None


rule(".count")(partial(_reading, _count))
rule(".index")(partial(_reading, _index))
rule(".copy")(lambda items: calling(_listed, items) if is_list(items) else None)


# Changing. A function that stores is called once the list can hold the item.


@unchecked
def append(items: Any, item: Any) -> None:
    size = items._size
    if size >= items._capacity:
        _reallocate(items, 0, 2 * size + 4)
    put(items, size, item)
    items._size = size + 1


def insert(items: Any, place: int, item: Any) -> None:
    size, position = items._size, operator.index(place)
    position = min(position, size) if position >= 0 else max(position + size, 0)
    if position == 0 and size:
        if items._room == 0 or items._capacity < size:
            _reallocate(items, size, size + size // 2)
        _shift_start(items, -1)
    else:
        _reserve(items, 1)
        _move(items, position + 1, position, size - position)
        items._size = size + 1
    put(items, position, item)


def _set(items: Any, place: int, item: Any) -> None:
    position = checked_place(place, items._size)
    make_writable(items)
    set_item(items, position, item)


def _extend(items: Any, others: Any) -> None:
    count = len(others)  # they may be one list
    _reserve(items, count)
    size = items._size
    for position in range(count):
        put(items, size + position, item_at(others, position))
    items._size = size + count


def _extend_by_iterating(items: Any, others: Any) -> None:
    for item in others:
        items.append(item)


def _extended(items: Any, others: Any) -> Any:
    items.extend(others)
    return items


def _repeat_in_place(items: Any, count: int) -> Any:
    items[:] = items * count
    return items


def _pop_last(items: Any) -> Any:
    size = items._size - 1
    if size < 0:
        raise IndexError("pop from an empty list")
    item = item_at(items, size)
    drop(items, size)
    items._size = size
    return item


def pop(items: Any, place: int) -> Any:
    position = checked_place(place, items._size)
    item = item_at(items, position)
    _cut(items, position, position + 1)
    return item


def _delete_slice(items: Any, part: slice) -> None:
    start, stop, step = part.indices(len(items))
    if step == 1:
        _cut(items, start, max(start, stop))
    else:
        gone = range(start, stop, step)
        items[:] = [item for position, item in enumerate(items) if position not in gone]


def _set_slice(items: Any, part: slice, others: Any) -> None:
    new = list(others)
    start, stop, step = part.indices(len(items))
    if step == 1:
        tail = items[max(start, stop) :]
        _cut(items, start, len(items))
        items.extend(new)
        items.extend(tail)
    elif len(new) != len(range(start, stop, step)):
        raise ValueError("a sequence cannot be assigned to an extended slice of another size")
    else:
        for count, item in enumerate(new):
            items[start + count * step] = item


def _clear(items: Any) -> None:
    _cut(items, 0, items._size)


def _reverse(items: Any) -> None:
    make_writable(items)
    for low in range(len(items) // 2):
        item, high = item_at(items, low), len(items) - 1 - low
        set_item(items, low, item_at(items, high))
        set_item(items, high, item)


def _remove(items: Any, wanted: Any) -> None:
    pop(items, _index(items, wanted))


def storing(function: Any, items: Any, /, *operands: Any) -> Operation:
    """A call of a function whose last operand is an item for the list."""
    wider = items.with_item(joined(items.item, operands[-1]))
    exact = wider, *operands[:-1], wider.item
    return converting(calling(function, *exact), *exact)


def _can_change(items: Any, *flavours: type) -> bool:
    if isinstance(items, SequenceType):
        check_changeable(List(item_type(items), is_read_only=True))
    return is_flavour(items, list, *flavours) and check_changeable(items)


def _changing(function: Any, flavours: tuple[type, ...], items: Any, /, *operands: Any) -> Operation | None:
    return calling(function, items, *operands) if _can_change(items, *flavours) else None


rule(".append")(lambda items, item: storing(append, items, item) if _can_change(items) else None)
rule(".insert")(
    lambda items, place, item: storing(insert, items, place, item) if _can_change(items) else None
)
rule(".pop")(lambda items: _changing(_pop_last, (deque,), items))
rule(".pop")(lambda items, place: _changing(pop, (), items, place))
rule(".clear")(partial(_changing, _clear, (deque,)))
rule(".reverse")(partial(_changing, _reverse, (deque,)))
rule(".remove")(partial(_changing, _remove, (deque,)))
rule(operator.iadd)(partial(_changing, _extended, (deque,)))
rule(operator.imul)(partial(_changing, _repeat_in_place, ()))


@rule(operator.setitem)
def _set_rule(items: Any, place: Any, item: Any) -> Operation | None:
    if isinstance(place, types.SliceType):
        return _changing(_set_slice, (), items, place, item)
    return storing(_set, items, place, item) if _can_change(items, deque) and classes_of(place) else None


@rule(operator.delitem)
def _delete(items: Any, place: Any) -> Operation | None:
    is_slice = isinstance(place, types.SliceType)
    return _changing(_delete_slice, (), items, place) if is_slice else _changing(pop, (deque,), items, place)


@rule(".extend")
def _extend_rule(items: Any, others: Any) -> Operation | None:
    if not _can_change(items):
        return None
    if not isinstance(others, List):
        return calling(_extend_by_iterating, items, others)
    wider = items.with_item(joined(items.item, others.item))
    exact = wider, others.with_item(demanded(others.item, wider.item))
    return converting(calling(_extend, *exact), *exact)
