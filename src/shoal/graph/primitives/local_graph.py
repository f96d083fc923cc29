"""The part of a graph that one worker works on: a range of the vertices, and their rows.

One machine owns every vertex, and uses the store's own rows. On a cluster the rows are shuffled to their
owners when they are first needed. An algorithm's arrays have a value for each owned vertex and for no other,
so it can reach a neighbour only through `EdgeMap` or `neighbor_reduce`.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.formats.arrow.long_columns import with_nulls
from shoal.graph.partition.methods import id_ranges
from shoal.graph.primitives.contraction import distinct
from shoal.graph.primitives.ghosts import Ghosts
from shoal.graph.primitives.shuffle import Columns, Routes, by_range, shuffle
from shoal.graph.storage.answers import Answer
from shoal.graph.storage.csr import Csr, blocks, tasks_over
from shoal.graph.storage.edges import EdgeChunk, both_ways
from shoal.graph.storage.grouping import Arcs, group
from shoal.graph.storage.layout import Layout, lay_out
from shoal.graph.storage.store import Direction, Store
from shoal.jit.indexes import GlobalIndex, LocalIndex
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import (
    arange,
    evicting,
    fill,
    for_pieces,
    positions_where,
    prefix_sum,
    tabulate,
)
from shoal.runtime.threads import parallel_map

Value = TypeVar("Value")
#: A value for each owned vertex, by number.
VertexArray: TypeAlias = np.ndarray


class LocalRows(NamedTuple):
    """A row for each owned vertex. A neighbour is an owned vertex or a ghost."""

    csr: Csr
    lengths: VertexArray
    #: Ranges of rows with about equal work.
    blocks: list[slice]
    ghosts: Ghosts


class LocalGraph:
    """Making it is a collective, and so are the methods that say so."""

    def __init__(self, store: Store) -> None:
        self.store, self.communicator, self.vertex_count = store, store.communicator, store.vertex_count
        #: Worker r owns the global indexes from `bounds[r]` to `bounds[r + 1]`.
        self.bounds, self.layout = (
            (np.array([0, self.vertex_count]), store.layout)
            if self.communicator.is_alone
            else store.built.get_together("ownership", partial(_ownership, store))
        )
        self.owned = slice(*self.bounds[self.communicator.rank :][:2].tolist())
        self.size = self.owned.stop - self.owned.start

    def array(self, dtype: DTypeLike, value: Any = 0) -> VertexArray:
        return (
            self.vertex_map(dtype, lambda _: value)
            if value
            else memory.zeros(self.size, dtype, is_table=True)
        )

    def vertex_map(self, dtype: DTypeLike, values: Callable[[slice], Any]) -> VertexArray:
        """A new array, from the values for each span of the owned vertices."""
        return tabulate(self.size, dtype, values, is_table=True)

    def vertex_reduce(self, combine: Callable[[Iterable[Any]], Value], part: Callable[[slice], Any]) -> Value:
        """Combine `part(span)` over the vertices of all workers. This is a collective."""
        parts = self.communicator.all_gather(for_pieces(part, self.size))
        return combine(value for own in parts for value in own)

    def where(self, flags: Callable[[slice], np.ndarray]) -> np.ndarray:
        """The numbers of the owned vertices that are flagged."""
        return positions_where(self.size, flags, LocalIndex)

    def indexes(self) -> VertexArray:
        """The global index of each owned vertex, in a new array."""
        return self.vertex_map(np.uint32, lambda span: self.layout.index_of[span] + self.owned.start)

    def numbers_of(self, indexes: np.ndarray) -> np.ndarray:
        """The numbers of those of these global indexes that this worker owns."""
        own = indexes[(self.owned.start <= indexes) & (indexes < self.owned.stop)]
        return take(self.layout.number_of, own - self.owned.start)

    def put(self, array: VertexArray, indexes: np.ndarray, value: Any) -> np.ndarray:
        """Give the vertices at these global indexes a value. Returns the numbers of the owned ones."""
        put(array, numbers := self.numbers_of(indexes), value)
        return numbers

    def by_index(self, array: VertexArray, dtype: DTypeLike | None = None) -> np.ndarray:
        """The same values, in the order of the ids. Numbers and indexes differ only within a partition."""
        number_of = self.layout.number_of
        return tabulate(array.shape, dtype or array.dtype, lambda span: array.take(number_of[span], 0))

    def replicate(self, array: VertexArray) -> np.ndarray:
        """The values of all vertices, by global index, on every worker. This is a collective."""
        return self.communicator.all_gather_array(self.by_index(array))

    def column(
        self, array: VertexArray, dtype: DTypeLike | None = None, *, where: VertexArray | None = None
    ) -> Answer:
        """An answer for `result`. It is null for the vertices that are not flagged in `where`."""
        values = from_numbers(self.by_index(array, dtype))
        return values if where is None else with_nulls(values, self.by_index(where).__getitem__)

    def result(self, columns: dict[str, Answer], **facts: Any) -> Result:
        """From columns that are `by_index`."""
        ids = self.store.ids.values[self.owned]
        return self.store.listing({"id": ids, **columns}, slice(0, self.size), **facts)

    def rows(self, direction: Direction, *, weighted: bool = False, simple: bool = False) -> LocalRows:
        """This is a collective. Simple rows have no loops, and only the lightest of parallel edges."""
        store = self.store
        direction, weighted = store.stored_direction(direction), weighted and store.is_weighted
        if simple:
            simplify = partial(self._simplify, self.rows(direction, weighted=weighted))
            return store.built.get(("simple rows", direction, weighted), simplify, uses_weights=weighted)
        lengths = self.layout.out_degree if direction == "out" else self.layout.in_degree
        if self.communicator.is_alone:
            csr = store.adjacency(direction, weighted=weighted)
            return LocalRows(csr, lengths, store.blocks(direction), self._ghosts(np.empty(0, GlobalIndex)))
        fetch = partial(self._fetch_rows, direction, weighted, lengths)
        return store.built.get_together(("own rows", direction, weighted), fetch, uses_weights=weighted)

    def _simplify(self, rows: LocalRows) -> LocalRows:
        csr = distinct(rows.csr, rows.blocks, len(rows.ghosts))
        lengths = self.vertex_map(np.int64, lambda span: csr.ends[span] - csr.starts[span])
        return rows._replace(csr=csr, lengths=lengths)

    def _ghosts(self, indexes: np.ndarray) -> Ghosts:
        return Ghosts(self.communicator, indexes, self.bounds, self.numbers_of)

    def _fetch_rows(self, direction: Direction, weighted: bool, lengths: VertexArray) -> LocalRows:
        saved = self.store.saved
        if saved and (direction == "out" or not weighted):
            chunks = _read_arcs(saved, self.owned, direction, weighted)
        else:
            chunks = _shuffle_arcs(self.store, self.bounds, direction, weighted)
        numbers = memory.zeros(self.vertex_count, np.uint32, is_table=True)
        with memory.pin(numbers):
            for _, others, *_ in evicting(chunks):
                numbers[others] = 1
        fill(numbers[self.owned], lambda _: 0)
        ghosts = self._ghosts(positions_where(len(numbers), numbers.__getitem__))
        put(numbers, ghosts.indexes, arange(self.size + len(ghosts), np.uint32)[self.size :])
        fill(numbers[self.owned], self.layout.number_of.__getitem__)
        offsets = prefix_sum(self.size, lengths.__getitem__)

        def grouped(column: int, dtype: type, recoding: np.ndarray | None) -> np.ndarray:
            arcs = [Arcs.of(chunk[0], chunk[column]) for chunk in chunks]
            return memory.reread(
                group(arcs, np.dtype(dtype), self.layout.partitions, offsets, self.layout.number_of, recoding)
            )

        csr = Csr.of(
            offsets, grouped(1, np.uint32, numbers), grouped(2, np.float64, None) if weighted else None
        )
        return LocalRows(csr, lengths, blocks(offsets), ghosts)


def _ownership(store: Store) -> tuple[np.ndarray, Layout]:
    """Ranges of indexes with about equal edges, one for each worker, and the layout of this worker's."""
    whole, rank, size = store.layout, store.communicator.rank, store.communicator.size
    cuts = id_ranges(whole, size).bounds
    bounds = np.append(cuts, np.full(size + 1 - len(cuts), store.vertex_count))
    numbers = whole.number_of[bounds[rank] : bounds[rank + 1]]
    entering = take(whole.in_degree, numbers) if store.directed else memory.zeros(len(numbers), np.int64)
    return bounds, lay_out(take(whole.out_degree, numbers), entering, store.directed)


