"""The rows that are left when vertices are merged into groups, and when parallel edges are merged."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import chain
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from shoal.graph.primitives.arrays import zero_table
from shoal.graph.storage.csr import Csr, blocks, weight_at
from shoal.jit.counting_sort import count_key, next_place, start_cursors
from shoal.jit.indexes import ONE
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import generic_kernel, inline, kernel
from shoal.jit.signatures import Floats, Int64s, UInt32s
from shoal.runtime.engine import current_engine
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import copy_of
from shoal.runtime.threads import parallel_map

#: An inlined function that gives the weight of two parallel edges together.
MergeWeights = Callable[[Any, Any], Any]


class Marks(ExitStack):
    """For each thread, an array of each type. They start as zeros, and go from task to task as they are."""

    def __init__(self, vertex_count: int, what: str = "", dtypes: Sequence[DTypeLike] = (np.uint32,)) -> None:
        super().__init__()
        self.threads = current_engine().workers
        arrays = [[zero_table(vertex_count, dtype) for dtype in dtypes] for _ in range(self.threads)]
        self.enter_context(memory.pin(*chain(*arrays), what=what))
        self._spare: SimpleQueue[list[np.ndarray]] = SimpleQueue()
        for marks in arrays:
            self._spare.put(marks)

    def run(self, work: Callable[..., None], tasks: list[slice]) -> None:
        """Call `work(*arrays, first, stop)` for each task."""

        def run_task(rows: slice) -> None:
            marks = self._spare.get()
            try:
                work(*marks, rows.start, rows.stop)
            finally:
                self._spare.put(marks)

        parallel_map(run_task, tasks)


@inline
def add_link(links: Floats, seen: UInt32s, end: Any, group: int, weight: float) -> Any:
    """Add to the weight that leads to a group. `seen` lists those that have any; return its new end."""
    seen[end], known = group, links[group]
    links[group] = known + weight
    return end + np.uint64((known == 0) & (weight > 0))


@inline
def prefetch_rows(rows: Csr, vertices: UInt32s, place: int) -> None:
    """For a loop over the rows of scattered vertices, which has come to `place`."""
    if place + 16 < len(vertices):
        prefetch(rows.starts, vertices[place + 16])
        prefetch(rows.ends, vertices[place + 16])
        start = rows.starts[vertices[place + 8]]
        prefetch(rows.neighbors, start)
        if len(rows.weights):
            prefetch(rows.weights, start)


def contract(rows: Csr, group_of: np.ndarray, count: int, order: np.ndarray) -> Csr:
    """A vertex for each of `count` groups, with no loops and no edges of weight 0.

    Parallel edges add up, in this `order` of the vertices.
    """
    members, (firsts, starts) = memory.table(len(order), np.uint32), zero_table((2, count + 1), np.int64)
    sort_members(rows, group_of, order, members, firsts[1:], starts)
    room = int(starts[-1])
    merged = Csr(
        starts, memory.table(count, np.int64), memory.table(room, np.uint32), memory.table(room, np.float64)
    )
    with Marks(count, "the marks for merging parallel edges", [np.float64]) as marks:
        marks.run(partial(contract_rows, rows, group_of, members, firsts, merged), blocks(starts))
    return merged


@kernel
def sort_members(
    rows: Csr, group_of: UInt32s, order: UInt32s, members: UInt32s, cursors: Int64s, starts: Int64s
) -> None:
    for vertex in range(len(group_of)):
        count_key(cursors, group_of[vertex])
        starts[group_of[vertex]] += rows.ends[vertex] - rows.starts[vertex]
    start_cursors(cursors, 0)
    start_cursors(starts, 0)
    for vertex in order:
        members[next_place(cursors, group_of[vertex])] = vertex


@kernel
def contract_rows(
    rows: Csr,
    group_of: UInt32s,
    members: UInt32s,
    firsts: Int64s,
    merged: Csr,
    links: Floats,
    first: int,
    stop: int,
) -> None:
    """The task's rows follow each other, so the room that it does not need is never touched."""
    end = np.uint64(merged.starts[first])
    for group in range(first, stop):
        merged.starts[group] = start = end
        links[group] = 1  # so that it is never listed
        for place in range(firsts[group], firsts[group + 1]):
            prefetch_rows(rows, members, place)
            vertex = members[place]
            for position in range(np.uint64(rows.starts[vertex]), np.uint64(rows.ends[vertex])):
                other = group_of[rows.neighbors[position]]
                end = add_link(links, merged.neighbors, end, other, weight_at(rows.weights, position))
        merged.ends[group], links[group] = end, 0
        for position in range(start, end):
            other = merged.neighbors[position]
            merged.weights[position], links[other] = links[other], 0


@inline
def _lighter(first: float, second: float) -> float:
    return min(first, second)


def distinct(
    rows: Csr,
    tasks: list[slice],
    ghosts: int = 0,
    merge: MergeWeights = _lighter,
    *,
    is_in_place: bool = False,
) -> Csr:
    """The rows without loops, and with one edge for each neighbour. `tasks` are ranges of the rows."""
    merged = rows._replace(
        starts=copy_of(rows.starts, is_table=True), ends=memory.table(len(rows.ends), np.int64)
    )
    if not is_in_place:
        merged = merged._replace(
            neighbors=memory.table(len(rows.neighbors), np.uint32),
            weights=memory.table(len(rows.weights), np.float64),
        )
    with Marks(len(merged.ends) + ghosts, "the marks for merging parallel edges") as marks:
        marks.run(partial(_merging(merge, bool(len(merged.weights))), rows, merged), tasks)
    return merged


@cache
def _merging(merge: MergeWeights, has_weights: bool) -> Callable[..., None]:
    @generic_kernel
    def merge_rows(rows: Csr, merged: Csr, marks: UInt32s, first: int, stop: int) -> None:
        """As in `contract_rows`, the task's rows follow each other."""
        end, neighbors, weights = np.uint64(merged.starts[first]), merged.neighbors, merged.weights
        for vertex in range(first, stop):
            merged.starts[vertex] = start = end
            for position in range(np.uint64(rows.starts[vertex]), np.uint64(rows.ends[vertex])):
                other = rows.neighbors[position]
                if other == vertex:
                    continue
                if not has_weights:  # a mark then says only which row has the neighbour, and may stay
                    neighbors[end] = other
                    end, marks[other] = end + np.uint64(marks[other] != vertex + 1), vertex + 1
                elif marks[other]:
                    place = start + marks[other] - ONE
                    weights[place] = merge(weights[place], weight_at(rows.weights, position))
                else:
                    neighbors[end], weights[end] = other, weight_at(rows.weights, position)
                    end, marks[other] = end + ONE, end - start + ONE
            merged.ends[vertex] = end
            for position in range(start, end if has_weights else start):
                marks[neighbors[position]] = 0

    return merge_rows
