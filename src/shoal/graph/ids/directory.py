"""The ids of a sharded graph. Each worker keeps a range of them, and asks the others for the rest.

Only making these is a collective. Reading goes through a window, so an error message or a result that is
read later can name any vertex.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import take, whole
from shoal.formats.arrow.long_columns import collected, concatenated, taken
from shoal.graph.ids.dictionary import CHUNK, IdDictionary, absent_in, as_stored
from shoal.graph.primitives.index_table import IndexTable
from shoal.graph.tuning import tuning
from shoal.jit.counting_sort import sort_by_key
from shoal.jit.indexes import GlobalIndex, GlobalIndexes, LocalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import cut
from shoal.runtime.threads import parallel_stream

_Load = Callable[..., pa.Array | pa.ChunkedArray]
#: A guess, for cutting requests into pieces.
_ROW_BYTES = 32


class ShardedColumn:
    """A value for each vertex, held by the worker that keeps its id. `load` gives this worker's.

    It is called while another worker waits, so it must not read a window.
    """

    def __init__(self, load: _Load, bounds: GlobalIndexes, arrow_type: pa.DataType) -> None:
        self._window, self._bounds, self.type = communicator().share(load), bounds, arrow_type
        self._name: tuple[str, ...] = ()

    def named(self, name: str, arrow_type: pa.DataType) -> "ShardedColumn":
        """One of several columns, if `load` takes a name. They share a window, so this is no collective."""
        column = copy(self)
        column._name, column.type = (name,), arrow_type
        return column

    def take(self, indexes: np.ndarray) -> pa.ChunkedArray:
        return collected(self.stream(indexes), self.type)

    def stream(self, indexes: np.ndarray, pieces: list[slice] | None = None) -> Iterator[pa.Array]:
        """The values at global indexes, a piece at a time. An index of no vertex gives a null."""
        pieces = pieces or cut(len(indexes), _ROW_BYTES, CHUNK)
        return parallel_stream(lambda span: self._take(indexes[span]), pieces)

    def _take(self, indexes: np.ndarray) -> pa.Array:
        """Other workers are asked once for each distinct index, since a few often fill a column."""
        first, stop = self._bounds[self._window.rank :][:2]
        if not len(indexes) or first <= indexes.min() <= indexes.max() < stop:
            return self._read(self._window.rank, indexes)
        index_type = LocalIndex if indexes.dtype == LocalIndex else GlobalIndex
        table, count = IndexTable(indexes.astype(index_type)), len(self._bounds) - 1
        ranks = np.searchsorted(self._bounds[1:], table.distinct, "right")
        ranks[table.distinct == absent_in(indexes)] = count
        order, starts = sort_by_key(ranks.astype(np.uint16), count + 1)
        parts = [
            self._read(rank, table.distinct.take(order[starts[rank] : starts[rank + 1]]))
            for rank in np.flatnonzero(np.diff(starts[: count + 1])).tolist()
        ]
        parts.append(pa.nulls(len(order) - starts[count], self.type))
        fetched_at = np.empty(len(order), LocalIndex)
        fetched_at[order] = np.arange(len(order), dtype=LocalIndex)
        return take(pa.concat_arrays(parts), fetched_at.take(table.codes))

    def _read(self, rank: int, indexes: np.ndarray) -> pa.Array:
        return self._window.read(
            rank, _rows_at, (indexes - self._bounds[rank]).astype(LocalIndex), *self._name
        )


def _rows_at(load: _Load, rows: np.ndarray, *name: str) -> pa.Array:
    values = load(*name)
    if getattr(values, "num_chunks", 1) > 1 and len(rows):  # only the chunks that are needed are joined
        values, rows = values[int(rows.min()) : int(rows.max()) + 1], rows - rows.min()
    return whole(pa.chunked_array(list(taken(values, rows)), values.type))


class IdDirectory(IdDictionary):
    """It has no `values`, since no worker has them all. Its indexes are global ones."""

    def __init__(self, own: IdDictionary) -> None:
        """The workers' ids must be of one type, and in order of rank."""
        group = communicator()
        sizes, firsts = zip(*group.all_gather((len(own), own[0] if len(own) else None)), strict=True)
        self._own, self._window = own, group.share(own)
        self._bounds = np.array([*accumulate(sizes, initial=tuning.get().first_index)], GlobalIndex)
        #: The workers that keep any ids, and the first id of each.
        self._keepers = np.flatnonzero(sizes).tolist()
        self._firsts = [firsts[rank] for rank in self._keepers]
        self._column = ShardedColumn(lambda: own.values, self._bounds, own.type)

    @property
    def own(self) -> IdDictionary:
        return self._own

    @property
    def bounds(self) -> GlobalIndexes:
        return self._bounds

    @property
    def kept(self) -> range:
        return range(*self._bounds[self._window.rank :][:2].tolist())

    def __len__(self) -> int:
        return int(self._bounds[-1] - self._bounds[0])

    def __getitem__(self, index: int) -> Any:
        if not self._bounds[0] <= index < self._bounds[-1]:
            raise IndexError(f"no vertex has the index {index}")
        rank = int(np.searchsorted(self._bounds[1:], index, "right"))
        return self._window.read(rank, IdDictionary.__getitem__, int(index - self._bounds[rank]))

    def stream(self, indexes: np.ndarray, pieces: list[slice] | None = None) -> Iterator[pa.Array]:
        return self._column.stream(indexes, pieces)

    def with_own(self, own: IdDictionary) -> "IdDirectory":
        return directory_of(own)

    def _keeper_of(self, key: Any) -> int:
        return self._keepers[max(0, bisect_right(self._firsts, key) - 1)]

    def _position_of(self, key: Any) -> int | None:
        if not self._keepers:
            return None
        place = self._window.read(rank := self._keeper_of(key), IdDictionary._position_of, key)
        return None if place is None else int(self._bounds[rank]) + place

    def _indexes_of(self, wanted: list[Any], role: str) -> GlobalIndexes:
        by_keeper = defaultdict(list)
        for id in wanted:
            key = None
            with suppress(ValueError):
                key = as_stored(id, self.type)
            if key is None or not self._keepers:
                self.index(id, role)  # It raises the error.
            by_keeper[self._keeper_of(key)].append(id)
        found = (
            self._bounds[rank] + self._window.read(rank, IdDictionary._indexes_of, by_keeper[rank], role)
            for rank in sorted(by_keeper)
        )
        return np.concatenate([np.empty(0, GlobalIndex), *found])


def directory_of(own: IdDictionary) -> IdDirectory:
    """A collective. If one worker's ids need offsets of 64 bits, all get them."""
    wide = _widest(communicator().all_gather(own.type))
    return IdDirectory(
        own if wide == own.type else IdDictionary(concatenated(pa.chunked_array([own.values]), wide))
    )


def _widest(types: list[pa.DataType]) -> pa.DataType:
    if pa.types.is_struct(types[0]):
        parts = zip(*types, strict=True)
        return pa.struct([fields[0].with_type(_widest([field.type for field in fields])) for fields in parts])
    return next((given for given in types if given in (pa.large_string(), pa.large_binary())), types[0])
