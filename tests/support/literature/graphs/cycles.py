"""Rocha and Thatte's cycle detection: paths are passed on, and a cycle's smallest vertex reports it."""

from dataclasses import dataclass

import networkx as nx
from literature.inputs import column, random_graph

import shoal

Path = tuple[shoal.VertexId, ...]


@dataclass
class Cycles(shoal.VertexProgram[list[Path], Path]):
    longest: int

    def initial(self, vertex):
        return []

    def compute(self, vertex, messages):
        if vertex.superstep == 0:
            vertex.send_to_neighbors((vertex.id,))
        for path in messages:
            if path[0] == vertex.id:
                vertex.value.append(path)
            elif vertex.id > path[0] and vertex.id not in path and len(path) < self.longest:
                vertex.send_to_neighbors(path + (vertex.id,))
        vertex.vote_to_halt()


def check(compile):
    g = random_graph(25, 70)
    found = column(shoal.Graph(g).run(Cycles(5), compile=compile))
    want = [c[c.index(min(c)) :] + c[: c.index(min(c))] for c in nx.simple_cycles(g, length_bound=5)]
    assert sorted(cycle for cycles in found.values() for cycle in cycles) == sorted(want)
