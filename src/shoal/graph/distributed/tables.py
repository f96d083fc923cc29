"""Tables that stay on the members that made them. A reader asks those members for a piece at a time."""

import threading
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from shoal.dataflow.plan.nodes import selected
from shoal.errors import ClusterError
from shoal.formats.arrow.arrays import record_batch, whole
from shoal.formats.arrow.long_columns import collected, row_bytes
from shoal.formats.source import Reading, Source, batch_rows
from shoal.runtime.group.communicator import communicator
from shoal.runtime.group.driver import MOST_LOSSES, Distributed, Holder
from shoal.runtime.scheduler.calls import Lost

_PIECE_BYTES = 16 << 20


class RowsLostError(ClusterError):
    """The reader must start again, and the rows are then made again."""

    @classmethod
    def of(cls, label: str, loss: Lost) -> "RowsLostError":
        return cls(
            f"{label} was lost while it was being read, because {loss}; reading it again computes it again"
        )


class Listing(NamedTuple):
    """What the driver knows of one member's Rows."""

    label: str
    reading: Reading
    schema: pa.Schema
    count: int  # type: ignore[assignment]


class TablePart:
    """A member's part of a table: `span` of the rows of a source."""

    def __init__(self, source: Source, span: slice) -> None:
        self._source, self._span = source, span
        self._columns: dict[str, pa.ChunkedArray] = {}
        self._loading = threading.Lock()
        self.listing = Listing(source.label, source.reading, source.schema, span.stop - span.start)

    def piece(self, names: Sequence[str], start: int, stop: int) -> pa.RecordBatch:
        """The first of the rows between."""
        columns = list(map(self._column, names))
        size = sum(map(row_bytes, columns))
        count = min(stop - start, batch_rows(size), max(1, _PIECE_BYTES // max(1, size)))
        return record_batch(
            [whole(it.slice(self._span.start + start, count)) for it in columns], names, count
        )

    def batches(self) -> Iterator[pa.RecordBatch]:
        done, (*_, schema, count) = 0, self.listing
        while done < count:
            yield (batch := self.piece(schema.names, done, count))
            done += batch.num_rows

    def _column(self, name: str) -> pa.ChunkedArray:
        with self._loading:
            if name not in self._columns:
                chunks = (batch.column(0) for batch in self._source.batches([name]))
                self._columns[name] = collected(chunks, self.listing.schema.field(name).type)
            return self._columns[name]


class Run(Source):
    """Some of one member's rows. It pickles."""

    def __init__(self, listing: Listing, holder: Holder, table: str, span: slice) -> None:
        self.label, self.reading, self._schema, _ = listing
        self.names, self._holder, self._table, self._span = self._schema.names, holder, table, span

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        names, done = self.names if columns is None else list(columns), self._span.start
        while done < self._span.stop:
            count, batch = self._holder.read(_piece, self._table, names, done, self._span.stop)
            yield batch if names else record_batch([], [], count)
            done += count

    def size(self, columns: Sequence[str]) -> int:
        return _size(self._schema, columns, self._span.stop - self._span.start)

    def locate(self, row: int) -> str:
        return self.label


class _FinalRun(Run):
    """For a reader that cannot have the rows made again."""

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        try:
            yield from super().batches(columns)
        except Lost as loss:
            raise RowsLostError.of(self.label, loss) from None


class DistributedTable(Source):
    """The Rows called `table` of a Spread whose values, and summaries, have `tables`."""

    def __init__(self, spread: Distributed, table: str, *, is_sorted: bool = False) -> None:
        """Rows that are sorted by id come in the same order from any members."""
        self._spread, self._table, self._is_sorted = spread, table, is_sorted
        self.label, self.reading, self._schema, _ = self._listings()[0]
        self.names = self._schema.names

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        done = losses = 0
        while True:
            try:
                for run in self._runs_after(done):
                    for batch in run.batches(columns):
                        yield batch
                        done += batch.num_rows
                return
            except Lost as loss:
                losses += 1
                can_go_on = not done or (self._is_sorted and self._spread.group.is_repeatable)
                if not can_go_on or losses == MOST_LOSSES:
                    raise RowsLostError.of(self.label, loss) from None

    @property
    def row_count(self) -> int:
        return sum(it.count for it in self._listings())

    def size(self, columns: Sequence[str]) -> int:
        return _size(self._schema, columns, self.row_count)

    def splits(self, count: int) -> list[Source] | None:
        runs = self.runs(count, _FinalRun)
        return [*runs] if runs[0]._holder.address.is_remote else None

    def runs(self, count: int, kind: type[Run] = Run) -> list[Run]:
        """At least `count` or so, and at least one for each member. They may raise Lost."""
        holders, listings, runs = self._spread.holders(), self._listings(), list[Run]()
        for holder, listing in zip(holders, listings, strict=True):
            parts = max(1, count * listing.count // max(1, sum(it.count for it in listings)))
            spans = (
                slice(listing.count * it // parts, listing.count * (it + 1) // parts) for it in range(parts)
            )
            runs += (kind(listing, holder, self._table, span) for span in spans)
        return runs

    def write_where_held(self, write: Any, is_one_call: bool) -> Sequence[object]:
        return self._spread.group.evaluate(_write, self._spread, self._table, write, is_one_call)

    def _runs_after(self, skipped: int) -> Iterator[Run]:
        for holder, listing in zip(self._spread.holders(), self._listings(), strict=True):
            yield Run(listing, holder, self._table, slice(min(skipped, listing.count), listing.count))
            skipped = max(0, skipped - listing.count)

    def _listings(self) -> list[Listing]:
        return [summary.tables[self._table] for summary in self._spread.summaries]


def _size(schema: pa.Schema, columns: Sequence[str], rows: int) -> int:
    widths = (
        it.type.bit_width // 8 if pa.types.is_primitive(it.type) else 24 for it in selected(schema, columns)
    )
    return rows * sum(widths)


def _piece(value: Any, table: str, names: Sequence[str], start: int, stop: int) -> tuple[int, pa.RecordBatch]:
    batch = value.tables[table].piece(names, start, stop)
    return batch.num_rows, batch


def _write(value: Any, table: str, write: Any, is_one_call: bool) -> object:
    rows: TablePart = value.tables[table]
    if not is_one_call:
        return (
            write(rows.listing.schema, rows.batches())
            if rows.listing.count or not communicator().rank
            else []
        )
    streams = communicator().all_to_all((0, batch) for batch in rows.batches())
    return None if communicator().rank else write(rows.listing.schema, chain(*streams))
