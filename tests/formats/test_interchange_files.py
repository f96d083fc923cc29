"""The files of other graph tools, of spreadsheets and of Hive."""

import gzip
import json
import sys
from datetime import date, datetime
from decimal import Decimal

import igraph
import networkx as nx
import openpyxl
import pyarrow as pa
import pyarrow.orc
import pytest
from click.testing import CliRunner
from reading import opened, rows, saved, shipped, vertex_ids

import shoal
from shoal.cli.commands import app
from shoal.errors import InputError, ShoalError, ShoalWarning
from shoal.formats.write import workbook as workbook_writer

WRITERS = {"graphml": nx.write_graphml, "gexf": nx.write_gexf, "gml": nx.write_gml, "pajek": nx.write_pajek}


def edges(graph, *columns):
    table = graph.edges.to_arrow().select(["source", "target", *columns])
    return sorted((tuple(row.values()) for row in table.to_pylist()), key=repr)


def column(graph, name):
    table = graph.vertices.to_arrow()
    return dict(zip(table["id"].to_pylist(), table[name].to_pylist(), strict=True))


def components(graph):
    found = graph.components().group_by("component").agg(ids="list(id ORDER BY id)")
    return sorted(found.to_arrow()["ids"].to_pylist())


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("kind", [nx.MultiGraph, nx.MultiDiGraph])
def test_what_networkx_writes_is_read_whatever_its_name(tmp_path, format, kind):
    original = kind()
    original.add_nodes_from([("007", {"town": "Ås"}), ("7", {"town": "a b"}), ("alone", {"town": "c"})])
    original.add_edges_from([("007", "7", {"weight": it, "note": "x"}) for it in (0.5, 2.0)])
    WRITERS[format](original, path := tmp_path / "g.txt")
    for file in (path, saved(tmp_path, f"g.{format}.gz", gzip.compress(path.read_bytes()))):
        graph = shoal.read_graph(file)
        assert graph.directed == original.is_directed()
        assert edges(graph, "weight", "note") == [("007", "7", 0.5, "x"), ("007", "7", 2.0, "x")]
        assert column(graph, "town") == {"007": "Ås", "7": "a b", "alone": "c"}
    with pytest.raises(InputError, match="is a whole graph"):
        shoal.read_graph([path, file])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("format", "first"), [("gml", 0), ("pajek", 1)])
def test_what_igraph_writes_keeps_parallel_edges_and_small_weights(tmp_path, format, first):
    original = igraph.Graph(3, [(0, 1), (0, 1)], directed=True, edge_attrs={"weight": [1e-05, 2]})
    original.write(str(tmp_path / "g"), format)
    graph = shoal.read_graph(tmp_path / "g")
    assert graph.vertex_count == 3
    assert edges(graph, "weight") == [(first, first + 1, 1e-05), (first, first + 1, 2)]


@pytest.mark.parametrize(
    "content",
    [
        'graph [ node [ id 1 label "Å" ] node [ id 2 label "Å" ] edge [ source 1 target 2 ] ]',
        '% c\r\n*Network n\r\n*Vertices 2\r\n1 "Å"\r\n2 "Å"\r\n*Arcs\r\n*Edges\r\n1 2\r\n',
    ],
)
def test_labels_that_repeat_do_not_merge_vertices(tmp_path, content):
    graph = shoal.read_graph(saved(tmp_path, "g", content))
    assert (edges(graph), column(graph, "label"), graph.directed) == ([(1, 2)], {1: "Å", 2: "Å"}, False)


def test_every_section_of_a_pajek_file_is_read(tmp_path):
    lists = "*Vertices 3\n1 O'Neil\n*Arcs\n1 2 5\n*Arcslist\n2 1 3\n*Matrix\n0 0 .5\n0 0 0\n0 0 0\n"
    graph = shoal.read_graph(saved(tmp_path, "g.net", f"{lists}*Partition p\n*Vertices 3\n1\n1\n2\n"))
    assert edges(graph, "weight") == [(1, 2, 5), (1, 3, 0.5), (2, 1, 1), (2, 3, 1)]
    mixed = saved(tmp_path, "m.net", "*Vertices 3\n*Arcs\n1 2\n*Edges\n2 3\n")
    with pytest.raises(InputError, match="both directed and undirected"):
        shoal.read_graph(mixed)
    assert rows(opened(mixed, "table")) == [(1, 2, True), (2, 3, False)]


