"""One worker's part of a graph: a range of the ids with their columns, and a run of the edges in input order.

The ranges follow each other by rank, and so do the runs. A worker *keeps* the ids of its range. Its edges
may lead to any vertices, which they name by local indexes.
"""

from dataclasses import dataclass, field, fields
from itertools import accumulate
from typing import Any, NoReturn

import numpy as np

from shoal.graph.partition.methods import Partitioning
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.store import Store
from shoal.jit.indexes import GlobalIndex, GlobalIndexes
from shoal.runtime.group.communicator import Communicator, communicator
from shoal.runtime.memory.lookups import take


@dataclass(frozen=True)
class Shard(Store):
    """Its `ids` are an IdDirectory, and `vertex_count` is that of the whole graph."""

    #: The global index of each local one, in order. It may list vertices that no edge touches any more.
    end_indexes: GlobalIndexes = field(default_factory=lambda: np.empty(0, GlobalIndex))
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
    def local_count(self) -> int:
        return len(self.end_indexes)

    def global_indexes(self, local: np.ndarray) -> np.ndarray:
        return take(self.end_indexes, local)

    @property
    def layout(self) -> NoReturn:
        raise TypeError("a shard has no rows: its edges must first go to the owners of their ends")

    def with_edges(self, edges: EdgeList) -> Store:
        return as_shard(super().with_edges(edges), self.end_indexes, self.partitioning)


def as_shard(store: Store, end_indexes: GlobalIndexes, partitioning: Partitioning) -> Shard:
    """A collective, for a store whose ids are a directory and whose edges are this worker's run."""
    starts = tuple(accumulate(communicator().all_gather(len(store.edges)), initial=0))
    return Shard(**parts_of(store), end_indexes=end_indexes, partitioning=partitioning, starts=starts)


def parts_of(store: Store) -> dict[str, Any]:
    return {field.name: getattr(store, field.name) for field in fields(Store)}
