"""Gather, apply and scatter: against a plain reference, and under each schedule and consistency."""

import math
from dataclasses import dataclass
from types import new_class
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import TINY, answers, graph_of, samples, setups, stops, under, with_a_break
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.graph.tuning import Tuning

MANY_THREADS = (6, Tuning(grain=1))
both_ways = pytest.mark.parametrize("compile", [True, False])


@dataclass
class Churn(shoal.GASProgram[int, int, int]):
    """Its values depend on the order of edges, on what each phase sees, and on who wins an edge."""

    gather_edges: str
    scatter_edges: str
    aggregators = {"total": shoal.Sum(int)}

    def initial(self, vertex):
        return vertex.index + 1

    def initial_edge(self, edge):
        return int(edge.weight * 8)

    def combiner(self, first, second):
        return (first * 7 + second) % 1009

    def gather(self, vertex, edge, neighbor):
        return None if neighbor.value % 5 == 0 else neighbor.value + edge.value + neighbor.in_degree

    def apply(self, vertex, total):
        vertex.aggregate("total", vertex.value)
        if vertex.superstep < 3 and vertex.value % 4 == 0:
            vertex.activate()
        return (vertex.value + vertex.aggregated("total") + (3 if total is None else total)) % 101

    def scatter(self, vertex, edge, neighbor):
        if vertex.value % 3:
            edge.value = (edge.value + vertex.previous + neighbor.value) % 53
        return vertex.superstep < 3 and (vertex.value + edge.value) % 2 == 0


def plain_churn(sample, gather_edges, scatter_edges):
    def around(vertex, choice):
        outward = [(at, t) for at, (s, t, _) in enumerate(sample.edges) if s == vertex]
        inward = [(at, s) for at, (s, t, _) in enumerate(sample.edges) if t == vertex]
        if not sample.directed:
            return [] if choice == "none" else sorted({*outward, *inward})
        return {"in": inward, "out": outward, "all": inward + outward, "none": []}[choice]

    values = {vertex: at + 1 for at, vertex in enumerate(sorted(sample.vertices))}
    edges = [int(weight * 8) for _, _, weight in sample.edges]
    active, aggregated, superstep, updates = set(values), 0, 0, 0
    while active:
        old, following, written = dict(values), set(), {}
        for vertex in active:
            parts = [
                old[other] + edges[at] + len(around(other, "in"))
                for at, other in around(vertex, gather_edges)
                if old[other] % 5
            ]
            total = parts[0] if parts else 3
            for part in parts[1:]:
                total = (total * 7 + part) % 1009
            values[vertex] = (old[vertex] + aggregated + total) % 101
            if superstep < 3 and old[vertex] % 4 == 0:
                following.add(vertex)
        for vertex in sorted(active, reverse=True):
            own = {}
            for at, other in around(vertex, scatter_edges):
                if values[vertex] % 3:
                    own[at] = (own.get(at, edges[at]) + old[vertex] + values[other]) % 53
                if superstep < 3 and (values[vertex] + own.get(at, edges[at])) % 2 == 0:
                    following.add(other)
            written |= own
        edges = [written.get(at, value) for at, value in enumerate(edges)]
        aggregated, updates = sum(old[it] for it in active), updates + len(active)
        active, superstep = following, superstep + 1
    return values, edges, superstep, updates


sides = st.sampled_from(["in", "out", "all", "none"])


@both_ways
@given(
    sample=samples(),
    setup=setups,
    later=setups,
    stop=stops,
    gather_edges=sides,
    scatter_edges=sides,
)
@examples(30)
def test_a_synchronous_run_is_the_plain_one(compile, sample, setup, later, stop, gather_edges, scatter_edges):
    program = Churn(gather_edges, scatter_edges)
    result = with_a_break(lambda: sample.graph().run(program, compile=compile), stop, setup, later)
    values, edges, supersteps, updates = plain_churn(sample, gather_edges, scatter_edges)
    assert (answers(result), result.supersteps, result.counters["updates"]) == (values, supersteps, updates)
    wanted = [
        {"source": s, "target": t, "value": it} for (s, t, _), it in zip(sample.edges, edges, strict=True)
    ]
    assert result.edges.to_arrow().to_pylist() == wanted


