"""From tables to graphs: ids of every type, columns, vertex lists and rows that cannot be used."""

import uuid
from contextlib import nullcontext
from decimal import Decimal

import duckdb
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from effort import examples
from graphs import TINY, answers, graph_of, setups, under
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.api.graph import describe
from shoal.graph.ids.dictionary import IdText


def chain(ids):
    """A path through the ids, whose component is labelled by the smallest."""
    return shoal.Graph(pa.table({"source": ids[:-1], "target": ids[1:]}))


def read(tmp_path, text, **options):
    (tmp_path / "edges.csv").write_text(text)
    return shoal.read_graph(tmp_path / "edges.csv", **options)


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([5, -3, 100], pa.int8()),
        pa.array([7, 2**32 - 1, 0], pa.uint32()),
        pa.array([-1, 2**63 - 1, -(2**63), 2**53, 2**53 + 1]),
        pa.array([2**64 - 1, 3, 2**63], pa.uint64()),
        pa.array([10, 20, 4_000_000_000_000]),
        pa.array(["é", "", "007", "7", "NA", "z"]),
        pa.array(["b", "a"], pa.large_string()),
        pa.array([b"\xff", b"a\0", b"a", b"a\0\0", b""]),
        pa.array([b"zz", b"\0\1"], pa.binary(2)),
        pa.array([uuid.UUID(int=2**127).bytes, uuid.UUID(int=5).bytes], pa.uuid()),
    ],
    ids=lambda ids: str(ids.type),
)
def test_ids_come_back_exactly_as_given(ids):
    values, graph = ids.to_pylist(), chain(ids)
    result = graph.components().to_arrow()
    assert result.schema.types == [ids.type, ids.type]
    assert result.to_pydict() == {"id": sorted(values), "component": [min(values)] * len(values)}
    for hops, value in enumerate(values):
        text = value.hex() if isinstance(value, bytes) else str(value)
        assert answers(graph.bfs(value))[values[-1]] == len(values) - 1 - hops
        assert answers(graph.bfs(IdText(text)))[value] == 0


@examples(40)
@given(st.integers(0, 2**32), st.integers(1, 600), st.integers(0, 30), st.sampled_from([1, 2, 256]), setups)
def test_byte_strings_are_sorted_and_kept_distinct(seed, count, longest, alphabet, setup):
    random = np.random.default_rng(seed)
    prefixes = [b"", b"https://example.org/a/long/shared/prefix/"]
    ids = [
        prefixes[random.integers(2)]
        + random.integers(0, alphabet, random.integers(longest + 1), np.uint8).tobytes()
        for _ in range(count)
    ]
    with under(setup):
        graph = shoal.Graph({"source": ids, "target": ids[::-1]})
        assert answers(graph.components()) == {
            vertex: min(part)
            for part in nx.connected_components(nx.Graph(zip(ids, ids[::-1], strict=True)))
            for vertex in part
        }
        assert graph.components().to_arrow()["id"].to_pylist() == sorted(set(ids))


def test_integers_that_start_small_and_turn_scattered():
    ids = np.r_[np.arange(50_000), np.random.default_rng(0).integers(-(2**63), 2**63, 150_000), np.arange(9)]
    batches = [pa.record_batch({"source": part, "target": part[::-1]}) for part in np.array_split(ids, 11)]
    result = shoal.Graph(pa.Table.from_batches(batches)).components().to_arrow()
    assert np.array_equal(result["id"], np.unique(ids))
    expected = {}
    for part in np.array_split(ids, 11):
        for one, other in zip(part[9:-9].tolist(), part[::-1][9:-9].tolist(), strict=True):
            expected[one] = min(one, other)
    assert expected.items() <= answers(shoal.table(result)).items()


