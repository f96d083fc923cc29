"""A search on the threads of one process.

Each thread has nodes of its own, so the kernels take no lock. A thread comes back to Python when it finds a
solution, which the others then see at their next node, at each tick, and when another has run out, to which
it gives half its best nodes.
"""

import math
import threading
import time
from dataclasses import replace

import numpy as np

from shoal.runtime.cancellation import check_cancelled, start_thread
from shoal.search.kernels import CUTOFF, DEPTH, GOAL
from shoal.search.nodes import Nodes, State
from shoal.search.plan import SearchPlan, report_search, tuning
from shoal.search.searcher import SearchContext, Searcher

_MOST_STOLEN, _MOST_SPREAD = 256, 8
_REPORT_SECONDS = 0.1


class ThreadedSearch:
    def __init__(self, searcher: Searcher, state: State, plan: SearchPlan, threads: int) -> None:
        self._searcher, self._plan = searcher, plan
        self._before = replace(state, open=state.open[:0])
        self._costs = np.full(16, math.inf)
        self._lower_cutoff(state.cost)
        self._contexts = [SearchContext(searcher, self._costs, plan.strategy) for _ in range(threads)]
        for number, context in enumerate(self._contexts):
            self._limit_pool(context, state.open)
            self._receive(context, state.open[number::threads])
        #: Each thread's least bound when it last returned to Python. Searching only raises it.
        self._bounds = {context: context.open_list.least_bound() for context in self._contexts}
        self._pruned_at = dict.fromkeys(self._contexts, state.cost)
        self._changed, self._over = threading.Condition(), threading.Event()
        self._offer: tuple[SearchContext, Nodes] | None = None
        self._unleased, self._visited, self._running = plan.nodes, 0, 0
        self._failure: BaseException | None = None
        self.was_interrupted = False

    def run(self) -> State:
        """Ctrl-C ends it as a limit does, once each thread is done with its node. A second is not caught."""
        threads: list[threading.Thread] = []
        try:
            if self._plan.seconds > 0:
                threads.extend(start_thread(self._work, context) for context in self._contexts)
                self._watch()
        except KeyboardInterrupt:
            self.was_interrupted = True
        finally:
            self._end()
        for thread in threads:
            thread.join()
        if isinstance(self._failure, KeyboardInterrupt):
            self.was_interrupted = True
        elif self._failure:
            raise self._failure
        parts = [replace(self._before, visited=self._before.visited + self._visited)]
        parts += [State(self._offer[1])] if self._offer else []
        self._bounds.clear()
        self._pruned_at.clear()
        self._offer = None
        while self._contexts:  # each is freed as it is copied
            parts.append(self._contexts.pop().state())
        return State.joined(parts)

    def _watch(self) -> None:
        started = reported = time.monotonic()
        # Returning to Python takes the GIL, so many threads do it less often.
        tick = tuning.get().tick_seconds * max(1, len(self._contexts) / 4)
        now, deadline = started, started + self._plan.seconds
        while not self._over.wait(min(tick, deadline - now)) and (now := time.monotonic()) < deadline:
            check_cancelled()
            self._call_all()
            if now > reported + _REPORT_SECONDS:
                reported = now
                self._report(now - started)

    def _report(self, seconds: float) -> None:
        with self._changed:
            cost, visited = float(self._costs[CUTOFF]), self._visited
            bound = min(cost, self._least_bound())
        sign = self._searcher.declaration.sign
        report_search(sign, self._before.visited + visited, visited / seconds, cost, bound)

    def _end(self) -> None:
        with self._changed:
            self._over.set()
            self._call_all()
            self._changed.notify_all()

    def _call_all(self) -> None:
        for context in self._contexts:
            context.attention[0] = 1

    def _work(self, context: SearchContext) -> None:
        try:
            while lease := self._lease(context):
                try:
                    context.explore()
                finally:
                    self._settle(context, lease)
        except BaseException as error:
            self._failure = self._failure or error
            self._end()

    def _lease(self, context: SearchContext) -> int:
        """Wait until the thread has nodes and may visit some. 0 when the search is over."""
        has_asked = False
        with self._changed:
            while not self._over.is_set():
                goal = self._costs[GOAL]
                if self._offer and (self._offer[0] is not context or self._bounds[context] >= goal):
                    self._receive(context, self._offer[1])
                    self._offer, self._bounds[context] = None, context.open_list.least_bound()
                if self._bounds[context] < goal and self._unleased:
                    self._share(context)
                    lease = min(-(-self._unleased // len(self._contexts)), tuning.get().most_lease)
                    if context.starts_unoptimised:  # Its code can be replaced only between leases.
                        lease = min(lease, self._visited + 1)
                    self._unleased, self._running = self._unleased - lease, self._running + 1
                    context.counters.lease, context.attention[0] = lease, 0
                    return lease
                if not self._running and (not self._unleased or self._least_bound() >= goal):
                    self._end()
                    continue
                if not has_asked:  # only once, since the others may have nothing to give
                    self._call_all()
                has_asked = True
                self._changed.wait()
            return 0

    def _settle(self, context: SearchContext, lease: int) -> None:
        with self._changed:
            self._lower_cutoff(context.cost)
            cutoff, goal = float(self._costs[CUTOFF]), float(self._costs[GOAL])
        open_list = context.open_list
        # Nodes within the gap wait in the pool. If it is full they are searched, since none may be lost.
        if goal < cutoff and open_list.frame.pooled + open_list.frame.height <= context.counters.pool_limit:
            open_list.pool_from(goal, cutoff)
        if not self._searcher.is_native or self._searcher.declaration.kind.has_packed:
            self._limit_pool(context, open_list.next())
        if cutoff < self._pruned_at[context] and open_list.frame.pooled > context.counters.pool_limit * 0.9:
            self._pruned_at[context] = cutoff
            open_list.prune(cutoff)
        bound = open_list.least_bound()
        with self._changed:
            self._bounds[context] = bound
            self._visited += lease - context.counters.lease
            self._unleased, self._running = self._unleased + context.counters.lease, self._running - 1
            self._changed.notify_all()

    def _share(self, context: SearchContext) -> None:
        """Also with busy threads, if it has the best bound, or they would work on nodes that can wait."""
        goal, worst = float(self._costs[GOAL]), max(self._bounds.values())
        leads = self._plan.strategy != DEPTH and self._bounds[context] == min(self._bounds.values()) < worst
        if not self._offer and (worst >= goal or leads):
            given = context.open_list.give_half(goal, _MOST_STOLEN if worst >= goal else _MOST_SPREAD)
            if len(given):
                self._offer = context, given
                self._changed.notify_all()

    def _receive(self, context: SearchContext, nodes: Nodes) -> None:
        has_room = context.open_list.frame.pooled + len(nodes) <= context.counters.pool_limit
        context.open_list.add(nodes, to_pool=has_room and self._plan.strategy != DEPTH)

    def _limit_pool(self, context: SearchContext, sample: Nodes) -> None:
        if len(sample):
            context.counters.pool_limit = (
                self._plan.room // len(self._contexts) // self._searcher.node_bytes(sample)
            )

    def _lower_cutoff(self, cost: float) -> None:
        if cost < self._costs[CUTOFF]:
            self._costs[CUTOFF], self._costs[GOAL] = cost, min(self._costs[GOAL], self._plan.goal(cost))

    def _least_bound(self) -> float:
        return min(*self._bounds.values(), self._offer[1].bounds.min() if self._offer else math.inf)
