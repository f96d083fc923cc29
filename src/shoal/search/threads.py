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
from shoal.search.plan import Plan, report_search, tuning
from shoal.search.searcher import Lane, Searcher

_MOST_STOLEN, _MOST_SPREAD = 256, 8
_REPORT_SECONDS = 0.1


class Crew:
    def __init__(self, searcher: Searcher, state: State, plan: Plan, threads: int) -> None:
        self._searcher, self._plan = searcher, plan
        self._before = replace(state, open=state.open[:0])
        self._costs = np.full(16, math.inf)
        self._lower_cutoff(state.cost)
        self._lanes = [Lane(searcher, self._costs, plan.strategy) for _ in range(threads)]
        for number, lane in enumerate(self._lanes):
            self._limit_pool(lane, state.open)
            self._receive(lane, state.open[number::threads])
        #: Each lane's least bound when it last looked up. Searching only raises it.
        self._bounds = {lane: lane.shelf.least_bound() for lane in self._lanes}
        self._pruned_at = dict.fromkeys(self._lanes, state.cost)
        self._changed, self._over = threading.Condition(), threading.Event()
        self._offer: tuple[Lane, Nodes] | None = None
        self._unleased, self._visited, self._running = plan.nodes, 0, 0
        self._failure: BaseException | None = None
        self.was_interrupted = False

    def run(self) -> State:
        """Ctrl-C ends it as a limit does, once each thread is done with its node. A second is not caught."""
        threads: list[threading.Thread] = []
        try:
            if self._plan.seconds > 0:
                threads.extend(start_thread(self._work, lane) for lane in self._lanes)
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
        shares = [replace(self._before, visited=self._before.visited + self._visited)]
        shares += [State(self._offer[1])] if self._offer else []
        self._bounds.clear()
        self._pruned_at.clear()
        self._offer = None
        while self._lanes:  # each is freed as it is copied
            shares.append(self._lanes.pop().state())
        return State.joined(shares)

    def _watch(self) -> None:
        started = reported = time.monotonic()
        # Looking up takes the GIL, so many threads do it less often.
        tick = tuning.get().tick_seconds * max(1, len(self._lanes) / 4)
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
        for lane in self._lanes:
            lane.attention[0] = 1

    def _work(self, lane: Lane) -> None:
        try:
            while lease := self._lease(lane):
                try:
                    lane.explore()
                finally:
                    self._settle(lane, lease)
        except BaseException as error:
            self._failure = self._failure or error
            self._end()

    def _lease(self, lane: Lane) -> int:
        """Wait until the lane has nodes and may visit some. 0 when the search is over."""
        has_asked = False
        with self._changed:
            while not self._over.is_set():
                goal = self._costs[GOAL]
                if self._offer and (self._offer[0] is not lane or self._bounds[lane] >= goal):
                    self._receive(lane, self._offer[1])
                    self._offer, self._bounds[lane] = None, lane.shelf.least_bound()
                if self._bounds[lane] < goal and self._unleased:
                    self._share(lane)
                    lease = min(-(-self._unleased // len(self._lanes)), tuning.get().most_lease)
                    self._unleased, self._running = self._unleased - lease, self._running + 1
                    lane.tally.lease, lane.attention[0] = lease, 0
                    return lease
                if not self._running and (not self._unleased or self._least_bound() >= goal):
                    self._end()
                    continue
                if not has_asked:  # only once, since the others may have nothing to give
                    self._call_all()
                has_asked = True
                self._changed.wait()
            return 0

    def _settle(self, lane: Lane, lease: int) -> None:
        with self._changed:
            self._lower_cutoff(lane.cost)
            cutoff, goal = float(self._costs[CUTOFF]), float(self._costs[GOAL])
        shelf = lane.shelf
        # Nodes within the gap wait in the pool. If it is full they are searched, since none may be lost.
        if goal < cutoff and shelf.frame.pooled + shelf.frame.height <= lane.tally.pool_limit:
            shelf.pool_from(goal, cutoff)
        if not self._searcher.is_native:
            self._limit_pool(lane, shelf.next())
        if cutoff < self._pruned_at[lane] and shelf.frame.pooled > lane.tally.pool_limit * 0.9:
            self._pruned_at[lane] = cutoff
            shelf.prune(cutoff)
        bound = shelf.least_bound()
        with self._changed:
            self._bounds[lane] = bound
            self._visited += lease - lane.tally.lease
            self._unleased, self._running = self._unleased + lane.tally.lease, self._running - 1
            self._changed.notify_all()

    def _share(self, lane: Lane) -> None:
        """Also with busy threads, if it has the best bound, or they would work on nodes that can wait."""
        goal, worst = float(self._costs[GOAL]), max(self._bounds.values())
        leads = self._plan.strategy != DEPTH and self._bounds[lane] == min(self._bounds.values()) < worst
        if not self._offer and (worst >= goal or leads):
            given = lane.shelf.give_half(goal, _MOST_STOLEN if worst >= goal else _MOST_SPREAD)
            if len(given):
                self._offer = lane, given
                self._changed.notify_all()

    def _receive(self, lane: Lane, nodes: Nodes) -> None:
        has_room = lane.shelf.frame.pooled + len(nodes) <= lane.tally.pool_limit
        lane.shelf.add(nodes, to_pool=has_room and self._plan.strategy != DEPTH)

    def _limit_pool(self, lane: Lane, sample: Nodes) -> None:
        if len(sample):
            lane.tally.pool_limit = self._plan.room // len(self._lanes) // self._searcher.node_bytes(sample)

    def _lower_cutoff(self, cost: float) -> None:
        if cost < self._costs[CUTOFF]:
            self._costs[CUTOFF], self._costs[GOAL] = cost, min(self._costs[GOAL], self._plan.goal(cost))

    def _least_bound(self) -> float:
        return min(*self._bounds.values(), self._offer[1].bounds.min() if self._offer else math.inf)
