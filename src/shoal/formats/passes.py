"""Passes over an input that the driver needs before it can plan."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from shoal.runtime.engine import current_engine, leased
from shoal.runtime.threads import parallel_map

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def near_files(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """`work(item)` for each item; on a cluster as tasks, so that the bytes do not pass through the driver."""
    engine = current_engine()
    if engine.cluster is not None and items:
        return _as_tasks(work, items)
    together = max(1, min(engine.workers, len(items)))
    share = leased(engine, engine.workers // together, engine.memory // together)

    def within_share(item: Item) -> Outcome:
        with share:
            return work(item)

    return parallel_map(within_share, items)


def _as_tasks(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    from shoal.runtime.scheduler.tasks import current_tasks

    tasks = current_tasks()
    refs = [tasks.submit(work, item, name="a pass over the input")[0] for item in items]
    try:
        return [ref.result() for ref in refs]
    finally:
        tasks.cancel(ref for ref in refs if not ref.done())
