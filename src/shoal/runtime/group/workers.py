"""How the driver reaches a group's members, and members that are threads of its own process."""

import weakref
from collections.abc import Hashable, Mapping
from contextvars import ContextVar, copy_context
from queue import Empty
from typing import Any, NamedTuple, Protocol
from uuid import uuid4

from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.engine import Engine, leased
from shoal.runtime.group.worker import Order, Turn, Worker
from shoal.runtime.scheduler.calls import Lost
from shoal.runtime.serialize.pickling import Packed

GLANCE_SECONDS = 0.1

#: So many members in this process stand in for a cluster, in tests and for measuring traffic.
in_process_workers: ContextVar[int] = ContextVar("in-process members", default=0)


class Address(Protocol):
    """Pickles, and reaches one member."""

    @property
    def is_remote(self) -> bool: ...

    def read(self, key: int, request: Packed) -> Packed: ...


class Workers(Protocol):
    addresses: list[Any]

    @property
    def machines(self) -> Hashable:
        """Tells this set of machines from another."""

    def round(self, orders: Mapping[int, Order]) -> list[Turn]:
        """Give some ranks an order each, and wait for their turns. It may raise Lost."""

    def are_current(self) -> bool:
        """Whether they are still all the machines that there are."""

    def drop(self, key: int) -> None: ...

    def close(self) -> None: ...


_living: weakref.WeakValueDictionary[str, Worker] = weakref.WeakValueDictionary()


class _LocalAddress(NamedTuple):
    name: str
    is_remote: bool = False

    def read(self, key: int, request: Packed) -> Packed:
        if (member := _living.get(self.name)) is None:
            raise Lost("its worker has ended")
        return _copied(member.read(key, request))


class _LocalPost:
    def send(self, bundle: list[Packed]) -> object:
        return list(map(_copied, bundle))

    def collect(self, ticket: Any) -> list[Packed]:
        return ticket


def _copied(packed: Packed) -> Packed:
    """Read-only, as a cluster would deliver it."""
    return Packed(packed.data, [bytes(buffer.raw()) for buffer in packed.buffers])


class InProcessWorkers:
    def __init__(self, engine: Engine, count: int) -> None:
        self.machines = count
        self._members = [
            Worker(rank, count, _LocalPost(), leased(engine, engine.workers, engine.memory))
            for rank in range(count)
        ]
        self.addresses = [_LocalAddress(uuid4().hex) for _ in self._members]
        _living.update({it.name: member for it, member in zip(self.addresses, self._members, strict=True)})

    def round(self, orders: Mapping[int, Order]) -> list[Turn]:
        for rank, order in orders.items():
            context = copy_context()
            context.run(in_process_workers.set, 0)
            self._members[rank].take(order, context)
        return [self._turn_of(self._members[rank]) for rank in orders]

    def _turn_of(self, member: Worker) -> Turn:
        while True:
            try:
                return member.turns.get(timeout=GLANCE_SECONDS)
            except Empty:
                check_cancelled()

    def are_current(self) -> bool:
        return True

    def drop(self, key: int) -> None:
        for member in self._members:
            member.drop(key)

    def close(self) -> None:
        for member in self._members:
            member.close()
