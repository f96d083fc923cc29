"""Shortest paths by two criteria: each vertex keeps the labels that no other label dominates."""

import itertools
from dataclasses import dataclass

import networkx as nx
from literature.inputs import column, random_graph

import shoal


@dataclass(frozen=True, order=True)
class Label:
    minutes: float
    fare: int

    def dominates(self, other):
        return self != other and self.minutes <= other.minutes and self.fare <= other.fare


@dataclass
class ParetoRoutes(shoal.VertexProgram[list[Label], Label]):
    start: shoal.VertexId

    def initial(self, vertex):
        return []

    def compute(self, vertex, messages):
        labels = set(itertools.chain(vertex.value, messages))
        if vertex.id == self.start:
            labels.add(Label(0.0, 0))
        front = sorted(a for a in labels if not any(b.dominates(a) for b in labels))
        for label in front:
            if label not in vertex.value:
                for edge in vertex.edges:
                    edge.send(Label(label.minutes + edge.weight, label.fare + edge.data.fare))
        vertex.value = front
        vertex.vote_to_halt()


def check(compile):
    g = random_graph(12, 34)
    for u, v, data in g.edges(data=True):
        data["fare"] = 10 - int(data["weight"]) + (u + v) % 3
    for v, front in column(shoal.Graph(g).run(ParetoRoutes(0), compile=compile)).items():
        paths = [[0]] if v == 0 else nx.all_simple_paths(g, 0, v)
        want = []
        for minutes, fare in sorted(
            (nx.path_weight(g, p, "weight"), nx.path_weight(g, p, "fare")) for p in paths
        ):
            if not want or fare < want[-1]["fare"]:
                want.append({"minutes": minutes, "fare": fare})
        assert front == want
