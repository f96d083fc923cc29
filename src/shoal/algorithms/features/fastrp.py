"""FastRP (Chen, Sultan, Tian, Chen and Skiena, 2019): a random projection of the ends of short walks.

    E = w1 P R + w2 P^2 R + ... = P (w1 R + P (w2 R + ...))

P averages over each vertex's neighbours, and R is random signs. As in the paper's algorithm, the powers are
added as they are, and only the rows of E are scaled to a length of 1. No column then depends on another, so
E is made in *strips* of sixteen columns, and only two strips are held beside it. A vertex's part of a strip
is one cache line.

R is never held. Its signs are the bits of a hash of the seed and the vertex's id. The paper's sparse R has a
density that depends on the number of vertices, which would change every vector when one is added.
"""

import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.algorithms.arguments import check_seed
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, text_buffers, to_numbers
from shoal.formats.arrow.long_columns import row_bytes
from shoal.graph.ids.numbering import as_bytes
from shoal.graph.primitives import arrays
from shoal.graph.primitives.local_graph import LocalGraph, LocalRows, VertexArray
from shoal.graph.primitives.neighbor_reduce import neighbor_reduce
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Store
from shoal.jit.intrinsics import prefetch, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.lanes import (
    LANES,
    Lanes,
    add_scaled,
    aligned,
    load_lanes,
    sign_lanes,
    store_lanes,
    sum_of_squares,
    zero_lanes,
)
from shoal.jit.ragged import Ragged, Strings, hash_bytes, span_of
from shoal.jit.random import keys_of, random_word
from shoal.jit.signatures import Matrix, UInt8s, UInt32s, UInt64s
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import cut, for_pieces, row_size
from shoal.runtime.threads import parallel_map

MOST_DIMENSIONS = 4096
_AHEAD = 16
_MINUS, _ZERO = b"-0"
#: The weights at a vertex must add up to a number whose inverse a float holds too.
_LEAST_SUM, _MOST_SUM = 1e-290, 1e290


def embeddings(store: Store, dimensions: int, seed: int, hop_weights: Any, weighted: bool | None) -> Result:
    dimensions, seed = whole_number(dimensions, "dimensions", 1, MOST_DIMENSIONS), check_seed(seed)
    hop_weights = _checked_hop_weights((0, 1, 1) if hop_weights is None else hop_weights)
    if is_weighted := store.uses_weights(weighted):
        store.check_weights("embeddings", allow_infinite=False)
    graph = LocalGraph(facing(rounded(store) if is_weighted else store, "both"))
    rows = graph.rows("out", weighted=is_weighted)
    keys = take(_keys_of_ids(store.ids.own.values, seed), graph.layout.index_of)
    # The strips are read at random, so they get their memory before the answer does.
    strips = [aligned(arrays.zero_table, graph.size * LANES, np.float32).reshape(-1, LANES) for _ in range(2)]
    vectors = aligned(arrays.empty, graph.size * dimensions, np.float32).reshape(-1, dimensions)
    for column in range(0, dimensions, LANES):
        report("embedding", column, dimensions, "dimensions")
        strip = _project(graph, rows, _Signs(keys, column), hop_weights, *strips)
        _put_strip(graph, strip, vectors, column)
    _for_rows(vectors, lambda span: _scale_rows(vectors[span]))
    return graph.result({"embedding": from_numbers(vectors)})


def _checked_hop_weights(given: Any) -> list[float]:
    """Only their ratios matter, so the largest becomes 1, far from the limits of float32."""
    weights: list[Any] = list(given) if isinstance(given, Iterable) else []
    if not (all(isinstance(weight, Real) and math.isfinite(weight) for weight in weights) and any(weights)):
        raise InputError(
            f"hop_weights must be finite numbers that are not all 0, such as [0, 1, 1], not {given!r}"
        )
    largest = float(max(map(abs, weights)))
    return [float(weight) / largest for weight in weights]


def _for_rows(matrix: Matrix[np.float32], work: Callable[[slice], None]) -> None:
    """The rows are wide, so the usual pieces would be too few to keep all threads busy."""
    parallel_map(work, cut(len(matrix), row_size(matrix), most_rows=1 << 15))


def _keys_of_ids(ids: pa.Array, seed: int) -> UInt64s:
    """A random key for each id. An integer has the same key in any type, and as text."""
    keys, first = arrays.empty(len(ids), np.uint64), keys_of(seed)[0]

    def mix_in(part: pa.Array, keys: UInt64s) -> None:
        if pa.types.is_struct(part.type):
            for field in part.flatten():
                mix_in(field, keys)
        elif pa.types.is_integer(part.type):
            _mix_in_numbers(to_numbers(part).astype(np.uint64), keys)
        else:
            _mix_in_text(Ragged.of(*text_buffers(as_bytes(part))).loadable(), keys)

    def hash_piece(span: slice) -> None:
        keys[span] = first
        mix_in(ids[span], keys[span])

    for_pieces(hash_piece, len(ids), row_bytes(ids))
    return keys


@kernel
def _mix_in_numbers(numbers: UInt64s, keys: UInt64s) -> None:
    for place in range(len(keys)):
        keys[place] = random_word(keys[place], numbers[place])


