"""Neighbourhoods, earliest arrivals and topological order, against NetworkX and brute force."""

import re
from ast import literal_eval
from collections import Counter
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import pairwise
from math import inf, nan

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from graphs import (
    ON_DISK,
    Setup,
    answers,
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
from shoal.algorithms.paths import neighborhoods
from shoal.graph.tuning import Tuning

CLUSTER = Setup(2, Tuning(), workers=2)


def rows(table):
    return [tuple(row.values()) for row in table.to_arrow().to_pylist()]


def plain_neighborhood(sample, start, max_hops, direction, least, max_degree):
    """The hops of each vertex, and the edges that were walked."""
    arcs = []
    for position, (source, target, _) in enumerate(sample.edges):
        ways = {
            "out": [(source, target)],
            "in": [(target, source)],
            "both": [(source, target), (target, source)],
        }
        arcs += [(*ends, position) for ends in set(ways[direction if sample.directed else "both"])]
    degrees = Counter(near for near, _, _ in arcs)
    open_arcs = [
        (near, far, position)
        for near, far, position in arcs
        if sample.edges[position][2] >= least and (near == start or degrees[near] <= max_degree)
    ]
    peer = nx.DiGraph([arc[:2] for arc in open_arcs] + [(start, start)])
    hops = nx.single_source_shortest_path_length(peer, start, max_hops)
    walked = {position for near, _, position in open_arcs if hops.get(near, inf) < max_hops}
    return hops, [sample.edges[position] for position in walked]


@given(samples(), setups, st.data())
def test_neighborhoods(sample, setup, data):
    starts = data.draw(st.lists(st.sampled_from(sample.vertices), max_size=6))
    max_hops = data.draw(st.sampled_from([0, 1, 2, 2, 3, 2**61]))
    direction = data.draw(st.sampled_from(["out", "in", "both"]))
    least, max_degree = data.draw(st.sampled_from([0, 0, 2])), data.draw(st.sampled_from([inf, inf, 0, 2, 5]))
    options = {
        "direction": direction,
        "where": f"weight >= {least}" if least else None,
        "max_degree": None if max_degree == inf else max_degree,
    }
    vertices, edges = [], []
    for start in set(starts):
        hops, walked = plain_neighborhood(sample, start, max_hops, direction, least, max_degree)
        vertices += [(start, *pair) for pair in hops.items()]
        edges += [(start, *edge) for edge in walked]
    usual = sample.graph().neighborhoods(starts, max_hops, **options)
    with under(setup), copies_allowed(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighborhoods, "_FEW_ROWS", 1)
        patch.setattr(neighborhoods, "_CALL_WORK", data.draw(st.sampled_from([1, 1000])))
        result = sample.graph().neighborhoods(starts, max_hops, **options)
        found, found_edges = rows(result), rows(result.edges)
        assert (result.count(), result.edges.count()) == (len(vertices), len(edges))
    assert (sorted(found), sorted(found_edges)) == (sorted(vertices), sorted(edges))
    assert found == sorted(found, key=lambda row: (row[0], row[2])) == rows(usual)
    assert found_edges == rows(usual.edges)
    assert (result.columns, result.edges.columns) == (
        ["start", "id", "hops"],
        ["start", "source", "target", "weight"],
    )


@pytest.mark.parametrize("setup", [Setup(3, Tuning()), ON_DISK])
def test_a_hub_fills_many_batches(setup):
    leaves = np.arange(1, 70_001)
    with under(setup):
        graph = shoal.Graph({"source": 0 * leaves, "target": leaves}, directed=False)
        result = graph.neighborhoods([9, 5], 2)
        found, edges = result.to_arrow(), result.edges.to_arrow()
        assert rows(graph.neighborhoods(5, 2, max_degree=69_999)) == [(5, 5, 0), (5, 0, 1)]
    for place, start in enumerate([5, 9]):
        order = [start, *leaves[leaves != start].tolist()]
        assert found["id"][place * 70_001 :][:70_001].to_pylist() == [start, 0, *order[1:]]
        assert edges["target"][place * 70_000 :][:70_000].to_pylist() == order
    assert Counter(found["hops"].to_pylist()) == {0: 2, 1: 2, 2: 2 * 69_999}


def test_a_condition_may_compare_all_edges():
    graph = shoal.Graph({"source": range(1000), "target": range(1, 1001), "amount": range(1000, 0, -1)})
    assert graph.neighborhoods(0, 3, where="amount > avg(amount) OVER ()").count() == 4
    assert graph.neighborhoods(0, 3, where="amount > 998 AND source < 5").count() == 3
    assert graph.neighborhoods(0, 3, where="NULL").count() == 1


def test_edges_are_those_of_the_starts_as_they_were_given():
    graph = shoal.Graph({"source": ["a", "b"], "target": ["b", "c"], "Start": [5, 6]})
    result = graph.neighborhoods(starts := ["a", "z"], 1, invalid="drop")
    starts[0] = "b"
    assert result.edges.to_arrow().to_pylist() == [
        {"start": "a", "source": "a", "target": "b", "edge_Start": 5}
    ]
    assert rows(graph.neighborhoods(iter("b"), 1).edges) == [("b", "b", "c", 6)]


def test_ids_with_kinds():
    graph = shoal.Graph({"source": [7, 8], "target": [7, 7], "at": [1, 2]}, kinds=("account", "device"))
    near = graph.neighborhoods(("account", 7), 2, direction="both").select("id", "hops").flatten()
    assert rows(near) == [("account", 7, 0), ("device", 7, 1), ("account", 8, 2)]
    assert rows(graph.earliest_arrivals(("account", 8), "at").flatten()) == [
        ("account", 8, None),
        ("device", 7, 2),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"starts": 9}, "start is 9, which is not a vertex"),
        ({"max_hops": -1}, "max_hops must be a whole number"),
        ({"max_degree": 1.5}, "max_degree must be a whole number"),
        ({"direction": "up"}, "direction must be out, in or both"),
        ({"where": "nothing > 1"}, "nothing"),
        ({"where": "nothing > 1", "starts": []}, "nothing"),
        ({"where": 5}, "expected an SQL condition"),
    ],
)
def test_bad_arguments_of_neighborhoods(arguments, message):
    with pytest.raises(shoal.InputError, match=message):
        graph_of((1, 2)).neighborhoods(**{"starts": 1, "max_hops": 1} | arguments)


