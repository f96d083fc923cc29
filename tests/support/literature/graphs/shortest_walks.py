"""The lengths of the k shortest walks from one vertex to each other."""

import bisect
import heapq
from dataclasses import dataclass

from literature.inputs import column, random_graph

import shoal


@dataclass
class ShortestWalks(shoal.VertexProgram[list[float], float]):
    start: shoal.VertexId
    k: int

    def initial(self, vertex):
        return []

    def compute(self, vertex, messages):
        offers = [0.0] if vertex.superstep == 0 and vertex.id == self.start else sorted(messages)
        best = vertex.value
        for length in offers:
            if len(best) == self.k and length >= best[-1]:
                break
            bisect.insort(best, length)
            del best[self.k :]
            for edge in vertex.edges:
                edge.send(length + edge.weight)
        vertex.value = best
        vertex.vote_to_halt()


def check(compile):
    g = random_graph(40, 120)
    want = {v: [] for v in g}
    queue = [(0.0, 0)]
    while queue:
        length, v = heapq.heappop(queue)
        if len(want[v]) < 4:
            want[v].append(length)
            for _, u, weight in g.edges(v, data="weight"):
                heapq.heappush(queue, (length + weight, u))
    assert column(shoal.Graph(g).run(ShortestWalks(0, 4), compile=compile)) == want
