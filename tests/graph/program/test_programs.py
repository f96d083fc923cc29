"""What programs may be written with, and how they fail."""

import math
import random
import sys
import threading
from contextvars import copy_context
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pytest
from graphs import TINY, answers, graph_of, under

import shoal
from shoal.algorithms.generate import rmat

BOTH_WAYS = pytest.mark.parametrize("compiled", [True, False])
SCALE = 10
Value = TypeVar("Value")


@pytest.fixture(scope="module")
def graph():
    return graph_of(("a", "b", 1.0), ("a", "c", 2.0), ("b", "c", 4.0), ("d", "a", 8.0))


class Once(shoal.VertexProgram[Value, float], Generic[Value]):
    """Sends each edge's weight, and sets the value to `answer`."""

    def compute(self, vertex, messages):
        if vertex.superstep == 0:
            for edge in vertex.edges:
                edge.send(edge.weight)
        else:
            vertex.value = self.answer(vertex, messages)
            vertex.vote_to_halt()


class OfFloats(Once[float]):
    def initial(self, vertex):
        return 0


def scaled(number, by=SCALE):
    return number * by


def factorial(number):
    return 1 if number < 2 else number * factorial(number - 1)


@BOTH_WAYS
def test_everyday_python_compiles(graph, compiled):
    offset = 0.5

    class Everyday(Once[shoal.Array[float]]):
        LIMIT = 3

        @staticmethod
        def doubled(number):
            return 2 * number

        @property
        def limit(self):
            return self.LIMIT

        def initial(self, vertex):
            return np.zeros(13)

        def answer(self, vertex, messages):
            floor = 1.0
            return np.array(
                [
                    sum(messages),
                    sum(message * 2 for message in messages if message > floor),
                    sum(edge.weight * message for edge in vertex.in_edges for message in messages),
                    max(messages, default=-1.0),
                    min((edge.weight for edge in vertex.edges), default=-1.0),
                    1.0 if any(message > self.limit for message in messages) else 0.0,
                    1.0 if all(message > floor for message in messages) else 0.0,
                    sorted(messages)[0] if messages else offset,
                    1.0 if 4.0 in messages else 0.0,
                    float(scaled(len(messages)) + scaled(1, by=2) + factorial(4)),
                    self.doubled(math.sqrt(4.0)),
                    float(2**vertex.index + max(1, vertex.index, 2)),
                    0.0 if not messages else [message + 1 for message in messages][-1],
                ]
            )

    found = answers(graph.run(Everyday(), compile=compiled))
    assert found["c"] == [6, 12, 36, 4, -1, 1, 1, 2, 1, 46, 4, 6, 5]
    assert found["d"] == [0, 0, 0, -1, 8, 0, 1, 0.5, 0, 26, 4, 11, 0]


class Span(NamedTuple):
    low: float
    high: int


@dataclass(frozen=True)
class Parameters(OfFloats):
    starts: list[shoal.VertexId]
    goal: shoal.VertexId
    table: np.ndarray
    span: Span
    mode: str = "plain"
    scale: float = 1
    unused: dict = field(default_factory=dict)

    def answer(self, vertex, messages):
        if vertex.id in self.starts:
            return self.table[vertex.index, 1] * self.scale
        return self.span.high if vertex.id == self.goal or self.mode == "high" else self.span.low


@BOTH_WAYS
def test_parameters_of_many_types(graph, compiled):
    table, span = np.arange(8).reshape(4, 2), Span(0.5, 9)
    program = Parameters(["b", "d"], "c", table, span, scale=2)
    assert answers(graph.run(program, compile=compiled)) == {"a": 0.5, "b": 6, "c": 9, "d": 14}
    assert program.goal == "c"
    program = Parameters(["a"], None, table, span, "high")
    assert answers(graph.run(program, compile=compiled)) == {"a": 1, "b": 9, "c": 9, "d": 9}
    with pytest.raises(shoal.InputError, match="starts is 'z', which is not a vertex"):
        graph.run(Parameters(["z"], "c", table, span), compile=compiled)


class Fit(NamedTuple):
    gram: shoal.Array[float]
    counts: shoal.Array[np.int32]
    parent: shoal.VertexId


