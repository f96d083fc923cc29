"""COPRA's overlapping communities: a vertex belongs to each of several labels to some degree."""

from collections import defaultdict
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
import pytest
from literature.inputs import as_dict, column, random_graph

import shoal


@dataclass
class Rounds(shoal.VertexProgram[dict[int, float], dict[int, float]]):
    rounds: int

    def compute(self, vertex, messages):
        if vertex.superstep < self.rounds:
            vertex.send_to_neighbors(vertex.value)
        else:
            vertex.vote_to_halt()


@dataclass
class Copra(Rounds):
    threshold: float = 0.2137

    def initial(self, vertex):
        return {vertex.index: 1.0}

    def compute(self, vertex, messages):
        if len(messages) > 0:
            belonging = defaultdict(float)
            for labels in messages:
                for label, share in labels.items():
                    belonging[label] += share / len(messages)
            kept = dict(filter(lambda item: item[1] >= self.threshold, belonging.items()))
            if not kept:
                label, _ = max(((k, round(b, 9)) for k, b in sorted(belonging.items())), key=itemgetter(1))
                kept = {label: 1.0}
            total = sum(kept.values())
            vertex.value = {label: share / total for label, share in kept.items()}
        super().compute(vertex, messages)


def check(compile):
    g = random_graph(30, 70, directed=False)
    want = np.eye(30)
    for _ in range(3):
        means = np.array([want[list(g[v]) or [v]].mean(axis=0) for v in g])
        kept = means * (means >= 0.2137)
        kept += np.eye(30)[means.round(9).argmax(axis=1)] * ~kept.any(axis=1, keepdims=True)
        want = kept / kept.sum(axis=1, keepdims=True)
    for v, labels in column(shoal.Graph(g).run(Copra(3), compile=compile)).items():
        assert as_dict(labels) == pytest.approx({k: want[v, k] for k in np.flatnonzero(want[v]).tolist()})