def test_over_two_gibibytes_of_string_ids():
    count, width = 2100, 2**20
    text = np.full((count, width), ord("x"), np.uint8)
    text[:, :4] = np.frombuffer("".join(f"{it:04}" for it in range(count)[::-1]).encode(), np.uint8).reshape(
        -1, 4
    )
    offsets = pa.py_buffer(np.arange(0, 101 * width, width, dtype=np.int32))
    chunks = [
        pa.Array.from_buffers(pa.string(), 100, [None, offsets, pa.py_buffer(it)])
        for it in np.split(text, 21)
    ]
    ids = pa.chunked_array(chunks)
    table = shoal.Graph(pa.table({"source": ids, "target": pa.repeat("y", count)})).triangles().to_arrow()
    assert table["id"].type == pa.large_string()
    assert [table["id"][row].as_py()[:5] for row in (0, 1, -2, -1)] == ["0000x", "0001x", "2099x", "y"]


def test_text_ids_are_integers_only_if_every_one_reads_back(tmp_path):
    rows = "".join(f"{number},{number + 1}\n" for number in range(1_100_000))
    graph = read(tmp_path, f"source,target\n{rows}007,x\n")
    labels = graph.components().filter("id IN ('7', '007', '1000000')")
    assert answers(labels) == {"007": "007", "1000000": "0", "7": "0"}
    assert answers(read(tmp_path, f"-1,{2**64 - 1}\n").components()) == {"-1": "-1", str(2**64 - 1): "-1"}
    assert answers(read(tmp_path, f"1,{2**64 - 1}\n").components()) == {1: 1, 2**64 - 1: 1}
    assert read(tmp_path, "9007199254740992,9007199254740993,0.5\n").vertex_count == 2
    assert list(answers(read(tmp_path, "from,to\nNA,null\nnan,C#\n1.10,1.1\n").triangles())) == [
        *("1.1", "1.10", "C#", "NA", "nan", "null")
    ]


@examples(10)
@given(st.permutations([("pear", "fig"), ("kiwi", "fig"), ("lime", "plum")]), setups)
def test_labels_ignore_row_order_and_partitions(rows, setup):
    with under(setup):
        vertices = {"id": ["pear", "yam", "fig", "kiwi", "lime", "plum"]}
        labels = answers(graph_of(*rows, vertices=vertices, directed=False).components())
    assert labels == {
        "fig": "fig",
        "kiwi": "fig",
        "lime": "lime",
        "pear": "fig",
        "plum": "lime",
        "yam": "yam",
    }


@pytest.mark.parametrize(
    ("sources", "targets", "message"),
    [
        ([1], ["1"], "give them one type"),
        ([1.5], [2.0], "not exact 64-bit integers"),
        ([2.0**53], [2.0], "not exact 64-bit integers"),
        ([Decimal(2**70)], [Decimal(1)], "not exact 64-bit integers"),
        ([True], [False], "ids must be integers"),
        ([-1], pa.array([2**63], pa.uint64()), "cast them to strings"),
    ],
)
def test_ids_that_could_merge_or_split_are_refused(sources, targets, message):
    with pytest.raises(shoal.InputError, match=message):
        shoal.Graph(pa.table({"source": sources, "target": targets}))


def test_ids_of_several_columns():
    pairs = {"f": ["b", "a", "b"], "r": [10, 2, 9], "g": ["b", "b", "c"], "s": [9, 10, 1]}
    records = pa.table({"file": ["c", "a", "b", "b", "a"], "row": [1, 2, 9, 10, 3], "size": range(5)})
    with under(TINY):
        graph = shoal.Graph(pairs, source=("f", "r"), target=("g", "s"), vertices=records, id=("file", "row"))
        rows = graph.components().to_arrow().to_pylist()
        assert graph.bfs(IdText('{"file":"b","row":10}')).to_arrow()["hops"].to_pylist() == [
            None,
            None,
            1,
            0,
            2,
        ]
        assert (
            graph.with_vertices(graph.bfs(IdText("b,9")))
            .subgraph(vertices="hops >= 0 AND file > 'a'")
            .edge_count
            == 1
        )
    assert [tuple(row["id"].values()) for row in rows] == [("a", 2), ("a", 3), ("b", 9), ("b", 10), ("c", 1)]
    assert [row["component"] for row in rows] == [{"file": "a", "row": row} for row in (2, 3, 2, 2, 2)]


