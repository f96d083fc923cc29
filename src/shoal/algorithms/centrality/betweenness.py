"""Betweenness: over all pairs of other vertices, the share of their shortest paths through a vertex.

Brandes's method, with one search from each source. An undirected pair counts once, and parallel edges make no
more paths. Counts of paths carry an exponent of their own, since those of a 600 by 600 grid overflow a float.

In floats 0.1 + 0.2 is not 0.15 + 0.15, so lengths tie if they differ by no more than rounding would explain.
Sums of whole numbers are exact, and tie only if they are equal.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.algorithms.arguments import check_seed
from shoal.algorithms.weights import length_limit, rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.local_graph import LocalGraph
from shoal.graph.primitives.sweeps import Sweep, sweep_from_each
from shoal.graph.storage.columns import ROUNDING_ADVICE
from shoal.graph.storage.store import Store
from shoal.jit.kernel import inline
from shoal.jit.signatures import Floats, Int32s, Int64s
from shoal.runtime.memory.pieces import fill, first_where

_STRIDE = 2.0**512
#: The relative error of a sum of some thousands of floats, and that of two sums of float32 weights.
_TOLERANCE, _FLOAT32_TOLERANCE = 1e-13, 2.0**-23
#: The places in `faults`.
_TOO_FAR, _NO_LONGER = range(2)

#: The distances at the two ends of an edge, and a number with its exponent.
Step = tuple[float, float, float, int]


class _CountPaths(NamedTuple):
    #: Hops are integers, so that more of them stay in cache.
    distances: Any
    #: The number of shortest paths is `paths * _STRIDE ** exponents`.
    paths: Floats
    exponents: Int32s
    shares: Floats
    #: Lengths tie if they differ by at most this part of the one that was found first. None is 0.
    tolerance: float | None
    #: Every shortest path must be shorter.
    limit: float | None
    #: For each kind of fault, a vertex that has it, or -1.
    faults: Int64s

    def start(self, source: int) -> None:
        self.distances[source], self.paths[source], self.exponents[source] = 0, 1.0, 0

    def settle(self, vertex: int) -> None:
        if self.paths[vertex] > _STRIDE:
            self.paths[vertex], self.exponents[vertex] = (
                self.paths[vertex] / _STRIDE,
                self.exponents[vertex] + 1,
            )
        if _has_reached(self.limit, self.distances[vertex]) and self.faults[_TOO_FAR] < 0:
            self.faults[_TOO_FAR] = vertex
        self.shares[vertex] = 0.0

    def message(self, source: int) -> Step:
        return self.distances[source], self.distances[source], self.paths[source], self.exponents[source]

    def along(self, step: Step, weight: float) -> Step:
        return step[0], step[0] + weight, step[2], step[3]

    def update(self, target: int, step: Step) -> bool:
        (near, far, count, exponent), known = step, self.distances[target]
        if not near < far < np.inf:
            self.faults[_NO_LONGER] = target
        elif known < 0 or _is_shorter(self.tolerance, far, known):
            self.distances[target], self.paths[target], self.exponents[target] = far, count, exponent
            return True
        elif _ties(self.tolerance, near, far, known):
            high = max(exponent, self.exponents[target])
            theirs = _lowered(self.paths[target], high - self.exponents[target])
            self.paths[target], self.exponents[target] = _lowered(count, high - exponent) + theirs, high
        return False

    def clear(self, vertex: int) -> None:
        self.distances[vertex] = -1


class _HandBack(NamedTuple):
    """From far to near, `paths` becomes one plus a vertex's dependency, for each path that reaches it."""

    distances: Any
    paths: Floats
    exponents: Int32s
    shares: Floats
    tolerance: float | None
    totals: Floats

    def settle(self, vertex: int) -> None:
        self.totals[vertex] += self.shares[vertex] * self.paths[vertex]
        self.paths[vertex] = 1 / self.paths[vertex] + self.shares[vertex]

    def message(self, source: int) -> Step:
        return self.distances[source], self.distances[source], self.paths[source], self.exponents[source]

    def along(self, step: Step, weight: float) -> Step:
        return weight, step[1], step[2], step[3]

    def update(self, target: int, step: Step) -> bool:
        (weight, known, share, exponent), near = step, self.distances[target]
        if _ties(self.tolerance, near, near + weight, known) and near >= 0:
            self.shares[target] += _lowered(share, exponent - self.exponents[target])
        return False


