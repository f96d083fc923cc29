"""First runs, with an empty cache of compiled code."""

import sys
from dataclasses import replace
from functools import partial

from benchmarks.harness import references
from benchmarks.harness.commands import HEAVY_MODULES, Command, Slowest, heavy_imports, printed_table
from benchmarks.harness.row import Row
from benchmarks.inputs.catalog import SHOAL
from benchmarks.suites.shared import file_job, first_run

_IMPORT = sys.executable, "-c", f"import {', '.join(HEAVY_MODULES)}"
_IMPORTS = Command("Imports alone", _IMPORT, None)

_PLAIN = (
    *("pagerank", "hits", "katz-centrality", "betweenness", "harmonic-centrality", "effective-diameter"),
    *("factorize", "components", "strong-components", "communities", "label-propagation", "core-numbers"),
    *("triangles", "clustering", "minimum-spanning-forest", "degrees", "embeddings", "info"),
    *("bridges", "articulation-points", "eigenvector-centrality", "closeness-centrality"),
)
GRAPH_COMMANDS = (
    *(f"{command} {{input}}" for command in _PLAIN),
    "bfs {input} --start {start}",
    "shortest-paths {input} --start {start}",
    "random-walks {input} --length 10",
    "neighborhoods {input} --start {start} --max-hops 2",
    "earliest-arrivals {input} --start {start} --time weight",
    "topological-order {input} --where source<target",
    "similarity {input}",
    "personalized-pagerank {input} --start {start}",
    "distances {input} --start {start}",
    "route {input} --start {start} --to 1",
    "find {input} --pattern (a)-[]->(b)-[]->(c)-[]->(a)",
    "cycles {input} --max-length 4",
    "summarize examples/supplies.csv --weight share --labels examples/sites.csv",
    "import {input} {scratch}/saved.shoal",
    "write {input} -o {scratch}/out.graphml",
    "generate rmat --scale 5",
    "generate grid --rows 15 --columns 15",
)


def _row(name: str, work: str, shoal: Command, most: float, **more: object) -> Row:
    """Shoal may take `most` times as long as the imports."""
    row = Row(name, work, "few.csv", first_run(shoal), (_IMPORTS,), 1 / most, one_thread=False)
    return replace(row, **more)


def _shoal(*arguments: str, **more: object) -> Command:
    return replace(Command("Shoal", (SHOAL, *arguments), printed_table), **more)


START_ROWS = (
    _row(
        "start-commands",
        f"The slowest of {len(GRAPH_COMMANDS)} graph commands, first run",
        Slowest("Shoal", (SHOAL,), None, endings=GRAPH_COMMANDS),
        1.2,
        peers=(Slowest(_IMPORTS.name, _IMPORT, None, runs=9),),
        most_rounds=1,
        warms_up=False,
    ),
    _row(
        "start-pagerank",
        "`shoal pagerank`, first run",
        _shoal("pagerank", "{input}"),
        1.2,
        reference=references.converged_pagerank,
        # The command stops at its default tolerance, short of the fixed point.
        tolerance=1e-4,
    ),
    _row(
        "start-solve",
        "`shoal solve clique`, first run",
        _shoal("solve", "clique", "{input}", answer=None, input="few.clq"),
        1.2,
    ),
    _row(
        "start-run",
        "`shoal run examples/distance.py`, first run",
        _shoal("run", "examples/distance.py", "{input}", "--param", "start={start}"),
        4,
        reference=partial(references.distances, directed=True, weighted=True),
    ),
    Row(
        "start-large",
        "PageRank, 20 rounds, file to file, first run",
        "scattered.parquet",
        first_run(file_job("pagerank")),
        (replace(file_job("pagerank"), name="Shoal's second run"),),
        speedup=1 / 1.2,
        one_thread=False,
    ),
    _row(
        "help",
        "`shoal --help`, which must load none of those imports",
        _shoal("--help", answer=heavy_imports, environment={"PYTHONPROFILEIMPORTTIME": "1"}),
        1,
        reference=references.no_rows,
    ),
)
