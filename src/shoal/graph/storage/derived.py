"""Graphs made from another: filtered, reversed, or with parallel edges merged. Ids are not sorted again."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from shoal.dataflow.sql.syntax import quoted
from shoal.dataflow.table import as_source, from_source
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.formats.arrow.large_integers import holds_integers
from shoal.graph.ids.runs import recode
from shoal.graph.storage.columns import Column, ColumnSource
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import held
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put, take, take_from_each
from shoal.runtime.memory.pieces import arange, concatenate, cut, fill, positions_where, tabulate


def subgraph(store: Store, edges: np.ndarray | None, vertices: np.ndarray | None) -> Store:
    """Keep the vertices at these sorted rows, and the flagged edges between them. None keeps all.

    The rows are among the vertices that this worker keeps. This is a collective.
    """
    if edges is None and vertices is not None and (few := _edges_in_rows(store, vertices)) is not None:
        sources, targets = np.searchsorted(vertices, store.edges.take(few)).astype(np.uint32)
        smaller = vertex_subset(store, vertices, shares=True)[0]
        return _cut_down(smaller, EdgeList([(sources, targets)]), few, shares=True)
    keep = tabulate(len(store.edges), np.bool_, lambda _: True) if edges is None else edges
    smaller = store
    if vertices is not None:
        smaller, left = vertex_subset(store, vertices, shares=False)
        is_kept = flags_at(left, store.local_count)
        for end in ("sources", "targets"):
            is_inside = take(is_kept, store.edges.column(end))
            fill(keep, lambda span, is_inside=is_inside: keep[span] & is_inside[span])  # type: ignore[misc]
    kept_edges = store.edges.where(keep)
    if vertices is not None:
        new_index = memory.empty(store.local_count, np.uint32, is_table=True)
        put(new_index, left, arange(len(left), np.uint32))
        recode([ends for chunk in kept_edges.chunks for ends in chunk.ends], new_index)
    return _cut_down(smaller, kept_edges, positions_where(len(keep), keep.__getitem__), shares=False)


def flags_at(indexes: np.ndarray, count: int) -> np.ndarray:
    put(flags := memory.zeros(count, np.bool_, is_table=True), indexes, True)
    return flags


def _edges_in_rows(store: Store, vertices: np.ndarray) -> np.ndarray | None:
    """The positions of the edges between a few vertices. None if no rows are built, or these are not few."""
    built = [direction for direction in store.stored_directions if store.has_built(direction)]
    if not (built and not store.is_shard and are_few(len(vertices), store.vertex_count)):
        return None
    numbers, rows = take(store.layout.number_of, vertices), store.adjacency(built[0])
    starts, ends = take_from_each([rows.starts, rows.ends], numbers)
    if not are_few(int((ends - starts).sum()), len(store.edges)):
        return None
    places = rows._replace(starts=starts, ends=ends).places(np.arange(len(numbers)))
    inside = places[np.isin(take(rows.neighbors, places), numbers)]
    return np.unique(take(store.edge_positions(built[0]), inside))


def are_few(count: int, total: int) -> bool:
    """Whether looking them up beats a pass over all, and they are one piece of work within the budget."""
    return count <= 16 + total // 64 and len(cut(count)) <= 1


def _cut_down(store: Store, edges: EdgeList, positions: np.ndarray, *, shares: bool) -> Store:
    columns = {name: column.subset(positions, shares=shares) for name, column in store.edge_columns.items()}
    return store.with_run(edges, columns)


def vertex_subset(store: Store, rows: np.ndarray, *, shares: bool) -> tuple[Store, np.ndarray]:
    """These vertices with their columns and no edges, and the local indexes that are left.

    `shares` is as in `Column.subset`.
    """
    columns = {name: column.subset(rows, shares=shares) for name, column in store.vertex_columns.items()}
    smaller, left = store.among(rows, store.ids.with_own(store.ids.own.subset(rows)))
    return replace(smaller, vertex_columns=columns, edges=EdgeList([]), built=Forms()), left


def reversed_graph(store: Store) -> Store:
    return replace(
        store,
        edges=EdgeList([(targets, sources) for _, sources, targets in store.edges.chunks]),
        built=Forms(),
    )


def facing(store: Store, direction: str) -> Store:
    """The graph in which out-edges lead "out", "in" or "both" ways. It is kept, with all that it builds."""
    if direction not in ("out", "in", "both", "all"):
        raise InputError(f"direction must be out, in or both, not {direction!r}")
    if direction == "out" or not store.directed:
        return store
    if direction == "in":
        return store.built.get("reversed", lambda: reversed_graph(store), uses_weights=True)
    return store.built.get(
        "undirected", lambda: replace(store, directed=False, built=Forms()), uses_weights=True
    )


def checked_aggregates(store: Store, aggregates: Mapping[str, str]) -> Mapping[str, str]:
    """If there are none, the sum of the weights."""
    if taken := [name for name in aggregates if name.lower() in ("source", "target")]:
        raise InputError(f"an aggregate cannot be called {taken[0]}, as the edge's end is")
    return aggregates or {store.weight or "weight": _summed_weights(store)}


def merged_edges(store: Store, aggregates: Mapping[str, str]) -> tuple[Store, np.ndarray]:
    """One edge for each pair of ends, with the aggregates as its columns; and where each pair first stood."""
    sources, targets = store.edges.column("sources"), store.edges.column("targets")

    def pair(span: slice) -> np.ndarray:
        ends = sources[span], targets[span]
        low, high = ends if store.directed else (np.minimum(*ends), np.maximum(*ends))
        return low.astype(np.uint64) << 32 | high

    keys = {
        "shoal:pair": tabulate(len(sources), np.uint64, pair),
        "shoal:row": arange(len(sources), np.int64),
    }
    ours = {name: held(from_numbers(values)) for name, values in keys.items()}
    rows = from_source(ColumnSource("the edges", store.edge_columns, ours))
    merged = rows.group_by("shoal:pair").agg(**aggregates, **{"shoal:first": 'min("shoal:row")'})
    source = as_source(merged.sort("shoal:first"))
    source.label = "the merged edges"
    firsts = concatenate([to_numbers(batch.column(0)) for batch in source.batches(["shoal:first"])], np.int64)
    names = [] if store.ignores_weights else [store.weight, "weight"]
    merged_store = replace(
        store,
        edges=EdgeList([take_from_each([sources, targets], firsts)]),
        edge_columns={name: Column(source, name) for name in aggregates},
        weight=next((name for name in names if name in aggregates), None),
        built=Forms(),
    )
    return merged_store, firsts


def _summed_weights(store: Store) -> str:
    if store.weight is None:
        return "count(*)"
    if holds_integers(store.edge_columns[store.weight].type):
        return f"sum({quoted(store.weight)})"
    if not pa.types.is_floating(store.edge_columns[store.weight].type):
        store.edge_weights()  # refuses text that the cast would round
    return f"sum(CAST({quoted(store.weight)} AS DOUBLE))"
