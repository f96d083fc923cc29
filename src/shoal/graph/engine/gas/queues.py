"""The vertices that wait for an asynchronous update.

There is a queue for each thread, and each vertex belongs to one of them, so it waits at most once and the
queues never grow. A queue is a ring or, by priority, a binary heap, with the greatest key first and the older
of equals. A thread takes a batch from the better of its own queue and one other: the order is exact on one
thread, and close on several.

A graph on disk has such a set of queues for each streaming partition, and one set is drained at a time.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shoal.jit.intrinsics import atomic_load, atomic_store, compare_and_swap, give_way
from shoal.jit.kernel import template
from shoal.jit.mode import Mode
from shoal.jit.views import View
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import pieces

BATCH = 64
#: A vertex's state: not waiting; in a heap; sure to be updated soon, whatever else is asked for it; or
#: not to be updated here and now, so that a request is only noted in `asked`.
IDLE, _RANKED, DUE, CLOSED = range(4)
# Each queue has a header, far enough from the next to share no cache line.
_LOCK, _START, _CAPACITY, _HEAD, _SIZE = range(5)
_HEADER = 16


class SharedQueues:
    def __init__(
        self, bounds: np.ndarray, threads: int, by_priority: bool, mode: Mode, *, defers: bool
    ) -> None:
        """`bounds` cut the vertices into partitions."""
        vertex_count, self.partition_count = int(bounds[-1]), len(bounds) - 1
        self._threads, self._mode = threads, mode
        # Runs of neighbouring numbers share a queue, so that a thread mostly activates its own vertices.
        shift = max(0, (vertex_count // (16 * threads * self.partition_count)).bit_length() - 1)
        runs = np.arange((vertex_count >> shift) + 1)
        queue_of = np.searchsorted(bounds[1:-1], runs << shift, "right") * threads + runs % threads
        # One more set stays empty.
        self._headers = np.zeros(((self.partition_count + 1) * threads, _HEADER), np.int64)
        self._headers[:, _CAPACITY] = np.bincount(queue_of, minlength=len(self._headers)) << shift
        capacity = int(self._headers[:, _CAPACITY].sum())
        self._headers[:, _START] = np.cumsum(self._headers[:, _CAPACITY]) - self._headers[:, _CAPACITY]
        self.states = memory.zeros(vertex_count, np.uint8, is_table=True)
        self.asked = memory.zeros(vertex_count if by_priority or defers else 0, np.float64, is_table=True)
        self._places = memory.table(vertex_count if by_priority else 0, np.uint32)
        self._items, self._keys = memory.empty(capacity, np.uint32), memory.zeros(capacity + 1, np.float64)
        self._ages = memory.empty(capacity if by_priority else 0, np.int64)
        self.frame = mode.frame(
            {
                "first": 0,
                "count": threads,
                "by_priority": int(by_priority),
                "shift": shift,
                "queue_of": queue_of,
                "headers": self._headers.ravel(),
                "states": self.states,
                "items": self._items,
                "keys": self._keys,
                "ages": self._ages,
                "asked": self.asked,
                "places": self._places,
            }
        )

    def __len__(self) -> int:
        return int(self._headers[:, _SIZE].sum())

    def tables(self) -> list[np.ndarray]:
        return [self.states, self.asked, self._places]

    def open(self, partition: int | None) -> bool:
        """Let threads take from this partition's queues alone, or from none. Say if any vertex is there."""
        first = self.frame.first = self._threads * (self.partition_count if partition is None else partition)
        return bool(self._headers[first : first + self._threads, _SIZE].any())

    def snapshot(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Runs of waiting vertices, with their keys and ages."""
        runs = []
        for start, capacity, head, size in self._headers[:, [_START, _CAPACITY, _HEAD, _SIZE]].tolist():
            for first, count in ((head, min(size, capacity - head)), (0, head + size - capacity)):
                if count > 0:
                    span = slice(start + first, start + first + count)
                    runs.append((self._items[span], self._keys[span], self._ages[span]))
        return runs

    def restore(self, runs: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> None:
        for items, keys, ages in runs:
            for span in pieces(len(items)):
                self._mode.call(_add_again, self.frame, items[span], keys[span], ages[span])

    def add_all(self, numbers: np.ndarray, priorities: np.ndarray) -> None:
        """They are older than any that come later."""
        ages = np.arange(len(numbers), 0, -1)
        self.restore([(numbers, priorities if self.frame.by_priority else ages * 1.0, ages)])

    def withdraw(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Empty the queues, and give runs of the vertices that waited, with their priorities."""
        for items, keys, _ in self.snapshot():
            yield items, keys if self.frame.by_priority else np.ones(len(items))
        self._headers[:, [_HEAD, _SIZE]] = 0


@template
def _add_again(shared: Any, items: np.ndarray, keys: np.ndarray, ages: np.ndarray) -> None:
    for place in range(len(items)):
        now = -ages[place] if shared.by_priority else int(-keys[place])
        Queues(now, shared).add(int(np.int64(items[place])), keys[place])


class Queues(View):
    """A thread's way to the queues. `now` counts the updates so far, and tells who came first."""

    __slots__ = ("_now", "_shared")

    def __init__(self, now: int, shared: Any) -> None:
        self._now, self._shared = now, shared

    def add(self, number: int, priority: float) -> None:
        shared = self._shared
        seen = atomic_load(shared.states, number)
        if seen == DUE or (seen != IDLE and priority <= shared.asked[number]):
            return
        if seen == CLOSED:
            shared.asked[number] = priority
            return
        header = shared.queue_of[number >> shared.shift] * _HEADER
        self._lock(header)
        headers, state = shared.headers, atomic_load(shared.states, number)
        start, size = headers[header + _START], headers[header + _SIZE]
        if state == _RANKED:
            if priority > shared.asked[number]:
                shared.asked[number] = priority
                self._rise(start, shared.places[number], number, (priority, -self._now))
        elif state == IDLE:
            if shared.by_priority:
                shared.asked[number] = priority
                self._rise(start, size, number, (priority, -self._now))
            else:
                place = headers[header + _HEAD] + size
                place -= headers[header + _CAPACITY] * (place >= headers[header + _CAPACITY])
                shared.items[start + place], shared.keys[start + place] = number, -1.0 * self._now
            atomic_store(shared.states, number, _RANKED if shared.by_priority else DUE)
            atomic_store(headers, header + _SIZE, size + 1)
        atomic_store(headers, header + _LOCK, 0)

    def take(self, own: int, rival: int, batch: Any, most: int) -> int:
        """Move some vertices to `batch`, and say how many. They stay DUE until their update starts."""
        shared = self._shared
        chosen = rival if self._first_key(rival) > self._first_key(own) else own
        for step in range(shared.count):
            header = (shared.first + (chosen + step) % shared.count) * _HEADER
            if not atomic_load(shared.headers, header + _SIZE):
                continue
            self._lock(header)
            size = shared.headers[header + _SIZE]
            count = min(most, size, 1 if shared.by_priority and shared.count == 1 else 1 + size // 16)
            for taken in range(count):
                batch[taken] = self._pop(header, size - taken)
            atomic_store(shared.headers, header + _SIZE, size - count)
            atomic_store(shared.headers, header + _LOCK, 0)
            if count:
                return count
        return 0

    def has_any(self) -> bool:
        for queue in range(self._shared.count):
            if atomic_load(self._shared.headers, (self._shared.first + queue) * _HEADER + _SIZE):
                return True
        return False

    def _first_key(self, queue: int) -> float:
        """Read without the lock, so only a hint."""
        headers, header = self._shared.headers, (self._shared.first + queue) * _HEADER
        if not atomic_load(headers, header + _SIZE):
            return -np.inf
        return self._shared.keys[headers[header + _START] + atomic_load(headers, header + _HEAD)]

    def _lock(self, header: int) -> None:
        tries, headers = 0, self._shared.headers
        while atomic_load(headers, header + _LOCK) or not compare_and_swap(headers, header + _LOCK, 0, 1):
            tries += 1
            if tries > 1000:
                give_way()

    def _pop(self, header: int, size: int) -> int:
        shared = self._shared
        start, head = shared.headers[header + _START], shared.headers[header + _HEAD]
        number = shared.items[start + head]
        if shared.by_priority:
            self._sink(start, size - 1)
            atomic_store(shared.states, number, DUE)
        else:
            atomic_store(
                shared.headers,
                header + _HEAD,
                0 if head + 1 == shared.headers[header + _CAPACITY] else head + 1,
            )
        return number

    def _rise(self, start: int, place: int, number: int, rank: tuple[float, int]) -> None:
        while place and self._rank(start + (place - 1 >> 1)) < rank:
            parent = place - 1 >> 1
            self._put(start, place, self._shared.items[start + parent], self._rank(start + parent))
            place = parent
        self._put(start, place, number, rank)

    def _sink(self, start: int, size: int) -> None:
        """Fill the top of a heap, with the entry that lies just past its new size."""
        items = self._shared.items
        place, number, rank = 0, items[start + size], self._rank(start + size)
        while 2 * place + 1 < size:
            left = 2 * place + 1
            child = left + (self._rank(start + left + 1) > self._rank(start + left))
            if self._rank(start + child) <= rank:
                break
            self._put(start, place, items[start + child], self._rank(start + child))
            place = child
        self._put(start, place, number, rank)

    def _rank(self, slot: int) -> tuple[float, int]:
        return self._shared.keys[slot], self._shared.ages[slot]

    def _put(self, start: int, place: int, number: int, rank: tuple[float, int]) -> None:
        shared, slot = self._shared, start + place
        shared.items[slot], shared.places[number] = number, place
        shared.keys[slot], shared.ages[slot] = rank
