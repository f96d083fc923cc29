"""Arrow tables as pandas and Polars frames in which integers stay integers."""

from contextlib import suppress
from typing import Any

import pyarrow as pa

from shoal.formats.arrow.arrays import leaves


def pandas_frame(rows: pa.Table) -> Any:
    import pandas

    rows = _with_narrow_integers(rows)
    frame = rows.to_pandas(ignore_metadata=True)
    # Arrow makes floats of integers that stand beside a null.
    for position, column in enumerate(rows.columns):
        inside = (leaf for chunk in column.chunks for leaf in leaves(chunk))
        if not any(leaf.null_count and pa.types.is_integer(leaf.type) for leaf in inside):
            continue
        if pa.types.is_integer(column.type):
            kind = f"{'U' if pa.types.is_unsigned_integer(column.type) else ''}Int{column.type.bit_width}"
            frame.isetitem(position, pandas.api.types.pandas_dtype(kind).__from_arrow__(column))
        else:
            frame.isetitem(position, pandas.Series(column.to_pylist(), dtype=object))
    return frame


def polars_frame(rows: pa.Table) -> Any:
    import polars

    return polars.DataFrame(_with_narrow_integers(rows))


def _with_narrow_integers(rows: pa.Table) -> pa.Table:
    """DuckDB's sums and counts have 128 bits, so Arrow holds them as decimals. Most fit int64."""
    for position, field in enumerate(rows.schema):
        if field.type == pa.decimal128(38, 0):
            with suppress(pa.ArrowInvalid):
                rows = rows.set_column(position, field.name, rows.column(position).cast(pa.int64()))
    return rows
