"""Pajek's networks. NetworkX reads the attributes of vertices and edges, a section at a time.

Given a whole file, it merges vertices that share a label, takes a second section of edges for more of the
first, and skips lists of neighbours and weights that are no numbers.
"""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from shoal.errors import InputError
from shoal.formats.extras import library
from shoal.formats.graphs.documents import Data, Document, DocumentEdge, whole_text
from shoal.formats.text.decoding import Text
from shoal.runtime.engine import current_engine

_FIELD = re.compile(r'"([^"]*)"|(\S+)')
_DIRECTED = {"*arcs": True, "*arcslist": True, "*matrix": True, "*edges": False, "*edgeslist": False}
#: What a vertex takes while the file is read.
_VERTEX_BYTES = 400


def read_pajek(text: Text) -> Document:
    networkx = library("networkx", text.label)
    reader = _Sections()
    for number, line in enumerate(whole_text(text).split("\n"), 1):
        try:
            if line.strip() and not line.lstrip().startswith("%"):
                reader.take([quoted or plain for quoted, plain in _FIELD.findall(line)])
        except ValueError as error:
            raise InputError(f"{text.label}, line {number}: {error}") from None
    if reader.count is None:
        raise ValueError("it has no *Vertices line")
    vertices: dict[int, Data] = {number: {} for number in range(1, reader.count + 1)}
    listed = networkx.parse_pajek([f"*vertices {len(reader.vertices)}", *reader.vertices])
    for number, data in listed.nodes(data=True):
        vertices[int(number)] = {key: value for key, value in data.items() if key != "id"} | reader.known[
            int(number)
        ]
    edges = [
        DocumentEdge(int(source), int(target), directed, data | relation)
        for directed, relation, lines in reader.edges
        for source, target, data in networkx.parse_pajek(["*vertices 0", "*arcs", *lines]).edges(data=True)
    ]
    return Document(vertices, edges, any(edge[0] for edge in reader.edges), prefers_labels=True)


class _Sections:
    """Checks a file's lines, and gathers them in the forms that NetworkX reads right."""

    def __init__(self) -> None:
        self.count: int | None = None
        self.vertices: list[str] = []
        #: The labels and coordinates, by vertex.
        self.known: dict[int, Data] = {}
        #: For each section, whether it is directed, what its heading says of its edges, and its lines.
        self.edges: list[tuple[bool, Data, list[str]]] = []
        self._section = ""
        #: The vertices of the first kind, in a two-mode network.
        self._first_mode = 0
        self._matrix_rows = 0

    def take(self, fields: list[str]) -> None:
        if fields[0].startswith("*"):
            self._begin(fields[0].lower(), fields[1:])
        elif self._section == "*vertices":
            self._take_vertex(self._vertex(fields[0]), fields[1:])
        elif self._section in _DIRECTED:
            self.edges[-1][2].extend(map(_line, self._edges_of(fields)))
        elif self._section != "skipped":
            raise ValueError("expected *Vertices, *Arcs or *Edges")

    def _begin(self, section: str, rest: list[str]) -> None:
        if section in ("*partition", "*vector", "*permutation", "*cluster") or (
            section == "*vertices" and self._section == "skipped"
        ):
            section = "skipped"
        elif section == "*vertices":
            if self.count is not None:
                raise ValueError("the file holds a second network")
            if not 0 < len(rest) < 3 or not all(word.isdecimal() for word in rest):
                raise ValueError("expected the number of vertices")
            self.count, self._first_mode = int(rest[0]), int(rest[-1]) * (len(rest) - 1)
            if self.count * _VERTEX_BYTES > max(current_engine().memory, 1 << 26):
                raise ValueError(f"{self.count:,} vertices do not fit in memory")
        elif section in _DIRECTED:
            relation = {"relation": rest[-1].lstrip(":")} if rest and rest[0].startswith(":") else {}
            self.edges.append((_DIRECTED[section], relation, []))
            self._matrix_rows = 0
        elif section != "*network":
            raise ValueError(f"the section {section!r:.40} is not known")
        self._section = section

    def _vertex(self, field: str | int) -> int:
        if not str(field).isdecimal() or not 1 <= int(field) <= (self.count or 0):
            raise ValueError(f"expected a vertex from 1 to {self.count or 0}, not {field!r:.40}")
        return int(field)

    def _take_vertex(self, number: int, fields: list[str]) -> None:
        if number in self.known:
            raise ValueError(f"vertex {number} is listed twice")
        known: Data = {"label": fields.pop(0)} if fields else {}
        for axis in "xyz":
            if fields and re.fullmatch(r"[+-]?[\d.]+([eE][+-]?\d+)?", fields[0]):
                known[axis] = float(fields.pop(0))
        if len(fields) % 2:
            known["shape"] = fields.pop(0)
        self.known[number] = known
        self.vertices.append(_line([number, number, "-", "-", "-", *fields]))

    def _edges_of(self, fields: list[str]) -> Iterator[list[Any]]:
        if self._section == "*matrix":
            self._matrix_rows += 1
            if len(fields) != (columns := (self.count or 0) - self._first_mode):
                raise ValueError(f"expected {columns} entries in a row of the matrix")
            for column, entry in enumerate(fields, self._first_mode + 1):
                if _weight(entry):
                    yield [self._vertex(self._matrix_rows), column, entry]
        elif self._section.endswith("list"):
            yield from ([self._vertex(fields[0]), self._vertex(field)] for field in fields[1:])
        elif len(fields) < 2:
            raise ValueError("expected two vertices")
        else:
            yield [*map(self._vertex, fields[:2]), *map(_weight, fields[2:3]), *fields[3:]]


def _weight(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        raise ValueError(f"expected a weight, not {field!r:.40}") from None


def _line(fields: list[Any]) -> str:
    return shlex.join(map(str, fields))
