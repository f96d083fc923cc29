"""Graph files that are parsed whole, in memory: GraphML, GEXF, GML and Pajek."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_strings, take
from shoal.formats.arrow.casts import try_convert
from shoal.formats.graphs.attributes import with_attributes
from shoal.formats.source import MemorySource, Reading, Source
from shoal.formats.text.decoding import NOT_UTF8, Text
from shoal.formats.write.cells import plain_text

Data = dict[str, Any]


class DocumentEdge(NamedTuple):
    source: Any
    target: Any
    directed: bool
    data: Data


class Document(NamedTuple):
    #: Each vertex's attributes, by the name that the edges use.
    vertices: dict[Any, Data]
    edges: Sequence[DocumentEdge]
    #: The direction of a graph with no edges.
    directed: bool
    #: The file's own names are mere numbers, so the labels are the ids if they tell all vertices apart.
    prefers_labels: bool = False


class DocumentSource(MemorySource):
    def __init__(self, document: Document, label: str, format: str) -> None:
        vertices, edges = dict(document.vertices), document.edges
        for edge in edges:
            vertices.setdefault(edge.source, {})
            vertices.setdefault(edge.target, {})
        labels = [
            str(attributes["label"])
            for attributes in vertices.values()
            if attributes.get("label") not in (None, "")
        ]
        by_label = document.prefers_labels and len(set(labels)) == len(vertices)
        ids = _ids(labels if by_label else list(map(str, vertices)), label)
        rows = [
            {k: v for k, v in attributes.items() if not (by_label and k == "label")}
            for attributes in vertices.values()
        ]
        self._vertices = MemorySource(
            pa.table(with_attributes({"id": ids}, rows, label).arrays), label, Reading(format)
        )

        positions = {name: position for position, name in enumerate(vertices)}
        ends = {
            name: take(ids, np.array([positions[edge[end]] for edge in edges], np.int64))
            for end, name in enumerate(("source", "target"))
        }
        directions = {edge.directed for edge in edges} or {document.directed}
        if len(directions) > 1:
            ends["directed"] = pa.array([edge.directed for edge in edges])
        reading = Reading(
            format,
            has_both_directions=len(directions) > 1,
            directed=directions.pop() if len(directions) == 1 else None,
            details=(("ids", "labels" if by_label else "numbers"),) if document.prefers_labels else (),
        )
        super().__init__(
            pa.table(with_attributes(ends, [edge.data for edge in edges], label).arrays), label, reading
        )

    def vertices(self) -> Source:
        return self._vertices


def _ids(texts: list[str], label: str) -> pa.Array:
    """As in text files, they are integers if all read back unchanged."""
    if "" in texts or len(set(texts)) < len(texts):
        raise InputError(f"{label} has a vertex whose id is empty, or reads like that of another")
    ids = from_strings(texts)
    if all(re.fullmatch(r"0|-?[1-9][0-9]*", text) for text in texts):
        for type in (pa.int64(), pa.uint64()):
            if (numbers := try_convert(ids, type)) is not None:
                return numbers
    return ids if (parts := _ids_of_parts(texts)) is None else parts


def _ids_of_parts(texts: list[str]) -> pa.Array | None:
    """Shoal writes an id of several parts, such as a kind and an id, as JSON."""
    if all(text.startswith('{"') for text in texts):
        with suppress(ValueError, TypeError, OverflowError, RecursionError, pa.ArrowException):
            ids = pa.array(list(map(json.loads, texts)))
            is_plain = all(
                part.type in (pa.int64(), pa.string()) and not part.null_count for part in ids.flatten()
            )
            if is_plain and ids.type.num_fields > 1 and plain_text(ids).to_pylist() == texts:
                return ids
    return None


def whole_text(text: Text) -> str:
    """With a line feed at the end of every line."""
    data = b"".join(chunk.data for chunk in text.chunks())
    try:
        return re.sub(r"\r\n?", "\n", data.decode())
    except UnicodeDecodeError as error:
        raise text.error(error.start, NOT_UTF8) from None
