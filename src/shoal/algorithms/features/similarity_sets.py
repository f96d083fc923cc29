"""Each vertex's set of neighbours, and the vertices that hold each neighbour, as `similarity` searches them.

The two sides are numbered apart. *Holders* go by the size of their set and then by id, and *neighbours* by
how many hold them. Every row rises, so a set starts with its rarest neighbour, and a row of holders with the
smallest set. Transposing rows in the order of those numbers sorts them.
"""

from typing import NamedTuple

import numpy as np

from shoal.algorithms.patterns.rows import EdgeGrouping, Way
from shoal.graph.primitives.arrays import empty, pin, zero_table
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.store import Store
from shoal.jit.counting_sort import count_key, next_place, start_cursors
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Int64s, UInt32s
from shoal.runtime.memory.pieces import largest, pieces, prefix_sum


class NeighborSets(NamedTuple):
    #: A holder's neighbours are `neighbors[starts[holder] : starts[holder + 1]]`.
    starts: Int64s
    neighbors: UInt32s
    #: The same for a neighbour's holders.
    holder_starts: Int64s
    holders: UInt32s
    #: By holder, the size of its set and its index.
    sizes: UInt32s
    index_of: UInt32s
    #: By index.
    holder_of: UInt32s


class _Numbering(NamedTuple):
    """Of one side. `starts` and `sizes` go by number."""

    index_of: UInt32s
    number_of: UInt32s
    sizes: UInt32s
    starts: Int64s


def neighbor_sets(graph: Store, way: Way) -> NeighborSets:
    """The graph must be whole. It keeps them."""
    way = way if graph.directed else "both"
    return graph.built.get(("neighbor sets", way), lambda: _build(graph, way))


def _build(graph: Store, way: Way) -> NeighborSets:
    count = graph.vertex_count
    grouping = EdgeGrouping(graph.edges, count, way)
    starts, entries = grouping.starts, grouping.neighbors()
    sizes, held, marks = (zero_table(count, np.uint32) for _ in range(3))
    with pin(held, marks):
        for span in pieces(count):
            _drop_repeats(starts, entries, sizes, held, marks, span.start, span.stop)
    del grouping, marks
    left = _numbered(sizes)
    right = left if way == "both" else _numbered(held)
    for span in pieces(len(entries)):
        entries[span] = right.number_of[entries[span]]
    holders = _transposed(Csr.of(starts, entries), left.index_of, left.sizes, right.starts)
    del starts, entries
    neighbors = holders
    if way != "both":
        neighbors = _transposed(
            Csr.of(right.starts, holders), np.empty(0, np.uint32), right.sizes, left.starts
        )
    return NeighborSets(
        left.starts, neighbors, right.starts, holders, left.sizes, left.index_of, left.number_of
    )


def _numbered(sizes: np.ndarray) -> _Numbering:
    index_of, number_of, ordered = (empty(len(sizes), np.uint32, is_table=True) for _ in range(3))
    _sort_by_size(sizes, zero_table(largest(sizes) + 1, np.int64), index_of, number_of, ordered)
    return _Numbering(index_of, number_of, ordered, prefix_sum(len(sizes), ordered.__getitem__))


def _transposed(rows: Csr, order: np.ndarray, lengths: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The entries of new rows that begin at `starts`. An empty `order` takes the rows as they stand."""
    entries, filled = empty(int(starts[-1]), np.uint32, is_table=True), zero_table(len(lengths), np.uint32)
    with pin(*rows, entries, filled, starts):
        for span in pieces(len(lengths)):
            _transpose(rows, order, lengths, starts, filled, entries, span.start, span.stop)
    return entries


@kernel
def _drop_repeats(
    starts: Int64s, entries: UInt32s, sizes: UInt32s, held: UInt32s, marks: UInt32s, first: int, stop: int
) -> None:
    """Move each row's distinct entries to its front, and count them for both sides."""
    for vertex in range(first, stop):
        row, size = entries[starts[vertex] : starts[vertex + 1]], 0
        for neighbor in row:
            if marks[neighbor] != vertex + 1:
                row[size], marks[neighbor], size = neighbor, vertex + 1, size + 1
                held[neighbor] += 1
        sizes[vertex] = size


@kernel
def _sort_by_size(
    sizes: UInt32s, cursors: Int64s, index_of: UInt32s, number_of: UInt32s, ordered: UInt32s
) -> None:
    for size in sizes:
        count_key(cursors, size)
    start_cursors(cursors, 0)
    for index, size in enumerate(sizes):
        number = next_place(cursors, size)
        index_of[number], number_of[index], ordered[number] = index, number, size


@kernel
def _transpose(
    rows: Csr,
    order: UInt32s,
    lengths: UInt32s,
    starts: Int64s,
    filled: UInt32s,
    entries: UInt32s,
    first: int,
    stop: int,
) -> None:
    for number in range(first, stop):
        start = rows.starts[order[number]] if len(order) else rows.starts[number]
        for other in rows.neighbors[start : start + lengths[number]]:
            entries[starts[other] + filled[other]] = number
            filled[other] += 1