@inline
def _lowered(count: float, strides: int) -> float:
    return count if strides == 0 else count / _STRIDE if strides == 1 else 0.0


@inline
def _has_reached(limit: float | None, distance: float) -> bool:
    return False if limit is None else distance >= limit


@inline
def _is_shorter(tolerance: float | None, far: float, known: float) -> bool:
    return far < known if tolerance is None else known - far > tolerance * far


@inline
def _ties(tolerance: float | None, near: float, far: float, known: float) -> bool:
    """Whether a step from `near` to `far` is as short as the one known. Only a farther vertex can follow."""
    return far == known if tolerance is None else abs(far - known) <= tolerance * known and near < known


def betweenness(store: Store, samples: int | None, seed: int, weighted: bool | None) -> Result:
    count, random = store.vertex_count, np.random.default_rng(check_seed(seed))
    sources = None
    if samples is not None and whole_number(samples, "samples", 1) < count:
        sources = np.sort(random.choice(count, samples, replace=False))
    scale = (1 if sources is None else count / len(sources)) / (1 if store.directed else 2)
    return dependencies(store, sources, store.uses_weights(weighted), scale)


def dependencies(
    store: Store, sources: np.ndarray | None, weighted: bool, scale: float, ties_exactly: bool = False
) -> Result:
    """What the paths from the sources add to each vertex, times `scale`.

    sources: positions among the ids, from 0, or None for all.
    ties_exactly: lengths tie only if they are equal as floats, as in NetworkX.
    """
    tolerance = limit = None
    if weighted:
        store.check_weights("betweenness", allow_infinite=False)
        limit, store = float(length_limit(store)), rounded(store)
        tolerance = None if ties_exactly else _tolerance(store)

    def new_sweep(graph: LocalGraph) -> Sweep:
        distances = graph.array(np.float64 if weighted and store.is_weighted else np.int32, -1)
        paths, shares, totals = (graph.array(np.float64) for _ in range(3))
        shared, faults = (distances, paths, graph.array(np.int32), shares, tolerance), np.full(2, -1)
        forward = _CountPaths(*shared, limit, faults)
        return Sweep(forward, _HandBack(*shared, totals), totals, lambda: _check(graph, faults))

    totals = sweep_from_each(store, sources, weighted, new_sweep)
    return store.result({"betweenness": from_numbers(fill(totals, lambda span: scale * totals[span]))})


def _check(graph: LocalGraph, faults: np.ndarray) -> None:
    if faults.max() < 0:
        return
    vertex = faults[_TOO_FAR if faults[_TOO_FAR] >= 0 else _NO_LONGER]
    shown = graph.describe_vertex(graph.indexes()[vertex])
    if faults[_TOO_FAR] >= 0:
        raise InputError(
            f"a shortest path to {shown} is 2^53 or longer, where a float would round a sum of "
            f"integers; {ROUNDING_ADVICE}"
        )
    raise InputError(
        f"an edge to {shown} has a weight that is 0, "
        "lost in rounding, or too large; betweenness needs every edge to make a path longer"
    )


def _tolerance(store: Store) -> float | None:
    if store.weight is None:
        return None
    weights = store.weights_reader()
    fraction = first_where(len(store.edges), lambda span: np.modf(weights(span))[0] != 0)
    if not any(store.communicator.all_gather(fraction is not None)):
        return None
    return _FLOAT32_TOLERANCE if store.edge_columns[store.weight].type == pa.float32() else _TOLERANCE
