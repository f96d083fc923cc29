"""How near PageRank comes to the memory's speed, and what other loops gain.

Run it as `python -m benchmarks.studies.bandwidth`.

The bare loops walk Shoal's own in-edges, on its threads. All take turns, and their sums must agree.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

import shoal
from benchmarks.harness.answers import DAMPING, PAGERANK_ROUNDS
from benchmarks.inputs.catalog import SIZES, Inputs
from benchmarks.jobs.programs import PageRank
from shoal.graph.storage.csr import Csr, blocks
from shoal.jit.intrinsics import prefetch, prefetch_once
from shoal.jit.kernel import template
from shoal.runtime.threads import parallel_map, spans

_STREAM_BYTES = 1 << 30
_TURNS = 7
_DISTANCES = (32, 256)
_STREAMED = 896
_SEGMENT_BYTES = (1 << 19, 1 << 22, 1 << 23)
#: A round must read a vertex's offset, degree and value, and write and read its value, share and sum.
_VERTEX_BYTES = 8 + 4 + 3 * 16
_EDGE_BYTES = 4


class Segment(NamedTuple):
    """The edges from one range of sources, whose shares stay in the cache. Only rows with edges are kept."""

    targets: np.ndarray
    edges: Csr
    blocks: list[slice]


@template
def _read(words):
    total = 0
    for position in range(len(words)):
        total += words[position]
    return total


@template
def _pull(offsets, neighbors, shares, sums, first, stop):
    for vertex in range(first, stop):
        total = 0.0
        for position in range(offsets[vertex], offsets[vertex + 1]):
            total += shares[neighbors[np.uint64(position)]]
        sums[vertex] = total


@template
def _pull_ahead(distance, is_streamed, offsets, neighbors, shares, sums, first, stop):
    for vertex in range(first, stop):
        total, ahead = 0.0, distance if offsets[vertex + 1] + distance <= len(neighbors) else 0
        for position in range(offsets[vertex], offsets[vertex + 1]):
            if is_streamed:
                prefetch_once(neighbors, position + _STREAMED)
            prefetch(shares, neighbors[np.uint64(position + ahead)])
            total += shares[neighbors[np.uint64(position)]]
        sums[vertex] = total


@template
def _pull_segment(targets, offsets, neighbors, shares, sums, first, stop):
    for row in range(first, stop):
        total = 0.0
        for position in range(offsets[row], offsets[row + 1]):
            total += shares[neighbors[np.uint64(position)]]
        sums[targets[row]] += total


def _segments(edges: Csr, size: int) -> list[Segment]:
    count = len(edges.starts) - 1
    targets = np.repeat(np.arange(count, dtype=np.uint32), np.diff(edges.starts))
    keys = (edges.neighbors // size).astype(np.uint16)
    order, segments = np.argsort(keys, kind="stable"), []
    for start, stop in pairwise([0, *np.cumsum(np.bincount(keys))]):
        rows = targets[order[start:stop]]
        offsets = np.flatnonzero(np.diff(rows, prepend=-1, append=-1))
        part = Csr.of(offsets, edges.neighbors[order[start:stop]])
        segments.append(Segment(rows[offsets[:-1]], part, blocks(offsets)))
    return segments


def _whole(kernel: Callable[..., None], edges: Csr, rows: list[slice], *arrays: np.ndarray) -> None:
    parallel_map(lambda it: kernel(edges.starts, edges.neighbors, *arrays, it.start, it.stop), rows)


def _blocked(segments: list[Segment], shares: np.ndarray, sums: np.ndarray) -> None:
    sums[:] = 0
    for targets, edges, rows in segments:
        _whole(partial(_pull_segment, targets), edges, rows, shares, sums)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.studies.bandwidth")
    parser.add_argument("--size", choices=SIZES, default="full")
    graph = shoal.read_graph(Inputs(SIZES[parser.parse_args().size]).path("rmat.parquet"))
    edges = graph._handle.collect().adjacency("in")
    rows, shares = blocks(edges.starts), np.random.default_rng(0).random(graph.vertex_count)
    loops = {"plain": partial(_whole, _pull, edges, rows)}
    for distance in _DISTANCES:
        ahead = partial(_pull_ahead, distance, False)
        loops[f"prefetching {distance} ahead"] = partial(_whole, ahead, edges, rows)
    loops["also streaming the edges"] = partial(
        _whole, partial(_pull_ahead, _DISTANCES[-1], True), edges, rows
    )
    for size in _SEGMENT_BYTES:
        started = time.perf_counter()
        segments = _segments(edges, size // shares.itemsize)
        name = f"blocked by {size >> 10} KiB, after {time.perf_counter() - started:.1f} s to build"
        loops[name] = partial(_blocked, segments)

    sums = {name: np.empty_like(shares) for name in loops}
    words = np.ones(_STREAM_BYTES // 8, np.int64)
    works = {name: partial(loop, shares, sums[name]) for name, loop in loops.items()}
    works["stream"] = lambda: parallel_map(lambda it: _read(words[it]), spans(len(words), 1 << 22))
    works["Shoal"] = lambda: graph.run(PageRank(DAMPING, PAGERANK_ROUNDS), compile=True)
    turns = [{name: _seconds(work) for name, work in works.items()} for _ in range(1 + _TURNS)][1:]
    seconds = {name: median(turn[name] for turn in turns) for name in works}
    for found in sums.values():
        np.testing.assert_allclose(found, sums["plain"], rtol=1e-9)

    bandwidth, one_round = _STREAM_BYTES / seconds["stream"], seconds["Shoal"] / PAGERANK_ROUNDS
    least = _EDGE_BYTES * graph.edge_count + _VERTEX_BYTES * graph.vertex_count
    print(f"Reading in sequence: {bandwidth / 1e9:.3g} GB/s")
    print(
        f"Shoal's whole round: {one_round * 1e3:.0f} ms for at least {least / 1e6:.0f} MB, "
        f"{least / one_round / bandwidth:.0%} of that"
    )
    for name in loops:
        print(f"A bare pull, {name}: {seconds[name] * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
