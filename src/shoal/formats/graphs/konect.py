"""KONECT: `% structure weights`, perhaps `% edges rows columns`, then `source target [weight [time]]`."""

from itertools import islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shoal.errors import InputError
from shoal.formats.arrow.arrays import to_numbers
from shoal.formats.csv.punctuation import SAMPLE_ROWS
from shoal.formats.graphs.numbered import OTHER_FORMAT_ADVICE, EdgePerLine
from shoal.formats.options import Role
from shoal.formats.text.decoding import Text
from shoal.formats.text.rows import Dialect, SampledRow, TextRows, sample_lines, scan_rows

_VALUES = [("weight", pa.float64()), ("time", pa.float64())]
_REMOVAL = (
    "this line of a `dynamic` network removes an edge, so the file is a history and not one graph; "
    "pass --format edgelist for an edge on every line, or sum `weight` for each pair with shoal.read"
)


class KonectSource(EdgePerLine):
    optional_values = True

    def __init__(self, text: Text, role: Role) -> None:
        super().__init__(text, role)
        top = list(islice(sample_lines(text, Dialect(keep_marked=True)), 2))
        kind, sizes = (_words(top[position]) if position < len(top) else [] for position in (0, 1))
        if not kind or kind[0] not in ("sym", "asym", "bip"):
            raise InputError(
                f"{self.label} does not start with a line such as `% sym unweighted`; {OTHER_FORMAT_ADVICE}"
            )
        self._bipartite = kind[0] == "bip"
        self._refuses_removals = role == "edges" and kind[1:2] == ["dynamic"]
        self._sides: list[int | None] = [None, None]
        if sizes and all(word.isdecimal() for word in sizes):
            self.edge_count, *sides = self.counts(top[1], sizes, "% edges rows columns", 1, 3)
            # Unequal counts for one set of vertices do not say what its ids are.
            if len(sides) == 2 and (self._bipartite or sides[0] == sides[1]):
                self.vertex_count = sum(sides) if self._bipartite else sides[0]
                self._sides = [*sides]
        sample = islice(sample_lines(text, self.dialect), SAMPLE_ROWS)
        width = max((len(line.cells) for line in sample), default=2)
        self.declare("konect", top[0], directed=kind[0] == "asym", values=_VALUES[: max(0, width - 2)])
        self._shift = self._count_left_side() if self._bipartite else 0
        if self._bipartite:
            text.warn_once(
                top[0].offset,
                f"both sides of this bipartite graph count from 1, so {self._shift} is added to each target",
            )

    def _count_left_side(self) -> int:
        def largest(rows: TextRows) -> int:
            return int(self.vertex_numbers(rows.column(0), "source", None).max(initial=0))

        return self._sides[0] or max(scan_rows(self.text, self.dialect, 0, largest))

    def select_edges(self, rows: TextRows) -> None:
        super().select_edges(rows)
        if self._refuses_removals:
            rows.refuse(to_numbers(rows.column(2).typed(pa.float64(), "weight").fill_null(1)) < 0, _REMOVAL)

    def ends(self, rows: TextRows) -> list[NDArray[np.int64]]:
        source, target = (
            self.vertex_numbers(rows.column(end), self.names[end], self._sides[end]) for end in (0, 1)
        )
        return [source, target + self._shift]


def _words(line: SampledRow) -> list[str]:
    return " ".join(line.cells).lstrip("%").lower().split() if line.marked else []