@kernel
def _mix_in_text(strings: Strings, keys: UInt64s) -> None:
    for place in range(len(keys)):
        start, length = span_of(strings, place)
        is_integer, word = _plain_integer(strings.items, start, start + length)
        keys[place] = random_word(
            keys[place], word if is_integer else hash_bytes(strings.items, start, length)
        )


@inline
def _plain_integer(text: UInt8s, start: int, stop: int) -> tuple[bool, np.uint64]:
    """Whether the text is an int64 or a uint64 as `str` writes it, and that integer's bits."""
    is_negative, number, ten = stop - start > 1 and text[start] == _MINUS, np.uint64(0), np.uint64(10)
    first = start + 1 if is_negative else start
    if first == stop or (text[first] == _ZERO and stop - start > 1):
        return False, number
    most = np.uint64(1) << np.uint64(63) if is_negative else ~np.uint64(0)
    for position in range(first, stop):
        digit = np.uint64(text[position]) - np.uint64(_ZERO)
        if digit >= ten or number > (most - digit) // ten:
            return False, number
        number = number * ten + digit
    return True, np.uint64(0) - number if is_negative else number


class _Signs(NamedTuple):
    """The strip of R that starts at a column."""

    keys: UInt64s
    column: int


@inline
def _scaled_signs(signs: _Signs, vertex: int, factor: float) -> Lanes:
    bits = random_word(signs.keys[vertex], signs.column >> 6) >> to_word(signs.column & 63)
    return add_scaled(zero_lanes(), factor, sign_lanes(bits))


def _project(
    graph: LocalGraph,
    rows: LocalRows,
    signs: _Signs,
    hop_weights: list[float],
    strip: VertexArray,
    spare: VertexArray,
) -> VertexArray:
    """One strip of E, by Horner's rule. It ends up in one of the two arrays."""
    *nearer, farthest = hop_weights
    _for_rows(strip, lambda span: _draw(signs, farthest, strip, span.start, span.stop))
    for hop_weight in reversed([0.0, *nearer]):
        _hop(graph, rows, strip, _Average(spare, signs, hop_weight))
        strip, spare = spare, strip
    return strip


def _hop(graph: LocalGraph, rows: LocalRows, values: VertexArray, average: "_Average") -> None:
    if neighbor_reduce(graph, [rows], values, lambda _: average):
        raise InputError(
            f"the weights of a vertex's edges must add up to 0, or to between {_LEAST_SUM:g} and "
            f"{_MOST_SUM:g}, for embeddings; scale them"
        )


@kernel
def _draw(signs: _Signs, factor: float, strip: Matrix[np.float32], first: int, stop: int) -> None:
    for vertex in range(first, stop):
        store_lanes(strip, LANES * vertex, _scaled_signs(signs, vertex, factor))


class _Average(NamedTuple):
    """`strip = P values + factor R`. It counts the vertices whose weights are out of range."""

    strip: Matrix[np.float32]
    signs: _Signs
    factor: float

    def begin(self, vertex: int, degree: int) -> tuple[Lanes, float]:
        return zero_lanes(), 0.0

    def add(
        self, total: tuple[Lanes, float], values: Matrix[np.float32], place: int, weight: float
    ) -> tuple[Lanes, float]:
        return add_scaled(total[0], weight, load_lanes(values, LANES * np.int64(place))), total[1] + weight

    def finish(self, vertex: int, total: tuple[Lanes, float]) -> float:
        sums, weight = total
        own = _scaled_signs(self.signs, vertex, self.factor) if self.factor else zero_lanes()
        store_lanes(self.strip, LANES * np.int64(vertex), add_scaled(own, 1 / max(weight, _LEAST_SUM), sums))
        return 1.0 if 0 < weight < _LEAST_SUM or weight > _MOST_SUM else 0.0


def _put_strip(graph: LocalGraph, strip: VertexArray, vectors: Matrix[np.float32], column: int) -> None:
    """Copy a strip into the answer, in order of id."""
    numbers = graph.layout.number_of
    _for_rows(vectors, lambda span: _copy_rows(strip, numbers[span], vectors[span], column))


@kernel
def _copy_rows(strip: Matrix[np.float32], numbers: UInt32s, vectors: Matrix[np.float32], column: int) -> None:
    count, width = vectors.shape
    for row in range(count):
        prefetch(strip, LANES * numbers[min(row + _AHEAD, count - 1)])
        prefetch(vectors, width * (row + _AHEAD) + column)
        if column + LANES <= width:
            store_lanes(vectors, width * row + column, load_lanes(strip, LANES * numbers[row]))
        else:
            for lane in range(width - column):
                vectors[row, column + lane] = strip[numbers[row], lane]


@kernel
def _scale_rows(vectors: Matrix[np.float32]) -> None:
    """Scale each row to a length of 1, unless it is all zeros."""
    count, width = vectors.shape
    whole = width - width % LANES
    for row in range(count):
        squares = 0.0
        for column in range(0, whole, LANES):
            squares += sum_of_squares(load_lanes(vectors, width * row + column))
        for column in range(whole, width):
            squares += np.float64(vectors[row, column]) ** 2
        factor = 1 / math.sqrt(squares) if squares else 0.0
        for column in range(width):
            vectors[row, column] *= factor
