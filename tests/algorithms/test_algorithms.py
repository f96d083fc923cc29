"""The built-in algorithms against NetworkX and plain references, and on awkward shapes and weights."""

import math

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse.csgraph
from effort import examples
from graphs import (
    ON_DISK,
    SMALL,
    answers,
    as_networkx,
    graph_of,
    plain_clustering,
    plain_label_propagation,
    samples,
    setups,
    under,
)
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.algorithms.generate import grid, rmat
from shoal.graph.tuning import Tuning


@examples(50)
@given(samples(), setups)
def test_any_graph_and_setup_agree_with_references(sample, setup):
    peer = as_networkx(sample)
    start, unreached = sample.vertices[0], dict.fromkeys(sample.vertices)
    with under(setup):
        graph = sample.graph()
        components = answers(graph.components())
        assert list(components) == sorted(sample.vertices)
        assert components == {it: min(part) for part in nx.weakly_connected_components(peer) for it in part}
        hops = unreached | nx.single_source_shortest_path_length(peer, start)
        assert answers(graph.bfs(start)) == hops
        distances = unreached | nx.single_source_dijkstra_path_length(peer, start)
        assert answers(graph.shortest_paths(start)) == distances
        assert answers(graph.triangles()) == nx.triangles(nx.Graph(peer))
        assert answers(graph.clustering()) == pytest.approx(plain_clustering(sample))
        assert answers(graph.label_propagation(3)) == plain_label_propagation(sample, 3)
        assert answers(graph.bfs(start)) == hops  # now with in-edges to look back along


@examples(15)
@given(samples(), setups)
def test_pagerank_agrees_with_networkx(sample, setup):
    peer = as_networkx(sample)
    homes = {sample.vertices[-1]: 1.0, sample.vertices[0]: 3.0}
    with under(setup):
        graph = sample.graph()
        for weighted, personalize in ((False, None), (True, homes)):
            ours = graph.pagerank(0.5, tolerance=1e-9, weighted=weighted, personalize=personalize)
            theirs = nx.pagerank(peer, 0.5, personalize, tol=1e-13, weight="weight" if weighted else None)
            assert answers(ours) == pytest.approx(theirs, abs=1e-8)


@pytest.mark.parametrize("edges", [rmat(13, weighted=True), grid(90, 70)], ids=["skewed", "grid"])
@pytest.mark.parametrize("setup", [SMALL, ON_DISK], ids=["in memory", "on disk"])
def test_threads_that_race_agree_with_scipy(edges, setup):
    columns = [column.to_numpy() for column in edges.to_arrow().columns]
    ids, ends = np.unique(columns[:2], return_inverse=True)
    order = np.argsort(columns[2])
    _, lightest = np.unique(ends[:, order], axis=1, return_index=True)
    kept = order[lightest]
    matrix = scipy.sparse.csr_array((columns[2][kept], tuple(ends[:, kept])), (len(ids), len(ids)))
    start = np.bincount(ends[0]).argmax()
    with under(setup):
        graph = shoal.Graph(edges)
        for method, unweighted in ((graph.shortest_paths, False), (graph.bfs, True)):
            found = method(ids[start]).to_arrow().column(1).cast(pa.float64()).fill_null(math.inf)
            assert np.array_equal(
                found, scipy.sparse.csgraph.dijkstra(matrix, indices=start, unweighted=unweighted)
            )
        _, labels = scipy.sparse.csgraph.connected_components(matrix, directed=False)
        first = np.unique(labels, return_index=True)[1]
        assert np.array_equal(graph.components().to_arrow()["component"], ids[first[labels]])


def test_listed_vertices_without_edges_share_rank():
    graph = graph_of((1, 2), (2, 1), vertices={"id": [0, 1, 2, 3]})
    assert list(answers(graph.pagerank()).values()) == pytest.approx(
        [0.065217, 0.434783, 0.434783, 0.065217], abs=1e-6
    )


