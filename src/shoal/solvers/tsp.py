"""The shortest round trip through all cities: the symmetric travelling salesman."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shoal.jit.packed.annotations import Array
from shoal.search.problem import SearchProblem

FREE, REQUIRED, FORBIDDEN = 0, 1, 2


class Tours(NamedTuple):
    depth: int
    #: Of the road between each two cities.
    states: Array[np.int8]
    penalties: Array[float]
    #: The roads of the best 1-tree, as pairs of cities.
    tree: Array[int]


class TSP(SearchProblem[Tours]):
    """Held and Karp's bound, with Volgenant and Jonker's branching.

    A 1-tree spans all cities but the first, and joins that one by two roads. Every tour is one. A penalty on
    a city adds the same to every tour, so penalties are moved until the least 1-tree is nearly a tour.
    """

    def __init__(self, distances: np.ndarray) -> None:
        self.distances = distances
        self.first_tour = _short_tour(distances)
        self.first_length = int(distances[self.first_tour, np.roll(self.first_tour, 1)].sum())

    def root(self) -> Tours:
        count = len(self.distances)
        return Tours(0, np.zeros((count, count), np.int8), np.zeros(count), np.zeros((count, 2), np.int64))

    def incumbent(self) -> Tours:
        node, cities, others = self.root(), self.first_tour, np.roll(self.first_tour, 1)
        node.states[cities, others] = node.states[others, cities] = REQUIRED
        return node

    def bound(self, node: Tours) -> float:
        """It leaves the best penalties in the node, with their tree."""
        count, penalties, tree = len(self.distances), node.penalties.copy(), node.tree.copy()
        best, stalled = -math.inf, 0
        pace, patience, rounds = (2.0, 20, 1000) if node.depth == 0 else (1.0, 3, 20 + count // 4)
        for _ in range(rounds):
            value = self.least_tree(node.states, penalties, tree)
            if value == math.inf:
                return value
            degrees, excess = _degrees(tree), 0
            for degree in degrees:
                excess += (degree - 2) * (degree - 2)
            stalled += 1
            if value > best or excess == 0:
                best, stalled = value, 0
                for city in range(count):
                    node.penalties[city] = penalties[city]
                    node.tree[city, 0], node.tree[city, 1] = tree[city, 0], tree[city, 1]
            if stalled == patience:
                pace, stalled = pace / 2, 0
            if excess == 0 or best >= self.first_length or pace < 1e-3:
                break
            for city in range(count):
                penalties[city] += pace * (self.first_length - value) / excess * (degrees[city] - 2)
        return float(math.ceil(best - 1e-12 * count * self.first_length))

    def least_tree(self, states: np.ndarray, penalties: np.ndarray, tree: np.ndarray) -> float:
        """Fill `tree` by Prim's method. Returns its penalised length, less what penalties add to a tour."""
        count = len(penalties)
        outside, keys, nearest = np.arange(count), np.full(count, math.inf), np.zeros(count, np.int64)
        city = 1
        for left in range(count, 2, -1):
            chosen = 2
            for place in range(2, left):
                key = self.key(states, penalties, city, outside[place])
                if key < keys[place]:
                    keys[place], nearest[place] = key, city
                if keys[place] < keys[chosen]:
                    chosen = place
            if keys[chosen] == math.inf:
                return math.inf
            city, last = outside[chosen], left - 1
            tree[last, 0], tree[last, 1] = city, nearest[chosen]
            outside[chosen], keys[chosen], nearest[chosen] = outside[last], keys[last], nearest[last]
        first = second = math.inf
        for city in range(1, count):
            key = self.key(states, penalties, 0, city)
            if key < first:
                first, second, tree[0, 1], tree[1, 1] = key, first, city, tree[0, 1]
            elif key < second:
                second, tree[1, 1] = key, city
        tree[0, 0] = tree[1, 0] = 0
        length, added = 0, 0.0
        for city, degree in enumerate(_degrees(tree)):
            length += self.distances[tree[city, 0], tree[city, 1]]
            added += penalties[city] * (degree - 2)
        return math.inf if second == math.inf else length + added

    def key(self, states: np.ndarray, penalties: np.ndarray, one: int, other: int) -> float:
        if states[one, other] == FREE:
            return self.distances[one, other] + penalties[one] + penalties[other]
        return -math.inf if states[one, other] == REQUIRED else math.inf

    def objective(self, node: Tours) -> int | None:
        length = 0
        for city, degree in enumerate(_degrees(node.tree)):
            if degree != 2:
                return None
            length += self.distances[node.tree[city, 0], node.tree[city, 1]]
        return length

    def branch(self, node: Tours) -> Iterator[Tours]:
        """At a city with too many roads: forbid one, or require it and decide on the next likewise."""
        depth, states, penalties, tree = node
        degrees, city = _degrees(tree), 0
        for other in range(len(degrees)):
            city = other if degrees[other] > degrees[city] else city
        if degrees[city] == 2:
            return
        while True:
            end = -1
            for road in range(len(tree)):
                other = tree[road, 0] + tree[road, 1] - city
                is_open = (tree[road, 0] == city or tree[road, 1] == city) and states[city, other] == FREE
                if is_open and (end < 0 or self.distances[city, other] > self.distances[city, end]):
                    end = other
            if end < 0:
                break
            states[city, end] = states[end, city] = FORBIDDEN
            yield Tours(depth + 1, states, penalties, tree)
            states[city, end] = states[end, city] = REQUIRED
            _close_if_full(states, city)
            _close_if_full(states, end)
        yield Tours(depth + 1, states, penalties, tree)

    def solution(self, node: Tours) -> list[int]:
        """The cities in order, numbered from 1."""
        ends: list[set[int]] = [set() for _ in node.tree]
        for one, other in node.tree.tolist():
            ends[one].add(other)
            ends[other].add(one)
        tour = [0, min(ends[0])]
        while len(tour) < len(ends):
            tour += ends[tour[-1]] - {tour[-2]}
        return [city + 1 for city in tour]


