"""Strong components, each labelled by its smallest id.

Tarjan's search finds them, with a stack of its own so that no path is too long. It needs random access, so a
graph that is not at hand is first shrunk, as in Multistep (Slota, Rajamanickam and Madduri, 2014). Each
vertex learns the least key among the vertices that reach it, and among those that it reaches. If both are one
vertex's, it is in that vertex's component. An edge whose ends learn different keys lies on no cycle.
On a cluster every worker then searches the edges that are left, and holds only the vertices that they touch.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from shoal.algorithms.components.weak import components
from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.arrays import pin, zero_table
from shoal.graph.primitives.edge_map import EdgeMap
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.graph.primitives.random_access import kept_part, shrunk, touched_graph, whole_graph
from shoal.graph.primitives.sharded_forest import ends_of, roots_of
from shoal.graph.primitives.union_find import join_edges
from shoal.graph.storage.answers import VertexIds
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.store import Store
from shoal.jit.indexes import NO_INDEX
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Int64s, UInt32s
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import copy_of, fill, searchsorted, tabulate

_BYTES_PER_VERTEX = 28
#: A deeper graph is left to the search.
_MOST_SUPERSTEPS = 500
_DONE, _NO_KEY, _NO_PAIR = NO_INDEX, 2**63 - 1, -2
#: The low bits of a key are its vertex's position times an odd number, which the inverse takes back.
_HASH_BITS, _SCRAMBLE = 57, 0x13C6EF372FE94F9
_HASH_MASK, _UNSCRAMBLE = (1 << _HASH_BITS) - 1, pow(_SCRAMBLE, -1, 1 << _HASH_BITS)


def strong_components(store: Store) -> Result:
    if not store.directed or not store.vertex_count:
        return components(store)
    joined: list[list[np.ndarray]] = []
    left = shrunk(store, partial(_shrink, joined), _BYTES_PER_VERTEX)
    if store.is_shard:
        joined.append(_search_together(left))
        return store.result({"component": VertexIds(roots_of(store, ends_of(store, joined)))})
    labels = _tarjan(left)
    if joined:
        join_edges(EdgeList(joined), labels)
    return store.result({"component": VertexIds(labels)})


def _search_together(shard: Store) -> list[np.ndarray]:
    """The kept vertices that have edges, and the smallest vertex of each one's component."""
    graph, indexes = touched_graph(shard)
    kept = slice(*searchsorted(indexes, np.array([shard.ids.kept.start, shard.ids.kept.stop])))
    return [indexes[kept], take(indexes, _tarjan(graph)[kept])]


def finishing_order(store: Store) -> Result:
    """The components numbered as a search from each vertex in turn ends them: no edge leads to a later."""
    order = _tarjan(whole_graph(store, "the order of strong components"), counts=True)
    return store.result({"order": from_numbers(kept_part(store, order).astype(np.int64))})


class _LeastKey(NamedTuple):
    keys: Int64s

    def message(self, source: int) -> int:
        return self.keys[source]

    def condition(self, target: int, key: int) -> bool:
        return key < self.keys[target]

    def combine(self, first: int, second: int) -> int:
        return min(first, second)

    def update(self, target: int, key: int) -> bool:
        self.keys[target] = key
        return True


