"""The state of one search from one vertex, which `route` and `distances` keep between their calls.

A search lists the vertices that it has reached, and resets only those when it ends. So its cost follows
what it reaches, and not the size of the graph. Vertices go by number. No choice depends on a number, only on
the order of the edges, so ties fall the same way wherever the search runs.
"""

import sys
from typing import NamedTuple

import numpy as np

from shoal.algorithms.weights import rounded
from shoal.errors import InputError
from shoal.graph.primitives import arrays
from shoal.graph.primitives.random_access import whole_graph
from shoal.graph.storage.columns import ROUNDING_ADVICE
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Direction, Store
from shoal.jit.intrinsics import opaque, to_word
from shoal.jit.kernel import inline
from shoal.jit.signatures import Floats, UInt8s, UInt32s
from shoal.runtime.memory.pieces import evicting, pieces, tabulate

#: A kernel returns after about so many edges, which lets Ctrl-C act.
EDGES_A_CALL = 1 << 21
#: So many infinite keys follow a heap, so that its last parent seems to have four children.
_PADDING = 4


class BreadthFirst(NamedTuple):
    #: Zero for a vertex that is not in the queue.
    marks: UInt8s
    #: It has one place more than there are vertices.
    queue: UInt32s

    @classmethod
    def over(cls, count: int) -> "BreadthFirst":
        return cls(arrays.zero_table(count, np.uint8), arrays.empty(count + 1, np.uint32))

    @property
    def tables(self) -> list[np.ndarray]:
        return [self.marks]


class Dijkstra(NamedTuple):
    """Its heap has four children to a parent, and holds the keys itself.

    On a road map that is faster than `Heap`, whose comparisons each read the table of distances. A vertex
    whose distance falls is pushed again, and its earlier entry is then stale.
    """

    #: Infinite for a vertex that is not among the `reached`.
    distances: Floats
    reached: UInt32s
    keys: Floats
    vertices: UInt32s

    @classmethod
    def over(cls, count: int) -> "Dijkstra":
        distances = tabulate(count, np.float64, lambda _: np.inf, is_table=True)
        entries = count + count // 4 + 1 + _PADDING
        heap = arrays.zero_table(entries, np.float64), arrays.zero_table(entries, np.uint32)
        return cls(distances, arrays.empty(count, np.uint32), *heap)

    @property
    def tables(self) -> list[np.ndarray]:
        return [self.distances, self.keys, self.vertices]


@inline
def begin_at(search: Dijkstra, vertex: int) -> None:
    search.distances[vertex], search.reached[0], search.keys[0], search.vertices[0] = 0.0, vertex, 0.0, vertex


@inline
def _rise(search: Dijkstra, place: int, key: float, vertex: int) -> None:
    keys, vertices = search.keys, search.vertices
    while place and keys[to_word((place - 1) >> 2)] > key:
        parent = (place - 1) >> 2
        keys[to_word(place)], vertices[to_word(place)] = keys[to_word(parent)], vertices[to_word(parent)]
        place = parent
    keys[to_word(place)], vertices[to_word(place)] = key, vertex


@inline
def push(search: Dijkstra, waiting: int, vertex: int, distance: float) -> int:
    """Lower a vertex's distance. Returns the heap's new size."""
    search.distances[vertex] = distance
    if waiting + _PADDING == len(search.keys):
        waiting = prune(search, waiting, search.distances, np.inf)
    _rise(search, waiting, distance, vertex)
    return waiting + 1


@inline
def drop_top(search: Dijkstra, last: int) -> None:
    """Of a heap of `last + 1`. The hole sinks to a leaf, where the last entry goes in."""
    keys, vertices, place = search.keys, search.vertices, 0
    key, vertex = keys[to_word(last)], vertices[to_word(last)]
    for beyond in range(_PADDING):
        keys[to_word(last + beyond)] = np.inf
    while 4 * place + 1 < last:
        child = 4 * place + 1
        first, second = keys[to_word(child)], keys[to_word(child + 1)]
        third, fourth = keys[to_word(child + 2)], keys[to_word(child + 3)]
        left, right = min(first, second), min(third, fourth)
        # This is arithmetic, since no branch on these comparisons could be foreseen.
        of_left, of_right = int(second < first), 2 + int(fourth < third)
        child += of_left + ((of_right - of_left) & -opaque(int(right < left)))
        keys[to_word(place)], vertices[to_word(place)] = min(left, right), vertices[to_word(child)]
        place = child
    _rise(search, place, key, vertex)


@inline
def prune(search: Dijkstra, waiting: int, rests: Floats, bound: float) -> int:
    """Drop the stale entries, and those that with their rest exceed the bound. Returns how many are left."""
    kept = 0
    for place in range(waiting):
        key, vertex = search.keys[place], search.vertices[place]
        if key + rests[vertex] <= bound and key == search.distances[vertex]:
            _rise(search, kept, key, vertex)
            kept += 1
    return kept


@inline
def forget(search: Dijkstra, reached_count: int) -> None:
    for place in range(reached_count):
        search.distances[search.reached[place]] = np.inf


class Searched(NamedTuple):
    """The whole graph, and which of its rows lead away from a start and which lead back."""

    graph: Store
    forward: Direction
    backward: Direction


def searched(store: Store, direction: str, algorithm: str) -> Searched:
    """Check the weights and the direction. This is a collective."""
    facing(store, direction)
    store.check_weights(algorithm, allow_infinite=True)
    graph = whole_graph(rounded(store), algorithm, weighted=True)
    # The margin is for sums of the same weights in another order.
    if not summarize_weights(graph).total < sys.float_info.max * 0.999:
        raise InputError(
            f"the weights add up to more than the largest float, so {algorithm} could lose a path; "
            "scale the weights down"
        )
    if direction == "in":
        return Searched(graph, "in", "out")
    return Searched(facing(graph, direction), "out", "in")


class WeightSummary(NamedTuple):
    """Of the finite weights."""

    total: float
    are_whole: bool


def summarize_weights(graph: Store) -> WeightSummary:
    def summarize() -> WeightSummary:
        weights_of, total, are_whole = graph.weights_reader(), 0.0, True
        for span in evicting(pieces(len(graph.edges) if graph.is_weighted else 0)):
            weights = weights_of(span)
            with np.errstate(over="ignore"):
                total += float(weights.sum(where=weights < np.inf))
            are_whole = are_whole and np.array_equal(weights, np.floor(weights))
        return WeightSummary(total, are_whole)

    return graph.built.get("weight summary", summarize, uses_weights=True)


def inexact_distance(start: object, target: object) -> InputError:
    return InputError(
        f"the distance from vertex {start!r} to vertex {target!r} is 2^53 or more, where a float would round "
        f"a sum of integers; {ROUNDING_ADVICE}"
    )
