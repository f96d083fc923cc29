"""Shoal behind NetworkX: its own tests, equal answers on any graph, and what is declined."""

import copy
import json
import math
import os
import pickle
import subprocess
import sys
from collections import Counter
from fractions import Fraction
from itertools import pairwise, product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from effort import examples
from hypothesis import given
from hypothesis import strategies as st

from shoal.nx_backend import interface
from shoal.nx_backend.info import FUNCTIONS

pytestmark = [pytest.mark.filterwarnings("ignore:Note. conversions"), pytest.mark.xdist_group("networkx")]

THEIR_TESTS = [
    "centrality/tests/test_betweenness_centrality.py",
    "centrality/tests/test_closeness_centrality.py",
    "centrality/tests/test_eigenvector_centrality.py",
    "centrality/tests/test_harmonic_centrality.py",
    "community/tests/test_leiden.py",
    "community/tests/test_louvain.py",
    "components/tests/test_biconnected.py",
    "components/tests/test_connected.py",
    "components/tests/test_strongly_connected.py",
    "components/tests/test_weakly_connected.py",
    "link_analysis/tests",
    "../generators/tests/test_ego.py",
    "shortest_paths/tests/test_generic.py",
    "shortest_paths/tests/test_unweighted.py",
    "shortest_paths/tests/test_weighted.py",
    "tests/test_bridges.py",
    "tests/test_cluster.py",
    "tests/test_core.py",
    "tests/test_cycles.py",
    "tests/test_dag.py",
    "tests/test_link_prediction.py",
    "traversal/tests/test_bfs.py",
    "tree/tests/test_mst.py",
]
#: They compare lists of vertices, so they need NetworkX's own choice among equally short paths. With Shoal's
#: choice the basis is as light, but a cycle may be listed the other way round.
LEFT_OUT = "test_weighted_diamond", "test_gh6787_and_edge_attribute_names"
#: They need the very communities that NetworkX's own random numbers lead to in the karate club.
BY_SEED = (
    "test_karate_club_partition",
    "test_undirected_selfloops",
    "test_none_weight_param",
    "test_multigraph",
)


def test_networkx_own_suite(tmp_path, capsys):
    folder = Path(nx.__file__).parent / "algorithms"
    settings = {
        "NETWORKX_TEST_BACKEND": "shoal",
        "NETWORKX_FALLBACK_TO_NX": "True",
        "PYTHONPATH": str(Path(__file__).parent),
        "COUNTS": str(tmp_path / "counts.json"),
    }
    options = "-q", "-p", "counting", "-p", "no:cacheprovider", "-c", os.devnull, "--rootdir", folder.parent
    cycles, louvain = " or ".join(LEFT_OUT), " or ".join(BY_SEED)
    options += "-k", f"not (TestMinimumCycleBasis and ({cycles})) and not (test_louvain and ({louvain}))"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *(folder / it for it in THEIR_TESTS)],
        cwd=tmp_path,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
    outcomes, by_function = json.loads((tmp_path / "counts.json").read_text())
    with capsys.disabled():
        print(f"\nNetworkX's tests: {outcomes}", file=sys.stderr)
    assert set(by_function) == set(FUNCTIONS)


@st.composite
def graphs(draw):
    graph = draw(st.sampled_from([nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]))()
    nodes = draw(st.permutations([0, 1, "a", "b", (1, 2), 2.5, frozenset(), -7]))[: draw(st.integers(1, 8))]
    graph.add_nodes_from(nodes)
    data = st.sampled_from([{}, {"weight": 2}, {"weight": 3, "note": "x"}])
    graph.add_edges_from(draw(st.lists(st.tuples(*[st.sampled_from(nodes)] * 2, data), max_size=16)))
    return graph


def outcome(function, graph, *arguments, **keywords):
    try:
        found = function(graph, *arguments, **keywords)
        if isinstance(found, nx.Graph):
            return type(found), list(found), list(found.edges(data=True))
        return list(found) if hasattr(found, "__next__") else found
    except nx.NetworkXException as error:
        return type(error)


@examples(40)
@given(graphs())
def test_answers_and_errors_are_networkx_own(graph):
    first = next(iter(graph))
    calls = [
        (nx.pagerank, (), {}),
        (nx.pagerank, (0.9, {first: 1}), {"tol": 1e-3}),
        (nx.pagerank, (), {"weight": None, "max_iter": 2}),
        (nx.betweenness_centrality, (), {"weight": "weight", "normalized": False}),
        (nx.betweenness_centrality, (), {"k": min(2, len(graph)), "seed": 1}),
        (nx.single_source_dijkstra_path_length, (first, 3), {}),
        (nx.single_target_shortest_path_length, (first, 1.5), {}),
        (nx.ancestors, (first,), {}),
        (nx.descendants, ("absent",), {}),
        (nx.triangles, (first,), {}),
        (nx.maximum_spanning_edges, (), {"data": False}),
        *((it, (), {}) for it in (nx.triangles, nx.clustering, nx.transitivity, nx.core_number)),
        *(
            (it, (), {})
            for it in (
                nx.connected_components,
                nx.weakly_connected_components,
                nx.strongly_connected_components,
            )
        ),
        *(
            (it, (), {})
            for it in (nx.is_strongly_connected, nx.harmonic_centrality, nx.minimum_spanning_tree)
        ),
    ]
    for function, arguments, keywords in calls:
        try:
            ours = outcome(function, graph, *arguments, **keywords, backend="shoal")
        except NotImplementedError:
            assert graph.is_directed() and function in (nx.clustering, nx.transitivity, nx.core_number)
            continue
        theirs = outcome(function, graph, *arguments, **keywords)
        assert ours == (pytest.approx(theirs, nan_ok=True) if isinstance(theirs, dict | float) else theirs)


