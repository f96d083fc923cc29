"""Turns what the tasks of one wave log into parcels, in memory or on disk, and reads those back."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from shoal.graph.primitives.send_buffer import MessageBatch, SendBuffer
from shoal.graph.storage.layout import Ranges
from shoal.graph.tuning import tuning
from shoal.jit.slots import SlotFamily, Slots
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.mapping import read_ahead, read_into

#: A run of a parcel: targets, messages, start and stop.
Share = tuple[np.ndarray, Slots, int, int]

_LEAST_LOG_BYTES = 1 << 16


class Outbox:
    def __init__(self) -> None:
        self._wave_bytes = min(tuning.get().wave_bytes, memory.window() // 2)
        self._log_bytes = min(tuning.get().wave_bytes, max(memory.thread_window() // 4, _LEAST_LOG_BYTES))
        self._waiting: dict[SendBuffer, list[MessageBatch]] = {}
        self._sizes: list[int] = []
        self._arena: memory.Arena | None = None
        self.partitions: Ranges

    def is_full(self) -> bool:
        return sum(self._sizes) > self._wave_bytes

    def clear(self) -> None:
        """Begin another wave."""
        self._sizes.clear()
        self._arena = None

    def spill(self, log: SendBuffer) -> bool:
        """Empty a large log in the middle of its task, so that one hub cannot fill the memory."""
        if log.size <= self._log_bytes:
            return False
        self._waiting.setdefault(log, []).append(self._sorted(log))
        memory.evict()
        return True

    def take(self, log: SendBuffer, *, is_alone: bool) -> list[MessageBatch]:
        """All that a task has sent. A lone task's log is delivered as it lies."""
        parcels = self._waiting.pop(log, [])
        if log.frame.count:
            parcels.append(log.take() if is_alone and not parcels else self._sorted(log))
        return parcels

    def _sorted(self, log: SendBuffer) -> MessageBatch:
        # Tasks that are running when a wave fills still finish, so it may run over.
        is_buffer = sum(self._sizes) + log.size <= 2 * self._wave_bytes
        self._sizes.append(log.size)
        if is_buffer:
            return log.take_sorted(self.partitions, np.empty)
        arena = self._arena = self._arena or memory.Arena(keeps_files=True)
        return log.take_sorted(self.partitions, arena.empty)


def read_back(shares: list[Share], family: SlotFamily) -> Iterator[Share]:
    """The same messages, read from disk into a buffer that is used again and again."""
    shares = [share for share in shares if share[2] < share[3]]
    most = max(1, memory.thread_window() // (4 + family.slot_bytes))
    size = min(most, sum(stop - start for _, _, start, stop in shares))
    targets, messages, filled = np.empty(size, np.uint32), family.new(size, np.empty), 0
    buffers = [targets, *messages.arrays()]
    columns = [
        [column[start:stop] for column in (ends, *slots.arrays())] for ends, slots, start, stop in shares
    ]
    for pieces, following in pairwise([*columns, []]):
        read_ahead(*following)
        while count := min(len(pieces[0]), size - filled):
            for buffer, piece in zip(buffers, pieces, strict=True):
                read_into(buffer[filled : filled + count], piece[:count])
            pieces, filled = [piece[count:] for piece in pieces], filled + count
            if filled == size:
                yield targets, messages, 0, size
                filled = 0
                memory.evict()
    yield targets, messages, 0, filled