def _read_arcs(saved: Store, owned: slice, direction: Direction, weighted: bool) -> list[Columns]:
    """As `_shuffle_arcs`, from a graph that every worker can read."""
    rows, numbers, arena = (
        saved.adjacency(direction, weighted=weighted),
        saved.layout.number_of[owned],
        memory.Arena(),
    )
    lengths = take(saved.row_lengths(direction), numbers)

    def read(span: slice) -> Columns:
        places = rows.places(numbers[span])
        own = np.repeat(np.arange(span.start, span.stop, dtype=LocalIndex), lengths[span])
        columns = [own, saved.layout.index_of[rows.neighbors[places]]]
        return [*map(arena.add, [*columns, rows.weights[places]] if weighted else columns)]

    return parallel_map(read, tasks_over(lengths))


def _shuffle_arcs(store: Store, bounds: np.ndarray, direction: Direction, weighted: bool) -> list[Columns]:
    """The arcs of this worker's rows, in input order: local indexes, global neighbours, and any weights."""
    report("moving edges")
    weights_of = store.weights_reader() if weighted else None

    def route(chunk: EdgeChunk) -> tuple[Columns, Routes]:
        ends = chunk.ends if direction == "out" else chunk.ends[::-1]
        columns = [*ends, weights_of(chunk.span)] if weights_of else [*ends]
        columns = columns if store.directed else both_ways(*columns)
        return columns, by_range(bounds, columns[0])

    arrived = shuffle(store.edges.chunks, 32 * store.edges.longest_chunk, route)
    for rows, *_ in evicting(arrived):
        rows -= int(bounds[store.communicator.rank])
    return arrived
