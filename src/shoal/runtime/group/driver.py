"""The driver's side of a group: it runs functions on all workers, and remembers how each value was made.

Any loss ends all the workers. New ones start on the machines that are left, and make the values that are
still needed again, by the same calls.
"""

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from shoal.errors import ClusterError
from shoal.runtime.engine import current_engine
from shoal.runtime.events import RECOVERING, report
from shoal.runtime.executors.worker import PickledCall, pickle_call
from shoal.runtime.group.calls import GroupCall, Totals
from shoal.runtime.group.communicator import in_process_workers
from shoal.runtime.group.worker import StartCall
from shoal.runtime.group.workers import Address, InProcessWorkers, WorkerSet
from shoal.runtime.scheduler.calls import Lost, Placeholder, Stored, replaced
from shoal.runtime.scheduler.refs import scheduling
from shoal.runtime.serialize.pickling import pack, unpack

Value = TypeVar("Value")

#: Losses that leave the same machines, such as a worker that is killed for lack of memory.
MOST_LOSSES = 4
_keys, _call_numbers = itertools.count(), itertools.count()


class Scattered(NamedTuple):
    """An argument that differs by worker. `scatter(count)` gives each one's, anew after every loss."""

    scatter: Callable[[int], Sequence[Any]]


@dataclass(eq=False)
class _Lineage:
    pickled: PickledCall
    kept: dict[int, "_Lineage"]
    scattered: dict[int, Scattered]
    host: object
    #: Is given the first summaries and later ones, and raises if they show that the value has changed.
    check: Callable[[list[Any], list[Any]], None] | None
    key: int = field(default_factory=lambda: next(_keys))
    summaries: list[Any] = field(default_factory=list)
    addresses: list[Address] = field(default_factory=list)
    is_referenced: bool = True


class Distributed:
    """A value on each worker. They are dropped with it."""

    def __init__(self, group: "WorkerGroup", lineage: _Lineage) -> None:
        self.group, self._lineage = group, lineage
        # A finalizer may run anywhere, so it only posts the work to the scheduler.
        weakref.finalize(self, scheduling.post, group._release, lineage).atexit = False

    @property
    def summaries(self) -> list[Any]:
        return self._lineage.summaries

    def remote_parts(self) -> list["RemotePart"]:
        """Good until the next loss."""
        self.group.evaluate(_nothing, self)
        return [RemotePart(address, self._lineage.key) for address in self._lineage.addresses]


class RemotePart(NamedTuple):
    """One worker's part of a Distributed. It pickles."""

    address: Address
    key: int

    def read(self, function: Callable[..., Value], *arguments: Any) -> Value:
        """`function(value, *arguments)`, called on the worker. It may raise Lost."""
        return unpack(self.address.read(self.key, pack((function, arguments), "a request")))


