"""Moves edges from the workers that read them to those that work on them, and back."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shoal.formats.arrow.arrays import take, whole
from shoal.formats.arrow.long_columns import collected, row_bytes, taken
from shoal.formats.source import MemorySource
from shoal.graph.distributed.ghosts import number_ends
from shoal.graph.distributed.placement import Placement
from shoal.graph.distributed.shard import Shard
from shoal.graph.primitives.index_table import Index
from shoal.graph.primitives.shuffle import Columns, Routes, Spans, by_range, by_rank, shuffle
from shoal.graph.storage.columns import Column
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.layout import Ranges, range_of
from shoal.graph.storage.store import Direction
from shoal.graph.tuning import tuning
from shoal.jit.counting_sort import count_key, next_place, start_cursors
from shoal.jit.indexes import GlobalIndex
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Int64s, UInt16s, UInt32s
from shoal.runtime.events import report
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import lookups
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import concatenate, cut

#: Gives a rank for each edge of a chunk, whose ends are group numbers, and perhaps a second one.
EdgeRouter = Callable[[EdgeChunk], tuple[np.ndarray, np.ndarray | None]]


class ShuffledEdges(NamedTuple):
    """Some of a graph's edges, in input order."""

    #: By this worker's numbers.
    edges: EdgeList
    #: The group numbers of the other workers' vertices among their ends, in order.
    ghosts: np.ndarray
    columns: dict[str, Column]
    #: Of each edge among all of them, if they were asked for.
    positions: np.ndarray | None = None

    @classmethod
    def none(cls, shard: Shard) -> "ShuffledEdges":
        return cls(EdgeList([]), np.empty(0, GlobalIndex), shard.edge_columns, np.empty(0, np.int64))


class EdgeFields(NamedTuple):
    """What goes with the ends of the edges."""

    columns: frozenset[str] = frozenset()
    has_positions: bool = False


class _ShuffledRows(MemorySource):
    def __init__(self, table: pa.Table, label: str, positions: np.ndarray | None) -> None:
        super().__init__(table, label)
        self._positions = positions

    def locate(self, row: int) -> str:
        return self.label if self._positions is None else f"{self.label}, edge {self._positions[row] + 1}"


def shuffle_edges(shard: Shard, placement: Placement, route: EdgeRouter, fields: EdgeFields) -> ShuffledEdges:
    """The edges that `route` sends here. A column that is not among the `fields` must not be read."""
    report("moving edges")
    names, first = sorted(fields.columns), shard.first_position
    values = [shard.edge_columns[name].values for name in names]
    numbers = placement.group_numbers(shard.end_indexes)
    scratch, longest = threading.local(), shard.edges.longest_chunk

    def rows_of(local: EdgeChunk) -> tuple[Columns, Routes | Spans]:
        if not hasattr(scratch, "ends"):  # New pages for each chunk would cost more than the look-ups.
            scratch.ends = np.empty((2, longest), numbers.dtype)
        chunk = EdgeChunk(local.span, *map(partial(_looked_up, numbers), local.ends, scratch.ends))
        ranks, more = route(chunk)
        positions = [first + np.arange(chunk.span.start, chunk.span.stop)] if fields.has_positions else []
        rest = [*(whole(column[chunk.span]) for column in values), *positions]
        ends, routes = (
            (chunk.ends, by_rank(ranks, more)) if rest or more is not None else _sorted(chunk, ranks)
        )
        return [*ends, *rest], routes

    row_size = 8 + 2 * numbers.itemsize + sum(map(row_bytes, values))
    with memory.pin_if_they_fit(numbers):  # Columns are not joined, since long text could overflow an array.
        arrived = shuffle(shard.edges.chunks, longest * row_size, rows_of, joins=not values)
    numbers, scratch = numbers[:0].copy(), threading.local()  # Their memory is free for what follows.
    positions = concatenate([rows[-1] for rows in arrived], np.int64) if fields.has_positions else None
    table = pa.table([_column(arrived, 2 + at, column.type) for at, column in enumerate(values)], names)
    source = _ShuffledRows(table, shard.origin.label, positions)
    memory.charge(source, table.nbytes - memory.bytes_on_disk(*_buffers(table)))
    columns = shard.edge_columns | {name: Column(source, name) for name in names}
    bounds, rank = placement.group_bounds.tolist(), communicator().rank
    own, everyone = range(bounds[rank], bounds[rank + 1]), range(bounds[0], bounds[-1])
    return ShuffledEdges(*number_ends(list(_in_long_chunks(arrived)), own, everyone), columns, positions)


