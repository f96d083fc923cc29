"""Carries one superstep's messages to the next.

A task appends what it sends to its thread's log, which is then sorted by partition into a parcel. One
thread delivers to a partition at a time, taking parcels in task order, so there are no atomics and
results repeat exactly. Under a built-in combiner, `send_to_neighbors` in a large frontier only posts
a notice, which is pushed if there are few and pulled by the neighbours if there are many.

If messages are not combined, or the inboxes are on disk, the parcels wait for the barrier, on disk if they
must. Each partition is then brought into memory once, and takes its share of every parcel.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.engine.pregel import message_kernels
from shoal.graph.primitives.outbox import deliver
from shoal.graph.primitives.send_buffer import MessageBatch
from shoal.jit.mode import Mode
from shoal.jit.slots import SlotFamily, Slots
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import cut, evicting, fill, padded, reading_ahead

#: Takes an inbox, the frontier's flags, and a share.
Delivery = Callable[[Any, Any, np.ndarray, Slots, int, int], None]


class Inbox:
    """Vertex v has `counts[v]` messages: in slot v if combined, else in the slots before `ends[v]`."""

    def __init__(self, vertex_count: int, family: SlotFamily, combines: bool, mode: Mode) -> None:
        self.counts = memory.state(vertex_count, np.uint8 if combines else np.int64)
        self.ends = memory.state(0 if combines else vertex_count, np.int64)
        messages = family.new(vertex_count if combines else 0)
        self.frame = mode.frame({"messages": messages, "counts": self.counts, "ends": self.ends})

    def grow(self, vertex_count: int, combines: bool) -> None:
        self.counts = self.frame.counts = padded(self.counts, vertex_count)
        if combines:
            self.frame.messages = self.frame.messages.grown(vertex_count)
        else:
            self.ends = self.frame.ends = padded(self.ends, vertex_count)


class BroadcastValues(NamedTuple):
    """What each vertex has broadcast, and whether it has."""

    messages: Slots
    posted: np.ndarray

    @classmethod
    def of(cls, family: SlotFamily, count: int) -> "BroadcastValues":
        return cls(family.new(count, memory.table), memory.zeros(count, np.uint8, is_table=True))


class MessageStore:
    def __init__(
        self, vertex_count: int, notices: BroadcastValues, combine: Delivery | None, awake: Any, mode: Mode
    ) -> None:
        """Without `combine`, messages are counted, then lined up at the barrier."""
        self._family = family = notices.messages.family
        self._awake, self._mode = awake, mode
        self._combine = combine
        self._held: list[MessageBatch] = []
        self.posted = notices.posted
        self.notices = mode.frame(notices._asdict())
        self._spare, self.incoming = (
            Inbox(vertex_count, family, combine is not None, mode) for _ in range(2)
        )
        self.opened = self._spare

    @property
    def can_pull(self) -> bool:
        return memory.fit(self.posted, *self.notices.messages.arrays())

    @property
    def takes_waves(self) -> bool:
        """Whether delivering part of a superstep's messages frees their memory, and at little cost."""
        return self._combine is not None and memory.fit(
            self.incoming.counts, *self.incoming.frame.messages.arrays()
        )

    def deliver(self, parcels: list[MessageBatch]) -> None:
        self._for_each_run(self._combine or partial(self._mode.call, message_kernels.count), parcels)
        if not self._combine:
            self._held += parcels

    def grow(self, vertex_count: int) -> None:
        """Make room for more vertices. No notice may be posted from here on."""
        for inbox in (self._spare, self.incoming):
            inbox.grow(vertex_count, self._combine is not None)

    def drop(self, targets: np.ndarray) -> int:
        """Forget what was delivered to these vertices, and say how many messages that was."""
        count = int(self.incoming.counts[targets].sum())
        self.incoming.counts[targets] = 0
        return count

    def pull(
        self, edges: Any, blocks: list[slice], all_posted: bool, until: Callable[[], bool] = bool
    ) -> int:
        """Returns how many of the blocks were done."""
        shared = (self.incoming.frame, self._awake, self.notices, edges)

        def pull(rows: slice) -> None:
            self._mode.call(message_kernels.pull, *shared, rows.start, rows.stop, all_posted)

        def block(rows: slice) -> list[np.ndarray]:
            return [np.asarray(edges.neighbors[edges.offsets[rows.start] : edges.offsets[rows.stop]])]

        with memory.pin(self.posted, *self.notices.messages.arrays()):
            return len(self._mode.map(reading_ahead(pull, blocks, block), blocks, until))

    def take_down_notices(self) -> None:
        fill(self.posted, lambda _: 0)

    def open(self, frontier: Sequence[np.ndarray]) -> None:
        """Make what was delivered readable. The tasks of `frontier` include every receiver."""
        self._line_up(frontier)
        self.opened = self.incoming
        # A lone task has read all its messages before any are delivered, so one inbox serves both.
        if len(frontier) != 1:
            self.incoming, self._spare = self._spare, self.incoming

    def snapshot(self) -> Any:
        """No notice may be waiting."""
        inbox = self.incoming
        self._line_up(np.arange(it.start, it.stop) for it in cut(len(inbox.counts)))
        messages = inbox.frame.messages
        return inbox.counts, inbox.ends, messages.capacity, messages.snapshot()

    def letters(self, receivers: np.ndarray) -> tuple[np.ndarray, Any]:
        """The target of each message that waits, and the messages in order. No notice may be waiting."""
        inbox = self.incoming
        self._line_up(receivers[it] for it in cut(len(receivers)))
        counts = inbox.counts[receivers].astype(np.int64)
        places = targets = np.repeat(receivers, counts)
        if not self._combine:
            places = np.repeat(inbox.ends[receivers] - np.cumsum(counts), counts) + np.arange(len(targets))
        return targets, inbox.frame.messages.export(places)

    def restore(self, snapshot: Any) -> None:
        (counts, ends, capacity, messages), inbox = snapshot, self.incoming
        fill(inbox.counts, counts.__getitem__)
        fill(inbox.ends, ends.__getitem__)
        if not self._combine:
            inbox.frame.messages = self._family.new(capacity)
        inbox.frame.messages.restore(messages)

    def _line_up(self, receivers: Iterable[np.ndarray]) -> None:
        """Give the messages that were only counted their places in the inbox."""
        if not self._held:
            return
        inbox, total = self.incoming, 0
        for numbers in evicting(receivers):
            counts = inbox.counts[numbers]
            inbox.ends[numbers] = total + np.cumsum(counts) - counts
            total += int(counts.sum())
        self._spare.frame.messages = inbox.frame.messages = self._family.new(0)
        inbox.frame.messages = self._family.new(total)
        self._for_each_run(partial(self._mode.call, message_kernels.line_up), self._held)
        self._held = []

    def _for_each_run(self, receive: Delivery, parcels: list[MessageBatch]) -> None:
        deliver(parcels, self._mode, partial(receive, self.incoming.frame, self._awake))
