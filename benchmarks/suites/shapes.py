"""The strongest peers on several shapes: GAP and hand-written loops in memory, and ursa-graph on files."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from benchmarks.harness import references
from benchmarks.harness.answers import KEPT_VERTICES, PAGERANK_ROUNDS, PAGERANK_TOLERANCE, smallest_members
from benchmarks.harness.calls import Call
from benchmarks.harness.commands import Command
from benchmarks.harness.row import Contender, Mean, Row
from benchmarks.peers.gap import Gap
from benchmarks.suites.shared import FILE_JOBS, file_job, first_run

_ROUNDS = f"{PAGERANK_ROUNDS} rounds"
_GAP_MEAN = Mean("Against GAP", rows=15, bound=1.25)


class Shape(NamedTuple):
    name: str
    input: str
    directed: bool = True
    # Numbering the vertices by degree may pay.
    is_skewed: bool = False
    # The fastest power of two for GAP's `sssp`.
    delta: int = 1

    @property
    def direction(self) -> str:
        return "directed" if self.directed else "undirected"

    def shoal(self, work: str, variant: str = "") -> Call:
        return Call("Shoal", f"{self.direction}_rows", work, variant)

    def row(self, name: str, title: str, work: str, *peers: Contender, **more: Any) -> Row:
        return Row(
            f"{name}-{self.name}", title, self.input, self.shoal(work), peers, one_thread=False, **more
        )


RMAT = Shape("rmat", "rmat-integer.parquet", is_skewed=True, delta=1)
UNIFORM = Shape("uniform", "uniform.parquet", delta=2)
ROADS = Shape("roads", "roads.parquet", directed=False, delta=256)
SCATTERED = Shape("scattered", "scattered.parquet", is_skewed=True)
LINKAGE = Shape("linkage", "linkage.parquet")


def _against_gap(shape: Shape) -> Iterator[Row]:
    ranks = partial(references.pagerank, directed=shape.directed)
    distances = partial(references.distances, directed=shape.directed)

    def row(name: str, title: str, work: str, kernel: str, **more: Any) -> Row:
        peer = Gap(kernel, shape.directed, shape.delta)
        return shape.row(f"gap-{name}", title, work, peer, **{"speedup": 0.9, "mean": _GAP_MEAN} | more)

    yield row(
        "pagerank",
        f"`pagerank`, {_ROUNDS}",
        "pagerank",
        "pr_spmv",
        reference=partial(ranks, rounds=PAGERANK_ROUNDS),
    )
    yield row(
        "converged",
        f"`pagerank` to {PAGERANK_TOLERANCE:g}",
        "converged_pagerank",
        "pr",
        reference=partial(ranks, rounds=None),
        tolerance=1e-2,
        # A last change of t leaves at most t * damping / (1 - damping) to go.
        most_error=6 * PAGERANK_TOLERANCE,
    )
    yield row("components", "`components`", "components", "cc", reference=references.components)
    yield row("bfs", "`bfs`", "bfs", "bfs", reference=partial(distances, weighted=False))
    yield row(
        "paths", "`shortest_paths`", "shortest_paths", "sssp", reference=partial(distances, weighted=True)
    )
    if shape is ROADS:
        yield row(
            "triangles",
            "`triangles`",
            "triangles",
            "tc",
            reference=references.triangles,
            speedup=0.5,
            mean=None,
        )


def _sum_programs(shape: Shape) -> Iterator[Row]:
    title, work = f"PageRank, {_ROUNDS}, as a user's program", "pagerank_program"
    loops = [Call("Numba", shape.direction, "pagerank", "fused")]
    loops += [Call("Numba", "by_degree", "pagerank", "fused, by degree")] * shape.is_skewed
    yield shape.row("sum-numba", title, work, *loops, speedup=1 / 1.15)
    if shape is not RMAT:  # that is the row pagerank-graphblas
        product = Call("GraphBLAS", "transposed" if shape.directed else "symmetric", "pagerank")
        yield shape.row("sum-graphblas", title, work, product, speedup=2)


def _weighted_sends(shape: Shape) -> Iterator[Row]:
    katz = partial(references.katz, directed=shape.directed)
    ranks = partial(references.pagerank, directed=shape.directed, rounds=PAGERANK_ROUNDS)
    yield shape.row(
        "edge-loop",
        f"`edge.send(value * edge.weight)`, {_ROUNDS}, as a user's program",
        "weighted_katz_program",
        shape.shoal("katz_program", "by a broadcast"),
        speedup=0.65,
        reference=partial(katz, weighted=True),
        peer_reference=partial(katz, weighted=False),
    )
    yield shape.row(
        "weighted-pagerank",
        f"Weighted `pagerank`, {_ROUNDS}",
        "weighted_pagerank",
        shape.shoal("pagerank", "unweighted"),
        speedup=0.65,
        reference=partial(ranks, weighted=True),
        peer_reference=ranks,
    )


_SUBGRAPH = Row(
    "small-subgraph",
    f"The edges of a `subgraph` that keeps {KEPT_VERTICES} vertices",
    "grid.parquet",
    Call("Shoal", "undirected_rows", "small_subgraph"),
    (
        Call(
            "Shoal", "undirected_rows", "small_subgraph", "on 1/400 of the grid", input="grid-slight.parquet"
        ),
    ),
    speedup=0.5,
    reference=references.edges_among_the_first,
    peer_reference=references.edges_among_the_first,
    one_thread=False,
)


def _in_shoals_form(work: str, scratch: Path) -> pa.Table:
    """ursa-graph leaves its rows unsorted, and labels components by numbers."""
    import polars

    found = polars.read_parquet(scratch / "out.parquet").sort("id")
    if work == "components":
        found = found.with_columns(value=found["id"].gather(smallest_members(found["value"].to_numpy())))
    return found.to_arrow()


def _warm(name: str, library: str, work: str, **more: Any) -> Command:
    job = library, work, "{sample}", "{input}", "{scratch}", *FILE_JOBS[work][1]
    return Command(name, (sys.executable, "-m", "benchmarks.jobs.warm_job", *job), **more)


def _file_jobs(shape: Shape, work: str) -> Iterator[Row]:
    title, options = FILE_JOBS[work]
    title += ", file to file"
    name, aside = f"{work}-{shape.name}", f"{title}, start-up aside"
    job = work, "{input}", "{scratch}/out.parquet", *options
    answer = partial(_in_shoals_form, work)
    ursa = Command("ursa-graph", (sys.executable, "-m", "benchmarks.peers.ursa", *job), answer)
    whole = Row(
        f"ursa-{name}",
        title,
        shape.input,
        first_run(file_job(work)),
        (ursa,),
        2,
        memory_saving=1,
        one_thread=False,
    )
    yield whole
    warm_ursa = _warm(ursa.name, "ursa", work, answer=answer)
    yield replace(
        whole, name=f"ursa-{name}-warm", work=aside, shoal=_warm("Shoal", "shoal", work), peers=(warm_ursa,)
    )
    two = _warm("Shoal", "shoal", work, environment={"SHOAL_WORKERS": "2"})
    one = _warm("Shoal on one thread", "shoal", work, environment={"SHOAL_WORKERS": "1"})
    yield Row(
        f"threads-{name}",
        f"{aside}, on two threads",
        shape.input,
        two,
        (one,),
        1.7,
        serial_share=0.1,
        one_thread=False,
    )


BUILT_ROWS = (
    *(*_against_gap(RMAT), *_sum_programs(RMAT), *_weighted_sends(RMAT)),
    *(*_against_gap(UNIFORM), *_sum_programs(UNIFORM)),
    *(*_against_gap(ROADS), *_sum_programs(ROADS), *_weighted_sends(ROADS)),
    *(*_sum_programs(SCATTERED), *_sum_programs(LINKAGE)),
)
FILE_ROWS = (
    *(row for shape in (SCATTERED, LINKAGE) for work in FILE_JOBS for row in _file_jobs(shape, work)),
    # Dense ids and low degrees, as whole processes only. Both sides take each road in one direction.
    *(next(_file_jobs(ROADS, work)) for work in FILE_JOBS),
)
SHAPE_ROWS = (*BUILT_ROWS, _SUBGRAPH, *FILE_ROWS)
