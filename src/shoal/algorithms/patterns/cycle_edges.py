"""Finds the edges that can lead back to a root in time, each with the hops that it then still needs.

A breadth-first search goes backwards from the root. It keeps, for each vertex, the latest time at which a
path may arrive there and still get back. When that time improves, only the edges of the added period are
read, so an edge is labelled once, with its fewest hops.

A second search goes forwards from the cycles' first edges, whenever its next level has fewer edges. Once the
two depths add up to the longest cycle, the backward search keeps only edges that the forward one reached, and
reads each level from whichever side has fewer. So a cycle can pass a hub whose edges are never read.

Without times, the cycles of a root pass only vertices of lower degree, as in Chiba and Nishizeki's method.
"""

from typing import NamedTuple

import numpy as np

from shoal.algorithms.patterns.timed_rows import TimedRows, first_after, time_at
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import inline
from shoal.jit.signatures import Int64s, Matrix, UInt32s

# The columns of `Reach.vertices`. A path from the root can leave a vertex after EARLIEST, and its out-edges
# after LISTED are in `forward` already. A path that arrives by LATEST can get back, and the current backward
# level has the in-edges after LOW and up to HIGH. LAST and COUNT describe the list of its labelled out-edges.
INDEX, EARLIEST, LISTED, LATEST, LOW, HIGH, LAST, COUNT, RUN, ON_PATH = range(10)
VERTEX_COLUMNS = 10
# The columns of `Reach.forward` and `Reach.backward`, whose rows are ranges of one vertex's slots.
OWNER, START, STOP, LEVEL = range(4)
# The columns of `Reach.labelled`. SLOT is among the out-edges, or its complement among the in-edges.
TAIL, HEAD, SLOT, HOPS, PREVIOUS = range(5)
# The items of `Reach.sizes`, which count the rows of those tables that are in use.
VERTICES, FORWARD, BACKWARD, LABELLED = range(4)
#: A search returns this, or else the item of `sizes` whose table is too small.
FITS = -1
ABSENT = -1


class CycleQuery(NamedTuple):
    outgoing: TimedRows
    incoming: TimedRows
    #: For each slot of `outgoing`, the last time of a cycle that begins there. Empty if there are no times.
    deadlines: Int64s
    #: Empty if there are times.
    degrees: UInt32s
    min_length: int
    max_length: int
    directed: bool


class Reach(NamedTuple):
    """One thread's tables. They name a vertex by its *place*, which is its row in `vertices`."""

    #: By index. An entry counts only if the row that it names agrees, so none has to be cleared.
    places: UInt32s
    vertices: Matrix[np.int64]
    forward: Matrix[np.int64]
    backward: Matrix[np.int64]
    labelled: Matrix[np.int64]
    sizes: Int64s


@inline
def place_of(reach: Reach, index: int) -> int:
    place = reach.places[index]
    # The table never shrinks, so a stale entry can be read too. Two branches would often be mispredicted.
    return place if (place < reach.sizes[VERTICES]) & (reach.vertices[place, INDEX] == index) else ABSENT


@inline
def _added(reach: Reach, index: int, opening: int, deadline: int) -> int:
    place, vertices = reach.sizes[VERTICES], reach.vertices
    reach.sizes[VERTICES], reach.places[index], vertices[place, INDEX] = place + 1, place, index
    vertices[place, EARLIEST] = vertices[place, LISTED] = deadline
    vertices[place, LATEST] = vertices[place, LOW] = vertices[place, HIGH] = opening
    vertices[place, COUNT] = vertices[place, ON_PATH] = 0
    vertices[place, LAST] = vertices[place, RUN] = ABSENT
    return place


@inline
def _may_pass(query: CycleQuery, index: int, root: int) -> bool:
    if not len(query.degrees):
        return index != root
    degree, most = query.degrees[index], query.degrees[root]
    return degree < most or (degree == most and index > root)