def _sorted(chunk: EdgeChunk, ranks: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], Spans]:
    """Moving the ends themselves takes half as long as sorting their places and looking them up."""
    starts = np.zeros(communicator().size + 1, np.int64)
    sources, targets = np.empty((2, len(ranks)), chunk.sources.dtype)
    _sort_ends(ranks, chunk.sources, chunk.targets, starts[1:], sources, targets)
    bounds = enumerate(pairwise(starts.tolist()))
    return (sources, targets), [(rank, slice(start, stop)) for rank, (start, stop) in bounds if start < stop]


@kernel
def _sort_ends(
    ranks: UInt16s,
    sources: NDArray[Index],
    targets: NDArray[Index],
    cursors: Int64s,
    sorted_sources: NDArray[Index],
    sorted_targets: NDArray[Index],
) -> None:
    for position in range(len(ranks)):
        count_key(cursors, ranks[position])
    start_cursors(cursors, 0)
    for position in range(len(ranks)):
        place = next_place(cursors, ranks[position])
        sorted_sources[place], sorted_targets[place] = sources[position], targets[position]


def toward(placement: Placement, sides: Collection[Direction]) -> EdgeRouter:
    """To the owners of an edge's source, for "out", and its target, for "in"."""
    first, *second = (int(side == "in") for side in sorted(sides))
    owned = Ranges.at(placement.group_bounds)

    def ranks_of(ends: np.ndarray) -> np.ndarray:
        _find_owners(owned, ends, ranks := np.empty(len(ends), np.uint16))
        return ranks

    return lambda chunk: (ranks_of(chunk.ends[first]), ranks_of(chunk.ends[second[0]]) if second else None)


@kernel
def _find_owners(owned: Ranges, ends: UInt32s | Int64s, ranks: UInt16s) -> None:
    for position in range(len(ends)):
        ranks[position] = range_of(owned, ends[position])


def _looked_up(table: np.ndarray, places: np.ndarray, room: np.ndarray) -> np.ndarray:
    if not lookups.is_direct(places, table):
        return lookups.take(table, places)
    _look_up(table, places, found := room[: len(places)])
    return found


@kernel
def _look_up(table: NDArray[Index], places: UInt32s, found: NDArray[Index]) -> None:
    """NumPy would first widen the places, and then wait for each row in turn."""
    for position in range(len(places)):
        prefetch(table, np.int64(places[min(position + 64, len(places) - 1)]))
        found[position] = table[places[position]]


def send_to_shards(
    columns: Sequence[pa.Array | pa.ChunkedArray], rows: np.ndarray, positions: np.ndarray, starts: np.ndarray
) -> list[pa.ChunkedArray]:
    """Send some rows of the columns to the workers whose runs of edges have their `positions`.

    `starts` is where each worker's run begins. Returns what arrives, in order of position.
    """

    def route(span: slice) -> tuple[Columns, Routes]:
        first, stop = int(rows[span].min()), int(rows[span].max()) + 1
        parts = [take(whole(column[first:stop]), rows[span] - first) for column in columns]
        return [positions[span], *parts], by_range(starts, positions[span])

    size = 8 + sum(map(row_bytes, columns))
    spans = cut(len(rows), size)
    arrived = shuffle(spans, size * (spans[0].stop if spans else 0), route)
    order = np.argsort(concatenate([piece[0] for piece in arrived], np.int64), kind="stable")
    return [
        collected(taken(_column(arrived, 1 + at, column.type), order), column.type)
        for at, column in enumerate(columns)
    ]


def _column(arrived: list[Columns], place: int, arrow_type: pa.DataType) -> pa.ChunkedArray:
    return pa.chunked_array([rows[place] for rows in arrived], arrow_type)


def _buffers(table: pa.Table) -> list[pa.Buffer]:
    return [buffer for column in table.columns for chunk in column.chunks for buffer in chunk.buffers()]


def _in_long_chunks(arrived: list[Columns]) -> Iterator[list[np.ndarray]]:
    """The ends of the edges. It empties `arrived`, so that each piece is freed once it has been used.

    Among many workers each piece is short, and every chunk costs a few calls in each later pass.
    """
    arrived.reverse()
    while arrived:
        run, length = list[Columns](), 0
        while arrived and (not run or length < tuning.get().block_size // 8):
            run.append(arrived.pop())
            length += len(run[-1][0])
        yield run[0][:2] if len(run) == 1 else [np.concatenate([it[end] for it in run]) for end in (0, 1)]
