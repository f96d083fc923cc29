"""Maximum satisfiability: assign a variable of the shortest clause, and count the clauses that fail."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, field, replace

import shoal


@dataclass
class Partial:
    clauses: list[list[int]]
    assigned: dict[int, bool] = field(default_factory=dict)
    failed: int = 0


@dataclass
class MaxSat(shoal.SearchProblem[Partial]):
    clauses: list[list[int]]

    def root(self):
        return Partial(self.clauses)

    def bound(self, node):
        units = Counter(clause[0] for clause in node.clauses if len(clause) == 1)
        return node.failed + sum(
            min(count, units[-literal]) for literal, count in units.items() if literal > 0
        )

    def objective(self, node):
        if not node.clauses:
            return node.failed

    def branch(self, node):
        if node.clauses:
            first = min(node.clauses, key=len)[0]
            for literal in (first, -first):
                rest = [
                    [x for x in clause if x != -literal] for clause in node.clauses if literal not in clause
                ]
                yield replace(
                    node,
                    clauses=[clause for clause in rest if clause],
                    assigned=node.assigned | {abs(literal): literal > 0},
                    failed=node.failed + rest.count([]),
                )


def check(compile):
    rng = random.Random(1)
    clauses = [[x * rng.choice((1, -1)) for x in rng.sample(range(1, 9), 2)] for _ in range(45)]

    def failures(truth):
        return sum(all(truth.get(abs(x)) != (x > 0) for x in clause) for clause in clauses)

    result = shoal.solve(MaxSat(clauses), compile=compile)
    everything = itertools.product((False, True), repeat=8)
    assert result.objective == min(failures(dict(enumerate(bits, 1))) for bits in everything)
    assert result.objective == failures(result.best.assigned)
