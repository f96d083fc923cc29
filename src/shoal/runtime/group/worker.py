"""One worker of a group. It keeps values, and runs each call on a thread that pauses at every collective."""

import sys
import threading
import time
import weakref
from collections.abc import Hashable, Sequence
from contextlib import suppress
from contextvars import Context
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from shoal.errors import warning_sink
from shoal.runtime.blame import user_code
from shoal.runtime.cancellation import Cancelled, cancel_on
from shoal.runtime.engine import Engine
from shoal.runtime.events import Progress, listen_alone, observers
from shoal.runtime.executors.worker import PickledCall, adopt_paths, failure_of
from shoal.runtime.group.communicator import Collective, Communicator, Transport, Window, current_communicator
from shoal.runtime.scheduler.calls import Lost, Placeholder, Stored, replaced
from shoal.runtime.serialize.pickling import Packed, pack, unpack


class StartCall(NamedTuple):
    """Call a function, keep its value under `key`, and return its summary."""

    key: int
    #: Of the function, the summarising function, and the arguments that are the same for all workers.
    pickled: PickledCall
    #: The keys of the arguments that are kept here, by position.
    kept: dict[int, int]
    #: This worker's own arguments, by position, with placeholders for `stored`.
    scattered: Packed
    stored: Sequence[Stored]


class WorkerUpdate(NamedTuple):
    """A worker's work up to its next collective, or to its end."""

    collective: Collective | None = None
    summary: Packed | None = None
    failure: Packed | None = None
    warnings: Sequence[str] = ()
    progress: Sequence[Progress] = ()
    sent_bytes: int = 0
    cpu_seconds: float = 0.0
    seconds: float = 0.0
    notes: Sequence[tuple[str, dict[str, Any]]] = ()


#: A call; what the others brought to a collective; or None, to give the call up.
Command = StartCall | list[Any] | None


class Worker:
    def __init__(self, rank: int, count: int, transport: Transport, engine: Engine) -> None:
        self._rank, self._count, self._transport, self._engine = rank, count, transport, engine
        self._values: dict[int, Any] = {}
        self._windows: weakref.WeakValueDictionary[Hashable, Window[Any]] = weakref.WeakValueDictionary()
        #: By the key of the call that opened them. Another worker may still read what this one is done with.
        self._opened: dict[int, list[Window[Any]]] = {}
        #: One for each call under way. A host may make another call while the workers wait for it.
        self._inboxes: list[SimpleQueue[list[Any] | None]] = []
        self._cancelled = threading.Event()
        self.updates: SimpleQueue[WorkerUpdate] = SimpleQueue()

    def take(self, command: Command, context: Context) -> None:
        """Go on, and put one WorkerUpdate in `updates`."""
        if isinstance(command, StartCall):
            self._inboxes.append(SimpleQueue())
            threading.Thread(target=context.run, args=(self._run, command), daemon=True, name="shoal").start()
        else:
            self._inboxes[-1].put(command)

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

    def _open_window(self, call: int, own: Any) -> Window[Any]:
        opened = self._opened.setdefault(call, [])
        opened.append(window := Window(own, self._rank, (call, len(opened)), self._transport))
        self._windows[window.key] = window
        return window

    def drop(self, key: int) -> None:
        self._values.pop(key, None)
        self._opened.pop(key, None)

    def close(self) -> None:
        self._cancelled.set()
        for inbox in self._inboxes.copy():
            inbox.put(None)
        self._values.clear()
        self._opened.clear()
        self._windows.clear()

    def _run(self, start: StartCall) -> None:
        warnings: list[str] = []
        stages: dict[str, Progress] = {}
        notes: list[tuple[str, dict[str, Any]]] = []
        clock, began, inbox = time.thread_time(), time.monotonic(), self._inboxes[-1]

        def send_update(**outcome: Any) -> None:
            nonlocal clock
            with suppress(OSError, ValueError):
                sys.stdout.flush()
            news = warnings.copy(), [*stages.values()], group.sent_bytes, time.thread_time() - clock
            clock, group.sent_bytes = time.thread_time(), 0
            warnings.clear()
            stages.clear()
            passed_on, notes[:] = [note for note in notes if note[0] != "busy" and not self._rank], []
            self.updates.put(
                WorkerUpdate(None, None, None, *news, time.monotonic() - began, passed_on)._replace(**outcome)
            )

        def join_collective(collective: Collective) -> list[Any]:
            nonlocal began
            send_update(collective=collective)
            if (received := inbox.get()) is None:
                raise Cancelled
            began = time.monotonic()
            return received

        open_window = partial(self._open_window, start.key)
        current_communicator.set(
            group := Communicator(self._rank, self._count, self._transport, join_collective, open_window)
        )
        warning_sink.set(warnings.append)
        listen_alone(lambda progress: stages.__setitem__(progress.stage, progress))
        observers.set((lambda kind, facts: notes.append((kind, facts)),))
        cancel_on(self._cancelled)
        try:
            with self._engine:
                outcome = {"summary": self._call(start)}
        except BaseException as error:
            outcome = {"failure": failure_of(error)}
        self._inboxes.remove(inbox)
        send_update(**outcome)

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
