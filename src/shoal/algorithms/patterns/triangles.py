"""Triangles at each vertex of the simple undirected graph.

Each edge is kept once, at its end of lower degree, so no row is longer than about the square root of twice
the edges, hubs included. A triangle is then found once, at its lowest corner, by intersecting two rows.
If the rows do not fit in memory, one part of them is held at a time while the others stream past it.
On a cluster each member has a range of the rows, and those of the members before it stream past.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from shoal.algorithms.rows import Marks
from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.distributed.shard import Shard
from shoal.graph.primitives.shuffle import Columns, by_rank, shuffled
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.grouping import Arcs, group
from shoal.graph.storage.layout import Ranges, count_degrees, partition
from shoal.graph.storage.store import Store
from shoal.graph.tuning import tuning
from shoal.jit.intrinsics import fetch_add, prefetch
from shoal.jit.kernel import template as kernel
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, concatenate, fill, pieces, prefix_sum, tabulate

_TABLES = "the vertices' tables for counting triangles"


class Oriented(NamedTuple):
    """Vertices are ranked by falling degree. Row v has its distinct neighbours of smaller rank."""

    ranks: np.ndarray
    offsets: np.ndarray
    lengths: np.ndarray
    neighbors: np.ndarray
    #: For each neighbour, in how many of the two directions there is an edge.
    arcs: np.ndarray
    #: On a cluster, the rows that each member has. The others are empty here.
    shares: list[slice] | None = None

    @property
    def rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.offsets, self.lengths, self.neighbors, self.arcs


def triangles(store: Store) -> Result:
    graph = interruptible(lambda: oriented(store, count_directions=False))
    return store.result({"triangles": from_numbers(take(arcs_among_neighbors(graph), graph.ranks))})


def oriented(store: Store, *, count_directions: bool) -> Oriented:
    report("ordering edges")
    vertex_count, ranks, arena = store.vertex_count, _ranks(store), memory.Arena(8 * len(store.edges))

    def orient(chunk: EdgeChunk) -> list[np.ndarray]:
        rows, others = np.empty((2, len(chunk.sources)), np.uint32)
        is_reversed = np.empty(len(rows), np.uint8)
        count = _orient(chunk.sources, chunk.targets, ranks, rows, others, is_reversed)
        return [arena.add(it[:count]) for it in (rows, others, is_reversed)[: 2 + count_directions]]

    with memory.pin(ranks, what=_TABLES):
        chunks = store.edges.scan(orient)
    shares = (
        _shares(communicator().all_reduce_counts(_row_lengths(chunks, vertex_count)))
        if isinstance(store, Shard)
        else None
    )
    if shares:
        chunks = _to_their_members(chunks, shares)
    lengths = _row_lengths(chunks, vertex_count)
    offsets, parts = (
        prefix_sum(vertex_count, lengths.__getitem__),
        partition(vertex_count, lengths.__getitem__),
    )

    def grouped(column: int, dtype: type) -> np.ndarray:
        arcs = [Arcs(it[0], it[1], False, lambda it=it: (it[column], it[column])) for it in chunks]  # type: ignore[misc]
        return group(arcs, np.dtype(dtype), parts, offsets, arange(vertex_count, np.uint32))

    neighbors = grouped(1, np.uint32)
    arcs = grouped(2, np.uint8) if count_directions else np.empty(0, np.uint8)
    with Marks(vertex_count, _TABLES) as marks:
        marks.run(partial(_merge_repeats, offsets, lengths, neighbors, arcs), parts.slices)
    return Oriented(ranks, offsets, lengths, neighbors, arcs, shares)


def _row_lengths(chunks: list[Columns], vertex_count: int) -> np.ndarray:
    (counts,) = count_degrees(EdgeList([chunk[:2] for chunk in chunks]), vertex_count, (True, True), (0,))
    return tabulate(vertex_count, np.int64, counts.__getitem__)


def _work_before(lengths: np.ndarray) -> np.ndarray:
    return prefix_sum(len(lengths), lambda span: lengths[span].astype(np.int64) ** 2 + 1)


def _shares(lengths: np.ndarray) -> list[slice]:
    shares = Ranges.of_equal_work(_work_before(lengths), communicator().size).slices
    return shares + [slice(len(lengths), len(lengths))] * (communicator().size - len(shares))


def _to_their_members(chunks: list[Columns], shares: list[slice]) -> list[Columns]:
    stops = np.array([it.stop for it in shares])

    def deal(chunk: Columns) -> Iterator[tuple[int, Columns]]:
        for rank, places in by_rank(np.array(np.searchsorted(stops, chunk[0], "right"), np.uint16)):
            yield rank, [column.take(places) for column in chunk]

    return shuffled(chunks, 9 * max((len(it[0]) for it in chunks), default=0), deal)


def _ranks(store: Store) -> np.ndarray:
    """A counting sort. Degrees from 2^16 up count as equal."""
    leaving, entering = count_degrees(store.edges, store.vertex_count, loops=(False, False))
    if isinstance(store, Shard):
        leaving, entering = (
            communicator().all_reduce_counts(leaving),
            communicator().all_reduce_counts(entering),
        )

    def classes(span: slice) -> np.ndarray:
        return 2**16 - 1 - np.minimum(np.add(leaving[span], entering[span], dtype=np.int64), 2**16 - 1)

    ranks, sizes = memory.table(store.vertex_count, np.uint32), np.zeros(2**16, np.int64)
    for span in pieces(len(ranks)):
        sizes += np.bincount(classes(span), minlength=len(sizes))
    cursors = np.cumsum(sizes) - sizes
    for span in pieces(len(ranks)):
        _hand_out(classes(span), cursors, ranks[span])
    return ranks


def arcs_among_neighbors(graph: Oriented) -> np.ndarray:
    """By rank, the edges among each vertex's neighbours; with `arcs`, once for each direction."""
    totals, every = memory.zeros(len(graph.ranks), np.int64, is_table=True), slice(0, len(graph.ranks))
    _count_into(totals, graph, every, every)
    if not graph.shares:
        return totals
    sent = ((place, it[span]) for place, it in enumerate(graph.rows) for span in pieces(len(it)))
    for middles, stream in zip(
        graph.shares[: communicator().rank], communicator().all_gather_streams(sent), strict=False
    ):
        _count_into(totals, _with_earlier_rows(graph, stream), graph.shares[communicator().rank], middles)
    return communicator().all_reduce_counts(totals).astype(np.int64)


