"""Each vertex's last step on a shortest path, found in one pass over the edges once distances are known.

Of several nearer vertices that would do, it is the one with the smallest id, however the search ran.
"""

from collections.abc import Callable

import numpy as np

from shoal.algorithms.places import pooled
from shoal.algorithms.rows import weight_at
from shoal.formats.arrow.arrays import read_only
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.store import Store
from shoal.jit.indexes import NO_INDEX
from shoal.jit.intrinsics import atomic_min
from shoal.jit.kernel import template as kernel
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import tabulate


def steps_back(store: Store, hops: np.ndarray) -> np.ndarray:
    distances = tabulate(len(hops), np.float64, lambda it: np.where(hops[it] < 0, np.inf, hops[it]))
    return tight_edges(store, distances, lambda _: read_only(np.empty(0)))[0]


def tight_edges(
    store: Store, distances: np.ndarray, weights_of: Callable[[slice], np.ndarray]
) -> tuple[np.ndarray, EdgeList]:
    """By index, the nearer vertex that a shortest path comes from; and the edges that add nothing to one."""
    nearer = tabulate(store.vertex_count, np.uint32, lambda _: NO_INDEX, is_table=True)

    def level_edges(chunk: EdgeChunk) -> np.ndarray:
        weights, found = weights_of(chunk.span), []
        for ends in [chunk.ends] if store.directed else [chunk.ends, chunk.ends[::-1]]:
            is_level = np.zeros(len(chunk.sources), np.bool_)
            _look_back(*ends, weights, read_only(distances), nearer, is_level)
            found.append([it[is_level] for it in ends])
        return np.concatenate(found, axis=1)

    with memory.pin(distances, nearer, what="the distances and predecessors"):
        level = store.edges.rewritten(level_edges)
    return pooled(store, nearer, np.minimum), level


@kernel
def _look_back(
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    distances: np.ndarray,
    nearer: np.ndarray,
    is_level: np.ndarray,
) -> None:
    for edge in range(len(sources)):
        source, target = sources[edge], targets[edge]
        if distances[source] + weight_at(weights, edge) == distances[target] < np.inf:
            if distances[source] == distances[target]:
                is_level[edge] = source != target
            elif source < nearer[target]:
                atomic_min(nearer, target, source)
