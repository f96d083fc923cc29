"""`shoal solve`: published optima, brute force, and files as people save them."""

import gzip
import json
from itertools import combinations, permutations, product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from click.testing import CliRunner
from effort import examples
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.cli.commands import app
from shoal.solvers import checks
from shoal.solvers.catalogue import SOLVERS
from shoal.solvers.instances import KnapsackInstance, Network, Terminals, read_items

# One process compiles the four solvers.
pytestmark = pytest.mark.xdist_group("solvers")

OPTIMA = {
    "tsp/burma14.tsp": 3323,
    "tsp/ulysses16.tsp": 6859,
    "tsp/gr17.tsp": 2085,
    "tsp/bays29.tsp": 2020,
    "tsp/att48.tsp": 10628,
    "tsp/berlin52.tsp": 7542,
    "knapsack/knapPI_1_100_1000_1": 9147,
    "knapsack/knapPI_1_10000_1000_1": 563647,
    "knapsack/knapPI_2_1000_1000_1": 9052,
    "knapsack/knapPI_3_100_1000_1": 2397,
    "knapsack/knapPI_3_200_1000_1": 2697,
    "knapsack/knapPI_3_1000_1000_1": 14390,
    "clique/brock200_2.clq": 12,
    "clique/MANN_a9.clq": 16,
    "clique/C125.9.clq": 34,
    "steiner/b01.stp": 82,
    "steiner/b04.stp": 59,
    "steiner/b10.stp": 86,
}
FILES = {
    "knapsack": "4 8\n10 5\n7 4\n7 4\n2 3\n",
    "tsp": "DIMENSION: 4\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 3 4\n3 3 0\n4 0 4\nEOF\n",
    "clique": "p edge 4 4\ne 1 2\ne 2 3\ne 3 4\ne 2 4\n",
    "steiner": "SECTION Graph\nNodes 4\nEdges 4\nE 1 4 1\nE 2 4 1\nE 3 4 1.5\nE 1 2 3\nEND\n"
    "SECTION Terminals\nTerminals 3\nT 1\nT 2\nT 3\nEND\nEOF\n",
}
ANSWERS = {
    "knapsack": (14, [2, 3]),
    "tsp": (14, [1, 3, 2, 4]),
    "clique": (3, [2, 3, 4]),
    "steiner": (3.5, [[1, 4], [2, 4], [3, 4]]),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    done = CliRunner().invoke(app, ["solve", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def solved(kind, text, *flags):
    Path("input").write_bytes(text.encode())
    return command(kind, "input", *flags)


@pytest.mark.parametrize("name", OPTIMA)
def test_published_optima(shared_data, name):
    answer = command(name.split("/")[0], shared_data / "search" / name)
    assert (answer["status"], answer["objective"], answer["bound"]) == ("optimal", OPTIMA[name], OPTIMA[name])


def optimum(kind, instance):
    answer, _ = SOLVERS[kind].solve(instance, compile=True)
    assert answer["status"] == ("infeasible" if answer["objective"] is None else "optimal")
    return answer["objective"]


@examples(60)
@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), max_size=9), st.integers(0, 60), st.booleans()
)
def test_knapsacks(pairs, capacity, is_correlated):
    profits, weights = [it[1] + 5 if is_correlated else it[0] for it in pairs], [it[1] for it in pairs]
    choices = [it for it in product((0, 1), repeat=len(pairs)) if np.dot(it, weights) <= capacity]
    assert optimum("knapsack", KnapsackInstance(profits, weights, capacity)) == max(
        np.dot(it, profits) for it in choices
    )


def shortest_tour(distances):
    """By dynamic programming over the sets of cities."""
    lengths = {(1, 0): 0}
    for _ in range(len(distances) - 1):
        before, lengths = lengths, {}
        for ((seen, last), length), city in product(before.items(), range(len(distances))):
            if not seen >> city & 1:
                key, longer = (seen | 1 << city, city), length + distances[last][city]
                lengths[key] = min(longer, lengths.get(key, longer))
    return min(length + distances[last][0] for (_, last), length in lengths.items())


@examples(60)
@given(st.integers(3, 11), st.sampled_from([1, 3, 1000]), st.integers(0, 10**6), st.booleans())
def test_tours(count, most, seed, starts_badly):
    distances = np.triu(np.random.default_rng(seed).integers(0, most, (count, count)), 1)
    distances += distances.T
    with pytest.MonkeyPatch.context() as patch:
        if starts_badly:
            patch.setattr("shoal.solvers.tsp._short_tour", lambda _: np.arange(count))
        assert optimum("tsp", distances) == shortest_tour(distances.tolist())


