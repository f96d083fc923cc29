"""What a join of edges asks for. Variables are numbers from zero, and each stands for a vertex."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np

from shoal.algorithms.patterns.rows import Way
from shoal.jit.signatures import Bools, Int64s
from shoal.runtime.memory.pieces import tabulate

Sign = Literal["<", "<=", ">", ">=", "=", "!="]
#: A comparison of two different variables, by vertex index.
Ordering = tuple[int, Sign, int]


class JoinTerm(NamedTuple):
    """An edge between two variables, which may be the same one."""

    source: int
    target: int
    #: By edge position, which edges may match. Terms with the same array share their rows.
    keep: Bools | None = None
    #: An edge then matches from both its ends, and a loop once. An undirected graph's edges always do.
    either_way: bool = False
    negated: bool = False

    @property
    def ends(self) -> frozenset[int]:
        return frozenset((self.source, self.target))

    def other_end(self, variable: int) -> int:
        return self.target if variable == self.source else self.source

    def way_from(self, variable: int, directed: bool) -> Way:
        """The rows that lead from one end to the other."""
        return "both" if self.either_way or not directed else "out" if variable == self.source else "in"


class JoinComparison(NamedTuple):
    """A condition on the edges of two terms, which go by number. The keys go by edge position."""

    left: int
    left_keys: Int64s
    operator: Sign
    right: int
    right_keys: Int64s


class Multijoin(NamedTuple):
    """A match binds each variable to a vertex, and each term that is not negated to an edge."""

    variable_count: int
    terms: tuple[JoinTerm, ...]
    #: By vertex index, which vertices a variable may stand for.
    vertex_filters: Mapping[int, Bools] = MappingProxyType({})
    #: No two of these variables stand for the same vertex.
    distinct: tuple[int, ...] = ()
    comparisons: tuple[JoinComparison, ...] = ()
    orderings: tuple[Ordering, ...] = ()


@dataclass(frozen=True)
class Subjoin:
    """A part of a join, which keeps the numbers of its variables and terms."""

    variables: tuple[int, ...]
    terms: dict[int, JoinTerm]
    #: By vertex index, how many times a match counts if a variable stands for that vertex.
    weights: dict[int, np.ndarray]
    #: Pairs of variables that must differ.
    unequal: frozenset[frozenset[int]]
    comparisons: tuple[JoinComparison, ...]
    #: Those that say more than that two variables differ.
    orderings: tuple[Ordering, ...]

    @classmethod
    def of(cls, join: Multijoin) -> "Subjoin":
        unequal = [(left, right) for left, sign, right in join.orderings if sign == "!="]
        return cls(
            tuple(range(join.variable_count)),
            dict(enumerate(join.terms)),
            dict(join.vertex_filters),
            frozenset(map(frozenset, [*combinations(set(join.distinct), 2), *unequal])),
            tuple(join.comparisons),
            tuple(ordering for ordering in join.orderings if ordering[1] != "!="),
        )

    def adjacent(self, variable: int) -> set[int]:
        """The other variables from which an edge must lead to this one."""
        return _others(variable, (term.ends for term in self.terms.values() if not term.negated))

    def linked(self, variable: int) -> set[int]:
        """The other variables that share any condition with this one."""
        ends = [term.ends for term in self.terms.values()]
        ends += [frozenset((left, right)) for left, _, right in self.orderings]
        return _others(variable, [*ends, *self.unequal, *map(self._compared, self.comparisons)])

    def among(self, variables: Collection[int]) -> "Subjoin":
        """These variables, and the conditions that name no other."""
        kept = set(variables)
        return Subjoin(
            tuple(variable for variable in self.variables if variable in kept),
            {number: term for number, term in self.terms.items() if term.ends <= kept},
            {variable: weights for variable, weights in self.weights.items() if variable in kept},
            frozenset(pair for pair in self.unequal if pair <= kept),
            tuple(comparison for comparison in self.comparisons if self._compared(comparison) <= kept),
            tuple(ordering for ordering in self.orderings if {ordering[0], ordering[2]} <= kept),
        )

    def without_terms(self, numbers: Collection[int]) -> "Subjoin":
        return replace(
            self,
            terms={number: term for number, term in self.terms.items() if number not in numbers},
            comparisons=tuple(
                comparison
                for comparison in self.comparisons
                if comparison.left not in numbers and comparison.right not in numbers
            ),
        )

    def identified(self, kept: int, dropped: int) -> "Subjoin":
        """The join in which two variables are one. They must be allowed to be equal."""

        def renamed(variable: int) -> int:
            return kept if variable == dropped else variable

        weights = dict(self.weights)
        if (moved := weights.pop(dropped, None)) is not None:
            weights[kept] = _product(weights[kept], moved) if kept in weights else moved
        return Subjoin(
            tuple(variable for variable in self.variables if variable != dropped),
            {
                number: term._replace(source=renamed(term.source), target=renamed(term.target))
                for number, term in self.terms.items()
            },
            weights,
            frozenset(frozenset(map(renamed, pair)) for pair in self.unequal),
            self.comparisons,
            tuple((renamed(left), sign, renamed(right)) for left, sign, right in self.orderings),
        )

    def _compared(self, comparison: JoinComparison) -> frozenset[int]:
        return self.terms[comparison.left].ends | self.terms[comparison.right].ends


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The caller knows that it does not overflow."""
    return tabulate(len(first), np.int64, lambda span: first[span] * second[span])


def _others(variable: int, groups: Iterable[frozenset[int]]) -> set[int]:
    return {other for group in groups if variable in group for other in group} - {variable}
