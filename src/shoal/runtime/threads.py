"""Work on all cores, in a way that Ctrl-C can stop.

Threads last for one call, which makes nested calls, concurrent jobs and forked children safe with no pool
to manage.
"""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from typing import TypeVar

from shoal.runtime.cancellation import (
    check_cancelled,
    fulfil,
    interruptible,
    result_of,
    start_thread,
)
from shoal.runtime.engine import current_engine
from shoal.runtime.events import note
from shoal.runtime.memory.manager import evict

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def _while_busy(thread: int, work: Callable[..., object], *arguments: object) -> None:
    began = time.monotonic()
    work(*arguments)
    note("busy", worker=f"thread {thread}", seconds=time.monotonic() - began)


def parallel_map(
    work: Callable[[Item], Outcome], items: Iterable[Item], *, until: Callable[[], bool] = lambda: False
) -> list[Outcome]:
    """`work(item)` for each item, on the Engine's threads, with outcomes in the items' order.

    No item starts once `until()` holds, so the outcomes are those of a prefix, of at least one item.
    If items fail, the error of the earliest is raised.
    """
    waiting = deque(enumerate(items))
    outcomes: dict[int, Outcome] = {}
    failures: dict[int, BaseException] = {}

    def drain() -> None:
        while not failures and not (outcomes and until()):
            try:
                position, item = waiting.popleft()
            except IndexError:
                return
            try:
                check_cancelled()
                outcomes[position] = work(item)
                evict()
            except BaseException as error:
                failures[position] = error

    def drain_together() -> None:
        count = min(current_engine().workers, len(waiting))
        helpers = [start_thread(_while_busy, thread, drain) for thread in range(2, count + 1)]
        _while_busy(1, drain)
        for helper in helpers:
            helper.join()

    interruptible(drain_together)
    if failures:
        raise failures[min(failures)]
    return [outcomes[position] for position in range(len(outcomes))]


def parallel_stream(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """Like `parallel_map`, but lazy: it stays only a few items ahead of its consumer."""
    workers = current_engine().workers
    if workers == 1:
        for item in items:
            check_cancelled()
            evict()
            yield work(item)
        return
    jobs: SimpleQueue[tuple[Future[Outcome], Item] | None] = SimpleQueue()
    ahead: deque[Future[Outcome]] = deque()
    threads: list[threading.Thread] = []

    def serve(thread: int) -> None:
        while job := jobs.get():
            if job[0].set_running_or_notify_cancel():
                _while_busy(thread, fulfil, job[0], work, job[1])

    try:
        for item in items:
            check_cancelled()
            evict()
            if len(threads) < workers:
                threads.append(start_thread(serve, len(threads) + 1))
            ahead.append(Future())
            jobs.put((ahead[-1], item))
            if len(ahead) > workers:
                yield result_of(ahead.popleft())
        while ahead:
            yield result_of(ahead.popleft())
    finally:
        for future in ahead:
            future.cancel()
        for _ in threads:
            jobs.put(None)
        if not isinstance(sys.exception(), KeyboardInterrupt) and not sys.is_finalizing():
            for thread in threads:  # or native code might still be running when the interpreter exits
                thread.join()


def spans(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
