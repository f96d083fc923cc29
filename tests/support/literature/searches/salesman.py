"""The travelling salesman, bounded by a spanning tree of the cities that are left."""

import heapq
import itertools
import math
import random
from dataclasses import dataclass

import pytest

import shoal


@dataclass
class Tour(shoal.SearchProblem[tuple[int, ...]]):
    cities: list[tuple[float, float]]

    def root(self):
        return (0,)

    def distance(self, a, b):
        return math.dist(self.cities[a], self.cities[b])

    def length(self, path):
        return sum(self.distance(a, b) for a, b in itertools.pairwise(path))

    def bound(self, node):
        outside = set(range(len(self.cities))).difference(node) | {0, node[-1]}
        total, heap = self.length(node), [(0.0, 0)]
        while outside:
            cost, city = heapq.heappop(heap)
            if city in outside:
                outside.remove(city)
                total += cost
                for other in outside:
                    heapq.heappush(heap, (self.distance(city, other), other))
        return total - 1e-9

    def objective(self, node):
        return self.length(node + node[:1]) if len(node) == len(self.cities) else None

    def branch(self, node):
        left = [city for city in range(len(self.cities)) if city not in node]
        yield from (node + (city,) for city in sorted(left, key=lambda city: self.distance(node[-1], city)))


def check(compile):
    rng = random.Random(1)
    cities = [(rng.random(), rng.random()) for _ in range(8)]
    tours = ([cities[0], *rest] for rest in itertools.permutations(cities[1:]))
    want = min(sum(map(math.dist, tour, tour[1:] + tour[:1])) for tour in tours)
    result = shoal.solve(Tour(cities), compile=compile)
    assert result.objective == pytest.approx(want)
    assert sorted(result.best) == list(range(8))
