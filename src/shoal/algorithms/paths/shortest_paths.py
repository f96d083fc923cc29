"""Least total weight from the nearest start; null where unreachable. Weights must not be negative or NaN.

Bucketed search, in the manner of rho-stepping (Dong, Gu, Sun and Zhang, 2021): each step relaxes the
nearest part of the waiting vertices together. A sample sets the bucket's edge, so no width has to suit
the weights. A vertex program would relax all that wait, and correct itself many times over.

That search jumps about the edges and the vertices. If they do not fit in memory, or are spread over a
cluster, a vertex program streams them, and keeps to the same idea by letting the far vertices wait.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.arguments import flagged, starts_of
from shoal.algorithms.paths.bfs import hops_from
from shoal.algorithms.paths.predecessors import steps_back, tight_edges
from shoal.algorithms.places import graph_everywhere
from shoal.algorithms.rows import Rows, weight_at
from shoal.algorithms.weights import length_limit, rounded
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.formats.arrow.long_columns import with_nulls
from shoal.graph.distributed.shard import Shard
from shoal.graph.engine.pregel.views import Vertex
from shoal.graph.engine.run import execute
from shoal.graph.program.aggregators import Min, Sum
from shoal.graph.program.base import VertexProgram
from shoal.graph.storage.answers import VertexIds
from shoal.graph.storage.columns import ROUNDING_ADVICE
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Store
from shoal.graph.tuning import tuning
from shoal.jit.indexes import NO_INDEX
from shoal.jit.intrinsics import compare_and_swap, fetch_add, float_bits, prefetch
from shoal.jit.kernel import inline
from shoal.jit.kernel import template as kernel
from shoal.runtime.cancellation import check_cancelled, interruptible
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import fill, first_where, positions_where
from shoal.runtime.threads import parallel_map, spans

_SAMPLE = 32
_NEAREST = 4  # of the sample
_BYTES_PER_VERTEX = 17
#: Adding a finite weight to a smaller distance cannot overflow.
_NEAR_OVERFLOW = 2.0**969


class Reach(NamedTuple):
    distance: float
    is_waiting: bool


@dataclass
class NearestFirst(VertexProgram[Reach, float]):
    """A vertex goes on once it is no further than the last superstep's mean, by edge, of the distances that
    waited and of each sender's best offer.
    """

    #: By vertex index.
    is_start: np.ndarray

    combiner = min
    aggregators = {"least": Min(float), "sum": Sum(float), "count": Sum(int)}

    def initial(self, vertex: Vertex[Reach, float]) -> Reach:
        return Reach(0.0, True) if self.is_start[vertex.index] else Reach(math.inf, False)

    def compute(self, vertex: Vertex[Reach, float], messages: Sequence[float]) -> None:
        distance, is_waiting = vertex.value
        if len(messages) > 0 and messages[0] < distance:
            distance, is_waiting = messages[0], True
        mean = vertex.aggregated("sum") / max(1, vertex.aggregated("count"))
        if is_waiting and distance <= max(mean, vertex.aggregated("least")):
            is_waiting, best = False, math.inf
            for edge in vertex.edges:
                edge.send(distance + edge.weight)
                best = min(best, distance + edge.weight)
            self.note(vertex, best)
        vertex.value = Reach(distance, is_waiting)
        if is_waiting:
            self.note(vertex, distance)
        else:
            vertex.vote_to_halt()

    def note(self, vertex: Vertex[Reach, float], distance: float) -> None:
        if distance < math.inf:
            vertex.aggregate("least", distance)
            vertex.aggregate("sum", distance * (1 + vertex.out_degree))
            vertex.aggregate("count", 1 + vertex.out_degree)


def shortest_paths(store: Store, start: Any, direction: str, predecessor: bool) -> Result:
    starts = starts_of(store, start)
    store.check_weights("shortest paths", allow_infinite=True)
    graph = facing(rounded(store), direction)
    distances = _distances(graph, starts)
    _check_exact(graph, distances, length_limit(store))
    column = with_nulls(from_numbers(distances), lambda it: distances[it] < np.inf)
    more = {"predecessor": VertexIds(_predecessors(graph, distances, starts))} if predecessor else {}
    return store.result({"distance": column, **more})


def _distances(store: Store, starts: np.ndarray) -> np.ndarray:
    number_of = store.layout.number_of
    if not isinstance(store, Shard):
        offsets, _, neighbors, weights = Rows.of(store, weighted=True)
        edges = offsets, neighbors, weights
        if memory.fit(*edges, more=_BYTES_PER_VERTEX * store.vertex_count):
            with memory.pin(*edges):
                return take(interruptible(lambda: _search(*edges, number_of[starts])), number_of)
    return to_numbers(execute(store, NearestFirst(flagged(store, starts))).columns["distance"])


def _check_exact(store: Store, distances: np.ndarray, limit: float) -> None:
    """Refuse a distance that has reached the limit. A weight that was rounded is on no shorter path."""

    def first_beyond(least: float) -> int | None:
        return first_where(len(distances), lambda it: (distances[it] >= least) & (distances[it] < np.inf))

    if (index := first_beyond(min(limit, _NEAR_OVERFLOW))) is None:
        return
    if limit < np.inf:
        raise InputError(
            f"the distance to {store.describe_vertex(index)} is 2^53 or more, where a float would round "
            f"a sum of integers; {ROUNDING_ADVICE}"
        )
    weights_of = store.weights_reader()
    for chunk in store.edges:
        for near, far in [chunk.ends] if store.directed else [chunk.ends, chunk.ends[::-1]]:
            is_lost = (
                (distances[near] < np.inf) & (weights_of(chunk.span) < np.inf) & (distances[far] == np.inf)
            )
            if is_lost.any():
                vertex = store.describe_vertex(far[is_lost.argmax()])
                raise InputError(
                    f"the distance to {vertex} is beyond the largest float; scale the weights down"
                )


def _predecessors(store: Store, distances: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Edges that add nothing may form cycles, so a search of its own picks among those."""
    nearer, level_edges = tight_edges(store, distances, store.weights_reader())
    if not len((level := graph_everywhere(store, level_edges)).edges):
        return nearer
    is_start = flagged(store, starts)
    settled = positions_where(len(nearer), lambda it: is_start[it] | (nearer[it] != NO_INDEX))
    as_near = steps_back(level, hops_from(level, settled))
    return fill(nearer, lambda it: np.minimum(nearer[it], as_near[it]))


