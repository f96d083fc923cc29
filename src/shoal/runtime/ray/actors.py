"""A group's workers as Ray actors, one to a machine.

They claim no CPU from Ray. A graph stays on its machines between algorithms, and the tasks of the tables
that come between would starve.
"""

import time
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import Context
from typing import Any, NamedTuple
from uuid import uuid4

import ray
from ray import exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from shoal.errors import ClusterError, ShoalError
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.engine import Engine, leased
from shoal.runtime.events import report
from shoal.runtime.group.worker import Command, Worker, WorkerUpdate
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
#: One runs the calls, and the rest serve results to whoever reads them.
_THREADS = 5


@contextmanager
def _translating(doing: str) -> Iterator[None]:
    check_connected()
    try:
        yield
    except exceptions.RayError as error:
        raise translated(error, doing, []) from None


class _ObjectStore:
    def __init__(self, addresses: list["_ActorAddress"]) -> None:
        self._addresses = addresses

    def read(self, rank: int, key: Hashable, request: Packed) -> Packed:
        return self._addresses[rank].call("read_window", key, request)

    def send(self, bundle: list[Packed]) -> object:
        with _translating("sending to another machine"):
            return ray.put(bundle)

    def collect(self, ref: Any) -> list[Packed]:
        with _translating("fetching from another machine"):
            return ray.get(ref)


class _Actor:
    def join(self, rank: int, addresses: list["_ActorAddress"], terms: TaskOptions) -> ClusterError | None:
        if terms.versions != versions():
            return mismatch(terms.versions)
        import pyarrow  # noqa: F401 (so that its pool can be sized)

        use_threads(terms.cpus)
        engine = leased(Engine(scratch=terms.scratch), terms.cpus, terms.memory)
        sweep(engine.scratch)  # of the worker that was here before, which was killed
        self._worker = Worker(rank, len(addresses), _ObjectStore(addresses), engine)
        return None

    def step(self, command: Command) -> WorkerUpdate:
        self._worker.take(command, Context())
        return self._worker.updates.get()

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
    num_cpus=0, max_concurrency=_THREADS, concurrency_groups={"windows": 2}, enable_task_events=False
)(_Actor)  # type: ignore[call-overload]


class _ActorAddress(NamedTuple):
    """By name, since a pickled handle would keep its actor for ever."""

    name: str
    is_remote: bool = True

    def read(self, key: int, request: Packed) -> Packed:
        return self.call("read", key, request)

    def call(self, method: str, key: Hashable, request: Packed) -> Packed:
        with _translating("reading a result"):
            try:
                actor = ray.get_actor(self.name, _NAMESPACE)
            except ValueError:
                raise Lost("its worker has ended") from None
            answer: Any = ray.get(getattr(actor, method).remote(key, request))
        if isinstance(answer, Exception):
            raise answer
        return answer


class RayWorkers:
    def __init__(self, engine: Engine, waits_for_machines: bool) -> None:
        self._limits = MachineLimits(engine)
        machines = self._limits.budgets(await_machines(engine, self._limits, after_loss=waits_for_machines))
        report("starting workers")
        self.machines = frozenset(machines)
        self.addresses = [_ActorAddress(uuid4().hex) for _ in machines]
        scratch = str(engine.scratch) if "scratch" in engine._stated else None
        self._actors, self._joining = [], []
        for rank, (node, size) in enumerate(sorted(machines.items())):
            place = NodeAffinitySchedulingStrategy(node, soft=False)
            name = self.addresses[rank].name
            actor = _remote_actor.options(name=name, namespace=_NAMESPACE, scheduling_strategy=place).remote()
            self._actors.append(actor)
            self._joining.append(
                actor.join.remote(rank, self.addresses, TaskOptions(0, *size, scratch, versions()))
            )

    def send_commands(self, commands: Mapping[int, Command]) -> list[WorkerUpdate]:
        with _translating("a graph's job"):
            joining, self._joining = self._joining, []
            if refusal := next(filter(None, self._await(joining, executor.PLACEMENT_SECONDS)), None):
                raise refusal
            if joining:  # the workers' own stages are heard of only at their first collective
                report("working on the cluster")
            return self._await(
                [self._actors[rank].step.remote(command) for rank, command in commands.items()]
            )

    def _await(self, refs: list[Any], seconds: float = float("inf")) -> list[Any]:
        """Those that have answered are watched too, since the rest may be waiting for their data."""
        started = surveyed = time.monotonic()
        while True:
            with suppress(exceptions.GetTimeoutError):
                return ray.get(refs, timeout=POLL_SECONDS)
            check_cancelled()
            if (now := time.monotonic()) - surveyed > _SURVEY_SECONDS:
                surveyed = now
                if not self.machines <= self._limits.machines().keys():
                    raise Lost("a machine was lost")
                if now - started > seconds:
                    raise ClusterError(f"a machine of the cluster started no worker in {seconds:g} seconds")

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
