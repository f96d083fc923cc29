"""How tasks wait for their inputs, and what the end of one does to those that wait for it.

All of it runs on the `scheduling` thread, and nothing recurses.
"""

from collections.abc import Sequence
from typing import Any

from shoal.runtime.scheduler.refs import MISSING, Ref, Task


def reopen(task: Task) -> None:
    task.scheduler.unfinished[task] = None
    task.inputs = [source if isinstance(source, Ref) else source[0].ref(source[1]) for source in task.lineage]


def await_inputs(first: Task) -> None:
    """Queue a task, or set it waiting. Finished tasks whose values it needs and were dropped run again."""
    tasks = [first]
    while tasks:
        task = tasks.pop()
        if not task.is_open:
            continue
        if error := next((ref.failure for ref in task.inputs if ref.failure is not None), None):
            finish(task, error=error)
            continue
        absent = [ref for ref in task.inputs if ref.value is MISSING]
        task.missing = len(absent)
        for ref in absent:
            ref.watchers.append(task)
            if ref.task and not ref.task.promised and not ref.task.is_open:
                reopen(ref.task)
                tasks.append(ref.task)
        if not absent:
            task.scheduler.ready.append(task)
            task.scheduler.dispatch()


def finish(task: Task, values: Sequence[Any] = (), error: BaseException | None = None) -> None:
    finish_all([(task, values, error)])


def finish_all(endings: list[tuple[Task, Sequence[Any], BaseException | None]]) -> None:
    """End tasks. Those that waited for them become ready, or fail in turn."""
    released: list[Task] = []
    schedulers = set()
    while endings:
        task, values, error = endings.pop()
        if not task.is_open:
            continue
        schedulers.add(task.scheduler)
        del task.scheduler.unfinished[task]
        # A second run renews every output, since those not yet missed were on the same machine.
        refs = [
            ref
            for weak in task.refs
            if (ref := weak()) is not None and ref.failure is None and (error is None or not ref.settled())
        ]
        if task.promised:
            task.scheduler.running_times.leave(task.group)
        task.error, task.inputs, task.promised, task.context = error, [], [], None
        if error is not None or not task.scheduler.remote:
            task.call, task.lineage = None, []
        for attempt in task.attempts:
            attempt.wanted = False
            attempt.stop()
        for ref in refs:
            ref.value, ref.failure = (values[ref.index], None) if error is None else (MISSING, error)
            ref.finished = True
        for ref in refs:
            watchers, ref.watchers = ref.watchers, []
            for watcher in watchers:
                if not isinstance(watcher, Task):
                    watcher(ref)
                elif error is not None:
                    endings.append((watcher, (), error))
                else:
                    watcher.missing -= 1
                    if not watcher.missing:
                        released.append(watcher)
    # Tasks that consume go first, which frees their inputs before more are made.
    for task in reversed(released):
        task.scheduler.ready.appendleft(task)
        schedulers.add(task.scheduler)
    for scheduler in schedulers:
        scheduler.dispatch()
