"""Programs of every model give Python's answer, or an error that names the line."""

import inspect
import math
import operator
import runpy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from graphs import answers, graph_of

import shoal

BOTH_WAYS = pytest.mark.parametrize("compiled", [True, False])
LARGEST = 2**63 - 1
NANOSECONDS = 1_700_000_000_000_000_000


@pytest.fixture(scope="module")
def graph():
    return graph_of((1, 3), (2, 3), (3, 100))


def line_of(function, mark="# here"):
    lines, first = inspect.getsourcelines(function)
    return rf"test_exact_programs.py, line {first + next(at for at, it in enumerate(lines) if mark in it)}\)"


def of_index(formula, value_type=int):
    class Formula(shoal.VertexProgram[value_type, int]):
        def initial(self, vertex):
            return formula(vertex.index)

        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    return Formula()


@pytest.mark.parametrize("name", ["sorted_ties", "list_plus_equals", "minhash"])
def test_programs_written_with_no_thought_of_the_compiler(shared_data, name):
    runpy.run_path(str(shared_data.parent / "cases" / "programs" / f"{name}.py"))["check"](True)


@BOTH_WAYS
def test_counting_paths_past_64_bits_is_an_error(shared_data, compiled):
    check = runpy.run_path(str(shared_data.parent / "cases" / "programs" / "dag_path_count.py"))["check"]
    check(compiled, n=30)
    with pytest.raises(shoal.ProgramError, match=r"64 bits \(.*dag_path_count.py, line 14\)"):
        check(compiled)


def least_from_infinity(index):
    best = math.inf
    for offer in (2**53 + 3 + index, 2**53 + 1 + index):
        if offer < best:
            best = offer
    return best


def inverted(index):
    return ~(index > 1)


def hashed(index):
    return (LARGEST * (index + 2) + 12345) % (2**61 - 1)


def wrapped(index):
    return np.uint64(index + 7) * 0x9E3779B97F4A7C15 >> 40


@BOTH_WAYS
@pytest.mark.parametrize("formula", [least_from_infinity, inverted, hashed, wrapped])
def test_integers_stay_exact(graph, compiled, formula):
    with np.errstate(over="ignore"):
        expected = [formula(index) for index in range(4)]
    assert list(answers(graph.run(of_index(formula), compile=compiled)).values()) == expected


def unassigned(index):
    if index > 5:
        found = 1.0
    return found  # here


def too_large(index):
    return 10.0 ** (600 + index)  # here


def changed_dict(index):
    counts = {0: 1}
    for key in counts:  # here
        counts[key + 1] = index
    return 0.0


def endless(index):
    return 1.0 if index < 0 else endless(index + 1) + 1  # here


def overflowing_item(index):
    return (np.full(2, LARGEST)[0] + index) % 2.0  # here


@BOTH_WAYS
@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        (unassigned, UnboundLocalError),
        (too_large, OverflowError),
        (changed_dict, RuntimeError),
        (endless, RecursionError),
        (overflowing_item, OverflowError),
    ],
)
def test_an_error_names_its_line(graph, compiled, formula, cause):
    mark = "def " if compiled and formula is endless else "# here"
    with pytest.raises(shoal.ProgramError, match=line_of(formula, mark)) as caught:
        graph.run(of_index(formula, float), compile=compiled)
    assert isinstance(caught.value.__cause__, cause)


def large_divisor(index):
    return 1e20 / 2 ** (60 + index)  # here


def complex_root(index):
    return abs((-3.0 - index) ** 0.5)  # here


def hidden_overflow(index):
    try:
        return float((index + 2) * LARGEST)  # here
    except Exception:
        return 0.0


@pytest.mark.parametrize("formula", [large_divisor, complex_root, hidden_overflow])
def test_what_only_python_can_hold_is_an_error_that_no_except_hides(graph, formula):
    with pytest.raises(shoal.ProgramError, match=line_of(formula)):
        graph.run(of_index(formula, float))
    assert answers(graph.run(of_index(formula, float), compile=False))[100] == formula(3)


def unstable_order(index):
    return np.argsort(np.arange(40) % 3)[index]


def uncertain_dtype(index):
    return int(np.array([1 if index else 0.5]).sum())


@pytest.mark.parametrize("formula", [unstable_order, uncertain_dtype])
def test_what_cannot_be_exact_is_interpreted(graph, formula):
    with pytest.warns(shoal.ShoalWarning, match="runs interpreted"):
        assert list(answers(graph.run(of_index(formula))).values()) == [formula(index) for index in range(4)]


