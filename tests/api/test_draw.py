"""Pictures are checked by reading their SVG, and the part that is drawn against NetworkX."""

import base64
import datetime
import re
import sys
from collections import Counter
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import pytest
from click.testing import CliRunner
from graphs import Setup, under

import shoal
from shoal.api.drawing.scales import GREY
from shoal.cli.commands import app
from shoal.graph.tuning import Tuning

SVG = "{http://www.w3.org/2000/svg}"
PEOPLE = {"id": list("abcd"), "team": ["red", "blue", "red", None], "age": [20, 30, 60, None]}


class Seen:
    """The texts, circles and edges of an SVG. The vertices' circles come first, in order of id."""

    def __init__(self, picture):
        self.root = ElementTree.fromstring(picture if isinstance(picture, str) else picture._repr_svg_())
        groups = sorted(self.root.iter(f"{SVG}g"), key=lambda group: int(re.sub(r"\D", "", group.get("id"))))
        self.texts = [text.text for text in self.root.iter(f"{SVG}text")]
        circles = [circle for group in groups for circle in group.findall(f"{SVG}ellipse")]
        self.colors = [circle.get("fill") for circle in circles]
        self.radii = [float(circle.get("rx")) for circle in circles]
        self.centres = [complex(float(circle.get("cx")), float(circle.get("cy"))) for circle in circles]
        edges = [group for group in groups if group.get("class") == "edge"]
        self.lines = [edge.find(f"{SVG}path").get("d") for edge in edges]
        self.arrows = [edge.find(f"{SVG}polygon") for edge in edges if len(edge) > 1]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def people():
    return shoal.Graph([("a", "b"), ("c", "d")], vertices=PEOPLE)


@pytest.mark.parametrize("directed", [True, False])
def test_every_vertex_loop_and_parallel_edge_is_drawn(directed):
    edges = [(1, 1), (1, 2), (1, 2), (2, 1), (3, 4)]
    seen = Seen(shoal.Graph(edges, vertices=[1, 2, 3, 4, 5], directed=directed).draw())
    assert sorted(seen.texts) == list("12345")
    assert len(set(seen.lines)) == 5
    assert len(seen.arrows) == 5 * directed
    assert all(abs(one - other) > 2 * seen.radii[0] for one, other in combinations(seen.centres, 2))


def test_an_arrow_points_at_the_target():
    seen = Seen(shoal.Graph([("b", "a")]).draw())
    tip = complex(*map(float, seen.arrows[0].get("points").split()[0].split(",")))
    assert abs(tip - seen.centres[0]) < abs(tip - seen.centres[1])


def test_many_parallel_edges_are_one_line():
    seen = Seen(shoal.Graph([(1, 2)] * 5000).draw())
    assert len(seen.lines) == 1 and "parallel edges" in seen.texts[0]


def test_empty_graphs():
    empty = people().subgraph(vertices="false")
    assert Seen(empty.draw(color="team", size="age")).texts == ["The graph has no vertices."]
    assert sorted(Seen(shoal.Graph([], vertices=[1, 2]).draw()).texts) == ["1", "2"]
    assert "0 vertices and 0 edges" in empty._repr_html_()


def test_categories_numbers_and_nulls():
    seen = Seen(people().draw(color="team", size="age", label=False))
    a, b, c, d = seen.colors[:4]
    assert a == c != b and d == GREY
    a, b, c, d = (radius**2 for radius in seen.radii[:4])
    assert d < a and (b - a) / (c - a) == pytest.approx(1 / 4, abs=0.02)
    assert Counter(seen.texts) == Counter(["team", "red", "blue", "null", "age", "20", "30", "60", "null"])


@pytest.mark.parametrize(
    "values",
    [[1, 2, 9], [-1e308, 0.0, 1e308], [datetime.date(2020, month, 1) for month in (1, 4, 9)]],
)
def test_greater_values_are_darker(values):
    colors = Seen(people().draw(color={"id": list("abc"), "value": values})).colors
    a, b, c = (sum(bytes.fromhex(color[1:])) for color in colors[:3])
    assert a > b > c and colors[3] == GREY


def test_every_component_has_a_colour_of_its_own():
    graph = shoal.Graph([(2 * pair, 2 * pair + 1) for pair in range(100)])
    seen = Seen(graph.draw(color=graph.components(), size=graph.degrees()))
    assert seen.colors[:200:2] == seen.colors[1:200:2]
    assert len(set(seen.colors[:200])) == 100 and "and 90 more" in seen.texts


def test_kinds_are_told_apart():
    graph = shoal.Graph([(7, 7)], kinds=("account", "device"))
    seen = Seen(graph.draw())
    assert sorted(seen.texts) == ["7", "7", "account", "device", "kind"] and len(set(seen.colors)) == 2
    assert {"account, 7", "device, 7"} <= set(Seen(graph.draw(color=graph.degrees())).texts)


def test_text_stays_text():
    names = [
        "<script>",
        "$x$",
        "\\N \\G \\n",
        "a\\",
        '"]; x -> y',
        "&amp; &#60;",
        "東京",
        "مرحبا",
        "-->",
        "it's",
    ]
    graph = shoal.Graph([(name, "hub") for name in [*names, "nul\0", "", "long " * 1000]])
    seen = Seen(graph.draw(color={"id": names, "<b>\\N": names}))
    assert all(seen.texts.count(name) == 2 for name in names)
    assert {"<b>\\N", "nul\\x00"} <= set(seen.texts) and max(map(len, seen.texts)) <= 21
    assert "<script>" not in graph._repr_html_()


