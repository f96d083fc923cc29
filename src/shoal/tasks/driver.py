"""Submits every task: the driver's own calls, and then the calls in the plans that tasks return.

The last step of a plan carries on as the goal of the task that made it, so a chain of delegations takes
constant memory.
"""

import concurrent.futures
import os
import threading
from collections.abc import Generator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

import xxhash

from shoal.errors import warn
from shoal.formats.fs.reads import Read, are_unchanged
from shoal.jit.identity import identity
from shoal.runtime.engine import current_engine
from shoal.runtime.lazy import LazyModule
from shoal.runtime.scheduler.futures import Future
from shoal.runtime.scheduler.tasks import Ref, Tasks, current_tasks
from shoal.runtime.serialize.pickling import pack
from shoal.tasks.goals import Goal, GoalCoroutine, GoalGraph, RootCall
from shoal.tasks.plan import OWN_CODE, Blob, CacheKey, CallPlan, Link, PlannedCall
from shoal.tasks.recorder import Recorder, loaded
from shoal.tasks.worker import digest, run_step

if TYPE_CHECKING:
    from shoal.tasks import checkpoints
else:
    checkpoints = LazyModule("shoal.tasks.checkpoints")


class _Code(NamedTuple):
    pickled: bytes | Ref
    captured: list[Goal]


class _Call(NamedTuple):
    """A step with goals in place of its links, and Refs in place of its large pickles."""

    step: PlannedCall
    code: _Code | None
    arguments: list[bytes | Ref]
    inputs: list[Goal]
    after: list[Goal]
    key_parts: list[str | Goal]


class _TaskFuture(Future[Any]):
    def __init__(self, tasks: Tasks) -> None:
        super().__init__()
        self._tasks = tasks
        self._shared = False

    def result(self) -> Any:
        value = super().result()
        # Changing the value must not change what the cache gives next.
        return loaded(pack(value, "a result", snapshot=True).data) if self._shared else value

    def _interrupt(self) -> None:
        self._tasks.stop(patient=False)


