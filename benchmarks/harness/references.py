"""Plain, untimed answers for the rows whose peer does not compute the same thing."""

from functools import cache

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from benchmarks.harness.answers import DAMPING, LABEL_ROUNDS, by_id
from benchmarks.inputs.edges import Edges


def label_propagation(edges: Edges) -> pa.Table:
    """Graphalytics' definition: the commonest label of in- and out-neighbours, the smallest on a tie."""
    count = len(edges.ids)
    arcs = edges.matrix(directed=True).astype(np.int32)
    neighbors = arcs + arcs.T
    labels = np.arange(count, dtype=np.int32)
    for _ in range(LABEL_ROUNDS):
        holders = csr_array((np.ones(count, np.int32), labels, np.arange(count + 1, dtype=np.int32)))
        votes = neighbors @ holders
        # Every vertex has a neighbour, so no row is empty.
        best = np.maximum.reduceat(votes.data * np.int64(count) - votes.indices, votes.indptr[:-1])
        labels = (-best % count).astype(np.int32)
    return by_id(edges.ids, edges.ids[labels])


def converged_pagerank(edges: Edges) -> pa.Table:
    """The fixed point, by a dense solve."""
    count = len(edges.ids)
    links = edges.matrix(directed=True).toarray()
    links[links.sum(axis=1) == 0] = 1
    steps = links / links.sum(axis=1, keepdims=True)
    ranks = np.linalg.solve(np.eye(count) - DAMPING * steps.T, np.full(count, (1 - DAMPING) / count))
    return by_id(edges.ids, ranks)


@cache
def settled_ranks(edges: Edges) -> pa.Table:
    """The fixed point of the GAS program, which lets the rank of vertices without out-edges go."""
    links = edges.matrix(directed=True)
    shares, inward = 1 / np.maximum(links.sum(axis=1), 1), links.T.tocsr()
    ranks, change = np.ones(len(shares)), np.inf
    while change > 1e-8 * len(ranks):
        ranks, previous = 1 - DAMPING + DAMPING * (inward @ (ranks * shares)), ranks
        change = np.abs(ranks - previous).sum()
    return by_id(edges.ids, ranks)


def grid_distances(edges: Edges) -> pa.Table:
    return by_id(edges.ids, dijkstra(edges.matrix(directed=False, weighted=True), indices=edges.start))


def no_rows(edges: Edges) -> pa.Table:
    return by_id(np.empty(0), np.empty(0))
