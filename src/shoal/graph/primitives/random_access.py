"""For the few methods that must read any edge at any time, such as a depth-first search.

An algorithm declares that need by calling one of these, and gets a graph whose edges are all on its worker.
It then `pin`s what it reads, which on disk warns if that exceeds the budget.

Such a graph's indexes start from zero and have 32 bits. `kept_part` and `as_global` lead back to the shard's.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.errors import InputError, warn
from shoal.formats.arrow.arrays import from_numbers
from shoal.formats.source import MemorySource
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.primitives.by_index import index_type
from shoal.graph.primitives.localise import localise
from shoal.graph.storage.columns import Column
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.store import Store
from shoal.graph.tuning import tuning
from shoal.jit.indexes import MAX_VERTICES, GlobalIndex, LocalIndex
from shoal.runtime.engine import current_engine
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import copy_of, pieces, tabulate

#: Shrinking goes on while two rounds leave at most this share of the edges.
_WORTHWHILE = 0.9
#: A sharded graph with more vertices is not small, however few edges it has.
_MOST_COPIED_VERTICES = 1 << 21


class _IdsFromZero(IdDictionary):
    """The ids of a whole graph. They stay with their keepers, so it has no `values`."""

    def __init__(self, directory: IdDictionary) -> None:
        self._directory, self._first = directory, directory.bounds[0]

    @property
    def type(self) -> pa.DataType:
        return self._directory.type

    def __len__(self) -> int:
        return len(self._directory)

    def __getitem__(self, index: int) -> Any:
        return self._directory[int(self._first + index)]

    def stream(self, indexes: np.ndarray, pieces: list[slice] | None = None) -> Iterator[pa.Array]:
        return self._directory.stream(indexes + self._first, pieces)


def gather_edges(store: Store, dtype: type, first: int) -> list[np.ndarray]:
    """The sources and the targets of all workers' edges, by global index less `first`."""

    def gathered(local: np.ndarray) -> np.ndarray:
        own = tabulate(len(local), dtype, lambda span: store.global_indexes(local[span]) - first)
        return store.communicator.all_gather_array(own)

    return [gathered(store.edges.column(end)) for end in ("sources", "targets")]


def whole_graph(store: Store, algorithm: str | None, *, weighted: bool = False) -> Store:
    """All vertices and edges, with no columns but the weights. This is a collective.

    Copying them is worth a warning if `algorithm` is named.
    """
    if not store.is_shard:
        return store
    if store.vertex_count > MAX_VERTICES:
        raise InputError(
            f"{algorithm or 'this algorithm'} needs the whole graph on each machine, which can hold at most "
            f"{MAX_VERTICES:,} vertices, but the graph has {store.vertex_count:,}. Run it on a subgraph"
        )
    if algorithm and not store.communicator.is_alone:
        warn(
            f"{algorithm} cannot share out the edges, so each machine of the cluster gets a copy of them all"
        )
    edges = EdgeList([gather_edges(store, LocalIndex, int(store.ids.bounds[0]))])
    whole = Store(_IdsFromZero(store.ids), edges, store.directed, store.origin)
    if not (weighted and store.is_weighted):
        return whole
    weights = from_numbers(store.communicator.all_gather_array(store.edge_weights()))
    column = Column(MemorySource(pa.table({"weight": weights})), "weight")
    return replace(whole, edge_columns={"weight": column}, weight="weight")


def touched_graph(shard: Store) -> tuple[Store, np.ndarray]:
    """All edges, with only the vertices that they touch; and those vertices' global indexes. A collective."""
    sources, targets = gather_edges(shard, index_type(shard), 0)
    edges, indexes = localise((sources[span], targets[span]) for span in pieces(len(sources)))
    return Store(IdDictionary(from_numbers(indexes)), edges, shard.directed, shard.origin), indexes


def kept_part(store: Store, values: np.ndarray) -> np.ndarray:
    """From a value for each vertex of the whole graph, those for `store.result`."""
    kept, first = store.ids.kept, int(store.ids.bounds[0])
    return values if len(kept) == len(values) else copy_of(values[kept.start - first : kept.stop - first])


def as_global(store: Store, indexes: np.ndarray) -> np.ndarray:
    """The global indexes of some vertices of the whole graph."""
    first = store.ids.bounds[0]
    return tabulate(len(indexes), GlobalIndex, lambda span: indexes[span] + first) if first else indexes


def is_at_hand(store: Store, more_bytes: int) -> bool:
    """Whether random access costs little: the graph is small, or is in one machine's memory."""
    if count_edges(store) <= tuning.get().small_graph_edges:
        return not store.is_shard or store.vertex_count <= _MOST_COPIED_VERTICES
    return not store.is_shard and memory.fit(*store.adjacency("out"), more=more_bytes)


def has_room_for(store: Store, table_bytes: int) -> bool:
    """Whether the graph `is_at_hand`, and every worker could also hold new tables of this size."""
    return is_at_hand(store, table_bytes) and all(store.communicator.all_gather(memory.fit(more=table_bytes)))


def shrunk(store: Store, shrink: Callable[[Store], Store | None], bytes_per_vertex: int) -> Store:
    """The graph once `shrink` has dropped edges until the rest are few, or at hand. This is a collective.

    It stops early if `shrink` gives None, or if two rounds together gain little.
    """
    counts = [np.inf, np.inf, count_edges(store)]
    while tuning.get().small_graph_edges < counts[-1] <= _WORTHWHILE * counts[-3] and not is_at_hand(
        store, bytes_per_vertex * store.vertex_count
    ):
        if (smaller := shrink(store)) is None:
            break
        counts.append(count_edges(store := smaller))
    return store


def count_edges(store: Store) -> int:
    return sum(store.communicator.all_gather(len(store.edges)))


def deal_to_threads(store: Store, items: np.ndarray) -> list[np.ndarray]:
    """Some items for each thread of this worker. Like items often stand together, so they alternate."""
    own = items[store.communicator.rank :: store.communicator.size]
    count = min(current_engine().workers, len(own)) or 1
    return [own[thread::count].copy() for thread in range(count)]
