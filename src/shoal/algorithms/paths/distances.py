"""The distances between many starts and many targets, by one search for each start.

A search gives its rows as it finds them, nearest first. It stops at the greatest distance that is wanted, or
once it has found every target. If the targets are far fewer than the starts, the searches begin at the
targets instead, but only if no sum of weights is rounded: adding from the other end would round differently.
"""

import math
from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.paths.route_searches import (
    EDGES_A_CALL,
    BreadthFirst,
    Dijkstra,
    begin_at,
    drop_top,
    forget,
    inexact_distance,
    push,
    searched,
    summarize_weights,
)
from shoal.algorithms.paths.starts import find_vertices
from shoal.algorithms.weights import length_limit
from shoal.errors import InputError
from shoal.formats.arrow.large_integers import EXACT_BELOW
from shoal.graph.primitives import arrays
from shoal.graph.primitives.enumeration import Enumeration, Found
from shoal.graph.primitives.enumeration_columns import id_fetcher, plain
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.store import Store
from shoal.jit.intrinsics import prefetch, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Bools, Floats, Int64s, UInt32s
from shoal.runtime.memory.lookups import put, take

#: The searches begin at the targets if there are so many starts for each.
_FAR_FEWER = 4
#: The words of a kernel's `state`. A search is under way while it has reached a vertex.
_ROOT, _REACHED, _MISSING, _WAITING, _HEAD, _LISTED, _LEVEL_END, _HOPS = range(8)


class _Goals(NamedTuple):
    #: By number. Empty if every vertex is a goal.
    is_goal: Bools
    total: int
    max_distance: float


class _Pairs(NamedTuple):
    """Rows, with vertices by index."""

    roots: UInt32s
    goals: UInt32s
    distances: Floats


def distances(
    store: Store, starts: Any, targets: Any, max_distance: float | None, direction: str, invalid: str
) -> Enumeration:
    greatest, first = _check_max_distance(max_distance), store.ids.bounds[0]
    roots = find_vertices(store, starts, "start", invalid).indexes
    wanted = None if targets is None else find_vertices(store, targets, "target", invalid).indexes
    graph, way, way_back = searched(store, direction, "distances")
    root_column, goal_column, weights = "start", "id", summarize_weights(graph)
    are_sums_exact = weights.are_whole and weights.total < EXACT_BELOW
    if wanted is not None and are_sums_exact and _FAR_FEWER * len(wanted) <= len(roots):
        roots, wanted, way, root_column, goal_column = wanted, roots, way_back, "id", "start"

    rows, layout, count = graph.adjacency(way, weighted=True), graph.layout, graph.vertex_count
    numbers, limit = take(layout.number_of, roots - first), length_limit(store)
    goals = _Goals(np.empty(0, np.bool_), count, greatest)
    if wanted is not None:
        goals = _Goals(arrays.zero_table(count, np.bool_), len(wanted), greatest)
        put(goals.is_goal, take(layout.number_of, wanted - first), True)
    state_type, advance = (Dijkstra, _by_dijkstra) if graph.is_weighted else (BreadthFirst, _breadth_first)
    idle: list[Any] = graph.built.get(("idle searches", state_type), list)

    def search(_: None, span: slice, room: int) -> Iterator[Found]:
        """A state whose search was interrupted is dropped."""
        try:
            scratch = idle.pop()
        except IndexError:
            scratch = state_type.over(count)
        state, own = np.zeros(_HOPS + 1, np.int64), numbers[span]
        fill = partial(advance, rows, layout.index_of, own, goals, scratch, state)
        while state[_ROOT] < len(own):
            pairs = _Pairs(np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room))
            with arrays.pin(*scratch.tables):
                found = fill(pairs)
            if found and pairs.distances[:found].max() >= limit:
                row = pairs.distances[:found].argmax()
                raise inexact_distance(graph.ids[pairs.roots[row]], graph.ids[pairs.goals[row]])
            yield {
                root_column: pairs.roots[:found],
                goal_column: pairs.goals[:found],
                "distance": pairs.distances[:found],
            }
        idle.append(scratch)

    ids = id_fetcher(store, graph)
    return Enumeration(
        "distances",
        len(numbers) if goals.total else 0,
        {"start": ids, "id": ids, "distance": plain(np.float64)},
        search,
        tables=[*rows, layout.index_of, goals.is_goal],
        unit="searches",
    )


def _check_max_distance(given: Any) -> float:
    """The greatest float that is no more than it."""
    if given is None:
        return math.inf
    if isinstance(given, bool) or not isinstance(given, Real) or not given >= 0:  # type: ignore[operator]
        raise InputError(f"max_distance must be a number from 0, not {given!r}")
    try:
        nearest = float(given)
    except OverflowError:
        return math.inf
    return math.nextafter(nearest, 0) if given < nearest else nearest


