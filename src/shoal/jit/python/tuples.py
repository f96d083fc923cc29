"""Tuples of a fixed length, and NamedTuples. Each field keeps the type of what it was given."""

import inspect
import operator
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError

from shoal.jit.kinds import is_named_tuple
from shoal.jit.python.calls import gathering
from shoal.jit.python.routing import Fixed, Gathered, Picked, as_given, by_key, routed
from shoal.jit.python.rules import Operation, calling, constant, identity, procedure, rule
from shoal.jit.python.value_types import SplitParts, class_of_tuple, is_flavour, tuple_type, undefined


@rule("build_tuple")
def _build(*items: Any) -> Operation:
    return gathering(tuple_type(items))


def _tuple_of(sources: list[Any], *operands: Any) -> Operation:
    return routed(identity, by_key(operands, {}), [Gathered(tuple_type, sources)])


def _parts(position: int, items: Any) -> list[Picked]:
    return [Picked(position, (at,)) for at in range(len(items))]


def _raising(error: type, message: str) -> Operation:
    return procedure(lambda code, *_: code.raise_if(cgutils.true_bit, error, message))._replace(
        result=undefined
    )


@rule()
def _construct(cls: Any, /, *items: Any, **named: Any) -> Operation | None:
    if not is_named_tuple(cls):
        return None
    positional, keywords = as_given(given := by_key(items, named))
    try:
        bound = inspect.signature(cls).bind(*positional, **keywords).arguments
    except TypeError as error:
        raise TypingError(f"{cls.__name__}(): {error}") from None
    sources = [bound[name] if name in bound else Fixed(cls._field_defaults[name]) for name in cls._fields]
    return routed(identity, given, [Gathered(partial(tuple_type, cls=cls), sources)])


def is_inherited(cls: type, name: str) -> bool:
    """Whether a NamedTuple's method is the one that Python wrote for it."""
    return getattr(cls, name).__module__ == "collections"


@rule("._replace")
def _replace(record: Any, /, **named: Any) -> Operation | None:
    if not isinstance(record, types.BaseNamedTuple) or not set(named) <= set(record.fields):
        return None
    sources = [Picked(name) if name in named else Picked(0, (at,)) for at, name in enumerate(record.fields)]
    make = partial(tuple_type, cls=class_of_tuple(record))
    return routed(identity, by_key([record], named), [Gathered(make, sources)])


def picked(items: Any, place: int | slice) -> Operation:
    """`items[place]`, for a place that is known when compiling."""
    if isinstance(place, slice):
        return _tuple_of(_parts(0, items)[place], items)
    if not -len(items) <= place < len(items):
        return _raising(IndexError, "tuple index out of range")
    return routed(identity, {0: items}, [_parts(0, items)[place]])


@rule(operator.getitem)
def _item(items: Any, place: Any) -> Operation | None:
    is_known = isinstance(place, types.Literal) and isinstance(place.literal_value, int | slice)
    return picked(items, place.literal_value) if isinstance(items, types.BaseTuple) and is_known else None


@rule(operator.add)
def _join(left: Any, right: Any) -> Operation | None:
    are_fixed = isinstance(left, types.BaseTuple) and isinstance(right, types.BaseTuple)
    return _tuple_of(_parts(0, left) + _parts(1, right), left, right) if are_fixed else None


def _sum_of_tuples(*parts: Any) -> Any:
    return sum(parts, ())


@rule("join_tuples")
def _join_all(*parts: Any) -> Operation:
    if all(isinstance(part, types.BaseTuple) for part in parts):
        return _tuple_of([it for at, part in enumerate(parts) for it in _parts(at, part)], *parts)
    return calling(_sum_of_tuples, *parts)


@rule(tuple)
def _plain(items: Any = None, /) -> Operation | None:
    if isinstance(items, types.BaseTuple):
        return picked(items, slice(None))
    return constant(()) if items is None else identity(items) if is_flavour(items, tuple) else None


def _counted(items: Any, count: int, is_starred: bool) -> Any:
    if len(items) < count or (len(items) > count and not is_starred):
        raise ValueError("the wrong number of values to unpack")
    return items


def _listed_and_counted(items: Any, count: int, is_starred: bool) -> Any:
    listed = []
    for item in items:
        listed.append(item)
        if len(listed) > count and not is_starred:  # it may be endless
            break
    return _counted(listed, count, is_starred)


@rule("unpack")
def _unpack(items: Any, count: Any, is_starred: Any) -> Operation | None:
    """Gives a sequence of the right length, from which the items are then picked."""
    if isinstance(items, types.BaseTuple):
        fits = (
            len(items) >= count.literal_value
            if is_starred.literal_value
            else len(items) == count.literal_value
        )
        return identity(items) if fits else _raising(ValueError, "the wrong number of values to unpack")
    if isinstance(items, types.Optional):
        return None
    is_sequence = is_flavour(items, list, tuple) or isinstance(items, types.Array | SplitParts)
    return calling(_counted if is_sequence else _listed_and_counted, items, count, is_starred)
