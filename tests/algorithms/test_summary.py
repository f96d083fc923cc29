"""The measures of each cluster, against NetworkX's for the undirected multigraph."""

import datetime
import decimal
import math
import warnings

import networkx as nx
import pyarrow as pa
import pytest
from effort import examples
from graphs import TINY, copies_allowed, graph_of, samples, setups, under
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.errors import InputError, ShoalWarning

CHAIN = [(1, 2, 0.5), (2, 3, 0.25), (3, 4, 1.0)]
CLUSTER = TINY._replace(workers=3)


def rows(result):
    return [tuple(row.values()) for row in result.to_arrow().to_pylist()]


def reference(sample, labels):
    peer = nx.MultiGraph()
    peer.add_nodes_from(sample.vertices)
    peer.add_weighted_edges_from(sample.edges)
    names = sorted(set(labels.values()) - {None})
    clusters = [{id for id in labels if labels[id] == name} for name in names]
    expected = []
    for name, cluster in zip(names, clusters, strict=True):
        inside = peer.subgraph(cluster)
        weights = [weight for *_, weight in inside.edges(data="weight")]
        leaks = nx.cut_size(peer, cluster, set(peer) - cluster, "weight")
        conductance = nx.conductance(peer, cluster, weight="weight") if leaks else 0
        ends = (min(weights), sum(weights) / len(weights)) if weights else (None, None)
        expected.append((name, len(cluster), len(weights), nx.density(inside), conductance, *ends))
    clusters += [{id} for id in peer if labels.get(id) is None]
    return expected, nx.community.modularity(peer, clusters) if peer.size("weight") else 0


@examples(60)
@given(samples(), setups, st.data())
def test_measures_are_those_of_networkx(sample, setup, data):
    names = data.draw(st.sampled_from([[3, -1, 7, 2**40], ["b", "", "é", "a"], [0.5, -2.0, 1e300]]))
    labels = data.draw(st.dictionaries(st.sampled_from(sample.vertices), st.sampled_from([*names, None])))
    types = [pa.array(values).type for values in (sample.vertices, names)]
    table = pa.table({"id": pa.array(labels, types[0]), "team": pa.array(labels.values(), types[1])})
    with under(setup):
        result = sample.graph().summarize(table)
        found = rows(result)
    expected, modularity = reference(sample, labels)
    assert found == [pytest.approx(row) for row in expected]
    assert result.aggregates["modularity"] == pytest.approx(modularity, abs=1e-12)


@examples(15)
@given(samples(), setups)
def test_modularity_is_that_which_communities_reports(sample, setup):
    with under(setup), copies_allowed():
        graph = sample.graph()
        found = graph.communities()
        assert graph.summarize(found).aggregates == pytest.approx(found.aggregates, abs=1e-12)


@pytest.mark.parametrize("setup", [TINY, CLUSTER])
@pytest.mark.parametrize(
    ("low", "high"),
    [
        (False, True),
        (datetime.date(1960, 1, 1), datetime.date(2020, 1, 1)),
        (decimal.Decimal("9.5"), decimal.Decimal("10.5")),
        ([1], [1, 2]),
        ({"a": 1, "b": 0.5}, {"a": 2, "b": None}),
        (b"\0", b"\xff"),
    ],
)
def test_labels_have_any_type(low, high, setup):
    with under(setup):
        found = graph_of(*CHAIN).summarize(pa.table({"id": [1, 2, 3, 4], "x": [high, high, None, low]}))
        assert [row[:3] for row in rows(found)] == [(low, 1, 0), (high, 2, 1)]


def test_nan_is_no_label_and_zero_has_no_sign():
    graph = graph_of(*CHAIN)
    found = graph.summarize({"id": [1, 2, 3], "x": [0.0, -0.0, math.nan]})
    assert [row[:3] for row in rows(found)] == [(0.0, 2, 1)]
    assert rows(graph.summarize({"id": [1, 2], "x": [None, None]})) == []


