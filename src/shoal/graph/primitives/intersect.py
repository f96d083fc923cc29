"""The intersections of neighbourhoods in the simple undirected graph.

Each edge is kept once, at its end of lower degree, so no row is longer than about the square root of twice
the edges, hubs included. A triangle is then found once, at its lowest corner, by intersecting two rows.

If the rows do not fit in memory, one part of them is held at a time while the others stream past it.

On a cluster a row goes to its vertex's keeper, which orders only the vertices that its rows name. Those
include all corners of the triangles that it finds. It fetches the middle corners' rows, a batch at a time.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from shoal.graph.primitives import by_index
from shoal.graph.primitives.arrays import zero_table
from shoal.graph.primitives.contraction import Marks, distinct
from shoal.graph.primitives.index_table import IndexTable
from shoal.graph.primitives.localise import localise
from shoal.graph.primitives.shuffle import Columns, Routes, by_range, shuffle
from shoal.graph.storage.csr import Csr, blocks, tasks_over
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.grouping import Arcs, group
from shoal.graph.storage.layout import Ranges, count_degrees, partition
from shoal.graph.storage.store import Store
from shoal.graph.tuning import tuning
from shoal.jit.counting_sort import next_place
from shoal.jit.indexes import NO_INDEX, ONE
from shoal.jit.intrinsics import fetch_add, prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Int64s, UInt8s, UInt16s, UInt32s
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import arange, evicting, fill, pieces, positions_where, prefix_sum, tabulate

_TABLES = "the vertices' tables for counting triangles"
#: Degrees beyond these count as equal. Ordering lower ones would save less than the ids' locality does.
_LOW_DEGREE, _HIGH_DEGREE = 16, 2**16 - 1


def oriented(store: Store, *, counts_directions: bool) -> "Oriented":
    """It is kept with the graph. This is a collective."""
    build = partial(Oriented, store, counts_directions=counts_directions)
    return store.built.get_together(("oriented", counts_directions), partial(interruptible, build))


def degree_ranks(store: Store) -> np.ndarray:
    """Each vertex's place in order of falling degree. It is kept with the graph, which must be whole."""
    return store.built.get("degree ranks", lambda: _ranks(_classes(store)))


class Oriented:
    """Vertices go by falling degree, and each row has the distinct neighbours that come before it.

    Making it is a collective, and so is each method. Results are for the kept vertices.
    The graph holds this, and is given to each method so that the two make no cycle.
    """

    def __init__(self, store: Store, *, counts_directions: bool) -> None:
        """If it `counts_directions`, two vertices with an edge each way are joined by two arcs."""
        report("ordering edges")
        edges, classes = store.edges, _classes(store)
        if store.is_shard:
            edges, indexes = _move_to_keepers(store, classes)
            classes = by_index.take(store, classes, indexes)
        self._counts_directions = counts_directions
        self._ranks, count = _ranks(classes), len(classes)
        if store.is_shard:
            #: The global index of each row.
            self._indexes = memory.table(count, by_index.index_type(store))
            put(self._indexes, self._ranks, indexes)
        chunks = self._orient(edges, 2 + counts_directions)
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

    def degrees(self, store: Store) -> np.ndarray:
        rows = self._rows
        degrees = tabulate(len(rows.ends), np.int64, partial(_lengths, rows), is_table=True)

        def add_far_ends() -> None:
            for span in evicting(blocks(rows.starts)):
                _add_far_ends(rows.starts[span], rows.ends[span], rows.neighbors, degrees)

        with memory.pin(degrees):
            interruptible(add_far_ends)
        return self._for_kept(store, degrees)

    def arcs_among_neighbors(self, store: Store) -> np.ndarray:
        rows, totals = self._rows, zero_table(len(self._ranks), np.int64)
        tasks = self._tasks
        if memory.is_streaming():  # many short rows are little work, but many bytes
            tasks = Ranges.at(
                np.union1d(tasks.bounds, partition(len(totals), partial(_lengths, rows)).bounds)
            )
        with Marks(len(totals), _TABLES) as marks, memory.pin(totals, what=_TABLES):
            count = partial(_count_into, totals, marks, rows, tasks)
            for held in _parts(rows):
                with memory.pin(rows.starts[held], rows.ends[held], *rows.block(held)):
                    count(held, rows._replace(starts=rows.starts[held], ends=rows.ends[held]))
            if store.is_shard:
                others = _OthersRows(store, rows, self._indexes, self._counts_directions)
                for held in by_index.in_step(store, others.batches()):
                    count(held, others.fetch(held))
        return self._for_kept(store, totals)

    def _for_kept(self, store: Store, counts: np.ndarray) -> np.ndarray:
        """The sum of all workers' counts, which go by row."""
        if not store.is_shard:
            return take(counts, self._ranks)
        sums, rows = (
            zero_table(len(store.ids.kept), np.int64),
            positions_where(len(counts), counts.__getitem__),
        )
        by_index.put(store, sums, take(self._indexes, rows), take(counts, rows), np.add)
        return sums

    def _orient(self, edges: EdgeList, columns: int) -> list[Columns]:
        """Chunks of rows, neighbours and, as a third column, the way that each edge led: 1 or 2."""
        arena = memory.Arena(8 * len(edges))

        def orient(chunk: EdgeChunk) -> Columns:
            rows, others = np.empty((2, len(chunk.sources)), np.uint32)
            count = _orient(*chunk.ends, self._ranks, rows, others, ways := np.empty(len(rows), np.uint8))
            return [arena.add(column[:count]) for column in (rows, others, ways)[:columns]]

        with memory.pin(self._ranks, what=_TABLES):
            return edges.scan(orient)


