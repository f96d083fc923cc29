"""An adjacency as kernels take it, and the one that is left when repeated edges, or vertices, are merged."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple, TypeVar

import numpy as np

from shoal.graph.storage.csr import blocks
from shoal.graph.storage.store import Direction, Store
from shoal.jit.kernel import inline
from shoal.jit.kernel import template as kernel
from shoal.runtime.engine import current_engine
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, prefix_sum, scan
from shoal.runtime.threads import parallel_map

Outcome = TypeVar("Outcome")


class Rows(NamedTuple):
    """By number. Row v is `neighbors[starts[v] : ends[v]]`."""

    starts: np.ndarray
    ends: np.ndarray
    neighbors: np.ndarray
    #: Empty if every edge weighs 1.
    weights: np.ndarray

    @classmethod
    def of(cls, store: Store, direction: Direction = "out", *, weighted: bool = False) -> "Rows":
        weights = store.weights(direction) if weighted and store.is_weighted else np.empty(0)
        return cls(*store.adjacency(direction)[:3], weights)

    def scan(self, work: Callable[[slice], Outcome], tasks: list[slice]) -> list[Outcome]:
        """`work` for ranges of rows, on all threads, which stream them if they are on disk."""

        def edges_of(rows: slice) -> list[np.ndarray]:
            return [it[self.starts[rows.start] : self.ends[rows.stop - 1]] for it in self[2:]]

        return scan(work, tasks, edges_of)


@inline
def weight_at(weights: np.ndarray, position: int) -> float:
    return weights[position] if len(weights) else 1.0


def zero_table(count: int, dtype: type) -> np.ndarray:
    return memory.zeros(count, dtype, is_table=True)


class Marks(ExitStack):
    """For each thread an array of zeros, which work must leave so."""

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


def distinct(rows: Rows) -> Rows:
    """Without loops, and with the lightest of parallel edges."""
    every = arange(len(rows.ends) + 1, np.uint32)
    return contracted(rows, every[:0], every[:-1], every, adds_up=False)


def contracted(
    rows: Rows, group_of: np.ndarray, members: np.ndarray, bounds: np.ndarray, *, adds_up: bool = True
) -> Rows:
    """A vertex for each group g, which has `members[bounds[g] : bounds[g + 1]]`, and no loops.

    An empty `group_of` means that each vertex is the group of its own number.
    """
    lengths = prefix_sum(len(members), lambda it: rows.ends[members[it]] - rows.starts[members[it]])
    starts, room = take(lengths, bounds), int(lengths[-1])
    weights = memory.table(room if adds_up or len(rows.weights) else 0, np.float64)
    merged = Rows(starts, memory.table(len(bounds) - 1, np.int64), memory.table(room, np.uint32), weights)
    with Marks(len(merged.ends)) as marks:
        marks.run(partial(_contract, rows, group_of, members, bounds, adds_up, merged), blocks(starts))
    return merged


@kernel
def _contract(
    rows: Rows,
    group_of: np.ndarray,
    members: np.ndarray,
    bounds: np.ndarray,
    adds_up: bool,
    merged: Rows,
    marks: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """The task's rows follow each other, so the room that it does not need is never touched."""
    end, neighbors, weights = merged.starts[first], merged.neighbors, merged.weights
    for group in range(first, stop):
        merged.starts[group] = start = end
        for vertex in members[bounds[group] : bounds[group + 1]]:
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
                    weights[place] = weights[place] + weight if adds_up else min(weights[place], weight)
        merged.ends[group] = end
        for other in neighbors[start:end]:
            marks[other] = 0
