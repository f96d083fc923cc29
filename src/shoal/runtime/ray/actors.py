"""A group's workers as Ray actors, one to a machine.

They claim no CPU from Ray. A graph stays on its machines between algorithms, and the tasks of the tables
that come between would starve.
"""

import threading
import time
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from queue import SimpleQueue
from typing import Any, NamedTuple
from uuid import uuid4

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from shoal.errors import ClusterError, ShoalError
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.engine import Engine, leased
from shoal.runtime.events import report
from shoal.runtime.group.communicator import INLINE_BYTES
from shoal.runtime.group.exchange import Message
from shoal.runtime.group.worker import Command, StartCall, Worker, WorkerUpdate
from shoal.runtime.group.workers import POLL_SECONDS
from shoal.runtime.leftovers import sweep
from shoal.runtime.ray import executor
from shoal.runtime.ray.autoscaling import await_machines
from shoal.runtime.ray.connection import check_connected
from shoal.runtime.ray.machines import MachineLimits
from shoal.runtime.ray.objects import translated
from shoal.runtime.ray.remote import TaskOptions, mismatch, use_threads, versions
from shoal.runtime.scheduler.calls import Lost
from shoal.runtime.serialize.pickling import Packed

_NAMESPACE = "shoal"
_SURVEY_SECONDS = 1.0
#: These serve results to whoever reads them.
_THREADS = 4
_MOST_UNCONFIRMED = 256
_ENVIRONMENT = {
    # Ray passes arguments above 100 kB through the object store, which takes two to seven times the CPU.
    "RAY_max_direct_call_object_size": str(2 * INLINE_BYTES),
    "RAY_task_rpc_inlined_bytes_limit": str(2 * INLINE_BYTES),
    # The driver reports a loss once, and Ray would print it for each message that it affects.
    "RAY_IGNORE_UNHANDLED_ERRORS": "1",
}


def _environment(cpus: int) -> dict[str, str]:
    """glibc would give each of a worker's many threads a heap, and each heap keeps pages that were freed."""
    return _ENVIRONMENT | {"MALLOC_ARENA_MAX": str(cpus)}


@contextmanager
def _translating(doing: str) -> Iterator[None]:
    check_connected()
    try:
        yield
    except exceptions.RayError as error:
        raise translated(error, doing, []) from None


def _result(ref: Any) -> Packed:
    answer = ray.get(ref)
    if isinstance(answer, Exception):
        raise answer
    return answer


def _ready(refs: list[Any]) -> tuple[list[Any], list[Any]]:
    """Those that are ready now, and the rest."""
    return ray.wait(refs, num_returns=len(refs), timeout=0)


class _RayTransport:
    def __init__(self, actors: list[Any]) -> None:
        self._actors = actors
        self._unconfirmed: list[Any] = []
        #: A call that waits in `ask` shares the transport with the calls that its host makes.
        self._lock = threading.RLock()

    def post(self, rank: int, message: Message) -> None:
        with self._lock, _translating("sending to another machine"):
            if len(self._unconfirmed) >= _MOST_UNCONFIRMED:
                self.confirm()
            self._unconfirmed.append(self._actors[rank].take.remote(message))

    def confirm(self) -> None:
        with self._lock, _translating("sending to another machine"):
            ray.get(self._unconfirmed)
            self._unconfirmed.clear()

    def read(self, rank: int, key: Hashable, request: Packed) -> Packed:
        with _translating("reading from another machine"):
            return _result(self._actors[rank].read_window.remote(key, request))

    def store(self, bundle: list[Packed]) -> object:
        with _translating("sending to another machine"):
            return ray.put(bundle)

    def collect(self, ref: Any) -> list[Packed]:
        with _translating("fetching from another machine"):
            return ray.get(ref)


class _Actor:
    def join(self, rank: int, actors: list[Any], terms: TaskOptions) -> ClusterError | None:
        if terms.versions != versions():
            return mismatch(terms.versions)
        import pyarrow  # noqa: F401 (so that its pool can be sized)

        use_threads(terms.cpus)
        engine = leased(Engine(scratch=terms.scratch), terms.cpus, terms.memory)
        sweep(engine.scratch)  # of the worker that was here before, which was killed
        self._updates: SimpleQueue[WorkerUpdate] = SimpleQueue()
        self._worker = Worker(rank, len(actors), _RayTransport(actors), engine, self._updates.put)
        return None

    # It never waits, so a message arrives whatever the worker is doing.
    @ray.method(concurrency_group="messages")
    def take(self, command: Command) -> None:
        if isinstance(command, StartCall):
            self._worker.start(command, Context())
        else:
            self._worker.deliver(command)

    @ray.method(concurrency_group="updates")
    def updates(self) -> list[WorkerUpdate]:
        return [self._updates.get(), *(self._updates.get() for _ in range(self._updates.qsize()))]

    def read(self, key: int, request: Packed) -> Packed | Exception:
        try:
            return self._worker.read(key, request)
        except (ShoalError, Lost) as error:
            return error

    # These have threads of their own, since every thread that serves a result may be waiting for a window.
    @ray.method(concurrency_group="windows")
    def read_window(self, key: Hashable, request: Packed) -> Packed | Exception:
        try:
            return self._worker.read_window(key, request)
        except (ShoalError, Lost) as error:
            return error

    def drop(self, key: int) -> None:
        self._worker.drop(key)


