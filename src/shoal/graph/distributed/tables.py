"""Tables that stay on the workers that made them. A reader asks those workers for a piece at a time."""

import pickle
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.dataflow.plan.nodes import selected
from shoal.errors import ClusterError
from shoal.formats.arrow.arrays import record_batch, whole
from shoal.formats.arrow.long_columns import collected, row_bytes
from shoal.formats.source import Reading, Source, batch_rows, short_batches
from shoal.runtime.group.communicator import communicator
from shoal.runtime.group.driver import MOST_LOSSES, Distributed, RemotePart
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.scratch import spooled
from shoal.runtime.scheduler.calls import Lost
from shoal.runtime.serialize.pickling import pack

_PIECE_BYTES = 16 << 20


class RowsLostError(ClusterError):
    """The reader must start again, and the rows are then made again."""

    @classmethod
    def of(cls, label: str, loss: Lost) -> "RowsLostError":
        return cls(
            f"{label} was lost while it was being read, because {loss}; reading it again computes it again"
        )


class PartSummary(NamedTuple):
    """What the driver knows of one worker's TablePart."""

    label: str
    reading: Reading
    schema: pa.Schema
    count: int  # type: ignore[assignment]
    has_ids: bool


class TablePart:
    """A worker's part of a table: a source, of `count` rows."""

    def __init__(self, source: Source, count: int) -> None:
        self._source = source
        self._columns: dict[str, pa.ChunkedArray] = {}
        self._loading = threading.Lock()
        reading = replace(source.reading, numerals=tuple(source.numerals))
        self.summary = PartSummary(source.label, reading, source.schema, count, source.has_ids)

    def piece(self, names: Sequence[str], start: int, stop: int) -> pa.RecordBatch:
        """A batch from row `start` on, which may end before `stop`."""
        columns = list(map(self._column, names))
        size = sum(map(row_bytes, columns))
        count = min(stop - start, batch_rows(size), max(1, _PIECE_BYTES // max(1, size)))
        return record_batch([whole(column.slice(start, count)) for column in columns], names, count)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """All the rows, with no column held whole."""
        return self._source.batches()

    def _column(self, name: str) -> pa.ChunkedArray:
        with self._loading:
            if name not in self._columns:
                chunks = (batch.column(0) for batch in self._source.batches([name]))
                self._columns[name] = collected(chunks, self.summary.schema.field(name).type)
            return self._columns[name]


class RemoteRows(Source):
    """Some of one worker's rows. It pickles."""

    def __init__(self, summary: PartSummary, part: RemotePart, table: str, span: slice) -> None:
        self.label, self.reading, self._schema, *_ = summary
        self.names, self._part, self._table, self._span = self._schema.names, part, table, span

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        names, done = self.names if columns is None else list(columns), self._span.start
        while done < self._span.stop:
            count, batch = self._part.read(_piece, self._table, names, done, self._span.stop)
            yield batch if names else record_batch([], [], count)
            done += count

    def size(self, columns: Sequence[str]) -> int:
        return _size(self._schema, columns, self._span.stop - self._span.start)

    def locate(self, row: int) -> str:
        return self.label


class _FinalRows(RemoteRows):
    """For a reader that cannot have the rows made again."""

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        try:
            yield from super().batches(columns)
        except Lost as loss:
            raise RowsLostError.of(self.label, loss) from None


class DistributedTable(Source):
    """The TableParts called `table` of a Distributed whose values, and summaries, have `tables`."""

    def __init__(self, distributed: Distributed, table: str, *, is_sorted: bool = False) -> None:
        """Rows that are sorted by id come in the same order from any workers."""
        self._distributed, self._table, self._is_sorted = distributed, table, is_sorted
        self.label, self.reading, self._schema, _, self.has_ids = self._summaries()[0]
        self.names = self._schema.names

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        done = losses = 0
        while True:
            try:
                for batch in self._batches_after(done, columns):
                    yield batch
                    done += batch.num_rows
                return
            except Lost as loss:
                losses += 1
                can_go_on = not done or (self._is_sorted and self._distributed.group.is_repeatable)
                if not can_go_on or losses == MOST_LOSSES:
                    raise RowsLostError.of(self.label, loss) from None

    @property
    def row_count(self) -> int:
        return sum(other.count for other in self._summaries())

    def size(self, columns: Sequence[str]) -> int:
        return _size(self._schema, columns, self.row_count)

    def splits(self, count: int) -> list[Source] | None:
        runs = self.runs(count, is_final=True)
        return [*runs] if runs[0]._part.address.is_remote else None

    def runs(self, count: int, is_final: bool = False) -> list[RemoteRows]:
        """At least `count` or so, and at least one for each worker. Unless final, they may raise Lost."""
        kind = _FinalRows if is_final else RemoteRows
        remote_parts, summaries, runs = (
            self._distributed.remote_parts(),
            self._summaries(),
            list[RemoteRows](),
        )
        for part, summary in zip(remote_parts, summaries, strict=True):
            parts = max(1, count * summary.count // max(1, sum(other.count for other in summaries)))
            spans = (
                slice(summary.count * number // parts, summary.count * (number + 1) // parts)
                for number in range(parts)
            )
            runs += (kind(summary, part, self._table, span) for span in spans)
        return runs

    def write_where_held(self, write: Any, encode: Any) -> Sequence[object]:
        return self._distributed.group.evaluate(_write, self._distributed, self._table, write, encode)

    def _batches_after(self, skipped: int, columns: Sequence[str] | None) -> Iterator[pa.RecordBatch]:
        for part, summary in zip(self._distributed.remote_parts(), self._summaries(), strict=True):
            span = slice(min(skipped, summary.count), summary.count)
            yield from RemoteRows(summary, part, self._table, span).batches(columns)
            skipped = max(0, skipped - summary.count)

    def _summaries(self) -> list[PartSummary]:
        return [summary.tables[self._table] for summary in self._distributed.summaries]


def _size(schema: pa.Schema, columns: Sequence[str], rows: int) -> int:
    widths = (
        field.type.bit_width // 8 if pa.types.is_primitive(field.type) else 24
        for field in selected(schema, columns)
    )
    return rows * sum(widths)


def _piece(value: Any, table: str, names: Sequence[str], start: int, stop: int) -> tuple[int, pa.RecordBatch]:
    batch = value.tables[table].piece(names, start, stop)
    return batch.num_rows, batch


def _write(value: Any, table: str, write: Any, encode: Any) -> object:
    rows: TablePart = value.tables[table]
    schema, group = rows.summary.schema, communicator()
    if not encode:
        return write(schema, rows.batches()) if rows.summary.count or not group.rank else []

    def gathered(own: Iterator[Any]) -> Iterator[Any]:
        """The first worker writes its own rows as it encodes them, while the others encode theirs."""
        yield from own
        window = group.share(deque[np.ndarray]())
        for rank in range(1, group.size):
            while (stored := window.read(rank, _next_stored)) is not None:
                yield pickle.loads(stored.data)

    with short_batches(), closing(encode(schema, rows.batches())) as encoded:
        if not group.rank:
            return write(schema, gathered(encoded))
        group.share(_stored(encoded))
    return None


def _stored(pieces: Iterator[Any]) -> deque[np.ndarray]:
    """Pickles that wait for their turn. All but the first few wait on disk."""
    size = 0

    def store(piece: Any) -> np.ndarray:
        nonlocal size
        data = pack(piece, "a result", snapshot=True).data
        fits = (size := size + len(data)) <= min(_PIECE_BYTES // 4, memory.window())
        return np.frombuffer(data, np.uint8) if fits else spooled(methodcaller("write", data))

    return deque(map(store, pieces))


def _next_stored(waiting: deque[np.ndarray]) -> np.ndarray | None:
    return waiting.popleft() if waiting else None
