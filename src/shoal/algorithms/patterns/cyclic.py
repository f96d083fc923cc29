"""A shape with a cycle, as one join that intersects sorted rows.

Conditions on one element become flags on the edges or the vertices, and comparisons between two edges'
numbers or times, or two vertices' keys, are made during the search. Any other condition filters the matches
that the join lists.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.algorithms.patterns.conditions import Conjunct, FieldOf, all_of
from shoal.algorithms.patterns.elements import Elements, own_table
from shoal.algorithms.patterns.join import count_matches, describe_join, list_matches
from shoal.algorithms.patterns.join_terms import JoinComparison, JoinTerm, Multijoin
from shoal.algorithms.patterns.language import MotifShape, MotifTerm
from shoal.dataflow.plan.nodes import Node, Scan
from shoal.dataflow.plan.relational import Filter
from shoal.dataflow.predicate import rows_matching
from shoal.dataflow.sql.syntax import quoted
from shoal.dataflow.table import Table, as_source
from shoal.formats.arrow.arrays import to_numbers
from shoal.graph.primitives.enumeration import Enumeration
from shoal.graph.primitives.enumeration_columns import Fetchers, plain
from shoal.graph.primitives.random_access import whole_graph
from shoal.graph.storage.store import Store
from shoal.runtime.memory.pieces import concatenate, tabulate


def has_cycle(shape: MotifShape) -> bool:
    """Loops do not count, nor do several terms between two vertices, since no join of those is too large."""
    groups = {vertex: {vertex} for vertex in shape.vertices}
    pairs = {frozenset((term.source, term.target)) for term in shape.terms if not term.negated}
    for one, other in (pair for pair in pairs if len(pair) == 2):
        if other in groups[one]:
            return True
        merged = groups[one] | groups[other]
        groups |= dict.fromkeys(merged, merged)
    return False


class _Request(NamedTuple):
    """What the workers need in order to make the join."""

    shape: MotifShape
    #: For some elements, conditions over their own fields.
    filters: dict[str, list[str]]
    comparisons: list[tuple[FieldOf, Any, FieldOf]]
    distinct: list[str]
    #: Comparisons of two vertices' keys, which have the order of their indexes.
    orderings: list[tuple[FieldOf, Any, FieldOf]]

    @property
    def terms(self) -> list[MotifTerm]:
        """The other terms have an anonymous end and are negated, so they only filter a vertex."""
        return [term for term in self.shape.terms if {term.source, term.target} <= {*self.shape.vertices}]


class IntersectionPlanner:
    def __init__(self, elements: Elements, shape: MotifShape, conjuncts: Sequence[Conjunct]) -> None:
        self._elements, self._left = elements, list[Conjunct]()
        self._request = request = _Request(shape, {}, [], _all_different(shape, conjuncts), [])
        for conjunct in conjuncts:
            if conjunct.own_sql:
                request.filters.setdefault(conjunct.element, []).append(conjunct.own_sql)
            elif conjunct.comparison and self._compares_edges(*conjunct.comparison[::2]):
                request.comparisons.append(conjunct.comparison)
            elif not conjunct.comparison or any(side.field is not None for side in conjunct.comparison[::2]):
                self._left.append(conjunct)
            elif not (pair := _unequal(conjunct)) or not pair <= {*request.distinct}:
                request.orderings.append(conjunct.comparison)

    def rows(self, wanted: Collection[FieldOf]) -> tuple[Node, dict[FieldOf, str]]:
        """A row for each match, and the column that holds each wanted field."""
        elements, shape = self._elements, self._request.shape
        read = [field for conjunct in self._left for field in conjunct.reads]
        fields = list(dict.fromkeys([*wanted, *read])) or [FieldOf(shape.vertices[0], None)]
        source = as_source(elements.graph.enumerated(_listed, self._request, fields, elements.id_is_key))
        numerals = (
            field.column
            for field in fields
            if field.field in elements.table(shape.kind_of(field.element)).source.numerals
        )
        source.reading = replace(source.reading, numerals=tuple(numerals))
        source.label = f"the intersections of sorted neighbours [{'; '.join(self._described())}]"
        node: Node = Scan(source)
        if self._left:
            node = Filter(node, all_of(conjunct.sql for conjunct in self._left))
        return node, {field: field.column for field in wanted}

    def count(self) -> int:
        if self._left:
            return Table(self.rows([])[0]).count()
        return int(self._elements.graph.value(_counted, self._request))

    def _compares_edges(self, left: FieldOf, right: FieldOf) -> bool:
        if {left.element, right.element} & {*self._request.shape.vertices}:
            return False
        one, other = (self._elements.edges.schema.field(side.field).type for side in (left, right))
        is_whole = (pa.types.is_integer(one) and one != pa.uint64()) or pa.types.is_date32(one)
        return one == other and (
            is_whole or pa.types.is_timestamp(one) or one in (pa.float32(), pa.float64())
        )

    def _described(self) -> list[str]:
        request = self._request
        tests = request.comparisons + request.orderings
        return [
            *(f"keep {name} where {sql}" for name, parts in request.filters.items() for sql in parts),
            *describe_join(_bare_join(request), request.shape.vertices),
            *(f"test {left.column} {sign} {right.column}" for left, sign, right in tests),
        ]


def _unequal(conjunct: Conjunct) -> frozenset[str] | None:
    """The two vertices, if it says that they differ."""
    match conjunct.comparison:
        case FieldOf(one, None), "!=", FieldOf(other, None) if one != other:
            return frozenset((one, other))
    return None


def _all_different(shape: MotifShape, conjuncts: Sequence[Conjunct]) -> list[str]:
    """Some vertices, of which the conditions say that no two are the same."""
    pairs = set(map(_unequal, conjuncts))
    chosen: list[str] = []
    for vertex in shape.vertices:
        is_in_pair = any(vertex in pair for pair in pairs if pair)
        if is_in_pair and all(frozenset(pair) in pairs for pair in combinations([*chosen, vertex], 2)):
            chosen.append(vertex)
    return chosen


def _bare_join(request: _Request) -> Multijoin:
    """With none of the conditions that read a column."""
    number = request.shape.vertices.index
    terms = tuple(
        JoinTerm(number(term.source), number(term.target), None, term.either_way, term.negated)
        for term in request.terms
    )
    orderings = tuple(
        (number(left.element), sign, number(right.element)) for left, sign, right in request.orderings
    )
    distinct = tuple(map(number, request.distinct))
    return Multijoin(len(request.shape.vertices), terms, distinct=distinct, orderings=orderings)


# The rest runs where the graph is.


def _counted(store: Store, request: _Request) -> int:
    graph = whole_graph(store, "find")
    return count_matches(graph, _multijoin(store, graph, request), store)


def _listed(store: Store, request: _Request, fields: list[FieldOf], id_is_key: bool) -> Enumeration:
    graph = whole_graph(store, "find")
    fetchers, vertices, edges = Fetchers(store, graph), request.shape.vertices, _edge_numbers(request)
    key = fetchers.ids if id_is_key else plain(np.uint32)
    columns: dict[str, Any] = {
        field.column: ("edge", edges[field.element], fetchers.edge_field(field.field or ""))
        if field.element in edges
        else (
            "vertex",
            vertices.index(field.element),
            key if field.field is None else fetchers.vertex_field(field.field),
        )
        for field in fields
    }
    return list_matches(graph, _multijoin(store, graph, request), columns)


def _edge_numbers(request: _Request) -> dict[str, int]:
    return {term.edge: number for number, term in enumerate(request.terms)}


def _multijoin(store: Store, graph: Store, request: _Request) -> Multijoin:
    """This is a collective."""

    @cache  # terms that have the same flags share their rows
    def flags(kind: str, parts: tuple[str, ...]) -> np.ndarray:
        own = rows_matching(own_table(store, kind), all_of(parts))
        return store.communicator.all_gather_array(own)

    @cache
    def keys(field: str) -> np.ndarray:
        parts = [_ordered(batch.column(0)) for batch in own_table(store, "edge").batches([field])]
        return store.communicator.all_gather_array(concatenate(parts, np.int64))

    @cache
    def has_nulls(field: str) -> bool:
        own = any(batch.column(0).null_count for batch in own_table(store, "edge").batches([field]))
        return any(store.communicator.all_gather(own))

    def flags_of(element: str) -> np.ndarray | None:
        sides = (side for comparison in request.comparisons for side in comparison[::2])
        compared = [field for owner, field in sides if owner == element and field is not None]
        present = [f"{quoted(field)} IS NOT NULL" for field in compared if has_nulls(field)]
        parts = tuple(sorted({*request.filters.get(element, ()), *present}))
        return flags(request.shape.kind_of(element), parts) if parts else None

    join, vertices, edges = _bare_join(request), request.shape.vertices, _edge_numbers(request)
    terms = [term._replace(keep=flags_of(edge)) for term, edge in zip(join.terms, edges, strict=True)]
    filters = {at: kept for at, vertex in enumerate(vertices) if (kept := flags_of(vertex)) is not None}
    for term in request.shape.terms:
        if term.edge not in edges:
            end = int(term.target in vertices)
            at = vertices.index((term.source, term.target)[end])
            counts = graph.counted_ends()
            counts = counts if term.either_way else [counts[end]]
            filters[at] = tabulate(graph.vertex_count, np.bool_, partial(_has_none, counts, filters.get(at)))
    comparisons = tuple(
        JoinComparison(edges[left.element], keys(left.field), sign, edges[right.element], keys(right.field))
        for left, sign, right in request.comparisons
    )
    return join._replace(terms=tuple(terms), vertex_filters=filters, comparisons=comparisons)


def _has_none(counts: list[np.ndarray], kept: np.ndarray | None, span: slice) -> np.ndarray:
    flags = [count[span] == 0 for count in counts] + ([] if kept is None else [kept[span]])
    return np.asarray(np.logical_and.reduce(flags))


def _ordered(values: pa.Array) -> np.ndarray:
    """Integers that compare as SQL compares the values: NaN is the largest, and the two zeros are equal."""
    if pa.types.is_temporal(values.type):
        values = values.view(pa.int64() if values.type.bit_width == 64 else pa.int32())
    numbers = to_numbers(values.fill_null(0) if values.null_count else values)
    if numbers.dtype.kind != "f":
        return numbers.astype(np.int64, copy=False)
    sizes = np.abs(numbers.astype(np.float64)).view(np.int64)
    return np.where(np.isnan(numbers), np.iinfo(np.int64).max, np.where(numbers < 0, -sizes, sizes))
