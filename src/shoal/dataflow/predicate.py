"""An SQL expression's value for each of a source's rows, in their order."""

import numpy as np

from shoal.dataflow.plan.relational import Select
from shoal.dataflow.sql.syntax import enclosed, quoted
from shoal.dataflow.table import Table, as_source, from_source
from shoal.errors import InputError
from shoal.formats.arrow.arrays import to_numbers
from shoal.formats.source import Comparison, Source
from shoal.runtime.memory.lookups import put
from shoal.runtime.memory.manager import Arena, zeros
from shoal.runtime.memory.pieces import concatenate

_ROW = "shoal:row"
#: Each takes about a millisecond to parse.
_MOST_ALTERNATIVES = 64


def rows_matching(source: Source, sql: str) -> np.ndarray:
    """For each row, in order, whether `sql` is true of it. Only the columns that it names are read."""
    if not isinstance(sql, str):
        raise InputError(f"expected an SQL condition as a string, not {sql!r}")
    _check(source, sql)
    verdicts = _numbered(source).select(
        _ROW, verdict=f"CAST({quoted(sql) if sql in source.names else enclosed(sql)} AS BOOLEAN) IS TRUE"
    )
    arena, parts, count = Arena(), [], 0
    for batch in verdicts._source().batches():
        if batch.num_rows:
            rows = to_numbers(batch.column(0))
            count = max(count, int(rows.max()) + 1)
            parts.append(arena.add(rows[to_numbers(batch.column(1))]))
    mask = zeros(count, np.bool_)
    put(mask, concatenate(parts, np.int64), True)
    return mask


def is_row_wise(source: Source, sql: str) -> bool:
    """Whether its value for a row does not depend on the other rows."""
    node = from_source(source).select(value=sql)._node if isinstance(sql, str) else None
    return isinstance(node, Select) and node.is_local


def alternatives_in(source: Source, sql: str) -> list[list[Comparison]]:
    """Only rows that meet all the comparisons of one of these lists matter to the condition."""
    # These load DuckDB, which most jobs on a graph never need.
    from shoal.dataflow.sql.catalog import unparsed
    from shoal.dataflow.sql.expressions import bounds_in, tree_of

    if sql in source.names or not is_row_wise(source, sql):
        return [[]]
    tree, types = tree_of(sql), from_source(source)._node.types
    if tree["type"] not in ("COMPARE_IN", "CONJUNCTION_OR") or len(tree["children"]) > _MOST_ALTERNATIVES:
        parts = [sql]
    elif tree["type"] == "CONJUNCTION_OR":
        parts = list(map(unparsed, tree["children"]))
    else:
        subject, *values = map(unparsed, tree["children"])
        parts = [f"({subject}) = ({value})" for value in values]
    return [[found for bound in bounds_in(part, types) for found in bound.comparisons()] for part in parts]


def values_of(source: Source, sql: str) -> Source:
    _check(source, sql)
    return as_source(_numbered(source).select(_ROW, value=sql).sort(_ROW).select("value"))


def _check(source: Source, sql: str) -> None:
    from shoal.dataflow.sql.expressions import check_syntax, unnests

    if sql not in source.names:
        check_syntax(sql)
        if unnests(enclosed(sql)):
            raise InputError(
                f"{sql!r} must give one value for each row of {source.label}, so it cannot unnest"
            )


def _numbered(source: Source) -> Table:
    """A subquery or a window in an expression may reorder the rows."""
    return from_source(source).select(*source.names, **{_ROW: "row_number() OVER () - 1"})
