"""Tasks on the driver's threads, which move to worker processes if they turn out to need much Python."""

import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.scheduler.calls import NeedsProcess

Item = TypeVar("Item")

#: About what a worker process takes to start.
_FREE_SECONDS = 0.15


class DriverThreads:
    """What the tasks of one stage share. A task that has moved to a process finds None in its place."""

    def __init__(self, slots: int) -> None:
        self.are_left = False
        self._slots, self._began, self._python_seconds = slots, time.process_time(), 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return _nothing, ()

    @property
    def would_repay_compiling(self) -> bool:
        """Each worker would then interpret for long enough to compile, so the next run need not move."""
        return self._python_seconds > _FREE_SECONDS * max(2, self._slots) / 2

    def leave(self) -> NoReturn:
        """Run this task again in a process, and start no other task of the stage on a thread."""
        self.are_left = True
        raise NeedsProcess

    def spend(self, seconds: float) -> None:
        """Python runs on one thread at a time, so more than one core's share of it leaves cores idle."""
        check_cancelled()
        self._python_seconds += seconds
        share = (time.process_time() - self._began) / max(2, self._slots)
        if self._python_seconds > max(_FREE_SECONDS, share):
            self.leave()


#: Those of the running task, or None in a worker process.
driver_threads: ContextVar[DriverThreads | None] = ContextVar("driver threads", default=None)


def metered(made_in_python: Iterator[Item]) -> Iterator[Item]:
    threads, started = driver_threads.get(), time.thread_time()
    for item in made_in_python:
        if threads:
            threads.spend(time.thread_time() - started)
        yield item
        started = time.thread_time()
    if threads:
        threads.spend(time.thread_time() - started)


def _nothing() -> None:
    return None
