"""Thins a graph while it is being read, for a job that wants only its components."""

import numpy as np

from shoal.graph.primitives.union_find import unite
from shoal.jit.indexes import NO_INDEX
from shoal.jit.intrinsics import compare_and_swap, prefetch, to_word
from shoal.jit.kernel import kernel
from shoal.jit.signatures import UInt32s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import fill
from shoal.runtime.threads import parallel_map

_AHEAD = 32


class Forest:
    """A sieve that keeps an edge only if its ends are not yet joined.

    What is left has the same vertices and components, and mostly fewer edges than vertices.
    """

    def __init__(self) -> None:
        self._coding: object = None
        self._parents = np.empty(0, np.uint32)
        self._edge_count = 0

    def __call__(self, batches: list[list[np.ndarray]], coding: object) -> list[list[np.ndarray]]:
        if coding is not self._coding:
            self._coding, self._parents = coding, np.empty(0, np.uint32)
        self._edge_count += sum(len(sources) for sources, _ in batches)
        size = 1 + max(parallel_map(lambda ends: max(int(codes.max(initial=0)) for codes in ends), batches))
        if size > len(self._parents):
            size += size // 4
            is_sparse = size > 64 * self._edge_count + (1 << 20)
            if is_sparse or 4 * size > memory.table_room():
                return batches
            old, self._parents = self._parents, np.empty(size, np.uint32)
            fill(self._parents[: len(old)], old.__getitem__)
            fill(self._parents[len(old) :], lambda _: NO_INDEX)
            memory.charge(self._parents, self._parents.nbytes)

        def thin(ends: list[np.ndarray]) -> list[np.ndarray]:
            count = _keep_joining(ends[0], ends[1], self._parents)
            return [codes[:count] for codes in ends]

        return parallel_map(thin, batches)


@kernel
def _keep_joining(sources: UInt32s, targets: UInt32s, parents: UInt32s) -> int:
    """Move the edges that join two trees, and the loops of new vertices, to the front. Return how many."""
    count = 0
    for position in range(len(sources)):
        if position + _AHEAD < len(sources):
            prefetch(parents, sources[to_word(position + _AHEAD)])
            prefetch(parents, targets[to_word(position + _AHEAD)])
        source, target = sources[position], targets[position]
        if parents[source] == parents[target] != NO_INDEX:
            continue
        is_new = False
        for end in (source, target):
            is_new |= parents[end] == NO_INDEX and compare_and_swap(parents, end, NO_INDEX, end)
        one, other = unite(parents, source, target, 0)
        sources[count], targets[count] = source, target
        count += one != other or (is_new and source == target)
    return count
