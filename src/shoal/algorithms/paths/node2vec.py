"""The steps of node2vec's second-order walks (Grover and Leskovec, 2016), with no table for each edge.

An edge's weight is multiplied by one of three factors, by where it leads: *back* to the previous vertex,
*near*, to one of that vertex's out-neighbours, or *far*. As in KnightKing (Yang et al., 2019), a step draws
an edge by weight alone and accepts it by its factor. What the way back has beyond the larger of the other two
factors is drawn separately, so a small `p` causes no rejections.

Nearly every trial may still fail, as at a leaf with a large `p` or in a clique with a small `q`. After as
many trials as the shorter of the two rows has edges, the step therefore intersects the rows instead.
Both ways give the same distribution.

The rows are sorted by neighbour, and their weights are running sums along each row.
"""

from numbers import Real
from typing import Any, NamedTuple

from shoal.errors import InputError
from shoal.graph.storage.csr import Csr
from shoal.jit.kernel import inline
from shoal.jit.random import uniform
from shoal.jit.sorted_search import bisect

#: Within these limits, no factor rounds to 0.
_LEAST, _MOST = 1e-100, 1e100
_LEAST_TRIALS = 4


class Bias(NamedTuple):
    """1/p, 1 and 1/q, scaled so that the largest is 1."""

    back: float
    near: float
    far: float

    @classmethod
    def of(cls, p: Any, q: Any) -> "Bias":
        for name, value in ("p", p), ("q", q):
            if not isinstance(value, Real) or not _LEAST <= value <= _MOST:  # type: ignore[operator]
                raise InputError(f"{name} must be a number from {_LEAST:g} to {_MOST:g}, not {value!r}")
        least = min(float(p), 1.0, float(q))
        return cls(least / float(p), least, least / float(q))


@inline
def draw_edge(rows: Csr, start: int, low: int, high: int, draw: float) -> int:
    """An edge from `low` up to `high`, by weight, in the row that begins at `start`. `draw` is in [0, 1)."""
    running = rows.weights
    if not len(running):
        return low + int(draw * (high - low))
    before = _weight_before(rows, start, low)
    goal, high = draw * (running[high - 1] - before), high - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if running[middle] - before > goal else (middle + 1, high)
    return low


@inline
def biased_edge(rows: Csr, bias: Bias, previous: int, here: int, key: Any) -> int:
    """The next edge of a walk. Some edge of `here` must weigh more than 0."""
    start, end = rows.starts[here], rows.ends[here]
    their_start, their_end = rows.starts[previous], rows.ends[previous]
    ceiling, excess, way_back = max(bias.near, bias.far), 0.0, start
    if bias.back > ceiling:
        way_back = bisect(rows.neighbors, start, end, previous)
        share = _share(rows, start, end, way_back, _run_end(rows, way_back, end, previous))
        excess = (bias.back - ceiling) * share
    for trial in range(_LEAST_TRIALS + min(end - start, their_end - their_start)):
        height = uniform(key, 2 * trial + 2) * (ceiling + excess)
        if excess and height >= ceiling:
            return way_back
        edge = draw_edge(rows, start, start, end, uniform(key, 2 * trial + 3))
        neighbor = rows.neighbors[edge]
        if neighbor == previous:
            factor = bias.back
        elif height < min(bias.near, bias.far):
            return edge
        else:
            found = bisect(rows.neighbors, their_start, their_end, neighbor)
            factor = bias.near if found < their_end and rows.neighbors[found] == neighbor else bias.far
        if height < factor:
            return edge
    low, high = _draw_stretch(rows, bias, previous, here, key)
    return draw_edge(rows, start, low, high, uniform(key, 1))


@inline
def _draw_stretch(rows: Csr, bias: Bias, previous: int, here: int, key: Any) -> tuple[int, int]:
    """Cut the row into stretches of edges that have one factor, and draw a stretch by its biased weight.

    Each stretch replaces the chosen one with the chance of its share of the total so far.
    """
    start, end = rows.starts[here], rows.ends[here]
    theirs, their_end = rows.starts[previous], rows.ends[previous]
    low, total, chosen = start, 0.0, (start, end)
    while low < end:
        neighbor = rows.neighbors[low]
        theirs = bisect(rows.neighbors, theirs, their_end, neighbor)
        # The next vertex that is not far. With none left, it is beyond every index.
        special = rows.neighbors[theirs] if theirs < their_end else 1 << 32
        if neighbor <= previous < special:
            special = previous
        if neighbor == special:
            high, factor = (
                _run_end(rows, low, end, neighbor),
                bias.back if neighbor == previous else bias.near,
            )
        else:
            high, factor = bisect(rows.neighbors, low, end, special), bias.far
        weight = factor * _share(rows, start, end, low, high)
        total += weight
        if uniform(key, start - high) * total < weight:
            chosen = low, high
        low = high
    return chosen


@inline
def _run_end(rows: Csr, low: int, end: int, vertex: int) -> int:
    """The end of the edges to `vertex`, which begin at `low` if there are any. Most often there is one."""
    if low + 1 < end and rows.neighbors[low + 1] == vertex:
        return bisect(rows.neighbors, low, end, vertex + 1)
    return low + (low < end and rows.neighbors[low] == vertex)


@inline
def _share(rows: Csr, start: int, end: int, low: int, high: int) -> float:
    """The part of a row's weight that lies on the edges from `low` up to `high`."""
    weight = _weight_before(rows, start, high) - _weight_before(rows, start, low)
    return weight / _weight_before(rows, start, end)


@inline
def _weight_before(rows: Csr, start: int, edge: int) -> float:
    return rows.weights[edge - 1] if len(rows.weights) and edge > start else float(edge - start)
