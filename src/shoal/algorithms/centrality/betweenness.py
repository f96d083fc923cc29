"""Betweenness: over all pairs of other vertices, the share of their shortest paths through a vertex.

Brandes's method, with one search from each source. The threads, and a cluster's machines, share out the
sources. An undirected pair counts once, and parallel edges make no more paths. Counts of paths carry an
exponent of their own, since those of a 600 by 600 grid already overflow a float.

In floats 0.1 + 0.2 is not 0.15 + 0.15, so lengths tie if they differ by no more than rounding would explain.
Sums of whole numbers are exact, and tie only if they are equal.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.algorithms.arguments import check_seed
from shoal.algorithms.places import lanes, of_all, pooled, whole_graph
from shoal.algorithms.rows import Rows, distinct, zero_table
from shoal.algorithms.weights import length_limit, rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.storage.columns import ROUNDING_ADVICE
from shoal.graph.storage.store import Store
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import inline
from shoal.jit.kernel import template as kernel
from shoal.runtime.cancellation import check_cancelled, interruptible
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import first_where, tabulate
from shoal.runtime.threads import parallel_map, spans

_SOURCES_A_CALL = 16
_AHEAD = 6
_STRIDE = 2.0**512
#: The relative error of a sum of some thousands of floats, and that of two sums of float32 weights.
_TOLERANCE, _FLOAT32_TOLERANCE = 1e-13, 2.0**-23


class _Search(NamedTuple):
    distances: np.ndarray
    #: The number of shortest paths is `paths * _STRIDE ** exponents`.
    paths: np.ndarray
    exponents: np.ndarray
    order: np.ndarray
    #: Vertices that wait, nearest first, and where each stands among them.
    heap: np.ndarray
    places: np.ndarray
    totals: np.ndarray


class _Lengths(NamedTuple):
    #: Lengths tie if they differ by at most this part of the one that was found first.
    tolerance: float
    #: Every shortest path must be shorter.
    limit: float


def betweenness(store: Store, samples: int | None, seed: int, weighted: bool | None) -> Result:
    count, random = store.vertex_count, np.random.default_rng(check_seed(seed))
    if samples is None or whole_number(samples, "samples", 1) >= count:
        sources = np.arange(count)
    else:
        sources = np.sort(random.choice(count, samples, replace=False))
    scale = count / max(len(sources), 1) / (1 if store.directed else 2)
    return dependencies(store, sources, store.uses_weights(weighted), scale)


def dependencies(
    store: Store, sources: np.ndarray, weighted: bool, scale: float, ties_exactly: bool = False
) -> Result:
    """What the paths from these indexes add to each vertex, times `scale`.

    ties_exactly: lengths tie only if they are equal as floats, as in NetworkX.
    """
    lengths = _Lengths(0.0, np.inf)
    if weighted:
        store.check_weights("betweenness", allow_infinite=False)
        limit, store = length_limit(store), rounded(store)
        lengths = _Lengths(0.0 if ties_exactly else _tolerance(store), limit)
    graph = whole_graph(store, "betweenness", weighted=weighted)
    rows, number_of = (
        interruptible(lambda: distinct(Rows.of(graph, weighted=weighted))),
        graph.layout.number_of,
    )
    shares = lanes(store, take(number_of, sources))
    searches = [_new_search(rows) for _ in shares]
    arrays = [array for group in (rows, *searches) for array in group]
    with memory.pin(*arrays, what="the edges and searches of betweenness"):
        parallel_map(lambda it: _search_from(graph, rows, lengths, *it), zip(shares, searches, strict=True))
    totals = tabulate(len(number_of), np.float64, lambda it: scale * sum(one.totals[it] for one in searches))
    return store.result({"betweenness": from_numbers(pooled(store, take(totals, number_of)))})


def _tolerance(store: Store) -> float:
    if store.weight is None:
        return 0.0
    weights = store.weights_reader()
    fraction = first_where(len(store.edges), lambda span: np.modf(weights(span))[0] != 0)
    if not any(of_all(store, fraction is not None)):
        return 0.0
    return _FLOAT32_TOLERANCE if store.edge_columns[store.weight].type == pa.float32() else _TOLERANCE


def _new_search(rows: Rows) -> _Search:
    count, table = len(rows.ends), partial(zero_table, len(rows.ends))
    heap, places = (zero_table(count * bool(len(rows.weights)), np.uint32) for _ in range(2))
    distances = tabulate(count, np.float64 if len(heap) else np.int32, lambda _: -1, is_table=True)
    return _Search(
        distances, table(np.float64), table(np.int32), table(np.uint32), heap, places, table(np.float64)
    )


def _search_from(graph: Store, rows: Rows, lengths: _Lengths, sources: np.ndarray, search: _Search) -> None:
    if not len(rows.weights):  # hops are half the size of distances, so more of them stay in cache
        rows = rows._replace(weights=np.empty(0, np.int32))
    for span in spans(len(sources), _SOURCES_A_CALL):
        check_cancelled()
        report("searching", span.start, len(sources), "sources a thread")
        if (vertex := _add_dependencies(rows, lengths, sources[span], search)) >= 0:
            shown = graph.describe_vertex(graph.layout.index_of[vertex])
            if search.distances[vertex] >= lengths.limit:
                raise InputError(
                    f"a shortest path to {shown} is 2^53 or longer, where a float would round a sum of "
                    f"integers; {ROUNDING_ADVICE}"
                )
            raise InputError(
                f"an edge of {shown} has a weight that is 0, "
                "lost in rounding, or too large; betweenness needs every edge to make a path longer"
            )


@inline
def _rise(search: _Search, vertex: int, place: int) -> None:
    heap, distances = search.heap, search.distances
    while place and distances[heap[(place - 1) // 2]] > distances[vertex]:
        heap[place] = heap[(place - 1) // 2]
        search.places[heap[place]], place = place, (place - 1) // 2
    heap[place], search.places[vertex] = vertex, place


@inline
def _nearest(search: _Search, last: int) -> int:
    """Take the top off a heap of `last + 1`. The hole sinks to a leaf, where the last vertex goes in."""
    heap, distances = search.heap, search.distances
    top, place = heap[0], 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        child += child + 1 < last and distances[heap[child + 1]] < distances[heap[child]]
        heap[place] = heap[child]
        search.places[heap[place]], place = place, child
    _rise(search, heap[last], place)
    return top


@inline
def _lowered(count: float, strides: int) -> float:
    return count if strides == 0 else count / _STRIDE if strides == 1 else 0.0


@inline
def _ties(weights: np.ndarray, lengths: _Lengths, near: float, far: float, known: float) -> bool:
    """Whether a step from `near` to `far` is as short as the one known. Only a farther vertex can follow."""
    return abs(far - known) <= lengths.tolerance * known and near < known if len(weights) else far == known


@inline
def _count_paths(rows: Rows, lengths: _Lengths, source: int, search: _Search) -> int:
    """Put the vertices that are reached in order of distance, and return how many there are.

    It returns -1 - v instead if an edge of v does not lengthen a path, or if v is too far.
    """
    distances, paths, exponents, order, _, places, _ = search
    starts, ends, neighbors, weights = rows
    distances[source], paths[source], exponents[source], order[0] = 0, 1.0, 0, source
    done, found = 0, 1
    while done < found:
        if len(weights) and done:
            order[done] = _nearest(search, found - done - 1)
        elif done + _AHEAD < found:
            prefetch(neighbors, starts[order[done + _AHEAD]])
        vertex, done = order[done], done + 1
        if paths[vertex] > _STRIDE:
            paths[vertex], exponents[vertex] = paths[vertex] / _STRIDE, exponents[vertex] + 1
        near, count, exponent = distances[vertex], paths[vertex], exponents[vertex]
        if len(weights) and near >= lengths.limit:
            return -1 - vertex
        for position in range(np.uint64(starts[vertex]), np.uint64(ends[vertex])):
            other, far = neighbors[position], near + (weights[position] if len(weights) else 1)
            known = distances[other]
            if len(weights) and not near < far < np.inf:
                return -1 - vertex
            if known < 0 or (len(weights) and known - far > lengths.tolerance * far):
                distances[other], paths[other], exponents[other] = far, count, exponent
                if len(weights):
                    _rise(search, other, found - done if known < 0 else places[other])
                else:
                    order[found] = other
                found += known < 0
            elif _ties(weights, lengths, near, far, known):
                high = max(exponent, exponents[other])
                theirs = _lowered(paths[other], high - exponents[other])
                paths[other], exponents[other] = _lowered(count, high - exponent) + theirs, high
    return found


@inline
def _hand_back(rows: Rows, lengths: _Lengths, found: int, search: _Search) -> None:
    """From far to near, `paths` becomes one plus a vertex's dependency, for each path that reaches it."""
    distances, paths, exponents, order, _, _, totals = search
    starts, ends, neighbors, weights = rows
    for place in range(found - 1, 0, -1):
        prefetch(neighbors, starts[order[max(place - _AHEAD, 0)]])
        vertex, share = order[place], 0.0
        near, exponent = distances[vertex], exponents[vertex]
        for position in range(np.uint64(starts[vertex]), np.uint64(ends[vertex])):
            other, far = neighbors[position], near + (weights[position] if len(weights) else 1)
            if _ties(weights, lengths, near, far, distances[other]):
                share += _lowered(paths[other], exponents[other] - exponent)
        totals[vertex] += share * paths[vertex]
        paths[vertex] = 1 / paths[vertex] + share
    for place in range(found):
        distances[order[place]] = -1


@kernel
def _add_dependencies(rows: Rows, lengths: _Lengths, sources: np.ndarray, search: _Search) -> int:
    """Returns -1, or a vertex that is too far or has an edge that does not lengthen a path."""
    for source in sources:
        found = _count_paths(rows, lengths, source, search)
        if found < 0:
            return -1 - found
        _hand_back(rows, lengths, found, search)
    return -1
