"""The kernels of `personalized_pagerank`, which push from several starts at once, each in a *lane*.

A lane has an estimate p and a residual r = M p - p, where M is one step of the walk, with its restarts. A
round visits the reached vertices in order. It moves each one's residual into its estimate, and passes
`damping` times as much along its edges (Gauss-Seidel). What is not passed on goes to the start when the round
ends. The residuals then add up to 0, so they cancel as they mix. Where there are hubs, that takes far fewer
rounds than waiting for positive ones to die away. No rank in (p + r) / sum(p) is off by more than

    damping * sum(|r|) / (2 * (1 - damping) * sum(p)).

A vertex keeps a residual that is tiny for its degree, so the work stays where the ranks are. No lane affects
another, so a start gets the same floats in any company.
"""

from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.features.best import ScoredRows, offer, places, put_in_order
from shoal.graph.storage.csr import Csr
from shoal.jit.intrinsics import lowest_bit, prefetch, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.lanes import DOUBLE_LANES, add_scaled, load_lanes, store_lanes
from shoal.jit.signatures import Bools, Floats, UInt32s, UInt64s

_WORK_A_CALL = 1 << 21
#: At most this share of a lane's residuals sits out a round. Under a half, every round makes progress.
_KEPT_SHARE = 0.25
_AHEAD = 16


class ReachedSet(NamedTuple):
    """A set of vertices that can be listed in order, in about the time that its size takes."""

    bits: UInt64s
    #: A bit for each word of `bits` that is not 0.
    summary: UInt64s
    #: By vertex, whether its out-neighbours are in the set.
    is_expanded: Bools


class PushState(NamedTuple):
    #: A vertex has `width` of each, side by side. They are zeros between searches.
    residuals: Floats
    estimates: Floats
    reached: ReachedSet
    #: 1 or DOUBLE_LANES.
    width: int
    #: The rest are by lane. A vertex pushes if its residual is above the threshold times 1 plus its degree.
    #: The threshold of a lane that has finished is infinite.
    thresholds: Floats
    totals: Floats
    #: Room for two numbers.
    amounts: Floats
    norms: Floats


@inline
def _add(reached: ReachedSet, vertex: Any) -> None:
    word = to_word(vertex >> 6)
    if not reached.bits[word]:
        reached.summary[vertex >> 12] |= np.uint64(1) << np.uint64((vertex >> 6) & 63)
    reached.bits[word] |= np.uint64(1) << np.uint64(vertex & 63)


@inline
def _next(reached: ReachedSet, vertex: int) -> int:
    """The first in the set from this one on, or -1."""
    bits = reached.bits[to_word(vertex >> 6)] >> np.uint64(vertex & 63)
    if bits:
        return vertex + lowest_bit(bits)
    word = (vertex >> 6) + 1
    while word >> 6 < len(reached.summary):
        bits = reached.summary[word >> 6] >> np.uint64(word & 63)
        if bits:
            word += lowest_bit(bits)
            return (word << 6) + lowest_bit(reached.bits[word])
        word = (word | 63) + 1
    return -1


@inline
def _push(rows: Csr, damping: float, lanes: PushState, width: int, vertex: int) -> int:
    """Returns the number of edges that it followed."""
    first, stop, is_due = rows.starts[to_word(vertex)], rows.ends[to_word(vertex)], False
    for lane in range(width):
        residual = lanes.residuals[to_word(vertex * width + lane)]
        is_large = abs(residual) > lanes.thresholds[lane] * (1 + stop - first)
        lanes.amounts[lane], is_due = residual * is_large, is_due | is_large
    if not is_due:
        return 0
    if not lanes.reached.is_expanded[vertex]:
        lanes.reached.is_expanded[vertex] = True
        for neighbor in rows.neighbors[first:stop]:
            _add(lanes.reached, np.int64(neighbor))
    _add_to(lanes.estimates, width, vertex, lanes.amounts, 1.0)
    _add_to(lanes.totals, width, 0, lanes.amounts, 1.0)
    _add_to(lanes.residuals, width, vertex, lanes.amounts, -1.0)
    share, last = damping / (stop - first), len(rows.neighbors) - 1
    for position in range(first, stop):
        prefetch(lanes.residuals, np.int64(rows.neighbors[to_word(min(position + _AHEAD, last))]) * width)
        factor = damping * rows.weights[to_word(position)] if len(rows.weights) else share
        _add_to(lanes.residuals, width, np.int64(rows.neighbors[to_word(position)]), lanes.amounts, factor)
    return stop - first


@inline
def _add_to(values: Floats, width: int, vertex: Any, amounts: Floats, factor: float) -> None:
    if width == DOUBLE_LANES:
        place = vertex * DOUBLE_LANES
        store_lanes(values, place, add_scaled(load_lanes(values, place), factor, load_lanes(amounts, 0)))
    else:
        values[to_word(vertex)] += amounts[0] * factor


