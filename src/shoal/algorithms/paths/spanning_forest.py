"""A minimum spanning forest, whatever the edges' direction. Of equal weights the earlier edge wins.

Borůvka's rounds: each tree picks its lightest edge, so the trees at least halve. A round streams the edges
that still join two trees, with no sort and no adjacency, so it is the same on disk and on a cluster.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from shoal.algorithms.components.weak import join_edges
from shoal.algorithms.places import graph_everywhere, pooled
from shoal.algorithms.rows import weight_at
from shoal.algorithms.weights import comparable_weights
from shoal.graph.distributed.shard import Shard
from shoal.graph.storage.derived import subgraph
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.store import Store
from shoal.jit.intrinsics import atomic_min, float_bits
from shoal.jit.kernel import inline
from shoal.jit.kernel import template as kernel
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import arange, fill, for_pieces, scan

_NONE = 2**63 - 1


class _Left(NamedTuple):
    """What is left of a chunk of edges: the trees at their ends, and their places in it."""

    span: slice
    ones: np.ndarray
    others: np.ndarray
    places: np.ndarray


def spanning_forest(store: Store) -> Store:
    store.check_weights("a spanning forest", allow_infinite=True, allow_negative=True)
    weights_of, arena = comparable_weights(store), memory.Arena(12 * len(store.edges))
    first = store.first_position if isinstance(store, Shard) else 0
    trees = arange(store.vertex_count, np.uint32, is_table=True)
    lightest, earliest = (memory.table(store.vertex_count, np.int64) for _ in range(2))
    is_chosen = memory.zeros(len(store.edges), np.bool_)

    def bits_of(span: slice) -> tuple[np.ndarray, bool]:
        weights = weights_of(span)
        return weights.view(np.float64), weights.dtype.kind == "i"

    def copied(chunk: EdgeChunk) -> _Left:
        return _Left(
            chunk.span, *map(arena.add, (*chunk.ends, np.arange(len(chunk.sources), dtype=np.uint32)))
        )

    def offer_weights(left: _Left) -> _Left:
        count = _offer_weights(*left[1:], *bits_of(left.span), trees, lightest)
        return _Left(left.span, *(it[:count] for it in left[1:]))

    def offer_positions(least: np.ndarray, left: _Left) -> None:
        _offer_positions(*left[1:], *bits_of(left.span), first + left.span.start, least, earliest)

    def chosen(left: _Left) -> list[np.ndarray]:
        places = np.flatnonzero(is_chosen[left.span].take(left.places))
        return [left.ones.take(places), left.others.take(places)]

    waiting = store.edges.scan(copied)
    with memory.pin(trees, lightest, earliest, what="the trees of a spanning forest"):
        while True:
            report("joining trees")
            for table in lightest, earliest:
                fill(table, lambda _: _NONE)
            waiting = [it for it in scan(offer_weights, waiting, _arrays) if len(it.places)]
            scan(partial(offer_positions, pooled(store, lightest, np.minimum)), waiting, _arrays)
            positions = pooled(store, earliest, np.minimum)
            for_pieces(partial(_choose, positions, first, is_chosen), len(positions))
            picks = graph_everywhere(store, EdgeList(scan(chosen, waiting, _arrays))).edges
            if not len(picks):
                return subgraph(store, is_chosen, None)
            join_edges(picks, trees)


def _arrays(left: _Left) -> tuple[np.ndarray, ...]:
    return left[1:]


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
    ones: np.ndarray,
    others: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    are_integers: bool,
    trees: np.ndarray,
    lightest: np.ndarray,
) -> int:
    """Move the edges that join two trees to the front, and return how many there are."""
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
    ones: np.ndarray,
    others: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    are_integers: bool,
    first: int,
    lightest: np.ndarray,
    earliest: np.ndarray,
) -> None:
    for edge in range(len(places)):
        key, position = _key(weight_at(weights, places[edge]), are_integers), first + places[edge]
        for tree in (ones[edge], others[edge]):
            if key == lightest[tree] and position < earliest[tree]:
                atomic_min(earliest, tree, position)
