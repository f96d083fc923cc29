"""A table's first rows, and how a terminal and a notebook show them."""

from dataclasses import replace
from html import escape
from typing import NamedTuple
from unicodedata import combining, east_asian_width

import pyarrow as pa

from shoal.dataflow.plan.nodes import Node, Scan, postorder
from shoal.formats.arrow.arrays import is_numeric, is_text
from shoal.formats.source import MemorySource, Source
from shoal.formats.write.cells import shown_values
from shoal.runtime.monitor.words import printable, shortened

_ROWS, _COLUMNS, _LETTERS = 10, 40, 80
NOT_RUN = "Not run yet. head() shows its first rows."


class HeadSource(MemorySource):
    """The rows that a user has asked to see, so all of them are shown."""


class _Preview(NamedTuple):
    rows: pa.Table
    #: Such as "The first 10 of 32 rows".
    caption: str


def head_of(node: Node, count: int) -> HeadSource:
    if isinstance(node, Scan):
        source = node.source
    else:
        from shoal.dataflow.plan.relational import Limit
        from shoal.dataflow.sources import SpooledSource

        source = SpooledSource(Limit(node, count))
    rows = _first_rows(source, count, source.names)
    codes = tuple(name for name in source.numerals if is_text(rows.schema.field(name).type))
    head = HeadSource(rows, source.label, replace(source.reading, numerals=codes))
    head.read_from = frozenset().union(*(each.read_from for each in postorder(node)))
    return head


def _first_rows(source: Source, count: int, columns: list[str]) -> pa.Table:
    batches, left = [], count
    for batch in source.first_batches(columns, count) if count else ():
        batches.append(batch[:left])
        if not (left := left - batches[-1].num_rows):
            break
    schema = source.schema
    return pa.Table.from_batches(batches, pa.schema(map(schema.field, columns)))


def _preview(node: Node) -> _Preview:
    if isinstance(node, Scan):
        source, count = node.source, node.source.row_count
        most = source.row_count if isinstance(source, HeadSource) else _ROWS
    else:
        source, count, most = head_of(node, _ROWS + 1), None, _ROWS
    rows = _first_rows(source, most + 1, source.names[:_COLUMNS])
    if rows.num_rows <= most:
        caption = f"{rows.num_rows:,} row{'s' * (rows.num_rows != 1)}"
    else:
        caption = f"The first {most} rows" if count is None else f"The first {most} of {count:,} rows"
    caption += f", and {_COLUMNS} of {len(source.names):,} columns" * (len(source.names) > _COLUMNS)
    return _Preview(rows[:most], caption)


def as_text(node: Node, facts: str = "") -> str:
    """The first rows in aligned columns, with numbers to the right."""
    preview, columns = _preview(node), []
    for field, values in zip(preview.rows.schema, _cells(preview.rows), strict=True):
        cells = ["null" if value is None else shortened(value, _LETTERS) for value in (field.name, *values)]
        width = max(map(_width, cells))
        pads = [" " * (width - _width(cell)) for cell in cells]
        sides = (pads, cells) if is_numeric(field.type) else (cells, pads)
        name, *rest = map("".join, zip(*sides, strict=True))
        columns.append([name, "-" * width, *rest])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    return "\n".join([*lines, f"({preview.caption}{printable(facts)})"])


def as_html(node: Node, facts: str = "") -> str:
    preview = _preview(node)
    rows = zip(*_cells(preview.rows), strict=True)
    body = "".join(f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in rows)
    table = f"<table>{_head(preview.rows.schema)}<tbody>{body}</tbody></table>"
    return f"{table}<p>{preview.caption}{escape(facts)}</p>"


def plan_as_html(node: Node) -> str:
    head = f"<table>{_head(node.output_schema)}</table>" if node.known else ""
    return f"{head}<pre>{NOT_RUN}\n{escape(node.outline())}</pre>"


def _cells(rows: pa.Table) -> list[list[str | None]]:
    return [[cell for chunk in column.chunks for cell in shown_values(chunk)] for column in rows.columns]


def _width(text: str) -> int:
    """In a terminal's cells."""
    return sum(0 if combining(letter) else 1 + (east_asian_width(letter) in "WF") for letter in text)


def _head(schema: pa.Schema) -> str:
    cells = (
        f"<th>{_text(field.name)}<br><small>{_text(str(field.type))}</small></th>"
        for field in [*schema][:_COLUMNS]
    )
    return f"<thead><tr>{''.join(cells)}</tr></thead>"


def _text(value: str | None) -> str:
    if value is None:
        return "<i>null</i>"
    text = escape(shortened(value, _LETTERS))
    # A notebook looks for formulas everywhere but in code.
    return f"<code>{text}</code>" if "$" in text or "\\" in text else text
