"""Finds the fields of a pattern's condition that hold times as text."""

from collections.abc import Callable
from functools import partial

from shoal.algorithms import text_times
from shoal.algorithms.patterns.conditions import element_of
from shoal.algorithms.patterns.elements import Elements
from shoal.algorithms.patterns.language import Motif
from shoal.dataflow.sql.catalog import Tree
from shoal.dataflow.sql.syntax import resolved
from shoal.formats.arrow.arrays import is_text


def time_caster(motif: Motif, elements: Elements) -> Callable[[str], str]:
    """`with_times` for a pattern's conditions."""

    def type_of(operand: Tree) -> str | None:
        name = element_of(operand, motif)
        if not name or len(operand["column_names"]) != 2 or (kind := motif.columns[name]) == "length":
            return None
        field = resolved(operand["column_names"][1], elements.fields(kind), f"the {kind} {name}")
        if not is_text(elements.table(kind).schema.field(field).type):
            return None
        return elements.graph.value(text_times.time_type, kind, field)

    return partial(text_times.with_times, type_of=type_of)
