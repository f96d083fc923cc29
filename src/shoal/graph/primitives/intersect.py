"""The intersections of neighbourhoods in the simple undirected graph.

Each edge is kept once, at its end of lower degree, so no row is longer than about the square root of twice
the edges, hubs included. A triangle is then found once, at its lowest corner, by intersecting two rows.

If the rows do not fit in memory, one part of them is held at a time while the others stream past it.
On a cluster each worker has a range of the rows, and those of the workers before it stream past.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from shoal.graph.primitives.arrays import zero_table
from shoal.graph.primitives.contraction import Marks, distinct
from shoal.graph.primitives.shuffle import Columns, by_range, shuffle
from shoal.graph.storage.csr import Csr, blocks
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.grouping import Arcs, group
from shoal.graph.storage.layout import Ranges, count_degrees, partition
from shoal.graph.storage.store import Store
from shoal.graph.tuning import tuning
from shoal.jit.counting_sort import next_place
from shoal.jit.indexes import ONE
from shoal.jit.intrinsics import fetch_add, prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Int64s, UInt8s, UInt32s
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.group.communicator import Communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, concatenate, evicting, fill, pieces, prefix_sum, tabulate

_TABLES = "the vertices' tables for counting triangles"
#: Degrees beyond these count as equal. Ordering lower ones would save less than the ids' locality does.
_LOW_DEGREE, _HIGH_DEGREE = 16, 2**16 - 1


def oriented(store: Store, *, counts_directions: bool) -> "Oriented":
    """It is kept with the graph. This is a collective."""
    build = partial(Oriented, store, counts_directions=counts_directions)
    return store.built.get_together(("oriented", counts_directions), partial(interruptible, build))


class Oriented:
    """Vertices go by falling degree, and each row has the distinct neighbours that come before it.

    Making it is a collective, and so is each method. Results have every vertex, by global index.
    A communicator serves only one call, and this outlives the call, so each method is given its own.
    """

    def __init__(self, store: Store, *, counts_directions: bool) -> None:
        """If it `counts_directions`, two vertices with an edge each way are joined by two arcs."""
        report("ordering edges")
        self._ranks, count = _ranks(store), store.vertex_count
        chunks = self._orient(store.edges, 2 + counts_directions)
        #: The range of rows that each worker has. The others are empty there.
        self._shares = [slice(0, count)]
        if not store.communicator.is_alone:
            chunks = self._share_out(store.communicator, chunks)
        lengths = _row_lengths(chunks, count)
        places = (
            partition(count, lengths.__getitem__),
            prefix_sum(count, lengths.__getitem__),
            arange(count, np.uint32),
        )

        def grouped(column: int, dtype: type) -> np.ndarray:
            return group([Arcs.of(chunk[0], chunk[column]) for chunk in chunks], np.dtype(dtype), *places)

        ways = grouped(2, np.uint8) if counts_directions else np.empty(0, np.uint8)
        #: Its weights are the arcs of each edge, or empty.
        self._rows = distinct(
            Csr.of(places[1], grouped(1, np.uint32), ways), places[0].slices, 0, _both_ways, is_in_place=True
        )
        fill(ways, lambda span: (ways[span] + 1) >> 1)
        self._tasks = _tasks(self._rows)

    def degrees(self, communicator: Communicator) -> np.ndarray:
        rows = self._rows
        degrees = tabulate(len(rows.ends), np.int64, partial(_lengths, rows), is_table=True)

        def add_far_ends() -> None:
            for span in evicting(blocks(rows.starts)):
                _add_far_ends(rows.starts[span], rows.ends[span], rows.neighbors, degrees)

        with memory.pin(degrees):
            interruptible(add_far_ends)
        return take(communicator.all_reduce(degrees), self._ranks)

    def arcs_among_neighbors(self, communicator: Communicator) -> np.ndarray:
        totals, every = zero_table(len(self._ranks), np.int64), slice(0, len(self._ranks))
        _count_into(totals, self._rows, self._tasks, every, every)
        rank, size = communicator.rank, communicator.size
        sent = (
            (place, part[span])
            for place, part in enumerate(_arrays(self._rows))
            for span in pieces(len(part))
        )
        streams = communicator.all_gather_streams(sent if rank < size - 1 else ())
        for middles, stream in zip(self._shares[:rank], streams, strict=False):
            rows = _after_earlier_rows(self._rows, middles, stream)
            _count_into(totals, rows, _tasks(rows), self._shares[rank], middles)
        return take(communicator.all_reduce(totals), self._ranks)

    def _orient(self, edges: EdgeList, columns: int) -> list[Columns]:
        """Chunks of rows, neighbours and, as a third column, the way that each edge led: 1 or 2."""
        arena = memory.Arena(8 * len(edges))

        def orient(chunk: EdgeChunk) -> Columns:
            rows, others = np.empty((2, len(chunk.sources)), np.uint32)
            count = _orient(*chunk.ends, self._ranks, rows, others, ways := np.empty(len(rows), np.uint8))
            return [arena.add(column[:count]) for column in (rows, others, ways)[:columns]]

        with memory.pin(self._ranks, what=_TABLES):
            return edges.scan(orient)

    def _share_out(self, communicator: Communicator, chunks: list[Columns]) -> list[Columns]:
        count, size = len(self._ranks), communicator.size
        lengths = communicator.all_reduce_counts(_row_lengths(chunks, count))
        shares = Ranges.of_equal_work(_work_before(count, lengths.__getitem__), size).slices
        self._shares = shares + [slice(count, count)] * (size - len(shares))
        bounds = np.array([0, *(share.stop for share in self._shares)])
        longest = max((len(chunk[0]) for chunk in chunks), default=0)
        return shuffle(chunks, 9 * longest, lambda chunk: (chunk, by_range(bounds, chunk[0])))


@inline
def _both_ways(first: float, second: float) -> float:
    return first if first == second else 3


def _arrays(rows: Csr) -> list[np.ndarray]:
    return [rows.starts, rows.ends, rows.neighbors, rows.weights]


def _lengths(rows: Csr, span: slice) -> np.ndarray:
    return rows.ends[span] - rows.starts[span]


def _row_lengths(chunks: list[Columns], vertex_count: int) -> np.ndarray:
    (counts,) = count_degrees(EdgeList([chunk[:2] for chunk in chunks]), vertex_count, (True, True), (0,))
    return tabulate(vertex_count, np.int64, counts.__getitem__)


def _work_before(count: int, lengths: Callable[[slice], np.ndarray]) -> np.ndarray:
    return prefix_sum(count, lambda span: lengths(span).astype(np.int64) ** 2 + 1)


def _ranks(store: Store) -> np.ndarray:
    """A stable counting sort."""
    counts = count_degrees(store.edges, store.vertex_count, loops=(False, False))
    leaving, entering = map(store.communicator.all_reduce_counts, counts)

    def classes(span: slice) -> np.ndarray:
        degrees = np.add(leaving[span], entering[span], dtype=np.int64)
        return _HIGH_DEGREE - degrees.clip(_LOW_DEGREE, _HIGH_DEGREE)

    ranks, sizes = memory.table(store.vertex_count, np.uint32), np.zeros(_HIGH_DEGREE, np.int64)
    for span in pieces(len(ranks)):
        sizes += np.bincount(classes(span), minlength=len(sizes))
    cursors = np.cumsum(sizes) - sizes
    for span in pieces(len(ranks)):
        _hand_out(classes(span), cursors, ranks[span])
    return ranks


def _after_earlier_rows(own: Csr, earlier: slice, stream: Iterator[tuple[int, np.ndarray]]) -> Csr:
    """The `earlier` rows of another worker, which arrive in pieces, followed by this worker's."""
    theirs, arena = [list[np.ndarray]() for _ in own], memory.Arena()
    for place, piece in stream:
        theirs[place].append(arena.add(piece))
    starts, ends = (concatenate(parts, np.int64) for parts in theirs[:2])
    later, shift = slice(earlier.stop, None), sum(map(len, theirs[2]))
    fill(starts[later], lambda span: own.starts[later][span] + shift)
    fill(ends[later], lambda span: own.ends[later][span] + shift)
    neighbors, arcs = (
        concatenate([*parts, ours], ours.dtype)
        for parts, ours in zip(theirs[2:], _arrays(own)[2:], strict=True)
    )
    return Csr(starts, ends, neighbors, arcs)


