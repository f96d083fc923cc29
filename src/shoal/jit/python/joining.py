"""How types grow: the type of a constant, and the least type that holds the values of two others."""

import enum
import sys
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from datetime import date, timedelta
from types import CodeType, GenericAlias, ModuleType, UnionType
from typing import Any

import numpy as np
from numba import typeof, types
from numba.core.dispatcher import Dispatcher
from numba.core.errors import TypingError

from shoal.jit.lowering.scalars import classes_of, scalar_type
from shoal.jit.python.value_types import (
    COLLECTIONS,
    NO_ITEMS,
    UNSETTLED,
    Choice,
    Collection,
    Compound,
    Container,
    Dict,
    EnumType,
    Known,
    List,
    Record,
    Shared,
    TextLiteral,
    UnsettledArray,
    class_of_tuple,
    described,
    functions_in,
    holds,
    is_flavour,
    is_plain_enum,
    is_tuple,
    parts_of,
    required,
    tuple_type,
    undefined,
    with_parts,
    without_enums,
)
from shoal.jit.scalars import NUMPY_CLASSES
from shoal.jit.user_code import Endless, Undefined, attributes_in, is_record_class
from shoal.jit.vertex_id import VertexId

TIME_ADVICE = (
    "a program sees times and durations as integer microseconds. Put a constant in a field, and work out "
    "parts such as the hour in a column"
)
#: A longer constant tuple is kept as one of any length, since each item of a fixed one is a register.
_LONGEST_FIXED = 64
_NAMED_THINGS = (
    ModuleType,
    CodeType,
    GenericAlias,
    UnionType,
    np.dtype,
    np.iinfo,
    np.finfo,
    type(sys.float_info),
    type(NotImplemented),
)
#: Gains `tuple` when a NamedTuple is joined with another tuple, and `Enum` when a member is with a value.
#: What class such a value has is then no longer known.
blurred: ContextVar[set[type]] = ContextVar("blurred")
#: Each gives the type of some further class of constants, or None.
constant_typers: list[Callable[[Any], Any]] = []


def constant_type(value: Any) -> Any:
    cls = type(value)
    if cls in (bool, slice) or (cls is int and -(2**63) <= value < 2**64):
        return types.literal(value)
    if cls is str:
        return TextLiteral(value)
    if cls in NUMPY_CLASSES:
        return scalar_type([cls])
    if is_plain_enum(value):
        return EnumType(cls)
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise TypingError(f"the integer {value} needs more than 64 bits: use a float, or `math.inf`")
        return types.literal(int(value))
    if cls is Undefined:
        raise TypingError(f"{value.name} is not defined")
    if (cls is tuple and len(value) <= _LONGEST_FIXED) or (
        isinstance(value, tuple) and hasattr(cls, "_fields")
    ):
        return tuple_type([constant_type(item) for item in value], cls)
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.type in NUMPY_CLASSES:
        return typeof(value).copy(readonly=True)
    if value is None or value is ... or cls is float or isinstance(value, VertexId | Dispatcher):
        return typeof(value)
    if cls is range:
        return types.range_state64_type
    if cls in COLLECTIONS:
        return _collection_type(value)
    if found := next(filter(None, (typer(value) for typer in constant_typers)), None):
        return found
    if is_record_class(cls):
        return Record(cls, {name: constant_type(it) for name, it in attributes_in(value).items()}, True)
    is_marker = cls is object or cls.__module__ == "dataclasses"
    if isinstance(value, _NAMED_THINGS) or callable(value) or is_marker:
        return Known(value)
    if isinstance(value, enum.Flag):
        raise TypingError("a Flag does not compile: use an IntFlag")
    if isinstance(value, date | timedelta):
        raise TypingError(f"a global {cls.__name__} does not compile: {TIME_ADVICE}")
    if cls is Endless:
        raise TypingError("a value that holds itself does not compile: refer to its parts by number")
    raise TypingError(f"a {cls.__name__} from outside the function does not compile")


def _common_type(values: Any) -> Any:
    samples = {cls if (cls := type(it)) in (float, str) else id(it): it for it in values}
    return joined(undefined, *{types.unliteral(constant_type(it)): None for it in samples.values()})


def _collection_type(value: Any) -> Any:
    cls = type(value)
    if not isinstance(value, dict):
        return COLLECTIONS[cls](_common_type(value), cls, True)
    factory = constant_type(value.default_factory) if isinstance(value, defaultdict) else types.none
    return Dict(_common_type(value), _common_type(value.values()), cls, True, factory)


