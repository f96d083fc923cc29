"""Streams of unknown length, made by several threads for ranges of integers, and read in order of range.

Nobody knows beforehand what a range will cost, so each is sized by how the last ones went. Threads run
ahead of a slow range until their items fill the room that they are given.
"""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from shoal.runtime.cancellation import Cancelled, cancel_on, check_cancelled, start_thread
from shoal.runtime.memory.manager import evict

Item = TypeVar("Item")
#: From a thread's number and a range, the items. It yields None now and then if it finds none for long.
Producer = Callable[[int, slice], Generator[Item | None, None, None]]

_PATIENCE_SECONDS = 0.25
#: Each thread gets at least so many ranges, so that costly integers that stand together are shared.
_LEAST_RANGES = 32


@dataclass
class _RangeOutput:
    stop: int
    #: Each with its size in bytes.
    items: deque[tuple[Any, int]] = field(default_factory=deque)
    is_complete: bool = False
    failure: BaseException | None = None


class OrderedRanges(Generic[Item]):
    """One pass over `span`. Items of about `room` bytes may wait, and a range should take `seconds`."""

    def __init__(
        self,
        produce: Producer[Item],
        span: slice,
        *,
        threads: int,
        size_of: Callable[[Item], int],
        room: int,
        seconds: float,
    ) -> None:
        self._produce, self._size_of, self._threads = produce, size_of, threads
        self._room, self._seconds = room, seconds
        self._next, self._stop = span.start, span.stop
        self._length, self._longest = 1, max(1, (span.stop - span.start) // (_LEAST_RANGES * threads))
        self._outputs: deque[_RangeOutput] = deque()
        self._waiting_bytes = 0
        self._changed, self._closed = threading.Condition(), threading.Event()
        #: The items of all integers below this have been read.
        self.done: int = span.start

    def items(self) -> Generator[Item | None, None, None]:
        """It yields None after each short wait, so that its reader can show progress or stop."""
        count = min(self._threads, self._stop - self._next)
        threads = [start_thread(self._work, thread) for thread in range(count)]
        try:
            while self.done < self._stop:
                check_cancelled()
                yield self._take()
        finally:
            self._closed.set()
            with self._changed:
                self._changed.notify_all()
            if not sys.is_finalizing():
                for thread in threads:  # or native code might still be running when the interpreter exits
                    if thread is not threading.current_thread():
                        thread.join()

    def _take(self) -> Item | None:
        def has_news() -> bool:
            return bool(self._outputs and (self._outputs[0].items or self._outputs[0].is_complete))

        with self._changed:
            if not self._changed.wait_for(has_news, _PATIENCE_SECONDS):
                return None
            self._changed.notify_all()
            if (first := self._outputs[0]).items:
                item, size = first.items.popleft()
                self._waiting_bytes -= size
                return item
            if first.failure:
                raise first.failure
            self.done = self._outputs.popleft().stop
            return None

    def _work(self, thread: int) -> None:
        cancel_on(self._closed)
        while True:
            with self._changed:
                if self._closed.is_set() or self._next == self._stop:
                    return
                span = slice(self._next, min(self._stop, self._next + self._length))
                self._outputs.append(output := _RangeOutput(span.stop))
                self._next = span.stop
            try:
                self._fill(output, thread, span)
            except Cancelled:
                return
            except BaseException as error:
                output.failure = error
            with self._changed:
                output.is_complete = True
                self._changed.notify_all()
            if output.failure:
                return

    def _fill(self, output: _RangeOutput, thread: int, span: slice) -> None:
        def may_go_on() -> bool:
            is_awaited = output is self._outputs[0] and not output.items
            return is_awaited or self._waiting_bytes <= self._room or self._closed.is_set()

        began, total = time.monotonic(), 0
        with closing(self._produce(thread, span)) as items:
            for item in items:
                if item is not None:
                    total += (size := self._size_of(item))
                    with self._changed:
                        output.items.append((item, size))
                        self._waiting_bytes += size
                        self._changed.notify_all()
                        paused = time.monotonic()
                        self._changed.wait_for(may_go_on)
                        began += time.monotonic() - paused
                check_cancelled()
                evict()
        # A thread can finish its range ahead of its turn only if the items fit in its share of the room.
        load = max((time.monotonic() - began) / self._seconds, 2 * self._threads * total / self._room, 1 / 8)
        self._length = max(1, min(self._longest, int((span.stop - span.start) / load)))