def test_graphml_has_defaults_nested_graphs_and_edges_that_share_an_id(tmp_path):
    content = """<graphml>
    <key id="w" for="edge" attr.name="weight" attr.type="long"><default>7</default></key>
    <graph edgedefault="directed"><node id="a"><graph><node id="b"/><node id="c"/>
    <edge id="e" source="b" target="a"/></graph></node>
    <edge id="e" source="b" target="a"><data key="w">2</data></edge></graph></graphml>"""
    graph = shoal.read_graph(saved(tmp_path, "g.xml", content))
    assert (graph.vertex_count, edges(graph, "weight")) == (3, [("b", "a", 2), ("b", "a", 7)])


@pytest.mark.parametrize(("kind", "expected"), [("undirected", [(2, 1)]), ("mutual", [(1, 2), (2, 1)])])
def test_the_edges_of_gexf_override_its_direction(tmp_path, kind, expected):
    content = f"""<gexf xmlns="http://gexf.net/1.3" xmlns:viz="http://gexf.net/1.3/viz">
    <graph defaultedgetype="directed"><nodes><node id="1"><viz:size value="4"/></node></nodes>
    <edges><edge source="2" target="1" type="{kind}"/></edges></graph></gexf>"""
    graph = shoal.read_graph(saved(tmp_path, "g.gexf", content))
    assert (graph.directed, edges(graph)) == (kind == "mutual", expected)
    assert column(graph, "viz") == {1: {"size": 4}, 2: None}


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("g.graphml", "<graphml><graph>\n<node id='a'>", "g.graphml as GraphML: .* line 2"),
        ("g.graphml", "<graphml><graph/><graph/></graphml>", "2 graphs"),
        ("g.graphml", "<graphml><graph><edge source='a'/></graph></graphml>", "has no target"),
        ("g.graphml", "<graphml><graph><hyperedge/></graph></graphml>", "hyperedges"),
        ("g.txt", 'Creator "someone"\ngraph\n[\n  node\n', "g.txt as GML"),
        ("g.net", "*Vertices 2\n*Arcs\n1 3\n", "g.net, line 3: expected a vertex from 1 to 2"),
        ("g.net", "*Vertices 2\n*Arcs\n1 2 0,5\n", "g.net, line 3: expected a weight"),
        ("g.net", "*Vertices 99999999999\n", "do not fit in memory"),
        ("g.sif", "a pp b\nc d\n", "g.sif, line 2: expected a vertex, a kind"),
        ("g.nt", "<a> <p> <b> .\n\n<a> <p> <b> <g> .\n", "g.nt, line 3: expected a triple"),
        ("g.xlsx", "a,b\n", "g.xlsx is damaged, or is no workbook"),
        ("g.orc", "ORC", "g.orc is damaged"),
    ],
)
def test_a_broken_file_is_an_error_that_names_it(tmp_path, name, content, problem):
    with pytest.raises(InputError, match=problem):
        shoal.read_graph(saved(tmp_path, name, content))


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    path = workbook(tmp_path / "a.xlsx")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ShoalError, match=r"a.xlsx needs python_calamine.*'\.\[formats\]'"):
        shoal.read(path)


def test_sif_and_ntriples_as_other_tools_write_them(shared_data):
    proteins = shoal.read_graph(shared_data.parent / "cases/files/proteins.sif")
    assert components(proteins) == [["GA1", "GA2", "GA3"], ["GB1", "GB2"], ["GC1", "GC2"]]
    triples = shoal.read_graph(shared_data.parent / "cases/files/triples.nt")
    assert components(triples) == [[f"http://x.example/{it}" for it in pair] for pair in ("ab", "cd")]


