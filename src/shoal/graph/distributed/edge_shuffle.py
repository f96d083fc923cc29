"""Moves edges from the workers that read them to those that work on them, and back."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers, take, to_numbers, whole
from shoal.formats.arrow.long_columns import collected, row_bytes, taken
from shoal.formats.source import MemorySource
from shoal.graph.distributed.replica import Replica, as_replica, parts_of
from shoal.graph.primitives.shuffle import Columns, Routes, Spans, by_range, by_rank, shuffle
from shoal.graph.storage.columns import Column
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.store import Direction, Store
from shoal.graph.tuning import tuning
from shoal.jit.counting_sort import count_key, next_place, start_cursors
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


@dataclass(frozen=True)
class ShuffledEdges(Store):
    """Some of a graph's edges, in input order, under the whole graph's layout."""

    #: Of each edge among all of them, if they were asked for.
    positions: np.ndarray | None = None

    def row_lengths(self, direction: Direction) -> np.ndarray:
        index_of = self.layout.index_of

        def count() -> np.ndarray:
            sides = self.counted_ends((int(direction == "in"),) if self.directed else (0, 1))
            found = lookups.take_from_each(sides, index_of)
            return tabulate(
                len(index_of), np.int64, lambda span: sum(one[span].astype(np.int64) for one in found)
            )

        return self.built.get(("row lengths", self.stored_direction(direction)), count)


class EdgeFields(NamedTuple):
    """What goes with the ends of the edges."""

    columns: frozenset[str] = frozenset()
    has_positions: bool = False

    @classmethod
    def of_all(cls, shard: Replica) -> "EdgeFields":
        return cls(frozenset(shard.edge_columns), has_positions=True)


class _ShuffledRows(MemorySource):
    def __init__(self, table: pa.Table, label: str, positions: np.ndarray | None) -> None:
        super().__init__(table, label)
        self._positions = positions

    def locate(self, row: int) -> str:
        return self.label if self._positions is None else f"{self.label}, edge {self._positions[row] + 1}"


def shuffle_edges(
    shard: Replica, route: EdgeRouter, fields: EdgeFields, edges: EdgeList | None = None
) -> ShuffledEdges:
    """The edges that `route` sends here. A column that is not among the `fields` must not be read."""
    report("moving edges")
    names, first = sorted(fields.columns), shard.first_position
    values = [shard.edge_columns[name].values for name in names]

    def rows_of(chunk: EdgeChunk) -> tuple[Columns, Routes | Spans]:
        ranks, more = route(chunk)
        positions = [first + np.arange(chunk.span.start, chunk.span.stop)] if fields.has_positions else []
        rest = [*(whole(column[chunk.span]) for column in values), *positions]
        if rest or more is not None:
            return [*chunk.ends, *rest], by_rank(ranks, more)
        return _ends_by_rank(chunk, ranks)

    edges = shard.edges if edges is None else edges
    arrived = shuffle(edges.chunks, edges.longest_chunk * (16 + sum(map(row_bytes, values))), rows_of)
    positions = concatenate([rows[-1] for rows in arrived], np.int64) if fields.has_positions else None
    table = pa.table([_column(arrived, 2 + at, column.type) for at, column in enumerate(values)], names)
    source = _ShuffledRows(table, shard.origin.label, positions)
    memory.charge(source, table.nbytes - memory.bytes_on_disk(*_buffers(table)))
    columns = shard.edge_columns | {name: Column(source, name) for name in names}
    edges = EdgeList(_in_long_chunks(arrived))
    return replace(without_edges(shard), edges=edges, edge_columns=columns, positions=positions)


def _ends_by_rank(chunk: EdgeChunk, ranks: np.ndarray) -> tuple[Columns, Spans]:
    """Moving the ends themselves takes half as long as sorting their places and looking them up."""
    starts = np.zeros(communicator().size + 1, np.int64)
    sources, targets = np.empty((2, len(ranks)), np.uint32)
    _sort_ends(ranks, chunk.sources, chunk.targets, starts[1:], sources, targets)
    bounds = enumerate(pairwise(starts.tolist()))
    return [sources, targets], [(rank, slice(start, stop)) for rank, (start, stop) in bounds if start < stop]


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


def without_edges(shard: Replica) -> ShuffledEdges:
    return replace(ShuffledEdges(**parts_of(shard)), edges=EdgeList([]), built=Forms())


def toward(owners: np.ndarray, sides: Collection[Direction]) -> EdgeRouter:
    """To the workers that own an edge's source, for "out", and its target, for "in". `owners` is by index."""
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


def gather_on_first(shard: Store) -> Store:
    """The whole graph on the first worker, and its vertices alone on the others."""
    if not isinstance(shard, Replica):
        return shard
    found = shuffle_edges(
        shard, lambda chunk: (np.zeros(len(chunk.sources), np.uint16), None), EdgeFields.of_all(shard)
    )
    return replace(Store(**parts_of(found)), built=Forms())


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


def reshard(
    like: Replica, store: Store, rows: np.ndarray, positions: np.ndarray, more: Sequence[Any] = ()
) -> tuple[Replica, list[pa.ChunkedArray]]:
    """A graph of some `rows` of each worker's `store`, in order of `positions`. `more` columns go along."""
    count = max(communicator().all_gather(int(positions.max(initial=0)))) + 1
    starts = np.array([count * rank // communicator().size for rank in range(communicator().size)])
    ends = [from_numbers(store.edges.column(end)) for end in ("sources", "targets")]
    names = list(store.edge_columns)
    columns = [*ends, *(store.edge_columns[name].values for name in names), *more]
    sources, targets, *rest = send_to_shards(columns, rows, positions, starts)
    source = MemorySource(pa.table(rest[: len(names)], names), store.origin.label)
    pair = [concatenate(list(map(to_numbers, column.chunks)), np.uint32) for column in (sources, targets)]
    edge_columns = {name: Column(source, name) for name in names}
    run = replace(store, edges=EdgeList([pair]), edge_columns=edge_columns, built=Forms())
    return as_replica(run, like.partitioning), rest[len(names) :]


def _column(arrived: list[Columns], place: int, arrow_type: pa.DataType) -> pa.ChunkedArray:
    return pa.chunked_array([rows[place] for rows in arrived], arrow_type)


def _buffers(table: pa.Table) -> list[pa.Buffer]:
    return [buffer for column in table.columns for chunk in column.chunks for buffer in chunk.buffers()]


def _in_long_chunks(arrived: list[Columns]) -> list[list[np.ndarray]]:
    """Among many workers each piece is short, and every chunk costs a few calls in each later pass."""
    chunks: list[list[np.ndarray]] = []
    run: list[Columns] = []
    length, arena = 0, memory.Arena()
    for place, rows in enumerate(arrived):
        run.append(rows)
        length += len(rows[0])
        if length >= tuning.get().block_size // 8 or place == len(arrived) - 1:
            joins = (arena.add(np.concatenate([piece[end] for piece in run])) for end in (0, 1))
            chunks.append(rows[:2] if len(run) == 1 else list(joins))
            run, length = [], 0
    return chunks
