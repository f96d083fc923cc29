"""A graph as GraphML or GEXF. It is written a batch at a time, where NetworkX would hold all of it twice."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.sax.saxutils import escape

import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import decoded_type
from shoal.formats.fs.commit import check_file, writing_file
from shoal.formats.fs.paths import PathName
from shoal.formats.source import Source
from shoal.formats.write.cells import plain_text
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.threads import spans

_ENTITIES = {'"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
#: As Java, in which Gephi and Cytoscape are written, spells them.
_FLOATS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}

#: A row's id, or its two ends, and then its columns, as text for XML.
_Row = Sequence[str | None]


class _Rows(NamedTuple):
    #: The name and the XML type of each column after the ids.
    columns: list[tuple[str, str]]
    rows: Iterator[_Row]


def graph_format(path: PathName) -> str:
    """Refuse a path to which no graph can be written."""
    format = os.path.splitext(path)[1][1:].lower()
    if format not in ("graphml", "gexf"):
        raise InputError(
            f"cannot write a graph as {os.fspath(path)}: the name must end with .graphml or .gexf; "
            "for a table, write its edges"
        )
    check_file(path)
    return format


def write_graph(path: PathName, vertices: Source, edges: Source, directed: bool) -> None:
    """The first column of `vertices` is the id, and the first two of `edges` are the ends."""
    lines = _graphml if graph_format(path) == "graphml" else _gexf
    label, direction = os.fspath(path), "directed" if directed else "undirected"
    with writing_file(path) as file:
        pending = ['<?xml version="1.0" encoding="UTF-8"?>']
        for line in lines(_rows(vertices, 1, label), _rows(edges, 2, label), direction):
            if len(pending) > 4096:
                file.write("\n".join([*pending, ""]).encode())
                pending = []
            pending.append(line)
        file.write("\n".join([*pending, ""]).encode())


def _rows(source: Source, ids: int, label: str) -> _Rows:
    def rows() -> Iterator[_Row]:
        for batch in source.batches():
            for span in spans(batch.num_rows, 4096):
                check_cancelled()
                yield from zip(*(_texts(column, label) for column in batch[span].columns), strict=True)

    return _Rows(
        [(_escaped(field.name, label), _xml_type(field.type)) for field in list(source.schema)[ids:]], rows()
    )


def _xml_type(type: pa.DataType) -> str:
    type = decoded_type(type)
    if pa.types.is_integer(type) and type != pa.uint64():
        return "long"
    if pa.types.is_floating(type) or (pa.types.is_decimal(type) and type.precision <= 15):
        return "double"
    return "boolean" if pa.types.is_boolean(type) else "string"


def _texts(column: pa.Array, label: str) -> list[str | None]:
    texts = plain_text(column).to_pylist()
    if _xml_type(column.type) != "string":
        return [_FLOATS.get(text, text) for text in texts]
    return [text and _escaped(text, label) for text in texts]


def _escaped(text: str, label: str) -> str:
    if _NOT_XML.search(text):
        raise InputError(f"cannot write {label}: {text!r:.80} has a control character, which XML cannot hold")
    return escape(text, _ENTITIES)


def _graphml(vertices: _Rows, edges: _Rows, direction: str) -> Iterator[str]:
    def data(prefix: str, values: _Row) -> str:
        return "".join(
            f'<data key="{prefix}{at}">{value}</data>' for at, value in enumerate(values) if value is not None
        )

    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    for kind, prefix, rows in (("node", "v", vertices), ("edge", "e", edges)):
        for at, (name, type) in enumerate(rows.columns):
            yield f'<key id="{prefix}{at}" for="{kind}" attr.name="{name}" attr.type="{type}"/>'
    yield f'<graph edgedefault="{direction}">'
    for id, *values in vertices.rows:
        yield f'<node id="{id}">{data("v", values)}</node>'
    for source, target, *values in edges.rows:
        yield f'<edge source="{source}" target="{target}">{data("e", values)}</edge>'
    yield "</graph>\n</graphml>"


def _gexf(vertices: _Rows, edges: _Rows, direction: str) -> Iterator[str]:
    def is_own(kind: str, name: str, type: str) -> bool:
        """GEXF has its own places for the columns by which Gephi labels and weighs."""
        return (name, type) == ("label", "string") or (kind, name, type) == ("edge", "weight", "double")

    def element(kind: str, rows: _Rows, head: str, values: _Row, own: dict[str, str | None]) -> str:
        others = []
        for at, ((name, type), value) in enumerate(zip(rows.columns, values, strict=True)):
            if value is not None and (
                is_own(kind, name, type) or (kind, name, type) == ("edge", "weight", "long")
            ):
                own[name] = value
            if value is not None and not is_own(kind, name, type):
                others.append(f'<attvalue for="{at}" value="{value}"/>')
        head += "".join(f' {name}="{value}"' for name, value in own.items())
        body = f"<attvalues>{''.join(others)}</attvalues>" if others else ""
        return f"<{kind} {head}>{body}</{kind}>"

    yield '<gexf xmlns="http://www.gexf.net/1.2draft" version="1.2">'
    yield f'<graph mode="static" defaultedgetype="{direction}">'
    for kind, rows in (("node", vertices), ("edge", edges)):
        yield f'<attributes class="{kind}" mode="static">'
        for at, (name, type) in enumerate(rows.columns):
            if not is_own(kind, name, type):
                yield f'<attribute id="{at}" title="{name}" type="{type}"/>'
        yield "</attributes>"
    yield "<nodes>"
    for id, *values in vertices.rows:
        yield element("node", vertices, f'id="{id}"', values, {"label": id})
    yield "</nodes>\n<edges>"
    for number, (source, target, *values) in enumerate(edges.rows):
        yield element("edge", edges, f'id="{number}" source="{source}" target="{target}"', values, {})
    yield "</edges>\n</graph>\n</gexf>"
