"""Native work on all cores, in a way that Ctrl-C can stop.

Python handles signals only on the main thread and only between bytecodes, so the main thread never
runs a long native call: it waits while daemon threads do. Threads last for one call, which makes
nested calls, concurrent jobs and forked children safe with no pool to manage.
"""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from queue import SimpleQueue
from typing import Any, TypeVar

from shoal.runtime.engine import current_engine
from shoal.runtime.events import note
from shoal.runtime.memory.manager import evict

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_WATCH_SECONDS, _LOOK_UP_SECONDS = 0.05, 0.5
_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


class Cancelled(BaseException):
    """Unwinds a background thread whose caller was interrupted."""


def check_cancelled() -> None:
    event = _cancelled.get()
    if event is not None and event.is_set():
        raise Cancelled


def cancel_on(event: threading.Event | None) -> None:
    """From here on, in this context, `check_cancelled` heeds this event and no other."""
    _cancelled.set(event)


@contextmanager
def stopping_on_cancel(stop: Callable[[], object]) -> Iterator[None]:
    """For native work that cannot `check_cancelled`: once cancelled, call `stop` until the block ends."""
    cancelled, over = _cancelled.get(), threading.Event()
    if cancelled is None:
        yield
        return

    def watch() -> None:
        while not over.wait(_WATCH_SECONDS):
            if cancelled.is_set():
                stop()

    watcher = start_thread(watch)
    try:
        yield
    finally:
        over.set()
        if watcher is not threading.current_thread() and not sys.is_finalizing():
            watcher.join()


def start_thread(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=copy_context().run, args=(work, *arguments), daemon=True, name="shoal")
    thread.start()
    return thread


def _fulfil(future: Future[Outcome], work: Callable[..., Outcome], *arguments: object) -> None:
    try:
        future.set_result(work(*arguments))
    except BaseException as error:
        future.set_exception(error)


def wait_for(futures: Iterable[Future[Any]]) -> None:
    """Until all are done, or one has failed, whose error is then raised.

    The system may hand Ctrl-C to any thread, which does not wake the main one. So that must look up.
    """
    pending = list(futures)
    while pending:
        done, _ = wait(pending, _LOOK_UP_SECONDS, FIRST_EXCEPTION)
        for future in pending:
            if future in done:
                future.result()
        pending = [future for future in pending if future not in done]


def _outcome_of(future: Future[Outcome]) -> Outcome:
    wait_for([future])
    return future.result()


def interruptible(work: Callable[[], Outcome]) -> Outcome:
    """Call `work` off the main thread. After Ctrl-C it ends at its next `check_cancelled`."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    cancelled = threading.Event()
    future: Future[Outcome] = Future()

    def run() -> None:
        cancel_on(cancelled)
        _fulfil(future, work)

    try:
        start_thread(run)
        return _outcome_of(future)
    finally:
        cancelled.set()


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
                _while_busy(thread, _fulfil, job[0], work, job[1])

    try:
        for item in items:
            check_cancelled()
            evict()
            if len(threads) < workers:
                threads.append(start_thread(serve, len(threads) + 1))
            ahead.append(Future())
            jobs.put((ahead[-1], item))
            if len(ahead) > workers:
                yield _outcome_of(ahead.popleft())
        while ahead:
            yield _outcome_of(ahead.popleft())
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
