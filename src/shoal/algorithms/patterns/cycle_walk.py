"""Lists cycles by a depth-first search over labelled edges. It can stop after any step, and go on later.

A cycle begins at a slot of the out-edges. The slots of one vertex within one window of time are a *batch*,
and share their labels. A row is always cut into the same batches, so the order of the cycles is fixed.

When the search first enters a vertex, that vertex's labelled edges are copied into a *run*, in order of hops
and then of time. The search then reads only edges that can close the cycle within its length and its time.
"""

from typing import NamedTuple

import numpy as np

from shoal.algorithms.patterns.cycle_edges import (
    ABSENT,
    COUNT,
    FITS,
    HEAD,
    HOPS,
    INDEX,
    LABELLED,
    LAST,
    ON_PATH,
    PREVIOUS,
    RUN,
    SLOT,
    VERTICES,
    CycleQuery,
    Reach,
    label_edges,
    place_of,
)
from shoal.algorithms.patterns.cycle_sieve import IS_KEPT, SOURCE, RootSieve, sift
from shoal.algorithms.patterns.timed_rows import TimedRows, first_after, sort_by_time, time_at
from shoal.algorithms.times import NO_TIME
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Int64s, Matrix, UInt32s

# The items of `CycleWalk.state`.
NEXT_SLOT, DEPTH, ROOT, BATCH_START, BATCH_STOP, COPIED = range(6)
# The columns of `CycleWalk.path`. Row k is the vertex that k edges lead to, and the last of those edges. Its
# edges from CURSOR up to END are still to be tried, and those that need more hops begin at FURTHER.
PLACE, POSITION, TIME, CURSOR, END, FURTHER = range(6)
#: About so many edges are read in one call.
_STEPS = 1 << 20
_AHEAD = 8


class CycleWalk(NamedTuple):
    """One thread's path, and its runs, which have as much room as `Reach.labelled`."""

    state: Int64s
    path: Matrix[np.int64]
    #: Empty if there are no times.
    times: Int64s
    heads: UInt32s
    positions: Int64s
    hops: Int64s
    #: Where the run's edges with the same hops end.
    ends: Int64s


class FoundCycles(NamedTuple):
    """Room for the cycles of one call. With no offsets they are only counted."""

    offsets: Int64s
    vertices: UInt32s
    positions: Int64s


@inline
def _look_ahead(rows: TimedRows, places: UInt32s, slot: int) -> None:
    """Most searches end at a root's neighbours, so their time would go in waiting for those rows."""
    if slot + 2 * _AHEAD < len(rows.neighbors):
        prefetch(rows.starts, rows.neighbors[slot + 2 * _AHEAD])
        neighbor = rows.neighbors[slot + _AHEAD]
        prefetch(places, neighbor)
        prefetch(rows.times, rows.starts[neighbor])
        prefetch(rows.neighbors, rows.starts[neighbor])


@inline
def _next_kept(query: CycleQuery, sieve: RootSieve, state: Int64s, slot: int, stop: int) -> int:
    """The first slot that the sieve has kept, or else `stop`. Its source becomes the root."""
    first = sieve.span[0]
    while slot < stop and not sieve.edges[slot - first, IS_KEPT]:
        slot += 1
    if slot < stop and sieve.edges[slot - first, SOURCE] != state[ROOT]:
        state[ROOT] = sieve.edges[slot - first, SOURCE]
        state[BATCH_START] = state[BATCH_STOP] = query.outgoing.starts[state[ROOT]]
    return slot


@inline
def _enter_batch(query: CycleQuery, state: Int64s, slot: int) -> None:
    starts, times, root, start = query.outgoing.starts, query.outgoing.times, state[ROOT], state[BATCH_STOP]
    if not starts[root] <= start <= slot < starts[root + 1]:
        is_next = starts[root + 1] == slot < starts[root + 2]
        root = root + 1 if is_next else first_after(starts, 0, len(starts), slot) - 1
        start = starts[root]
    end = stop = starts[root + 1]
    while len(times):
        limit = NO_TIME if times[start] == NO_TIME else query.deadlines[start]
        is_alone = start + 1 == end or times[start + 1] > limit
        stop = start + 1 if is_alone else first_after(times, start + 1, end, limit)
        if slot < stop:
            break
        start = stop
    state[ROOT], state[BATCH_START], state[BATCH_STOP], state[COPIED] = root, start, stop, 0


@inline
def _copy_run(query: CycleQuery, reach: Reach, walk: CycleWalk, place: int) -> None:
    first, edge = walk.state[COPIED], reach.vertices[place, LAST]
    end = first + reach.vertices[place, COUNT]
    reach.vertices[place, RUN], walk.state[COPIED] = first, end
    for item in range(end - 1, first - 1, -1):
        slot, hops = reach.labelled[edge, SLOT], reach.labelled[edge, HOPS]
        walk.positions[item] = query.incoming.positions[~slot] if slot < 0 else query.outgoing.positions[slot]
        walk.heads[item], walk.hops[item], walk.ends[item] = reach.labelled[edge, HEAD], hops, end
        edge = reach.labelled[edge, PREVIOUS]
        if len(walk.times):
            walk.times[item] = query.incoming.times[~slot] if slot < 0 else query.outgoing.times[slot]
        if edge == ABSENT or reach.labelled[edge, HOPS] != hops:
            if len(walk.times):
                sort_by_time(walk.times, walk.heads, walk.positions, item, end)
            end = item