class Driver:
    """One to an Engine. But for `start`, it runs on the thread of that Engine's callbacks."""

    def __init__(self, tasks: Tasks, checkpoint_folder: Path | str | None) -> None:
        self._post = tasks._scheduler.callbacks.post
        self._checkpoints = checkpoint_folder
        self._goals = GoalGraph()
        self._cache: dict[tuple[str, str], Goal] = {}
        self._cached_values: WeakSet[Ref] = WeakSet()
        self._stored: WeakValueDictionary[bytes, Ref] = WeakValueDictionary()
        self._outside: WeakValueDictionary[int, Goal] = WeakValueDictionary()
        self._functions_run: set[str] = set()

    def start(self, tasks: Tasks, recorder: Recorder) -> Future[Any]:
        future = _TaskFuture(tasks)
        large = [self._store(tasks, pickled) for pickled in recorder.large]
        self._post(self._begin, future, recorder.plan(), large, recorder.outside)
        return future

    def _store(self, tasks: Tasks, pickled: bytes) -> Ref:
        name = xxhash.xxh3_128_digest(pickled)
        return self._stored.get(name) or self._stored.setdefault(name, tasks.put(pickled))

    def _begin(
        self, future: _TaskFuture, plan: CallPlan, large: list[Ref], outside: list[Future[Any]]
    ) -> None:
        def fulfil(goal: Goal) -> None:
            future._shared = not future._tasks.remote and goal.ref in self._cached_values
            if goal.error is None:
                future._backing.set_result(goal.value)
            else:
                future._backing.set_exception(goal.error)

        root = RootCall(future._tasks)
        call = self._expand(root, plan, _Code(b"", [self._goal_of(other) for other in outside]), large, set())
        goal = Goal(call.step.name, root, on_end=fulfil)
        self._goals.add(goal, self._resolve(root, goal, call, set()))
        self._goals.run()

    def _goal_of(self, future: Future[Any]) -> Goal:
        """A goal that ends with a future of any Engine."""

        def backed(backing: concurrent.futures.Future[Ref]) -> None:
            if (error := backing.exception()) is not None:
                self._post(end, None, error)
            else:
                backing.result().on_done(lambda ref: self._post(end, ref, ref.error()))

        def end(ref: Ref | None, error: BaseException | None) -> None:
            self._outside.pop(id(future), None)
            self._goals.end(goal, None if error else ref, error)
            self._goals.run()

        if known := self._outside.get(id(future)):
            return known
        goal = self._outside[id(future)] = Goal("a future", on_end=lambda _: None)
        future._backing.add_done_callback(backed)
        return goal

    def _expand(
        self, root: RootCall, plan: CallPlan, own: _Code, large: Sequence[Ref], reads: set[Read]
    ) -> _Call:
        """Start all but the last of a plan's steps, and return that one. They add to `reads` as they end."""
        goals: list[Goal] = []

        def linked(links: Sequence[Link]) -> list[Goal]:
            return [own.captured[~link] if link < 0 else goals[link] for link in links]

        def placed(blob: Blob) -> bytes | Ref:
            return large[blob] if isinstance(blob, int) else blob

        code: dict[int | None, _Code | None] = {None: None, OWN_CODE: own}

        def resolved(step: PlannedCall) -> _Call:
            if step.code is not None and step.code not in code:
                blob, captured = plan.code[step.code]
                code[step.code] = _Code(placed(blob), linked(captured))
            parts = (
                [part if isinstance(part, str) else linked([part])[0] for part in step.key.parts]
                if step.key
                else []
            )
            arguments = [placed(blob) for blob in step.arguments]
            return _Call(step, code[step.code], arguments, linked(step.inputs), linked(step.after), parts)

        for step in plan.steps[:-1]:
            goal = Goal(step.name, root)
            goals.append(self._goals.add(goal, self._resolve(root, goal, resolved(step), reads)))
        return resolved(plan.steps[-1])

    def _resolve(self, root: RootCall, goal: Goal, call: _Call, callers_reads: set[Read]) -> GoalCoroutine:
        keys: list[tuple[str, str]] = []
        entries: list[checkpoints.Entry] = []
        try:
            while True:
                step, entry = call.step, None
                goal.name = step.name
                if call.inputs or call.after:
                    yield [*call.inputs, *call.after]
                if step.key:
                    key = step.key.code, (yield from self._digest_arguments(root, call))
                    if equal := (yield from self._equal_call(root, goal, key)):
                        value = equal.value
                        goal.reads |= equal.reads
                        break
                    self._cache[key] = goal
                    keys.append(key)
                    entry = self._entry(step.key, key[1])
                value, report = yield partial(_submit, root.tasks, call, entry)
                ending, reads = report.result()
                goal.reads |= reads
                if entry and ending != "restored":
                    entries.append(entry)
                if not isinstance(ending, CallPlan):
                    break
                large = [value]
                if ending.large > 1:  # apart, so that a call fetches only its own
                    large = yield partial(
                        root.tasks.submit, list, value, outputs=ending.large, name=step.name
                    )
                assert call.code is not None
                call = self._expand(root, ending, call.code, large, goal.reads)
            if entries:
                yield partial(
                    root.tasks.submit,
                    checkpoints.save,
                    entries,
                    value,
                    frozenset(goal.reads),
                    name="saving a checkpoint",
                )
        except BaseException:  # also when the goal is given up; the next equal call starts afresh
            for key in keys:
                del self._cache[key]
            raise
        if keys:
            self._cached_values.add(value)
        callers_reads |= goal.reads
        return value

    def _equal_call(
        self, root: RootCall, goal: Goal, key: tuple[str, str]
    ) -> Generator[Any, Any, Goal | None]:
        """The finished goal of an equal call, unless there is none or a file that it read has changed."""
        while equal := self._cache.get(key):
            self._goals.followers[goal] = None
            yield [equal]
            del self._goals.followers[goal]
            if not equal.reads:
                return equal
            (verdict,) = yield partial(
                root.tasks.submit, are_unchanged, frozenset(equal.reads), name=goal.name
            )
            if verdict.result():
                return equal
            if self._cache.get(key) is equal:
                del self._cache[key]
        return None

    def _digest_arguments(self, root: RootCall, call: _Call) -> Generator[list[Goal], None, str]:
        """A future counts by its value, since the call that made it may give another the next time."""

        def resolve(source: Goal) -> GoalCoroutine:
            yield [source]
            (ref,) = yield partial(root.tasks.submit, digest, call.step.name, source.value)
            return ref

        def digested(source: Goal) -> Goal:
            if source.digest is None or source.digest.error:
                source.digest = self._goals.add(Goal(source.name, root), resolve(source))
            return source.digest

        parts = [part if isinstance(part, str) else digested(part) for part in call.key_parts]
        if goals := [part for part in parts if isinstance(part, Goal)]:
            yield goals
        return identity([part if isinstance(part, str) else part.value.result() for part in parts])

    def _entry(self, key: CacheKey, arguments: str) -> "checkpoints.Entry | None":
        if self._checkpoints is None:
            return None
        entry = checkpoints.Entry.of(self._checkpoints, key.function, key.code, arguments)
        first = key.function not in self._functions_run
        self._functions_run.add(key.function)
        if first and (stored := entry.versions()) and key.code not in stored:
            warn(
                f"{key.function}(), or something that it reads, has changed since its checkpoints in "
                f"{self._checkpoints} were made; it is run again"
            )
        return entry


def _submit(tasks: Tasks, call: _Call, entry: "checkpoints.Entry | None") -> list[Ref]:
    step = call.step
    return tasks.submit(
        run_step,
        step.name,
        call.code and call.code.pickled,
        step.function,
        call.arguments,
        step.keywords,
        [goal.value for goal in call.inputs],
        entry,
        outputs=2,
        python=True,
        cpus=step.cpus,
        memory=step.memory,
        group=call.code and ("task", step.name),
        name=step.name,
    )


_drivers: WeakKeyDictionary[Tasks, Driver] = WeakKeyDictionary()
_creating = threading.Lock()
os.register_at_fork(after_in_child=_creating._at_fork_reinit)  # type: ignore[attr-defined]


def start(recorder: Recorder) -> Future[Any]:
    """Run the one call that was recorded, under the current Engine."""
    tasks = current_tasks()
    with _creating:
        if tasks not in _drivers:
            _drivers[tasks] = Driver(tasks, current_engine().checkpoints)
        driver = _drivers[tasks]
    return driver.start(tasks, recorder)
