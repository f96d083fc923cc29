"""For the few methods that must read any edge at any time, such as a depth-first search.

An algorithm declares that need by calling one of these, and gets a graph whose edges are all on its worker.
It then `pin`s what it reads, which on disk warns if that exceeds the budget.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from shoal.errors import warn
from shoal.formats.arrow.arrays import from_numbers
from shoal.formats.source import MemorySource
from shoal.graph.storage.columns import Column
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.store import Store
from shoal.graph.tuning import tuning
from shoal.runtime.engine import current_engine
from shoal.runtime.memory import manager as memory

#: Shrinking goes on while two rounds leave at most this share of the edges.
_WORTHWHILE = 0.9


def gather_edges(store: Store, edges: EdgeList) -> EdgeList:
    """The edges of all workers, on each of them. This is a collective, as are the other functions."""
    if store.communicator.is_alone:
        return edges
    return EdgeList(
        [[store.communicator.all_gather_array(edges.column(end)) for end in ("sources", "targets")]]
    )


def whole_graph(store: Store, algorithm: str | None, *, weighted: bool = False) -> Store:
    """All edges, with no columns but the weights. Copying them is worth a warning if `algorithm` is named."""
    if store.communicator.is_alone:
        return store
    if algorithm:
        warn(
            f"{algorithm} cannot share out the edges, so each machine of the cluster gets a copy of them all"
        )
    whole = Store(store.ids, gather_edges(store, store.edges), store.directed, store.origin)
    if not (weighted and store.is_weighted):
        return whole
    weights = from_numbers(store.communicator.all_gather_array(store.edge_weights()))
    column = Column(MemorySource(pa.table({"weight": weights})), "weight")
    return replace(whole, edge_columns={"weight": column}, weight="weight")


def is_at_hand(store: Store, more_bytes: int) -> bool:
    """Whether random access costs little: the graph is small, or is in one machine's memory."""
    if count_edges(store) <= tuning.get().small_graph_edges:
        return True
    return store.communicator.is_alone and memory.fit(*store.adjacency("out"), more=more_bytes)


def has_room_for(store: Store, table_bytes: int) -> bool:
    """Whether the graph `is_at_hand`, and every worker could also hold new tables of this size."""
    return is_at_hand(store, table_bytes) and all(store.communicator.all_gather(memory.fit(more=table_bytes)))


def whole_after_shrinking(
    store: Store, shrink: Callable[[Store], Store | None], bytes_per_vertex: int
) -> Store:
    """As `whole_graph`, but `shrink` first drops edges until the rest are at hand.

    It stops early if `shrink` gives None, or if two rounds together gain little.
    """
    counts = [np.inf, np.inf, count_edges(store)]
    while counts[-1] <= _WORTHWHILE * counts[-3] and not is_at_hand(
        store, bytes_per_vertex * store.vertex_count
    ):
        if (smaller := shrink(store)) is None:
            break
        counts.append(count_edges(store := smaller))
    return whole_graph(store, None)


def count_edges(store: Store) -> int:
    return sum(store.communicator.all_gather(len(store.edges)))


def deal_to_threads(store: Store, items: np.ndarray) -> list[np.ndarray]:
    """Some items for each thread of this worker. Like items often stand together, so they alternate."""
    own = items[store.communicator.rank :: store.communicator.size]
    count = min(current_engine().workers, len(own)) or 1
    return [own[thread::count].copy() for thread in range(count)]
