"""Columns of answers, most often with a row for each vertex, as a Source."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import record_batch, whole
from shoal.formats.arrow.long_columns import row_bytes
from shoal.formats.source import Reading, Source, batch_rows
from shoal.graph.ids.dictionary import CHUNK, IdDictionary
from shoal.runtime.memory.pieces import evicting
from shoal.runtime.threads import spans


class VertexIds(NamedTuple):
    """A column of ids, held as their indexes until it is read, since ids can be long."""

    indexes: np.ndarray


Answer: TypeAlias = pa.Array | pa.ChunkedArray | VertexIds


class AnswerSource(Source):
    has_ids = True

    def __init__(self, ids: IdDictionary, columns: dict[str, Answer], rows: slice) -> None:
        self._ids, self._row_count = ids, rows.stop - rows.start
        self._columns = {
            name: VertexIds(answer.indexes[rows]) if isinstance(answer, VertexIds) else answer[rows]
            for name, answer in columns.items()
        }
        self.label, self.names, self.reading = "the result", list(self._columns), Reading("arrow")

    @property
    def row_count(self) -> int:
        return int(self._row_count)

    @property
    def schema(self) -> pa.Schema:
        id_type = self._ids.type
        return pa.schema(
            (name, id_type if isinstance(answer, VertexIds) else answer.type)
            for name, answer in self._columns.items()
        )

    def indexes(self, name: str) -> np.ndarray:
        """Of a column that was given as VertexIds."""
        return self._columns[name].indexes

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        names = self.names if columns is None else columns
        wanted = [self._columns[name] for name in names]
        size = sum(
            row_bytes(self._ids.own.values if isinstance(answer, VertexIds) else answer) for answer in wanted
        )
        pieces = spans(self.row_count, min(CHUNK, batch_rows(size)))
        streams = [
            self._ids.stream(answer.indexes, pieces)
            if isinstance(answer, VertexIds)
            else _sliced(answer, pieces)
            for answer in wanted
        ]
        for rows, *arrays in evicting(zip(pieces, *streams, strict=True)):
            yield record_batch(arrays, names, rows.stop - rows.start)


def _sliced(column: pa.Array | pa.ChunkedArray, pieces: list[slice]) -> Iterator[pa.Array]:
    return (whole(column[rows]) for rows in pieces)
