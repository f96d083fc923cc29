"""One worker's part of a graph: a range of the ids with their columns, and a run of the edges in input order.

The ranges follow each other by rank, and so do the runs. A worker *keeps* the ids of its range. Its edges
may lead to any vertices, which they name by local indexes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from itertools import accumulate
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ids.directory import ShardedColumn
from shoal.graph.partition.methods import Partitioning
from shoal.graph.primitives import by_index
from shoal.graph.storage.columns import Column, load_columns
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.store import Store
from shoal.jit.indexes import NO_GLOBAL_INDEX, GlobalIndex
from shoal.runtime.group.communicator import Communicator, communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import positions_where, tabulate


@dataclass(frozen=True)
class Shard(Store):
    """Its `ids` are an IdDirectory, and `vertex_count` is that of the whole graph."""

    #: The global index of each local one, in order. It may list vertices that no edge touches any more.
    #: It may have 32 bits where that is enough.
    end_indexes: np.ndarray = field(default_factory=lambda: np.empty(0, GlobalIndex))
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
        found = take(self.end_indexes, local)
        return found if found.dtype == GlobalIndex else tabulate(len(found), GlobalIndex, found.__getitem__)

    def at_ends(self, values: np.ndarray) -> np.ndarray:
        return by_index.take(self, values, self.end_indexes)

    def vertex_reader(self) -> Callable[[str, np.ndarray], pa.ChunkedArray]:
        load_columns(self.vertex_columns.values())  # now, since that may read windows too
        values = {name: column.values for name, column in self.vertex_columns.items()}
        columns = ShardedColumn(values.__getitem__, self.ids.bounds, pa.null())
        return lambda name, indexes: columns.named(name, values[name].type).take(indexes)

    def sum_at_keepers(self, counts: np.ndarray) -> np.ndarray:
        sums = memory.zeros(len(self.ids.own), np.int64, is_table=True)
        by_index.put(self, sums, self.end_indexes, counts, np.add)
        return sums

    def among(self, rows: np.ndarray, ids: IdDictionary) -> tuple[Store, np.ndarray]:
        new = tabulate(len(self.ids.own), GlobalIndex, lambda _: NO_GLOBAL_INDEX, is_table=True)
        first = ids.kept.start
        put(
            new, rows, tabulate(len(rows), GlobalIndex, lambda span: first + np.arange(span.start, span.stop))
        )
        new = self.at_ends(new)
        left = positions_where(len(new), lambda span: new[span] != NO_GLOBAL_INDEX)
        return replace(self, ids=ids, end_indexes=take(new, left)), left

    def with_run(self, edges: EdgeList, columns: dict[str, Column]) -> Store:
        return as_shard(super().with_run(edges, columns), self.end_indexes, self.partitioning)

    @property
    def layout(self) -> NoReturn:
        raise TypeError("a shard has no rows: its edges must first go to the owners of their ends")

    def with_edges(self, edges: EdgeList) -> Store:
        return as_shard(super().with_edges(edges), self.end_indexes, self.partitioning)


def as_shard(store: Store, end_indexes: np.ndarray, partitioning: Partitioning) -> Shard:
    """A collective, for a store whose ids are a directory and whose edges are this worker's run."""
    starts = tuple(accumulate(communicator().all_gather(len(store.edges)), initial=0))
    return Shard(**parts_of(store), end_indexes=end_indexes, partitioning=partitioning, starts=starts)


def parts_of(store: Store) -> dict[str, Any]:
    return {field.name: getattr(store, field.name) for field in fields(Store)}
