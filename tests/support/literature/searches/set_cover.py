"""Weighted set cover: branch on the skill that the fewest candidates have."""

import itertools
import random
from dataclasses import dataclass
from typing import NamedTuple

import shoal


class Team(NamedTuple):
    missing: frozenset[str]
    members: tuple[str, ...] = ()
    cost: int = 0


@dataclass
class SetCover(shoal.SearchProblem[Team]):
    skills: dict[str, set[str]]
    fees: dict[str, int]

    def root(self):
        return Team(frozenset().union(*self.skills.values()))

    def who_has(self, skill):
        return [name for name, has in self.skills.items() if skill in has]

    def bound(self, node):
        cheapest = [min(self.fees[name] for name in self.who_has(skill)) for skill in node.missing]
        return node.cost + max(cheapest, default=0)

    def objective(self, node):
        return None if node.missing else node.cost

    def branch(self, node):
        if not node.missing:
            return
        rarest = min(node.missing, key=lambda skill: (len(self.who_has(skill)), skill))
        for name in sorted(self.who_has(rarest), key=self.fees.get):
            yield Team(node.missing - self.skills[name], node.members + (name,), node.cost + self.fees[name])


def check(compile):
    rng = random.Random(1)
    skills = {f"person {n}": {f"skill {s}" for s in rng.sample(range(12), 4)} for n in range(11)}
    fees = {name: rng.randint(3, 20) for name in skills}
    needed = set().union(*skills.values())
    teams = (team for size in range(12) for team in itertools.combinations(skills, size))
    covers = [set(team) for team in teams if needed == {skill for name in team for skill in skills[name]}]
    result = shoal.solve(SetCover(skills, fees), compile=compile)
    assert result.objective == min(sum(fees[name] for name in team) for team in covers)
    assert set(result.best.members) in covers
