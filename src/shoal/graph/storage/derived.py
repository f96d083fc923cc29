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
from shoal.runtime.memory.pieces import arange, concatenate, fill, positions_where, tabulate


def subgraph(store: Store, edges: np.ndarray | None, vertices: np.ndarray | None) -> Store:
    """Keep the flagged vertices, and the flagged edges between them. None keeps all."""
    keep = tabulate(len(store.edges), np.bool_, lambda _: True) if edges is None else edges
    if vertices is not None:
        for end in ("sources", "targets"):
            is_inside = take(vertices, store.edges.column(end))
            fill(keep, lambda span, is_inside=is_inside: keep[span] & is_inside[span])  # type: ignore[misc]
    positions = positions_where(len(keep), keep.__getitem__)
    edge_columns = {name: column.subset(positions) for name, column in store.edge_columns.items()}
    store = replace(store, edges=store.edges.where(keep), edge_columns=edge_columns, built=Forms())
    if vertices is None:
        return store
    kept = positions_where(len(vertices), vertices.__getitem__)
    new_index = memory.empty(len(vertices), np.uint32, is_table=True)
    put(new_index, kept, arange(len(kept), np.uint32))
    recode([ends for chunk in store.edges.chunks for ends in chunk.ends], new_index)
    return replace(
        store,
        ids=store.ids.subset(kept),
        vertex_columns={name: column.subset(kept) for name, column in store.vertex_columns.items()},
    )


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


def merged_edges(store: Store, aggregates: Mapping[str, str]) -> tuple[Store, np.ndarray]:
    """One edge for each pair of ends, with the aggregates as its columns; and where each pair first stood."""
    if taken := [name for name in aggregates if name.lower() in ("source", "target")]:
        raise InputError(f"an aggregate cannot be called {taken[0]}, as the edge's end is")
    if not aggregates:
        aggregates = {store.weight or "weight": _summed_weights(store)}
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
