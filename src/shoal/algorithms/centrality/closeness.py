"""Closeness centrality, as Wasserman and Faust scale it for a graph that is not connected.

    closeness(v) = (r / the sum of their hops to v) * (r / (n - 1)), where r other vertices reach v

Every path to a leaf passes its parent, so the leaf's sums follow from the parent's. Leaves are therefore
folded into their parents until none is left, and only the rest are searched. A tree or a chain takes linear
time. In a directed graph, a leaf has one edge in and none out.
"""

from typing import NamedTuple

import numpy as np

from shoal.algorithms.centrality.all_sources import Folding, search_from_all
from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.arrays import pin, zero_table
from shoal.graph.primitives.local_graph import LocalGraph
from shoal.graph.primitives.random_access import kept_part, whole_graph
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.store import Store
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Floats, Int64s, UInt32s
from shoal.runtime.cancellation import interruptible


class _Leaves(NamedTuple):
    #: In the order in which they were folded.
    order: UInt32s
    #: By number, the exclusive or of the in-neighbours that are left. For a leaf, that is its parent.
    parents: UInt32s


def closeness_centrality(store: Store) -> Result:
    graph = LocalGraph(whole_graph(store, "an exact search from every vertex"))
    rows, count = graph.rows("out", simple=True).csr, graph.size
    is_folded, sizes, depths = graph.array(np.bool_), graph.array(np.uint32, 1), graph.array(np.float64)
    folding = Folding(is_folded, sizes, depths)
    leaves, degrees = _Leaves(graph.array(np.uint32), graph.array(np.uint32)), zero_table(count, np.int64)
    with pin(*rows, *folding, *leaves, degrees, what="the edges and their searches"):
        folded = interruptible(lambda: _fold(rows, store.directed, degrees, folding, leaves))
    sums, counts = search_from_all(store, rows, folding)
    hops = graph.vertex_map(np.float64, lambda at: np.where(is_folded[at], depths[at], sums[at]))
    reachers = graph.vertex_map(np.float64, lambda at: np.where(is_folded[at], sizes[at], counts[at]))
    with pin(hops, reachers, sizes, *leaves):
        _unfold(leaves._replace(order=leaves.order[:folded]), store.directed, sizes, hops, reachers)

    def closeness(span: slice) -> np.ndarray:
        others = reachers[span] - 1
        return others / np.maximum(hops[span], 1) * (others / max(count - 1, 1))

    scores = graph.by_index(graph.vertex_map(np.float64, closeness))
    return store.result({"closeness": from_numbers(kept_part(store, scores))})


@kernel
def _fold(rows: Csr, directed: bool, degrees: Int64s, folding: Folding, leaves: _Leaves) -> int:
    """Returns how many were folded. A directed edge out counts twice, so only a leaf has the degree 1."""
    (is_folded, sizes, depths), (order, parents), count = folding, leaves, 0
    for vertex in range(len(degrees)):
        degrees[vertex] += 2 * directed * (rows.ends[vertex] - rows.starts[vertex])
        for position in range(rows.starts[vertex], rows.ends[vertex]):
            other = np.int64(rows.neighbors[position])
            # An undirected edge is in both its ends' rows, and writing in order is quicker.
            head, tail = (other, vertex) if directed else (vertex, other)
            degrees[head] += 1
            parents[head] ^= tail
    for vertex in range(len(degrees)):
        leaf = vertex
        while degrees[leaf] == 1:
            parent = int(parents[leaf])
            degrees[leaf], order[count] = 0, leaf
            degrees[parent] -= 1 + directed
            if not directed:
                parents[parent] ^= leaf
                sizes[parent] += sizes[leaf]
                depths[parent] += depths[leaf] + sizes[leaf]
            leaf, count = parent, count + 1
    for vertex in range(len(degrees)):
        is_folded[vertex] = not degrees[vertex]  # The root of a whole tree needs no search either.
    return count


@kernel
def _unfold(leaves: _Leaves, directed: bool, sizes: UInt32s, hops: Floats, reachers: Floats) -> None:
    """All are a hop farther from the leaf than from its parent, but those folded into it, a hop nearer."""
    for leaf in leaves.order[::-1]:
        parent = leaves.parents[leaf]
        hops[leaf] = hops[parent] + reachers[parent] - (0 if directed else 2.0 * sizes[leaf])
        reachers[leaf] = reachers[parent] + directed
