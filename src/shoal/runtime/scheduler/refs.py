"""The graph of tasks and their outputs. Only the scheduler's thread changes it.

A value lives in its Ref. A finished task holds its Refs weakly and knows its inputs only by the tasks
that made them, so it can be run again yet keeps no value alive.
"""

import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from typing import Any, NoReturn

from shoal.errors import CancelledError, ProgramError
from shoal.runtime.cancellation import Cancelled, cancel_on, check_cancelled
from shoal.runtime.events import Observer, observers, report
from shoal.runtime.scheduler.calls import Lost, Stored
from shoal.runtime.scheduler.serial_executor import SerialExecutor
from shoal.runtime.scheduler.stragglers import RunningTimes

MISSING: Any = object()
_POLL_SECONDS = 0.1

# One thread schedules for all Engines, so a task may take any Ref, and Ctrl-C never cuts a change short.
scheduling = SerialExecutor()
scheduling.empty_on_fork()


class TaskQueue(ABC):
    """The part of a scheduler that its tasks and Refs know. A task may take the Refs of any scheduler."""

    def __init__(self, *, remote: bool) -> None:
        self.remote = remote
        self.pid = os.getpid()
        self.callbacks = SerialExecutor()
        self.unfinished: dict[Task, None] = {}
        self.ready: deque[Task] = deque()
        self.running_times = RunningTimes()

    @abstractmethod
    def dispatch(self) -> None:
        """Start the ready tasks for which there is room."""

    @abstractmethod
    def recover(self, ref: "Ref", value: Any, loss: Lost) -> None:
        """Compute a Ref again, unless its lost `value` has been replaced already."""

    @abstractmethod
    def abandon(self, refs: Iterable["Ref"]) -> None:
        """Cancel the tasks of these Refs, and the unfinished ones that they wait for."""

    @abstractmethod
    def stop(self, *, patient: bool) -> None:
        """On any thread: cancel everything, and whatever callbacks submit meanwhile. It stays usable."""


@dataclass(eq=False, slots=True)
class Task:
    scheduler: TaskQueue
    name: str
    call: Any  # a Call for a thread, else a PickledCall
    outputs: int
    cpus: int
    memory: int | None
    group: Hashable
    context: Context | None
    inputs: list["Ref"]
    lineage: list["tuple[Task, int] | Ref"] = field(default_factory=list)
    refs: list["weakref.ref[Ref]"] = field(default_factory=list)
    promised: list["Ref"] = field(default_factory=list)
    attempts: list["Attempt"] = field(default_factory=list)
    error: BaseException | None = None
    missing: int = 0
    losses: int = 0
    #: Those of the code that submitted it.
    observers: tuple[Observer, ...] = field(default_factory=observers.get)

    @property
    def is_open(self) -> bool:
        return self in self.scheduler.unfinished

    def ref(self, index: int) -> "Ref":
        """The Ref of an output; a new and empty one if the last was dropped."""
        ref = self.refs[index]()
        if ref is None:
            ref = Ref(self.scheduler, self, index)
            ref.failure = self.error
            self.refs[index] = weakref.ref(ref)
        return ref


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


class Ref:
    """One output of a task. Dropping the last reference to it frees the value."""

    __slots__ = ("__weakref__", "failure", "finished", "index", "scheduler", "task", "value", "watchers")

    def __init__(self, scheduler: TaskQueue, task: Task | None, index: int = 0, value: Any = MISSING) -> None:
        self.scheduler, self.task, self.index, self.value = scheduler, task, index, value
        self.failure: BaseException | None = None
        self.finished = value is not MISSING  # it stays so while a lost value is computed again
        self.watchers: list[Task | Callable[[Ref], None]] = []

    def held(self) -> Any:
        """The value, or on a cluster the Stored that stands for it."""
        while (value := self.value) is MISSING:
            wait([self])
        return value

    def result(self) -> Any:
        while True:
            value = self.held()
            try:
                return value.fetch() if isinstance(value, Stored) else value
            except Lost as loss:
                scheduling.post(self.scheduler.recover, self, value, loss)
                scheduling.flush()

    def done(self) -> bool:
        return self.finished

    def error(self) -> BaseException | None:
        return self.failure

    def on_done(self, callback: Callable[["Ref"], None]) -> None:
        """Call `callback(self)` once done, in the caller's context. Callbacks take turns on one thread."""
        context = copy_context()
        context.run(cancel_on, None)
        scheduling.post(self.watch, lambda ref: ref.scheduler.callbacks.post(context.run, callback, ref))

    def settled(self) -> bool:
        return self.value is not MISSING or self.failure is not None

    def watch(self, watcher: Callable[["Ref"], None]) -> None:
        watcher(self) if self.settled() else self.watchers.append(watcher)

    def __reduce__(self) -> NoReturn:
        raise ProgramError(
            "a future reaches a task only as an argument, or in a list, tuple or dict that is one"
        )


def wait(refs: Sequence[Ref], *, quietly: bool = False) -> None:
    """Block until all have values, or raise the first error. An interrupt stops the work awaited."""
    pending = [ref for ref in refs if ref.value is MISSING]
    if not pending:
        return
    if any(ref.scheduler.pid != os.getpid() and not ref.settled() for ref in pending):
        raise CancelledError("the task had not finished when this process was forked")
    over = threading.Event()
    errors: list[BaseException] = []
    left = len(pending)

    def settle(ref: Ref) -> None:
        nonlocal left
        left -= 1
        if ref.failure is not None:
            errors.append(ref.failure)
        if errors or not left:
            over.set()

    def watch() -> None:
        for ref in pending:
            ref.watch(settle)

    try:
        scheduling.post(watch)
        while not over.wait(_POLL_SECONDS):
            check_cancelled()
            if not quietly:
                report("running", len(refs) - left, len(refs), "tasks")
    except KeyboardInterrupt:
        for scheduler in {ref.scheduler for ref in pending}:
            scheduler.stop(patient=False)
        raise
    except Cancelled:
        scheduling.post(pending[0].scheduler.abandon, pending)
        raise
    if errors:
        raise errors[0]
    if len(refs) > 1 and not quietly:
        report("running", len(refs), len(refs), "tasks")
