"""Relational operators, fused into one DuckDB query."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from shoal.dataflow.plan.nodes import Node, Scan, postorder, use_counts
from shoal.dataflow.plan.relational import Hashed, Join
from shoal.dataflow.sql.catalog import describe, imported_types, time_zone
from shoal.dataflow.sql.database import Database
from shoal.dataflow.sql.expressions import paths_in
from shoal.dataflow.sql.syntax import listed, literal, quoted
from shoal.errors import InputError
from shoal.formats.fs.input_file import InputFile
from shoal.formats.fs.reads import note_read
from shoal.formats.write.parquet import PARQUET_CODEC

_LOST_IN_ARROW = re.compile(r"\b(TIME WITH TIME ZONE|BIT)($|[\[,)])")
# Deeper subqueries would pass DuckDB's limit, so they get names.
_MAX_NESTING = 40
_GLOB_MARKS = set("*?[]\\")


class QueryInput(Protocol):
    def batches(self) -> Iterator[pa.RecordBatch]: ...


@dataclass(frozen=True)
class Query:
    """SQL over the views `input_0` and so on. It pickles."""

    sql: str
    inputs: Sequence[pa.Schema]
    files: Sequence[InputFile]
    zone: str
    #: DuckDB takes every stream for one row, so its choices for their joins would be worse than ours.
    joins_as_written: bool
    #: What the user's subqueries open.
    paths: Sequence[str]

    def __call__(self, *inputs: QueryInput) -> Iterator[pa.RecordBatch]:
        with self._database(inputs) as database:
            yield from database.read(self.sql)

    def write_parquet(self, path: Path, schema: pa.Schema, *inputs: QueryInput) -> int:
        """For a schema that `is_plain`. DuckDB encodes on all cores. Returns the number of rows."""
        # Left alone, it writes a sum of integers as a float, and a column with no null as required.
        items = ", ".join(
            "CASE WHEN {0} IS NOT NULL THEN CAST({0} AS {1}) END AS {0}".format(quoted(name), kind)
            for name, kind in imported_types(schema).items()
        )
        options = f"FORMAT parquet, COMPRESSION {PARQUET_CODEC}, USE_TMP_FILE false"
        copy = f"COPY (SELECT {items} FROM ({self.sql})) TO {literal(str(path))} ({options})"
        with self._database(inputs) as database:
            return database.execute(copy)[0][0]

    @contextmanager
    def _database(self, inputs: Sequence[QueryInput]) -> Iterator[Database]:
        for path in self.paths:
            note_read(path)
        with Database() as database:
            database.execute(f"SET TimeZone = {literal(self.zone)}")
            if self.joins_as_written:
                database.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
            for position, (schema, rows) in enumerate(zip(self.inputs, inputs, strict=True)):
                database.attach(f"input_{position}", schema, rows.batches)
            for file in self.files:
                file.check_unchanged()
            yield database
            for file in self.files:
                file.check_unchanged()


def fused(plan: Node, hashed: Mapping[Join, Hashed] | None = None) -> tuple[Query, list[Node]]:
    """The query of a relational plan, and the leaves that feed its views."""
    uses = use_counts(plan)
    relations: dict[Node, str] = {}
    depths: dict[Node, int] = {}
    named: list[str] = []
    leaves: list[Node] = []
    files: list[InputFile] = []
    for node in postorder(plan):
        inputs = [relations[child] for child in node.inputs]
        if isinstance(node, Scan) and (direct := _direct_scan(node)):
            sql = direct
            files += node.source.local_parquet() or []
        elif not inputs:
            sql = restored(node.schema, node.types, f"input_{len(leaves)}")
            leaves.append(node)
        elif isinstance(node, Join):
            chosen = (hashed or {}).get(node) or node.hashed(*(side.size for side in node.inputs))
            sql = node.sql(*inputs, hashed=chosen)
        else:
            sql = node.sql(*inputs)
        relations[node], depths[node] = (
            f"({sql})",
            1 + max((depths[child] for child in node.inputs), default=0),
        )
        if node is not plan and (uses[node] > 1 or depths[node] > _MAX_NESTING):
            relations[node], depths[node] = f"branch_{len(named)}", 0
            named.append(f"{relations[node]} AS {'' if uses[node] > 1 else 'NOT '}MATERIALIZED ({sql})")
    sql = f"WITH {', '.join(named)} FROM ({sql})" if named else sql
    joins_streams = bool(leaves) and any(isinstance(node, Join) for node in relations)
    paths = paths_in([expression for node in relations for expression in node.expressions()])
    return Query(sql, [leaf.schema for leaf in leaves], files, time_zone(), joins_streams, paths), leaves


def restored(schema: pa.Schema, types: Mapping[str, str], view: str) -> str:
    """A view's columns with the types that they had in the query that made them."""
    items = []
    for name, imported in imported_types(schema).items():
        kind = types[name]
        if kind != imported and _LOST_IN_ARROW.search(kind):
            raise InputError(f"column {name!r} is {kind}, which cannot pass between stages; cast it to text")
        items.append(
            quoted(name) if kind == imported else f"CAST({quoted(name)} AS {kind}) AS {quoted(name)}"
        )
    return f"SELECT {', '.join(items)} FROM {view}"


def is_plain(schema: pa.Schema) -> bool:
    """Whether DuckDB and PyArrow read and write these types in Parquet alike."""
    others = (pa.bool_(), pa.float32(), pa.float64(), pa.date32(), pa.timestamp("us"), pa.binary())
    return all(
        pa.types.is_integer(kind)
        or pa.types.is_decimal128(kind)
        or kind in (*others, pa.string(), pa.large_string())
        for kind in schema.types
    )


def is_literal_path(path: str | Path) -> bool:
    """Whether DuckDB takes the path for exactly one file."""
    text = os.fspath(path)
    return text.isprintable() and _GLOB_MARKS.isdisjoint(text)


def _direct_scan(scan: Scan) -> str | None:
    """DuckDB's own reader is faster than a stream, and tells the optimiser each side's size."""
    files = scan.source.local_parquet()
    if not files or not is_plain(scan.schema) or not all(is_literal_path(file.path) for file in files):
        return None
    paths = ", ".join(literal(file.path) for file in files)
    # Other writers leave NaN out of a row group's bounds.
    reader = f"read_parquet([{paths}], can_have_nan = true, hive_partitioning = false)"
    sql = f"SELECT {listed(scan.columns)} FROM {reader}"
    try:
        return sql if dict(describe(sql)) == scan.types else None
    except InputError:
        return None  # our own reader says what is wrong with the file
