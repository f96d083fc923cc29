"""Ghosts: the vertices of other workers that this worker's rows lead to.

A ghost has a local number, after those of the owned vertices, and no value. Each pair of workers agrees once
on the order of the vertices that they share, so values then travel without their indexes.
"""

from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np

from shoal.jit.indexes import GlobalIndexes, LocalIndex
from shoal.jit.slots import SlotFamily, Slots
from shoal.runtime.group.communicator import Communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import evicting, fill, pieces, row_size, searchsorted, tabulate

#: A rank, with the places of some vertices among those that it owns, and a message for each.
Addressed = tuple[int, tuple[np.ndarray, Any]]


class Ghosts:
    """They are kept with the graph, and so outlast the call whose communicator made them."""

    def __init__(
        self, communicator: Communicator, indexes: GlobalIndexes, bounds: GlobalIndexes, number_of: np.ndarray
    ) -> None:
        """This is a collective. Worker r owns the global indexes from `bounds[r]` to `bounds[r + 1]`."""
        #: The global index of each ghost, in order.
        self.indexes = indexes
        #: Where each owner's ghosts start, and the last one's end.
        self.starts = searchsorted(indexes, bounds)
        #: The place of each ghost among its owner's vertices. It travels instead of the longer index.
        self.places = tabulate(len(indexes), LocalIndex, lambda span: _places(indexes[span], bounds))
        wanted = ((rank, self.places[start:stop]) for rank, (start, stop) in enumerate(pairwise(self.starts)))
        #: For each worker, the numbers here of the vertices that are its ghosts.
        self._exported = [take(number_of, next(stream)) for stream in communicator.all_to_all(wanted)]

    def __len__(self) -> int:
        return len(self.indexes)

    def extend(self, communicator: Communicator, values: np.ndarray) -> np.ndarray:
        """The values of the owned vertices, followed by those of the ghosts. This is a collective."""
        if communicator.is_alone:
            return values
        extended, done = memory.table((len(values) + len(self), *values.shape[1:]), values.dtype), len(values)
        fill(extended[:done], values.__getitem__)
        sent = (
            (rank, found[span])
            for rank, found in enumerate(take(values, numbers) for numbers in self._exported)
            for span in pieces(len(found), row_size(found))
        )
        for piece in evicting(chain(*communicator.all_to_all(sent))):
            extended[done : done + len(piece)] = piece
            done += len(piece)
        return extended


def _places(indexes: GlobalIndexes, bounds: GlobalIndexes) -> np.ndarray:
    return indexes - bounds.take(np.searchsorted(bounds[1:], indexes, "right"))


class GhostMessages:
    """One step's messages for ghosts, on their way to the owners."""

    def __init__(
        self, ghosts: Ghosts, first_number: int, family: SlotFamily, combine: Callable[..., None] | None
    ) -> None:
        """With a kernel to `combine` them, one message goes to each ghost, at the end of the step."""
        self._ghosts, self._first, self._combine, count = (
            ghosts,
            first_number,
            combine,
            len(ghosts) * bool(combine),
        )
        self._held, self._is_held = (
            family.new(count, memory.table),
            memory.zeros(count, np.bool_, is_table=True),
        )

    def add(self, targets: np.ndarray, messages: Slots, start: int, stop: int) -> Iterator[Addressed]:
        """Take part of a batch that is sorted by owner, and yield what cannot wait."""
        if self._combine:
            self._combine(self._held, self._is_held, self._first, targets, messages, start, stop)
        else:
            yield from self._addressed(targets[start:stop] - self._first, messages, np.arange(start, stop))

    def finish(self) -> Iterator[Addressed]:
        for span in pieces(len(self._is_held)):
            ghosts = span.start + np.flatnonzero(self._is_held[span])
            yield from self._addressed(ghosts, self._held, ghosts)

    def _addressed(self, ghosts: np.ndarray, messages: Slots, places: np.ndarray) -> Iterator[Addressed]:
        for rank, (start, stop) in enumerate(pairwise(np.searchsorted(ghosts, self._ghosts.starts))):
            if start < stop:
                yield (
                    rank,
                    (self._ghosts.places.take(ghosts[start:stop]), messages.export(places[start:stop])),
                )
