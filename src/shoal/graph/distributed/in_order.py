"""Messages that must arrive in order of sender, whichever workers own the senders.

They travel with their senders, in pieces that each lie in one *window* of ids. A receiver takes the windows
in turn, sorts each, and posts its messages as if they had been sent there. A broadcast goes once to each
worker that mirrors its sender, and is copied there along the edges into that worker's vertices, as in GPS.
"""

import heapq
from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.distributed.local_partition import LocalPartition
from shoal.graph.distributed.sharded_slots import joined
from shoal.graph.engine.runner import integers_in
from shoal.graph.engine.thread_context import ThreadContext
from shoal.graph.primitives.send_buffer import SendBuffer, post
from shoal.graph.primitives.shuffle import by_rank
from shoal.jit.indexes import END_OF_SENDER, EVERY_NEIGHBOR, GlobalIndex, LocalIndex
from shoal.jit.kernel import template
from shoal.jit.mode import Mode
from shoal.jit.slots import SlotFamily, Slots
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import concatenate, evicting


class SentMessages(NamedTuple):
    window: int
    #: The rank of the worker that sent them.
    origin: int
    #: Global indexes less the window's first, in order.
    senders: np.ndarray
    is_broadcast: np.ndarray
    #: A global index or, for a broadcast, the place of its sender among the receiver's ghosts of `origin`.
    targets: np.ndarray
    messages: Any


class TaskMessages(NamedTuple):
    """What the vertices of one task sent, in order."""

    #: By number, for each message.
    senders: np.ndarray
    #: Where the messages that are no broadcasts stand, and their receivers' numbers and global indexes.
    #: `Vertex.send` gives only the index.
    direct: np.ndarray
    numbers: np.ndarray
    indexes: np.ndarray
    broadcasts: np.ndarray
    messages: Slots

    @classmethod
    def taken(cls, context: ThreadContext, numbers: np.ndarray, global_of: np.ndarray) -> "TaskMessages":
        """They are valid until the thread next sends. The messages of each of `numbers` end with a mark."""
        batch, addresses = context.buffers["outgoing"].take(), context.buffers["addresses"].take()
        targets = batch.targets[: batch.starts[1]]
        direct = np.flatnonzero(targets < EVERY_NEIGHBOR)
        indexes = global_of.take(receivers := targets[direct])
        indexes[np.searchsorted(direct, addresses.targets[: addresses.starts[1]])] = integers_in(addresses)
        senders = numbers.take(np.cumsum(targets == END_OF_SENDER), mode="clip")
        return cls(
            senders, direct, receivers, indexes, np.flatnonzero(targets == EVERY_NEIGHBOR), batch.messages
        )

    def copied(self) -> "TaskMessages":
        """Without the marks."""
        places = np.union1d(self.direct, self.broadcasts)
        messages = self.messages.family.holding(self.messages.export(places), len(places))
        direct, broadcasts = (np.searchsorted(places, some) for some in (self.direct, self.broadcasts))
        return self._replace(
            senders=self.senders[places], direct=direct, broadcasts=broadcasts, messages=messages
        )


def address_messages(
    sent: TaskMessages, owners: np.ndarray, local: LocalPartition
) -> Iterator[tuple[int, SentMessages]]:
    """`owners` are those of `sent.indexes`."""
    group, windows, index_type = communicator(), local.placement.windows, local.placement.index_type
    direct, broadcasters = dict(by_rank(owners)), sent.senders[sent.broadcasts]
    for rank in range(group.size):
        chosen = direct.get(rank, sent.direct[:0])
        places, targets = sent.direct[chosen], sent.indexes[chosen].astype(index_type)
        is_broadcast = np.zeros(len(places), np.bool_)
        if len(broadcasters):
            mirrored, rows = (
                (slice(None), broadcasters) if rank == group.rank else local.mirrors.find(rank, broadcasters)
            )
            places = np.append(places, sent.broadcasts[mirrored])
            order = np.argsort(places, kind="stable")
            places, targets, is_broadcast = (
                places[order],
                np.append(targets, rows)[order],
                order >= len(chosen),
            )
        senders = local.store.global_of[sent.senders[places]]
        cuts = np.append(np.searchsorted(senders, windows), len(senders))
        for window in np.flatnonzero(np.diff(cuts)).tolist():
            some = slice(cuts[window], cuts[window + 1])
            within = (senders[some] - windows[window]).astype(LocalIndex)
            messages = sent.messages.export(places[some])
            yield rank, SentMessages(window, group.rank, within, is_broadcast[some], targets[some], messages)


def address_through_keepers(
    tasks: list[TaskMessages], local: LocalPartition
) -> Iterator[Iterator[tuple[int, SentMessages]]]:
    """A collective, for a placement in which only the keeper of an id knows its owner."""
    owners = local.placement.owners(concatenate([sent.indexes for sent in tasks], GlobalIndex))
    cuts = pairwise(accumulate((len(sent.indexes) for sent in tasks), initial=0))
    return (address_messages(sent, owners[slice(*cut)], local) for sent, cut in zip(tasks, cuts, strict=True))


def replay(
    streams: list[Iterator[SentMessages]],
    outgoing: SendBuffer,
    family: SlotFamily,
    local: LocalPartition,
    edges: Any,
    mode: Mode,
) -> Iterator[None]:
    """Post what arrived to `outgoing`, pausing after each window. Broadcasts go along `edges`."""

    def numbers_in(part: SentMessages) -> np.ndarray:
        first = 0 if part.origin == communicator().rank else local.mirrors.ghosts[part.origin].start
        numbers, is_direct = part.targets.astype(LocalIndex) + LocalIndex(first), ~part.is_broadcast
        numbers[is_direct] = local.placement.numbers_of(part.targets[is_direct])
        return numbers

    window = attrgetter("window")
    for _, group in evicting(groupby(heapq.merge(*streams, key=window), window)):
        parts = list(group)
        senders, messages = joined(family, [(part.senders, part.messages) for part in parts])
        is_broadcast = concatenate([part.is_broadcast for part in parts], np.bool_)
        numbers = concatenate(list(map(numbers_in, parts)), LocalIndex)
        order = np.argsort(senders, kind="stable")
        mode.call(_replay, outgoing.frame, order, is_broadcast, numbers, messages, edges)
        yield


@template
def _replay(
    outgoing: Any, order: np.ndarray, is_broadcast: np.ndarray, numbers: np.ndarray, messages: Any, edges: Any
) -> None:
    """`numbers` has the sender of each broadcast, and the receiver of each other message."""
    for place in order:
        message, number = messages[place], numbers[place]
        if not is_broadcast[place]:
            post(outgoing, number, message)
            continue
        for position in range(edges.offsets[number], edges.offsets[number + 1]):
            post(outgoing, edges.neighbors[position], message)
