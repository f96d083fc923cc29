"""Moves a program's values to and from the workers that have ranges of their keys: indexes or positions."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from shoal.graph.distributed.placement import send_to
from shoal.jit.slots import SlotFamily, Slots
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import concatenate, evicting, pieces, searchsorted, tabulate

#: Some keys, and the exported value of each.
Keyed = tuple[np.ndarray, Any]


def joined(family: SlotFamily, parts: Sequence[Keyed]) -> tuple[np.ndarray, Slots]:
    """All their keys, and slots with their values."""
    keys = concatenate([keys for keys, _ in parts], np.int64)
    slots, done = family.new(len(keys), memory.buffer), 0
    for some, exported in evicting(parts):
        slots.store(slice(done, done := done + len(some)), exported)
    return keys, slots


def put_by_range(bounds: np.ndarray, keys: np.ndarray, slots: Slots) -> Slots:
    """A collective. Worker r gets a slot for each key from `bounds[r]` to `bounds[r + 1]`."""
    ranks = tabulate(len(keys), np.uint16, lambda span: np.searchsorted(bounds[1:], keys[span], "right"))

    def rows(places: np.ndarray) -> Keyed:
        rank = int(ranks[places[0]])
        dtype = np.uint32 if bounds[rank + 1] - bounds[rank] < 2**32 else np.int64
        return (keys.take(places) - bounds[rank]).astype(dtype), slots.export(places)

    arrived, rank = send_to(ranks, rows), communicator().rank
    found = slots.family.new(int(bounds[rank + 1] - bounds[rank]))
    for places, exported in evicting(arrived):
        found.store(places, exported)
    return found


def take_by_range(bounds: np.ndarray, slots: Slots, keys: np.ndarray) -> Iterator[tuple[slice, Any]]:
    """A collective, for what `put_by_range` gave. Yields spans of the sorted `keys`, with their values."""
    group = communicator()
    requests = [
        (rank, slice(start + span.start, start + span.stop))
        for rank, (start, stop) in enumerate(pairwise(searchsorted(keys, bounds).tolist()))
        for span in pieces(stop - start, slots.family.slot_bytes)
    ]
    asked = group.all_to_all((rank, keys[span] - bounds[rank]) for rank, span in requests)
    answers = group.all_to_all(
        (rank, slots.export(places)) for rank, stream in enumerate(asked) for places in evicting(stream)
    )
    return ((span, next(answers[rank])) for rank, span in evicting(requests))
