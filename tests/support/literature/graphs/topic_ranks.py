"""Topic-sensitive PageRank, with a sparse vector of topics at each vertex."""

from collections import Counter
from dataclasses import dataclass

import networkx as nx
import pytest
from literature.inputs import as_dict, column, random_graph

import shoal


@dataclass
class TopicRanks(shoal.GASProgram[dict[str, float], dict[str, float]]):
    damping: float = 0.5

    def initial(self, vertex):
        return {}

    def gather(self, vertex, edge, neighbor):
        return {topic: rank / neighbor.out_degree for topic, rank in neighbor.value.items()}

    def combiner(self, first, second):
        total = Counter(first)
        total.update(second)
        return dict(total)

    def apply(self, vertex, total):
        ranks = dict.fromkeys(vertex.data.topics, 1 - self.damping)
        if total:
            for topic, rank in total.items():
                ranks[topic] = ranks.get(topic, 0) + self.damping * rank
        return ranks

    def scatter(self, vertex, edge, neighbor):
        return any(abs(rank - vertex.previous.get(topic, 0.0)) > 1e-9 for topic, rank in vertex.value.items())


def check(compile):
    g = random_graph(25, 60)
    nx.add_cycle(g, list(g))
    seeds = {"sport": [1, 2], "music": [2, 7, 8]}
    vertices = {"id": list(g), "topics": [[topic for topic in seeds if v in seeds[topic]] for v in g]}
    found = column(shoal.Graph(list(g.edges), vertices=vertices).run(TopicRanks(), compile=compile))
    for topic, pages in seeds.items():
        want = nx.pagerank(g, 0.5, dict.fromkeys(pages, 1), weight=None, tol=1e-12)
        assert {v: as_dict(found[v])[topic] / len(pages) for v in g} == pytest.approx(want, abs=1e-6)