@inline
def _end_round(
    rows: Csr, damping: float, tolerance: float, starts: UInt32s, lanes: PushState, width: int
) -> bool:
    """Restart what was not passed on, and set the thresholds. Returns whether every lane has finished."""
    sums, norms, is_finished = lanes.amounts, lanes.norms, True
    for lane in range(width):
        sums[lane] = norms[lane] = 0
    vertex = _next(lanes.reached, 0)
    while vertex >= 0:
        for lane in range(width):
            residual = lanes.residuals[to_word(vertex * width + lane)]
            sums[lane] += residual
            norms[lane] += abs(residual)
        vertex = _next(lanes.reached, vertex + 1)
    for lane, start in enumerate(starts):
        if lanes.thresholds[lane] < np.inf:
            before = lanes.residuals[start * width + lane]
            lanes.residuals[start * width + lane] = before - sums[lane]
            norm = norms[lane] - abs(before) + abs(before - sums[lane])
            if damping * norm <= 2 * (1 - damping) * abs(lanes.totals[lane]) * tolerance:
                lanes.thresholds[lane] = np.inf
            else:
                lanes.thresholds[lane] = _KEPT_SHARE * norm / (len(rows.ends) + len(rows.neighbors))
                is_finished = False
    return is_finished


@kernel
def begin(rows: Csr, starts: UInt32s, lanes: PushState) -> None:
    for lane in range(lanes.width):
        lanes.thresholds[lane], lanes.totals[lane] = np.inf, 0
    for lane, start in enumerate(starts):
        lanes.residuals[start * lanes.width + lane] = 1
        lanes.thresholds[lane] = _KEPT_SHARE / (len(rows.ends) + len(rows.neighbors))
        _add(lanes.reached, np.int64(start))


@inline
def _advance(
    rows: Csr, damping: float, tolerance: float, starts: UInt32s, lanes: PushState, width: int, vertex: int
) -> int:
    work = 0
    while work < _WORK_A_CALL:
        vertex = _next(lanes.reached, vertex)
        if vertex >= 0:
            work += 4 + _push(rows, damping, lanes, width, vertex)
        elif _end_round(rows, damping, tolerance, starts, lanes, width):
            return -1
        vertex += 1
    return vertex


@kernel
def advance(
    rows: Csr, damping: float, tolerance: float, starts: UInt32s, lanes: PushState, vertex: int
) -> int:
    """Go on from `vertex` until the time is up. Returns where to go on, or -1 if every lane has finished.

    The weights of `rows` are chances. Each width is a constant in its own copy of the code.
    """
    if lanes.width == DOUBLE_LANES:
        return _advance(rows, damping, tolerance, starts, lanes, DOUBLE_LANES, vertex)
    return _advance(rows, damping, tolerance, starts, lanes, 1, vertex)


@kernel
def finish(starts: UInt32s, lanes: PushState, top: int, rows: ScoredRows) -> int:
    """List each lane's highest ranks, and clear the lanes. Returns the number of rows."""
    reached, found, count = lanes.reached, 0, 0
    vertex = _next(reached, 0)
    while vertex >= 0 and count < top:
        vertex, count = _next(reached, vertex + 1), count + 1
    for lane, start in enumerate(starts):
        best, vertex = places(rows, found, count), _next(reached, 0)
        while vertex >= 0:
            place = to_word(vertex * lanes.width + lane)
            offer(best, (lanes.estimates[place] + lanes.residuals[place]) / lanes.totals[lane], vertex)
            lanes.estimates[place] = lanes.residuals[place] = 0
            vertex = _next(reached, vertex + 1)
        found += put_in_order(best, start)
    vertex = _next(reached, 0)
    while vertex >= 0:
        reached.is_expanded[vertex] = False
        reached.bits[vertex >> 6] ^= np.uint64(1) << np.uint64(vertex & 63)
        if not reached.bits[vertex >> 6]:
            reached.summary[vertex >> 12] ^= np.uint64(1) << np.uint64((vertex >> 6) & 63)
        vertex = _next(reached, vertex)
    return found


@kernel
def make_chances(rows: Csr, first: int, stop: int) -> None:
    """Scale each row's weights to add up to 1, unless all are 0. Their plain sum might not fit a float."""
    for vertex in range(first, stop):
        weights, largest, total = rows.weights[rows.starts[vertex] : rows.ends[vertex]], 0.0, 0.0
        for weight in weights:
            largest = max(largest, weight)
        if largest:
            for weight in weights:
                total += weight / largest
            for place in range(len(weights)):
                weights[place] = weights[place] / largest / total
