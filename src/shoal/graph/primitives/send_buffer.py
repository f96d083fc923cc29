"""A thread's send buffer: messages, each addressed to a vertex, that wait for the next flush."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.storage.layout import Ranges, range_of
from shoal.jit.callbacks import deferring
from shoal.jit.counting_sort import count_key, next_place, start_cursors
from shoal.jit.indexes import END_OF_SENDER
from shoal.jit.kernel import inline_allocating, template
from shoal.jit.mode import Mode
from shoal.jit.slots import Allocate, SlotFamily, Slots
from shoal.runtime.memory import manager as memory


class MessageBatch(NamedTuple):
    targets: np.ndarray
    messages: Slots
    #: Where each partition's messages start, and the last one's end.
    starts: list[int]


#: Is offered a buffer that is full, and says whether it emptied it.
Spill = Callable[["SendBuffer"], bool]


class SendBuffer:
    def __init__(self, family: SlotFamily, mode: Mode, spill: Spill | None = None) -> None:
        self._family, self._mode, self._spill = family, mode, spill
        self._targets = np.empty(0, np.uint32)
        itself = weakref.proxy(self)  # or its arrays would last until the collector runs
        fields = {
            "count": 0,
            "capacity": 0,
            "has_spilled": 0,
            "targets": self._targets,
            "messages": family.new(0, memory.buffer),
            "grow": deferring(lambda: itself._make_room(), 1),
        }
        self.frame = mode.frame(fields, mutable=True)

    def _make_room(self) -> int:
        """Called from inside a kernel, when the buffer is full."""
        if self._spill and self.frame.count and self._spill(self):
            self.frame.has_spilled = 1
            return 0
        capacity = max(16, 2 * len(self._targets))
        targets = memory.buffer(capacity, np.uint32)
        targets[: len(self._targets)] = self._targets
        self._targets = self.frame.targets = targets
        self.frame.messages, self.frame.capacity = self.frame.messages.grown(capacity), capacity
        return 0

    @property
    def size(self) -> int:
        """The bytes of what it holds."""
        return self.frame.count * (4 + self._family.slot_bytes)

    def take(self) -> MessageBatch:
        """The messages as they lie, for one thread to deliver before the buffer is written again."""
        count, self.frame.count = self.frame.count, 0
        return MessageBatch(self._targets, self.frame.messages, [0, count])

    def take_sorted(self, partitions: Ranges, allocate: Allocate) -> MessageBatch:
        count = self.frame.count
        targets, messages = allocate((count,), np.uint32), self._family.new(count, allocate)
        starts = np.zeros(len(partitions.bounds), np.int64)
        self._mode.call(_sort_by_partition, self.frame, partitions, starts[1:], targets, messages)
        self.frame.count = 0
        return MessageBatch(targets, messages, starts.tolist())


@inline_allocating
def reserve(buffer: Any, count: int) -> None:
    """Make room for so many more messages."""
    while buffer.count + count > buffer.capacity:
        if buffer.grow():
            raise MemoryError("no memory is left for messages")


@inline_allocating
def post(buffer: Any, target: int, message: Any) -> None:
    """Append a message to a thread's buffer."""
    reserve(buffer, 1)
    count = buffer.count
    buffer.targets[count] = target
    buffer.messages[count] = message
    buffer.count = count + 1


@inline_allocating
def end_sender(buffer: Any) -> None:
    """Note that the running vertex has sent all that it will."""
    reserve(buffer, 1)
    buffer.targets[buffer.count] = END_OF_SENDER
    buffer.count += 1


@template
def _sort_by_partition(
    buffer: Any, partitions: Ranges, cursors: np.ndarray, targets: np.ndarray, messages: Any
) -> None:
    """Copy a buffer so that each partition's messages lie together, in the order in which they were sent."""
    sent_targets, sent_messages = buffer.targets, buffer.messages
    for position in range(buffer.count):
        count_key(cursors, range_of(partitions, sent_targets[position]))
    start_cursors(cursors, 0)
    for position in range(buffer.count):
        place = next_place(cursors, range_of(partitions, sent_targets[position]))
        targets[place] = sent_targets[position]
        messages[place] = sent_messages[position]
