"""A set of vertices, such as a frontier: flags while it is filled, and a sorted list once it is taken.

A flag for each vertex is summed up by one for each 64, and one for each 4096, so that finding a few
vertices takes little time however large the graph is. Flags are bytes, so threads need no atomics.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from shoal.graph.tuning import tuning
from shoal.jit.frames import frame
from shoal.jit.indexes import NO_INDEX, LocalIndexes
from shoal.jit.intrinsics import lowest_bit, take_flags
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Bools, Int64s, UInt8s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import evicting, fill, largest, padded, pieces, searchsorted, total

_LEVELS = ("vertices", "groups", "regions")


@inline
def wake(awake: Any, vertex: int) -> None:
    awake.vertices[vertex] = 1
    if not awake.groups[vertex >> 6]:  # writing every time would make the threads fight over cache lines
        awake.groups[vertex >> 6] = 1
        awake.regions[vertex >> 12] = 1


def dense_range(vertices: np.ndarray) -> slice | None:
    """The range that some vertices lie in, if they fill enough of it for reading ahead to pay."""
    first, last = int(vertices.min(initial=NO_INDEX)), int(vertices.max(initial=0))
    return slice(first, last + 1) if 0 <= last - first < 8 * len(vertices) else None


class VertexSubset:
    def __init__(self, degrees: np.ndarray, *, native: bool) -> None:
        self._flags = [np.zeros(0, np.uint8)] * 3
        self.awake = frame(dict.fromkeys(_LEVELS, self._flags[0]), native=native)
        self.grow(degrees)

    def grow(self, degrees: np.ndarray) -> None:
        """Make room for a vertex for each degree. The degrees must not change afterwards."""
        regions = -(-len(degrees) // 4096)
        self._degrees = degrees
        self._flags = [
            padded(old, regions << shift, is_table=True)
            for old, shift in zip(self._flags, (12, 6, 0), strict=True)
        ]
        for level, flags in zip(_LEVELS, self._flags, strict=True):
            setattr(self.awake, level, flags)
        self._most_work = 1 + largest(degrees)
        self._tuning = tuning.get()
        self._grain = self._tuning.task_size(0)
        #: The room for the sorted list.
        self.found = memory.state(len(degrees), np.uint32)
        self._cuts = np.empty(min(len(degrees), (len(degrees) + total(degrees)) // self._grain) + 2, np.int64)

    def wake_all(self) -> None:
        fill(self._flags[0][: len(self._degrees)], lambda _: 1)
        self._flags[1][:] = self._flags[2][:] = 1

    def wake(self, vertices: np.ndarray) -> None:
        _wake_each(self._flags[0], self._flags[1], self._flags[2], np.ascontiguousarray(vertices))

    def wake_flagged(self, flags: np.ndarray) -> None:
        """`flags` has one for each vertex, by number."""
        for span in pieces(len(flags)):
            self.wake(span.start + np.flatnonzero(flags[span]))

    @property
    def flags(self) -> np.ndarray:
        return self._flags[0]

    def keep(self, allowed: np.ndarray) -> np.ndarray:
        """Put the vertices that are not flagged as allowed to sleep, and return those that were awake."""
        found, (vertices, groups, regions) = self.take_all(), self._flags
        return found[: _keep(vertices, groups, regions, found, allowed)].copy()

    def peek(self) -> np.ndarray:
        """The awake vertices, valid until the next call."""
        self.wake(found := self.take_all())
        return found

    def take_all(self) -> np.ndarray:
        """Empty the set. Returns its vertices in order, valid until the next call."""
        count, (vertices, groups, regions) = 0, self._flags
        for span in pieces(len(regions), 4096 * 3) if memory.is_streaming() else [slice(0, len(regions))]:
            count = _collect(vertices, groups, regions, span.start, span.stop, self.found, count)
        return self.found[:count]

    def is_empty(self) -> bool:
        return not np.count_nonzero(self._flags[2])

    def take(self, bounds: np.ndarray | None) -> tuple[np.ndarray, list[slice], int]:
        """`take_all`, and what `cut` makes of those vertices."""
        return (found := self.take_all()), *self.cut(found, bounds)

    def cut(
        self, found: np.ndarray, bounds: np.ndarray | None, *, is_exact: bool = False
    ) -> tuple[list[slice], int]:
        """Tasks of about equal work over sorted vertices, and a bound on that work in vertices plus edges.

        No task crosses one of the `bounds`. Unless it `is_exact`, the work of a few vertices is not counted.
        """
        if bounds is None or not len(found):
            return self._tasks(found, 0, len(found), 1, is_exact)
        parts = [
            pair
            for pair in pairwise(searchsorted(found, bounds.astype(np.uint32)).tolist())
            if pair[0] < pair[1]
        ]
        cut = [self._tasks(found, *part, len(parts), is_exact) for part in evicting(parts)]
        return [task for tasks, _ in cut for task in tasks], sum(work for _, work in cut)

    def _tasks(
        self, found: np.ndarray, first: int, stop: int, parts: int, is_exact: bool
    ) -> tuple[list[slice], int]:
        if (bound := (stop - first) * self._most_work) < 2 * self._grain and not is_exact:
            return [slice(first, stop)], bound
        grains, work = _cut(found[first:stop], self._degrees, self._grain, self._cuts)
        stride = max(self._tuning.task_size(work * parts) // self._grain, 2 if grains == 1 else 1)
        cuts = [first, *(first + self._cuts[stride - 1 : grains : stride]).tolist(), stop]
        return [slice(start, end) for start, end in pairwise(cuts) if start < end], work


@kernel
def _collect(
    vertices: UInt8s,
    groups: UInt8s,
    regions: UInt8s,
    first_region: int,
    stop: int,
    found: LocalIndexes,
    count: int,
) -> int:
    for region in range(first_region, stop):
        if not regions[region]:
            continue
        regions[region] = 0
        group_bits = take_flags(groups, region * 64)
        while group_bits:
            first = (region * 64 + lowest_bit(group_bits)) * 64
            group_bits &= group_bits - 1
            bits = take_flags(vertices, first)
            while bits:
                found[np.uint64(count)] = first + lowest_bit(bits)
                bits &= bits - 1
                count += 1
    return count


@kernel
def _wake_each(vertices: UInt8s, groups: UInt8s, regions: UInt8s, woken: LocalIndexes | Int64s) -> None:
    for vertex in woken:
        vertices[vertex] = groups[vertex >> 6] = regions[vertex >> 12] = 1


@kernel
def _keep(vertices: UInt8s, groups: UInt8s, regions: UInt8s, found: LocalIndexes, allowed: Bools) -> int:
    """Wake those that are allowed, and move the others to the front."""
    count = 0
    for vertex in found:
        if allowed[vertex]:
            vertices[vertex] = groups[vertex >> 6] = regions[vertex >> 12] = 1
        else:
            found[count] = vertex
            count += 1
    return count


@kernel
def _cut(found: LocalIndexes, degrees: Int64s, grain: int, cuts: Int64s) -> tuple[int, int]:
    """Note where each grain of work ends. Return how many did, and all the work."""
    grains = work = last_cut = 0
    for position in range(len(found)):
        work += 1 + degrees[found[position]]
        if work - last_cut >= grain:
            cuts[grains] = position + 1
            grains, last_cut = grains + 1, work
    return grains, work
