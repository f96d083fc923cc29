"""Buckets: the vertices that wait, taken in order of priority, as in Julienne (Dhulipala and others, 2017).

The waiting vertices are one list, from which each step splits the next bucket. `Buckets` takes one priority
at a time. A traversal instead takes the nearer half, as in rho-stepping (Dong, Gu, Sun and Zhang, 2021): a
sample sets the limit, so no width has to suit the weights.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.graph.primitives.vertex_subset import VertexSubset, wake_if
from shoal.jit.indexes import ONE, LocalIndexes
from shoal.jit.kernel import generic_kernel, inline, kernel
from shoal.jit.signatures import Floats, UInt32s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import arange, pieces

SAMPLE = 15
_NO_PRIORITY = 2**32


class Buckets:
    """Every vertex waits until its priority is the lowest. A priority may fall meanwhile."""

    def __init__(self, graph: LocalGraph, priorities: VertexArray) -> None:
        self._graph, self._priorities = graph, priorities

    def rising_from(self, level: int) -> Iterator[tuple[int, np.ndarray]]:
        """Each priority that some vertex has, with the owned ones that have it. Lower ones count as done."""
        waiting, bucket = arange(self._graph.size, np.uint32), memory.state(self._graph.size, np.uint32)
        while level < _NO_PRIORITY:
            size, kept, least = 0, 0, _NO_PRIORITY
            for span in pieces(len(waiting)):
                more, kept, lowest = _take_level(
                    self._priorities, level, waiting, span.start, span.stop, kept, bucket[size:]
                )
                size, least = size + more, min(least, lowest)
            waiting = waiting[:kept]
            sizes, leasts = zip(*self._graph.communicator.all_gather((size, least)), strict=True)
            if any(sizes):
                yield level, bucket[:size]
            level = level + 1 if any(sizes) else min(leasts)


@kernel
def _take_level(
    priorities: UInt32s,
    level: int,
    waiting: LocalIndexes,
    first: int,
    stop: int,
    kept: int,
    bucket: LocalIndexes,
) -> tuple[int, int, int]:
    """Returns the size of the bucket, how many vertices go on waiting, and their lowest priority."""
    size, end, least = np.uint64(0), np.uint64(kept), np.int64(_NO_PRIORITY)
    for place in range(np.uint64(first), np.uint64(stop)):
        vertex = waiting[place]
        priority = np.int64(priorities[vertex])
        if priority > level:
            waiting[end], end, least = vertex, end + ONE, min(least, priority)
        else:
            bucket[size], size = vertex, size + np.uint64(priority == level)
    return int(np.int64(size)), int(np.int64(end)), int(least)


def take_up_to(limit: float, priorities: VertexArray, waiting: np.ndarray, rest: VertexSubset) -> np.ndarray:
    """The waiting vertices whose priority is at most `limit`. The others are put in `rest`."""
    bucket, size = memory.buffer(len(waiting), np.uint32), 0
    for span in pieces(len(waiting)):
        size += _take_up_to(limit, priorities, waiting[span], bucket[size:], rest.awake)
    return bucket[:size]


@generic_kernel
def _take_up_to(
    limit: float, priorities: Floats, waiting: LocalIndexes, bucket: LocalIndexes, rest: Any
) -> int:
    size = 0
    for vertex in waiting:
        waits = priorities[vertex] > limit
        bucket[np.uint64(size)], size = vertex, size + 1 - waits
        wake_if(rest, vertex, waits)
    return size


@inline
def median_priority(priorities: Floats, waiting: LocalIndexes, count: int, sample: Floats) -> float:
    """Of a sample of the first `count` waiting vertices."""
    size = count if count < SAMPLE else SAMPLE
    for taken in range(size):
        priority, hole = priorities[waiting[taken * count // size]], taken
        while hole > 0 and sample[hole - 1] > priority:
            sample[hole] = sample[hole - 1]
            hole -= 1
        sample[hole] = priority
    return sample[(size - 1) // 2]
