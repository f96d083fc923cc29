"""Counts the matches of a triangle or a 4-cycle from wedges, which are paths of two edges.

Each match is counted at its vertex of highest degree, the *root* (Chiba and Nishizeki, 1985). The paths that
lead back from the root to the far corner are added up in a dense array, and each wedge that leads forwards to
that corner then reads its entry. No pair of paths is ever formed, so a 4-cycle costs two passes over the
wedges however many matches it has. Parallel edges are one entry with a multiplicity.

The root may be at any corner of the pattern. Corners from which the pattern looks the same share one pass.
If the root is at several corners of a match, the match belongs to the first of them.
"""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.patterns.join_leapfrog import MOST, capped_product, capped_sum
from shoal.algorithms.patterns.join_terms import Subjoin
from shoal.algorithms.patterns.rows import RankedRows, Way, looped_ranks, ranked_rows
from shoal.graph.primitives.arrays import zero_table
from shoal.graph.primitives.intersect import degree_ranks
from shoal.graph.storage.store import Store
from shoal.jit.indexes import ONE
from shoal.jit.intrinsics import prefetch, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Bools, Int64s, UInt32s
from shoal.runtime.memory.lookups import put
from shoal.runtime.memory.pieces import largest, tabulate

#: The wedges of one call of the kernel, which take some milliseconds.
_WORK = 1 << 22
_NO_WEIGHTS = np.empty(0, np.int64)


class Hop(NamedTuple):
    """The edges of a term, on the way from the root to the far corner."""

    rows: RankedRows
    #: By rank, the weights of the corner that they lead to. Empty if all are 1.
    weights: Int64s
    #: 1 if that corner may be the root again, or else 0.
    may_return: int


class Corner(NamedTuple):
    """The pattern as seen from one corner. In a triangle `back_again` is unused."""

    weights: Int64s
    forth: Hop
    forth_again: Hop
    back: Hop
    back_again: Hop
    is_triangle: bool


class FarCorners(NamedTuple):
    #: By rank, the paths that lead back to the root. It is all zeros between roots.
    paths: Int64s
    #: The ranks that have any.
    reached: UInt32s


def cycle_of(join: Subjoin) -> list[int] | None:
    """The variables in their order round it, if the join is just a triangle or a 4-cycle."""
    length, terms = len(join.variables), join.terms.values()
    if length not in (3, 4) or len(terms) != length or join.comparisons or join.orderings:
        return None
    if any(len(join.adjacent(variable)) != 2 for variable in join.variables):
        return None
    cycle = [join.variables[0]]
    while len(cycle) < length:
        cycle.append(min(join.adjacent(cycle[-1]).difference(cycle)))
    return cycle


class WedgeCounter:
    """Of the variables that must differ, it heeds only those that an edge joins."""

    def __init__(self, store: Store, join: Subjoin, cycle: list[int]) -> None:
        self._store, self._join, self._looped = store, join, looped_ranks(store)
        self._weights = {variable: self._by_rank(weights) for variable, weights in join.weights.items()}
        self._rows: dict[tuple[Way, int, bool], RankedRows] = {}
        #: Each pass has a corner and says whether its roots have loops. It then has the number of times that
        #: a match counts, first if its far corner is not the root and then if it is.
        self._passes: dict[Hashable, tuple[Corner, bool, list[int]]] = {}
        for place in range(len(cycle)):
            for has_loop in (False, True) if len(self._looped) else (False,):
                self._add_pass(cycle[place:] + cycle[:place], set(cycle[place + 1 :]), has_loop)
        self.tables = [array for rows in self._rows.values() for array in rows] + [*self._weights.values()]
        parallel = max(largest(rows.multiplicities) for rows in self._rows.values()) or 1
        weights = sorted([1, 1, *map(largest, self._weights.values())])
        #: The innermost loops add without a check. This bounds their sums.
        self.may_overflow = 2 * len(store.edges) * parallel**2 * weights[-1] * weights[-2] >= MOST

    def scratch(self) -> FarCorners:
        count = self._store.vertex_count
        return FarCorners(zero_table(count, np.int64), zero_table(count + 1, np.uint32))

    def count(self, far: FarCorners, roots: slice) -> Iterator[int]:
        for corner, has_loop, (times, times_if_root) in self._passes.values():
            root = roots.start
            while root < roots.stop:
                root, apart, same = _count_wedges(
                    corner, self._looped, has_loop, far, root, roots.stop, _WORK
                )
                yield times * apart + times_if_root * same

    def _add_pass(self, cycle: list[int], later: set[int], has_loop: bool) -> None:
        """The root is the cycle's first variable, and only the `later` ones may be the same vertex."""

        def hop(start: int, end: int) -> Hop:
            may_return = end == far or (has_loop and end in later)
            return Hop(self._rows_between(start, end), self._weights.get(end, _NO_WEIGHTS), int(may_return))

        root, second, far, last = *cycle[:3], cycle[-1]
        back = hop(root, last)
        hops = hop(root, second), hop(second, far), back, back if last == far else hop(last, far)
        corner = Corner(self._weights.get(root, _NO_WEIGHTS), *hops, last == far)
        key = id(corner.weights), has_loop, *((id(rows), id(weights), tie) for rows, weights, tie in hops)
        times = self._passes.setdefault(key, (corner, has_loop, [0, 0]))[2]
        times[0] += 1
        times[1] += far in later

    def _rows_between(self, start: int, end: int) -> RankedRows:
        term = next(term for term in self._join.terms.values() if term.ends == {start, end})
        way, drops_loops = term.way_from(start, self._store.directed), term.ends in self._join.unequal
        if (key := (way, id(term.keep), drops_loops)) not in self._rows:
            self._rows[key] = ranked_rows(self._store, way, term.keep, drops_loops=drops_loops)
        return self._rows[key]

    def _by_rank(self, weights: np.ndarray) -> np.ndarray:
        ranked = zero_table(len(weights), np.int64)
        put(ranked, degree_ranks(self._store), tabulate(len(weights), np.int64, weights.__getitem__))
        return ranked


