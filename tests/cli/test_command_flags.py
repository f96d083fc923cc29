"""Each command and flag, from the arguments to the output, within this process."""

import csv
import io
import json
import re
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from shoal import InputError, ProgramError, ShoalWarning
from shoal.cli.commands import app

PROGRAMS = """
from __future__ import annotations
from dataclasses import dataclass
import numpy as np
import shoal
from neighbouring_helper import OFFSET

@dataclass
class Mark(shoal.VertexProgram[float, float]):
    at: shoal.VertexId
    times: int = 1
    share: float = 1.0
    negate: bool = False

    def initial(self, vertex):
        return 0.0

    def compute(self, vertex, messages):
        if vertex.id == self.at:
            vertex.value = OFFSET + self.times * self.share * (-1 if self.negate else 1)
        vertex.vote_to_halt()

class Noise(shoal.VertexProgram[float, float]):
    def initial(self, vertex):
        return 0.0

    def compute(self, vertex, messages):
        vertex.value = vertex.random()
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # `shoal run` changes these for the rest of its process.
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    Path("g.csv").write_text("source,target,weight\na,b,1\na,c,5\nb,c,1\nd,a,2\n")
    Path("programs.py").write_text(PROGRAMS)
    Path("neighbouring_helper.py").write_text("OFFSET = 100\n")


def shoal(line):
    done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def answer(line):
    return dict(list(csv.reader(io.StringIO(shoal(line).stdout)))[1:])


def numbers(line):
    return [float(value) for value in answer(line).values()]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("components g.csv", "id,component a,a b,a c,a d,a"),
        ("bfs g.csv --start a", "id,hops a,0 b,1 c,1 d,"),
        ("bfs g.csv --start c --undirected --workers 3 --memory 1GB", "id,hops a,1 b,1 c,0 d,2"),
        ("bfs g.csv --start c --source target --target source", "id,hops a,1 b,1 c,0 d,2"),
        ("shortest-paths g.csv --start a", "id,distance a,0.0 b,1.0 c,2.0 d,"),
        ("label-propagation g.csv --iterations 1", "id,label a,b b,a c,a d,a"),
        (
            "bfs g.csv --start b --start d --direction in --predecessor",
            "id,hops,predecessor a,1,b b,0, c,, d,0,",
        ),
        ("shortest-paths g.csv --start c --direction both", "id,distance a,2.0 b,1.0 c,0.0 d,4.0"),
        (
            "components g.csv --threshold 2 --threshold 2.5",
            "id,component_2,component_2_5 a,a,a b,b,b c,a,a d,a,d",
        ),
        ("strong-components g.csv", "id,component a,a b,b c,c d,d"),
        ("communities g.csv --resolution 0 --seed 1 --iterations 1", "id,community a,a b,a c,a d,a"),
        ("core-numbers g.csv", "id,core a,2 b,2 c,2 d,1"),
        ("minimum-spanning-forest g.csv", "source,target,weight a,b,1.0 b,c,1.0 d,a,2.0"),
        ("betweenness g.csv --weighted --samples 4", "id,betweenness a,2.0 b,2.0 c,0.0 d,0.0"),
        ("harmonic-centrality g.csv --exact", "id,harmonic a,1.0 b,1.5 c,2.5 d,0.0"),
        ("effective-diameter g.csv --exact --fraction 1", "2.0"),
        ("random-walks g.csv --start b --length 5 --walks 2", "walk,step,id 0,0,b 0,1,c 1,0,b 1,1,c"),
        ("triangles g.csv", "id,triangles a,1 b,1 c,1 d,0"),
        ("clustering g.csv --undirected", f"id,clustering a,{1 / 3} b,1.0 c,1.0 d,0.0"),
    ],
)
def test_algorithms(line, expected):
    assert shoal(line).stdout.split() == expected.split()


def test_commands_with_several_numbers_a_vertex():
    scores = list(csv.DictReader(io.StringIO(shoal("hits g.csv --tolerance 1e-12").stdout)))
    assert [float(it["hub"]) for it in scores] == pytest.approx([0.618034, 0.381966, 0, 0], abs=1e-6)
    shoal("factorize g.csv --rank 2 --penalty 1e-6 -o factors.parquet")
    a, _, c, _ = pq.read_table("factors.parquet").to_pylist()
    products = (one * other for one, other in zip(a["source_factors"], c["target_factors"], strict=True))
    assert (sum(products), c["source_factors"]) == (pytest.approx(5, abs=1e-3), None)


def test_pagerank_flags():
    assert numbers("pagerank g.csv") == pytest.approx([0.232974, 0.224945, 0.416149, 0.125932], abs=1e-5)
    personal = pytest.approx([0.452233, 0.192199, 0.355568, 0], abs=1e-5)
    assert numbers("pagerank g.csv --personalize a") == personal
    assert numbers("pagerank g.csv --damping 0 --personalize a=3 --personalize d") == [0.75, 0, 0, 0.25]
    one_round = [1 / 4 + 1 / 16, 1 / 24 + 1 / 16, 5 / 24 + 1 / 4 + 1 / 16, 1 / 16]
    halved = [rank / 2 + 1 / 8 for rank in one_round]
    assert numbers("pagerank g.csv --weighted --iterations 1 --damping 0.5") == pytest.approx(halved)
    with pytest.warns(ShoalWarning):
        shoal("pagerank g.csv --max-iterations 2 --tolerance 1e-12")


@pytest.mark.parametrize("command", ["pagerank", "hits", "betweenness", "random-walks --length 20 --walks 9"])
def test_weights_that_are_named_are_used(command):
    Path("paid.csv").write_text(Path("g.csv").read_text().replace("weight", "amount"))
    shoal("import paid.csv saved --weight amount")
    with_weights, without = (shoal(f"{command} g.csv {flag}").stdout for flag in ("--weighted", ""))
    assert with_weights != without
    for graph in ("paid.csv --weight amount", "saved"):
        assert shoal(f"{command} {graph}").stdout == with_weights
        assert shoal(f"{command} {graph} --unweighted").stdout == without


def test_thresholds_and_ties_are_not_lost_in_rounding():
    Path("times.csv").write_text(f"source,target,weight\na,b,{2**60 + 1}\nc,d,{2**60 + 2}\n")
    assert answer(f"components times.csv --threshold {2**60 + 2}") == {"a": "a", "b": "b", "c": "c", "d": "c"}
    Path("ties.csv").write_text("source,target,weight\na,b,0.1\nb,d,0.2\na,c,0.15\nc,d,0.15\n")
    assert numbers("betweenness ties.csv --weighted") == [0, 0.5, 0.5, 0]


def test_reading_flags():
    Path("odd.dat").write_bytes("0,5|é|007\n".encode("cp1252"))
    flags = "--format csv --no-header --names km,a,b --delimiter | --decimal , --encoding cp1252"
    line = f"shortest-paths odd.dat {flags} --source a --target b --weight km --start é"
    assert answer(line) == {"007": "0.5", "é": "0.0"}


def test_ids_on_the_command_line_take_the_graphs_type():
    Path("n.txt").write_text("9 10\n")
    assert list(answer("bfs n.txt --start 9").items()) == [("9", "0"), ("10", "1")]
    as_text = answer("bfs n.txt --start 9 --names a,b --types a=string,b=string")
    assert list(as_text.items()) == [("10", "1"), ("9", "0")]


def test_several_files_and_ids_of_several_columns():
    Path("1.csv").write_text("f,r,g,s\nx,1,x,2\n")
    Path("2.csv").write_text("f,r,g,s\nx,2,y,1\n")
    labels = answer("components 1.csv 2.csv --source f --source r --target g --target s")
    assert [list(json.loads(vertex).values()) for vertex in labels] == [["x", 1], ["x", 2], ["y", 1]]
    assert len(set(labels.values())) == 1


def test_dropped_edges_are_reported():
    Path("v.csv").write_text("age,name\n1,a\n2,b\n3,z\n")
    line = "components g.csv --vertices v.csv --id name"
    with pytest.raises(InputError):
        shoal(line)
    done = shoal(f"{line} --invalid drop")
    assert done.stdout.split() == ["id,component", "a,a", "b,a", "z,z"]
    assert "dropped 3 edges" in done.stderr
    assert "dropped 3 edges" in shoal("import g.csv g.shoal --vertices v.csv --id name --invalid drop").stderr


def test_a_weight_that_is_not_used_is_not_read():
    Path("w.csv").write_text("source,target,weight\n1,2,heavy\n")
    assert answer("components w.csv") == {"1": "1", "2": "1"}


def test_output_flags():
    assert shoal("triangles g.csv -o out.parquet").stdout == ""
    assert pq.read_table("out.parquet")["triangles"].to_pylist() == [1, 1, 1, 0]
    for _ in range(2):
        shoal("triangles g.csv -o parts/ --output-format tsv --overwrite")
    assert Path("parts/part-00000.tsv").read_text().startswith("id\ttriangles\na\t1\n")
    assert shoal("triangles g.csv --output-format jsonl").stdout.startswith('{"id":"a","triangles":1}\n')
    Path("f.csv").write_text("source,target\n=1,=1\n")
    assert answer("components f.csv --escape-formulas") == {"'=1": "'=1"}
    assert answer("components f.csv --no-escape-formulas") == {"=1": "=1"}
    with pytest.warns(ShoalWarning, match="--no-escape-formulas"):
        assert answer("components f.csv") == {"'=1": "'=1"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pagerank missing.csv -o out.ods", "out.ods"),
        ("pagerank missing.csv -o nowhere/out.csv", "no folder"),
        ("pagerank missing.csv --output-format parquet", "standard output"),
        ("pagerank g.csv -o ./g.csv", "change the input"),
        ("pagerank *.csv -o g.csv", "change the input"),
        ("pagerank missing.csv --vertices g.csv -o g.csv", "change the input"),
        ("pagerank . -o out.csv", "change the input"),
        ("import g.csv . --overwrite", "change the input"),
        ("pagerank g.csv --workers 0", "workers"),
        ("pagerank g.csv --types string", "NAME=VALUE"),
        ("pagerank g.csv --personalize a=b", "ID=SHARE"),
        ("bfs g.csv --start nobody", "nobody"),
        ("run missing.py g.csv", "missing.py"),
        ("run neighbouring_helper.py g.csv", "no subclass"),
        ("run programs.py g.csv", "programs.py:Mark or programs.py:Noise"),
        ("run programs.py:Other g.csv", "Other"),
        ("run programs.py:Mark g.csv", "--param at="),
        ("run programs.py:Mark g.csv --param to=a", "at, times"),
        ("run programs.py:Mark g.csv --param at=a --param times=1.5", "whole number"),
    ],
)
def test_mistakes_are_refused_with_nothing_changed(tmp_path, line, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        shoal(line)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_run_converts_parameters_by_their_types():
    parameters = "--param at=b --param times=3 --param share=0.5 --param negate=true"
    assert numbers(f"run programs.py:Mark g.csv --no-compile {parameters}") == [0, 98.5, 0, 0]


def test_run_takes_a_seed_and_a_limit():
    line = "run programs.py:Noise g.csv --no-compile --max-supersteps 2 --seed"
    with pytest.warns(ShoalWarning):
        assert numbers(f"{line} 1") == numbers(f"{line} 1") != numbers(f"{line} 2")


@pytest.mark.parametrize("code", ["\ndef broken(:\n", "\n1 / 0\n"])
def test_a_program_that_cannot_load_is_blamed_by_line(code):
    Path("broken.py").write_text(code)
    with pytest.raises(ProgramError, match=r"broken\.py, line 2"):
        shoal("run broken.py g.csv")


def test_import_saves_a_graph_that_gives_the_same_answers():
    for _ in range(2):
        shoal("import g.csv g.shoal --undirected")
    assert answer("shortest-paths g.shoal --start c") == answer("shortest-paths g.csv --start c --undirected")


def test_info():
    lines = (line.split(":", 1) for line in shoal("info g.csv").stdout.splitlines())
    facts = {label.lower(): value.strip() for label, value in lines}
    assert (facts["format"], facts["vertices"], facts["edges"]) == ("csv", "4", "4")


def test_generated_graphs_can_be_read():
    shoal("generate rmat --scale 5 --edge-factor 2 --weighted --seed 1 -o r.parquet")
    assert pq.read_table("r.parquet").shape == (64, 3)
    shoal("generate grid --rows 2 --columns 3 -o grid.csv")
    assert numbers("bfs grid.csv --start 5 --undirected") == [3, 2, 1, 2, 1, 0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("import g.csv -", "cannot go to standard output"),
        ("components - --vertices - --invalid drop", "only once"),
        ("components g.shoal g.csv", "g.shoal is a saved graph"),
        ("components g.csv --vertices g.shoal", "g.shoal is a saved graph"),
    ],
)
def test_inputs_and_outputs_in_the_wrong_place_are_refused(line, message):
    shoal("import g.csv g.shoal")
    with pytest.raises(InputError, match=message):
        shoal(line)


def command_lines(menu=app, words=""):
    yield words
    for name, command in getattr(menu, "commands", {}).items():
        yield from command_lines(command, f"{words} {name}")


def test_help_explains_every_documented_flag():
    pages = "".join(shoal(f"{line} --help").stdout for line in command_lines())
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
    flags = re.compile(r"--[a-z][a-z-]+")
    assert set(flags.findall(manual)) <= set(flags.findall(pages))
    headings = re.findall(r"(?m)^(\w[\w ]*):$", shoal("bfs -h").stdout)
    assert headings == ["Arguments", "Options", "Graph", "Reading files", "Output", "Engine"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pagrank g.csv", "pagerank"),
        ("bfs g.csv --strat a", "--start"),
        ("bfs g.csv", "--start"),
        ("bfs --start a", "GRAPH"),
        ("bfs g.csv --start a --direction up", "both"),
        ("pagerank g.csv --iterations 1.5", "--iterations"),
        ("components g.csv --threshold high", "--threshold"),
        ("--show-completion csh", "zsh"),
    ],
)
def test_wrong_arguments_are_named(line, message):
    done = CliRunner().invoke(app, line.split())
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr.partition("Error:")[2]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("shoal page", "plain,pagerank"),
        ("shoal generate g", "plain,grid"),
        ("shoal bfs g.csv --start-", "plain,--start-file"),
        ("shoal bfs g.csv --direction b", "plain,both"),
        ("shoal bfs g.", "file,g."),
    ],
)
def test_completion(line, offered):
    words = {"_SHOAL_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    assert CliRunner().invoke(app, env=words).stdout.split() == [offered]


def test_installing_completion_twice_adds_one_line(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SHELL", "/bin/bash")
    Path(".bashrc").write_text("alias l=ls")
    for _ in range(2):
        shoal("--install-completion")
    assert Path(".bashrc").read_text() == "alias l=ls\nsource ~/.bash_completions/shoal.sh\n"
    assert Path(".bash_completions/shoal.sh").read_text().strip() == shoal("--show-completion").stdout.strip()
    for shell in ("zsh", "fish", "pwsh"):
        script = re.search(r"installed in (\S+)\. ", shoal(f"--install-completion {shell}").stdout)[1]
        assert "_SHOAL_COMPLETE" in Path(script).read_text()
