"""The driver's side of a group: it runs functions on all members, and remembers how each value was made.

Any loss ends all the members. New ones start on the machines that are left, and make the values that are
still needed again, by the same calls.
"""

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from shoal.errors import ClusterError, warn
from shoal.runtime.engine import current_engine
from shoal.runtime.events import RECOVERING, note, report
from shoal.runtime.executors.worker import PickledCall, WorkerReply, pickle_call
from shoal.runtime.group.worker import Order, Start, Turn
from shoal.runtime.group.workers import Address, InProcessWorkers, Workers, in_process_workers
from shoal.runtime.scheduler.calls import Lost, Placeholder, Stored, replaced
from shoal.runtime.scheduler.refs import scheduling
from shoal.runtime.serialize.pickling import pack, unpack

Outcome = TypeVar("Outcome")

#: Losses that leave the same machines, such as a worker that is killed for lack of memory.
MOST_LOSSES = 4
_keys = itertools.count()


class Scattered(NamedTuple):
    """An argument that differs by member. `deal(count)` gives each one's, anew after every loss."""

    deal: Callable[[int], Sequence[Any]]


@dataclass(eq=False)
class _Recipe:
    shipment: PickledCall
    kept: dict[int, "_Recipe"]
    dealt: dict[int, Scattered]
    host: object
    #: Is given the first summaries and later ones, and raises if they show that the value has changed.
    check: Callable[[list[Any], list[Any]], None] | None
    key: int = field(default_factory=lambda: next(_keys))
    summaries: list[Any] = field(default_factory=list)
    addresses: list[Address] = field(default_factory=list)
    is_held: bool = True


class Distributed:
    """A value on each member. They are dropped with it."""

    def __init__(self, group: "WorkerGroup", recipe: _Recipe) -> None:
        self.group, self._recipe = group, recipe
        # A finalizer may run anywhere, so it only leaves word.
        weakref.finalize(self, scheduling.post, group._release, recipe).atexit = False

    @property
    def summaries(self) -> list[Any]:
        return self._recipe.summaries

    def holders(self) -> list["Holder"]:
        """Good until the next loss."""
        self.group.evaluate(_nothing, self)
        return [Holder(address, self._recipe.key) for address in self._recipe.addresses]


class Holder(NamedTuple):
    """One member's part of a Spread. It pickles."""

    address: Address
    key: int

    def read(self, function: Callable[..., Outcome], *arguments: Any) -> Outcome:
        """`function(value, *arguments)`, called on the member. It may raise Lost."""
        return unpack(self.address.read(self.key, pack((function, arguments), "a request")))