_remote_actor: Any = ray.remote(
    num_cpus=0,
    max_concurrency=_THREADS,
    concurrency_groups={"messages": 1, "updates": 1, "windows": 2},
    enable_task_events=False,
)(_Actor)  # type: ignore[call-overload]


class _ActorAddress(NamedTuple):
    """By name, since a pickled handle would keep its actor for ever."""

    name: str
    is_remote: bool = True

    def read(self, key: int, request: Packed) -> Packed:
        with _translating("reading a result"):
            try:
                actor = ray.get_actor(self.name, _NAMESPACE)
            except ValueError:
                raise Lost("its worker has ended") from None
            return _result(actor.read.remote(key, request))


class RayWorkers:
    def __init__(self, engine: Engine, waits_for_machines: bool) -> None:
        self._limits = MachineLimits(engine)
        machines = self._limits.budgets(await_machines(engine, self._limits, after_loss=waits_for_machines))
        report("starting workers")
        self.machines = frozenset(machines)
        self.addresses = [_ActorAddress(uuid4().hex) for _ in machines]
        scratch = str(engine.scratch) if "scratch" in engine._stated else None
        nodes = sorted(machines)
        self._actors = [
            _remote_actor.options(
                name=address.name,
                namespace=_NAMESPACE,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
                runtime_env={"env_vars": _environment(machines[node].cpus)},
            ).remote()
            for address, node in zip(self.addresses, nodes, strict=True)
        ]
        self._joining = [
            actor.join.remote(rank, self._actors, TaskOptions(0, *machines[nodes[rank]], scratch, versions()))
            for rank, actor in enumerate(self._actors)
        ]
        #: The call that waits for a worker's next updates, by rank.
        self._listening: dict[int, Any] = {}
        self._unconfirmed: list[Any] = []
        self._surveyed = time.monotonic()

    def send(self, rank: int, command: Command) -> None:
        with _translating("a graph's job"):
            if self._joining:
                self._await_joining()
            self._unconfirmed.append(self._actors[rank].take.remote(command))

    def receive(self, ranks: Collection[int]) -> list[WorkerUpdate]:
        with _translating("a graph's job"):
            self._watch()
            for rank in set(ranks) - self._listening.keys():
                self._listening[rank] = self._actors[rank].updates.remote()
            refs = [*self._listening.values()]
            has_news, _ = ray.wait(refs, timeout=POLL_SECONDS)
            if self._unconfirmed and (not has_news or len(self._unconfirmed) >= _MOST_UNCONFIRMED):
                sent, self._unconfirmed = _ready(self._unconfirmed)
                ray.get(sent)  # It raises if a command was lost, for which its worker would wait for ever.
            ready = set(_ready(refs)[0])
            heard = [self._listening.pop(rank) for rank, ref in [*self._listening.items()] if ref in ready]
            return [update for updates in ray.get(heard) for update in updates]

    def _await_joining(self) -> None:
        deadline = time.monotonic() + (seconds := executor.PLACEMENT_SECONDS)
        while True:
            with suppress(exceptions.GetTimeoutError):
                refusals = ray.get(self._joining, timeout=POLL_SECONDS)
                break
            self._watch()
            if time.monotonic() > deadline:
                raise ClusterError(f"a machine of the cluster started no worker in {seconds:g} seconds")
        if refusal := next(filter(None, refusals), None):
            raise refusal
        self._joining = []
        report(
            "working on the cluster"
        )  # The workers' own stages are heard of only at their first collective.

    def _watch(self) -> None:
        """Workers that have ended are watched too, since the rest may be waiting for their data."""
        check_cancelled()
        if (now := time.monotonic()) - self._surveyed > _SURVEY_SECONDS:
            self._surveyed = now
            if not self.machines <= self._limits.machines().keys():
                raise Lost("a machine was lost")

    def are_current(self) -> bool:
        return self.machines == self._limits.machines().keys()

    def drop(self, key: int) -> None:
        with suppress(ClusterError, Lost), _translating("dropping a graph"):
            for actor in self._actors:
                actor.drop.remote(key)

    def close(self) -> None:
        with suppress(ClusterError, Lost), _translating("ending a job"):
            for actor in self._actors:
                ray.kill(actor)