@examples(30)
@given(st.sampled_from([0, 1, 5, 62, 63, 64, 70]), st.floats(0, 0.6), st.integers(0, 10**6))
def test_cliques(count, density, seed):
    graph = nx.gnp_random_graph(count, density, seed)
    network = Network(count, [*graph.edges, *[(0, 0)][:count]])
    assert optimum("clique", network) == max(map(len, nx.find_cliques(graph)), default=0)


@examples(100)
@given(st.integers(1, 13), st.sampled_from([2, 3, 30]), st.integers(0, 10**6), st.booleans())
def test_steiner_trees(count, most, seed, is_cover):
    random = np.random.default_rng(seed)
    terminals = sorted(set(random.integers(0, count, count * 2 // 3).tolist()))
    edges = [tuple(it) for it in random.integers(0, count, (count * 4, 2)).tolist()]
    if is_cover:  # no edge joins two terminals, which is hard for dual ascent
        edges = [it for it in edges if not set(it) <= set(terminals)]
    costs = random.integers(is_cover, most, len(edges)).tolist()
    graph = nx.MultiGraph([(*ends, {"weight": cost}) for ends, cost in zip(edges, costs, strict=True)])
    graph.add_nodes_from(range(count))
    others = sorted(set(range(count)) - set(terminals))
    parts = (graph.subgraph([*terminals, *it]) for size in range(14) for it in combinations(others, size))
    trees = (nx.minimum_spanning_tree(it).size("weight") for it in parts if it and nx.is_connected(it))
    expected = min(trees, default=None) if terminals else 0
    assert optimum("steiner", Terminals(Network(count, edges), costs, terminals)) == expected


def test_the_checks_refuse_what_is_no_solution(monkeypatch):
    items, triangle = KnapsackInstance([3, 4], [2, 2], 3), Network(4, [(0, 1), (1, 2), (0, 2)])
    assert [checks.packing_profit(items, it) for it in ([2], [1, 2], [3])] == [4, None, None]
    assert [checks.tour_length(np.ones((3, 3)), it) for it in ([1, 3, 2], [1, 2], [1, 2, 2])] == [
        3,
        None,
        None,
    ]
    assert [checks.clique_size(triangle, it) for it in ([1, 2, 3], [1, 4], [1, 1])] == [3, None, None]
    trees = [[1, 2], [2, 3]], [[1, 2]], [[1, 2], [2, 3], [1, 3]], [[1, 4], [4, 3]]
    assert [checks.tree_cost(Terminals(triangle, [1, 2, 4], [0, 2]), it) for it in trees] == [3, *[None] * 3]
    monkeypatch.setattr("shoal.solvers.knapsack.Knapsack.solution", lambda *_: [1])
    with pytest.raises(shoal.ShoalError, match="fails its check"):
        solved("knapsack", FILES["knapsack"])


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize(
    "saved",
    [
        str,
        str.upper,
        str.lower,
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace(" ", ",").replace("\n", ",,\n,,,\n"),
        lambda text: "Exported on Monday\n" + text.replace(" ", "\t").strip(),
    ],
    ids=["plain", "upper", "lower", "windows", "spreadsheet", "title"],
)
def test_files_as_people_save_them(kind, saved):
    answer = solved(kind, saved(FILES[kind]))
    assert (answer["objective"], answer["solution"]) == ANSWERS[kind]


def test_decimals_compression_and_a_choice_that_is_not_read():
    Path("items.gz").write_bytes(gzip.compress(b"3 0.3\n1.1 0.1\n2.2 0.2\n3.25 0.3\n0 0 1\n"))
    answer = command("knapsack", "items.gz")
    assert (answer["objective"], answer["solution"]) == (3.3, [1, 2])


@pytest.mark.parametrize(
    ("layout", "numbers"),
    [
        ("FULL_MATRIX", "0 1 2 3 1 0 4 5 2 4 0 6 3 5 6 0"),
        *((it, "1 2 3 4 5 6") for it in ("UPPER_ROW", "LOWER_COL")),
        *((it, "1 2 4 3 5 6") for it in ("LOWER_ROW", "UPPER_COL")),
        *((it, "0 1 2 3 0 4 5 0 6 0") for it in ("UPPER_DIAG_ROW", "LOWER_DIAG_COL")),
        *((it, "0 1 0 2 4 0 3 5 6 0") for it in ("LOWER_DIAG_ROW", "UPPER_DIAG_COL")),
    ],
)
def test_explicit_distances(layout, numbers):
    header = f"DIMENSION : 4\nEDGE_WEIGHT_TYPE : EXPLICIT\nEDGE_WEIGHT_FORMAT : {layout}\n"
    Path("input").write_text(f"{header}EDGE_WEIGHT_SECTION\n{numbers}\n")
    distances = SOLVERS["tsp"].read("input")
    assert [distances[it] for it in permutations(range(4), 2)] == [1, 2, 3, 1, 4, 5, 2, 4, 6, 3, 5, 6]


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("knapsack", "4 8", "5 8", "line 1: it announces 5 items, but the file has 4"),
        ("knapsack", "4 8", "3 8", "line 5: the file goes on"),
        ("knapsack", "4 8", "9999999 8", "line 1: the number of items must be .* to 50,000"),
        ("knapsack", "2 3", "2,5 3", "line 5: expected `profit weight`"),
        ("knapsack", "2 3", "2 -3", "line 5: a weight must not be negative"),
        ("knapsack", "2 3", "nan 3", "line 5: a profit must be a number"),
        ("knapsack", "2 3", "1e30 3", "too many digits"),
        ("tsp", "EUC_2D", "MAN_2D", "line 2: EDGE_WEIGHT_TYPE must be one of"),
        ("tsp", "DIMENSION", "TYPE: ATSP\nDIMENSION", "line 1: TYPE must be one of TSP"),
        ("tsp", "4 0 4\n", "", "has 3 cities, but DIMENSION is 4"),
        ("tsp", "4 0 4", "3 0 4", "line 7: city 3 is listed twice"),
        ("tsp", "EOF", "FIXED_EDGES_SECTION", "line 8: FIXED_EDGES_SECTION is not supported"),
        ("clique", "e 2 4\n", "", "line 1: it announces 4 edges, but the file has 3"),
        ("clique", "e 2 4", "e 0 4", "line 5: a vertex must be a whole number from 1 to 4"),
        ("clique", "e 2 4", "n 2 4", "line 5: .* weights are not supported"),
        ("clique", "p edge 4 4", "", "has no line `p edge"),
        ("steiner", "E 1 2 3", "A 1 2 3", "line 7: 'A' is no part of"),
        ("steiner", "T 3\n", "", "line 10: it announces 3 terminals, but the file has 2"),
        ("steiner", "EOF", "SECTION MaximumDegrees", "line 15: SECTION MAXIMUMDEGREES is no part of"),
        ("steiner", "Nodes 4", "\0", "is not text in UTF-8"),
    ],
)
def test_bad_files(kind, old, new, message):
    with pytest.raises(shoal.InputError, match=f"^input.*{message}"):
        solved(kind, FILES[kind].replace(old, new))


def test_stopping_saving_and_resuming():
    first = solved("knapsack", FILES["knapsack"], "--node-limit", 2, "--save", "stopped")
    assert first["status"] == "limit" and first["objective"] < 14 <= first["bound"]
    assert command("knapsack", "input", "--resume", "stopped", "--workers", 3)["objective"] == 14
    with pytest.raises(shoal.InputError, match="another problem"):
        solved("knapsack", FILES["knapsack"].replace("10 5", "11 5"), "--resume", "stopped")
    for place, message in (("input", "would change the input"), ("nowhere/stopped", "there is no folder")):
        with pytest.raises(shoal.InputError, match=message):
            command("knapsack", "input", "--save", place)


def test_terminals_that_cannot_be_joined():
    answer = solved("steiner", FILES["steiner"].replace("E 3 4", "E 1 4"))
    assert [answer[it] for it in ("status", "objective", "bound", "solution")] == ["infeasible", *[None] * 3]


def test_the_capacity_of_a_knapsack_may_have_a_line_of_its_own(tmp_path):
    (path := tmp_path / "a.kp").write_text("\n2\n9\n\n6 5\n8 7\n")
    assert read_items(str(path)) == KnapsackInstance([6, 8], [5, 7], 9)
    path.write_text("2\n6 5\n8 7\n")
    with pytest.raises(shoal.InputError, match="line 1: expected `items capacity`"):
        read_items(str(path))
