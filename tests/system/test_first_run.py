"""With an empty cache, the built-in commands compile nothing, and every CPU level gives the same answers."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from shoal.api.built_in import ALGORITHMS
from shoal.jit.precompiled.loading import fitting_levels
from shoal.jit.precompiled.stored import LEVELS, read_level

pytestmark = pytest.mark.skipif(not all(map(read_level, LEVELS)), reason="run `make precompile`")
ROOT = Path(__file__).parents[2]

SCRIPT = """
import gc
import sys
from click.testing import CliRunner
from shoal.cli.commands import app
from shoal.jit.kernel import Template

def refuse(kernel):
    raise AssertionError(f"{kernel.__qualname__} is not precompiled for these types")

Template.dispatcher = property(refuse)
for line in sys.stdin:
    if "--memory" in line:
        gc.collect()  # An earlier command's graph would take room, and sums on disk may round otherwise.
    done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert done.exit_code == 0, (line, done.output)
    print(line, done.stdout)
assert "numba" not in sys.modules
"""
FLAGS = {
    "betweenness": "--samples 5",
    "bfs": "--start {start} --predecessor",
    "cycles": "--max-length 3 --min-length 3",
    "distances": "--start {start}",
    "earliest_arrivals": "--start {start} --time weight",
    "eigenvector_centrality": "--tolerance 1e-2",
    "factorize": "--iterations 2",
    "find": "--pattern (a)-[]->(b)-[]->(c)-[]->(a) --count",
    "hits": "--tolerance 1e-3",
    "katz_centrality": "--alpha 1e-5",
    "neighborhoods": "--start {start} --max-hops 2 --max-degree 50",
    "personalized_pagerank": "--start {start} --start {end} --tolerance 1e-3",
    "random_walks": "--length 3 --start {start}",
    "route": "--start {start} --to {end}",
    "shortest_paths": "--start {start} --predecessor",
    "summarize": "--labels labels.parquet",
    "topological_order": "--where source<target",
}
#: The commands that skip the graphs whose line has one of these words.
SKIPPED = {
    "closeness_centrality": ("large",),
    "earliest_arrivals": ("chain",),
    "factorize": ("chain", "--memory", "--undirected"),
    "topological_order": ("--undirected",),
}


def write_inputs(folder):
    """None is like the graphs of the rehearsal. Each comes with its flags, and two of its ids."""
    draw = np.random.default_rng(20)
    names = np.char.add("account-", draw.integers(0, 150, (2, 400)).astype(str))
    small = pa.table({"source": names[0], "target": names[1], "weight": draw.integers(1, 9, 400)})
    pyarrow.csv.write_csv(small, folder / "small.csv")
    ids = draw.integers(0, 2**62, 20_000)[(20_000 * draw.random((2, 150_000)) ** 3).astype(int)]
    weights = (1 + draw.random(150_000)).astype(np.float32)
    large = pa.table({"source": ids[0], "target": ids[1], "weight": weights})
    pyarrow.parquet.write_table(large, folder / "large.parquet")
    (folder / "chain.txt").write_text("".join(f"{place} {place + 1}\n" for place in range(300)))
    return {
        "small.csv": names[0, :2],
        "small.csv --undirected --weight weight": names[0, :2],
        "large.parquet --weight weight": ids[0, :2],
        "large.parquet --memory 8MB": ids[0, :2],
        "chain.txt": (0, 300),
    }


def commands(folder):
    for graph, (start, end) in write_inputs(folder).items():
        yield f"components {graph} -o labels.parquet"
        for algorithm in ALGORITHMS:
            if not any(word in graph for word in SKIPPED.get(algorithm.name, ())):
                flags = FLAGS.get(algorithm.name, "").format(start=start, end=end)
                yield f"{algorithm.name.replace('_', '-')} {graph} {flags}"
        yield f"info {graph}"
    yield "cycles large.parquet --max-length 4 --increasing weight --within 0.1"
    yield "find small.csv --pattern (a)-[x]->(b)-[y]->(c)-[]->(a) --where x.weight<y.weight --distinct"
    yield "degrees small.csv --weighted"
    yield "components small.csv --threshold 3 --threshold 5"
    yield "import large.parquet saved --overwrite"
    yield "pagerank saved -o ranks.parquet"
    yield "pagerank chain.txt --weighted"
    yield "betweenness chain.txt --weighted"
    yield "generate rmat --scale 5 --weighted"


def test_no_built_in_command_compiles(tmp_path):
    lines = "\n".join(commands(tmp_path))

    def printed(level):
        variables = os.environ | {"SHOAL_CPU": level, "SHOAL_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT],
            input=lines,
            cwd=tmp_path,
            env=variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    fastest, *others = map(printed, fitting_levels())
    assert len(fastest) > 400_000 and not (tmp_path / "cache").exists()
    for other in others:
        assert [pair for pair in zip(fastest, other, strict=True) if pair[0] != pair[1]][:3] == []


def imported_by(script):
    script = (
        f"import sys, shoal\ngraph = shoal.read_graph('examples/ferries.csv')\n{script}\nprint(*sys.modules)"
    )
    return set(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split())


def test_pagerank_imports_only_the_engine_that_it_uses():
    imported = imported_by("graph.pagerank(weighted=True); graph.pagerank(weighted=False)")
    unused = "engine.gas.runner engine.pregel.edge_loops engine.pregel.topology distributed checkpoint.folder"
    assert "shoal.graph.engine.pregel.runner" in imported
    assert not imported & {f"shoal.graph.{name}" for name in unused.split()}
    assert not imported & {"numba", "shoal.jit.python", "shoal.jit.packed.blobs"}


def test_interpreted_programs_need_no_numba():
    script = """
