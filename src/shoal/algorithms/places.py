"""What an algorithm written in kernels needs in order to run on a cluster too.

On one machine these cost nothing. On a cluster most are meetings, which all members call in one order.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from shoal.errors import warn
from shoal.formats.arrow.arrays import from_numbers
from shoal.formats.source import MemorySource
from shoal.graph.distributed.edge_shuffle import EdgeFields, shuffle_edges, toward
from shoal.graph.distributed.local_partition import under_layout
from shoal.graph.distributed.shard import Shard, plain
from shoal.graph.partition.methods import hashed_parts
from shoal.graph.storage.columns import Column
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.store import Direction, Store
from shoal.runtime.engine import current_engine
from shoal.runtime.group.communicator import communicator

Value = TypeVar("Value")

_ENDS = ("sources", "targets")


def pooled(store: Store, values: np.ndarray, merge: np.ufunc = np.add) -> np.ndarray:
    """Every member's values, merged element by element."""
    return communicator().all_reduce(values, merge) if isinstance(store, Shard) else values


def of_all(store: Store, value: Value) -> list[Value]:
    """Every member's small value."""
    return communicator().all_gather(value) if isinstance(store, Shard) else [value]


def own_part(store: Store, count: int) -> slice:
    return communicator().own_slice(count) if isinstance(store, Shard) else slice(0, count)


def lanes(store: Store, items: np.ndarray) -> list[np.ndarray]:
    """This member's items, dealt out to its threads. Like items often stand together, so they alternate."""
    own = items[communicator().rank :: communicator().size] if isinstance(store, Shard) else items
    count = min(current_engine().workers, len(own)) or 1
    return [own[lane::count].copy() for lane in range(count)]


def graph_everywhere(store: Store, edges: EdgeList) -> Store:
    """The directed graph of all members' `edges`, with no columns, whole on each."""
    if isinstance(store, Shard):
        store, edges = (
            plain(store),
            EdgeList([[communicator().all_gather_array(edges.column(it)) for it in _ENDS]]),
        )
    return replace(store, edges=edges, directed=True, edge_columns={}, weight=None, built=Forms())


def whole_graph(store: Store, algorithm: str, *, weighted: bool) -> Store:
    """For an algorithm that must see all the edges at once."""
    if not isinstance(store, Shard):
        return store
    warn(f"{algorithm} cannot share out the edges, so each machine of the cluster gets a copy of them all")
    whole = replace(graph_everywhere(store, store.edges), directed=store.directed)
    if not (weighted and store.is_weighted):
        return whole
    weights = MemorySource(
        pa.table({"weight": from_numbers(communicator().all_gather_array(store.edge_weights()))})
    )
    return replace(whole, edge_columns={"weight": Column(weights, "weight")}, weight="weight")


def own_rows(store: Store, direction: Direction, *, weighted: bool) -> Store:
    """Each edge is on one member. In a directed graph, so is each row in this direction."""
    if not isinstance(store, Shard):
        return store
    owners = hashed_parts(slice(0, store.vertex_count), communicator().size)
    columns = frozenset([store.weight] if weighted and store.weight else [])
    return under_layout(shuffle_edges(store, toward(owners, [direction]), EdgeFields(columns)), store)
