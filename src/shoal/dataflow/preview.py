"""A table as a notebook shows it."""

from html import escape

import pyarrow as pa

from shoal.dataflow.plan.nodes import Node, Scan
from shoal.formats.write.cells import shown_values
from shoal.runtime.monitor.words import shortened

_ROWS, _COLUMNS, _LETTERS = 10, 40, 80


def as_html(node: Node, caption: str = "") -> str:
    """The first rows, if they can be read without running a query; else the columns and the plan."""
    if not isinstance(node, Scan):
        head = f"<table>{_head(node.output_schema)}</table>" if node.known else ""
        return f"{head}<pre>Not run yet. to_arrow() runs it.\n{escape(node.outline())}</pre>"
    source = node.source
    batches = (batch for batch in source.batches(source.names[:_COLUMNS]) if batch.num_rows)
    first = next(batches, None)
    rows = [] if first is None else zip(*map(shown_values, first[:_ROWS].columns), strict=True)
    body = "".join(f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in rows)
    count = getattr(source, "row_count", None)
    size = "The first rows" if count is None else f"{count:,} row{'s' * (count != 1)}"
    size += f", and {_COLUMNS} of {len(source.names):,} columns" * (len(source.names) > _COLUMNS)
    return f"<table>{_head(source.schema)}<tbody>{body}</tbody></table><p>{size}{escape(caption)}</p>"


def _head(schema: pa.Schema) -> str:
    cells = (
        f"<th>{_text(field.name)}<br><small>{_text(str(field.type))}</small></th>"
        for field in [*schema][:_COLUMNS]
    )
    return f"<thead><tr>{''.join(cells)}</tr></thead>"


def _text(value: str | None) -> str:
    if value is None:
        return "<i>null</i>"
    # In a span of its own, a dollar sign starts no formula.
    return escape(shortened(value, _LETTERS)).replace("$", "<span>$</span>")