@inline
def _entry(values: np.ndarray, place: int | np.uint64) -> Any:
    return np.int64(values[place]) if len(values) else 1


@inline
def _length(start: np.uint64, end: np.uint64) -> Any:
    return np.int64(end - start)


@inline
def _row(rows: RankedRows, rank: int) -> tuple[np.uint64, np.uint64]:
    return np.uint64(rows.starts[to_word(rank)]), np.uint64(rows.starts[to_word(rank) + ONE])


@inline
def _spread(
    rows: RankedRows, rank: int, lowest: int, weight: int, far: FarCorners, count: int
) -> tuple[int, int]:
    """Add paths along a row, down to the rank `lowest`. Return how many ranks are reached, and the work."""
    (start, end), (paths, reached) = _row(rows, rank), far
    at = start
    while at < end and rows.neighbors[at] >= lowest:
        corner = rows.neighbors[at]
        known, reached[to_word(count)] = paths[corner], corner
        paths[corner] = known + weight * _entry(rows.multiplicities, at)
        count, at = count + (known == 0), at + ONE
    return count, _length(start, at)


@inline
def _prefetch_wedges(first: RankedRows, second: RankedRows, root: int) -> None:
    """Start to load the middle vertices' rows for a later root, and where those lie for one later still."""
    if root + 4 < len(first.starts) - 1:
        start, end = _row(first, root + 4)
        for at in range(start, min(end, start + np.uint64(16))):
            prefetch(second.starts, first.neighbors[at])
        start, end = _row(first, root + 2)
        for at in range(start, min(end, start + np.uint64(16))):
            if first.neighbors[at] < root:
                break
            prefetch(second.neighbors, second.starts[first.neighbors[at]])


@kernel
def _count_wedges(
    corner: Corner, looped: Bools, has_loop: bool, far: FarCorners, root: int, stop: int, work: int
) -> tuple[int, int, int]:
    """Return the next root, the matches whose far corner is not their root, and those where it is."""
    _, forth, forth_again, back, back_again, is_triangle = corner
    paths, apart, same, onward = far.paths, 0, 0, forth_again.rows
    while root < stop and work > 0:
        root_weight, count, work = _entry(corner.weights, to_word(root)), 0, work - 8
        if not root_weight or (len(looped) > 0 and looped[to_word(root)]) != has_loop:
            root += 1
            continue
        _prefetch_wedges(forth.rows, onward, root)
        if is_triangle:
            count, spent = _spread(back.rows, root, root, 1, far, 0)
            work -= spent
        else:
            _prefetch_wedges(back.rows, back_again.rows, root)
            at, end = _row(back.rows, root)
            while at < end and back.rows.neighbors[at] + back.may_return > root:
                middle = back.rows.neighbors[at]
                weight = _entry(back.rows.multiplicities, at) * _entry(back.weights, middle)
                if weight:
                    count, spent = _spread(back_again.rows, middle, root, weight, far, count)
                    work -= spent + 8
                at += ONE
        if len(forth_again.weights):
            for rank in far.reached[:count]:
                paths[rank] *= forth_again.weights[rank]
        at, end = _row(forth.rows, root)
        while count and at < end and forth.rows.neighbors[at] + forth.may_return > root:
            middle = forth.rows.neighbors[at]
            weight = capped_product(_entry(forth.weights, middle), root_weight)
            weight = capped_product(_entry(forth.rows.multiplicities, at), weight)
            (start, row_end), closed = _row(onward, middle), 0
            place = start
            while place < row_end and onward.neighbors[place] > root:
                closed += paths[onward.neighbors[place]] * _entry(onward.multiplicities, place)
                place += ONE
            apart = capped_sum(apart, capped_product(closed, weight))
            if place < row_end and onward.neighbors[place] == root:
                closed = paths[to_word(root)] * _entry(onward.multiplicities, place)
                same = capped_sum(same, capped_product(closed, weight))
            at, work = at + ONE, work - _length(start, place) - 8
        for entry in range(to_word(count)):
            paths[far.reached[entry]] = 0
        root += 1
    return root, apart, same
