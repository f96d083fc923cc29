"""Adjacency lists: each line is a vertex, perhaps with a colon, and then its neighbours."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from shoal.formats.csv.delimited import DelimitedSource
from shoal.formats.csv.layout import CsvLayout
from shoal.formats.csv.punctuation import SAMPLE_ROWS, is_number
from shoal.formats.options import ReadOptions
from shoal.formats.source import MemorySource, Reading, Source
from shoal.formats.text.decoding import Text
from shoal.formats.text.inference import CellKind, kind_of_integers
from shoal.formats.text.rows import BLANKS, Dialect, Fields, TextRows, sample_lines


class NeighborListsSource(DelimitedSource):
    """A line has a vertex and any number of its neighbours, so a vertex need not have an edge."""

    @abstractmethod
    def ids(self, rows: TextRows) -> Fields:
        """The fields that name vertices."""

    def vertices(self) -> Source:
        return vertices_of([self])


class AdjacencySource(NeighborListsSource):
    def __init__(self, text: Text, options: ReadOptions) -> None:
        lines = list(
            islice(sample_lines(text, Dialect(options.delimiter or BLANKS, has_lists=True)), SAMPLE_ROWS)
        )
        self._colon_field = _colon_field([line.cells for line in lines])
        cells = [cell for line in lines for cell in line.cells]
        # Other ids may well hold commas, but not ids that are numbers without them.
        has_commas = any("," in cell for cell in cells) and all(
            part.rstrip(":").isdecimal() for cell in cells for part in cell.split(",") if part
        )
        if has_commas and not options.delimiter:
            raise text.error(lines[0].offset, "the lists hold commas; name the delimiter with --delimiter")
        if _lacks_space_after_colons([line.cells for line in lines]):
            raise text.error(
                lines[0].offset, "put a space after each vertex's colon, or it is part of the id"
            )
        layout = CsvLayout(
            options.delimiter or BLANKS,
            ".",
            ["source", "target"],
            is_blank=not lines,
            numbered=all(is_number(line.cells[0].rstrip(":")) for line in lines),
        )
        super().__init__(text, layout, replace(options, names=None))
        self.reading = replace(self.reading, format="adjlist", named=True)
        self._dialect = replace(self._dialect, has_lists=True)

    def check_rows(self, rows: TextRows) -> None:
        if self._colon_field is not None:
            column = rows.column(self._colon_field)
            ends, lengths = column.fields + 1, column.lengths()
            has_colon = (rows.text[rows.bounds[ends] - 1] == ord(":")) & (
                lengths == 1 if self._colon_field else lengths > 0
            )
            rows.refuse(~has_colon, "expected a colon after the vertex, as on the first lines")
            rows.bounds[ends] -= 1
        rows.refuse(rows.column(0).lengths() == 0, "the line has neighbours but no vertex")

    def fields(self, rows: TextRows, position: int) -> Fields:
        neighbors, owners = rows.tails(1)
        return Fields(rows, (neighbors.fields if position else rows.firsts[owners])[neighbors.lengths() > 0])

    def ids(self, rows: TextRows) -> Fields:
        return rows.tails(0)[0]


def _colon_field(lines: Sequence[Sequence[str]]) -> int | None:
    """The field that ends in a colon: 0 for `a: b c`, 1 for `a : b c` and None for `a b c`."""
    # One vertex that stands alone without a colon must not make the other colons part of the ids.
    lists = [cells for cells in lines if len(cells) > 1] or lines
    if all(cells[0].endswith(":") for cells in lists):
        return 0
    return 1 if all(len(cells) > 1 and cells[1] == ":" for cells in lists) else None


def _lacks_space_after_colons(lines: Sequence[Sequence[str]]) -> bool:
    """As in `1:2 3`. Ids may hold colons, but then the neighbours do too, or they are more than numbers."""
    firsts = [cells[0].split(":") for cells in lines]
    return (
        all(len(parts) == 2 and parts[0].isdecimal() for parts in firsts)
        and any(parts[1].isdecimal() for parts in firsts)
        and not any(":" in cell for cells in lines for cell in cells[1:])
    )


def vertices_of(graphs: Sequence[NeighborListsSource]) -> Source:
    """Every id that has a line or is a neighbour, once."""

    def distinct_ids(rows: TextRows) -> pa.Array:
        return pc.unique(graphs[0].ids(rows).ids()).drop_null()

    pieces = [piece for graph in graphs for piece in graph.scan(distinct_ids)]
    kind = CellKind.NOTHING
    for piece in pieces:
        kind |= CellKind.TEXT if piece.type == pa.string() else kind_of_integers(piece)
    wide = pa.large_string() if kind.arrow_type == pa.string() else kind.arrow_type
    ids = pc.unique(pa.chunked_array([piece.cast(wide) for piece in pieces], wide))
    return MemorySource(
        pa.Table.from_arrays([ids], ["id"]), graphs[0].label, Reading(graphs[0].reading.format, untyped=True)
    )