def _degrees(tree: np.ndarray) -> np.ndarray:
    degrees = np.zeros(len(tree), np.int64)
    for road in range(len(tree)):
        degrees[tree[road, 0]] += 1
        degrees[tree[road, 1]] += 1
    return degrees


def _close_if_full(states: np.ndarray, city: int) -> None:
    required = 0
    for other in range(len(states)):
        required += states[city, other] == REQUIRED
    for other in range(len(states) if required == 2 else 0):
        if states[city, other] == FREE:
            states[city, other] = states[other, city] = FORBIDDEN


def _short_tour(distances: np.ndarray) -> np.ndarray:
    """The best of a few that go to the nearest city each time, and then lose their crossings."""
    count = len(distances)
    tours = [
        _uncrossed(distances, _nearest_first(distances, start))
        for start in range(min(count, 1000 // count + 1))
    ]
    return min(tours, key=lambda tour: distances[tour, np.roll(tour, 1)].sum())


def _nearest_first(distances: np.ndarray, start: int) -> np.ndarray:
    tour, barred = [start], np.zeros(len(distances))
    while len(tour) < len(distances):
        barred[tour[-1]] = np.inf
        tour.append(int((distances[tour[-1]] + barred).argmin()))
    return np.array(tour)


def _uncrossed(distances: np.ndarray, tour: np.ndarray) -> np.ndarray:
    """Reverse parts of it while that makes it shorter: 2-opt."""
    is_shorter = True
    while is_shorter:
        is_shorter = False
        for place in range(len(tour) - 2):
            one, other, ends, nexts = (
                tour[place],
                tour[place + 1],
                tour[place + 2 :],
                np.roll(tour, -1)[place + 2 :],
            )
            gains = (
                distances[one, other]
                + distances[ends, nexts]
                - distances[one, ends]
                - distances[other, nexts]
            )
            if gains.max() > 0:
                part = slice(place + 1, place + 3 + gains.argmax())
                tour[part], is_shorter = tour[part][::-1].copy(), True
    return tour
