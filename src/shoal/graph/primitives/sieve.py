"""Thins a graph while it is being read, for a job that wants only its components."""

import numpy as np

from shoal.graph.primitives.union_find import unite
from shoal.graph.tuning import tuning
from shoal.jit.intrinsics import compare_and_swap, prefetch, to_word
from shoal.jit.kernel import kernel
from shoal.jit.signatures import UInt8s, UInt32s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import fill
from shoal.runtime.threads import parallel_map, spans

_AHEAD = 64


class Forest:
    """A sieve that keeps an edge only if its ends are not yet joined.

    What is left has the same vertices and components, and mostly fewer edges than vertices.
    """

    def __init__(self) -> None:
        self._edge_count = 0
        self.clear()

    def clear(self) -> None:
        self._coding: object = None
        self._parents, self._has_loop = np.empty(0, np.uint32), np.empty(0, np.uint8)

    def thin(self, batches: list[list[np.ndarray]], coding: object, size: int) -> list[list[np.ndarray]]:
        if coding is not self._coding:
            self.clear()
            self._coding = coding
        self._edge_count += sum(len(sources) for sources, _ in batches)
        if size > len(self._parents):
            size += size // 4
            is_sparse = size > 64 * self._edge_count + (1 << 20)
            if is_sparse or 5 * size > memory.table_room():
                return batches
            self._grow(size + size // 8 if 6 * size < memory.table_room() else size)

        def keep(ends: list[np.ndarray]) -> np.ndarray:
            count = _keep_joining(ends[0], ends[1], self._parents, self._has_loop)
            return np.stack([codes[:count] for codes in ends])

        # A few whole batches would not share out evenly among the threads.
        cuts = [spans(len(sources), 2 * tuning.get().grain) or [slice(0)] for sources, _ in batches]
        parts = [
            [codes[span] for codes in ends] for ends, cut in zip(batches, cuts, strict=True) for span in cut
        ]
        kept = iter(parallel_map(keep, parts))
        return [list(np.hstack([next(kept) for _ in cut])) for cut in cuts]

    def _grow(self, size: int) -> None:
        old, self._parents = self._parents, np.empty(size, np.uint32)
        fill(self._parents, lambda span: np.arange(span.start, span.stop, dtype=np.uint32))
        fill(self._parents[: len(old)], old.__getitem__)
        self._has_loop = np.zeros(size, np.uint8)
        memory.charge(self._parents, 5 * size)


@kernel
def _keep_joining(sources: UInt32s, targets: UInt32s, parents: UInt32s, has_loop: UInt8s) -> int:
    """Move the edges that join two trees, and each vertex's first loop, to the front. Return how many."""
    count = 0
    for position in range(len(sources)):
        if position + _AHEAD < len(sources):
            prefetch(parents, sources[to_word(position + _AHEAD)])
            prefetch(parents, targets[to_word(position + _AHEAD)])
        source, target = sources[position], targets[position]
        if parents[source] != parents[target]:
            one, other = unite(parents, source, target, 0)
            is_kept = one != other
        else:
            is_kept = source == target and compare_and_swap(has_loop, source, 0, 1)
        if is_kept:
            sources[count], targets[count], count = source, target, count + 1
    return count
