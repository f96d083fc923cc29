"""Sets. They probe and grow by Python's own numbers, so that they give their items in its order.

The `_size` entries are the table, each a mark and an item. `_count` are in use, and `_fill` are or have been.
"""

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils

from shoal.jit.lowering.extend import WORD, emit_prefetch
from shoal.jit.lowering.vertex_id import vertex_id_type
from shoal.jit.python.comparisons import same
from shoal.jit.python.dicts import check_comparable, dict_of
from shoal.jit.python.hashing import key_hash
from shoal.jit.python.heap import (
    allocate,
    building,
    bytes_of_entry,
    check_changeable,
    copy_bytes,
    drop,
    entry_bytes,
    field_address,
    fill_bytes,
    free,
    item_at,
    load_field,
    mark_at,
    new_object,
    on_words,
    primitive,
    put,
    read_index,
    relabelled,
    write_index,
)
from shoal.jit.python.joining import joined
from shoal.jit.python.routing import Fixed, Picked, routed
from shoal.jit.python.rules import (
    Code,
    Operation,
    Value,
    calling,
    calling_with,
    constant,
    converting,
    rarely,
    resolve,
    rule,
)
from shoal.jit.python.value_types import DictView, Known, Set, is_flavour, undefined

#: The marks of an entry that was never used, and of one whose item was removed. The rest hold bits of a hash.
_FREE, _GONE = 0, 1
_QUICK_PROBES = 2
_FIRST_SLOTS, _NEIGHBOURS, _MANY = 8, 9, 50_000
_BATCH = 256


def new_set(code: Code, numba_type: Any, items: Any = ()) -> Value:
    size = _FIRST_SLOTS * bytes_of_entry(code, numba_type)
    made = new_object(code, numba_type, size)
    for name in ("_size", "_capacity"):
        code.builder.store(WORD(_FIRST_SLOTS), field_address(code, made, name))
    code.call(fill_bytes, load_field(code, made, "_items"), code.constant(size), code.constant(0))
    for item in items:
        code.call(".add", made, item)
    return made


@rule("build_set")
def _build(*items: Any) -> Operation:
    return building(new_set, Set(joined(undefined, *items)), len(items))


@rule("copy_as")
def _copy_as(items: Any, wanted: Any) -> Operation | None:
    def emit(code: Code, given: Value, _: Value) -> Any:
        code.call(_copy_table, made := new_set(code, Set(wanted.item)), given)
        return made.native

    return Operation(wanted, emit) if isinstance(wanted, Set) else None


# The table


def _mark_of(hashed: int) -> int:
    return (hashed ^ hashed >> 32) << 2 & 0xFFFFFFFF | 2


@primitive
def _shifted(bits: Any) -> Operation:
    return on_words(types.int64, lambda code, it: code.builder.lshr(it, WORD(5)), 1)


def _slots(hashed: int, mask: int, start: int, slot: int) -> Iterator[int]:
    """Where an item is looked for: a few neighbours, and then a jump that brings in more bits of the hash."""
    while True:
        slot += 1
        if slot > (start + _NEIGHBOURS if start + _NEIGHBOURS <= mask else start):
            hashed = _shifted(hashed)
            slot = start = (start * 5 + 1 + hashed) & mask
        yield slot


def _probe(items: Any, hashed: int) -> Iterator[int]:
    mask = items._size - 1
    return _slots(hashed, mask, hashed & mask, (hashed & mask) - 1)


def _slot_of(items: Any, item: Any) -> int:
    """Or -1."""
    hashed = key_hash(item)
    mark = _mark_of(hashed)
    for slot in _probe(items, hashed):
        found = mark_at(items, slot)
        if found == mark and same(item_at(items, slot), item):
            return slot
        if found == _FREE:
            break
    return -1


def _place(items: Any, item: Any) -> None:
    """An item that is not there, in a table from which nothing has been removed."""
    hashed = key_hash(item)
    for slot in _probe(items, hashed):
        if mark_at(items, slot) == _FREE:
            put(items, slot, _mark_of(hashed), item)
            return


def _new_table(items: Any, size: int) -> None:
    """The old one must be freed by the caller."""
    items._block = items._items = allocate(size * entry_bytes(items))
    items._size = items._capacity = size
    fill_bytes(items._items, size * entry_bytes(items), 0)


@primitive
def _alike(items: Any) -> Operation:
    return Operation(Set(items.item), lambda code, _: new_set(code, Set(items.item)).native)


