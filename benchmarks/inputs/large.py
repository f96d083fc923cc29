"""Graphs that no peer can load, and their answers by plain loops over the ids as they are."""

from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness.answers import DAMPING, PAGERANK_ROUNDS, by_id


def edge_count(folder: Path) -> int:
    return sum(pq.read_metadata(part).num_rows for part in folder.glob("*.parquet"))


def _parts(folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for part in sorted(folder.glob("*.parquet")):
        table = pq.read_table(part)
        yield table["source"].to_numpy().astype(np.int32), table["target"].to_numpy().astype(np.int32)


def answers(folder: Path) -> pa.Table:
    """`id`, `rank` and `component`. It holds all the edges in memory."""
    parts = list(_parts(folder))
    limit = 1 + max(int(ends.max()) for part in parts for ends in part)
    out_degree, is_vertex, parents = (
        np.zeros(limit),
        np.zeros(limit, np.bool_),
        np.arange(limit, dtype=np.int32),
    )
    for sources, targets in parts:
        _survey(sources, targets, out_degree, is_vertex, parents)
    ids = np.flatnonzero(is_vertex)
    rank = is_vertex / len(ids)
    for _ in range(PAGERANK_ROUNDS):
        shares, sums = rank / np.maximum(out_degree, 1), np.zeros(limit)
        for sources, targets in parts:
            _push(sources, targets, shares, sums)
        rank = is_vertex * (1 - DAMPING + DAMPING * rank[out_degree == 0].sum()) / len(ids) + DAMPING * sums
    while not np.array_equal(roots := parents[parents], parents):
        parents = roots
    return by_id(ids, rank[ids]).append_column("component", pa.array(roots[ids].astype(np.int64)))


@numba.njit
def _survey(
    sources: np.ndarray,
    targets: np.ndarray,
    out_degree: np.ndarray,
    is_vertex: np.ndarray,
    parents: np.ndarray,
) -> None:
    for position in range(len(sources)):
        one, other = sources[position], targets[position]
        out_degree[one] += 1
        is_vertex[one] = is_vertex[other] = True
        while parents[one] != one:
            parents[one] = one = parents[parents[one]]
        while parents[other] != other:
            parents[other] = other = parents[parents[other]]
        parents[max(one, other)] = min(one, other)


@numba.njit
def _push(sources: np.ndarray, targets: np.ndarray, shares: np.ndarray, sums: np.ndarray) -> None:
    for position in range(len(sources)):
        sums[targets[position]] += shares[sources[position]]
