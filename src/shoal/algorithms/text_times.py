"""Makes a condition compare ISO 8601 text as times, since that is how a CSV file holds them.

Letter by letter, times are in the wrong order if their offsets or their separators differ.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import pyarrow as pa

from shoal.algorithms.times import OFFSET
from shoal.dataflow.sql.catalog import Tree, unparsed
from shoal.dataflow.sql.expressions import COMPARISONS, edited, has_class, tree_of
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_strings, is_text
from shoal.formats.arrow.long_columns import slices
from shoal.graph.storage.store import Store
from shoal.runtime.lazy import LazyModule

pc = LazyModule("pyarrow.compute")

_TYPES = {"TIMESTAMP": pa.timestamp("us"), "TIMESTAMPTZ": pa.timestamp("us", "UTC")}


def with_times(sql: str, type_of: Callable[[Tree], str | None]) -> str:
    """With a cast on each column of ISO text that it compares, adds to or subtracts.

    For an operand that is a column of text, `type_of` gives its `time_type`. For any other it gives None.
    """

    def edit(part: Tree) -> Tree:
        operands = _operands(part)
        literals = [operand.get("literal", {}) for operand in operands]
        texts = [literal["text"] for literal in literals if literal.get("kind") == "STRING"]
        if not all(_types_of(from_strings([text])) for text in texts):
            return part
        columns = [(operand, kind) for operand in operands if (kind := type_of(operand))]
        if all(kind in _TYPES for _, kind in columns):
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
    column_type = cache(partial(time_type, store, "edge"))

    def type_of(operand: Tree) -> str | None:
        name = texts.get(".".join(operand.get("column_names", ())).lower())
        return name and column_type(name)

    return with_times(sql, type_of)


def time_type(store: Store, kind: str, name: str) -> str:
    """The SQL type as which an edge's or a vertex's text compares. Ids stay text. This is a collective."""
    columns = store.edge_columns if kind == "edge" else store.vertex_columns
    if name not in columns:
        return "VARCHAR"
    types = set[str]()
    for piece in slices(columns[name].values):
        types |= _types_of(piece.drop_null()) or {"VARCHAR"}
        if "VARCHAR" in types:
            break
    types = types.union(*store.communicator.all_gather(types)) - {"NULL"}
    if types == _TYPES.keys():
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


def _types_of(texts: pa.Array) -> set[str]:
    """Those of the texts, or none if one of them is no time."""
    if not len(texts):
        return {"NULL"}
    with suppress(pa.ArrowInvalid):
        name = "TIMESTAMPTZ" if OFFSET.search(texts[0].as_py()) else "TIMESTAMP"
        texts[:1].cast(_TYPES[name])  # Arrow is slow to refuse many texts.
        with suppress(pa.ArrowInvalid):
            texts.cast(_TYPES[name])
            return {name}
        has_offset = pc.match_substring_regex(texts, OFFSET.pattern)
        texts.filter(has_offset).cast(_TYPES["TIMESTAMPTZ"])
        texts.filter(pc.invert(has_offset)).cast(_TYPES["TIMESTAMP"])
        return set(_TYPES)
    return set()
