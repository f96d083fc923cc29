"""The cheapest edges that join some vertices, the terminals: the Steiner tree."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shoal.jit.packed.annotations import Array
from shoal.search.problem import SearchProblem
from shoal.solvers.instances import Terminals

FREE, REQUIRED, FORBIDDEN = 0, 1, 2


class Trees(NamedTuple):
    #: Of each vertex.
    states: Array[np.int8]
    #: The tree that `bound` found: whether each edge is in it, and each vertex's degree, or -1 for none.
    used: Array[bool]
    degrees: Array[np.int32]


class Steiner(SearchProblem[Trees]):
    """Wong's dual ascent gives the bound and a tree. Each branch requires a vertex or forbids it.

    Edges count as two arcs, and the tree leads away from one terminal. Any set of vertices that has another
    terminal must be entered, so the cheapest arc into it is paid for, and all arcs into it get that cheaper.
    """

    def __init__(self, instance: Terminals) -> None:
        count, edges = instance.network
        self.numbers = np.argsort(np.array(instance.costs, np.int64), kind="stable")
        self.ends = np.array(edges, np.int64).reshape(-1, 2)[self.numbers]
        self.costs = np.array(instance.costs, np.int64)[self.numbers]
        self.terminals, self.scale = np.array(instance.terminals or [0]), instance.scale
        # Arcs are in order of the vertex that they enter.
        order = np.argsort(self.ends.ravel(), kind="stable")
        self.starts = np.searchsorted(self.ends.ravel()[order], np.arange(count + 1))
        self.tails, self.arc_costs = self.ends.ravel()[order ^ 1], self.costs[order // 2]
        self.reverses = np.argsort(order)[order ^ 1]

    def root(self) -> Trees:
        states = np.zeros(len(self.starts) - 1, np.int8)
        states[self.terminals] = REQUIRED
        return Trees(states, np.zeros(len(self.costs), bool), np.full(len(states), -1, np.int32))

    def bound(self, node: Trees) -> float:
        reduced = self.arc_costs.copy()
        paid = self.ascend(node.states, reduced)
        if paid < math.inf:
            self.span(node, self.reached(node.states, reduced))
        return paid / self.scale

    def ascend(self, states: np.ndarray, reduced: np.ndarray) -> float:
        """Pay until free arcs lead to every required vertex. Sets with few arcs into them go first."""
        count, source, paid, visit = len(states), self.terminals[0], 0, 0
        waiting = [vertex for vertex in range(count) if states[vertex] == REQUIRED and vertex != source]
        sizes, visits, members = (
            np.zeros(count, np.int64),
            np.zeros(count, np.int64),
            np.empty(count, np.int64),
        )
        entering, is_active = np.empty(len(reduced), np.int64), states == REQUIRED
        while waiting:
            place = 0
            for other in range(len(waiting)):
                place = other if sizes[waiting[other]] < sizes[waiting[place]] else place
            terminal, visit = waiting[place], visit + 1
            members[0], visits[terminal] = terminal, visit
            done, found, arcs, is_served = 0, 1, 0, False
            while done < found and not is_served:
                for arc in range(self.starts[members[done]], self.starts[members[done] + 1]):
                    tail = self.tails[arc]
                    if visits[tail] == visit or states[tail] == FORBIDDEN:
                        continue
                    if reduced[arc]:
                        entering[arcs], arcs = arc, arcs + 1
                    else:
                        members[found], visits[tail], found = tail, visit, found + 1
                        is_served = is_served or is_active[tail]  # whatever reaches that one, reaches this
                done += 1
            if is_served:
                is_active[waiting.pop(place)] = False
                continue
            size = 0
            for arc in entering[:arcs]:
                if visits[self.tails[arc]] != visit:
                    entering[size], size = arc, size + 1
            if size == 0:
                return math.inf
            least = reduced[entering[0]]
            for arc in entering[:size]:
                least = min(least, reduced[arc])
            for arc in entering[:size]:
                reduced[arc] -= least
            paid, sizes[terminal] = paid + least, size
        return float(paid)

    def reached(self, states: np.ndarray, reduced: np.ndarray) -> np.ndarray:
        """Which vertices the free arcs lead to."""
        is_reached, waiting = np.zeros(len(states), np.bool_), [self.terminals[0]]
        is_reached[waiting[0]] = True
        while waiting:
            vertex = waiting.pop()
            for arc in range(self.starts[vertex], self.starts[vertex + 1]):
                other = self.tails[arc]
                if reduced[self.reverses[arc]] == 0 and states[other] != FORBIDDEN and not is_reached[other]:
                    is_reached[other] = True
                    waiting.append(other)
        return is_reached

    def span(self, node: Trees, is_wanted: np.ndarray) -> None:
        """Leave the least tree of these vertices in the node. Those that are free leaves are left out."""
        count, degrees, is_smaller = len(is_wanted), node.degrees, True
        while is_smaller:
            leaders, links = np.arange(count), np.zeros(count, np.int64)
            for vertex in range(count):
                degrees[vertex] = 0
            for edge in range(len(self.costs)):
                one, other = self.ends[edge, 0], self.ends[edge, 1]
                is_inside = is_wanted[one] and is_wanted[other]
                node.used[edge] = is_inside and _leader(leaders, one) != _leader(leaders, other)
                if node.used[edge]:
                    leaders[_leader(leaders, one)] = other
                    degrees[one], degrees[other] = degrees[one] + 1, degrees[other] + 1
                    links[one], links[other] = links[one] ^ other, links[other] ^ one
            is_smaller = False
            for start in range(count):
                leaf = start
                while degrees[leaf] == 1 and node.states[leaf] == FREE:
                    other, is_smaller = links[leaf], True
                    degrees[leaf], degrees[other], is_wanted[leaf] = 0, degrees[other] - 1, False
                    links[other] ^= leaf
                    leaf = other

    def objective(self, node: Trees) -> float | None:
        if node.degrees[0] < 0:
            return None
        total = 0
        for edge in range(len(self.costs)):
            total += self.costs[edge] * node.used[edge]
        return total / self.scale

    def branch(self, node: Trees) -> Iterator[Trees]:
        states, _, degrees = node
        chosen = -1
        for vertex in range(len(states)):
            if states[vertex] == FREE and (chosen < 0 or degrees[vertex] > degrees[chosen]):
                chosen = vertex
        if chosen >= 0:
            for state in (REQUIRED, FORBIDDEN):
                states[chosen] = state
                yield node

    def solution(self, node: Trees) -> list[list[int]]:
        """The edges, as pairs of vertices that are numbered from 1."""
        return sorted((self.ends[node.used] + 1).tolist())


def _leader(leaders: np.ndarray, vertex: int) -> int:
    while leaders[vertex] != vertex:
        leaders[vertex] = leaders[leaders[vertex]]
        vertex = leaders[vertex]
    return vertex
