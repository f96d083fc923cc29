"""Lists or counts the matches of a pattern of edges, without the rows that joins of two tables would make.

Two variables may stand for the same vertex, and each parallel edge is a match. Listing is a worst-case
optimal join. Counting first makes the pattern smaller: parts that share no condition are counted apart, and a
variable that hangs on one other becomes a weight on that one's vertices. What is left is counted by wedges if
it is a triangle or a 4-cycle, and otherwise by the join.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, Literal

import numpy as np

from shoal.algorithms.patterns.join_leapfrog import MOST, JoinPlan, JoinStack, search_join
from shoal.algorithms.patterns.join_plan import JoinTables, VariableOrder, is_selective, variable_orders
from shoal.algorithms.patterns.join_terms import Multijoin, Subjoin
from shoal.algorithms.patterns.join_wedges import WedgeCounter, cycle_of
from shoal.errors import InputError
from shoal.graph.primitives.arrays import zero_table
from shoal.graph.primitives.enumeration import EnumeratedSource, Enumeration, Found
from shoal.graph.primitives.enumeration_columns import Fetcher
from shoal.graph.storage.store import Store

#: The steps of one call of the kernel, which take some milliseconds.
_WORK = 1 << 19
#: Each worker of a cluster counts from this many ranges of roots, since like vertices stand together.
_RANGES_PER_WORKER = 32
_NO_MATCHES, _NO_COUNTS = np.empty((0, 0), np.int64), np.empty(0, np.int64)


def list_matches(
    store: Store, join: Multijoin, columns: Mapping[str, tuple[Literal["vertex", "edge"], int, Fetcher]]
) -> Enumeration:
    """Each column is the vertex of a variable or the edge of a term. The graph must be whole."""
    whole = Subjoin.of(join)
    tables = JoinTables(store, whole, variable_orders(whole), lists=True)

    def search(_: None, roots: slice, room: int) -> Iterator[Found]:
        matches = np.empty((tables.slot_count, room), np.int64)
        for plan, stack in _stacks(tables, roots):
            while not stack.is_done:
                found = matches[:, : search_join(plan, tables.inputs, stack, matches, _NO_COUNTS, _WORK)]
                yield {"": found[0]} | {
                    name: found[number].astype(np.uint32)
                    if kind == "vertex"
                    else found[tables.edge_slots[number]].copy()
                    for name, (kind, number, _) in columns.items()
                }

    fetchers = {name: fetcher for name, (_, _, fetcher) in columns.items()}
    return Enumeration("find", tables.root_count, fetchers, search, tables=tables.inputs, unit="roots")


def count_matches(store: Store, join: Multijoin, shard: Store | None = None) -> int:
    """`store` is the whole graph. Given the `shard` that it came from, the workers share the work."""
    count = _MatchCounter(store, shard or store).count(Subjoin.of(join))
    if count >= MOST:
        raise InputError(
            f"the pattern has too many matches to count: {MOST:,} or more. Add a condition, or drop a term"
        )
    return count


def describe_join(join: Multijoin, names: Sequence[str]) -> list[str]:
    """The plan for listing, in words. `names` are those of the variables."""
    whole = Subjoin.of(join)
    orders = variable_orders(whole)
    order, lines = orders[0].variables, []
    for place, variable in enumerate(order):
        anchors = [names[other] for other in order[:place] if other in whole.adjacent(variable)]
        how = "intersect the neighbours of" if len(anchors) > 1 else "follow the edges of"
        lines.append(
            f"{names[variable]}: " + (f"{how} {' and '.join(anchors)}" if anchors else "each vertex")
        )
    if len(orders) > 1:
        others = ", ".join(names[other.variables[0]] for other in orders[1:])
        lines.append(
            f"that is for matches where {names[order[0]]} has the highest degree; likewise for {others}"
        )
    return lines


def _stacks(tables: JoinTables, roots: slice) -> Iterator[tuple[JoinPlan, JoinStack]]:
    """The roots are all vertices for the first plan, then all for the second, and so on."""
    count = tables.root_count // len(tables.plans)
    for number, plan in enumerate(tables.plans):
        vertices = slice(max(roots.start - number * count, 0), min(roots.stop - number * count, count))
        if vertices.start < vertices.stop:
            yield plan, JoinStack.start(plan, tables.slot_count, vertices)


def _counts(tables: JoinTables, by_root: np.ndarray, _: None, roots: slice) -> Iterator[int]:
    for plan, stack in _stacks(tables, roots):
        while not stack.is_done:
            yield search_join(plan, tables.inputs, stack, _NO_MATCHES, by_root, _WORK)


class _MatchCounter:
    """Its counts are exact if they are below `MOST`."""

    def __init__(self, store: Store, shard: Store) -> None:
        self._store, self._shard = store, shard

    def count(self, join: Subjoin) -> int:
        return prod(self._count_connected(self._without_leaves(part)) for part in _components(join))

    def _without_leaves(self, join: Subjoin) -> Subjoin:
        """Fold each variable that hangs on one other into that one's weights."""
        for leaf in join.variables:
            if len(join.linked(leaf)) != 1 or not join.adjacent(leaf) or len(join.variables) == 2:
                continue
            (parent,) = join.adjacent(leaf)
            pair = join.among((leaf, parent))
            rest = join.without_terms(pair.terms).among(set(join.variables) - {leaf})
            if len(pair.comparisons) + len(rest.comparisons) < len(join.comparisons):
                continue  # a loop at the parent is compared with an edge outside the pair
            tables = JoinTables(self._store, pair, [VariableOrder([parent, leaf], {})], lists=False)
            weights = zero_table(self._store.vertex_count, np.int64)
            # Every worker needs all the weights, and they take only one pass over the edges.
            _add_up(self._store, tables.root_count, partial(_counts, tables, weights), tables.inputs)
            return self._without_leaves(replace(rest, weights=rest.weights | {parent: weights}))
        return join

    def _count_connected(self, join: Subjoin) -> int:
        cycle = cycle_of(join)
        if cycle and not is_selective(join) and (count := self._count_cycle(join, cycle)) < MOST:
            return count
        tables = JoinTables(self._store, join, variable_orders(join), lists=False)
        return _add_up(self._shard, tables.root_count, partial(_counts, tables, _NO_COUNTS), tables.inputs)

    def _count_cycle(self, join: Subjoin, cycle: list[int]) -> int:
        """`MOST` or more if the count of wedges could overflow."""
        for pair in sorted(join.unequal - {term.ends for term in join.terms.values()}, key=sorted):
            # These are opposite corners. Count all matches, less those in which the two are the same.
            relaxed = replace(join, unequal=join.unequal - {pair})
            count = self._count_cycle(relaxed, cycle)
            return count if count >= MOST else count - self.count(relaxed.identified(*sorted(pair)))
        counter = WedgeCounter(self._store, join, cycle)
        if counter.may_overflow:
            return MOST
        return _add_up(self._shard, self._store.vertex_count, counter.count, counter.tables, counter.scratch)


def _components(join: Subjoin) -> Iterator[Subjoin]:
    left = set(join.variables)
    while left:
        part = {min(left)}
        while more := {other for variable in part for other in join.linked(variable)} - part:
            part |= more
        left -= part
        yield join.among(part)


def _add_up(
    shard: Store,
    root_count: int,
    count: Callable[[Any, slice], Iterable[int]],
    tables: Sequence[np.ndarray],
    scratch: Callable[[], Any] = lambda: None,
) -> int:
    """The sum of the counts from all roots, on all threads of all workers. This is a collective."""
    source = EnumeratedSource(
        Enumeration("find", root_count, {}, lambda *_: (), scratch, count, tables, "roots")
    )
    workers = shard.communicator
    parts = 1 if workers.is_alone else _RANGES_PER_WORKER * workers.size
    ranges = [
        slice(root_count * part // parts, root_count * (part + 1) // parts)
        for part in range(workers.rank, parts, workers.size)
    ]
    return sum(workers.all_gather(sum(sum(source.counts_of(roots)) for roots in ranges)))
