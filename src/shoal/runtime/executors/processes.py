"""This interpreter's worker processes, which are kept from job to job.

Each has its own connection and takes one task at a time. So a death is charged to one task only, and one
task can be stopped while the others go on. Neither holds for a pool whose workers share a queue.
"""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from shoal.runtime.executors.serving import ProcessSettings, receive, send, serve
from shoal.runtime.scheduler.calls import Lost

_GRACE_SECONDS = 2.0
# It takes the driver's import path, and does not import the driver's script.
_MAIN = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    f"from {serve.__module__} import serve; serve(*map(int, sys.argv[1:3]))"
)
_idle: list["Process"] = []
_living: set["Process"] = set()


class Process:
    def __init__(self) -> None:
        self.idle_since = 0.0
        self._settings: ProcessSettings | None = None
        self._ending = threading.Lock()
        self._channel, far_channel = socket.socketpair()
        self._lifeline, far_lifeline = socket.socketpair()
        self._channel.setblocking(True)
        with far_channel, far_lifeline:
            descriptors = far_channel.fileno(), far_lifeline.fileno()
            self._child = subprocess.Popen(
                [sys.executable, "-c", _MAIN, *map(str, (*descriptors, *sys.path))],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                start_new_session=True,  # out of the reach of Ctrl-C
            )
        _living.add(self)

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


def borrow() -> Process:
    while True:
        try:
            process = _idle.pop()
        except IndexError:
            return Process()
        if process.alive():
            return process
        process.end()


def give_back(process: Process) -> None:
    process.idle_since = time.monotonic()
    _idle.append(process)


def retire_idle(*, at_once: bool) -> None:
    """End the processes that are idle now. Unless `at_once`, a job that follows directly may keep them."""
    now = time.monotonic()

    def retire() -> None:
        for process in [process for process in _idle if process.idle_since <= now]:
            with suppress(ValueError):  # it has just been borrowed
                _idle.remove(process)
                process.end()

    if at_once:
        retire()
    elif _idle:
        timer = threading.Timer(_GRACE_SECONDS, retire)
        timer.daemon = True
        timer.start()


@atexit.register
def _end_all() -> None:
    for process in list(_living):
        process.end()


def _disown_all() -> None:
    _idle.clear()
    for process in list(_living):
        process.disown()


os.register_at_fork(after_in_child=_disown_all)
