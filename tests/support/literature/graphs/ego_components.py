"""Structural diversity: the sizes of the components among a vertex's neighbours, by a local search."""

from collections import deque

import networkx as nx
from literature.inputs import column, random_graph

import shoal


def component_sizes(adjacent):
    seen = set()
    for root in adjacent:
        if root in seen:
            continue
        seen.add(root)
        queue, size = deque([root]), 0
        while queue:
            size += 1
            for other in adjacent[queue.popleft()]:
                if other not in seen:
                    seen.add(other)
                    queue.append(other)
        yield size


class Diversity(shoal.VertexProgram[list, tuple[shoal.VertexId, list[shoal.VertexId]]]):
    def initial(self, vertex):
        return []

    def compute(self, vertex, messages):
        friends = [edge.other for edge in vertex.edges]
        if vertex.superstep == 0:
            vertex.send_to_neighbors((vertex.id, friends))
        else:
            adjacent = {friend: set(theirs).intersection(friends) for friend, theirs in messages}
            vertex.value = sorted(component_sizes(adjacent), reverse=True)
        vertex.vote_to_halt()


def check(compile):
    g = random_graph(30, 90, directed=False)
    for v, sizes in column(shoal.Graph(g).run(Diversity(), compile=compile)).items():
        assert sizes[::-1] == sorted(map(len, nx.connected_components(g.subgraph(g[v]))))
