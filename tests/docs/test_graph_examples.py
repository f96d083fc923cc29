"""The example programs compile, and give answers that are known without them."""

import shlex
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from effort import examples
from graphs import SMALL, answers, graph_of, samples, setups, under
from hypothesis import given
from programs import example

import shoal

ROOT = Path(__file__).parents[2]


def random_edges(count, left, right, seed=0):
    random = np.random.default_rng(seed)
    return list(zip(random.choice(left, count).tolist(), random.choice(right, count).tolist(), strict=True))


def test_pagerank_in_each_model():
    edges = [*random_edges(200, range(50), range(50)), *((it, (it + 1) % 50) for it in range(50))]
    wanted = {id: 50 * rank for id, rank in nx.pagerank(nx.MultiDiGraph(edges), tol=1e-12).items()}
    for model, ranks in example("ranks")["in_each_model"](graph_of(*edges)).items():
        assert answers(ranks) == pytest.approx(wanted, rel=1e-4), model


def test_colouring_is_proper_and_greedy():
    edges = [*random_edges(20_000, range(2000), range(2000)), *combinations(range(130), 2)]
    with under(SMALL):
        colours = answers(graph_of(*edges).run(example("colouring")["Colouring"](), schedule="fifo"))
    network = nx.Graph(edges)
    assert all(colours[one] != colours[other] for one, other in edges if one != other)
    assert all(0 <= colours[vertex] <= degree for vertex, degree in network.degree)
    assert 129 <= max(colours.values()) < 140


def test_factors_predict_ratings_that_were_held_back():
    random = np.random.default_rng(0)
    ratings = random.random((60, 3)) @ random.random((3, 40))
    is_known = random.random(ratings.shape) < 0.6
    raters, items = is_known.nonzero()
    graph = shoal.Graph({"source": raters, "target": items + 60, "weight": ratings[is_known]})
    result = graph.run(example("factors")["Factors"](rank=3, sweeps=60, penalty=1e-6))
    vectors = np.array(list(answers(result).values()))
    assert np.abs(vectors[:60] @ vectors[60:].T - ratings)[~is_known].max() < 0.02


def test_matchings_are_maximal_and_follow_the_seed():
    edges = random_edges(400, range(100), range(100, 180))
    graph, program = graph_of(*edges), example("matching")["Matching"]()
    first, again, other = (answers(graph.run(program, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other
    for partners in (first, other):
        assert all(partners[partner] == id for id, partner in partners.items() if partner is not None)
        pairs = {(id, partner) for id, partner in partners.items() if partner is not None and id < partner}
        assert nx.is_maximal_matching(nx.Graph(edges), pairs)


def test_semi_clusters_find_planted_triangles_and_score_them():
    triangles = [(first, first + 1, first + 2) for first in range(0, 15, 3)]
    edges = [(*pair, 5.0) for triangle in triangles for pair in combinations(triangle, 2)]
    edges += [(first, (first + 4) % 15, 1.0) for first in range(0, 15, 3)]
    program = example("semi_clusters")["SemiClusters"](penalty=0.5)
    found = answers(graph_of(*edges, directed=False).run(program, compile=False))
    network = nx.Graph()
    network.add_weighted_edges_from(edges)
    for id, groups in found.items():
        assert tuple(groups[0]["members"]) == triangles[id // 3]
        for group in groups:
            assert group["inside"] == network.subgraph(group["members"]).size("weight")
            assert group["boundary"] == nx.cut_size(network, group["members"], weight="weight")


@given(sample=samples(), setup=setups)
@examples(12)
def test_the_forest_is_minimal(sample, setup):
    with under(setup):
        links = answers(sample._replace(directed=False).graph().run(example("forest")["Forest"]())).values()
    network, forest = nx.MultiGraph(), nx.MultiGraph()
    network.add_weighted_edges_from(sample.edges)
    forest.add_weighted_edges_from((low, high, weight) for weight, low, high, _ in links if low is not None)
    wanted = nx.minimum_spanning_tree(network)
    assert (forest.size("weight"), forest.size()) == (wanted.size("weight"), wanted.size())
    assert all(network.has_edge(*pair) for pair in forest.edges())
    assert not forest or nx.is_forest(forest)


@pytest.mark.parametrize("schedule", ["sync", "priority"])
def test_risk_follows_the_worst_path(schedule):
    random = np.random.default_rng(0)
    sources, targets = random.integers(0, 80, (2, 300))
    shares, days, own = random.uniform(0.3, 1, 300), random.integers(0, 30, 300), random.random(80) ** 9
    edges = {"source": sources, "target": targets, "share": shares, "stock_days": days}
    graph = shoal.Graph(edges, vertices={"id": range(80), "risk": own})
    network = nx.MultiDiGraph()
    network.add_weighted_edges_from(zip(sources, targets, days / 30 - np.log2(shares), strict=True))
    network.add_weighted_edges_from((-1, id, -np.log2(risk)) for id, risk in enumerate(own))
    halvings = nx.single_source_dijkstra_path_length(network, -1)
    found = answers(graph.run(example("risk")["Risk"](), schedule=schedule))
    assert found == pytest.approx({id: 0.5 ** halvings[id] for id in range(80)})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ranks", "pegasus"),
        ("colouring", "Anchorhead,"),
        ("factors", '"id":"kale"'),
        ("matching", "kale,shop"),
        ("semi_clusters", '"members"'),
        ("forest", "Anchorhead,Brinewick"),
        ("risk", "shipyard,0.1\n"),
    ],
)
def test_the_command_in_each_example(name, expected):
    program, *arguments = shlex.split(example(name)["__doc__"].strip().splitlines()[-1])
    command = [sys.executable, *(["-m", "shoal"] if program == "shoal" else []), *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert expected in done.stdout
    assert done.stderr == ""
