"""Makes a condition compare ISO 8601 text as times, since that is how a CSV file holds them.

Letter by letter, times are in the wrong order if their offsets or their separators differ.
"""

from collections.abc import Callable

from shoal.algorithms.times import text_types
from shoal.dataflow.sql.catalog import Tree, unparsed
from shoal.dataflow.sql.expressions import COMPARISONS, edited, has_class, tree_of
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_strings, is_text
from shoal.formats.arrow.iso_times import TIME_TYPES, sql_types
from shoal.graph.storage.store import Store


def with_times(sql: str, type_of: Callable[[Tree], str | None]) -> str:
    """With a cast on each column of ISO text that it compares, adds to or subtracts.

    For an operand that is a column of text, `type_of` gives its `time_type`. For any other it gives None.
    """

    def edit(part: Tree) -> Tree:
        operands = _operands(part)
        literals = [operand.get("literal", {}) for operand in operands]
        texts = [literal["text"] for literal in literals if literal.get("kind") == "STRING"]
        if "VARCHAR" in sql_types(from_strings(texts)):
            return part
        columns = [(operand, kind) for operand in operands if (kind := type_of(operand))]
        if all(kind in TIME_TYPES for _, kind in columns):
            for operand, kind in columns:
                cast = tree_of(f"CAST({unparsed(operand)} AS {kind})")
                operand.clear()
                operand.update(cast)
        return part

    # There, a column's name may stand for something else.
    if has_class([sql], "LAMBDA") or has_class([sql], "SUBQUERY"):
        return sql
    return edited(sql, edit, keep_names=False)


def with_edge_times(store: Store, sql: str) -> str:
    """`with_times` for a condition on the edges. This is a collective."""
    texts = {name.lower(): name for name, column in store.edge_columns.items() if is_text(column.type)}

    def type_of(operand: Tree) -> str | None:
        name = texts.get(".".join(operand.get("column_names", ())).lower())
        return name and time_type(store, "edge", name)

    return with_times(sql, type_of)


def time_type(store: Store, kind: str, name: str) -> str:
    """The SQL type as which an edge's or a vertex's text compares. Ids stay text. This is a collective."""
    columns = store.edge_columns if kind == "edge" else store.vertex_columns
    if name not in columns:
        return "VARCHAR"
    types = text_types(store, columns[name])
    if types == TIME_TYPES.keys():
        raise InputError(
            f"column {name!r} has times with an offset from UTC and times without, so their order is "
            "unknown; cast it to TIMESTAMPTZ in the condition, or give them all an offset"
        )
    return types.pop() if len(types) == 1 else "VARCHAR"


def _operands(part: Tree) -> list[Tree]:
    if part["type"] in COMPARISONS:
        return [part["left"], part["right"]]
    if part["class"] == "BETWEEN":
        return [part["input"], part["lower"], part["upper"]]
    is_sum = part.get("function_name") in ("+", "-")
    return [argument["expression"] for argument in part["arguments"]] if is_sum else []
