"""LDBC Graphalytics: edges in `name.e`, with vertices in `name.v` and direction in `name.properties`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Self

from shoal.errors import InputError
from shoal.formats.csv.delimited import DelimitedSource, Outcome
from shoal.formats.csv.layout import find_layout
from shoal.formats.fs.files import file_if_there
from shoal.formats.fs.input_file import InputFile
from shoal.formats.options import ReadOptions
from shoal.formats.source import Source
from shoal.formats.text.decoding import Text
from shoal.formats.text.rows import TextRows


class GraphalyticsSource(DelimitedSource):
    def __init__(self, text: Text, options: ReadOptions) -> None:
        options = replace(options, header=options.header or False)
        layout = find_layout(text, "edgelist", options, "edges", ())
        if not options.names and not options.header:
            layout = replace(
                layout, names=[*("source", "target", "weight")[: len(layout.names)], *layout.names[3:]]
            )
        super().__init__(text, layout, options)
        self._options = ReadOptions(header=False, encoding=options.encoding, delimiter=options.delimiter)
        self._vertex_file = _beside(text.file, "v")
        self._properties = _beside(text.file, "properties")
        directed = {"true": True, "false": False}.get(self._property("directed").lower())
        self.reading = replace(self.reading, format="graphalytics", named=True, directed=directed)
        declared = self._property("meta.edges")
        self._edge_count = int(declared) if re.fullmatch(r"[0-9]{1,40}", declared) else None

    def _property(self, key: str) -> str:
        if self._properties is None:
            return ""
        settings = b"".join(chunk.data for chunk in Text(self._properties).chunks(sampling=True))
        pattern = rf"(?m)(?:^|\r)[ \t]*graph\.\S+\.{re.escape(key)}[ \t]*[=:][ \t]*(\S*)"
        found = re.search(pattern, settings.decode("latin-1"))
        return found[1] if found else ""

    def scan(self, work: Callable[[TextRows], Outcome]) -> Iterator[Outcome]:
        found = 0
        for count, outcome in super().scan(lambda rows: (len(rows), work(rows))):
            found += count
            yield outcome
        if self._properties and self._edge_count not in (None, found):
            raise InputError(
                f"{self.label} has {found:,} edges, but {self._properties.label} declares "
                f"{self._edge_count:,}"
            )

    def pieces(self, count: int) -> list[Self]:
        """Only the whole can be held against the declared number of edges."""
        return super().pieces(count if self._edge_count is None else 1)

    def vertices(self) -> Source | None:
        if self._vertex_file is None:
            return None
        text = Text(self._vertex_file, self._options.encoding)
        layout = find_layout(text, "edgelist", self._options, "vertices", ())
        source = DelimitedSource(text, replace(layout, names=["id", *layout.names[1:]]), self._options)
        source.reading = replace(source.reading, named=True)
        return source


def _beside(file: InputFile, ending: str) -> InputFile | None:
    stem, found = re.subn(r"(?i)\.e(\.\w+)?$", "", file.label)
    paths = [f"{stem}.{ending}{packing}" for packing in ("", ".gz", ".bz2", ".zst") if found]
    return next(filter(None, map(file_if_there, paths)), None)