class Turn(NamedTuple):
    ticket: int
    runs: int


class TakeTurns(shoal.GASProgram[Turn, int]):
    """The hub wakes its leaves with their weights as priorities, and each takes the next ticket from it."""

    combiner = max

    def initial(self, vertex):
        return Turn(0, 0)

    def gather(self, vertex, edge, neighbor):
        neighbor.value = neighbor.value._replace(ticket=neighbor.value.ticket + 1)
        return neighbor.value.ticket

    def apply(self, vertex, total):
        return Turn(total or 0, vertex.value.runs + 1)

    def scatter(self, vertex, edge, neighbor):
        return edge.weight


@both_ways
@pytest.mark.parametrize(("schedule", "order"), [("fifo", "bcde"), ("priority", "cebd")])
def test_the_order_of_a_schedule(schedule, order, compile):
    leaves = [("b", 2.0), ("c", 1.0), ("d", 0.5), ("e", 3.0), ("c", 9.0), ("e", 0.1), ("f", 0.0), ("f", -1.0)]
    star = graph_of(*(("a", leaf, priority) for leaf, priority in leaves))
    result = star.run(TakeTurns(), schedule=schedule, consistency="full", active="id = 'a'", compile=compile)
    turns = answers(result)
    assert "".join(sorted(order, key=turns.get)) == order
    assert {turns[leaf][1] for leaf in order} == {1}
    assert (turns["f"], result.counters["updates"]) == ((0, 0), 5)


def test_a_heap_of_many_is_in_order():
    priorities = np.random.default_rng(0).random((3, 500)) + 0.01
    edges = {"source": [0] * 1500, "target": [*range(1, 501)] * 3, "weight": priorities.ravel()}
    with shoal.Engine(workers=1):
        result = shoal.Graph(edges).run(
            TakeTurns(), schedule="priority", consistency="full", active={"id": [0]}
        )
    assert np.array_equal(np.argsort(result.to_arrow()["ticket"][1:]), np.argsort(-priorities.max(axis=0)))


@pytest.mark.parametrize("schedule", ["fifo", "priority"])
def test_full_consistency_loses_no_write_to_a_neighbour(schedule):
    star = shoal.Graph({"source": [0] * 50_000, "target": range(1, 50_001)})
    with under(MANY_THREADS):
        result = star.run(TakeTurns(), schedule=schedule, consistency="full", active="id = 0", compile=True)
    assert np.array_equal(np.sort(result.to_arrow()["ticket"][1:]), np.arange(1, 50_001))


@pytest.mark.parametrize("options", [{}, {"schedule": "fifo"}])
def test_only_full_consistency_may_write_to_a_neighbour(options):
    with pytest.raises(
        shoal.ProgramError, match=r'TakeTurns.gather\(\) failed at vertex 2 .* consistency="full"'
    ):
        graph_of((1, 2)).run(TakeTurns(), compile=True, **options)


class Colour(shoal.GASProgram[int, int]):
    """One more than the neighbours' greatest. It never looks again, so only locks keep it right."""

    combiner = max
    gather_edges = "all"

    def initial(self, vertex):
        return 0

    def gather(self, vertex, edge, neighbor):
        return neighbor.value

    def apply(self, vertex, total):
        dawdling = sum(vertex.random() for _ in range(3000))
        return (total or 0) + (dawdling > 0)


def clashes(directed, setup=MANY_THREADS, **options):
    sources, targets = np.triu_indices(300, 1)
    with under(setup):
        result = shoal.Graph({"source": sources, "target": targets}, directed=directed).run(
            Colour(), compile=True, **options
        )
    return 300 - len(set(answers(result).values()))


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("schedule", ["fifo", "priority"])
@pytest.mark.parametrize("consistency", [None, "edge", "full"])
def test_neighbours_never_get_one_colour(directed, schedule, consistency):
    assert not any(clashes(directed, schedule=schedule, consistency=consistency) for _ in range(5))
    assert not clashes(directed, (2, Tuning(grain=1), None, 3), schedule=schedule, consistency=consistency)