def test_sif_has_several_partners_lone_vertices_and_names_with_spaces(tmp_path):
    first, second = (
        saved(tmp_path, "a.sif", "1 pp 2 3\n4\n"),
        saved(tmp_path, "b.sif", "x y\na b\tis in\t1\n"),
    )
    assert rows(opened(first)) == [(1, 2, "pp"), (1, 3, "pp")]
    assert rows(opened(second)) == [("a b", 1, "is in")]
    assert vertex_ids(opened([first, second])) == ["1", "2", "3", "4", "a b", "x y"]


def test_a_literal_is_no_vertex(tmp_path):
    content = '# c\n<x:\\u00e9> <x:age> "4 \\" ."^^<x:int> .\n_:b <x:p> <x:é>. # c\n<x:c> <x:age> "4"@en .\n'
    path = saved(tmp_path, "dump", content)
    assert components(shoal.read_graph(path)) == [["_:b", "x:é"], ["x:c"]]
    assert opened(path).locate(0).endswith("line 3")
    assert rows(source := opened(path, "table")) == [
        ("x:é", "x:age", None, '"4 \\" ."^^<x:int>'),
        ("_:b", "x:p", "x:é", None),
        ("x:c", "x:age", None, '"4"@en'),
    ]
    assert [row for split in shipped(source, 3) for row in rows(split)] == rows(source)


def test_orc_is_split_by_stripe_and_text_that_starts_like_it_is_text(tmp_path):
    table = pa.table({"source": range(50_000), "target": range(1, 50_001), "a.b": ["x"] * 50_000})
    pyarrow.orc.write_table(table, path := tmp_path / "000000_0", stripe_size=1024)
    assert shoal.read(path).to_arrow() == table
    first, second = shipped(source := opened(path), 2)
    assert rows(first) + rows(second) == rows(source)
    assert second.locate(0).endswith(f"row {len(rows(first)) + 1}")
    assert components(shoal.read_graph(saved(tmp_path, "genes", "ORC1 2\n3 2\n"))) == [["2", "3", "ORC1"]]


def test_a_sheet_has_titles_and_ids_that_are_floats(tmp_path):
    cells = [[], [None, "Payments, May"], [], [None, "source", "target", "weight", "note"]]
    cells += [[None, 123456789012.0, "007", 1, '#a,"b"\nc'], [None, 2, 7, 0.25, date(2024, 5, 1)]]
    path = workbook(tmp_path / "a.xlsx", Edges=cells)
    assert edges(shoal.read_graph(path), "weight", "note") == [
        ("123456789012", "007", 1, '#a,"b"\nc'),
        ("2", "7", 0.25, "2024-05-01"),
    ]
    workbook(
        path, Edges=[[], ["source", "target"], [1, 2], [3, None]], Large=[["source", "target"], [1, 1e18]]
    )
    with pytest.raises(InputError, match="'Edges', 'Large'; name one with --sheet"):
        shoal.read(path)
    with pytest.raises(InputError, match="no sheet 'x', only"):
        shoal.read(path, sheet="x")
    with pytest.raises(InputError, match=r"a\.xlsx, line 4"):
        shoal.read_graph(path, sheet="Edges")
    with pytest.warns(ShoalWarning, match="ids such as"):
        shoal.read_graph(path, sheet="Large")


