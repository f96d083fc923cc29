"""A dict whose keys are known when compiling, so that each of its values can have its own type."""

import operator
from typing import Any

from numba.core.errors import TypingError

from shoal.jit.python.routing import Picked, by_key, routed
from shoal.jit.python.rules import Operation, constant, identity, rule
from shoal.jit.python.value_types import Known, TextLiteral
from shoal.mapreduce.compiled.native.basics import Struct


class Row(Struct):
    """Its purpose is its names. It cannot be changed."""


def unreadable() -> None:
    """It stands in a row for a cell that compiled code has no type for."""


def _is_named(row: Any, name: Any) -> bool:
    return isinstance(row, Row) and isinstance(name, TextLiteral)


@rule(operator.getitem)
def _cell(row: Any, name: Any, *others: Any) -> Operation | None:
    if not _is_named(row, name) or name.literal_value not in row.purpose:
        return None
    place = row.purpose.index(name.literal_value)
    if row.parts[place] == Known(unreadable):
        raise TypingError(f"the type of the column {name.literal_value} does not compile")
    return routed(identity, by_key((row, name, *others), {}), [Picked(0, (place,))])


@rule(".get")
def _get(row: Any, name: Any, *default: Any) -> Operation | None:
    if not _is_named(row, name) or name.literal_value in row.purpose:
        return _cell(row, name, *default) if len(default) < 2 else None
    if len(default) == 1:
        return routed(identity, by_key((row, name, *default), {}), [Picked(2)])
    return None if default else constant(None)


rule(operator.contains)(
    lambda row, name: constant(name.literal_value in row.purpose) if _is_named(row, name) else None
)
rule(len)(lambda row: constant(len(row.purpose)) if isinstance(row, Row) else None)
rule(bool)(lambda row: constant(bool(row.purpose)) if isinstance(row, Row) else None)
