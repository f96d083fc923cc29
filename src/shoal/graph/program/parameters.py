"""Translates vertex ids between the user's own and the opaque ones that programs see."""

import copy
import dataclasses
import sys
import typing
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Mapping
from datetime import date, timedelta
from numbers import Real
from types import UnionType
from typing import Any

import numpy as np

from shoal.errors import InputError, ProgramError
from shoal.formats.arrow.arrays import read_only
from shoal.graph.ids.dictionary import IdDictionary
from shoal.jit.overflow import CheckedArray, checked
from shoal.jit.packed.schemas import field_names, is_named_tuple
from shoal.jit.plain_ids import LOOKUP_ADVICE
from shoal.jit.scalars import as_int, is_integer
from shoal.jit.times import Microseconds
from shoal.jit.vertex_id import NO_VERTEX, VertexId, index_of, to_vertex_id


class _IdList(list[Any]):
    #: Gives the compiler a type, should the list be empty.
    example = NO_VERTEX
    _shoal_stands_for = list


class _PlainSet(set[Any]):
    """A field's set that holds no VertexId. Operators between sets ask for no hash, so they check here."""

    _shoal_stands_for = set


def _refusing_ids(name: str) -> Any:
    def operate(self: _PlainSet, other: Any) -> Any:
        if isinstance(other, set | frozenset) and any(isinstance(item, VertexId) for item in other):
            raise TypeError(LOOKUP_ADVICE)
        return getattr(set, name)(self, other)

    return operate


for _name in ("and", "rand", "sub", "rsub", "xor", "rxor", "or", "ror", "le", "lt", "ge", "gt"):
    setattr(_PlainSet, f"__{_name}__", _refusing_ids(f"__{_name}__"))


def bound_to(program: Any, ids: IdDictionary) -> Any:
    """A copy of the program with read-only fields, whose VertexIds name this graph's vertices."""
    return with_fields(program, id_fields(program, ids))


def id_fields(program: Any, ids: IdDictionary) -> dict[str, Any]:
    """The fields that hold vertex ids, as programs see them."""
    return {
        name: _inward(getattr(program, name), annotation, ids, name)
        for name, annotation in _annotations(type(program)).items()
        if hasattr(program, name) and _holds_ids(annotation)
    }


def names_vertices(program: Any) -> bool:
    return any(map(_holds_ids, _annotations(type(program)).values()))


def with_fields(program: Any, translated: dict[str, Any]) -> Any:
    """`bound_to`, given the `id_fields`."""
    bound, cls = copy.copy(program), type(program)
    for name, annotation in _annotations(cls).items():
        if hasattr(program, name):
            value = translated[name] if name in translated else _plain(getattr(program, name), annotation)
            object.__setattr__(bound, name, value)
    fields = (
        {field.name for field in dataclasses.fields(program)} if dataclasses.is_dataclass(program) else set()
    )

    def set_unless_field(self: Any, name: str, value: Any) -> None:
        if name in fields:
            raise AttributeError(
                f"the field {name!r} is read-only: pass changing values through an aggregator"
            )
        super(guarded, self).__setattr__(name, value)

    members = {"__slots__": (), "__setattr__": set_unless_field, "_shoal_guards": cls}
    guarded: Any = type(cls.__name__, (cls,), members)
    object.__setattr__(bound, "__class__", guarded)
    return bound


def _annotations(cls: type) -> dict[str, Any]:
    """Resolved one at a time, since most do not matter and may name types that exist only for a checker."""
    found = {}
    for base in reversed(cls.__mro__):
        for name, annotation in getattr(base, "__annotations__", {}).items():
            try:
                scope = getattr(sys.modules.get(base.__module__), "__dict__", {})
                found[name] = eval(annotation, scope) if isinstance(annotation, str) else annotation
            except (NameError, AttributeError) as error:
                if "VertexId" in annotation:
                    raise ProgramError(f"the type of {cls.__name__}.{name} cannot be read: {error}") from None
    return {name: hint for name, hint in found.items() if typing.get_origin(hint) is not typing.ClassVar}


def _holds_ids(annotation: Any, enclosing: tuple[Any, ...] = ()) -> bool:
    is_record = is_named_tuple(annotation) or dataclasses.is_dataclass(annotation)
    parts = _annotations(annotation).values() if is_record else typing.get_args(annotation)
    inner = (part for part in parts if part not in enclosing)
    return annotation is VertexId or any(_holds_ids(part, (*enclosing, annotation)) for part in inner)


def _plain(value: Any, annotation: Any) -> Any:
    if (
        annotation is float
        and isinstance(value, Real)
        and (not is_integer(value) or float(value) == as_int(value))
    ):
        return float(value)
    if isinstance(value, date | timedelta):
        return Microseconds(value)
    if type(value) is set and value:
        return _PlainSet(
            iter(value)
        )  # Item by item, as compiled code builds it, so that the tables are alike.
    return checked(read_only(value)) if isinstance(value, np.ndarray) else value


def _inward(value: Any, annotation: Any, ids: IdDictionary, name: str) -> Any:
    if annotation is VertexId:
        return NO_VERTEX if value is None or value is NO_VERTEX else to_vertex_id(ids.index(value, name))
    if not _holds_ids(annotation):
        return _plain(value, annotation)
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, UnionType):
        return None if value is None else _inward(value, next(filter(_holds_ids, parts)), ids, name)
    if dataclasses.is_dataclass(annotation):
        record = copy.copy(value)
        for part, hint in _annotations(type(value)).items():
            if _holds_ids(hint):
                object.__setattr__(record, part, _inward(getattr(value, part), hint, ids, name))
        return record
    if not isinstance(value, Collection) or isinstance(value, str | bytes):
        raise InputError(f"{name} must be a collection that holds vertex ids, not {value!r}")
    if is_named_tuple(annotation):
        pairs = zip(value, _annotations(annotation).values(), strict=True)
        return annotation(*(_inward(item, part, ids, name) for item, part in pairs))
    if isinstance(value, Mapping):
        hint = parts[1] if len(parts) > 1 else None  # A Counter names only its keys.
        inward = {
            _inward(key, parts[0], ids, name): _inward(item, hint, ids, name) for key, item in value.items()
        }
        if isinstance(value, defaultdict):
            return defaultdict(value.default_factory, inward)
        return Counter(inward) if isinstance(value, Counter) else inward
    if origin is tuple and ... not in parts:
        return tuple(_inward(item, part, ids, name) for item, part in zip(value, parts, strict=True))
    items = _IdList(_inward(item, parts[0], ids, name) for item in value)
    return origin(items) if origin in (set, frozenset) else items


def outward(value: Any, ids: IdDictionary) -> Any:
    """A program's value with the user's ids in it, and sets as sorted lists."""
    if isinstance(value, VertexId):
        return None if value == NO_VERTEX else ids[index_of(value)]
    if isinstance(value, set | frozenset):
        return outward(sorted(value), ids)
    if is_named_tuple(type(value)):
        return type(value)(*outward(list(value), ids))
    if isinstance(value, list | tuple | deque):
        return type(value)(outward(item, ids) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = copy.copy(value)
        for name in field_names(value):
            object.__setattr__(value, name, outward(getattr(value, name), ids))
    if isinstance(value, dict):
        return {outward(key, ids): outward(item, ids) for key, item in value.items()}
    return value.view(np.ndarray) if isinstance(value, CheckedArray) else value
