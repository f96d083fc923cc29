"""GraphX's operators and PEGASUS's product, against plain Python."""

import operator
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pytest
from effort import examples
from graphs import answers, graph_of, samples
from hypothesis import given

import shoal

both_ways = pytest.mark.parametrize("compile", [True, False])


def rows(table):
    return [tuple(row.values()) for row in table.to_arrow().to_pylist()]


@pytest.fixture
def follows():
    edges = {"from": ["b", "a", "c", "a"], "to": ["a", "b", "a", "b"], "years": [1, 2, 3, 4]}
    return shoal.Graph(edges, vertices={"name": ["d", "c", "b", "a"], "age": [40, 30, None, 10]}, id="name")


def test_the_three_tables(follows):
    assert follows.vertices.to_arrow().to_pydict() == {"id": [*"abcd"], "age": [10, None, 30, 40]}
    assert follows.edges.columns == ["source", "target", "years"]
    assert follows.triplets.columns == ["source", "target", "years", "source_age", "target_age"]
    assert rows(follows.triplets.filter("source_age > target_age")) == [("c", "a", 3, 30, 10)]
    again = shoal.Graph(follows.edges, vertices=follows.vertices)
    assert again.triplets.to_arrow() == follows.triplets.to_arrow()


def test_a_column_called_source_stays_itself():
    graph = shoal.Graph({"a": [1], "b": [2], "source": ["web"]}, source="a", target="b")
    assert graph.edges.select("a", "b", "source").to_arrow().to_pylist() == [
        {"a": 1, "b": 2, "source": "web"}
    ]


@given(sample=samples())
@examples(12)
def test_degrees_reverse_and_merge(sample):
    graph = sample.graph()
    leaving, entering = (Counter(arc[end] for arc in sample.arcs()) for end in (0, 1))
    assert answers(graph.degrees()) == {
        it: (leaving[it] + entering[it] * sample.directed, entering[it], leaving[it])
        for it in sample.vertices
    }
    assert rows(graph.reverse().edges) == [
        (target, source, weight) for source, target, weight in sample.edges
    ]
    merged = defaultdict(list)
    for edge in sample.edges:
        merged[edge[:2] if sample.directed else frozenset(edge[:2])].append(edge)
    weights = [(edges[0][:2], [edge[2] for edge in edges]) for edges in merged.values()]
    assert rows(graph.merge_edges().edges) == [(*ends, sum(some)) for ends, some in weights]
    counted = graph.merge_edges(weight="min(weight)", n="count(*)")
    assert rows(counted.edges) == [(*ends, min(some), len(some)) for ends, some in weights]
    start = sample.vertices[0]
    assert answers(counted.shortest_paths(start)) == answers(graph.shortest_paths(start))


def test_merging_edges_with_no_weights_counts_them():
    assert rows(graph_of((1, 2), (2, 1), (1, 2)).merge_edges().edges) == [(1, 2, 2), (2, 1, 1)]


class Tally(NamedTuple):
    years: int
    count: int


@both_ways
def test_aggregate_messages(follows, compile):
    def tally(sender, edge, receiver):
        return Tally(edge.data.years, 1) if edge.data.years > 1 else None

    def gathered(**options):
        return answers(
            follows.aggregate_messages(tally, operator.add, message_type=Tally, compile=compile, **options)
        )

    assert gathered() == {"a": (3, 1), "b": (6, 2), "c": (None, None), "d": (None, None)}
    assert gathered(direction="in", default=Tally(0, -1)) == {
        "a": (6, 2),
        "b": (0, -1),
        "c": (3, 1),
        "d": (0, -1),
    }
    assert gathered(direction="all")["a"] == (9, 3)
    senders = follows.aggregate_messages(
        lambda it, *_: it.id, max, message_type=shoal.VertexId, compile=compile
    )
    assert answers(senders) == {"a": "c", "b": "a", "c": None, "d": None}


@both_ways
def test_messages_that_are_arrays(compile):
    def send(sender, edge, receiver):
        return np.array([sender.index, 1.0])

    graph, options = graph_of((0, 2), (1, 2)), {"message_type": shoal.Array[float], "compile": compile}
    found = graph.aggregate_messages(send, sum, default=np.zeros(2), **options)
    assert answers(found) == {0: [0, 0], 1: [0, 0], 2: [1, 2]}
    with pytest.raises(shoal.InputError, match="need a default"):
        graph.aggregate_messages(send, sum, **options)


@both_ways
def test_in_pregel_only_updated_vertices_send(compile):
    graph = graph_of((1, 2), (2, 3), (3, 4), (1, 4))
    arguments = (
        1,
        lambda vertex, total: vertex.value + total,
        lambda sender, edge, receiver: sender.value,
        sum,
    )
    result = graph.pregel(*arguments, value_type=int, compile=compile)
    assert (answers(result), result.supersteps) == ({1: 1, 2: 2, 3: 4, 4: 9}, 3)
    with pytest.warns(shoal.ShoalWarning, match="max_supersteps=1"):
        stopped = graph.pregel(*arguments, value_type=int, max_supersteps=1, compile=compile)
    assert answers(stopped) == {1: 1, 2: 2, 3: 2, 4: 3}


