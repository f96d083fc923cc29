"""How the driver reaches a group's workers, and workers that are threads of its own process."""

import weakref
from collections.abc import Hashable, Mapping
from contextvars import copy_context
from queue import Empty
from typing import Any, NamedTuple, Protocol
from uuid import uuid4

from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.engine import Engine, leased
from shoal.runtime.group.communicator import in_process_workers
from shoal.runtime.group.worker import Command, Worker, WorkerUpdate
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

    def send_commands(self, commands: Mapping[int, Command]) -> list[WorkerUpdate]:
        """Give some ranks a command each, and wait for their updates. It may raise Lost."""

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

    def send(self, bundle: list[Packed]) -> object:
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
        self._workers = [
            Worker(
                rank, count, _LocalTransport(self.addresses), leased(engine, engine.workers, engine.memory)
            )
            for rank in range(count)
        ]
        _living.update(
            {address.name: worker for address, worker in zip(self.addresses, self._workers, strict=True)}
        )

    def send_commands(self, commands: Mapping[int, Command]) -> list[WorkerUpdate]:
        for rank, command in commands.items():
            context = copy_context()
            context.run(in_process_workers.set, 0)
            self._workers[rank].take(command, context)
        return [self._update_of(self._workers[rank]) for rank in commands]

    def _update_of(self, worker: Worker) -> WorkerUpdate:
        while True:
            try:
                return worker.updates.get(timeout=POLL_SECONDS)
            except Empty:
                check_cancelled()

    def are_current(self) -> bool:
        return True

    def drop(self, key: int) -> None:
        for worker in self._workers:
            worker.drop(key)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
