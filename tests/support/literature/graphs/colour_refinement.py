"""Weisfeiler and Leman's colour refinement, with the colours written out as text."""

from dataclasses import dataclass
from itertools import groupby

import networkx as nx
from literature.inputs import column, random_graph

import shoal


@dataclass
class Refinement(shoal.VertexProgram[str, str]):
    rounds: int

    def initial(self, vertex):
        return vertex.data.element.strip().upper()

    def compute(self, vertex, messages):
        if vertex.superstep > 0:
            parts = [f"{len(list(run))}*{colour}" for colour, run in groupby(sorted(messages))]
            vertex.value = f"{vertex.value}({','.join(parts)})"
        if vertex.superstep < self.rounds:
            vertex.send_to_neighbors(vertex.value)
        else:
            vertex.vote_to_halt()


def classes(colours):
    return {frozenset(members) for members in nx.utils.groups(colours).values()}


def check(compile):
    g = random_graph(80, 60, directed=False)
    for v in g:
        g.nodes[v].update(element=["c", " C", "o "][v % 3], clean="CCO"[v % 3])
    hashes = nx.weisfeiler_lehman_subgraph_hashes(g, node_attr="clean", iterations=2)
    found = column(shoal.Graph(g).run(Refinement(2), compile=compile))
    assert classes(found) == classes({v: tuple(steps) for v, steps in hashes.items()})
