"""Events, from any layer to whoever is watching.

A *report* says how far the current stage is, and only the latest matters. A *note* records something that
has happened, in plain JSON values. docs/monitoring.md lists the kinds.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, NamedTuple, TypeAlias

#: The stage of a run that goes on from a checkpoint.
RESUMING = "resuming"
#: The stage of a job that has lost a worker, and starts its work again on those that are left.
RECOVERING = "recovering"
#: The stage in which parts move from a slow machine to others.
BALANCING = "balancing"
#: The stage between jobs.
OUTSIDE = "outside Shoal"


class Progress(NamedTuple):
    stage: str
    done: int
    total: int | None
    unit: str
    #: Numbers that say more about the stage, by name.
    figures: dict[str, float] | None = None


_listeners: ContextVar[tuple[Callable[[Progress], None], ...]] = ContextVar("listeners", default=())

Observer: TypeAlias = Callable[[str, dict[str, Any]], None]
observers: ContextVar[tuple[Observer, ...]] = ContextVar("observers", default=())
#: Names the steps of job graphs.
step_numbers = count(1)


def is_observed() -> bool:
    """Whether facts that take work to find are wanted."""
    return bool(observers.get())


def note(kind: str, /, **facts: Any) -> None:
    for observer in observers.get():
        observer(kind, facts)


def observing(observer: Observer) -> AbstractContextManager[None]:
    """As `listening`, for notes."""
    return _subscribing(observers, observer)


def report(
    stage: str,
    done: int = 0,
    total: int | None = None,
    unit: str = "",
    figures: dict[str, float] | None = None,
) -> None:
    for listener in _listeners.get():
        listener(Progress(stage, done, total, unit, figures))


def listen_alone(listener: Callable[[Progress], None]) -> None:
    """From here on, in this context, reports go to this listener and no other."""
    _listeners.set((listener,))


def listening(listener: Callable[[Progress], None]) -> AbstractContextManager[None]:
    """Pass the block's reports to `listener`, which must be quick and may be called on any thread."""
    return _subscribing(_listeners, listener)


@contextmanager
def _subscribing(subscribers: ContextVar[tuple[Any, ...]], subscriber: object) -> Iterator[None]:
    token = subscribers.set((*subscribers.get(), subscriber))
    try:
        yield
    finally:
        subscribers.reset(token)
