"""A search on processes or machines, in rounds, as DryadOpt's is.

The driver deals out open nodes with the incumbent. Every worker searches until a common time and hands back
what is still open. A worker keeps nothing, so a lost one costs only its round.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol
from uuid import uuid4

import numpy as np

from shoal.jit.shared_code import CacheEntries, CodeMissing, compile_once, sharing
from shoal.runtime.group.communicator import communicator
from shoal.runtime.scheduler.tasks import current_tasks
from shoal.search.kernels import DEPTH
from shoal.search.nodes import State
from shoal.search.plan import SearchPlan, report_search, tuning
from shoal.search.searcher import Searcher
from shoal.search.threads import ThreadedSearch

# Short rounds share the incumbent sooner and lose less to Ctrl-C, so they grow only while that pays.
_LONG_SECONDS, _LONG_OVERHEADS, _LONGEST_SECONDS = 1, 30, 60
_SHORTEST_SECONDS = 0.005


class RoundResult(NamedTuple):
    state: State
    seconds: float


class RoundWorkers(Protocol):
    @property
    def count(self) -> int: ...

    def now(self) -> float: ...

    def run(self, parts: Sequence[tuple[State, SearchPlan]]) -> list[RoundResult]: ...


def in_rounds(searcher: Searcher, state: State, plan: SearchPlan, workers: RoundWorkers) -> State:
    """Ctrl-C gives the state after the last whole round."""
    started, before, length = workers.now(), state.visited, tuning.get().first_round_seconds
    try:
        while state.bound < plan.goal(state.cost):
            began, count = workers.now(), workers.count
            seconds, nodes = plan.seconds - (began - started), plan.nodes - (state.visited - before)
            if seconds <= 0 or not nodes:
                break
            this_round = plan._replace(seconds=min(length, seconds), nodes=nodes)
            kept, parts = _assign(searcher, state, this_round, count)
            results = workers.run(parts)
            state = State.joined([kept, *(result.state for result in results)])
            busy, ended = [result.seconds for result in results], workers.now()
            length = _next_length(length, max(busy) - sum(busy) / count, ended - began - max(busy))
            rate = (state.visited - before) / (ended - started)
            report_search(searcher.declaration.sign, state.visited, rate, state.cost, state.bound)
    except KeyboardInterrupt:
        pass
    return state


def _next_length(length: float, idle: float, overhead: float) -> float:
    """Workers run out of nodes in long rounds, and short ones are all overhead: balance the two losses."""
    longest = min(max(_LONG_SECONDS, _LONG_OVERHEADS * overhead), _LONGEST_SECONDS)
    return min(max(length * (0.7 if idle > overhead else 1.5), _SHORTEST_SECONDS), longest)


def _assign(
    searcher: Searcher, state: State, plan: SearchPlan, count: int
) -> tuple[State, list[tuple[State, SearchPlan]]]:
    """What stays with the driver, and the workers' shares."""
    nodes, size, dealt_bytes = state.open, searcher.node_bytes(state.open), tuning.get().dealt_bytes
    room = plan.room - len(nodes) * size
    strategy = plan.strategy if room > 0 else DEPTH
    wanted = np.flatnonzero(nodes.bounds < plan.goal(state.cost))
    keys = -nodes.depths[wanted] if strategy == DEPTH else nodes.bounds[wanted]
    if len(wanted) > (most := count * max(1, dealt_bytes // size)):
        first = np.sort(np.argpartition(keys, most)[:most])
        wanted, keys = wanted[first], keys[first]
    # Like cards, so that each worker has nodes of every size.
    wanted = wanted[np.argsort(keys, kind="stable")]
    count = min(count, len(wanted), plan.nodes)
    parts = []
    for number in range(count):
        assigned = nodes[wanted[number::count]]
        own = plan._replace(
            strategy=strategy,
            room=len(assigned) * size + min(room // count, dealt_bytes),
            nodes=min((plan.nodes + number) // count, tuning.get().most_round_nodes),
        )
        parts.append((State(assigned, cost=state.cost), own))
    return replace(state, open=nodes[np.delete(np.arange(len(nodes)), wanted)]), parts


class _Job(NamedTuple):
    #: The arguments of `Searcher.of`.
    search: tuple[Any, ...]
    code: CacheEntries
    #: Whether a task may compile what `code` and its machine's cache lack.
    may_compile: bool


class TaskWorkers:
    """A task for each CPU in each round. They load the driver's `code`, where it fits their machines."""

    def __init__(self, problem: Any, searcher: Searcher, code: CacheEntries) -> None:
        self._tasks, self._name = current_tasks(), f"the search of {searcher.declaration.name}"
        self._token, search = uuid4().hex, (problem, searcher.declaration, searcher.is_native)
        self._job = _Job(search, dict(code), may_compile=not (searcher.is_native and self._tasks.remote))
        self._stored = self._tasks.put(self._job)

    @property
    def count(self) -> int:
        return max(1, self._tasks.slots)

    def now(self) -> float:
        return time.monotonic()

    def run(self, parts: Sequence[tuple[State, SearchPlan]]) -> list[RoundResult]:
        job, sent = (self._token, self._stored), time.time()
        refs = [
            self._tasks.submit(_round, *job, _Assignment(*part, sent), python=True, name=self._name)[0]
            for part in parts
        ]
        self._tasks.wait(refs, quietly=True)
        results = [ref.result() for ref in refs]
        if undone := [part for part, result in zip(parts, results, strict=True) if result is None]:
            self._compile_for_other_machines()
            return [*filter(None, results), *self.run(undone)]
        return results

    def _compile_for_other_machines(self) -> None:
        """A task cannot be sent to a kind of machine, but a group has a worker on every one."""
        from shoal.runtime.group.driver import current_group

        group, code = current_group(), dict(self._job.code)
        assert group
        for entries in group.evaluate(_new_code, self._job):
            code |= entries
        self._job = self._job._replace(code=code, may_compile=True)
        self._stored = self._tasks.put(self._job)


def _new_code(job: _Job) -> CacheEntries:
    """What this worker adds to the job's code and to that of the workers before it."""
    compile_once(partial(Searcher.of, *job.search), code := dict(job.code))
    known = set(job.code).union(*communicator().all_gather(list(code))[: communicator().rank])
    return {key: entry for key, entry in code.items() if key not in known}


class _Assignment(NamedTuple):
    state: State
    plan: SearchPlan
    sent: float


# The last search that this process took part in.
_searchers: dict[str, Searcher] = {}


def _round(token: str, job: _Job, assignment: _Assignment) -> RoundResult | None:
    """None if it lacks the code."""
    if token not in _searchers:
        _searchers.clear()
        try:
            with sharing(job.code, may_compile=job.may_compile):
                _searchers[token] = Searcher.of(*job.search)
        except CodeMissing:
            return None
    state, plan, sent = assignment
    # A late worker, or one whose clock is wrong, still does some work.
    seconds = min(max(sent + plan.seconds - time.time(), plan.seconds / 4), plan.seconds)
    started = time.monotonic()
    with sharing(job.code):
        state = ThreadedSearch(_searchers[token], state, plan._replace(seconds=seconds), 1).run()
    return RoundResult(state, time.monotonic() - started)
