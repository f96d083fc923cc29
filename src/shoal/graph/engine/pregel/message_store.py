"""Carries one superstep's messages to the next.

A task appends what it sends to its thread's send buffer, which is then sorted into a batch. One
thread delivers to a partition at a time, taking batches in task order, so there are no atomics and
results repeat exactly. Under a built-in combiner or none, `send_to_neighbors` in a large frontier only
posts a broadcast, which is pushed if there are few and pulled by the neighbours if there are many.

If messages are not combined, or the inboxes are on disk, the batches wait for the barrier, on disk if they
must. Each partition is then brought into memory once, and takes its share of every batch.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from shoal.graph.engine.pregel import message_kernels
from shoal.graph.engine.pregel.broadcasts import Broadcasts, count_pulled, line_up_pulled
from shoal.graph.primitives.outbox import deliver
from shoal.graph.primitives.send_buffer import MessageBatch
from shoal.jit.mode import Mode
from shoal.jit.slots import SlotFamily, Slots
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import (
    cut,
    evicting,
    fill,
    padded,
    positions_where,
    prefix_sum,
    reading_ahead,
    tabulate,
)

#: Takes an inbox, the frontier's flags, and a span of a batch.
Receiver = Callable[[Any, Any, np.ndarray, Slots, int, int], None]


class Inbox:
    """Vertex v has `counts[v]` messages: in slot v if combined, else in the slots before `ends[v]`."""

    def __init__(self, vertex_count: int, family: SlotFamily, combines: bool, mode: Mode) -> None:
        self.counts = memory.state(vertex_count, np.uint8 if combines else np.int64)
        self.ends = memory.state(0 if combines else vertex_count, np.int64)
        messages = family.new(vertex_count if combines else 0, memory.unset_state)
        self.frame = mode.frame({"messages": messages, "counts": self.counts, "ends": self.ends})

    def grow(self, vertex_count: int, combines: bool) -> None:
        self.counts = self.frame.counts = padded(self.counts, vertex_count)
        if combines:
            self.frame.messages = self.frame.messages.grown(vertex_count)
        else:
            self.ends = self.frame.ends = padded(self.ends, vertex_count)


class MessageStore:
    def __init__(
        self, vertex_count: int, broadcasts: Broadcasts, combine: Receiver | None, awake: Any, mode: Mode
    ) -> None:
        """Without `combine`, messages are counted, then lined up at the barrier."""
        self._family = family = broadcasts.messages.family
        self._awake, self._mode = awake, mode
        self._combine = combine
        self._waiting: list[MessageBatch] = []
        self.broadcasts = broadcasts
        self._spare, self.incoming = (
            Inbox(vertex_count, family, combine is not None, mode) for _ in range(2)
        )
        self.opened = self._spare

    @property
    def can_pull(self) -> bool:
        return memory.fit(*self.broadcasts.arrays())

    @property
    def can_flush(self) -> bool:
        """Whether delivering part of a superstep's messages frees their memory, and at little cost."""
        return self._combine is not None and memory.fit(
            self.incoming.counts, *self.incoming.frame.messages.arrays()
        )

    def deliver(self, batches: list[MessageBatch]) -> None:
        self._for_each_run(self._combine or partial(self._mode.call, message_kernels.count), batches)
        if not self._combine:
            self._waiting += batches

    def grow(self, vertex_count: int) -> None:
        """Make room for more vertices. No broadcast may be posted from here on."""
        for inbox in (self._spare, self.incoming):
            inbox.grow(vertex_count, self._combine is not None)

    def drop(self, targets: np.ndarray) -> int:
        """Forget what was delivered to these vertices, and say how many messages that was."""
        count = int(self.incoming.counts[targets].sum())
        self.incoming.counts[targets] = 0
        return count

    def pull(self, kernel: Any, edges: Any, blocks: list[slice], all_posted: bool) -> None:
        shared = (self.incoming.frame, self._awake, self.broadcasts.frame, edges)

        def pull(rows: slice) -> None:
            self._mode.call(kernel, *shared, rows.start, rows.stop, len(edges.offsets) - 1, all_posted)

        def block(rows: slice) -> list[np.ndarray]:
            span = slice(edges.offsets[rows.start], edges.offsets[rows.stop])
            return [edges.neighbors[span], edges.weights[span]] if self._mode.native else []

        with memory.pin(*self.broadcasts.arrays()):
            self._mode.map(reading_ahead(pull, blocks, block), blocks)

    def pull_uncombined(self, edges: Any, blocks: list[slice], all_posted: bool) -> None:
        """Fill an empty inbox from the broadcasts. Each row of `edges` is in order of sender."""
        call, inbox, broadcasts = self._mode.call, self.incoming.frame, self.broadcasts.frame

        def count(rows: slice) -> int:
            return int(
                call(count_pulled, inbox, self._awake, broadcasts, edges, rows.start, rows.stop, all_posted)
            )

        def line_up(task: tuple[slice, int]) -> None:
            (rows, slot), vertex_count = task, len(self.broadcasts.posted)
            call(
                line_up_pulled,
                inbox,
                broadcasts,
                edges,
                rows.start,
                rows.stop,
                vertex_count,
                slot,
                all_posted,
            )

        with memory.pin(*self.broadcasts.arrays()):
            *starts, used = accumulate(self._mode.map(count, blocks), initial=0)
            self._make_queues(used)
            self._mode.map(line_up, list(zip(blocks, starts, strict=True)))

    def open(self, frontier: Sequence[np.ndarray]) -> None:
        """Make what was delivered readable. The tasks of `frontier` include every receiver."""
        self._line_up(frontier)
        self.opened = self.incoming
        # A lone task has read all its messages before any are delivered, so one inbox serves both.
        if len(frontier) != 1:
            self.incoming, self._spare = self._spare, self.incoming

    def snapshot(self) -> Any:
        """The waiting messages, in order of number. No broadcast may be waiting."""
        self._line_up_all()
        return self.incoming.frame.messages.snapshot(slice(None))

    def restore(self, messages: Any) -> None:
        """The inbox has its counts already."""
        inbox = self.incoming
        if not self._combine:
            starts = prefix_sum(len(inbox.counts), inbox.counts.__getitem__)
            inbox.frame.messages = self._family.new(int(starts[-1]))
            fill(inbox.ends, starts[1:].__getitem__)
        if inbox.frame.messages.capacity:
            inbox.frame.messages.store(slice(None), messages)

    def as_sent(self) -> tuple[np.ndarray, Any]:
        """The target of each waiting message, and a snapshot of those. Delivered, they fill a like inbox."""
        self._line_up_all()
        counts, messages = self.incoming.counts, self.incoming.frame.messages
        receivers = positions_where(len(counts), counts.__getitem__, np.uint32)
        if self._combine:
            return receivers, messages.snapshot(receivers)
        ends = prefix_sum(len(receivers), lambda span: counts[receivers[span]])
        targets = tabulate(
            int(ends[-1]),
            np.uint32,
            lambda span: receivers[np.searchsorted(ends[1:], np.arange(span.start, span.stop), "right")],
        )
        return targets, messages.snapshot(slice(0, len(targets)))

    def _line_up_all(self) -> None:
        self._line_up(np.arange(span.start, span.stop) for span in cut(len(self.incoming.counts)))

    def _line_up(self, receivers: Iterable[np.ndarray]) -> None:
        """Give the messages that were only counted their places in the inbox."""
        if not self._waiting:
            return
        inbox, used = self.incoming, 0
        for numbers in evicting(receivers):
            counts = inbox.counts[numbers]
            inbox.ends[numbers] = used + np.cumsum(counts) - counts
            used += int(counts.sum())
        self._make_queues(used)
        self._for_each_run(partial(self._mode.call, message_kernels.line_up), self._waiting)
        self._waiting = []

    def _make_queues(self, size: int) -> None:
        """The messages before have been read, so their memory is freed first."""
        self._spare.frame.messages = self.incoming.frame.messages = self._family.new(0)
        self.incoming.frame.messages = self._family.new(size)

    def _for_each_run(self, receive: Receiver, batches: list[MessageBatch]) -> None:
        deliver(batches, self._mode, partial(receive, self.incoming.frame, self._awake))
