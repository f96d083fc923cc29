"""Graphs from files."""

import os
from collections.abc import Sequence
from typing import Any, Unpack

from shoal.api.graph import Graph
from shoal.api.handle import TableOrSource
from shoal.api.loading import build_graph, open_graph, rows_of
from shoal.errors import InputError
from shoal.formats.fs.paths import PathName
from shoal.formats.keywords import ReadKeywords, read_options, shows_read_keywords
from shoal.formats.open import open_source
from shoal.formats.options import ReadOptions
from shoal.graph.ids.numbering import Sieve
from shoal.graph.ingest.build import Invalid
from shoal.graph.ingest.choose_columns import Key, Weight, names_in
from shoal.graph.partition.methods import Partitioning
from shoal.graph.storage.saved import is_saved_graph


@shows_read_keywords
def read_graph(
    paths: PathName | Sequence[PathName],
    *,
    vertices: Any = None,
    source: Key | None = None,
    target: Key | None = None,
    weight: Weight = None,
    id: Key = "id",
    kinds: tuple[str, str] | None = None,
    directed: bool | None = None,
    invalid: Invalid = "error",
    partitioning: Partitioning = "range",
    _sieve: Sieve | None = None,
    **keywords: Unpack[ReadKeywords],
) -> Graph:
    """A graph from edge files in any supported format, or from a saved graph.

    The keywords are those of `Graph` and `read`. `vertices` is a path or a table; of `read`'s keywords,
    only `encoding`, `decimal` and `origin` apply to it too.
    """
    options = read_options("read_graph", keywords)
    only = paths[0] if isinstance(paths, list | tuple) and len(paths) == 1 else paths
    if is_saved_graph(only):
        handle = open_graph(only, weight, partitioning)  # type: ignore[arg-type]
        if (
            vertices is not None
            or id != "id"
            or source
            or target
            or kinds
            or options != ReadOptions()
            or directed not in (None, handle.facts.directed)
        ):
            raise InputError(
                f"{only} is a saved graph, {'directed' if handle.facts.directed else 'undirected'} and with "
                "its vertices and endpoints fixed: to change how it is read, import the original again"
            )
        return Graph._from_handle(handle)

    edges = open_source(paths, options, role="edges", expected=names_in(source, target, weight))
    if edges.reading.has_both_directions and directed is not False:
        raise InputError(
            f"{edges.label} has both directed and undirected edges; --undirected (directed=False in Python) "
            "ignores all directions. shoal.read gives the edges with a column `directed`, so that you can "
            "add the reversed ones and pass them to shoal.Graph"
        )
    listed: TableOrSource | None
    if _is_paths(vertices):
        shared = ReadOptions(decimal=options.decimal, encoding=options.encoding, origin=options.origin)
        listed = open_source(vertices, shared, role="vertices", expected=names_in(id))
    else:
        listed = None if vertices is None else rows_of(vertices)
    return Graph._from_handle(
        build_graph(
            edges,
            listed,
            partitioning,
            source=source,
            target=target,
            weight=weight,
            id=id,
            kinds=kinds,
            directed=directed,
            invalid=invalid,
            sieve=_sieve,
        )
    )


def _is_paths(value: object) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return bool(items) and all(isinstance(item, str | os.PathLike) for item in items)
