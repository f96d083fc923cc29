"""Values that the driver is working towards, and which of them wait for which.

Each goal is computed by a coroutine, which yields the goals or the task that it needs next and returns
the Ref of its value. Everything here runs on one thread, and nothing recurses.
"""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from shoal.errors import CancelledError, ProgramError
from shoal.formats.fs.reads import Read
from shoal.runtime.scheduler.tasks import Ref, Tasks

#: Submits a task. Its Refs are sent back into the coroutine once it has finished.
Submission = Callable[[], list[Ref]]
GoalCoroutine = Generator[Sequence["Goal"] | Submission, Any, Ref]

_TASKS_PER_SLOT = 4
_NAMES_SHOWN = 8


@dataclass(eq=False, slots=True)
class RootCall:
    """One call by the driver. Its tasks are held back and taken newest first, so recursion goes deep."""

    tasks: Tasks
    submitted: int = 0
    held: list[tuple["Goal", Submission]] = field(default_factory=list)


@dataclass(eq=False, slots=True, weakref_slot=True)
class Goal:
    name: str
    root: RootCall | None = None
    coroutine: GoalCoroutine | None = None
    ref: Ref | None = None
    error: BaseException | None = None
    awaited: dict["Goal", None] = field(default_factory=dict)
    waiters: dict["Goal", None] = field(default_factory=dict)
    submitted: Sequence[Ref] = ()
    #: Set if a user holds this goal's future. Other goals are given up once nothing waits for them.
    on_end: Callable[["Goal"], None] | None = None
    digest: "Goal | None" = None
    #: The files that its value depends on, through its own task or the calls that this made.
    reads: set[Read] = field(default_factory=set)

    @property
    def ended(self) -> bool:
        return self.ref is not None or self.error is not None

    @property
    def value(self) -> Ref:
        assert self.ref is not None
        return self.ref


class GoalGraph:
    def __init__(self) -> None:
        #: Goals that wait for an equal cached call. Every cycle passes through one.
        self.followers: dict[Goal, None] = {}
        self._due: deque[tuple[Goal, object]] = deque()
        self._submitted = 0

    def add(self, goal: Goal, coroutine: GoalCoroutine) -> Goal:
        goal.coroutine = coroutine
        self._due.append((goal, None))
        return goal

    def run(self) -> None:
        while True:
            while self._due:
                self._advance(*self._due.popleft())
            if self._submitted or not self._break_cycle():
                return

    def end(self, goal: Goal, ref: Ref | None, error: BaseException | None = None) -> None:
        """A failure spreads to the goals that wait, and the work that only they needed is stopped."""
        endings = [(goal, error)]
        stopped: dict[Tasks, list[Ref]] = {}
        while endings:
            goal, error = endings.pop()
            if goal.ended:
                continue
            goal.ref, goal.error = ref, error
            if goal.root and goal.submitted:
                stopped.setdefault(goal.root.tasks, []).extend(goal.submitted)
            if goal.coroutine:
                goal.coroutine.close()
            for other in goal.awaited:
                del other.waiters[goal]
                if not (other.waiters or other.on_end):
                    endings.append((other, CancelledError(f"{other.name} was no longer needed")))
            for waiter in goal.waiters:
                del waiter.awaited[goal]
                if error is not None:
                    endings.append((waiter, error))
                elif not waiter.awaited:
                    self._due.append((waiter, None))
            if goal.on_end:
                goal.on_end(goal)
            self.followers.pop(goal, None)
            goal.root, goal.coroutine, goal.on_end, goal.submitted = None, None, None, ()
            goal.awaited, goal.waiters = {}, {}
        for tasks, refs in stopped.items():
            tasks.cancel(refs)

    def _advance(self, goal: Goal, sent: object) -> None:
        if goal.coroutine is None or goal.root is None:
            return
        try:
            need = goal.coroutine.send(sent)
        except StopIteration as stop:
            self.end(goal, stop.value)
        except BaseException as error:
            self.end(goal, None, error)
        else:
            if callable(need):
                goal.root.held.append((goal, need))
                self._submit_held(goal.root)
            else:
                self._wait(goal, need)

    def _wait(self, goal: Goal, others: Sequence[Goal]) -> None:
        for other in others:
            if not other.ended:
                goal.awaited[other] = other.waiters[goal] = None
        if failed := next((other for other in others if other.error is not None), None):
            self.end(goal, None, failed.error)
        elif not goal.awaited:
            self._due.append((goal, None))

    def _submit_held(self, root: RootCall) -> None:
        while root.held and (not root.submitted or root.submitted < _TASKS_PER_SLOT * root.tasks.slots):
            goal, submit = root.held.pop()
            if goal.ended:
                continue
            try:
                goal.submitted = submit()
            except Exception as error:
                self.end(goal, None, error)
                continue
            root.submitted += 1
            self._submitted += 1
            goal.submitted[-1].on_done(partial(self._finished, root, goal))

    def _finished(self, root: RootCall, goal: Goal, last: Ref) -> None:
        root.submitted -= 1
        self._submitted -= 1
        refs, goal.submitted = goal.submitted, ()
        if (error := last.error()) is not None:
            self.end(goal, None, error)
        else:
            self._advance(goal, refs)
        while self._due:  # its children come before what was held back earlier
            self._advance(*self._due.popleft())
        self._submit_held(root)
        self.run()

    def _break_cycle(self) -> bool:
        """With no task left to finish, goals that wait for an equal call can only be waiting in a ring."""
        for goal in self.followers:
            path: dict[Goal, int] = {}
            while goal.awaited and goal not in path:
                path[goal] = len(path)
                goal = next(iter(goal.awaited))
            if goal in path:
                ring = list(path)[path[goal] :]
                culprit = next((waiting for waiting in ring if waiting in self.followers), goal)
                others = list(dict.fromkeys(waiting.name for waiting in ring if waiting.name != culprit.name))
                through = f", through {', '.join(others[:_NAMES_SHOWN])}" if others else ""
                message = f"a cached call of {culprit.name} depends on itself{through}, so it cannot end"
                self.end(culprit, None, ProgramError(message))
                return True
        return False
