"""A user's annotated program. Each ignored error must be one, or mypy says so."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import shoal
from shoal.typing import BareEdge, Control, Edge, GASVertex, Neighbor, ReadOnlyEdge, Vertex, WritableEdge


class Route(NamedTuple):
    minutes: float
    via: shoal.VertexId


@dataclass
class Routes(shoal.VertexProgram[Route, Route, int]):
    start: shoal.VertexId
    combiner = min
    aggregators = {"improved": shoal.Sum(int)}

    def initial(self, vertex: Vertex[Route, Route]) -> Route:
        return Route(math.inf, shoal.NO_VERTEX)

    def initial_edge(self, edge: BareEdge) -> int:
        return 0

    def compute(self, vertex: Vertex[Route, Route], messages: Sequence[Route]) -> None:
        best = Route(0, shoal.NO_VERTEX) if vertex.id == self.start else min(messages, default=vertex.value)
        if best.minutes < vertex.value.minutes:
            vertex.value = best
            vertex.aggregate("improved", 1)
            for edge in vertex.edges:
                self.offer(edge, best.minutes)

    def offer(self, edge: Edge[Route], minutes: float) -> None:
        edge.send(Route(minutes + edge.weight, edge.source))

    def master(self, control: Control) -> None:
        if control.superstep and not control.aggregated("improved"):
            control.halt()


class Inflow(shoal.GASProgram[float, float]):
    combiner = sum

    def initial(self, vertex: Vertex[float, float]) -> float:
        return 1.0

    def gather(self, vertex: GASVertex[float], edge: ReadOnlyEdge, neighbor: Neighbor[float]) -> float:
        return neighbor.value * edge.weight

    def apply(self, vertex: GASVertex[float], total: float | None) -> float:
        return total or 0.0

    def scatter(self, vertex: GASVertex[float], edge: WritableEdge, neighbor: Neighbor[float]) -> bool:
        return False


def words(place: object, line: str) -> Iterator[tuple[str, int]]:
    return ((word, 1) for word in line.split())


def total(word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)


def job(path: str) -> tuple[shoal.Result, shoal.Table]:
    with shoal.Engine(memory="1GB"):
        graph: shoal.Graph = shoal.read_graph(path)
        return graph.run(Routes(start="Anchorhead")), graph.run(Inflow()).filter("value > 100")


def count(path: str) -> shoal.Table:
    return shoal.map_reduce(path, words, total, combiner=total)


def mistakes(graph: shoal.Graph, vertex: Vertex[float, int]) -> None:
    vertex.value = "high"  # type: ignore[assignment]
    vertex.send_to_neighbors(0.5)  # type: ignore[arg-type]
    vertex.vote_to_stop()  # type: ignore[attr-defined]
    print(vertex.id + 1)  # type: ignore[operator]
    graph.pagerank(damping="0.85")  # type: ignore[arg-type]
    shoal.read("edges.csv", skip_rows="1")  # type: ignore[arg-type]
    shoal.read_graph("edges.csv", sep=";")  # type: ignore[call-arg]
    shoal.read_grpah("edges.csv")  # type: ignore[attr-defined]
