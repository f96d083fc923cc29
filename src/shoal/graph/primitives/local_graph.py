"""The part of a graph that one worker works on: a range of the vertices, and their rows.

One machine owns every vertex, and uses the store's own rows. On a cluster a worker owns the vertices whose
ids it keeps, and their rows are shuffled to it when they are first needed. An algorithm's arrays have a value
for each owned vertex and for no other, so it reaches a neighbour through `EdgeMap` or `neighbor_reduce`.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.formats.arrow.long_columns import with_nulls
from shoal.graph.primitives.by_index import index_type
from shoal.graph.primitives.contraction import distinct
from shoal.graph.primitives.ghosts import Ghosts
from shoal.graph.primitives.own_rows import own_layout, own_rows
from shoal.graph.storage.answers import Answer
from shoal.graph.storage.csr import Csr, blocks
from shoal.graph.storage.store import Direction, Store
from shoal.jit.indexes import GlobalIndex, LocalIndex
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import for_pieces, positions_where, prefix_sum, tabulate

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
        self.bounds = store.ids.bounds
        self.layout = (
            store.built.get_together("own layout", partial(own_layout, store))
            if store.is_shard
            else store.layout
        )
        self.owned = slice(*self.bounds[self.communicator.rank :][:2].tolist())
        self.size = self.owned.stop - self.owned.start
        #: The type of an array of global indexes. Its largest value stands for no vertex.
        self.index_type = index_type(store)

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
        first = self.index_type(self.owned.start)
        return self.vertex_map(self.index_type, lambda span: self.layout.index_of[span] + first)

    def describe_vertex(self, index: int) -> str:
        """Of a global index."""
        return f"vertex {self.store.ids[int(index)]!r}"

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

    def at_ends(self, array: VertexArray) -> np.ndarray:
        """The values for the ends of the store's edges, by their local indexes. This is a collective."""
        return self.store.at_ends(self.by_index(array))

    def column(
        self, array: VertexArray, dtype: DTypeLike | None = None, *, where: VertexArray | None = None
    ) -> Answer:
        """An answer for `result`. It is null for the vertices that are not flagged in `where`."""
        values = from_numbers(self.by_index(array, dtype))
        return values if where is None else with_nulls(values, self.by_index(where).__getitem__)

    def result(self, columns: dict[str, Answer], **facts: Any) -> Result:
        """From columns that are `by_index`."""
        return self.store.result(columns, **facts)

    def rows(self, direction: Direction, *, weighted: bool = False, simple: bool = False) -> LocalRows:
        """This is a collective. Simple rows have no loops, and only the lightest of parallel edges."""
        store = self.store
        direction, weighted = store.stored_direction(direction), weighted and store.is_weighted
        if simple:
            simplify = partial(self._simplify, self.rows(direction, weighted=weighted))
            return store.built.get(("simple rows", direction, weighted), simplify, uses_weights=weighted)
        lengths = self.layout.out_degree if direction == "out" else self.layout.in_degree
        if not store.is_shard:
            csr = store.adjacency(direction, weighted=weighted)
            return LocalRows(csr, lengths, store.blocks(direction), self._ghosts(np.empty(0, GlobalIndex)))
        fetch = partial(self._fetch_rows, direction, weighted, lengths)
        return store.built.get_together(("own rows", direction, weighted), fetch, uses_weights=weighted)

    def _simplify(self, rows: LocalRows) -> LocalRows:
        csr = distinct(rows.csr, rows.blocks, len(rows.ghosts))
        lengths = self.vertex_map(np.int64, lambda span: csr.ends[span] - csr.starts[span])
        return rows._replace(csr=csr, lengths=lengths)

    def _ghosts(self, indexes: np.ndarray) -> Ghosts:
        return Ghosts(self.communicator, indexes, self.bounds, self.layout.number_of)

    def _fetch_rows(self, direction: Direction, weighted: bool, lengths: VertexArray) -> LocalRows:
        offsets = prefix_sum(self.size, lengths.__getitem__)
        csr, ghosts = own_rows(self.store, self.layout, offsets, direction, weighted)
        return LocalRows(csr, lengths, blocks(offsets), self._ghosts(ghosts))