def test_missing_and_unlisted_endpoints_are_named_or_dropped(tmp_path):
    text = "source,target,weight\n1,2,5\n\n,,\n3,,6\n9,1,7\n2,3,8\n"
    with pytest.raises(shoal.InputError, match=r"edges.csv, line 5: column 'target' has no id"):
        read(tmp_path, text)
    vertices = {"id": [1, 2, 3, 4]}
    with pytest.raises(shoal.InputError, match=r"edges.csv, line 3: 'x', in column 'source', is not among"):
        read(tmp_path, "source,target\n1,2\nx,1\n", vertices=vertices)
    result = read(tmp_path, text + "x,1,1\n", vertices=vertices, invalid="drop").shortest_paths(1)
    assert (answers(result), result.counters) == ({1: 0, 2: 5, 3: 13, 4: None}, {"dropped_edges": 3})


@pytest.mark.parametrize(
    ("names", "distance", "unused"),
    [
        (["Weight", "TO", "From"], {2: 1, 3: 0}, None),
        (["a", "b", "c"], {1: 0, 2: 1}, "c"),
        (["DST", "src", "weight"], {1: 3, 2: 0}, None),
        (["weight", "a", "b"], {2: 0, 3: 1}, None),
        (["target", "citing", "year"], {1: 1, 2: 0}, "year"),
        (["from", "to", "distance"], {1: 0, 2: 1}, "distance"),
    ],
)
def test_columns_are_found_by_their_usual_names(names, distance, unused):
    table, start = pa.table([[1], [2], [3]], names), min(distance, key=distance.get)
    expected = (
        (pytest.raises, shoal.InputError) if unused == "distance" else (pytest.warns, shoal.ShoalWarning)
    )
    with expected[0](expected[1], match=f"weighs? 1.*one of {unused}") if unused else nullcontext():
        assert answers(shoal.Graph(table).shortest_paths(start)) == distance
    assert not unused or answers(shoal.Graph(table, weight=False).shortest_paths(start)) == distance


def test_origin_columns_are_no_weight(tmp_path):
    assert dict(describe(read(tmp_path, "1,2\n", origin=True)))["weight"] == "none"


