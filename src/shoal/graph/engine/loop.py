"""The superstep loop. It knows nothing of where vertices live: it passes plain data to and from a worker."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from shoal.errors import warn
from shoal.graph.program.aggregators import Aggregates
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.events import is_observed, note, report

_SUSPECT_SILENCE = 1000


class Orders(NamedTuple):
    superstep: int
    aggregated: dict[str, Any]
    activate_all: bool


class Report(NamedTuple):
    #: A vertex is still active, or a message is under way.
    has_work: bool
    #: (aggregator, partial value), in an order that does not depend on the threads.
    contributions: list[tuple[str, Any]]
    #: For the monitor: how many vertices ran, and how many messages they sent.
    active: int = 0
    messages: int = 0


class Runner(Protocol):
    def round(self, orders: Orders) -> Report: ...


class Control:
    """What `master` sees between supersteps."""

    def __init__(self, superstep: int, aggregates: Aggregates) -> None:
        #: The superstep that comes next.
        self.superstep = superstep
        self._aggregates = aggregates
        self._halted = self._activates_all = False

    def aggregated(self, name: str) -> Any:
        """What the last superstep aggregated."""
        return self._aggregates[name]

    def set(self, name: str, value: Any) -> None:
        """Change what vertices read from an aggregator in the next superstep."""
        self._aggregates[name] = value

    def halt(self) -> None:
        """End the run now."""
        self._halted = True

    def activate_all(self) -> None:
        """Run every vertex in the next superstep, halted or not."""
        self._activates_all = True


def run_supersteps(
    worker: Runner,
    master: Callable[[Control], None] | None,
    aggregates: Aggregates,
    limit: int | None,
    has_vertices: bool,
    start: tuple[int, bool],
    at_barrier: Callable[[int, bool], None],
    halts_by_vote: bool,
) -> tuple[int, bool]:
    """How many supersteps ran, and whether the run ended by itself before the limit.

    `start` is the first superstep and whether it has work. `at_barrier` is told the same of each later one.
    """
    (superstep, has_work), silent = start, 0
    while True:
        check_cancelled()
        control = Control(superstep, aggregates)
        if master:
            master(control)
        if control._halted or not (has_work or (control._activates_all and has_vertices)):
            return superstep, True
        if superstep == limit:
            return superstep, False
        report("running", superstep, None, "supersteps")
        orders = Orders(superstep, aggregates.as_dict(), control._activates_all)
        has_work, contributions, active, messages = worker.round(orders)
        aggregates.advance(contributions)
        silent = 0 if messages else silent + 1
        if silent == _SUSPECT_SILENCE and has_work and halts_by_vote and not master and limit is None:
            warn(
                f"vertices are still active after {silent:,} supersteps with no message; "
                "the run ends only when each has called vertex.vote_to_halt()"
            )
        if is_observed():
            numbers = {name: it for name, it in aggregates.as_dict().items() if type(it) in (int, float)}
            note("superstep", number=superstep, active=active, messages=messages, aggregates=numbers)
        superstep += 1
        at_barrier(superstep, has_work)