@inline
def _is_goal(goals: _Goals, vertex: int) -> bool:
    return not len(goals.is_goal) or goals.is_goal[vertex]


@kernel
def _breadth_first(
    rows: Csr,
    index_of: UInt32s,
    roots: UInt32s,
    goals: _Goals,
    search: BreadthFirst,
    state: Int64s,
    pairs: _Pairs,
) -> int:
    """Search until `pairs` is full, the roots are done or the time is up. Returns the number of rows.

    The vertices that one vertex adds to the queue are listed before the next is taken from it.
    """
    (marks, queue), found, work = search, 0, 0
    root, tail, missing = state[_ROOT], state[_REACHED], state[_MISSING]
    head, listed, level_end, hops = state[_HEAD], state[_LISTED], state[_LEVEL_END], state[_HOPS]
    while root < len(roots) and found < len(pairs.roots) and work < EDGES_A_CALL:
        if not tail:
            marks[roots[root]], queue[0] = 1, roots[root]
            tail, missing, head, listed, level_end, hops = 1, goals.total, 0, 0, 0, 0
        while listed < tail and found < len(pairs.roots):
            vertex, listed = queue[to_word(listed)], listed + 1
            if _is_goal(goals, vertex):
                row = to_word(found)
                pairs.roots[row], pairs.goals[row] = index_of[roots[root]], index_of[vertex]
                pairs.distances[row], found, missing = hops, found + 1, missing - 1
        if listed < tail:
            break
        if head == level_end:
            level_end, hops = tail, hops + 1
        if not missing or head == tail or hops > goals.max_distance:
            for place in range(tail):
                marks[queue[to_word(place)]] = 0
            root, tail, work = root + 1, 0, work + 1
            continue
        if head + 8 < tail:
            prefetch(rows.starts, queue[to_word(head + 8)])
            prefetch(rows.neighbors, rows.starts[queue[to_word(head + 4)]])
        vertex, head = queue[to_word(head)], head + 1
        work += 4 + rows.ends[vertex] - rows.starts[vertex]
        for position in range(rows.starts[vertex], rows.ends[vertex]):
            neighbor = rows.neighbors[to_word(position)]
            # There is no branch to foresee: the queue has a spare place at its end.
            queue[to_word(tail)] = neighbor
            tail += 1 - marks[neighbor]
            marks[neighbor] = 1
    state[_ROOT], state[_REACHED], state[_MISSING] = root, tail, missing
    state[_HEAD], state[_LISTED], state[_LEVEL_END], state[_HOPS] = head, listed, level_end, hops
    return found


@kernel
def _by_dijkstra(
    rows: Csr,
    index_of: UInt32s,
    roots: UInt32s,
    goals: _Goals,
    search: Dijkstra,
    state: Int64s,
    pairs: _Pairs,
) -> int:
    """As `_breadth_first`."""
    distances, found, work = search.distances, 0, 0
    root, count, missing, waiting = state[_ROOT], state[_REACHED], state[_MISSING], state[_WAITING]
    while root < len(roots) and found < len(pairs.roots) and work < EDGES_A_CALL:
        if not count:
            begin_at(search, roots[root])
            count, missing, waiting = 1, goals.total, 1
        vertex, distance, waiting = search.vertices[0], search.keys[0], waiting - 1
        drop_top(search, waiting)
        is_fresh = distance == distances[vertex]
        if is_fresh and _is_goal(goals, vertex):
            row = to_word(found)
            pairs.roots[row], pairs.goals[row] = index_of[roots[root]], index_of[vertex]
            pairs.distances[row], found, missing = distance, found + 1, missing - 1
        work += 16 + rows.ends[vertex] - rows.starts[vertex]
        for position in range(rows.starts[vertex], rows.ends[vertex] if is_fresh and missing else 0):
            neighbor, offer = rows.neighbors[to_word(position)], distance + rows.weights[to_word(position)]
            if offer <= goals.max_distance and offer < distances[neighbor]:
                if distances[neighbor] == np.inf:
                    search.reached[to_word(count)], count = neighbor, count + 1
                    prefetch(rows.starts, neighbor)
                waiting = push(search, waiting, neighbor, offer)
        if missing and waiting:
            following = rows.starts[search.vertices[0]]
            prefetch(rows.neighbors, following)
            prefetch(rows.weights, following)
        else:
            forget(search, count)
            root, count = root + 1, 0
    state[_ROOT], state[_REACHED], state[_MISSING], state[_WAITING] = root, count, missing, waiting
    return found
