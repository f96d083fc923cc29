"""The constant Potts model, and communities that are split again, against NetworkX and igraph."""

import random
import warnings
from collections import defaultdict
from contextlib import contextmanager
from unittest.mock import patch

import igraph
import networkx as nx
import numpy as np
import pytest
from effort import examples
from graphs import ON_DISK, SMALL, Setup, answers, copies_allowed, samples, setups, under
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.algorithms.community import hierarchy, leiden
from shoal.graph.tuning import Tuning

objectives = st.sampled_from(
    [("modularity", 0), ("modularity", 1), ("modularity", 2.5), ("cpm", 0), ("cpm", 0.3)]
)


@contextmanager
def advice_allowed():
    with copies_allowed(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "max_size is|every vertex is a community")
        yield


def levels_of(result):
    rows = result.to_arrow().to_pylist()
    assert all(row["community"] == row["levels"][-1] for row in rows)
    return {row["id"]: row["levels"] for row in rows}


def tree_of(levels):
    """Each community's members, and its children. Those of None are the communities of level 0."""
    members, children = defaultdict(set), defaultdict(set)
    for vertex, path in levels.items():
        for parent, community in zip([None, *path], path, strict=False):
            members[community].add(vertex)
            children[parent].add(community)
    return dict(members), dict(children)


def cpm_of(peer, parts, resolution):
    return sum(peer.subgraph(it).size("weight") - resolution * len(it) * (len(it) - 1) / 2 for it in parts)


def clustered(count):
    peer = nx.powerlaw_cluster_graph(count, 3, 0.5, seed=1)
    nx.set_edge_attributes(peer, {(a, b): 1 + a * b % 5 for a, b in peer.edges}, "weight")
    return peer


def graph_of(peer, unit=1):
    return shoal.Graph([(a, b, unit * weight) for a, b, weight in peer.edges(data="weight", default=1)])


@examples(40)
@given(samples(), setups, objectives, st.integers(1, 4))
def test_the_levels_are_a_tree_of_connected_communities_in_any_setup(sample, setup, objective, max_size):
    options = dict(zip(("objective", "resolution"), objective, strict=True))
    with advice_allowed():
        with under(setup):
            result = sample.graph().communities(max_size=max_size, **options)
            levels = levels_of(result)
        assert levels == levels_of(sample.graph().communities(max_size=max_size, **options))
        top = nx.utils.groups(answers(sample.graph().communities(**options)))
    peer = nx.MultiGraph()
    peer.add_nodes_from(sample.vertices)
    peer.add_weighted_edges_from(sample.edges)
    members, children = tree_of(levels)
    assert sorted(members) == list(range(len(members)))
    assert [members[it] for it in sorted(children.pop(None, []))] == [top[it] for it in sorted(top)]
    assert all(nx.is_connected(peer.subgraph(it)) for it in members.values())
    for parent, parts in children.items():
        assert len(members[parent]) > max_size and len(parts) > 1
        assert sorted(it for part in parts for it in members[part]) == sorted(members[parent])
    finest = [it for community, it in members.items() if community not in children]
    assert result.aggregates["oversized"] == sum(len(it) > max_size for it in finest)
    is_cpm, resolution = objective[0] == "cpm", objective[1]
    if is_cpm:
        assert result.aggregates["cpm"] == pytest.approx(cpm_of(peer, finest, resolution), abs=1e-9)
    if peer.size("weight"):
        modularity = nx.community.modularity(peer, finest, resolution=1 if is_cpm else resolution)
        assert result.aggregates["modularity"] == pytest.approx(modularity, abs=1e-9)


@pytest.mark.parametrize("iterations", [1, 2, 3])
@pytest.mark.parametrize("objective", ["modularity", "cpm"])
def test_one_call_gives_the_same_communities_as_the_loop_over_levels(objective, iterations):
    graph, options = graph_of(clustered(2000)), {"objective": objective, "iterations": iterations}
    with advice_allowed():
        expected = levels_of(graph.communities(resolution=0.1, max_size=30, **options))
        with (
            patch.object(leiden, "_MOST_SERIAL_ITERATIONS", 0),
            patch.object(hierarchy, "_MOST_SERIAL_WORK", 0),
        ):
            assert levels_of(graph.communities(resolution=0.1, max_size=30, **options)) == expected


