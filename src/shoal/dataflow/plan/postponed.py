"""Rows whose plan is made only when a job runs, once it is known which of their columns are read."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa

from shoal.dataflow.plan.nodes import LeafNode, Node, Pruned, selected
from shoal.dataflow.plan.relational import Select
from shoal.dataflow.sql.exchange import stands_for
from shoal.dataflow.sql.syntax import literal, quoted


class Postponed(LeafNode):
    """`plan` gives a plan of exactly the columns that it is given. `sql` is the user's SQL in that plan."""

    def __init__(
        self,
        title: str,
        schema: pa.Schema,
        plan: Callable[[Sequence[str]], Node],
        sql: Sequence[str],
        read_from: frozenset[str],
    ) -> None:
        super().__init__(title)
        self.schema, self.plan, self._sql, self.read_from = schema, plan, sql, read_from

    def expressions(self) -> list[str]:
        return list(self._sql)

    def only(self, columns: Sequence[str]) -> Node:
        return Postponed(self.title, selected(self.schema, columns), self.plan, self._sql, self.read_from)


class PackStructs(Select):
    """Columns gathered into structs. One that nothing reads is not made, and its fields are not read.

    structs: for each column, the input's column for each of its fields, or the one that it is a copy of.
    optional: these structs are null where their first field is.
    """

    def __init__(
        self, rows: Node, structs: Mapping[str, Mapping[str, str] | str], optional: Collection[str]
    ) -> None:
        def sql(name: str, fields: Mapping[str, str] | str) -> str:
            if isinstance(fields, str):
                return fields
            pairs = ", ".join(f"{literal(field)}: {quoted(column)}" for field, column in fields.items())
            is_present = f"{quoted(next(iter(fields.values())))} IS NOT NULL"
            return f"CASE WHEN {is_present} THEN {{{pairs}}} END" if name in optional else f"{{{pairs}}}"

        super().__init__(rows, [], {name: sql(name, fields) for name, fields in structs.items()})
        self.title, self._structs, self._optional = f"pack {', '.join(structs)}", structs, optional

    def settings(self) -> tuple[Any, ...]:
        return self._structs, self._optional

    def expressions(self) -> list[str]:
        return []

    def _time_types(self) -> dict[str, pa.DataType]:
        below = self.inputs[0].time_types

        def restored(field: pa.Field, column: str) -> pa.Field:
            is_lost = column in below and stands_for(field.type, below[column])
            return field.with_type(below[column]) if is_lost else field

        return {
            name: pa.struct(map(restored, self.schema.field(name).type, fields.values()))
            for name, fields in self._structs.items()
            if not isinstance(fields, str) and not below.keys().isdisjoint(fields.values())
        }

    def pruned(self, wanted: Collection[str]) -> Pruned:
        kept = {name: fields for name, fields in self._structs.items() if name in wanted}
        read = [[fields] if isinstance(fields, str) else fields.values() for fields in kept.values()]
        return lambda rows: PackStructs(rows, kept, self._optional), [
            {name for names in read for name in names}
        ]
