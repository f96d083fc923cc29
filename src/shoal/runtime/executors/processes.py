"""This interpreter's worker processes, which are kept from job to job.

Each has its own connection and takes one task at a time. So a death is charged to one task only, and one
task can be stopped while the others go on. Neither holds for a pool whose workers share a queue.

A task takes the first process that is ready, be that a new one or one whose task has just ended. So short
tasks are not held up by a process that is still importing, and long ones soon have a process each.
"""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.executors.serving import ProcessSettings, receive, send, serve
from shoal.runtime.machine import QUIET_BLAS
from shoal.runtime.scheduler.calls import Lost

_GRACE_SECONDS, _WATCH_SECONDS = 2.0, 0.05
# It takes the driver's import path, and does not import the driver's script.
_MAIN = (
    "import sys; sys.path[:] = sys.argv[4:]; "
    f"from {serve.__module__} import serve; serve(*map(int, sys.argv[1:3]), sys.argv[3].split())"
)
_living: set["Process"] = set()
#: The modules that a new process imports before it counts as ready.
_expected: list[str] = []

#: Guards the two below, and is notified when a process can be borrowed.
_changed = threading.Condition()
#: Those that have no task, some of which may still be starting.
_idle: list["Process"] = []
_borrowers = 0


class Process:
    def __init__(self) -> None:
        self.idle_since = time.monotonic()
        self.is_starting = True
        #: It ended before it was ready. A task is charged with that, or processes would start for ever.
        self.has_failed = False
        self._settings: ProcessSettings | None = None
        self._ending = threading.Lock()
        self._channel, far_channel = socket.socketpair()
        self._lifeline, far_lifeline = socket.socketpair()
        self._channel.setblocking(True)
        with far_channel, far_lifeline:
            descriptors = far_channel.fileno(), far_lifeline.fileno()
            self._child = subprocess.Popen(
                [sys.executable, "-c", _MAIN, *map(str, (*descriptors, " ".join(_expected), *sys.path))],
                stdin=subprocess.DEVNULL,
                env=QUIET_BLAS | dict(os.environ),  # until the first task brings the driver's own
                pass_fds=descriptors,
                start_new_session=True,  # out of the reach of Ctrl-C
            )
        _living.add(self)
        threading.Thread(target=self._await_greeting, daemon=True, name="shoal").start()

    def _await_greeting(self) -> None:
        try:
            receive(self._channel)
        except (EOFError, OSError):
            self.has_failed = True
        with _changed:
            self.is_starting = False
            _changed.notify()

    def perform(self, *request: object) -> Any:
        settings = ProcessSettings.current()
        try:
            send(self._channel, (settings if settings != self._settings else None, request))
            self._settings = settings
            return receive(self._channel)
        except (EOFError, OSError):
            self.end()
            code = self._child.returncode or 0
            how = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
            raise Lost(f"its process {how}") from None

    def alive(self) -> bool:
        return self._child.poll() is None

    def kill(self) -> None:
        """End the process and any programs that it started, without waiting."""
        if self._child.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)

    def end(self) -> None:
        with self._ending:
            self.kill()
            self._child.wait()
            self.disown()

    def disown(self) -> None:
        if self._child.returncode is None:  # After a fork it is not this process's child to wait for.
            self._child.returncode = 0
        self._channel.close()
        self._lifeline.close()
        _living.discard(self)


@contextmanager
def starting_early(module: str, count: int = 1) -> Iterator[None]:
    """For a job whose tasks need a module. `count` processes import it while the caller does the same."""
    _expected.append(module)
    try:
        with _changed:
            for _ in range(count - len(_living)):
                _idle.append(Process())
        yield
    finally:
        _expected.remove(module)


def borrow() -> Process:
    global _borrowers
    with _changed:
        _borrowers += 1
        try:
            while not (process := _take_ready()):
                if len(_idle) < _borrowers:
                    _idle.append(Process())
                _changed.wait(_WATCH_SECONDS)
                check_cancelled()
            return process
        finally:
            _borrowers -= 1


def _take_ready() -> Process | None:
    for process in [process for process in reversed(_idle) if not process.is_starting]:
        _idle.remove(process)
        if process.has_failed or process.alive():
            return process
        process.end()
    return None


def give_back(process: Process) -> None:
    with _changed:
        process.idle_since = time.monotonic()
        _idle.append(process)
        _changed.notify()


def retire_idle(*, at_once: bool) -> None:
    """End the processes that are idle now. Unless `at_once`, a job that follows directly may keep them."""
    now = time.monotonic()

    def retire() -> None:
        with _changed:
            retired = [process for process in _idle if process.idle_since <= now]
            _idle[:] = [process for process in _idle if process.idle_since > now]
        for process in retired:
            process.end()

    if at_once:
        retire()
    elif _idle:
        timer = threading.Timer(_GRACE_SECONDS, retire)
        timer.daemon = True
        timer.start()


@atexit.register
def _end_all() -> None:
    for process in list(_living):  # so that they all end at the same time
        process.kill()
    for process in list(_living):
        process.end()


def _disown_all() -> None:
    global _changed, _borrowers
    _changed, _borrowers = threading.Condition(), 0
    _idle.clear()
    for process in list(_living):
        process.disown()


os.register_at_fork(after_in_child=_disown_all)