def _with_earlier_rows(graph: Oriented, pieces_of_rows: Iterator[tuple[int, np.ndarray]]) -> Oriented:
    theirs, arena = [list[np.ndarray]() for _ in graph.rows], memory.Arena()
    for place, piece in pieces_of_rows:
        theirs[place].append(arena.add(piece))
    offsets, lengths = (concatenate(it, np.int64) for it in theirs[:2])
    fill(offsets, lambda span: offsets[span] + graph.offsets[span])
    fill(lengths, lambda span: lengths[span] + graph.lengths[span])
    neighbors, arcs = (
        concatenate([*it, own], own.dtype) for it, own in zip(theirs[2:], graph.rows[2:], strict=True)
    )
    return Oriented(graph.ranks, offsets, lengths, neighbors, arcs)


def _count_into(totals: np.ndarray, graph: Oriented, lowest: slice, middles: slice) -> None:
    """The triangles whose lowest corner is in the one range of rows, and whose middle is in the other."""
    count, (offsets, lengths, neighbors, arcs) = len(graph.ranks), graph.rows
    work_before = _work_before(lengths)
    work = int(work_before[-1])
    tasks = Ranges.of_equal_work(work_before, work // tuning.get().task_size(work) // 16 + 1)
    if memory.is_streaming():  # many short rows are little work, but many bytes
        tasks = Ranges.at(np.union1d(tasks.bounds, partition(count, lengths.__getitem__).bounds))

    def intersect(held: slice, marks: np.ndarray, first: int, stop: int) -> None:
        report("counting triangles", int(work_before[first]), work)
        _intersect(*graph.rows, held.start, held.stop, totals, marks, first, stop)

    with Marks(count, _TABLES) as marks, memory.pin(totals, what=_TABLES):
        for held in _within(middles, _parts(graph)):
            edges = slice(offsets[held.start], offsets[held.stop])
            with memory.pin(offsets[held], lengths[held], neighbors[edges], arcs[edges]):
                marks.run(
                    partial(intersect, held),
                    _within(slice(max(lowest.start, held.start), lowest.stop), tasks.slices),
                )


def _within(bounds: slice, spans: list[slice]) -> list[slice]:
    clipped = (slice(max(it.start, bounds.start), min(it.stop, bounds.stop)) for it in spans)
    return [it for it in clipped if it.start < it.stop]


def _parts(graph: Oriented) -> list[slice]:
    """Ranges of rows that fit in memory."""
    if memory.fit(*graph.rows):
        return [slice(0, len(graph.ranks))]
    offsets, edge_bytes = graph.offsets, 4 + bool(len(graph.arcs))
    before = tabulate(
        len(offsets), np.int64, lambda it: edge_bytes * offsets[it] + 16 * np.arange(it.start, it.stop)
    )
    count = min(int(before[-1]) // max(memory.table_room(), memory.window()) + 1, memory.most_pieces())
    return Ranges.of_equal_work(before, count).slices


@kernel
def _hand_out(classes: np.ndarray, cursors: np.ndarray, ranks: np.ndarray) -> None:
    for position in range(len(classes)):
        ranks[position] = cursors[classes[position]]
        cursors[classes[position]] += 1


@kernel
def _orient(
    sources: np.ndarray,
    targets: np.ndarray,
    ranks: np.ndarray,
    rows: np.ndarray,
    others: np.ndarray,
    is_reversed: np.ndarray,
) -> int:
    count = 0
    for position in range(len(sources)):
        source, target = ranks[sources[position]], ranks[targets[position]]
        is_reversed[count] = source < target
        rows[count], others[count] = (target, source) if source < target else (source, target)
        count += source != target
    return count


@kernel
def _merge_repeats(
    offsets: np.ndarray,
    lengths: np.ndarray,
    neighbors: np.ndarray,
    arcs: np.ndarray,
    marks: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Shorten each row to its distinct neighbours. `arcs` goes from each edge's direction to their count."""
    for vertex in range(first, stop):
        end = offsets[vertex]
        for position in range(offsets[vertex], offsets[vertex + 1]):
            neighbor = neighbors[position]
            if not marks[neighbor]:
                neighbors[end] = neighbor
                end += 1
            marks[neighbor] |= 1 << arcs[position] if len(arcs) else 1
        lengths[vertex] = end - offsets[vertex]
        for position in range(offsets[vertex], end):
            if len(arcs):
                arcs[position] = 2 if marks[neighbors[position]] == 3 else 1
            marks[neighbors[position]] = 0


@kernel
def _intersect(
    offsets: np.ndarray,
    lengths: np.ndarray,
    neighbors: np.ndarray,
    arcs: np.ndarray,
    first_held: int,
    stop_held: int,
    totals: np.ndarray,
    marks: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Count the triangles whose middle corner's row is held.

    A mark's two low bits hold the arcs to the current vertex, and the rest that neighbour's gain.
    """
    for vertex in range(first, stop):
        start, end = offsets[vertex], offsets[vertex] + lengths[vertex]
        for position in range(start, end):
            marks[neighbors[position]] = arcs[position] if len(arcs) else 1
            if first_held <= neighbors[position] < stop_held:
                prefetch(neighbors, offsets[neighbors[position]])
        own = 0
        for position in range(start, end):
            middle, gained = neighbors[position], 0
            if not first_held <= middle < stop_held:
                continue
            others = range(np.uint64(offsets[middle]), np.uint64(offsets[middle] + lengths[middle]))
            if len(arcs):
                for other in others:
                    mark = marks[neighbors[other]]
                    closes = mark & 3 != 0
                    marks[neighbors[other]] = mark + closes * 4 * arcs[position]
                    own, gained = own + closes * arcs[other], gained + (mark & 3)
            else:
                for other in others:
                    mark = marks[neighbors[other]]
                    marks[neighbors[other]] = mark + 4 * (mark & 1)
                    gained += mark & 1
                own += gained
            marks[middle] += 4 * gained
        for neighbor in neighbors[start:end]:
            if marks[neighbor] > 3:
                fetch_add(totals, neighbor, marks[neighbor] >> 2)
            marks[neighbor] = 0
        fetch_add(totals, vertex, own)
