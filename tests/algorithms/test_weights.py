"""Named weights are used, and integers that a float would round give exact answers or errors."""

import random
from decimal import Decimal
from fractions import Fraction
from itertools import permutations

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from graphs import answers

import shoal

NOW = 1_700_000_000_000_000_000  # in nanoseconds; floats here are 256 apart
PAYMENTS = {"source": [1, 1, 2, 3, 3], "target": [2, 3, 3, 1, 2], "amount": [1, 9, 2, 1, 5]}


def weighted(rows, weight_type=None, **options):
    sources, targets, weights = zip(*rows, strict=True)
    return shoal.Graph(
        {"source": sources, "target": targets, "weight": pa.array(weights, weight_type)}, **options
    )


def rows_of(graph):
    return [tuple(row.values()) for row in graph.edges.to_arrow().to_pylist()]


@pytest.mark.parametrize(
    ("method", "arguments"), [("pagerank", ()), ("hits", ()), ("betweenness", ()), ("random_walks", (30,))]
)
def test_a_named_weight_is_used_unless_that_is_declined(method, arguments, tmp_path):
    def result(graph, **options):
        return getattr(graph, method)(*arguments, **options).to_arrow()

    found = weighted(zip(*PAYMENTS.values(), strict=True))
    with_weights, without = result(found, weighted=True), result(found)
    assert with_weights != without
    named = shoal.Graph(PAYMENTS, weight="amount")
    named.save(tmp_path / "named")
    found.save(tmp_path / "found")
    saved = shoal.read_graph(tmp_path / "named"), shoal.read_graph(tmp_path / "found", weight="weight")
    for graph in (named, named.subgraph("amount > 0"), *saved):
        assert (result(graph), result(graph, weighted=False)) == (with_weights, without)
    assert result(shoal.read_graph(tmp_path / "found")) == without


@pytest.fixture(params=["int64", "uint64", "decimal", "csv", "saved"])
def timed(request, tmp_path):
    """Makes a graph whose weights come in one of the forms that integers take."""

    def make(rows, **options):
        if request.param == "csv":
            (tmp_path / "in.csv").write_text(
                "source,target,weight\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows)
            )
            return shoal.read_graph(tmp_path / "in.csv", **options)
        kind = {"uint64": pa.uint64(), "decimal": pa.decimal128(38)}.get(request.param, pa.int64())
        graph = weighted(rows, kind, **options)
        if request.param == "saved":
            graph.save(tmp_path / "saved")
            return shoal.read_graph(tmp_path / "saved")
        return graph

    return make


def test_times_in_nanoseconds_are_kept_and_compared_exactly(timed):
    draw = random.Random(1)
    rows = [
        (a, b, NOW + offset)
        for (a, b), offset in zip(nx.complete_graph(8).edges, draw.sample(range(99), 28), strict=True)
    ]
    graph, reference = timed(rows, directed=False), nx.Graph()
    reference.add_weighted_edges_from(rows)
    assert rows_of(graph) == rows
    assert rows_of(graph.subgraph(f"weight > {NOW + 50}")) == [row for row in rows if row[2] > NOW + 50]
    lightest = nx.minimum_spanning_tree(reference).edges(data="weight")
    assert sorted(rows_of(graph.minimum_spanning_forest())) == sorted(lightest)
    late = nx.empty_graph(8)
    late.add_edges_from(row[:2] for row in rows if row[2] >= NOW + 85)
    expected = {node: min(group) for group in nx.connected_components(late) for node in group}
    found = graph.components(thresholds=[NOW + 85])
    assert (found.columns[1], answers(found)) == (f"component_{NOW + 85}", expected)
    assert 1 < len(set(expected.values())) < 8
    assert graph.to_scipy()[0, 1].item() == rows[0][2]
    assert graph.to_networkx()[0][1]["weight"] == rows[0][2]


