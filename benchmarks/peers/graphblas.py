import numpy as np
from graphblas import Matrix, Vector, binary, monoid, semiring
from scipy.sparse import csr_array, triu

from benchmarks.harness.answers import DAMPING, PAGERANK_ROUNDS, Fetch, by_id
from benchmarks.inputs.edges import Edges


def transposed(edges: Edges) -> tuple[Matrix, np.ndarray]:
    """The in-edges of each vertex, and the out-degrees."""
    matrix = edges.matrix(directed=True)
    return pattern(matrix.T.tocsr()), np.diff(matrix.indptr)


def symmetric(edges: Edges) -> tuple[Matrix, np.ndarray]:
    matrix = edges.matrix(directed=False)
    return pattern(matrix), np.diff(matrix.indptr)


def weighted_directed(edges: Edges) -> Matrix:
    return _weighted(edges.matrix(directed=True, weighted=True))


def weighted_undirected(edges: Edges) -> Matrix:
    return _weighted(edges.matrix(directed=False, weighted=True))


def upper_by_degree(edges: Edges) -> tuple[Matrix, np.ndarray]:
    """Each edge once, pointing to the end of higher degree, and each vertex's place in that order."""
    pairs = triu(edges.matrix(directed=False))
    places = np.argsort(np.argsort(np.bincount(np.concatenate(pairs.coords)))).astype(np.int32)
    left, right = places[pairs.row], places[pairs.col]
    ends = np.minimum(left, right), np.maximum(left, right)
    return pattern(csr_array((pairs.data, ends), shape=pairs.shape)), places


def pattern(matrix: csr_array) -> Matrix:
    """One value for all entries, so that GraphBLAS stores and reads only the structure."""
    return Matrix.from_csr(matrix.indptr, matrix.indices, 1.0, ncols=matrix.shape[1])


def pagerank(graph: tuple[Matrix, np.ndarray], edges: Edges) -> Fetch:
    found = ranks(*graph)
    return lambda: by_id(edges.ids, found)


def ranks(in_edges: Matrix, out_degrees: np.ndarray) -> np.ndarray:
    count = len(out_degrees)
    sinks = Vector.from_coo(np.flatnonzero(out_degrees == 0), 1.0, size=count)
    fractions = Vector.from_dense(DAMPING / np.maximum(out_degrees, 1))
    rank = Vector.from_scalar(1 / count, count)
    for _ in range(PAGERANK_ROUNDS):
        lost = sinks.inner(rank).new().get(0.0)
        shares = rank.ewise_mult(fractions).new()
        rank[:] << (1 - DAMPING + DAMPING * lost) / count
        rank(binary.plus) << in_edges.mxv(shares, semiring.plus_second)
    return rank.to_dense()


def shortest_paths(matrix: Matrix, edges: Edges) -> Fetch:
    """Bellman-Ford from the vertices that improved in the last round."""
    distances = Vector.from_scalar(np.inf, matrix.nrows)
    frontier = Vector.from_coo([edges.start], 0.0, size=matrix.nrows)
    while frontier.nvals:
        distances(binary.min) << frontier
        offers = frontier.vxm(matrix, semiring.min_plus).new()
        frontier = offers.dup(mask=offers.ewise_mult(distances, binary.lt).new().V)
    return lambda: by_id(edges.ids, distances.to_dense())


def triangles(graph: tuple[Matrix, np.ndarray], edges: Edges) -> Fetch:
    upper, places = graph
    # A triangle a < b < c is counted at (a, b) by the first product and at (a, c) by the second.
    low_middle = upper.mxm(upper.T, semiring.plus_pair[int]).new(mask=upper.S)
    low_high = upper.mxm(upper, semiring.plus_pair[int]).new(mask=upper.S)
    counts = low_middle.reduce_rowwise(monoid.plus).new()
    counts(binary.plus) << low_middle.reduce_columnwise(monoid.plus)
    counts(binary.plus) << low_high.reduce_columnwise(monoid.plus)
    counts.wait()
    return lambda: by_id(edges.ids, counts.to_dense(fill_value=0)[places])


def _weighted(matrix: csr_array) -> Matrix:
    return Matrix.from_csr(matrix.indptr, matrix.indices, matrix.data, ncols=matrix.shape[1])
