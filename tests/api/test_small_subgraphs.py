"""A subgraph that keeps a few vertices of a graph whose rows are built."""

import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from effort import examples
from graphs import ON_DISK, SMALL, Sample, answers, plain_label_propagation, samples, setups, under
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.graph.ids.numbering import Numbering
from shoal.graph.storage import columns
from shoal.graph.storage.edges import EdgeList
from shoal.runtime.group.communicator import in_process_workers

SPELLINGS = {
    "integer": lambda number: number * 7 - 100,
    "text": lambda number: f"é{number}",
    "bytes": lambda number: b"\xff%d" % number,
    "uuid": lambda number: uuid.UUID(int=number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128),
    "pair": lambda number: {"system": "abc"[number % 3], "key": number // 3},
}


def rows(table):
    return [tuple(row.values()) for row in table.to_arrow().to_pylist()]


@examples(40)
@given(samples(), setups, st.data())
def test_it_has_the_edges_between_its_vertices_in_input_order(sample, setup, data):
    listed = data.draw(st.lists(st.sampled_from(sample.vertices), min_size=1, max_size=5))
    heaviest = data.draw(st.sampled_from([None, 3]))
    edges = [edge for edge in sample.edges if {*edge[:2]} <= {*listed} and edge[2] < (heaviest or 9)]
    with under(setup):
        graph = sample.graph()
        if data.draw(st.booleans()):
            graph.bfs(listed[0])
        else:
            graph.pagerank(iterations=1)
        small = graph.subgraph(heaviest and f"weight < {heaviest}", listed)
        assert rows(small.edges) == edges
        wanted = plain_label_propagation(Sample(listed, edges, sample.directed), 2)
        assert answers(small.label_propagation(2)) == wanted


def ladder(spelling, count):
    """Shuffled edges from each number to the next and the one after, with a column of each kind."""
    order = np.random.default_rng(0).permutation(2 * count).tolist()
    return pa.table(
        {
            "source": [SPELLINGS[spelling](edge // 2) for edge in order],
            "target": [SPELLINGS[spelling](edge // 2 + 1 + edge % 2) for edge in order],
            "weight": [float(edge) for edge in order],
            "note": [None if edge % 3 else f"edge {edge}" for edge in order],
            "tags": [[edge] * (edge % 3) for edge in order],
        }
    )


@pytest.mark.parametrize(
    ("spelling", "setup"),
    [*((name, SMALL) for name in SPELLINGS), ("text", ON_DISK), ("integer", SMALL._replace(workers=3))],
)
def test_columns_come_along(tmp_path, spelling, setup):
    edges, ids = (
        ladder(spelling, 12_000),
        [SPELLINGS[spelling](number) for number in (7, 5, 6, 6, 900, 10**6)],
    )
    pq.write_table(edges, tmp_path / "edges.parquet", row_group_size=5000)
    wanted = [row for row in edges.to_pylist() if row["source"] in ids and row["target"] in ids]
    with under(setup):
        graph = shoal.read_graph(tmp_path / "edges.parquet", source="source", target="target")
        graph = graph.with_vertices(pa.table({"id": ids[:2], "age": [70, 50]}))
        graph.pagerank(iterations=1)
        for chosen in pa.table({"id": ids}), "age > 0":
            small = graph.subgraph(vertices=chosen)
            assert small.edges.to_arrow().to_pylist() == wanted
            ages = dict.fromkeys(map(str, ids[:5])) | {str(ids[0]): 70, str(ids[1]): 50}
            found = {str(id): age for id, age in rows(small.vertices)}
            assert found == {id: age for id, age in ages.items() if age or not isinstance(chosen, str)}
            wanted = [row for row in wanted if row["source"] in ids[:2] and row["target"] in ids[:2]]
        assert small.subgraph(vertices=pa.table({"id": ids[:1]})).edge_count == 0


@pytest.mark.parametrize("spelling", ["integer", "text"])
def test_after_the_first_it_passes_over_no_ids_edges_or_files(tmp_path, monkeypatch, spelling):
    if in_process_workers.get():
        pytest.skip("on a cluster it takes a pass over the edges")
    pq.write_table(ladder(spelling, 2000), tmp_path / "edges.parquet")
    ids = [SPELLINGS[spelling](number) for number in range(6)]
    graph = shoal.read_graph(tmp_path / "edges.parquet")
    graph.pagerank(iterations=1)
    graph.subgraph(vertices=ids[3:]).edges.to_arrow()
    for owner, name in (Numbering, "add"), (EdgeList, "where"), (columns, "_read_together"):
        monkeypatch.delattr(owner, name)
    small = graph.subgraph(vertices=ids[:3])
    assert sorted(rows(small.edges)) == [
        (ids[0], ids[1], 0, "edge 0", []),
        (ids[0], ids[2], 1, None, [1]),
        (ids[1], ids[2], 2, None, [2, 2]),
    ]


@pytest.mark.parametrize(
    ("condition", "numbers"),
    [
        ("id = 7", [7]),
        ("id IN (9, 3, 3, 5000, -1)", [3, 9]),
        ("id IN (9, NULL, 4.0)", [4, 9]),
        ("id NOT IN (0, 1) AND id <= 3", [2, 3]),
        ("ID < 3 OR 1998 < id", [0, 1, 2, 1999, 2000]),
        ("id BETWEEN 4 AND 9 AND id % 2 = 0", [4, 6, 8]),
        ("id >= 6 AND id < 6", []),
        ("id > 9 AND id < 2", []),
        ("id < 1.5", [0, 1]),
        ("id = 2 OR age = 1995", [2, 5]),
        ("age IN (1, 2)", [1998, 1999]),
        ("age > 1998 AND id < 9", [0, 1]),
        ("id + 1 IN (1, 2)", [0, 1]),
        ("id < 4 AND age < max(age) OVER () - 1 AND count(*) OVER () > 9", [2, 3]),
    ],
)
def test_a_condition_that_bounds_the_ids(condition, numbers):
    graph = shoal.Graph({"source": np.arange(2000), "target": np.arange(1, 2001)})
    graph = graph.with_vertices({"id": np.arange(2001), "age": 2000 - np.arange(2001)})
    assert graph.subgraph(vertices=condition).vertices.to_arrow()["id"].to_pylist() == numbers


def test_text_ids_are_bounded_as_text_and_a_column_called_id_is_not_the_id():
    graph = shoal.Graph([(str(number), f"é{number}") for number in range(1000)])
    for condition, ids in (
        ("id > '997' AND id <= 'é0'", ["998", "999", "é0"]),
        ("id IN ('7', 'it''s')", ["7"]),
    ):
        assert rows(graph.subgraph(vertices=condition).vertices) == [(id,) for id in ids]
    graph = shoal.Graph({"source": np.arange(100), "target": np.arange(1, 101)})
    graph = graph.with_vertices({"key": np.arange(101), "id": 100 - np.arange(101)}, id="key")
    assert graph.subgraph(vertices="id IN (1, 2)").degrees().to_arrow()["id"].to_pylist() == [1, 2]


def test_a_window_in_the_condition_still_sees_every_edge():
    graph = shoal.Graph([(1, 2, 1.0), (2, 3, 2.0), (3, 4, 30.0)])
    graph.bfs(1)
    assert graph.subgraph("weight < avg(weight) OVER ()", vertices=[1, 2, 3]).edge_count == 2


def test_listed_ids_of_another_type_are_converted_or_refused_as_in_a_long_list(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\n1,2\n2,3\n")
    assert rows(shoal.read_graph(tmp_path / "edges.csv").subgraph(vertices=["1", "2", "03"]).edges) == [
        (1, 2)
    ]
    graph = shoal.Graph([(1, 2), (2, 3)])
    assert rows(graph.subgraph(vertices={"id": [2.0, 3.0, None]}).edges) == [(2, 3)]
    assert graph.subgraph(vertices=[]).vertex_count == 0
    with pytest.raises(shoal.InputError, match="give them one type"):
        graph.subgraph(vertices=["1"])
