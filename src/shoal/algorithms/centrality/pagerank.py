"""PageRank, by power iteration, as LDBC Graphalytics defines it:

    rank(v) = (1 - d + d * dangling) * teleport(v) + d * (sum of rank(u) / out_degree(u) over edges u -> v)

`teleport` is 1/n, or the personalisation, and `dangling` is the rank of the vertices without out-edges.

On roads and other graphs that mix slowly, an iteration gains only the factor d. An undirected graph has real
eigenvalues, so steps whose lengths come from Chebyshev's roots gain far more (Richardson's method). Unlike
updating in place, that does not depend on which worker has a vertex. Errors may grow within a cycle of such
steps, so each is finished. The last step is a plain one, so the tolerance means the same.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np

from shoal.algorithms.arguments import check_positive
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError, warn
from shoal.graph.engine.pregel.views import Vertex
from shoal.graph.engine.run import execute
from shoal.graph.primitives.arrays import zeros
from shoal.graph.program.aggregators import Sum
from shoal.graph.program.base import VertexProgram
from shoal.graph.program.control import Control
from shoal.graph.program.declaration import EdgeFormula
from shoal.graph.storage.store import Store
from shoal.runtime.memory.lookups import put

Value = TypeVar("Value")

#: A cycle that gains less would leave a small component with large errors, though their sum is small.
_LEAST_GAIN = 100
_LONGEST_CYCLE = 64
_NO_SEEDS = np.empty(0, np.int64)


@dataclass
class _PowerIteration(VertexProgram[Value, float]):
    damping: float
    iterations: int
    tolerance: float
    #: By vertex index, or one for each of the `seeds`; empty for an even share each.
    teleports: np.ndarray
    #: On a cluster, the sorted indexes of the vertices that have a share.
    seeds: np.ndarray
    starts_evenly: bool = False
    may_accelerate: bool = False

    combiner = sum
    aggregators = {"dangling": Sum(float), "change": Sum(float)}
    #: The master sets the length of the next step, the size of its cycle, and the steps left in that.
    step, cycle, left = 1.0, 0, 0
    #: The last change, and what plain steps would have left of it in the place of the last cycle.
    change, to_beat = math.inf, math.inf

    def first_rank(self, vertex: Vertex[Value, float]) -> float:
        return 1.0 / vertex.vertex_count if self.starts_evenly else self.teleport(vertex)

    def teleport(self, vertex: Vertex[Value, float]) -> float:
        if not len(self.teleports):
            return 1.0 / vertex.vertex_count
        if not len(self.seeds):
            return self.teleports[vertex.index]
        low, high = 0, len(self.seeds) - 1
        while low < high:
            middle = (low + high) >> 1
            if self.seeds[middle] < vertex.index:
                low = middle + 1
            else:
                high = middle
        return self.teleports[low] if self.seeds[low] == vertex.index else 0.0

    def next_rank(self, vertex: Vertex[Value, float], old: float, messages: Sequence[float]) -> float:
        if vertex.superstep == 0:
            return old
        restarting = 1.0 - self.damping + self.damping * vertex.aggregated("dangling")
        received = messages[0] if messages else 0.0
        rank = restarting * self.teleport(vertex) + self.damping * received
        # A long step can leave a rank below 0, and the run must not end until that has passed.
        vertex.aggregate("change", abs(rank - old) if received >= 0 else 1.0 + self.tolerance)
        return rank if self.step == 1.0 else old + self.step * (rank - old)

    def master(self, control: Control) -> None:
        done = control.superstep - 1
        change = control.aggregated("change") if done > 0 else math.inf
        if done == self.iterations or (change < self.tolerance and self.step == 1.0):
            control.halt()
        elif self.step == 1.0 and not self.left and change < self.to_beat:  # Rounding can defeat a cycle.
            self.cycle = self.left = self._plan_cycle(change, self.iterations - done)
            self.to_beat = change * self.damping**self.cycle
        self.step = 1 / (1 - self.damping * _chebyshev_roots(self.cycle)[-self.left]) if self.left else 1.0
        self.left, self.change = max(self.left - 1, 0), change

    def _plan_cycle(self, change: float, iterations_left: int) -> int:
        """The accelerated steps that reach the tolerance. None, unless plain ones are slow but sure to."""
        rate = self.damping / (1 + math.sqrt(1 - self.damping**2))
        is_sure = change * self.damping**iterations_left < self.tolerance
        is_slow = change > rate * self.change and change > _LEAST_GAIN * self.tolerance
        if not (self.may_accelerate and is_sure and (self.cycle or is_slow)):
            return 0
        return min(math.ceil(math.log(self.tolerance / change, rate)), _LONGEST_CYCLE, iterations_left - 1)


@cache
def _chebyshev_roots(count: int) -> list[float]:
    """In Leja's order: each is as far as can be from those before, so no error grows much on the way."""
    rest, ordered = [-math.cos(math.pi * (place + 0.5) / count) for place in range(count)], list[float]()
    while rest:
        ordered.append(max(rest, key=lambda root: math.prod(abs(root - other) for other in ordered)))
        rest.remove(ordered[-1])
    return ordered


