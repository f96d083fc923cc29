"""RDF as N-Triples. A triple whose object is a literal describes its subject, and is no edge."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shoal.formats.arrow.arrays import from_strings, record_batch, to_numbers
from shoal.formats.options import Role
from shoal.formats.source import MemorySource, Reading, Source
from shoal.formats.text.decoding import Chunk, Text, TextError
from shoal.formats.text.lines import line_starts, split_lines
from shoal.formats.text.source import TextSource

_ESCAPE = r"\\u[0-9A-Fa-f]{4}|\\U[0-9A-Fa-f]{8}"
_IRI = rf'<(?:[^\x00-\x20<>"\\]|{_ESCAPE})+>'
_NODE = rf'{_IRI}|_:[^\s<>"#]*[^\s<>"#.]'
_LITERAL = rf'"(?:[^"\\]|\\.)*"(?:\^\^{_IRI}|@[A-Za-z0-9-]+)?'
_TRIPLE = (
    rf"^\s*(?P<subject>{_NODE})\s*(?P<predicate>{_IRI})\s*"
    rf"(?:(?P<object>{_NODE})|(?P<literal>{_LITERAL}))\s*\.\s*(?:#.*)?$"
)
_COLUMNS = ["subject", "predicate", "object", "literal"]


class NTriplesSource(TextSource):
    """As a table it has every triple, with a null `object` beside a `literal`."""

    def __init__(self, text: Text, role: Role) -> None:
        self._text = text
        self.label = text.label
        self.names = _COLUMNS[:3] if role == "edges" else _COLUMNS
        self.reading = Reading("ntriples", details=text.file.details)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema((name, pa.string()) for name in self.names)

    def _rows(self, chunk: Chunk) -> tuple[pa.RecordBatch, NDArray[np.int64]]:
        triples, offsets = _triples(chunk)
        if "literal" in self.names:
            return triples, offsets
        is_edge = triples["object"].is_valid()
        return triples.filter(is_edge), offsets[to_numbers(is_edge)]

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        wanted = self.names if columns is None else columns
        return (rows.select(wanted) for rows, _ in self._text.scan(self._rows) if rows.num_rows)

    def locate(self, row: int) -> str:
        return self._text.place_of_row((offsets for _, offsets in self._text.scan(self._rows)), row)

    def _settings(self) -> tuple[object, ...]:
        return ()

    def vertices(self) -> Source:
        return resources_of([self])


def resources_of(graphs: Sequence[NTriplesSource]) -> Source:
    """Every subject and object, once."""

    def distinct(chunk: Chunk) -> pa.Array:
        triples, _ = _triples(chunk)
        ends = pa.concat_arrays([triples["subject"], triples["object"]])
        return pc.unique(ends).drop_null().cast(pa.large_string())

    pieces = [piece for graph in graphs for piece in graph._text.scan(distinct)]
    ids = pc.unique(pa.chunked_array(pieces, pa.large_string()))
    return MemorySource(pa.Table.from_arrays([ids], ["id"]), graphs[0].label, Reading("ntriples"))


def _triples(chunk: Chunk) -> tuple[pa.RecordBatch, NDArray[np.int64]]:
    """The chunk's triples and their offsets."""
    lines = split_lines(chunk)
    is_triple = pc.invert(pc.match_substring_regex(lines, r"^\s*(#|$)"))
    offsets = chunk.offset + line_starts(chunk.data)[:-1][to_numbers(is_triple)]
    terms = pc.extract_regex(lines.filter(is_triple), _TRIPLE)
    if terms.null_count:
        raise TextError(
            int(offsets[to_numbers(terms.is_null()).argmax()]),
            "expected a triple, as in <subject> <predicate> <object> . (convert Turtle and N-Quads first)",
        )
    *nodes, literals = terms.flatten()
    columns = [*(_unescaped(pc.ascii_trim(node, "<>"), offsets) for node in nodes), literals]
    empty, null = from_strings(["", None])
    columns = [pc.if_else(pc.equal(column, empty), null, column) for column in columns]
    return record_batch(columns, _COLUMNS, len(terms)), offsets


def _unescaped(iris: pa.Array, offsets: NDArray[np.int64]) -> pa.Array:
    if not pc.match_substring(iris, "\\").true_count:
        return iris
    texts = iris.to_pylist()
    for position, text in enumerate(texts):
        try:
            # Some writers escape a character as a pair of surrogates.
            halves = re.sub(_ESCAPE, lambda escape: chr(int(escape[0][2:], 16)), text)
            texts[position] = halves.encode("utf-16", "surrogatepass").decode("utf-16")
        except (ValueError, OverflowError):
            raise TextError(int(offsets[position]), f"{text!r:.80} escapes no character") from None
    return from_strings(texts)
