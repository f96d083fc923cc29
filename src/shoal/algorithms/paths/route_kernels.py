"""Bidirectional searches for one shortest path. The side with less work ahead takes the next step.

A sum of floats depends on its order, so the path through the place where two Dijkstra searches meet may not
be the one that is shortest when added up from the start. The backward search therefore only supplies lower
bounds. Once it has stopped, the forward search goes on to the target, through the few vertices whose bound is
within rounding of the best path. Its distances are exactly those of a search in one direction.

A kernel that returns UNFINISHED has left its progress in `state`, and goes on when it is called again.
"""

import numpy as np

from shoal.algorithms.paths.route_searches import (
    EDGES_A_CALL,
    BreadthFirst,
    Dijkstra,
    begin_at,
    drop_top,
    forget,
    prune,
    push,
)
from shoal.graph.storage.csr import Csr
from shoal.jit.intrinsics import prefetch, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Floats, Int64s, UInt32s

UNFINISHED = -1
#: The words of `state`. Those from the third on come in pairs, for the forward and the backward search.
_IS_RUNNING, _SIDE = 0, 1
_HEAD, _LEVEL_END, _TAIL, _LEVEL_EDGES = 2, 4, 6, 8
_WAITING, _REACHED, _HAS_MET = 2, 4, 6
STATE_WORDS = 10


