"""This interpreter's worker processes, started by loky and kept from job to job.

Each has its own connection and takes one task at a time. So a death is charged to one task only, and one
task can be stopped while the others go on. Neither holds for loky's executor, whose workers share a queue.
"""

import atexit
import os
import pickle
import signal
import socket
import struct
import threading
import time
from contextlib import suppress
from multiprocessing import resource_tracker
from typing import Any

from loky.backend import resource_tracker as loky_tracker
from loky.backend.popen_loky_posix import Popen
from loky.backend.process import LokyProcess

from shoal.runtime.executors.worker import perform
from shoal.runtime.scheduler.calls import Lost

_GRACE_SECONDS = 2.0
_idle: list["Process"] = []
_living: set["Process"] = set()


class Process:
    def __init__(self) -> None:
        self.idle_since = 0.0
        self._environment = dict(os.environ)
        self._ending = threading.Lock()
        self._channel, far_channel = socket.socketpair()
        self._lifeline, far_lifeline = socket.socketpair()
        self._channel.setblocking(True)
        # The child inherits this mask, so Ctrl-C cannot reach it before it has left our process group.
        # Starting a tracker would clear the mask.
        resource_tracker.ensure_running()
        loky_tracker.ensure_running()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            with far_channel, far_lifeline:
                # Not `start()`, whose list of children is wrong after a fork and is barred to daemons.
                self._child = Popen(
                    LokyProcess(target=_serve, args=(far_channel, far_lifeline), daemon=False)
                )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _living.add(self)

    def perform(self, *request: object) -> Any:
        environment = dict(os.environ)
        try:
            _send(self._channel, (environment if environment != self._environment else None, request))
            self._environment = environment
            return _receive(self._channel)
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
            for send in (os.kill, os.killpg):
                with suppress(ProcessLookupError, PermissionError):
                    send(self._child.pid, signal.SIGKILL)
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)

    def end(self) -> None:
        with self._ending:
            self.kill()
            self._child.wait()
            self.disown()

    def disown(self) -> None:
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


def _serve(channel: socket.socket, lifeline: socket.socket) -> None:
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # discards one that is pending
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for connection in (channel, lifeline):
        connection.setblocking(True)
        connection.set_inheritable(False)

    def die_with_driver() -> None:
        lifeline.recv(1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=die_with_driver, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            _send(channel, _answer(*_receive(channel)))


def _answer(environment: dict[str, str] | None, request: tuple[Any, ...]) -> object:
    if environment is not None:
        os.environ.clear()
        os.environ.update(environment)
    return perform(*request)


def _send(channel: socket.socket, message: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    data = pickle.dumps(message, 5, buffer_callback=buffers.append)
    views = [buffer.raw() for buffer in buffers]
    channel.sendall(struct.pack(f"{len(views) + 2}Q", len(views), len(data), *map(len, views)) + data)
    for view in views:
        channel.sendall(view)


def _receive(channel: socket.socket) -> Any:
    def read(size: int) -> bytearray:
        rest = memoryview(buffer := bytearray(size))
        while rest:
            if not (count := channel.recv_into(rest, 0, socket.MSG_WAITALL)):
                raise EOFError
            rest = rest[count:]
        return buffer

    count, size = struct.unpack("2Q", read(16))
    sizes = struct.unpack(f"{count}Q", read(8 * count))
    return pickle.loads(read(size), buffers=[pickle.PickleBuffer(read(size)) for size in sizes])
