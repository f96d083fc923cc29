"""An epidemic with a threshold of infection, as a GAS program, with a census in an aggregator."""

from dataclasses import dataclass
from enum import Enum

from literature.inputs import column, random_graph

import shoal


class Health(Enum):
    SUSCEPTIBLE = "S"
    INFECTED = "I"
    RECOVERED = "R"


@dataclass
class Epidemic(shoal.GASProgram[Health, float]):
    patients: frozenset[shoal.VertexId]
    resistance: dict[str, float]
    combiner = sum
    aggregators = {"struck": shoal.Aggregator(set[str], lambda a, b: a | b, initial=set(), persistent=True)}

    def initial(self, vertex):
        return Health.INFECTED if vertex.id in self.patients else Health.SUSCEPTIBLE

    def gather(self, vertex, edge, neighbor):
        if neighbor.value is Health.INFECTED:
            return edge.weight
        return None

    def apply(self, vertex, total):
        match vertex.value:
            case Health.SUSCEPTIBLE if total is not None and total >= self.resistance.get(
                vertex.data.group, 5
            ):
                vertex.aggregate("struck", {vertex.data.group})
                vertex.activate()
                return Health.INFECTED
            case Health.INFECTED:
                return Health.RECOVERED
            case other:
                return other

    def scatter(self, vertex, edge, neighbor):
        return vertex.value == Health.INFECTED


def check(compile):
    g = random_graph(60, 200)
    resistance = {"child": 2.0, "vaccinated": 99.0}
    for v in g:
        g.nodes[v]["group"] = ["child", "adult", "vaccinated"][v % 3]
    result = shoal.Graph(g).run(Epidemic(frozenset({0, 1}), resistance), compile=compile)
    ever, ill = set(), {0, 1}
    while ill:
        ever |= ill
        exposure = {v: sum(g[u][v]["weight"] for u in ill if v in g[u]) for v in set(g) - ever}
        ill = {v for v in exposure if exposure[v] >= (2, 5, 99)[v % 3]}
    assert {v for v, health in column(result).items() if health in ("R", "RECOVERED")} == ever
    assert set(result.aggregates["struck"]) == {"child", "adult"}