@pytest.mark.parametrize(
    "whole",
    [
        nx.barabasi_albert_graph(2000, 1, seed=1),
        nx.disjoint_union_all([nx.star_graph(4)] * 300 + [nx.complete_graph(9)]),
        nx.complete_graph(60),
    ],
)
def test_a_large_graph_is_cut_to_a_part_with_all_its_edges(whole):
    seen = Seen(shoal.Graph(whole).draw())
    caption, *labels = seen.texts
    part = whole.subgraph(map(int, labels))
    assert len(part) <= 200 and len(seen.lines) == part.number_of_edges() <= 1000
    assert min(degree for _, degree in part.degree) > 0
    assert max(whole, key=whole.degree) in part
    assert caption.startswith(f"The most connected part: {len(part)} vertices and {len(seen.lines)} edges")
    assert f"of {len(whole):,} vertices and {whole.number_of_edges():,} edges" in caption


def displays():
    graph = shoal.Graph(list(nx.barabasi_albert_graph(500, 1, seed=2).edges), kinds=("a", "a"))
    return graph.draw(color=graph.degrees(), label="kind")._repr_svg_(), graph._repr_html_()


def test_workers_draw_the_same_picture():
    alone = displays()
    with under(Setup(1, Tuning(), workers=3)):
        assert displays() == alone


def test_a_cluster_draws_the_same_picture(ray_cluster):
    alone = displays()
    with shoal.Engine(cluster=ray_cluster.address):
        assert displays() == alone


def test_a_saved_graph_gives_the_same_picture():
    people().save("people.shoal")
    saved = shoal.read_graph("people.shoal")
    assert saved.draw(color="team")._repr_svg_() == people().draw(color="team")._repr_svg_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"color": "tem"}, "color: the vertices have no column 'tem'; they have id, team, age"),
        ({"size": "team"}, "size needs numbers"),
        ({"size": 3}, "size takes the name of a vertex column"),
        ({"label": PEOPLE}, "one value column, but this one has id, team, age"),
        ({"color": {"id": ["a", "a"], "value": [1, 2]}}, "'a'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(shoal.InputError, match=message):
        people().draw(**options)


def test_a_table_of_other_ids_gets_a_warning():
    with pytest.warns(shoal.ShoalWarning, match="no value for any vertex"):
        people().draw(color={"id": ["z"], "value": [1]})


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(shoal.ShoalError, match="the extra `draw`"):
        people().draw()


def test_a_notebook_gets_the_picture_as_an_image():
    picture = people().draw()
    encoded = re.fullmatch(r'<img src="data:image/svg\+xml;base64,(.*?)" .*>', picture._repr_html_())[1]
    assert base64.b64decode(encoded).decode() == picture._repr_svg_()


def test_saving():
    Path("edges.svg").write_text("source,target\n1,2\n")
    picture = shoal.read_graph("edges.svg", format="csv").draw()
    for name, start in {"g.svg": b"<?xml", "g.PNG": b"\x89PNG", "g.pdf": b"%PDF"}.items():
        picture.save(Path(name))
        assert Path(name).read_bytes().startswith(start)
    for name, message in {"g.gif": "must end with", "edges.svg": "input"}.items():
        with pytest.raises(shoal.InputError, match=message):
            picture.save(name)
    assert Path("edges.svg").read_text() == "source,target\n1,2\n"


def test_the_command_takes_a_column_an_algorithm_or_a_file():
    Path("g.csv").write_text("source,target\na,b\nc,b\n")
    Path("v.csv").write_text("id,team\na,red\nb,red\nc,blue\n")
    Path("names.csv").write_text("id,name\na,Ash\nb,Birch\n")
    line = "draw g.csv --vertices v.csv -o g.svg --color team --size pagerank --label names.csv"
    assert CliRunner().invoke(app, line.split(), catch_exceptions=False).exit_code == 0
    seen = Seen(Path("g.svg").read_text())
    assert {"Ash", "Birch", "red", "blue", "rank"} <= set(seen.texts)
    assert seen.radii[1] > seen.radii[0] == seen.radii[2]
    with pytest.raises(shoal.InputError, match="--color tem is no column, algorithm or file"):
        CliRunner().invoke(app, line.replace("team", "tem").split(), catch_exceptions=False)


def test_a_notebook_shows_a_graph_without_reading_its_columns():
    Path("g.csv").write_text("payer,payee,amount,note\n" + "".join(f"{n},{n + 1},5,x\n" for n in range(9)))
    graph = shoal.read_graph("g.csv", weight="amount")
    Path("g.csv").unlink()
    shown = " ".join(re.sub("<[^>]*>", " ", graph._repr_html_()).split())
    assert shown.startswith("A directed graph of 10 vertices and 9 edges Ids int64 Weight amount")
    assert shown.endswith("amount , note First edges 0 → 1 1 → 2 2 → 3 3 → 4 4 → 5 …")
