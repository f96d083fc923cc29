"""Every example in the manual runs as written, on small files with the names that it uses."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from graphs import answers
from processes import PATIENCE

import shoal

ROOT = Path(__file__).parents[2]
PAGES = {page.stem: page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
EDGES = pa.table({"source": [1, 2, 3, 4], "target": [2, 3, 1, 5]})
PAIRS = pa.table({"left_id": ["a", "b", "d"], "right_id": ["b", "c", "e"], "score": [0.99, 0.95, 0.5]})
FILES = {
    "edges.csv": "source,target\n1,2\n2,3\n3,1\n4,5\n",
    "roads.gr": "p sp 3 2\na 1 2 7\na 2 3 5\n",
    "people.csv": "id,name\na,Ash\nb,Birch\nc,Cedar\nd,Date\ne,Elm\n",
    "people/a.csv": "name\nAsh\nBirch\n",
    "people/b.csv": "name\nAsh\n",
    "matches.csv": "left_file,left_row,right_file,right_row\npeople/a.csv,1,people/b.csv,1\n",
    "books/one.txt": "to be or not to be\n",
    "map.py": "#!/usr/bin/env python3\nprint(*open(0).read().split(), sep='\\n')",
    "reduce.py": "#!/usr/bin/env python3\nprint(*open(0).read().split())",
    "job.py": "import shoal\nprint(*shoal.read_graph('edges.csv').components().to_arrow()['component'])",
}
#: These are the demo, the tests themselves and the benchmarks.
MAKES = "make "


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)


def commands(page, *, remote):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [it for it in lines if ("s3://" in it or "auto" in it) == remote and not it.startswith(MAKES)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("examples").symlink_to(ROOT / "examples")
    for name in ("people", "books", "pairs", "huge"):
        Path(name).mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
        Path(name).chmod(0o755)
    pq.write_table(PAIRS, "pairs/0.parquet")
    pq.write_table(EDGES, "huge/0.parquet")


def run_python(page):
    scope = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(block, scope)
    return scope


def run_shell(page, *, remote=False):
    """What each command prints."""
    printed = []
    for line in commands(page, remote=remote):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line], capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        printed.append(done.stdout)
    return printed


def test_no_example_escapes_these_tests():
    source = Path(__file__).read_text()
    for page, path in PAGES.items():
        languages = re.findall(r"^```(.*)", path.read_text(), re.MULTILINE)[::2]
        assert set(languages) <= {"python", "sh", "text"}, page
        assert "shoal" not in "".join(blocks(page, "text")), page
        assert not blocks(page, "python") or f'run_python("{page}")' in source
        assert not commands(page, remote=False) or f'run_shell("{page}")' in source
        assert not commands(page, remote=True) or f'run_shell("{page}", remote=True)' in source


def test_links_lead_somewhere():
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings}

    for path in PAGES.values():
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / file if file else path
            assert target.exists() and (not anchor or anchor in anchors(target)), (path.name, file, anchor)


def test_the_programs_and_the_picture_find_shortest_paths():
    readme, routes = run_python("README"), answers(run_python("programs")["result"])
    found = answers(shoal.read_graph("examples/ferries.csv").shortest_paths("Anchorhead"))
    expected = {harbour: float("inf") if minutes is None else minutes for harbour, minutes in found.items()}
    assert answers(readme["graph"].run(readme["Distance"]("Anchorhead"), compile=True)) == expected
    assert {harbour: minutes for harbour, (minutes, _) in routes.items()} == expected
    assert (routes["Anchorhead"][1], routes["Brinewick"][1]) == (None, "Anchorhead")
    drawn = re.findall(r">([\w ]+)<tspan.*?>(\w+)<", (ROOT / "docs" / "ferries.svg").read_text())
    assert {harbour: float(minutes) for harbour, minutes in drawn} == expected

    models = run_python("models")
    assert answers(models["result"]) == expected
    assert answers(models["oldest_follower"]) == {1: None, 2: 28, 3: 65}
    assert answers(models["distances"]) == {1: 0, 2: 1, 3: 3}


def test_values():
    trips = answers(run_python("values")["trips"])
    found = answers(shoal.read_graph("examples/ferries.csv").shortest_paths("Anchorhead"))
    reached = {harbour: minutes for harbour, (minutes, stops) in trips.items() if stops}
    assert reached == {harbour: minutes for harbour, minutes in found.items() if minutes is not None}
    assert trips["Brinewick"][1] == ["Anchorhead", "Brinewick"]


def test_what_compiles():
    assert answers(run_python("compiling")["groups"]) == dict.fromkeys(range(3), "group-0")


def test_graphs():
    scope = run_python("graphs")
    assert sum(answers(scope["ranks"]).values()) == pytest.approx(1)
    assert 0 < scope["short"].edge_count < scope["graph"].edge_count


def test_algorithms():
    scope = run_python("algorithms")
    assert answers(scope["routes"])["Brinewick"] == (0, None)
    trees = len(set(answers(scope["graph"].components()).values()))
    assert scope["cheapest"].to_arrow().num_rows == scope["graph"].vertex_count - trees


def test_architecture():
    graph = shoal.read_graph("examples/ferries.csv")
    scores = answers(graph._handle.result(run_python("architecture")["katz"], 0.1))
    length = math.hypot(*scores.values())
    scaled = {harbour: score / length for harbour, score in scores.items()}
    unweighted = shoal.read_graph("examples/ferries.csv", weight=False)
    assert scaled == pytest.approx(answers(unweighted.katz_centrality(alpha=0.1)), rel=1e-4)


def test_tables():
    linked = run_python("tables")["linked"].group_by("component").agg(names="list(name)").to_arrow()
    assert sorted(linked["names"].to_pylist()) == [["Ash", "Ash"], ["Birch"]]
    assert pq.read_table("out.parquet").sort_by("id")["component"].to_pylist() == list("aaade")
    assert pyarrow.csv.read_csv("sizes.csv")["size"].to_pylist() == [3, 1, 1]


def test_dataflow():
    scope = run_python("dataflow")
    expected = scope["ferries"].group_by("from").agg(weight_max="max(weight)").sort("from")
    assert scope["longest"].to_arrow().to_pylist() == expected.to_arrow().to_pylist()


def test_tasks():
    assert run_python("tasks")["answer"] == 102_334_155


def test_search(shared_data):
    result = run_python("search")["result"]
    assert (result.objective, result.best.chosen.tolist()) == (14, [False, True, True, False])
    shutil.copy(shared_data / "search" / "tsp" / "berlin52.tsp", ".")
    assert [json.loads(it)["objective"] for it in run_shell("search")] == [7542, 7542]


def test_mapreduce():
    counts = run_python("mapreduce")["counts"].to_arrow().to_pydict()
    words = (ROOT / "examples" / "notices.csv").read_text().lower().split()
    assert dict(zip(*counts.values(), strict=True)) == Counter(words)
    run_shell("mapreduce")
    assert Path("counts/part-00000").read_text() == "be be not or to to\n"


def assert_ranked(path="ranks.parquet", **where):
    expected = answers(shoal.Graph(EDGES).pagerank())
    assert answers(shoal.table(pq.read_table(path, **where))) == pytest.approx(expected)


def test_the_readmes_commands():
    run_shell("README")
    assert_ranked()
    assert pyarrow.csv.read_csv("clusters.csv")["component_0_9"].to_pylist() == list("aaade")


def test_make_demo():
    as_installed = ["--assume-old=.venv/.installed", f"BIN={Path(sys.executable).parent}"]
    demo = subprocess.check_output(["make", "demo", *as_installed], cwd=ROOT, text=True)
    assert "id,rank" in demo and "Foghorn Rock,80" in demo


def test_commands():
    _, hops, minutes, *_ = run_shell("commands")
    assert hops.split() == ["id,hops", "1,0", "2,1", "3,2"] and "Foghorn Rock,80" in minutes
    assert shoal.read_graph("web.shoal").edge_count == len(EDGES)
    assert pq.read_metadata("g.parquet").num_rows == 16 << 16


def test_large_graphs():
    run_shell("large-graphs")
    assert_ranked()


def test_monitoring():
    run_shell("monitoring")
    assert "Finished" in Path("job.html").read_text()
    assert "superstep" in {json.loads(it)["event"] for it in Path("events.jsonl").read_text().splitlines()}


HOPS = ["id,hops", "1,0", "2,1", "3,2", "4,", "5,"]


def test_saved_graphs():
    assert run_shell("saved-graphs")[-1].split() == HOPS


def test_buckets_and_clusters(ray_cluster, bucket, s3_client, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", ray_cluster.address)
    s3_client.create_dir("data")
    for name in ("links", "pairs"):
        pq.write_table(EDGES, f"data/{name}/0.parquet", filesystem=s3_client)
    assert run_shell("saved-graphs", remote=True)[-1].split() == HOPS
    run_shell("formats", remote=True)
    assert pq.read_table("data/clusters", filesystem=s3_client)["component"].to_pylist() == [1, 1, 1, 4, 4]
    assert run_shell("cluster", remote=True)[0] == "1 1 1 4 4\n"
    assert_ranked("data/ranks", filesystem=s3_client)
