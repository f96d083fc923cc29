"""Chooses the order in which a join binds its variables, and makes the kernel's tables.

The next variable is the one with the most edges to those that are bound. Where a cycle has no chord, some
variable has only one such edge, and the search would try every path through a hub. Such a join therefore gets
one plan for each variable of its cycles. That variable stands for the match's vertex of highest degree, so a
hub is never entered from a smaller vertex (Chiba and Nishizeki, 1985).
"""

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import NamedTuple, TypeVar

import numpy as np

from shoal.algorithms.patterns.join_leapfrog import (
    BINDS,
    COUNTS,
    EQUAL,
    FORBIDS,
    GREATER,
    LESS,
    NONE,
    JoinCheck,
    JoinInputs,
    JoinPlan,
    JoinProbe,
    JoinStep,
)
from shoal.algorithms.patterns.join_terms import Subjoin
from shoal.algorithms.patterns.rows import Way, stacked_rows
from shoal.graph.primitives.arrays import zero_table
from shoal.graph.primitives.intersect import degree_ranks
from shoal.graph.storage.store import Store
from shoal.runtime.memory.pieces import fill, for_pieces

Item = TypeVar("Item")

#: A filter that keeps less than this share is where the search starts.
_SELECTIVE = 1 / 32
_ACCEPTS = {
    "<": LESS,
    "<=": LESS | EQUAL,
    ">": GREATER,
    ">=": GREATER | EQUAL,
    "=": EQUAL,
    "!=": LESS | GREATER,
}


class VariableOrder(NamedTuple):
    variables: list[int]
    #: For some variables, how their ranks may compare with the first one's. Hubs have the lowest ranks.
    ranks: dict[int, int]


def kept_shares(join: Subjoin) -> dict[int, float]:
    """For each variable, the share that the strictest filter on it or on one of its edges keeps."""
    shares = {variable: _share(join.weights.get(variable)) for variable in join.variables}
    for term in join.terms.values():
        share = 1 if term.negated else _share(term.keep)
        shares |= {end: min(shares[end], share) for end in term.ends}
    return shares


def is_selective(join: Subjoin) -> bool:
    return any(_share(weights) < _SELECTIVE for weights in join.weights.values())


def _share(flags: np.ndarray | None) -> float:
    if flags is None or not len(flags):
        return 1
    return sum(for_pieces(lambda span: int(np.count_nonzero(flags[span])), len(flags))) / len(flags)


def variable_orders(join: Subjoin) -> list[VariableOrder]:
    """Each match is found by exactly one of them."""
    core, shares = _core(join), kept_shares(join)

    def order_from(*first: int) -> list[int]:
        order = list(first)

        def merit(variable: int) -> tuple[float, ...]:
            adjacent = join.adjacent(variable)
            anchors = [place for place, bound in enumerate(order) if bound in adjacent]
            narrowness = -shares[variable] if shares[variable] < _SELECTIVE and not order else -1
            # The root may be a hub, so the search goes on from the latest variable.
            latest = max(anchors, default=0)
            return len(anchors), narrowness, variable in core, latest, len(adjacent), -shares[variable]

        while len(order) < len(join.variables):
            order.append(max((variable for variable in join.variables if variable not in order), key=merit))
        return order

    order = order_from()
    cyclic = [variable for variable in order if variable in core]
    has_chords = all(
        len(join.adjacent(cyclic[place]).intersection(cyclic[:place])) > 1 for place in range(2, len(cyclic))
    )
    if has_chords or min(shares.values()) < _SELECTIVE:
        return [VariableOrder(order, {})]
    # Of the variables that stand for the same vertex, the first is the root.
    return [
        VariableOrder(
            order_from(root), {other: GREATER | EQUAL * (other > root) for other in core if other != root}
        )
        for root in sorted(core)
    ]


def _core(join: Subjoin) -> set[int]:
    """The variables that are on cycles or between them."""
    core = set(join.variables)
    while leaves := {variable for variable in core if len(join.adjacent(variable) & core) < 2}:
        core -= leaves
    return core


