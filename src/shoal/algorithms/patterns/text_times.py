"""Makes a pattern's condition compare ISO 8601 text as times, since that is how a CSV file holds them.

Letter by letter, times are in the wrong order if their offsets or their separators differ.
"""

from contextlib import suppress

import pyarrow as pa

from shoal.algorithms.patterns.conditions import COMPARISONS, element_of
from shoal.algorithms.patterns.elements import Elements, own_table
from shoal.algorithms.patterns.language import Motif
from shoal.dataflow.sql.catalog import Tree, unparsed
from shoal.dataflow.sql.expressions import edited, has_class, tree_of
from shoal.dataflow.sql.syntax import resolved
from shoal.formats.arrow.arrays import from_strings, is_text
from shoal.graph.storage.store import Store

_TYPES = {"TIMESTAMP": pa.timestamp("us"), "TIMESTAMPTZ": pa.timestamp("us", "UTC")}


def with_times(sql: str, motif: Motif, elements: Elements) -> str:
    """With a cast on each field of ISO text that it compares, adds to or subtracts."""

    def text_field(operand: Tree) -> tuple[str, str] | None:
        name = element_of(operand, motif)
        if not name or len(operand["column_names"]) != 2 or (kind := motif.columns[name]) == "length":
            return None
        field = resolved(operand["column_names"][1], elements.fields(kind), f"the {kind} {name}")
        return (kind, field) if is_text(elements.table(kind).schema.field(field).type) else None

    def edit(part: Tree) -> Tree:
        operands = _operands(part)
        literals = [operand.get("literal", {}) for operand in operands]
        texts = [literal["text"] for literal in literals if literal.get("kind") == "STRING"]
        if not all(_types_of(from_strings([text])) for text in texts):
            return part
        fields = [(operand, field) for operand in operands if (field := text_field(operand))]
        types = [elements.graph.value(_time_type, *field) for _, field in fields]
        if all(types):
            for (operand, _), kind in zip(fields, types, strict=True):
                cast = tree_of(f"CAST({unparsed(operand)} AS {kind})")
                operand.clear()
                operand.update(cast)
        return part

    # There, a name of the pattern may stand for something else.
    if has_class([sql], "LAMBDA") or has_class([sql], "SUBQUERY"):
        return sql
    return edited(sql, edit, keep_names=False)


def _operands(part: Tree) -> list[Tree]:
    if part["type"] in COMPARISONS:
        return [part["left"], part["right"]]
    if part["class"] == "BETWEEN":
        return [part["input"], part["lower"], part["upper"]]
    is_sum = part.get("function_name") in ("+", "-")
    return [argument["expression"] for argument in part["arguments"]] if is_sum else []


def _time_type(store: Store, kind: str, field: str) -> str | None:
    """The SQL type of a column whose texts are all times. Ids stay text. This is a collective."""
    if field not in (store.edge_columns if kind == "edge" else store.vertex_columns):
        return None
    types = set(_TYPES)
    for batch in own_table(store, kind).batches([field]):
        types &= _types_of(batch[field])
        if not types:
            break
    types = types.intersection(*store.communicator.all_gather(types))
    return types.pop() if len(types) == 1 else None  # Both fit only a column that has no text.


def _types_of(texts: pa.Array) -> set[str]:
    types = set()
    for name, kind in _TYPES.items():
        with suppress(pa.ArrowInvalid):
            texts[:1].cast(kind)  # Arrow is slow to refuse many texts.
            texts.cast(kind)
            types.add(name)
    return types
