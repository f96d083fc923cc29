"""The GAS PageRank's own work for each edge, as loops written by hand for all cores."""

from typing import NamedTuple

import numba
import numpy as np

from benchmarks.harness.answers import GAS_THRESHOLD, PAGERANK_ROUNDS, Fetch, by_id
from benchmarks.inputs.edges import Edges

_SHARES = 256


class Arrays(NamedTuple):
    numbers: np.ndarray
    inward: tuple[np.ndarray, np.ndarray]
    outward: tuple[np.ndarray, np.ndarray]
    cuts: np.ndarray


def by_degree(edges: Edges) -> Arrays:
    """Vertices are numbered by degree, for the cache, and cut into shares of equal work."""
    links = edges.matrix(directed=True).astype(np.int8)
    degrees = np.diff(links.indptr) + np.bincount(links.indices, minlength=len(edges.ids))
    order = np.argsort(-degrees, kind="stable")
    links = links[order][:, order]
    links.sort_indices()
    inward, outward = (
        (it.indptr.astype(np.int64), it.indices.astype(np.uint32)) for it in (links.T.tocsr(), links)
    )
    work = np.cumsum(degrees[order] + 8)
    cuts = np.append(np.searchsorted(work, np.arange(_SHARES) * work[-1] // _SHARES), len(order))
    return Arrays(np.argsort(order), inward, outward, cuts)


def gas_rounds(arrays: Arrays, edges: Edges) -> Fetch:
    ranks, active = np.ones(len(arrays.numbers)), np.ones(len(arrays.numbers), np.bool_)
    degrees = np.diff(arrays.outward[0]).astype(np.uint32)
    with numba.parallel_chunksize(1):
        for _ in range(PAGERANK_ROUNDS):
            previous, ranks, ran, active = ranks, ranks.copy(), active, np.zeros_like(active)
            _gather(arrays.cuts, *arrays.inward, degrees, ran, previous, ranks)
            _scatter(arrays.cuts, *arrays.outward, ran, previous, ranks, active)
    return lambda: by_id(edges.ids, ranks[arrays.numbers])


@numba.njit(parallel=True, error_model="numpy")
def _gather(cuts, offsets, neighbors, degrees, active, previous, ranks):
    for share in numba.prange(len(cuts) - 1):
        for vertex in range(cuts[share], cuts[share + 1]):
            if active[vertex]:
                total = 0.0
                for other in neighbors[offsets[vertex] : offsets[vertex + 1]]:
                    total += previous[other] / degrees[other]
                ranks[vertex] = 0.15 + 0.85 * total


@numba.njit(parallel=True, error_model="numpy")
def _scatter(cuts, offsets, neighbors, ran, previous, ranks, active):
    for share in numba.prange(len(cuts) - 1):
        for vertex in range(cuts[share], cuts[share + 1]):
            if ran[vertex] and abs(ranks[vertex] - previous[vertex]) > GAS_THRESHOLD:
                for other in neighbors[offsets[vertex] : offsets[vertex + 1]]:
                    if not active[other]:
                        active[other] = True
