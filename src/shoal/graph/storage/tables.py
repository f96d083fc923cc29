"""A graph's vertices, edges and triplets as Sources, whose columns load when they are read."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from shoal.dataflow.sql.syntax import check_unique
from shoal.formats.arrow.arrays import from_numbers
from shoal.formats.arrow.long_columns import collected, taken
from shoal.formats.source import Source
from shoal.graph.ids.dictionary import has_kinds
from shoal.graph.storage.answers import Answer, VertexIds
from shoal.graph.storage.columns import Column, ColumnSource, IdColumn
from shoal.graph.storage.store import Store
from shoal.runtime.memory.lookups import take_from_each
from shoal.runtime.memory.pieces import arange, fill, tabulate


def edge_table(store: Store, *, aliases: bool = True) -> Source:
    """The edges with their columns. The endpoints go by `source` and `target`, unless a column has such a
    name, and otherwise, or with `aliases`, by their own names.
    """
    return ColumnSource(
        "the edges", store.edge_columns, endpoint_columns(store, partial(_endpoints, store), aliases)
    )


def vertex_table(store: Store, *, aliases: bool = True) -> Source:
    ids = vertex_id_columns(store, held(store.ids.own.values).load, aliases)
    return ColumnSource("the vertices", store.vertex_columns, ids)


def vertex_id_columns(
    store: Store, load: Callable[[], pa.ChunkedArray], aliases: bool
) -> dict[str, IdColumn]:
    return _id_columns(store, store.origin.id, "id", load, set(store.vertex_columns), aliases)


def edges_with_ends(store: Store, names: tuple[str, str], columns: dict[str, Column] | None = None) -> Source:
    """The edges' columns, or the given ones, and their ends under these names."""
    loads = (partial(_endpoints, store, end) for end in ("sources", "targets"))
    ends = {name: IdColumn(store.ids.type, load) for name, load in zip(names, loads, strict=True)}
    return ColumnSource("the edges", columns or store.edge_columns, ends)


def vertices_with_id(store: Store, name: str) -> Source:
    return ColumnSource("the vertices", store.vertex_columns, {name: held(store.ids.own.values)})


def triplet_table(store: Store) -> Source:
    """Each edge with its columns, and those of its ends as `source_NAME` and `target_NAME`."""
    read = store.vertex_reader()
    ids = endpoint_columns(store, partial(_endpoints, store), aliases=False)
    ends = {
        f"{end}_{name}": IdColumn(column.type, partial(_at_ends, store, partial(read, name), f"{end}s"))
        for end in ("source", "target")
        for name, column in store.vertex_columns.items()
    }
    names = [*ids, *store.edge_columns, *ends]
    check_unique(names, "the table of triplets")
    source = ColumnSource("the triplets", store.edge_columns, ids | ends)
    source.names = names
    return source


def valued_edges(store: Store, values: dict[str, Answer]) -> Source:
    """`source`, `target` and some values for each edge."""
    id_type = store.ids.type
    ends = {end: IdColumn(id_type, partial(_endpoints, store, f"{end}s")) for end in ("source", "target")}
    for name, column in values.items():
        is_ids = isinstance(column, VertexIds)
        ends[name] = IdColumn(id_type, partial(store.ids.take, column.indexes)) if is_ids else held(column)
    return ColumnSource("the edges", {}, ends)


def held(values: pa.Array | pa.ChunkedArray) -> IdColumn:
    return IdColumn(values.type, partial(pa.chunked_array, getattr(values, "chunks", [values]), values.type))


def degree_columns(store: Store) -> dict[str, pa.Array]:
    """For the vertices that this worker keeps. This is a collective."""
    if store.is_shard:
        leaving, entering = map(store.sum_at_keepers, store.counted_ends())
        if not store.directed:
            leaving = entering = fill(leaving, lambda span: leaving[span] + entering[span])
    else:
        layout = store.layout
        entering, leaving = take_from_each([layout.in_degree, layout.out_degree], layout.number_of)
    both = (
        tabulate(len(leaving), np.int64, lambda it: entering[it] + leaving[it]) if store.directed else leaving
    )
    degrees = {"degree": both, "in_degree": entering, "out_degree": leaving}
    return {name: from_numbers(counts) for name, counts in degrees.items()}


def endpoint_columns(
    store: Store, load: Callable[[str], pa.ChunkedArray], aliases: bool
) -> dict[str, IdColumn]:
    """`load` gives the ids of some edges' "sources" or "targets"."""
    origin, columns = store.origin, dict[str, IdColumn]()
    taken = {*store.edge_columns, *([*origin.source, *origin.target] if aliases else ())}
    aliases = aliases or not {"source", "target"}.isdisjoint(map(str.lower, taken))
    for end, names in (("source", origin.source), ("target", origin.target)):
        columns |= _id_columns(store, names, end, partial(load, f"{end}s"), taken, aliases)
    return columns


def _endpoints(store: Store, end: str) -> pa.ChunkedArray:
    return _at_ends(store, store.ids.take, end)


def _at_ends(store: Store, read: Callable[[np.ndarray], pa.ChunkedArray], end: str) -> pa.ChunkedArray:
    """What `read` gives for each edge's end, by global index."""
    ends = store.edges.column(end)
    if not store.is_shard or len(ends) < store.local_count:
        return read(store.global_indexes(ends))
    by_local_index = read(store.global_indexes(arange(store.local_count, np.uint32)))  # each travels once
    return collected(taken(by_local_index, ends), by_local_index.type)


def _field(load: Callable[[], pa.ChunkedArray], part: int) -> pa.ChunkedArray:
    return load().flatten()[part]


def _id_columns(
    store: Store,
    names: tuple[str, ...],
    usual: str,
    load: Callable[[], pa.ChunkedArray],
    taken: set[str],
    aliases: bool,
) -> dict[str, IdColumn]:
    id_type = store.ids.type
    if not aliases and usual not in map(str.lower, taken):
        return {usual: IdColumn(id_type, load)}
    if has_kinds(id_type):  # an input's own column held no kind
        own = [name for name in names[-1:] if name.lower() != usual]
        if usual in map(str.lower, taken - set(names)):
            return {names[-1]: IdColumn(id_type, load)}
        columns = {name: IdColumn(id_type.field("id").type, partial(_field, load, 1)) for name in own}
        return columns | {usual: IdColumn(id_type, load)}
    if len(names) == 1:
        columns = {names[0]: IdColumn(id_type, load)}
    else:
        columns = {
            name: IdColumn(id_type[part].type, partial(_field, load, part)) for part, name in enumerate(names)
        }
    is_free = usual not in {name.lower() for name in (*taken, *names)}  # SQL ignores letter case
    return columns | ({usual: IdColumn(id_type, load)} if is_free else {})
