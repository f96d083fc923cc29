"""One call, as the driver follows it. The workers go on without it, except where they `ask`."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from shoal.errors import ClusterError, warn
from shoal.runtime.events import note, report
from shoal.runtime.executors.worker import WorkerReply
from shoal.runtime.group.exchange import ANSWER, OUT_OF_STEP, GiveUp, Message
from shoal.runtime.group.worker import Ending, StartCall, StepNews, WorkerUpdate
from shoal.runtime.group.workers import WorkerSet
from shoal.runtime.scheduler.calls import Lost
from shoal.runtime.serialize.pickling import Packed, pack, unpack

#: After Ctrl-C, workers that reach a collective so soon are kept.
_INTERRUPTED_SECONDS = 0.5


@dataclass
class Totals:
    #: The bytes of bulk data that workers have exchanged.
    sent_bytes: int = 0
    #: The CPU time of the slowest worker between collectives.
    cpu_seconds: float = 0.0


class GroupCall:
    def __init__(
        self,
        number: int,
        workers: Callable[[], WorkerSet],
        host: object,
        totals: Totals,
        outer: "GroupCall | None",
    ) -> None:
        """`workers` raises Lost once they are replaced. `outer` is the call whose host makes this one."""
        self._number, self._workers, self._host = number, workers, host
        self._totals, self._outer = totals, outer
        #: The ranks that have not ended. If any is left after `run`, the workers must be stopped.
        self.running: set[int] = set()
        self._endings: dict[int, Ending] = {}
        self._unheard: deque[WorkerUpdate] = deque()
        self._warned: set[str] = set()
        self._last_step = math.inf

    def run(self, starts: Sequence[StartCall]) -> list[Any]:
        """Returns the summaries."""
        self.running = set(range(len(starts)))
        for rank, start in enumerate(starts):
            self._workers().send(rank, start)
        while self.running:
            is_quiet = not self._receive()
            try:
                while self._unheard:
                    self._hear(self._unheard.popleft())
            except BaseException as error:
                self._wind_up(math.inf if isinstance(error, Exception) else _INTERRUPTED_SECONDS)
                raise
            errors = self._errors()
            if loss := next((error for error in errors if isinstance(error, Lost)), None):
                raise loss
            # The others go on to the end of this step, so the same errors are found every time.
            if errors or (is_quiet and self._endings):
                self._give_up(min(ending.steps for ending in self._endings.values()))
        return self._summaries([self._endings[rank] for rank in range(len(starts))])

    def _receive(self) -> bool:
        """Whether any update came in a short while."""
        updates = self._workers().receive(self.running)
        for update in updates:
            self._keep(update)
        return bool(updates)

    def _keep(self, update: WorkerUpdate) -> None:
        if update.call != self._number:
            assert self._outer
            self._outer._keep(update)
            return
        self._unheard.append(update)
        if update.ending:
            self.running.remove(update.rank)
            self._endings[update.rank] = update.ending

    def _hear(self, update: WorkerUpdate) -> None:
        for step in update.steps:
            self._forward(step, ago=update.sent_at - step.ended_at)
        if update.request:
            self._answer(update.request)

    def _answer(self, request: Packed) -> None:
        method, arguments = unpack(request)
        answer = pack(getattr(self._host, method)(*arguments), "an answer", snapshot=True)
        for rank in self.running:
            self._workers().send(rank, Message(self._number, {ANSWER: answer}))

    def _forward(self, step: StepNews, *, ago: float) -> None:
        self._totals.sent_bytes += sum(work.sent_bytes for work in step.work)
        self._totals.cpu_seconds += max(work.cpu_seconds for work in step.work)
        for message in (message for work in step.work for message in work.warnings):
            if message not in self._warned:
                self._warned.add(message)
                warn(message)
        for progress in step.progress:
            report(*progress)
        for kind, facts in step.notes:
            note(kind, **facts)
        longest = max(work.seconds for work in step.work)
        for rank, work in enumerate(step.work, 1):
            note("busy", worker=f"machine {rank}", seconds=work.seconds, ago=ago + longest - work.seconds)

    def _errors(self) -> list[BaseException]:
        """In order of rank."""
        failures = (ending.failure for _, ending in sorted(self._endings.items()) if ending.failure)
        return [error for failure in failures if (error := WorkerReply(failure, []).outcome(()).error)]

    def _give_up(self, step: int) -> None:
        if step < self._last_step:
            self._last_step = step
            for rank in self.running:
                self._workers().send(rank, GiveUp(self._number, step))

    def _wind_up(self, seconds: float) -> None:
        """End the call at its next collective, so that the workers and their values can be kept."""
        deadline = time.monotonic() + seconds
        with suppress(Lost, ClusterError):
            self._give_up(0)
            while self.running and time.monotonic() < deadline:
                if any(isinstance(error, Lost) for error in self._errors()):
                    return
                self._receive()

    def _summaries(self, endings: list[Ending]) -> list[Any]:
        last = endings[0].last._replace(work=[ending.last.work[0] for ending in endings])
        if errors := self._errors():
            self._forward(last._replace(progress=(), notes=()), ago=0.0)
            raise min(errors, key=lambda error: getattr(error, "_position", 0))
        summaries = [ending.summary for ending in endings if ending.summary]
        if len(summaries) < len(endings):
            raise AssertionError(f"{OUT_OF_STEP}: some have ended, and others wait in a collective")
        self._forward(last, ago=0.0)
        return list(map(unpack, summaries))