def test_scores_take_large_integers_to_within_rounding(timed):
    small = list(zip(*PAYMENTS.values(), strict=True))
    large, small = timed([(a, b, c * 10**17 + 1) for a, b, c in small]), weighted(small)
    for method in ("pagerank", "hits"):
        found, expected = (getattr(it, method)(weighted=True).to_arrow()[1] for it in (large, small))
        assert found.to_pylist() == pytest.approx(expected.to_pylist())
    assert large.random_walks(9, weighted=True).to_arrow() == small.random_walks(9, weighted=True).to_arrow()
    assert answers(large.communities()) == answers(small.communities())


@pytest.mark.parametrize("weights", [(NOW + 1, 0), (2**52 + 1, 2**52)])
def test_a_length_that_would_be_rounded_is_an_error(timed, weights):
    graph = timed([(1, 2, weights[0]), (2, 3, weights[1] or 1000)])
    with pytest.raises(shoal.InputError, match=r"distance to vertex \d is 2\^53 or more"):
        graph.shortest_paths(1)
    with pytest.raises(shoal.InputError, match=r"path to vertex \d is 2\^53 or longer"):
        graph.betweenness(weighted=True)


def test_a_large_weight_on_no_shortest_path_is_harmless(timed):
    graph = timed([(1, 2, 2**52 + 1), (2, 3, 2), (1, 3, 2**63 - 1)])
    assert answers(graph.shortest_paths(1)) == {1: 0, 2: 2**52 + 1, 3: 2**52 + 3}
    assert answers(graph.betweenness(weighted=True)) == {1: 0, 2: 1, 3: 0}


def test_large_floats_are_added_as_floats_until_they_overflow():
    assert answers(weighted([(1, 2, 1e308), (2, 3, np.inf)]).shortest_paths(1)) == {1: 0, 2: 1e308, 3: None}
    with pytest.raises(shoal.InputError, match="vertex 3 is beyond the largest float"):
        weighted([(1, 2, 1e308), (3, 2, 1e308)], directed=False).shortest_paths(1)


@pytest.mark.parametrize("weights", [(NOW + 1, NOW + 2), (2**52 + 1, 2**52)])
def test_merged_weights_are_exact_sums(timed, weights):
    assert rows_of(timed([(1, 2, it) for it in weights]).merge_edges()) == [(1, 2, sum(weights))]


@pytest.mark.parametrize("compile", [True, False])
def test_a_program_gets_an_exact_weight_or_an_error(compile):
    graph = weighted([(1, 2, 5), (2, 3, NOW + 1)])
    graph.pagerank(weighted=True)  # which must leave no rounded weights behind
    with pytest.raises(shoal.InputError, match=f"weight {NOW + 1} would be rounded.*edge.data.weight"):
        graph.aggregate_messages(lambda a, edge, b: edge.weight, max, compile=compile)
    exact = graph.aggregate_messages(
        lambda a, edge, b: edge.data.weight, max, message_type=int, compile=compile
    )
    assert answers(exact) == {1: None, 2: 5, 3: NOW + 1}


def test_other_ways_in_for_large_integers(tmp_path):
    assert rows_of(shoal.Graph(scipy.sparse.csr_array([[0, NOW + 1], [0, 0]]))) == [(0, 1, NOW + 1)]
    (tmp_path / "mixed.csv").write_text(f"source,target,weight\n1,2,0.5\n2,3,{NOW + 1}\n")
    with pytest.raises(shoal.InputError, match="neither as floats nor as 64-bit integers"):
        shoal.read_graph(tmp_path / "mixed.csv").minimum_spanning_forest()
    as_floats = shoal.read_graph(tmp_path / "mixed.csv", types={"weight": "float64"})
    assert answers(as_floats.shortest_paths(1))[3] == float(NOW)
    found = weighted([(1, 2, float(NOW)), (3, 4, NOW + 256.0)]).components(thresholds=NOW + 1)
    assert answers(found) == {1: 1, 2: 2, 3: 3, 4: 3}


