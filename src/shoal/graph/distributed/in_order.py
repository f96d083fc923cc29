"""Messages that must arrive in order of sender, whichever workers own the senders.

They travel with their senders, in pieces that each lie in one *window* of ids. A receiver takes the windows
in turn, sorts each, and posts its messages as if they had been sent there. A broadcast goes once to each
worker that mirrors its sender, and is copied there along the edges into that worker's vertices, as in GPS.
"""

import heapq
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.distributed.local_partition import Mirrors
from shoal.graph.distributed.placement import Placement
from shoal.graph.primitives.send_buffer import MessageBatch, SendBuffer, post
from shoal.graph.primitives.shuffle import by_rank
from shoal.graph.storage.layout import Ranges
from shoal.jit.indexes import END_OF_SENDER, EVERY_NEIGHBOR
from shoal.jit.kernel import template
from shoal.jit.mode import Mode
from shoal.jit.slots import SlotFamily
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import concatenate, evicting


class SentMessages(NamedTuple):
    window: int
    #: By index, and in order.
    senders: np.ndarray
    targets: np.ndarray
    messages: Any


def address_messages(
    numbers: np.ndarray, batch: MessageBatch, placement: Placement, mirrors: Mirrors | None, windows: Ranges
) -> Iterator[tuple[int, SentMessages]]:
    """Address what some vertices sent. The messages of each end with a mark."""
    targets = batch.targets[: batch.starts[1]]
    sender_at = np.cumsum(targets == END_OF_SENDER)
    direct = np.flatnonzero(targets < EVERY_NEIGHBOR)
    chosen = {rank: direct[places] for rank, places in by_rank(placement.owner.take(targets[direct]))}
    if mirrors and len(broadcasts := np.flatnonzero(targets == EVERY_NEIGHBOR)):
        for rank in range(communicator().size):
            mirrored = broadcasts[mirrors.places(rank, numbers[sender_at[broadcasts]])]
            chosen[rank] = np.union1d(chosen[rank], mirrored) if rank in chosen else mirrored
    for rank, places in chosen.items():
        senders = placement.layout.index_of[numbers[sender_at[places]]]
        cuts = [0, *np.searchsorted(senders, windows.bounds[1:-1]).tolist(), len(senders)]
        for window, (start, stop) in enumerate(pairwise(cuts)):
            if start < stop:
                some = places[start:stop]
                yield (
                    rank,
                    SentMessages(window, senders[start:stop], targets[some], batch.messages.export(some)),
                )


def replay(
    streams: list[Iterator[SentMessages]],
    outgoing: SendBuffer,
    family: SlotFamily,
    number_of: np.ndarray,
    edges: Any,
    mode: Mode,
) -> Iterator[None]:
    """Post what arrived to `outgoing`, pausing after each window."""
    window = attrgetter("window")
    for _, group in evicting(groupby(heapq.merge(*streams, key=window), window)):
        parts = list(group)
        senders = concatenate([part.senders for part in parts], np.uint32)
        targets = concatenate([part.targets for part in parts], np.uint32)
        messages, done = family.new(len(senders)), 0
        for part in parts:
            messages.store(slice(done, done + len(part.senders)), part.messages)
            done += len(part.senders)
        order = np.argsort(senders, kind="stable")
        mode.call(_replay, outgoing.frame, order, number_of.take(senders), targets, messages, edges)
        yield


@template
def _replay(
    outgoing: Any, order: np.ndarray, senders: np.ndarray, targets: np.ndarray, messages: Any, edges: Any
) -> None:
    for place in order:
        message = messages[place]
        if targets[place] != EVERY_NEIGHBOR:
            post(outgoing, targets[place], message)
            continue
        for position in range(edges.offsets[senders[place]], edges.offsets[senders[place] + 1]):
            post(outgoing, edges.neighbors[position], message)
