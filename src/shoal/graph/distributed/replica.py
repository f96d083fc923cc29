"""One worker's part of a graph: every vertex, and one run of the edges in input order.

The runs follow each other by rank. Whatever is known by vertex, such as the ids and the layout, is the same
on every worker, so an index or a number means the same everywhere.
"""

import sys
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.long_columns import collected, concatenated, slices
from shoal.formats.source import MemorySource
from shoal.graph.distributed.shard import Shard, as_shard, parts_of
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ids.directory import IdDirectory
from shoal.graph.ingest.choose_columns import Weight
from shoal.graph.partition.methods import Partitioning
from shoal.graph.primitives.localise import localise
from shoal.graph.storage.columns import Column
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.layout import Layout, lay_out
from shoal.graph.storage.store import Store
from shoal.runtime.group.communicator import Communicator, communicator

#: The key of the form that holds how long each worker took over the same work.
PACES = "paces"


@dataclass(frozen=True)
class Replica(Store):
    partitioning: Partitioning = "range"
    #: The position of each worker's first edge, and then the number of all edges.
    starts: tuple[int, ...] = ()
    is_shard = True

    @property
    def communicator(self) -> Communicator:
        return communicator()

    @property
    def first_position(self) -> int:
        return self.starts[communicator().rank]

    @property
    def layout(self) -> Layout:
        """Of the whole graph. Its first use is a collective, which all workers must make together."""
        return self.built.get_together("layout", self._lay_out)

    @property
    def answered(self) -> slice:
        return communicator().own_slice(self.vertex_count)

    def result(self, columns: dict[str, Any], **facts: Any) -> Any:
        return self.listing({"id": self.ids.values, **columns}, self.answered, **facts)

    def with_weight(self, weight: Weight) -> Store:
        changed = super().with_weight(weight)
        if self.saved and changed.built is not self.built:
            changed.built.put("saved", self.saved.with_weight(weight))
        return changed

    def with_edges(self, edges: EdgeList) -> Store:
        return as_replica(super().with_edges(edges), self.partitioning)

    def _lay_out(self) -> Layout:
        leaving, entering = map(communicator().all_reduce_counts, self.counted_ends())
        started = communicator().busy_seconds()
        layout = lay_out(leaving, entering, self.directed)
        layout.number_of  # noqa: B018
        self.built.ready[PACES] = communicator().all_gather(communicator().busy_seconds() - started)
        return layout


def as_replica(store: Store, partitioning: Partitioning) -> Replica:
    """For a store that has every vertex, and this worker's run of the edges."""
    starts = tuple(accumulate(communicator().all_gather(len(store.edges)), initial=0))
    return Replica(**parts_of(store), partitioning=partitioning, starts=starts)


def replicated(shard: Shard) -> Replica:
    """Every vertex on every worker."""

    def gathered(own: Any) -> pa.ChunkedArray:
        streams = communicator().all_gather_streams(pa.concat_arrays([piece]) for piece in slices(own))
        return collected(chain(*streams), own.type)

    def build() -> Replica:
        ids = IdDictionary(concatenated(gathered(shard.ids.own.values), shard.ids.type))
        places = (shard.end_indexes - shard.ids.bounds[0]).astype(np.uint32)
        edges = shard.edges.rewritten(lambda chunk: [places[ends] for ends in chunk.ends])
        table = pa.table({name: gathered(column.values) for name, column in shard.vertex_columns.items()})
        columns = {name: Column(MemorySource(table, shard.origin.label), name) for name in table.column_names}
        store = replace(Store(**parts_of(shard)), ids=ids, edges=edges, vertex_columns=columns, built=Forms())
        return as_replica(store, shard.partitioning)

    found = shard.built.get_together("replica", build, uses_weights=True)
    if set(found.vertex_columns) != set(shard.vertex_columns) or any(
        column is not shard.built.ready.setdefault(("replica's column", name), column)
        for name, column in shard.vertex_columns.items()
    ):
        return build()
    return replace(found, origin=shard.origin)


def sharded(replica: Replica) -> Shard:
    span = replica.answered
    ids = IdDirectory(IdDictionary(pa.concat_arrays([replica.ids.values[span]])))
    edges, ends = localise(
        [end.astype(np.int64) + ids.bounds[0] for end in chunk.ends] for chunk in replica.edges
    )
    rows = np.arange(span.start, span.stop)
    columns = {name: column.subset(rows) for name, column in replica.vertex_columns.items()}
    store = replace(Store(**parts_of(replica)), ids=ids, edges=edges, vertex_columns=columns, built=Forms())
    shard = as_shard(store, ends, replica.partitioning)
    shard.built.put("replica", replica, uses_weights=True)
    return shard


def given_to(function: Any, shard: Shard) -> Any:
    """A function gets the shard itself if it, or its module, has `SHARDED = True`."""
    function = getattr(function, "func", function)
    is_ready = getattr(function, "SHARDED", False) or getattr(
        sys.modules[function.__module__], "SHARDED", False
    )
    return shard if is_ready else replicated(shard)
