"""The matches of a pattern, as a lazy Table.

The plan is made when the table is read, for only the columns that are read. A shape with a cycle goes to the
join that intersects sorted rows, and any other to the dataflow layer's joins.
"""

from collections.abc import Sequence
from functools import reduce

import pyarrow as pa

from shoal.algorithms.patterns import conditions
from shoal.algorithms.patterns.acyclic import JoinPlanner
from shoal.algorithms.patterns.conditions import Conjunct, FieldOf, all_of
from shoal.algorithms.patterns.cyclic import IntersectionPlanner, has_cycle
from shoal.algorithms.patterns.elements import Elements, PatternGraph, column_of
from shoal.algorithms.patterns.language import MotifShape, parse
from shoal.algorithms.patterns.text_times import time_caster
from shoal.dataflow import arguments
from shoal.dataflow.plan.nodes import Node
from shoal.dataflow.plan.postponed import PackStructs, Postponed
from shoal.dataflow.plan.relational import Filter, Select, Union
from shoal.dataflow.sql import clock
from shoal.dataflow.table import Table
from shoal.errors import InputError
from shoal.runtime.monitor.watching import watched


def find(graph: PatternGraph, pattern: str, where: str | None, distinct: bool) -> Table:
    if not isinstance(distinct, bool):
        raise InputError(f"distinct must be True or False, not {distinct!r}")
    return Matches(Elements(graph), pattern, [] if where is None else [where], distinct)


class Matches(Table):
    """A Table that counts its rows without making them, and that takes a filter into its own plan."""

    def __init__(self, elements: Elements, pattern: str, wheres: list[str], distinct: bool) -> None:
        self._elements, self._pattern, self._wheres, self._distinct = elements, pattern, wheres, distinct
        self._motif = motif = parse(pattern, directed=elements.graph.facts.directed)
        parts = [conditions.split(where, motif) for where in wheres]
        self._early, self._late = ([sql for part in parts for sql in part[at]] for at in (0, 1))
        for sql in (*self._early, *self._late):
            conditions.check_names(sql, motif, elements)
        with_times = time_caster(motif, elements)
        self._early, self._late = list(map(with_times, self._early)), list(map(with_times, self._late))
        fields, structs = [], dict[str, dict[str, str] | str]()
        self._fields: dict[str, FieldOf] = {}
        for name, kind in motif.columns.items():
            if kind == "length":
                structs[name] = name
                fields.append(pa.field(name, pa.int32()))
                continue
            own, schema = elements.fields(kind), elements.table(kind).schema
            structs[name] = {field: column_of(name, field) for field in own}
            self._fields |= {column_of(name, field): FieldOf(name, field) for field in own}
            fields += [schema.field(field).with_name(column_of(name, field)) for field in own]
        title = " where ".join([f"find {' '.join(pattern.split())}", *filter(None, [all_of(self._early)])])
        self._flat = Postponed(title, pa.schema(fields), self._rows, self._early, elements.graph.read_from)
        optional = {name for name in structs if any(name not in shape.elements for shape in motif.shapes)}
        node: Node = PackStructs(self._flat, structs, optional)
        if self._late:
            node = Filter(node, all_of(self._late))
            node.described()  # refuses a wrong condition now
        if self._early:
            longest = max(motif.shapes, key=lambda shape: len(shape.terms))
            conditions.check_types(self._conjuncts(longest), longest, elements)
        super().__init__(node)

    def filter(self, condition: str) -> Table:
        arguments.expressions(condition)
        return Matches(self._elements, self._pattern, [*self._wheres, condition], self._distinct)

    @watched()
    def count(self) -> int:
        if self._late:
            return super().count()
        with clock.stopped_at(clock.now()):
            return sum(self._planner(shape).count() for shape in self._motif.shapes)

    def _conjuncts(self, shape: MotifShape) -> list[Conjunct]:
        early = [clock.fixed(clock.now(), self._motif.columns, sql) for sql in self._early]
        return [conditions.conjunct(sql, self._motif, shape, self._elements) for sql in early]

    def _planner(self, shape: MotifShape) -> JoinPlanner | IntersectionPlanner:
        conjuncts = self._conjuncts(shape)
        conjuncts += conditions.all_different(self._motif.named) if self._distinct else []
        planner = IntersectionPlanner if has_cycle(shape) else JoinPlanner
        return planner(self._elements, shape, list(dict.fromkeys(conjuncts)))

    def _rows(self, columns: Sequence[str]) -> Node:
        return reduce(Union, (self._rows_of(shape, columns) for shape in self._motif.shapes))

    def _rows_of(self, shape: MotifShape, columns: Sequence[str]) -> Node:
        fields = [self._fields[name] for name in columns if name in self._fields]
        node, homes = self._planner(shape).rows(
            [field for field in fields if field.element in shape.elements]
        )
        values = {field.column: home for field, home in homes.items()}
        types = self._flat.types
        constants = {name: f"CAST({shape.lengths.get(name, 'NULL')} AS {types[name]})" for name in columns}
        return Select(node, [], constants | values)
