"""Vertex programs as a user would write them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import shoal


@dataclass
class PageRank(shoal.VertexProgram[float, float]):
    damping: float
    rounds: int
    combiner = sum
    aggregators = {"lost": shoal.Sum(float)}

    def initial(self, vertex: Any) -> float:
        return 1.0 / vertex.vertex_count

    def compute(self, vertex: Any, messages: Iterable[float]) -> None:
        if vertex.superstep > 0:
            received = vertex.aggregated("lost") / vertex.vertex_count
            for share in messages:
                received += share
            vertex.value = (1 - self.damping) / vertex.vertex_count + self.damping * received
        if vertex.superstep == self.rounds:
            vertex.vote_to_halt()
        elif vertex.out_degree > 0:
            vertex.send_to_neighbors(vertex.value / vertex.out_degree)
        else:
            vertex.aggregate("lost", vertex.value)


@dataclass
class Katz(shoal.VertexProgram[float, float]):
    alpha: float
    rounds: int
    combiner = sum

    def initial(self, vertex: Any) -> float:
        return 1.0

    def compute(self, vertex: Any, messages: Iterable[float]) -> None:
        value = 1 + self.alpha * sum(messages)
        vertex.value = value
        if vertex.superstep == self.rounds:
            vertex.vote_to_halt()
        else:
            vertex.send_to_neighbors(value)


class WeightedKatz(Katz):
    """The same, with a loop over the edges in place of the broadcast."""

    def compute(self, vertex: Any, messages: Iterable[float]) -> None:
        value = 1 + self.alpha * sum(messages)
        vertex.value = value
        if vertex.superstep == self.rounds:
            vertex.vote_to_halt()
        else:
            for edge in vertex.edges:
                edge.send(value * edge.weight)


@dataclass
class Hops(shoal.VertexProgram[float, float]):
    start: shoal.VertexId
    combiner = min

    def initial(self, vertex: Any) -> float:
        return math.inf

    def compute(self, vertex: Any, messages: Iterable[float]) -> None:
        best = 0.0 if vertex.id == self.start else math.inf
        for hops in messages:
            best = min(best, hops)
        if best < vertex.value:
            vertex.value = best
            vertex.send_to_neighbors(best + 1)
        vertex.vote_to_halt()


@dataclass
class Rank(shoal.GASProgram[float, float]):
    threshold: float
    combiner = sum

    def initial(self, vertex: Any) -> float:
        return 1.0

    def gather(self, vertex: Any, edge: Any, neighbor: Any) -> float:
        return neighbor.value / neighbor.out_degree

    def apply(self, vertex: Any, total: float | None) -> float:
        return 0.15 + 0.85 * (total or 0.0)

    def scatter(self, vertex: Any, edge: Any, neighbor: Any) -> bool:
        return abs(vertex.value - vertex.previous) > self.threshold


@dataclass
class Distance(shoal.GASProgram[float, float]):
    start: shoal.VertexId
    combiner = min

    def initial(self, vertex: Any) -> float:
        return 0.0 if vertex.id == self.start else math.inf

    def gather(self, vertex: Any, edge: Any, neighbor: Any) -> float:
        return neighbor.value + edge.weight

    def apply(self, vertex: Any, total: float | None) -> float:
        return vertex.value if total is None else min(vertex.value, total)

    def scatter(self, vertex: Any, edge: Any, neighbor: Any) -> float:
        offer = vertex.value + edge.weight
        return 1 / (1 + offer) if offer < neighbor.value else 0.0


class CountEdges(shoal.VertexProgram[int, int]):
    """Walks the out-edges, which makes Shoal build them: `out_degree` alone might not."""

    def initial(self, vertex: Any) -> int:
        return 0

    def compute(self, vertex: Any, messages: Iterable[int]) -> None:
        for _ in vertex.edges:
            vertex.value += 1
        vertex.vote_to_halt()
