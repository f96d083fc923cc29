"""Exact graph colouring by Brélaz's DSATUR."""

import itertools
from dataclasses import dataclass

from literature.inputs import random_graph

import shoal


@dataclass
class Dsatur(shoal.SearchProblem[list[int | None]]):
    adjacent: dict[int, set[int]]

    def root(self):
        return [None] * len(self.adjacent)

    def bound(self, node):
        return len({colour for colour in node if colour is not None})

    def objective(self, node):
        return None if None in node else self.bound(node)

    def branch(self, node):
        def taken(v):
            return {node[u] for u in self.adjacent[v] if node[u] is not None}

        blank = [v for v, colour in enumerate(node) if colour is None]
        if blank:
            v = max(blank, key=lambda v: (len(taken(v)), len(self.adjacent[v])))
            for colour in range(self.bound(node) + 1):
                if colour not in taken(v):
                    child = node.copy()
                    child[v] = colour
                    yield child


def check(compile):
    g = random_graph(8, 17, directed=False)

    def is_proper(colours):
        return all(colours[u] != colours[v] for u, v in g.edges)

    want = next(k for k in range(1, 9) if any(map(is_proper, itertools.product(range(k), repeat=8))))
    result = shoal.solve(Dsatur({v: set(g[v]) for v in g}), compile=compile)
    assert result.objective == want == len(set(result.best))
    assert is_proper(result.best)
