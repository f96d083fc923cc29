"""Rules out the edges that begin no cycle in order of time, some hundreds of edges at once.

Most paths of rising times end after an edge or two, and a search from one root would spend its time waiting
for rows. So the paths of many roots share one queue, whose rows are loaded ahead. An edge is kept if one of
its paths returns to the root, or if they branch too much to be followed one by one.
"""

from typing import NamedTuple

import numpy as np

from shoal.algorithms.patterns.cycle_edges import CycleQuery
from shoal.algorithms.patterns.timed_rows import first_after
from shoal.jit.intrinsics import prefetch, to_word
from shoal.jit.kernel import inline
from shoal.jit.signatures import Int64s, Matrix

# The columns of `edges`. A cycle must end by LIMIT, the time of the root's last in-edge in the window.
SOURCE, LIMIT, IS_KEPT = range(3)
# The columns of `paths`: the row of the path's first edge, and its last vertex, last time and length.
_EDGE, _END, _TIME, _LENGTH = range(4)
_EDGES = 512
_PATHS = 4 * _EDGES
_MOST_BRANCHES = 4
_SHORT_ROW = 8
_AHEAD = 12


class RootSieve(NamedTuple):
    #: The slot of the first row of `edges`, and where the sifted slots stop.
    span: Int64s
    edges: Matrix[np.int64]
    paths: Matrix[np.int64]


def new_sieve() -> RootSieve:
    return RootSieve(np.zeros(2, np.int64), np.zeros((_EDGES, 3), np.int64), np.zeros((_PATHS, 4), np.int64))


@inline
def _first_after(times: Int64s, low: int, high: int, time: int) -> int:
    """As `first_after`. A short row takes a fixed number of steps, so no branch is mispredicted."""
    if high - low > _SHORT_ROW or low + _SHORT_ROW > len(times):
        return first_after(times, low, high, time)
    count = 0
    for step in range(_SHORT_ROW):
        count += (step < high - low) & (times[to_word(low + step)] <= time)
    return low + count


@inline
def _put(paths: np.ndarray, count: int, edge: int, end: int, time: int, length: int) -> None:
    row = to_word(count)
    paths[row, _EDGE], paths[row, _END], paths[row, _TIME], paths[row, _LENGTH] = edge, end, time, length


@inline
def _begin_paths(query: CycleQuery, sieve: RootSieve, first: int, stop: int) -> int:
    """Keep the loops, and queue the edges whose root has an in-edge in their window. Returns how many."""
    rows, back, edges = query.outgoing, query.incoming, sieve.edges
    root, count = first_after(rows.starts, 0, len(rows.starts), first) - 1, 0
    for slot in range(first, stop):
        while rows.starts[to_word(root + 1)] <= slot:
            root += 1
        low, high = back.starts[to_word(root)], back.starts[to_word(root + 1)]
        after = _first_after(back.times, low, high, query.deadlines[to_word(slot)])
        index, time = rows.neighbors[to_word(slot)], rows.times[to_word(slot)]
        edge, limit = to_word(slot - first), back.times[to_word(max(after - 1, 0))]
        edges[edge, SOURCE], edges[edge, LIMIT], edges[edge, IS_KEPT] = root, limit, index == root
        _put(sieve.paths, count, edge, index, time, 1)
        count += (after > low) & (limit > time)
    return count


@inline
def sift(query: CycleQuery, sieve: RootSieve, first: int, stop: int) -> int:
    """Fill the sieve from slot `first` on, at most up to `stop`. Returns the work. There must be times."""
    rows, edges, paths = query.outgoing, sieve.edges, sieve.paths
    stop = min(stop, first + len(edges))
    sieve.span[0], sieve.span[1] = first, stop
    done, count = 0, _begin_paths(query, sieve, first, stop)
    while done < count:
        prefetch(rows.starts, paths[to_word(min(done + 2 * _AHEAD, count - 1)), _END])
        ahead = rows.starts[to_word(paths[to_word(min(done + _AHEAD, count - 1)), _END])]
        prefetch(rows.times, ahead)
        prefetch(rows.times, ahead + _SHORT_ROW - 1)
        prefetch(rows.neighbors, ahead)
        path = to_word(done)
        edge, index, length = to_word(paths[path, _EDGE]), paths[path, _END], paths[path, _LENGTH] + 1
        done += 1
        if edges[edge, IS_KEPT]:
            continue
        end, limit = rows.starts[to_word(index + 1)], edges[edge, LIMIT]
        slot = _first_after(rows.times, rows.starts[to_word(index)], end, paths[path, _TIME])
        too_far = slot + min(_MOST_BRANCHES, len(paths) - 1 - count)
        if too_far < end and rows.times[to_word(too_far)] <= limit:
            edges[edge, IS_KEPT] = 1
            continue
        while slot < end and rows.times[to_word(slot)] <= limit:
            neighbor = rows.neighbors[to_word(slot)]
            edges[edge, IS_KEPT] |= neighbor == edges[edge, SOURCE]
            _put(paths, count, edge, neighbor, rows.times[to_word(slot)], length)
            count += length < query.max_length
            slot += 1
    return stop - first + count
