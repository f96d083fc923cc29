"""Builds the workers' shards of a graph, each from its own run of the input."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.long_columns import slices
from shoal.formats.fs.place import Place
from shoal.formats.fs.refusals import UNSHARED
from shoal.formats.source import Source
from shoal.graph.distributed.shard import Shard, as_shard
from shoal.graph.ids.dictionary import has_kinds
from shoal.graph.ids.numbering import Numbering
from shoal.graph.ids.runs import recode
from shoal.graph.ingest.build import build, with_integer_weights
from shoal.graph.ingest.vertex_kinds import with_kind_column
from shoal.graph.partition.methods import Partitioning
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.saved import open_saved
from shoal.graph.storage.store import Store
from shoal.runtime.events import report
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import concatenate, evicting, tabulate


def read_shard(
    edges: Source, vertices: Source | None, partitioning: Partitioning, options: dict[str, Any]
) -> Shard:
    """`options` are those of `build`. Every worker reads all the `vertices`."""
    store = build(edges, vertices, shards=communicator().size, **options)
    if not (vertices or edges.vertices()):
        store = _with_all_ids(store)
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
    return as_shard(store, partitioning)


def _with_all_ids(store: Store) -> Store:
    """Each worker has numbered its own ids. Now each numbers them all, and renumbers its edges."""
    if not any(communicator().all_gather(store.vertex_count)):
        return store
    report("merging ids")
    numbering, own, places = Numbering(), list[np.ndarray](), [f"the ids of {store.origin.label}"]
    # Copied, since a slice would be sent with the whole of its array.
    pieces = (pa.concat_arrays([ids]) for ids in slices(store.ids.values))
    for rank, stream in enumerate(communicator().all_gather_streams(pieces)):
        for ids in evicting(stream):
            codes = numbering.add([ids], places, untyped=store.origin.untyped)
            own += codes if rank == communicator().rank else []
    all_ids = numbering.finish()
    recode([ends for chunk in store.edges.chunks for ends in chunk.ends], concatenate(own, np.uint32))
    store = replace(store, ids=all_ids)
    return with_kind_column(store) if has_kinds(all_ids.values.type) else store


def open_shard(path: Place, checksum: str, weight: Any, partitioning: Partitioning) -> Shard:
    """Of a saved graph."""
    if path.is_unshared():
        raise InputError(f"a worker cannot see {path}: it was removed, or {UNSHARED}, or s3://")
    whole = open_saved(path, checksum).with_weight(weight)
    run = communicator().own_slice(len(whole.edges))
    pairs = [
        [ends[max(0, run.start - span.start) : max(0, run.stop - span.start)] for ends in (sources, targets)]
        for span, sources, targets in whole.edges.chunks
    ]
    rows = tabulate(
        (run.stop - run.start) * bool(whole.edge_columns),
        np.int64,
        lambda span: np.arange(run.start + span.start, run.start + span.stop),
    )
    columns = {name: column.subset(rows) for name, column in whole.edge_columns.items()}
    forms = Forms()
    forms.ready |= {"layout": whole.layout, "saved": whole}
    return as_shard(replace(whole, edges=EdgeList(pairs), edge_columns=columns, built=forms), partitioning)
