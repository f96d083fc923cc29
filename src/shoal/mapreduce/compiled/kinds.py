"""The types of a function's arguments, found from a sample of them. Code is compiled for those types.

A record of another type goes to Python, so a poor guess costs only time.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

#: A longer tuple or row would take too long to compile.
MOST_PARTS = 64
_NUMBERS = (bool, int, float)


class ArgumentKind(NamedTuple):
    #: "none", "number", "text", "optional", "tuple", "list", "mixed list", "dict", "row" or "column".
    family: str
    #: The kinds of what it holds. A row has one for each name.
    parts: tuple["ArgumentKind", ...] = ()
    #: A number's classes, a row's names, or a column's Arrow type.
    names: tuple[str, ...] = ()


NONE, TEXT = ArgumentKind("none"), ArgumentKind("text")
#: Of a column that compiled code cannot read.
UNREADABLE = ArgumentKind("column")
_COLUMN_TYPES = {"bool", "double", "string", "large_string", "int64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32)
}


class NoKindError(Exception):
    """Compiled code has no type for these objects."""


def kind_of(sample: Sequence[Any]) -> ArgumentKind:
    """The kind of all the objects or, where they are too unlike, of those of the commonest class."""
    if not (present := [item for item in sample if item is not None]):
        return NONE if sample else ArgumentKind("number", names=("int",))
    if len(present) < len(sample):
        return ArgumentKind("optional", (kind_of(present),))
    classes = Counter(map(type, sample))
    cls = classes.most_common(1)[0][0]
    if cls in _NUMBERS:
        return ArgumentKind(
            "number", names=tuple(number.__name__ for number in _NUMBERS if number in classes)
        )
    alike: list[Any] = [item for item in sample if type(item) is cls]
    if cls is str:
        return TEXT
    if cls is list and _are_alike(parts := [part for item in alike for part in item]):
        return ArgumentKind("list", (kind_of(parts),))
    if cls in (tuple, list):
        length = Counter(map(len, alike)).most_common(1)[0][0]
        columns = _kinds_of_columns([item for item in alike if len(item) == length])
        return ArgumentKind("tuple" if cls is tuple else "mixed list", columns)
    if cls is dict:
        return _kind_of_dicts(alike)
    raise NoKindError


def _are_alike(items: list[Any]) -> bool:
    """Whether one compiled container could hold them."""
    return len({int if type(item) in _NUMBERS else type(item) for item in items if item is not None}) <= 1


def _kinds_of_columns(rows: Sequence[Sequence[Any]]) -> tuple[ArgumentKind, ...]:
    if len(rows[0]) > MOST_PARTS:
        raise NoKindError
    return tuple(map(kind_of, zip(*rows, strict=True)))


def _kind_of_dicts(sample: list[dict[Any, Any]]) -> ArgumentKind:
    """A compiled dict has values of one type. Other dicts can be rows, whose names are constants."""
    values = [value for item in sample for value in item.values()]
    if _are_alike(values):
        keys = [key for item in sample for key in item]
        return ArgumentKind("dict", (kind_of(keys or [""]), kind_of(values)))
    names = Counter(map(tuple, sample)).most_common(1)[0][0]
    if not all(type(name) is str for name in names):
        raise NoKindError
    return ArgumentKind(
        "row", _kinds_of_columns([[*it.values()] for it in sample if tuple(it) == names]), names
    )


def kind_of_rows(schema: pa.Schema) -> ArgumentKind:
    if len(schema) > MOST_PARTS:
        raise NoKindError
    types = map(str, schema.types)
    columns = tuple(
        ArgumentKind("column", names=(it,)) if it in _COLUMN_TYPES else UNREADABLE for it in types
    )
    return ArgumentKind("row", columns, tuple(schema.names))
