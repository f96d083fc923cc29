"""Attempts on this machine: each has a thread, which makes the call or hands it to a process."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from itertools import count
from typing import TYPE_CHECKING, Any

from shoal.errors import InputError
from shoal.runtime.cancellation import cancel_on, check_cancelled
from shoal.runtime.engine import Engine, leased
from shoal.runtime.scheduler.calls import AttemptResult, Call, NeedsProcess, Stored
from shoal.runtime.scheduler.refs import Task
from shoal.runtime.scheduler.serial_executor import SerialExecutor

if TYPE_CHECKING:
    from shoal.runtime.executors.processes import Process


class LocalExecutor:
    remote = False

    def __init__(self, engine: Engine) -> None:
        self._engine = leased(engine, engine.workers, engine.memory)
        self._idle: list[tuple[str, SerialExecutor]] = []
        self._numbers = count(1)
        self.slots = self.window = engine.workers
        self.memory: float = engine.memory
        self.slot_memory = max(1, engine.memory // engine.workers)

    def check(self, task: Task) -> None:
        if task.cpus > self.slots:
            raise InputError(f"{task.name} asks for {task.cpus} CPUs, but workers is {self.slots}")
        if (task.memory or 0) > self.memory:
            raise InputError(f"{task.name} asks for {task.memory:,} bytes, but memory is {self.memory:,}")

    def claim(self, task: Task) -> tuple[int, int]:
        return task.cpus, task.memory or task.cpus * self.slot_memory

    def start(
        self, task: Task, inputs: list[Any], end: Callable[[AttemptResult], None]
    ) -> Callable[[], None]:
        run = _Run(task, leased(self._engine, *self.claim(task)))
        name, thread = self._idle.pop() if self._idle else (f"worker {next(self._numbers)}", SerialExecutor())

        def work(context: Context) -> None:
            outcome = context.run(run.outcome, inputs)
            self._idle.append((name, thread))
            end(AttemptResult(outcome.values, outcome.error, outcome.warnings, name))

        thread.post(work, task.context.copy() if task.context else Context())
        return run.stop

    def store(self, value: Any) -> Any:
        return value

    def review(self) -> None:
        """One machine does not change."""

    def release_idle(self, *, at_once: bool) -> None:
        if retire := getattr(sys.modules.get("shoal.runtime.executors.processes"), "retire_idle", None):
            retire(at_once=at_once)


class _Run:
    def __init__(self, task: Task, engine: Engine) -> None:
        self._name, self._call, self._engine = task.name, task.call, engine
        self._stopped = threading.Event()
        self._process: Process | None = None
        self._holding = threading.Lock()

    def stop(self) -> None:
        with self._holding:
            self._stopped.set()
            if self._process:
                self._process.kill()

    def outcome(self, inputs: list[Any]) -> AttemptResult:
        cancel_on(self._stopped)
        try:
            check_cancelled()
            values = [value.fetch() if isinstance(value, Stored) else value for value in inputs]
            if isinstance(self._call, Call):
                with suppress(NeedsProcess):
                    return AttemptResult(self._call.run(values, self._engine))
            return self._in_process(values)
        except BaseException as error:
            return AttemptResult(error=error)

    def _in_process(self, values: list[Any]) -> AttemptResult:
        from shoal.runtime.blame import user_code
        from shoal.runtime.executors import processes
        from shoal.runtime.executors.worker import pickle_call
        from shoal.runtime.leftovers import sweep
        from shoal.runtime.serialize.pickling import pack, unpack

        call = pickle_call(self._call, self._name) if isinstance(self._call, Call) else self._call
        inputs = [pack(value, f"an input of {self._name}") for value in values]
        process = processes.borrow()
        try:
            with self._holding:
                check_cancelled()
                self._process = process
            outputs, reply = process.perform(call, inputs, self._engine)
            with self._holding:
                check_cancelled()
                self._process = None
        except BaseException:
            process.end()
            sweep(self._engine.scratch)
            raise
        processes.give_back(process)
        with user_code(f"loading the result of {self._name}"):
            return reply.outcome([unpack(packed) for packed in outputs])