@given(samples(), setups, st.data())
def test_earliest_arrivals(sample, setup, data):
    starts = data.draw(st.lists(st.sampled_from(sample.vertices), max_size=3))
    after = data.draw(st.sampled_from([None, None, 1, 2.5]))
    # One pass in order of time suffices, since an edge continues only paths that arrived before it.
    expected = dict.fromkeys(starts, -inf if after is None else after)
    for source, target, time in sorted(sample.arcs(), key=lambda arc: arc[2]):
        if expected.get(source, inf) < time:
            expected.setdefault(target, time)
    with under(setup), copies_allowed():
        found = rows(sample.graph().earliest_arrivals(starts, "weight", after=after))
    assert found == sorted((expected | dict.fromkeys(starts)).items())


def arrivals_along_a_chain(times, after=None):
    chain = {"source": range(len(times)), "target": range(1, len(times) + 1), "time": times}
    found = shoal.Graph(pa.table(chain)).earliest_arrivals(0, "time", after=after).to_arrow()["arrival"]
    assert found.type == times.type
    assert found[1:].combine_chunks() == times[: len(found) - 1]
    return len(found) - 1


@pytest.mark.parametrize(
    "times",
    [
        pa.array([-(2**63) + 1, 2**62, 2**62 + 1, 2**63 - 1, 2**63 - 1]),
        pa.array([0, 1, 2**63 - 2, 2**63 - 1, None], pa.uint64()),
        pa.array([-128, 0, 1, 127, 5], pa.int8()),
        pa.array([-inf, -1.5, -5e-324, -0.0, 0.0]),
        pa.array([-1.5, 0.1, 3, inf, nan], pa.float32()),
        pa.array([-1, 0, 1, 2, None], pa.date32()),
        pa.array([2**60, 2**60 + 1, 2**60 + 2, 2**60 + 3, 2**60], pa.timestamp("ns", "Asia/Tokyo")),
    ],
    ids=lambda times: str(times.type),
)
def test_times_are_exact(times):
    assert arrivals_along_a_chain(times) == 4


NOON = datetime(2024, 1, 31, 12)


def test_times_in_a_file_of_text(tmp_path):
    (path := tmp_path / "paid.csv").write_text(
        "source,target,at\n1,2,2024-01-31 12:00:00\n2,3,2024-01-30 09:00:00\n"
    )
    assert rows(shoal.read_graph(path).earliest_arrivals(1, "at", after="2024-01-31")) == [
        (1, None),
        (2, NOON),
    ]


