"""One worker of a group. It keeps values, and runs each call on a thread of its own."""

import sys
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from contextvars import Context
from queue import SimpleQueue
from typing import Any, NamedTuple

from shoal.errors import warning_sink
from shoal.runtime.blame import user_code
from shoal.runtime.cancellation import Cancelled, cancel_on
from shoal.runtime.engine import Engine
from shoal.runtime.events import Progress, listen_alone, observers
from shoal.runtime.executors.worker import PickledCall, adopt_paths, failure_of
from shoal.runtime.group.communicator import Communicator, Window, communicator, current_communicator
from shoal.runtime.group.exchange import Exchange, GiveUp, Message, StepWork, Transport
from shoal.runtime.scheduler.calls import Lost, Placeholder, Stored, replaced
from shoal.runtime.serialize.pickling import Packed, pack, unpack

#: Steps that bring no news for the user are told to the driver together, about so often.
_UPDATE_SECONDS = 0.1
_ASK = "ask"


class StartCall(NamedTuple):
    """Call a function, keep its value under `key`, and return its summary."""

    #: Each call has a higher number than those before it, even if it makes the same value again.
    call: int
    key: int
    #: Of the function, the summarising function, and the arguments that are the same for all workers.
    pickled: PickledCall
    #: The keys of the arguments that are kept here, by position.
    kept: dict[int, int]
    #: This worker's own arguments, by position, with placeholders for `stored`.
    scattered: Packed
    stored: Sequence[Stored]


class StepNews(NamedTuple):
    """Each worker's work up to a collective, and the first one's events."""

    work: Sequence[StepWork]
    progress: Sequence[Progress]
    notes: Sequence[tuple[str, dict[str, Any]]]
    ended_at: float


class Ending(NamedTuple):
    """It has neither summary nor failure if the call was given up."""

    steps: int
    #: Of this worker alone, since its last collective.
    last: StepNews
    summary: Packed | None
    failure: Packed | None


class WorkerUpdate(NamedTuple):
    """News for the driver. The first worker speaks for all until the call ends."""

    call: int
    rank: int
    steps: Sequence[StepNews]
    #: By the same clock as the steps' `ended_at`.
    sent_at: float
    request: Packed | None
    ending: Ending | None


Command = StartCall | Message | GiveUp


class Worker:
    def __init__(
        self,
        rank: int,
        count: int,
        transport: Transport,
        engine: Engine,
        tell: Callable[[WorkerUpdate], None],
    ) -> None:
        """`tell` passes an update to the driver, and does not wait."""
        self.rank, self.count, self.transport, self._engine, self.tell = rank, count, transport, engine, tell
        self._values: dict[int, Any] = {}
        self._windows: weakref.WeakValueDictionary[Hashable, Window[Any]] = weakref.WeakValueDictionary()
        #: By the key of the call that opened them. Another worker may still read what this one is done with.
        self._opened: dict[int, list[Window[Any]]] = {}
        #: By call. A host may make another call while the workers wait for it.
        self._inboxes: dict[int, SimpleQueue[Message | GiveUp]] = {}
        self._latest_call = -1
        self._lock = threading.Lock()
        self._cancelled = threading.Event()

    def start(self, start: StartCall, context: Context) -> None:
        with self._lock:
            self._latest_call = start.call
            inbox = self._inboxes.setdefault(start.call, SimpleQueue())
        threading.Thread(
            target=context.run, args=(self._run, start, inbox), daemon=True, name="shoal"
        ).start()

    def deliver(self, message: Message | GiveUp) -> None:
        """A message waits for a call that has not started here, and is dropped if its call has ended."""
        with self._lock:
            if message.call > self._latest_call or message.call in self._inboxes:
                self._inboxes.setdefault(message.call, SimpleQueue()).put(message)

    def read(self, key: int, request: Packed) -> Packed:
        """A function of a kept value. It may come at any time, and must not call a collective."""
        if key not in self._values:
            raise Lost("its machine no longer holds it")
        return self._answer(self._values[key], request)

    def read_window(self, key: Hashable, request: Packed) -> Packed:
        if (window := self._windows.get(key)) is None:
            raise Lost("its machine no longer holds it")
        return self._answer(window.own, request)

    def _answer(self, value: Any, request: Packed) -> Packed:
        function, arguments = unpack(request)
        with self._engine:
            return pack(function(value, *arguments), "a result")

    def open_window(self, key: int, own: Any) -> Window[Any]:
        opened = self._opened.setdefault(key, [])
        opened.append(window := Window(own, self.rank, (key, len(opened)), self.transport))
        self._windows[window.key] = window
        return window

    def drop(self, key: int) -> None:
        self._values.pop(key, None)
        self._opened.pop(key, None)

    def close(self) -> None:
        self._cancelled.set()
        for call in self._inboxes.copy():
            self.deliver(GiveUp(call, 0))
        self._values.clear()
        self._opened.clear()
        self._windows.clear()

    def _run(self, start: StartCall, inbox: SimpleQueue[Message | GiveUp]) -> None:
        call = _RunningCall(self, start, Exchange(start.call, self.rank, self.count, self.transport, inbox))
        call.listen()
        cancel_on(self._cancelled)
        summary = failure = None
        try:
            try:
                with self._engine:
                    summary = self._call(start)
            finally:
                self.transport.confirm()  # Another worker would wait for ever for a message that was lost.
        except Cancelled:
            pass
        except BaseException as error:
            failure = failure_of(error)
        with self._lock:
            del self._inboxes[start.call]
        call.end(summary, failure)

    def _call(self, start: StartCall) -> Packed:
        adopt_paths(start.pickled)
        with user_code("loading a job on its worker"):
            function, summarise, arguments = unpack(start.pickled.call)
            scattered = replaced(
                unpack(start.scattered), Placeholder, lambda hole: start.stored[hole.position]
            )
        own = scattered | {position: self._values[key] for position, key in start.kept.items()}
        value = self._values[start.key] = function(
            *(own.get(at, shared) for at, shared in enumerate(arguments))
        )
        return pack(summarise(value), "a result", snapshot=True)