@rarely
def resize(items: Any, above: int) -> None:
    size, old = _FIRST_SLOTS, _alike(items)
    while size <= above:
        size *= 2
    old._items, old._size, old._block = items._items, items._size, items._block
    _new_table(items, size)
    for slot in range(old._size):
        if mark_at(old, slot) > _GONE:
            _place(items, item_at(old, slot))
    items._fill = items._count


def _grow(items: Any) -> None:
    resize(items, items._count * (2 if items._count > _MANY else 4))


@primitive
def _put_item(items: Any, slot: Any, mark: Any, item: Any) -> Operation:
    """As `put`, for an item that the set may have to grow for."""
    exact = _holding(items, item), slot, mark, _holding(items, item).item
    return converting(resolve(put, *exact), *exact)


@rarely
def _copy_table(items: Any, other: Any) -> None:
    """Into an empty set, slot for slot."""
    _make_writable(items)
    if items._size != other._size:
        free(items._block)
        _new_table(items, other._size)
    for slot in range(other._size):
        if (mark := mark_at(other, slot)) > _GONE:
            _put_item(items, slot, mark, item_at(other, slot))
        else:
            put(items, slot, mark)
    items._count, items._fill = other._count, other._fill


@rarely
def _stop_borrowing(items: Any) -> None:
    borrowed, block = items._items, items._block
    _new_table(items, items._size)
    copy_bytes(items._items, borrowed, items._size * entry_bytes(items))
    free(block)  # A set that was packed borrows from itself, so that a change to it shows.


def _make_writable(items: Any) -> None:
    if items._capacity < items._size:
        _stop_borrowing(items)


def _add(items: Any, item: Any) -> None:
    hashed, reused = key_hash(item), -1
    mark = _mark_of(hashed)
    for slot in _probe(items, hashed):
        found = mark_at(items, slot)
        if found == _FREE:
            _make_writable(items)
            put(items, slot if reused < 0 else reused, mark, item)
            items._count += 1
            items._fill += reused < 0
            if reused < 0 and 5 * items._fill >= 3 * (items._size - 1):
                _grow(items)
            return
        if found == mark and same(item_at(items, slot), item):
            return
        reused = slot if found == _GONE else reused


def _vacate(items: Any, slot: int) -> None:
    _make_writable(items)
    drop(items, slot)
    put(items, slot, _GONE)
    items._count -= 1


def _items(items: Any, count: int, slot: int) -> Any:
    while True:
        if items._count != count:
            raise RuntimeError("Set changed size during iteration")
        slot += 1
        if slot >= items._size:
            return
        if mark_at(items, slot) > _GONE:
            yield item_at(items, slot)


# Methods


def _iterate(items: Any) -> Any:
    return _items(items, items._count, -1)


def _has(items: Any, item: Any) -> bool:
    return _slot_of(items, item) >= 0


def _discard(items: Any, item: Any) -> None:
    if (slot := _slot_of(items, item)) >= 0:
        _vacate(items, slot)


def _remove(items: Any, item: Any) -> None:
    if (slot := _slot_of(items, item)) < 0:
        raise KeyError("the item is not in the set")
    _vacate(items, slot)


def _pop(items: Any) -> Any:
    if not items:
        raise KeyError("pop from an empty set")
    slot = items._finger & (items._size - 1)
    while mark_at(items, slot) <= _GONE:
        slot = (slot + 1) & (items._size - 1)
    item, items._finger = item_at(items, slot), slot + 1
    _vacate(items, slot)
    return item


def _clear(items: Any) -> None:
    for slot in range(items._size):
        drop(items, slot)
    free(items._block)
    _new_table(items, _FIRST_SLOTS)
    items._count = items._fill = 0


_is_set = primitive(lambda items: constant(isinstance(items, Set)))


_is_dict = primitive(lambda items: constant(is_flavour(items, dict)))


def _make_room(items: Any, count: int) -> None:
    if 5 * (items._fill + count) >= 3 * (items._size - 1):
        resize(items, 2 * (items._count + count))


def _update(items: Any, other: Any) -> None:
    if _is_set(other):
        if not other or _is_one(items, other):
            return
        _make_room(items, len(other))
        if items._fill == 0 and items._size == other._size and other._fill == len(other):
            _copy_table(items, other)
            return
    elif _is_dict(other):
        _make_room(items, len(other))
    for item in other:
        items.add(item)


