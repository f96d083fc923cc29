"""Gale and Shapley's stable matching, where each side ranks the other by a column of the edges."""

import random
from dataclasses import dataclass, field
from typing import Optional

from literature.inputs import column

import shoal


@dataclass
class Person:
    partner: Optional[shoal.VertexId] = None
    untried: list[shoal.VertexId] = field(default_factory=list)


class Marriage(shoal.VertexProgram[Person, shoal.VertexId]):
    def initial(self, vertex):
        ranked = sorted(vertex.edges, key=lambda edge: edge.data.proposer_score)
        return Person(untried=[edge.target for edge in ranked])

    def compute(self, vertex, messages):
        me = vertex.value
        if vertex.out_degree:
            me.partner = me.untried.pop() if me.untried else None
            if me.partner is not None:
                vertex.send(me.partner, vertex.id)
        elif messages:
            score = {edge.source: edge.data.receiver_score for edge in vertex.in_edges}
            suitors = list(messages) + ([] if me.partner is None else [me.partner])
            suitors.sort(key=score.get, reverse=True)
            me.partner = suitors[0]
            for rejected in suitors[1:]:
                vertex.send(rejected, vertex.id)
        vertex.vote_to_halt()


def check(compile):
    rng = random.Random(1)
    pairs = {(a, b): (rng.random(), rng.random()) for a in range(12) for b in rng.sample(range(12, 22), 5)}
    edges = [dict(source=a, target=b, proposer_score=x, receiver_score=y) for (a, b), (x, y) in pairs.items()]
    partner = column(shoal.Graph(edges).run(Marriage(), compile=compile), "partner")
    assert all(partner[other] == v for v, other in partner.items() if other is not None)
    for (a, b), (x, y) in pairs.items():
        assert x <= pairs.get((a, partner[a]), (0, 0))[0] or y <= pairs.get((partner[b], b), (0, 0))[1]