@pytest.mark.parametrize("kind", [pa.float64(), pa.float32(), pa.decimal128(9, 2)], ids=str)
def test_betweenness_ties_lengths_that_only_rounding_parts(kind):
    draw = random.Random(2)
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(6, 6))
    rows = [(a, b, draw.choice(["0.1", "0.15", "0.2", "0.3"])) for a, b in grid.edges]
    grid.add_weighted_edges_from((a, b, Fraction(text)) for a, b, text in rows)
    number = Decimal if pa.types.is_decimal(kind) else float
    graph = weighted([(a, b, number(text)) for a, b, text in rows], kind, directed=False)
    expected = nx.betweenness_centrality(grid, weight="weight", normalized=False)
    assert answers(graph.betweenness(weighted=True)) == pytest.approx(expected)


@pytest.mark.parametrize(("weight", "more"), [(10**15, 1), (0.5, 1e-11)])
def test_betweenness_parts_lengths_that_differ(weight, more):
    graph = weighted([(1, 2, weight), (2, 4, weight), (1, 3, weight), (3, 4, weight + more)])
    assert answers(graph.betweenness(weighted=True)) == {1: 0, 2: 1, 3: 0, 4: 0}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.gr", "p sp 2 1\na 1 2 {0}\n"),
        ("g.graph", "2 1 1\n2 {0}\n1 {0}\n"),
        ("out.g", "% asym positive\n1 2 {0}\n"),
    ],
)
def test_formats_whose_weights_are_floats_refuse_to_round(name, text, tmp_path):
    (tmp_path / name).write_text(text.format(NOW))
    assert rows_of(shoal.read_graph(tmp_path / name)) == [(1, 2, NOW)]
    (tmp_path / name).write_text(text.format(NOW + 1))
    with pytest.raises(shoal.InputError, match=r"line 2.*would round this integer"):
        shoal.read_graph(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.gr", "p sp 3 2\na 1 2 {0}\na 2 3 {1}\n"),
        ("g.graph", "3 2 1\n2 {0}\n1 {0} 3 {1}\n2 {1}\n"),
        ("out.g", "% asym positive\n1 2 {0}\n2 3 {1}\n"),
    ],
)
def test_formats_whose_weights_are_floats_do_not_round_a_sum_of_integers(name, text, tmp_path):
    (path := tmp_path / name).write_text(text.format(2**53 - 1, 2))
    shoal.read_graph(path).save(tmp_path / "saved")
    query = shoal.read(path).filter("weight > 0")
    for graph in (shoal.read_graph(path), shoal.read_graph(tmp_path / "saved"), shoal.Graph(query)):
        with pytest.raises(shoal.InputError, match=r"distance to .*3.* is 2\^53 or more"):
            graph.shortest_paths(1)
    cast = query.select("source", "target", weight="weight::DOUBLE")
    for graph in (shoal.read_graph(path, types={"weight": "float64"}), shoal.Graph(cast)):
        assert answers(graph.shortest_paths(1))[3] == 2**53
    for first, second in [(2**53 - 4, 2), (2**53, 0.5)]:
        path.write_text(text.format(first, second))
        assert answers(shoal.read_graph(path).shortest_paths(1))[3] == first + second


def test_large_weights_are_read_at_once_like_any_others(tmp_path):
    (path := tmp_path / "in.csv").write_text(f"source,target,weight\n1,2,{NOW + 1}\n")
    graph = shoal.read_graph(path)
    path.unlink()
    assert rows_of(graph.minimum_spanning_forest()) == [(1, 2, NOW + 1)]


def test_a_forest_orders_the_extreme_integers():
    weights = [2**63 - 1, 2**63 - 2, -(2**63), -1, 2**63 - 2**52 + 1, 0]  # some are NaN or -0.0 as bits
    rows = [(2 * at, 2 * at + 1, it) for at, two in enumerate(permutations(weights, 2)) for it in two]
    lightest = [weight for _, _, weight in rows_of(weighted(rows).minimum_spanning_forest())]
    assert lightest == [min(two) for two in permutations(weights, 2)]
