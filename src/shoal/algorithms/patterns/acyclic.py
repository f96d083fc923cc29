"""A shape's matches as joins of the dataflow layer, which run in memory, on disk and on a cluster.

Each term starts as a *relation*: the edges that meet its own conditions. The two relations whose join is
estimated to be smallest are joined, again and again, and a condition is tested as soon as its columns are
there. The vertices' ids and columns are joined last, unless a condition reads them.

A count first folds the tree from its leaves: each vertex gets the number of matches of what hangs from it, as
in Yannakakis's algorithm. Only the terms that conditions tie together are then joined row by row.
"""

from collections.abc import Collection, Sequence
from itertools import combinations
from math import prod
from typing import NamedTuple

from shoal.algorithms.patterns.conditions import Conjunct, FieldOf, all_of
from shoal.algorithms.patterns.elements import (
    SOURCE_KEY,
    TARGET_KEY,
    VERTEX_KEY,
    Elements,
    Survey,
    key_of,
    survey,
)
from shoal.algorithms.patterns.language import MotifShape, MotifTerm
from shoal.dataflow.plan.nodes import Node
from shoal.dataflow.plan.relational import Filter, Join, Select, Union
from shoal.dataflow.sql.syntax import quoted
from shoal.dataflow.table import Table

#: The share of rows that a condition between elements is taken to keep.
_CROSS_SHARE = 0.5
#: A join is faster than a grouping while an edge meets at most so many others at each end.
_FEW_PARTNERS = 4
#: Relations with no vertex in common are joined on this constant.
_ANY = "shoal:any"


class _Relation(NamedTuple):
    node: Node
    vertices: frozenset[str]
    #: An estimate.
    rows: float
    #: It holds edges, so a hub is in many of its rows.
    has_edges: bool
    tested: frozenset[Conjunct] = frozenset()
    #: A row stands for as many matches as the product of these columns.
    weights: tuple[str, ...] = ()


