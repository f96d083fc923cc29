"""Files as other tools write them, all the way to a graph and back."""

import lzma
import tarfile
import uuid
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from reading import saved

import shoal
from shoal import InputError, ShoalWarning


def edges(path, **options):
    return sorted(shoal.read_graph(path, **options).to_networkx().edges())


@pytest.mark.parametrize("name", ["e.csv", "e.txt", "e.jsonl", "e.adj", "parts/a.csv"])
def test_an_empty_edge_file_gets_a_warning(tmp_path, name):
    saved(tmp_path, name, "")
    saved(tmp_path, "parts/b.csv", "")
    with pytest.warns(ShoalWarning, match="is empty, so the graph has no edges"):
        assert shoal.read_graph(tmp_path / name.split("/")[0]).edge_count == 0


def test_an_empty_part_among_others_gets_none(tmp_path):
    saved(tmp_path, "a.csv", "")
    saved(tmp_path, "b.csv", "1,2\n")
    assert edges(tmp_path) == [(1, 2)]


def test_the_row_index_of_a_data_frame_is_no_end(tmp_path):
    pd.DataFrame({"a": [10, 20], "b": [20, 30]}).to_csv(tmp_path / "pandas.csv")
    saved(tmp_path, "r.csv", '"","a","b"\n"1",10,20\n"2",20,30\n')
    assert edges(tmp_path / "pandas.csv") == edges(tmp_path / "r.csv") == [(10, 20), (20, 30)]


def test_a_header_that_leaves_out_the_row_names_names_the_other_columns(tmp_path):
    path = saved(tmp_path, "r.txt", '"a" "b"\n"1" 10 20\n"2" 20 30\n"3" 30 10\n')
    assert edges(path) == [(10, 20), (20, 30), (30, 10)]
    assert edges(path, names=["row", "source", "target"]) == [(10, 20), (20, 30), (30, 10)]


def test_an_arrow_is_no_vertex(tmp_path):
    assert edges(saved(tmp_path, "e.txt", "1 -> 2\n2 -> 3\n")) == [(1, 2), (2, 3)]
    weighted = shoal.read_graph(saved(tmp_path, "w.txt", "1 -> 2 0.5\n2 -> 3 2\n"))
    assert weighted.shortest_paths(1).to_arrow()["distance"].to_pylist() == [0, 0.5, 2.5]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("XML", '<?xml version="1.0"?>\n<graph label="a b">\n</graph>\n'),
        ("Turtle", "@prefix x: <http://x.example/> .\nx:a x:knows x:b .\n"),
        ("DOT", "digraph G {\n a -> b;\n}\n"),
        ("node-link JSON", '{"directed": false, "multigraph": false, "nodes": [{"id": 0}], "edges": []}'),
    ],
)
def test_other_graph_formats_are_refused_by_name(tmp_path, name, content):
    with pytest.raises(InputError, match=f"seems to be {name}"):
        shoal.read_graph(saved(tmp_path, "g.txt", content), invalid="drop")


def test_other_archives_are_refused_by_name(tmp_path):
    plain = saved(tmp_path, "e.csv", "1,2\n")
    saved(tmp_path, "e.xz", lzma.compress(plain.read_bytes()))
    with zipfile.ZipFile(tmp_path / "e.zip", "w") as archive:
        archive.write(plain, "e.csv")
    with tarfile.open(tmp_path / "e.tar", "w:gz") as archive:
        archive.add(plain, "e.csv")
    for kind in ("xz", "zip", "tar"):
        with pytest.raises(InputError, match=f"{kind} archive"):
            shoal.read(tmp_path / f"e.{kind}")


def test_json_ids_written_as_floats_get_a_warning(tmp_path):
    path = saved(tmp_path, "e.jsonl", '{"source":1,"target":2.0}\n{"source":2,"target":3.0}\n')
    with pytest.warns(ShoalWarning, match="ids such as 7.0"):
        shoal.read_graph(path)
    assert shoal.read_graph(path, types={"target": "string"}).vertex_count == 4


def test_the_doubt_about_a_vertex_list_names_a_flag_that_settles_it(tmp_path):
    pairs = saved(tmp_path, "e.csv", "from,to\nann,bob\n")
    people = saved(tmp_path, "v.csv", "name\nann\nbob\n")
    with pytest.warns(ShoalWarning, match="--id"):
        shoal.read_graph(pairs, vertices=people)
    assert shoal.read_graph(pairs, vertices=people, id="name").vertex_count == 2


