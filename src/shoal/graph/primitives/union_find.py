"""A concurrent union-find over the edges as they were read. Roots link to the smaller index.

A forest is a table of parents by local index. `sharded_forest.py` merges those of several workers.

As in Afforest (Sutton, Ben-Nun and Barak, 2018), edges inside the largest component so far are skipped:
a bit for each vertex says so, and stays in cache where the parents would not.

If the parents do not fit in memory, they are settled a part at a time, from the highest indexes down. An edge
that cannot be settled within the part is moved onto two lower vertices, and waits for their turn.
"""

from bisect import bisect_left

import numpy as np

from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.jit.bitmaps import has_bit, new_bitmap
from shoal.jit.intrinsics import compare_and_swap, prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import UInt32s, UInt64s
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import parts_for, take_in_place
from shoal.runtime.memory.pieces import arange, fill, scan

_BATCH = 512


def singletons(vertex_count: int) -> np.ndarray:
    return arange(vertex_count, np.uint32, is_table=True)


def forest_of(edges: EdgeList, vertex_count: int) -> np.ndarray:
    """Each vertex's root."""
    join_edges(edges, parents := singletons(vertex_count))
    return parents


def join_edges(edges: EdgeList, parents: np.ndarray) -> None:
    """Add this worker's edges to a forest, and point each vertex at its root."""
    if len(parts := parts_for(parents)) > 1:
        interruptible(lambda: _join_in_parts(edges, parents, parts))
    else:
        with memory.pin(parents):
            _join_all(edges, parents)


def _join_all(edges: EdgeList, parents: np.ndarray) -> None:
    in_giant = new_bitmap(len(parents))

    def join(chunk: EdgeChunk) -> None:
        report("joining components", chunk.span.start, len(edges), "edges")
        _join(chunk.sources, chunk.targets, in_giant, parents, np.empty(_BATCH, np.uint32))

    waiting, goal = edges.chunks, len(parents) // 2
    while waiting:
        is_worth_pausing = len(edges) - goal > 4 * len(parents)
        count = (
            bisect_left(waiting, goal, 1, key=lambda chunk: chunk.span.start)
            if is_worth_pausing
            else len(waiting)
        )
        scan(join, waiting[:count], lambda chunk: chunk.ends)
        interruptible(lambda: flatten(parents, 0, len(parents)))
        if waiting := waiting[count:]:
            _flag_giant(parents, waiting[0], in_giant)
            goal = 3 * max(goal, waiting[0].span.start)


def _flag_giant(parents: np.ndarray, sample: EdgeChunk, flags: np.ndarray) -> None:
    roots = np.sort(parents[sample.sources[:: len(sample.sources) // 255 + 1]])
    root = roots[len(roots) // 2]  # a majority is the median
    fill(
        flags.view(np.uint8)[: -(-len(parents) // 8)],
        lambda span: np.packbits(parents[8 * span.start : 8 * span.stop] == root, bitorder="little"),
    )


def _join_in_parts(edges: EdgeList, parents: np.ndarray, parts: list[slice]) -> None:
    for done, part in enumerate(reversed(parts)):
        report("joining components", done, len(parts), "parts")

        def lowered(chunk: EdgeChunk, low: int = part.start) -> np.ndarray:
            ends = np.empty((2, len(chunk.sources)), np.uint32)
            return ends[:, : _join_from(low, chunk.sources, chunk.targets, parents, *ends)]

        with memory.pin(parents[part]):
            edges = edges.rewritten(lowered)
            flatten(parents, part.start, part.stop)
    for part in parts:
        take_in_place(parents, parents[part])


@inline
def root_of(parents: UInt32s, vertex: int, low: int) -> int:
    """Or the first ancestor below `low`."""
    while vertex >= low and parents[vertex] != vertex:
        parent = parents[vertex]
        grandparent = parents[parent] if parent >= low else parent
        if parent != grandparent:
            parents[vertex] = grandparent  # any ancestor will do, so a race here is harmless
        vertex = grandparent
    return vertex


@inline
def unite(parents: UInt32s, one: int, other: int, low: int) -> tuple[int, int]:
    """The two roots, which are now linked unless both are below `low`."""
    while True:
        one, other = root_of(parents, one, low), root_of(parents, other, low)
        if one < other:
            one, other = other, one
        if one == other or one < low or compare_and_swap(parents, one, one, other):
            return one, other


@kernel
def _join(sources: UInt32s, targets: UInt32s, in_giant: UInt64s, parents: UInt32s, kept: UInt32s) -> None:
    for first in range(0, len(sources), _BATCH):
        count, stop = 0, first + _BATCH if first + _BATCH < len(sources) else len(sources)
        for position in range(np.uint64(first), np.uint64(stop)):
            if not has_bit(in_giant, sources[position]) & has_bit(in_giant, targets[position]):
                prefetch(parents, sources[position])
                prefetch(parents, targets[position])
                kept[count] = position
                count += 1
        for place in range(count):
            one, other = sources[kept[place]], targets[kept[place]]
            if parents[one] != parents[other]:
                unite(parents, one, other, 0)


@kernel
def _join_from(
    low: int, sources: UInt32s, targets: UInt32s, parents: UInt32s, ones: UInt32s, others: UInt32s
) -> int:
    """Join the edges, touching no parent below `low`. Return how many edges that leaves to be joined."""
    count = 0
    for position in range(len(sources)):
        one, other = unite(parents, sources[position], targets[position], low)
        ones[count], others[count] = one, other
        count += one != other and one < low
    return count


@kernel
def flatten(parents: UInt32s, first: int, stop: int) -> None:
    for vertex in range(first, stop):
        if parents[vertex] >= first:  # a parent has a smaller index, so it is already done
            parents[vertex] = parents[parents[vertex]]
