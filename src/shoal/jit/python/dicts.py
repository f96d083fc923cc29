"""Dicts, which find keys and keep their order as Python's do.

The entries hold (hash, key, value) in order of insertion; a removed one has the hash `_GONE`, and `_count`
are left. `_table` is an open-addressed table of their positions plus one. One entry is always free.
"""

import operator
from collections import Counter, defaultdict
from functools import partial
from typing import Any

from numba.core.errors import TypingError

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.vertex_id import VertexIdType
from shoal.jit.plain_ids import LOOKUP_ADVICE
from shoal.jit.python.calls import gathering
from shoal.jit.python.comparisons import EQUALITY, negated, same, scan_for
from shoal.jit.python.hashing import key_hash, spread
from shoal.jit.python.heap import (
    allocate,
    bytes_of_entry,
    check_changeable,
    copy_bytes,
    drop,
    entry_bytes,
    field_address,
    fill_bytes,
    free,
    item_at,
    key_at,
    mark_at,
    new_object,
    primitive,
    put,
    read_index,
    set_item,
    store_field,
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
    converting,
    give_up,
    identity,
    rarely,
    resolve,
    rule,
    unchecked,
)
from shoal.jit.python.value_types import Dict, DictView, Known, is_flavour, types_in, undefined

_GONE = -1
#: A new dict has room for about this many bytes of entries in its own object.
_FIRST_BYTES = 384
_INDEX_BYTES = 4


def new_dict(code: Code, numba_type: Any) -> Value:
    size = bytes_of_entry(code, numba_type)
    capacity = 16 if 16 * size <= _FIRST_BYTES else 8
    made = new_object(code, numba_type, capacity * (size + 2 * _INDEX_BYTES))
    code.builder.store(WORD(capacity), field_address(code, made, "_capacity"))
    code.call(_index_entries, made, code.constant(capacity))
    return made


def _built(result: Any, count: int) -> Operation:
    def emit(code: Code, *parts: Value) -> Any:
        made = new_dict(code, result)
        for key, value in zip(parts[::2], parts[1::2], strict=True):
            code.call(operator.setitem, made, key, value)
        return made.native

    return Operation(
        result, emit, {at: result.parts[at % 2] for at in range(count)}, lambda it: _built(it, count)
    )


@rule("build_map")
def _build(*parts: Any) -> Operation:
    return _built(Dict(joined(undefined, *parts[::2]), joined(undefined, *parts[1::2])), len(parts))


def _empty(result: Any) -> Operation:
    def emit(code: Code, factory: Value, *_: Value) -> Any:
        store_field(code, made := new_dict(code, result), "_factory", factory)
        return made.native

    return Operation(result, emit, {0: result.factory}, _empty)


@primitive
def empty_dict(factory: Any, model: Any) -> Operation:
    """Of a class, or of the class of another dict."""
    return _empty(
        Dict(undefined, undefined, model.value if isinstance(model, Known) else model.flavour, False, factory)
    )


@rule("copy_as")
def _copy_as(mapping: Any, wanted: Any) -> Operation | None:
    def emit(code: Code, given: Value, _: Value) -> Any:
        made = _empty(own := wanted.changed(wanted.parts, False)).emit(code, code.call(_factory_of, given))
        code.call(store_all, Value(own, made), given)
        return made

    return Operation(wanted, emit) if isinstance(wanted, Dict) else None


def _factory_of(mapping: Any) -> Any:
    return mapping._factory


def check_comparable(own: Any, sought: Any) -> None:
    """For the types of a table's keys, and of what is looked for in it."""
    has_ids = [any(isinstance(it, VertexIdType) for it in types_in(side)) for side in (own, sought)]
    if has_ids == [False, True] and undefined not in types_in(own):
        raise TypingError(LOOKUP_ADVICE)


# The table


@unchecked
def _index_entries(mapping: Any, capacity: int) -> None:
    """Make the table, after room for so many entries."""
    table, mask = mapping._items + capacity * entry_bytes(mapping), 2 * capacity - 1
    mapping._table, mapping._mask = table, mask
    fill_bytes(table, 2 * capacity * _INDEX_BYTES, 0)
    for position in range(mapping._size):
        slot = spread(mark_at(mapping, position)) & mask
        while read_index(table, slot):
            slot = (slot + 1) & mask
        write_index(table, slot, position + 1)


@rarely
def rebuild(mapping: Any, count: int) -> None:
    """Drop the removed entries, and make room for twice `count`, or more while that is small."""
    size, capacity, kept = entry_bytes(mapping), 8, 0
    while capacity < count * (4 if count < 4096 else 2):
        capacity *= 2
    if capacity > 2**30:
        give_up(MemoryError, "a dict has too many keys")
    block = allocate(capacity * (size + 2 * _INDEX_BYTES))
    for position in range(mapping._size):
        if mark_at(mapping, position) != _GONE:
            copy_bytes(block + kept * size, mapping._items + position * size, size)
            kept += 1
    free(mapping._block)
    mapping._block, mapping._items, mapping._size, mapping._capacity = block, block, kept, capacity
    _index_entries(mapping, capacity)


