"""The ids of a sharded graph. Each worker keeps a range of them, and asks the others for the rest.

Only making these is a collective. Reading goes through a window, so an error message or a result that is
read later can name any vertex.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import take, whole
from shoal.formats.arrow.long_columns import collected, taken
from shoal.graph.ids.dictionary import CHUNK, IdDictionary, absent_in, as_stored
from shoal.graph.tuning import tuning
from shoal.jit.counting_sort import sort_by_key
from shoal.jit.indexes import GlobalIndex, GlobalIndexes, LocalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import cut
from shoal.runtime.threads import parallel_stream

_Load = Callable[[], pa.Array | pa.ChunkedArray]
#: A guess, for cutting requests into pieces.
_ROW_BYTES = 32


class ShardedColumn:
    """A value for each vertex, held by the worker that keeps its id. `load` gives this worker's."""

    def __init__(self, load: _Load, bounds: GlobalIndexes, arrow_type: pa.DataType) -> None:
        self._window, self._bounds, self.type = communicator().share(load), bounds, arrow_type

    def take(self, indexes: np.ndarray) -> pa.ChunkedArray:
        return collected(self.stream(indexes), self.type)

    def stream(self, indexes: np.ndarray, pieces: list[slice] | None = None) -> Iterator[pa.Array]:
        """The values at global indexes, a piece at a time. An index of no vertex gives a null."""
        pieces = pieces or cut(len(indexes), _ROW_BYTES, CHUNK)
        return parallel_stream(lambda span: self._take(indexes[span]), pieces)

    def _take(self, indexes: np.ndarray) -> pa.Array:
        count, is_present = len(self._bounds) - 1, indexes != absent_in(indexes)
        ranks = np.where(is_present, np.searchsorted(self._bounds[1:], indexes, "right"), count)
        order, starts = sort_by_key(ranks.astype(np.uint16), count + 1)
        parts = [pa.nulls(0, self.type)]
        for rank in np.flatnonzero(np.diff(starts[: count + 1])).tolist():
            rows = indexes.take(order[starts[rank] : starts[rank + 1]]) - self._bounds[rank]
            parts.append(self._window.read(rank, _rows_at, rows.astype(LocalIndex)))
        places = np.empty(len(order), np.int64)
        places[order] = np.arange(len(order))
        return take(pa.concat_arrays(parts), places, is_present)


def _rows_at(load: _Load, rows: np.ndarray) -> pa.Array:
    return whole(pa.chunked_array(list(taken(load(), rows))))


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
