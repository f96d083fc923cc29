"""`previous`, `apart`, `pairs` and `labels` read their ids alike, whoever saved the table."""

import uuid

import duckdb
import pandas as pd
import pyarrow as pa
import pytest
from graphs import TINY, Setup, under

import shoal
from shoal.graph.tuning import Tuning

pytestmark = pytest.mark.filterwarnings("error::shoal.ShoalWarning")

CHAIN = [(1, 2, 0.9), (2, 3, 0.8)]
LINKS = "source_dataset_l,source_dataset_r,unique_id_l,unique_id_r\ncrm,shop,1,2\n"
SETUPS = {
    "memory": Setup(2, Tuning()),
    "disk": TINY._replace(budget=2000),
    "cluster": Setup(1, Tuning(first_index=2**32 - 3), workers=3),
}


@pytest.fixture(params=SETUPS)
def anywhere(request):
    with under(SETUPS[request.param]):
        yield


@pytest.fixture
def csv(tmp_path):
    def saved(text, name="table.csv"):
        (tmp_path / name).write_text(text)
        return shoal.read(tmp_path / name)

    return saved


def labels(result):
    return result.to_arrow()["component"].to_pylist()


@pytest.mark.parametrize(
    "text",
    [
        "ticket,customer,duplicate\n2,1,3\n",
        "id,record,not_same_as\n900,1,3\n",
        "id1,id2,id3\n1,2,3\n",
        "1,2,3\n",
        "id\n1\n",
    ],
)
def test_unclear_pairs_are_refused(text, csv):
    with pytest.raises(shoal.InputError, match=r"pairs of apart: it has '.* Call them source,target"):
        shoal.Graph(CHAIN).components(apart=csv(text))


@pytest.mark.parametrize(
    "text",
    [
        "1,3\n",
        "reason,record,not_same_as\ntwins,1,3\n",
        "ticket,left_id,right_id\n2,1,3\n",
        ",record,not_same_as\n0,1,3\n",
        "source,target\n1.0,3.0\n",
    ],
)
def test_clear_pairs_are_found(text, csv, anywhere):
    assert labels(shoal.Graph(CHAIN).components(apart=csv(text))) == [1, 1, 3]


def test_pairs_of_text_ids(csv):
    graph = shoal.Graph([("ann", "bo"), ("bo", "cy")])
    assert labels(graph.components(apart=csv("why,record,twin\nborn apart,ann,cy\n"))) == ["ann", "ann", "cy"]
    with pytest.raises(shoal.InputError, match="cannot tell"):
        graph.components(apart=csv("why,record,twin\nbo,ann,cy\n"))
    with pytest.raises(shoal.InputError, match="Give it the header source,target"):
        graph.components(apart=csv("ann,cy\n"))


def test_pairs_of_another_type_are_converted_or_are_no_vertices(csv):
    assert labels(shoal.Graph([("1", "2")]).components(apart=[(1, 2)])) == ["1", "2"]
    with pytest.warns(shoal.ShoalWarning, match="1 of the 2 pairs"):
        gaps = pd.DataFrame({"source": [1, 2], "target": [3, None]})
        assert labels(shoal.Graph(CHAIN).components(apart=gaps)) == [1, 1, 3]
    graph = shoal.Graph(csv(LINKS, "links.csv"))
    with pytest.warns(shoal.ShoalWarning, match="1 of the 2 pairs .*W9"):
        found = graph.components(apart=csv(f"{LINKS}crm,web,1,W9\n"))
    for result in found, graph.components(apart=[(("crm", 1), ("shop", 2))]):
        assert [label["unique_id_l"] for label in labels(result)] == [1, 2]


@pytest.mark.parametrize(
    ("edges", "old", "vertex"),
    [
        ([("0998", "1700")], {"id": [998, 1700], "component": [998, 998]}, "'0998'"),
        ([("0998", "0")], {"id": ["0", "998"], "component": ["0", "0"]}, "'0998'"),
        ([(998, 1700)], {"id": ["0998", "1700"], "component": ["0998", "0998"]}, "998"),
        ([(("a", "01"), ("a", "x"))], {"id": [{"set": "a", "row": 1}], "component": [5]}, "'01'"),
    ],
)
def test_lost_zeros_are_refused(edges, old, vertex, anywhere):
    with pytest.raises(shoal.InputError, match=f"{vertex}.* leading zeros"):
        shoal.Graph(edges).components(previous=old)


def test_zeros_may_tell_two_records_apart(anywhere):
    old = {"id": ["07", "7", "8"], "component": ["07", "7", "7"]}
    assert labels(shoal.Graph([("7", "8"), ("08", "9")]).components(previous=old)) == ["08", "7", "7", "08"]