@examples(40)
@given(graphs(), st.data())
def test_searches_between_nodes_are_networkx_own(graph, data):
    source, target = (data.draw(st.sampled_from([*graph, "absent"])) for _ in range(2))
    cutoff = data.draw(st.sampled_from([None, -1, 0, 1, 2, 2.5, 5]))
    weight = data.draw(st.sampled_from([None, "weight"]))

    def both(function, *arguments, **keywords):
        return (outcome(function, graph, *arguments, **keywords, backend=it) for it in ("shoal", "networkx"))

    for ours, theirs in (
        both(nx.has_path, source, target),
        both(nx.dijkstra_path_length, source, target),
        *(both(nx.shortest_path_length, *ends, weight) for ends in product([None, source], [None, target])),
        both(nx.single_source_dijkstra_path_length, source, cutoff),
        both(nx.all_pairs_shortest_path_length, cutoff),
        both(nx.all_pairs_dijkstra_path_length, cutoff),
        both(nx.descendants_at_distance, source, int(cutoff or 0)),
        both(nx.is_directed_acyclic_graph),
        both(nx.dag_longest_path_length, None),
    ):
        assert ours == theirs

    def measured(path, weight):
        """It is an error if the path is none."""
        edges = [graph[u][v].values() if graph.is_multigraph() else [graph[u][v]] for u, v in pairwise(path)]
        return path[0], path[-1], sum(min(edge.get(weight, 1) for edge in parallel) for parallel in edges)

    def described(found, weight):
        if isinstance(found, dict):
            return {node: measured(path, weight) for node, path in found.items()}
        if isinstance(found, tuple):
            return found[0], measured(found[1], weight)
        return measured(found, weight) if isinstance(found, list) else found

    for name, (ours, theirs) in (
        (None, both(nx.bidirectional_shortest_path, source, target)),
        ("weight", both(nx.bidirectional_dijkstra, source, target)),
        ("weight", both(nx.dijkstra_path, source, target)),
        *(
            (weight, both(nx.shortest_path, *it, weight))
            for it in ((source, target), (source, None), (None, target))
        ),
    ):
        assert described(ours, name) == described(theirs, name)

    if source in graph:
        options = {"undirected": weight is None, "distance": weight, "center": cutoff != 2}
        ours, theirs = (
            nx.ego_graph(graph, source, cutoff, **options, backend=it) for it in ("shoal", "networkx")
        )
        assert type(ours) is type(theirs) and nx.utils.graphs_equal(ours, theirs)


@examples(40)
@given(graphs(), st.integers(0, 9))
def test_short_cycles_are_networkx_own(graph, length_bound):
    def cycles(backend):
        edge = tuple if graph.is_directed() else frozenset
        found = nx.simple_cycles(graph, length_bound, backend=backend)
        return Counter(frozenset(map(edge, pairwise([*cycle, cycle[0]]))) for cycle in found)

    assert cycles("shoal") == cycles("networkx")


@pytest.mark.parametrize(
    "call",
    [
        lambda graph, **more: nx.pagerank(graph, dangling={0: 1}, **more),
        lambda graph, **more: nx.clustering(graph, weight="weight", **more),
        lambda graph, **more: nx.betweenness_centrality(graph, weight="nothing", **more),
        lambda graph, **more: nx.single_source_dijkstra_path(graph, 0, weight=lambda *_: 1, **more),
        lambda graph, **more: nx.single_source_dijkstra_path_length(graph, 0, weight="exact", **more),
    ],
)
def test_what_is_declined_falls_to_networkx(call, monkeypatch):
    monkeypatch.setattr(interface, "MIN_NODES", 0)
    graph = nx.path_graph(4)
    nx.set_edge_attributes(graph, Fraction(1, 3), "exact")
    nx.set_edge_attributes(graph, 0, "nothing")
    expected = call(graph)
    with pytest.raises(NotImplementedError):
        call(graph, backend="shoal")
    with nx.config.backend_priority(algos=["shoal"]):
        assert call(graph) == expected


