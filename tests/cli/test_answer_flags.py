"""The flags that choose a command's edges and starts, and shape its rows."""

import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from click.testing import CliRunner

from shoal import InputError
from shoal.cli.commands import app

FILES = {
    "g.csv": "source,target,weight,kind\na,b,1,x\na,c,5,y\nb,c,1,y\nd,a,2,x\n",
    "v.csv": "id,name,zip,hops\ne,Elm,,0\na,Ash,007,0\nb,Birch,12,0\nc,Cedar,3,0\nd,Date,4,0\n",
    "keyed.csv": "key,id\na,1\nb,2\nc,3\nd,4\n",
    "codes.csv": "source,target\n007,7\n7,x\n",
    "starts.txt": "b\nd\n",
    "p.py": """
import shoal
class Odd(shoal.VertexProgram[float, float]):
    def initial(self, vertex):
        return float("nan") if vertex.in_degree == vertex.out_degree == 1 else float(vertex.out_degree)
    def compute(self, vertex, messages):
        vertex.vote_to_halt()
""",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    for name, text in FILES.items():
        Path(name).write_text(text)


def shoal(line, code=0):
    done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return " ".join(done.output.split())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("degrees g.csv --top 3", "id,degree,in_degree,out_degree a,3,1,2 b,2,1,1 c,2,2,0"),
        ("bfs g.csv --start a --top 9", "id,hops b,1 c,1 a,0 d,"),
        ("bfs g.csv --start a --top 0", "id,hops"),
        ("bfs g.csv --start d --vertices v.csv --top 2 --keep name", "id,hops,name b,2,Birch c,2,Cedar"),
        (
            "components g.csv --vertices v.csv --keep zip --keep NAME --keep zip --where weight>4",
            "id,component,zip,name a,a,007,Ash b,b,12,Birch c,a,3,Cedar d,d,4,Date e,e,,Elm",
        ),
        (
            "components g.csv --vertices v.csv --keep name",
            "id,component,name a,a,Ash b,a,Birch c,a,Cedar d,a,Date e,e,Elm",
        ),
        ("shortest-paths g.csv --start a --where kind='y'", "id,distance a,0.0 b, c,5.0 d,"),
        ("bfs g.csv --start-file starts.txt", "id,hops a,1 b,0 c,1 d,0"),
        (
            "random-walks g.csv --length 1 --start-file starts.txt --vertices v.csv --keep name",
            "walk,step,id,name 0,0,b,Birch 0,1,c,Cedar 1,0,d,Date 1,1,a,Ash",
        ),
        ("bfs g.csv --kinds s,t --start s,d --top 1 --flatten", "id_kind,id_id,hops t,a,1"),
        (
            "run p.py g.csv --no-compile --vertices v.csv --where kind='x' --top 2 --keep name",
            "id,value,name d,1.0,Date b,0.0,Birch",
        ),
    ],
)
def test_rows(line, expected):
    assert shoal(line) == expected


def test_components_drops_no_edge_before_the_condition_sees_it():
    repeated = "".join(f"{it % 50},{(it + 1) % 50},0\n" for it in range(400_000))
    Path("many.csv").write_text(f"source,target,ok\n{repeated}3,40,1\n")
    assert "39,39 40,3 41,41" in shoal("components many.csv --where ok=1")


@pytest.mark.parametrize("output", ["s.csv", "s.parquet", "s.jsonl", "s.csv --flatten"])
def test_one_commands_output_gives_the_starts_of_the_next(output):
    shoal(f"degrees g.csv --kinds s,t --top 1 -o {output}")
    from_file = shoal(f"bfs g.csv --kinds s,t --start-file {output.split()[0]}")
    assert from_file == shoal("bfs g.csv --kinds s,t --start s,a")


def test_dropped_edges_are_told_once():
    Path("holes.csv").write_text("source,target\na,b\nb,\n")
    assert shoal("degrees holes.csv --invalid drop --where true --top 1").count("dropped 1 edge") == 1


