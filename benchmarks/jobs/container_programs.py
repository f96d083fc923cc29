"""Vertex programs that use dicts, sets, lists and strings, as a user would write them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import shoal
from shoal import VertexId


@dataclass
class Labels(shoal.VertexProgram[VertexId, VertexId]):
    rounds: int

    def initial(self, vertex: Any) -> VertexId:
        return vertex.id

    def compute(self, vertex: Any, messages: Sequence[VertexId]) -> None:
        if messages:
            counts: dict[VertexId, int] = {}
            for label in messages:
                counts[label] = counts.get(label, 0) + 1
            vertex.value = min(counts, key=lambda label: (-counts[label], label))
        if vertex.superstep < self.rounds:
            vertex.send_to_neighbors(vertex.value)
        else:
            vertex.vote_to_halt()


class Triangles(shoal.VertexProgram[int, set[VertexId]]):
    """Counts the triangles in which a vertex has the middle id. Each sends its larger neighbours to them."""

    def initial(self, vertex: Any) -> int:
        return 0

    def compute(self, vertex: Any, messages: Sequence[set[VertexId]]) -> None:
        larger = {edge.other for edge in vertex.edges if edge.other > vertex.id}
        if vertex.superstep == 0:
            for other in larger:
                vertex.send(other, larger)
        else:
            vertex.value = sum(len(larger & theirs) for theirs in messages)
        vertex.vote_to_halt()


class Route(NamedTuple):
    distance: float
    path: list[VertexId]


@dataclass
class Routes(shoal.VertexProgram[Route, Route]):
    start: VertexId
    combiner = min

    def initial(self, vertex: Any) -> Route:
        return Route(math.inf, [])

    def compute(self, vertex: Any, messages: Sequence[Route]) -> None:
        best = Route(0.0, []) if vertex.id == self.start else min(messages, default=vertex.value)
        if best.distance < vertex.value.distance:
            path = [*best.path, vertex.id]
            vertex.value = Route(best.distance, path)
            for edge in vertex.edges:
                edge.send(Route(best.distance + edge.weight, path))
        vertex.vote_to_halt()


@dataclass
class FilteredHops(shoal.VertexProgram[float, float]):
    start: VertexId
    relations: tuple[str, ...]
    combiner = min

    def initial(self, vertex: Any) -> float:
        return math.inf

    def compute(self, vertex: Any, messages: Sequence[float]) -> None:
        hops = 0.0 if vertex.id == self.start else min(messages, default=math.inf)
        if hops < vertex.value:
            vertex.value = hops
            for edge in vertex.edges:
                if edge.data.relation in self.relations:
                    edge.send(hops + 1)
        vertex.vote_to_halt()