from examples import colouring, forest, matching, ranks
for program in (colouring.Colouring(), forest.Forest(), matching.Matching(), ranks.ByMessages()):
    graph.run(program, compile=False, max_supersteps=4).to_arrow()

class Words(shoal.VertexProgram[list[str], str]):
    def initial(self, vertex):
        return ["a"]

    def compute(self, vertex, messages):
        vertex.value += messages
        vertex.send_to_neighbors("b")

assert ["a", "b"] in graph.run(Words(), compile=False, max_supersteps=2).to_arrow()["value"].to_pylist()
"""
    assert not imported_by(script) & {"numba", "shoal.jit.python"}


def test_no_small_map_reduce_job_compiles(tmp_path):
    """Numba cannot be imported here, by the driver, a worker or an mrjob task."""
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "def refuse(event, arguments):\n"
        "    if event == 'import' and arguments[0] == 'numba':\n"
        "        raise SystemExit('a kernel is not precompiled')\n"
        "sys.addaudithook(refuse)"
    )
    (tmp_path / "text").write_text("".join(f"w{n % 97} é{n % 11} {n}\n" for n in range(3000)))
    (tmp_path / "words.py").write_text("""
from mrjob.job import MRJob
class Words(MRJob):
    def mapper(self, _, line):
        yield from ((word, 1) for word in line.split())
    def reducer(self, word, counts):
        yield word, sum(counts)
    combiner = reducer
Words.run()
""")
    script = """
import re, shoal
def total(key, values):
    yield key, sum(values)
def listed(key, values):
    yield key, list(values)
ones = lambda place, line: [(word, 1) for word in line.split()]
places = lambda place, line: [((word, 0.5), -place[1]) for word in re.findall("w.", line)]
counts = shoal.map_reduce("text", ones, total, combiner=total)
counts.write("counts.parquet")
shoal.map_reduce(counts, lambda word, count: [(count, word)], listed, sort_values=True).write("by_count/")
shoal.map_reduce("counts.parquet", lambda word, count: [(count / 2, word.encode())]).to_arrow()
with shoal.Engine(memory="1MB"):
    shoal.map_reduce("text", places, listed, sort_values=abs, partitions=2, partitioner=lambda key: 1).count()
"""
    streaming = "streaming -input text -mapper cat -combiner cat -reducer cat -numReduceTasks 2 -output"
    keyed = "-partitioner KeyFieldBasedPartitioner -D mapreduce.partition.keypartitioner.options=-k1,1"
    lines = [f"{streaming} plain", f"{streaming} keyed {keyed}", "mrjob words.py text -o words"]
    variables = os.environ | {"PYTHONPATH": str(tmp_path), "SHOAL_CACHE_DIR": str(tmp_path / "cache")}
    for words in [["-c", script], *(["-m", "shoal", *line.split()] for line in lines)]:
        subprocess.run([sys.executable, *words], cwd=tmp_path, env=variables, check=True)
    assert not (tmp_path / "cache").exists()


def test_no_solver_compiles(tmp_path):
    draw = np.random.default_rng(20)
    edges = [f"{one} {other}" for one in range(2, 61) for other in range(1, one) if draw.random() < 0.5]
    files = {
        "tsp": [
            "TYPE: TSP\nDIMENSION: 40\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION",
            *(f"{city} {draw.random() * 999} {draw.random() * 999}" for city in range(1, 41)),
        ],
        "knapsack": ["40 20001", *(f"{size}.5 {size}" for size in 2 * draw.integers(1, 1000, 40))],
        "clique": [f"p edge 60 {len(edges)}", *(f"e {edge}" for edge in edges)],
        "steiner": [
            f"SECTION Graph\nNodes 60\nEdges {len(edges)}",
            *(f"E {edge} {draw.integers(10, 99) / 10}" for edge in edges),
            "END\nSECTION Terminals\nTerminals 20",
            *(f"T {vertex}" for vertex in range(1, 21)),
            "END",
        ],
    }
    for kind, lines in files.items():
        (tmp_path / kind).write_text("\n".join(lines))
    flags = (
        "--node-limit 1 --save stopped",
        "--resume stopped --strategy best --node-limit 300000",
        "--gap 0.01",
    )
    lines = "\n".join(f"solve {kind} {kind} {given}" for kind in files for given in flags)
    command = [sys.executable, "-c", SCRIPT]
    assert subprocess.check_output(command, input=lines, cwd=tmp_path, text=True).count('"status"') == 12