class _RunningCall:
    """The `Peers` of a call's communicator. It also collects the call's events, and tells the driver."""

    def __init__(self, worker: Worker, start: StartCall, exchange: Exchange) -> None:
        self._worker, self._call, self._key, self._exchange = worker, start.call, start.key, exchange
        self.transport = worker.transport
        self._warnings: list[str] = []
        self._stages: dict[str, Progress] = {}
        self._notes: list[tuple[str, dict[str, Any]]] = []
        self._untold: list[StepNews] = []
        self._cpu_clock = time.thread_time()
        self._began = self._told = time.monotonic()

    def listen(self) -> None:
        """From here on, in this context, collectives and events belong to this call."""
        current_communicator.set(Communicator(self._worker.rank, self._worker.count, self))
        warning_sink.set(self._warnings.append)
        listen_alone(lambda progress: self._stages.__setitem__(progress.stage, progress))
        observers.set((lambda kind, facts: self._notes.append((kind, facts)),))

    def step(
        self, collective: str, payload: Packed | None, data: Mapping[int, list[Any]]
    ) -> tuple[list[Any], dict[int, list[Any]]]:
        parts, arrived = self._exchange.step(collective, payload, self._work(), data)
        # Not before now, so that the call's ending reports the work if the step is given up.
        self._warnings.clear()
        communicator().sent_bytes, self._cpu_clock, self._began = 0, time.thread_time(), time.monotonic()
        step = self._take_events([part.work for part in parts])
        if not self._worker.rank:
            self._untold.append(step)
            has_news = step.progress or step.notes or any(work.warnings for work in step.work)
            if collective == _ASK:
                self._tell(request=payload)
            elif has_news or step.ended_at - self._told > _UPDATE_SECONDS:
                self._tell()
        return [part.payload for part in parts], arrived

    def ask(self, request: Packed | None) -> Packed:
        self.step(_ASK, request, {})
        answer = self._exchange.await_answer()
        self._began = time.monotonic()
        return answer

    def open_window(self, own: Any) -> Window[Any]:
        return self._worker.open_window(self._key, own)

    def end(self, summary: Packed | None, failure: Packed | None) -> None:
        self._tell(ending=Ending(self._exchange.steps, self._take_events([self._work()]), summary, failure))

    def _work(self) -> StepWork:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        cpu_seconds, seconds = time.thread_time() - self._cpu_clock, time.monotonic() - self._began
        return StepWork(self._warnings.copy(), communicator().sent_bytes, cpu_seconds, seconds)

    def _take_events(self, work: list[StepWork]) -> StepNews:
        stages, notes, self._stages, self._notes = self._stages, self._notes, {}, []
        if self._worker.rank:
            return StepNews(work, (), (), time.monotonic())
        return StepNews(
            work, [*stages.values()], [note for note in notes if note[0] != "busy"], time.monotonic()
        )

    def _tell(self, *, request: Packed | None = None, ending: Ending | None = None) -> None:
        steps, self._untold, self._told = self._untold, [], time.monotonic()
        self._worker.tell(WorkerUpdate(self._call, self._worker.rank, steps, self._told, request, ending))
