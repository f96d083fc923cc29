"""`shoal.solve` against brute force, under any workers, strategy, limit and point of resuming."""

import json
import math
import os
import signal
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pytest
from effort import examples
from hypothesis import given
from hypothesis import strategies as st
from processes import note, notes

import shoal
from shoal.runtime.events import listening
from shoal.search import rounds
from shoal.search.plan import SEARCHING, SearchTuning, tuning
from shoal.search.threads import ThreadedSearch

STRATEGIES = ["dive", "depth", "best"]
EAGER = SearchTuning(tick_seconds=1e-4, most_lease=3, alone_seconds=0, most_round_nodes=7, dealt_bytes=300)


class Node(NamedTuple):
    level: int
    room: int
    profit: int
    chosen: shoal.Array[bool]


@dataclass
class Knapsack(shoal.SearchProblem[Node]):
    weights: np.ndarray
    profits: np.ndarray
    capacity: int
    #: Makes the bound looser by fits and starts, so that a child's may be better than its parent's.
    slack: int = 0
    #: Whether only packings that leave no room count.
    is_exact: bool = False
    sign = 1
    sense = "max"

    def root(self):
        return Node(0, self.capacity, 0, np.zeros(len(self.weights), bool))

    def branch(self, node):
        level, room, profit, chosen = node
        if level < len(self.weights):
            yield Node(level + 1, room, profit, chosen)
            if self.weights[level] <= room:
                chosen[level] = True
                yield Node(level + 1, room - self.weights[level], profit + self.profits[level], chosen)

    def bound(self, node):
        total = node.profit + self.slack * (node.room % 3)
        for item in range(node.level, len(self.weights)):
            total += self.profits[item] * (self.weights[item] <= node.room)
        return self.sign * total

    def objective(self, node):
        return None if self.is_exact and node.room else self.sign * node.profit

    def brute_force(self):
        choices = np.array([*product((0, 1), repeat=len(self.weights))]).reshape(-1, len(self.weights))
        rooms = self.capacity - choices @ self.weights
        profits = (choices @ self.profits)[(rooms == 0) if self.is_exact else (rooms >= 0)]
        return max(profits, default=-math.inf)


class Loss(Knapsack):
    sign = -1
    sense = "min"


def random_knapsack(count, seed=0):
    weights = np.random.default_rng(seed).integers(1, 50, count)
    return Knapsack(weights, weights + 10, int(weights.sum()) // 2)


SMALL = Knapsack(np.array([5, 4, 4, 3]), np.array([10, 7, 7, 2]), 8)


@st.composite
def knapsacks(draw):
    items = np.array(draw(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=9)))
    shape = draw(st.tuples(st.integers(0, 30), st.sampled_from([0, 5]), st.booleans()))
    return draw(st.sampled_from([Knapsack, Loss]))(*items.T.copy(), *shape)


@contextmanager
def tuned(sizes):
    token = tuning.set(sizes)
    try:
        yield
    finally:
        tuning.reset(token)


def check(problem, result):
    optimum, sign = problem.brute_force(), problem.sign
    profit = -math.inf if result.objective is None else sign * result.objective
    assert profit <= optimum <= sign * result.bound
    proved = "infeasible" if optimum == -math.inf else "optimal"
    assert result.status == (proved if profit == sign * result.bound else "limit")
    if result.objective is not None:
        assert problem.profits[result.best.chosen].sum() == profit
        assert problem.weights[result.best.chosen].sum() == problem.capacity - result.best.room


class InTurn:
    """Workers for rounds, on this thread."""

    def __init__(self, searcher, count):
        self._searcher, self.count, self._clock = searcher, count, 0

    def now(self):
        self._clock += 1
        return self._clock

    def run(self, shares):
        plans = ((state, plan._replace(seconds=math.inf)) for state, plan in shares)
        return [rounds.RoundResult(ThreadedSearch(self._searcher, *it, 1).run(), 0.1) for it in plans]


legs = st.tuples(
    st.integers(1, 4), st.sampled_from(STRATEGIES), st.integers(0, 40), st.booleans(), st.booleans()
)


