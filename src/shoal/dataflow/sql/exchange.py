"""Values that would change silently as they pass between Arrow and DuckDB. Each is kept, or is an error."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.dataflow.sql.syntax import literal
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, leaves, to_numbers

#: DuckDB's own export wraps the largest integers, pads bits, and drops the offset of a time of day.
_AS_TEXT = re.compile(r"""("[^"]*"|'[^']*')|\b(?:UHUGEINT|BIGNUM|BIT|TIME WITH TIME ZONE)(?=$|[\[,)])""")
_IN_NANOSECONDS = re.compile(r"duration\[ns\]|month_day_nano_interval")
#: Arrow counts the part of an interval below its days in 64 bits of nanoseconds.
_MOST_HOURS = (2**63 - 1) // (3600 * 10**9)


def exported(value: str, kind: Any, name: str) -> str:
    """SQL for what Arrow should be given of `value`, which is the column `name` of the DuckDB type `kind`."""
    if kind.id == "uuid":
        return f"unhex(replace(CAST({value} AS VARCHAR), '-', ''))"
    if is_too_long := _is_too_long(value, kind):
        refusal = literal(
            f"column {name!r} holds an interval of {_MOST_HOURS:,} hours or more, which Arrow cannot hold; "
            "count it in days, with normalized_interval()"
        )
        value = f"CASE WHEN {is_too_long} THEN error({refusal}) ELSE {value} END"
    plain = _AS_TEXT.sub(lambda match: match[1] or "VARCHAR", str(kind))
    return value if plain == str(kind) else f"CAST({value} AS {plain})"


def _is_too_long(value: str, kind: Any) -> str | None:
    """An SQL condition for whether any interval within the value would wrap. None if it holds none."""
    if "INTERVAL" not in str(kind) or kind.id == "enum":
        return None

    def in_list(items: str, item_kind: Any) -> str | None:
        test = _is_too_long("item", item_kind)
        return test and f"list_bool_or(list_transform({items}, lambda item: {test}))"

    if kind.id == "interval":
        return f"abs(hour({value})) >= {_MOST_HOURS}"
    match kind.id, kind.children:
        case "list" | "array", [(_, items), *_]:
            tests = [in_list(value, items)]
        case "map", [(_, keys), (_, values)]:
            tests = [in_list(f"map_keys({value})", keys), in_list(f"map_values({value})", values)]
        case "union", [_, *members]:
            tests = [
                _is_too_long(f"union_extract({value}, {literal(name)})", member) for name, member in members
            ]
        case _, fields:
            numbered = enumerate(fields, 1)
            tests = [_is_too_long(f"struct_extract_at({value}, {at})", field) for at, (_, field) in numbered]
    return " OR ".join(filter(None, tests)) or None


def check_importable(rows: pa.RecordBatch) -> None:
    """DuckDB's intervals end at the microsecond, and it drops further digits."""
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        may_lose = _IN_NANOSECONDS.search(str(column.type))
        if may_lose and any((_nanoseconds(leaf) % 1000).any() for leaf in leaves(column)):
            raise InputError(
                f"column {name!r} holds a duration with nanoseconds, which SQL would cut to microseconds; "
                f"make it a count of nanoseconds, as types={{{name!r}: 'int64'}} does for a file"
            )


def stands_for(exported: pa.DataType, given: pa.DataType) -> bool:
    """Whether DuckDB exports the first type for a duration or zoned timestamp of the second."""
    if pa.types.is_struct(given):  # it is the first, with such types in some fields
        return bool(pa.types.is_struct(exported))
    if pa.types.is_duration(given):
        return bool(exported == pa.month_day_nano_interval())
    return bool(getattr(exported, "tz", None))


def cast(column: pa.Array, wanted: pa.DataType) -> pa.Array:
    """Arrow's cast, which lacks only the one from an interval that was a duration."""
    if pa.types.is_struct(wanted) and column.type != wanted and "interval" in str(column.type):
        fields = [cast(values, field.type) for values, field in zip(column.flatten(), wanted, strict=True)]
        return pa.StructArray.from_arrays(fields, fields=list(wanted), mask=column.is_null())
    if column.type == pa.month_day_nano_interval() and pa.types.is_duration(wanted) and len(column):
        counts = from_numbers(_interval_nanoseconds(column), to_numbers(column.is_valid()))
        column = counts.view(pa.duration("ns"))
    return column.cast(wanted) if len(column) else pa.nulls(0, wanted)


def _interval_nanoseconds(intervals: pa.Array) -> np.ndarray:
    """Each interval is 32 bits of months, 32 of days, and then these."""
    return np.frombuffer(intervals.buffers()[1], np.int64, 2 * len(intervals), 16 * intervals.offset)[1::2]


def _nanoseconds(values: pa.Array) -> np.ndarray:
    if values.type == pa.duration("ns"):
        return to_numbers(values.drop_null())
    if values.type == pa.month_day_nano_interval() and len(values := values.drop_null()):
        return _interval_nanoseconds(values)
    return np.zeros(0, np.int64)
