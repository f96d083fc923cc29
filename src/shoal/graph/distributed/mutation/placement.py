"""Which worker owns each vertex of a graph that grows, and the numbers that this worker has given out.

Added vertices are dealt to the workers in turn, in order of index, so any worker can compute their owners.
They and the new ghosts take the numbers that follow the old ghosts', in whatever order they appear.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from shoal.graph.distributed.ghosts import check_local_count
from shoal.graph.distributed.local_partition import LocalPartition
from shoal.graph.distributed.mirrors import Mirrors
from shoal.graph.distributed.placement import Payload, Placement, send_to
from shoal.graph.primitives.index_table import IndexTable
from shoal.graph.tuning import tuning
from shoal.jit.indexes import MAX_VERTICES, NO_INDEX, GlobalIndex, LocalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.lazy import cached_property
from shoal.runtime.memory.pieces import arange, concatenate, padded, tabulate


class Growing:
    """An array that is appended to. The one that it starts with is never written."""

    def __init__(self, values: np.ndarray) -> None:
        self._room = self.values = values

    def extend(self, more: np.ndarray) -> None:
        if not len(more):
            return
        start, stop = len(self.values), len(self.values) + len(more)
        if stop > len(self._room):
            self._room = padded(self.values, stop * 3 // 2)
        self._room[start:stop] = more
        self.values = self._room[:stop]


class GrowingPlacement(Placement):
    def __init__(self, local: LocalPartition) -> None:
        self._old, self._store, self._group = local.placement, local.store, communicator()
        self.parts, self.is_computed = replace(self._old.parts, is_in_order=False), self._old.is_computed
        self.windows, self.index_type = self._old.windows, self._old.index_type
        #: The global indexes of the first added vertex, and of the next.
        self.first_added = self.index_count = int(local.shard.ids.bounds[-1])
        #: By number.
        self.global_of = Growing(local.store.global_of)
        self.owner_of = Growing(
            tabulate(
                local.store.local_count,
                np.uint16,
                lambda span: local.mirrors.owners(np.arange(span.start, span.stop)),
            )
        )
        #: The numbers of the added vertices that this worker owns, in order of index.
        self.added = Growing(np.empty(0, LocalIndex))
        self._new_ghosts: dict[int, int] = {}

    @property
    def local_count(self) -> int:
        return len(self.global_of.values)

    def is_own(self, numbers: np.ndarray) -> np.ndarray:
        return self.owner_of.values[numbers] == self._group.rank

    def own_numbers(self) -> np.ndarray:
        return concatenate([arange(self._store.own_count, LocalIndex), self.added.values], LocalIndex)

    def dealt(self, indexes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For added vertices: the row of each among those of its owner, and that owner."""
        return np.divmod(indexes.astype(GlobalIndex) - self.first_added, self._group.size)

    def owners(self, indexes: np.ndarray) -> np.ndarray:
        is_old, ranks = indexes < self.first_added, np.empty(len(indexes), np.uint16)
        ranks[is_old], ranks[~is_old] = self._old.owners(indexes[is_old]), self.dealt(indexes[~is_old])[1]
        return ranks

    def numbers_of(self, indexes: np.ndarray) -> np.ndarray:
        is_old, numbers = indexes < self.first_added, np.empty(len(indexes), LocalIndex)
        numbers[is_old] = self._old.numbers_of(indexes[is_old])
        numbers[~is_old] = self.added.values[self.dealt(indexes[~is_old])[0]]
        return numbers

    def add_vertices(self, count: int) -> None:
        """Every worker calls it with the same count."""
        group, settings = self._group, tuning.get()
        first_own = self.first_added + len(self.added.values) * group.size + group.rank
        self.index_count += count
        own = np.arange(first_own, self.index_count, group.size)
        self.added.extend(self._new_numbers(own, np.full(len(own), group.rank)))
        if self.index_count > MAX_VERTICES:
            self.index_type = GlobalIndex
        step = max(settings.partition_size, (self.index_count - self.first_added) // settings.max_partitions)
        self.windows = np.append(self._old.windows, np.arange(self.first_added, self.index_count, step))

    def localise(self, indexes: np.ndarray) -> np.ndarray:
        """A collective. The numbers of any vertices. Those that have none become ghosts."""
        distinct, places = np.unique(indexes, return_inverse=True)
        owners, numbers = self.owners(distinct), np.empty(len(distinct), LocalIndex)
        is_own = owners == self._group.rank
        numbers[is_own] = self.numbers_of(distinct[is_own])
        numbers[~is_own] = self._ghost_numbers(distinct[~is_own], owners[~is_own])
        return numbers[places]

    @cached_property
    def _old_ghosts(self) -> IndexTable:
        return IndexTable(self._store.global_of[self._store.own_count :])

    def _ghost_numbers(self, indexes: np.ndarray, owners: np.ndarray) -> np.ndarray:
        codes = self._old_ghosts.find(indexes)
        numbers, is_later = codes + LocalIndex(self._store.own_count), codes == NO_INDEX
        numbers[is_later] = [self._new_ghosts.get(index, NO_INDEX) for index in indexes[is_later].tolist()]
        is_new = numbers == NO_INDEX
        numbers[is_new] = self._new_numbers(indexes[is_new], owners[is_new])
        self._new_ghosts.update(zip(indexes[is_new].tolist(), numbers[is_new].tolist(), strict=True))
        return numbers

    def _new_numbers(self, indexes: np.ndarray, owners: np.ndarray) -> np.ndarray:
        first = self.local_count
        check_local_count(first + len(indexes))
        self.global_of.extend(indexes)
        self.owner_of.extend(owners)
        return np.arange(first, self.local_count, dtype=LocalIndex)


class GrowingMirrors(Mirrors):
    """Owners are not told of new ghosts. So nothing goes to mirrors, and ghosts send by global index."""

    def __init__(self, old: Mirrors, placement: GrowingPlacement) -> None:
        self.ghosts, self._placement = old.ghosts, placement

    def owners(self, numbers: np.ndarray) -> np.ndarray:
        return self._placement.owner_of.values[numbers]

    def to_owners(self, numbers: np.ndarray, payload: Payload) -> Iterator[tuple[np.ndarray, Any]]:
        placement = self._placement

        def rows(places: np.ndarray) -> tuple[np.ndarray, Any]:
            some = numbers.take(places)
            return placement.global_of.values[some].astype(placement.index_type), payload(some)

        arrived = send_to(self.owners(numbers), rows)
        return ((placement.numbers_of(indexes), carried) for indexes, carried in arrived)