def test_plain_and_personalised_pagerank():
    graph = graph_of("ab", "ac", "bc", "da")
    assert list(answers(graph.pagerank()).values()) == pytest.approx(
        [0.232974, 0.224945, 0.416149, 0.125932], abs=1e-6
    )
    for personalize in ("a", ["a"], {"a": 2}):
        ranks = answers(graph.pagerank(personalize=personalize))
        assert list(ranks.values()) == pytest.approx([0.452233, 0.192199, 0.355568, 0], abs=1e-6)


def test_personalize_names_vertices_as_start_does():
    graph = shoal.Graph(nx.DiGraph([((1, "a"), (2, "b")), ((2, "b"), (3, "c"))]))
    for personalize in ((2, "b"), [(2, "b")], {(2, "b"): 3}):
        assert graph.pagerank(0, personalize=personalize).to_arrow()["rank"].to_pylist() == [0, 1, 0]
    for personalize in ((1, 3), pa.array([3, 1, 3])):
        assert answers(graph_of((1, 2), (2, 3)).pagerank(0, personalize=personalize)) == {
            1: 0.5,
            2: 0,
            3: 0.5,
        }


@pytest.mark.parametrize("vertices", [[], [5, 3]])
def test_graphs_without_edges(vertices, tmp_path):
    edges = shoal.table({"source": [1], "target": [2]}).filter("source > 1")
    graph = shoal.Graph(edges, vertices=pa.table({"id": pa.array(vertices, pa.int64())}))
    expected = {
        "pagerank": ("rank", [0.5, 0.5]),
        "components": ("component", [3, 5]),
        "label_propagation": ("label", [3, 5]),
        "triangles": ("triangles", [0, 0]),
        "clustering": ("clustering", [0.0, 0.0]),
    }
    for method, (column, values) in expected.items():
        getattr(graph, method)().write(tmp_path / "out.parquet")
        found = shoal.read(tmp_path / "out.parquet").to_arrow().to_pydict()
        assert found == {"id": sorted(vertices), column: pytest.approx(values[: len(vertices)])}
    if vertices:
        assert answers(graph.bfs(5)) == answers(graph.shortest_paths(5)) == {3: None, 5: 0}


def test_repeats_and_loops_make_no_more_triangles():
    graph = graph_of((4, 5), (5, 4), (4, 5), (5, 6), (6, 4), (6, 6), (6, 7), directed=False)
    assert answers(graph.triangles()) == {4: 1, 5: 1, 6: 1, 7: 0}


