"""The permutation flow shop, with Ignall and Schrage's bound for each machine."""

import itertools
from dataclasses import dataclass

from literature.inputs import random_matrix

import shoal


@dataclass
class Schedule:
    order: list[int]
    free_at: list[int]


@dataclass
class FlowShop(shoal.SearchProblem[Schedule]):
    times: list[list[int]]

    def root(self):
        return Schedule([], [0] * len(self.times[0]))

    def waiting(self, node):
        return [job for job in range(len(self.times)) if job not in node.order]

    def bound(self, node):
        rows = [self.times[job] for job in self.waiting(node)]
        return max(
            free
            + sum(row[machine] for row in rows)
            + min((sum(row[machine + 1 :]) for row in rows), default=0)
            for machine, free in enumerate(node.free_at)
        )

    def objective(self, node):
        return node.free_at[-1] if len(node.order) == len(self.times) else None

    def branch(self, node):
        for job in self.waiting(node):
            free_at, done = [], 0
            for free, time in zip(node.free_at, self.times[job]):
                done = max(done, free) + time
                free_at.append(done)
            yield Schedule([*node.order, job], free_at)


def makespan(rows):
    ends = [0, 0, 0]
    for a, b, c in rows:
        ends[0] += a
        ends[1] = max(ends[:2]) + b
        ends[2] = max(ends[1:]) + c
    return ends[2]


def check(compile):
    times = random_matrix(7, 3)
    result = shoal.solve(FlowShop(times), compile=compile)
    assert result.objective == min(map(makespan, itertools.permutations(times)))
    assert result.objective == makespan(times[job] for job in result.best.order)