@examples(60)
@given(knapsacks(), st.lists(legs, min_size=1, max_size=4), st.sampled_from([0, 400, 10**6]))
def test_the_optimum_lies_between_objective_and_bound_at_every_stop(problem, legs, room):
    def search(problem, searcher, state, plan, code):
        plan = plan._replace(room=room)
        if in_rounds:
            return rounds.in_rounds(searcher, state, plan, InTurn(searcher, workers))
        return ThreadedSearch(searcher, state, plan, workers).run()

    resume, nodes = None, 0
    with TemporaryDirectory() as folder, tuned(EAGER), pytest.MonkeyPatch.context() as patch:
        patch.setattr("shoal.search.solve._search", search)
        for number, leg in enumerate(legs, 1):
            workers, strategy, limit, compile, in_rounds = leg
            limit = None if number == len(legs) else limit
            result = shoal.solve(problem, node_limit=limit, strategy=strategy, compile=compile, resume=resume)
            check(problem, result)
            assert result.status != "limit" or result.nodes == nodes + limit
            result.save(path := Path(folder, "stopped.search"))
            resume, nodes = (path if number % 2 else result), result.nodes


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_small_knapsack_at_every_node_limit(strategy):
    results = [shoal.solve(SMALL, node_limit=limit, strategy=strategy) for limit in range(32)]
    for result in results:
        check(SMALL, result)
    assert (results[3].status, results[-1].status, results[-1].objective) == ("limit", "optimal", 14)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_threads_visit_each_node_of_a_fixed_tree_once(strategy):
    problem = random_knapsack(22)
    optimum, counts = shoal.solve(problem).objective, set()
    for workers in (1, 2, 5):
        with shoal.Engine(workers=workers), tuned(SearchTuning(tick_seconds=1e-4)):
            result = shoal.solve(problem, optimum, strategy=strategy)
        assert (result.status, result.objective, result.best) == ("optimal", optimum, None)
        counts.add(result.nodes)
    assert len(counts) == 1 and counts.pop() > 100_000


def test_limits_on_gap_and_time():
    problem = random_knapsack(16)
    rough = shoal.solve(problem, gap=0.3)
    check(problem, rough)
    assert rough.status == "limit" and 0 < rough.gap <= 0.3
    for seconds in (0, 0.05):
        assert shoal.solve(random_knapsack(200), time_limit=seconds).status == "limit"


def test_open_nodes_stay_within_the_memory():
    def open_nodes(memory):
        with shoal.Engine(memory=memory):
            return len(
                shoal.solve(random_knapsack(200), strategy="best", node_limit=200_000)._stopped.state.open
            )

    assert open_nodes("64MB") * 250 < 64e6 / 3 < open_nodes("1GB") * 250


def test_a_warm_start():
    cold = shoal.solve(SMALL, strategy="depth")
    warm = shoal.solve(SMALL, cold.best, strategy="depth")
    assert (warm.objective, warm.best.chosen.tolist()) == (14, [False, True, True, False])
    assert warm.nodes < cold.nodes
    with pytest.raises(shoal.InputError, match="incumbent is not a solution"):
        shoal.solve(Knapsack(SMALL.weights, SMALL.profits, 8, is_exact=True), SMALL.root())


def test_ctrl_c_gives_the_best_so_far_after_a_live_report():
    def interrupt(progress):
        if progress.stage == SEARCHING and not heard:
            heard.append(progress.figures)
            os.kill(os.getpid(), signal.SIGINT)

    heard = []
    with listening(interrupt):
        result = shoal.solve(random_knapsack(200))
    assert result.status == "limit"
    assert heard[0]["incumbent"] <= result.objective < result.bound <= heard[0]["bound"]
    assert heard[0]["gap"] > 0 and heard[0]["rate"] > 0


class Count(shoal.SearchProblem[int]):
    """Each number up to 9 is a solution, and leads to the next."""

    sense, limit, nan_at = "max", 9.0, -1

    def root(self):
        return 0

    def branch(self, node):
        return [node + 1 for _ in range(node < 9)]

    def bound(self, node):
        return math.nan if node == self.nan_at else self.limit

    def objective(self, node):
        return node


@pytest.mark.parametrize("compile", [True, False])
def test_faulty_bounds(compile):
    problem = Count()
    assert shoal.solve(problem, compile=compile).best == 9
    problem.limit = 4.5
    with pytest.warns(shoal.ShoalWarning, match=r"gave 4\.5 for a node that leads to a solution of 5"):
        shoal.solve(problem, compile=compile)
    problem.nan_at = 3
    with pytest.raises(shoal.ProgramError, match=r"Count\.bound\(\) for the node \(3\).*NaN"):
        shoal.solve(problem, compile=compile)


@dataclass(slots=True)
class Costed(shoal.SearchProblem[shoal.Array[int]]):
    """A node is its number and a cost, which `bound` fills in. Number 1 is cheap, but not allowed."""

    price: int

    def root(self):
        return np.array([3, 0])

    def branch(self, node):
        for number in range(1, node[0]):
            yield np.array([number, 0])

    def bound(self, node):
        node[1] = self.price * node[0]
        return math.inf if node[0] == 1 else 0

    def objective(self, node):
        return node[1]


def test_every_node_goes_to_bound_first():
    assert shoal.solve(Costed(5), compile=False).objective == 10
    assert shoal.solve(Costed(5), np.array([3, 0]), compile=False).objective == 10
    for incumbent in (np.array([1, 0]), -math.inf, 10**400):
        with pytest.raises(shoal.InputError, match="incumbent"):
            shoal.solve(Costed(5), incumbent, compile=False)
    with pytest.raises(shoal.InputError, match="`price` differs"):
        shoal.solve(Costed(6), resume=shoal.solve(Costed(5), node_limit=0, compile=False))