def test_on_a_cluster(ray_cluster):
    line = "bfs g.csv --vertices v.csv --start-file starts.txt --where weight<5 --top 3 --keep name"
    expected = "id,hops,name a,1,Ash c,1,Cedar b,0,Birch"
    assert shoal(line) == expected and shoal(f"{line} --cluster {ray_cluster.address}").endswith(expected)


def test_a_start_keeps_its_zeros():
    Path("s.csv").write_text("id\n007\n")
    assert shoal("bfs codes.csv --start-file s.csv") == "id,hops 007,0 7,1 x,2"


@pytest.mark.parametrize("text", ["id,share\na,1\nd,0.5\na,2\n", "a,3\nd,0.5\n", "id;weight\na;3\nd;0,5\n"])
def test_shares_from_a_file(text):
    Path("s.csv").write_text(text)
    expected = shoal("pagerank g.csv --personalize a=3 --personalize d=0.5")
    assert shoal("pagerank g.csv --personalize-file s.csv") == expected


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        ("bfs g.csv --start-file s.csv", "id\na\nz\n", "s.csv, line 3: the id is z"),
        ("bfs g.csv --start-file s.csv", "id,n\na,1\n,2\n", "s.csv, line 3: the id is missing"),
        ("random-walks g.csv --length 1 --start-file s.csv", "id\n", "lists no vertex"),
        ("pagerank g.csv --personalize-file s.csv", "id,share\na,1\nb,\n", "line 3: the share must"),
        ("pagerank g.csv --personalize-file s.csv", "id,amount\nb,9\nd,1\n", "if 'amount' holds the shares"),
        ("bfs g.csv --start-file s.csv", "b,a\nd,c\n", "2 fields on a line and no header"),
        ("bfs g.csv --start-file s.csv", "b a\nd c\n", "line 1: the id is b a"),
        ("bfs g.csv --start-file s.csv -o s.csv", "id\na\n", "input"),
        ("bfs - --start-file -", "", "only once"),
        ("degrees g.csv --keep name", "", "--vertices"),
        ("degrees g.csv --vertices v.csv --keep nme", "", "no column 'nme'; it has name, zip, hops$"),
        ("bfs g.csv --start a --vertices v.csv --keep hops", "", "the answer has one of that name"),
        ("degrees g.csv --vertices keyed.csv --id key --keep id", "", "the answer has one of that name"),
        ("degrees g.csv --top -1", "", "--top must be"),
        ("components g.csv --where wieght>1", "", '^there is no column "wieght"; did you mean "weight"'),
        ('components g.csv --where kind="x"', "", '^there is no column "x"; if you mean text, put it in'),
        ("components g.csv --where weight>", "", "^'weight>' is not an SQL expression"),
    ],
)
def test_mistakes(line, text, message):
    Path("s.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        shoal(line)


def test_a_column_of_names_is_no_share():
    Path("s.csv").write_text("id,name\nb,Birch\nd,Date\n")
    expected = shoal("pagerank g.csv --personalize b --personalize d")
    assert shoal("pagerank g.csv --personalize-file s.csv") == expected


def test_a_listed_id_may_hold_spaces():
    Path("towns.csv").write_text("source,target\nYork,York City\nYork City,Pier 07\n")
    Path("s.txt").write_text("York City\nPier 07\n")
    assert shoal("bfs towns.csv --start-file s.txt") == "id,hops Pier 07,0 York, York City,0"
    assert " York,0.0 " in shoal("pagerank towns.csv --personalize-file s.txt")


def test_starts_come_from_flags_or_from_a_file():
    assert "Missing option '--start' or '--start-file'" in shoal("bfs g.csv", code=2)
    assert "not both" in shoal("bfs g.csv --start a --start-file starts.txt", code=2)


def test_version():
    assert shoal("--version") == f"shoal {version('shoal')}"
