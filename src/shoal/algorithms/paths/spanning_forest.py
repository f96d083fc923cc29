"""A minimum spanning forest, whatever the edges' direction. Of equal weights the earlier edge wins.

Borůvka's rounds: each tree picks its lightest edge, so the trees at least halve. A round streams the edges
that still join two trees, with no sort and no adjacency, so it is the same on disk and on a cluster.

On a cluster a worker numbers the trees that its own edges touch, and knows each one's root by global index.
The root's keeper settles which worker has the tree's lightest edge.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from shoal.algorithms.weights import comparable_weights
from shoal.graph.primitives import arrays, by_index
from shoal.graph.primitives.index_table import IndexTable
from shoal.graph.primitives.sharded_forest import ends_of, move_to_roots, roots_of
from shoal.graph.primitives.union_find import join_edges, singletons
from shoal.graph.storage.csr import weight_at
from shoal.graph.storage.derived import subgraph
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.store import Store
from shoal.jit.intrinsics import atomic_min, float_bits
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Floats, Int64s, UInt32s
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import fill, for_pieces, positions_where, scan, tabulate

_NONE = 2**63 - 1


class _Crossing(NamedTuple):
    """The edges of a chunk that still join two trees: those trees, and the edges' places in the chunk."""

    #: The position of the chunk's first edge on this worker, and of the next chunk's.
    start: int
    stop: int
    ones: UInt32s
    others: UInt32s
    places: UInt32s


def spanning_forest(store: Store) -> Store:
    store.check_weights("a spanning forest", allow_infinite=True, allow_negative=True)
    weights_of, arena = comparable_weights(store), arrays.Arena(12 * len(store.edges))
    first, trees = store.first_position, singletons(store.local_count)
    lightest, earliest = (arrays.zero_table(store.local_count, np.int64) for _ in range(2))
    sharded = _ShardedTrees(store) if store.is_shard else None
    is_chosen = arrays.zeros(len(store.edges), np.bool_)

    def bits_of(edges: _Crossing) -> tuple[np.ndarray, bool]:
        weights = weights_of(slice(edges.start, edges.stop))
        return weights.view(np.float64), weights.dtype.kind == "i"

    def copy(chunk: EdgeChunk) -> _Crossing:
        places = np.arange(len(chunk.sources), dtype=np.uint32)
        return _Crossing(chunk.span.start, chunk.span.stop, *map(arena.add, (*chunk.ends, places)))

    def offer_weights(edges: _Crossing) -> _Crossing:
        count = _offer_weights(edges, *bits_of(edges), trees, lightest)
        return _Crossing(edges.start, edges.stop, *(column[:count] for column in _columns(edges)))

    def offer_positions(edges: _Crossing) -> None:
        _offer_positions(edges, *bits_of(edges), first + edges.start, lightest, earliest)

    def chosen(edges: _Crossing) -> list[np.ndarray]:
        places = np.flatnonzero(is_chosen[edges.start : edges.stop].take(edges.places))
        return [edges.ones.take(places), edges.others.take(places)]

    waiting = store.edges.scan(copy)
    with arrays.pin(trees, lightest, earliest, what="the trees of a spanning forest"):
        while True:
            report("joining trees")
            for table in lightest, earliest:
                fill(table, lambda _: _NONE)
            waiting = [edges for edges in scan(offer_weights, waiting, _columns) if len(edges.places)]
            if not any(store.communicator.all_gather(len(waiting))):
                return subgraph(store, is_chosen, None)
            scan(offer_positions, waiting, _columns)
            positions = sharded.settle(lightest, earliest) if sharded else earliest
            for_pieces(partial(_choose, positions, first, is_chosen), len(positions))
            (sharded.join if sharded else join_edges)(EdgeList(scan(chosen, waiting, _columns)), trees)


class _ShardedTrees:
    """The trees that one worker's edges touch. Each round settles and then joins; both are collectives."""

    def __init__(self, store: Store) -> None:
        self._store, local = store, singletons(store.local_count)
        #: By the tree's number, the global index of its root.
        self._roots = tabulate(
            len(local),
            by_index.index_type(store),
            lambda span: store.global_indexes(local[span]),
            is_table=True,
        )
        #: The numbers of the trees that this worker's edges still leave.
        self._open = np.empty(0, np.uint32)

    def settle(self, lightest: np.ndarray, earliest: np.ndarray) -> np.ndarray:
        """From this worker's best edge for each tree, the positions of the best of all workers'."""
        self._open = positions_where(len(self._roots), lambda span: earliest[span] != _NONE, np.uint32)
        roots, keys, positions = (take(table, self._open) for table in (self._roots, lightest, earliest))
        least = self._least(roots, keys)
        fill(positions, lambda span: np.where(keys[span] == least[span], positions[span], _NONE))
        return self._least(roots, positions)

    def join(self, picks: EdgeList, trees: np.ndarray) -> None:
        """Number the open trees anew, and note each one's new number in `trees`."""
        pairs = [[take(self._roots, ends) for ends in chunk.ends] for chunk in picks]
        parents, roots = roots_of(self._store, ends_of(self._store, pairs)), take(self._roots, self._open)
        move_to_roots(self._store, parents, roots)
        table = IndexTable(roots)
        put(trees, self._open, table.codes)
        self._roots = table.distinct

    def _least(self, roots: np.ndarray, offers: np.ndarray) -> np.ndarray:
        least = tabulate(len(self._store.ids.kept), np.int64, lambda _: _NONE, is_table=True)
        by_index.put(self._store, least, roots, offers, np.minimum)
        return by_index.take(self._store, least, roots)


def _columns(edges: _Crossing) -> tuple[np.ndarray, ...]:
    return edges[2:]


def _choose(positions: np.ndarray, first: int, is_chosen: np.ndarray, span: slice) -> None:
    some = positions[span]
    is_chosen[some[(some >= first) & (some < first + len(is_chosen))] - first] = True


@inline
def _key(weight: float, is_integer: bool) -> int:
    """An integer that sorts as the weight does. A weight that is an integer comes viewed as a float."""
    bits = float_bits(weight + 0.0)
    return float_bits(weight) if is_integer else bits ^ (bits >> 63 & _NONE)


@kernel
def _offer_weights(
    edges: _Crossing, weights: Floats, are_integers: bool, trees: UInt32s, lightest: Int64s
) -> int:
    """Move the edges that join two trees to the front, and return how many there are."""
    _, _, ones, others, places = edges
    count = 0
    for edge in range(len(places)):
        one, other, place = trees[ones[edge]], trees[others[edge]], places[edge]
        ones[count], others[count], places[count] = one, other, place
        count += one != other
    for edge in range(count):
        key = _key(weight_at(weights, places[edge]), are_integers)
        for tree in (ones[edge], others[edge]):
            if key < lightest[tree]:
                atomic_min(lightest, tree, key)
    return count


@kernel
def _offer_positions(
    edges: _Crossing, weights: Floats, are_integers: bool, first: int, lightest: Int64s, earliest: Int64s
) -> None:
    _, _, ones, others, places = edges
    for edge in range(len(places)):
        key, position = _key(weight_at(weights, places[edge]), are_integers), first + places[edge]
        for tree in (ones[edge], others[edge]):
            if key == lightest[tree] and position < earliest[tree]:
                atomic_min(earliest, tree, position)
