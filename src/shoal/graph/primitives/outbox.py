"""Carries messages from the threads' send buffers to the partitions of their targets, with no atomics.

Each buffer is sorted by partition into a batch, which goes to disk if it must. At a flush, one thread takes a
partition's part of every batch, in the order of the tasks, so results repeat exactly.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TypeVar

import numpy as np

from shoal.graph.primitives.send_buffer import MessageBatch, SendBuffer
from shoal.graph.storage.layout import Ranges
from shoal.graph.tuning import tuning
from shoal.jit.mode import Mode
from shoal.jit.slots import SlotFamily, Slots
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.mapping import mapping_of, read_ahead, read_into

#: Part of a batch: targets, messages, start and stop.
MessageRun = tuple[np.ndarray, Slots, int, int]

Sent = TypeVar("Sent")
_LEAST_BUFFER_BYTES = 1 << 16


class Outbox:
    def __init__(self) -> None:
        self._flush_bytes = min(tuning.get().wave_bytes, memory.window() // 2)
        self._buffer_bytes = min(
            tuning.get().wave_bytes, max(memory.thread_window() // 4, _LEAST_BUFFER_BYTES)
        )
        self._waiting: dict[SendBuffer, list[MessageBatch]] = {}
        self._sizes: list[int] = []
        self._arena: memory.Arena | None = None
        self.partitions: Ranges

    def run(
        self,
        mode: Mode,
        send: Callable[[slice], Sent],
        tasks: list[slice],
        *,
        can_flush: bool,
        most: int | None = None,
    ) -> Iterator[list[Sent]]:
        """Call `send` for each task, and yield its outcomes at each flush, for their batches to be delivered.

        If it `can_flush`, that is whenever the outbox is full or `most` tasks have run. Otherwise it is once.
        """
        while tasks:
            is_full = (lambda: sum(self._sizes) > self._flush_bytes) if can_flush else bool
            outcomes = mode.map(send, tasks[:most] if can_flush else tasks, is_full)
            tasks = tasks[len(outcomes) :]
            self.clear()
            yield outcomes
            outcomes.clear()  # or these batches would last until the next flush

    def clear(self) -> None:
        """Call it after each flush."""
        self._sizes.clear()
        self._arena = None

    def spill(self, buffer: SendBuffer) -> bool:
        """Empty a large buffer in the middle of its task, so that one hub cannot fill the memory."""
        if buffer.size <= self._buffer_bytes:
            return False
        self._waiting.setdefault(buffer, []).append(self._sorted(buffer))
        memory.evict()
        return True

    def take(self, buffer: SendBuffer, *, is_alone: bool) -> list[MessageBatch]:
        """All that a task has sent. A lone task's buffer is delivered as it lies."""
        batches, buffer.frame.has_spilled = self._waiting.pop(buffer, []), 0
        if buffer.frame.count:
            batches.append(buffer.take() if is_alone and not batches else self._sorted(buffer))
        return batches

    def _sorted(self, buffer: SendBuffer) -> MessageBatch:
        # Tasks that are running when the outbox fills still finish, so it may run over.
        is_buffer = sum(self._sizes) + buffer.size <= 2 * self._flush_bytes
        self._sizes.append(buffer.size)
        if is_buffer:
            return buffer.take_sorted(self.partitions, np.empty)
        arena = self._arena = self._arena or memory.Arena(keeps_files=True)
        return buffer.take_sorted(self.partitions, arena.empty)


def deliver(
    batches: list[MessageBatch],
    mode: Mode,
    receive: Callable[[*MessageRun], object],
    partitions: int | None = None,
) -> None:
    """Hand each partition, or each of the first few, its messages."""
    if not batches:
        return
    count, least = len(batches[0].starts[:-1][:partitions]), tuning.get().grain // 16
    is_sparse = sum(batch.starts[count] for batch in batches) < least * count * len(batches)
    if is_sparse and not memory.is_streaming():  # the calls would cost more than the threads save
        for targets, messages, starts in batches:
            receive(targets, messages, 0, starts[count])
        return
    are_on_disk = mode.native and any(mapping_of(batch.targets) for batch in batches)

    def deliver_partition(part: int) -> None:
        runs = [(targets, messages, starts[part], starts[part + 1]) for targets, messages, starts in batches]
        for run in _read_back(runs, batches[0].messages.family) if are_on_disk else runs:
            if run[2] < run[3]:
                receive(*run)

    mode.map(deliver_partition, range(count))


def _read_back(runs: list[MessageRun], family: SlotFamily) -> Iterator[MessageRun]:
    """The same messages, read from disk into a buffer that is used again and again."""
    runs = [run for run in runs if run[2] < run[3]]
    most = max(1, memory.thread_window() // (4 + family.slot_bytes))
    size = min(most, sum(stop - start for _, _, start, stop in runs))
    targets, messages, filled = np.empty(size, np.uint32), family.new(size, np.empty), 0
    spaces = [targets, *messages.arrays()]
    columns = [
        [column[start:stop] for column in (ends, *slots.arrays())] for ends, slots, start, stop in runs
    ]
    for pieces, following in pairwise([*columns, []]):
        read_ahead(*following)
        while count := min(len(pieces[0]), size - filled):
            for space, piece in zip(spaces, pieces, strict=True):
                read_into(space[filled : filled + count], piece[:count])
            pieces, filled = [piece[count:] for piece in pieces], filled + count
            if filled == size:
                yield targets, messages, 0, size
                filled = 0
                memory.evict()
    yield targets, messages, 0, filled
