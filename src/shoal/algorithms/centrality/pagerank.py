"""PageRank, by power iteration, as LDBC Graphalytics defines it:

    rank(v) = (1 - d + d * dangling) * teleport(v) + d * (sum of rank(u) / out_degree(u) over edges u -> v)

`teleport` is 1/n, or the personalisation, and `dangling` is the rank of the vertices without out-edges.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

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
from shoal.graph.storage.store import Store
from shoal.runtime.memory.lookups import put


@dataclass
class PageRank(VertexProgram[float, float]):
    damping: float
    iterations: int
    tolerance: float
    #: By vertex index; empty for an even share each.
    teleports: np.ndarray
    starts_evenly: bool = False

    combiner = sum
    aggregators = {"lost": Sum(float), "change": Sum(float)}

    def initial(self, vertex: Vertex[float, float]) -> float:
        return 1.0 / vertex.vertex_count if self.starts_evenly else self.teleport(vertex)

    def teleport(self, vertex: Vertex[float, float]) -> float:
        return self.teleports[vertex.index] if len(self.teleports) else 1.0 / vertex.vertex_count

    def compute(self, vertex: Vertex[float, float], messages: Sequence[float]) -> None:
        if vertex.superstep > 0:
            restarting = 1.0 - self.damping + self.damping * vertex.aggregated("lost")
            rank = restarting * self.teleport(vertex) + self.damping * sum(messages)
            vertex.aggregate("change", abs(rank - vertex.value))
            vertex.value = rank
        self.share(vertex)

    def share(self, vertex: Vertex[float, float]) -> None:
        if vertex.out_degree:
            vertex.send_to_neighbors(vertex.value / vertex.out_degree)
        else:
            vertex.aggregate("lost", vertex.value)

    def master(self, control: Control) -> None:
        done = control.superstep - 1
        if done == self.iterations or (done > 0 and control.aggregated("change") < self.tolerance):
            control.halt()


class WeightedPageRank(PageRank):
    def share(self, vertex: Vertex[float, float]) -> None:
        total = 0.0
        for edge in vertex.edges:
            total += edge.weight
        if total == math.inf:
            raise OverflowError("the weights of its edges add up to more than a float holds")
        if total:
            for edge in vertex.edges:
                edge.send(vertex.value * (edge.weight / total))
        else:
            vertex.aggregate("lost", vertex.value)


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
    teleports = np.empty(0) if personalize is None else _teleports(store, personalize)
    program = (WeightedPageRank if weighted else PageRank)(
        damping, limit, 0.0 if is_fixed else tolerance, teleports, starts_evenly
    )
    columns, _, supersteps, aggregates, *_ = execute(store, program)
    done = max(supersteps - 1, 0)
    converged = is_fixed or not store.vertex_count or (done > 0 and aggregates["change"] < tolerance)
    if not converged:
        warn(f"PageRank had not converged after {limit} iterations: raise max_iterations or tolerance")
    return store.result(
        {"rank": columns["value"]}, converged=converged, supersteps=done, aggregates=aggregates
    )


def _teleports(store: Store, personalize: Any) -> np.ndarray:
    """From an id, several ids, or a mapping from ids to shares."""
    role = "an id in personalize"
    if hasattr(personalize, "items"):
        shares = {store.ids.index(id, role): _share(id, share) for id, share in personalize.items()}
    else:
        shares = dict.fromkeys(store.ids.indexes(personalize, role).tolist(), 1.0)
    if not 0 < (total := sum(shares.values())) < math.inf:
        raise InputError("personalize must give some vertex a share above 0")
    teleports = zeros(store.vertex_count, np.float64)
    put(teleports, np.array([*shares]), np.array([*shares.values()]) / total)
    return teleports


def _share(vertex: Any, share: Any) -> float:
    if not isinstance(share, Real) or not 0 <= float(share) < math.inf:
        raise InputError(
            f"personalize gives {vertex!r} the share {share!r}, which must be a number, 0 or more"
        )
    return float(share)
