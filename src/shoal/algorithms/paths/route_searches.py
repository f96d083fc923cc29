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
from shoal.graph.primitives.heap import Heap
from shoal.graph.primitives.random_access import whole_graph
from shoal.graph.storage.columns import ROUNDING_ADVICE
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Direction, Store
from shoal.jit.kernel import inline
from shoal.jit.signatures import Floats, UInt8s, UInt32s
from shoal.runtime.memory.pieces import evicting, pieces, tabulate

#: A kernel returns after about so many edges, which lets Ctrl-C act.
EDGES_A_CALL = 1 << 21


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
    #: Infinite for a vertex that is not among the `reached`.
    distances: Floats
    reached: UInt32s
    heap: Heap

    @classmethod
    def over(cls, count: int) -> "Dijkstra":
        distances = tabulate(count, np.float64, lambda _: np.inf, is_table=True)
        heap = Heap(arrays.zero_table(count, np.uint32), arrays.zero_table(count, np.uint32))
        return cls(distances, arrays.empty(count, np.uint32), heap)

    @property
    def tables(self) -> list[np.ndarray]:
        return [self.distances, *self.heap]


@inline
def begin_at(search: Dijkstra, vertex: int) -> None:
    search.distances[vertex], search.reached[0] = 0.0, vertex
    search.heap.vertices[0], search.heap.places[vertex] = vertex, 0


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
