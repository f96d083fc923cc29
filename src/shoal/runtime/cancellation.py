"""Native work that Ctrl-C can stop.

Python handles signals only on the main thread and only between bytecodes, so the main thread never
runs a long native call: it waits while daemon threads do. They stop at their next `check_cancelled`.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

Outcome = TypeVar("Outcome")

_WATCH_SECONDS, _WAKE_SECONDS = 0.05, 0.5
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


def fulfil(future: Future[Outcome], work: Callable[..., Outcome], *arguments: object) -> None:
    try:
        future.set_result(work(*arguments))
    except BaseException as error:
        future.set_exception(error)


def wait_for(futures: Iterable[Future[Any]]) -> None:
    """Until all are done, or one has failed, whose error is then raised.

    The system may hand Ctrl-C to any thread, which does not wake the main one. So it wakes now and then.
    """
    pending = list(futures)
    while pending:
        done, _ = wait(pending, _WAKE_SECONDS, FIRST_EXCEPTION)
        for future in pending:
            if future in done:
                future.result()
        pending = [future for future in pending if future not in done]


def result_of(future: Future[Outcome]) -> Outcome:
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
        fulfil(future, work)

    try:
        start_thread(run)
        return result_of(future)
    finally:
        cancelled.set()
