"""A set of vertices, such as a frontier: flags while it is filled, and a sorted list once it is taken.

A flag for each vertex is summed up by one for each 64, and one for each 4096, so that finding a few
vertices takes little time however large the graph is. Flags are bytes, so threads need no atomics.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.tuning import tuning
from shoal.jit.frames import frame
from shoal.jit.indexes import NO_INDEX, LocalIndexes
from shoal.jit.intrinsics import lowest_bit, take_flags
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Bools, Int64s, UInt8s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import evicting, fill, largest, padded, pieces, searchsorted


class _Flags(NamedTuple):
    vertices: UInt8s
    groups: UInt8s
    regions: UInt8s


@inline
def wake(awake: Any, vertex: int) -> None:
    awake.vertices[vertex] = 1
    if not awake.groups[vertex >> 6]:  # writing every time would make the threads fight over cache lines
        awake.groups[vertex >> 6] = 1
        awake.regions[vertex >> 12] = 1


@inline
def wake_if(awake: Any, vertex: int, is_woken: bool) -> None:
    """With no branch, for one thread."""
    awake.vertices[vertex] |= is_woken
    awake.groups[vertex >> 6] |= is_woken
    awake.regions[vertex >> 12] |= is_woken


@inline
def note_flagged(awake: Any, first: int, stop: int) -> None:
    """Finish waking the vertices of a range whose own flags have been set."""
    for vertex in range(first, stop):
        if awake.vertices[vertex]:
            for group in range(vertex >> 6, (stop + 63) >> 6):  # A group may be flagged and have none.
                awake.groups[group] = awake.regions[group >> 6] = 1
            return


def dense_range(vertices: np.ndarray) -> slice | None:
    """The range that some vertices lie in, if they fill enough of it for reading ahead to pay."""
    first, last = int(vertices.min(initial=NO_INDEX)), int(vertices.max(initial=0))
    return slice(first, last + 1) if 0 <= last - first < 8 * len(vertices) else None


class VertexSubset:
    def __init__(self, degrees: np.ndarray, *, native: bool) -> None:
        self._flags = _Flags(*[np.zeros(0, np.uint8)] * 3)
        self.awake = frame(self._flags._asdict(), native=native)
        self.grow(degrees)

    def grow(self, degrees: np.ndarray) -> None:
        """Make room for a vertex for each degree. The degrees must not change afterwards."""
        regions = -(-len(degrees) // 4096)
        self._degrees = degrees
        sizes = regions << 12, regions << 6, regions + -regions % 64
        self._use(_Flags(*map(partial(padded, is_table=True), self._flags, sizes)))
        self._most_work = 1 + largest(degrees)
        self._tuning = tuning.get()
        self._grain = self._tuning.task_size(0)
        #: The room for the sorted list, and for one more vertex that a loop with no branch may write.
        self.found = memory.unset_state(len(degrees) + 1, np.uint32)
        self._cuts = np.empty(min(len(degrees), len(degrees) * self._most_work // self._grain) + 2, np.int64)

    def _use(self, flags: _Flags) -> None:
        self._flags = flags
        for level, array in flags._asdict().items():
            setattr(self.awake, level, array)

    def thin_frame(self, limit: float, *, native: bool) -> Any:
        """For `take_if_thin`, which takes what would be one task, of at most `limit` work."""
        one_task = 2 * self._grain - 1
        numbers = {
            "region_count": len(self._flags.regions),
            "most_work": self._most_work,
            "most_estimated": one_task // self._most_work,
            "limit": int(min(limit, one_task)),
        }
        return frame({"found": self.found, "degrees": self._degrees, **numbers}, native=native)

    def swap_flags(self, zeros: np.ndarray) -> np.ndarray:
        """Empty the set without listing it. It takes these `flags` in the place of those that it returns."""
        taken, groups, regions = self._flags
        groups[:] = regions[:] = 0
        self._use(_Flags(zeros, groups, regions))
        return taken

    def wake_all(self) -> None:
        fill(self.flags[: len(self._degrees)], lambda _: 1)
        self._flags.groups[:] = self._flags.regions[: len(self._flags.groups) >> 6] = 1

    def wake(self, vertices: np.ndarray) -> None:
        _wake_each(self._flags, np.ascontiguousarray(vertices))

    def wake_flagged(self, flags: np.ndarray) -> None:
        """`flags` has one for each vertex, by number."""
        for span in pieces(len(flags)):
            self.wake(span.start + np.flatnonzero(flags[span]))

    @property
    def flags(self) -> np.ndarray:
        return self._flags.vertices

    def keep(self, allowed: np.ndarray) -> np.ndarray:
        """Put the vertices that are not flagged as allowed to sleep, and return those that were awake."""
        found = self.take_all()
        return found[: _keep(self._flags, found, allowed)].copy()

    def peek(self) -> np.ndarray:
        """The awake vertices, valid until the next call."""
        self.wake(found := self.take_all())
        return found

    def take_all(self) -> np.ndarray:
        """Empty the set. Returns its vertices in order, valid until the next call."""
        count, regions = 0, self._flags.regions
        for span in pieces(len(regions), 4096 * 3) if memory.is_streaming() else [slice(0, len(regions))]:
            count = _collect(self._flags, span.start, span.stop, self.found, count)
        return self.found[:count]

    def is_empty(self) -> bool:
        return not np.count_nonzero(self._flags.regions)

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
def _collect(flags: _Flags, first_region: int, stop: int, found: LocalIndexes, count: int) -> int:
    for region in range(first_region, stop):
        if flags.regions[region]:
            flags.regions[region] = 0
            count = _collect_region(flags, region, found, count)
    return count


@inline
def _collect_region(awake: Any, region: int, found: Any, count: int) -> int:
    group_bits = take_flags(awake.groups, region * 64)
    while group_bits:
        first = (region * 64 + lowest_bit(group_bits)) * 64
        group_bits &= group_bits - 1
        bits = take_flags(awake.vertices, first)
        while bits:
            found[np.uint64(count)] = first + lowest_bit(bits)
            bits &= bits - 1
            count += 1
    return count


@inline
def take_if_thin(awake: Any, thin: Any) -> int:
    """`take_all` in a kernel, given a `thin_frame`. If there is too much work it takes none, and gives 0."""
    count = 0
    for first in range(0, thin.region_count, 64):
        bits = take_flags(awake.regions, first)
        while bits:
            count = _collect_region(awake, first + lowest_bit(bits), thin.found, count)
            bits &= bits - 1
    work = count * thin.most_work
    if count > thin.most_estimated:  # as in `_tasks`
        work = count
        for place in range(count):
            work += thin.degrees[thin.found[place]]
    for place in range(count if work > thin.limit else 0):
        wake(awake, thin.found[place])
    return 0 if work > thin.limit else count


@kernel
def _wake_each(flags: _Flags, woken: LocalIndexes | Int64s) -> None:
    for vertex in woken:
        wake(flags, vertex)


@kernel
def _keep(flags: _Flags, found: LocalIndexes, allowed: Bools) -> int:
    """Wake those that are allowed, and move the others to the front."""
    count = 0
    for vertex in found:
        if allowed[vertex]:
            wake(flags, vertex)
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