class WorkerGroup:
    def __init__(self, start: Callable[[bool], Workers]) -> None:
        """`start` is told whether to wait for machines if there are none."""
        self._start = start
        self._members: Workers | None = None
        self._closing: Callable[[], object] = _nothing
        self._made: set[int] = set()
        self._unheld: list[int] = []
        #: Not held while an argument is dealt, which may run a query that reads from this group.
        self._lock = threading.RLock()
        #: The calls under way.
        self._depth = 0
        self._process = os.getpid()
        #: False once a value has depended on timing, and so may differ when it is made again.
        self.is_repeatable = True
        #: Of all calls: the bytes between members, and the sum over meetings of the longest turn.
        self.sent_bytes, self.cpu_seconds = 0, 0.0

    def make(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        summarise: Callable[[Any], Any],
        host: object = None,
        check: Callable[[list[Any], list[Any]], None] | None = None,
    ) -> Distributed:
        """Call `function` on every member, which keeps its value and returns a small summary of it.

        Arguments may be Spread or Dealt. The others are pickled now. `host` answers `Peers.ask`.
        """
        if self._process != os.getpid():
            raise ClusterError("a forked process cannot use its parent's graphs on a cluster")
        kept = {at: it._recipe for at, it in enumerate(arguments) if isinstance(it, Distributed)}
        dealt = {at: it for at, it in enumerate(arguments) if isinstance(it, Scattered)}
        shared = [None if at in kept or at in dealt else it for at, it in enumerate(arguments)]
        recipe = _Recipe(pickle_call((function, summarise, shared), "the job"), kept, dealt, host, check)
        spread = Distributed(self, recipe)
        with self._lock:
            self._depth += 1
        try:
            with self._lock:
                if self._depth == 1 and self._members and not self._made and not self._members.are_current():
                    self._disband()
            self._despite_losses(recipe)
        finally:
            with self._lock:
                self._depth -= 1
                self._drop_unheld()
        return spread

    def evaluate(self, function: Callable[..., Outcome], *arguments: Any) -> list[Outcome]:
        """Each member's small result."""
        return self.make(function, *arguments, summarise=_itself).summaries

    def _despite_losses(self, wanted: _Recipe) -> None:
        losses: dict[Hashable, int] = {}
        while True:
            members = self._assembled(is_patient=bool(losses))
            try:
                return self._make_all(wanted, members)
            except Lost as loss:
                self._disband_if_still(members)
                losses[members.machines] = losses.get(members.machines, 0) + 1
                if losses[members.machines] == MOST_LOSSES:
                    raise ClusterError(
                        f"the job failed {MOST_LOSSES} times on the same machines, last because {loss}"
                    ) from None
                report(RECOVERING, sum(losses.values()))

    def _assembled(self, *, is_patient: bool) -> Workers:
        with self._lock:
            if self._members is None:
                self._members = self._start(is_patient)
                closing = self._closing = weakref.finalize(self, scheduling.post, self._members.close)
                closing.atexit = False
            return self._members

    def _disband_if_still(self, members: Workers) -> None:
        with self._lock:
            if self._members is members:
                self._disband()

    def _disband(self) -> None:
        self._closing()
        self._members, self._made = None, set()

    def _release(self, recipe: _Recipe) -> None:
        recipe.is_held = False
        # While a call runs, it may need the value to make another again. It drops it when it ends.
        self._unheld.append(recipe.key)
        if self._lock.acquire(blocking=False):
            try:
                self._drop_unheld()
            finally:
                self._lock.release()

    def _drop_unheld(self) -> None:
        while self._unheld and not self._depth:
            self._made.discard(key := self._unheld.pop())
            if self._members:
                self._members.drop(key)

    def _make_all(self, wanted: _Recipe, members: Workers) -> None:
        needed, waiting = {wanted}, [wanted]
        while waiting:
            more = {it for it in waiting.pop().kept.values() if it.key not in self._made} - needed
            needed, waiting = needed | more, waiting + list(more)
        for recipe in sorted(needed, key=lambda it: it.key):  # a recipe comes after those that it uses
            if recipe.key not in self._made:
                self._make(recipe, members)
                if not recipe.is_held:
                    self._unheld.append(recipe.key)

    def _make(self, recipe: _Recipe, members: Workers) -> None:
        count = len(members.addresses)
        dealt = {at: it.deal(count) for at, it in recipe.dealt.items()}
        kept = {at: it.key for at, it in recipe.kept.items()}

        def start(rank: int) -> Start:
            stored: list[Stored] = []
            own = replaced(
                {at: values[rank] for at, values in dealt.items()},
                Stored,
                lambda it: stored.append(it) or Placeholder(len(stored) - 1),  # type: ignore[func-returns-value]
            )
            return Start(recipe.key, recipe.shipment, kept, pack(own, "the input"), stored)

        with self._lock:
            if recipe.key in self._made:  # by another thread, meanwhile
                return
            summaries = self._converse(members, {rank: start(rank) for rank in range(count)}, recipe.host)
            if recipe.check and recipe.summaries:
                recipe.check(recipe.summaries, summaries)
            recipe.summaries, recipe.addresses = summaries, members.addresses
            self._made.add(recipe.key)

    def _converse(self, members: Workers, orders: dict[int, Order], host: object) -> list[Any]:
        """Carry one call from meeting to meeting, and return its summaries."""
        told: set[str] = set()
        while True:
            turns = self._round(members, orders)
            try:
                self._hear(turns, told)
                if not any(turn.meeting for turn in turns):
                    return [unpack(turn.summary) for turn in turns if turn.summary]
                orders = dict(enumerate(_replies(turns, host)))
            except Lost:
                raise
            except BaseException:
                self._round(members, {rank: None for rank, turn in enumerate(turns) if turn.meeting})
                raise

    def _round(self, members: Workers, orders: dict[int, Order]) -> list[Turn]:
        if self._members is not members:
            raise Lost("a machine was lost")
        try:
            return members.round(orders)
        except BaseException:  # such as Ctrl-C, with members still at work
            self._disband()
            raise

    def _hear(self, turns: list[Turn], told: set[str]) -> None:
        self.sent_bytes += sum(turn.sent_bytes for turn in turns)
        self.cpu_seconds += max(turn.cpu_seconds for turn in turns)
        errors = [error for it in turns if (error := WorkerReply(it.failure, []).outcome(()).error)]
        if loss := next((it for it in errors if isinstance(it, Lost)), None):
            raise loss
        for message in (message for turn in turns for message in turn.warnings):
            if message not in told:
                told.add(message)
                warn(message)
        if errors:
            raise errors[0]
        for progress in turns[0].progress:
            report(*progress)
        for kind, facts in turns[0].notes:
            note(kind, **facts)
        longest = max(turn.seconds for turn in turns)
        for rank, turn in enumerate(turns, 1):
            note("busy", worker=f"machine {rank}", seconds=turn.seconds, ago=longest - turn.seconds)


def _replies(turns: list[Turn], host: object) -> list[list[Any]]:
    meetings = [turn.meeting for turn in turns if turn.meeting]
    kinds = {(it.is_for_driver, it.tickets is None) for it in meetings}
    assert len(meetings) == len(turns) and len(kinds) == 1, "the members are out of step"
    if (first := meetings[0]).is_for_driver:
        assert first.said
        method, arguments = unpack(first.said)
        return [[pack(getattr(host, method)(*arguments), "an answer", snapshot=True)]] * len(turns)
    return [[it.tickets[rank] if it.tickets else it.said for it in meetings] for rank in range(len(turns))]


def _nothing(*_: object) -> None:
    pass


def _itself(value: Outcome) -> Outcome:
    return value


_groups: weakref.WeakValueDictionary[Hashable, WorkerGroup] = weakref.WeakValueDictionary()
#: Starting members takes seconds, so the last group stays even when it holds nothing.
_latest: list[WorkerGroup] = []


def current_group() -> WorkerGroup | None:
    """None unless the Engine has a cluster. Engines with the same limits share their group."""
    engine = current_engine()
    if count := in_process_workers.get():
        return WorkerGroup(lambda _: InProcessWorkers(engine, in_process_workers.get() or count))
    if engine.cluster is None:
        return None
    from shoal.runtime.ray import members_for

    key = engine.cluster, os.getpid(), *((it, getattr(engine, it)) for it in sorted(engine._stated))
    _latest[:] = [group := _groups.setdefault(key, WorkerGroup(partial(members_for, engine)))]
    return group
