"""Friends of friends, ranked by the Adamic-Adar index, as in Okapi."""

import math
from dataclasses import dataclass

import networkx as nx
from literature.inputs import column, random_graph

import shoal


@dataclass(frozen=True)
class Introduction:
    friends: list[shoal.VertexId]
    score: float


@dataclass
class Suggestions(shoal.VertexProgram[list[shoal.VertexId], Introduction]):
    count: int = 3

    def initial(self, vertex):
        return []

    def compute(self, vertex, messages):
        friends = [edge.other for edge in vertex.edges]
        if vertex.superstep == 0 and len(friends) > 1:
            vertex.send_to_neighbors(Introduction(friends, 1 / math.log(len(friends))))
        known = {vertex.id, *friends}
        scores = {}
        for message in messages:
            for stranger in message.friends:
                if stranger not in known:
                    scores.setdefault(stranger, []).append(message.score)
        ranked = sorted(scores.items(), key=lambda item: (-round(sum(item[1]), 6), item[0]))
        vertex.value = [stranger for stranger, _ in ranked[: self.count]]
        vertex.vote_to_halt()


def check(compile):
    g = random_graph(40, 100, directed=False)
    for v, suggested in column(shoal.Graph(g).run(Suggestions(), compile=compile)).items():
        scored = nx.adamic_adar_index(g, [(v, u) for u in nx.non_neighbors(g, v)])
        assert suggested == [u for _, u in sorted((-round(s, 6), u) for _, u, s in scored if s)][:3]
