"""One worker's part of a graph: every vertex, and one run of the edges in input order.

The runs follow each other by rank. Whatever is known by vertex, such as the ids and the layout, is the same
on every worker, so an index or a number means the same everywhere.
"""

from dataclasses import dataclass, fields
from itertools import accumulate
from typing import Any

from shoal.graph.ingest.choose_columns import Weight
from shoal.graph.partition.methods import Partitioning
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.layout import Layout, lay_out
from shoal.graph.storage.store import Store
from shoal.runtime.group.communicator import Communicator, communicator

#: The key of the form that holds how long each worker took over the same work.
PACES = "paces"


@dataclass(frozen=True)
class Shard(Store):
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

    def with_weight(self, weight: Weight) -> Store:
        changed = super().with_weight(weight)
        if self.saved and changed.built is not self.built:
            changed.built.put("saved", self.saved.with_weight(weight))
        return changed

    def with_edges(self, edges: EdgeList) -> Store:
        return as_shard(super().with_edges(edges), self.partitioning)

    def _lay_out(self) -> Layout:
        leaving, entering = map(communicator().all_reduce_counts, self.counted_ends())
        started = communicator().busy_seconds()
        layout = lay_out(leaving, entering, self.directed)
        layout.number_of  # noqa: B018
        self.built.ready[PACES] = communicator().all_gather(communicator().busy_seconds() - started)
        return layout


def as_shard(store: Store, partitioning: Partitioning) -> Shard:
    """For a store that has every vertex, and this worker's run of the edges."""
    starts = tuple(accumulate(communicator().all_gather(len(store.edges)), initial=0))
    return Shard(**parts_of(store), partitioning=partitioning, starts=starts)


def parts_of(store: Store) -> dict[str, Any]:
    return {field.name: getattr(store, field.name) for field in fields(Store)}
