"""Components of three kinds, cores, forests, paths and communities, against NetworkX and igraph."""

import math
import random
import warnings
from collections import Counter
from decimal import Decimal
from statistics import median

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import (
    ON_DISK,
    PUBLIC_GRAPHS,
    SMALL,
    answers,
    as_igraph,
    as_networkx,
    copies_allowed,
    graph_of,
    samples,
    setups,
    under,
)
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.algorithms.components import strong
from shoal.algorithms.generate import rmat


def labelled(parts):
    return {vertex: min(part) for part in parts for vertex in part}


def parts_of(labels):
    parts = {}
    for vertex, label in labels.items():
        parts.setdefault(label, set()).add(vertex)
    return list(parts.values())


def undirected(sample, least=-math.inf):
    peer = nx.MultiGraph()
    peer.add_nodes_from(sample.vertices)
    peer.add_weighted_edges_from(edge for edge in sample.edges if edge[2] >= least)
    return peer


def kruskal(edges):
    trees, by_weight = nx.utils.UnionFind(), sorted(range(len(edges)), key=lambda it: edges[it][2])
    chosen = []
    for position in by_weight:
        source, target, _ = edges[position]
        if trees[source] != trees[target]:
            trees.union(source, target)
            chosen.append(position)
    return [edges[position] for position in sorted(chosen)]


def rows(table):
    return [tuple(row.values()) for row in table.to_arrow().to_pylist()]


@pytest.mark.filterwarnings("ignore:no edge between two vertices")
@examples(30)
@given(samples(), setups)
def test_any_graph_and_setup_agree_with_networkx(sample, setup):
    sample = sample._replace(edges=[(source, target, weight - 2) for source, target, weight in sample.edges])
    simple = nx.Graph(undirected(sample))
    simple.remove_edges_from(list(nx.selfloop_edges(simple)))
    at = [labelled(nx.connected_components(undirected(sample, least))) for least in (1, 2.5, -0.125)]
    with under(setup):
        graph = sample.graph()
        strong = nx.strongly_connected_components(as_networkx(sample))
        assert answers(graph.strong_components()) == labelled(strong)
        assert answers(graph.core_numbers()) == nx.core_number(simple)
        assert rows(graph.minimum_spanning_forest().edges) == kruskal(sample.edges)
        found = graph.components(thresholds=[1, 2.5, -0.125])
        assert found.columns == ["id", "component_1", "component_2_5", "component_minus_0_125"]
        assert answers(found) == {vertex: tuple(it[vertex] for it in at) for vertex in sample.vertices}


@examples(30)
@given(samples(), setups, st.sampled_from(["out", "in", "both"]), st.sampled_from([8, 0.3]))
def test_predecessors_lead_back_to_a_start_along_a_shortest_path(sample, setup, direction, unit):
    """The coarser unit makes most weights 0."""
    sample = sample._replace(edges=[(*ends, float(int(weight * unit))) for *ends, weight in sample.edges])
    peer, starts = as_networkx(sample), sample.vertices[::7]
    peer = {"out": peer, "in": peer.reverse(), "both": undirected(sample)}[direction]
    with under(setup):
        graph = sample.graph()
        for search, weight in (graph.bfs, "none"), (graph.shortest_paths, "weight"):
            found = answers(search(starts, direction=direction, predecessor=True))
            lengths = nx.multi_source_dijkstra_path_length(peer, starts, weight=weight)
            assert {it: length for it, (length, _) in found.items() if length is not None} == lengths
            assert {it for it, (_, before) in found.items() if before is not None} == lengths.keys() - {
                *starts
            }
            for vertex, length in lengths.items():
                route = [vertex]
                while (before := found[route[0]][1]) is not None and len(route) <= len(found):
                    route.insert(0, before)
                steps = (peer[one][other].values() for one, other in nx.utils.pairwise(route))
                assert route[0] in starts
                assert sum(min(edge.get(weight, 1) for edge in edges) for edges in steps) == length


def test_the_smallest_of_equal_predecessors_and_many_starts():
    graph = graph_of("sc", "sb", "ct", "bt")
    assert answers(graph.bfs("s", predecessor=True))["t"] == (2, "b")
    assert answers(graph.bfs(("b", "c"))) == {"b": 0, "c": 0, "s": None, "t": 1}
    chain = shoal.Graph({"source": np.arange(20_000), "target": np.arange(1, 20_001)})
    assert answers(chain.bfs(range(0, 20_000, 4))) == {it: it % 4 for it in range(20_000)} | {20_000: 4}
    with pytest.raises(shoal.InputError, match="start is -4, which is not a vertex"):
        chain.bfs(range(-4, 20_000, 4))


