"""METIS: `vertices edges [fmt [ncon]]`, then a line for each vertex with its neighbours.

The three digits of `fmt` say whether a line has a vertex size, `ncon` vertex weights, and a weight after
each neighbour. An edge is listed at both its ends, and is given once.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, record_batch, to_numbers
from shoal.formats.graphs.numbered import NumberedGraph, ParsedEdges, VertexRange, imbalance_of
from shoal.formats.options import Role
from shoal.formats.source import Source
from shoal.formats.text.decoding import Text
from shoal.formats.text.rows import Dialect, TextRows, sample_lines, scan_rows

_FORM = "vertices edges [fmt [ncon]]"
_MAX_VERTEX_WEIGHTS = 1024


class _Lists(NamedTuple):
    """The lines of one chunk."""

    offsets: NDArray[np.int64]
    widths: NDArray[np.int32]
    #: The line of each neighbour.
    owners: NDArray[np.intp]
    neighbors: NDArray[np.int64]
    weights: NDArray[np.float64] | None
    vertex_values: list[pa.Array]


class MetisSource(NumberedGraph):
    dialect = Dialect(keep_empty=True, has_lists=True)
    vertex_count: int

    def __init__(self, text: Text, role: Role) -> None:
        super().__init__(text, role)
        header = next(sample_lines(text, Dialect()), None)
        if header is None:
            raise InputError(f"{self.label} is empty: it has no line `{_FORM}`")
        sizes = self.counts(header, header.cells, _FORM, 2, 4)
        self.vertex_count, self.edge_count, fmt, weight_count = (*sizes, 0, 0)[:4]
        if f"{fmt:03}".strip("01") or fmt > 111 or weight_count > _MAX_VERTEX_WEIGHTS:
            raise text.error(
                header.offset,
                f"fmt must be up to three digits 0 or 1, and ncon at most {_MAX_VERTEX_WEIGHTS}",
            )
        has_size, has_weights, self._weighted = (digit == "1" for digit in f"{fmt:03}")
        weights = (
            ["weight"] if weight_count < 2 else [f"weight{position + 1}" for position in range(weight_count)]
        )
        self.vertex_columns = ["size"] * has_size + weights * has_weights
        self.declare("metis", header, directed=False, values=[("weight", pa.float64())] * self._weighted)

    def _parse(self, rows: TextRows) -> _Lists:
        rows.drop_row_at(self.header.offset)
        skip, step = len(self.vertex_columns), 1 + self._weighted
        uneven = (rows.widths > 0) & ((rows.widths < skip) | ((rows.widths - skip) % step > 0))
        rows.refuse(uneven, "the line lacks a weight or size that the header's fmt calls for")
        fields, owners = rows.tails(skip, step)
        weights = None
        if self._weighted:
            weights = to_numbers(self.edge_values(rows.tails(skip + 1, step)[0], self.schema.field("weight")))
        neighbors = self.vertex_numbers(fields, "target", self.vertex_count)
        values = [rows.column(at).typed(pa.int64(), name) for at, name in enumerate(self.vertex_columns)]
        return _Lists(rows.offsets(), rows.widths, owners, neighbors, weights, values)

    def lists(self) -> Iterator[tuple[int, _Lists]]:
        """Each chunk, with the number of its first vertex."""
        seen = 0
        for lists in scan_rows(self.text, self.dialect, self.header.offset, self._parse):
            wanted = max(0, self.vertex_count - seen)
            if len(extra := np.flatnonzero(lists.widths[wanted:])):
                raise self.text.error(
                    int(lists.offsets[wanted + extra[0]]),
                    f"there are more lines than the {self.vertex_count:,} vertices declared "
                    "(an empty line is a vertex)",
                )
            if self.vertex_columns and not lists.widths[:wanted].all():
                offset = int(lists.offsets[lists.widths.argmin()])
                raise self.text.error(offset, f"the vertex has no {self.vertex_columns[0]}")
            yield seen + 1, lists
            seen += len(lists.offsets)
        # Editors drop empty last lines, which the count of edges shows to be harmless.
        if self.vertex_columns and seen < self.vertex_count:
            raise InputError(f"{self.label} declares {self.vertex_count:,} vertices but has {seen:,}")

    def edges(self) -> Iterator[ParsedEdges]:
        found = imbalance = 0
        for first, lists in self.lists():
            sources = lists.owners + np.int64(first)
            once = sources <= lists.neighbors
            found += int(once.sum())
            imbalance += imbalance_of(sources, lists.neighbors, lists.weights)
            columns = [array for array in (sources, lists.neighbors, lists.weights) if array is not None]
            yield ParsedEdges(
                [from_numbers(column[once]) for column in columns], lists.offsets[lists.owners[once]]
            )
        self.check_edge_count(found)
        if imbalance % 2**64:
            raise InputError(
                f"{self.label} does not list every edge at both its ends, with one weight; it may be cut "
                "short, or have lost or gained an empty line"
            )

    def vertices(self) -> Source:
        self.check_memory()
        return _WeightedVertices(self) if self.vertex_columns else VertexRange(self)


class _WeightedVertices(VertexRange):
    def __init__(self, graph: MetisSource) -> None:
        super().__init__(graph)
        self.names = ["id", *graph.vertex_columns]
        self._graph = graph

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        for first, lists in self._graph.lists():
            if count := int(np.count_nonzero(lists.widths)):
                ids = from_numbers(np.arange(first, first + count, dtype=np.int64))
                batch = record_batch(
                    [ids, *(values[:count] for values in lists.vertex_values)], self.names, count
                )
                yield batch.select(self.names if columns is None else columns)
