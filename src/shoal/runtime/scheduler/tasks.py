"""Stateless tasks, run here or on a cluster and run again when their worker or their output is lost.

A task may run more than once, and twice at the same time, so it must give equal outputs each time.
"""

import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable
from contextvars import copy_context
from typing import Any

from shoal.errors import CancelledError, InputError
from shoal.runtime.blame import user_code
from shoal.runtime.engine import Engine, current_engine
from shoal.runtime.executors.local import LocalExecutor
from shoal.runtime.scheduler.calls import Call, Placeholder, replaced
from shoal.runtime.scheduler.refs import Ref, Task, scheduling, wait
from shoal.runtime.scheduler.scheduler import Executor, Scheduler
from shoal.runtime.sizes import parse_size

__all__ = ["Ref", "Tasks", "current_tasks", "user_code"]


class Tasks:
    """All methods may be called on any thread, and in callbacks."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._scheduler = Scheduler(executor)
        self.remote = executor.remote

    @property
    def slots(self) -> int:
        """CPUs in all."""
        return self._executor.slots

    @property
    def slot_memory(self) -> int:
        """The bytes that a task of one CPU can count on, on any machine."""
        return self._executor.slot_memory

    def submit(
        self,
        fn: Callable[..., Any],
        *args: Any,
        outputs: int = 1,
        python: bool = False,
        cpus: int = 1,
        memory: int | str | None = None,
        group: Hashable = None,
        name: str | None = None,
    ) -> list[Ref]:
        """Run `fn(*args)` once the Refs in `args`, and in their lists, tuples and dicts, have values.

        outputs: above 1, `fn` returns that many values.
        python: `fn` holds the GIL, so on this machine it gets a process instead of a thread.
        cpus, memory: the Engine that `fn` runs under. Memory defaults to the CPUs' share.
        group: the same for tasks that are alike. One much slower than the rest gets a backup copy.
        name: for messages.

        A call that leaves this process is pickled now. Pass large values as Refs.
        """
        name = name or f"{getattr(fn, '__name__', type(fn).__name__)}()"
        for option, count in (("outputs", outputs), ("cpus", cpus)):
            if type(count) is not int or count < 1:
                raise InputError(f"{option} must be a whole number of at least 1, not {count!r}")
        hash(group)  # fails here, not on the scheduler's thread
        placeholders: dict[Ref, Placeholder] = {}
        arguments = replaced(
            args, Ref, lambda ref: placeholders.setdefault(ref, Placeholder(len(placeholders)))
        )
        call = Call(name, fn, arguments, outputs)
        size = None if memory is None else parse_size(str(memory))
        task = Task(self._scheduler, name, call, outputs, cpus, size, group, None, list(placeholders))
        self._executor.check(task)
        if python or self.remote:
            task.call = _pickled(call)
        else:
            task.context = copy_context()
        refs = [Ref(self._scheduler, task, index) for index in range(outputs)]
        task.promised, task.refs = refs.copy(), [weakref.ref(ref) for ref in refs]
        scheduling.post(self._scheduler.add, task)
        return refs

    def put(self, value: Any) -> Ref:
        return Ref(self._scheduler, None, value=self._executor.store(value))

    def wait(self, refs: Iterable[Ref], *, quietly: bool = False) -> None:
        """Block until all are done, without fetching them. The first error is raised at once."""
        wait(list(refs), quietly=quietly)

    def cancel(self, refs: Iterable[Ref], *, patient: bool = True) -> None:
        """Fail the unfinished, and what depends on them. Returns when those on this machine have stopped.

        A process is killed; a thread stops at its next `check_cancelled`. Unless `patient`, this does not
        wait long for a thread that never gets there.
        """
        tasks = list(dict.fromkeys(ref.task for ref in refs if ref.task))
        self._scheduler.cancel(tasks, CancelledError("the task was cancelled"), patient=patient)

    def release_idle(self) -> None:
        """End the worker processes of this machine that have no task."""
        if not self.remote:
            self._executor.release_idle(at_once=True)

    def stop(self, *, patient: bool) -> None:
        self._scheduler.stop(patient=patient)


def _pickled(call: Call) -> object:
    from shoal.runtime.executors.worker import pickle_call

    return pickle_call(call, call.name)


_implicit: dict[Hashable, Tasks] = {}
_creating = threading.Lock()
os.register_at_fork(after_in_child=_creating._at_fork_reinit)  # type: ignore[attr-defined]


def current_tasks() -> Tasks:
    """The current Engine's. Jobs outside any `with` block share theirs, and so its limits."""
    engine = current_engine()
    key = (repr(engine), engine._stated) if engine._implicit else None

    def known() -> Tasks | None:
        tasks = _implicit.get(key) if key else engine._tasks
        return tasks if isinstance(tasks, Tasks) and tasks._scheduler.pid == os.getpid() else None

    if tasks := known():
        return tasks
    created = Tasks(_executor(engine))
    with _creating:
        tasks = known() or created
        if key:
            _implicit[key] = tasks
        else:
            engine._tasks = tasks
    return tasks


def _executor(engine: Engine) -> Executor:
    if engine.cluster is None:
        return LocalExecutor(engine)
    from shoal.runtime.ray import executor_for

    return executor_for(engine)