@examples(20)
@given(samples(), setups, st.sampled_from([0, 1, 2.5]))
def test_communities_are_connected_and_repeat_in_any_setup(sample, setup, resolution):
    peer = undirected(sample)
    with under(setup), copies_allowed():
        result = sample.graph().communities(resolution=resolution, seed=3)
        found = answers(result)
    with copies_allowed():
        assert found == answers(sample.graph().communities(resolution=resolution, seed=3))
    parts = parts_of(found)
    assert found == labelled(parts)
    assert all(nx.is_connected(peer.subgraph(part)) for part in parts)
    if peer.size("weight"):
        modularity = nx.community.modularity(peer, parts, resolution=resolution)
        assert result.aggregates["modularity"] == pytest.approx(modularity)
        alone = nx.community.modularity(peer, [{it} for it in peer], resolution=resolution)
        assert modularity >= alone - 1e-12


@pytest.mark.parametrize("name", PUBLIC_GRAPHS)
def test_public_graphs_agree_with_igraph(shared_data, name):
    graph = shoal.read_graph(shared_data / "graphs" / name)
    peer, ids = as_igraph(graph)
    strong = ([ids[it] for it in part] for part in peer.connected_components("strong"))
    assert answers(graph.strong_components()) == labelled(strong)
    peer = peer.as_undirected("each")
    forest = graph.minimum_spanning_forest()
    lightest = peer.es[peer.spanning_tree("weight", return_tree=False)]["weight"]
    assert sorted(as_igraph(forest)[0].es["weight"]) == sorted(lightest)
    assert answers(forest.components()) == answers(graph.components())
    assert list(answers(graph.core_numbers()).values()) == peer.copy().simplify().coreness()
    if name == "wiki-Vote.txt":
        assert max(Counter(answers(graph.strong_components()).values()).values()) == 1300
    if min(peer.es["weight"]) >= 0:
        random.seed(0)
        theirs = [peer.community_leiden("modularity", "weight").membership for _ in range(5)]
        ours = [list(answers(graph.communities(seed=seed)).values()) for seed in range(5)]
        ours = [np.unique(labels, return_inverse=True)[1].tolist() for labels in ours]
        quality = [median(peer.modularity(labels, "weight") for labels in side) for side in (ours, theirs)]
        assert quality[0] >= 0.99 * quality[1]


@pytest.mark.parametrize("setup", [SMALL, ON_DISK], ids=["in memory", "on disk"])
def test_threads_that_race_agree_with_igraph(setup):
    with under(setup):
        graph = shoal.Graph(rmat(12, edge_factor=4, weighted=True))
        peer, ids = as_igraph(graph)
        strong = ([ids[it] for it in part] for part in peer.connected_components("strong"))
        assert answers(graph.strong_components()) == labelled(strong)
        assert list(answers(graph.core_numbers()).values()) == peer.as_undirected().simplify().coreness()
        assert rows(graph.minimum_spanning_forest().edges) == kruskal(rows(graph.edges))


def test_searches_for_the_giant_may_be_cut_short(monkeypatch):
    monkeypatch.setattr(strong, "_MOST_SUPERSTEPS", 3)
    edges = [(it, it + 1) for it in range(30)] + [(it + 1, it) for it in range(3, 20)] + [(30, 25)]
    with under(SMALL._replace(workers=2, sizes=SMALL.sizes._replace(small_graph_edges=0))):
        found = answers(graph_of(*edges).strong_components())
    assert found == labelled(nx.strongly_connected_components(nx.DiGraph(edges)))


def test_a_chain_of_a_million():
    """A recursive search would crash, and a quadratic one would not end."""
    count = 1_000_000
    ids = np.random.default_rng(0).permutation(count)
    edges = {"source": ids[:-1], "target": ids[1:], "weight": np.arange(1.0, count)}
    chain, ring = shoal.Graph(edges), shoal.Graph({"source": ids, "target": np.roll(ids, 1)})

    def last(result):
        return result.to_arrow().columns[-1].to_numpy()

    assert np.array_equal(last(chain.strong_components()), np.arange(count))
    assert not last(ring.strong_components()).any()
    assert (set(last(chain.core_numbers())), set(last(ring.core_numbers()))) == ({1}, {2})
    assert chain.minimum_spanning_forest().edge_count == count - 1
    assert len(np.unique(last(chain.components(thresholds=1000)))) == 1000
    assert np.array_equal(last(chain.shortest_paths(ids[0], predecessor=True))[ids[1:]], ids[:-1])
    assert ring.communities(iterations=1).aggregates["modularity"] > 0.99
    assert last(ring.betweenness(samples=1)).max() == count * (count - 2)
    assert np.array_equal(last(chain.random_walks(count, start=ids[0])), ids)
    assert last(chain.hits()).sum() == pytest.approx(1)


