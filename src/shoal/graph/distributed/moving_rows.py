"""Sends rows of a graph's vertices or edges to other workers, with their columns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from shoal.formats.arrow.arrays import whole
from shoal.formats.arrow.long_columns import row_bytes
from shoal.formats.source import MemorySource, Reading
from shoal.graph.primitives.shuffle import Columns, Routes, shuffle
from shoal.graph.storage.columns import Column, ColumnSource, load_columns
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import cut

#: What the arrays that go with the columns may take.
_KEY_BYTES = 24


class MovedRows(MemorySource):
    #: Says where a row stood in the input, if that is known.
    place_of: Callable[[int], str] | None = None

    def locate(self, row: int) -> str:
        return self.place_of(row) if self.place_of else self.label

    def columns(self) -> dict[str, Column]:
        return {name: Column(self, name) for name in self.names}


def move_rows(
    rows: int | Sequence[slice],
    route: Callable[[slice], tuple[Columns, Routes]],
    columns: Mapping[str, Column],
    label: str,
) -> tuple[list[Columns], MovedRows]:
    """A collective, for so many rows or these spans of them.

    `route` gives some arrays for a span of the rows, and says where each row goes. Returns those arrays as
    they arrive, in order of rank and then of row, and the columns of the same rows.
    """
    load_columns(columns.values())
    values = [column.values for column in columns.values()]
    size = _KEY_BYTES + sum(map(row_bytes, values))
    spans = cut(rows, size) if isinstance(rows, int) else rows

    def with_columns(span: slice) -> tuple[Columns, Routes]:
        keys, routes = route(span)
        return [*(whole(column[span]) for column in values), *keys], routes

    arrived = shuffle(spans, size * max((span.stop - span.start for span in spans), default=0), with_columns)
    chunks: list[Any] = [
        pa.chunked_array([piece[at] for piece in arrived], column.type) for at, column in enumerate(values)
    ]
    numerals = set[str]().union(*communicator().all_gather(ColumnSource("", {**columns}, {}).numerals))
    moved = MovedRows(pa.table(chunks, [*columns]), label, Reading("arrow", numerals=tuple(sorted(numerals))))
    buffers = [buffer for column in chunks for chunk in column.chunks for buffer in chunk.buffers()]
    memory.charge(moved, moved.table.nbytes - memory.bytes_on_disk(*buffers))
    return [piece[len(values) :] for piece in arrived], moved