def _shrink(joined: list[list[np.ndarray]], store: Store) -> Store | None:
    """The edges that may still lie on cycles. Pairs that share a component are added to `joined`."""
    graph, is_first = LocalGraph(store), not joined
    forward = _keys(graph, indexes := graph.indexes())
    if is_first:  # one key spreads far faster than all, and mostly finds a giant component
        pivot = graph.vertex_reduce(min, lambda span: forward[span].min())
        fill(forward, lambda span: np.where(forward[span] == pivot, pivot, _NO_KEY))
    backward, senders = copy_of(forward, is_table=True), graph.where(lambda span: forward[span] != _NO_KEY)
    for direction, keys in zip(store.stored_directions, (forward, backward), strict=True):
        work = "strong_components", (direction, is_first, _SCRAMBLE)
        if not EdgeMap(graph, direction).traverse(
            senders, _LeastKey(keys), limit=_MOST_SUPERSTEPS, checkpoints=work
        ):
            return None

    def are_done(span: slice) -> np.ndarray:
        return (forward[span] == backward[span]) & (forward[span] != _NO_KEY)

    def pair_of_keys(span: slice) -> np.ndarray:
        """A hash. If two pairs collide, that only keeps an edge which could have gone."""
        return np.where(are_done(span), _NO_PAIR, (forward[span] * _SCRAMBLE + backward[span]) & _NO_KEY)

    def root_of_key(span: slice) -> np.ndarray:
        return (roots[span] * _UNSCRAMBLE & _HASH_MASK) + graph.bounds[0]

    roots = take(forward, done := graph.where(are_done))
    joined.append([take(indexes, done), tabulate(len(done), indexes.dtype, root_of_key)])
    pairs = graph.at_ends(graph.vertex_map(np.int64, pair_of_keys))

    def on_cycles(chunk: EdgeChunk) -> list[np.ndarray]:
        ours, theirs = (pairs.take(ends) for ends in chunk.ends)
        return [ends[(ours == theirs) & (ours != _NO_PAIR)] for ends in chunk.ends]

    with pin(pairs, what="the vertices' keys"):
        return store.with_edges(store.edges.rewritten(on_cycles))


def _keys(graph: LocalGraph, indexes: VertexArray) -> VertexArray:
    """A high degree, which finds the giant component, comes first; then a hash that names the vertex."""

    def keys(span: slice) -> np.ndarray:
        degree_class = np.frexp(np.minimum(graph.layout.in_degree[span], graph.layout.out_degree[span]))[1]
        hashes = (indexes[span].astype(np.int64) - graph.bounds[0]) * _SCRAMBLE & _HASH_MASK
        return (62 - degree_class.astype(np.int64)) << _HASH_BITS | hashes

    return graph.vertex_map(np.int64, keys)


class _Stacks(NamedTuple):
    low: UInt32s
    open_vertices: UInt32s
    path: UInt32s
    heights: UInt32s
    cursors: Int64s


def _tarjan(store: Store, *, counts: bool = False) -> np.ndarray:
    rows, index_of, number_of = store.adjacency("out"), store.layout.index_of, store.layout.number_of
    labels, *stacks = (zero_table(store.vertex_count, dtype) for dtype in [np.uint32] * 5 + [np.int64])
    report("searching")
    with pin(*rows, index_of, labels, *stacks, what="the edges that may lie on cycles"):
        interruptible(lambda: _search(rows, index_of, number_of, counts, labels, _Stacks(*stacks)))
    return labels


@kernel
def _search(
    rows: Csr, index_of: UInt32s, roots: UInt32s, counts: bool, labels: UInt32s, stacks: _Stacks
) -> None:
    """A vertex's `low` is the least height, from 1, among the open vertices that it is known to reach."""
    low, open_vertices, path, heights, cursors = stacks
    height = finished = 0
    for root in roots:
        depth, vertex = -1, root
        while depth >= 0 or not low[vertex]:
            if not low[vertex]:
                open_vertices[height] = vertex
                depth, height = depth + 1, height + 1
                low[vertex] = heights[depth] = height
                path[depth], cursors[depth] = vertex, rows.starts[vertex]
            position, end, least = cursors[depth], rows.ends[vertex], low[vertex]
            while position < end and low[rows.neighbors[position]]:
                least = min(least, low[rows.neighbors[position]])
                position += 1
            low[vertex], cursors[depth] = least, position
            if position < end:  # this edge is looked at again on the way back
                vertex = rows.neighbors[position]
                continue
            if least == heights[depth]:
                label = index_of[vertex]
                for member in open_vertices[least - 1 : height]:
                    label = min(label, index_of[member])
                for member in open_vertices[least - 1 : height]:
                    labels[index_of[member]], low[member] = finished if counts else label, _DONE
                height, finished = least - 1, finished + 1
            depth -= 1
            vertex = path[max(depth, 0)]
