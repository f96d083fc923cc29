"""`copy.copy`, `copy.deepcopy`, and `replace`, `astuple` and `asdict` of `dataclasses`."""

import copy
import dataclasses
from collections import deque
from functools import cache, partial
from types import FunctionType
from typing import Any

from numba import types
from numba.core.errors import TypingError

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.views import SequenceType, ViewType
from shoal.jit.python import records
from shoal.jit.python.dicts import empty_dict
from shoal.jit.python.heap import primitive, relabelled
from shoal.jit.python.rules import Operation, calling, calling_with, give_up, identity, resolve, rule
from shoal.jit.python.source import own_function
from shoal.jit.python.value_types import (
    Collection,
    Container,
    Dict,
    Record,
    Set,
    class_of_tuple,
    described,
    holds,
    is_flavour,
    is_tuple,
    parts_of,
)

_OWN_WAYS = ("__copy__", "__deepcopy__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


@cache
def _replacing(kept: tuple[str, ...]) -> FunctionType:
    arguments = "".join(f"{name}=record.{name}, " for name in kept)
    text = f"def replace(record, /, **new): return type(record)({arguments}**new)"
    return own_function(text, "replace", globals())


@rule(dataclasses.replace)
def _replace(record: Any, /, **changes: Any) -> Operation | None:
    if not isinstance(record, Record) or not dataclasses.is_dataclass(record.cls):
        return None
    kept = tuple(it.name for it in dataclasses.fields(record.cls) if it.init and it.name not in changes)
    return calling(_replacing(kept), record, **changes)


@cache
def _listing(template: str, brackets: str, names: tuple[str, ...]) -> FunctionType:
    parts = "".join(f"{template.format(name)}, " for name in names)
    return own_function(f"def listed(it): return {brackets[0]}{parts}{brackets[1]}", "listed", globals())


def _list_fields(template: str, brackets: str, record: Any) -> Operation | None:
    """Only of fields that hold no container, which Python would copy and convert in turn."""
    if not isinstance(record, Record) or not dataclasses.is_dataclass(record.cls):
        return None
    if any(holds(part, Container | types.Array | ViewType) for part in record.parts):
        return None
    names = tuple(it.name for it in dataclasses.fields(record.cls))
    return calling(_listing(template, brackets, names), record)


rule(dataclasses.astuple)(partial(_list_fields, "it.{}", "()"))
rule(dataclasses.asdict)(partial(_list_fields, "{0!r}: it.{0}", "{}"))


@cache
def _copying(names: tuple[str, ...], is_deep: bool) -> FunctionType:
    lines = ["def copied(record, seen=None):", " made = records.new_record(type(record))"]
    lines += [" _note(record, seen)"] * is_deep
    for name in map(repr, names):
        part = f"records.own_attribute(record, {name})"
        lines += [f" if records.has_own(record, {name}):"]
        lines += [
            f"  records.assign_attribute(made, {name}, {f'_deeply({part}, seen)' if is_deep else part})"
        ]
    return own_function("\n".join([*lines, " return made"]), "copied", globals())


def _of_record(record: Record, *seen: Any) -> Operation | None:
    if any(isinstance(records.member_of(record.cls, name), FunctionType) for name in _OWN_WAYS):
        return None
    return calling(_copying(tuple(record.attributes), bool(seen)), record, *seen)


def _copy_if_present(value: Any) -> Any:
    return None if value is None else copy.copy(value)


@rule(copy.copy)
def _copy(value: Any) -> Operation | None:
    if isinstance(value, Record):
        return _of_record(value)
    if isinstance(value, types.Optional):
        return calling(_copy_if_present, value)
    can_change = isinstance(value, Collection | types.Array | SequenceType) and not is_tuple(value)
    return resolve(".copy", value) if can_change and not is_flavour(value, frozenset) else identity(value)


_address = primitive(
    lambda _: Operation(types.int64, lambda code, it: code.builder.ptrtoint(it.native, WORD))
)


def _note(container: Any, seen: set[int]) -> None:
    if _address(container) in seen:
        give_up(ValueError, "deepcopy() does not compile for a value that holds one container twice")
    seen.add(_address(container))


def _of_optional(value: Any, seen: set[int]) -> Any:
    return None if value is None else _deeply(value, seen)


def _of_tuple(items: Any, seen: set[int]) -> Any:
    return tuple([_deeply(item, seen) for item in items])


def _of_list(items: Any, seen: set[int]) -> Any:
    _note(items, seen)
    return [_deeply(item, seen) for item in items]


def _of_set(items: Any, seen: set[int]) -> Any:
    if not isinstance(items, frozenset):
        _note(items, seen)
    return relabelled(set(iter(items)), items)  # Python too adds them one by one, which may reorder them


def _of_dict(mapping: Any, seen: set[int]) -> Any:
    _note(mapping, seen)
    made = empty_dict(mapping._factory, mapping)
    for key, value in mapping.items():
        made[key] = _deeply(value, seen)
    return made


def _of_flat(value: Any, seen: set[int]) -> Any:
    _note(value, seen)
    return value.copy()


@cache
def _copying_parts(count: int, is_named: bool) -> FunctionType:
    parts = "".join(f"_deeply(items[{at}], seen), " for at in range(count))
    return own_function(
        f"def copied(cls, items, seen): return {'cls' * is_named}({parts})", "copied", globals()
    )


@primitive
def _deeply(value: Any, seen: Any) -> Operation | None:
    """`seen` has the containers that were met. One that is met again would have to be shared by the copy."""
    keys = parts_of(value)[:1] if isinstance(value, Set | Dict) or is_flavour(value, deque) else ()
    if holds(value, types.Array | ViewType) or any(
        holds(key, Record if isinstance(value, Set | Dict) else Container) for key in keys
    ):
        raise TypingError(f"deepcopy() of a {described(value)} does not compile: copy each of its parts")
    if not holds(value, Container):
        return identity(value)
    if isinstance(value, Record):
        return _of_record(value, seen)
    if isinstance(value, types.BaseTuple):
        cls = class_of_tuple(value)
        return calling_with(_copying_parts(len(value), cls is not tuple), cls, value, seen)
    by_flavour: dict[Any, Any] = {
        list: _of_list,
        tuple: _of_tuple,
        deque: _of_flat,
        set: _of_set,
        frozenset: _of_set,
    }
    function = _of_dict if isinstance(value, Dict) else by_flavour.get(getattr(value, "flavour", None))
    function = _of_optional if isinstance(value, types.Optional) else function
    return calling(function, value, seen) if function else None


def _deep_copy(value: Any) -> Any:
    return _deeply(value, set())


def _deep_copy_of_view(items: Any) -> Any:
    return _deep_copy(list(items))


@rule(copy.deepcopy)
def _deep_copy_rule(value: Any) -> Operation:
    if isinstance(value, types.Array):
        return resolve(".copy", value)
    return calling(_deep_copy_of_view if isinstance(value, SequenceType) else _deep_copy, value)
