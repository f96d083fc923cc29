"""A dict or a list whose keys or length are known when compiling, so that each item can have its own type.

They come from a table or a block, or are written out with items of mixed types. They cannot be changed.
"""

import operator
from functools import partial
from typing import Any

from numba import types
from numba.core.errors import TypingError

from shoal.jit.python.calls import gathering
from shoal.jit.python.inference import Unit, units
from shoal.jit.python.joining import joined
from shoal.jit.python.routing import Gathered, Picked, by_key, routed
from shoal.jit.python.rules import Operation, constant, identity, resolve, rule
from shoal.jit.python.value_types import Known, TextLiteral, tuple_type, undefined
from shoal.mapreduce.compiled.native.basics import Sealed


class UnitWithRows(Unit):
    """Other programs could not store a `FixedRow`, so they are told that the types are mixed."""


class FixedRow(Sealed):
    """Its purpose is a dict's keys, or for a list the range of its positions."""

    @property
    def is_list(self) -> bool:
        return isinstance(self.purpose, range)


def unreadable() -> None:
    """It stands in a row for a cell that compiled code has no type for."""


def _are_mixed(items: tuple[Any, ...]) -> bool:
    if not isinstance(units[-1], UnitWithRows):
        return False
    try:
        joined(undefined, *items)
    except TypingError:
        return True
    return False


@rule("build_list", first=True)
def _build_list(*items: Any) -> Operation | None:
    return gathering(FixedRow(range(len(items)), *items)) if _are_mixed(items) else None


@rule("build_map", first=True)
def _build_dict(*parts: Any) -> Operation | None:
    names = tuple(key.literal_value for key in parts[::2] if isinstance(key, TextLiteral))
    if 2 * len(set(names)) != len(parts) or not _are_mixed(parts[1::2]):
        return None
    cells = Gathered(lambda found: FixedRow(names, *found), [*map(Picked, range(1, len(parts), 2))])
    return routed(identity, by_key(parts, {}), [cells])


def _is_named(row: Any, name: Any) -> bool:
    return isinstance(row, FixedRow) and not row.is_list and isinstance(name, TextLiteral)


def _as_tuple(find: Any, row: Any, *others: Any) -> Operation | None:
    if not isinstance(row, FixedRow) or not row.is_list:
        return None
    given = by_key((row, *others), {})
    items = Gathered(tuple_type, Picked(0).parts(given))
    return routed(find, given, [items, *map(Picked, range(1, len(given)))])


rule("unpack", first=True)(partial(_as_tuple, partial(resolve, "unpack")))
rule(operator.getitem)(
    lambda row, at: (
        _as_tuple(partial(resolve, operator.getitem), row, at)
        if isinstance(at, types.IntegerLiteral)
        else None
    )
)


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
    if not _is_named(row, name) or len(default) > 1:
        return None
    if name.literal_value in row.purpose:
        return _cell(row, name, *default)
    return routed(identity, by_key((row, name, *default), {}), [Picked(2)]) if default else constant(None)


rule(operator.contains)(
    lambda row, name: constant(name.literal_value in row.purpose) if _is_named(row, name) else None
)
rule(len)(lambda row: constant(len(row.purpose)) if isinstance(row, FixedRow) else None)
rule(bool)(lambda row: constant(bool(row.purpose)) if isinstance(row, FixedRow) else None)
