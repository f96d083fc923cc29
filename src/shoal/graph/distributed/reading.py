"""Builds the workers' shards of a graph, each from its own run of the input."""

from dataclasses import replace
from typing import Any

from shoal.formats.source import Source
from shoal.graph.distributed.replica import as_replica, sharded
from shoal.graph.distributed.sample_sort import sort_together
from shoal.graph.distributed.shard import Shard, as_shard
from shoal.graph.ids.dictionary import has_kinds
from shoal.graph.ingest.build import build, with_integer_weights
from shoal.graph.ingest.vertex_kinds import with_kind_column
from shoal.graph.partition.methods import Partitioning
from shoal.runtime.group.communicator import communicator


def read_shard(
    edges: Source, vertices: Source | None, partitioning: Partitioning, options: dict[str, Any]
) -> Shard:
    """`options` are those of `build`. Every worker reads all the `vertices`."""
    store = build(edges, vertices, shards=communicator().size, **options)
    counters, weight = store.origin.counters, store.weight and store.edge_columns[store.weight]
    dropped, has_weights = zip(
        *communicator().all_gather((counters.get("dropped_edges"), weight and weight.kept is not None)),
        strict=True,
    )
    if "dropped_edges" in counters:
        counters["dropped_edges"] = sum(dropped)
    if weight and not all(has_weights):  # the column must have one type throughout
        store.edge_columns[weight.name] = replace(weight, kept=None)
    elif communicator().size > 1:
        store = with_integer_weights(store, communicator().all_gather)
    if vertices or edges.vertices():
        return sharded(as_replica(store, partitioning))
    place = f"the ids of {store.origin.label}"
    ids, end_indexes = sort_together(store.ids, store.edges, place, untyped=store.origin.untyped)
    shard = as_shard(replace(store, ids=ids), end_indexes, partitioning)
    return with_kind_column(shard) if has_kinds(ids.type) else shard  # type: ignore[return-value]
