"""Finds the ghosts among the ends of a worker's edges, and gives every end its number on this worker.

The ends arrive as group numbers (see `Placement.group_numbers`). Their order is the one that ghosts take, so
a ghost's number follows from how many ghosts have a lower group number.
"""

from collections.abc import Iterable
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from shoal.errors import ShoalError
from shoal.graph.ids.runs import recode
from shoal.graph.primitives.localise import localise
from shoal.graph.storage.edges import EdgeList
from shoal.jit.indexes import MAX_VERTICES, LocalIndex, LocalIndexes
from shoal.jit.intrinsics import count_bits, to_word
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Int64s, UInt8s, UInt32s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import concatenate, positions_where, scan, tabulate

#: Every vertex of the graph gets a flag only if there are no more than so many for each edge here.
_MOST_VERTICES_PER_EDGE = 8


def number_ends(pairs: list[list[np.ndarray]], own: range, everyone: range) -> tuple[EdgeList, np.ndarray]:
    """The edges by number, and the ghosts' group numbers in order. It uses up the `pairs`.

    `own` and `everyone` are the group numbers of this worker's vertices, and of the graph's.
    """
    is_dense = len(everyone) <= _MOST_VERTICES_PER_EDGE * sum(len(sources) for sources, _ in pairs)
    if pairs and is_dense and memory.fit(more=2 * len(everyone)):
        return _by_bitmap(pairs, own, everyone)
    return _by_sorting((pairs.pop(0) for _ in range(len(pairs))), own)


def check_local_count(local_count: int) -> None:
    if local_count > MAX_VERTICES:
        raise ShoalError("a worker would hold over 2^32 vertices and ghosts: use more machines")


def _by_sorting(pairs: Iterable[list[np.ndarray]], own: range) -> tuple[EdgeList, np.ndarray]:
    edges, found = localise(pairs)
    first, stop = np.searchsorted(found, [own.start, own.stop]).tolist()
    check_local_count(len(own) + len(found) - (stop - first))

    def numbers(span: slice) -> np.ndarray:
        places = np.arange(span.start, span.stop)
        ghosts = len(own) + places - (stop - first) * (places >= stop)
        return np.where((first <= places) & (places < stop), found[span] - own.start, ghosts)

    ends = [ends for chunk in edges.chunks for ends in chunk.ends]
    recode(ends, tabulate(len(found), LocalIndex, numbers, is_table=True))
    return edges, concatenate([found[:first], found[stop:]], found.dtype)


def _by_bitmap(pairs: list[list[np.ndarray]], own: range, everyone: range) -> tuple[EdgeList, np.ndarray]:
    """The bitmap and its counts stay in cache, where a table of numbers would not."""
    first, dtype, arena = everyone.start, pairs[0][0].dtype, memory.Arena()
    chunks = EdgeList(pairs).chunks
    flags = np.zeros(len(everyone) + -len(everyone) % 64, np.uint8)
    scan(lambda ends: _flag(ends, first, flags), [*chain(*(it.ends for it in chunks))], lambda ends: [ends])
    flags[own.start - first : own.stop - first] = 0
    ghosts = positions_where(len(flags), flags.view(np.bool_).__getitem__, dtype)
    ghosts += dtype.type(first)
    check_local_count(len(own) + len(ghosts))
    bitmap = np.packbits(flags, bitorder="little").view(np.uint64)
    _count_before(bitmap, len(own), before := np.empty(len(bitmap), LocalIndex))

    def number(ends: np.ndarray) -> np.ndarray:
        numbers = ends if dtype == LocalIndex else arena.empty(len(ends), LocalIndex)
        _number(ends, first, own.start, len(own), bitmap, before, numbers)
        return numbers

    return EdgeList(scan(lambda chunk: [*map(number, chunk.ends)], chunks, lambda chunk: chunk.ends)), ghosts


@kernel
def _flag(ends: UInt32s | Int64s, first: int, flags: UInt8s) -> None:
    for end in ends:
        if not flags[to_word(np.int64(end) - first)]:  # or threads would fight over the hubs' cache lines
            flags[to_word(np.int64(end) - first)] = 1


@kernel
def _count_before(bitmap: NDArray[np.uint64], count: int, before: LocalIndexes) -> None:
    for word in range(len(bitmap)):
        before[word] = count
        count += int(np.int64(count_bits(bitmap[word])))


@kernel
def _number(
    ends: UInt32s | Int64s,
    first: int,
    first_own: int,
    own_count: int,
    bitmap: NDArray[np.uint64],
    before: LocalIndexes,
    numbers: LocalIndexes,
) -> None:
    one = np.uint64(1)
    for position in range(len(ends)):
        end = np.int64(ends[position])
        place, own = np.uint64(end - first), np.uint64(end - first_own)
        word, below = place >> np.uint64(6), (one << (place & np.uint64(63))) - one
        ghost = np.uint64(before[word]) + np.uint64(count_bits(bitmap[word] & below))
        is_own = np.uint64(own < np.uint64(own_count))  # A branch on this could not be foreseen.
        numbers[position] = ghost ^ ((ghost ^ own) & (np.uint64(0) - is_own))
