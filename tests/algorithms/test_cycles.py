"""`cycles`, against brute force and NetworkX."""

import math
import signal
import threading
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise, permutations

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.algorithms.times import edge_times, time_column
from shoal.runtime.events import listening
from tests.support.graphs import ON_DISK, SMALL, TINY, copies_allowed, setups, under


def graph_with(edges, time_type=None, **options):
    """Each edge is (source, target, time), and gets its position as `row`."""
    sources, targets, times = zip(*edges, strict=True)
    columns = {"source": sources, "target": targets, "time": pa.array(times, time_type)}
    return shoal.Graph(pa.table(columns | {"row": range(len(edges))}), **options)


def listed(table):
    rows = table.to_arrow().to_pylist()
    assert all(row["length"] == len(row["vertices"]) == len(row["edges"]) for row in rows)
    return [(tuple(row["vertices"]), tuple(edge["row"] for edge in row["edges"])) for row in rows]


def brute_force(edges, directed, shortest, longest, is_timed=False, within=None):
    """Of the closed walks along the same edges, the first in the documented order stands for the cycle."""
    arcs = {}
    for row, (source, target, _) in enumerate(edges):
        for tail, head in {(source, target)} if directed else {(source, target), (target, source)}:
            arcs.setdefault(tail, []).append((head, row))

    def is_in_time(rows):
        times = [edges[row][2] for row in rows]
        if any(time is None or time != time for time in times):
            return False
        return all(a < b for a, b in pairwise(times)) and (within is None or times[-1] <= times[0] + within)

    def extend(vertices, rows):
        for head, row in arcs.get(vertices[-1], []):
            if row in rows or (is_timed and not is_in_time((*rows, row))):
                continue
            if head == vertices[0] and len(vertices) >= shortest:
                yield vertices, (*rows, row)
            elif head not in vertices and len(vertices) < longest:
                yield from extend((*vertices, head), (*rows, row))

    walks = sorted((walk for start in arcs for walk in extend((start,), ())), key=lambda w: (w[0][0], w[1]))
    return sorted({frozenset(walk[1]): walk for walk in reversed(walks)}.values())


@st.composite
def multigraphs(draw):
    names = draw(st.sampled_from([[5, -3, 2**62, 0, 9, 4, 8], ["b", "", "é", "a", "ab", "7", "c"]]))
    end = st.sampled_from(names[: draw(st.integers(2, 7))])
    is_float = draw(st.booleans())
    odd = [None, math.nan, math.inf, -math.inf, -0.0, 0.5] if is_float else [None, 2**63 - 1, 1 - 2**63]
    time = st.sampled_from([*range(-6, 12), *odd])
    return draw(
        st.lists(st.tuples(end, end, time), min_size=1, max_size=22)
    ), pa.float64() if is_float else pa.int64()


@given(
    multigraphs(),
    st.booleans(),
    st.integers(1, 3),
    st.integers(0, 4),
    st.sampled_from([False, None, 0, 3, 9]),
    setups,
)
def test_cycles_are_those_of_brute_force(sample, directed, shortest, more, within, setup):
    edges, time_type = sample
    options = {} if within is False else {"increasing": "time", "within": within}
    expected = brute_force(edges, directed, shortest, shortest + more, bool(options), options.get("within"))
    with under(setup), copies_allowed():
        table = graph_with(edges, time_type, directed=directed).cycles(
            shortest + more, min_length=shortest, **options
        )
        assert sorted(listed(table)) == expected
        assert table.count() == len(expected)


def skewed(seed, vertex_count, edge_count, last_time):
    draw = np.random.default_rng(seed)
    ends = draw.permutation(vertex_count)[(vertex_count * draw.random((2, edge_count)) ** 2).astype(int)]
    return list(zip(*ends.tolist(), draw.integers(0, last_time, edge_count).tolist(), strict=True))


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize(("longest", "within"), [(3, None), (5, 25), (9, 12)])
def test_cycles_through_hubs_are_the_same_rows_everywhere(directed, longest, within):
    edges, answers = skewed(longest, 60, 700 if directed else 400, 100), []
    for setup in (SMALL._replace(threads=1), ON_DISK, SMALL._replace(workers=3)):
        with under(setup), copies_allowed():
            answers.append(
                listed(graph_with(edges, directed=directed).cycles(longest, increasing="time", within=within))
            )
    assert answers[0] == answers[1] == answers[2]
    assert sorted(answers[0]) == brute_force(edges, directed, 2, longest, True, within)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize(("vertex_count", "edge_count", "longest"), [(150, 500, 5), (18, 36, 10**9)])
