"""Cytoscape's SIF: each line is a vertex, and then perhaps a kind of interaction and its partners."""

from dataclasses import replace

import numpy as np

from shoal.formats.csv.layout import CsvLayout
from shoal.formats.graphs.adjacency import NeighborListsSource
from shoal.formats.options import ReadOptions
from shoal.formats.text.decoding import Text
from shoal.formats.text.rows import BLANKS, Fields, TextRows


class SifSource(NeighborListsSource):
    def __init__(self, text: Text, options: ReadOptions) -> None:
        # As in Cytoscape, one tab anywhere makes spaces part of the names.
        has_tabs = any(b"\t" in chunk.data for chunk in text.chunks())
        delimiter = options.delimiter or ("\t" if has_tabs else BLANKS)
        layout = CsvLayout(delimiter, ".", ["source", "target", "interaction"], numbered=False)
        super().__init__(text, layout, replace(options, names=None))
        self.reading = replace(self.reading, format="sif", named=True)
        self._dialect = replace(self._dialect, has_lists=True)

    def check_rows(self, rows: TextRows) -> None:
        partners, owners = rows.tails(2)
        has_partner = np.zeros(len(rows), np.bool_)
        has_partner[owners[partners.lengths() > 0]] = True
        rows.refuse(rows.column(0).lengths() == 0, "the line has an interaction but no vertex")
        rows.refuse(
            ~has_partner & (rows.column(1).lengths() > 0),
            "expected a vertex, a kind of interaction and its partners; "
            "for a plain list of edges, pass --format edgelist",
        )

    def fields(self, rows: TextRows, position: int) -> Fields:
        partners, owners = rows.tails(2)
        fields = (rows.firsts[owners], partners.fields, rows.column(1).fields[owners])[position]
        return Fields(rows, fields[partners.lengths() > 0])

    def ids(self, rows: TextRows) -> Fields:
        return Fields(rows, np.sort(np.concatenate([rows.firsts, rows.tails(2)[0].fields])))