def test_nodes_within_the_gap_do_not_pile_up(monkeypatch):
    monkeypatch.setattr("shoal.search.solve._COPIES", 2**62)
    with shoal.Engine(workers=1), tuned(SearchTuning(most_lease=20)):
        result = shoal.solve(random_knapsack(60), gap=0.2, strategy="depth", node_limit=40_000)
    assert len(result._stopped.state.open) <= 61


class Routes(shoal.SearchProblem[frozenset]):
    """Its bound is from a linear program, which only Python can solve."""

    sense = "max"

    def root(self):
        return frozenset()

    def branch(self, node):
        yield from (node | {item} for item in range(max(node, default=-1) + 1, 4))

    def bound(self, node):
        from scipy.optimize import linprog

        limits = [(item in node, item in node or item > max(node, default=-1)) for item in range(4)]
        found = linprog(-SMALL.profits, [SMALL.weights], [8], bounds=np.array(limits, int))
        return -found.fun if found.success else -math.inf

    def objective(self, node):
        return SMALL.profits[[*node]].sum() if SMALL.weights[[*node]].sum() <= 8 else None


def test_any_library_runs_interpreted(tmp_path):
    with shoal.Engine(workers=1):
        with pytest.warns(shoal.ShoalWarning, match="Routes runs interpreted"):
            shoal.solve(Routes(), node_limit=2).save(tmp_path / "stopped")
        assert shoal.solve(Routes(), resume=tmp_path / "stopped", compile=False).best == {1, 2}
    with pytest.raises(shoal.CompileError, match=r"test_solve.py, line \d+"):
        shoal.solve(Routes(), compile=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "widest"}, "strategy must be one of"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"gap": math.nan}, "gap must be"),
        ({"node_limit": 1.5}, "node_limit must be"),
        ({"incumbent": "all"}, "incumbent must be a node or a number"),
        ({"resume": 3}, "resume must be"),
        ({"resume": "no-such.search"}, "cannot read no-such.search"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(shoal.InputError, match=message):
        shoal.solve(SMALL, **options)


def test_a_saved_search_that_does_not_fit(tmp_path):
    shoal.solve(SMALL, node_limit=3).save(path := tmp_path / "stopped.search")
    with pytest.raises(shoal.InputError, match="another problem, whose attribute `capacity` differs"):
        shoal.solve(Knapsack(SMALL.weights, SMALL.profits, 9), resume=path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    place = whole.index(arrays["open_bounds"].tobytes())
    for damaged in (b"", whole[:-30], whole[:place] + b"\1" + whole[place + 1 :]):
        path.write_bytes(damaged)
        with pytest.raises(shoal.InputError, match="is damaged"):
            shoal.solve(SMALL, resume=path)
    arrays["header"] = json.dumps(json.loads(arrays["header"].item()) | {"version": 2})
    np.savez(later := tmp_path / "later.npz", **arrays)
    with pytest.raises(shoal.InputError, match="format version 2"):
        shoal.solve(SMALL, resume=later)


def test_a_search_that_was_saved_in_version_1():
    result = shoal.solve(SMALL, resume=Path(__file__).parents[1] / "data" / "version-1.search", node_limit=0)
    assert (result.status, result.nodes) == ("limit", 6)
    assert shoal.solve(SMALL, resume=result).objective == 14


@dataclass
class Dying(Knapsack):
    """The process that meets one node first dies."""

    log: Path = Path()

    def branch(self, node):
        if node.level == 4 and not node.chosen.any() and note(self.log) == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().branch(node)


def test_a_dead_worker_loses_no_open_node(place, tmp_path):
    plain = random_knapsack(9)
    problem, expected = Dying(plain.weights, plain.profits, plain.capacity, 1000, log=tmp_path / "log"), []
    plain.slack, optimum = 1000, plain.brute_force()
    with shoal.Engine(cluster="", workers=1):
        expected = shoal.solve(plain, optimum, compile=False).nodes
    with tuned(EAGER._replace(most_round_nodes=40, dealt_bytes=10**6)):
        result = shoal.solve(problem, optimum, compile=False)
    assert (result.status, result.nodes) == ("optimal", expected)
    assert len(set(notes(problem.log))) > 1


def test_a_dead_node_loses_no_open_node(cluster_nodes):
    def kill(progress):
        if progress.stage == SEARCHING and progress.done > expected.nodes / 3 and len(cluster_nodes.ids) == 2:
            cluster_nodes.kill()

    problem = random_knapsack(22)
    expected = shoal.solve(problem, optimum := shoal.solve(problem).objective)
    sizes = SearchTuning(alone_seconds=0, most_round_nodes=expected.nodes // 30)
    with shoal.Engine(cluster=cluster_nodes.address, workers=1), tuned(sizes), listening(kill):
        result = shoal.solve(problem, optimum, compile=True)
    assert (result.status, result.nodes, len(cluster_nodes.ids)) == ("optimal", expected.nodes, 1)
