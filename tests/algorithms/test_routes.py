"""`route` and `distances`, against NetworkX and against `shortest_paths`."""

import math
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from graphs import ON_DISK, answers, as_networkx, copies_allowed, graph_of, samples, setups, under
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.algorithms.paths import route as route_module
from shoal.errors import InputError

directions = st.sampled_from(["out", "in", "both"])


def rows(table):
    return [tuple(row.values()) for row in table.to_arrow().to_pylist()]


@st.composite
def questions(draw):
    """A sample, and whether its weights count. Tenths round differently in each order of adding."""
    sample = draw(samples())
    scale = draw(st.sampled_from([1, 8, 0.8, 0]))
    weigh = draw(st.sampled_from([lambda it: it * scale, lambda it: math.inf if it > 4 else it * scale]))
    edges = [(source, target, weigh(weight)) for source, target, weight in sample.edges]
    return sample._replace(edges=edges), draw(st.booleans())


def peer_of(sample, weighted, direction):
    edges = [(a, b, weight if weighted else 1) for a, b, weight in sample.edges]
    edges = [edge for edge in edges if edge[2] < math.inf]
    peer = as_networkx(sample._replace(edges=edges, directed=sample.directed and direction != "both"))
    return peer.reverse() if direction == "in" else peer


def graph_in(sample, weighted):
    return sample.graph() if weighted else sample.graph().with_weight(False)


@given(questions(), directions, setups, st.data())
def test_a_route_is_a_path_of_shortest_distances_wherever_it_runs(question, direction, setup, data):
    end = st.sampled_from(question[0].vertices)
    pairs = data.draw(st.lists(st.tuples(end, end), min_size=1, max_size=6))
    peer, graph = peer_of(*question, direction), graph_in(*question)
    found = [rows(graph.route(*pair, direction=direction)) for pair in pairs]
    for (start, target), steps in zip(pairs, found, strict=True):
        lengths = nx.single_source_dijkstra_path_length(peer, start)
        assert bool(steps) == (target in lengths)
        path = [id for _, id, _ in steps]
        assert steps == [(step, id, lengths[id]) for step, id in enumerate(path)]
        assert not path or (path[0], path[-1], len(set(path))) == (start, target, len(path))
        for near, far in pairwise(path):
            assert lengths[near] + min(edge["weight"] for edge in peer[near][far].values()) == lengths[far]
    with under(setup), copies_allowed():
        graph = graph_in(*question)
        assert [rows(graph.route(*pair, direction=direction)) for pair in pairs] == found


@given(questions(), directions, st.sampled_from([None, 0, 1, 2.5, 7, math.inf]), setups, st.data())
def test_distances_are_those_of_networkx_wherever_they_run(question, direction, most, setup, data):
    ids = question[0].vertices
    starts = data.draw(st.lists(st.sampled_from(ids), max_size=5) | st.just(ids))
    targets = data.draw(st.none() | st.lists(st.sampled_from(ids), max_size=4))
    peer = peer_of(*question, direction)
    expected = [
        (start, id, length)
        for start in set(starts)
        for id, length in nx.single_source_dijkstra_path_length(peer, start, cutoff=most).items()
        if targets is None or id in targets
    ]
    found = rows(graph_in(*question).distances(starts, targets, max_distance=most, direction=direction))
    assert sorted(found) == sorted(expected)
    orders = [(start, length) for start, _, length in found], [(id, length) for _, id, length in found]
    assert orders[0] == sorted(orders[0]) or (targets and orders[1] == sorted(orders[1]))
    with under(setup), copies_allowed():
        table = graph_in(*question).distances(starts, targets, max_distance=most, direction=direction)
        assert (rows(table), table.count()) == (found, len(found))


def grid(side, weights):
    cells = np.arange(side * side).reshape(side, side)
    ends = np.c_[[cells[:, :-1].ravel(), cells[:, 1:].ravel()], [cells[:-1].ravel(), cells[1:].ravel()]]
    columns = {"source": ends[0], "target": ends[1]}
    if weights:
        columns["weight"] = np.random.default_rng(1).choice(weights, ends.shape[1])
    return shoal.Graph(pa.table(columns), directed=False)


