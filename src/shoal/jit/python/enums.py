"""Enums. A member is its position in its class, and its name and value are looked up in tables."""

import enum
import operator
from functools import cache, partial
from typing import Any

from numba import types

from shoal.jit.lowering.extend import WORD
from shoal.jit.python.comparisons import same
from shoal.jit.python.heap import item_at, primitive
from shoal.jit.python.routing import Fixed, Picked, routed
from shoal.jit.python.rules import Operation, calling_with, constant, resolve, rule
from shoal.jit.python.value_types import EnumType, Known, is_mixed_enum

_position = primitive(
    lambda member: Operation(types.int64, lambda code, it: code.builder.zext(it.native, WORD))
)


def _is_enum_class(value: Any) -> bool:
    return isinstance(value, enum.EnumType) and not issubclass(value, enum.Flag)


def _from_table(table: tuple[Any, ...], member: Any, _: str) -> Any:
    return item_at(table, _position(member))


@rule(getattr)
def _attribute(member: Any, attribute: Any) -> Operation | None:
    name = getattr(attribute, "literal_value", None)
    if not isinstance(member, EnumType) or not all(
        name in ("name", "value", *vars(it)) for it in member.members
    ):
        return None
    return calling_with(_from_table, _table(member.cls, name), member, attribute)


@cache
def _table(cls: Any, name: str | None = None) -> tuple[Any, ...]:
    return tuple(getattr(member, name) if name else member for member in cls)


def _with_value(members: tuple[Any, ...], value: Any) -> Any:
    for member in members:
        if same(member.value, value) or same(member, value):
            return member
    raise ValueError("no member of the enum has this value")


def _with_name(members: dict[str, Any], _: Any, name: str) -> Any:
    return members[name]


@rule()
def _by_value(cls: Any, value: Any, /) -> Operation | None:
    is_plain = _is_enum_class(cls) and cls._missing_.__func__ is vars(enum.Enum)["_missing_"].__func__
    return calling_with(_with_value, _table(cls), value) if is_plain else None


@rule(operator.getitem)
def _by_name(cls: Any, name: Any) -> Operation | None:
    is_enum = isinstance(cls, Known) and _is_enum_class(cls.value)
    return calling_with(_with_name, dict(cls.value.__members__), cls, name) if is_enum else None


def _on_members(function: Any, cls: Any) -> Operation | None:
    is_enum = isinstance(cls, Known) and _is_enum_class(cls.value)
    return routed(partial(resolve, function), {0: cls}, [Fixed(_table(cls.value))]) if is_enum else None


def _shown(function: Any, member: Any, *form: Any) -> Operation | None:
    if not isinstance(member, EnumType) or not all(isinstance(it, types.StringLiteral) for it in form):
        return None
    texts = tuple(function(it, *(text.literal_value for text in form)) for it in member.members)
    return routed(partial(calling_with, _from_table, texts), {0: member}, [Picked(0), Fixed("")])


_function: Any
for _function in ("getiter", iter, len, reversed):
    rule(_function)(partial(_on_members, _function))
for _function in (str, repr, format):
    rule(_function)(partial(_shown, _function))
rule(bool)(
    lambda it: (
        constant(True) if isinstance(it, EnumType) and not is_mixed_enum(it) and all(it.members) else None
    )
)