@unchecked
def _slot(mapping: Any, key: Any, hashed: int) -> int:
    """The place in the table that holds the key, or else the free one where it would go."""
    table, mask = mapping._table, mapping._mask
    slot = spread(hashed) & mask
    while number := read_index(table, slot):
        if mark_at(mapping, number - 1) == hashed and same(key_at(mapping, number - 1), key):
            break
        slot = (slot + 1) & mask
    return slot


def position_of(mapping: Any, key: Any) -> int:
    """Of a key's entry, or -1."""
    return read_index(mapping._table, _slot(mapping, key, key_hash(key))) - 1


@unchecked
def _store(mapping: Any, key: Any, value: Any) -> None:
    hashed = key_hash(key)
    slot = _slot(mapping, key, hashed)
    if number := read_index(mapping._table, slot):
        set_item(mapping, number - 1, value)
        return
    size = mapping._size
    put(mapping, size, hashed, key, value)
    write_index(mapping._table, slot, size + 1)
    mapping._size, mapping._count = size + 1, mapping._count + 1
    if size + 1 >= mapping._capacity:
        rebuild(mapping, mapping._count)


def _take(mapping: Any, position: int) -> Any:
    value = item_at(mapping, position)
    drop(mapping, position)
    put(mapping, position, _GONE)
    mapping._count -= 1
    return value


# Methods


def _look_up(mapping: Any, key: Any) -> Any:
    if (position := position_of(mapping, key)) < 0:
        raise KeyError("the key is not in the dict")
    return item_at(mapping, position)


def _look_up_count(mapping: Any, key: Any) -> Any:
    return _get(mapping, key, 0)


def _look_up_or_make(mapping: Any, key: Any) -> Any:
    if (position := position_of(mapping, key)) >= 0:
        return item_at(mapping, position)
    if (factory := mapping._factory) is None:
        raise KeyError("the key is not in the dict")
    mapping[key] = value = factory()
    return value


def _get(mapping: Any, key: Any, default: Any = None, /) -> Any:
    position = position_of(mapping, key)
    return default if position < 0 else item_at(mapping, position)


def _has(mapping: Any, key: Any) -> bool:
    return position_of(mapping, key) >= 0


def _pop(mapping: Any, key: Any) -> Any:
    if (position := position_of(mapping, key)) < 0:
        raise KeyError("the key is not in the dict")
    return _take(mapping, position)


def _pop_or_default(mapping: Any, key: Any, default: Any = None) -> Any:
    position = position_of(mapping, key)
    return default if position < 0 else _take(mapping, position)


def _pop_last(mapping: Any) -> Any:
    while mapping._size:
        position = mapping._size - 1
        if mark_at(mapping, position) != _GONE:
            return key_at(mapping, position), _take(mapping, position)
        mapping._size, mapping._capacity = position, mapping._capacity - 1  # its slot stays taken
    raise KeyError("popitem(): dictionary is empty")


def _set_default(mapping: Any, key: Any, default: Any = None, /) -> Any:
    if (position := position_of(mapping, key)) >= 0:
        return item_at(mapping, position)
    mapping[key] = default
    return default


def _clear(mapping: Any) -> None:
    for position in range(mapping._size):
        drop(mapping, position)
    mapping._size, mapping._count = 0, 0
    rebuild(mapping, mapping._count)


def store_all(mapping: Any, other: Any) -> None:
    """As `dict.update`, whatever the class."""
    for key, value in other.items() if isinstance(other, dict) else other:
        mapping[key] = value


def _updated(mapping: Any, other: Any) -> Any:
    store_all(mapping, other)
    return mapping


def _copy(mapping: Any) -> Any:
    return _updated(empty_dict(mapping._factory, mapping), mapping)


def _merged(left: Any, right: Any) -> Any:
    if isinstance(right, defaultdict) and not isinstance(left, defaultdict):  # the subclass goes first
        return _updated(_default_dict(right._factory, left), right)  # type: ignore[attr-defined]
    return _updated(left.copy(), right)


def _dict(other: Any = (), /) -> Any:
    return _updated({}, other)


def _default_dict(factory: Any = None, other: Any = (), /) -> Any:
    return _updated(empty_dict(factory, defaultdict), other)


def _from_keys(cls: Any, keys: Any, value: Any = None, /) -> Any:
    return {key: value for key in keys}  # noqa: C420


def _are_equal(left: Any, right: Any) -> bool:
    if len(left) != len(right):
        return False
    for key, value in left.items():
        position = position_of(right, key)
        if position < 0 or not same(value, item_at(right, position)):
            return False
    return True


@rule(operator.setitem)
def _set(mapping: Any, key: Any, value: Any) -> Operation | None:
    if not isinstance(mapping, Dict) or not check_changeable(mapping):
        return None
    wider = mapping.with_parts([joined(mapping.key_type, key), joined(mapping.item, value), mapping.factory])
    return converting(calling(_store, wider, *wider.parts[:2]), wider, *wider.parts[:2])