def test_wide_integers_and_uuids_written_as_text(tmp_path):
    wide = duckdb.sql(f"SELECT {2**64 - 1}::HUGEINT AS a, 2::HUGEINT AS b")
    assert answers(shoal.Graph(wide).components()) == {2: 2, 2**64 - 1: 2}
    graph = chain(pa.array([uuid.UUID(int=number).bytes for number in (171, 5)], pa.uuid()))
    graph.bfs(uuid.UUID(int=171)).write(tmp_path / "hops.csv")
    far = graph.with_vertices(shoal.read(tmp_path / "hops.csv")).subgraph(vertices="hops = 1")
    assert list(answers(far.components())) == [uuid.UUID(int=5)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "x"}, "has no column 'x', only 'a', 'b'"),
        ({"source": "a", "target": "a"}, "must be different columns"),
        ({"source": 0}, "chosen by name"),
        ({"invalid": "skip"}, "invalid must be"),
        ({"vertices": {"name": [1], "size": [2]}}, "has no column 'id'"),
        ({"vertices": {"id": [1, 2, 1], "size": [1, 2, 3]}}, "row 3: vertex 1 is listed a second time"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(shoal.InputError, match=message):
        shoal.Graph({"a": [1], "b": [2]}, **options)


def test_a_third_column_that_is_no_weight_fails_only_when_used(tmp_path):
    graph = read(tmp_path, "1,2,0.5\n2,3,red\n")
    assert answers(graph.bfs(1))[3] == 2
    with pytest.raises(shoal.InputError, match="line 2: the weight 'red' is not a number"):
        graph.shortest_paths(1)
    assert answers(read(tmp_path, "1,2,0.5\n2,3,red\n", weight=False).shortest_paths(1))[3] == 2


EDGES = {"source": [2, 0, 0], "target": [1, 2, 1], "weight": [1.0, 2.0, 7.0]}


@pytest.mark.parametrize(
    "convert",
    [
        pa.table,
        pd.DataFrame,
        pl.DataFrame,
        lambda edges: duckdb.from_arrow(pa.table(edges)),
        lambda edges: pa.table(edges).to_reader(),
        lambda edges: np.column_stack(list(edges.values())),
        lambda edges: pd.DataFrame(edges).to_records(index=False),
        lambda edges: scipy.sparse.csr_array((edges["weight"], (edges["source"], edges["target"])), (3, 3)),
        lambda edges: nx.from_pandas_edgelist(pd.DataFrame(edges), edge_attr=True, create_using=nx.DiGraph),
    ],
)
def test_edges_from_other_libraries(convert):
    assert answers(shoal.Graph(convert(EDGES)).shortest_paths(0)) == {0: 0, 1: 3, 2: 2}


def test_categories_views_and_gaps_from_dataframes():
    frames = [
        pd.DataFrame({"source": pd.Categorical(["b", "a", None]), "target": pd.Categorical(["c", "b", "z"])}),
        pl.DataFrame({"source": ["b", "a", None], "target": ["c", "b", "z"]}),
        pl.DataFrame({"source": ["b", "a", None], "target": ["c", "b", "z"]}).cast(pl.Categorical),
    ]
    for frame in frames:
        assert answers(shoal.Graph(frame, invalid="drop").components()) == dict.fromkeys("abc", "a")
    with_gap = pd.DataFrame({"source": [1, None], "target": [2, 3]})
    assert answers(shoal.Graph(with_gap, invalid="drop").components()) == {1: 1, 2: 1}


@pytest.mark.parametrize("cls", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_networkx_and_scipy_round_trips(cls):
    peer = cls()
    peer.add_node((9, "z"), size=3)
    peer.add_edge((1, "a"), (2, "a"), weight=2.0, colour="red")
    peer.add_edge((1, "a"), (2, "a"), weight=4.0)
    peer.add_edge((2, "a"), (2, "a"), weight=1.5)
    graph = shoal.Graph(peer)
    back = graph.to_networkx()
    assert type(back) is cls and nx.utils.graphs_equal(back, peer)
    expected = nx.to_scipy_sparse_array(peer, sorted(peer)).toarray()
    assert np.array_equal(graph.to_scipy().toarray(), expected)
    assert np.array_equal(shoal.Graph(graph.to_scipy()).to_scipy().toarray(), expected)


def test_no_networkx_attribute_is_left_out():
    peer = nx.DiGraph()
    peer.add_node(2, id="mine", pos=(0.5, 1.5), code=7)
    peer.add_node(1, code="x", shape=range(3))
    peer.add_edge(2, 1, source="survey", source_="later", share=Decimal(1), tags={"a": 1})
    peer.add_edges_from([(1, 2, {5: "five", "share": 2**70, "tags": {"b": None}})])
    graph = shoal.Graph(peer)
    assert graph.vertices.select("id", "id_", "code", "shape").to_arrow().to_pylist() == [
        {"id": 1, "id_": None, "code": "x", "shape": "range(0, 3)"},
        {"id": 2, "id_": "mine", "code": "7", "shape": None},
    ]
    assert graph.edges.to_arrow().column_names[2:] == ["source__", "source_", "share", "tags", "5"]
    assert nx.utils.graphs_equal(graph.to_networkx(), peer)
    assert nx.utils.graphs_equal(graph.subgraph("source = 1").to_networkx(), peer.edge_subgraph([(1, 2)]))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros((5, 5)), "adjacency matrix"),
        (scipy.sparse.eye(2, 3), "square"),
        (nx.Graph([(1, "a")]), "types"),
    ],
)
def test_foreign_graphs_that_do_not_fit(value, message):
    with pytest.raises(shoal.InputError, match=message):
        shoal.Graph(value)


def test_info_counts_loops_and_repeats():
    edges = [(1, 2), (2, 1), (1, 2), (3, 3)]
    vertices = {"id": [1, 2, 3, 4]}
    directed = dict(describe(graph_of(*edges, vertices=vertices)))
    assert [
        directed[it] for it in ("vertices", "edges", "loops", "repeated edges", "isolated vertices")
    ] == list("44111")
    assert directed["out-degree"] == "min 0, median 1, mean 1.00, max 2"
    undirected = dict(describe(graph_of(*edges, directed=False)))
    assert (undirected["repeated edges"], undirected["degree"]) == ("2", "min 1, median 3, mean 2.33, max 3")
