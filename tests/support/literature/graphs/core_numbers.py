"""The k-core decomposition of Montresor and others: each vertex remembers its neighbours' estimates."""

from dataclasses import dataclass, field

import networkx as nx
from literature.inputs import column, random_graph

import shoal


@dataclass
class Estimate:
    core: int
    neighbours: dict[shoal.VertexId, int] = field(default_factory=dict)


def h_index(numbers):
    ranked = sorted(numbers, reverse=True)
    return sum(1 for place, number in enumerate(ranked, start=1) if number >= place)


class Cores(shoal.VertexProgram[Estimate, tuple[shoal.VertexId, int]]):
    def initial(self, vertex):
        return Estimate(vertex.out_degree)

    def compute(self, vertex, messages):
        if vertex.superstep == 0:
            vertex.send_to_neighbors((vertex.id, vertex.value.core))
        else:
            vertex.value.neighbours.update(messages)
            core = h_index(vertex.value.neighbours.values())
            if core < vertex.value.core:
                vertex.value.core = core
                vertex.send_to_neighbors((vertex.id, core))
        vertex.vote_to_halt()


def check(compile):
    g = random_graph(60, 150, directed=False)
    assert column(shoal.Graph(g).run(Cores(), compile=compile), "core") == nx.core_number(g)