@inline
def _period(rows: TimedRows, index: int, after: int, until: int) -> tuple[int, int]:
    stop = rows.starts[index + 1]
    start = first_after(rows.times, rows.starts[index], stop, after)
    if start == stop or time_at(rows.times, start) > until:
        return start, start
    return start, first_after(rows.times, start, stop, until)


@inline
def _prefetch_row(rows: TimedRows, index: int) -> None:
    prefetch(rows.times, rows.starts[index])
    prefetch(rows.neighbors, rows.starts[index])


@inline
def _label(reach: Reach, tail: int, head: int, slot: int, hops: int, latest: int) -> None:
    edge, labelled, vertices = reach.sizes[LABELLED], reach.labelled, reach.vertices
    labelled[edge, TAIL], labelled[edge, HEAD], labelled[edge, SLOT] = tail, head, slot
    labelled[edge, HOPS], labelled[edge, PREVIOUS] = hops, vertices[tail, LAST]
    reach.sizes[LABELLED], vertices[tail, LAST] = edge + 1, edge
    vertices[tail, COUNT] += 1
    vertices[tail, LATEST] = max(vertices[tail, LATEST], latest)


@inline
def _go_forward(query: CycleQuery, reach: Reach, first: int, opening: int, deadline: int) -> int:
    """Follow the ranges from `first` on, and add those of the next level. Returns their number of edges."""
    rows, vertices, ranges = query.outgoing, reach.vertices, reach.forward
    root, stop, slack = vertices[0, INDEX], reach.sizes[FORWARD], int(not len(rows.times))
    level, end = ranges[first, LEVEL] + 1, stop
    for given in range(first, stop):
        for slot in range(ranges[given, START], ranges[given, STOP]):
            index, time = rows.neighbors[slot], time_at(rows.times, slot) - slack
            if _may_pass(query, index, root):
                place = place_of(reach, index)
                if place == ABSENT:
                    place = _added(reach, index, opening, deadline)
                if time < vertices[place, EARLIEST]:
                    if vertices[place, EARLIEST] == vertices[place, LISTED]:
                        ranges[end, OWNER] = place
                        end += 1
                        prefetch(rows.starts, index)
                    vertices[place, EARLIEST] = time
    for added in range(stop, end):
        _prefetch_row(rows, vertices[ranges[added, OWNER], INDEX])
    edge_count, kept = 0, stop
    for added in range(stop, end):
        place = ranges[added, OWNER]
        low, high = _period(rows, vertices[place, INDEX], vertices[place, EARLIEST], vertices[place, LISTED])
        vertices[place, LISTED] = vertices[place, EARLIEST]
        ranges[kept, OWNER], ranges[kept, START], ranges[kept, STOP] = place, low, high
        ranges[kept, LEVEL] = level
        kept += low < high
        edge_count += high - low
    reach.sizes[FORWARD] = kept
    return edge_count


@inline
def _label_in_edges(
    query: CycleQuery, reach: Reach, hops: int, only_reached: bool, opening: int, deadline: int
) -> None:
    rows, vertices, ranges = query.incoming, reach.vertices, reach.backward
    root, step = vertices[0, INDEX], int(len(rows.times) > 0)
    for given in range(reach.sizes[BACKWARD]):
        for slot in range(ranges[given, START], ranges[given, STOP]):
            index, time = rows.neighbors[slot], time_at(rows.times, slot)
            tail = place_of(reach, index)
            if only_reached:
                if tail == ABSENT or vertices[tail, EARLIEST] >= time:
                    continue
            elif not _may_pass(query, index, root):
                continue
            elif tail == ABSENT:
                tail = _added(reach, index, opening, deadline)
            _label(reach, tail, ranges[given, OWNER], ~slot, hops, time - step)


@inline
def _label_out_edges(query: CycleQuery, reach: Reach, hops: int, stop: int) -> None:
    """The same edges as `_label_in_edges` needs, found in the forward ranges before `stop`."""
    rows, vertices, ranges = query.outgoing, reach.vertices, reach.forward
    step = int(len(rows.times) > 0)
    for given in range(1, stop):
        prefetch(rows.neighbors, ranges[min(given + 4, stop - 1), START])
        for slot in range(ranges[given, START], ranges[given, STOP]):
            head = place_of(reach, rows.neighbors[slot])
            if head != ABSENT:
                time = time_at(rows.times, slot)
                if vertices[head, LOW] < time <= vertices[head, HIGH]:
                    _label(reach, ranges[given, OWNER], head, slot, hops, time - step)


