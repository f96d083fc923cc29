"""The rows that are left when vertices are merged into groups, and when parallel edges are merged."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.primitives.arrays import zero_table
from shoal.graph.storage.csr import Csr, blocks, weight_at
from shoal.jit.kernel import generic_kernel, inline
from shoal.jit.signatures import UInt32s
from shoal.runtime.engine import current_engine
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, prefix_sum
from shoal.runtime.threads import parallel_map

#: An inlined function that gives the weight of two parallel edges together.
MergeWeights = Callable[[Any, Any], Any]


class Marks(ExitStack):
    """An array of zeros for each thread, which the work must leave as it found it."""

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

    #: It is empty if each vertex is the group of its own number.
    group_of: UInt32s
    members: UInt32s
    starts: UInt32s


@inline
def _sum(first: float, second: float) -> float:
    return first + second


@inline
def _lighter(first: float, second: float) -> float:
    return min(first, second)


def contract(rows: Csr, groups: Groups) -> Csr:
    """A vertex for each group, with no loops. Parallel edges add up."""
    return _merge(rows, groups, _sum, len(groups.starts) - 1, is_in_place=False)


def distinct(rows: Csr, ghosts: int = 0, merge: MergeWeights = _lighter, *, is_in_place: bool = False) -> Csr:
    """The rows without loops, and with one edge for each neighbour."""
    every = arange(len(rows.ends) + 1, np.uint32)
    return _merge(
        rows, Groups(every[:0], every[:-1], every), merge, len(rows.ends) + ghosts, is_in_place=is_in_place
    )


def _merge(rows: Csr, groups: Groups, merge: MergeWeights, width: int, *, is_in_place: bool) -> Csr:
    members = groups.members
    before = prefix_sum(len(members), lambda span: rows.ends[members[span]] - rows.starts[members[span]])
    starts, room = take(before, groups.starts), int(before[-1])
    merged = rows._replace(starts=starts, ends=memory.table(len(starts) - 1, np.int64))
    if not is_in_place:
        weights = memory.table(room if merge is _sum or len(rows.weights) else 0, np.float64)
        merged = merged._replace(neighbors=memory.table(room, np.uint32), weights=weights)
    with Marks(width, "the marks for merging parallel edges") as marks:
        marks.run(partial(_merging(merge), rows, groups, merged), blocks(starts))
    return merged


@cache
def _merging(merge: MergeWeights) -> Callable[..., None]:
    @generic_kernel
    def merge_rows(rows: Csr, groups: Groups, merged: Csr, marks: UInt32s, first: int, stop: int) -> None:
        """The task's rows follow each other, so the room that it does not need is never touched."""
        end, neighbors, weights, group_of = (
            merged.starts[first],
            merged.neighbors,
            merged.weights,
            groups.group_of,
        )
        for group in range(first, stop):
            merged.starts[group] = start = end
            for member in range(groups.starts[group], groups.starts[group + 1]):
                vertex = groups.members[member]
                for position in range(np.uint64(rows.starts[vertex]), np.uint64(rows.ends[vertex])):
                    other, weight = rows.neighbors[position], weight_at(rows.weights, position)
                    other = group_of[other] if len(group_of) else other
                    if other == group:
                        continue
                    if not marks[other]:
                        neighbors[end], marks[other] = other, end - start + 1
                        if len(weights):
                            weights[end] = weight
                        end += 1
                    elif len(weights):
                        place = start + marks[other] - 1
                        weights[place] = merge(weights[place], weight)
            merged.ends[group] = end
            for position in range(np.uint64(start), np.uint64(end)):
                marks[neighbors[position]] = 0

    return merge_rows