@pytest.mark.parametrize("stored", [pa.float32(), pa.float64(), pa.decimal128(5, 2), pa.decimal128(30, 20)])
def test_a_score_that_equals_the_threshold_meets_it_in_any_type(stored):
    scores = [Decimal(it) / 100 for it in range(1, 100)]
    weights = pa.array(scores if pa.types.is_decimal(stored) else map(float, scores), stored)
    graph = shoal.Graph({"source": [0] * 99, "target": range(1, 100), "weight": weights})
    found = graph.components(thresholds=[it / 100 for it in range(1, 100)]).to_arrow()
    assert [column.to_pylist().count(0) for column in found.columns[1:]] == list(range(100, 1, -1))
    assert graph.components(thresholds=0.5 + 1e-12).to_arrow().column(1).to_pylist().count(0) == 50


@pytest.mark.parametrize("vertices", [[], [5, 3]])
def test_graphs_without_edges(vertices):
    edges = shoal.table({"source": [1], "target": [2], "weight": [1.0]}).filter("source > 1")
    graph = shoal.Graph(edges, vertices=pa.table({"id": pa.array(vertices, pa.int64())}))
    for result in graph.strong_components(), graph.communities(), graph.components(thresholds=1):
        assert answers(result) == {it: it for it in vertices}
    for result in (
        graph.core_numbers(),
        graph.betweenness(),
        graph.harmonic_centrality(),
        graph.harmonic_centrality(exact=True),
    ):
        assert answers(result) == dict.fromkeys(vertices, 0)
    assert answers(graph.hits()) == dict.fromkeys(vertices, (0.5, 0.5))
    assert answers(graph.factorize()) == dict.fromkeys(vertices, (None, None))
    assert rows(graph.random_walks(3)) == [(walk, 0, it) for walk, it in enumerate(sorted(vertices))]
    assert graph.effective_diameter() == graph.effective_diameter(exact=True) == 0
    assert graph.minimum_spanning_forest().vertex_count == len(vertices)


def test_a_cluster_says_what_it_cannot_share_out():
    with under(SMALL._replace(workers=2)), warnings.catch_warnings(record=True, action="always") as heard:
        graph = graph_of((1, 2), (2, 3))
        graph.communities(), graph.strong_components(), graph.hits(), graph.harmonic_centrality()
    assert [str(it.message)[:38] for it in heard] == ["communities cannot share out the edges"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda graph: graph.bfs([]), "start is empty"),
        (lambda graph: graph.bfs([1, 9]), "start is 9"),
        (lambda graph: graph.bfs(1, direction="up"), "out, in or both"),
        (lambda graph: graph.components(thresholds=[]), "from 1 to 255 thresholds"),
        (lambda graph: graph.components(thresholds="0.9"), "finite numbers"),
        (lambda graph: graph_of((1, 2)).components(thresholds=1), "thresholds need weights"),
        (lambda graph: graph.communities(resolution=-1), "resolution"),
        (lambda graph: graph.communities(), "row 2: the edge 2 -> 3 has the weight -1"),
        (lambda graph: graph_of((1, 2, math.nan)).minimum_spanning_forest(), "has the weight nan"),
        (
            lambda graph: graph_of((1, 2, 0.0)).betweenness(weighted=True),
            "edge to vertex 2 has a weight that is 0",
        ),
        (lambda graph: graph_of((1, 2, 1e-320)).hits(weighted=True), "out of range for HITS"),
        (lambda graph: graph_of((1, 2, 1e-310)).communities(), "out of range for communities"),
        (lambda graph: graph.betweenness(samples=0), "samples"),
        (lambda graph: graph.harmonic_centrality(registers=4), "registers"),
        (lambda graph: graph.effective_diameter(0), "fraction"),
        (lambda graph: graph.hits(tolerance=0), "tolerance"),
        (lambda graph: graph.random_walks(2**30, walks=2**30), "over the limit"),
        (lambda graph: graph.random_walks(3, seed=-1), "seed"),
        (lambda graph: graph.factorize(penalty=0), "penalty"),
        (lambda graph: graph_of((1, 2), directed=False).factorize(), "needs a directed graph"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(shoal.InputError, match=message):
        call(graph_of((1, 2, 1.0), (2, 3, -1.0)))
