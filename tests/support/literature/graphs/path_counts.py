"""The forward pass of Brandes's betweenness from several sources: distances and numbers of shortest paths."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import networkx as nx
from literature.inputs import as_dict, column, random_graph

import shoal


class Reached(NamedTuple):
    hops: int
    paths: int


@dataclass
class PathCounts(shoal.VertexProgram[dict[shoal.VertexId, Reached], list[tuple[shoal.VertexId, int]]]):
    sources: set[shoal.VertexId]

    def initial(self, vertex):
        return {}

    def compute(self, vertex, messages):
        fresh = defaultdict(int)
        if vertex.superstep == 0 and vertex.id in self.sources:
            fresh[vertex.id] = 1
        for message in messages:
            for source, paths in message:
                if source not in vertex.value:
                    fresh[source] += paths
        if fresh:
            found = {source: Reached(vertex.superstep, paths) for source, paths in fresh.items()}
            vertex.value = {**vertex.value, **found}
            vertex.send_to_neighbors(list(fresh.items()))
        vertex.vote_to_halt()


def check(compile):
    g = random_graph(40, 130)
    sources = {0, 5, 9}
    for v, found in column(shoal.Graph(g).run(PathCounts(sources), compile=compile)).items():
        paths = {s: list(nx.all_shortest_paths(g, s, v)) for s in sources if nx.has_path(g, s, v)}
        assert as_dict(found) == {s: {"hops": len(p[0]) - 1, "paths": len(p)} for s, p in paths.items()}
