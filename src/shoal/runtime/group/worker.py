"""One member of a group. It keeps values, and runs each call on a thread that pauses at every meeting."""

import sys
import threading
import time
from collections.abc import Sequence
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
from shoal.runtime.group.communicator import Collective, Communicator, Transport, current_communicator
from shoal.runtime.scheduler.calls import Lost, Placeholder, Stored, replaced
from shoal.runtime.serialize.pickling import Packed, pack, unpack


class Start(NamedTuple):
    """Call a function, keep its value under `key`, and return its summary."""

    key: int
    #: Of the function, the summarising function, and the arguments that are the same for all members.
    shipment: PickledCall
    #: The keys of the arguments that are kept here, by position.
    kept: dict[int, int]
    #: This member's own arguments, by position, with Holes for `stored`.
    dealt: Packed
    stored: Sequence[Stored]


class Turn(NamedTuple):
    """A member's work up to its next meeting, or to its end."""

    meeting: Collective | None = None
    summary: Packed | None = None
    failure: Packed | None = None
    warnings: Sequence[str] = ()
    progress: Sequence[Progress] = ()
    sent_bytes: int = 0
    cpu_seconds: float = 0.0
    seconds: float = 0.0
    notes: Sequence[tuple[str, dict[str, Any]]] = ()


#: A call; what the others brought to a meeting; or None, to give the call up.
Order = Start | list[Any] | None


class Worker:
    def __init__(self, rank: int, count: int, post: Transport, engine: Engine) -> None:
        self._rank, self._count, self._post, self._engine = rank, count, post, engine
        self._values: dict[int, Any] = {}
        #: One for each call under way. A host may make another call while the members wait for it.
        self._replies: list[SimpleQueue[list[Any] | None]] = []
        self._cancelled = threading.Event()
        self.turns: SimpleQueue[Turn] = SimpleQueue()

    def take(self, order: Order, context: Context) -> None:
        """Go on, and put one Turn in `turns`."""
        if isinstance(order, Start):
            self._replies.append(SimpleQueue())
            threading.Thread(target=context.run, args=(self._run, order), daemon=True, name="shoal").start()
        else:
            self._replies[-1].put(order)

    def read(self, key: int, request: Packed) -> Packed:
        """A function of a kept value. It may come at any time, and must not meet."""
        if key not in self._values:
            raise Lost("its machine no longer holds it")
        function, arguments = unpack(request)
        with self._engine:
            return pack(function(self._values[key], *arguments), "a result")

    def drop(self, key: int) -> None:
        self._values.pop(key, None)

    def close(self) -> None:
        self._cancelled.set()
        for replies in self._replies.copy():
            replies.put(None)
        self._values.clear()

    def _run(self, start: Start) -> None:
        heard: list[str] = []
        stages: dict[str, Progress] = {}
        notes: list[tuple[str, dict[str, Any]]] = []
        clock, began, replies = time.thread_time(), time.monotonic(), self._replies[-1]

        def end_turn(**outcome: Any) -> None:
            nonlocal clock
            with suppress(OSError, ValueError):
                sys.stdout.flush()
            news = heard.copy(), [*stages.values()], peers.sent_bytes, time.thread_time() - clock
            clock, peers.sent_bytes = time.thread_time(), 0
            heard.clear()
            stages.clear()
            told, notes[:] = [it for it in notes if it[0] != "busy" and not self._rank], []
            self.turns.put(Turn(None, None, None, *news, time.monotonic() - began, told)._replace(**outcome))

        def meet(meeting: Collective) -> list[Any]:
            nonlocal began
            end_turn(meeting=meeting)
            if (reply := replies.get()) is None:
                raise Cancelled
            began = time.monotonic()
            return reply

        current_communicator.set(peers := Communicator(self._rank, self._count, self._post, meet))
        warning_sink.set(heard.append)
        listen_alone(lambda progress: stages.__setitem__(progress.stage, progress))
        observers.set((lambda kind, facts: notes.append((kind, facts)),))
        cancel_on(self._cancelled)
        try:
            with self._engine:
                outcome = {"summary": self._call(start)}
        except BaseException as error:
            outcome = {"failure": failure_of(error)}
        self._replies.remove(replies)
        end_turn(**outcome)

    def _call(self, start: Start) -> Packed:
        adopt_paths(start.shipment)
        with user_code("loading a job on its worker"):
            function, summarise, arguments = unpack(start.shipment.call)
            dealt = replaced(unpack(start.dealt), Placeholder, lambda hole: start.stored[hole.position])
        own = dealt | {position: self._values[key] for position, key in start.kept.items()}
        value = self._values[start.key] = function(*(own.get(at, it) for at, it in enumerate(arguments)))
        return pack(summarise(value), "a result", snapshot=True)