class _OthersRows:
    """The rows that other workers have for this worker's vertices. Making it and fetching are collectives."""

    def __init__(self, store: Store, own: Csr, indexes: np.ndarray, has_arcs: bool) -> None:
        self._store, self._own, self._indexes, self._has_arcs = store, own, indexes, has_arcs
        self._table, kept = IndexTable(indexes), store.ids.kept
        rows = positions_where(len(indexes), partial(_lengths, own), np.uint32)
        places = tabulate(len(rows), np.uint32, lambda span: indexes[rows[span]] - np.int64(kept.start))
        self._row_of, lengths = zero_table(len(kept), np.uint32), zero_table(len(kept), np.uint32)
        put(self._row_of, places, rows)
        put(lengths, places, tabulate(len(rows), np.uint32, lambda span: _lengths(own, rows[span])))
        #: The length of each row that is another worker's.
        self._lengths = by_index.take(store, lengths, indexes)
        put(self._lengths, rows, 0)

    def batches(self) -> list[slice]:
        """Each costs a pass over this worker's rows, so it is half as long as they are if memory allows."""
        before = prefix_sum(len(self._lengths), self._lengths.__getitem__)
        size = max(tuning.get().block_size, min(len(self._own.neighbors) // 2, memory.window() // 16))
        return Ranges.of_equal_work(before, -(-int(before[-1]) // size)).slices if before[-1] else []

    def fetch(self, held: slice) -> Csr:
        """A range of rows, without the neighbours that this worker does not know."""
        lengths = self._lengths[held]
        starts, wanted = prefix_sum(len(lengths), lengths.__getitem__), np.flatnonzero(lengths)
        room = int(starts[-1])
        neighbors, arcs = memory.table(room, np.uint32), memory.table(room * self._has_arcs, np.uint8)
        rows = Csr(starts, starts[:-1].copy(), neighbors, np.empty(0))
        asked, spans = self._indexes[held][wanted], tasks_over(lengths[wanted]) if len(wanted) else None
        with memory.pin(self._indexes, self._table.distinct):
            for places, (indexes, given) in by_index.ask(self._store, asked, self._answer, spans):
                _place(wanted[places], self._table.find(indexes), given, rows, arcs)
        return rows._replace(weights=arcs)

    def _answer(self, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = self._own.places(self._row_of.take(kept))
        arcs = self._own.weights.take(places) if self._has_arcs else np.empty(0, np.uint8)
        return self._indexes.take(self._own.neighbors.take(places)), arcs


@inline
def _both_ways(first: float, second: float) -> float:
    return first if first == second else 3


def _lengths(rows: Csr, span: slice | np.ndarray) -> np.ndarray:
    return rows.ends[span] - rows.starts[span]


def _row_lengths(chunks: list[Columns], vertex_count: int) -> np.ndarray:
    (counts,) = count_degrees(EdgeList([chunk[:2] for chunk in chunks]), vertex_count, (True, True), (0,))
    return tabulate(vertex_count, np.int64, counts.__getitem__)


def _work_before(count: int, lengths: Callable[[slice], np.ndarray]) -> np.ndarray:
    return prefix_sum(count, lambda span: lengths(span).astype(np.int64) ** 2 + 1)


def _classes(store: Store) -> np.ndarray:
    """For each kept vertex, a number that falls as its degree rises."""
    leaving, entering = count_degrees(store.edges, store.local_count, loops=(False, False))

    def capped(span: slice) -> np.ndarray:
        return np.add(leaving[span], entering[span], dtype=np.int64).clip(0, _HIGH_DEGREE)

    degrees = store.sum_at_keepers(tabulate(store.local_count, np.uint32, capped))
    return tabulate(
        len(degrees), np.uint16, lambda span: _HIGH_DEGREE - degrees[span].clip(_LOW_DEGREE, _HIGH_DEGREE)
    )


def _ranks(classes: np.ndarray) -> np.ndarray:
    """A stable counting sort."""
    ranks, sizes = memory.table(len(classes), np.uint32), np.zeros(_HIGH_DEGREE, np.int64)
    for span in pieces(len(ranks)):
        sizes += np.bincount(classes[span], minlength=len(sizes))
    cursors = np.cumsum(sizes) - sizes
    for span in pieces(len(ranks)):
        _hand_out(classes[span], cursors, ranks[span])
    return ranks


def _move_to_keepers(store: Store, classes: np.ndarray) -> tuple[EdgeList, np.ndarray]:
    """The edges whose later end this worker keeps, by new local indexes, and the global index of each."""
    at_ends, dtype = store.at_ends(classes), by_index.index_type(store)

    def route(chunk: EdgeChunk) -> tuple[Columns, Routes]:
        low, high = np.minimum(*chunk.ends), np.maximum(*chunk.ends)
        later = store.global_indexes(np.where(at_ends.take(low) > at_ends.take(high), low, high))
        ends: Columns = [store.global_indexes(end).astype(dtype, copy=False) for end in chunk.ends]
        return ends, by_range(store.ids.bounds, later)

    with memory.pin(at_ends, what=_TABLES):
        return localise(evicting(shuffle(store.edges.chunks, 16 * store.edges.longest_chunk, route)))


def _tasks(rows: Csr) -> Ranges:
    work_before = _work_before(len(rows.ends), partial(_lengths, rows))
    work = int(work_before[-1])
    return Ranges.of_equal_work(work_before, work // tuning.get().task_size(work) // 16 + 1)


def _count_into(
    totals: np.ndarray, marks: Marks, rows: Csr, tasks: Ranges, held: slice, middles: Csr
) -> None:
    """The triangles whose middle corner is in a range of vertices, for which `middles` has the rows."""

    def apart(csr: Csr) -> tuple[Csr, np.ndarray]:
        return csr._replace(weights=np.empty(0)), csr.weights.view(np.uint8)

    def intersect(marks: np.ndarray, first: int, stop: int) -> None:
        report("counting triangles", int(np.searchsorted(tasks.bounds, first)), len(tasks.bounds) - 1)
        _intersect(*apart(rows), *apart(middles), held.start, totals, marks, first, stop)

    if held.start < held.stop:
        marks.run(intersect, _within(slice(held.start, len(totals)), tasks.slices))


def _within(bounds: slice, spans: list[slice]) -> list[slice]:
    clipped = (slice(max(span.start, bounds.start), min(span.stop, bounds.stop)) for span in spans)
    return [span for span in clipped if span.start < span.stop]


def _parts(rows: Csr) -> list[slice]:
    """Ranges of rows that fit in memory."""
    if not len(rows.ends):
        return []
    if memory.fit(*rows):
        return [slice(0, len(rows.ends))]
    starts, edge_bytes = rows.starts, 4 + bool(len(rows.weights))
    before = tabulate(
        len(starts), np.int64, lambda span: edge_bytes * starts[span] + 16 * np.arange(span.start, span.stop)
    )
    count = min(int(before[-1]) // max(memory.table_room(), memory.window()) + 1, memory.most_pieces())
    return Ranges.of_equal_work(before, count).slices


@kernel
def _hand_out(classes: UInt16s, cursors: Int64s, ranks: UInt32s) -> None:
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
def _place(vertices: Int64s, found: UInt32s, given: UInt8s, rows: Csr, arcs: UInt8s) -> None:
    """Fill the rows of some vertices, whose neighbours come end to end. Leave out those that are NO_INDEX."""
    place = 0
    for vertex in vertices:
        end = rows.starts[vertex]
        for _ in range(rows.starts[vertex + 1] - end):
            rows.neighbors[end] = found[place]
            if len(arcs):
                arcs[end] = given[place]
            end, place = end + (found[place] != NO_INDEX), place + 1
        rows.ends[vertex] = end


@kernel
def _intersect(
    rows: Csr,
    arcs: UInt8s,
    held: Csr,
    held_arcs: UInt8s,
    first_held: int,
    totals: Int64s,
    marks: UInt32s,
    first: int,
    stop: int,
) -> None:
    """Count the triangles whose middle corner's row is held.

    A mark's two low bits hold the arcs to the current vertex, and the rest that neighbour's gain.
    """
    (starts, ends, neighbors, _), stop_held = rows, first_held + len(held.ends)
    held_starts, held_ends, tops, _ = held
    for vertex in range(first, stop):
        start, end = np.uint64(starts[vertex]), np.uint64(ends[vertex])
        if start + ONE >= end:
            continue
        for position in range(start, end):
            marks[neighbors[position]] = arcs[position] if len(arcs) else 1
            if first_held <= neighbors[position] < stop_held:
                prefetch(tops, held_starts[np.uint64(neighbors[position] - first_held)])
        own = 0
        for position in range(start, end):
            middle, gained = neighbors[position], 0
            if not first_held <= middle < stop_held:
                continue
            row = np.uint64(middle - first_held)
            others = range(np.uint64(held_starts[row]), np.uint64(held_ends[row]))
            if len(arcs):
                for other in others:
                    mark = marks[tops[other]]
                    closes = mark & 3 != 0
                    marks[tops[other]] = mark + closes * 4 * arcs[position]
                    own, gained = own + closes * held_arcs[other], gained + (mark & 3)
            else:
                for other in others:
                    mark = marks[tops[other]]
                    marks[tops[other]] = mark + 4 * (mark & 1)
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
