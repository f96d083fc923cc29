"""A thread that makes the calls posted to it one at a time, and exists only while there are some."""

import os
import sys
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

_LINGER_SECONDS = 1.0


class SerialExecutor:
    def __init__(self) -> None:
        self._empty()

    def _empty(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[..., object], tuple[Any, ...]]] = SimpleQueue()
        self._serving = threading.Lock()
        self._is_served = False
        self._thread: threading.Thread | None = None

    def empty_on_fork(self) -> None:
        os.register_at_fork(after_in_child=self._empty)

    def post(self, work: Callable[..., object], *arguments: object) -> None:
        self._calls.put((work, arguments))
        if not self._is_served and not sys.is_finalizing():
            # Posters that race here start spare threads, which wait their turn and find nothing.
            threading.Thread(target=self._serve, daemon=True, name="shoal").start()

    def flush(self, timeout: float | None = None) -> None:
        """Wait for the calls posted so far, unless this is one of them."""
        if threading.current_thread() is not self._thread:
            reached = threading.Event()
            self.post(reached.set)
            reached.wait(timeout)

    def _serve(self) -> None:
        if self._is_served:
            return
        with self._serving:
            self._thread = threading.current_thread()
            while not self._calls.empty():
                self._is_served = True
                while self._call_next():
                    pass
                self._is_served = False

    def _call_next(self) -> bool:
        try:
            work, arguments = self._calls.get(timeout=_LINGER_SECONDS)
        except Empty:
            return False
        try:
            work(*arguments)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        return True
