"""A regular path query: an automaton runs over the labels of the edges."""

from dataclasses import dataclass

import networkx as nx
from literature.inputs import column, random_graph

import shoal

MOVES = {
    ("start", "knows"): "friend",
    ("friend", "knows"): "friend",
    ("friend", "works_at"): "employer",
    ("employer", "owns"): "employer",
}


@dataclass
class PathQuery(shoal.VertexProgram[set[str], str]):
    start: shoal.VertexId
    moves: dict[tuple[str, str], str]

    def initial(self, vertex):
        return set()

    def compute(self, vertex, messages):
        states = set(messages) - vertex.value
        if vertex.superstep == 0 and vertex.id == self.start:
            states.add("start")
        vertex.value |= states
        for state in states:
            for edge in vertex.edges:
                following = self.moves.get((state, edge.data.label))
                if following is not None:
                    edge.send(following)
        vertex.vote_to_halt()


def check(compile):
    g = random_graph(40, 170)
    product = nx.DiGraph()
    for u, v, data in g.edges(data=True):
        data["label"] = ["knows", "works_at", "owns"][0 if u == 0 else int(data["weight"]) % 3]
        product.add_edges_from(((u, a), (v, b)) for (a, label), b in MOVES.items() if label == data["label"])
    found = column(shoal.Graph(g).run(PathQuery(0, MOVES), compile=compile))
    want = nx.descendants(product, (0, "start")) | {(0, "start")}
    assert {(v, state) for v, states in found.items() for state in states} == want
