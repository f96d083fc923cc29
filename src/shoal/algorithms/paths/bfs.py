"""Hops from the nearest start; null where unreachable.

Direction-optimising search (Beamer, Asanovic and Patterson, 2012). While the frontier is small it claims
its neighbours. While it is large, each unreached vertex looks for one neighbour in it and stops there,
which a vertex program cannot do. In-edges cost more to build than they save, so they are used if present.

That search jumps about the edges and vertices. If they do not fit in memory, or are spread over a cluster, a
vertex program streams them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.algorithms.arguments import flagged, starts_of
from shoal.algorithms.paths.predecessors import steps_back
from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.formats.arrow.long_columns import with_nulls
from shoal.graph.distributed.shard import Shard
from shoal.graph.engine.pregel.views import Vertex
from shoal.graph.engine.run import execute
from shoal.graph.program.base import VertexProgram
from shoal.graph.storage.answers import Answer, VertexIds
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Direction, Store
from shoal.graph.tuning import tuning
from shoal.jit.kernel import template as kernel
from shoal.runtime.cancellation import check_cancelled, interruptible
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import largest, tabulate
from shoal.runtime.threads import parallel_map, spans

_LOOK_BACK_SHARE = 1 / 15
_BYTES_PER_VERTEX = 10


@dataclass
class Hops(VertexProgram[int, bool]):
    #: By vertex index.
    is_start: np.ndarray

    combiner = max

    def initial(self, vertex: Vertex[int, bool]) -> int:
        return -1

    def compute(self, vertex: Vertex[int, bool], messages: Sequence[bool]) -> None:
        if vertex.value < 0 and (vertex.superstep > 0 or self.is_start[vertex.index]):
            vertex.value = vertex.superstep
            for edge in vertex.edges:  # a broadcast could be pulled, which would build the in-edges
                edge.send(True)
        vertex.vote_to_halt()


def bfs(store: Store, start: Any, direction: str, predecessor: bool) -> Result:
    graph, starts = facing(store, direction), starts_of(store, start)
    hops = hops_from(graph, starts)
    columns: dict[str, Answer] = {"hops": with_nulls(from_numbers(hops), lambda span: hops[span] >= 0)}
    if predecessor:
        columns["predecessor"] = VertexIds(steps_back(graph, hops))
    return store.result(columns, supersteps=largest(hops) + 1)


def hops_from(store: Store, starts: np.ndarray) -> np.ndarray:
    """By index, -1 where unreachable. The starts are distinct indexes."""
    number_of = store.layout.number_of
    sides: list[Direction] = [] if isinstance(store, Shard) else ["out", *["in"] * store.has_built("in")]  # type: ignore[list-item]
    edges = [array for side in sides for array in store.adjacency(side)]
    if edges and memory.fit(*edges, more=_BYTES_PER_VERTEX * store.vertex_count):
        with memory.pin(*edges):
            found = interruptible(lambda: _search(store, number_of[starts]))
        return tabulate(
            len(found), np.int64, lambda it: np.subtract(found.take(number_of[it]), 1, dtype=np.int64)
        )
    return to_numbers(execute(store, Hops(flagged(store, starts))).columns["value"])


def _search(store: Store, origins: np.ndarray) -> np.ndarray:
    """Hops plus one, by number, with 0 for unreached."""
    offsets, neighbors = store.adjacency("out")[::2]
    settings = tuning.get()
    wide = max(settings.grain, store.vertex_count // 8)
    hops = np.zeros(store.vertex_count, np.uint32)
    reached = np.zeros(store.vertex_count, np.bool_)  # a quarter the size of `hops`, so it stays in cache
    queue = np.empty(store.vertex_count, np.uint32)
    hops[origins], reached[origins], queue[: len(origins)] = 1, True, origins
    level, first, stop, edges = 1, 0, len(origins), int(store.layout.out_degree[origins].sum())
    while first < stop:
        check_cancelled()
        report("searching", stop, store.vertex_count, "vertices")
        if edges < wide:
            state = level, first, stop, wide, 16 * settings.block_size
            level, first, stop, edges = _walk(offsets, neighbors, reached, hops, queue, *state)
            continue
        if store.has_built("in") and edges > _LOOK_BACK_SHARE * len(neighbors):
            _look_back_together(store, reached)
        else:
            _claim_together(store, reached, queue[first:stop], edges)
        level, first = level + 1, stop
        stop, edges = _enqueue(offsets, reached, hops, queue, level, stop)
    return hops


def _claim_together(store: Store, reached: np.ndarray, frontier: np.ndarray, edges: int) -> None:
    outward, size = (
        store.adjacency("out")[::2],
        max(1, len(frontier) * tuning.get().task_size(edges) // edges),
    )
    parallel_map(lambda span: _claim(*outward, reached, frontier[span]), spans(len(frontier), size))


def _look_back_together(store: Store, reached: np.ndarray) -> None:
    inward, before = store.adjacency("in")[::2], reached.copy()
    parallel_map(lambda rows: _look_back(*inward, before, reached, rows.start, rows.stop), store.blocks("in"))


@kernel
def _walk(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    reached: np.ndarray,
    hops: np.ndarray,
    queue: np.ndarray,
    level: int,
    first: int,
    stop: int,
    wide: int,
    budget: int,
) -> tuple[int, int, int, int]:
    """Search on one thread, until a level has `wide` edges or the budget of work is spent."""
    edges = 0
    while first < stop and edges < wide and budget > 0:
        level, end, edges = level + 1, stop, 0
        for vertex in queue[first:end]:
            for neighbor in neighbors[offsets[vertex] : offsets[vertex + 1]]:
                if not reached[neighbor]:
                    reached[neighbor], hops[neighbor], queue[stop] = True, level, neighbor
                    edges += offsets[neighbor + 1] - offsets[neighbor]
                    stop += 1
        first, budget = end, budget - edges - 1
    return level, first, stop, edges


@kernel
def _claim(offsets: np.ndarray, neighbors: np.ndarray, reached: np.ndarray, frontier: np.ndarray) -> None:
    for vertex in frontier:
        for neighbor in neighbors[offsets[vertex] : offsets[vertex + 1]]:
            if not reached[neighbor]:
                reached[neighbor] = True


@kernel
def _look_back(
    offsets: np.ndarray, neighbors: np.ndarray, before: np.ndarray, reached: np.ndarray, first: int, stop: int
) -> None:
    for vertex in range(first, stop):
        if not before[vertex]:
            for neighbor in neighbors[offsets[vertex] : offsets[vertex + 1]]:
                if before[neighbor]:  # and so in the frontier, or this vertex would have been reached too
                    reached[vertex] = True
                    break


@kernel
def _enqueue(
    offsets: np.ndarray, reached: np.ndarray, hops: np.ndarray, queue: np.ndarray, level: int, stop: int
) -> tuple[int, int]:
    edges = 0
    for vertex in range(len(hops)):
        if reached[vertex] and not hops[vertex]:
            hops[vertex], queue[stop] = level, vertex
            edges += offsets[vertex + 1] - offsets[vertex]
            stop += 1
    return stop, edges
