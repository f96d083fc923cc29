"""Which task runs when: admission, retries, recomputation, backups and cancellation.

Methods run on the `scheduling` thread unless they say otherwise. None recurses, and a task costs in
proportion to its own inputs and outputs.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Protocol

from shoal.errors import CancelledError, ClusterError, warn
from shoal.runtime.scheduler.calls import AttemptResult, Lost
from shoal.runtime.scheduler.dependencies import await_inputs, finish, finish_all, reopen
from shoal.runtime.scheduler.refs import MISSING, Attempt, Ref, Task, TaskQueue, scheduling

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

    def start(
        self, task: Task, inputs: list[Any], end: Callable[[AttemptResult], None]
    ) -> Callable[[], None]:
        """Begin an attempt, and return what stops it. `end` is called once, on any thread, even so."""

    def store(self, value: Any) -> Any: ...

    def review(self) -> None:
        """Called now and then while attempts run, on a thread that may block."""

    def release_idle(self, *, at_once: bool) -> None:
        """Let go of idle workers."""


class Scheduler(TaskQueue):
    def __init__(self, executor: Executor) -> None:
        super().__init__(remote=executor.remote)
        self.executor = executor
        self._running: set[Attempt] = set()
        self._cpus = self._memory = 0
        self._reviewing = False
        self._refusals: list[CancelledError] = []

    def add(self, task: Task) -> None:
        self.running_times.expect(task.group)
        if self.remote:
            task.lineage = [
                (ref.task, ref.index) if ref.task and ref.scheduler.remote else ref for ref in task.inputs
            ]
        self.unfinished[task] = None
        if self._refusals:
            finish(task, error=self._refusals[0])
        else:
            await_inputs(task)

    def recover(self, ref: Ref, value: Any, loss: Lost) -> None:
        if ref.value is not value:
            return
        ref.value = MISSING
        task = ref.task
        if task is None or task.error or not (task.is_open or _may_rerun(task)):
            ref.failure = (task and task.error) or ClusterError(f"a result is lost for good: {loss}")
        elif not task.is_open:
            reopen(task)
            await_inputs(task)

    def abandon(self, refs: Iterable[Ref]) -> None:
        tasks = [ref.task for ref in refs]
        while tasks:
            if (task := tasks.pop()) and task.is_open:
                tasks += [ref.task for ref in task.inputs]
                finish(task, error=CancelledError(f"{task.name} was interrupted"))

    def cancel(self, tasks: Sequence[Task] | None, error: CancelledError, *, patient: bool) -> None:
        """On any thread: cancel these tasks, or all, and wait until those on this machine have stopped."""
        ends: list[threading.Event] = []

        def cancel() -> None:
            chosen = (
                [*self.unfinished, *(attempt.task for attempt in self._running)] if tasks is None else tasks
            )
            for task in chosen:
                for attempt in () if task.scheduler.remote else task.attempts:
                    ends.append(threading.Event())
                    attempt.on_end.append(ends[-1].set)
            # All leave their queues first, or the slots of the first would go to the rest.
            finish_all([(task, (), error) for task in reversed(chosen)])

        scheduling.post(cancel)
        scheduling.flush()
        deadline = None if patient else time.monotonic() + _IMPATIENT_SECONDS
        for end in ends:
            end.wait(None if deadline is None else max(0, deadline - time.monotonic()))

    def stop(self, *, patient: bool) -> None:
        if self.pid != os.getpid():
            return
        error = CancelledError(
            f"the task had not finished when {'its Engine closed' if patient else 'the job was interrupted'}"
        )
        scheduling.post(self._refusals.append, error)
        try:
            self.cancel(None, error, patient=patient)
            self.callbacks.flush(None if patient else _IMPATIENT_SECONDS)
        finally:
            scheduling.post(self._refusals.remove, error)
        self.executor.release_idle(at_once=not patient)

    def dispatch(self) -> None:
        while self.ready:
            task = self.ready.popleft()
            if not task.is_open:
                continue
            if not all(ref.value is not MISSING for ref in task.inputs):  # lost while it queued
                scheduling.post(await_inputs, task)
            elif not self._try_to_start(task, self.executor.window):
                self.ready.appendleft(task)  # nothing overtakes it, so a large task cannot starve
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
            end(AttemptResult(error=error))
        if task.group is not None or self.remote:
            self._review_soon()
        return True

    def _ended(self, attempt: Attempt, outcome: AttemptResult) -> None:
        task, inputs, error = attempt.task, attempt.inputs, outcome.error
        self._cpus -= attempt.cpus
        self._memory -= attempt.memory
        self._running.remove(attempt)
        task.attempts.remove(attempt)
        attempt.inputs, attempt.stop = [], lambda: None
        if task.observers:
            _note_attempt(attempt, outcome)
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
                self.running_times.record(task.group, time.monotonic() - attempt.began)
            finish(task, outcome.values, error)
        for notify in attempt.on_end:
            notify()
        self.dispatch()

    def _retry(self, task: Task, inputs: list[Any], loss: Lost) -> None:
        gone = {id(value) for value in loss.values}
        for ref, value in list(zip(task.inputs, inputs, strict=True)):
            if id(value) in gone:
                self.recover(ref, value, loss)
        # A lost input is charged to the task that made it.
        if not (gone or _may_rerun(task) or task.attempts):
            advice = "It may need more memory than there is, or crash in native code"
            finish(
                task,
                error=ClusterError(f"{task.name} was run {MAX_RUNS} times, and at last {loss}. {advice}"),
            )
        elif not task.attempts:
            await_inputs(task)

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
        self.dispatch()  # a cluster may have grown
        now = time.monotonic()
        for attempt in [] if self.ready else sorted(self._running, key=lambda attempt: attempt.began):
            task = attempt.task
            alone = attempt.wanted and len(task.attempts) == 1
            late = alone and not task.losses and self.running_times.is_late(task.group, now - attempt.began)
            if late and all(ref.value is not MISSING for ref in task.inputs):
                self._try_to_start(task, self.executor.slots)
        if self._running:
            self._review_soon()


def _note_attempt(attempt: Attempt, outcome: AttemptResult) -> None:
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
