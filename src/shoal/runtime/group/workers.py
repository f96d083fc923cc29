"""How the driver reaches a group's workers, and workers that are threads of its own process."""

import pickle
import weakref
from collections.abc import Collection, Hashable
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol
from uuid import uuid4

from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.engine import Engine, leased
from shoal.runtime.group.communicator import in_process_workers
from shoal.runtime.group.exchange import Message
from shoal.runtime.group.worker import Command, StartCall, Worker, WorkerUpdate
from shoal.runtime.scheduler.calls import Lost
from shoal.runtime.serialize.pickling import Packed

POLL_SECONDS = 0.1


class Address(Protocol):
    """Pickles, and reaches one worker."""

    @property
    def is_remote(self) -> bool: ...

    def read(self, key: int, request: Packed) -> Packed: ...


class WorkerSet(Protocol):
    addresses: list[Any]

    @property
    def machines(self) -> Hashable:
        """Tells this set of machines from another."""

    def send(self, rank: int, command: Command) -> None:
        """Does not wait for the command to arrive. It may raise Lost."""

    def receive(self, ranks: Collection[int]) -> list[WorkerUpdate]:
        """Wait up to POLL_SECONDS for updates from these ranks, each one's in order. It may raise Lost."""

    def are_current(self) -> bool:
        """Whether they are still all the machines that there are."""

    def drop(self, key: int) -> None: ...

    def close(self) -> None: ...


_living: weakref.WeakValueDictionary[str, Worker] = weakref.WeakValueDictionary()


class _LocalAddress(NamedTuple):
    name: str
    is_remote: bool = False

    def read(self, key: int, request: Packed) -> Packed:
        return _copied(self.worker().read(key, request))

    def worker(self) -> Worker:
        if (worker := _living.get(self.name)) is None:
            raise Lost("its worker has ended")
        return worker


class _LocalTransport:
    def __init__(self, addresses: list[_LocalAddress]) -> None:
        self._addresses = addresses

    def read(self, rank: int, key: Hashable, request: Packed) -> Packed:
        return _copied(self._addresses[rank].worker().read_window(key, _copied(request)))

    def post(self, rank: int, message: Message) -> None:
        buffers: list[Any] = []
        data = pickle.dumps(message, 5, buffer_callback=buffers.append)
        copy = pickle.loads(data, buffers=_copied(Packed(data, buffers)).buffers)
        self._addresses[rank].worker().deliver(copy)

    def confirm(self) -> None:
        pass

    def store(self, bundle: list[Packed]) -> object:
        return list(map(_copied, bundle))

    def collect(self, ref: Any) -> list[Packed]:
        return ref


def _copied(packed: Packed) -> Packed:
    """Read-only, as a cluster would deliver it."""
    return Packed(packed.data, [bytes(buffer.raw()) for buffer in packed.buffers])


class InProcessWorkers:
    def __init__(self, engine: Engine, count: int) -> None:
        self.machines = count
        self.addresses = [_LocalAddress(uuid4().hex) for _ in range(count)]
        self._updates: SimpleQueue[WorkerUpdate] = SimpleQueue()
        transport = _LocalTransport(self.addresses)
        self._workers = [
            Worker(rank, count, transport, leased(engine, engine.workers, engine.memory), self._updates.put)
            for rank in range(count)
        ]
        _living.update(
            {address.name: worker for address, worker in zip(self.addresses, self._workers, strict=True)}
        )

    def send(self, rank: int, command: Command) -> None:
        if isinstance(command, StartCall):
            context = copy_context()
            context.run(in_process_workers.set, 0)
            self._workers[rank].start(command, context)
        else:
            self._workers[rank].deliver(command)

    def receive(self, ranks: Collection[int]) -> list[WorkerUpdate]:
        check_cancelled()
        try:
            return [self._updates.get(timeout=POLL_SECONDS)]
        except Empty:
            return []

    def are_current(self) -> bool:
        return True

    def drop(self, key: int) -> None:
        for worker in self._workers:
            worker.drop(key)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