@BOTH_WAYS
def test_a_record_of_arrays_gives_a_column_for_each_field(graph, compiled):
    class Outer(shoal.VertexProgram[Fit, Fit]):
        def initial(self, vertex):
            return Fit(np.eye(2) * vertex.index, np.ones(1, np.int64), shoal.NO_VERTEX)

        def compute(self, vertex, messages):
            for message in messages:
                value = vertex.value
                vertex.value = Fit(value.gram + message.gram[1, 1], value.counts + 1, message.parent)
            if vertex.superstep == 0:
                vertex.send_to_neighbors(vertex.value._replace(parent=vertex.id))
            vertex.vote_to_halt()

    with under(TINY):
        table = graph.run(Outer(), compile=compiled).to_arrow()
    assert table.schema.field("counts").type == pa.list_(pa.int32(), 1)
    assert table.to_pylist()[2:] == [
        {"id": "c", "gram": [[3, 1], [1, 3]], "counts": [3], "parent": "b"},
        {"id": "d", "gram": [[3, 0], [0, 3]], "counts": [1], "parent": None},
    ]


class Leader(NamedTuple):
    degree: int
    who: shoal.VertexId


@BOTH_WAYS
def test_master_steers_and_aggregates_come_back_with_the_users_ids(graph, compiled):
    class Steered(shoal.VertexProgram[int, int]):
        aggregators = {"leader": shoal.Max(Leader), "nobody": shoal.Min(shoal.VertexId)}
        step = 1

        def initial(self, vertex):
            return 0

        def compute(self, vertex, messages):
            vertex.value += self.step
            vertex.aggregate("leader", Leader(vertex.out_degree, vertex.id))

        def master(self, control):
            self.step *= 10
            if control.superstep == 2:
                assert repr(control.aggregated("leader").who) == "VertexId('a')"
                control.halt()

    result = graph.run(Steered(), compile=compiled)
    assert set(answers(result).values()) == {110}
    assert (result.converged, result.supersteps) == (True, 2)
    assert result.aggregates == {"leader": Leader(2, "a"), "nobody": None}


class Counts(Once[int]):
    def initial(self, vertex):
        return 2**63 - 2

    def answer(self, vertex, messages):
        return vertex.value + 1


@BOTH_WAYS
def test_integers_have_64_bits_and_a_capped_run_warns(graph, compiled):
    assert set(answers(graph.run(Counts(), compile=compiled, max_supersteps=2)).values()) == {2**63 - 1}
    with pytest.warns(shoal.ShoalWarning, match="max_supersteps=1"):
        result = graph.run(Counts(), compile=compiled, max_supersteps=1)
    assert (result.converged, result.supersteps) == (False, 1)


class Divides(OfFloats):
    def answer(self, vertex, messages):
        return 1 / vertex.out_degree


class Overruns(OfFloats):
    def answer(self, vertex, messages):
        return messages[0]


class Indexes(OfFloats):
    def answer(self, vertex, messages):
        return np.zeros(3)[vertex.index]


class SendsToNobody(OfFloats):
    def answer(self, vertex, messages):
        if vertex.index == 1:
            vertex.send(shoal.NO_VERTEX, 1.0)
        return 0.0


class Reshapes(Once[shoal.Array[float]]):
    def initial(self, vertex):
        return np.zeros(2)

    def answer(self, vertex, messages):
        return np.zeros(3 if vertex.index == 1 else 2)


class BadCombiner(Divides):
    def combiner(self, first, second):
        if first != second:
            raise ValueError("no sum")
        return first


class BadStart(Divides):
    def initial(self, vertex):
        return 1 // vertex.in_degree


@BOTH_WAYS
@pytest.mark.parametrize(
    ("cls", "cause", "message"),
    [
        (Divides, ZeroDivisionError, r"Divides.compute\(\) failed at vertex 'c' in superstep 1"),
        (Overruns, IndexError, "vertex 'd' in superstep 1"),
        (Indexes, IndexError, "vertex 'd' in superstep 1"),
        (SendsToNobody, ValueError, "vertex 'b' in superstep 1.*NO_VERTEX"),
        (Reshapes, ValueError, "vertex 'b' in superstep 1.*one shape"),
        (BadCombiner, ValueError, r"combiner\(\) failed at vertex 'c' in superstep 0: ValueError: no sum"),
        (BadStart, ZeroDivisionError, r"initial\(\) failed at vertex 'd' before superstep 0"),
    ],
)
def test_an_error_names_its_vertex_and_superstep(graph, compiled, cls, cause, message):
    with under(TINY), pytest.raises(shoal.ProgramError, match=message) as caught:
        graph.run(cls(), compile=compiled)
    assert isinstance(caught.value.__cause__, cause)


