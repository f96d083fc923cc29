"""Maximal bipartite matching by a handshake of four phases, as in the Pregel paper."""

import enum
from typing import NamedTuple

import networkx as nx
from literature.inputs import column

import shoal


class Kind(enum.Enum):
    REQUEST = enum.auto()
    GRANT = enum.auto()
    DENY = enum.auto()
    ACCEPT = enum.auto()


class Note(NamedTuple):
    kind: Kind
    sender: shoal.VertexId


class Matching(shoal.VertexProgram[shoal.VertexId | None, Note]):
    def initial(self, vertex):
        return None

    def compute(self, vertex, messages):
        if vertex.value is not None:
            vertex.vote_to_halt()
            return
        match vertex.superstep % 4, vertex.data.side:
            case 0, "left":
                vertex.send_to_neighbors(Note(Kind.REQUEST, vertex.id))
            case 1, "right" if messages:
                chosen, *others = [note.sender for note in messages]
                vertex.send(chosen, Note(Kind.GRANT, vertex.id))
                for other in others:
                    vertex.send(other, Note(Kind.DENY, vertex.id))
            case 2, "left" if messages:
                grant = next((note for note in messages if note.kind is Kind.GRANT), None)
                if grant is not None:
                    vertex.value = grant.sender
                    vertex.send(grant.sender, Note(Kind.ACCEPT, vertex.id))
                return
            case 3, "left":
                return
            case 3, "right" if messages:
                vertex.value = messages[0].sender
        vertex.vote_to_halt()


def check(compile):
    g = nx.bipartite.random_graph(20, 25, 0.12, seed=1)
    vertices = {"id": list(g), "side": ["left" if v < 20 else "right" for v in g]}
    graph = shoal.Graph(list(g.edges), vertices=vertices, directed=False)
    mate = column(graph.run(Matching(), compile=compile))
    assert all(mate[other] == v for v, other in mate.items() if other is not None)
    assert nx.is_maximal_matching(g, {(v, mate[v]) for v in range(20) if mate[v] is not None})