def test_escapes_are_undone(csv, anywhere):
    graph = shoal.Graph([("=a", "b")])
    assert labels(graph.components(apart=csv("source,target\n'=a,b\n"))) == ["=a", "b"]
    summary = graph.summarize(csv("id,component\n'=a,'=a\nb,'=a\n")).to_arrow()
    assert (summary["component"].to_pylist(), summary["size"].to_pylist()) == (["=a"], [2])


def test_whole_floats_in_csv_are_integers(csv, anywhere):
    graph, table = shoal.Graph(CHAIN), csv("id,component\n1,2.0\n2,2.0\n3,\n")
    assert labels(graph.components(previous=table)) == [2, 2, 2]
    assert graph.summarize(table).to_arrow()["component"] == pa.chunked_array([[2]])


def test_ids_that_look_like_floats_stay(csv):
    graph = shoal.Graph([("1.0", "2.0")])
    with pytest.warns(shoal.ShoalWarning, match="read as text"):
        assert labels(graph.components(previous=csv("id,component\n1.0,2.0\n2.0,2.0\n"))) == ["2.0", "2.0"]


def test_parts_match_whether_or_not_there_is_a_table_of_vertices(csv):
    links, records = csv(LINKS), {"source_dataset": ["crm", "shop"], "unique_id": [1, 2]}
    graphs = shoal.Graph(links), shoal.Graph(links, vertices=records, id=tuple(records))
    for before, after in graphs, graphs[::-1]:
        old = before.components().flatten()
        assert after.components(previous=old).changes.count() == 0
        assert after.summarize(old).to_arrow()["size"].to_pylist() == [2]
    with pytest.raises(shoal.InputError, match="id_source_dataset_l and id_unique_id_l"):
        graphs[0].components(previous={"id_a": ["crm"], "id_b": [1], "component": [1]})


def test_labels_of_no_vertex_are_refused(anywhere):
    with pytest.raises(shoal.InputError, match="its first id is 'x', and the graph's is 1"):
        shoal.Graph(CHAIN).summarize({"id": ["x"], "label": [1]})


def test_printed_structs_get_the_advice_to_flatten(csv, tmp_path):
    graph = shoal.Graph(csv(LINKS))
    answer = graph.components().to_arrow()
    answer.to_pandas().to_csv(tmp_path / "pandas.csv", index=False)
    duckdb.from_arrow(answer).write_csv(str(tmp_path / "duckdb.csv"))
    for name in "pandas.csv", "duckdb.csv":
        for run in graph.summarize, lambda table: graph.components(previous=table):
            with pytest.raises(shoal.InputError, match="flatten"):
                run(shoal.read(tmp_path / name))


def test_uuids_may_be_bytes():
    ids = [uuid.UUID(int=1), uuid.UUID(int=2)]
    graph, one, other = shoal.Graph([tuple(ids)]), *(id.bytes for id in ids)
    assert graph.summarize({"id": [one, other], "label": [5, 5]}).to_arrow()["size"].to_pylist() == [2]
    assert labels(graph.components(apart=[(one, other)])) == ids


def test_a_row_with_no_id_only_reserves_its_label(csv, anywhere):
    old = {"id": ["a", None, None], "component": ["a", "c", "old"]}
    for previous in old, csv("id,component\na,a\n,c\n,old\n"):
        result = shoal.Graph([("a", "b"), ("c", "d")]).components(previous=previous)
        assert labels(result) == ["a", "a", "d", "d"]
        assert result.changes.to_arrow().to_pylist() == [{"old": None, "new": "d", "members": 2}]


def test_pairs_say_their_kinds():
    graph = shoal.Graph({"u": [1, 1, 2], "i": [1, 2, 1]}, source="u", target="i", kinds=("user", "item"))
    scores = graph.similarity(pairs=[(("user", 1), ("user", 2))])
    assert scores.to_arrow()["similarity"].to_pylist() == [0.5]
    found = labels(graph.components(apart={"user": [2], "item": [1]}))
    assert [tuple(label.values()) for label in found] == [("item", 1)] * 3 + [("user", 2)]
    with pytest.raises(shoal.InputError, match="source_kind,source_id,target_kind,target_id"):
        graph.components(apart={"u": [2], "i": [1]})


def test_labels_may_be_in_networkxs_forms():
    for partition in {1: 0, 2: 0, 3: 1}, [{1, 2}, {3}], iter([frozenset({1, 2}), frozenset({3})]):
        found = shoal.Graph(CHAIN).summarize(partition).select("label", "size").to_arrow()
        assert found.to_pydict() == {"label": [0, 1], "size": [2, 1]}
