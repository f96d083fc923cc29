"""Patterns, cycles and searches as commands."""

import subprocess
import sys
from itertools import permutations
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from processes import PATIENCE

from shoal import Graph, InputError
from shoal.cli.commands import app
from shoal.cli.terminal import PREVIEW_ROWS, first_rows

FILES = {
    "pay.csv": "payer,payee,amount,time\n"
    "a,b,100,2026-03-02 09:00:00\nb,c,95,2026-03-02 10:00:00\nc,a,90,2026-03-02 12:00:00\n"
    "c,d,5,2026-03-01 08:00:00\n",
    "roads.csv": "source,target,weight\n1,2,1\n2,3,1\n1,3,5\n3,4,2\n",
    "names.csv": "id,name\na,Ash\nb,Birch\nc,Cedar\nd,Date\n",
    "towns.csv": "source,target\nNew York,Boston\nNew,Salem\n",
    "flagged.txt": "c\nnobody\n",
    "towns.txt": "New York\nOld York\n",
    "ends.txt": "3\n4\n",
}
RING = "--pattern (a)-[x]->(b)-[y]->(c)-[z]->(a)"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def shoal(line, code=0):
    done = CliRunner().invoke(app, [word.replace("~", " ") for word in line.split()], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return " ".join(done.output.split())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"find pay.csv {RING} --count", "3"),
        (f"find pay.csv {RING} --where x.time<y.time~AND~y.time<z.time --count", "1"),
        ("find pay.csv --pattern (a)-[]->(b) --where b.id='d' --flatten", "a_id,b_id c,d"),
        (
            "find pay.csv --vertices names.csv --pattern (a)-[]->() --where a.name='Ash' --flatten",
            "a_id,a_name a,Ash",
        ),
        ("find roads.csv --pattern (a)-[e]->(b) --where e.weight>1 --count", "2"),
        (f"find pay.csv {RING} --types time=timestamp --where y.time=x.time+INTERVAL~1~HOUR --count", "1"),
        ("cycles pay.csv --max-length 3 --increasing time --within 3~hours --count", "1"),
        ("cycles pay.csv --max-length 3 --increasing time --within 2~hours", "length,vertices,edges"),
        ("cycles pay.csv --max-length 3 --where amount>90 --count", "0"),
        ("cycles roads.csv --undirected --max-length 3 --count", "1"),
        ("neighborhoods pay.csv --start b --start d --max-hops 1", "start,id,hops b,b,0 b,c,1 d,d,0"),
        ("neighborhoods pay.csv --start c --max-hops 1 --where amount>10", "start,id,hops c,c,0 c,a,1"),
        ("neighborhoods roads.csv --start 3 --max-hops 1 --edges", "start,source,target,weight 3,3,4,2"),
        (
            "neighborhoods pay.csv --vertices names.csv --start a --max-hops 1 --keep name",
            "start,id,hops,name a,a,0,Ash a,b,1,Birch",
        ),
        ("earliest-arrivals roads.csv --start 1 --time weight --after 1", "id,arrival 1, 3,5"),
        ("distances roads.csv --start 1 --to-file ends.txt", "start,id,distance 1,3,2 1,4,4"),
        ("distances roads.csv --start 1 --start 2 --max-distance 1 --count", "4"),
        ("route roads.csv --start 1 --to 3", "step,id,distance 0,1,0 1,2,1 2,3,2"),
        ("route roads.csv --start 4 --to 1", "step,id,distance"),
        (
            "route pay.csv --source payee --target payer --weight amount --start d --to c",
            "step,id,distance 0,d,0 1,c,5",
        ),
        ("topological-order roads.csv", "id,level 1,0 2,1 3,2 4,3"),
    ],
)
def test_answers(line, expected):
    assert shoal(line).replace(".0", "") == expected


def test_a_time_is_read_from_text():
    line = "earliest-arrivals pay.csv --start b --time time -o out.parquet --after"
    shoal(f"{line} 2026-03-02T09:30")
    assert pq.read_table("out.parquet")["id"].to_pylist() == ["a", "b", "c"]
    shoal(f"{line} 2026-03-02~10:00")
    assert pq.read_table("out.parquet")["id"].to_pylist() == ["b"]


@pytest.mark.parametrize("command", ["neighborhoods --max-hops 1", "distances --weight amount", "bfs"])
def test_unknown_starts_in_a_file_are_an_error_unless_they_are_dropped(command):
    line = f"{command} pay.csv --start-file flagged.txt"
    with pytest.raises(InputError, match=r"flagged.txt.* 2.*nobody"):
        shoal(line)
    told = "shoal: dropped 1 start that is not in the graph"
    assert shoal(f"{line} --invalid drop") == f"{told} {shoal(f'{command} pay.csv --start c')}"


def test_a_start_with_a_space_is_not_cut_short_when_another_is_dropped():
    printed = shoal("neighborhoods towns.csv --start-file towns.txt --max-hops 1 --invalid drop")
    assert printed.endswith("start,id,hops New York,New York,0 New York,Boston,1")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("find pay.csv --pattern (a)-[e->(b)", r"\(a\)-\[e->\(b\)\n *\^"),
        ("find pay.csv --pattern (a)-[e]->(b) --where e.sum>1", "sum"),
        ("cycles pay.csv --max-length 3 --increasing day", "day"),
        ("cycles pay.csv --max-length 3 --increasing time --within soon", "soon"),
        (
            "neighborhoods pay.csv --vertices names.csv --start a --max-hops 1 --edges --keep name",
            "column id",
        ),
        ("route roads.csv --start 1 --to 9", "9"),
        ("topological-order pay.csv", "cycle"),
        ("distances roads.csv --start 1 --to-file ends.txt -o ends.txt --output-format csv", "ends.txt"),
    ],
)
def test_wrong_input(line, message):
    with pytest.raises(InputError, match=message):
        shoal(line)


def test_wrong_flags():
    assert "Missing option '--pattern'" in shoal("find pay.csv", 2)
    assert "'--start' or '--start-file'" in shoal("neighborhoods pay.csv --max-hops 1", 2)
    assert "cannot go with --explain" in shoal(f"find pay.csv {RING} --count --explain", 2)


def test_explain_names_the_condition():
    assert "amount" in shoal(f"find pay.csv {RING} --where x.amount>99 --explain")


@pytest.mark.parametrize(
    "question",
    ["cycles --max-length 30", "find --pattern (a)-[]->(b)-[]->(c)-[]->(d)-[]->(e)-[]->(f)-[]->(g)-[]->(a)"],
)
def test_an_answer_that_would_never_end_streams_until_its_reader_leaves(question):
    Path("clique.txt").write_text("".join(f"{a} {b}\n" for a, b in permutations(range(60), 2)))
    # If the command kept its rows, the limit on a file's size would stop it before it filled the disk.
    limited = ["sh", "-c", 'ulimit -f 100000 && exec "$@"', "sh", sys.executable, "-m", "shoal"]
    command = [*limited, *question.split(), "clique.txt", "--memory", "200MB"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert all(process.stdout.readline() for _ in range(100))
            process.stdout.close()
            assert (process.wait(PATIENCE), process.stderr.read()) == (0, b"")
        finally:
            process.kill()


def test_a_terminal_gets_the_first_rows_and_the_count():
    graph = Graph(list(permutations(range(9), 2)))
    first, count = first_rows(graph.cycles(4, min_length=4))
    assert (first.num_rows, count) == (PREVIEW_ROWS, 9 * 8 * 7 * 6 // 4)