def test_cycles_are_those_of_networkx(directed, vertex_count, edge_count, longest):
    peer = (nx.DiGraph if directed else nx.Graph)(edge[:2] for edge in skewed(1, vertex_count, edge_count, 1))

    def edges_of(cycle):
        return frozenset(map(tuple if directed else frozenset, pairwise([*cycle, cycle[0]])))

    with under(TINY):
        table = shoal.Graph(list(peer.edges), directed=directed).cycles(longest, min_length=1)
        found = table.to_arrow()["vertices"].to_pylist()
    assert Counter(map(edges_of, found)) == Counter(map(edges_of, nx.simple_cycles(peer, longest)))


def test_timed_cycles_are_found_when_their_paths_overflow_the_sieve():
    """From each first edge, three ways lead on at each step. Enough edges follow for a range to be long."""
    edges = [(0, 1, 0)] * 600 + [(step, step + 1, step) for step in (1, 2) for _ in range(3)] + [(3, 0, 3)]
    edges += [(4, 5, 0)] * 40_000
    with under(SMALL._replace(threads=1)):
        assert graph_with(edges).cycles(4, increasing="time").count() == 600 * 3 * 3


def test_a_long_ring_is_one_cycle():
    ring = np.random.default_rng(0).permutation(20_000).tolist()
    graph = graph_with([(ring[at - 1], ring[at], at) for at in range(len(ring))])
    assert graph.cycles(len(ring)).to_arrow()["length"].to_pylist() == [len(ring)]
    assert graph.cycles(len(ring) - 1).count() == 0


@pytest.mark.parametrize("options", [{}, {"increasing": "time"}, {"increasing": "time", "within": 10**6}])
def test_a_hub_does_not_take_square_time(options):
    """The hubs -1 and -2 make 4e10 paths. Only one edge leads back."""
    count = 200_000
    edges = [
        edge
        for at in range(count)
        for edge in ((at, -1, at), (-1, count + at, count + at), (count + at, -2, 2 * count + at))
    ]
    edges.append((-2, 7, 3 * count))
    assert graph_with(edges).cycles(5, **options).count() == count


NOON = datetime(2024, 3, 1, 12)


@pytest.mark.parametrize(
    ("time_type", "first", "last", "enough", "too_little"),
    [
        (pa.int64(), 2**62 + 1, 2**62 + 2, 1, 0.99),
        (pa.int64(), 1 - 2**63, 2**63 - 1, 2**64 - 2, str(2**64 - 3)),
        (pa.uint8(), 3, 255, math.inf, "251"),
        (pa.float32(), -0.25, 0.5, 0.75, 0.7499),
        (pa.decimal128(9, 2), Decimal("-0.10"), Decimal("0.20"), 0.3, 0.299),
        (pa.date32(), date(2024, 2, 28), date(2024, 3, 1), timedelta(2), "47 hours"),
        (pa.date64(), date(2024, 2, 28), date(2024, 3, 1), np.timedelta64(2, "D"), "1d 23h"),
        (pa.timestamp("s"), NOON, NOON + timedelta(1), "1 day", timedelta(1, 0, -1)),
        (
            pa.timestamp("us", "UTC"),
            NOON.replace(tzinfo=UTC),
            NOON.replace(hour=13, minute=30, tzinfo=UTC),
            "1.5h",
            "89 min",
        ),
        (pa.timestamp("ns"), 2**62, 2**62 + 1001, "1001 ns", timedelta(microseconds=1)),
    ],
)
def test_times_are_compared_exactly(time_type, first, last, enough, too_little):
    graph = graph_with([(1, 2, last), (2, 1, first), (1, 2, None), (1, 2, first)], time_type)
    assert listed(graph.cycles(2, increasing="time", within=enough)) == [((2, 1), (1, 0))]
    assert listed(graph.cycles(2, increasing="time", within=too_little)) == []
    store = graph._handle.collect()
    column = time_column(store, "time", "increasing")
    assert column.decoded(edge_times(store, column)).to_pylist() == graph.edges.to_arrow()["time"].to_pylist()