class WorkerGroup:
    def __init__(self, start: Callable[[bool], WorkerSet]) -> None:
        """`start` is told whether to wait for machines if there are none."""
        self._start = start
        self._workers: WorkerSet | None = None
        self._closing: Callable[[], object] = _nothing
        self._made: set[int] = set()
        self._released: list[int] = []
        #: Not held while an argument is scattered, which may run a query that reads from this group.
        self._lock = threading.RLock()
        #: The calls under way.
        self._depth = 0
        self._process = os.getpid()
        #: False once a value has depended on timing, and so may differ when it is made again.
        self.is_repeatable = True
        self._totals = Totals()
        self._innermost_call: GroupCall | None = None

    @property
    def sent_bytes(self) -> int:
        return self._totals.sent_bytes

    @property
    def cpu_seconds(self) -> float:
        return self._totals.cpu_seconds

    def start(self) -> None:
        """Let the workers start now, while the driver gets their first call ready."""
        self._started_workers(waits_for_machines=False)

    def make(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        summarise: Callable[[Any], Any],
        host: object = None,
        check: Callable[[list[Any], list[Any]], None] | None = None,
    ) -> Distributed:
        """Call `function` on every worker, which keeps its value and returns a small summary of it.

        Arguments may be Distributed or Scattered. The others are pickled now. `host` answers `ask`.
        """
        if self._process != os.getpid():
            raise ClusterError("a forked process cannot use its parent's graphs on a cluster")
        kept = {at: given._lineage for at, given in enumerate(arguments) if isinstance(given, Distributed)}
        scattered = {at: given for at, given in enumerate(arguments) if isinstance(given, Scattered)}
        shared = [None if at in kept or at in scattered else given for at, given in enumerate(arguments)]
        lineage = _Lineage(
            pickle_call((function, summarise, shared), "the job"), kept, scattered, host, check
        )
        distributed = Distributed(self, lineage)
        with self._lock:
            self._depth += 1
        try:
            with self._lock:
                if self._depth == 1 and self._workers and not self._made and not self._workers.are_current():
                    self._stop_workers()
            self._make_with_recovery(lineage)
        finally:
            with self._lock:
                self._depth -= 1
                self._drop_released()
        return distributed

    def evaluate(self, function: Callable[..., Value], *arguments: Any) -> list[Value]:
        """Each worker's small result."""
        return self.make(function, *arguments, summarise=_itself).summaries

    def _make_with_recovery(self, wanted: _Lineage) -> None:
        losses: dict[Hashable, int] = {}
        while True:
            workers = self._started_workers(waits_for_machines=bool(losses))
            try:
                return self._make_all(wanted, workers)
            except Lost as loss:
                self._stop_if_current(workers)
                losses[workers.machines] = losses.get(workers.machines, 0) + 1
                if losses[workers.machines] == MOST_LOSSES:
                    raise ClusterError(
                        f"the job failed {MOST_LOSSES} times on the same machines, last because {loss}"
                    ) from None
                report(RECOVERING, sum(losses.values()))

    def _started_workers(self, *, waits_for_machines: bool) -> WorkerSet:
        with self._lock:
            if self._workers is None:
                self._workers = self._start(waits_for_machines)
                closing = self._closing = weakref.finalize(self, scheduling.post, self._workers.close)
                closing.atexit = False
            return self._workers

    def _stop_if_current(self, workers: WorkerSet) -> None:
        with self._lock:
            if self._workers is workers:
                self._stop_workers()

    def _stop_workers(self) -> None:
        self._closing()
        self._workers, self._made = None, set()

    def _release(self, lineage: _Lineage) -> None:
        lineage.is_referenced = False
        # While a call runs, it may need the value to make another again. It drops it when it ends.
        self._released.append(lineage.key)
        if self._lock.acquire(blocking=False):
            try:
                self._drop_released()
            finally:
                self._lock.release()

    def _drop_released(self) -> None:
        while self._released and not self._depth:
            self._made.discard(key := self._released.pop())
            if self._workers:
                self._workers.drop(key)

    def _make_all(self, wanted: _Lineage, workers: WorkerSet) -> None:
        needed, waiting = {wanted}, [wanted]
        while waiting:
            more = {used for used in waiting.pop().kept.values() if used.key not in self._made} - needed
            needed, waiting = needed | more, waiting + list(more)
        for lineage in sorted(needed, key=lambda used: used.key):  # a value comes after its inputs
            if lineage.key not in self._made:
                self._make(lineage, workers)
                if not lineage.is_referenced:
                    self._released.append(lineage.key)

    def _make(self, lineage: _Lineage, workers: WorkerSet) -> None:
        count = len(workers.addresses)
        scattered = {at: given.scatter(count) for at, given in lineage.scattered.items()}
        kept = {at: used.key for at, used in lineage.kept.items()}

        def start(call: int, rank: int) -> StartCall:
            stored: list[Stored] = []
            own = replaced(
                {at: values[rank] for at, values in scattered.items()},
                Stored,
                lambda item: stored.append(item) or Placeholder(len(stored) - 1),  # type: ignore[func-returns-value]
            )
            return StartCall(call, lineage.key, lineage.pickled, kept, pack(own, "the input"), stored)

        with self._lock:
            if lineage.key in self._made:  # by another thread, meanwhile
                return
            summaries = self._run_call(workers, start, lineage.host)
            if lineage.check and lineage.summaries:
                lineage.check(lineage.summaries, summaries)
            lineage.summaries, lineage.addresses = summaries, workers.addresses
            self._made.add(lineage.key)

    def _run_call(
        self, workers: WorkerSet, start: Callable[[int, int], StartCall], host: object
    ) -> list[Any]:
        def if_current() -> WorkerSet:
            if self._workers is not workers:
                raise Lost("a machine was lost")
            return workers

        number, outer = next(_call_numbers), self._innermost_call
        call = self._innermost_call = GroupCall(number, if_current, host, self._totals, outer)
        try:
            return call.run([start(number, rank) for rank in range(len(workers.addresses))])
        finally:
            self._innermost_call = outer
            if call.running:  # as after Ctrl-C or a loss
                self._stop_if_current(workers)


def _nothing(*_: object) -> None:
    pass


def _itself(value: Value) -> Value:
    return value


_groups: weakref.WeakValueDictionary[Hashable, WorkerGroup] = weakref.WeakValueDictionary()
#: Starting workers takes seconds, so the last group stays even when it holds nothing.
_latest: list[WorkerGroup] = []


def current_group() -> WorkerGroup:
    """The group, where `has_group()`. Engines with the same limits share their group."""
    engine = current_engine()
    if count := in_process_workers.get():
        return WorkerGroup(lambda _: InProcessWorkers(engine, in_process_workers.get() or count))
    from shoal.runtime.ray import members_for

    key = engine.cluster, os.getpid(), *((name, getattr(engine, name)) for name in sorted(engine._stated))
    _latest[:] = [group := _groups.setdefault(key, WorkerGroup(partial(members_for, engine)))]
    return group