def _tasks(rows: Csr) -> Ranges:
    work_before = _work_before(len(rows.ends), partial(_lengths, rows))
    work = int(work_before[-1])
    return Ranges.of_equal_work(work_before, work // tuning.get().task_size(work) // 16 + 1)


def _count_into(totals: np.ndarray, rows: Csr, tasks: Ranges, lowest: slice, middles: slice) -> None:
    """The triangles whose lowest corner is in the one range of rows, and whose middle is in the other."""
    count = len(rows.ends)
    if memory.is_streaming():  # many short rows are little work, but many bytes
        tasks = Ranges.at(np.union1d(tasks.bounds, partition(count, partial(_lengths, rows)).bounds))

    def intersect(held: slice, marks: np.ndarray, first: int, stop: int) -> None:
        report("counting triangles", int(np.searchsorted(tasks.bounds, first)), len(tasks.bounds) - 1)
        bare = rows._replace(weights=np.empty(0))
        _intersect(bare, rows.weights.view(np.uint8), (held.start, held.stop), totals, marks, first, stop)

    with Marks(count, _TABLES) as marks, memory.pin(totals, what=_TABLES):
        for held in _within(middles, _parts(rows)):
            with memory.pin(rows.starts[held], rows.ends[held], *rows.block(held)):
                later = slice(max(lowest.start, held.start), lowest.stop)
                marks.run(partial(intersect, held), _within(later, tasks.slices))


def _within(bounds: slice, spans: list[slice]) -> list[slice]:
    clipped = (slice(max(span.start, bounds.start), min(span.stop, bounds.stop)) for span in spans)
    return [span for span in clipped if span.start < span.stop]


def _parts(rows: Csr) -> list[slice]:
    """Ranges of rows that fit in memory."""
    if memory.fit(*rows):
        return [slice(0, len(rows.ends))]
    starts, edge_bytes = rows.starts, 4 + bool(len(rows.weights))
    before = tabulate(
        len(starts), np.int64, lambda span: edge_bytes * starts[span] + 16 * np.arange(span.start, span.stop)
    )
    count = min(int(before[-1]) // max(memory.table_room(), memory.window()) + 1, memory.most_pieces())
    return Ranges.of_equal_work(before, count).slices


@kernel
def _hand_out(classes: Int64s, cursors: Int64s, ranks: UInt32s) -> None:
    for position in range(len(classes)):
        ranks[position] = next_place(cursors, classes[position])


@kernel
def _orient(
    sources: UInt32s, targets: UInt32s, ranks: UInt32s, rows: UInt32s, others: UInt32s, ways: UInt8s
) -> int:
    count = 0
    for position in range(len(sources)):
        source, target = ranks[sources[position]], ranks[targets[position]]
        ways[count] = 1 + (source < target)
        rows[count], others[count] = (target, source) if source < target else (source, target)
        count += source != target
    return count


@kernel
def _add_far_ends(starts: Int64s, ends: Int64s, neighbors: UInt32s, degrees: Int64s) -> None:
    for vertex in range(len(ends)):
        for neighbor in neighbors[starts[vertex] : ends[vertex]]:
            degrees[neighbor] += 1


@kernel
def _intersect(
    rows: Csr, arcs: UInt8s, held: tuple[int, int], totals: Int64s, marks: UInt32s, first: int, stop: int
) -> None:
    """Count the triangles whose middle corner's row is held.

    A mark's two low bits hold the arcs to the current vertex, and the rest that neighbour's gain.
    """
    (starts, ends, neighbors, _), (first_held, stop_held) = rows, held
    for vertex in range(first, stop):
        start, end = np.uint64(starts[vertex]), np.uint64(ends[vertex])
        if start + ONE >= end:
            continue
        for position in range(start, end):
            marks[neighbors[position]] = arcs[position] if len(arcs) else 1
            if first_held <= neighbors[position] < stop_held:
                prefetch(neighbors, starts[neighbors[position]])
        own = 0
        for position in range(start, end):
            middle, gained = neighbors[position], 0
            if not first_held <= middle < stop_held:
                continue
            others = range(np.uint64(starts[middle]), np.uint64(ends[middle]))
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
        for position in range(start, end):
            neighbor = neighbors[position]
            if marks[neighbor] > 3:
                fetch_add(totals, neighbor, marks[neighbor] >> 2)
            marks[neighbor] = 0
        if own:
            fetch_add(totals, vertex, own)
