"""DIMACS: `p problem vertices edges`, then arcs `a u v weight` or edges `e u v`, among `c` comments."""

from collections.abc import Iterator

import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.formats.graphs.numbered import OTHER_FORMAT_ADVICE, EdgePerLine, ParsedEdges, imbalance_of
from shoal.formats.options import Role
from shoal.formats.text.decoding import Text
from shoal.formats.text.rows import Dialect, TextRows, sample_lines
from shoal.runtime.lazy import cached_property

#: The letter that starts an edge line in each problem. The PACE challenges use none.
TAGS = {
    **dict.fromkeys(("sp", "max"), "a"),
    **dict.fromkeys(("edge", "edges", "col", "clq"), "e"),
    **dict.fromkeys(("tw", "td", "tdp", "ds", "cep", "tww"), ""),
}


class DimacsSource(EdgePerLine):
    dialect = Dialect(marks="cC#%")

    def __init__(self, text: Text, role: Role) -> None:
        super().__init__(text, role)
        lines = sample_lines(text, self.dialect)
        problem = next(lines, None)
        if problem is None or problem.cells[0].lower() != "p" or len(problem.cells) < 2:
            raise InputError(
                f"{self.label} does not start with a line such as `p sp 4 3`; {OTHER_FORMAT_ADVICE}"
            )
        if problem.cells[1].lower() not in TAGS:
            raise text.error(
                problem.offset, f"the problem {problem.cells[1]!r} is not one of {', '.join(TAGS)}"
            )
        self._tag = TAGS[problem.cells[1].lower()]
        self.tags = len(self._tag)
        self.vertex_count, self.edge_count = self.counts(
            problem, problem.cells[2:], "p sp vertices edges", 2, 2
        )
        first = next((line for line in lines if line.cells[0].lower() != "n"), None)
        weight = [("weight", pa.float64())] if first and len(first.cells) > self.tags + 2 else []
        self.declare("dimacs", problem, directed=self._tag == "a", values=weight)

    def select_edges(self, rows: TextRows) -> None:
        rows.drop_row_at(self.header.offset)
        if self._tag:
            tags = rows.column(0)
            letters = (rows.text[rows.starts] | 0x20) * (tags.lengths() == 1)  # in lower case
            is_edge = letters == ord(self._tag)
            # An `n` line marks a source or sink, or weighs a vertex.
            rows.refuse(~is_edge & (letters != ord("n")), f"expected a line that starts with `{self._tag}`")
            rows.keep(is_edge)

    @cached_property
    def _lists_both_ways(self) -> bool:
        """Many colouring benchmarks list `e u v` and also `e v u`. Finding that out costs a pass."""
        imbalance = 0
        for columns, _ in self.listed_edges():
            sources, targets, *weights = map(to_numbers, columns)
            imbalance += imbalance_of(sources, targets, weights[0] if weights else None)
        return imbalance % 2**64 == 0

    def edges(self) -> Iterator[ParsedEdges]:
        if self._tag != "e" or not self._lists_both_ways:
            yield from super().edges()
            return
        lines = found = 0
        for columns, offsets in self.listed_edges():
            once = to_numbers(columns[0]) <= to_numbers(columns[1])
            lines, found = lines + len(once), found + int(once.sum())
            yield ParsedEdges([column.filter(from_numbers(once)) for column in columns], offsets[once])
        # Some headers count the lines, and some the edges.
        if found != self.edge_count:
            self.check_edge_count(lines)
