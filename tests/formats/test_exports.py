"""What other tools export gives the right graph, or a refusal whose advice works."""

import igraph
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from reading import chunks_of, opened, rows, saved

import shoal
from shoal.errors import InputError

CHAIN = [(1, 2), (2, 3)]


def ends(graph):
    table = graph.edges.to_arrow()
    return sorted(zip(table["source"].to_pylist(), table["target"].to_pylist(), strict=True), key=repr)


def workbook(folder, *lines):
    book = openpyxl.Workbook()
    book.active.title = "Empty"
    sheet = book.create_sheet("Edges & more")
    for line in lines:
        sheet.append(line)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def test_a_formula_with_no_saved_value_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"book\.xlsx.*formula in A3 has no saved value"):
        shoal.read_graph(workbook(tmp_path, ["From", "To"], [1, 2], ["=B2", "=A3+1"]))


def test_a_formula_is_its_saved_value_unless_that_is_a_placeholder(tmp_path):
    def written(value):
        with xlsxwriter.Workbook(path := tmp_path / f"{value}.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["From", 1, 2])
            sheet.write_column(0, 1, ["To", 2])
            sheet.write_formula("B3", "=A3+1", None, value)
        return path

    assert ends(shoal.read_graph(written(3))) == CHAIN
    with pytest.raises(InputError, match="formula in B3"):
        shoal.read_graph(written(0))


def test_an_error_cell_is_null(tmp_path):
    path = workbook(tmp_path, ["From", "To"], [1, 2], ["#N/A", 3], [3, "#REF!"])
    assert rows(opened(path, "table")) == [(1, 2), (None, 3), (3, None)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("sqlcmd.txt", "A     B\r\n----- -----\r\n    1     2\r\n    2     3\r\n\r\n(2 rows affected)\r\n"),
        ("sqlcmd.csv", "A,B\n---,---\n1,2\n2,3\n\n(2 rows affected)\n"),
        ("psql.txt", " A | B \n---+---\n 1 | 2\n 2 | 3\n(2 rows)\n\n"),
        (
            "mysql.txt",
            "+---+---+\n| A | B |\n+---+---+\n| 1 | 2 |\n| 2 | 3 |\n+---+---+\n2 rows in set\n",
        ),
        ("spark.txt", "+---+---+\n|  A|  B|\n+---+---+\n|  1|  2|\n|  2|  3|\n+---+---+\n"),
        ("table.md", "| A | B |\n|:--|--:|\n| 1 | 2 |\n| 2 | 3 |\n"),
    ],
)
def test_rules_around_a_table_are_no_rows(tmp_path, name, content):
    numbers = content.replace("A", "emp").replace("B", "boss")
    with chunks_of(16):
        assert ends(shoal.read_graph(saved(tmp_path, name, numbers))) == CHAIN
    letters = numbers.replace("1", "x").replace("3", "z").replace("2", "y").replace("y rows", "2 rows")
    assert ends(shoal.read_graph(saved(tmp_path, name, letters))) == [("x", "y"), ("y", "z")]


