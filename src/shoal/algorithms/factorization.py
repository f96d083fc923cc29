"""Matrix factorisation by alternating least squares (Zhou, Wilkinson, Schreiber and Pan, 2008).

An edge is a rating, its weight, of its target by its source. The vectors make this sum over the edges small:

    (weight - p . q)^2 + penalty * (p . p + q . q)       for the source's vector p and the target's vector q

One side is held still while each vertex of the other solves for its best vector. A vertex has a vector for
each role, so raters and items may share ids. `examples/factors.py` is the method as a GAS program, which is
slower because it makes a matrix for every edge.
"""

import math
from collections.abc import Callable

import numpy as np

from shoal.algorithms.arguments import check_positive, check_seed
from shoal.algorithms.places import of_all, own_rows, pooled
from shoal.algorithms.rows import Rows, weight_at
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers
from shoal.formats.arrow.long_columns import with_nulls
from shoal.graph.storage.answers import Answer
from shoal.graph.storage.store import Direction, Store
from shoal.jit.kernel import inline
from shoal.jit.kernel import template as kernel
from shoal.jit.random import keys_of, uniform
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import for_pieces

MOST_RANK = 1024
_EPSILON = 2.0**-52


def factorize(store: Store, rank: int, iterations: int, penalty: float, seed: int) -> Result:
    shape, keys = (store.vertex_count, whole_number(rank, "rank", 1, MOST_RANK)), keys_of(check_seed(seed))
    whole_number(iterations, "iterations", 1)
    penalty = check_positive("penalty", penalty)
    if not store.directed:
        raise InputError("factorize needs a directed graph, whose edges lead from raters to what they rate")
    store.check_weights("factorize", allow_infinite=False, allow_negative=True)
    store = rounded(store)
    layout, targets = store.layout, memory.table(shape, np.float64)
    for_pieces(lambda it: _draw(keys, layout.index_of[it], targets[it]), len(targets), 8 * rank)
    fit_sources, fit_targets = _fitting(store, "out", penalty), _fitting(store, "in", penalty)
    for done in range(iterations):
        report("fitting", done, iterations, "iterations")
        sources, _ = fit_sources(targets)
        targets, squares = fit_targets(sources)
    if not math.isfinite(squares):
        raise InputError("factorize lost all precision: scale the weights down, or raise penalty")

    def column(vectors: np.ndarray, degrees: np.ndarray) -> Answer:
        counts = take(degrees, layout.number_of)
        return with_nulls(from_numbers(take(vectors, layout.number_of)), lambda it: counts[it] > 0)

    columns = {
        "source_factors": column(sources, layout.out_degree),
        "target_factors": column(targets, layout.in_degree),
    }
    error = math.sqrt(squares / max(sum(of_all(store, len(store.edges))), 1))
    return store.result(columns, supersteps=iterations, aggregates={"rmse": error})


def _fitting(
    store: Store, side: Direction, penalty: float
) -> Callable[[np.ndarray], tuple[np.ndarray, float]]:
    """Gives one side's best vectors for the other's, and the sum of the squared errors that they leave."""
    own = own_rows(store, side, weighted=True)
    rows, tasks = Rows.of(own, side, weighted=True), own.blocks(side)

    def fit(theirs: np.ndarray) -> tuple[np.ndarray, float]:
        ours, rank = memory.zeros(theirs.shape, np.float64, is_table=True), theirs.shape[1]

        def fit_rows(span: slice) -> float:
            return _fit(rows, theirs, penalty, ours, np.empty((rank, rank)), span.start, span.stop)

        with memory.pin(theirs, what="the factors"):
            squares = sum(rows.scan(fit_rows, tasks))
        return pooled(store, ours), sum(of_all(store, squares))

    return fit


@kernel
def _draw(keys: np.ndarray, indexes: np.ndarray, vectors: np.ndarray) -> None:
    for vertex in range(len(indexes)):
        for part in range(vectors.shape[1]):
            vectors[vertex, part] = uniform(keys[0], indexes[vertex] * MOST_RANK + part)


@inline
def _raise_penalty(matrix: np.ndarray, penalty: float, edges: int) -> None:
    """To the rounding error of the matrix, if it is less, since that could leave the matrix singular."""
    least = 0.0
    for row in range(len(matrix)):
        least += _EPSILON * (edges + len(matrix)) * matrix[row, row]
    if least > penalty:
        for row in range(len(matrix)):
            matrix[row, row] += least - penalty


@inline
def _solve(matrix: np.ndarray, vector: np.ndarray) -> None:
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


@kernel
def _fit(
    rows: Rows,
    theirs: np.ndarray,
    penalty: float,
    ours: np.ndarray,
    matrix: np.ndarray,
    first: int,
    stop: int,
) -> float:
    rank, squares = len(matrix), 0.0
    for vertex in range(first, stop):
        start, end = rows.starts[vertex], rows.ends[vertex]
        if start == end:
            continue
        for row in range(rank):
            for column in range(row + 1):
                matrix[row, column] = penalty * (end - start) * (row == column)
        for position in range(start, end):
            other = rows.neighbors[position]
            for row in range(rank):
                part = theirs[other, row]
                ours[vertex, row] += part * weight_at(rows.weights, position)
                for column in range(row + 1):
                    matrix[row, column] += part * theirs[other, column]
        _raise_penalty(matrix, penalty * (end - start), end - start)
        _solve(matrix, ours[vertex])
        for position in range(start, end):
            error = weight_at(rows.weights, position)
            for row in range(rank):
                error -= ours[vertex, row] * theirs[rows.neighbors[position], row]
            squares += error * error
    return squares