def joined(first: Any, *others: Any) -> Any:
    for other in others:
        first = _joined(first, other)
    return first


def _joined(first: Any, second: Any) -> Any:
    if first is second or second is undefined:
        return first
    if first is undefined:
        return second
    first, second = types.unliteral(first), types.unliteral(second)
    if first == second:
        return first
    if is_tuple(first) and is_tuple(second) and class_of_tuple(first) is not class_of_tuple(second):
        blurred.get(set()).add(tuple)
    if classes_of(first) and classes_of(second):
        return scalar_type(classes_of(first) + classes_of(second))
    match first, second:
        case (types.NoneType(), other) | (other, types.NoneType()):
            return types.Optional(required(other))
        case (types.Optional(), _) | (_, types.Optional()):
            return types.Optional(_joined(required(first), required(second)))
        case (Known() as known, other) | (other, Known() as known) if known.value is NO_ITEMS:
            return other if isinstance(other, Collection) else _joined(other, types.Tuple(()))
        case _ if functions_in(first) and functions_in(second):
            functions = {*functions_in(first), *functions_in(second)}
            return Choice(tuple(sorted(functions, key=lambda it: (it.__qualname__, id(it)))), types.int64)
        case types.BaseTuple(), types.BaseTuple() if len(first) == len(second):
            cls = class_of_tuple(first) if class_of_tuple(first) is class_of_tuple(second) else tuple
            return tuple_type(map(_joined, first, second), cls)
        case _ if is_tuple(first) and is_tuple(second):
            return List(joined(undefined, *parts_of(first), *parts_of(second)), tuple)
        case (Shared() as one, other) | (other, Shared() as one):
            return Shared(_joined(one.iterator, getattr(other, "iterator", other)))
        case Record(), Record() if first.cls is second.cls:
            both = first.attributes | second.attributes
            attributes = {
                name: _joined(first.attributes.get(name, undefined), it) for name, it in both.items()
            }
            return Record(first.cls, attributes, first.is_read_only or second.is_read_only)
        case Compound(), Compound() if first.family == second.family:
            parts = [*map(_joined, first.parts, second.parts)]
            is_fixed = isinstance(second, Container) and second.is_read_only
            return (second if is_fixed else first).with_parts(parts)
        case types.SliceType(), types.SliceType():
            return types.slice3_type
        case types.Array(), types.Array() if (first.dtype, first.ndim) == (second.dtype, second.ndim):
            return _joined_arrays(first, second)
        case _ if any(issubclass(getattr(it, "cls", object), enum.ReprEnum) for it in (first, second)):
            blurred.get(set()).add(enum.Enum)
            return _joined(without_enums(first), without_enums(second))
    raise TypingError(
        f"one variable or container cannot hold both {described(first)} and {described(second)}: "
        "give them one type, or keep them apart"
    )


def _joined_arrays(first: Any, second: Any) -> Any:
    if unsettled := [it for it in (first, second) if isinstance(it, UnsettledArray)]:
        if first.layout == second.layout and first.mutable and second.mutable:
            return unsettled[0]
        raise TypingError(UNSETTLED)
    layout = first.layout if first.layout == second.layout else "A"
    return first.copy(layout=layout, readonly=not (first.mutable and second.mutable))


def demanded(own: Any, wide: Any) -> Any:
    """`own`, with its containers grown to those of `wide`, as they must be to be shared with such a value."""
    if own is wide or not holds(own, Container):
        return own
    wide = wide.iterator if isinstance(wide := required(wide), Shared) else wide
    if isinstance(own, types.Optional | Shared):
        return with_parts(own, [demanded(parts_of(own)[0], wide)])
    if isinstance(own, types.BaseTuple) and is_flavour(wide, tuple):
        return with_parts(own, [demanded(part, wide.item) for part in own])
    if isinstance(own, types.BaseTuple):
        is_alike = isinstance(wide, types.BaseTuple) and len(wide) == len(own)
        return with_parts(own, map(demanded, own, wide)) if is_alike else own
    if getattr(wide, "family", None) != own.family:
        return own
    if not isinstance(own, Container):
        return own.with_parts([*map(demanded, own.parts, wide.parts)])
    both = _joined(own, wide)
    return both.changed(both.parts, own.is_read_only)
