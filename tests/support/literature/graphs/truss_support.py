"""The k-truss: edges in too few triangles are removed until none is left."""

from dataclasses import dataclass

import networkx as nx
from literature.inputs import random_graph

import shoal


@dataclass
class Truss(shoal.VertexProgram[int, tuple[shoal.VertexId, frozenset[shoal.VertexId]]]):
    k: int
    aggregators = {"removed": shoal.Sum(int)}

    def initial(self, vertex):
        return 0

    def compute(self, vertex, messages):
        mine = frozenset(edge.other for edge in vertex.edges)
        vertex.value = len(mine)
        if vertex.superstep % 2 == 0:
            vertex.send_to_neighbors((vertex.id, mine))
            return
        theirs = dict(messages)
        for edge in vertex.edges:
            if len(mine & theirs[edge.other]) < self.k - 2:
                edge.remove()
                vertex.aggregate("removed", 1)

    def master(self, control):
        if control.superstep > 0 and control.superstep % 2 == 0 and control.aggregated("removed") == 0:
            control.halt()


def check(compile):
    g = random_graph(30, 130, directed=False)
    left = shoal.Graph(g).run(Truss(4), compile=compile).graph.edges.to_arrow().to_pylist()
    assert {frozenset((e["source"], e["target"])) for e in left} == set(
        map(frozenset, nx.k_truss(g, 4).edges)
    )