def test_each_split_is_as_good_as_igraphs_of_that_community_and_alike_on_any_threads():
    peer = clustered(3000)
    with advice_allowed():
        with under(Setup(1, Tuning())):
            levels = levels_of(graph_of(peer).communities(max_size=10))
        for setup in Setup(7, Tuning()), ON_DISK, SMALL._replace(workers=2):
            with under(setup):
                assert levels_of(graph_of(peer).communities(max_size=10)) == levels
    (members, children), ours, theirs = tree_of(levels), 0, 0
    random.seed(0)
    for community, vertices in members.items():
        if len(vertices) > 10:
            inner = igraph.Graph.from_networkx(peer.subgraph(vertices))
            theirs += inner.community_leiden("modularity", "weight").modularity
            parts = [members[it] for it in children.get(community, [community])]
            ours += nx.community.modularity(peer.subgraph(vertices), parts)
    assert ours > 0.99 * theirs > 0


@pytest.mark.parametrize("resolution", [0.01, 0.2, 2])
def test_cpm_is_as_high_as_igraphs_in_any_unit_of_weight(resolution):
    peer = clustered(3000)
    random.seed(0)
    theirs = igraph.Graph.from_networkx(peer).community_leiden("CPM", "weight", resolution)
    result = graph_of(peer).communities(objective="cpm", resolution=resolution)
    assert result.aggregates["cpm"] > 0.985 * cpm_of(peer, theirs, resolution)
    tiny = graph_of(peer, 2.0**-60).communities(objective="cpm", resolution=resolution * 2.0**-60)
    assert answers(tiny) == answers(result)


@pytest.mark.parametrize(
    ("peer", "objective"),
    [
        (nx.complete_graph(12), "modularity"),
        (nx.star_graph(11), "modularity"),
        (nx.complete_graph(12), "cpm"),
    ],
)
def test_a_community_that_no_split_improves_stays_whole_with_a_warning(peer, objective):
    options = {"objective": objective, "resolution": 0.5 if objective == "cpm" else 1}
    with pytest.warns(shoal.ShoalWarning, match="max_size is 11, but 1 of .* up to 12 vertices"):
        result = graph_of(peer).communities(max_size=11, **options)
    assert list(levels_of(result).values()) == [[0]] * 12
    assert graph_of(peer).communities(max_size=12, **options).aggregates["oversized"] == 0


def test_a_star_that_loses_a_few_leaves_at_each_level_is_not_peeled_to_the_end():
    with pytest.warns(shoal.ShoalWarning, match="splitting ends after 64 levels"):
        result = graph_of(nx.star_graph(2000)).communities(max_size=10, resolution=1.001)
    assert max(map(len, levels_of(result).values())) == 64
    assert result.aggregates["oversized"] == 1


def test_cpm_warns_if_its_resolution_leaves_every_vertex_alone():
    with pytest.warns(shoal.ShoalWarning, match="every vertex is a community by itself"):
        assert answers(shoal.Graph([(1, 2), (2, 3)]).communities(objective="cpm")) == {1: 1, 2: 2, 3: 3}


def test_a_long_chain_is_split_into_short_runs():
    ids = np.arange(200_000)
    found = shoal.Graph({"source": ids, "target": ids + 1}).communities(max_size=10).to_arrow()
    labels = found["community"].to_numpy()
    assert np.bincount(labels).max() <= 10
    assert np.count_nonzero(np.diff(labels)) + 1 == len(np.unique(labels))


@pytest.mark.parametrize(
    "options", [{"max_size": 0}, {"max_size": 2.5}, {"max_size": True}, {"objective": "x"}]
)
def test_wrong_arguments_are_named(options):
    with pytest.raises(shoal.InputError, match=f"{next(iter(options))} must be"):
        shoal.Graph([(1, 2)]).communities(**options)