@pytest.mark.parametrize("weights", [None, [0.1, 0.2, 0.3], [0.0, 0.1, 1e17]])
def test_paths_that_tie_but_for_rounding_get_the_distances_of_shortest_paths(weights):
    graph, draw = grid(40, weights), random.Random(0)
    for start in draw.sample(range(1600), 8):
        expected = answers(graph.shortest_paths(start))
        assert {id: length for _, id, length in rows(graph.distances(start))} == expected
        for target in draw.sample(range(1600), 40):
            steps = rows(graph.route(start, target))
            assert steps[-1][1] == target and all(length == expected[id] for _, id, length in steps)


@pytest.mark.parametrize("weights", [None, [0.1, 0.2, 0.3]])
def test_a_long_search_pauses_and_goes_on(weights):
    graph, corner = grid(900, weights), 900 * 900 - 1
    expected = graph.shortest_paths(0).to_arrow()["distance"].to_numpy()
    steps = graph.route(0, corner).to_arrow()
    assert steps["id"][-1].as_py() == corner
    assert np.array_equal(steps["distance"], expected[steps["id"].to_numpy()])
    assert np.array_equal(graph.distances(0).sort("id").to_arrow()["distance"], expected)
    assert rows(graph.distances(0, corner)) == [(0, corner, expected[corner])]


@pytest.mark.parametrize("weights", [None, [1.0, 2.5]])
def test_threads_that_ask_at_once_get_their_own_routes(weights):
    graph, draw = grid(120, weights), random.Random(0)
    pairs = [draw.sample(range(120 * 120), 2) for _ in range(200)]
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda pair: graph.route(*pair), pairs))
    assert list(map(rows, found)) == [rows(graph.route(*pair)) for pair in pairs]


def test_an_interrupted_route_leaves_nothing_behind(monkeypatch):
    graph, corner = grid(700, [1.0]), 700 * 700 - 1

    def interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(route_module, "check_cancelled", interrupt)
        graph.route(0, corner)
    assert rows(graph.route(1, 3)) == [(0, 1, 0.0), (1, 2, 1.0), (2, 3, 2.0)]


def test_a_heap_that_fills_with_stale_entries_is_compacted():
    """Each vertex of a chain lowers the distance of all that follow it."""
    graph = graph_of(*((a, b, float((b - a) ** 2)) for a in range(60) for b in range(a + 1, 60)))
    assert rows(graph.route(0, 59)) == [(step, step, step) for step in range(60)]
    assert rows(graph.distances(0)) == [(0, id, id) for id in range(60)]


def test_no_route_is_written_over_the_graphs_file(tmp_path):
    (path := tmp_path / "edges.csv").write_text("source,target\n1,2\n")
    graph = shoal.read_graph(path)
    for _ in range(2):
        with pytest.raises(InputError):
            graph.route(1, 2).write(path, overwrite=True)
    assert path.read_text() == "source,target\n1,2\n"


def test_routes_on_disk_are_those_in_memory():
    expected = rows(grid(60, [1.0, 2.0]).route(0, 3599))
    with under(ON_DISK):
        graph = grid(60, [1.0, 2.0])
        assert rows(graph.route(0, 3599)) == rows(graph.route(0, 3599)) == expected


def test_another_weight_column_gives_another_route():
    edges = {"source": [1, 2, 1], "target": [2, 3, 3], "weight": [1, 1, 5], "toll": [4, 4, 2]}
    graph = shoal.Graph(pa.table(edges))
    assert rows(graph.route(1, 3))[-1] == (2, 3, 2.0)
    assert rows(graph.with_weight("toll").route(1, 3))[-1] == (1, 3, 2.0)
    assert rows(graph.with_weight(False).route(1, 3))[-1] == (1, 3, 1.0)


def test_ids_of_several_parts_and_tables_of_ids():
    edges = pa.table({"account": [7, 8], "device": [7, 7]})
    graph = shoal.Graph(edges, source="account", target="device", kinds=("account", "device"))
    path = graph.route(("account", 7), ("account", 8), direction="both").to_arrow()["id"].to_pylist()
    assert [tuple(id.values()) for id in path] == [("account", 7), ("device", 7), ("account", 8)]
    assert graph.distances(graph.vertices, ("device", 7)).count() == 3