class JoinPlanner:
    def __init__(self, elements: Elements, shape: MotifShape, conjuncts: Sequence[Conjunct]) -> None:
        self._elements, self._shape, self._conjuncts = elements, shape, conjuncts
        self._terms = [term for term in shape.terms if not term.negated]
        self._negated = [term for term in shape.terms if term.negated]
        self._tested = {read for conjunct in conjuncts for read in conjunct.reads}
        own = [conjunct for conjunct in conjuncts if conjunct.own_sql]
        questions = [(shape.kind_of(conjunct.element), conjunct.own_sql) for conjunct in own]
        found: Survey = elements.graph.value(survey, questions)
        self._shares, self._meeting = dict(zip(own, found.shares, strict=True)), found.meeting

    def rows(self, wanted: Collection[FieldOf]) -> tuple[Node, dict[FieldOf, str]]:
        """A row for each match, and the column that holds each wanted field."""
        homes = {field: self._home(field) for field in wanted}
        fields = {*homes.values(), *self._tested}
        relation = self._without(self._all_joined(self._relations(fields)), self._negated)
        for vertex in self._shape.vertices:
            if any(field.element == vertex and field.column not in relation.node.columns for field in fields):
                relation = self._joined(relation, self._vertices(vertex, fields))
        return relation.node, {field: home.column for field, home in homes.items()}

    def count(self) -> int:
        relations, negated = self._relations(self._tested), self._negated
        while not self._is_last_join_small(relations):
            leaves = [vertex for vertex in self._shape.vertices if self._can_fold(vertex, relations, negated)]
            if not leaves:
                break
            leaf = min(leaves, key=lambda vertex: sum(vertex in other.vertices for other in relations))
            around = self._all_joined([other for other in relations if leaf in other.vertices])
            around = self._without(around, [term for term in negated if leaf in self._ends(term)])
            negated = [term for term in negated if leaf not in self._ends(term)]
            relations = [other for other in relations if leaf not in other.vertices]
            relations.append(self._folded(around, leaf))
        whole = self._without(self._all_joined(relations), negated)
        total = Select(whole.node, [], {"matches": _total(whole)}, groups=0)
        return int(Table(total).to_arrow()["matches"][0].as_py())

    def _home(self, field: FieldOf) -> FieldOf:
        """Where a field is cheapest to get. An edge's ends are the ids of its vertices."""
        elements = self._elements
        if elements.has_ends and elements.has_id and field.field in ("source", "target"):
            for term in self._terms:
                if term.edge == field.element and not term.either_way:
                    field = FieldOf(term.source if field.field == "source" else term.target, "id")
        is_key = elements.id_is_key and field.field == "id" and field.element in self._shape.vertices
        return FieldOf(field.element, None) if is_key else field

    def _relations(self, fields: Collection[FieldOf]) -> list[_Relation]:
        on_edges = {vertex for term in self._terms for vertex in (term.source, term.target)}
        tested = {read.element for read in self._tested if read.field is not None}
        relations = [self._edges(term, fields) for term in self._terms]
        relations += [
            self._vertices(vertex, fields)
            for vertex in self._shape.vertices
            if vertex in tested or vertex not in on_edges
        ]
        return list(map(self._filtered, relations))

    def _edges(self, term: MotifTerm, fields: Collection[FieldOf] = ()) -> _Relation:
        edges, count = self._elements.edges, float(self._elements.graph.facts.edge_count)
        source, target, own = key_of(term.source), key_of(term.target), _own(term.edge, fields)
        ends = quoted(SOURCE_KEY), quoted(TARGET_KEY)
        if source == target:
            count *= self._meeting
            node: Node = Select(
                Filter(edges, " = ".join(ends), self._meeting), [], {source: SOURCE_KEY, **own}
            )
        else:
            node = Select(edges, [], {source: SOURCE_KEY, target: TARGET_KEY, **own})
        if term.either_way and source != target:
            back = Select(
                Filter(edges, " != ".join(ends), 1), [], {source: TARGET_KEY, target: SOURCE_KEY, **own}
            )
            node, count = Union(node, back), 2 * count
        return _Relation(node, frozenset([term.source, term.target]), count, has_edges=True)

    def _vertices(self, vertex: str, fields: Collection[FieldOf]) -> _Relation:
        node = Select(self._elements.vertices, [], {key_of(vertex): VERTEX_KEY, **_own(vertex, fields)})
        return _Relation(node, frozenset([vertex]), self._elements.graph.facts.vertex_count, has_edges=False)

    def _filtered(self, relation: _Relation) -> _Relation:
        columns = set(relation.node.columns)
        due = [each for each in self._conjuncts if each not in relation.tested and each.columns <= columns]
        if not due:
            return relation
        share = self._share(due)
        node = Filter(relation.node, all_of(each.sql for each in due), share)
        return relation._replace(node=node, rows=relation.rows * share, tested=relation.tested.union(due))

    def _share(self, conjuncts: Collection[Conjunct]) -> float:
        return prod(self._shares.get(conjunct, _CROSS_SHARE) for conjunct in conjuncts)

    def _all_joined(self, relations: list[_Relation]) -> _Relation:
        def cost(pair: tuple[_Relation, _Relation]) -> tuple[bool, float]:
            return pair[0].vertices.isdisjoint(pair[1].vertices), self._estimate(*pair)

        while len(relations) > 1:
            one, other = min(combinations(relations, 2), key=cost)
            relations = [rest for rest in relations if rest is not one and rest is not other]
            relations.insert(0, self._joined(one, other))
        return relations[0]

    def _estimate(self, one: _Relation, other: _Relation) -> float:
        is_skewed = one.has_edges and other.has_edges
        meeting = self._meeting if is_skewed else 1 / max(1, self._elements.graph.facts.vertex_count)
        rows = one.rows * other.rows * meeting ** len(one.vertices & other.vertices)
        return min(rows / self._share(one.tested & other.tested), 1e30)

    def _joined(self, one: _Relation, other: _Relation) -> _Relation:
        keys, sides = sorted(map(key_of, one.vertices & other.vertices)), [one.node, other.node]
        if not keys:
            keys, sides = [_ANY], [Select(side, side.columns, {_ANY: "true"}) for side in sides]
        rows = self._estimate(one, other)
        node = Join(sides[0], sides[1], [(key, key) for key in keys], "inner", int(rows))
        joined = _Relation(
            node.only([column for column in node.columns if column != _ANY]),
            one.vertices | other.vertices,
            rows,
            one.has_edges or other.has_edges,
            one.tested | other.tested,
            one.weights + other.weights,
        )
        return self._filtered(joined)

    def _ends(self, term: MotifTerm) -> list[str]:
        return [end for end in dict.fromkeys([term.source, term.target]) if end in self._shape.vertices]

    def _without(self, relation: _Relation, negated: Sequence[MotifTerm]) -> _Relation:
        node = relation.node
        for term in negated:
            on = [(key_of(end), key_of(end)) for end in self._ends(term)]
            node = Join(node, self._edges(term).node, on, "anti", int(relation.rows))
        return relation._replace(node=node)

    def _is_last_join_small(self, relations: list[_Relation]) -> bool:
        """Whether one join is left, which makes so few rows that grouping first would cost more."""
        if len(relations) != 2 or relations[0].vertices.isdisjoint(relations[1].vertices):
            return False
        has_no_hubs = self._meeting * self._elements.graph.facts.edge_count <= _FEW_PARTNERS
        return has_no_hubs or not all(relation.has_edges for relation in relations)

    def _can_fold(self, vertex: str, relations: list[_Relation], negated: Sequence[MotifTerm]) -> bool:
        """Whether it has one neighbour at most, and what is still to be tested needs only that one's key."""
        around = [relation for relation in relations if vertex in relation.vertices]
        scope = {other for relation in around for other in relation.vertices}
        columns = {column for relation in around for column in relation.node.columns}
        lost = columns - {key_of(other) for other in scope - {vertex}}
        untested = set(self._conjuncts).difference(*(relation.tested for relation in relations))
        return (
            1 <= len(scope) <= 2
            and len(around) < len(relations)
            and all(each.columns <= columns or each.columns.isdisjoint(lost) for each in untested)
            and all(scope.issuperset(self._ends(term)) for term in negated if vertex in self._ends(term))
        )

    def _folded(self, relation: _Relation, leaf: str) -> _Relation:
        left, weight = relation.vertices - {leaf}, f"matches{key_of(leaf)}"
        node = Select(relation.node, list(map(key_of, left)), {weight: _total(relation)}, groups=len(left))
        rows = min(relation.rows, self._elements.graph.facts.vertex_count ** len(left))
        return _Relation(node, left, rows, False, relation.tested, (weight,))


def _own(element: str, fields: Collection[FieldOf]) -> dict[str, str]:
    return dict(
        sorted(
            (read.column, read.field) for read in fields if read.element == element and read.field is not None
        )
    )


def _total(relation: _Relation) -> str:
    product = " * ".join(f"CAST({quoted(weight)} AS HUGEINT)" for weight in relation.weights)
    return f"coalesce(sum({product}), 0)" if product else "count(*)"
