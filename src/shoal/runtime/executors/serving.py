"""The main loop of a worker process on this machine, and the messages on its connection."""

import gc
import os
import pickle
import signal
import socket
import struct
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

from shoal.runtime.executors.worker import perform
from shoal.runtime.lazy import imported


class ProcessSettings(NamedTuple):
    """What a task finds as it is in the driver."""

    environment: dict[str, str]
    arguments: list[str]
    #: Without it, a task could not use a proxy from a `multiprocessing.Manager`.
    authentication_key: bytes | None

    @classmethod
    def current(cls) -> "ProcessSettings":
        processes = imported("multiprocessing.process")
        key = bytes(processes.current_process().authkey) if processes else None
        return cls(dict(os.environ), list(sys.argv), key)

    def adopt(self) -> None:
        os.environ.clear()
        os.environ.update(self.environment)
        sys.argv = self.arguments
        if self.authentication_key is not None:
            from multiprocessing import current_process, resource_tracker

            current_process().authkey = self.authentication_key
            # A tracker would remove the driver's SharedMemory, once opened here, when this process ends.
            vars(resource_tracker).update(register=_ignore, unregister=_ignore)


def _ignore(name: str, kind: str) -> None:
    pass


def serve(channel_descriptor: int, lifeline_descriptor: int, modules: Sequence[str]) -> None:
    """Import the modules, greet the driver, and answer its requests until it closes the channel.

    The lifeline closes only when the driver ends.
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    channel, lifeline = (socket.socket(fileno=number) for number in (channel_descriptor, lifeline_descriptor))
    for connection in (channel, lifeline):
        connection.setblocking(True)
        connection.set_inheritable(False)

    def die_with_driver() -> None:
        lifeline.recv(1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=die_with_driver, daemon=True).start()
    # What libraries make as they load lasts for ever, so no collection need look at it.
    gc.disable()
    for module in modules:
        import_module(module)
    gc.freeze()
    gc.enable()
    with suppress(EOFError, ConnectionError):
        send(channel, None)
        while True:
            send(channel, _answer(*receive(channel)))


def _answer(settings: ProcessSettings | None, request: tuple[Any, ...]) -> object:
    if settings:
        settings.adopt()
    return perform(*request)


def send(channel: socket.socket, message: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    data = pickle.dumps(message, 5, buffer_callback=buffers.append)
    views = [buffer.raw() for buffer in buffers]
    channel.sendall(struct.pack(f"{len(views) + 2}Q", len(views), len(data), *map(len, views)) + data)
    for view in views:
        channel.sendall(view)


def receive(channel: socket.socket) -> Any:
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
