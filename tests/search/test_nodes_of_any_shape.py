"""Searches whose nodes hold lists, sets and strings, against brute force."""

from dataclasses import dataclass
from itertools import pairwise, permutations
from typing import NamedTuple

import numpy as np
import pytest

import shoal
from shoal.search.plan import SearchTuning, tuning

BOTH_WAYS = pytest.mark.parametrize("compiled", [True, False])
COSTS = np.random.default_rng(4).integers(1, 99, (8, 8)).tolist()
LEAST = min(sum(COSTS[a][b] for a, b in pairwise((0, *rest))) for rest in permutations(range(1, 8)))


@dataclass
class Walk:
    path: list[int]
    left: set[int]
    cost: int = 0


@dataclass
class Walks(shoal.SearchProblem[Walk]):
    costs: list[list[int]]

    def root(self):
        return Walk([0], set(range(1, len(self.costs))))

    def bound(self, node):
        return node.cost

    def objective(self, node):
        return None if node.left else node.cost

    def branch(self, node):
        for town in sorted(node.left):
            yield Walk([*node.path, town], node.left - {town}, node.cost + self.costs[node.path[-1]][town])


class Trail(NamedTuple):
    cost: int
    path: tuple
    name: str


@dataclass
class Trails(shoal.SearchProblem[Trail]):
    costs: list[list[int]]

    def root(self):
        return Trail(0, (), "0")

    def bound(self, node):
        return node.cost

    def objective(self, node):
        return node.cost if len(node.path) == len(self.costs) - 1 else None

    def branch(self, node):
        for town in range(1, len(self.costs)):
            if town not in node.path:
                cost = node.cost + self.costs[node.path[-1] if node.path else 0][town]
                yield Trail(cost, (*node.path, town), node.name + str(town))


def check(result):
    path = result.best.path if isinstance(result.best, Walk) else list(map(int, result.best.name))
    assert (result.status, result.objective, sorted(path)) == ("optimal", LEAST, list(range(8)))
    assert sum(COSTS[a][b] for a, b in pairwise(path)) == LEAST


@pytest.fixture
def eager():
    token = tuning.set(SearchTuning(tick_seconds=1e-4, most_lease=20))
    yield
    tuning.reset(token)


@pytest.mark.parametrize("problem", [Walks, Trails])
@pytest.mark.parametrize("strategy", ["dive", "depth", "best"])
@pytest.mark.parametrize("workers", [1, 3])
def test_threads_share_packed_nodes(problem, strategy, workers, eager):
    with shoal.Engine(workers=workers):
        check(shoal.solve(problem(COSTS), strategy=strategy, compile=True))


@pytest.mark.parametrize("problem", [Walks, Trails])
@pytest.mark.parametrize("first", [True, False])
@BOTH_WAYS
def test_a_search_goes_on_either_way(problem, first, compiled, tmp_path):
    with shoal.Engine(workers=1):
        stopped = shoal.solve(problem(COSTS), node_limit=40, compile=first)
        stopped.save(tmp_path / "search.npz")
        assert stopped.status == "limit"
        for resume in (stopped, tmp_path / "search.npz"):
            check(shoal.solve(problem(COSTS), resume=resume, compile=compiled))


@BOTH_WAYS
def test_an_incumbent_is_a_node(compiled):
    path = list(range(8))
    incumbent = Walk(path, set(), sum(COSTS[a][b] for a, b in pairwise(path)))
    with shoal.Engine(workers=1):
        assert shoal.solve(Walks(COSTS), incumbent, node_limit=0, compile=compiled).best == incumbent
        check(shoal.solve(Walks(COSTS), incumbent, compile=compiled))
