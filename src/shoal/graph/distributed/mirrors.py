"""The vertices that workers share. A worker's *ghost* is a *mirror* of a vertex that another worker owns.

As in D-Galois, each pair of workers agrees once on the order of the vertices that they share. It is the order
of the owner's numbers, so hubs stay together. A value then travels with its place in that order or, if all
are sent, with nothing, and lands in a slice of the ghosts.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from shoal.graph.distributed.placement import Payload, Placement
from shoal.graph.primitives.shuffle import by_rank
from shoal.graph.tuning import tuning
from shoal.jit.indexes import LocalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import concatenate, cut, evicting, pieces, searchsorted

#: Some places in the order that two workers have agreed on, and what is sent for them.
Update = tuple[np.ndarray | slice, Any]

#: Looking a vertex up in a list costs about as much as testing so many flags.
_FLAGS_PER_SEARCH = 16
#: An update for so many vertices stays in cache while it is copied on its way, and needs no new pages.
_MOST_UPDATED = 1 << 17


def _updates_of(shared: np.ndarray) -> Iterator[slice]:
    return evicting(cut(len(shared), most_rows=_MOST_UPDATED))


class Mirrors:
    def __init__(self, own_count: int, ghost_counts: list[int], shared: list[np.ndarray]) -> None:
        self._own_count, self._rank = own_count, communicator().rank
        self._bounds = np.array([*accumulate(ghost_counts, initial=own_count)])
        #: For each worker, the numbers of the ghosts here that it owns.
        self.ghosts = [slice(start, stop) for start, stop in pairwise(self._bounds.tolist())]
        #: For each worker, the numbers of the own vertices that it mirrors, in order.
        self.shared = shared

    @classmethod
    def agree(cls, placement: Placement, ghosts: np.ndarray) -> "Mirrors":
        """A collective, given the group numbers of this worker's ghosts, in order."""
        bounds = placement.group_bounds.astype(ghosts.dtype)
        cuts = searchsorted(ghosts, bounds)
        asked = communicator().all_to_all(
            (rank, (ghosts[start:stop][span] - bounds[rank]).astype(LocalIndex, copy=False))
            for rank, (start, stop) in enumerate(pairwise(cuts.tolist()))
            for span in pieces(stop - start)
        )
        shared = [concatenate(list(stream), LocalIndex) for stream in asked]
        return cls(len(placement.own), np.diff(cuts).tolist(), shared)

    @property
    def local_count(self) -> int:
        return int(self._bounds[-1])

    def owners(self, numbers: np.ndarray) -> np.ndarray:
        ranks = np.searchsorted(self._bounds, numbers, "right") - 1
        return np.where(ranks < 0, self._rank, ranks).astype(np.uint16)

    def find(self, rank: int, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where among some own vertices are those that a worker mirrors, and their places in its order."""
        shared = self.shared[rank]
        places = np.searchsorted(shared, numbers.astype(LocalIndex, copy=False))
        found = np.flatnonzero(shared.take(places, mode="clip") == numbers if len(shared) else [])
        return found, places.take(found).astype(LocalIndex)

    def send(self, numbers: np.ndarray, payload: Payload) -> Iterator[tuple[np.ndarray, Any]]:
        """A collective. Send a payload for some own vertices to their mirrors. It arrives for ghosts."""
        return self.arrivals(communicator().all_to_all(self.updates(numbers, payload)))

    def send_all(self, payload: Payload) -> Iterator[tuple[slice, Any]]:
        """As `send`, for all own vertices."""
        return self.arrivals(communicator().all_to_all(self.updates(None, payload)))

    def updates(self, numbers: np.ndarray | None, payload: Payload) -> Iterator[tuple[int, Update]]:
        """What `send` gives to `all_to_all`, or `send_all` for None."""
        if numbers is None:
            yield from self._part_of_all(payload, 0, 1)
            return
        for rank, places in self._places(numbers):
            if len(places):
                yield rank, (places, payload(self.shared[rank].take(places)))

    def rounds_of_all(self, payload: Payload) -> list[Iterator[tuple[int, Update]]]:
        """The `updates` of all own vertices, for several collectives, so that few are under way at once."""
        settings = tuning.get()
        count = min(1 + sum(map(len, self.shared)) // settings.block_size, settings.max_partitions)
        return [self._part_of_all(payload, part, count) for part in range(count)]

    def _part_of_all(self, payload: Payload, part: int, count: int) -> Iterator[tuple[int, Update]]:
        for rank, shared in enumerate(self.shared):
            first, stop = len(shared) * part // count, len(shared) * (part + 1) // count
            for span in _updates_of(shared[first:stop]):
                places = slice(first + span.start, first + span.stop)
                yield rank, (places, payload(shared[places]))

    def _places(self, numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        if _FLAGS_PER_SEARCH * len(numbers) < self._own_count:
            for span in pieces(len(numbers)):
                yield from ((rank, self.find(rank, numbers[span])[1]) for rank in range(len(self.shared)))
            return
        is_sent = memory.zeros(self._own_count, np.bool_, is_table=True)
        for span in pieces(len(numbers)):
            is_sent[numbers[span].astype(np.intp)] = True
        for rank, shared in enumerate(self.shared):
            for span in _updates_of(shared):
                yield rank, (span.start + np.flatnonzero(is_sent.take(shared[span]))).astype(LocalIndex)

    def arrivals(self, streams: list[Iterator[Update]]) -> Iterator[tuple[Any, Any]]:
        """The `updates` of all workers, each with the numbers of its ghosts."""
        for ghosts, stream in zip(self.ghosts, streams, strict=True):
            for places, carried in evicting(stream):
                if isinstance(places, slice):
                    yield slice(ghosts.start + places.start, ghosts.start + places.stop), carried
                else:
                    yield places + LocalIndex(ghosts.start), carried

    def to_owners(self, numbers: np.ndarray, payload: Payload) -> Iterator[tuple[np.ndarray, Any]]:
        """A collective. Send a payload for each local vertex to its owner. It arrives in order of rank."""

        def sent() -> Iterator[tuple[int, tuple[np.ndarray, Any]]]:
            for span in pieces(len(numbers)):
                for rank, chosen in by_rank(self.owners(numbers[span])):
                    some, first = numbers[span].take(chosen), 0 if rank == self._rank else self._bounds[rank]
                    yield rank, ((some - first).astype(LocalIndex), payload(some))

        streams = communicator().all_to_all(sent())
        return (
            (places if rank == self._rank else self.shared[rank].take(places), carried)
            for rank, stream in enumerate(streams)
            for places, carried in evicting(stream)
        )
