"""A peer's whole job, from file to file: `python -m benchmarks.peers.pipelines NUMBERING WORK INPUT OUTPUT`.

NetworKit and igraph have no pipeline: building their graph takes longer than any of these in all.
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import coo_array

from benchmarks.harness.answers import DAMPING, PAGERANK_ROUNDS, smallest_members
from benchmarks.peers import numbering


def scipy_components(ids: pa.Array, matrix: coo_array) -> pa.Table:
    from scipy.sparse.csgraph import connected_components

    _, components = connected_components(matrix.tocsr(), connection="weak")
    order = pc.sort_indices(ids).to_numpy()
    ids = ids.take(order)
    return pa.table({"id": ids, "component": ids.take(smallest_members(components[order]))})


def scipy_pagerank(ids: pa.Array, matrix: coo_array) -> pa.Table:
    """Multiplies by the edge list as it is, so that nothing is built."""
    count = len(ids)
    out_degrees = np.bincount(matrix.row, minlength=count)
    in_edges, sinks, fractions = matrix.T, out_degrees == 0, DAMPING / np.maximum(out_degrees, 1)
    rank = np.full(count, 1 / count)
    for _ in range(PAGERANK_ROUNDS):
        rank = in_edges @ (rank * fractions) + (1 - DAMPING + DAMPING * rank[sinks].sum()) / count
    return pa.table({"id": ids, "rank": rank}).sort_by("id")


def graphblas_pagerank(ids: pa.Array, matrix: coo_array) -> pa.Table:
    from benchmarks.peers.graphblas import pattern, ranks

    rank = ranks(pattern(matrix.T.tocsr()), np.bincount(matrix.row, minlength=len(ids)))
    return pa.table({"id": ids, "rank": rank}).sort_by("id")


_WORKS = {work.__name__: work for work in (scipy_components, scipy_pagerank, graphblas_pagerank)}


def main(numbered_by: str, work: str, source: str, output: str) -> None:
    ids, sources, targets = getattr(numbering, f"with_{numbered_by}")(source)
    matrix = coo_array((np.ones(len(sources)), (sources, targets)), shape=(len(ids), len(ids)))
    pq.write_table(_WORKS[work](ids, matrix), output)


if __name__ == "__main__":
    main(*sys.argv[1:])
