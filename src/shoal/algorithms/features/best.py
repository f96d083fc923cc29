"""Keeps the best few of many scored vertices, where a tie goes to the smaller index.

They lie in the rows of the answer, with the worst first. Many are a binary heap. A few are kept sorted, which
has fewer branches to foresee.
"""

from typing import NamedTuple

import numpy as np

from shoal.graph.primitives.enumeration import Found
from shoal.jit.intrinsics import to_word
from shoal.jit.kernel import inline
from shoal.jit.signatures import Floats, UInt32s

_MOST_SORTED = 24


class ScoredRows(NamedTuple):
    """Vertices go by index."""

    roots: UInt32s
    others: UInt32s
    scores: Floats

    @classmethod
    def empty(cls, room: int) -> "ScoredRows":
        return cls(np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room))

    def found(self, names: tuple[str, str, str], count: int) -> Found:
        return {names[0]: self.roots[:count], names[1]: self.others[:count], names[2]: self.scores[:count]}


@inline
def places(rows: ScoredRows, first: int, count: int) -> ScoredRows:
    """Room for the best `count`. Each place is held by the score 0 until a higher one takes it."""
    stop = first + count
    best = ScoredRows(rows.roots[first:stop], rows.others[first:stop], rows.scores[first:stop])
    for place in range(count):
        best.others[place], best.scores[place] = 0, 0.0
    return best


@inline
def beats(best: ScoredRows, place: int, score: float, other: int) -> bool:
    rival = best.scores[to_word(place)]
    return (score > rival) | ((score == rival) & (other < best.others[to_word(place)]))


@inline
def offer(best: ScoredRows, score: float, other: int) -> None:
    if not beats(best, 0, score, other):
        return
    if len(best.scores) > _MOST_SORTED:
        _replace_worst(best, len(best.scores), score, other)
        return
    place = 0
    while place + 1 < len(best.scores) and beats(best, place + 1, score, other):
        _copy(best, place + 1, place)
        place += 1
    best.scores[to_word(place)], best.others[to_word(place)] = score, other


@inline
def _copy(best: ScoredRows, source: int, target: int) -> None:
    best.scores[to_word(target)] = best.scores[to_word(source)]
    best.others[to_word(target)] = best.others[to_word(source)]


@inline
def _replace_worst(best: ScoredRows, size: int, score: float, other: int) -> None:
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and beats(best, child + 1, best.scores[child], best.others[child])
        if not beats(best, child, score, other):
            break
        _copy(best, child, place)
        place = child
    best.scores[place], best.others[place] = score, other


@inline
def put_in_order(best: ScoredRows, root: int) -> int:
    """Make them the rows of `root`, best first. Returns how many there are."""
    size, count = len(best.scores), 0
    if size > _MOST_SORTED:
        for last in range(size - 1, 0, -1):
            score, other = best.scores[last], best.others[last]
            _copy(best, 0, last)
            _replace_worst(best, last, score, other)
    else:
        for first in range(size // 2):
            score, other, last = best.scores[first], best.others[first], size - 1 - first
            _copy(best, last, first)
            best.scores[last], best.others[last] = score, other
    for place in range(size):
        best.roots[place] = root
        count += best.scores[place] > 0
    return count
