"""Dominators of a flow graph, as a data-flow analysis by gather, apply and scatter."""

from dataclasses import dataclass

import networkx as nx
from literature.inputs import column, random_graph

import shoal


@dataclass
class Dominators(shoal.GASProgram[set[shoal.VertexId] | None, set[shoal.VertexId]]):
    """None stands for every vertex."""

    entry: shoal.VertexId

    def initial(self, vertex):
        return None

    def gather(self, vertex, edge, neighbor):
        return neighbor.value

    def combiner(self, first, second):
        return first & second

    def apply(self, vertex, total):
        if vertex.id == self.entry:
            return {vertex.id}
        return None if total is None else total | {vertex.id}

    def scatter(self, vertex, edge, neighbor):
        return vertex.value != vertex.previous


def check(compile):
    g = random_graph(40, 75)
    parent = {**nx.immediate_dominators(g, 0), 0: 0}

    def chain(v):
        return {v} | (chain(parent[v]) if v else set())

    found = column(shoal.Graph(g).run(Dominators(0), compile=compile))
    assert {v: set(s) for v, s in found.items() if s is not None} == {v: chain(v) for v in parent}
