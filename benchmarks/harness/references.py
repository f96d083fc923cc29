"""Plain, untimed answers for the rows whose peer does not compute the same thing."""

from collections.abc import Callable
from functools import cache, wraps

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from benchmarks.harness.answers import (
    DAMPING,
    KATZ_ALPHA,
    KEPT_VERTICES,
    LABEL_ROUNDS,
    PAGERANK_ROUNDS,
    by_id,
    smallest_members,
)
from benchmarks.inputs.edges import Edges


def kept(reference: Callable[..., pa.Table]) -> Callable[..., pa.Table]:
    """The answer takes longer than the row, so it is kept with the graph, by name and options."""

    @wraps(reference)
    def load(edges: Edges, **options: object) -> pa.Table:
        words = [reference.__name__, *(f"{name}={value}" for name, value in sorted(options.items()))]
        return pq.read_table(edges.kept("-".join(words), lambda: reference(edges, **options)))

    return load


@kept
def pagerank(
    edges: Edges, *, directed: bool, rounds: int | None, weighted: bool = False, drops_sinks: bool = False
) -> pa.Table:
    """By power iteration. Without `rounds`, it goes on until a round changes the ranks by 1e-9 in all."""
    links = edges.matrix(directed=directed, weighted=weighted)
    totals, count = links.sum(axis=1), links.shape[0]
    sinks, ranks = np.flatnonzero(totals == 0), np.full(count, 1 / count)
    totals[sinks] = 1
    for _ in range(rounds or 1000):
        lost = 0 if drops_sinks else ranks[sinks].sum()
        previous, ranks = (
            ranks,
            (1 - DAMPING + DAMPING * lost) / count + DAMPING * (links.T @ (ranks / totals)),
        )
        if rounds is None and np.abs(ranks - previous).sum() < 1e-9:
            break
    return by_id(edges.ids, ranks)


@kept
def katz(edges: Edges, *, directed: bool, weighted: bool) -> pa.Table:
    inward, scores = edges.matrix(directed=directed, weighted=weighted).T, np.ones(len(edges.ids))
    for _ in range(PAGERANK_ROUNDS):
        scores = 1 + KATZ_ALPHA * (inward @ scores)
    return by_id(edges.ids, scores)


@kept
def components(edges: Edges) -> pa.Table:
    _, numbers = connected_components(edges.matrix(directed=True), connection="weak")
    return by_id(edges.ids, edges.ids[smallest_members(numbers)])


@kept
def distances(edges: Edges, *, directed: bool, weighted: bool) -> pa.Table:
    return by_id(edges.ids, dijkstra(edges.matrix(directed=directed, weighted=weighted), indices=edges.start))


@kept
def triangles(edges: Edges) -> pa.Table:
    """By squaring the matrix, which suits only low degrees."""
    links = edges.matrix(directed=False)
    return by_id(edges.ids, (links @ links * links).sum(axis=1).astype(np.int64) // 2)


def edges_among_the_first(edges: Edges) -> pa.Table:
    found = edges.matrix(directed=True, weighted=True)[:KEPT_VERTICES, :KEPT_VERTICES].tocoo()
    return pa.table({"source": edges.ids[found.row], "target": edges.ids[found.col], "weight": found.data})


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
    return distances(edges, directed=False, weighted=True)


def no_rows(edges: Edges) -> pa.Table:
    return by_id(np.empty(0), np.empty(0))
