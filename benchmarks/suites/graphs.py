"""The main algorithms in memory, and jobs from file to file."""

import sys
from dataclasses import replace

from benchmarks.harness import references
from benchmarks.harness.answers import LABEL_ROUNDS, PAGERANK_ROUNDS
from benchmarks.harness.calls import Call
from benchmarks.harness.commands import Command
from benchmarks.harness.row import Row
from benchmarks.suites.shared import first_run, shoal_to_file

_BFS_COMMAND = first_run(shoal_to_file("bfs", "{input}", "--start", "{start}"))


def _pipeline(numbering: str, library: str, work: str) -> Command:
    steps = numbering.lower(), f"{library.lower()}_{work}", "{input}", "{scratch}/out.parquet"
    return Command(f"{numbering} + {library}", (sys.executable, "-m", "benchmarks.peers.pipelines", *steps))


def _pagerank(name: str, peer: Call, speedup: float) -> Row:
    work = f"PageRank, {PAGERANK_ROUNDS} rounds, as a user's program"
    return Row(name, work, "rmat.parquet", Call("Shoal", "directed", "pagerank_program"), (peer,), speedup)


def _shortest_paths(name: str, input: str, direction: str) -> Row:
    others = "NetworKit", "GraphBLAS", "igraph"
    peers = (
        Call("SciPy", direction, "shortest_paths"),
        *(Call(library, f"weighted_{direction}", "shortest_paths") for library in others),
    )
    return Row(name, "`shortest_paths`", input, Call("Shoal", direction, "shortest_paths"), peers, speedup=1)


def _components_file(name: str, input: str, numberings: tuple[str, ...], speedup: float) -> Row:
    peers = tuple(_pipeline(numbering, "SciPy", "components") for numbering in numberings)
    shoal = shoal_to_file("components", "{input}")
    return Row(name, "Parquet to components file", input, shoal, peers, speedup, memory_saving=3)


GRAPH_ROWS = (
    _pagerank("pagerank-graphblas", Call("GraphBLAS", "transposed", "pagerank"), speedup=2),
    _pagerank("pagerank-networkit", Call("NetworKit", "directed", "pagerank"), speedup=4),
    Row(
        "bfs",
        "`bfs`",
        "rmat.parquet",
        Call("Shoal", "directed", "bfs"),
        (Call("SciPy", "directed", "bfs"), Call("NetworKit", "directed", "bfs")),
        speedup=10,
    ),
    Row(
        "components",
        "`components`",
        "rmat.parquet",
        Call("Shoal", "directed", "components"),
        (
            Call("NetworKit", "undirected", "components"),
            Call("NetworKit", "undirected", "parallel_components", "parallel"),
            Call("SciPy", "directed", "components"),
        ),
        speedup=10,
    ),
    Row(
        "label-propagation",
        f"`label_propagation`, {LABEL_ROUNDS} rounds",
        "rmat.parquet",
        Call("Shoal", "directed", "label_propagation"),
        (Call("NetworKit", "undirected", "label_propagation", "PLP"),),
        speedup=1,
        reference=references.label_propagation,
    ),
    Row(
        "triangles",
        "`triangles`",
        "rmat.parquet",
        Call("Shoal", "directed", "triangles"),
        (
            Call("NetworKit", "undirected", "triangles"),
            Call("GraphBLAS", "upper_by_degree", "triangles"),
            Call("igraph", "undirected", "triangles"),
        ),
        speedup=1,
    ),
    _shortest_paths("shortest-paths", "rmat-weighted.parquet", "directed"),
    _shortest_paths("shortest-paths-grid", "grid.parquet", "undirected"),
    Row(
        "bfs-grid",
        "BFS from a corner, as a user's program",
        "grid.parquet",
        Call("Shoal", "undirected", "bfs_program"),
        (Call("SciPy", "undirected", "bfs"),),
        speedup=0.33,
    ),
    Row(
        "pagerank-file",
        f"Parquet to PageRank file, {PAGERANK_ROUNDS} rounds",
        "rmat.parquet",
        shoal_to_file("pagerank", "{input}", "--iterations", str(PAGERANK_ROUNDS)),
        (_pipeline("NumPy", "SciPy", "pagerank"), _pipeline("NumPy", "GraphBLAS", "pagerank")),
        speedup=2,
    ),
    _components_file("components-file", "rmat.parquet", ("NumPy",), speedup=3),
    _components_file("components-scattered", "rmat-scattered.parquet", ("PyArrow", "Polars"), speedup=3),
    _components_file("components-strings", "linkage.parquet", ("PyArrow", "DuckDB"), speedup=2),
    Row(
        "read-text",
        "Text to a graph with its out-edges built",
        "rmat.txt",
        Call("Shoal", "file", "read"),
        (Call("DuckDB", "file", "read", "into Arrow"),),
        speedup=1 / 2,
    ),
    Row(
        "read-delta",
        "A Delta table to a graph with its out-edges built",
        "rmat.delta",
        Call("Shoal", "file", "read"),
        (Call("Shoal", "file", "read", "from the same Parquet files", input="rmat-parts"),),
        speedup=1 / 1.2,
    ),
    Row(
        "saved",
        "`read_graph(...).bfs(start)`",
        "rmat.shoal",
        Call("Shoal", "file", "read_and_bfs"),
        (Call("Shoal", "file", "read_and_bfs", "from Parquet", input="rmat.parquet"),),
        speedup=5,
    ),
    Row(
        "saved-command",
        "`shoal bfs`",
        "rmat.shoal",
        _BFS_COMMAND,
        (replace(_BFS_COMMAND, name="Shoal from Parquet", input="rmat.parquet"),),
        speedup=5,
    ),
)