def test_a_written_workbook_keeps_text_and_digits(tmp_path, monkeypatch):
    columns = {
        "text": ["=1+1", "007", "<r>a</r>"],
        "id": [2**63 - 1, 10**15 - 1, None],
        "x": [0.1 + 0.2, float("inf"), 1e-7],
        "amount": [Decimal("1.50"), Decimal("12345678901234567.25"), None],
        "time": [datetime(2024, 5, 1, 12), datetime(2024, 5, 1, 0, 0, 0, 1), datetime(1800, 1, 1)],
        "flag": [True, False, None],
    }
    shoal.table(columns).write(path := tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(path, data_only=True).active
    assert {name: values for name, *values in sheet.iter_cols(values_only=True)} == columns | {
        "id": [str(2**63 - 1), 10**15 - 1, None],
        "x": [0.1 + 0.2, "inf", 1e-7],
        "amount": [1.5, "12345678901234567.25", None],
        "time": [datetime(2024, 5, 1, 12), "2024-05-01 00:00:00.000001", "1800-01-01 00:00:00.000000"],
    }
    assert shoal.read(path).select("text", "id").to_arrow() == pa.table(columns).select(["text", "id"])
    before = path.read_bytes()
    with pytest.raises(InputError, match="32,767 characters"):
        shoal.table({"a": ["x" * 40_000]}).write(path)
    monkeypatch.setattr(workbook_writer, "MOST_ROWS", 3)
    with pytest.raises(InputError, match="a sheet holds 2 rows"):
        shoal.table(columns).write(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(("format", "read"), [("graphml", nx.read_graphml), ("gexf", nx.read_gexf)])
@pytest.mark.parametrize("directed", [True, False])
def test_a_written_graph_has_its_columns(tmp_path, format, read, directed):
    odd = 'a <&>"\n'
    links = {
        "source": [odd] * 2,
        "target": ["b"] * 2,
        "cost": [0.5, 2],
        "type": ["x", None],
        "weight": [8, 9],
    }
    vertices = {"id": [odd, "b", "c"], "start": [2**62, None, 1], "ok": [True, False, None]}
    graph = shoal.Graph(links, vertices=vertices, weight="cost", directed=directed)
    graph.write(path := tmp_path / f"g.{format}")
    theirs, ours = read(path), shoal.read_graph(path)
    assert theirs.is_directed() == ours.directed == directed
    assert dict(theirs.nodes(data="start")) == column(ours, "start") == {odd: 2**62, "b": None, "c": 1}
    assert dict(theirs.nodes(data="ok")) == {odd: True, "b": False, "c": None}
    expected = [(odd, "b", 0.5, "x", 8), (odd, "b", 2, None, 9)]
    names = "weight", "type", "weight_"
    assert [(*ends, *map(data.get, names)) for *ends, data in theirs.edges(data=True)] == expected
    assert edges(ours, *names) == expected
    with pytest.raises(InputError, match="would change the input"):
        ours.write(path)
    with pytest.raises(InputError, match="control character"):
        shoal.Graph([("a", "\1")]).write(path)
    assert shoal.read_graph(path).edge_count == 2


def test_vertices_of_two_kinds_stay_apart_in_a_written_graph(tmp_path):
    graph = shoal.Graph({"source": [7], "target": [7]}, kinds=("account", "device"))
    graph.write(path := tmp_path / "g.graphml")
    nodes = nx.read_graphml(path).nodes(data=True)
    assert [(json.loads(id), data) for id, data in nodes] == [
        ({"kind": kind, "id": 7}, {"kind": kind, "label": 7}) for kind in ("account", "device")
    ]


def test_the_command_writes_a_graph(tmp_path):
    source, output = saved(tmp_path, "e.csv", "source,target,weight\n1,2,3\n"), tmp_path / "g.gexf"
    assert CliRunner().invoke(app, ["write", str(source), "--undirected", "-o", str(output)]).exit_code == 0
    assert list(nx.read_gexf(output).edges(data="weight")) == [("1", "2", 3)]
    with pytest.raises(InputError, match=r"must end with \.graphml or \.gexf"):
        shoal.read_graph(source).write(tmp_path / "g.csv")


def test_these_files_are_read_and_written_wherever_the_job_runs(tmp_path, place):
    graph = shoal.read_graph(saved(tmp_path, "g.sif", "a pp b c\nd\n"), directed=False)
    graph.with_vertices(graph.degrees()).write(tmp_path / "g.gexf")
    assert column(shoal.read_graph(tmp_path / "g.gexf"), "degree") == {"a": 2, "b": 1, "c": 1, "d": 0}
    graph.edges.write(tmp_path / "g.xlsx")
    pyarrow.orc.write_table(graph.edges.to_arrow(), tmp_path / "g.orc")
    saved(tmp_path, "g.nt", "<a> <p> <b> .\n<a> <p> <c> .\n")
    for name in ("g.xlsx", "g.orc", "g.nt"):
        assert edges(shoal.read_graph(tmp_path / name)) == [("a", "b"), ("a", "c")]
