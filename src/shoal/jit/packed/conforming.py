"""Storing a value, as the interpreter does it: the value is checked against its declared type, and copied."""

import copy
import operator
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from shoal.jit.overflow import checked
from shoal.jit.packed.encoding import assemble
from shoal.jit.packed.schemas import Form, Schema
from shoal.jit.scalars import EXACT_IN_FLOAT, OVERFLOW, as_int, is_integer
from shoal.jit.vertex_id import VertexId, index_of

Conformer: TypeAlias = Callable[[Any], Any]

INEXACT_FLOAT = "a float would round this integer, which is above 2**53: declare the type as int"
ARRAY_OVERFLOW = "the array holds an integer that its declared dtype cannot"
_IMMUTABLE = frozenset({type(None), bool, int, float, str, VertexId})


def mismatch(expected: object, value: Any) -> TypeError:
    return TypeError(f"expected {expected}, not the {type(value).__name__} {value!r}")


def conform_float(value: Any, *, is_assumed: bool = False) -> float:
    """A float that `is_assumed` takes no integer above 2**53, even one that it holds exactly."""
    if type(value) is float:
        return value
    if not isinstance(value, Real | np.bool_):
        raise mismatch("float", value)
    whole = as_int(value) if is_integer(value) else 0
    if abs(whole) > EXACT_IN_FLOAT and (is_assumed or float(whole) != whole):
        raise OverflowError(INEXACT_FLOAT)
    return float(value)


def _conform_int(value: Any) -> int:
    if not isinstance(value, int | np.integer | np.bool_):
        raise mismatch("int", value)
    if not -(2**63) <= (whole := int(value)) < 2**63:
        raise OverflowError(f"{OVERFLOW}: to hold {whole:#x}, declare it as object")
    return whole


def _conform_bool(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise mismatch("bool", value)
    return bool(value)


def _conform_id(value: Any) -> Any:
    index_of(value)
    return value


SCALARS: dict[type, Conformer] = {
    float: conform_float,
    int: _conform_int,
    bool: _conform_bool,
    VertexId: _conform_id,
}


def conform_array(value: Any, dtype: Any) -> np.ndarray:
    if not isinstance(value, np.ndarray) or not value.ndim:
        raise mismatch(f"Array[{dtype}]", value)
    stored = np.asarray(value).astype(dtype, order="C", casting="same_kind")
    if may_not_fit(value.dtype, stored.dtype) and value.tolist() != stored.tolist():
        raise OverflowError(ARRAY_OVERFLOW)
    return stored


def may_not_fit(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """Whether integers of one type may change when they are stored as another."""
    return given.kind in "iu" and (
        wanted.itemsize <= given.itemsize if wanted.kind == "f" else not np.can_cast(given, wanted)
    )


def declared_class(classes: tuple[type, ...], given: type) -> type:
    """The class as which a number is stored, where these classes are declared."""
    kind = np.dtype(int if issubclass(given, int) and given is not bool else given).kind
    wanted = {"b": (bool, int, float), "f": (float,)}.get(kind, (int, float))
    return next((cls for cls in wanted if cls in classes), classes[-1])


@lru_cache(maxsize=1024)
def conformer(schema: Schema) -> Conformer:
    """A function that gives a copy of a value as it would be stored, or raises TypeError."""
    if schema.is_learned:
        return _copy_tuple if schema.cls is tuple else _copy
    match schema.form:
        case Form.NUMBER if len(schema.detail) > 1:
            return lambda value: SCALARS[declared_class(schema.detail, type(value))](value)
        case Form.NUMBER | Form.ID:
            return SCALARS[schema.detail[0] if schema.detail else VertexId]
        case Form.TEXT | Form.ENUM:
            return lambda value: _conform_atom(schema, value)
        case Form.ARRAY:
            return lambda value: checked(conform_array(value, schema.item.dtype))
        case Form.OPTIONAL:
            conform = conformer(schema.item)
            return lambda value: None if value is None else conform(value)
        case Form.TUPLE:
            return _tuple_conformer(schema)
        case Form.RECORD:
            return _record_conformer(schema)
    return _dict_conformer(schema) if schema.form is Form.DICT else _items_conformer(schema)


def _copy(value: Any) -> Any:
    if type(value) in _IMMUTABLE:
        return value
    if type(value) is tuple and _IMMUTABLE.issuperset(map(type, value)):
        return value
    return copy.deepcopy(value)


def _copy_tuple(value: Any) -> Any:
    return _copy(tuple(value) if isinstance(value, list) else value)


def _conform_atom(schema: Schema, value: Any) -> Any:
    if not isinstance(value, schema.cls):
        raise mismatch(schema, value)
    return str.__str__(value) if schema.form is Form.TEXT else value


def _tuple_conformer(schema: Schema) -> Conformer:
    parts, names = list(map(conformer, schema.parts)), schema.names

    def conform(value: Any) -> Any:
        is_alike = isinstance(value, tuple) and (not names or getattr(value, "_fields", names) == names)
        if not is_alike or len(value) != len(parts):
            raise mismatch(schema, value)
        return assemble(schema, list(map(operator.call, parts, value)))

    return conform


def _record_conformer(schema: Schema) -> Conformer:
    parts = dict(zip(schema.names, map(conformer, schema.parts), strict=True))

    def conform(value: Any) -> Any:
        if not isinstance(value, schema.cls):
            raise mismatch(schema, value)
        if value.__class__ is schema.cls and len(getattr(value, "__dict__", ())) <= len(parts):
            return assemble(schema, [part(getattr(value, name)) for name, part in parts.items()])
        return copy.deepcopy(value)  # It has more than its fields, so only the interpreter can store it.

    return conform


def _items_conformer(schema: Schema) -> Conformer:
    cls, conform_item = schema.cls, conformer(schema.item)

    def conform(value: Any) -> Any:
        if not isinstance(value, Collection) or isinstance(value, str | bytes | Mapping):
            raise mismatch(schema, value)
        items = list(map(conform_item, value))
        if schema.form is Form.SET and isinstance(value, set | frozenset):
            # As in compiled code, the copy of a set has the order that `set.copy` gives.
            return cls(set(value) if all(map(operator.is_, items, value)) else items)
        return deque(items, getattr(value, "maxlen", None)) if cls is deque else cls(items)

    return conform


def _dict_conformer(schema: Schema) -> Conformer:
    conform_key, conform_item = map(conformer, schema.parts)

    def conform(value: Any) -> Any:
        if not isinstance(value, Mapping) or (
            schema.cls is defaultdict and not isinstance(value, defaultdict)
        ):
            raise mismatch(schema, value)
        items = {conform_key(key): conform_item(item) for key, item in value.items()}
        if schema.cls is Counter:
            return Counter(items)
        if getattr(type(value), "_shoal_stands_for", type(value)) is dict or not isinstance(value, dict):
            return items
        # A Counter or defaultdict stays one.
        (stored := copy.copy(value)).clear()
        for key, item in items.items():
            stored[key] = item
        return stored

    return conform
