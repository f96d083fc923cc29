"""Many breadth-first searches at once, a bit for each, with an aggregator of those that are still going."""

import operator
from dataclasses import dataclass, field

import networkx as nx
from literature.inputs import random_graph

import shoal


@dataclass
class ManySearches(shoal.VertexProgram[int, int]):
    sources: list[shoal.VertexId]
    history: list[int] = field(default_factory=list)
    aggregators = {"going": shoal.Aggregator(int, operator.or_, initial=0)}

    def combiner(self, first, second):
        return first | second

    def initial(self, vertex):
        return 0

    def compute(self, vertex, messages):
        bits = sum(messages)
        if vertex.superstep == 0 and vertex.id in self.sources:
            bits = 1 << self.sources.index(vertex.id)
        if fresh := bits & ~vertex.value:
            vertex.value |= fresh
            vertex.aggregate("going", fresh)
            vertex.send_to_neighbors(fresh)
        vertex.vote_to_halt()

    def master(self, control):
        self.history.append(control.aggregated("going"))


def check(compile):
    g = random_graph(60, 110)
    program = ManySearches([3, 14, 15, 9, 26])
    shoal.Graph(g).run(program, compile=compile)
    for bit, source in enumerate(program.sources):
        levels = sum(going >> bit & 1 for going in program.history)
        assert levels == len(list(nx.bfs_layers(g, source)))
