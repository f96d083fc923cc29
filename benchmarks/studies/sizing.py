"""What PageRank costs a worker as workers are added: `python -m benchmarks.studies.sizing`.

The workers are threads of one process, so only what their sharing cores cannot change is measured: bytes,
CPU time and memory. The graphs differ in vertices and in edges, so that a fit can tell the two costs apart.
"""

import argparse
import multiprocessing
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.optimize import nnls

import shoal
from benchmarks.harness import memory
from benchmarks.harness.answers import check
from benchmarks.jobs import probes
from shoal.algorithms.generate import rmat
from shoal.graph.tuning import tuning
from shoal.runtime.events import Progress, listening
from shoal.runtime.group.communicator import in_process_workers

WORKERS = (2, 4, 8, 16, 32, 64)
# For each graph, what is added to the scale, and the edge factor.
_SHAPES = ((0, 16), (-2, 64), (2, 2))
_ROUNDS = 8
# The first supersteps build what the rest use.
_SETTLING = 2
# Every vertex broadcasts, so a ghost is sent a float and no index.
_NOTICE_BYTES = 8


class Point(NamedTuple):
    workers: int
    vertices: int
    edges: int
    most_held_edges: int
    ghosts: int
    # These two are for one superstep.
    sent_bytes: float
    cpu_seconds: float
    # The process's peak above idle, divided among the workers.
    worker_bytes: float


def measure(file: Path, workers: int) -> tuple[Point, pa.Table]:
    # Threads that wait for a core would look like slow machines.
    tuning.set(probes.BALANCINGS["off"])
    totals: dict[int, tuple[int, float]] = {}

    def note(progress: Progress) -> None:
        if progress.stage == "running":
            totals.setdefault(progress.done, (group.sent_bytes, group.cpu_seconds))

    # With one thread to a worker, that thread's CPU time is all of the worker's.
    with shoal.Engine(workers=1):
        in_process_workers.set(WORKERS[0])
        probes.warmed_up()
        in_process_workers.set(workers)
        idle = memory.reset_peak()
        graph = shoal.read_graph(file)
        group = probes.group_of(graph)
        with listening(note):
            result = graph.pagerank(iterations=_ROUNDS)
        worker_bytes = (memory.peak_bytes() - idle) / workers
        _, held, ghosts = zip(*probes.shard_sizes(graph), strict=True)
        ranks = result.to_arrow()
    sent, cpu = np.median(np.diff([*totals.values()][_SETTLING:], axis=0), axis=0)
    return Point(workers, len(ranks), sum(held), max(held), sum(ghosts), sent, cpu, worker_bytes), ranks


def points_of(scale: int, edge_factor: int) -> list[Point]:
    print(f"R-MAT {scale}, edge factor {edge_factor}", file=sys.stderr)
    points, context = [], multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        file, edges = Path(folder, "rmat.parquet"), rmat(scale, edge_factor=edge_factor).to_arrow()
        # Workers read whole row groups.
        pq.write_table(edges, file, row_group_size=len(edges) // WORKERS[-1])
        expected = shoal.read_graph(file).pagerank(iterations=_ROUNDS).to_arrow()
        for workers in WORKERS:
            # A new process, which has no freed memory to use again.
            with ProcessPoolExecutor(1, context) as process:
                point, ranks = process.submit(measure, file, workers).result()
            check(f"{workers} workers", ranks, expected, 1e-9)
            points.append(point)
    return points


_COLUMNS: dict[str, Callable[[Point], str]] = {
    "Vertices": lambda it: f"{it.vertices:,}",
    "Edges": lambda it: f"{it.edges:,}",
    "Workers": lambda it: str(it.workers),
    "Most edges held": lambda it: f"{it.most_held_edges:,}",
    "MB sent a superstep": lambda it: f"{it.sent_bytes / 1e6:.2f}",
    "Ghosts a vertex, by bytes": lambda it: f"{it.sent_bytes / _NOTICE_BYTES / it.vertices:.2f}",
    "Counted": lambda it: f"{it.ghosts / it.vertices:.2f}",
    "Longest CPU ms a superstep": lambda it: f"{it.cpu_seconds * 1e3:.1f}",
    "MB a worker": lambda it: f"{it.worker_bytes / 1e6:.1f}",
}


def table(points: Sequence[Point]) -> str:
    rows = [_COLUMNS, ["---"] * len(_COLUMNS), *([cell(it) for cell in _COLUMNS.values()] for it in points)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def fit(title: str, values: np.ndarray, terms: dict[str, np.ndarray]) -> str:
    """The sum of the terms, none negative, with the least squared relative error."""
    relative = np.column_stack([*terms.values()]) / values[:, None]
    constants, _ = nnls(relative, np.ones(len(values)))
    formula = " + ".join(f"{it:.3g} {name}".strip() for it, name in zip(constants, terms, strict=True))
    return f"{title} = {formula} (off by at most {np.abs(relative @ constants - 1).max():.0%})"


def fits(points: Sequence[Point]) -> list[str]:
    workers, vertices, edges, most_held, ghosts, sent, cpu, peaks = np.array(points, np.float64).T
    ones, shares = np.ones(len(points)), {"V/P": vertices / workers, "G/P": ghosts / workers}
    return [
        "P workers, V vertices, E edges, H edges on the fullest worker, G ghosts on all workers",
        fit("bytes sent a superstep", sent, {"G": ghosts, "P(P-1)": workers * (workers - 1)}),
        fit("longest CPU ns a superstep", cpu * 1e9, {"H": most_held, **shares, "P": workers, "": ones}),
        fit("peak bytes a worker", peaks, {"E/P": edges / workers, **shares, "P": workers, "": ones}),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.studies.sizing", description="Size a cluster."
    )
    parser.add_argument(
        "--scale", type=int, default=18, metavar="N", help="of the largest graph (default 18)"
    )
    if (scale := parser.parse_args().scale) < 10:
        parser.error("--scale must be at least 10")
    points = [point for more, edge_factor in _SHAPES for point in points_of(scale + more, edge_factor)]
    print(table(points), "", *fits(points), sep="\n")


if __name__ == "__main__":
    main()