@pytest.mark.parametrize(
    ("time", "arguments", "message"),
    [
        (1, {"max_length": 0}, "max_length must be a whole number"),
        (1, {"min_length": 4}, "below min_length"),
        (1, {"within": 3}, "name that with increasing"),
        (1, {"increasing": "hour"}, "no such column; they have time, row"),
        ("soon", {"increasing": "time"}, "be like 2024-01-31 12:00:00.*soon"),
        (True, {"increasing": "time"}, "must hold numbers, dates or timestamps"),
        (-(2**63), {"increasing": "time"}, "fit in 64 bits"),
        (1, {"increasing": "time", "within": "1 day"}, "give a number"),
        (NOON, {"increasing": "time", "within": 3600}, "give a timedelta"),
        *(
            (NOON, {"increasing": "time", "within": within}, "within must be a number, a timedelta or text")
            for within in (-1, math.nan, True, "1 month", "", timedelta(-1), np.timedelta64(1, "M"), [1])
        ),
    ],
)
def test_wrong_arguments_are_explained(time, arguments, message):
    with pytest.raises(shoal.InputError, match=message):
        graph_with([(1, 2, time)]).cycles(**{"max_length": 3} | arguments)


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize(
    ("first", "last", "enough", "too_little"),
    [
        ("2024-01-31 23:00:00", "2024-02-01T01:00:00.5", "3 hours", "2 hours"),
        ("2024-01-31T12:00:00+02:00", "2024-01-31T11:00:00Z", "1 hour", "59 minutes"),
        ("2024-01-31", "2024-02-01", "1 day", "23 hours"),
        ("9.50", "10.00", "0.5", "0.4"),
    ],
)
def test_times_in_a_csv_file(tmp_path, workers, first, last, enough, too_little):
    (path := tmp_path / "payments.csv").write_text(f"source,target,time\n1,2,\n1,2,{last}\n2,1,{first}\n")
    with under(TINY._replace(workers=workers)), copies_allowed():
        graph = shoal.read_graph(path)
        assert graph.cycles(2, increasing="time", within=enough).to_arrow()["vertices"].to_pylist() == [
            [2, 1]
        ]
        assert graph.cycles(2, increasing="time", within=too_little).count() == 0


@pytest.mark.parametrize("workers", [0, 2])
def test_compound_ids_and_no_edges(workers):
    edges = pa.table({"bank": ["x", "y"], "payer": [1, 1], "to": ["y", "x"], "payee": [1, 1], "time": [2, 1]})
    options = {"source": ["bank", "payer"], "target": ["to", "payee"]}
    with under(TINY._replace(workers=workers)), copies_allowed():
        graph = shoal.Graph(edges, **options)
        rows = graph.cycles(2, increasing="time").to_arrow()
        none = shoal.Graph(edges[:0], **options).cycles(2, increasing="time").to_arrow()
        assert rows["vertices"].to_pylist() == [graph.vertices.to_arrow()["id"].to_pylist()[::-1]]
        assert rows["edges"].to_pylist() == [graph.edges.to_arrow().to_pylist()[::-1]]
    assert (none.num_rows, none.column_names) == (0, ["length", "vertices", "edges"])


def test_an_astronomical_answer_streams_and_stops_at_ctrl_c():
    table = shoal.Graph(list(permutations(range(40), 2))).cycles(30)
    assert len({tuple(cycle) for cycle in table.head(5000).to_arrow()["vertices"].to_pylist()}) == 5000
    before = set(threading.enumerate())
    with listening(lambda _: signal.raise_signal(signal.SIGINT)), pytest.raises(KeyboardInterrupt):
        table.count()
    assert set(threading.enumerate()) <= before
