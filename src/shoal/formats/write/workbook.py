"""Rows as an Excel workbook. A value that a spreadsheet would round is written as text."""

import io
import math
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import decoded_type
from shoal.formats.extras import library
from shoal.formats.write.cells import plain_text
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.memory.scratch import scratch_folder

#: Excel's limits. The rows include the header.
MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _MOST_DIGITS = 1 << 20, 1 << 14, 32_767, 15
_ADVICE = "write Parquet or CSV instead"


class _Exact(float):
    """XlsxWriter formats 16 digits, and some floats need 17."""

    def __format__(self, specification: str) -> str:
        return repr(float(self)).upper()


def write_workbook(
    file: pa.NativeFile, schema: pa.Schema, pieces: Iterable[pa.RecordBatch], label: str
) -> None:
    if len(schema) > _MOST_COLUMNS:
        raise InputError(f"cannot write {label}: a sheet holds {_MOST_COLUMNS:,} columns; {_ADVICE}")
    packed = io.BytesIO()
    with scratch_folder() as folder, TemporaryDirectory(dir=folder) as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        book = library("xlsxwriter", label).Workbook(packed, options)
        sheet = book.add_worksheet()
        times = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss"}
        formats = {type: book.add_format({"num_format": pattern}) for type, pattern in times.items()}
        # Without a format, an integer of 12 digits is shown as 1.23457E+11.
        digits = book.add_format({"num_format": "0"})
        try:
            for row, values in enumerate(_rows(schema, pieces, label)):
                check_cancelled()
                for column, value in enumerate(values):
                    if isinstance(value, str):
                        if len(value) > _MOST_CHARACTERS:
                            raise InputError(
                                f"cannot write {label}: {schema.names[column]!r} in row {row} has more than "
                                f"the {_MOST_CHARACTERS:,} characters that a cell holds; {_ADVICE}"
                            )
                        _write_text(sheet, row, column, value)
                    elif isinstance(value, date):
                        sheet.write_datetime(row, column, value, formats[type(value)])
                    elif isinstance(value, bool):
                        sheet.write_boolean(row, column, value)
                    elif value is not None:
                        sheet.write_number(row, column, value, digits if isinstance(value, int) else None)
            book.close()
        finally:
            sheet.row_data_fh.close()
    file.write(packed.getbuffer())


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def _rows(schema: pa.Schema, pieces: Iterable[pa.RecordBatch], label: str) -> Iterator[Iterable[Any]]:
    yield schema.names
    count = 1
    for piece in pieces:
        if (count := count + piece.num_rows) > MOST_ROWS:
            raise InputError(f"cannot write {label}: a sheet holds {MOST_ROWS - 1:,} rows; {_ADVICE}")
        for start in range(0, piece.num_rows, 4096):
            yield from zip(*map(_cells, piece.slice(start, 4096).columns), strict=True)


def _cells(column: pa.Array) -> list[Any]:
    type = decoded_type(column.type)
    if pa.types.is_boolean(type):
        return column.to_pylist()
    texts = plain_text(column).to_pylist()
    if pa.types.is_integer(type):
        read: Any = _integer
    elif pa.types.is_floating(type):
        read = _float
    elif pa.types.is_decimal(type):
        read = _decimal
    elif pa.types.is_date(type) or (pa.types.is_timestamp(type) and type.tz is None):
        read = _time
    else:
        return texts
    return [text and read(text) for text in texts]


def _integer(text: str) -> int | str:
    return int(text) if len(text.lstrip("-")) <= _MOST_DIGITS else text


def _float(text: str) -> float | str:
    return _Exact(text) if math.isfinite(float(text)) else text


def _decimal(text: str) -> float | str:
    return _Exact(text) if sum(map(str.isdigit, text.lstrip("-0."))) <= _MOST_DIGITS else text


def _time(text: str) -> date | str:
    """Excel's calendar is right from March 1900, and its times do not keep small parts of a second."""
    whole, _, fraction = text.partition(".")
    if fraction.strip("0") or whole[4:5] != "-" or not "1900-03" <= whole <= "9999-13":
        return text
    return (date if len(whole) == 10 else datetime).fromisoformat(whole)
