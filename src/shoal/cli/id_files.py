"""Files of ids beside the graph. A list, such as of the starts of a search, is read as --vertices is."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from shoal.algorithms.paths.starts import find_vertices
from shoal.api.graph import Graph
from shoal.cli.answers import vertices_of
from shoal.cli.graph_input import GraphInput
from shoal.dataflow.table import Table, from_source
from shoal.errors import InputError, ShoalWarning
from shoal.formats.arrow.arrays import is_numeric
from shoal.formats.arrow.column_names import matching
from shoal.formats.open import open_source
from shoal.formats.options import ReadOptions
from shoal.formats.source import Source
from shoal.formats.write.cells import plain_text
from shoal.graph.ids.dictionary import IdText
from shoal.graph.ingest.choose_columns import id_columns, names_in
from shoal.graph.selection import first_unknown


def read_table(path: str, flags: GraphInput, *, is_answer: bool) -> Table:
    """The file of a flag such as --apart. Shoal writes answers in UTF-8, whatever --encoding says."""
    options = ReadOptions(decimal=flags.decimal, encoding=None if is_answer else flags.encoding)
    return from_source(open_source(path, options))


def read_ids(path: str, flags: GraphInput, graph: Graph, *, allows_unknown: bool) -> list[Any]:
    source, key, ids = _listed(path, flags, graph, allows_unknown)
    if not source.reading.named and len(source.names) > len(key):
        raise InputError(
            f"{source.label} has {len(source.names)} fields on a line and no header, so it is unclear which "
            "are ids; put each id on a line of its own, or add a header with a column id"
        )
    return ids


def read_shares(path: str, flags: GraphInput, graph: Graph) -> dict[Any, float]:
    """From the column `share` or `weight`, or with no header the one after the ids; else 1 a row."""
    source, key, ids = _listed(path, flags, graph)
    others = [name for name in source.names if name not in key]
    columns = [*matching("share", others), *matching("weight", others)] if source.reading.named else others
    numbers = [
        name for name in others if is_numeric(source.schema.field(name).type) or name in source.numerals
    ]
    if numbers and not columns:
        raise InputError(
            f"{source.label} has no column called share or weight; if {' or '.join(map(repr, numbers))} "
            "holds the shares, rename it to share, and for equal shares list only the ids"
        )
    texts = (text for batch in source.batches(columns[:1]) for text in plain_text(batch[0]).to_pylist())
    shares = dict.fromkeys(ids, 0.0)
    for row, (id, text) in enumerate(zip(ids, texts if columns else ["1"] * len(ids), strict=True)):
        try:
            share = float(text.replace(",", ".") if columns and columns[0] in source.numerals else text)
        except (AttributeError, TypeError, ValueError):
            share = math.nan
        if not 0 <= share < math.inf:
            raise InputError(
                f"{source.locate(row)}: the share must be a number, 0 or more, not {text or ''!r}"
            )
        shares[id] += share
    return shares


def _listed(
    path: str, flags: GraphInput, graph: Graph, allows_unknown: bool = False
) -> tuple[Source, Sequence[str], list[Any]]:
    """The file, its id columns, and its ids."""
    options = ReadOptions(decimal=flags.decimal, encoding=flags.encoding)
    with warnings.catch_warnings():
        # The graph settles that doubt, since a header that is read as an id is no vertex.
        warnings.filterwarnings("ignore", ".*if it is a header, name the id column", ShoalWarning)
        source = open_source(path, options, role="vertices", expected=names_in(flags.id or "id"))
    id_type = vertices_of(graph).schema.types[0]
    lines = [] if pa.types.is_struct(id_type) else _spaced_ids(source)
    if lines and _are_ids(lines, graph, allows_unknown):
        return source, source.names, lines
    key = _key(source, flags.id, id_type)
    ids = list(_ids(source, key))
    if not ids:
        raise InputError(f"{source.label} lists no vertex")
    if not allows_unknown and (unknown := graph._handle.value(first_unknown, ids)):
        row, problem = unknown
        raise InputError(f"{source.locate(row)}: {problem}")
    return source, key, ids


def _are_ids(lines: list[IdText], graph: Graph, allows_unknown: bool) -> bool:
    """Whether whole lines are vertices. Where some may be unknown, one that holds a space decides."""
    if not allows_unknown:
        return not graph._handle.value(first_unknown, lines)
    spaced = [line for line in lines if " " in line]
    return len(graph._handle.value(find_vertices, spaced, "start", "drop").indexes) > 0


def _spaced_ids(source: Source) -> list[IdText]:
    """The lines of a plain list that was split at its spaces, since `York City` may be one id."""
    if source.reading.format != "edgelist" or len(source.names) == 1:
        return []
    header = [IdText(" ".join(source.names))] if source.reading.named else []
    return header + [
        IdText(" ".join(filter(None, words)))
        for batch in source.loose_batches(source.names, ids=source.names)
        for words in zip(*(plain_text(column).to_pylist() for column in batch.columns), strict=True)
    ]


def _key(source: Source, named: list[str] | None, id_type: pa.DataType) -> Sequence[str]:
    parts = [field.name for field in id_type] if pa.types.is_struct(id_type) else []
    # The last are the names that --flatten writes.
    for names in (parts, named, [f"id_{part}" for part in parts]):
        if names and all(matching(name, source.names) for name in names):
            return id_columns(source, tuple(names))
    if parts and not source.reading.named:
        return source.names[: len(parts)]
    return id_columns(source, "id")


def _ids(source: Source, key: Sequence[str]) -> Iterator[Any]:
    row = 0
    for batch in source.loose_batches(key, ids=key):
        for parts in zip(*(plain_text(column).to_pylist() for column in batch.columns), strict=True):
            if None in parts:
                raise InputError(f"{source.locate(row)}: the id is missing")
            yield tuple(map(IdText, parts)) if len(parts) > 1 else IdText(parts[0])
            row += 1
