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
from shoal.algorithms.centrality import eigenvector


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


def chain(count, directed):
    ids = np.arange(count)
    return shoal.Graph(pa.table({"source": ids[:-1], "target": ids[1:]}), directed=directed)


@pytest.mark.parametrize("directed", [True, False])
def test_scores_that_have_not_converged_are_an_error(directed):
    with pytest.raises(shoal.InputError, match="had not converged after 30 "):
        chain(1000, directed).eigenvector_centrality(max_iterations=30)


def exact_limit(edges, count):
    """The scores after 2^64 rounds, in long integers."""
    matrix = np.eye(count, dtype=int).astype(object)
    for source, target, weight in edges:
        matrix[target, source] += int(weight)
    for _ in range(64):
        matrix = matrix @ matrix
        matrix >>= max(0, matrix.max().bit_length() - 1000)
    scores = (matrix.sum(1) / matrix.max()).astype(float)
    return scores / np.linalg.norm(scores)


@pytest.mark.parametrize("seed", range(24))
def test_cycles_in_series_and_side_by_side_reach_the_exact_limit(seed, monkeypatch):
    monkeypatch.setattr(eigenvector, "_MOST_PLAIN_ROUNDS", 2)
    random = np.random.default_rng(seed)
    edges = [(*sorted(random.choice(10, 2, False).tolist()), float(random.integers(3))) for _ in range(9)]
    edges += [(one, one ^ 1, 1.0) for one in range(seed // 3 % 4 * 3)]
    with under([TINY, ON_DISK._replace(budget=2000), TINY._replace(workers=2)][seed % 3]), copies_allowed():
        found = answers(Sample(list(range(10)), edges, True).graph().eigenvector_centrality(weighted=True))
    assert list(found.values()) == pytest.approx(exact_limit(edges, 10), abs=1e-8)


def test_a_faint_link_between_equal_parts_still_sets_their_proportions(monkeypatch):
    monkeypatch.setattr(eigenvector, "_MOST_PLAIN_ROUNDS", 2)
    loops = [(vertex, vertex, 9.0) for vertex in (0, 20, 21)]
    edges = [*loops, *((vertex, vertex + 1, 1.0) for vertex in range(20)), (18, 21, 1.0)]
    found = answers(graph_of(*edges).eigenvector_centrality(weighted=True))
    assert list(found.values()) == pytest.approx(np.array([0] * 20 + [1, 9]) / 82**0.5, abs=1e-8)


def test_a_directed_graph_with_a_small_gap_between_its_eigenvalues():
    peer = nx.path_graph(150).to_directed()
    peer.add_edge(0, 2)
    values, vectors = np.linalg.eig(nx.to_numpy_array(peer).T)
    found = answers(graph_of(*peer.edges).eigenvector_centrality())
    assert list(found.values()) == pytest.approx(abs(vectors[:, values.real.argmax()]), abs=1e-6)


def test_scores_with_a_small_residual_that_are_far_from_the_limit_are_refused():
    edges = [edge for one in range(240) for edge in [(one, one + 1, 1.0), (one + 1, one, 0.75)]]
    with pytest.raises(shoal.InputError, match="had not converged"):
        graph_of(*edges).eigenvector_centrality(weighted=True, max_iterations=4000)


def test_the_longest_paths_may_weigh_more_than_a_float_holds():
    edges = [*((vertex, vertex + 1, 10.0) for vertex in range(6000)), (5999, 6001, 7.5)]
    found = answers(graph_of(*edges).eigenvector_centrality(weighted=True))
    assert list(found.values()) == [0] * 6000 + [pytest.approx(0.8), pytest.approx(0.6)]


@pytest.mark.parametrize("is_listed_both_ways", [True, False])
def test_the_eigenvector_of_a_long_chain_is_a_sine(is_listed_both_ways):
    graph = chain(700, is_listed_both_ways)
    graph = graph.union(graph.reverse()) if is_listed_both_ways else graph
    wave = np.sin(np.arange(1, 701) * np.pi / 701)
    found = graph.eigenvector_centrality()
    assert list(answers(found).values()) == pytest.approx(wave / np.linalg.norm(wave), abs=1e-6)
    assert found.supersteps < 800


def test_one_edge_without_its_opposite_is_noticed():
    peer = nx.path_graph(30).to_directed()
    peer.add_edge(3, 20)
    found = answers(graph_of(*peer.edges).eigenvector_centrality())
    assert found == pytest.approx(nx.eigenvector_centrality(peer, 10**5, 1e-13), abs=1e-7)


@examples(30)
@given(samples(), setups)
def test_an_undirected_graph_gives_the_part_of_equal_scores_in_its_leading_eigenspace(sample, setup):
    sample = sample._replace(edges=sample.edges[:20], directed=False)
    values, vectors = np.linalg.eigh(nx.to_numpy_array(as_networkx(sample), sorted(sample.vertices)))
    leading = vectors[:, values > values[-1] - 1e-11]
    wanted = leading @ leading.sum(axis=0)
    with under(setup):
        found = list(answers(sample.graph().eigenvector_centrality(weighted=True)).values())
    assert found == pytest.approx(wanted / np.linalg.norm(wanted), abs=1e-5)


def test_what_no_cycle_reaches_scores_exactly_nothing():
    found = answers(graph_of((0, 1), (1, 2), (2, 3), (3, 2), (3, 4)).eigenvector_centrality())
    assert list(found.values()) == [0, 0, *[pytest.approx(3**-0.5)] * 3]


def test_closeness_on_a_chain_of_a_million_vertices():
    count = 1_000_000
    before = np.arange(count)
    after = before[::-1]
    found = chain(count, False).closeness_centrality().to_arrow()["closeness"]
    np.testing.assert_allclose(found, 2 * (count - 1) / (before * (before + 1) + after * (after + 1)))
    found = chain(count, True).closeness_centrality().to_arrow()["closeness"]
    np.testing.assert_allclose(found, 2 / (before + 1) * before / (count - 1))


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("setup", [TINY, TINY._replace(workers=2)])
def test_closeness_where_trees_hang_on_cycles(setup, directed):
    edges = [(*pair, 1.0) for pair in np.random.default_rng(3).integers(0, 400, (430, 2)).tolist()]
    sample = Sample(list(range(400)), edges, directed)
    with under(setup), copies_allowed():
        found = answers(sample.graph().closeness_centrality())
    assert found == pytest.approx(nx.closeness_centrality(as_networkx(sample)))


def test_bad_weights():
    with pytest.raises(shoal.InputError, match="weight -1"):
        graph_of((0, 1, -1.0)).eigenvector_centrality(weighted=True)
    with pytest.raises(shoal.InputError, match="weight inf"):
        graph_of((0, 1, np.inf)).degrees(weighted=True)


def test_a_graph_with_no_vertices():
    graph = graph_of((0, 1)).subgraph(vertices="id > 1")
    results = graph.eigenvector_centrality(), graph.closeness_centrality(), graph.degrees(weighted=True)
    assert [result.count() for result in results] == [0, 0, 0]
