"""What the graph formats share that declare their size and number their vertices from 1."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, record_batch, to_numbers
from shoal.formats.arrow.large_integers import EXACT_BELOW, first_rounded
from shoal.formats.options import Role
from shoal.formats.source import Reading, Source, batch_rows
from shoal.formats.text.decoding import Text
from shoal.formats.text.rows import Dialect, Fields, SampledRow, TextRows, scan_rows
from shoal.jit.indexes import MAX_VERTICES
from shoal.runtime.engine import current_engine
from shoal.runtime.threads import spans

#: An id, an offset, a value and a message.
_BYTES_PER_VERTEX = 32
_LEAST_BYTES_PER_EDGE = 2
OTHER_FORMAT_ADVICE = "if it is a plain list of edges, pass --format edgelist"


class ParsedEdges(NamedTuple):
    """The edges of one chunk."""

    columns: Sequence[pa.Array]
    offsets: NDArray[np.int64]


class NumberedGraph(Source):
    """A subclass reads its header and then calls `declare`."""

    dialect = Dialect()

    def __init__(self, text: Text, role: Role) -> None:
        self._role = role
        self.text = text
        self.label = text.label
        self.vertex_count: int | None = None
        self.edge_count: int | None = None

    def declare(
        self, format: str, header: SampledRow, *, directed: bool, values: Sequence[tuple[str, pa.DataType]]
    ) -> None:
        """The edges follow `header`, and have the columns `values` after their ends."""
        self.header = header
        self._schema = pa.schema([("source", pa.int64()), ("target", pa.int64()), *values])
        self.names = self._schema.names
        # Matrix Market states its type.
        floats = () if format == "mtx" else tuple(name for name, _ in values)
        self.reading = Reading(
            format, directed=directed, details=self.text.file.details, assumed_floats=floats
        )
        if (self.vertex_count or 0) > MAX_VERTICES:
            raise self.text.error(
                header.offset, f"{self.vertex_count:,} vertices are more than the limit of {MAX_VERTICES:,}"
            )
        if self._role == "edges":
            self.check_memory()
        file = self.text.file
        if not file.compression and (self.edge_count or 0) * _LEAST_BYTES_PER_EDGE > file.size:
            raise InputError(
                f"{self.label} declares {self.edge_count:,} edges, too many for its {file.size:,} bytes; "
                "it may be cut short"
            )

    def check_memory(self) -> None:
        """A few bytes may declare billions of vertices. They go to disk only for a file of their size."""
        count, file = self.vertex_count or 0, self.text.file
        needed, memory = count * _BYTES_PER_VERTEX, current_engine().memory
        if needed > memory and count > file.size * (16 if file.compression else 4):
            raise InputError(
                f"{self.label} declares {self.vertex_count:,} vertices, which need {needed:,} bytes of "
                f"memory; the limit is {memory:,} (--memory)"
            )

    def counts(self, line: SampledRow, cells: Sequence[str], form: str, least: int, most: int) -> list[int]:
        if not least <= len(cells) <= most or not all(re.fullmatch(r"[0-9]{1,40}", cell) for cell in cells):
            raise self.text.error(line.offset, f"expected the sizes, as `{form}`; {OTHER_FORMAT_ADVICE}")
        return [int(cell) for cell in cells]

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def edge_values(self, fields: Fields, field: pa.Field) -> pa.Array:
        """Weights, or other values of the edges. An integer that their floats would round is an error."""
        values = fields.typed(field.type, field.name)
        is_large = pa.types.is_floating(field.type) and (np.abs(to_numbers(values)) >= EXACT_BELOW).any()
        if is_large and (position := first_rounded(fields.strings(), to_numbers(values))) is not None:
            fault = f"this format's {field.name} is a float, which would round this integer"
            raise fields.error(position, f"{fault}; an edge list or a CSV file keeps it exact")
        return values

    def vertex_numbers(self, fields: Fields, name: str, limit: int | None) -> NDArray[np.int64]:
        numbers: NDArray[np.int64] = to_numbers(fields.typed(pa.int64(), name))
        most = MAX_VERTICES if limit is None else limit
        if len(numbers) and (numbers.min() < 1 or numbers.max() > most):
            position = ((numbers < 1) | (numbers > most)).argmax()
            raise fields.error(position, f"vertex {numbers[position]} is not in the range 1 to {most}")
        return numbers

    @abstractmethod
    def edges(self) -> Iterator[ParsedEdges]:
        """Every edge, ending with an error if the file does not hold what it declares."""

    def check_edge_count(self, found: int) -> None:
        if self.edge_count not in (None, found):
            raise InputError(f"{self.label} declares {self.edge_count:,} edges but has {found:,}")

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        for arrays, offsets in self.edges():
            if len(offsets):
                yield record_batch(arrays, self.names, len(offsets)).select(
                    self.names if columns is None else columns
                )

    def locate(self, row: int) -> str:
        return self.text.place_of_row((edges.offsets for edges in self.edges()), row)

    def vertices(self) -> Source | None:
        if self.vertex_count is None:
            return None
        self.check_memory()
        return VertexRange(self)


class EdgePerLine(NumberedGraph):
    """Each line is a source, a target and the values."""

    #: How many fields stand before the source.
    tags = 0
    #: The values may be left out.
    optional_values = False

    def select_edges(self, rows: TextRows) -> None:
        rows.drop_row_at(self.header.offset)

    def ends(self, rows: TextRows) -> list[NDArray[np.int64]]:
        return [
            self.vertex_numbers(rows.column(self.tags + position), name, self.vertex_count)
            for position, name in enumerate(self.names[:2])
        ]

    def _parse(self, rows: TextRows) -> ParsedEdges:
        self.select_edges(rows)
        most = self.tags + len(self.names)
        least = self.tags + 2 if self.optional_values else most
        rows.refuse((rows.widths < least) | (rows.widths > most), f"expected `{' '.join(self.names)}`")
        columns: list[Any] = [from_numbers(numbers) for numbers in self.ends(rows)]
        for position, field in list(enumerate(self.schema))[2:]:
            columns.append(self.edge_values(rows.column(self.tags + position), field))
        return ParsedEdges(columns, rows.offsets())

    def listed_edges(self) -> Iterator[ParsedEdges]:
        return scan_rows(self.text, self.dialect, self.header.offset, self._parse)

    def edges(self) -> Iterator[ParsedEdges]:
        found = 0
        for edges in self.listed_edges():
            found += len(edges.offsets)
            yield edges
        self.check_edge_count(found)


def imbalance_of(
    sources: NDArray[np.int64], targets: NDArray[np.int64], weights: NDArray[np.float64] | None
) -> int:
    """A sum of hashes in which the two listings of an edge cancel."""
    hashes = (np.minimum(sources, targets) << 32 | np.maximum(sources, targets)).view(np.uint64)
    for part in (np.uint64(0), np.uint64(0) if weights is None else weights.view(np.uint64)):
        hashes = (hashes ^ part) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return int((hashes * np.sign(targets - sources).view(np.uint64)).sum())


class VertexRange(Source):
    """The vertices 1 to n of a graph."""

    def __init__(self, graph: NumberedGraph) -> None:
        self.label = graph.label
        self.names = ["id"]
        self.reading = graph.reading
        self._ids = range(1, (graph.vertex_count or 0) + 1)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, pa.int64()) for name in self.names])

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        for span in spans(len(self._ids), batch_rows(8)):
            ids = from_numbers(self._ids.start + np.arange(span.start, span.stop, dtype=np.int64))
            yield record_batch([ids], ["id"], len(ids)).select(["id"] if columns is None else columns)

    def splits(self, count: int) -> list[Source] | None:
        if self.names != ["id"]:  # Other columns come from the graph's file.
            return None
        parts = spans(len(self._ids), -(-len(self._ids) // count) or 1)
        return [self._with(_ids=self._ids[part]) for part in parts] or [self]
