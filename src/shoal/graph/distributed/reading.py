"""Builds the workers' shards of a graph, each from its own run of the input."""

from dataclasses import replace
from typing import Any

from shoal.formats.source import Source, short_batches
from shoal.graph.distributed.indexer import SharedIndexer
from shoal.graph.distributed.shard import Shard, as_shard
from shoal.graph.ingest.build import build, with_integer_weights
from shoal.graph.partition.methods import Partitioning
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.allocators import release_freed


def read_shard(
    edges: Source, vertices: Source | None, partitioning: Partitioning, options: dict[str, Any]
) -> Shard:
    """`options` are those of `build`."""
    with short_batches():
        store = build(edges, vertices, indexer=(indexer := SharedIndexer()), **options)
    release_freed()
    weight = store.weight and store.edge_columns[store.weight]
    if weight and not all(communicator().all_gather(weight.kept is not None)):
        store.edge_columns[weight.name] = replace(weight, kept=None)  # It must have one type throughout.
    elif communicator().size > 1:
        store = with_integer_weights(store, communicator().all_gather)
    return as_shard(store, indexer.end_indexes, partitioning)