def test_under_vertex_consistency_they_do():
    assert any(clashes(False, schedule="fifo", consistency="vertex") for _ in range(200))


class Restless(shoal.GASProgram[float, None]):
    aggregators = {"updates": shoal.Sum(int), "draws": shoal.Sum(float, persistent=True)}
    failing = -1

    def initial(self, vertex):
        return 0.0

    def apply(self, vertex, total):
        if vertex.index == self.failing and vertex.superstep == 2:
            raise ValueError("tired")
        vertex.aggregate("updates", 1)
        vertex.activate()
        draw = vertex.random()
        if draw == vertex.value:
            raise ValueError("the same number again")
        return draw


@pytest.mark.parametrize("schedule", ["sync", "fifo", "priority"])
@pytest.mark.parametrize("compile", [True, False])
def test_max_supersteps_bounds_the_updates(schedule, compile):
    ring = shoal.Graph({"source": range(1000), "target": np.roll(np.arange(1000), 1)})
    with under(MANY_THREADS), pytest.warns(shoal.ShoalWarning, match="had not converged"):
        result = ring.run(Restless(), schedule=schedule, max_supersteps=4, compile=compile)
    assert (result.converged, result.supersteps, result.counters["updates"]) == (False, 4, 4000)
    assert result.aggregates["updates"] == 1000


def test_a_failure_under_a_lock_stops_the_other_threads():
    program = Restless()
    program.failing = 7
    sources, targets = np.triu_indices(200, 1)
    with under(MANY_THREADS), pytest.raises(shoal.ProgramError, match=r"apply\(\) failed at vertex 7.*tired"):
        shoal.Graph({"source": sources, "target": targets}).run(program, schedule="fifo", max_supersteps=9)


class Phases(shoal.GASProgram[int, None]):
    aggregators = {"phase": shoal.Sum(int)}

    def initial(self, vertex):
        return 0

    def apply(self, vertex, total):
        return vertex.value * 10 + vertex.aggregated("phase")

    def master(self, control):
        control.set("phase", control.superstep + 1)
        if control.superstep in (1, 2):
            control.activate_all()


@pytest.mark.parametrize("schedule", ["sync", "fifo", "priority"])
def test_the_master_runs_between_sweeps(schedule):
    with under(TINY):
        result = graph_of((1, 2), (2, 3)).run(Phases(), schedule=schedule, active="id = 2", compile=True)
    assert answers(result) == {1: 23, 2: 123, 3: 23}


class Moments(shoal.GASProgram[shoal.Array[float], shoal.Array[float], shoal.Array[float]]):
    """Arrays of one and two dimensions, some handed on as they are and some changed in place."""

    combiner = sum

    def initial(self, vertex):
        return np.array([vertex.index, 1.0])

    def initial_edge(self, edge):
        return np.zeros(2)

    def gather(self, vertex, edge, neighbor):
        return np.outer(neighbor.value, neighbor.value + edge.value)

    def apply(self, vertex, total):
        value = vertex.value
        if total is not None:
            value += total[1]
        return value

    def scatter(self, vertex, edge, neighbor):
        edge.value = vertex.value - vertex.previous
        return vertex.superstep == 0


@both_ways
def test_arrays(compile):
    result = graph_of((0, 1), (1, 2), (0, 2)).run(Moments(), compile=compile)
    assert answers(result) == {0: [0, 1], 1: [1, 3], 2: [5, 10]}
    assert result.edges.to_arrow()["value"].to_pylist() == [[0, 0], [0, 1], [0, 0]]


class Meddle(shoal.GASProgram[shoal.Array[float], float]):
    combiner = sum

    def initial(self, vertex):
        return np.zeros(1)

    def gather(self, vertex, edge, neighbor):
        neighbor.value[0] = 1
        return 0

    def apply(self, vertex, total):
        return vertex.value


