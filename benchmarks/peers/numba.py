"""The work of two PageRank programs, GAS and Pregel, as loops written by hand for all cores."""

from typing import NamedTuple

import numba
import numpy as np
from scipy.sparse import csr_array

from benchmarks.harness.answers import DAMPING, GAS_THRESHOLD, PAGERANK_ROUNDS, Fetch, by_id
from benchmarks.inputs.edges import Edges

_SHARES = 256


class Arrays(NamedTuple):
    numbers: np.ndarray
    inward: tuple[np.ndarray, np.ndarray]
    outward: tuple[np.ndarray, np.ndarray]
    cuts: np.ndarray
    out_degrees: np.ndarray


def directed(edges: Edges) -> Arrays:
    return _arrays(edges.matrix(directed=True), by_degree=False)


def undirected(edges: Edges) -> Arrays:
    return _arrays(edges.matrix(directed=False), by_degree=False)


def by_degree(edges: Edges) -> Arrays:
    """Vertices are numbered by degree, for the cache."""
    return _arrays(edges.matrix(directed=True), by_degree=True)


def _arrays(links: csr_array, *, by_degree: bool) -> Arrays:
    """Vertices are cut into shares of equal work."""
    links = links.astype(np.int8)
    degrees = np.diff(links.indptr) + np.bincount(links.indices, minlength=links.shape[0])
    order = np.arange(len(degrees))
    if by_degree:
        order = np.argsort(-degrees, kind="stable")
        links = links[order][:, order]
        links.sort_indices()
    inward, outward = (
        (it.indptr.astype(np.int64), it.indices.astype(np.uint32)) for it in (links.T.tocsr(), links)
    )
    work = np.cumsum(degrees[order] + 8)
    cuts = np.append(np.searchsorted(work, np.arange(_SHARES) * work[-1] // _SHARES), len(order))
    return Arrays(np.argsort(order), inward, outward, cuts, np.diff(links.indptr).astype(np.uint32))


def pagerank(arrays: Arrays, edges: Edges) -> Fetch:
    degrees, count = arrays.out_degrees, len(arrays.numbers)
    ranks, shares, following = np.empty(count), np.empty(count), np.empty(count)
    with numba.parallel_chunksize(1):
        lost = _first_shares(arrays.cuts, degrees, shares)
        for _ in range(PAGERANK_ROUNDS):
            base = (1 - DAMPING + DAMPING * lost) / count
            lost = _fused_round(arrays.cuts, *arrays.inward, degrees, base, shares, following, ranks)
            shares, following = following, shares
    return lambda: by_id(edges.ids, ranks[arrays.numbers])


# These two are compiled on import, so that the first run, which picks the faster numbering, is warm.
@numba.njit("f8(i8[::1], u4[::1], f8[::1])", parallel=True, error_model="numpy")
def _first_shares(cuts, degrees, shares):
    sinks = 0
    for share in numba.prange(len(cuts) - 1):
        for vertex in range(np.uint64(cuts[share]), np.uint64(cuts[share + 1])):
            shares[vertex] = 1 / len(shares) / max(degrees[vertex], 1)
            sinks += degrees[vertex] == 0
    return sinks / len(shares)


@numba.njit(
    "f8(i8[::1], i8[::1], u4[::1], u4[::1], f8, f8[::1], f8[::1], f8[::1])",
    parallel=True,
    error_model="numpy",
)
def _fused_round(cuts, offsets, neighbors, degrees, base, shares, following, ranks):
    """Pulls, updates and makes the next round's shares in one pass. Returns the rank of the sinks.

    Indexes are unsigned, which spares Numba's test for negative ones.
    """
    lost = 0.0
    for share in numba.prange(len(cuts) - 1):
        own_lost = 0.0
        for vertex in range(np.uint64(cuts[share]), np.uint64(cuts[share + 1])):
            total = 0.0
            for position in range(np.uint64(offsets[vertex]), np.uint64(offsets[vertex + np.uint64(1)])):
                total += shares[neighbors[position]]
            ranks[vertex] = rank = base + DAMPING * total
            following[vertex] = rank / max(degrees[vertex], 1)
            own_lost += rank * (degrees[vertex] == 0)
        lost += own_lost
    return lost


def gas_rounds(arrays: Arrays, edges: Edges) -> Fetch:
    ranks, active = np.ones(len(arrays.numbers)), np.ones(len(arrays.numbers), np.bool_)
    with numba.parallel_chunksize(1):
        for _ in range(PAGERANK_ROUNDS):
            previous, ranks, ran, active = ranks, ranks.copy(), active, np.zeros_like(active)
            _gather(arrays.cuts, *arrays.inward, arrays.out_degrees, ran, previous, ranks)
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
