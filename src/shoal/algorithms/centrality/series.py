"""Eigenvector centrality of a directed graph on which plain rounds are slow, from its strong components.

The *basic* components are those with the largest eigenvalue, and a vertex's *height* is the most basic
components on a path that ends there. Each one on a path multiplies the scores by about the number of rounds,
so the limit lies on the greatest height (Rothblum, 1975). Within a height no basic component leads to
another, so rounds converge there, and their limit is the start of the next height.

Without cycles every vertex is basic, and the limit is the total weight of the longest paths to each vertex.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from shoal.algorithms.centrality.arnoldi import KEPT, NotConvergedError, advance, limit_of, normalized
from shoal.algorithms.centrality.lanczos import Product, divided, dot
from shoal.algorithms.components.strong import finishing_order
from shoal.dataflow.table import as_source
from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.primitives.arrays import pin, zero_table, zeros
from shoal.graph.primitives.local_graph import LocalGraph, LocalRows, VertexArray
from shoal.graph.storage.csr import Csr, weight_at
from shoal.graph.storage.store import Store
from shoal.jit.intrinsics import float_bits
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Floats, Int64s
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, concatenate, copy_of, fill, largest, tabulate

#: Eigenvalues that differ by a smaller share are equal. To tell, they are found to within `_EXACT`.
_TIE, _EXACT = 1e-8, 1e-12
#: An eigenvalue's error is the residual over the dot product of its left and right vectors. Where that
#: is smaller, as on a long path that is heavier one way, a small residual proves nothing.
_LEAST_OVERLAP = 1e-5
#: A smaller score is too near to underflow to start a height.
_LEAST_SCORE = 1e-280


def limit_by_components(
    graph: LocalGraph, product_of: Callable[[LocalRows], Product], weighted: bool, tolerance: float
) -> VertexArray:
    """`graph` is a whole graph."""
    rows, components = graph.rows("in", weighted=weighted), _components(graph, weighted)
    product, tolerance = product_of(rows), min(tolerance, _EXACT)
    order, heights = np.argsort(components)[::-1].copy(), zero_table(largest(components) + 1, np.int64)
    inner = _within(components, rows)
    if has_cycles := inner.csr.weights.any():
        scores = limit_of(graph, product_of(inner), graph.array(np.float64, 1), tolerance)
        backward = product_of(_within(components, graph.rows("out", weighted=weighted)))
        left = limit_of(graph, backward, copy_of(scores, is_table=True), _EXACT)
        if dot(graph, left, scores) < _LEAST_OVERLAP:
            raise NotConvergedError
        if len(heights) == 1:
            return scores
        value = dot(graph, image := product_of(inner)(scores), scores)
        errors = graph.vertex_map(np.float64, lambda span: abs(image[span] / value - scores[span]))
        basic = (np.bincount(components, errors) < _TIE * np.bincount(components, scores)).astype(np.int64)
    else:
        basic = graph.array(np.int64, 1)
    with pin(*rows.csr, components, basic, heights):
        _find_heights(rows.csr, order, components, basic, heights)
    top, height_of = largest(heights), take(heights, components)
    if not has_cycles:
        return _longest_paths(graph, rows.csr, order, height_of, top)

    def between(low: int, high: int, vector: VertexArray) -> VertexArray:
        return fill(vector, lambda span: vector[span] * (low <= height_of[span]) * (height_of[span] <= high))

    def product_up_to(height: int, vector: VertexArray) -> VertexArray:
        return between(0, height, product(vector))

    def limit_at(height: int, start: VertexArray) -> VertexArray:
        found = limit_of(graph, partial(product_up_to, height), start, tolerance)
        if abs(dot(graph, product(found), found) / value - 1) > 10 * _TIE:
            raise NotConvergedError
        return between(height, height, found)

    if np.count_nonzero(basic[heights == top]) == 1:  # What leads to it then only scales the answer.
        is_basic, peak = take(basic, components), between(top, top, scores).max()
        fill(scores, lambda span: np.where(is_basic[span], scores[span] / peak, 1.0))
        return limit_at(top, between(top, top, scores))
    scores = between(0, 1, graph.array(np.float64, 1))
    for height in range(1, top):
        scores = _refined(graph, partial(product_up_to, height), limit_at(height, scores))
        scores = between(height + 1, height + 1, product(scores))
        if (peak := scores.max()) < _LEAST_SCORE:
            raise NotConvergedError
        divided(scores, peak)
    return limit_at(top, scores)


def _within(components: VertexArray, rows: LocalRows) -> LocalRows:
    """The same rows, in which the edges between components weigh 0."""
    weights = zeros(len(rows.csr.neighbors), np.float64)
    with pin(*rows.csr, components, what="the edges, for eigenvector centrality,"):
        _weigh_inner_edges(rows.csr, components, weights)
    return rows._replace(csr=rows.csr._replace(weights=weights))


def _refined(graph: LocalGraph, product: Product, scores: VertexArray) -> VertexArray:
    """Run rounds until each score is exact for its own size, since the least may start the next height."""
    before = graph.array(np.float64)
    while not graph.vertex_reduce(
        all, lambda span: np.allclose(before[span], scores[span], _TIE / 100, _LEAST_SCORE * _EXACT)
    ):
        fill(before, normalized(graph, scores).__getitem__)
        advance(graph, product, scores, KEPT)
        normalized(graph, scores)
    return scores


def _components(graph: LocalGraph, weighted: bool) -> VertexArray:
    """Each vertex's strong component. No edge that weighs anything leads to a higher number."""
    store, edges = graph.store, graph.store.edges
    if weighted:
        weights = store.edge_weights()
        edges = edges.where(tabulate(len(edges), np.bool_, lambda span: weights[span] > 0))
    ids = IdDictionary(from_numbers(arange(graph.size, np.int64)))
    batches = as_source(finishing_order(Store(ids, edges, True, store.origin))).batches(["order"])
    return take(concatenate([to_numbers(batch[0]) for batch in batches], np.int64), graph.layout.index_of)


