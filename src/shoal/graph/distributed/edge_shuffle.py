"""Moves edges from the workers that read them to those that work on them, and back."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import take, whole
from shoal.formats.arrow.long_columns import collected, row_bytes, taken
from shoal.formats.source import MemorySource
from shoal.graph.distributed.shard import Shard
from shoal.graph.primitives.by_index import index_type
from shoal.graph.primitives.localise import localise
from shoal.graph.primitives.shuffle import Columns, Routes, Spans, by_range, by_rank, shuffle
from shoal.graph.storage.columns import Column
from shoal.graph.storage.edges import EdgeChunk, EdgeList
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
from shoal.runtime.memory.pieces import concatenate, cut, tabulate

#: Gives a rank for each edge of a chunk, and perhaps a second one.
EdgeRouter = Callable[[EdgeChunk], tuple[np.ndarray, np.ndarray | None]]


class ShuffledEdges(NamedTuple):
    """Some of a graph's edges, in input order."""

    edges: EdgeList
    #: The global index of each local index that the edges hold, in order.
    end_indexes: np.ndarray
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


def shuffle_edges(shard: Shard, route: EdgeRouter, fields: EdgeFields) -> ShuffledEdges:
    """The edges that `route` sends here. A column that is not among the `fields` must not be read."""
    report("moving edges")
    names, first = sorted(fields.columns), shard.first_position
    values = [shard.edge_columns[name].values for name in names]
    global_of = tabulate(shard.local_count, index_type(shard), shard.end_indexes.__getitem__, is_table=True)

    def rows_of(chunk: EdgeChunk) -> tuple[Columns, Routes | Spans]:
        ranks, more = route(chunk)
        positions = [first + np.arange(chunk.span.start, chunk.span.stop)] if fields.has_positions else []
        rest = [*(whole(column[chunk.span]) for column in values), *positions]
        ends, routes = (
            (chunk.ends, by_rank(ranks, more)) if rest or more is not None else _sorted(chunk, ranks)
        )
        return [*(lookups.take(global_of, local) for local in ends), *rest], routes

    row_size = 8 + 2 * global_of.itemsize + sum(map(row_bytes, values))
    arrived = shuffle(shard.edges.chunks, shard.edges.longest_chunk * row_size, rows_of)
    positions = concatenate([rows[-1] for rows in arrived], np.int64) if fields.has_positions else None
    table = pa.table([_column(arrived, 2 + at, column.type) for at, column in enumerate(values)], names)
    source = _ShuffledRows(table, shard.origin.label, positions)
    memory.charge(source, table.nbytes - memory.bytes_on_disk(*_buffers(table)))
    columns = shard.edge_columns | {name: Column(source, name) for name in names}
    return ShuffledEdges(*localise(_in_long_chunks(arrived)), columns, positions)


def _sorted(chunk: EdgeChunk, ranks: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], Spans]:
    """Moving the ends themselves takes half as long as sorting their places and looking them up."""
    starts = np.zeros(communicator().size + 1, np.int64)
    sources, targets = np.empty((2, len(ranks)), np.uint32)
    _sort_ends(ranks, chunk.sources, chunk.targets, starts[1:], sources, targets)
    bounds = enumerate(pairwise(starts.tolist()))
    return (sources, targets), [(rank, slice(start, stop)) for rank, (start, stop) in bounds if start < stop]


@kernel
def _sort_ends(
    ranks: UInt16s,
    sources: UInt32s,
    targets: UInt32s,
    cursors: Int64s,
    sorted_sources: UInt32s,
    sorted_targets: UInt32s,
) -> None:
    for position in range(len(ranks)):
        count_key(cursors, ranks[position])
    start_cursors(cursors, 0)
    for position in range(len(ranks)):
        place = next_place(cursors, ranks[position])
        sorted_sources[place], sorted_targets[place] = sources[position], targets[position]


def toward(owners: np.ndarray, sides: Collection[Direction]) -> EdgeRouter:
    """To the owners of an edge's source, for "out", and its target, for "in". `owners` is by local index."""
    first, *second = (int(side == "in") for side in sorted(sides))

    def ranks_of(ends: np.ndarray) -> np.ndarray:
        _look_up(owners, ends, ranks := np.empty(len(ends), owners.dtype))
        return ranks

    return lambda chunk: (ranks_of(chunk.ends[first]), ranks_of(chunk.ends[second[0]]) if second else None)


@kernel
def _look_up(table: UInt16s, places: UInt32s, found: UInt16s) -> None:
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
