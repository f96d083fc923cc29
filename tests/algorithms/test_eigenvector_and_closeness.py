"""Eigenvector and closeness centrality, and weighted degrees, against NetworkX."""

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import (
    ON_DISK,
    TINY,
    Sample,
    answers,
    as_networkx,
    copies_allowed,
    graph_of,
    samples,
    setups,
    under,
)
from hypothesis import given

import shoal


@examples(30)
@given(samples(), setups)
def test_closeness_and_weighted_degrees(sample, setup):
    peer = as_networkx(sample)
    with under(setup), copies_allowed():
        graph = sample.graph()
        closeness, degrees = answers(graph.closeness_centrality()), answers(graph.degrees(weighted=True))
    assert closeness == pytest.approx(nx.closeness_centrality(peer))
    for vertex in peer:
        entering, leaving = peer.in_degree(vertex, "weight"), peer.out_degree(vertex, "weight")
        assert degrees[vertex] == (entering + leaving * sample.directed, entering, leaving)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("setup", [TINY, ON_DISK._replace(budget=2000), TINY._replace(workers=2)])
@pytest.mark.filterwarnings("ignore::shoal.ShoalWarning")
def test_a_graph_with_loops_parallel_edges_and_lone_vertices(setup, directed):
    edges = [
        (one, other, 1 + size / 8)
        for one, other, size in np.random.default_rng(1).integers(0, 70, (400, 3)).tolist()
    ]
    sample = Sample(list(range(75)), edges, directed)
    peer = as_networkx(sample)
    with under(setup):
        graph = sample.graph()
        assert answers(graph.closeness_centrality()) == pytest.approx(nx.closeness_centrality(peer))
        for weight in None, "weight":
            merged = nx.DiGraph(nx.to_numpy_array(peer, weight=weight))
            theirs = nx.eigenvector_centrality(merged, 1000, 1e-13, weight="weight")
            assert answers(graph.eigenvector_centrality(weighted=bool(weight))) == pytest.approx(
                theirs, abs=1e-8
            )


@pytest.mark.parametrize(
    ("edges", "directed", "direction"),
    [
        ([(0, 1), (0, 2), (0, 3), (0, 4)], False, [2, 1, 1, 1, 1]),
        ([(0, 1), (2, 3)], False, [1, 1, 1, 1]),
        ([(0, 1), (1, 0), (2, 0)], True, [1, 1, 0]),
        ([(0, 1), (1, 2), (0, 3)], True, [0, 0, 1, 0]),
        ([(0, 1, 0.0)], True, [1, 1]),
        ([(0, 1, 4e200), (1, 0, 1e200)], True, [1, 2]),
    ],
)
def test_eigenvectors_where_plain_rounds_swing_or_die_out(edges, directed, direction):
    scores = answers(graph_of(*edges, directed=directed).eigenvector_centrality(weighted=True))
    assert list(scores.values()) == pytest.approx(direction / np.linalg.norm(direction), abs=1e-8)


def test_a_chain_of_a_million_vertices_warns_that_it_has_not_converged():
    ids = np.arange(1_000_000)
    chain = shoal.Graph(pa.table({"source": ids[:-1], "target": ids[1:]}), directed=False)
    with pytest.warns(shoal.ShoalWarning, match="had not converged after 3"):
        assert not chain.eigenvector_centrality(max_iterations=3).converged


def test_bad_weights():
    with pytest.raises(shoal.InputError, match="weight -1"):
        graph_of((0, 1, -1.0)).eigenvector_centrality(weighted=True)
    with pytest.raises(shoal.InputError, match="weight inf"):
        graph_of((0, 1, np.inf)).degrees(weighted=True)


def test_a_graph_with_no_vertices():
    graph = graph_of((0, 1)).subgraph(vertices="id > 1")
    results = graph.eigenvector_centrality(), graph.closeness_centrality(), graph.degrees(weighted=True)
    assert [result.count() for result in results] == [0, 0, 0]