def _longest_paths(graph: LocalGraph, rows: Csr, order: Int64s, heights: Int64s, top: int) -> VertexArray:
    fractions, exponents = graph.array(np.float64), graph.array(np.int64)
    with pin(*rows, heights, fractions, exponents):
        _add_up_paths(rows, order, heights, fractions, exponents)
    most = exponents[heights == top].max()
    return fill(
        fractions, lambda span: np.ldexp(fractions[span] * (heights[span] == top), exponents[span] - most)
    )


@kernel
def _weigh_inner_edges(rows: Csr, components: Int64s, weights: Floats) -> None:
    for vertex in range(len(components)):
        for position in range(rows.starts[vertex], rows.ends[vertex]):
            if components[rows.neighbors[position]] == components[vertex]:
                weights[position] = weight_at(rows.weights, position)


@kernel
def _find_heights(rows: Csr, order: Int64s, components: Int64s, basic: Int64s, heights: Int64s) -> None:
    for vertex in order:
        own = components[vertex]
        heights[own] = max(heights[own], basic[own])
        for position in range(rows.starts[vertex], rows.ends[vertex]):
            other = components[rows.neighbors[position]]
            if other != own and weight_at(rows.weights, position) > 0:
                heights[own] = max(heights[own], heights[other] + basic[own])


@kernel
def _add_up_paths(rows: Csr, order: Int64s, heights: Int64s, fractions: Floats, exponents: Int64s) -> None:
    """A total is `fraction * 2 ** exponent`, since a long path's weight does not fit a float."""
    for vertex in order:
        total, exponent = 1.0 if heights[vertex] == 1 else 0.0, 0
        for position in range(rows.starts[vertex], rows.ends[vertex]):
            source, weight = rows.neighbors[position], weight_at(rows.weights, position)
            if weight > 0 and heights[source] + 1 == heights[vertex]:
                term, power = _split(weight * fractions[source])
                power += exponents[source]
                common = max(exponent, power) if total else power
                total = total * 2.0 ** min(exponent - common, 0.0) + term * 2.0 ** float(power - common)
                exponent = common
        fractions[vertex], power = _split(total)
        exponents[vertex] = exponent + power


@inline
def _split(number: float) -> tuple[float, int]:
    """Like `math.frexp`, which needs Numba to run. A number too small to be normal keeps a small fraction."""
    power = max(((float_bits(number) >> 52) & 0x7FF) - 1023, -1022) if number else 0
    return number * 2.0 ** float(-power), power
