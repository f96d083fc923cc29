"""Leiden's batches, its quality on graphs with known communities, and how its work grows."""

from functools import cache, partial
from itertools import combinations
from random import seed
from unittest.mock import patch

import igraph
import networkx as nx
import numpy as np
import pytest
from effort import examples
from graphs import ON_DISK, SMALL, Setup, answers, copies_allowed, samples, setups, under
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import shoal
from shoal.algorithms.community import moves
from shoal.graph.tuning import Tuning


def labels_of(sources, targets, weights=None, **options):
    edges = {"source": sources, "target": targets} | ({} if weights is None else {"weight": weights})
    with copies_allowed():
        result = shoal.Graph(edges, directed=False).communities(**options)
    return result.to_arrow()["community"].to_numpy(), result.aggregates["modularity"]


def smallest_connected(sources, targets, count):
    matrix = coo_array((np.ones(len(sources)), (sources, targets)), (count, count))
    _, firsts, parts = np.unique(
        connected_components(matrix, directed=False)[1], return_index=True, return_inverse=True
    )
    return firsts[parts]


def modularity_of(sources, targets, weights, labels):
    strengths = np.bincount(labels[np.r_[sources, targets]], np.r_[weights, weights]) / (2 * weights.sum())
    return weights[labels[sources] == labels[targets]].sum() / weights.sum() - np.square(strengths).sum()


def check_leidens_guarantees(peer, parts, resolution):
    """The paper's gamma-separation, and for small communities its gamma-connectivity."""
    total = 2 * peer.size("weight")

    def gain(one, other):
        link = sum(weight for _, end, weight in peer.edges(one, "weight") if end in other)
        shares = [nx.volume(peer, it, "weight") / total for it in (one, other)]
        return link / total - resolution * shares[0] * shares[1]

    @cache
    def is_well_connected(part):
        halves = (frozenset(it) for size in range(1, len(part) // 2 + 1) for it in combinations(part, size))
        return len(part) == 1 or any(
            gain(it, part - it) > 0 and is_well_connected(it) and is_well_connected(part - it)
            for it in halves
        )

    assert all(gain(*pair) < 1e-9 for pair in combinations(parts, 2))
    assert all(is_well_connected(frozenset(part)) for part in parts if len(part) < 9)


@examples(30)
@given(samples(), setups, st.sampled_from([0, 1, 2.5]), st.integers(1, 3), st.sampled_from([1, 3]))
def test_moves_in_batches_leave_connected_communities_in_any_setup(
    sample, setup, resolution, iterations, task
):
    def find():
        return sample.graph().communities(resolution=resolution, iterations=iterations)

    with (
        patch.multiple(moves, TASK=task, _LEAST_BATCHES=2, LARGE=0, _BATCHES_A_CALL=2),
        copies_allowed(),
    ):
        with under(setup):
            result = find()
            found = answers(result)
        assert found == answers(find())
    peer = nx.MultiGraph()
    peer.add_nodes_from(sample.vertices)
    peer.add_weighted_edges_from(sample.edges)
    parts = nx.utils.groups(found)
    assert all(label == min(part) and nx.is_connected(peer.subgraph(part)) for label, part in parts.items())
    if peer.size("weight"):
        modularity = nx.community.modularity(peer, parts.values(), resolution=resolution)
        assert result.aggregates["modularity"] == pytest.approx(modularity)
        check_leidens_guarantees(peer, parts.values(), resolution)


def test_a_planted_partition_is_found_alike_by_any_threads_and_workers():
    random, count, size = np.random.default_rng(0), 20_000, 400
    sources = np.repeat(np.arange(count), 12)
    near, far = sources // size * size + random.integers(0, size, len(sources)), random.permutation(sources)
    ids = random.permutation(count)
    sources, targets = ids[sources], ids[np.where(random.random(len(sources)) < 0.6, near, far)]
    weights = random.uniform(0.5, 1.5, len(sources))
    with under(Setup(1, Tuning())):
        labels, modularity = labels_of(sources, targets, weights)
    assert modularity == pytest.approx(modularity_of(sources, targets, weights, labels))
    assert modularity > 0.995 * modularity_of(sources, targets, weights, np.argsort(ids) // size)
    inside = labels[sources] == labels[targets]
    assert np.array_equal(labels, smallest_connected(sources[inside], targets[inside], count))
    for setup in Setup(7, Tuning()), ON_DISK, SMALL._replace(workers=2):
        with under(setup):
            assert np.array_equal(labels_of(sources, targets, weights)[0], labels)
    assert not np.array_equal(labels_of(sources, far, seed=1)[0], labels_of(sources, far, seed=2)[0])


def random_edges(count, degree):
    sources = np.repeat(np.arange(count), degree)
    return sources, np.random.default_rng(0).integers(0, count, len(sources)), np.ones(len(sources))


def chain_with_hub(count, spokes=lambda i: 2.0 * i):
    chain = np.arange(1, count)
    return np.r_[0 * chain, chain], np.r_[chain, chain + 1], np.r_[spokes(chain), np.ones(len(chain))]


@pytest.mark.parametrize(
    ("edges", "share"),
    [(partial(random_edges, 30_000, 5), 0.965), (partial(chain_with_hub, 3000), 0.9)],
    ids=["small dense levels need many sweeps", "each move allows only one more"],
)
def test_the_modularity_is_near_igraphs_where_moves_are_slow_to_settle(edges, share):
    sources, targets, weights = edges()
    seed(0)
    peer = igraph.Graph(np.c_[sources, targets].tolist())
    theirs = peer.community_leiden("modularity", weights, n_iterations=2).membership
    ours = [labels_of(sources, targets, weights, seed=number)[0] for number in range(3)]
    measure = partial(modularity_of, sources, targets, weights)
    assert np.mean([measure(labels) for labels in ours]) > share * measure(np.array(theirs))


def test_many_tiny_clusters_are_each_a_community():
    random = np.random.default_rng(0)
    clusters = np.repeat(np.arange(50_000), 1 + random.geometric(0.4, 50_000))
    ids, (joined,) = random.permutation(len(clusters)), np.nonzero(clusters[:-1] == clusters[1:])
    sources, targets = ids[joined], ids[joined + 1]
    assert np.array_equal(labels_of(sources, targets)[0], smallest_connected(sources, targets, len(ids)))


@pytest.mark.parametrize(
    "spokes", [lambda i: 2.0 * i, np.ones_like, lambda i: 1 / i], ids=["rise", "1", "fall"]
)
def test_the_work_on_a_chain_with_a_hub_is_linear(spokes, monkeypatch):
    """Every move along the chain wakes the hub, whose row is a quarter of all."""
    run, work = moves.Sweeps._run, []

    def counting(self, sweep):
        rows = sweep.level.rows
        work.append(len(rows.ends) + (rows.ends - rows.starts[:-1])[sweep.is_due].sum())
        run(self, sweep)

    monkeypatch.setattr(moves.Sweeps, "_run", counting)
    labels_of(*chain_with_hub(count := 250_000, spokes))
    assert 5 * count < sum(work) < 100 * count