@primitive
def _is_one(items: Any, other: Any) -> Operation:
    return Operation(types.boolean, lambda code, a, b: code.builder.icmp_unsigned("==", a.native, b.native))


def _set(items: Any = (), /) -> Any:
    made: set[Any] = set()
    _update(made, items)
    return made


def _frozenset(items: Any = (), /) -> Any:
    return items if isinstance(items, frozenset) else relabelled(_set(items), frozenset)


def _union(items: Any, other: Any) -> Any:
    made = _set(items)
    if not (_is_set(other) and _is_one(items, other)):
        _update(made, other)
    return made


def _common(scanned: Any, searched: Any) -> Any:
    return {item for item in scanned if item in searched}


def _intersection(items: Any, other: Any) -> Any:
    if _is_set(other):
        if _is_one(items, other):
            return _set(items)
        if len(other) > len(items):
            return _common(items, other)
        return _common(other, items)
    common = set()
    for item in other:
        if item in items:
            common.add(item)
            if len(common) == len(items):  # Python reads no further
                break
    return common


@primitive
def _slot_buffer() -> Operation:
    """The address of room on the stack for `_BATCH` indexes."""

    def emit(code: Code) -> Any:
        return code.builder.ptrtoint(cgutils.alloca_once(code.builder, cgutils.int32_t, _BATCH), WORD)

    return Operation(types.int64, emit)


@primitive
def _prefetch(address: Any) -> Operation:
    return on_words(
        None, lambda code, it: emit_prefetch(code.builder, code.builder.inttoptr(it, cgutils.voidptr_t)), 1
    )


_are_plain = primitive(lambda *sets: constant(all(it.item in (vertex_id_type, types.int64) for it in sets)))


def _probe_each(scanned: Any, searched: Any, first: int, slots: int, used: int, step: int) -> tuple[int, int]:
    """One probe for each listed item, with no branch. Gives how many were found, and lists the undecided."""
    if not _are_plain(scanned, searched):  # an entry that is not in use could not be compared
        return 0, used
    count, left, mask = 0, 0, searched._size - 1
    for place in range(used):
        item = item_at(scanned, first + (slot := read_index(slots, place)))
        start = key_hash(item) & mask
        probe = start + step if start + _NEIGHBOURS <= mask else start
        mark = mark_at(searched, probe)
        is_found = (mark > _GONE) & (item_at(searched, probe) == item)
        write_index(slots, left, slot)
        count, left = count + is_found, left + ((mark != _FREE) & (not is_found))
    return count, left


def _count_common(scanned: Any, searched: Any) -> int:
    """The used slots are listed with no branch to mispredict, and their look-ups are prefetched."""
    count, slots = 0, _slot_buffer()
    for first in range(0, scanned._size, _BATCH):
        used = 0
        for slot in range(min(_BATCH, scanned._size - first)):
            write_index(slots, used, slot)
            used += mark_at(scanned, first + slot) > _GONE
        for place in range(used if searched._size > _BATCH else 0):
            start = key_hash(item_at(scanned, first + read_index(slots, place))) & (searched._size - 1)
            _prefetch(searched._items + start * entry_bytes(searched))
        for step in range(_QUICK_PROBES if _are_plain(scanned, searched) else 0):
            found, used = _probe_each(scanned, searched, first, slots, used, step)
            count += found
        for place in range(used):
            count += item_at(scanned, first + read_index(slots, place)) in searched
    return count


def _size_of_intersection(_: bool, items: Any, other: Any) -> int:
    return _count_common(items, other) if len(other) > len(items) else _count_common(other, items)


def _length_of_result(is_operator: bool, left: Any, right: Any) -> int:
    common = left & right if is_operator else left.intersection(right)
    return len(common)


def _discard_each(items: Any, others: Any) -> None:
    for item in others:
        _discard(items, item)
    if items._fill - items._count > (items._size - 1) // 4:
        _grow(items)


def _difference_update(items: Any, other: Any) -> None:
    if _is_set(other) and _is_one(items, other):
        _clear(items)
    elif _is_set(other) and len(other) >> 3 > len(items):
        _discard_each(items, _intersection(items, other))
    else:
        _discard_each(items, other)


def _difference(items: Any, other: Any) -> Any:
    if (_is_set(other) or _is_dict(other)) and len(items) >> 2 <= len(other):
        return {item for item in items if item not in other}
    made = _set(items)
    _difference_update(made, other)
    return made


