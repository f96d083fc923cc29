"""From paths and options to a Source. A format's module is imported only when a file needs it."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from shoal.errors import InputError, warn
from shoal.formats.arrow.column_names import folded, matching
from shoal.formats.fs.files import find_files, paths_of
from shoal.formats.fs.input_file import InputFile
from shoal.formats.fs.paths import PathName
from shoal.formats.options import ReadOptions, Role, format_called
from shoal.formats.source import Source
from shoal.formats.text.decoding import SAMPLE_BYTES, Quoting, Text
from shoal.formats.unread import refuse_container, refuse_other_graph

if TYPE_CHECKING:
    from shoal.formats.csv.delimited import DelimitedSource

#: How files start. These go before the file's name, as a .txt file may hold any of them.
_BINARY_SIGNS = {"parquet": rb"PAR1\x15", "arrow": rb"ARROW1\0\0|\xff\xff\xff\xff"}
_XML_ROOT = rb"(?s)(\s*+(?><!--.*?-->|<[?!][^>]*+>))*+\s*<(\w+:)?"
_TEXT_SIGNS = {
    "mtx": rb"(?i)\s*%+ ?MatrixMarket\s",
    "konect": rb"(?i)\s*% ?(sym|asym|bip)[ \t]+\w*(weighted|positive|signed|dynamic)\s",
    "dimacs": rb"(?i)(\s*+c\b[^\r\n]*+)*+\s*p[ \t]+[a-z]+[ \t]+\d+[ \t]+\d+\s",
    "jsonl": rb'\s*(\[\s*)?\{\s*"',
    "pajek": rb"(?i)(\s*+%[^\r\n]*+)*+\s*\*(network|vertices)\s",
    "gml": rb"(\s*+(#|Creator\s|Version\s)[^\r\n]*+)*+\s*graph\s*\[",
    "graphml": _XML_ROOT + rb"graphml[\s>]",
    "gexf": _XML_ROOT + rb"gexf[\s>]",
    "ntriples": rb'(\s*+#[^\r\n]*+)*+\s*(<[^\s>]++>|_:\S++)[ \t]*<[^\s>]++>[ \t]*[<_"][^\r\n]*\.[ \t]*[\r\n]',
}
#: After any comments, a row that ends in a dict. The groups are what stands before it, and the delimiter.
_NETWORKX_ROW = rb"(?:\s*+#[^\r\n]*+)*+\s*+([^\r\n{]++)(?<=([ \t,;|]))\{(?:'[^\r\n]*)?\} *[\r\n]"
#: With these endings a file is not searched for a sign of text, which it need not be.
_NOT_UTF8 = (*_BINARY_SIGNS, "orc", "xlsx", "graphml", "gexf")
_DELIMITED = ("csv", "tsv", "edgelist", "xlsx")
_DOCUMENTS = ("graphml", "gexf", "gml", "pajek")
_WHOLE_GRAPHS = ("mtx", "metis", "dimacs", "konect", "graphalytics", *_DOCUMENTS)


def open_source(
    paths: PathName | Sequence[PathName],
    options: ReadOptions,
    *,
    role: Role = "table",
    expected: Sequence[str] = (),
) -> Source:
    """`role` is what the rows are for. `expected` are columns that the user named, and mark a header row."""
    if role == "vertices" and options.origin and set(expected) <= {"file", "row"}:
        # Such ids were given out by `read`, so the rows must be counted as it counts them.
        role = "table"
    files = find_files(paths)
    source = _open_files(paths, files, options, role, expected)
    source.read_from = paths_of(files)
    if role == "edges" and source.is_blank and source.reading.format != "graphalytics":
        warn(f"{source.label} is empty, so the graph has no edges")
    return source


def _open_files(
    paths: PathName | Sequence[PathName],
    files: list[InputFile],
    options: ReadOptions,
    role: Role,
    expected: Sequence[str],
) -> Source:
    only = files[0]
    if len(files) == 1 and not (options.origin or only.delta or "=" in only.path):
        return _open_file(only, options, role, expected)
    from shoal.formats.columnar import hive
    from shoal.formats.parts import Part, PartsSource
    from shoal.formats.small_files import joined

    texts = hive.folder_keys([paths] if isinstance(paths, str | os.PathLike) else paths, files)
    key_names = {name for keys in (*texts.values(), only.delta.keys if only.delta else ()) for name in keys}
    if len(files) == 1 and not (options.origin or key_names):
        return _open_file(only, options, role, expected)
    types = options.types or {}
    options = _without_types_of(key_names, only, options, role, expected)
    parts: list[Part] = []
    for position, file in enumerate(files):
        source = _open_file(file, options, role, expected)
        if not source.is_blank:
            options, expected = _like(source, options, expected)
            later = joined(files[position:], source, options)
            parts = [Part(file, _open_file(file, options, role, expected)) for file in later]
            break
    parts = [Part(file, source), *(part for part in parts if not part.source.is_blank)]
    sources = [part.source for part in parts]
    if len(parts) > 1 and (
        whole := next((source for source in sources if source.reading.format in _WHOLE_GRAPHS), None)
    ):
        raise InputError(f"{whole.label} is a whole graph, so it cannot be read together with other files")
    if options.names:
        _check_same_headers(sources)
    written = hive.read_written_table(parts[0].file) if key_names else hive.WrittenTable()
    if key_names or any(file.delta for file in files):
        keys = hive.typed_keys([part.file for part in parts], texts, sources[0].names, types, written)
        parts = [part._replace(keys=own) for part, own in zip(parts, keys, strict=True)]
    label = files[0].label
    if len(files) > 1:
        label = (
            os.fsdecode(paths)
            if isinstance(paths, str | os.PathLike)
            else f"{label} and {len(files) - 1} more"
        )
    return PartsSource(label, parts, options.origin, _vertices, written.columns)


def _without_types_of(
    keys: Collection[str], first: InputFile, options: ReadOptions, role: Role, expected: Sequence[str]
) -> ReadOptions:
    """The options for the files, which need not hold the keys of their folders."""
    types = options.types or {}
    if not (typed := {name for name in types if matching(name, list(keys))}):
        return options
    plain = replace(options, types={name: type for name, type in types.items() if name not in typed})
    stored = _open_file(first, plain, role, expected).names
    kept = {name: type for name, type in types.items() if name not in typed or matching(name, stored)}
    return replace(options, types=kept)


def _like(first: Source, options: ReadOptions, expected: Sequence[str]) -> tuple[ReadOptions, Sequence[str]]:
    """Later parts are read in the light of the first, since a small one may show too little."""
    if first.reading.format not in _DELIMITED:
        return options, expected
    layout = cast("DelimitedSource", first).layout
    if layout.decimal == "," or (layout.decimal, layout.delimiter) == (".", ";"):
        options = replace(options, decimal=layout.decimal)
    if layout.header_doubted:
        options = replace(options, header=False)
    return options, layout.header or expected


def _check_same_headers(sources: Sequence[Source]) -> None:
    """`names` go by position, so they would hide that a part has its columns in another order."""
    delimited = [cast("DelimitedSource", source) for source in sources if source.reading.format in _DELIMITED]
    headers = [(source.label, source.layout.header) for source in delimited if source.layout.header]
    for label, header in headers:
        if list(map(folded, header)) != list(map(folded, headers[0][1])):
            raise InputError(f"{label} has the header {', '.join(header)}, unlike {headers[0][0]}")


def _vertices(sources: Sequence[Source]) -> Source | None:
    formats = {source.reading.format for source in sources}
    if formats == {"ntriples"}:
        from shoal.formats.graphs.ntriples import NTriplesSource, resources_of

        return resources_of(cast(Sequence[NTriplesSource], sources))
    if formats not in ({"adjlist"}, {"sif"}):
        return sources[0].vertices()
    from shoal.formats.graphs.adjacency import NeighborListsSource, vertices_of

    return vertices_of(cast(Sequence[NeighborListsSource], sources))


def binary_format(file: InputFile) -> str | None:
    head = file.head(8)
    if head.startswith((b"ORC", b"PK\x03\x04")):
        return _format_by_end(file.seekable())
    return next((format for format, sign in _BINARY_SIGNS.items() if re.match(sign, head)), None)


def _format_by_end(file: InputFile) -> str | None:
    """Text may start with ORC too, and a workbook starts as any zip archive does."""
    with file.reporting_damage(), file.open_raw() as raw:
        raw.seek(max(0, file.size - SAMPLE_BYTES))
        end = raw.read()
    if file.head(3) == b"ORC":
        return "orc" if end[-8:-1] == b"\x82\xf4\x03\x03ORC" else None
    return "xlsx" if b"xl/workbook." in end else None


def _find_text_format(text: Text, options: ReadOptions, role: Role) -> str | None:
    stem, _, ending = text.file.name.rpartition(".")
    named = format_called(ending) if stem else None
    if named in _NOT_UTF8 or options.delimiter:
        return named
    start = next(text.chunks(sampling=True), None)
    head = start.data[:SAMPLE_BYTES] if start else b""
    format = next((format for format, sign in _TEXT_SIGNS.items() if re.match(sign, head)), None)
    if role == "edges" and format not in _DOCUMENTS:
        refuse_other_graph(text.label, ending, head)
    return format or named


def _open_file(file: InputFile, options: ReadOptions, role: Role, expected: Sequence[str]) -> Source:
    binary = binary_format(file)
    if "xlsx" in (binary, options.format):
        from shoal.formats.csv.workbook import open_workbook

        return open_workbook(file, options, role, expected)
    refuse_container(file)
    text = Text(file, options.encoding, options.skip_rows, Quoting(options.quote, options.escape))
    format = options.format or binary or _find_text_format(text, options, role)
    source = _open_typed(text, "delta" if file.delta else format, role)
    if source is None:
        return _open_untyped(text, format, options, role, expected)
    if options.names or options.types:
        from shoal.formats.retyped import RetypedSource

        return RetypedSource(source, options.names, options.types or {})
    return source


def _open_typed(text: Text, format: str | None, role: Role) -> Source | None:
    match format:
        case "parquet":
            from shoal.formats.columnar.parquet import ParquetSource

            return ParquetSource(text.file)
        case "delta":
            from shoal.formats.columnar.delta import open_delta_file

            return open_delta_file(text.file)
        case "arrow":
            from shoal.formats.columnar.source import ArrowSource

            return ArrowSource(text.file)
        case "orc":
            from shoal.formats.columnar.orc import OrcSource

            return OrcSource(text.file)
        case "xlsx":
            raise InputError(f"{text.label} is damaged, or is no workbook; if it is text, name its --format")
        case "graphml" | "gexf" | "gml" | "pajek":
            return _open_document(text, format, role)
        case "ntriples":
            from shoal.formats.graphs.ntriples import NTriplesSource

            return NTriplesSource(text, role)
        case "lines":
            from shoal.formats.text.lines import LinesSource

            return LinesSource(text)
        case "mtx":
            from shoal.formats.graphs.matrix_market import MatrixMarketSource

            return MatrixMarketSource(text, role)
        case "metis":
            from shoal.formats.graphs.metis import MetisSource

            return MetisSource(text, role)
        case "dimacs":
            from shoal.formats.graphs.dimacs import DimacsSource

            return DimacsSource(text, role)
        case "konect":
            from shoal.formats.graphs.konect import KonectSource

            return KonectSource(text, role)
    return None


def _networkx_delimiter(text: Text, options: ReadOptions) -> str | None:
    """The delimiter, if the first row ends in a dict of attributes and the user has not named the columns."""
    start = None if options.names or options.header else next(text.chunks(sampling=True), None)
    row = start and re.match(_NETWORKX_ROW, start.data[:SAMPLE_BYTES])
    return row[2].decode() if row and row[1].count(row[2]) > 1 else None


def _open_document(text: Text, format: str, role: Role) -> Source:
    from shoal.formats.extras import parsing
    from shoal.formats.graphs import gml, pajek, xml_graphs
    from shoal.formats.graphs.documents import DocumentSource

    name, read = {
        "graphml": ("GraphML", xml_graphs.read_graphml),
        "gexf": ("GEXF", xml_graphs.read_gexf),
        "gml": ("GML", gml.read_gml),
        "pajek": ("Pajek", pajek.read_pajek),
    }[format]
    with parsing(text.label, name):
        source = DocumentSource(read(text), text.label, format)
    return source.vertices() if role == "vertices" else source


def _open_untyped(
    text: Text, format: str | None, options: ReadOptions, role: Role, expected: Sequence[str]
) -> Source:
    match format:
        case "jsonl":
            from shoal.formats.text.json_lines import JsonLinesSource

            return JsonLinesSource(
                text, options, expected or (("source", "target") if role == "edges" else ("id",))
            )
        case "adjlist":
            from shoal.formats.graphs.adjacency import AdjacencySource

            return AdjacencySource(text, options)
        case "sif":
            from shoal.formats.graphs.sif import SifSource

            return SifSource(text, options)
        case "graphalytics":
            from shoal.formats.graphs.graphalytics import GraphalyticsSource

            return GraphalyticsSource(text, options)
    if delimiter := _networkx_delimiter(text, options):
        from shoal.formats.graphs.networkx_list import NetworkxListSource

        return NetworkxListSource(text, delimiter, options)
    from shoal.formats.csv.delimited import DelimitedSource
    from shoal.formats.csv.layout import find_layout

    return DelimitedSource(text, find_layout(text, format, options, role, expected), options)
