"""The columns of a table of vertices, which one worker reads and another keeps.

Only the numbers of the rows go to the keepers at once. As on one machine, a column is read when it is first
used: the keeper then asks the readers for its rows, through a window.
"""

import threading
from collections.abc import Iterator, Sequence
from operator import methodcaller

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import record_batch
from shoal.formats.arrow.long_columns import row_bytes
from shoal.formats.source import Reading, Source, batch_rows
from shoal.graph.distributed.moving_rows import move_rows
from shoal.graph.ids.dictionary import CHUNK, IdDictionary
from shoal.graph.ids.directory import ShardedColumn
from shoal.graph.ingest.id_reader import IdReader
from shoal.graph.ingest.indexer import columns_by_vertex, other_columns
from shoal.graph.primitives.shuffle import Columns, Routes, by_range
from shoal.graph.storage.columns import Column, load_columns
from shoal.jit.indexes import GlobalIndexes
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, concatenate, fill
from shoal.runtime.threads import spans

_PIECE_BYTES = 16 << 20


def columns_at_keepers(reader: IdReader, indexes: GlobalIndexes, ids: IdDictionary) -> dict[str, Column]:
    """A collective. The columns for the vertices that this worker keeps. `indexes` is by the reader's own."""
    if not (names := other_columns(reader)):
        return {}
    group, (known, rows) = communicator(), reader.known()
    starts = np.cumsum([0, *group.all_gather(reader.row_count)])
    fill(rows, lambda span: rows[span] + starts[group.rank])
    own, positions = to_keepers(ids, take(indexes, known), rows)
    table = _KeptRows(reader.source, names, starts, positions)
    return columns_by_vertex(table, names, own, arange(len(own), np.int64), ids.own, group, positions.item)


def to_keepers(ids: IdDictionary, indexes: GlobalIndexes, *more: np.ndarray) -> list[np.ndarray]:
    """A collective. The rows of the kept vertices that any worker names, and `more` integers of each."""

    def route(span: slice) -> tuple[Columns, Routes]:
        return [column[span] for column in (indexes, *more)], by_range(ids.bounds, indexes[span])

    arrived, _ = move_rows(len(indexes), route, {}, "")
    rows, *rest = (concatenate([piece[at] for piece in arrived], np.int64) for at in range(1 + len(more)))
    return [fill(rows, lambda span: rows[span] - ids.kept.start), *rest]


class _KeptRows(Source):
    """The rows at some sorted `positions` of a table, whose runs begin at `starts`. `run` is read here."""

    def __init__(self, run: Source, names: list[str], starts: np.ndarray, positions: np.ndarray) -> None:
        group = communicator()
        numerals = set(names) & set[str]().union(*group.all_gather(set(run.numerals)))
        self.label, self.names, self.reading = run.label, names, Reading("arrow", numerals=(*numerals,))
        self._starts, self._positions, self._runs = starts, positions, group.share(run)
        self._own = _OwnRun(run, names)
        self._columns = ShardedColumn(self._own.column, starts, pa.null())

    @property
    def schema(self) -> pa.Schema:
        return self._own.schema

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        names = self.names if columns is None else list(columns)
        size = sum(row_bytes(values) if len(values) else 1 << 10 for values in self._own.load(names))
        pieces = spans(len(self._positions), min(CHUNK, batch_rows(size), _PIECE_BYTES // (size + 1) + 1))
        streams = [
            self._columns.named(name, self.schema.field(name).type).stream(self._positions, pieces)
            for name in names
        ]
        for rows, *arrays in zip(pieces, *streams, strict=True):
            yield record_batch(arrays, names, rows.stop - rows.start)

    def locate(self, row: int) -> str:
        position = int(self._positions[row])
        rank = int(np.searchsorted(self._starts[1:], position, "right"))
        return self._runs.read(rank, methodcaller("locate", position - int(self._starts[rank])))


class _OwnRun:
    """Loads each column once, whichever worker asks first."""

    def __init__(self, run: Source, names: list[str]) -> None:
        self._columns, self._loading = {name: Column(run, name) for name in names}, threading.Lock()
        self.schema = pa.schema((name, column.type) for name, column in self._columns.items())

    def load(self, names: list[str]) -> list[pa.ChunkedArray]:
        with self._loading:
            load_columns(self._columns[name] for name in names)
            return [self._columns[name].values for name in names]

    def column(self, name: str) -> pa.ChunkedArray:
        return self.load([name])[0]
