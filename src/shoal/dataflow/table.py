"""The lazy table that every model reads and returns."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shoal.dataflow import arguments
from shoal.dataflow.habits import NotASequence
from shoal.dataflow.plan.nodes import Node, Scan, postorder
from shoal.errors import InputError
from shoal.formats.fs.apart import check_apart
from shoal.formats.fs.paths import PathName, absolute
from shoal.formats.source import MemorySource, Source
from shoal.formats.write.encoders import DELIMITERS
from shoal.formats.write.writers import Output
from shoal.runtime.engine import current_engine
from shoal.runtime.lazy import LazyModule, cached_property
from shoal.runtime.monitor.watching import watched

if TYPE_CHECKING:
    from shoal.dataflow import preview, sources
    from shoal.dataflow.execution.job import QueryJob
    from shoal.dataflow.plan import operators, relational, reshaping, sampling
    from shoal.dataflow.sql import numerals
    from shoal.runtime.scheduler.futures import Future
else:
    # A table that is only read or written needs no operator.
    operators = LazyModule("shoal.dataflow.plan.operators")
    relational = LazyModule("shoal.dataflow.plan.relational")
    reshaping = LazyModule("shoal.dataflow.plan.reshaping")
    sampling = LazyModule("shoal.dataflow.plan.sampling")
    preview = LazyModule("shoal.dataflow.preview")
    sources = LazyModule("shoal.dataflow.sources")
    numerals = LazyModule("shoal.dataflow.sql.numerals")


class Table(NotASequence):
    """Rows with named columns, made by `shoal.read` or `shoal.table`.

    Operators return a new Table and compute nothing; the work is done each time that rows are asked for.
    Where a column or an expression is taken, a column's exact name means that column, and any other text is
    DuckDB SQL.
    """

    def __init__(self, node: Node) -> None:
        if not isinstance(node, Node):
            raise InputError("make a Table with shoal.table(...) or shoal.read(...)")
        self._given = node

    @cached_property
    def _node(self) -> Node:
        """Found late, so that a chain of unions looks for codes only once."""
        given = self._given
        if len(given.inputs) > 1 and isinstance(given, relational.Union):
            return numerals.with_codes_of_all_inputs(given)
        return given

    @property
    def columns(self) -> list[str]:
        """The names. After `map_partitions` with no schema, finding them runs the function."""
        if self._node.known:
            return list(self._node.columns)
        with self._job() as job:
            return list(job.plan.columns)

    @property
    def schema(self) -> pa.Schema:
        if isinstance(self._node, Scan):
            return self._node.source.schema
        if self._node.known:
            return self._node.output_schema
        with self._job() as job:
            return job.plan.output_schema

    @watched()
    def count(self) -> int:
        if isinstance(self._node, Scan) and (known := self._node.source.row_count) is not None:
            return known
        return int(self.group_by().agg(rows="count(*)").to_arrow()["rows"][0].as_py())

    def __len__(self) -> int:
        return self.count()

    @watched()
    def head(self, n: int = 10) -> Table:
        return from_source(preview.head_of(self._node, arguments.whole_number(n, "n", 0, math.inf)))

    def select(self, /, *columns: str, **named: str) -> Table:
        """Keep columns and compute new ones: `select("id", share="rank * 100")`."""
        arguments.expressions(*columns, *named.values())
        return Table(relational.Select(self._node, columns, named))

    def with_columns(self, /, **expressions: str) -> Table:
        sql = arguments.expressions(*expressions.values())
        build = partial(reshaping.with_columns, expressions)
        return Table(
            reshaping.once_known(f"with columns {', '.join(expressions)}", build, self._node, sql=sql)
        )

    def rename(self, /, **new_to_old: str) -> Table:
        old = arguments.names(*new_to_old.values())
        build = partial(reshaping.renamed, new_to_old)
        return Table(reshaping.once_known(f"rename {', '.join(old)}", build, self._node))

    def drop(self, *names: str) -> Table:
        build = partial(reshaping.without, arguments.names(*names))
        return Table(reshaping.once_known(f"drop {', '.join(names)}", build, self._node))

    def flatten(self) -> Table:
        return Table(reshaping.once_known("flatten", reshaping.flattened, self._node))

    def filter(self, condition: str) -> Table:
        """Keep the rows for which an SQL condition is true."""
        arguments.expressions(condition)
        return Table(relational.Filter(self._node, condition))

    def join(
        self,
        other: Any,
        on: str | Sequence[str] | Mapping[str, str],
        how: str = "inner",
        *,
        suffix: str | None = None,
    ) -> Table:
        """Match rows whose `on` columns are equal: an inner, left, right, full, semi or anti join.

        Keys of different names are given as `{"ours": "theirs"}`. The result is unordered and has each key
        once, under this table's name. Any other name that both tables have is an error.
        """
        pairs = list(on.items()) if isinstance(on, Mapping) else [(key, key) for key in arguments.keys(on)]
        arguments.expressions(*(name for pair in pairs for name in pair))
        right = _node_of(other)
        if suffix is not None and how not in ("semi", "anti"):
            build = partial(reshaping.suffixed, arguments.suffix(suffix), [theirs for _, theirs in pairs])
            right = reshaping.once_known(f"add the suffix {suffix}", build, self._node, right)
        return Table(relational.Join(self._node, right, pairs, how))

    def group_by(self, *keys: str) -> Grouping:
        """Group rows for `agg`. With no keys, the whole table is one group."""
        return Grouping(self._node, arguments.expressions(*keys))

    def sort(self, *by: str, descending: bool | Sequence[bool] = False) -> Table:
        """Order rows, with nulls last. `descending` is one flag, or one for each key."""
        if not by:
            raise InputError("sort needs at least one key")
        return Table(relational.Sort(self._node, arguments.expressions(*by), arguments.flags(descending, by)))

    def distinct(self) -> Table:
        """One of each set of equal rows, unordered."""
        return Table(relational.Distinct(self._node))

    def union(self, other: Any) -> Table:
        """The rows of both tables, repeats included. Columns are matched by name."""
        theirs = other._given if isinstance(other, Table) else _node_of(other)
        return Table(relational.Union(self._given, theirs))

    def limit(self, count: int) -> Table:
        """The first `count` rows."""
        return Table(relational.Limit(self._node, arguments.whole_number(count, "limit", 0, math.inf)))

    def sample(self, n: int, *, seed: int = 0) -> Table:
        count = arguments.whole_number(n, "n", 0, math.inf)
        build = partial(sampling.sampled, count, arguments.whole_number(seed, "seed", 0, 2**64 - 1))
        return Table(reshaping.once_known(f"sample {count}", build, self._node))

    def cache(self) -> Table:
        """The same rows, computed once, at their first use, and then kept in scratch space."""
        return Table(operators.Cache(self._node))

    def map_partitions(
        self,
        fn: Callable[..., Any],
        /,
        *others: Any,
        schema: pa.Schema | Mapping[str, Any] | None = None,
        stream: bool = False,
        cpus: int = 1,
        memory: int | str | None = None,
    ) -> Table:
        """Call `fn` with each partition as an Arrow table, and with the same partition of each other table.

        `fn` returns anything that `shoal.table` takes, or None for no rows, or it yields such pieces. It may
        be called twice for one partition, and must then give the same rows.

        schema: the result's columns. Stated, it lets `fn` be fused with what follows.
        stream: `fn` gets readers of batches in the place of whole tables.
        cpus, memory: what one call needs.
        """
        if not callable(fn):
            raise InputError(f"map_partitions needs a function, not {fn!r}")
        inputs = [self._node, *map(_node_of, others)]
        return Table(
            operators.MapPartitions(
                inputs, fn, arguments.schema(schema), bool(stream), arguments.needs(cpus, memory)
            )
        )

    def pipe(
        self,
        command: str | Sequence[str | os.PathLike[str]],
        *,
        success: Sequence[int] = (0,),
        cpus: int = 1,
        memory: int | str | None = None,
    ) -> Table:
        """Run a program on each partition, with no shell. Its output is the column `line`.

        It reads a line for each row, with tabs between the values. `success` lists its good exit statuses.
        """
        statuses = [
            arguments.whole_number(status, "an exit status", 0) for status in arguments.several(success)
        ]
        return Table(
            operators.Pipe(self._node, arguments.words(command), statuses, arguments.needs(cpus, memory))
        )

    def repartition(
        self,
        n: int | None = None,
        *,
        by: str | Sequence[str] = (),
        ranges: bool = False,
        partitioner: Callable[[pa.Table], Any] | None = None,
        sort_by: str | Sequence[str] = (),
        descending: bool | Sequence[bool] = False,
        channel: str | None = None,
    ) -> Table:
        """The same rows in `n` partitions: even runs, unless `by` or `partitioner` says where each row goes.

        by: equal keys share a partition. With `ranges`, partitions are also in the keys' order.
        partitioner: a function from an Arrow table to a partition's number for each row.
        sort_by, descending: each partition is sorted, by merging what its senders have sorted.
        channel: "memory", "network" or "files"; by default the planner chooses.
        """
        order = arguments.keys(sort_by)
        count = None if n is None else arguments.whole_number(n, "n", 1)
        how = operators.Partitioning(
            count, arguments.keys(by), ranges, partitioner, order, arguments.flags(descending, order), channel
        )
        return Table(operators.Repartition(self._node, how))

    def broadcast(self) -> Table:
        """The same rows, given whole to each partition of the `map_partitions` or `join` that takes them."""
        return Table(operators.Broadcast(self._node))

    @watched()
    def partitions(self) -> list[Future[pa.Table]]:
        """Compute the table now, and give a future of an Arrow table for each partition, to pass to tasks."""
        with self._job() as job:
            return job.partitions()

    @watched()
    def to_arrow(self) -> pa.Table:
        if isinstance(self._node, Scan):
            return pa.Table.from_batches(list(self._node.source.batches()), self._node.source.schema)
        with self._job() as job:
            return pa.Table.from_batches(job.collect(list), job.plan.output_schema)

    def to_pandas(self) -> Any:
        """A pandas DataFrame. Integer columns that hold nulls get a nullable type, never float."""
        from shoal.dataflow.frames import pandas_frame

        return pandas_frame(self.to_arrow())

    def to_polars(self) -> Any:
        from shoal.dataflow.frames import polars_frame

        return polars_frame(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        from shoal.dataflow.execution.streams import arrow_reader

        source = self._source()
        return arrow_reader(source.schema, source.batches)().__arrow_c_stream__(requested_schema)

    @watched()
    def write(
        self,
        path: PathName,
        *,
        format: str | None = None,
        overwrite: bool = False,
        escape_formulas: bool | None = None,
        compression: str | None = None,
        partition_by: str | Sequence[str] | None = None,
    ) -> None:
        """Write Parquet, CSV, TSV, JSON Lines, Arrow or a workbook, by the ending or `format`, atomically.

        A file is replaced. A trailing slash means part files, and a folder that is not empty then needs
        `overwrite`. In CSV and TSV, text such as `=1+1` gets an apostrophe, so that no spreadsheet runs it.
        `escape_formulas=False` writes exact text, and True escapes all that starts like a formula.
        The output may not be an input of the table, hold one, or lie in an input folder.

        compression: for Parquet, "snappy" (the default), "zstd", "gzip", "lz4", "brotli" or "none".
        partition_by: columns whose values name Hive folders, such as `day=2024-05-01/`, below `path`.
        """
        check_apart(path, read_from(self))
        output = Output(
            path,
            format=format,
            overwrite=overwrite,
            escape_formulas=escape_formulas,
            compression=compression,
            partition_by=() if partition_by is None else arguments.keys(partition_by),
        )
        is_for_tasks = output.is_folder and current_engine().cluster
        plan = self._node
        # With `escape_formulas`, -0.5 as text would get an apostrophe.
        may_have_numerals = not isinstance(plan, Scan) or plan.source.numerals
        if output.format in DELIMITERS and not escape_formulas and may_have_numerals:
            plan = numerals.with_numerals_as_text(plan)
        if isinstance(plan, Scan) and (plan.source.write_where_held or not is_for_tasks):
            output.write(plan.source)
            return
        with Table(plan)._job() as job:
            job.write(output)

    def explain(self, *, format: str = "text", run: bool = False) -> str:
        """The operators and their connectors, as "text" or as Graphviz's "dot".

        With `run`, the job is run and its stages are shown, with their sizes and the planner's choices.
        """
        from shoal.dataflow.plan.explain import explained, explained_run

        if format not in ("text", "dot"):
            raise InputError(f"format must be text or dot, not {format!r}")
        return (explained_run if run else explained)(self._node, format)

    def __repr__(self) -> str:
        if self._is_in_memory():
            return preview.as_text(self._node)
        return f"Table: {self._node.outline()}"

    def __str__(self) -> str:
        return repr(self) if self._is_in_memory() else f"{self!r}\n{preview.NOT_RUN}"

    def _repr_html_(self) -> str:
        return (
            preview.as_html(self._node) if isinstance(self._node, Scan) else preview.plan_as_html(self._node)
        )

    def _is_in_memory(self) -> bool:
        return isinstance(self._node, Scan) and isinstance(self._node.source, MemorySource)

    def _job(self) -> QueryJob:
        # DuckDB is slow to import, and a table that is only read or written does not need it.
        from shoal.dataflow.execution.job import QueryJob

        return QueryJob(self._node)

    def _source(self) -> Source:
        if isinstance(self._node, Scan) or not self._node.known:
            return as_source(self)
        return sources.PlanSource(self._node)


class Grouping:
    """What `Table.group_by` returns."""

    def __init__(self, node: Node, keys: Sequence[str]) -> None:
        self._node = node
        self._keys = keys

    def agg(self, /, **aggregates: str) -> Table:
        """One row a group, unordered: its keys, then the named aggregates, as in `size="count(*)"`."""
        arguments.expressions(*aggregates.values())
        return Table(relational.Select(self._node, self._keys, aggregates, groups=len(self._keys)))


def from_source(source: Source) -> Table:
    return Table(Scan(source))


def read_from(rows: Table | Source | None) -> frozenset[str]:
    """The files and folders that the rows come from."""
    if not isinstance(rows, Table):
        return rows.read_from if rows else frozenset()
    nodes = list(postorder(rows._node))
    paths = frozenset().union(*(node.read_from for node in nodes))
    for text in (text for node in nodes for text in node.expressions()):
        from shoal.dataflow.sql.expressions import paths_in

        with suppress(InputError):  # it is a column's name, or the job will refuse it
            paths |= {absolute(os.path.expanduser(path)) for path in paths_in([text])}
    return paths


def as_source(table: Table) -> Source:
    """A table's rows in the same order on every pass. A query is run now, once."""
    if isinstance(table._node, Scan):
        return table._node.source
    return sources.SpooledSource(table._node)


def job_of(table: Table) -> QueryJob:
    return table._job()


def _node_of(other: Any) -> Node:
    from shoal.dataflow.foreign import foreign_source

    return other._node if isinstance(other, Table) else Scan(foreign_source(other))
