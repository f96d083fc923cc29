"""The attributes of NetworkX's nodes and edges as columns."""

from collections.abc import Hashable
from types import NoneType
from typing import Any, NamedTuple

import pyarrow as pa

from shoal.errors import InputError


class Original(NamedTuple):
    """An attribute as a NetworkX graph had it, where its column has another name or other values."""

    key: Hashable
    by_row: dict[int, Any]


class Attributes(NamedTuple):
    arrays: dict[str, pa.Array]
    originals: dict[str, Original]


def column_of(values: list[Any], what: str, arrow_type: pa.DataType | None = None) -> pa.Array:
    try:
        return pa.array(values, arrow_type)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise InputError(f"{what} do not fit one column: {error}") from None


def with_attributes(ids: dict[str, pa.Array], rows: list[dict[Any, Any]], label: str) -> Attributes:
    """Each attribute becomes a column: of text if its values fit no type, with `_` if its name is taken.

    An edge that lacks the weight which others have weighs 1, as in NetworkX.
    """
    columns, keys = Attributes(dict(ids), {}), dict.fromkeys(key for row in rows for key in row)
    for key in keys:
        name, values = str(key), [row.get(key) for row in rows]
        while name in columns.arrays or (name != key and name in keys):
            name += "_"
        what = f"{label}'s {name!r} attributes"
        try:
            columns.arrays[name] = column_of(values, what)
            kinds = {*map(type, values)} - {NoneType}
            is_plain = kinds <= {bool, int, float, str} and len(kinds) < 2
        except InputError:
            if key == "weight":
                raise
            columns.arrays[name] = column_of(
                [None if value is None else str(value) for value in values], what
            )
            is_plain = False
        if name == "weight" and "source" in ids and columns.arrays[name].null_count:
            columns.arrays[name] = column_of([row.get(key, 1) for row in rows], what)
        if name != key or not is_plain:
            columns.originals[name] = Original(
                key, {at: row[key] for at, row in enumerate(rows) if key in row}
            )
    return columns