def test_an_empty_answer_has_its_columns_and_any_answer_can_be_queried():
    graph = graph_of(("a", "b"), ("b", "c"))
    assert graph.route("c", "a").to_arrow().schema == graph.route("a", "c").to_arrow().schema
    assert graph.distances([]).to_arrow().schema == graph.distances("a").to_arrow().schema
    assert rows(graph.route("a", "c").filter("step > 1").select("id")) == [("c",)]
    assert rows(graph.distances(graph.route("a", "b"), "c")) == [("a", "c", 2.0), ("b", "c", 1.0)]


def test_unknown_ids_are_dropped_on_request():
    result = graph_of((1, 2)).distances([1, 8, 9], [2, 7], invalid="drop")
    assert rows(result) == [(1, 2, 1.0)]


@pytest.mark.parametrize(
    "ask, message",
    [
        (lambda graph: graph.route(9, 1), "start is 9, which is not a vertex"),
        (lambda graph: graph.route(1, 2**70), "target is 1180591620717411303424, which is not a vertex"),
        (lambda graph: graph.route(1, [2]), r"target is \[2\], but this graph's ids are of type int64"),
        (lambda graph: graph.route(True, 2), "start is True, but"),
        (lambda graph: graph.route(1, 2, direction=["up"]), "direction must be out, in or both"),
        (lambda graph: graph.distances(1, 9), "target is 9, which is not a vertex"),
        (lambda graph: graph.distances(1, max_distance=-1), "max_distance must be a number from 0"),
        (lambda graph: graph.distances(1, max_distance=math.nan), "max_distance must be a number from 0"),
        (lambda graph: graph.distances(1, max_distance="3"), "max_distance must be a number from 0"),
    ],
)
def test_wrong_arguments_are_named(ask, message):
    graph = graph_of((1, 2))
    graph.route(1, 2)
    with pytest.raises(InputError, match=message):
        ask(graph)


@pytest.mark.parametrize("method", ["route", "distances"])
@pytest.mark.parametrize(
    "weight, message",
    [(-1.0, "cannot use"), (math.nan, "cannot use"), (1e308, "largest float"), (2**52 + 1, r"2\^53 or more")],
)
def test_weights_that_would_give_a_wrong_distance_are_refused(method, weight, message):
    graph = graph_of((1, 2, weight), (2, 3, weight))
    for _ in range(2):
        with pytest.raises(InputError, match=message):
            getattr(graph, method)(1, 3).to_arrow()


def test_dropped_starts_and_targets_are_counted():
    graph = shoal.Graph([(1, 2), (3, None)], invalid="drop")
    counters = graph.distances(shoal.table({"id": [1, 8, 9]}), iter([2, 7]), invalid="drop").counters
    assert counters == {"dropped_edges": 1, "dropped_starts": 2, "dropped_targets": 1}
    assert graph.distances(1).counters == {"dropped_edges": 1}
    starts = [1, 8, None]
    counters = graph.neighborhoods(starts, 1, invalid="drop").counters
    assert counters == graph.bfs(starts, invalid="drop").counters == {"dropped_edges": 1, "dropped_starts": 2}


@pytest.mark.parametrize("weight", [None, 2.5])
def test_later_routes_leave_earlier_ones_as_they_were(weight):
    ids = [-(2**63), *range(-7, 900, 3), 2**63 - 1]
    graph = shoal.Graph([(*pair, weight) if weight else pair for pair in pairwise(ids)])
    spans = [(first, last) for first in range(0, len(ids), 16) for last in range(first, len(ids), 19)]
    routes = [graph.route(ids[first], ids[last]) for first, last in spans]
    for (first, last), route in zip(spans, routes, strict=True):
        assert rows(route) == [
            (step, id, step * (weight or 1)) for step, id in enumerate(ids[first : last + 1])
        ]
    assert routes[-2].filter("step > 0").count() == routes[-2].count() - 1
    assert rows(graph.route(ids[-1], ids[0])) == []
    for unknown in (0, 2**63, -(2**70)):
        with pytest.raises(shoal.InputError, match=f"target is {unknown}, which is not a vertex"):
            graph.route(2, unknown)


def test_a_neighborhood_does_not_depend_on_the_one_before():
    graph = shoal.Graph([(1, 2), (2, 30), (30, 4000)])
    for _ in range(2):
        assert rows(graph.neighborhoods([1, 30], 1)) == [(1, 1, 0), (1, 2, 1), (30, 30, 0), (30, 4000, 1)]
        assert rows(graph.neighborhoods(2, 1).edges) == [(2, 2, 30)]