@both_ways
@pytest.mark.parametrize("iterations", [0, 1, 4])
def test_gimv_is_the_matrix_product(iterations, compile):
    random = np.random.default_rng(0)
    matrix = random.integers(-3, 4, (30, 30)) * (random.random((30, 30)) < 0.08)
    targets, sources = matrix.nonzero()
    edges = {"source": sources, "target": targets, "weight": matrix[targets, sources]}
    graph = shoal.Graph(edges, vertices={"id": range(30)})
    found = graph.gimv(
        operator.mul,
        sum,
        lambda old, total: total - old,
        initial="id % 4",
        iterations=iterations,
        compile=compile,
    )
    wanted = np.linalg.matrix_power(matrix - np.eye(30), iterations) @ (np.arange(30) % 4)
    assert (list(answers(found).values()), found.converged) == (wanted.tolist(), True)


def test_gimv_says_when_it_has_not_settled():
    with pytest.warns(shoal.ShoalWarning, match="max_iterations=5"):
        result = graph_of((1, 2)).gimv(
            operator.mul, sum, lambda old, _: old + 1, max_iterations=5, compile=False
        )
    assert answers(result) == {1: 6, 2: 6}


@both_ways
def test_the_other_end_is_always_the_sender(compile):
    def send(sender, edge, receiver):
        return edge.other if edge.other < receiver.value and edge.target == receiver.id else None

    graph = graph_of((1, 2), (2, 3), (4, 3))
    found = graph.pregel(
        lambda it: it.id, lambda _, id: id, send, min, value_type=shoal.VertexId, compile=compile
    )
    assert answers(found) == {1: 1, 2: 1, 3: 2, 4: 4}


@both_ways
def test_gimv_sees_arrays_change_in_place_and_to_nan(compile):
    def add_in_place(old, total):
        old += total
        return old

    def first(vertex):
        return np.array([1.0, np.nan if vertex.index == 0 else 0.0])

    options = {"initial": first, "value_type": shoal.Array[float], "iterations": 3, "compile": compile}
    found = graph_of((1, 2), (2, 3), (3, 4)).gimv(lambda _, it: it, sum, add_in_place, **options)
    assert np.array_equal(list(answers(found).values()), [[n, np.nan] for n in (1, 4, 7, 8)], equal_nan=True)


def test_tolerance_stops_the_run_and_freezes_no_row():
    graph = graph_of((1, 1, 1.5), (2, 2, 0.5))
    initial = "CASE WHEN id = 1 THEN 1e-9 ELSE 1 END"
    found = graph.gimv(operator.mul, sum, lambda _, total: total, initial=initial, tolerance=1e-3)
    assert (answers(found), found.supersteps) == (pytest.approx({1: 1e-9 * 1.5**10, 2: 0.5**10}), 10)


class Named(NamedTuple):
    id: int


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda it: it.aggregate_messages(lambda *_: Named(1), max, message_type=Named), "clashes"),
        (lambda it: it.aggregate_messages(lambda *_: 1, max, message_type=Tally, default=0), "default must"),
        (lambda it: it.aggregate_messages(lambda *_: 1, max, direction=["in"]), "direction must"),
        (lambda it: it.aggregate_messages("1", max), "send must be a function"),
        (lambda it: it.gimv(min, min, min, value_type=Tally, tolerance=0.1), "numbers and arrays"),
        (lambda it: it.merge_edges(source="count(*)"), "cannot be called source"),
    ],
)
def test_mistakes_are_explained(follows, mistake, message):
    with pytest.raises(shoal.ShoalError, match=message):
        mistake(follows)


def fail(*_):
    raise ValueError("no")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            lambda it: it.aggregate_messages(fail, max, compile=False),
            "send() or merge() of aggregate_messages",
        ),
        (lambda it: it.pregel(0, fail, lambda *_: 1, max, compile=False), "update() of pregel"),
        (lambda it: it.with_weight(False).gimv(min, min, fail, compile=False), "assign() of gimv"),
    ],
)
def test_an_error_names_the_users_function(follows, mistake, message):
    with pytest.raises(shoal.ProgramError) as caught:
        mistake(follows)
    assert str(caught.value).startswith(f"{message} failed at vertex")


def test_an_error_names_a_file_whose_path_starts_as_shoals_does(follows):
    path = f"{shoal.__path__[0]}_jobs.py"
    with pytest.raises(shoal.ProgramError, match=r"shoal_jobs\.py, line 1"):
        follows.aggregate_messages(eval(compile("lambda *_: 1 / 0", path, "eval")), max, compile=False)