def test_dashes_further_down_are_ids(tmp_path):
    path = saved(tmp_path, "e.csv", "source,target\na,b\n--,--\n")
    assert rows(opened(path)) == [("a", "b"), ("--", "--")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("e.json", '{"source":{"0":1,"1":2},"target":{"0":2,"1":3}}', "whole columns.*read_json"),
        ("e.json", '{\n "source": [\n 1\n ],\n "target": [\n 2\n ]\n}', "whole columns"),
        ("e.json", '[\n  {\n    "source": 1,\n    "target": 2\n  }\n]', "JSON array.*jq"),
        ("e.txt", '[{"source": 1, "target": 2}]', "JSON array"),
        ("e.gdf", "nodedef> name VARCHAR,label VARCHAR\na,A\nedgedef> node1,node2\na,a\n", "GDF"),
        ("part-00000", "(1,2)\n(2,3)\n", "tuples"),
        ("part-00000", "Edge(1,2,1)\n", "tuples"),
        ("e.txt", "[('a', 'b'), ('b', 'c')]", "tuples"),
        ("e.dot", "/* Created by igraph */\ndigraph {\n  0 -> 1;\n}\n", "DOT"),
    ],
)
def test_formats_that_would_pass_for_edges_are_refused_by_name(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        shoal.read_graph(saved(tmp_path, name, content))


def test_ids_with_brackets_are_still_read(tmp_path):
    assert rows(opened(saved(tmp_path, "grid.tsv", "source\ttarget\n(0,0)\t(0,1)\n"))) == [("(0,0)", "(0,1)")]
    assert len(rows(opened(saved(tmp_path, "grid.txt", "(0,0)\t(0,1)\n"), header=False))) == 1
    assert len(rows(opened(saved(tmp_path, "e.json", '{"at":{"x":1},"source":1,"target":2}\n')))) == 1
    assert len(rows(opened(saved(tmp_path, "e.json", '{"source":{"x":1},"target":{"x":2}}\n' * 2)))) == 2


def test_the_advice_for_lgl_and_pandas_works(tmp_path):
    lgl, ncol, frame = (str(tmp_path / it) for it in ("e.lgl", "e.ncol", "e.json"))
    saved(tmp_path, "e.lgl", "# 1\n2\n# 2\n3\n")
    with pytest.raises(InputError, match=r"LGL.*write_ncol"):
        shoal.read_graph(lgl)
    igraph.Graph.Read_Lgl(lgl).write_ncol(ncol, weights=None)
    assert ends(shoal.read_graph(ncol)) == CHAIN
    pd.DataFrame(CHAIN, columns=["source", "target"]).to_json(frame)
    assert ends(shoal.Graph(pd.read_json(frame))) == CHAIN


@pytest.mark.parametrize("users", [[1, 2, 1], ["1", "2", "1"]])
def test_partitioning_by_an_end_keeps_the_direction(tmp_path, users):
    items = list(map(type(users[0]), [7, 8, 9]))
    shoal.table({"user": users, "item": items}).write(tmp_path / "out", partition_by="user")
    assert shoal.read(tmp_path / "out").columns == ["user", "item"]
    assert ends(shoal.read_graph(tmp_path / "out")) == sorted(zip(users, items, strict=True))


def test_a_key_whose_place_is_unknown_is_no_end_by_position(tmp_path):
    saved(tmp_path, "out/user=1/part.csv", "item\n7\n")
    with pytest.raises(InputError, match="--source user --target item"):
        shoal.read_graph(tmp_path / "out")
    assert ends(shoal.read_graph(tmp_path / "out", source="user", target="item")) == [(1, 7)]


def test_quoted_empty_text_among_numbers_is_null(tmp_path):
    path = saved(tmp_path, "n.csv", 'id,score\n1,5\n2,""\n3,7.\n')
    assert rows(opened(path, "table")) == [(1, 5.0), (2, None), (3, 7.0)]


@pytest.mark.parametrize("ending", ["graphml", "gexf"])
def test_kinds_and_unused_weights_survive_a_file(tmp_path, ending):
    graph = shoal.Graph([(7, 7, 5), (8, 7, 6)], kinds=("account", "device"), weight=False)
    graph.write(tmp_path / f"g.{ending}")
    again = shoal.read_graph(tmp_path / f"g.{ending}")
    assert ends(again) == ends(graph)
    assert "weight" not in again.edges.columns
    assert again.union(graph).vertex_count == 3
    assert again.subgraph(vertices="kind = 'account'").vertex_count == 2
    assert again.bfs(("account", 8)).to_arrow() == graph.bfs(("account", 8)).to_arrow()


def test_unknown_text_below_a_title_may_be_a_header(tmp_path):
    sheet = workbook(tmp_path, ["Staff list"], [], ["Employee", "Manager"], ["a", "b"])
    for path in (sheet, saved(tmp_path, "e.csv", "Staff list\n\nEmployee,Manager\na,b\n")):
        with pytest.raises(InputError, match=r"line 3.*--header.*--skip-rows 2"):
            shoal.read_graph(path, invalid="drop")
        assert ends(shoal.read_graph(path, header=True)) == [("a", "b")]
        assert shoal.read_graph(path, header=False, skip_rows=2).edge_count == 2


@pytest.mark.parametrize("labels", [(1, 2), (4, 9)])
def test_unquoted_row_names_get_advice_that_works(tmp_path, labels):
    path = saved(tmp_path, "r.txt", "from to\n{} 1 2\n{} 2 3\n".format(*labels))
    with pytest.raises(InputError, match=r"--skip-rows 1 .* --names row,from,to"):
        shoal.read_graph(path)
    assert ends(shoal.read_graph(path, skip_rows=1, names=["row", "from", "to"])) == CHAIN


def test_whole_numbers_in_other_forms_can_be_declared_integers(tmp_path):
    def read(*values):
        return rows(
            opened(saved(tmp_path, "n.csv", "\n".join(["id", *values])), "table", types={"id": "int"})
        )

    found = read("2.0", "1e+05", "-1.50E1", "9007199254740993.0", "7")
    assert found == [(2,), (100000,), (-15,), (9007199254740993,), (7,)]
    for value in ("2.5", "1.25e1", "1e30", "1.000"):
        with pytest.raises(InputError, match=f"line 3: '{value}'"):
            read("2.0", value)


def test_arcs_and_edges_together_can_be_read_as_undirected(tmp_path):
    path = saved(tmp_path, "g.net", "*Vertices 3\n*Arcs\n1 2\n*Edges\n2 3\n")
    with pytest.raises(InputError, match="--undirected"):
        shoal.read_graph(path, directed=True)
    assert ends(shoal.read_graph(path, directed=False)) == CHAIN


def test_the_delimiter_of_hive_is_found(tmp_path):
    assert rows(opened(saved(tmp_path, "000000_0", "1\x01a, b\n2\x01c, d\n"))) == [(1, "a, b"), (2, "c, d")]


@pytest.mark.parametrize("units", ["-,-,EUR", "id,id,[kg]"])
def test_a_row_of_units_is_no_edge(tmp_path, units):
    path = saved(tmp_path, "u.csv", f"source,target,amount\n{units}\n1,2,0.5\n2,3,7\n")
    with pytest.raises(InputError, match=r"line 2: .* --skip-rows 2 --names source,target,amount"):
        shoal.read_graph(path)
    assert ends(shoal.read_graph(path, skip_rows=2, names=["source", "target", "amount"])) == [(1, 2), (2, 3)]
    assert shoal.read_graph(path, header=True).edge_count == 3
    assert shoal.read_graph(saved(tmp_path, "e.csv", "source,target\nroot,A\n1,2\n2,3\n")).edge_count == 3


def test_a_displaced_weight_overwrites_no_other_column(tmp_path):
    rows = {"source": [1], "target": [2], "weight": [5], "weight_": [6], "km": [7]}
    shoal.Graph(rows, weight="km").write(tmp_path / "g.graphml")
    edge = shoal.read_graph(tmp_path / "g.graphml").edges.to_arrow().to_pylist()[0]
    assert (edge["weight"], edge["weight_"], edge["weight__"]) == (7, 6, 5)


def test_an_ignored_weight_is_not_the_weight_when_read_again(tmp_path):
    path = tmp_path / "g.graphml"
    shoal.Graph({"source": [1, 2], "target": [2, 3], "weight": [5, 7]}, weight=False).write(path)
    with pytest.raises(InputError, match="weight_"):
        shoal.read_graph(path).shortest_paths(1)
    for weight, distances in ((False, [0, 1, 2]), ("weight_", [0, 5, 12])):
        found = shoal.read_graph(path, weight=weight).shortest_paths(1)
        assert found.to_arrow()["distance"].to_pylist() == distances