@pytest.mark.parametrize("setup", [SMALL, ON_DISK, SMALL._replace(workers=3)])
def test_triangles_on_a_road_map_that_is_used_again(setup):
    random, places = np.random.default_rng(0), np.arange(1600).reshape(40, 40)
    sources = np.tile(places[:-1, :-1].ravel(), 3)
    targets = sources + np.repeat([1, 40, 41], len(sources) // 3)
    edges = np.column_stack([sources, targets])[random.random(len(sources)) < 0.7].tolist()
    edges += [[800, vertex] for vertex in range(820, 1600, 41)]
    with under(setup):
        graph = graph_of(*edges)
        for _ in range(2):
            assert answers(graph.triangles()) == nx.triangles(nx.Graph(edges))
            halved = {vertex: value / 2 for vertex, value in nx.clustering(nx.Graph(edges)).items()}
            assert answers(graph.clustering()) == pytest.approx(halved)
        assert not any(answers(graph.subgraph(edges="target - source = 1").triangles()).values())


def test_the_lightest_parallel_edge_counts():
    graph = graph_of(("s", "t", 9), ("s", "t", 2), ("s", "t", 6), ("s", "m", 2), ("m", "t", 2))
    assert answers(graph.shortest_paths("s"))["t"] == 2


def test_a_scattered_path_is_one_component_and_a_capped_run_warns():
    graph = graph_of(*[(step * 7919 % 3001, (step + 1) * 7919 % 3001) for step in range(3000)])
    assert set(answers(graph.components()).values()) == {0}
    assert answers(graph.bfs(0))[3000 * 7919 % 3001] == 3000
    with pytest.warns(shoal.ShoalWarning, match="not converged"):
        capped = graph.pagerank(max_iterations=3)
    assert (capped.converged, capped.supersteps) == (False, 3)
    assert answers(capped) == answers(graph.pagerank(iterations=3))


def test_a_hub_joined_to_a_ring():
    ring = np.arange(1, 100_001)
    edges = {"source": np.r_[ring, ring * 0], "target": np.r_[np.roll(ring, 1), ring]}
    counts = answers(shoal.Graph(edges, directed=False).triangles())
    assert (counts.pop(0), set(counts.values())) == (100_000, {2})


def test_tolerance_is_not_scaled_by_millions_of_dangling_vertices():
    count, random = 2_000_000, np.random.default_rng(1)
    sources = np.repeat(np.arange(count // 10), 3)
    targets = (count * random.random(len(sources)) ** 6).astype(np.int64)
    result = shoal.Graph({"source": sources, "target": targets}, vertices={"id": np.arange(count)}).pagerank()
    ranks = result.to_arrow()["rank"].to_numpy()
    stepped = 0.85 * np.bincount(targets, ranks[sources] / 3, count)
    assert result.converged
    assert np.abs(stepped + (1 - stepped.sum()) / count - ranks).sum() < 1e-6


@pytest.mark.parametrize("weight", [-1.0, math.nan])
def test_a_bad_weight_is_named_only_where_weights_are_used(weight):
    graph = graph_of(("a", "b", 1.0), ("c", "d", weight))
    assert answers(graph.bfs("a"))["b"] == 1
    for use in (lambda: graph.shortest_paths("a"), lambda: graph.pagerank(weighted=True)):
        with pytest.raises(shoal.InputError, match="row 2: the edge 'c' -> 'd' has the weight"):
            use()


def test_zero_and_tiny_weights():
    graph = graph_of((0, 1, 0.0), (1, 0, 0.0), (1, 2, 1e-12), (0, 2, 1.0))
    assert answers(graph.shortest_paths(0)) == {0: 0, 1: 0, 2: 1e-12}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda graph: graph.bfs(9), "start is 9, which is not a vertex"),
        (lambda graph: graph.shortest_paths("1"), "start is '1', but this graph's ids are of type int64"),
        (lambda graph: graph.pagerank(damping=1.5), "damping"),
        (lambda graph: graph.pagerank(iterations=-1), "iterations"),
        (lambda graph: graph.pagerank(tolerance=math.nan), "tolerance"),
        (lambda graph: graph.pagerank(personalize=[7]), "personalize is 7"),
        (lambda graph: graph.pagerank(personalize={1: 0}), "above 0"),
        (lambda graph: graph.label_propagation(2.5), "iterations"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(shoal.InputError, match=message):
        call(graph_of((1, 2)))


def ring_with_chords(count):
    ring = np.arange(count)
    return np.append(ring, ring[::50]), np.append((ring + 1) % count, (ring[::50] + 7) % count)


@pytest.mark.parametrize("damping", [0.5, 0.85, 0.97])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", ["star", "road", "ring"])
def test_accelerated_pagerank_is_as_close_and_takes_fewer_iterations(shape, weighted, damping):
    random = np.random.default_rng(1)
    if shape == "road":
        table = grid(40, 40).to_arrow()
        is_kept = random.random(len(table)) < 0.7
        ends = [table[end].to_numpy()[is_kept] for end in ("source", "target")]
    else:
        ends = (np.zeros(300, int), np.arange(1, 301)) if shape == "star" else ring_with_chords(900)
    count, weights = 1 + max(map(max, ends)), 0.1 + random.random(len(ends[0]))
    links = np.zeros((count, count))
    np.add.at(links, tuple(ends), weights if weighted else 1)
    links += links.T
    walk = np.divide(links, links.sum(axis=0), out=np.full_like(links, 1 / count), where=links.any(axis=0))
    exact = np.linalg.solve(np.eye(count) - damping * walk, np.full(count, (1 - damping) / count))
    ranks, plain_iterations = np.full(count, 1 / count), 1
    while np.abs(ranks - (ranks := (1 - damping) / count + damping * walk @ ranks)).sum() >= 1e-6:
        plain_iterations += 1

    edges = {"source": ends[0], "target": ends[1], "weight": weights}
    graph = shoal.Graph(edges, vertices={"id": np.arange(count)}, directed=False)
    result = graph.pagerank(damping, weighted=weighted)
    found = result.to_arrow()["rank"].to_numpy()
    assert result.converged and found.min() > 0 and found.sum() == pytest.approx(1, abs=1e-12)
    assert np.abs(found - exact).sum() < 1e-6 * damping / (1 - damping)
    assert result.supersteps <= plain_iterations * (0.6 if damping > 0.8 else 1)


@pytest.mark.parametrize("tolerance", [1e-4, 1e-6])
def test_accelerated_pagerank_leaves_no_rank_below_the_teleport(tolerance):
    """The ring has settled from the start, so the small tree's errors hardly count."""
    size, damping = 100_000, 0.99
    ring = [(vertex, (vertex + 1) % size) for vertex in range(size)]
    tree = [(size, size + leaf) for leaf in range(1, 39)] + [(size + 38, size + 39)]
    result = shoal.Graph(ring + tree, directed=False).pagerank(damping, tolerance=tolerance)
    ranks = result.to_arrow()["rank"].to_numpy()
    assert result.converged and ranks.sum() == pytest.approx(1, abs=1e-12)
    assert ranks.min() >= (1 - damping) / len(ranks)


@pytest.mark.parametrize("setup", [SMALL, (2, Tuning(), 1 << 30)])
def test_a_chain_that_keeps_improving_a_hub_is_not_quadratic(setup):
    length = 300_000 if setup is not SMALL else 3000
    chain, hub, leaves, far = (
        np.arange(length),
        length + 1,
        length + 2 + np.arange(length),
        3 * length + np.arange(64),
    )
    sources = np.concatenate([chain, chain, np.full(length, hub), np.zeros(64, int)])
    targets = np.concatenate([chain + 1, np.full(length, hub), leaves, far])
    weights = np.concatenate(
        [np.ones(length), 2.0 * (length - chain), np.ones(length), np.full(64, 10.0 * length)]
    )
    with under(setup):
        found = (
            shoal.Graph({"source": sources, "target": targets, "weight": weights})
            .shortest_paths(0)
            .to_arrow()
        )
    expected = scipy.sparse.csgraph.dijkstra(
        scipy.sparse.csr_array((weights, (sources, targets)), (far[-1] + 1,) * 2), indices=0
    )
    assert np.array_equal(found["distance"], expected[found["id"]])


@examples(40)
@given(st.integers(0, 2**32), st.integers(1, 12), st.booleans(), setups)
def test_components_from_built_rows(seed, clusters, directed, setup):
    """Dense clusters of uneven sizes, with a few edges between them and to lone vertices."""
    random = np.random.default_rng(seed)
    cluster = random.integers(0, clusters, 900) * (random.random(900) < 0.5)
    ends = np.hstack([10 * cluster + random.integers(0, 10, (2, 900)), random.integers(0, 150, (2, 12))])
    sources, targets = random.permutation(150)[random.permutation(ends, axis=1)]
    with under(setup):
        graph = shoal.Graph({"source": sources, "target": targets}, directed=directed)
        graph.label_propagation(1)
        found = answers(graph.components())
    parts = nx.connected_components(nx.Graph(zip(sources.tolist(), targets.tolist(), strict=True)))
    assert found == {vertex: min(part) for part in parts for vertex in part}
