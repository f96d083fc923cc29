"""One knapsack search, which times itself.

Run it as `python -m benchmarks.jobs.searches shoal|ray|pybnb INPUT SCRATCH`.

The optimum is given up front, so that every run visits the same tree.
"""

import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import shoal
from benchmarks.harness.timing import MEASURED
from benchmarks.inputs import datasets

#: The trees grow by fits and starts, so these were found by trying.
ITEM_COUNTS = {"small": 100, "medium": 123, "large": 129}
_ITEMS = "items.parquet"


class Node(NamedTuple):
    level: int
    room: int
    profit: int


@dataclass
class Knapsack(shoal.SearchProblem[Node]):
    profits: np.ndarray
    weights: np.ndarray
    capacity: int
    sense = "max"

    def root(self):
        return Node(0, self.capacity, 0)

    def branch(self, node):
        level, room, profit = node
        if level < len(self.weights):
            if self.weights[level] <= room:
                yield Node(level + 1, room - self.weights[level], profit + self.profits[level])
            yield Node(level + 1, room, profit)

    def bound(self, node):
        level, room, profit = node
        for item in range(level, len(self.weights)):
            if self.weights[item] > room:
                return profit + self.profits[item] * room // self.weights[item]
            room, profit = room - self.weights[item], profit + self.profits[item]
        return profit

    def objective(self, node):
        return node.profit


def correlated(count: int, seed: int = 0) -> tuple[Knapsack, int]:
    """Pisinger's strongly correlated items, and their optimum by dynamic programming."""
    weights = np.sort(np.random.default_rng(seed).integers(1, 1001, count))
    problem = Knapsack(weights + 100, weights, int(weights.sum()) // 2)
    best = np.zeros(problem.capacity + 1, np.int64)
    for profit, weight in zip(problem.profits, weights, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + profit)
    return problem, int(best[-1])


def make(count: int, folder: Path) -> None:
    folder.mkdir()
    problem, optimum = correlated(count)
    pq.write_table(pa.table({"weight": problem.weights}), folder / _ITEMS)
    pq.write_table(_answer(optimum), folder / datasets.ANSWER)


def _answer(optimum: float) -> pa.Table:
    return pa.table({"id": ["optimum"], "value": [float(optimum)]})


def with_shoal(problem: Knapsack, given: int, seconds: float | None = None) -> tuple[float, int]:
    result = shoal.solve(problem, given, seconds, strategy="depth")
    return result.objective, result.nodes


def with_pybnb(problem: Knapsack, given: int, seconds: float | None = None) -> tuple[float, int]:
    import pybnb

    # Python reads lists faster than arrays.
    plain = Knapsack(problem.profits.tolist(), problem.weights.tolist(), problem.capacity)

    class Problem(pybnb.Problem):
        state = plain.root()

        def sense(self):
            return pybnb.maximize

        def objective(self):
            return self.state.profit

        def bound(self):
            return plain.bound(self.state)

        def save_state(self, node):
            node.state = self.state

        def load_state(self, node):
            self.state = node.state

        def branch(self):
            for state in plain.branch(self.state):
                child = pybnb.Node()
                child.state = state
                yield child

    result = pybnb.Solver(comm=None).solve(
        Problem(), best_objective=given, time_limit=seconds, queue_strategy="depth", log=None
    )
    return result.objective, result.nodes


def main() -> None:
    from benchmarks.harness.isolation import demand_isolation

    system, folder, scratch = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    problem, optimum = correlated(pq.read_metadata(folder / _ITEMS).num_rows)
    search = with_pybnb if system == "pybnb" else with_shoal
    if system == "ray":
        demand_isolation()
    with shoal.Engine(cluster="auto" if system == "ray" else None):
        search(problem, optimum, 1 if system == "ray" else 0.01)  # compiles, and starts the workers
        started = time.perf_counter()
        # One less, so that it must still find the optimum.
        found, nodes = search(problem, optimum - 1)
        seconds = time.perf_counter() - started
    pq.write_table(_answer(found), scratch / "out.parquet")
    details = {"nodes": nodes, "nodes_per_second": nodes / seconds}
    (scratch / MEASURED).write_text(json.dumps({"seconds": seconds, "peak_bytes": None, "details": details}))


if __name__ == "__main__":
    main()