class EqualsNumber(OfFloats):
    def answer(self, vertex, messages):
        return 1.0 if vertex.id == 1 else 0.0


class InStrings(OfFloats):
    def answer(self, vertex, messages):
        return 1.0 if vertex.id in ("a", "b") else 0.0


@dataclass
class BelowField(OfFloats):
    start: int = 1

    def answer(self, vertex, messages):
        return 1.0 if self.start < vertex.id else 0.0


@pytest.mark.parametrize("compiled", [None, True, False])
@pytest.mark.parametrize("cls", [EqualsNumber, InStrings, BelowField])
def test_comparing_an_id_with_anything_else_shows_the_idiom(graph, cls, compiled):
    with pytest.raises(shoal.ProgramError, match=r"start: shoal.VertexId") as caught:
        graph.run(cls(), compile=compiled)
    assert "test_programs.py, line" in str(caught.value)


def test_a_float_is_never_cut_to_fit_an_int(graph):
    class Halves(Counts):
        def answer(self, vertex, messages):
            return 1.5

    with (
        pytest.warns(shoal.ShoalWarning, match="vertex.value = self.answer.*expected int, not float"),
        pytest.raises(shoal.ProgramError, match=r"expected int, not the float 1.5"),
    ):
        graph.run(Halves())


STEPS = [1.0, 2.0]


class Backwards(NamedTuple):
    number: int

    def __lt__(self, other):
        return self.number > other.number


class Constants:
    HALF = 0.5

    @staticmethod
    def halved(number):
        return number * Constants.HALF


def counted(vertex, messages):
    counts = {7: 9.0}
    counts[3] = 1.0
    return max(counts) + min(counts.values()) + max(range(3))


def in_a_list_of_ints(vertex, messages):
    totals = [0, 0]
    totals[0] += sum(messages) / 4
    return totals[0]


def seeded(vertex, messages):
    random.seed(1)
    return random.random()


def logarithm(vertex, messages):
    try:
        return math.log(vertex.out_degree) + int(math.inf if vertex.index else 1.5)
    except Exception:
        return -1.0


def computing(formula):
    @dataclass
    class Computes(OfFloats):
        seeds: list[shoal.VertexId]
        cap: float | None = None

        def answer(self, vertex, messages):
            if self.cap is not None:
                return min(self.cap, 1.0)
            return -5.0 if vertex.id in self.seeds else formula(vertex, messages)

    return Computes([])


@pytest.mark.parametrize(
    "formula",
    [
        counted,
        logarithm,
        in_a_list_of_ints,
        lambda vertex, messages: (vertex.index + 1) ** -1 + 2**-vertex.superstep,
        lambda vertex, messages: (255 >> 64 + vertex.index) + 3**vertex.index,
        lambda vertex, messages: sum(messages[1:]) + len(vertex.edges[::-1]),
        lambda vertex, messages: min(vertex.in_edges, key=lambda it: -it.weight).weight if messages else 0,
        lambda vertex, messages: (Span(0, 1) if messages else Span(0.5, 2)).low,
        lambda vertex, messages: 1.0 if messages == [1.0] else 0.0,
        lambda vertex, messages: Constants.halved(STEPS[vertex.index % 2]),
    ],
)
def test_compiled_code_means_what_python_does(graph, formula):
    program = computing(formula)
    assert answers(graph.run(program, compile=True)) == answers(graph.run(program, compile=False))


@pytest.mark.parametrize(
    "formula",
    [
        seeded,
        lambda vertex, messages: min(Backwards(1), Backwards(2)).number,
        lambda vertex, messages: (vertex.index * 0x1E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF) % 1000,
    ],
)
def test_what_compiling_would_change_is_interpreted(graph, formula):
    with pytest.warns(shoal.ShoalWarning, match="runs interpreted"):
        found = answers(graph.run(computing(formula)))
    assert found == answers(graph.run(computing(formula), compile=False))


def test_overflow_is_an_error_even_where_the_optimiser_can_see_it(graph):
    class Overflows(Counts):
        def answer(self, vertex, messages):
            return 1 if vertex.index + sys.maxsize > 0 else 0

    with pytest.raises(shoal.ProgramError, match=r"vertex 'b'.*64 bits"):
        graph.run(Overflows(), compile=True)


