"""Asking what class a value is of: `type`, `isinstance`, and the patterns of `match`."""

import operator
import typing
from collections import deque
from functools import cache
from types import FunctionType, UnionType
from typing import Any

import numpy as np
from numba import types

from shoal.jit.kinds import is_named_tuple
from shoal.jit.lowering.scalars import classes_of
from shoal.jit.lowering.vertex_id import vertex_id_type
from shoal.jit.lowering.views import SequenceType, ViewType
from shoal.jit.python.routing import Fixed, Picked, routed
from shoal.jit.python.rules import Operation, calling, constant, identity, rule
from shoal.jit.python.source import own_function
from shoal.jit.python.value_types import (
    Collection,
    EnumType,
    Group,
    Known,
    Record,
    class_of_tuple,
    is_iterator,
    is_text,
)
from shoal.jit.vertex_id import VertexId

#: A pattern such as `int(x)` binds the whole subject.
_MATCH_THEMSELVES = (bool, dict, float, frozenset, int, list, set, str, tuple)
_CLASSES = {types.NoneType: type(None), types.Array: np.ndarray, types.RangeType: range, SequenceType: list}


def class_of(value: Any) -> Any:
    """None if the type does not tell."""
    if isinstance(value, Collection | Record):
        return value.flavour
    if isinstance(value, EnumType):
        return value.cls
    if isinstance(value, types.BaseTuple):
        return class_of_tuple(value)
    if len(classes := classes_of(value)) == 1:
        return classes[0]
    if is_text(value) or value == vertex_id_type:
        return str if is_text(value) else VertexId
    found = next((cls for family, cls in _CLASSES.items() if isinstance(value, family)), None)
    return found or (value.look_up("_written_class") if isinstance(value, ViewType) else None)


@rule(typing.cast)
def _cast(cls: Any, value: Any) -> Operation:
    return routed(identity, {0: cls, 1: value}, [Picked(1)])


@rule(type)
def _type(value: Any) -> Operation | None:
    """A plain tuple may be two classes of tuple that were joined."""
    return constant(cls) if (cls := class_of(value)) not in (None, tuple) else None


@rule(getattr)
def _class_attribute(value: Any, name: Any) -> Operation | None:
    return _type(value) if getattr(name, "literal_value", None) == "__class__" else None


def _is_instance_if_present(value: Any, wanted: Any) -> bool:
    return isinstance(None, wanted) if value is None else isinstance(value, wanted)


@rule(isinstance)
def _isinstance(value: Any, wanted: Any) -> Operation | None:
    choices = list(wanted) if isinstance(wanted, types.BaseTuple) else [wanted]
    if classes_of(value) or not all(isinstance(it, Known) for it in choices):
        return None
    if isinstance(value, types.Optional):
        return calling(_is_instance_if_present, value, wanted)
    cls, classes = class_of(value), tuple(it.value for it in choices)
    if cls is tuple and any(map(is_named_tuple, classes)):  # it may be two classes of tuple that were joined
        return None
    if cls is None and (is_iterator(value) or isinstance(value, ViewType | Group)):
        is_decided = all(it in (*_MATCH_THEMSELVES, deque) for it in classes)
        return constant(False) if is_decided else None
    return cls and constant(issubclass(cls, classes))


@cache
def _union(left: Any, right: Any) -> Any:
    return left | right


@rule(operator.or_)
def _either(left: Any, right: Any) -> Operation | None:
    sides = [None if it == types.none else getattr(it, "value", ...) for it in (left, right)]
    is_union = all(it is None or isinstance(it, type | UnionType) for it in sides) and any(sides)
    return constant(_union(*sides)) if is_union else None


def _is_of(classes: Any, subject: Any) -> bool:
    return isinstance(subject, classes)


def _test(*classes: type) -> Any:
    return lambda subject: routed(
        lambda *given: calling(_is_of, *given), {0: subject}, [Fixed(classes), Picked(0)]
    )


rule("match_sequence")(_test(list, tuple, deque, range))
rule("match_mapping")(_test(dict))


@cache
def _matcher(test: str, parts: tuple[str, ...]) -> FunctionType:
    """Gives the tuple of what a pattern binds, or None."""
    text = (
        f"def match(subject, pattern, *_): return ({''.join(f'{it}, ' for it in parts)}) if {test} else None"
    )
    return own_function(text, "match", globals())


@rule("match_keys")
def _match_keys(subject: Any, keys: Any) -> Operation:
    test = " and ".join([*(f"pattern[{at}] in subject" for at in range(len(keys))), "True"])
    return calling(_matcher(test, tuple(f"subject[pattern[{at}]]" for at in range(len(keys)))), subject, keys)


@rule("match_class")
def _match_class(subject: Any, cls: Any, count: Any, *names: Any) -> Operation | None:
    is_whole = issubclass(cls.value, _MATCH_THEMSELVES) and not hasattr(cls.value, "__match_args__")
    positional = [""] if is_whole else [f".{name}" for name in getattr(cls.value, "__match_args__", ())]
    if count.literal_value > len(positional):
        return None
    paths = [*positional[: count.literal_value], *(f".{name.literal_value}" for name in names)]
    test = "isinstance(subject, pattern)" + " and subject is not None" * bool(paths)
    return calling(_matcher(test, tuple(f"subject{path}" for path in paths)), subject, cls, count, *names)