class PageRank(_PowerIteration[float]):
    def initial(self, vertex: Vertex[float, float]) -> float:
        return self.first_rank(vertex)

    def compute(self, vertex: Vertex[float, float], messages: Sequence[float]) -> None:
        vertex.value = rank = self.next_rank(vertex, vertex.value, messages)
        if vertex.out_degree:
            vertex.send_to_neighbors(rank / vertex.out_degree)
        else:
            vertex.aggregate("dangling", rank)


class _Weighted(NamedTuple):
    value: float
    #: The weight of the vertex's edges.
    total: float


class WeightedPageRank(_PowerIteration[_Weighted]):
    #: Of the first loop in `compute`.
    _shoal_formula = EdgeFormula(("multiply", 0, "weight"), 1)

    def initial(self, vertex: Vertex[_Weighted, float]) -> _Weighted:
        total = 0.0
        for edge in vertex.edges:
            total += edge.weight
        if total == math.inf:
            raise OverflowError("the weights of its edges add up to more than a float holds")
        return _Weighted(self.first_rank(vertex), total)

    def compute(self, vertex: Vertex[_Weighted, float], messages: Sequence[float]) -> None:
        old, total = vertex.value
        vertex.value = _Weighted(rank := self.next_rank(vertex, old, messages), total)
        if 1e-100 < total < 1e100:
            for edge in vertex.edges:
                edge.send(rank / total * edge.weight)
        elif total:  # `rank / total` might not fit a float.
            for edge in vertex.edges:
                edge.send(rank * (edge.weight / total))
        else:
            vertex.aggregate("dangling", rank)


def pagerank(
    store: Store,
    damping: float,
    iterations: int | None,
    tolerance: float,
    max_iterations: int,
    weighted: bool | None,
    personalize: Any,
    starts_evenly: bool = False,
) -> Result:
    """The first ranks are the teleports, unless it `starts_evenly`, as NetworkX does."""
    if not isinstance(damping, Real) or not 0 <= float(damping) <= 1:
        raise InputError(f"damping must be from 0 to 1, not {damping!r}")
    check_positive("tolerance", tolerance)
    is_fixed = iterations is not None
    limit = (
        whole_number(iterations, "iterations") if is_fixed else whole_number(max_iterations, "max_iterations")
    )
    if weighted := store.uses_weights(weighted):
        store.check_weights("PageRank", allow_infinite=False)
        store = rounded(store)
    teleports, seeds = (np.empty(0), _NO_SEEDS) if personalize is None else _teleports(store, personalize)
    may_accelerate = not (store.directed or is_fixed or len(teleports) or starts_evenly)
    program = (WeightedPageRank if weighted else PageRank)(
        damping, limit, 0.0 if is_fixed else tolerance, teleports, seeds, starts_evenly, may_accelerate
    )
    columns, _, supersteps, aggregates, *_ = execute(store, program)
    done = max(supersteps - 1, 0)
    converged = is_fixed or not store.vertex_count or (done > 0 and aggregates["change"] < tolerance)
    if not converged:
        warn(f"PageRank had not converged after {limit} iterations: raise max_iterations or tolerance")
    return store.result(
        {"rank": columns["value"]}, converged=converged, supersteps=done, aggregates=aggregates
    )


def _teleports(store: Store, personalize: Any) -> tuple[np.ndarray, np.ndarray]:
    """From an id, several ids, or a mapping from ids to shares."""
    role = "an id in personalize"
    if hasattr(personalize, "items"):
        shares = {store.ids.index(id, role): _share(id, share) for id, share in personalize.items()}
    else:
        shares = dict.fromkeys(store.ids.indexes(personalize, role).tolist(), 1.0)
    if not 0 < (total := sum(shares.values())) < math.inf:
        raise InputError("personalize must give some vertex a share above 0")
    seeds, parts = np.array([*shares], np.int64) - store.ids.bounds[0], np.array([*shares.values()]) / total
    if store.is_shard:
        order = np.argsort(seeds)
        return parts[order], seeds[order]
    put(teleports := zeros(store.vertex_count, np.float64), seeds, parts)
    return teleports, _NO_SEEDS


def _share(vertex: Any, share: Any) -> float:
    if not isinstance(share, Real) or not 0 <= float(share) < math.inf:
        raise InputError(
            f"personalize gives {vertex!r} the share {share!r}, which must be a number, 0 or more"
        )
    return float(share)