def _toggle(items: Any, others: Any) -> None:
    for item in others:
        if item in items:
            _discard(items, item)
        else:
            items.add(item)


def _symmetric_difference_update(items: Any, other: Any) -> None:
    if _is_set(other) and _is_one(items, other):
        _clear(items)
    else:
        _toggle(items, other if _is_set(other) or _is_dict(other) else _set(other))


def _symmetric_difference(items: Any, other: Any) -> Any:
    made = _set(other)
    _toggle(made, items)
    return made


def _intersection_update(items: Any, other: Any) -> None:
    kept = _intersection(items, other)
    _clear(items)
    _copy_table(items, kept)


def _is_subset(items: Any, other: Any) -> bool:
    if not _is_like_set(other):
        return _is_subset(items, _set(other))
    return len(items) <= len(other) and all(item in other for item in items)


def _is_superset(items: Any, other: Any) -> bool:
    return all(item in items for item in other)


def _are_disjoint(items: Any, other: Any) -> bool:
    if _is_set(other) and len(other) > len(items):
        return not any(item in other for item in items)
    return not any(item in items for item in other)


def _compare(comparison: Any, left: Any, right: Any) -> bool:
    if comparison is operator.ne:
        return not _compare(operator.eq, left, right)
    if comparison is operator.gt or comparison is operator.ge:
        return comparison(len(left), len(right)) and _is_subset(right, left)
    return comparison(len(left), len(right)) and _is_subset(left, right)


def _of_class(function: Any, items: Any, other: Any) -> Any:
    return relabelled(function(items, other), items)


def _in_place(function: Any, items: Any, other: Any) -> Any:
    function(items, other)
    return items


def _with_each(function: Any, items: Any, others: Any) -> Any:
    made = _set(items)
    for other in others:
        made = function(made, other)
    return relabelled(made, items)


def _union_with_each(items: Any, others: Any) -> Any:
    made = _set(items)
    for other in others:
        _update(made, other)
    return relabelled(made, items)


def _copy(items: Any) -> Any:
    return items if isinstance(items, frozenset) else _set(items)


# The keys and items of a dict, as operands


def _view_as_set(view: Any) -> Any:
    return _set(dict_of(view)) if _is_of_keys(view) else _set(view)


def _view_operator(function: Any, view: Any, other: Any) -> Any:
    made = _view_as_set(view)
    function(made, other)
    return made


def _view_intersection(view: Any, other: Any) -> Any:
    if _is_set(view):
        return _view_intersection(other, view)
    if isinstance(other, set) and len(view) <= len(other):
        return _intersection(other, view)
    if _is_like_set(other) and not _is_set(other) and len(other) > len(view):
        return _common(view, other)
    return _common(other, view)


def _is_view(items: Any) -> bool:
    return isinstance(items, DictView) and items.purpose != "values"


_is_of_keys = primitive(
    lambda it: constant(isinstance(it, DictView) and it.purpose == "keys" and is_flavour(it.parts[0], dict))
)
_is_like_set = primitive(lambda items: constant(isinstance(items, Set) or _is_view(items)))


# Rules


def _holding(items: Any, item: Any) -> Any:
    return items.with_item(joined(items.item, item))


def _can_change(items: Any) -> bool:
    return isinstance(items, Set) and check_changeable(items)


@rule(".add")
def _add_rule(items: Any, item: Any) -> Operation | None:
    if not _can_change(items):
        return None
    wider = _holding(items, item)
    return converting(calling(_add, wider, wider.item), wider, wider.item)


def _finding(function: Any, items: Any, item: Any) -> Operation | None:
    if not isinstance(items, Set) or (function is not _has and not _can_change(items)):
        return None
    check_comparable(items.item, item)
    return calling(function, items, item)


def _changing(function: Any, items: Any, /, *operands: Any) -> Operation | None:
    return calling(function, items, *operands) if _can_change(items) else None


def _update_with_each(update: Any, items: Any, first: Any, *rest: Any) -> None:
    update(items, first)
    if rest:
        _update_with_each(update, items, *rest)


def _updating(update: Any, items: Any, /, *others: Any) -> Operation | None:
    if len(others) > 1 and update is not _symmetric_difference_update and _can_change(items):
        return calling_with(_update_with_each, update, items, *others)
    return _changing(update, items, *others)


