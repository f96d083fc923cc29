"""Matrix factorisation by alternating least squares (Zhou, Wilkinson, Schreiber and Pan, 2008).

An edge is a rating, its weight, of its target by its source. The vectors make this sum over the edges small:

    (weight - p . q)^2 + penalty * (p . p + q . q)       for the source's vector p and the target's vector q

One side is held still while each vertex of the other solves for its best vector. A vertex has a vector for
each role, so raters and items may share ids. `examples/factors.py` is the method as a GAS program, which is
slower because it makes a matrix for every edge.
"""

import math
from typing import NamedTuple

import numpy as np

from shoal.algorithms.arguments import check_positive, check_seed
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.graph.primitives.arrays import zero_table
from shoal.graph.primitives.local_graph import LocalGraph, LocalRows, VertexArray
from shoal.graph.primitives.neighbor_reduce import neighbor_reduce
from shoal.graph.primitives.random_access import count_edges
from shoal.graph.storage.answers import Answer
from shoal.graph.storage.store import Store
from shoal.jit.kernel import inline, kernel
from shoal.jit.random import keys_of, uniform
from shoal.jit.signatures import Floats, Int64s, Matrix, UInt64s
from shoal.runtime.events import report
from shoal.runtime.memory.pieces import for_pieces

MOST_RANK = 1024
_EPSILON = 2.0**-52


def factorize(store: Store, rank: int, iterations: int, penalty: float, seed: int) -> Result:
    rank, keys = whole_number(rank, "rank", 1, MOST_RANK), keys_of(check_seed(seed))
    whole_number(iterations, "iterations", 1)
    penalty = check_positive("penalty", penalty)
    if not store.directed:
        raise InputError("factorize needs a directed graph, whose edges lead from raters to what they rate")
    store.check_weights("factorize", allow_infinite=False, allow_negative=True)
    graph = LocalGraph(rounded(store))
    outward, inward = graph.rows("out", weighted=True), graph.rows("in", weighted=True)
    indexes, targets = graph.indexes(), zero_table((graph.size, rank), np.float64)
    for_pieces(
        lambda span: _draw(keys, indexes[span] - graph.bounds[:1], targets[span]), graph.size, 8 * rank
    )

    def fit(rows: LocalRows, theirs: VertexArray) -> VertexArray:
        ours = zero_table(theirs.shape, np.float64)
        neighbor_reduce(graph, [rows], theirs, lambda _: _Fit(ours, np.empty((rank, rank)), penalty))
        return ours

    for done in range(iterations):
        report("fitting", done, iterations, "iterations")
        targets = fit(inward, sources := fit(outward, targets))
    if not math.isfinite(
        squares := neighbor_reduce(graph, [inward], sources, lambda _: _SquaredErrors(targets))
    ):
        raise InputError("factorize lost all precision: scale the weights down, or raise penalty")

    def column(vectors: VertexArray, rows: LocalRows) -> Answer:
        return graph.column(vectors, where=graph.vertex_map(np.bool_, lambda span: rows.lengths[span] > 0))

    columns = {"source_factors": column(sources, outward), "target_factors": column(targets, inward)}
    error = math.sqrt(squares / max(count_edges(store), 1))
    return graph.result(columns, supersteps=iterations, aggregates={"rmse": error})


class _Fit(NamedTuple):
    """Each vertex's best vector for those of its neighbours. A total is just the vertex and its degree."""

    vectors: Matrix[np.float64]
    matrix: Matrix[np.float64]
    penalty: float

    def condition(self, vertex: int, degree: int) -> bool:
        return degree > 0

    def begin(self, vertex: int, degree: int) -> tuple[int, int]:
        for row in range(len(self.matrix)):
            for column in range(row + 1):
                self.matrix[row, column] = self.penalty * degree * (row == column)
        return vertex, degree

    def add(
        self, total: tuple[int, int], theirs: Matrix[np.float64], place: int, weight: float
    ) -> tuple[int, int]:
        for row in range(len(self.matrix)):
            part = theirs[place, row]
            self.vectors[total[0], row] += part * weight
            for column in range(row + 1):
                self.matrix[row, column] += part * theirs[place, column]
        return total

    def finish(self, vertex: int, total: tuple[int, int]) -> float:
        _raise_penalty(self.matrix, self.penalty * total[1], total[1])
        _solve(self.matrix, self.vectors[vertex])
        return 0.0


class _SquaredErrors(NamedTuple):
    vectors: Matrix[np.float64]

    def begin(self, vertex: int, degree: int) -> tuple[int, float]:
        return vertex, 0.0

    def add(
        self, total: tuple[int, float], theirs: Matrix[np.float64], place: int, weight: float
    ) -> tuple[int, float]:
        (vertex, squares), error = total, weight + 0.0
        for row in range(theirs.shape[1]):
            error -= self.vectors[vertex, row] * theirs[place, row]
        return vertex, squares + error * error

    def finish(self, vertex: int, total: tuple[int, float]) -> float:
        return total[1]


@kernel
def _draw(keys: UInt64s, positions: Int64s, vectors: Matrix[np.float64]) -> None:
    for vertex in range(len(positions)):
        for part in range(vectors.shape[1]):
            vectors[vertex, part] = uniform(keys[0], positions[vertex] * MOST_RANK + part)


@inline
def _raise_penalty(matrix: Matrix[np.float64], penalty: float, edges: int) -> None:
    """To the rounding error of the matrix, if it is less, since that could leave the matrix singular."""
    least = 0.0
    for row in range(len(matrix)):
        least += _EPSILON * (edges + len(matrix)) * matrix[row, row]
    if least > penalty:
        for row in range(len(matrix)):
            matrix[row, row] += least - penalty


@inline
def _solve(matrix: Matrix[np.float64], vector: Floats) -> None:
    """Cholesky's method, in place, for a positive definite matrix of which the lower half is given."""
    for row in range(len(vector)):
        for column in range(row + 1):
            rest = matrix[row, column]
            for inner in range(column):
                rest -= matrix[row, inner] * matrix[column, inner]
            matrix[row, column] = math.sqrt(rest) if column == row else rest / matrix[column, column]
        for inner in range(row):
            vector[row] -= matrix[row, inner] * vector[inner]
        vector[row] /= matrix[row, row]
    for row in range(len(vector) - 1, -1, -1):
        for inner in range(row + 1, len(vector)):
            vector[row] -= matrix[inner, row] * vector[inner]
        vector[row] /= matrix[row, row]
