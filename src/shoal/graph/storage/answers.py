"""Columns of answers, most often with a row for each vertex, as a Source."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers, record_batch, whole
from shoal.formats.arrow.long_columns import row_bytes
from shoal.formats.source import Reading, Source, batch_rows
from shoal.graph.ids.dictionary import CHUNK, IdDictionary
from shoal.runtime.memory.pieces import evicting
from shoal.runtime.threads import parallel_stream, spans


class VertexIds(NamedTuple):
    """A column of ids, held as their indexes until it is read, since ids can be long."""

    indexes: np.ndarray


class PatchedIds(NamedTuple):
    """As VertexIds, for integers or text, but some sorted `rows` have `values` of their own."""

    indexes: np.ndarray
    rows: np.ndarray
    values: pa.ChunkedArray

    @property
    def type(self) -> pa.DataType:
        return self.values.type

    def stream(self, ids: IdDictionary, pieces: list[slice]) -> Iterator[pa.Array]:
        import pyarrow.compute as pc  # slow to import

        def patch(piece: tuple[slice, pa.Array]) -> pa.Array:
            span, column = piece
            places = slice(*self.rows.searchsorted([span.start, span.stop]))
            is_patched = np.zeros(len(column), np.bool_)
            is_patched[self.rows[places] - span.start] = True
            values = whole(self.values[places])
            return pc.replace_with_mask(column.cast(self.type), from_numbers(is_patched), values)

        return parallel_stream(patch, zip(pieces, ids.stream(self.indexes, pieces), strict=True))


Answer: TypeAlias = pa.Array | pa.ChunkedArray | VertexIds


class AnswerSource(Source):
    has_ids = True

    def __init__(self, ids: IdDictionary, columns: Mapping[str, Answer | PatchedIds], rows: slice) -> None:
        self._ids, self._row_count = ids, rows.stop - rows.start
        self._columns = {name: _rows_of(answer, rows) for name, answer in columns.items()}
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

    def vertices_named(self, name: str, ids: IdDictionary) -> np.ndarray | None:
        """The indexes in a column of ids, if the rows are these very vertices in order."""
        own, answer = self._columns.get("id"), self._columns[name]
        is_by_vertex = self._ids is ids and isinstance(own, pa.Array) and own.equals(ids.own.values)
        return answer.indexes if is_by_vertex and isinstance(answer, VertexIds) else None

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        names = self.names if columns is None else columns
        wanted = [self._columns[name] for name in names]
        ids = self._ids.own.values
        size = sum(row_bytes(ids if isinstance(it, VertexIds | PatchedIds) else it) for it in wanted)
        pieces = spans(self.row_count, min(CHUNK, batch_rows(size)))
        streams = [self._stream(answer, pieces) for answer in wanted]
        for rows, *arrays in evicting(zip(pieces, *streams, strict=True)):
            yield record_batch(arrays, names, rows.stop - rows.start)

    def _stream(self, answer: Answer | PatchedIds, pieces: list[slice]) -> Iterator[pa.Array]:
        if isinstance(answer, VertexIds):
            return self._ids.stream(answer.indexes, pieces)
        if isinstance(answer, PatchedIds):
            return answer.stream(self._ids, pieces)
        return (whole(answer[rows]) for rows in pieces)


def _rows_of(answer: Answer | PatchedIds, rows: slice) -> Answer | PatchedIds:
    if isinstance(answer, PatchedIds):
        assert rows == slice(0, len(answer.indexes))
        return answer
    return VertexIds(answer.indexes[rows]) if isinstance(answer, VertexIds) else answer[rows]