def _reading(function: Any, items: Any, /, *operands: Any) -> Operation | None:
    return calling(function, items, *operands) if isinstance(items, Set) else None


def _method(function: Any, items: Any, /, *others: Any) -> Operation | None:
    if not isinstance(items, Set):
        return None
    if len(others) == 1:
        return calling_with(_of_class, function, items, *others)
    return calling_with(_with_several, function, items, *others)


def _with_several(function: Any, items: Any, *others: Any) -> Any:
    return _union_with_each(items, others) if function is _union else _with_each(function, items, others)


def _operator(function: Any, update: Any, left: Any, right: Any) -> Operation | None:
    if isinstance(left, Set) and isinstance(right, Set):
        check_comparable(left.item, right.item)
        return calling_with(_of_class, function, left, right)
    if not (_is_view(left) or (isinstance(left, Set) and _is_view(right))):
        return None
    if function is _intersection:
        return calling(_view_intersection, left, right)
    return calling_with(_view_operator, update, left, right)


def _operator_in_place(function: Any, update: Any, left: Any, right: Any) -> Operation | None:
    if isinstance(left, Set) and _is_view(right):
        return _operator(function, update, left, right)
    return (
        calling_with(_in_place, update, left, right) if isinstance(right, Set) and _can_change(left) else None
    )


def _comparison(comparison: Any, left: Any, right: Any) -> Operation | None:
    are_sets = all(isinstance(it, Set) or _is_view(it) for it in (left, right))
    return calling_with(_compare, comparison, left, right) if are_sets else None


@rule("count_common")
def _count(is_operator: Any, left: Any, right: Any) -> Operation:
    are_sets = isinstance(left, Set) and isinstance(right, Set)
    return calling(_size_of_intersection if are_sets else _length_of_result, is_operator, left, right)


@rule("call_starred")
def _with_list(callee: Any, others: Any, keywords: Any) -> Operation | None:
    """`set().union(*sets)` and `set.intersection(*sets)`."""
    name, owner = getattr(callee, "purpose", None), getattr(callee, "parts", [None])[0]
    function = {".union": _union, ".intersection": _intersection, ".difference": _difference}.get(name)  # type: ignore[arg-type]
    if (
        not function
        or isinstance(others, types.BaseTuple)
        or not (isinstance(owner, Set) or owner == Known(set))
    ):
        return None
    sources = [Fixed(function), Picked(0, (0,)), Picked(1)]
    return routed(partial(calling, _with_starred), {0: callee, 1: others, 2: keywords}, sources)


def _with_starred(function: Any, owner: Any, others: Any) -> Any:
    if _is_set(owner):
        return _union_with_each(owner, others) if function is _union else _with_each(function, owner, others)
    listed = list(others)
    if not listed:
        raise TypeError("a method of set needs a set to start from")
    return _with_starred(function, listed[0], listed[1:])


rule(set)(lambda *items: calling(_set, *items) if items else _build())
rule(frozenset)(partial(calling, _frozenset))
rule("getiter", iter)(partial(_reading, _iterate))
rule(operator.contains)(partial(_finding, _has))
rule(".discard")(partial(_finding, _discard))
rule(".remove")(partial(_finding, _remove))
rule(".pop")(partial(_changing, _pop))
rule(".clear")(partial(_changing, _clear))
rule(".copy")(partial(_reading, _copy))
rule(".issubset")(partial(_reading, _is_subset))
rule(".issuperset")(partial(_reading, _is_superset))
rule(".isdisjoint")(
    lambda it, other: calling(_are_disjoint, it, other) if isinstance(it, Set) or _is_view(it) else None
)
for _symbol, _function, _update_function in (
    ("or_", _union, _update),
    ("and_", _intersection, _intersection_update),
    ("sub", _difference, _difference_update),
    ("xor", _symmetric_difference, _symmetric_difference_update),
):
    rule(f".{_function.__name__[1:]}")(partial(_method, _function))
    rule(f".{_update_function.__name__[1:]}")(partial(_updating, _update_function))
    rule(getattr(operator, _symbol))(partial(_operator, _function, _update_function))
    rule(getattr(operator, f"i{_symbol.rstrip('_')}"))(
        partial(_operator_in_place, _function, _update_function)
    )
for _symbol in ("eq", "ne", "lt", "le", "gt", "ge"):
    rule(getattr(operator, _symbol))(partial(_comparison, getattr(operator, _symbol)))
