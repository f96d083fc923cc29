"""A search's efficiency on many workers, by simulated rounds: `python -m benchmarks.studies.scaling`.

The real driver deals out a real tree. The workers take turns on one thread, and only their clock is made up:
each node takes the same time, chosen so that one worker alone would need the stated time for the tree.
"""

import time
from itertools import product

import shoal
from benchmarks.jobs.searches import ITEM_COUNTS, correlated
from shoal.search.declaration import declared
from shoal.search.kernels import STRATEGIES
from shoal.search.nodes import Nodes, State
from shoal.search.plan import SearchPlan
from shoal.search.rounds import RoundResult, in_rounds
from shoal.search.searcher import Searcher
from shoal.search.threads import ThreadedSearch

SERIAL_SECONDS = (600, 3600)
WORKER_COUNTS = (16, 128)
# What a round costs beside the driver's own work, which is timed. All of it passes through the driver.
ROUND_SECONDS, TASK_SECONDS, BYTES_A_SECOND = 0.01, 0.002, 100e6


class Simulated:
    def __init__(self, searcher: Searcher, count: int, node_seconds: float) -> None:
        self._searcher, self.count, self._node_seconds = searcher, count, node_seconds
        self._ahead = -time.perf_counter()

    def now(self) -> float:
        return time.perf_counter() + self._ahead

    def run(self, shares: list[tuple[State, SearchPlan]]) -> list[RoundResult]:
        began, worked, size = self.now(), [], 0
        for state, plan in shares:
            nodes = max(1, int(plan.seconds / self._node_seconds))
            left = ThreadedSearch(
                self._searcher, state, plan._replace(seconds=float("inf"), nodes=nodes), 1
            ).run()
            worked.append(RoundResult(left, left.visited * self._node_seconds))
            size += (len(state.open) + len(left.open)) * self._searcher.node_bytes(state.open)
        overhead = ROUND_SECONDS + TASK_SECONDS * len(shares) + size / BYTES_A_SECOND
        self._ahead = began + overhead + max(it.seconds for it in worked) - time.perf_counter()
        return worked


def main() -> None:
    problem, optimum = correlated(ITEM_COUNTS["medium"])
    nodes = shoal.solve(problem, optimum, strategy="depth").nodes
    declaration, root = declared(problem)
    searcher, start = (
        Searcher.of(problem, declaration, True),
        State(Nodes.of(declaration.kind, root), cost=-optimum),
    )
    print(f"{nodes:,} nodes")
    for seconds, count in product(SERIAL_SECONDS, WORKER_COUNTS):
        workers = Simulated(searcher, count, seconds / nodes)
        end = in_rounds(searcher, start, SearchPlan(STRATEGIES["dive"], 2**30), workers)
        assert end.visited == nodes and not len(end.open), "it is another tree"
        print(
            f"{seconds} s for one worker; {count} workers: {seconds / count / workers.now():.0%}", flush=True
        )


if __name__ == "__main__":
    main()
