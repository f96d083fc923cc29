"""Where tables come from."""

from collections.abc import Sequence
from typing import Any, Unpack

from shoal.dataflow.foreign import foreign_source
from shoal.dataflow.table import Table, from_source
from shoal.errors import InputError
from shoal.formats.fs.paths import PathName
from shoal.formats.keywords import ReadKeywords, read_options, shows_read_keywords
from shoal.formats.open import open_source
from shoal.runtime.scheduler.futures import Future


@shows_read_keywords
def read(paths: PathName | Sequence[PathName], **keywords: Unpack[ReadKeywords]) -> Table:
    """Files, globs or folders as one table. Whatever is not stated is found from the name and the content.

    format: such as "csv" or "parquet"; "lines" gives raw lines.
    header: whether the first row of text holds the column names.
    names, types: the columns' names, and the types of some of them by name.
    delimiter, decimal, encoding: how text is written.
    skip_rows: how many lines at the top of each file to leave out.
    quote, escape: the character around a field, or None; and the one before a quote inside a field.
    sheet: which worksheet of a workbook to read.
    origin: add the columns `file` and `row`.
    """
    return from_source(open_source(paths, read_options("read", keywords)))


def table(rows: Any, /) -> Table:
    """A Table from Arrow, pandas, Polars, a DuckDB relation, a dict of columns or any `__arrow_c_stream__`.

    A stream is read now, into scratch space, so that the table can be read many times. A list of futures
    gives a partition for each.
    """
    rows = [rows] if isinstance(rows, Future) else rows
    if isinstance(rows, list | tuple) and not rows:
        raise InputError("the list of futures is empty, so the table's columns are unknown")
    if isinstance(rows, list | tuple) and any(isinstance(item, Future) for item in rows):
        if not all(isinstance(item, Future) for item in rows):
            raise InputError("a table is made from a list of futures alone, but this list holds other values")
        from shoal.dataflow.plan.operators import Futures

        return Table(Futures(list(rows)))
    return rows if isinstance(rows, Table) else from_source(foreign_source(rows))
