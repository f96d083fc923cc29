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
    """Open files, globs or folders as one table.

    Whatever is not stated is found from the name and the content. The rows are read when they are asked
    for.

    Parameters
    ----------
    paths
        A file, a glob, a folder or an `s3://` URL, or a list of them.
    format
        Such as `"csv"` or `"parquet"`. `"lines"` gives raw lines.
    header
        Whether the first row of text holds the column names.
    names
        Names for the columns.
    types
        The types of some columns by name, as in `{"zip": "string"}`.
    delimiter, decimal, encoding
        The text between fields, the decimal mark, and the encoding of text that is not UTF-8.
    skip_rows
        How many lines at the top of each file to leave out.
    quote, escape
        The character around a field, or None; and the one before a quote inside a field.
    sheet
        Which worksheet of a workbook to read.
    origin
        Add the columns `file` and `row`.

    Returns
    -------
    Table
        The rows of all the files, in order.

    Raises
    ------
    InputError
        If no file matches, a file cannot be read, or the files have different columns.

    Examples
    --------
    >>> shoal.table({"zip": ["02139", "10001"], "people": [3, 5]}).write("places.csv")
    >>> shoal.read("places.csv").head()
    zip    people
    -----  ------
    02139       3
    10001       5
    (2 rows)
    """
    return from_source(open_source(paths, read_options("read", keywords)))


def table(rows: Any, /) -> Table:
    """Make a Table from data in memory, or from another library's table.

    A stream is read now, into scratch space, so that the table can be read many times.

    Parameters
    ----------
    rows
        A dict of columns, an Arrow table, a pandas or Polars frame, a DuckDB relation, or any object
        with `__arrow_c_stream__`. A list of futures gives a partition for each.

    Returns
    -------
    Table
        The same rows.

    Raises
    ------
    InputError
        If `rows` is none of these, has no columns or two of one name, or has a column that no one type
        holds.

    Examples
    --------
    >>> shoal.table({"name": ["Ash", "Birch"], "age": [31, None]})
    name    age
    -----  ----
    Ash      31
    Birch  null
    (2 rows)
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