@inline
def _write(
    query: CycleQuery, reach: Reach, walk: CycleWalk, found: FoundCycles, row: int, length: int
) -> None:
    """The cycle's last edge is in row `length` of the path."""
    path, first, offset, is_reversed = walk.path, 0, found.offsets[row], False
    if not len(walk.times):
        for step in range(1, length):
            if reach.vertices[path[step, PLACE], INDEX] < reach.vertices[path[first, PLACE], INDEX]:
                first = step
        is_reversed = not query.directed and path[first + 1, POSITION] > path[first or length, POSITION]
    for item in range(offset, offset + length):
        found.vertices[item] = reach.vertices[path[first, PLACE], INDEX]
        if is_reversed:
            found.positions[item] = path[first or length, POSITION]
            first = (first or length) - 1
        else:
            found.positions[item] = path[first + 1, POSITION]
            first = first + 1 if first + 1 < length else 0
    found.offsets[row + 1] = offset + length


@inline
def _is_first_way_round(reach: Reach, walk: CycleWalk, length: int) -> bool:
    """An undirected cycle is met in both directions, unless its times rise along three edges or more."""
    if len(walk.times):
        return length > 2 or reach.vertices[0, INDEX] < reach.vertices[walk.path[1, PLACE], INDEX]
    return walk.path[1, POSITION] < walk.path[length, POSITION]


@kernel
def walk_cycles(
    query: CycleQuery, sieve: RootSieve, reach: Reach, walk: CycleWalk, stop: int, found: FoundCycles
) -> tuple[int, int]:
    """Go on towards slot `stop`. Returns the number of cycles, and FITS or the table that must grow."""
    state, path, vertices, rows = walk.state, walk.path, reach.vertices, query.outgoing
    slot, depth, longest = state[NEXT_SLOT], state[DEPTH], query.max_length
    slack, is_listing = int(not len(rows.times)), len(found.offsets) > 0
    count, steps, outcome = 0, 0, FITS
    while steps < _STEPS and (depth or slot < stop):
        steps += 1
        if is_listing and (
            count + 1 == len(found.offsets) or found.offsets[count] + longest > len(found.vertices)
        ):
            break
        if not depth:
            if len(rows.times):
                if not sieve.span[0] <= slot < sieve.span[1]:
                    steps += sift(query, sieve, slot, stop)
                limit = min(stop, sieve.span[1])
                slot = _next_kept(query, sieve, state, slot, limit)
                if slot == limit:
                    continue
            else:
                _look_ahead(rows, reach.places, slot)
            if not state[BATCH_START] <= slot < state[BATCH_STOP]:
                _enter_batch(query, state, slot)
                if time_at(rows.times, slot) != NO_TIME:
                    outcome = label_edges(query, reach, state[ROOT], state[BATCH_START], state[BATCH_STOP])
                    steps += 16 * reach.sizes[VERTICES] + reach.sizes[LABELLED]
                    if outcome != FITS:
                        state[BATCH_STOP] = state[BATCH_START]
                        break
            index, time = rows.neighbors[slot], time_at(rows.times, slot)
            slot += 1
            if time == NO_TIME:
                continue
            if index == state[ROOT]:
                if query.min_length == 1:
                    if is_listing:
                        item = found.offsets[count]
                        found.vertices[item], found.positions[item] = index, rows.positions[slot - 1]
                        found.offsets[count + 1] = item + 1
                    count += 1
                continue
            head = place_of(reach, index) if reach.sizes[LABELLED] else ABSENT
            if head == ABSENT or not vertices[head, COUNT]:
                continue
            position = rows.positions[slot - 1]
        elif path[depth, CURSOR] < path[depth, END]:
            item = path[depth, CURSOR]
            path[depth, CURSOR] += 1
            head, time, position = walk.heads[item], time_at(walk.times, item), walk.positions[item]
            if not head:
                path[depth + 1, POSITION] = position
                if query.directed or _is_first_way_round(reach, walk, depth + 1):
                    if is_listing:
                        _write(query, reach, walk, found, count, depth + 1)
                    count += 1
                continue
            if vertices[head, ON_PATH]:
                continue
        else:
            place, item = path[depth, PLACE], path[depth, FURTHER]
            if item == vertices[place, RUN] + vertices[place, COUNT] or depth + walk.hops[item] >= longest:
                vertices[place, ON_PATH] = 0
                depth -= 1
                continue
            path[depth, FURTHER] = end = walk.ends[item]
            low = first_after(walk.times, item, end, path[depth, TIME] - slack)
            high = first_after(walk.times, low, end, time_at(query.deadlines, slot - 1))
            if not walk.hops[item]:
                if depth + 1 < query.min_length:
                    continue
                if query.directed and not is_listing:
                    count += high - low
                    continue
            path[depth, CURSOR], path[depth, END] = low, high
            continue
        if vertices[head, RUN] == ABSENT:
            _copy_run(query, reach, walk, head)
        depth += 1
        vertices[head, ON_PATH] = 1
        path[depth, PLACE], path[depth, POSITION], path[depth, TIME] = head, position, time
        path[depth, CURSOR], path[depth, END], path[depth, FURTHER] = 0, 0, vertices[head, RUN]
    state[NEXT_SLOT], state[DEPTH] = slot, depth
    return count, outcome