def test_values_from_outside_are_never_stale(graph):
    table = np.zeros(200_000)
    program = computing(lambda vertex, messages: table[vertex.index])
    found = [answers(graph.run(program, compile=True))["a"]]
    table += 1
    found.append(answers(graph.run(program, compile=True))["a"])
    table = np.zeros(200_000)
    assert [*found, answers(graph.run(program, compile=True))["a"]] == [0, 1, 0]

    type(program).master = lambda self, control: table.fill(control.superstep)
    with pytest.raises(shoal.ProgramError, match=r"master\(\) changed table"):
        graph.run(program, compile=True)


def test_what_cannot_compile_is_interpreted_after_one_warning_with_its_line(graph):
    class Distinct(OfFloats):
        def answer(self, vertex, messages):
            return len(set(map(Fraction, messages)))

    line = sys._getframe().f_lineno - 2
    with pytest.warns(shoal.ShoalWarning, match=rf"test_programs.py, line {line} \(`return len") as warnings:
        assert answers(graph.run(Distinct())) == {"a": 1, "b": 1, "c": 2, "d": 0}
    assert [warning.filename for warning in warnings] == [__file__]
    with pytest.raises(shoal.CompileError, match=f"line {line}"):
        graph.run(Distinct(), compile=True)


@BOTH_WAYS
def test_objects_are_copied_when_sent_and_their_ids_translated(graph, compiled):
    class Ancestors(shoal.VertexProgram[set, set]):
        def initial(self, vertex):
            return set()

        def compute(self, vertex, messages):
            vertex.value = vertex.value.union(*messages)
            news = vertex.value | {vertex.id}
            vertex.send_to_neighbors(news)
            news.clear()
            vertex.vote_to_halt()

    found = answers(graph.run(Ancestors(), compile=compiled))
    assert found == {"a": ["d"], "b": ["a", "d"], "c": ["a", "b", "d"], "d": []}


def test_interpreted_programs_print_the_users_ids_on_the_callers_thread(graph, capsys):
    class Prints(OfFloats):
        def answer(self, vertex, messages):
            print(vertex.id, messages, threading.current_thread().name)
            return 0.0

    graph.run(Prints(), compile=False)
    assert f"VertexId('c') [2.0, 4.0] {threading.current_thread().name}" in capsys.readouterr().out


@BOTH_WAYS
def test_fields_are_read_only(graph, compiled):
    @dataclass
    class Cools(Counts):
        heat: float = 1.0

        def master(self, control):
            self.heat /= 2

    with pytest.raises(
        shoal.ProgramError, match=r"master\(\) failed before superstep 0.*'heat' is read-only"
    ):
        graph.run(Cools(), compile=compiled)


class SendsEarly(Divides):
    def initial(self, vertex):
        vertex.send_to_neighbors(1.0)
        return 0.0


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (Divides, r"call it"),
        (Once(), r"no method initial\(\)"),
        (type("Averages", (Divides,), {"combiner": np.mean})(), "must be min, max, sum or a method"),
        (type("Listed", (Divides,), {"aggregators": ["total"]})(), "aggregators must look like"),
        (type("Adds", (Divides,), {"aggregators": {"total": float}})(), "look like"),
        (SendsEarly(), "may not send"),
    ],
)
def test_a_wrong_declaration_is_named(graph, program, message):
    with pytest.raises(shoal.ProgramError, match=message):
        graph.run(program, compile=False)


def test_two_jobs_in_two_threads():
    edges = rmat(12, weighted=True)
    expected = answers(shoal.Graph(edges).pagerank(weighted=True))
    graph, found = shoal.Graph(edges), []

    def rank():
        found.append(answers(graph.pagerank(weighted=True)))

    # The threads need any forced budget too, since sums round differently on disk.
    jobs = [threading.Thread(target=copy_context().run, args=(rank,)) for _ in range(2)]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    assert found == [expected, expected]


def test_debugging_shows_an_edge_and_mends_a_typo(capsys):
    class Typo(shoal.VertexProgram[int, int]):
        def initial(self, vertex):
            return 0

        def compute(self, vertex, messages):
            print(*vertex.edges, vertex.outdegree if vertex.index else "")

    with pytest.raises(shoal.ProgramError, match="did you mean 'out_degree'"):
        graph_of(("a", "b")).run(Typo(), compile=False)
    assert "Edge(source=VertexId('a'), target=VertexId('b'), weight=1.0)" in capsys.readouterr().out
