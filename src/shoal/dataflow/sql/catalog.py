"""One small DuckDB database a process, for the work that needs no scan: parsing, typing and routing."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shoal.dataflow.sql.database import SAFE_SETTINGS, hide_progress, query_error, relation_reader
from shoal.dataflow.sql.exchange import check_importable
from shoal.dataflow.sql.syntax import literal, quoted
from shoal.errors import InputError
from shoal.formats.arrow.arrays import whole
from shoal.runtime.lazy import LazyModule

if TYPE_CHECKING:
    import duckdb
else:
    duckdb = LazyModule("duckdb")

Tree = dict[str, Any]

# By process: a forked child must neither use its parent's database nor close it.
_databases: dict[int, duckdb.DuckDBPyConnection] = {}
_opening = threading.Lock()
os.register_at_fork(after_in_child=_opening._at_fork_reinit)  # type: ignore[attr-defined]


@contextmanager
def _cursor() -> Iterator[duckdb.DuckDBPyConnection]:
    with _opening:
        if os.getpid() not in _databases:
            settings = {"threads": 1, "async_threads": 0, "enable_external_file_cache": False}
            _databases[os.getpid()] = duckdb.connect(config={**SAFE_SETTINGS, **settings})
        cursor = _databases[os.getpid()].cursor()
    try:
        yield cursor
    except duckdb.Error as error:
        raise query_error(error) from error
    finally:
        cursor.close()


def stand_in(types: Mapping[str, str]) -> str:
    """A relation with these columns and no rows."""
    items = ", ".join(f"CAST(NULL AS {kind}) AS {quoted(name)}" for name, kind in types.items())
    return f"(SELECT {items} WHERE false)"


def describe(sql: str) -> list[tuple[str, str]]:
    """The name and DuckDB type of each column of a query, which is not run."""
    with _cursor() as cursor:
        relation = cursor.sql(sql)
        return list(zip(relation.columns, map(str, relation.types), strict=True))


@lru_cache(1024)
def selected_type(kind: str) -> str:
    """The type that `describe` gives to a column that a query passes on unchanged."""
    return describe(f"SELECT value FROM {stand_in({'value': kind})}")[0][1]


def exported_schema(sql: str) -> pa.Schema:
    with _cursor() as cursor:
        return relation_reader(cursor.sql(f"FROM ({sql}) LIMIT 0")).read_all().schema


def imported_types(schema: pa.Schema) -> dict[str, str]:
    return {field.name: _imported(field.type, tuple((field.metadata or {}).items())) for field in schema}


@lru_cache(1024)
def _imported(type: pa.DataType, metadata: tuple[tuple[bytes, bytes], ...]) -> str:
    schema = pa.schema([pa.field("value", type, metadata=dict(metadata))])
    with _cursor() as cursor:
        try:
            cursor.register("frame", _Stream(pa.Table.from_batches([], schema)))
            return str(cursor.sql("FROM frame").types[0])
        except duckdb.NotImplementedException:
            return "BLOB"  # DuckDB refuses the column only if a query reads it


def rows_of(sql: str) -> list[Any]:
    with _cursor() as cursor:
        return cursor.execute(sql).fetchall()


@lru_cache(1)
def time_zone() -> str:
    """This machine's, which a cluster's workers then use too."""
    return str(rows_of("SELECT current_setting('TimeZone')")[0][0])


def evaluate(sql: str, rows: pa.Table, zone: str) -> pa.ChunkedArray:
    """The one column of a query of `rows`, which it calls `frame`."""
    for batch in rows.to_batches():
        check_importable(batch)
    with _cursor() as cursor:
        hide_progress(cursor)
        cursor.execute(f"SET TimeZone = {literal(zone)}").fetchall()
        cursor.register("frame", _Stream(rows))
        return cursor.sql(sql).to_arrow_reader(max(1, rows.num_rows)).read_all().column(0)


def row_hashes(rows: pa.RecordBatch) -> pa.Array:
    with _cursor() as cursor:
        hide_progress(cursor)
        cursor.register("frame", _Stream(rows))
        hashes = cursor.sql("SELECT hash(hash(*COLUMNS(*))) FROM frame").to_arrow_reader(rows.num_rows)
        return whole(hashes.read_all().column(0))


def parsed(expression: str, visit: Callable[[Tree], Tree] | None = None) -> Tree:
    """The syntax tree of `SELECT expression`. `visit` may replace each part, innermost first."""
    tree = json.loads(_serialised(expression), object_hook=visit)
    if tree["error"] or len(tree["statements"]) != 1:
        problem = tree.get("error_message", "it holds several statements")
        raise InputError(f"{expression.strip()!r} is not an SQL expression: {problem}")
    statement: Tree = tree["statements"][0]["node"]
    return statement


@lru_cache(4096)
def _serialised(expression: str) -> str:
    return str(rows_of(f"SELECT json_serialize_sql({literal(f'SELECT {expression}')})")[0][0])


def unparsed(expression: Tree) -> str:
    """SQL for one expression of a syntax tree, without its alias."""
    return unparsed_list(parsed("1") | {"select_list": [{**expression, "alias": ""}]})


def unparsed_list(statement: Tree) -> str:
    """The inverse of `parsed`."""
    tree = json.loads(_serialised("1"))
    tree["statements"][0]["node"] = statement
    return _deserialised(json.dumps(tree))[len("SELECT ") :]


@lru_cache(1024)
def _deserialised(tree: str) -> str:
    return str(rows_of(f"SELECT json_deserialize_sql({literal(tree)})")[0][0])


class _Stream:
    """Given a Table itself, DuckDB would import pyarrow.dataset, and that imports pandas."""

    def __init__(self, rows: pa.Table) -> None:
        self.__arrow_c_stream__ = rows.__arrow_c_stream__
