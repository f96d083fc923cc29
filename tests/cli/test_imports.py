"""A job imports only what it uses. Each case runs in a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import shoal

#: No job on one machine needs these, unless it has a query, shows a table or keeps checkpoints.
UNUSED = (
    *("duckdb", "pandas", "polars", "networkx", "ray", "rich", "pyarrow.dataset"),
    *("shoal.dataflow.plan.relational", "shoal.dataflow.sql.database", "shoal.runtime.group.driver"),
    *("shoal.graph.distributed.remote", "shoal.graph.distributed.pregel", "shoal.graph.checkpoint.folder"),
    *("shoal.graph.engine.gas.runner", "shoal.api.interchange", "shoal.tasks"),
)
OTHER_MODELS = "shoal.mapreduce", "shoal.search", "shoal.solvers"
PROGRAMS, TEXT, PARQUET = "shoal.graph.engine", "shoal.formats.csv", "pyarrow.parquet"
COMPUTE = "pyarrow.compute"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("numbers.csv").write_text("source,target\n1,2\n2,3\n3,1\n4,5\n")
    Path("names.csv").write_text("source,target\na,b\nb,c\n")
    Path("items.txt").write_text("2 5\n3 4\n4 5\n")
    pq.write_table(pyarrow.csv.read_csv("numbers.csv"), "numbers.parquet")


def imported(code):
    """The modules that the code imports, with the packages that hold them."""
    report = "import json, sys; json.dump([*sys.modules], open('modules.json', 'w'))"
    subprocess.run([sys.executable, "-c", f"{code}\n{report}"], check=True, capture_output=True)
    return set(json.loads(Path("modules.json").read_text()))


def imported_by_command(line):
    return imported(f"from shoal.cli.commands import app; app({line.split()}, standalone_mode=False)")


def algorithms_among(modules):
    return {name.split(".")[-1] for name in modules if name.startswith("shoal.algorithms.")}


@pytest.mark.parametrize(
    ("line", "needless", "algorithms"),
    [
        ("pagerank names.csv", [PARQUET], "arguments weights centrality pagerank"),
        ("pagerank numbers.parquet -o out.parquet", [TEXT, COMPUTE], "arguments weights centrality pagerank"),
        ("components numbers.parquet -o out.parquet", [PROGRAMS, TEXT, COMPUTE], "components weak"),
        ("bfs saved --start 1 -o out.parquet", [PROGRAMS, TEXT, COMPUTE], "paths bfs predecessors starts"),
        ("info numbers.csv", [PROGRAMS, PARQUET], ""),
        ("import names.csv other", [PROGRAMS, PARQUET], ""),
    ],
)
def test_a_graph_command(line, needless, algorithms):
    shoal.read_graph("numbers.parquet").save("saved")
    modules = imported_by_command(line)
    assert modules.intersection([*UNUSED, *OTHER_MODELS, *needless]) == set()
    assert algorithms_among(modules) == set(algorithms.split())


def test_a_graph_job_in_python():
    modules = imported("import shoal; shoal.read_graph('numbers.csv').pagerank().write('out.csv')")
    assert "shoal.algorithms.centrality.pagerank" in modules
    assert modules.intersection([*UNUSED, *OTHER_MODELS, PARQUET, "click"]) == set()


def test_a_search_loads_no_graph():
    modules = imported_by_command("solve knapsack items.txt")
    assert "shoal.solvers.knapsack" in modules
    assert modules.intersection([*UNUSED, "shoal.graph", "shoal.mapreduce"]) == set()


def test_a_streaming_job_loads_no_graph():
    modules = imported_by_command("streaming -input names.csv -output out -mapper cat -reducer cat")
    assert Path("out/_SUCCESS").exists()
    assert modules.intersection(["duckdb", "pandas", "ray", "shoal.graph", "shoal.search"]) == set()


@pytest.mark.parametrize("words", ["line.split()", "re.findall('[a-z]+', line)"])
def test_a_map_reduce_job_and_its_workers(words):
    needless = {"duckdb", "pandas", "ray", COMPUTE, "shoal.graph", "shoal.search"}
    job = f"""
import re, shoal, sys
def mapper(place, line):
    return [(word, 1) for word in {words}]
def reducer(word, counts):
    yield word, sum(counts)
shoal.map_reduce("names.csv", mapper, reducer, combiner=reducer).write("out.parquet")
in_worker = shoal.map_reduce("names.csv", lambda place, line: [(name, 1) for name in list(sys.modules)])
in_worker.write("worker.parquet")
"""
    assert imported(job) & needless == set()
    assert set(pq.read_table("worker.parquet")["key"].to_pylist()) & {*needless, PARQUET} == set()


def test_map_reduce_starts_its_workers_before_it_loads_a_library():
    assert imported("from shoal import map_reduce").isdisjoint(["numpy", "pyarrow"])


def test_networkx_alone_loads_nothing_of_the_backend_but_its_description():
    modules = imported("import networkx")
    assert "shoal.nx_backend.info" in modules
    assert modules.intersection(["pyarrow", "shoal.api", "shoal.nx_backend.interface"]) == set()


def test_the_networkx_backend():
    modules = imported("import networkx as nx; nx.pagerank(nx.path_graph(3), backend='shoal')")
    assert "shoal.algorithms.centrality.pagerank" in modules
    assert modules.intersection(["duckdb", "pandas", "click", *OTHER_MODELS]) == set()