def _search(
    offsets: np.ndarray, neighbors: np.ndarray, weights: np.ndarray, origins: np.ndarray
) -> np.ndarray:
    distances = np.full(len(offsets) - 1, np.inf)
    is_waiting = np.zeros(len(distances), np.uint8)
    waiting, bucket = np.empty((2, len(distances)), np.uint32)
    distances[origins], is_waiting[origins], waiting[: len(origins)] = 0.0, 1, origins
    length = np.array([len(origins)])  # of `waiting`, in an array so that threads can add to it
    state = (offsets, neighbors, weights, distances, distances.view(np.int64), is_waiting, waiting, length)
    settings, sample = tuning.get(), np.empty(_SAMPLE)
    while length[0]:
        check_cancelled()
        report("searching")
        count, edges = _step(*state, bucket, sample, 2 * settings.grain, 4 * settings.block_size)
        size = max(1, count * settings.task_size(edges) // max(edges, 1))
        parallel_map(lambda span: _relax_together(*state, bucket[span]), spans(count, size))
    return distances


@inline
def _bucket_edge(distances: np.ndarray, waiting: np.ndarray, count: int, sample: np.ndarray) -> float:
    size = count if count < _SAMPLE else _SAMPLE
    for taken in range(size):
        distance, hole = distances[waiting[taken * count // size]], taken
        while hole > 0 and sample[hole - 1] > distance:
            sample[hole] = sample[hole - 1]
            hole -= 1
        sample[hole] = distance
    return sample[(size - 1) * _NEAREST // _SAMPLE]


@kernel
def _step(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray,
    distances: np.ndarray,
    bits: np.ndarray,
    is_waiting: np.ndarray,
    waiting: np.ndarray,
    length: np.ndarray,
    bucket: np.ndarray,
    sample: np.ndarray,
    wide: int,
    budget: int,
) -> tuple[int, int]:
    """Relax small buckets on this thread. Return the vertices and edges of the first that is `wide`."""
    while length[0] and budget > 0:
        edge = _bucket_edge(distances, waiting, length[0], sample)
        count = kept = edges = 0
        for vertex in waiting[: length[0]]:
            if distances[vertex] <= edge:
                bucket[count], is_waiting[vertex] = vertex, 0
                prefetch(neighbors, offsets[vertex])
                prefetch(weights, offsets[vertex])
                count, edges = count + 1, edges + offsets[vertex + 1] - offsets[vertex]
            else:
                waiting[kept] = vertex
                kept += 1
        budget -= edges + length[0]
        length[0] = kept
        if edges >= wide:
            return count, edges
        for vertex in bucket[:count]:
            for position in range(offsets[vertex], offsets[vertex + 1]):
                neighbor = neighbors[position]
                distance = distances[vertex] + weight_at(weights, position)
                if distance < distances[neighbor]:
                    distances[neighbor] = distance
                    if not is_waiting[neighbor]:
                        is_waiting[neighbor], waiting[kept] = 1, neighbor
                        kept += 1
        length[0] = kept
    return 0, 0


@kernel
def _relax_together(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray,
    distances: np.ndarray,
    bits: np.ndarray,
    is_waiting: np.ndarray,
    waiting: np.ndarray,
    length: np.ndarray,
    bucket: np.ndarray,
) -> None:
    for place in range(len(bucket)):
        vertex, soon = bucket[place], bucket[place + 4 if place + 4 < len(bucket) else place]
        prefetch(neighbors, offsets[soon])
        prefetch(weights, offsets[soon])
        for position in range(offsets[vertex], offsets[vertex + 1]):
            prefetch(bits, neighbors[position])
        for position in range(offsets[vertex], offsets[vertex + 1]):
            neighbor = neighbors[position]
            offer = float_bits(distances[vertex] + weight_at(weights, position))
            known = bits[neighbor]
            while offer < known:
                if compare_and_swap(bits, neighbor, known, offer) and compare_and_swap(
                    is_waiting, neighbor, 0, 1
                ):
                    waiting[fetch_add(length, 0, 1)] = neighbor
                known = bits[neighbor]