def test_a_neighbours_array_is_read_only():
    with (
        pytest.warns(shoal.ShoalWarning, match="interpreted"),
        pytest.raises(shoal.ProgramError, match="read-only"),
    ):
        graph_of((1, 2)).run(Meddle())


class Reach(shoal.GASProgram[set, set]):
    def initial(self, vertex):
        return {vertex.id}

    def combiner(self, first, second):
        return first | second

    def gather(self, vertex, edge, neighbor):
        return neighbor.value

    def apply(self, vertex, total):
        return vertex.value | (total or set())

    def scatter(self, vertex, edge, neighbor):
        return not vertex.value <= neighbor.value


@pytest.mark.parametrize("schedule", ["sync", "fifo"])
@pytest.mark.parametrize("compiled", [True, False])
def test_values_may_be_sets(schedule, compiled):
    result = graph_of(("c", "b"), ("b", "a")).run(Reach(), schedule=schedule, compile=compiled)
    assert answers(result) == {"a": ["a", "b", "c"], "b": ["b", "c"], "c": ["c"]}


@pytest.mark.parametrize("schedule", ["sync", "fifo", "priority"])
def test_no_vertex_and_no_active_vertex(schedule):
    empty = shoal.Graph(pa.table({"source": pa.array([], pa.int64()), "target": pa.array([], pa.int64())}))
    assert answers(empty.run(Restless(), schedule=schedule)) == {}
    idle = graph_of((1, 2)).run(Restless(), schedule=schedule, active="false")
    assert (answers(idle), idle.supersteps, idle.converged) == ({1: 0, 2: 0}, 0, True)


def program(base=shoal.GASProgram[float, float], **members):
    defaults = {"initial": lambda self, vertex: 0.0, "apply": lambda self, vertex, total: math.pi}
    return new_class("Odd", (base,), exec_body=lambda it: it.update(defaults | members))()


@pytest.mark.parametrize(
    ("mistake", "options", "message"),
    [
        (program(gather=lambda *_: 1.0), {}, "needs a combiner"),
        (program(gather_edges="both"), {}, "must be in, out, all or none"),
        (program(apply=lambda self, vertex, total: None), {}, r"Odd.apply\(\) failed .* expected float"),
        (program(scatter=lambda self, vertex, edge, neighbor: edge.value), {}, "third type parameter"),
        (program(initial_edge=lambda self, edge: 1), {}, "no third type parameter"),
        (program(shoal.GASProgram[float, float, object]), {}, "an edge holds"),
        (program(shoal.GASProgram[float, float, shoal.Array[float]]), {}, "needs initial_edge"),
        (program(), {"schedule": "lifo"}, "schedule must be"),
        (program(), {"consistency": "edge"}, "asynchronous schedules"),
        (program(), {"schedule": "fifo", "consistency": "none"}, "consistency must be"),
        (program(), {"active": "idd = 1"}, "idd"),
        (
            program(shoal.VertexProgram[float, float], compute=lambda *_: None),
            {"schedule": "fifo"},
            "GASProgram",
        ),
    ],
)
def test_mistakes_are_explained(mistake, options, message):
    with pytest.raises(shoal.ShoalError, match=message):
        graph_of((1, 2)).run(mistake, compile=False, **options)


class Bump(shoal.GASProgram[shoal.Array[float], None, float]):
    def initial(self, vertex):
        return np.zeros(1)

    def apply(self, vertex, total):
        return vertex.value

    def scatter(self, vertex, edge, neighbor):
        old = neighbor.value
        neighbor.value = old + 10
        edge.value = neighbor.value[0] - old[0]


@both_ways
def test_a_neighbours_old_array_stays_as_it_was(compile):
    result = graph_of((1, 2)).run(Bump(), schedule="fifo", consistency="full", compile=compile)
    assert result.edges.to_arrow()["value"].to_pylist() == [10]