def _reading(function: Any, mapping: Any, /, *operands: Any) -> Operation | None:
    if not isinstance(mapping, Dict):
        return None
    if operands:
        check_comparable(mapping.key_type, operands[0])
    return calling(function, mapping, *operands)


def _changing(function: Any, mapping: Any, /, *operands: Any) -> Operation | None:
    return (
        _reading(function, mapping, *operands)
        if isinstance(mapping, Dict) and check_changeable(mapping)
        else None
    )


def _unless_counter(function: Any, mapping: Any, other: Any) -> Operation | None:
    """A Counter adds where a dict replaces."""
    is_own = is_flavour(mapping, dict, defaultdict) and (function is _merged or check_changeable(mapping))
    return (
        calling(function, mapping, other)
        if is_own and (function is not _merged or isinstance(other, Dict))
        else None
    )


@rule(operator.getitem)
def _item(mapping: Any, key: Any) -> Operation | None:
    if is_flavour(mapping, defaultdict):
        if mapping.is_read_only:
            raise TypingError(
                "this defaultdict is read-only, and `[key]` may add to it: write `.get(key, default)`"
            )
        return _changing(_look_up_or_make, mapping, key)
    return _reading(_look_up_count if is_flavour(mapping, Counter) else _look_up, mapping, key)


def _equality(comparison: Any, left: Any, right: Any) -> Operation | None:
    if not isinstance(left, Dict) or not isinstance(right, Dict) or left.flavour is right.flavour is Counter:
        return None
    found = calling(_are_equal, left, right)
    return found if comparison is operator.eq else negated(found)


rule(dict)(lambda *other: calling(_dict, *other))
rule(defaultdict)(partial(calling, _default_dict))
rule(".fromkeys")(lambda cls, *given: calling(_from_keys, cls, *given) if cls == Known(dict) else None)
rule(".get")(partial(_reading, _get))
rule(".copy")(partial(_reading, _copy))
rule(operator.contains)(partial(_reading, _has))
rule(operator.delitem)(
    lambda it, key: _changing(_pop_or_default if is_flavour(it, Counter) else _pop, it, key)
)
rule(".pop")(lambda it, key, *default: _changing(_pop_or_default if default else _pop, it, key, *default))
rule(".popitem")(partial(_changing, _pop_last))
rule(".setdefault")(partial(_changing, _set_default))
rule(".clear")(partial(_changing, _clear))
rule(".update")(partial(_unless_counter, store_all))
rule(operator.ior)(partial(_unless_counter, _updated))
rule(operator.or_)(partial(_unless_counter, _merged))
for _comparison in EQUALITY:
    rule(_comparison)(partial(_equality, _comparison))


# Views and iteration


def _item_pair(mapping: Any, position: int) -> Any:
    return key_at(mapping, position), item_at(mapping, position)


_PARTS = {"keys": key_at, "values": item_at, "items": _item_pair}


def _entries(part: Any, mapping: Any, count: int, size: int, position: int, step: int) -> Any:
    while True:
        if mapping._count != count:
            raise RuntimeError("dictionary changed size during iteration")
        if mapping._size != size:
            give_up(RuntimeError, "dictionary keys changed during iteration")
        position += step
        if not 0 <= position < size:
            return
        if mark_at(mapping, position) != _GONE:
            yield part(mapping, position)


def _forwards(part: Any, mapping: Any) -> Any:
    return _entries(part, mapping, mapping._count, mapping._size, -1, 1)


def _backwards(part: Any, mapping: Any) -> Any:
    return _entries(part, mapping, mapping._count, mapping._size, mapping._size, -1)


@primitive
def dict_of(view: Any) -> Operation:
    return routed(identity, {0: view}, [Picked(0, (0,))])


def _iterate(function: Any, items: Any) -> Operation | None:
    if isinstance(items, DictView):
        return routed(partial(calling, function), {0: items}, [Fixed(_PARTS[items.purpose]), Picked(0, (0,))])
    return calling_with(function, key_at, items) if isinstance(items, Dict) else None


def _has_pair(mapping: Any, pair: Any) -> bool:
    key, value = pair
    position = position_of(mapping, key)
    return position >= 0 and same(item_at(mapping, position), value)


@rule(operator.contains)
def _in_view(view: Any, wanted: Any) -> Operation | None:
    if not isinstance(view, DictView):
        return None
    if view.purpose == "values":
        return calling(scan_for, view, wanted)
    find = partial(resolve, operator.contains if view.purpose == "keys" else _has_pair)
    return routed(find, {0: view, 1: wanted}, [Picked(0, (0,)), Picked(1)])


def _view(part: str, mapping: Any) -> Operation | None:
    return gathering(DictView(part, mapping)) if isinstance(mapping, Dict) else None


for _part in _PARTS:
    rule(f".{_part}")(partial(_view, _part))
rule("getiter", iter)(partial(_iterate, _forwards))
rule(reversed)(partial(_iterate, _backwards))
rule(len)(
    lambda it: routed(partial(resolve, len), {0: it}, [Picked(0, (0,))]) if isinstance(it, DictView) else None
)