def test_records_have_the_same_row_numbers_as_vertices_and_as_a_table(tmp_path):
    people = saved(tmp_path, "people.csv", "name,city\nann,rome\nbob,oslo\nanne,rome\n")
    pairs = saved(tmp_path, "pairs.csv", f"lf,lr,rf,rr\n{people},1,{people},3\n")
    graph = shoal.read_graph(
        pairs, vertices=people, source=("lf", "lr"), target=("rf", "rr"), id=("file", "row"), origin=True
    )
    assert graph.vertex_count == 3
    clusters = graph.components().select("id.*", first="component.row")
    joined = shoal.read(people, origin=True).join(clusters, on=["file", "row"]).sort("row")
    assert joined.to_arrow()["first"].to_pylist() == [1, 2, 1]


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("ids", "kind"),
    [
        (pa.array([b"\x12\x34", b"\xff\x00", None]), "binary"),
        (pa.array([b"\x12\x34", b"\x00\x01"], pa.binary(2)), pa.binary(2)),
        (pa.array([uuid.UUID(int=7).bytes], pa.uuid()), "uuid"),
        (pa.array([{"File": 'a"é', "row": 2**62 + 1}, None]), "struct(File varchar, row bigint)"),
    ],
)
def test_ids_written_as_text_are_read_back_with_their_type(tmp_path, ending, ids, kind):
    shoal.table({"id": ids, "n": range(len(ids))}).write(tmp_path / f"t.{ending}")
    back = shoal.read(tmp_path / f"t.{ending}", types={"id": kind}).to_arrow()
    assert back["id"].combine_chunks() == ids


@pytest.mark.parametrize("kind", ["binary", "struct(a bigint)"])
def test_text_that_is_not_of_the_type_is_named(tmp_path, kind):
    with pytest.raises(InputError, match="line 3: 'pear' in column 'id'"):
        shoal.read(saved(tmp_path, "t.csv", "id,n\n,1\npear,2\n"), types={"id": kind}).to_arrow()


def test_a_filter_keeps_the_doubt_about_a_header(tmp_path):
    pairs = shoal.read(saved(tmp_path, "e.csv", "ann,bob\nbob,cy\n"))
    with pytest.warns(ShoalWarning, match="taken as a header"):
        shoal.Graph(pairs.distinct())


@pytest.mark.parametrize("odd", ["5.0", "1e+05", "1.23457E+15"])
def test_one_formatted_id_far_down_gets_a_warning(tmp_path, odd):
    content = "".join(f"{number},{number + 1}\n" for number in range(1000)) + f"{odd},1\n"
    with pytest.warns(ShoalWarning, match="ids such as"):
        shoal.read_graph(saved(tmp_path, "e.csv", content))


@pytest.mark.parametrize(
    ("content", "message", "ends"),
    [
        (",a,b,c\na,0,1,1\nb,1,0,0\nc,1,0,0\n", "adjacency or incidence matrix", ("a", "b")),
        ("1 2 3 4\n2 3\n3 1 5\n", "--format adjlist", ("column0", "column1")),
    ],
)
def test_rows_that_are_not_edges_are_refused(tmp_path, content, message, ends):
    path = saved(tmp_path, "g.txt", content)
    with pytest.raises(InputError, match=message):
        shoal.read_graph(path)
    assert shoal.read_graph(path, source=ends[0], target=ends[1]).edge_count == 3


def test_closed_standard_input_is_an_error(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(InputError, match="it is closed"):
        shoal.read("-")


def test_a_header_of_two_prefixed_names_is_no_edge(tmp_path):
    (path := tmp_path / "links.tsv").write_text("From_URL\tTo_URL\na.org\tb.org\n")
    assert shoal.read_graph(path).vertices.to_arrow()["id"].to_pylist() == ["a.org", "b.org"]
    path.write_text("To_URL\tFrom_URL\nb.org\ta.org\n")
    assert shoal.read_graph(path).bfs("a.org").to_arrow()["hops"].to_pylist() == [0, 1]
    path.write_text("from_a\tto_a\nfrom_b\tto_c\n")
    with pytest.warns(shoal.ShoalWarning):
        assert shoal.read_graph(path).edge_count == 2