@kernel
def meet_breadth_first(
    forward: Csr,
    backward: Csr,
    search: BreadthFirst,
    parents: UInt32s,
    state: Int64s,
    path: UInt32s,
    start: int,
    target: int,
) -> int:
    """Fill `path`, and return the number of its vertices.

    The two sides fill one queue from its two ends. For each place in it, `parents` has the parent's place.
    """
    marks, queue = search
    last = len(queue) - 1
    if start == target:
        path[0] = start
        return 1
    if not state[_IS_RUNNING]:
        state[_IS_RUNNING], state[_SIDE] = 1, 0
        for side in range(2):
            root, place, rows = (target, last, backward) if side else (start, 0, forward)
            marks[root], queue[place] = 1 + side, root
            state[_HEAD + side] = state[_LEVEL_END + side] = place
            state[_TAIL + side] = place + 1 - 2 * side
            state[_LEVEL_EDGES + side] = rows.ends[root] - rows.starts[root]

    side, work, met, head = state[_SIDE], 0, -1, 0
    while met < 0:
        if state[_HEAD + side] == state[_LEVEL_END + side]:
            side = int(state[_LEVEL_EDGES + 1] < state[_LEVEL_EDGES])
            if not state[_LEVEL_EDGES + side]:
                break
            state[_LEVEL_END + side] = state[_TAIL + side]
        rows, stride, mark = (backward, -1, 2) if side else (forward, 1, 1)
        head, level_end, tail = state[_HEAD + side], state[_LEVEL_END + side], state[_TAIL + side]
        while head != level_end and work < EDGES_A_CALL:
            vertex = queue[to_word(head)]
            if (level_end - head) * stride > 4:
                prefetch(rows.neighbors, rows.starts[queue[to_word(head + 4 * stride)]])
            work += 1 + rows.ends[vertex] - rows.starts[vertex]
            for position in range(rows.starts[vertex], rows.ends[vertex]):
                neighbor = rows.neighbors[to_word(position)]
                if not marks[neighbor]:
                    marks[neighbor], queue[to_word(tail)], parents[to_word(tail)] = mark, neighbor, head
                    tail += stride
                elif marks[neighbor] != mark:
                    met = int(neighbor)
                    break
            if met >= 0:
                break
            head += stride
        state[_HEAD + side], state[_TAIL + side] = head, tail
        if met < 0:
            if head != level_end:
                state[_SIDE] = side
                return UNFINISHED
            edges = 0
            for place in range(head, tail, stride):
                edges += rows.ends[queue[to_word(place)]] - rows.starts[queue[to_word(place)]]
            state[_LEVEL_EDGES + side] = edges

    length = 0
    if met >= 0:
        other = state[_HEAD + 1 - side]  # The other side has yet to go on from the vertex that was met.
        while queue[other] != met:
            other += 1 if side else -1
        ahead, behind = (other, head) if side else (head, other)
        length = _climb(queue, parents, ahead, 0, path, 0)
        for step in range(length // 2):
            path[step], path[length - 1 - step] = path[length - 1 - step], path[step]
        length = _climb(queue, parents, behind, last, path, length)
    for place in range(state[_TAIL]):
        marks[queue[to_word(place)]] = 0
    for place in range(state[_TAIL + 1] + 1, len(queue)):
        marks[queue[to_word(place)]] = 0
    state[_IS_RUNNING] = 0
    return length


@inline
def _climb(queue: UInt32s, parents: UInt32s, place: int, root: int, path: UInt32s, length: int) -> int:
    """Append the vertices from a place in the queue to the root's. Returns the new length."""
    path[length] = queue[place]
    while place != root:
        place, length = int(parents[place]), length + 1
        path[length] = queue[place]
    return length + 1


@kernel
def meet_by_dijkstra(
    forward: Csr,
    backward: Csr,
    ahead: Dijkstra,
    behind: Dijkstra,
    parents: UInt32s,
    state: Int64s,
    path: UInt32s,
    lengths: Floats,
    start: int,
    target: int,
) -> int:
    """Fill `path` and the `lengths` along it, and return the number of its vertices.

    Until then `lengths[0]` holds the shortest way through a vertex that both sides have reached.
    """
    if not state[_IS_RUNNING]:
        begin_at(ahead, start)
        begin_at(behind, target)
        state[_IS_RUNNING], state[_HAS_MET], lengths[0] = 1, 0, 0.0 if start == target else np.inf
        for side in range(2):
            state[_WAITING + side] = state[_REACHED + side] = 1
    # A path has fewer edges than the graph has vertices, and each addition is off by at most 2^-53.
    slack, best, work = 1 + len(parents) * 2.0**-50, lengths[0], 0
    while state[_WAITING] and ahead.vertices[0] != target:
        if work > EDGES_A_CALL:
            lengths[0] = best
            return UNFINISHED
        first, last = ahead.vertices[0], behind.vertices[0]
        near, far = ahead.keys[0], behind.keys[0] if state[_WAITING + 1] else np.inf
        if far == np.inf and best == np.inf:
            break
        bound = best * slack
        if near + far > bound and not state[_HAS_MET]:
            state[_HAS_MET] = 1
            state[_WAITING] = prune(ahead, state[_WAITING], behind.distances, bound)
            continue
        side = int(
            not state[_HAS_MET]
            and state[_WAITING + 1] + backward.ends[last] - backward.starts[last]
            < state[_WAITING] + forward.ends[first] - forward.starts[first]
        )
        rows, search, opposite = (backward, behind, ahead) if side else (forward, ahead, behind)
        vertex, distance, radius = (last, far, near) if side else (first, near, far)
        waiting, count = state[_WAITING + side] - 1, state[_REACHED + side]
        drop_top(search, waiting)
        distances = search.distances
        work += 16 + rows.ends[vertex] - rows.starts[vertex]
        for position in range(rows.starts[vertex], rows.ends[vertex] if distance == distances[vertex] else 0):
            neighbor, offer = rows.neighbors[to_word(position)], distance + rows.weights[to_word(position)]
            if offer < distances[neighbor]:
                rest = opposite.distances[neighbor]
                best = min(best, offer + rest)
                if offer + min(rest, radius) > best * slack:
                    continue
                if distances[neighbor] == np.inf:
                    search.reached[to_word(count)], count = neighbor, count + 1
                    prefetch(rows.starts, neighbor)
                if not side:
                    parents[neighbor] = vertex
                waiting = push(search, waiting, neighbor, offer)
        state[_WAITING + side], state[_REACHED + side] = waiting, count
        following = rows.starts[search.vertices[0]]
        prefetch(rows.neighbors, following)
        prefetch(rows.weights, following)

    length = 0
    if ahead.distances[target] < np.inf:
        on_path, length = target, 1
        while on_path != start:
            on_path, length = int(parents[on_path]), length + 1
        on_path = target
        for step in range(length - 1, -1, -1):
            path[step], lengths[step] = on_path, ahead.distances[on_path]
            on_path = int(parents[on_path])
    forget(ahead, state[_REACHED])
    forget(behind, state[_REACHED + 1])
    state[_IS_RUNNING] = 0
    return length
