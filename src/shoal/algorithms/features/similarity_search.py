"""The kernels of `similarity`: the score of a pair, and two exact searches for a vertex's most similar.

*Counting* walks all holders of all the vertex's neighbours, as a row of A @ A.T does. That is quadratic
around a hub. *Pruning* takes the rarest neighbour first, and passes over the holders that could not enter the
top even if they shared all the neighbours that are left (Bayardo's prefix and size filters). Each holder that
it does try costs far more, so it may spend only a part of what counting would, and then counting takes over.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.features.best import ScoredRows, beats, offer, places, put_in_order
from shoal.algorithms.features.similarity_sets import NeighborSets
from shoal.jit.intrinsics import prefetch, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Bools, Floats, Int64s, UInt32s
from shoal.jit.sorted_search import gallop

MEASURES = ("jaccard", "overlap", "cosine", "adamic_adar", "common")
_JACCARD, _OVERLAP, _COSINE = range(3)
#: Work is measured in the holders that counting would walk in the same time.
_WORK_A_CALL, _WORK_A_TRY = 1 << 22, 8
#: Pruning may spend one part in so many of the work of counting.
_PRUNING_SHARE = 4
#: Counting scores so many holders before it asks again whether the rest are too large.
_STRETCH = 64
#: Any score but 0 is above it.
_LEAST_SCORE = 1e-300


class Measure(NamedTuple):
    #: Its place in MEASURES.
    kind: int
    #: By neighbour, what sharing it is worth, in units. Empty if each is worth 1.
    worths: Int64s
    unit: float


@inline
def _worth(measure: Measure, neighbor: int) -> int:
    return measure.worths[neighbor] if len(measure.worths) else 1


@inline
def _score(measure: Measure, shared: float, size: float, other_size: float) -> float:
    """Each ratio is one division of whole numbers, so equal ratios give equal floats."""
    if measure.kind == _JACCARD:
        return shared / (size + other_size - shared)
    if measure.kind == _OVERLAP:
        return shared / min(size, other_size)
    if measure.kind == _COSINE:
        return math.sqrt(shared * shared / (size * other_size))
    return shared * measure.unit


@inline
def _row(starts: Int64s, number: int) -> slice:
    return slice(starts[number], starts[number + 1])


@inline
def _shared(measure: Measure, first: UInt32s, second: UInt32s) -> int:
    shorter, longer = (first, second) if len(first) < len(second) else (second, first)
    total, place = 0, 0
    for neighbor in shorter:
        place = gallop(longer, place, len(longer), neighbor)
        if place < len(longer) and longer[place] == neighbor:
            total += _worth(measure, neighbor)
    return total


@kernel
def score_pairs(sets: NeighborSets, measure: Measure, ones: UInt32s, others: UInt32s, scores: Floats) -> int:
    """Score pairs of indexes until the time is up. Returns how many are done."""
    done, work = 0, 0
    while done < len(scores) and work < _WORK_A_CALL:
        first, second = (
            sets.neighbors[_row(sets.starts, sets.holder_of[ones[done]])],
            sets.neighbors[_row(sets.starts, sets.holder_of[others[done]])],
        )
        shared = _shared(measure, first, second)
        scores[done] = _score(measure, float(shared), float(len(first)), float(len(second))) if shared else 0
        done, work = done + 1, work + _WORK_A_TRY * (1 + min(len(first), len(second)))
    return done


@inline
def _bound(measure: Measure, size: int, other_size: Any, left: int, worth: int) -> float:
    """The highest score of a set that shares only neighbours of at most this `worth`, and `left` in all."""
    return _score(measure, float(min(left, other_size * worth)), float(size), float(other_size))


@inline
def _is_too_large(measure: Measure, size: int, other_size: Any, left: int, worth: int, least: float) -> bool:
    """Whether neither that set nor any larger one can have the `least` score."""
    return other_size * worth >= left and _bound(measure, size, other_size, left, worth) < least


@inline
def _count(sets: NeighborSets, measure: Measure, own: int, totals: Any, best: ScoredRows) -> None:
    """The rows are walked twice, since listing each holder as it is first met would take longer."""
    neighbors, left = sets.neighbors[_row(sets.starts, own)], 0
    for neighbor in neighbors:
        worth = _worth(measure, neighbor)
        left += worth
        for holder in sets.holders[_row(sets.holder_starts, neighbor)]:
            totals[holder] += worth
    size, least, totals[own] = len(neighbors), _LEAST_SCORE, 0
    for neighbor in neighbors:
        holders, worth, place = sets.holders[_row(sets.holder_starts, neighbor)], _worth(measure, neighbor), 0
        while place < len(holders):
            if _is_too_large(measure, size, np.int64(sets.sizes[holders[place]]), left, worth, least):
                break
            for holder in holders[place : place + _STRETCH]:
                score = _score(measure, float(totals[holder]), float(size), float(sets.sizes[holder]))
                totals[holder] = 0
                if score >= least:
                    offer(best, score, sets.index_of[holder])
                    least = max(least, best.scores[0])
            place += _STRETCH
        for holder in holders[place:]:
            totals[holder] = 0
        left -= worth


@inline
def _prune(
    sets: NeighborSets,
    measure: Measure,
    size_ends: UInt32s,
    own: int,
    totals: Any,
    tried: UInt32s,
    is_own: Bools,
    best: ScoredRows,
    allowance: int,
) -> int:
    """Returns the work that it spent. It has finished only if that is below its allowance."""
    neighbors = sets.neighbors[_row(sets.starts, own)]
    size, end, left, spent = len(neighbors), 1, 0, 0
    tried[0], totals[own] = own, 1
    for neighbor in neighbors:
        is_own[neighbor], left = True, left + _worth(measure, neighbor)
    for neighbor in neighbors:
        holders, worth, place = sets.holders[_row(sets.holder_starts, neighbor)], _worth(measure, neighbor), 0
        while place < len(holders) and spent < allowance:
            if place + 8 < len(holders):
                prefetch(sets.starts, holders[to_word(place + 8)])
                prefetch(sets.neighbors, sets.starts[holders[to_word(place + 4)]])
            holder, spent = holders[to_word(place)], spent + _WORK_A_TRY
            theirs = sets.neighbors[_row(sets.starts, holder)]
            if beats(best, 0, _bound(measure, size, len(theirs), left, worth), sets.index_of[holder]):
                if not totals[holder]:
                    tried[end], totals[holder], end = holder, 1, end + 1
                    shared = _shared_with_own(measure, neighbors, is_own, theirs)
                    score = _score(measure, float(shared), float(size), float(len(theirs)))
                    offer(best, score, sets.index_of[holder])
                    spent += min(len(theirs), _WORK_A_TRY * size) // 2
                place += 1
            elif _is_too_large(measure, size, len(theirs), left, worth, best.scores[0]):
                break
            else:  # The other sets of this size have the same bound, and larger ids.
                place = gallop(holders, place, len(holders), size_ends[len(theirs)])
        left -= worth
    for holder in tried[:end]:
        totals[holder] = 0
    for neighbor in neighbors:
        is_own[neighbor] = False
    return spent


@inline
def _shared_with_own(measure: Measure, neighbors: UInt32s, is_own: Bools, theirs: UInt32s) -> int:
    if len(theirs) > _WORK_A_TRY * len(neighbors):
        return _shared(measure, neighbors, theirs)
    total = 0
    for neighbor in theirs:
        total += is_own[neighbor] * _worth(measure, neighbor)
    return total


@kernel
def most_similar(
    sets: NeighborSets,
    measure: Measure,
    size_ends: UInt32s,
    top: int,
    totals: UInt32s | Int64s,
    tried: UInt32s,
    is_own: Bools,
    rows: ScoredRows,
    root: int,
    stop: int,
) -> tuple[int, int]:
    """Search from each index until `rows` is full or the time is up. Returns the next, and the rows' number.

    size_ends: by size, the first holder with a larger set.
    totals: by holder, what it shares. Like the flags by neighbour `is_own`, they are zeros between searches.
    """
    found, work = 0, 0
    while root < stop and found + top <= len(rows.scores) and work < _WORK_A_CALL:
        own, walk = sets.holder_of[root], 0
        for neighbor in sets.neighbors[_row(sets.starts, own)]:
            walk += sets.holder_starts[neighbor + 1] - sets.holder_starts[neighbor] - 1
        if walk:
            count, allowance = min(top, walk), walk // _PRUNING_SHARE
            best, spent = places(rows, found, count), allowance
            if allowance > _WORK_A_TRY * count * sets.sizes[own]:
                spent = _prune(sets, measure, size_ends, own, totals, tried, is_own, best, allowance)
            if spent >= allowance:
                _count(sets, measure, own, totals, places(rows, found, count))
                spent += walk
            found, work = found + put_in_order(best, root), work + spent
        root, work = root + 1, work + 1 + sets.sizes[own]
    return root, found
