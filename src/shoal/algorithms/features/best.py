"""Keeps the best few of many scored vertices, where a tie goes to the smaller index.

They are a binary heap with the worst on top. It lies in the rows of the answer, and is sorted there.
"""

from typing import NamedTuple

import numpy as np

from shoal.graph.primitives.enumeration import Found
from shoal.jit.kernel import inline
from shoal.jit.signatures import Floats, UInt32s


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
    return score > best.scores[place] or (score == best.scores[place] and other < best.others[place])


@inline
def offer(best: ScoredRows, score: float, other: int) -> None:
    if beats(best, 0, score, other):
        _replace_worst(best, len(best.scores), score, other)


@inline
def _replace_worst(best: ScoredRows, size: int, score: float, other: int) -> None:
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and beats(best, child + 1, best.scores[child], best.others[child])
        if not beats(best, child, score, other):
            break
        best.scores[place], best.others[place], place = best.scores[child], best.others[child], child
    best.scores[place], best.others[place] = score, other


@inline
def put_in_order(best: ScoredRows, root: int) -> int:
    """Make them the rows of `root`, best first. Returns how many there are."""
    count = 0
    for last in range(len(best.scores) - 1, -1, -1):
        score, other = best.scores[0], best.others[0]
        _replace_worst(best, last, best.scores[last], best.others[last])
        best.roots[last], best.others[last], best.scores[last] = root, other, score
        count += score > 0
    return count
