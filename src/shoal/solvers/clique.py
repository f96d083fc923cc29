"""The most vertices that are all joined to each other: maximum clique."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shoal.jit.packed.annotations import Array
from shoal.search.problem import SearchProblem
from shoal.solvers.instances import Network

#: Vertices to an int of a set, which leaves its sign alone.
BITS = 63
#: Powers of two differ modulo 67, so this gives the place of a bit.
PLACES = np.zeros(67, np.int64)
PLACES[[2**place % 67 for place in range(BITS)]] = range(BITS)


class Members(NamedTuple):
    size: int
    #: The size that it could reach.
    most: int
    chosen: Array[int]
    #: The vertices that are joined to all the chosen.
    candidates: Array[int]


class Clique(SearchProblem[Members]):
    """A clique has at most one vertex of each colour, so a greedy colouring of the candidates bounds it."""

    sense = "max"

    def __init__(self, network: Network) -> None:
        count = network.vertex_count
        is_joined = np.zeros((count, count), bool)
        ones, others = np.array(network.edges, np.int64).reshape(-1, 2).T
        is_joined[ones, others] = is_joined[others, ones] = ones != others
        self.numbers = _densest_first(is_joined)
        self.neighbors = _sets(is_joined[self.numbers][:, self.numbers])

    def root(self) -> Members:
        everyone = _sets(np.ones((1, len(self.numbers)), bool))[0]
        return Members(0, len(self.numbers), np.zeros_like(everyone), everyone)

    def bound(self, node: Members) -> int:
        return node.most

    def objective(self, node: Members) -> int:
        return node.size

    def branch(self, node: Members) -> Iterator[Members]:
        size, _, chosen, candidates = node
        vertices, colours, count = self.coloured(candidates)
        common = np.empty_like(candidates)
        for place in range(count - 1, -1, -1):
            vertex = vertices[place]
            candidates[vertex // BITS] ^= 1 << vertex % BITS
            for word in range(len(common)):
                common[word] = candidates[word] & self.neighbors[vertex, word]
            chosen[vertex // BITS] ^= 1 << vertex % BITS
            yield Members(size + 1, size + colours[place], chosen, common)
            chosen[vertex // BITS] ^= 1 << vertex % BITS

    def coloured(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        """The candidates in order of colour, their colours from 1, and their number."""
        words = len(candidates)
        vertices, colours = np.empty(words * BITS, np.int64), np.empty(words * BITS, np.int64)
        left, allowed = candidates.copy(), np.empty_like(candidates)
        count, colour, before = 0, 0, -1
        while count > before:
            colour, before = colour + 1, count
            for word in range(words):
                allowed[word] = left[word]
            for word in range(words):
                while allowed[word]:
                    bit = allowed[word] & -allowed[word]
                    vertex = word * BITS + PLACES[bit % 67]
                    vertices[count], colours[count], count = vertex, colour, count + 1
                    left[word] ^= bit
                    allowed[word] ^= bit
                    for later in range(word, words):
                        allowed[later] &= ~self.neighbors[vertex, later]
        return vertices, colours, count

    def solution(self, node: Members) -> list[int]:
        """The vertices, numbered from 1."""
        places = np.flatnonzero(node.chosen[:, None] >> np.arange(BITS) & 1)
        return sorted((self.numbers[places] + 1).tolist())


def _densest_first(is_joined: np.ndarray) -> np.ndarray:
    """Each vertex has the fewest neighbours among those up to it, which makes for few colours."""
    degrees, order = is_joined.sum(axis=1, dtype=float), np.zeros(len(is_joined), np.int64)
    for place in reversed(range(len(order))):
        order[place] = vertex = degrees.argmin()
        degrees -= is_joined[vertex]
        degrees[vertex] = np.inf
    return order


def _sets(flags: np.ndarray) -> np.ndarray:
    """Each row as bits."""
    sets = np.zeros((len(flags), flags.shape[1] // BITS + 1), np.int64)
    for vertex, column in enumerate(flags.T):
        sets[:, vertex // BITS] |= column.astype(np.int64) << vertex % BITS
    return sets
