"""Attempts as Ray tasks. Ray places them, moves their data and notices deaths, but retries nothing.

Ray does not fail a request for a worker that it sent to a machine which was cut off, even once it has
declared the machine dead. Later tasks of the same shape wait for that request instead of making their own.
So each loss gives tasks a new shape, and an earlier attempt that does not end is launched again.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import ray

from shoal.errors import ClusterError, InputError
from shoal.runtime.engine import Engine
from shoal.runtime.ray.autoscaling import STARTING_SECONDS, autoscaler, await_machines
from shoal.runtime.ray.connection import check_connected
from shoal.runtime.ray.machines import MachineLimits, Size, lost_machines
from shoal.runtime.ray.objects import Object, put, translated
from shoal.runtime.ray.remote import TaskOptions, run_task, versions
from shoal.runtime.scheduler.calls import AttemptResult
from shoal.runtime.scheduler.refs import Task, scheduling

PLACEMENT_SECONDS = 60.0
_REFRESH_SECONDS = 1.0
# Ray 2.61 may still run a task that is cancelled just after its submission, and then aborts the driver.
_SETTLING_SECONDS = 0.5
# After a loss, attempts have this long to end by themselves, which spares most of them a second launch.
_RELAUNCH_SECONDS = 5.0
# A task waits behind each running one, so that no worker idles for a round trip to the driver.
_TASKS_PER_SLOT = 2

_run_task: Any = ray.remote(max_retries=0, enable_task_events=False)(run_task)  # type: ignore[call-overload]


class _Launch(NamedTuple):
    returns: list[Any]
    at: float
    #: The machines that were known to be lost by then.
    lost: frozenset[str]


@dataclass(eq=False, slots=True)
class _RayAttempt:
    name: str
    size: Size
    call: object
    outputs: int
    inputs: list[Object]
    end: Callable[[AttemptResult], None]
    placeable_at: float
    launches: list[_Launch] = field(default_factory=list)


class RayExecutor:
    remote = True
    memory = math.inf  # Ray accounts for it, machine by machine

    def __init__(self, engine: Engine) -> None:
        self._limits = MachineLimits(engine)
        self._scratch = str(engine.scratch) if "scratch" in engine._stated else None
        self._launcher = lru_cache(256)(partial(_launcher, self._limits, self._scratch))
        self._attempts: set[_RayAttempt] = set()
        self._seen: frozenset[Size] = frozenset()
        self._budgets: frozenset[Size] = frozenset()
        self._lost: frozenset[str] = frozenset()
        self._lost_at = time.monotonic()
        self._adopt(await_machines(engine, self._limits, takes_late_ones=True))

    def check(self, task: Task) -> None:
        check_connected()

        def fits() -> bool:  # on a machine that has gone, too: another may take its place
            return any(machine.holds(Size(*self.claim(task))) for machine in self._seen)

        if not fits() and not (self._refresh_machines() and fits()):
            raise InputError(
                f"{task.name} asks for {Size(*self.claim(task))}, which no machine offers. "
                f"The largest offers {max(self._seen)}"
            )

    def claim(self, task: Task) -> tuple[int, int]:
        return task.cpus, task.memory or task.cpus * self.slot_memory

    def start(
        self, task: Task, inputs: list[Any], end: Callable[[AttemptResult], None]
    ) -> Callable[[], None]:
        check_connected()
        size = Size(*self.claim(task))
        objects = [
            value if isinstance(value, Object) else put(value, f"an input of {task.name}") for value in inputs
        ]
        attempt = _RayAttempt(task.name, size, task.call, task.outputs, objects, end, time.monotonic())
        self._launch(attempt)
        self._attempts.add(attempt)
        return partial(self._close, attempt, AttemptResult())

    def store(self, value: Any) -> Any:
        return put(value, "a value")

    def review(self) -> None:
        if time.monotonic() - self._refreshed_at > _REFRESH_SECONDS:
            with suppress(ClusterError):
                machines = self._refresh_machines()
                is_growing = not self._seen <= set(machines) and autoscaler().starting
                patience = STARTING_SECONDS if is_growing else PLACEMENT_SECONDS
                scheduling.post(self._give_up_on_unplaceable, machines, patience)
                scheduling.post(self._relaunch_stranded)

    def release_idle(self, *, at_once: bool) -> None:
        """Ray retires idle workers."""

    def _launch(self, attempt: _RayAttempt) -> None:
        lost = self._lost
        launcher = self._launcher(attempt.outputs, attempt.size, lost)
        # Ray sees only top-level ObjectRefs, and starts the task where most of their bytes are.
        returns = launcher(attempt.call, *(stored.ref for stored in attempt.inputs))
        receive = partial(scheduling.post, self._receive, attempt, len(attempt.launches))
        attempt.launches.append(_Launch(returns, time.monotonic(), lost))
        returns[0].future().add_done_callback(receive)

    def _relaunch_stranded(self) -> None:
        """Ray does not say where a task is, so the earlier launch goes on, and the first to finish counts."""
        if time.monotonic() - self._lost_at < _RELAUNCH_SECONDS:
            return
        for attempt in [it for it in self._attempts if it.launches[-1].lost != self._lost]:
            try:
                check_connected()
                self._launch(attempt)
            except Exception as error:
                self._close(attempt, AttemptResult(error=error))

    def _refresh_machines(self) -> list[Size]:
        return self._adopt(self._limits.machines())

    def _adopt(self, offers: dict[str, Size]) -> list[Size]:
        machines = [*offers.values()]
        self._refreshed_at = time.monotonic()
        if (lost := lost_machines()) != self._lost:
            self._lost_at, self._lost = self._refreshed_at, lost
        if machines:
            self._seen |= frozenset(machines)
            self._budgets |= frozenset(self._limits.budgets(offers).values())
            self.slot_memory = max(1, min(budget.memory // budget.cpus for budget in self._budgets))
            self.slots = sum(machine.cpus for machine in machines)
            self.window = _TASKS_PER_SLOT * self.slots
        return machines

    def _give_up_on_unplaceable(self, machines: list[Size], patience: float) -> None:
        """Ray would wait for ever."""
        now = time.monotonic()
        for attempt in list(self._attempts):
            if any(machine.holds(attempt.size) for machine in machines):
                attempt.placeable_at = now
            elif now - attempt.placeable_at > patience:
                lack = f"for {patience:g} seconds the cluster has had no such machine"
                self._close(
                    attempt, AttemptResult(error=ClusterError(f"{attempt.name} needs {attempt.size}; {lack}"))
                )

    def _receive(self, attempt: _RayAttempt, number: int, report: Future[Any]) -> None:
        if attempt not in self._attempts:
            return
        try:
            if error := report.exception():
                if number < len(attempt.launches) - 1:  # the latest launch may still succeed
                    return
                outcome = AttemptResult(error=translated(error, attempt.name, attempt.inputs))
            else:
                reply, machine, sizes = report.result()
                outputs = zip(attempt.launches[number].returns[1:], sizes, strict=False)
                outcome = reply.outcome([Object(ref, machine, size) for ref, size in outputs])
        except Exception as error:
            outcome = AttemptResult(
                error=ClusterError(f"the error of {attempt.name} cannot be loaded: {error}")
            )
        del attempt.launches[number]
        self._close(attempt, outcome)

    def _close(self, attempt: _RayAttempt, outcome: AttemptResult) -> None:
        if attempt not in self._attempts:
            return
        self._attempts.remove(attempt)
        for launch in attempt.launches:
            _cancel_when_settled(launch)
        attempt.call, attempt.inputs, attempt.launches = None, [], []
        attempt.end(outcome)


def _cancel_when_settled(launch: _Launch) -> None:
    if (delay := launch.at + _SETTLING_SECONDS - time.monotonic()) > 0:
        timer = threading.Timer(delay, _cancel, [launch.returns[0]])
        timer.daemon = True
        timer.start()
    else:
        _cancel(launch.returns[0])


def _cancel(report: Any) -> None:
    with suppress(ClusterError):
        check_connected()
        # An interrupt could miss native code, or leave a half-imported library to the next task.
        ray.cancel(report, force=True)


def _launcher(
    limits: MachineLimits, scratch: str | None, outputs: int, size: Size, lost: frozenset[str]
) -> Callable[..., list[Any]]:
    # The selector is part of a task's shape. No machine has this label, so it rules none out.
    selector = {"shoal-losses": f"!{abs(hash(lost))}"} if lost else None
    function = _run_task.options(num_returns=1 + outputs, label_selector=selector, **limits.request(size))
    return partial(function.remote, TaskOptions(outputs, *size, scratch, versions()))
