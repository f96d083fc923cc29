"""The ids of a sharded graph that grows.

The owner of an added vertex holds its id. Its index is held by the worker that the id hashes to, since new
ids often lie beyond all old ones, and so in one keeper's range.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers, take, to_numbers, whole
from shoal.graph.distributed.mutation.collectives import ask
from shoal.graph.distributed.mutation.placement import Growing, GrowingPlacement
from shoal.graph.distributed.placement import send_to
from shoal.graph.engine.pregel.topology import UNKNOWN, rows_of
from shoal.graph.ids.dictionary import CHUNK, IdDictionary
from shoal.graph.ids.directory import ShardedColumn
from shoal.graph.partition.methods import parts_by_hash
from shoal.jit.indexes import NO_GLOBAL_INDEX, GlobalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import cut

#: Each worker's added ids take a range of this length in one column, so that they can grow in place.
_STRIDE = 1 << 32


class GrowingIds(IdDictionary):
    """By global index, so not always sorted. Making it is a collective."""

    def __init__(self, old: IdDictionary, placement: GrowingPlacement) -> None:
        group = communicator()
        self._old, self._placement = old, placement
        self.are_integers = pa.types.is_integer(old.type)
        dtype = to_numbers(old.own.values).dtype if self.are_integers else np.int64
        #: Those of `placement.added`.
        self.added = added = Growing(np.empty(0, dtype))
        bounds = np.arange(group.size + 1) * _STRIDE
        self._column = ShardedColumn(lambda: from_numbers(added.values), bounds, old.type)
        self._index_of: dict[int, int] = {}
        found = group.all_gather(old.own[0] if self.are_integers and len(old.own) else None)
        firsts = [(rank, first) for rank, first in enumerate(found) if first is not None]
        # No plain integer reaches the ranges that begin past 2^63.
        later = [(rank, first) for rank, first in firsts[1:] if first < 2**63]
        self._keepers = np.array([rank for rank, _ in firsts[:1] + later], np.uint16)
        self._splitters = np.array([first for _, first in later], np.int64)

    @property
    def own(self) -> IdDictionary:
        return self._old.own

    def __len__(self) -> int:
        return self._placement.index_count - int(self._old.bounds[0])

    def __getitem__(self, index: int) -> Any:
        if index < self._placement.first_added:
            return self._old[index]
        return self._added_at(np.array([index]))[0].as_py()

    def stream(self, indexes: np.ndarray, pieces: list[slice] | None = None) -> Iterator[pa.Array]:
        if len(self) == len(self._old):
            return self._old.stream(indexes, pieces)
        return (self._at(indexes[span]) for span in pieces or cut(len(indexes), most_rows=CHUNK))

    def _at(self, indexes: np.ndarray) -> pa.Array:
        is_added = (indexes >= self._placement.first_added) & (indexes != NO_GLOBAL_INDEX)
        parts = [whole(self._old.take(indexes[~is_added])), self._added_at(indexes[is_added])]
        return take(pa.concat_arrays(parts), np.argsort(np.argsort(is_added, kind="stable")))

    def _added_at(self, indexes: np.ndarray) -> pa.Array:
        rows, owners = self._placement.dealt(indexes)
        return whole(self._column.take(owners * _STRIDE + rows))

    def find(self, ids: np.ndarray) -> np.ndarray:
        """A collective. The global index of each plain integer, or UNKNOWN."""
        if not self.are_integers:
            return np.full(len(ids), UNKNOWN, GlobalIndex)
        distinct, places = np.unique(ids, return_inverse=True)
        keepers = self._keepers[np.searchsorted(self._splitters, distinct, "right")]
        indexes = ask(keepers, distinct, self._find_old)
        if len(self) > len(self._old):
            rest = distinct[is_new := indexes == UNKNOWN]
            indexes[is_new] = ask(_hashed(rest), rest, self._find_added)
        return indexes[places]

    def _find_old(self, ids: np.ndarray) -> np.ndarray:
        rows = rows_of(ids, self._old.own)
        return np.where(rows == UNKNOWN, UNKNOWN, self._old.kept.start + rows)

    def _find_added(self, ids: np.ndarray) -> np.ndarray:
        return np.array([self._index_of.get(id, UNKNOWN) for id in ids.tolist()], GlobalIndex)

    def record(self, ids: np.ndarray, indexes: np.ndarray) -> None:
        """A collective, after `placement.add_vertices`. Each new vertex is given by one worker or more."""
        placement, known = self._placement, len(self.added.values)

        def pairs(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return ids[places], indexes[places]

        for some, found in send_to(_hashed(ids), pairs):
            self._index_of.update(zip(some.tolist(), found.tolist(), strict=True))
        own = np.empty(len(placement.added.values) - known, np.int64)
        for some, found in send_to(placement.dealt(indexes)[1].astype(np.uint16), pairs):
            own[placement.dealt(found)[0] - known] = some
        self.added.extend(own)


def _hashed(ids: np.ndarray) -> np.ndarray:
    return parts_by_hash(ids, 0, communicator().size)
