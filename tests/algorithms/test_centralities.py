"""HITS, betweenness, harmonic centrality, walks and factors, against NetworkX, igraph and plain NumPy."""

import math
import warnings
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from effort import examples
from graphs import (
    PUBLIC_GRAPHS,
    SMALL,
    TINY,
    Setup,
    answers,
    as_igraph,
    as_networkx,
    copies_allowed,
    graph_of,
    samples,
    setups,
    stopped,
    under,
)
from hypothesis import given

import shoal
from shoal.algorithms.generate import grid


def column(result, name):
    return result.to_arrow()[name].to_numpy()


def hops_within(pairs, fraction):
    """From how many pairs are each number of hops apart."""
    within = np.cumsum([0, *(pairs[hops] for hops in range(1, max(pairs, default=0) + 1))])
    return np.interp(fraction * within[-1], within, np.arange(len(within)))


def plain_hits(matrix):
    """The part of the first authorities that lies along the leading eigenvectors."""
    values, vectors = np.linalg.eigh(matrix.T @ matrix)
    leading = vectors[:, values > values[-1] * (1 - 1e-12)]
    authorities = leading @ leading.T @ matrix.sum(axis=0)
    return (hubs := matrix @ authorities) / hubs.sum(), authorities / authorities.sum()


@examples(25)
@given(samples(), setups)
def test_any_graph_and_setup_agree_with_references(sample, setup):
    sample = sample._replace(edges=[(*ends, weight // 2 + 1) for *ends, weight in sample.edges])
    peer, halved = as_networkx(sample), 1 if sample.directed else 2
    lengths = Counter(hops for _, row in nx.shortest_path_length(peer) for hops in row.values() if hops)
    with under(setup), copies_allowed():
        graph = sample.graph()
        for weight in None, "weight":
            theirs = nx.betweenness_centrality(peer, normalized=False, weight=weight)
            ours = answers(graph.betweenness(weighted=bool(weight)))
            assert ours == pytest.approx({vertex: value / halved for vertex, value in theirs.items()})
            if sample.edges:
                hubs, authorities = plain_hits(nx.to_numpy_array(peer, sorted(peer), weight=weight))
                found = graph.hits(weighted=bool(weight))
                assert column(found, "hub") == pytest.approx(hubs, abs=1e-7)
                assert column(found, "authority") == pytest.approx(authorities, abs=1e-7)
        exact = nx.harmonic_centrality(peer)
        assert answers(graph.harmonic_centrality(exact=True)) == pytest.approx(exact)
        assert graph.effective_diameter(0.8, exact=True) == pytest.approx(hops_within(lengths, 0.8))
        estimates = answers(graph.harmonic_centrality(registers=32, seed=5))
    assert estimates == pytest.approx(answers(sample.graph().harmonic_centrality(registers=32, seed=5)))


@examples(25)
@given(samples(), setups)
def test_katz_solves_its_equations(sample, setup):
    peer = as_networkx(sample)
    with under(setup):
        graph = sample.graph()
        for weight in None, "weight":
            matrix = nx.to_numpy_array(peer, sorted(peer), weight=weight)
            alpha = 0.7 / max(1, np.abs(np.linalg.eigvals(matrix)).max())
            wanted = np.linalg.solve(np.eye(len(matrix)) - alpha * matrix.T, np.ones(len(matrix)))
            found = column(graph.katz_centrality(alpha, weighted=bool(weight)), "katz")
            assert found == pytest.approx(wanted / np.linalg.norm(wanted), abs=1e-8)


def star(leaves):
    return shoal.Graph(list(nx.star_graph(leaves).edges), directed=False)


def test_katz_agrees_with_networkx_and_refuses_sums_that_do_not_converge():
    peer = nx.karate_club_graph()
    graph = shoal.Graph(list(peer.edges), directed=False)
    assert answers(graph.katz_centrality()) == pytest.approx(nx.katz_centrality(peer, tol=1e-12))
    with pytest.raises(shoal.InputError, match="Katz centrality had not converged after 9"):
        graph.katz_centrality(max_iterations=9)
    for limit in 12, 13:
        with pytest.raises(shoal.InputError, match="had not converged"):
            star(90).katz_centrality(max_iterations=limit)
    with pytest.raises(shoal.InputError, match="still growing at iteration 13"):
        star(110).katz_centrality(max_iterations=13)
    for endless, alpha in (graph, 0.15), (graph, 1e308), (graph_of((1, 2), (2, 1)), 1):
        with pytest.raises(shoal.InputError, match="must be below 1 over the graph's largest eigenvalue"):
            endless.katz_centrality(alpha)


@pytest.mark.parametrize("name", PUBLIC_GRAPHS)
def test_public_graphs_agree_with_igraph(shared_data, name):
    graph = shoal.read_graph(shared_data / "graphs" / name, weight=False)
    peer, _ = as_igraph(graph)
    if name != "ca-GrQc.txt":  # whose edges come both ways, and igraph counts a loop twice if undirected
        with warnings.catch_warnings(action="ignore"):
            authorities = np.abs(peer.authority_score())
        assert column(graph.hits(), "authority") == pytest.approx(authorities / authorities.sum(), abs=1e-8)
    peer.simplify()
    assert column(graph.betweenness(), "betweenness") == pytest.approx(peer.betweenness())
    exact = np.array(peer.harmonic_centrality(mode="in", normalized=False))
    assert column(graph.harmonic_centrality(exact=True), "harmonic") == pytest.approx(exact)
    pairs = Counter({int(hops): count for hops, _, count in peer.path_length_hist().bins()})
    hops = hops_within(pairs, 0.9)
    assert graph.effective_diameter(exact=True) == pytest.approx(hops)

    # Vertices share their errors, so it takes several seeds to see the standard error.
    estimates = np.array([column(graph.harmonic_centrality(seed=seed), "harmonic") for seed in range(4)])
    assert np.sqrt(np.mean(((estimates - exact) / (exact + 1)) ** 2)) < 1.5 * 1.04 / math.sqrt(256)
    assert graph.effective_diameter() == pytest.approx(hops, rel=0.1)


def test_sampled_betweenness_is_unbiased_and_within_its_bound(shared_data):
    graph = shoal.read_graph(shared_data / "graphs" / "power.graph")
    exact, count = column(graph.betweenness(), "betweenness"), graph.vertex_count
    found = np.array([column(graph.betweenness(samples=100, seed=it), "betweenness") for it in range(20)])
    assert found.mean() == pytest.approx(exact.mean(), rel=0.02)
    assert not np.array_equal(found[0], found[1])
    assert np.abs(found - exact).max() < count**2 / 2 * math.sqrt(math.log(2 / 0.001) / (2 * 100))


@pytest.mark.parametrize("weighted", [False, True])
def test_more_paths_than_a_float_can_count(weighted):
    """A chain of diamonds, in which each joint is on every path across it and each side on half."""
    count = 1500
    edges = [
        (3 * it + ends[0], 3 * it + ends[1], 2.0)
        for it in range(count)
        for ends in ((0, 1), (0, 2), (1, 3), (2, 3))
    ]
    found = column(graph_of(*edges).betweenness(weighted=weighted), "betweenness")
    joints = 3 * np.arange(count + 1)
    assert found[joints] == pytest.approx(joints * (3 * count - joints))
    assert found[joints[:-1] + 1] == pytest.approx((joints[:-1] + 1) * (3 * count - joints[:-1] - 2) / 2)


def test_hits_on_a_grid_takes_few_steps_and_warns_when_capped():
    wave = np.sin(np.arange(1, 41) * np.pi / 41)
    for setup in SMALL, SMALL._replace(budget=60_000):  # the second has no room for the vectors
        with under(setup):
            graph = shoal.Graph(grid(40, 40), directed=False)
            found = graph.hits()
        assert column(found, "hub") == pytest.approx(np.outer(wave, wave).ravel() / wave.sum() ** 2)
        assert found.supersteps < 150
    with pytest.warns(shoal.ShoalWarning, match="not converged after 3"):
        assert not graph.hits(max_iterations=3).converged


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_hits_ignores_the_scale_of_the_weights(scale):
    edges = [(1, 2, 1.0), (1, 3, 2.0), (2, 3, 3.0)]
    scaled = graph_of(*[(*ends, weight * scale) for *ends, weight in edges]).hits(weighted=True)
    assert column(scaled, "hub") == pytest.approx(column(graph_of(*edges).hits(weighted=True), "hub"))


@pytest.mark.parametrize("setup", [TINY, TINY._replace(workers=2)], ids=["alone", "on a group"])
def test_the_diameter_goes_on_from_a_checkpoint(setup, tmp_path):
    def job():
        return graph_of(*[(it, it + 1) for it in range(40)]).effective_diameter()

    stopped(job, 5, setup, tmp_path)
    assert list(tmp_path.iterdir())
    with under(setup, checkpoints=tmp_path):
        found = job()
    assert found == pytest.approx(job())


@examples(15)
@given(samples(), setups)
def test_walks_follow_edges_and_repeat_in_any_setup(sample, setup):
    for weighted in False, True:
        arcs = {(source, target) for source, target, weight in sample.arcs() if weight or not weighted}
        with under(setup), copies_allowed():
            found = sample.graph().random_walks(4, walks=2, seed=7, weighted=weighted).to_arrow()
        with copies_allowed():
            assert found == sample.graph().random_walks(4, walks=2, seed=7, weighted=weighted).to_arrow()
        walks = {}
        for row in found.to_pylist():
            visits = walks.setdefault(row["walk"], [])
            assert row["step"] == len(visits)
            visits.append(row["id"])
        assert [it[0] for it in walks.values()] == sorted(2 * sample.vertices)
        for visits in walks.values():
            assert arcs.issuperset(nx.utils.pairwise(visits))
            assert len(visits) == 5 or visits[-1] not in {source for source, _ in arcs}


@pytest.mark.parametrize(("weighted", "shares"), [(False, [0.25, 0.25, 0.5]), (True, [0.1, 0, 0.9])])
def test_steps_are_taken_in_proportion(weighted, shares):
    graph = graph_of((0, 1, 1.0), (0, 2, 0.0), (0, 3, 4.0), (0, 3, 5.0))
    visits = [
        column(graph.random_walks(1, walks=20_000, start=0, seed=it, weighted=weighted), "id")
        for it in (0, 1)
    ]
    assert np.bincount(visits[0])[1:] / 20_000 == pytest.approx(shares, abs=0.012)
    assert not np.array_equal(*visits)


@pytest.mark.parametrize(
    "setup",
    [SMALL, SMALL._replace(budget=2000), Setup(1, SMALL.sizes, workers=3)],
    ids=["memory", "disk", "group"],
)
def test_factors_predict_ratings_that_they_were_not_given(setup):
    """Raters and items share ids."""
    random = np.random.default_rng(0)
    ratings = random.normal(size=(60, 3)) @ random.normal(size=(3, 40))
    raters, items = np.nonzero(is_given := random.random(ratings.shape) < 0.5)
    with under(setup):
        graph = shoal.Graph({"source": raters, "target": items, "weight": ratings[is_given]})
        result = graph.factorize(3, iterations=30, penalty=1e-4)
        found = result.to_arrow().to_pydict()
    assert found["target_factors"][40:] == [None] * 20
    ours, theirs = np.array(found["source_factors"]), np.array(found["target_factors"][:40])
    errors = ours @ theirs.T - ratings
    assert np.abs(errors[~is_given]).max() < 0.02
    assert result.aggregates["rmse"] == pytest.approx(np.sqrt(np.mean(errors[is_given] ** 2)))
    given = ours[is_given[:, 0]]
    best = np.linalg.solve(
        given.T @ given + 1e-4 * len(given) * np.eye(3), given.T @ ratings[is_given[:, 0], 0]
    )
    assert theirs[0] == pytest.approx(best)


@pytest.mark.parametrize("scale", [1e7, 1e12])
def test_factors_fit_ratings_that_dwarf_the_penalty(scale):
    """Most items have fewer ratings than a vector has parts, so only the penalty settles theirs."""
    random = np.random.default_rng(0)
    raters, items = np.nonzero(random.random((30, 40)) < 0.1)
    graph = shoal.Graph(
        {"source": raters, "target": items, "weight": scale * random.uniform(1, 5, len(items))}
    )
    assert graph.factorize().aggregates["rmse"] < 1e-3 * scale
    hub = shoal.Graph({"source": range(100_000), "target": [0] * 100_000, "weight": [3 * scale] * 100_000})
    assert hub.factorize(iterations=3).aggregates["rmse"] < 1e-3 * scale
