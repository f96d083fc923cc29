"""The Arrow type that holds some Python values exactly, and those values again from Arrow.

Tasks find the shapes of their own values, and the driver joins them. The outcome does not depend on how
the values were shared out. A tuple becomes a struct with the fields `_1`, `_2`..., which is read as a tuple.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, time, timedelta
from functools import reduce
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

#: Longer tuples become lists, and dicts with more keys become maps.
MOST_FIELDS = 64
_EXACT_FLOATS = 2**53
_PLAIN = {str: pa.string(), bytes: pa.binary(), bool: pa.bool_(), np.bool_: pa.bool_()}


class Shape(NamedTuple):
    #: null, number, plain, tuple, list, record, map, or unfit if no type holds the values.
    kind: str
    #: For a number, its least and greatest integer and whether there are floats. For a plain value, its
    #: type. For a tuple or a record, its names. For what is unfit, the reason.
    detail: Any = None
    parts: tuple["Shape", ...] = ()


NULL = Shape("null")
_NAMES = {"number": "numbers", "tuple": "tuples", "list": "lists", "record": "dicts", "map": "dicts"}


class UnfitError(Exception):
    """No Arrow type holds the values."""


def shape_of(values: Collection[Any]) -> Shape:
    try:
        return _shape(values)
    except RecursionError:
        return Shape("unfit", "objects that contain themselves, or are nested too deeply")


def _shape(values: Collection[Any]) -> Shape:
    kinds = set(map(type, values))
    if len(kinds) == 1:
        return _shape_of_kind(kinds.pop(), values)
    return joined_all(
        [_shape_of_kind(kind, [value for value in values if type(value) is kind]) for kind in kinds]
    )


def _shape_of_kind(kind: type, values: Collection[Any]) -> Shape:
    if kind is NoneType:
        return NULL
    if plain := next((arrow for python, arrow in _PLAIN.items() if issubclass(kind, python)), None):
        return Shape("plain", plain)
    if issubclass(kind, int | np.integer):
        return Shape("number", (int(min(values)), int(max(values)), False))
    if issubclass(kind, float | np.floating):
        return Shape("number", (0, 0, True))
    if (
        issubclass(kind, tuple)
        and len(lengths := set(map(len, values))) == 1
        and 0 < min(lengths) <= MOST_FIELDS
    ):
        names = getattr(kind, "_fields", None) or positions(min(lengths))
        return Shape("tuple", names, tuple(map(_shape, zip(*values, strict=True))))
    if issubclass(kind, tuple | list | set | frozenset | np.ndarray):
        return Shape("list", parts=(_shape(list(chain.from_iterable(_distinct(values)))),))
    if issubclass(kind, dict):
        return _shape_of_dicts(kind, values)
    if issubclass(kind, datetime | timedelta) and all(value == value for value in values):  # unlike NaT
        # Arrow would take the first value's zone for all, and cut pandas's nanoseconds.
        unit = (
            "ns"
            if any(getattr(value, "nanosecond", getattr(value, "nanoseconds", 0)) for value in values)
            else "us"
        )
        if issubclass(kind, timedelta):
            return Shape("plain", pa.duration(unit))
        samples = {id(value.tzinfo): value for value in values}.values()
        return joined_all(
            [Shape("plain", pa.timestamp(unit, pa.scalar(sample).type.tz)) for sample in samples]
        )
    if issubclass(kind, datetime) or (issubclass(kind, time) and any(value.tzinfo for value in values)):
        return Shape("unfit", "NaT, or times of day with a zone")
    try:
        return Shape("plain", pa.array(values).type)
    except (pa.ArrowException, TypeError, ValueError):
        return Shape("unfit", f"objects of the class {kind.__name__}")


def _shape_of_dicts(kind: type, values: Collection[dict[Any, Any]]) -> Shape:
    names = dict.fromkeys(chain.from_iterable(values))
    # A Counter or a defaultdict is a lookup, where a plain dict may be a row.
    if kind is not dict or len(names) > MOST_FIELDS or not all(type(name) is str for name in names):
        items = list(chain.from_iterable(value.values() for value in _distinct(values)))
        return Shape("map", parts=(_shape(list(chain.from_iterable(values))), _shape(items)))
    return Shape(
        "record", tuple(names), tuple(_shape([value.get(name) for value in values]) for name in names)
    )


def _distinct(values: Collection[Any]) -> Collection[Any]:
    """Without this, containers that hold each other would multiply at each level."""
    return dict(zip(map(id, values), values, strict=True)).values()


def positions(count: int) -> tuple[str, ...]:
    return tuple(f"_{at + 1}" for at in range(count))


def joined_all(shapes: Sequence[Shape]) -> Shape:
    return reduce(joined, shapes, NULL)


def joined(one: Shape, other: Shape) -> Shape:
    kinds = {one.kind, other.kind}
    if one == other or one.kind == "unfit" or other == NULL:
        return one
    if other.kind == "unfit" or one == NULL:
        return other
    if kinds == {"number"}:
        lows, highs, floats = zip(one.detail, other.detail, strict=True)
        return Shape("number", (min(lows), max(highs), any(floats)))
    if kinds == {"plain"} and pa.types.is_decimal(one.detail) and pa.types.is_decimal(other.detail):
        schemas = [pa.schema({"": shape.detail}) for shape in (one, other)]
        return Shape("plain", pa.unify_schemas(schemas, promote_options="permissive").field(0).type)
    if kinds == {"plain"} and (finer := _common_time_type(one.detail, other.detail)):
        return Shape("plain", finer)
    if kinds == {"tuple"} and one.detail == other.detail:
        return one._replace(parts=tuple(map(joined, one.parts, other.parts)))
    if kinds <= {"tuple", "list"}:
        return Shape("list", parts=(joined_all([*one.parts, *other.parts]),))
    if kinds == {"record"} and len({*one.detail, *other.detail}) <= MOST_FIELDS:
        fields = defaultdict(list)
        for name, part in zip((*one.detail, *other.detail), (*one.parts, *other.parts), strict=True):
            fields[name].append(part)
        return Shape("record", tuple(fields), tuple(map(joined_all, fields.values())))
    if kinds <= {"record", "map"}:
        return Shape("map", parts=tuple(map(joined, _as_map(one), _as_map(other))))
    names = sorted(_NAMES.get(shape.kind) or f"values of the type {shape.detail}" for shape in (one, other))
    return Shape("unfit", f"both {' and '.join(names)}")


def _common_time_type(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    if one.id != other.id or not (pa.types.is_timestamp(one) or pa.types.is_duration(one)):
        return None
    unit = max(one.unit, other.unit, key=["s", "ms", "us", "ns"].index)
    if pa.types.is_duration(one):
        return pa.duration(unit)
    if (one.tz is None) != (other.tz is None):
        return None
    return pa.timestamp(unit, one.tz if one.tz == other.tz else "UTC")


def _as_map(shape: Shape) -> tuple[Shape, ...]:
    if shape.kind == "map":
        return shape.parts
    return Shape("plain", pa.string()) if shape.parts else NULL, joined_all(shape.parts)


def arrow_type(shape: Shape) -> pa.DataType:
    parts = list(map(arrow_type, shape.parts))
    match shape.kind:
        case "null":
            return pa.null()
        case "number":
            return _number_type(*shape.detail)
        case "plain":
            return shape.detail
        case "list":
            return pa.list_(parts[0])
        case "tuple" | "record" if parts:
            return pa.struct(zip(shape.detail, parts, strict=True))
        case "map" | "record":
            key, item = parts or (pa.null(), pa.null())
            return pa.map_(pa.string() if key == pa.null() else key, item)
    raise UnfitError(shape.detail)


def _number_type(low: int, high: int, has_floats: bool) -> pa.DataType:
    largest = max(-low, high)
    if has_floats and largest > _EXACT_FLOATS:
        raise UnfitError("floats beside integers that a float cannot hold")
    if has_floats:
        return pa.float64()
    if low >= -(2**63) and high < 2**63:
        return pa.int64()
    if largest >= 10**38:
        raise UnfitError("integers of more than 38 digits")
    return pa.uint64() if low >= 0 and high < 2**64 else pa.decimal128(38, 0)


def python_values(column: pa.Array) -> list[Any]:
    values = column.to_pylist()
    restore = _restorer(column.type)
    return list(map(restore, values)) if restore else values


def _restorer(kind: pa.DataType) -> Callable[[Any], Any] | None:
    """What makes tuples and dicts again of Arrow's Python values; None where they are right as they come."""

    def inner(field: pa.Field) -> Callable[[Any], Any]:
        return _restorer(field.type) or (lambda value: value)

    def unless_null(restore: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda value: None if value is None else restore(value)

    if pa.types.is_map(kind):
        key, item = inner(kind.key_field), inner(kind.item_field)
        return unless_null(lambda pairs: {key(name): item(value) for name, value in pairs})
    fields = [kind.field(at) for at in range(kind.num_fields)]
    is_tuple = pa.types.is_struct(kind) and tuple(field.name for field in fields) == positions(len(fields))
    if not is_tuple and not any(_restorer(field.type) for field in fields):
        return None
    steps = {field.name: inner(field) for field in fields}
    if is_tuple:
        return unless_null(lambda row: tuple([step(row[name]) for name, step in steps.items()]))
    if pa.types.is_struct(kind):
        return unless_null(lambda row: {name: step(row[name]) for name, step in steps.items()})
    return unless_null(lambda items: list(map(inner(fields[0]), items)))
