"""The rows that are left when vertices are merged into groups, and when parallel edges are merged."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.primitives.arrays import zero_table
from shoal.graph.storage.csr import Csr, blocks, weight_at
from shoal.jit.indexes import ONE
from shoal.jit.kernel import generic_kernel, inline
from shoal.jit.signatures import Int64s, UInt32s
from shoal.runtime.engine import current_engine
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import copy_of, prefix_sum
from shoal.runtime.threads import parallel_map

#: An inlined function that gives the weight of two parallel edges together.
MergeWeights = Callable[[Any, Any], Any]


class Marks(ExitStack):
    """An array for each thread. It starts as zeros, and goes from one task to the next as it is."""

    def __init__(self, vertex_count: int, what: str = "") -> None:
        super().__init__()
        arrays = [zero_table(vertex_count, np.uint32) for _ in range(current_engine().workers)]
        self.enter_context(memory.pin(*arrays, what=what))
        self._spare: SimpleQueue[np.ndarray] = SimpleQueue()
        for marks in arrays:
            self._spare.put(marks)

    def run(self, work: Callable[[np.ndarray, int, int], None], tasks: list[slice]) -> None:
        def run_task(rows: slice) -> None:
            marks = self._spare.get()
            try:
                work(marks, rows.start, rows.stop)
            finally:
                self._spare.put(marks)

        parallel_map(run_task, tasks)


class Groups(NamedTuple):
    """Group g has the vertices `members[starts[g] : starts[g + 1]]`."""

    group_of: UInt32s
    members: UInt32s
    starts: Int64s


@inline
def _sum(first: float, second: float) -> float:
    return first + second


@inline
def _lighter(first: float, second: float) -> float:
    return min(first, second)


def contract(rows: Csr, groups: Groups) -> Csr:
    """A vertex for each group, with no loops. Parallel edges add up."""
    members = groups.members
    before = prefix_sum(len(members), lambda span: rows.ends[members[span]] - rows.starts[members[span]])
    room, starts = int(before[-1]), take(before, groups.starts)
    merged = Csr(starts, starts[1:], memory.table(room, np.uint32), memory.table(room, np.float64))
    return _merge(rows, groups, _sum, merged, blocks(starts), 0)


def distinct(
    rows: Csr,
    tasks: list[slice],
    ghosts: int = 0,
    merge: MergeWeights = _lighter,
    *,
    is_in_place: bool = False,
) -> Csr:
    """The rows without loops, and with one edge for each neighbour. `tasks` are ranges of the rows."""
    room = rows._replace(starts=copy_of(rows.starts, is_table=True))
    if not is_in_place:
        neighbors, weights = (
            memory.table(len(rows.neighbors), np.uint32),
            memory.table(len(rows.weights), np.float64),
        )
        room = room._replace(neighbors=neighbors, weights=weights)
    return _merge(rows, None, merge, room, tasks, ghosts)


def _merge(
    rows: Csr, groups: Groups | None, merge: MergeWeights, room: Csr, tasks: list[slice], ghosts: int
) -> Csr:
    merged = room._replace(ends=memory.table(len(room.ends), np.int64))
    with Marks(len(merged.ends) + ghosts, "the marks for merging parallel edges") as marks:
        marks.run(partial(_merging(merge, bool(len(merged.weights))), rows, groups, merged), tasks)
    return merged


@cache
def _merging(merge: MergeWeights, has_weights: bool) -> Callable[..., None]:
    @generic_kernel
    def merge_rows(
        rows: Csr, groups: Groups | None, merged: Csr, marks: UInt32s, first: int, stop: int
    ) -> None:
        """The task's rows follow each other, so the room that it does not need is never touched."""
        end, neighbors, weights = np.uint64(merged.starts[first]), merged.neighbors, merged.weights
        for group in range(first, stop):
            merged.starts[group] = start = end
            members = (
                (group, group + 1) if groups is None else (groups.starts[group], groups.starts[group + 1])
            )
            for member in range(*members):
                vertex = member if groups is None else groups.members[member]
                for position in range(np.uint64(rows.starts[vertex]), np.uint64(rows.ends[vertex])):
                    other = (
                        rows.neighbors[position]
                        if groups is None
                        else groups.group_of[rows.neighbors[position]]
                    )
                    if other == group:
                        continue
                    if not has_weights:  # a mark then says only which row has the neighbour, and may stay
                        neighbors[end] = other
                        end, marks[other] = end + np.uint64(marks[other] != group + 1), group + 1
                    elif marks[other]:
                        place = start + marks[other] - ONE
                        weights[place] = merge(weights[place], weight_at(rows.weights, position))
                    else:
                        neighbors[end], weights[end] = other, weight_at(rows.weights, position)
                        end, marks[other] = end + ONE, end - start + ONE
            merged.ends[group] = end
            for position in range(start, end if has_weights else start):
                marks[neighbors[position]] = 0

    return merge_rows
