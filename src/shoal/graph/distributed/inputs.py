"""Tables on their way to the workers: files by name, a query's partitions by reference, the rest by value."""

import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from shoal.dataflow.plan.nodes import Node, Scan
from shoal.dataflow.sql import clock
from shoal.dataflow.table import Table
from shoal.errors import ClusterError
from shoal.formats.arrow.long_columns import collected
from shoal.formats.graphs.numbered import NumberedGraph
from shoal.formats.source import MemorySource, Reading, Source, even_runs
from shoal.graph.distributed.tables import DistributedTable, RemoteRows, RowsLostError
from shoal.graph.storage.answers import AnswerSource
from shoal.graph.storage.columns import ColumnSource
from shoal.runtime.engine import current_engine
from shoal.runtime.group.driver import Scattered
from shoal.runtime.scheduler.calls import Lost, Stored

InputPart: TypeAlias = Source | Stored | pa.Table

NOT_THE_SAME = (
    "a graph was built again after a machine was lost, and is not what it was; its queries and "
    "conditions must give equal rows each time, so seed whatever is random"
)


class TableInput(NamedTuple):
    label: str
    reading: Reading
    schema: pa.Schema
    parts: Sequence[InputPart]
    #: Those of the whole table, which a worker needs even if it gets no part.
    numerals: Collection[str]
    #: Of the first row among all, where the parts cannot say.
    first_row: int = 0

    def source(self) -> Source:
        if runs := [part for part in self.parts if isinstance(part, RemoteRows)]:
            # Fetched now: workers that read from each other while they serve readers could all wait for ever.
            return _Chain(self._replace(parts=list(map(_fetch, runs))))
        return self.parts[0] if len(self.parts) == 1 and isinstance(self.parts[0], Source) else _Chain(self)


def _fetch(run: Source) -> Source:
    columns = [
        collected((batch.column(0) for batch in run.batches([name])), run.schema.field(name).type)
        for name in run.names
    ]
    return _Fetched(pa.table(columns, schema=run.schema), run.label)


class _Fetched(MemorySource):
    def locate(self, row: int) -> str:
        return self.label


class _Chain(Source):
    def __init__(self, delivery: TableInput) -> None:
        self.label, self.reading, self._schema, self._parts, self._numerals, self._first_row = delivery
        self.names = self._schema.names

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        return (batch for source in self._sources() for batch in source.batches(columns))

    def loose_batches(self, columns: Sequence[str], ids: Collection[str] = ()) -> Iterator[pa.RecordBatch]:
        return (batch for source in self._sources() for batch in source.loose_batches(columns, ids))

    @property
    def numerals(self) -> Collection[str]:
        return self._numerals

    def locate(self, row: int) -> str:
        for part in self._parts:
            if not isinstance(part, Source):
                break
            if row < (rows := sum(batch.num_rows for batch in part.loose_batches(self.names[:1]))):
                return part.locate(row)
            row -= rows
        is_known = all(isinstance(part, pa.Table) for part in self._parts)
        return super().locate(self._first_row + row) if is_known else self.label

    def _sources(self) -> Iterator[Source]:
        for part in self._parts:
            rows = part.fetch() if isinstance(part, Stored) else part
            yield rows if isinstance(rows, Source) else MemorySource(rows)


class _RowRange(Source):
    """Some rows of a file that can only be parsed from its top. This shares out the memory, not the time."""

    def __init__(self, source: Source, start: int, stop: int) -> None:
        self.label, self.names, self.reading = source.label, source.names, source.reading
        self._source, self._start, self._stop = source, start, stop

    @property
    def schema(self) -> pa.Schema:
        return self._source.schema

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        done = 0
        for batch in self._source.batches(columns):
            first, done = done, done + batch.num_rows
            if (start := max(first, self._start)) < (stop := min(done, self._stop)):
                yield batch.slice(start - first, stop - start)
            if done >= self._stop:
                return

    def locate(self, row: int) -> str:
        return self._source.locate(self._start + row)


def scatter_rows(rows: Source | Table) -> Scattered:
    """Each worker gets a run of the rows, in order of rank."""
    deliver = _Supplier(rows)

    def deal(count: int) -> list[TableInput]:
        every = deliver(count)
        runs = even_runs(every.parts, list(map(_size, every.parts)), count)
        dealt, first_row = [], 0
        for run in runs + [[]] * (count - len(runs)):
            dealt.append(every._replace(parts=run, first_row=first_row))
            first_row += sum(len(part) for part in run if isinstance(part, pa.Table))
        return dealt

    return Scattered(deal)


class _Supplier:
    """Delivers the same rows again after each loss, or fails."""

    def __init__(self, rows: Source | Table) -> None:
        self._rows, self._engine, self._time = rows, current_engine(), clock.now()
        self._digest: int | None = None

    def __call__(self, count: int) -> TableInput:
        """In about `count` parts."""
        with self._engine, clock.stopped_at(self._time):
            if not isinstance(self._rows, Table):
                return _table_input(self._rows, count)
            if isinstance(self._rows._node, Scan):
                return _table_input(self._rows._source(), count)
            return self._query(self._rows._node)

    def _query(self, plan: Node) -> TableInput:
        from shoal.dataflow.sources import partitioned

        try:
            label, reading, schema, parts, digest = partitioned(plan)
        except RowsLostError:  # the group deals again after a loss
            raise Lost("a result that it reads was lost") from None
        if self._digest not in (None, digest):
            raise ClusterError(NOT_THE_SAME)
        self._digest = digest
        return TableInput(label, reading, schema, parts, reading.numerals)


def _table_input(source: Source, count: int) -> TableInput:
    parts: Sequence[InputPart]
    if isinstance(source, DistributedTable):
        parts = source.runs(count)
    elif isinstance(source, MemorySource | ColumnSource | AnswerSource):
        table = pa.Table.from_batches(list(source.batches()), source.schema)
        size = max(1, -(-len(table) // count))
        parts = [table.slice(start, size) for start in range(0, len(table), size)]
    elif isinstance(source, NumberedGraph) and source.edge_count and source.text.file.is_shared:
        starts = [source.edge_count * part // count for part in range(count)]
        parts = [_RowRange(source, *span) for span in pairwise([*starts, sys.maxsize])]
    else:
        parts = source.splits(count) or [source]
    return TableInput(source.label, source.reading, source.schema, parts, source.numerals)


def _size(part: InputPart) -> int:
    if isinstance(part, Source):
        return part.size(part.names)
    return len(part) if isinstance(part, pa.Table) else getattr(part, "size", 1)