class JoinTables:
    """The plans of a join, and what they read. A variable's slot is its place, and the terms' follow."""

    def __init__(self, store: Store, join: Subjoin, orders: Sequence[VariableOrder], *, lists: bool) -> None:
        self._join, self._directed, self._lists = join, store.directed, lists
        compared = {term for comparison in join.comparisons for term in (comparison.left, comparison.right)}
        #: The terms whose edges are taken one at a time.
        bound = [n for n, term in join.terms.items() if not term.negated and (lists or n in compared)]
        self.edge_slots = {number: slot for slot, number in enumerate(bound, len(join.variables))}
        self.slot_count = len(join.variables) + len(bound)
        self._relations: dict[Hashable, tuple[Way, np.ndarray | None]] = {}
        self._keys: dict[Hashable, np.ndarray] = {}
        self.plans = [self._plan(order) for order in orders]
        self.root_count = len(orders) * store.vertex_count
        self.inputs = JoinInputs(
            *stacked_rows(store, list(self._relations.values()), with_positions=bool(bound)),
            _stacked(list(join.weights.values())),
            _stacked(list(self._keys.values())),
            degree_ranks(store) if len(orders) > 1 else np.empty(0, np.uint32),
        )

    def _plan(self, order: VariableOrder) -> JoinPlan:
        join, slot_of = self._join, self._join.variables.index
        steps: list[JoinStep] = []
        probes: list[JoinProbe] = []
        checks: list[JoinCheck] = []
        for place, variable in enumerate(order.variables):
            known, first_probe, first_check = set(order.variables[: place + 1]), len(probes), len(checks)
            closed = [n for n, term in join.terms.items() if variable in term.ends and term.ends <= known]
            tests = [n for n in closed if join.terms[n].negated or len(join.terms[n].ends) == 1]
            closed = [n for n in closed if n not in tests] + tests
            probes += [self._probe(number, variable) for number in closed]
            checks += [
                JoinCheck(slot_of(other), LESS | GREATER)
                for other in sorted(known)
                if frozenset((variable, other)) in join.unequal
            ]
            for left, sign, right in join.orderings:
                if left == variable and right in known:
                    checks.append(JoinCheck(slot_of(right), _ACCEPTS[sign]))
                elif right == variable and left in known:
                    checks.append(JoinCheck(slot_of(left), _mirrored(_ACCEPTS[sign])))
            spans = first_probe, len(probes) - len(tests), len(probes), first_check, len(checks)
            weights = list(join.weights).index(variable) if variable in join.weights else NONE
            step = JoinStep(slot_of(variable), NONE, *spans, weights)
            steps.append(step._replace(ranks=order.ranks.get(variable, step.ranks)))
            for probe, number in enumerate(closed, first_probe):
                if number in self.edge_slots:
                    first_check = len(checks)
                    checks += self._comparisons(number, {step.slot for step in steps})
                    steps.append(JoinStep(self.edge_slots[number], probe, 0, 0, 0, first_check, len(checks)))
        for place, step in enumerate(steps):
            if place and not self._lists and not _is_read_later(step, steps[place + 1 :], probes, checks):
                steps[place] = step._replace(is_summed=1)
        self._add_marks(order, steps, probes)
        return JoinPlan(_matrix(steps, JoinStep), _matrix(probes, JoinProbe), _matrix(checks, JoinCheck))

    def _add_marks(self, order: VariableOrder, steps: list[JoinStep], probes: list[JoinProbe]) -> None:
        """Find a step that follows one row, and whose vertex a later variable must link to the root."""
        join, root = self._join, order.variables[0]
        terms = {term.ends: number for number, term in join.terms.items() if not term.negated}
        place_of = {step.slot: place for place, step in enumerate(steps)}
        for variable, between in combinations(order.variables[2:], 2):
            place = place_of[join.variables.index(variable)]
            step, hops = steps[place], (frozenset((root, between)), frozenset((between, variable)))
            # Without a bound on its rank, the vertex in between could be a hub for each of its neighbours.
            if between in order.ranks and step.first_test == step.first_probe + 1 and terms.keys() >= {*hops}:
                steps[place] = step._replace(
                    first_hop=self._probe(terms[hops[0]], between).relation,
                    second_hop=self._probe(terms[hops[1]], variable).relation,
                )
                relation, anchor, _ = probes[step.first_probe]
                steps[place_of[anchor]] = steps[place_of[anchor]]._replace(prefetched=relation)
                return

    def _probe(self, number: int, variable: int) -> JoinProbe:
        term = self._join.terms[number]
        anchor = term.other_end(variable)
        way = term.way_from(anchor, self._directed)
        relation = _number(self._relations, (way, id(term.keep)), (way, term.keep))
        role = FORBIDS if term.negated else BINDS if number in self.edge_slots else COUNTS
        return JoinProbe(relation, self._join.variables.index(anchor), role)

    def _comparisons(self, number: int, known_slots: set[int]) -> list[JoinCheck]:
        """The checks between a term's edge and those that are bound before it."""
        checks = []
        for left, left_keys, operator, right, right_keys in self._join.comparisons:
            keys = [_number(self._keys, id(column), column) for column in (left_keys, right_keys)]
            accepts = _ACCEPTS[operator]
            if left == number and (right == number or self.edge_slots[right] in known_slots):
                checks.append(JoinCheck(self.edge_slots[right], accepts, *keys))
            elif right == number and self.edge_slots[left] in known_slots:
                checks.append(JoinCheck(self.edge_slots[left], _mirrored(accepts), *keys[::-1]))
        return checks


def _mirrored(accepts: int) -> int:
    """The same comparison with its sides exchanged."""
    return accepts & EQUAL | GREATER * bool(accepts & LESS) | LESS * bool(accepts & GREATER)


def _is_read_later(
    step: JoinStep, later: list[JoinStep], probes: list[JoinProbe], checks: list[JoinCheck]
) -> bool:
    return any(
        step.first_probe <= other.edges_of < step.stop_probe
        or any(probe.anchor == step.slot for probe in probes[other.first_probe : other.stop_probe])
        or any(check.other == step.slot for check in checks[other.first_check : other.stop_check])
        for other in later
    )


def _number(known: dict[Hashable, Item], key: Hashable, item: Item) -> int:
    known.setdefault(key, item)
    return list(known).index(key)


def _matrix(rows: Sequence[tuple[int, ...]], row_type: type[JoinStep | JoinProbe | JoinCheck]) -> np.ndarray:
    return np.array(rows, np.int64).reshape(len(rows), len(row_type._fields))


def _stacked(columns: list[np.ndarray]) -> np.ndarray:
    table = zero_table((len(columns), len(columns[0]) if columns else 0), np.int64)
    for row, column in zip(table, columns, strict=True):
        fill(row, column.__getitem__)
    return table