@pytest.mark.parametrize(
    ("time", "before", "not_before"),
    [
        (pa.array([2**60 + 1]), [2**60, float(2**60), str(2**60), -inf, -(2**70)], [2**60 + 1, 2**70, inf]),
        (pa.array([0], pa.uint64()), [-1, -0.5, "-0.5"], [0, 0.5]),
        (pa.array([2.0**60]), [2**60 - 1, -(10**400)], [2**60, 2**60 + 1, 10**400, inf]),
        (pa.array([Decimal("0.30")]), [0.29, "0.299"], [0.3, "0.3", Decimal("0.3")]),
        (pa.array([timedelta(hours=1)]), ["59 minutes"], [timedelta(hours=1)]),
        (pa.array([0.1]), [0.09, "0.09"], [0.1, "0.1"]),
        (pa.array([NOON.date()]), [date(2024, 1, 30), "2024-01-30 23:59"], [NOON.date(), NOON, "2024-01-31"]),
        (
            pa.array([NOON], pa.timestamp("s")),
            [NOON - timedelta(microseconds=1), NOON.date(), np.datetime64("2024-01-31T11:59:59.999999999")],
            [NOON, "2024-01-31T12:00", datetime.max],
        ),
        (
            pa.array([pd.Timestamp("2024-01-31 12:00:00.000000002")], pa.timestamp("ns")),
            [pd.Timestamp("2024-01-31 12:00:00.000000001"), "2024-01-31 12:00:00.000000001", datetime.min],
            [pd.Timestamp("2024-01-31 12:00:00.000000002"), "2024-01-31 12:00:00.000000002"],
        ),
        (
            pa.array([datetime(2024, 7, 1, 10, tzinfo=UTC)], pa.timestamp("s", "Europe/Paris")),
            ["2024-07-01 11:59"],
            ["2024-07-01 12:00"],
        ),
        (
            pa.array([NOON.replace(tzinfo=UTC)], pa.timestamp("us", "Asia/Tokyo")),
            [NOON.replace(tzinfo=timezone(timedelta(hours=1))), "2024-01-31 20:59", date(2024, 1, 31)],
            [NOON.replace(tzinfo=UTC), "2024-01-31 21:00", "2024-01-31T12:00Z"],
        ),
    ],
)
def test_after_is_exact(time, before, not_before):
    assert [arrivals_along_a_chain(time, after) for after in before] == [1] * len(before)
    assert [arrivals_along_a_chain(time, after) for after in not_before] == [0] * len(not_before)


@pytest.mark.parametrize(
    ("time", "after", "message"),
    [
        ("day", None, "day"),
        ("name", None, "name"),
        ("at", 5, "after must be a date or a time"),
        ("at", "soon", "after must be a date or a time"),
        ("at", pd.NaT, "after must be a date or a time"),
        ("at", NOON.replace(tzinfo=UTC), "has a time zone"),
        ("step", NOON, "after must be a number"),
        ("step", nan, "after must be a number"),
    ],
)
def test_bad_times(time, after, message):
    graph = shoal.Graph({"source": [1], "target": [2], "at": [NOON], "step": [1], "name": ["x"]})
    with pytest.raises(shoal.InputError, match=message):
        graph.earliest_arrivals(1, time, after=after)


@given(samples(), setups, st.randoms())
def test_topological_order(sample, setup, random):
    order = random.sample(sample.vertices, len(sample.vertices))
    edges = [(*sorted(edge[:2], key=order.index), edge[2]) for edge in sample.edges if edge[0] != edge[1]]
    sample = sample._replace(edges=edges, directed=True)
    levels = nx.topological_generations(as_networkx(sample))
    with under(setup):
        found = answers(sample.graph().topological_order())
    assert found == {vertex: level for level, vertices in enumerate(levels) for vertex in vertices}


@given(samples(), setups)
def test_a_cycle_is_shown(sample, setup):
    peer = as_networkx(sample := sample._replace(directed=True))
    if nx.is_directed_acyclic_graph(peer):
        return
    with pytest.raises(shoal.InputError) as usual:
        sample.graph().topological_order()
    with under(setup), pytest.raises(shoal.InputError, match=re.escape(str(usual.value))):
        sample.graph().topological_order()
    cycle = [*map(literal_eval, re.search("the cycle (.*);", str(usual.value))[1].split(" -> "))]
    assert cycle[0] == cycle[-1]
    assert len(set(cycle)) == len(cycle) - 1
    assert all(... in pair or peer.has_edge(*pair) for pair in pairwise(cycle))


@pytest.mark.parametrize(("setup", "length"), [(Setup(2, Tuning()), 10**6), (CLUSTER, 2000)])
def test_a_long_chain(setup, length):
    ids = np.random.default_rng(0).permutation(length)
    with under(setup), copies_allowed():
        levels = shoal.Graph({"source": ids[:-1], "target": ids[1:]}).topological_order().to_arrow()["level"]
        with pytest.raises(shoal.InputError, match=r"cycle (\d+) -> \.\.\.( -> \d+){11} -> \1;"):
            shoal.Graph({"source": ids, "target": np.roll(ids, 1)}).topological_order()
    assert np.array_equal(levels, ids.argsort())


def test_an_undirected_graph_has_no_order():
    with pytest.raises(shoal.InputError, match="an undirected graph has no topological order"):
        graph_of((1, 2), directed=False).topological_order()


def test_an_empty_graph():
    graph = shoal.Graph({"source": [1], "target": [2], "at": [3]}).subgraph(vertices=[])
    for result in graph.topological_order(), graph.neighborhoods([], 2), graph.earliest_arrivals([], "at"):
        assert rows(result) == []


def test_a_cluster_counts_the_ids_that_it_drops():
    with under(CLUSTER), copies_allowed():
        graph, starts = shoal.Graph([(1, 2), (2, 3)]), shoal.table({"id": [1, 8, 9]})
        assert graph.neighborhoods(starts, 1, invalid="drop").counters == {"dropped_starts": 2}
        assert graph.distances(1, [3, 7], invalid="drop").counters == {"dropped_targets": 1}