@pytest.mark.parametrize("setup", [TINY, CLUSTER])
def test_ids_may_have_kinds(setup):
    with under(setup):
        graph = graph_of((1, 1), (2, 1), (3, 3), kinds=("account", "device"))
        found = rows(graph.summarize(graph.components()))
        flat = graph.summarize({"kind": ["account", "device"], "id": [1, 1], "ring": [5, 5]})
        assert [row[:3] for row in rows(flat)] == [(5, 2, 1)]
    assert [(row[0]["id"], *row[1:]) for row in found] == [(1, 3, 2, 2 / 3, 0, 1, 1), (3, 2, 1, 1, 0, 1, 1)]


@pytest.mark.parametrize("setup", [TINY, CLUSTER])
@pytest.mark.parametrize("kinds", [None, ("account", "device")])
@pytest.mark.parametrize("name", ["json.csv", "flat.csv", "flat.parquet", "structs.parquet"])
def test_ids_of_several_parts_are_read_back_from_a_file(name, kinds, setup, tmp_path):
    edges = {"file": ["x", "y", "z"], "row": [1, 2, 1], "other_file": ["y", "y", "z"], "other_row": [2, 3, 2]}
    ends = {"source": ("file", "row"), "target": ("other_file", "other_row")}
    with under(setup):
        graph = graph_of((1, "a"), (2, "a"), (3, "b"), kinds=kinds) if kinds else shoal.Graph(edges, **ends)
        labels = graph.components()
        (labels.flatten() if name.startswith("flat") else labels).write(tmp_path / name)
        found = graph.summarize(shoal.read(tmp_path / name))
        assert (found.columns[0], [row[1:3] for row in rows(found)]) == ("component", [(3, 2), (2, 1)])


def test_a_flattened_label_of_nulls_is_no_label():
    graph = graph_of((1, 1), kinds=("account", "device"))
    labels = {"id_kind": ["account", "device"], "id_id": [1, 1], "x_kind": ["a", None], "x_id": [5, None]}
    assert [row[:2] for row in rows(graph.summarize(labels))] == [({"kind": "a", "id": 5}, 1)]


def test_a_result_of_the_same_graph_gives_what_its_copy_does():
    graph = graph_of(("d", "c"), ("d", "b"), ("b", "a"), ("e", "f"))
    for labels in graph.components(), graph.strong_components(), graph.reverse().label_propagation():
        assert rows(graph.summarize(labels)) == rows(graph.summarize(labels.to_arrow()))
    part = graph.subgraph(vertices=["b", "d", "e"])
    assert [row[:3] for row in rows(graph.summarize(part.components()))] == [("b", 2, 1), ("e", 1, 0)]


def test_other_ids_are_left_out_with_a_warning():
    with pytest.warns(ShoalWarning, match="2 of the 3 rows of labels are left out"):
        found = graph_of(*CHAIN).summarize({"id": [1, 9, None], "x": [1, 1, 2]})
    assert rows(found) == [(1, 1, 0, 0, 1, None, None)]


def test_negative_weights_give_no_conductance():
    graph = graph_of((1, 2, -3.0), (2, 3, 1.0))
    with pytest.warns(ShoalWarning, match="negative"):
        found = graph.summarize(graph.components())
    assert (rows(found), found.aggregates) == ([(1, 3, 2, 2 / 3, None, -3, -1)], {"modularity": None})


def test_a_float32_weight_stays_one():
    graph = shoal.Graph(pa.table({"source": [1], "target": [2], "weight": pa.array([0.9], pa.float32())}))
    assert graph.summarize(graph.components()).filter("min_weight < 0.9").count() == 0


def test_an_empty_graph_has_no_clusters():
    graph = graph_of(*CHAIN).subgraph(vertices="false")
    with warnings.catch_warnings(action="error"):
        assert rows(graph.summarize(graph.components())) == []


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"id": [1, 1], "x": [1, 2]}, "vertex 1 is listed a second time"),
        ({"id": [1], "x": [1], "y": [1]}, "one column of labels"),
        ({"id": [1]}, "one column of labels"),
        ({"id": [1], "size": [1]}, "rename it"),
    ],
)
def test_unclear_labels_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        graph_of(*CHAIN).summarize(labels)
