"""Excel workbooks. A sheet is spooled as CSV, so that its titles, header and types are found as in text."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.large_integers import EXACT_BELOW
from shoal.formats.csv.delimited import DelimitedSource
from shoal.formats.csv.layout import find_layout
from shoal.formats.extras import library, parsing
from shoal.formats.fs.input_file import InputFile
from shoal.formats.options import ReadOptions, Role
from shoal.formats.source import Source
from shoal.formats.text.decoding import Text
from shoal.runtime.cancellation import check_cancelled, interruptible
from shoal.runtime.memory.scratch import spooled

#: The option `sheet` is for the edges.
_VERTEX_ADVICE = "save the vertices as a file of their own, or pass vertices=shoal.read(path, sheet=...)"
#: A formula and then no value. Only one of text, which has t="str", may have an empty value.
_BARE_FORMULA = (
    rb"<(?:\w+:)?f\b[^>]*+>(?:[^<]*+</[\w:]+>)?\s*(?:<[\w:]+\s*/>|<[\w:]+>%b</[\w:]+>)?\s*</(?:\w+:)?c>"
)


def open_workbook(file: InputFile, options: ReadOptions, role: Role, expected: Sequence[str]) -> Source:
    calamine = library("python_calamine", file.label)
    content = io.BytesIO(file.read())
    with parsing(file.label, "a workbook"):
        book = calamine.CalamineWorkbook.from_filelike(content)
        sheets = [
            metadata for metadata in book.sheets_metadata if metadata.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        visible = [
            metadata.name for metadata in sheets if metadata.visible == calamine.SheetVisibleEnum.Visible
        ]
        sheet = interruptible(lambda: _chosen(book, visible, options.sheet, file.label, role))
        if cell := _uncomputed_cell(ZipFile(content), sheet.name):
            raise InputError(
                f"{file.label}, sheet {sheet.name!r}: the formula in {cell} has no saved value; open the "
                "workbook in Excel or LibreOffice, recalculate and save it, or write plain values"
            )
        lines = _lines(sheet, calamine.CellError)
        contents = pa.py_buffer(spooled(lambda copy: copy.writelines(lines)))
    text = Text(InputFile(file.label, contents), None, options.skip_rows)
    options = ReadOptions("csv", options.header, options.names, options.types, ",", options.decimal or ".")
    source = DelimitedSource(text, find_layout(text, "csv", options, role, expected), options)
    titles = [detail for detail in source.reading.details if detail[0] == "title rows"]
    source.reading = replace(source.reading, format="xlsx", details=(("sheet", sheet.name), *titles))
    return source


def _chosen(book: Any, visible: list[str], wanted: str | int | None, label: str, role: Role) -> Any:
    names = book.sheet_names
    if wanted is None:
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in visible or names]
        filled = [sheet for sheet in sheets if sheet.height]
        if len(filled) > 1:
            advice = _VERTEX_ADVICE if role == "vertices" else "name one with --sheet (sheet= in Python)"
            raise InputError(
                f"{label} has the sheets {', '.join(repr(found.name) for found in filled)}; {advice}"
            )
        return (filled or sheets)[0]
    if type(wanted) is int and 0 <= wanted < len(names):
        wanted = names[wanted]
    if wanted not in names:
        raise InputError(f"{label} has no sheet {wanted!r}, only {', '.join(map(repr, names))}")
    return book.get_sheet_by_name(wanted, load_merged_cells=False)


def _uncomputed_cell(archive: ZipFile, sheet: str) -> str | None:
    """Libraries write formulas without computing them, and Calamine takes those for empty cells."""
    if "xl/workbook.xml" not in archive.namelist():
        return None
    book = archive.read("xl/workbook.xml")
    entry = next(
        element for element in fromstring(book).iterfind(".//{*}sheet") if element.get("name") == sheet
    )
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(relation.attrib["Target"] for relation in links if relation.get("Id") == link).lower()
    cells = archive.read(
        next(name for name in archive.namelist() if f"/{name.lower()}" in (target, f"/xl/{target}"))
    )
    if b"</f>" not in cells and b":f>" not in cells:
        return None
    # XlsxWriter saves 0 for a formula, and asks Excel to compute them all.
    for formula in re.finditer(_BARE_FORMULA % (b"0?" if b'fullCalcOnLoad="1"' in book else b""), cells):
        tag = cells[cells.rfind(b"<", 0, formula.start()) : formula.start()].decode()
        if 't="str"' not in tag:
            return name[1] if (name := re.search(r'\br="(\w+)"', tag)) else "a cell"
    return None


def _lines(sheet: Any, error_class: Any) -> Iterator[bytes]:
    """A line for each row from the sheet's first, so that messages give the numbers that Excel shows."""

    def field(cell: Any) -> str:
        if isinstance(cell, float):
            # Excel holds integers as floats. One from 2^53 may be rounded, and must not look exact.
            return str(int(cell)) if cell.is_integer() and abs(cell) < EXACT_BELOW else repr(cell)
        if isinstance(cell, bool):
            return str(cell).lower()
        text = "" if cell is None or isinstance(cell, error_class) else str(cell)
        return text if text.isalnum() or not text else '"' + text.replace('"', '""') + '"'

    if not sheet.height:
        return
    top, _ = sheet.start
    yield b"\n" * top
    for row in sheet.to_python(skip_empty_area=True, preserve_errors=True, empty_as_none=True):
        check_cancelled()
        yield f"{','.join(map(field, row))}\n".encode()
