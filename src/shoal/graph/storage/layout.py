"""Partitions, and the internal numbers that kernels address vertices by.

A partition is a range of indexes, cut by edges plus vertices. Inside it the hubs come first, by degree class,
so that the values read most often share cache lines. The rest stay near their place among the ids, and keep
any locality that those had. They go by exact in-degree, so that the processor foresees where each row ends.
Numbers never reach a program.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.tuning import tuning
from shoal.jit.counting_sort import sort_by_key
from shoal.jit.indexes import LocalIndex, LocalIndexes
from shoal.jit.intrinsics import float_bits, prefetch, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Int64s, UInt32s
from shoal.runtime.engine import current_engine
from shoal.runtime.events import note
from shoal.runtime.lazy import cached_property
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import parts_for
from shoal.runtime.memory.mapping import mapped_bytes
from shoal.runtime.memory.pieces import evicting, prefix_sum, reading_ahead, searchsorted, tabulate
from shoal.runtime.threads import parallel_map

_GUESS_BITS = 12
_AHEAD = 64
#: Vertices with fewer edges are sorted only within windows of so many indexes.
_FEW, _WINDOW = 64, 2048


class Ranges(NamedTuple):
    """Consecutive ranges of vertices, with a small table that all but finds the range of a vertex."""

    bounds: Int64s
    guesses: Int64s
    shift: int

    @classmethod
    def of_equal_work(cls, work_before: np.ndarray, count: int) -> "Ranges":
        """`work_before` has an entry for each vertex, and then the total."""
        vertices = len(work_before) - 1
        shares = np.arange(1, count) * int(work_before[-1]) // count
        return cls.at(np.array(sorted({0, *searchsorted(work_before, shares).tolist(), vertices})))

    @classmethod
    def at(cls, bounds: np.ndarray) -> "Ranges":
        shift = max(0, int(bounds[-1]).bit_length() - _GUESS_BITS)
        return cls(bounds, np.searchsorted(bounds, np.arange(0, bounds[-1], 1 << shift), "right") - 1, shift)

    @property
    def slices(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(self.bounds.tolist())]


@inline
def range_of(ranges: Ranges, vertex: int) -> int:
    found = ranges.guesses[to_word(vertex >> ranges.shift)]
    # Hubs have the first numbers of a range, where the guess is one short, so this step takes no branch.
    found += vertex >= ranges.bounds[to_word(found + 1)]
    while vertex >= ranges.bounds[to_word(found + 1)]:
        found += 1
    return found


def partition(count: int, degrees: Callable[[slice], np.ndarray]) -> Ranges:
    work_before = prefix_sum(count, lambda span: degrees(span) + 1)
    settings = tuning.get()
    parts = min(settings.max_partitions, -(-int(work_before[-1]) // settings.partition_size))
    return Ranges.of_equal_work(work_before, parts)


@dataclass(frozen=True)
class Layout:
    partitions: Ranges
    index_of: np.ndarray
    #: By number. In an undirected graph both count every edge at a vertex, a loop once.
    out_degree: np.ndarray
    in_degree: np.ndarray

    @cached_property
    def number_of(self) -> np.ndarray:
        numbers = memory.empty(len(self.index_of), LocalIndex)

        def invert(span: slice) -> None:
            numbers[self.index_of[span]] = np.arange(span.start, span.stop, dtype=LocalIndex)

        parallel_map(invert, self.partitions.slices)
        return numbers

    def streaming_bounds(self, unbuilt_bytes: int = 0) -> np.ndarray | None:
        """Where to cut the vertices so that a thread's part of all that is on disk fits in memory.

        These are X-Stream's streaming partitions. None if there is no need.
        """
        if not memory.is_streaming(unbuilt_bytes):
            return None
        bounds, size = self.partitions.bounds, mapped_bytes() + unbuilt_bytes
        count = len(bounds) - 1
        step = max(1, count * memory.thread_window() // size, count // memory.most_pieces())
        return np.append(bounds[:-1:step], bounds[-1])


def lay_out(leaving: np.ndarray, entering: np.ndarray, directed: bool) -> Layout:
    """From what `count_degrees` gives."""
    vertex_count = len(leaving)

    def degrees_in(span: slice) -> np.ndarray:
        return np.add(leaving[span], entering[span], dtype=np.int64)

    partitions = partition(vertex_count, degrees_in)
    index_of, out_degree = memory.empty(vertex_count, LocalIndex), memory.empty(vertex_count, np.int64)
    in_degree = memory.empty(vertex_count, np.int64) if directed else out_degree

    def order_by_degree(span: slice) -> int:
        degrees = degrees_in(span)
        pulled, keys = (
            entering[span].astype(np.int64) if directed else degrees,
            np.empty(len(degrees), np.uint32),
        )
        _sort_keys(degrees, pulled, keys)
        order = sort_by_key(keys, _FEW + 2 * _FEW * (len(keys) // _WINDOW + 1))[0]
        index_of[span] = span.start + order
        out_degree[span] = (leaving[span] if directed else degrees).take(order)
        if directed:
            in_degree[span] = entering[span].take(order)
        return int(degrees.sum()) + len(degrees)

    sizes = parallel_map(order_by_degree, partitions.slices)
    note("partitions", name="the graph", unit="edge ends and vertices", sizes=sizes)
    return Layout(partitions, index_of, out_degree, in_degree)


def count_degrees(
    edges: EdgeList, vertex_count: int, loops: tuple[bool, bool], ends: tuple[int, ...] = (0, 1)
) -> list[np.ndarray]:
    """How often each index is at these `ends`: 0 is the source. `loops` says, for each end, if loops count.

    The counts may be of 32 bits. If they do not fit in memory, the edges are read once for each part of them.
    """
    # Each thread counts into an array of its own, so few edges to a vertex allow few threads.
    most_shares = min(len(edges) // 4, memory.table_room() // 32) // (vertex_count + 1)
    shares = max(1, min(current_engine().workers // len(ends), most_shares))
    dtype = np.uint32 if len(edges) < 2**32 else np.int64
    tallies = [memory.zeros(vertex_count, dtype, is_table=True) for _ in range(len(ends) * shares)]

    def count(part: slice, tally: int) -> None:
        end, chunks = ends[tally % len(ends)], edges.chunks[tally // len(ends) :: shares]

        def add(chunk: EdgeChunk) -> None:
            _count(chunk.ends[end], chunk.ends[1 - end], loops[end], part.start, tallies[tally][part])

        add_ahead = reading_ahead(add, chunks, lambda chunk: [chunk.ends[end]])
        for chunk in evicting(chunks):
            add_ahead(chunk)

    def summed(own: list[np.ndarray]) -> np.ndarray:
        return (
            own[0] if shares == 1 else tabulate(vertex_count, dtype, lambda it: sum(one[it] for one in own))
        )

    for part in parts_for(*tallies):
        with memory.pin(*(tally[part] for tally in tallies)):
            parallel_map(partial(count, part), range(len(tallies)))
    return [summed(tallies[first :: len(ends)]) for first in range(len(ends))]


@kernel
def _sort_keys(degrees: Int64s, pulled: Int64s, keys: UInt32s) -> None:
    for place in range(len(keys)):
        if degrees[place] >= _FEW:
            keys[place] = 1023 + _FEW - 1 - (float_bits(float(degrees[place])) >> 52)  # by the exponent
        else:  # Programs often branch on whether a vertex has out-edges.
            is_sink = degrees[place] == pulled[place]
            keys[place] = _FEW * (2 * (place // _WINDOW) + is_sink + 2) - 1 - pulled[place]


@kernel
def _count(
    ends: LocalIndexes, others: LocalIndexes, loops: bool, first: int, counts: UInt32s | Int64s
) -> None:
    for position in range(len(ends)):
        if position + _AHEAD < len(ends):
            prefetch(counts, np.int64(ends[position + _AHEAD]) - first)
        place = np.uint64(np.int64(ends[position]) - first)
        if place < np.uint64(len(counts)) and (loops or ends[position] != others[position]):
            counts[place] += 1