def test_priority_leaves_local_queries_and_small_graphs_to_networkx():
    def is_converted(graph, call):
        with nx.config.backend_priority(algos=["shoal"]):
            call(graph)
        return "backends" in graph.__networkx_cache__

    assert is_converted(nx.path_graph(1000), nx.triangles)
    assert is_converted(nx.path_graph(1000), nx.minimum_spanning_tree)
    assert is_converted(nx.path_graph(1000), lambda graph: list(nx.simple_cycles(graph, 4)))
    assert not is_converted(nx.path_graph(1000), lambda graph: nx.shortest_path(graph, 0, 5))
    assert not is_converted(nx.path_graph(999), nx.triangles)
    assert not is_converted(nx.path_graph(1000), lambda graph: nx.triangles(graph, 0))


def test_weights_that_shoal_would_misread_are_declined():
    one_sided = nx.DiGraph([(0, 1, {"weight": 1}), (1, 0, {"weight": 5})]).to_undirected(as_view=True)
    for graph in one_sided, nx.Graph([(0, 1, {"weight": 2**53 + 1}), (1, 2, {"weight": 0.5})]):
        with pytest.raises(NotImplementedError):
            nx.single_source_dijkstra_path_length(graph, 1, backend="shoal")


def test_changes_views_and_copies_of_a_converted_graph():
    graph = nx.path_graph(3)
    view = graph.subgraph([0, 1, 2])
    assert [nx.triangles(it, backend="shoal")[0] for it in (graph, view)] == [0, 0]
    graph.add_edge(0, 2)
    assert [nx.triangles(it, backend="shoal")[0] for it in (graph, view)] == [1, 1]
    for twin in pickle.loads(pickle.dumps(graph)), copy.deepcopy(graph):
        assert nx.triangles(twin, backend="shoal")[0] == 1


def test_importing_networkx_loads_nothing_heavy():
    code = "import networkx, sys; print(*networkx.pagerank.backends, *sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "shoal" in loaded[:2]
    assert not {"numba", "numpy", "pyarrow", "duckdb", "shoal.nx_backend.interface"} & set(loaded)


def path_weighing(*weights):
    return nx.Graph((at, at + 1, {"weight": weight}) for at, weight in enumerate(weights))


LENGTHS = nx.single_source_dijkstra_path_length
TIES = nx.DiGraph()
TIES.add_weighted_edges_from([("a", "b", 0.1), ("b", "d", 0.2), ("a", "c", 0.15), ("c", "d", 0.15)])


@pytest.mark.parametrize(
    ("function", "graph", "keywords"),
    [
        (LENGTHS, path_weighing(np.float32(0.1)), {"source": 0, "cutoff": 0.1}),
        (LENGTHS, path_weighing(np.float32(0.1), np.float32(0.2)), {"source": 0}),
        (LENGTHS, path_weighing(np.uint8(20), 2), {"source": 0}),
        (LENGTHS, path_weighing(0.100000002), {"source": 0, "cutoff": np.float32(0.1)}),
        (LENGTHS, path_weighing(2.0**53 + 4), {"source": 0, "cutoff": 2**53 + 3}),
        (nx.betweenness_centrality, path_weighing(np.float16(0.1), 1), {"weight": "weight"}),
        (nx.minimum_spanning_tree, path_weighing(np.float32(0.1), 0.1), {}),
    ],
)
def test_numbers_with_arithmetic_of_their_own_are_declined(function, graph, keywords):
    with pytest.raises(NotImplementedError):
        function(graph, **keywords, backend="shoal")


@pytest.mark.parametrize(
    ("function", "graph", "keywords"),
    [
        (nx.minimum_spanning_edges, path_weighing(2, 1), {"data": 1}),
        (nx.maximum_spanning_edges, path_weighing(2, 1), {"data": "weight"}),
        (nx.minimum_spanning_edges, nx.MultiGraph(path_weighing(2, 1)), {"data": None, "keys": 1}),
        (LENGTHS, path_weighing(np.float64(0.1), np.int64(2)), {"source": 0, "cutoff": 0.1}),
        *(
            (function, path_weighing(1, 2), {"source": 0, "cutoff": cutoff})
            for function in (LENGTHS, nx.single_source_shortest_path_length)
            for cutoff in (math.nan, math.inf, -1, 0, True)
        ),
        (nx.single_source_shortest_path, path_weighing(1, 2), {"source": 0, "cutoff": Fraction(1, 2)}),
        (nx.betweenness_centrality, TIES, {"weight": "weight"}),
    ],
)
def test_unusual_arguments_give_networkx_own_answers(function, graph, keywords):
    assert outcome(function, graph, **keywords, backend="shoal") == outcome(function, graph, **keywords)


def test_a_weight_that_is_changed_in_place_is_noticed():
    graph = nx.cycle_graph(4)
    for weight in (1, 7, 0.5, 1):
        graph[0][1]["weight"] = weight
        for function, arguments in (LENGTHS, [0]), (nx.minimum_spanning_tree, []):
            assert outcome(function, graph, *arguments, backend="shoal") == outcome(
                function, graph, *arguments
            )
        assert nx.pagerank(graph, backend="shoal") == pytest.approx(nx.pagerank(graph))
