"""LDBC Graphalytics' validation cases, and the figures of the public graphs."""

from collections import Counter

import pytest
from graphs import PARTITIONINGS, SMALL, TINY, Setup, Tuning, answers, partitioning, under

import shoal

DEFAULT = (2, Tuning())
ALGORITHMS = ["BFS", "CDLP", "LCC", "PR", "SSSP", "WCC"]
CASES = [
    (f"{'example' if is_example else f'test-{algorithm.lower()}'}-{direction}", algorithm)
    for algorithm in ALGORITHMS
    for direction in ("directed", "undirected")
    for is_example in (True, False)
]


SPREAD = [Setup(1, Tuning(), None, 2 + at % 3, it) for at, it in enumerate(PARTITIONINGS)]


@pytest.mark.parametrize("setup", [DEFAULT, TINY, *SPREAD])
@pytest.mark.parametrize(("name", "algorithm"), CASES)
def test_graphalytics(shared_data, name, algorithm, setup):
    folder = shared_data / "graphalytics"
    lines = (folder / f"{name}.properties").read_text().splitlines()
    settings = dict(line.removeprefix(f"graph.{name}.").split(" = ") for line in lines if " = " in line)
    rows = [line.split() for line in (folder / f"{name}-{algorithm}").read_text().splitlines() if line]
    unreachable = ("infinity", str(2**63 - 1))
    expected = {int(vertex): None if value in unreachable else float(value) for vertex, value in rows}

    with under(setup):
        graph = shoal.read_graph(folder / f"{name}.e", partitioning=partitioning.get())
        assert graph.directed == (settings["directed"] == "true")
        found = answers(
            {
                "BFS": lambda: graph.bfs(int(settings["bfs.source-vertex"])),
                "CDLP": lambda: graph.label_propagation(int(settings["cdlp.max-iterations"])),
                "LCC": graph.clustering,
                "PR": lambda: graph.pagerank(
                    float(settings["pr.damping-factor"]), iterations=int(settings["pr.num-iterations"])
                ),
                "SSSP": lambda: graph.shortest_paths(int(settings["sssp.source-vertex"])),
                "WCC": graph.components,
            }[algorithm]()
        )
    if algorithm == "WCC":
        expected = {
            vertex: min(it for it in expected if expected[it] == label) for vertex, label in expected.items()
        }
    if algorithm in ("LCC", "PR", "SSSP"):
        expected = {vertex: value and pytest.approx(value, rel=1e-4) for vertex, value in expected.items()}
    assert found == expected


@pytest.mark.parametrize("setup", [DEFAULT, SMALL, SMALL._replace(workers=3)])
@pytest.mark.parametrize(
    ("name", "vertices", "components", "largest", "triangles"),
    [
        ("wiki-Vote.txt", 7115, 24, 7066, 608389),
        ("ca-GrQc.txt", 5242, 355, 4158, 48260),
        ("facebook_combined.txt", 4039, 1, 4039, 1612010),
        ("karate.mtx", 34, 1, 34, 45),
        ("west0067.mtx", 67, 1, 67, 120),
        ("power.graph", 4941, 1, 4941, 651),
        ("rome99.gr", 3353, 1, 3353, 132),
        ("foodweb-baydry.konect", 128, 1, 128, 8715),
    ],
)
def test_public_graph(shared_data, name, vertices, components, largest, triangles, setup):
    with under(setup):
        graph = shoal.read_graph(shared_data / "graphs" / name)
        sizes = Counter(answers(graph.components()).values())
        assert (graph.vertex_count, len(sizes), max(sizes.values())) == (vertices, components, largest)
        assert sum(answers(graph.triangles()).values()) == 3 * triangles


@pytest.mark.parametrize(
    ("name", "directed", "mean"), [("ca-GrQc.txt", None, 0.5296), ("facebook_combined.txt", False, 0.6055)]
)
def test_mean_clustering(shared_data, name, directed, mean):
    found = answers(shoal.read_graph(shared_data / "graphs" / name, directed=directed).clustering())
    assert sum(found.values()) / len(found) == pytest.approx(mean, abs=5e-5)


@pytest.mark.parametrize(("directed", "distance"), [(None, 30305), (False, 30290)])
def test_distance_across_rome(shared_data, directed, distance):
    graph = shoal.read_graph(shared_data / "graphs" / "rome99.gr", directed=directed)
    assert answers(graph.shortest_paths(1))[3353] == distance


def test_power_grid_diameter_and_food_web_edges(shared_data):
    graph = shoal.read_graph(shared_data / "graphs" / "power.graph")
    hops = answers(graph.bfs(1))
    for _ in range(3):
        hops = answers(graph.bfs(max(hops, key=hops.get)))
    assert max(hops.values()) == 46
    assert shoal.read_graph(shared_data / "graphs" / "foodweb-baydry.konect").edge_count == 2137
