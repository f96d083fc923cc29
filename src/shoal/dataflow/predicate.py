"""An SQL expression's value for each of a source's rows, in their order."""

import numpy as np

from shoal.dataflow.plan.relational import Select
from shoal.dataflow.sql.syntax import enclosed
from shoal.dataflow.table import Table, as_source, from_source
from shoal.errors import InputError
from shoal.formats.arrow.arrays import to_numbers
from shoal.formats.source import Source
from shoal.runtime.memory.lookups import put
from shoal.runtime.memory.manager import Arena, zeros
from shoal.runtime.memory.pieces import concatenate

_ROW = "shoal:row"


def rows_matching(source: Source, sql: str) -> np.ndarray:
    """For each row, in order, whether `sql` is true of it. Only the columns that it names are read."""
    if not isinstance(sql, str):
        raise InputError(f"expected an SQL condition as a string, not {sql!r}")
    verdicts = _numbered(source).select(_ROW, verdict=f"CAST({enclosed(sql)} AS BOOLEAN) IS TRUE")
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
    node = from_source(source).select(value=sql)._node
    return isinstance(node, Select) and node.is_local


def values_of(source: Source, sql: str) -> Source:
    return as_source(_numbered(source).select(_ROW, value=sql).sort(_ROW).select("value"))


def _numbered(source: Source) -> Table:
    """A subquery or a window in an expression may reorder the rows."""
    return from_source(source).select(*source.names, **{_ROW: "row_number() OVER () - 1"})
