"""Graphs distributed over two Ray nodes."""

import sys
from dataclasses import replace

from benchmarks.harness.answers import PAGERANK_ROUNDS
from benchmarks.harness.calls import Call
from benchmarks.harness.commands import Command
from benchmarks.harness.row import Contender, Row
from benchmarks.harness.slowing import SLOWDOWN
from benchmarks.peers.graphx import RANK_TOLERANCE, GraphX
from benchmarks.suites.shared import FILE_JOBS, file_job

_LOCAL = "Shoal without a cluster"


def _on_two_nodes(
    name: str, work: str, shoal: Contender, peer: Contender, speedup: float | None = None
) -> Row:
    name, work = f"spread-{name}", f"{work}; on two nodes"
    row = Row(name, work, "rmat.parquet", shoal, (peer,), speedup, one_thread=False, on_ray=True, pinned=True)
    return replace(row, sessions=isinstance(shoal, Call))


def _distributed_file(name: str, work: str, peer: Contender, speedup: float | None = None) -> Row:
    title = f"{FILE_JOBS[work][0]}, file to file"
    return _on_two_nodes(name, title, file_job(work, "--cluster", "auto"), peer, speedup)


def _against_local(work: str, speedup: float | None = None) -> Row:
    return _distributed_file(f"{work}-file", work, replace(file_job(work), name=_LOCAL), speedup)


def _distributed_rounds(name: str, peer: Contender, speedup: float) -> Row:
    work = f"PageRank, {PAGERANK_ROUNDS} rounds, on a built graph"
    return _on_two_nodes(name, work, Call("Shoal", "built_on_ray", "pagerank_rounds"), peer, speedup)


def _distributed_job(name: str, *arguments: str) -> Command:
    return Command(
        name,
        (sys.executable, "-m", "benchmarks.jobs.distributed_job", "{input}", "{scratch}", *arguments),
    )


def _worker_memory(work: str, graph: str, place: str) -> Row:
    """`place` is two "nodes", or eight workers in one "process"."""
    shoal, peer = (
        _distributed_job(name, "weigh", work, where)
        for name, where in (("Shoal", place), (_LOCAL, "machine"))
    )
    count, where, share = (
        (2, "two nodes", 0.6) if place == "nodes" else (8, "eight workers in one process", 0.2)
    )
    row = _on_two_nodes(f"{work}-{graph}-{count}-workers", "", shoal, peer)
    return replace(
        row,
        work=f"{FILE_JOBS[work][0]}, on {where}",
        input=f"{graph}.parquet",
        on_ray=place == "nodes",
        memory_saving=1 / share,
        most_rounds=1,
        warms_up=False,
    )


def _distributed_driver_memory() -> Row:
    whole = file_job("pagerank", "--cluster", "auto")
    minor = replace(whole, name="Shoal on a graph 1/32 the size", input="rmat-minor")
    work = f"PageRank, {PAGERANK_ROUNDS} rounds, file to file: the driver's memory"
    return replace(_on_two_nodes("driver", work, whole, minor), memory_saving=1 / 1.1, most_rounds=1)


def _slowed(name: str, when: str, rounds: int, *options: str) -> Row:
    def job(name: str, *more: str) -> Command:
        return _distributed_job(name, "time", "--rounds", str(rounds), *options, *more)

    work = f"PageRank, {rounds} rounds, with a worker {SLOWDOWN}x slower {when}"
    shoal = job("Shoal", "--slow")
    row = _on_two_nodes(
        f"slow-{name}", work, shoal, job("Shoal without balancing", "--slow", "--balancing", "off")
    )
    return replace(row, unslowed=job("Shoal unslowed"), recovery=1 / 2, warms_up=False)


CLUSTER_ROWS = (
    _against_local("pagerank", 0.7),
    _distributed_rounds(
        "pagerank-rounds", Call("Shoal", "built", "pagerank_rounds", "without a cluster"), 0.8
    ),
    _against_local("components", 0.7),
    replace(_distributed_file("graphx-file", "pagerank", GraphX("pagerank"), 30), tolerance=RANK_TOLERANCE),
    replace(
        _distributed_rounds("graphx-rounds", GraphX("pagerank", is_built=True), 20), tolerance=RANK_TOLERANCE
    ),
    _distributed_file("graphx-components", "components", GraphX("components")),
    *(
        _worker_memory(work, graph, place)
        for place in ("nodes", "process")
        for graph in ("roads", "linkage")
        for work in FILE_JOBS
    ),
    _distributed_driver_memory(),
    _slowed("start", "from the start, reading included", PAGERANK_ROUNDS),
    _slowed("later", "once the graph is built", 100, "--built"),
)
