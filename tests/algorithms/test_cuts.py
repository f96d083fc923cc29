"""Bridges and articulation points, against NetworkX."""

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import ON_DISK, TINY, Sample, answers, copies_allowed, samples, setups, under
from hypothesis import given

import shoal


def check(sample, setup):
    peer = nx.MultiGraph([edge[:2] for edge in sample.edges])
    theirs, points = set(map(frozenset, nx.bridges(peer))), set(nx.articulation_points(peer))
    with under(setup), copies_allowed():
        graph = sample.graph()
        ours = [tuple(row.values()) for row in graph.bridges().to_arrow().to_pylist()]
        flags = answers(graph.articulation_points())
    assert ours == [edge for edge in sample.edges if frozenset(edge[:2]) in theirs]
    assert flags == {vertex: vertex in points for vertex in sample.vertices}


@examples(40)
@given(samples(), setups)
def test_small_graphs(sample, setup):
    check(sample._replace(edges=sample.edges[: len(sample.vertices) + 3]), setup)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("setup", [TINY, ON_DISK._replace(budget=2000), TINY._replace(workers=3)])
@pytest.mark.filterwarnings("ignore::shoal.ShoalWarning")
def test_a_sparse_graph_with_loops_and_parallel_edges(setup, directed):
    pairs = np.random.default_rng(1).integers(0, 300, (330, 2)).tolist()
    pairs += [pair[::-1] for pair in pairs[:30]] + [[vertex, vertex] for vertex in range(30)]
    check(Sample(list(range(300)), [(*pair, 0.5) for pair in pairs], directed), setup)


@pytest.mark.parametrize("edges", [6_000, 14_000])
def test_more_vertices_than_one_window_of_leaves(edges):
    pairs = np.random.default_rng(edges).integers(0, 9_000, (edges, 2)).tolist()
    check(Sample(list(range(9_000)), [(*pair, 0.5) for pair in pairs], False), ON_DISK._replace(budget=10**7))


def test_a_chain_of_a_million_vertices():
    ids = np.arange(1_000_000)
    chain = shoal.Graph(pa.table({"source": ids[:-1], "target": ids[1:]}))
    assert chain.bridges().count() == len(ids) - 1
    assert chain.articulation_points().filter("NOT is_articulation").to_arrow()["id"].to_pylist() == [
        0,
        ids[-1],
    ]
    ring = shoal.Graph(pa.table({"source": ids, "target": np.roll(ids, 1)}))
    assert ring.bridges().count() == ring.articulation_points().filter("is_articulation").count() == 0


@pytest.mark.filterwarnings("ignore:Note. conversions")
def test_the_backend():
    peer = nx.MultiGraph(np.random.default_rng(2).integers(0, 60, (70, 2)).tolist())
    assert list(nx.bridges(peer, backend="shoal")) == list(nx.bridges(peer))
    assert sorted(nx.articulation_points(peer, backend="shoal")) == sorted(nx.articulation_points(peer))
    assert not nx.has_bridges(nx.Graph(), backend="shoal")
    assert list(nx.articulation_points(nx.Graph(), backend="shoal")) == []
