"""Other libraries' tables as sources, with every id kept exactly."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time
from numbers import Integral
from typing import Any

import pyarrow as pa

from shoal.dataflow.execution.streams import spool
from shoal.errors import InputError
from shoal.formats.source import MemorySource, Source

_CLASHES = [
    {"dates", "naive datetimes"},
    {"dates", "datetimes with a zone"},
    {"naive datetimes", "datetimes with a zone"},
    {"times of day with a zone"},
    {"text", "other values"},
]


def foreign_source(rows: Any) -> Source:
    return MemorySource(arrow_table(rows))


def arrow_table(rows: Any) -> pa.Table:
    try:
        table = _converted(rows)
    except pa.ArrowException as error:
        raise InputError(f"cannot read the {type(rows).__name__} as a table: {error}") from error
    names = table.column_names
    if not names:
        raise InputError("the table has no columns")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the table has two columns called {repeated[0]!r}")
    return table


def _converted(rows: Any) -> pa.Table:
    if isinstance(rows, pa.Table):
        return rows
    if isinstance(rows, pa.RecordBatch):
        return pa.Table.from_batches([rows])
    if isinstance(rows, Mapping):
        return _from_columns(rows.items())
    if _is(rows, "pandas", "DataFrame"):
        index = [(name, rows.index.get_level_values(name)) for name in rows.index.names if name is not None]
        return _from_columns([*(level for level in index if level[0] not in rows), *rows.items()])
    if _is(rows, "polars", "LazyFrame"):
        rows = rows.collect()
    if _is(rows, "polars", "DataFrame"):
        return _from_columns((column.name, column) for column in rows.get_columns())
    if _is(rows, "duckdb", "DuckDBPyRelation"):
        return _from_relation(rows)
    if not hasattr(rows, "__arrow_c_stream__"):
        hint = "; shoal.read opens files" if isinstance(rows, str) or hasattr(rows, "__fspath__") else ""
        raise InputError(
            f"expected a Table, a dict of columns or an object with __arrow_c_stream__, "
            f"not {type(rows).__name__}{hint}"
        )
    return _from_stream(pa.RecordBatchReader.from_stream(rows))


def _is(value: object, library: str, name: str) -> bool:
    """`isinstance`, without importing a library that the caller has not."""
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def _from_stream(reader: pa.RecordBatchReader) -> pa.Table:
    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from reader
        except OSError as error:
            raise InputError(f"cannot read the table: {error}") from error

    return spool(reader.schema, batches())


def _from_relation(relation: Any) -> pa.Table:
    import duckdb

    from shoal.dataflow.sql.database import query_error, relation_reader

    try:
        return _from_stream(relation_reader(relation))
    except duckdb.Error as error:
        raise query_error(error) from error


def _from_columns(columns: Iterable[tuple[Any, Any]]) -> pa.Table:
    names, arrays = [], []
    for name, values in columns:
        try:
            arrays.append(_array(values))
        except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
            raise InputError(f"cannot read column {name!r}: {error}") from error
        names.append(str(name))
    return pa.Table.from_arrays(arrays, names)


def _array(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes):
        raise TypeError("expected a sequence of values, not one string")
    if _is(values, "polars", "Series"):
        # Polars exports objects, such as UUIDs, as their addresses, and 128-bit integers in its own way.
        if str(values.dtype) not in ("Object", "Int128", "UInt128"):
            return values.to_arrow()
        values = values.to_list()
    try:
        return _exact(values, pa.array(values))
    except OverflowError:
        if not all(value is None or isinstance(value, Integral) for value in values):
            raise
        return _wide_integers([None if value is None else int(value) for value in values])


def _exact(values: Any, array: pa.Array) -> pa.Array:
    """Arrow takes its type from the first Python objects, and silently makes the others fit."""
    kind = array.type
    is_doubtful = pa.types.is_temporal(kind) or kind == pa.binary()
    if not is_doubtful or str(getattr(values, "dtype", "object")) != "object":
        return array
    # NaN and NaT differ from themselves, and stand for nulls.
    forms = {_form(value) for value in values if value is not None and (value != value) is not True}
    if clash := next((clash for clash in _CLASHES if clash <= forms), None):
        raise TypeError(f"no type holds {' and '.join(sorted(clash))}")
    if getattr(kind, "unit", None) == "us" and any(map(_has_nanoseconds, values)):
        return pa.array(
            values, pa.duration("ns") if pa.types.is_duration(kind) else pa.timestamp("ns", kind.tz)
        )
    return array


def _form(value: object) -> str:
    match value:
        case datetime():
            return "naive datetimes" if value.tzinfo is None else "datetimes with a zone"
        case time() if value.tzinfo:
            return "times of day with a zone"
    return "dates" if isinstance(value, date) else "text" if isinstance(value, str) else "other values"


def _has_nanoseconds(value: object) -> bool:
    """The Timestamp and Timedelta of pandas may."""
    return bool(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0))


def _wide_integers(values: list[int | None]) -> pa.Array:
    known = [value for value in values if value is not None]
    if min(known) >= 0 and max(known) < 2**64:
        return pa.array(values, pa.uint64())
    if max(map(abs, known)) < 10**38:
        return pa.array(values, pa.decimal128(38, 0))
    return pa.array([None if value is None else str(value) for value in values])
