"""Which task runs when: dependencies, admission, retries, recomputation, backups and cancellation.

Methods run on the `scheduling` thread unless they say otherwise. None recurses, and a task costs in
proportion to its own inputs and outputs.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from shoal.errors import CancelledError, ClusterError, warn
from shoal.runtime.scheduler.calls import Lost, Outcome
from shoal.runtime.scheduler.mailbox import Mailbox
from shoal.runtime.scheduler.refs import MISSING, Ref, Task, scheduling
from shoal.runtime.scheduler.stragglers import Paces

MAX_RUNS = 4
_REVIEW_SECONDS = 0.2
_IMPATIENT_SECONDS = 1.0


class Executor(Protocol):
    """Runs attempts somewhere. It knows nothing of dependencies or retries."""

    remote: bool
    slots: int
    slot_memory: int
    window: int  # how many CPUs' worth of attempts it is given at once
    memory: float  # and how many bytes' worth

    def check(self, task: Task) -> None:
        """Refuse a task that asks for more than any machine has."""

    def claim(self, task: Task) -> tuple[int, int]:
        """The CPUs and memory that an attempt takes up."""

    def start(self, task: Task, inputs: list[Any], end: Callable[[Outcome], None]) -> Callable[[], None]:
        """Begin an attempt, and return what stops it. `end` is called once, on any thread, even so."""

    def store(self, value: Any) -> Any: ...

    def review(self) -> None:
        """Called now and then while attempts run, on a thread that may block."""

    def rest(self, *, at_once: bool) -> None:
        """Let go of idle workers."""


@dataclass(eq=False, slots=True)
class Attempt:
    task: Task
    inputs: list[Any]
    cpus: int
    memory: int
    #: "first", "retry" or "backup".
    role: str
    began: float = field(default_factory=time.monotonic)
    wanted: bool = True
    stop: Callable[[], None] = lambda: None
    on_end: list[Callable[[], None]] = field(default_factory=list)


class Scheduler:
    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.callbacks = Mailbox()
        self.pid = os.getpid()
        self._unfinished: dict[Task, None] = {}
        self._ready: deque[Task] = deque()
        self._running: set[Attempt] = set()
        self._cpus = self._memory = 0
        self._paces = Paces()
        self._reviewing = False
        self._refusals: list[CancelledError] = []

    def add(self, task: Task) -> None:
        self._paces.expect(task.group)
        if self.executor.remote:
            task.lineage = [
                (ref.task, ref.index) if ref.task and ref.scheduler.executor.remote else ref
                for ref in task.inputs
            ]
        self._unfinished[task] = None
        if self._refusals:
            _finish(task, error=self._refusals[0])
        else:
            _await_inputs(task)

    def recover(self, ref: Ref, value: Any, loss: Lost) -> None:
        """Compute a Ref again, unless its lost `value` has been replaced already."""
        if ref.value is not value:
            return
        ref.value = MISSING
        task = ref.task
        if task is None or task.error or not (task.scheduler._is_open(task) or _may_rerun(task)):
            ref.failure = (task and task.error) or ClusterError(f"a result is lost for good: {loss}")
        elif not task.scheduler._is_open(task):
            _reopen(task)
            _await_inputs(task)

    def abandon(self, refs: Iterable[Ref]) -> None:
        """Cancel the tasks of these Refs, and the unfinished ones that they wait for."""
        tasks = [ref.task for ref in refs]
        while tasks:
            if (task := tasks.pop()) and task.scheduler._is_open(task):
                tasks += [ref.task for ref in task.inputs]
                _finish(task, error=CancelledError(f"{task.name} was interrupted"))

    def cancel(
        self, tasks: Sequence[Task] | None, error: CancelledError, timeout: float | None = None
    ) -> None:
        """On any thread: cancel these tasks, or all, and wait until those on this machine have stopped."""
        ends: list[threading.Event] = []

        def cancel() -> None:
            chosen = [*self._unfinished, *(it.task for it in self._running)] if tasks is None else tasks
            for task in chosen:
                for attempt in () if task.scheduler.executor.remote else task.attempts:
                    ends.append(threading.Event())
                    attempt.on_end.append(ends[-1].set)
            # All leave their queues first, or the slots of the first would go to the rest.
            _settle([(task, (), error) for task in reversed(chosen)])

        scheduling.post(cancel)
        scheduling.flush()
        deadline = None if timeout is None else time.monotonic() + timeout
        for end in ends:
            end.wait(None if deadline is None else max(0, deadline - time.monotonic()))

    def stop(self, *, patient: bool) -> None:
        """On any thread: cancel everything, and whatever callbacks submit meanwhile. It stays usable."""
        if self.pid != os.getpid():
            return
        error = CancelledError(
            f"the task had not finished when {'its Engine closed' if patient else 'the job was interrupted'}"
        )
        timeout = None if patient else _IMPATIENT_SECONDS
        scheduling.post(self._refusals.append, error)
        try:
            self.cancel(None, error, timeout)
            self.callbacks.flush(timeout)
        finally:
            scheduling.post(self._refusals.remove, error)
        self.executor.rest(at_once=not patient)

    def _is_open(self, task: Task) -> bool:
        return task in self._unfinished

    def _dispatch(self) -> None:
        while self._ready:
            task = self._ready.popleft()
            if not self._is_open(task):
                continue
            if not all(ref.value is not MISSING for ref in task.inputs):  # lost while it queued
                scheduling.post(_await_inputs, task)
            elif not self._try_to_start(task, self.executor.window):
                self._ready.appendleft(task)  # nothing overtakes it, so a large task cannot starve
                return

    def _try_to_start(self, task: Task, window: int) -> bool:
        cpus, memory = self.executor.claim(task)
        if self._running and (self._cpus + cpus > window or self._memory + memory > self.executor.memory):
            return False
        role = "backup" if task.attempts else "retry" if task.losses else "first"
        attempt = Attempt(task, [ref.value for ref in task.inputs], cpus, memory, role)
        self._cpus += cpus
        self._memory += memory
        self._running.add(attempt)
        task.attempts.append(attempt)
        end = partial(scheduling.post, self._ended, attempt)
        try:
            attempt.stop = self.executor.start(task, attempt.inputs, end)
        except Exception as error:
            end(Outcome(error=error))
        if task.group is not None or self.executor.remote:
            self._review_soon()
        return True

    def _ended(self, attempt: Attempt, outcome: Outcome) -> None:
        task, inputs, error = attempt.task, attempt.inputs, outcome.error
        self._cpus -= attempt.cpus
        self._memory -= attempt.memory
        self._running.remove(attempt)
        task.attempts.remove(attempt)
        attempt.inputs, attempt.stop = [], lambda: None
        if task.observers:
            _tell_of(attempt, outcome)
        if not attempt.wanted:
            pass
        elif isinstance(error, Lost):
            self._retry(task, inputs, error)
        else:
            try:
                for message in outcome.warnings:
                    warn(message)
            except Warning as raised:
                error = error or raised
            if error is None:
                self._paces.record(task.group, time.monotonic() - attempt.began)
            _finish(task, outcome.values, error)
        for notify in attempt.on_end:
            notify()
        self._dispatch()

    def _retry(self, task: Task, inputs: list[Any], loss: Lost) -> None:
        gone = {id(value) for value in loss.values}
        for ref, value in list(zip(task.inputs, inputs, strict=True)):
            if id(value) in gone:
                self.recover(ref, value, loss)
        # A lost input is charged to the task that made it.
        if not (gone or _may_rerun(task) or task.attempts):
            advice = "It may need more memory than there is, or crash in native code"
            _finish(
                task,
                error=ClusterError(f"{task.name} was run {MAX_RUNS} times, and at last {loss}. {advice}"),
            )
        elif not task.attempts:
            _await_inputs(task)

    def _review_soon(self) -> None:
        def review() -> None:
            try:
                self.executor.review()
            finally:
                scheduling.post(self._back_up_stragglers)

        if not self._reviewing:
            self._reviewing = True
            timer = threading.Timer(_REVIEW_SECONDS, review)
            timer.daemon = True
            timer.start()

    def _back_up_stragglers(self) -> None:
        self._reviewing = False
        self._dispatch()  # a cluster may have grown
        now = time.monotonic()
        for attempt in [] if self._ready else sorted(self._running, key=lambda attempt: attempt.began):
            task = attempt.task
            alone = attempt.wanted and len(task.attempts) == 1
            late = alone and not task.losses and self._paces.is_late(task.group, now - attempt.began)
            if late and all(ref.value is not MISSING for ref in task.inputs):
                self._try_to_start(task, self.executor.slots)
        if self._running:
            self._review_soon()


def _tell_of(attempt: Attempt, outcome: Outcome) -> None:
    ending = "done" if outcome.error is None else "lost" if isinstance(outcome.error, Lost) else "failed"
    facts = {
        "task": attempt.task.name,
        "worker": outcome.worker or "unknown",
        "seconds": outcome.seconds or time.monotonic() - attempt.began,
        "role": attempt.role,
        "outcome": ending if attempt.wanted else "stopped",
    }
    for observer in attempt.task.observers:
        observer("attempt", facts)


def _may_rerun(task: Task) -> bool:
    task.losses += 1
    return task.losses < MAX_RUNS


def _reopen(task: Task) -> None:
    task.scheduler._unfinished[task] = None
    task.inputs = [source if isinstance(source, Ref) else source[0].ref(source[1]) for source in task.lineage]


def _await_inputs(first: Task) -> None:
    """Queue a task, or set it waiting. Finished tasks whose values it needs and were dropped run again."""
    tasks = [first]
    while tasks:
        task = tasks.pop()
        if not task.scheduler._is_open(task):
            continue
        if error := next((ref.failure for ref in task.inputs if ref.failure is not None), None):
            _finish(task, error=error)
            continue
        absent = [ref for ref in task.inputs if ref.value is MISSING]
        task.missing = len(absent)
        for ref in absent:
            ref.watchers.append(task)
            if ref.task and not ref.task.promised and not ref.task.scheduler._is_open(ref.task):
                _reopen(ref.task)
                tasks.append(ref.task)
        if not absent:
            task.scheduler._ready.append(task)
            task.scheduler._dispatch()


def _finish(task: Task, values: Sequence[Any] = (), error: BaseException | None = None) -> None:
    _settle([(task, values, error)])


def _settle(endings: list[tuple[Task, Sequence[Any], BaseException | None]]) -> None:
    """End tasks. Those that waited for them become ready, or fail in turn."""
    released: list[Task] = []
    schedulers = set()
    while endings:
        task, values, error = endings.pop()
        if not task.scheduler._is_open(task):
            continue
        schedulers.add(task.scheduler)
        del task.scheduler._unfinished[task]
        # A second run renews every output, since those not yet missed were on the same machine.
        refs = [
            ref
            for weak in task.refs
            if (ref := weak()) is not None and ref.failure is None and (error is None or not ref.settled())
        ]
        if task.promised:
            task.scheduler._paces.leave(task.group)
        task.error, task.inputs, task.promised, task.context = error, [], [], None
        if error is not None or not task.scheduler.executor.remote:
            task.call, task.lineage = None, []
        for attempt in task.attempts:
            attempt.wanted = False
            attempt.stop()
        for ref in refs:
            ref.value, ref.failure = (values[ref.index], None) if error is None else (MISSING, error)
            ref.finished = True
        for ref in refs:
            watchers, ref.watchers = ref.watchers, []
            for watcher in watchers:
                if not isinstance(watcher, Task):
                    watcher(ref)
                elif error is not None:
                    endings.append((watcher, (), error))
                else:
                    watcher.missing -= 1
                    if not watcher.missing:
                        released.append(watcher)
    # Tasks that consume go first, which frees their inputs before more are made.
    for task in reversed(released):
        task.scheduler._ready.appendleft(task)
        schedulers.add(task.scheduler)
    for scheduler in schedulers:
        scheduler._dispatch()