@inline
def _next_backward(query: CycleQuery, reach: Reach, first: int) -> int:
    """List the ranges that lead to the edges labelled from `first` on. Returns how many edges they have."""
    vertices, ranges = reach.vertices, reach.backward
    for given in range(reach.sizes[BACKWARD]):
        vertices[ranges[given, OWNER], LOW] = vertices[ranges[given, OWNER], HIGH]
    for edge in range(first, reach.sizes[LABELLED]):
        _prefetch_row(query.incoming, vertices[reach.labelled[edge, TAIL], INDEX])
    edge_count = kept = 0
    for edge in range(first, reach.sizes[LABELLED]):
        place = reach.labelled[edge, TAIL]
        after, until = vertices[place, HIGH], vertices[place, LATEST]
        if after < until:
            low, high = _period(query.incoming, vertices[place, INDEX], after, until)
            vertices[place, LOW], vertices[place, HIGH] = after if low < high else until, until
            ranges[kept, OWNER], ranges[kept, START], ranges[kept, STOP] = place, low, high
            kept += low < high
            edge_count += high - low
    reach.sizes[BACKWARD] = kept
    return edge_count


@inline
def label_edges(query: CycleQuery, reach: Reach, root: int, first: int, stop: int) -> int:
    """For the cycles that begin with the root's out-edges from slot `first` up to `stop`."""
    sizes, vertices, forward, backward = reach.sizes, reach.vertices, reach.forward, reach.backward
    opening = query.outgoing.times[first] if len(query.deadlines) else -1
    deadline = time_at(query.deadlines, stop - 1)
    sizes[VERTICES] = sizes[LABELLED] = 0
    low, high = _period(query.incoming, root, opening, deadline)
    if low == high:
        return FITS
    _added(reach, root, opening, deadline)
    vertices[0, HIGH], sizes[FORWARD], sizes[BACKWARD] = deadline, 1, 1
    forward[0, START], forward[0, STOP], forward[0, LEVEL] = first, stop, 1
    backward[0, OWNER], backward[0, START], backward[0, STOP] = 0, low, high
    # The last forward level is `depth`. It begins at the range `frontier`, and has `ahead` edges.
    depth, frontier, ahead, reached, behind = 1, 0, stop - first, 0, high - low
    for hops in range(query.max_length - 1):
        while depth < query.max_length - hops and 0 < ahead <= behind:
            if sizes[VERTICES] + min(ahead, len(reach.places)) > len(vertices):
                return VERTICES
            if sizes[FORWARD] + min(ahead, len(reach.places)) >= len(forward):
                return FORWARD
            following = sizes[FORWARD]
            ahead = _go_forward(query, reach, frontier, opening, deadline)
            depth, frontier, reached = depth + 1, following, reached + ahead
        while forward[sizes[FORWARD] - 1, LEVEL] > query.max_length - hops:  # too far to get back
            sizes[FORWARD] -= 1
            reached -= forward[sizes[FORWARD], STOP] - forward[sizes[FORWARD], START]
        is_complete, done = not ahead or depth >= query.max_length - hops, sizes[LABELLED]
        most = min(behind, reached) if is_complete else behind
        if not most:
            break
        if done + most > len(reach.labelled):
            return LABELLED
        if min(most, len(reach.places)) >= len(backward):
            return BACKWARD
        if not is_complete and sizes[VERTICES] + min(most, len(reach.places)) > len(vertices):
            return VERTICES
        if most < behind:
            _label_out_edges(query, reach, hops, sizes[FORWARD])
        else:
            _label_in_edges(query, reach, hops, is_complete, opening, deadline)
        behind = _next_backward(query, reach, done) if hops < query.max_length - 2 else 0
    return FITS
