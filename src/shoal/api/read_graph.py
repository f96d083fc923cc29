"""Graphs from files."""

import inspect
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
from shoal.graph.ingest.choose_columns import Key, Weight, names_in, record_names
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
    """Read a graph from edge files in any supported format, or open a saved graph.

    Whatever you do not state is found from the files' names and content.

    Parameters
    ----------
    paths : str, path or list of them
        Files, globs, folders or `s3://` URLs, or one folder that `Graph.save` wrote.
    vertices : path, list or table, optional
        All the ids, with any other columns. By default the vertices are the edges' ends. Of the options for
        reading files, only `encoding`, `decimal` and `origin` apply to this file too.
    source, target : str or tuple of str, optional
        The column of each end, or several columns that make one id. By default they are a pair of names such
        as `id_l` and `id_r`, or else the first two columns. If that is in doubt, it is an error.
    weight : str or False, optional
        The column of weights, or False to ignore weights. By default it is the column called `weight`, or the
        third of a file with no header. If you name it, algorithms with a `weighted` option use it by default.
    id : str or tuple of str, default "id"
        The id column, or columns, of `vertices`.
    kinds : tuple of two str, optional
        The kind of vertex of the sources, and that of the targets. An id is then the pair (kind, id).
    directed : bool, optional
        By default it is what the input says, or else True.
    invalid : {"error", "drop"}, default "error"
        What to do with an edge whose end is null or is not in `vertices`. Results count the dropped edges in
        `counters["dropped_edges"]`.
    partitioning : str or function, default "range"
        How a cluster's machines share the graph: by "range" or "hash" of the ids, or by a function from an id
        to a whole number. GAS programs can also use the vertex cuts "random", "grid" and "greedy".
    format : str, optional
        Such as "csv", "parquet" or "graphml".
    header : bool, optional
        Whether the first row of text holds the columns' names.
    names, types : optional
        A list of the columns' names, and a dict with the types of some of them.
    delimiter, decimal, encoding : str, optional
        The text between fields, the decimal mark, and the character encoding.
    skip_rows : int, default 0
        How many lines to leave out at the top of each file.
    quote, escape : str, optional
        The character around a field, or None for none, and the character before a quote inside a field.
    sheet : str or int, optional
        The worksheet of a workbook.
    origin : bool, default False
        Add the columns `file` and `row`.

    Returns
    -------
    Graph

    Raises
    ------
    InputError
        If a file is missing or damaged, the ends' columns are in doubt, or an edge has an invalid end. A
        saved graph refuses the options that would change its vertices, its ends or its direction.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("roads.csv").write_text("from,to,km\\nAyr,Troon,12\\nTroon,Irvine,10\\n")
    >>> graph = shoal.read_graph("roads.csv", weight="km", directed=False)
    >>> graph.shortest_paths("Ayr").to_arrow().to_pydict()
    {'id': ['Ayr', 'Irvine', 'Troon'], 'distance': [0.0, 22.0, 12.0]}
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
        expected = [*names_in(id), *record_names(edges.names)]
        listed = open_source(vertices, shared, role="vertices", expected=expected)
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


# Only the commands pass `_sieve`, so help() and the reference leave it out.
_signature = inspect.signature(read_graph)
read_graph.__signature__ = _signature.replace(  # type: ignore[attr-defined]
    parameters=[parameter for name, parameter in _signature.parameters.items() if name != "_sieve"]
)


def _is_paths(value: object) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return bool(items) and all(isinstance(item, str | os.PathLike) for item in items)