@BOTH_WAYS
def test_an_array_of_ints_or_floats_can_be_stored_as_floats(graph, compiled):
    def totals(index):
        total = sum([0.5] * index)
        return np.array([total, index]) if index % 2 else np.full(2, total)

    found = answers(graph.run(of_index(totals, shoal.Array[float]), compile=compiled))
    assert found == {1: [0, 0], 2: [0.5, 1], 3: [1, 1], 100: [1.5, 3]}


def singular(index):
    return np.linalg.solve(np.zeros((2, 2)), np.ones(2))[0]  # here


@BOTH_WAYS
def test_an_error_inside_a_library_names_the_users_line(graph, compiled):
    with pytest.raises(shoal.ProgramError, match=line_of(singular)):
        graph.run(of_index(singular, float), compile=compiled)


class Totals(NamedTuple):
    paths: int
    each: shoal.Array[int]


def summing(message_type, message, is_aggregated=False):
    class Sums(shoal.VertexProgram[int, message_type]):
        combiner = sum
        aggregators = {"all": shoal.Sum(int)}

        def initial(self, vertex):
            return 0

        def compute(self, vertex, messages):
            if is_aggregated:
                vertex.aggregate("all", 2**62)  # here
            elif vertex.superstep == 0:
                vertex.send_to_neighbors(message())
            vertex.vote_to_halt()

    return Sums()


@BOTH_WAYS
@pytest.mark.parametrize(
    ("message_type", "message"), [(int, lambda: LARGEST), (Totals, lambda: Totals(1, np.array([0, 2**62])))]
)
def test_a_combiner_that_overflows_is_named(graph, compiled, message_type, message):
    with pytest.raises(shoal.ProgramError, match=line_of(summing, "combiner =")):
        graph.run(summing(message_type, message), compile=compiled)


@BOTH_WAYS
def test_an_aggregator_that_overflows_is_an_error(graph, compiled):
    with pytest.raises(shoal.ProgramError, match="64 bits.*" + line_of(summing)):
        graph.run(summing(int, lambda: 0, is_aggregated=True), compile=compiled)


class Doubles(shoal.GASProgram[shoal.Array[int], int]):
    def initial(self, vertex):
        return np.array([2**62])

    def apply(self, vertex, total):
        return vertex.value * 2  # here


class Narrows(Doubles, shoal.GASProgram[shoal.Array[int], int]):
    def apply(self, vertex, total):  # here
        return np.array([2**63], np.uint64)


@BOTH_WAYS
@pytest.mark.parametrize("cls", [Doubles, Narrows])
def test_an_array_of_integers_does_not_wrap(graph, compiled, cls):
    with pytest.raises(shoal.ProgramError, match="OverflowError.*" + line_of(cls)):
        graph.run(cls(), compile=compiled)


@BOTH_WAYS
def test_a_float_takes_no_integer_that_it_would_round(graph, compiled):
    assert answers(graph.run(of_index(lambda index: 10**18, float), compile=compiled))[1] == 1e18
    with pytest.raises(shoal.ProgramError, match=r"declare the type as int.*line"):
        graph.run(of_index(lambda index: 10**18 + index, float), compile=compiled)


@BOTH_WAYS
def test_the_operators_keep_nanoseconds_or_refuse_them(graph, compiled):
    def earliest(**types):
        later = lambda a, edge, b: a.value + 1 if a.value + 1 < b.value else None  # noqa: E731
        start = f"{NANOSECONDS} + id * 1024"
        return answers(graph.pregel(start, lambda vertex, time: time, later, min, compile=compiled, **types))

    assert earliest(value_type=int)[100] == NANOSECONDS + 1026
    with pytest.raises(shoal.ProgramError, match="declare the type as int"):
        earliest()
    with pytest.raises(shoal.ProgramError, match=r"64 bits.*test_exact_programs.py, line"):
        graph.gimv(lambda weight, it: it, sum, operator.add, initial=2**62, value_type=int, compile=compiled)


@BOTH_WAYS
def test_a_column_is_never_rounded_for_a_program(compiled):
    def latest(times, message_type=int):
        graph = shoal.Graph({"source": [1], "target": [2], "time": times})
        send = lambda a, edge, b: edge.data.time  # noqa: E731
        return answers(graph.aggregate_messages(send, max, message_type=message_type, compile=compiled))[2]

    assert latest(pa.array([NANOSECONDS + 1000], pa.timestamp("ns"))) == NANOSECONDS // 1000 + 1
    with pytest.raises(shoal.InputError, match="column 'time' has parts of a microsecond"):
        latest(pa.array([NANOSECONDS + 1], pa.timestamp("ns")))
    with pytest.raises(shoal.InputError, match=r"column 'time' has an integer above 2\*\*53"):
        latest(pa.array([NANOSECONDS + 1], pa.decimal128(38, 0)), float)


class Powers(shoal.SearchProblem[int]):
    def root(self):
        return 1

    def bound(self, node):
        return 0

    def objective(self, node):
        return None

    def branch(self, node):
        yield node * 3  # here


@BOTH_WAYS
def test_a_search_does_not_wrap(compiled):
    with (
        shoal.Engine(workers=1),
        pytest.raises(shoal.ProgramError, match=line_of(Powers, "# here" if compiled else "def branch")),
    ):
        shoal.solve(Powers(), compile=compiled)


@dataclass
class Fields(shoal.VertexProgram[float, int]):
    mixed: list = field(default_factory=lambda: [0.5, 2**53 + 1])
    small: object = np.uint8(250)

    def initial(self, vertex):
        return self.mixed[1] % 2 + self.mixed[0] + int(self.small + vertex.index * 3)

    def compute(self, vertex, messages):
        vertex.vote_to_halt()


@BOTH_WAYS
def test_fields_keep_their_classes(graph, compiled):
    assert answers(graph.run(Fields(), compile=compiled)) == {1: 251.5, 2: 254.5, 3: 1.5, 100: 4.5}


SEEDS = {100}


def seeded(annotation, seeds, test):
    @dataclass
    class Seeded(shoal.VertexProgram[bool, bool]):
        seeds: annotation

        def initial(self, vertex):
            return test(self, vertex)

        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    return Seeded(seeds)


@pytest.mark.parametrize(
    ("seeds", "test"),
    [
        ({100}, lambda self, vertex: vertex.id in self.seeds),
        ({100: 1.0}, lambda self, vertex: vertex.id in self.seeds),
        ({100: 1.0}, lambda self, vertex: self.seeds.get(vertex.id, 0) > 0),
        ({100: 1.0}, lambda self, vertex: vertex.id in self.seeds.keys()),  # noqa: SIM118
        ({100}, lambda self, vertex: not self.seeds.isdisjoint([vertex.id])),
        ({100}, lambda self, vertex: bool(self.seeds & {vertex.id})),
        ({(3, 100)}, lambda self, vertex: any((it.source, it.target) in self.seeds for it in vertex.edges)),
        ({"all": {100}}, lambda self, vertex: vertex.id in self.seeds["all"]),
        (None, lambda self, vertex: vertex.id in SEEDS),
        (None, lambda self, vertex: vertex.id in {100, 200}),
    ],
)
def test_an_id_is_never_missed_among_the_users_own(graph, seeds, test):
    with pytest.raises(shoal.ProgramError, match=r"set\[shoal.VertexId\].*test_exact_programs.py, line"):
        graph.run(seeded(type(seeds), seeds, test), compile=False)


def test_declared_ids_are_found_in_sets_and_dicts(graph):
    def is_seed(self, vertex):
        groups, names = {"seen": {}, "kinds": {0: 1}}, {"a": 1}
        groups["seen"][vertex.id] = names["a"]
        return (
            vertex.id in self.seeds
            and groups["seen"].get(vertex.id, names["a"]) == len({vertex.id} | {1}) - 1
        )

    for annotation, seeds in ((set[shoal.VertexId], {100}), (dict[shoal.VertexId, float], {100: 1.0})):
        found = answers(graph.run(seeded(annotation, seeds, is_seed), compile=False))
        assert found == {1: False, 2: False, 3: False, 100: True}


def test_an_aggregator_with_a_method_of_its_own_is_refused():
    with pytest.raises(shoal.ProgramError, match=r"Product.combine\(\) would never be called"):

        class Product(shoal.Sum):
            def combine(self, first, second):
                return first * second


def test_a_function_may_have_a_name_that_the_compiler_uses():
    def release(items):
        return [*items, 1]

    def retain(items):
        return release(items)[1:]

    class Named(shoal.VertexProgram[int, int]):
        def initial(self, vertex):
            return sum(retain([5, vertex.index]))

        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    assert shoal.Graph([(0, 1)]).run(Named(), compile=True).to_arrow()["value"].to_pylist() == [1, 2]
