"""What a person sees. Text that comes from data is never taken for markup or control codes."""

import sys
from contextvars import ContextVar
from typing import TYPE_CHECKING

from shoal.runtime.monitor.log import log
from shoal.runtime.monitor.words import printable

if TYPE_CHECKING:
    import pyarrow as pa

    from shoal.dataflow.table import Table

PREVIEW_ROWS = 20
#: Set by --log-json, and still so when the command has failed.
logs_json = ContextVar("logs JSON", default=False)


def tell(message: str) -> None:
    if logs_json.get():
        log("message", {"text": message})
        return
    print("shoal:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def first_rows(table: "Table") -> tuple["pa.Table", int]:
    """The rows that a terminal shows, and how many there are in all. A lazy table makes only the first."""
    import pyarrow as pa

    source, first, seen = table._source(), [], 0
    for batch in source.batches():
        first.append(batch[: PREVIEW_ROWS - seen])
        if (seen := seen + batch.num_rows) > PREVIEW_ROWS:
            break
    return pa.Table.from_batches(first, source.schema), table.count() if seen > PREVIEW_ROWS else seen


def show_rows(first: "pa.Table", count: int) -> None:
    """Print the first rows as a table, and say how many there are."""
    import pyarrow as pa
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    from shoal.formats.write.cells import shown_values

    def shown(column: pa.Array) -> list[Text]:
        values = shown_values(column)
        return [Text("null", "dim") if value is None else Text(printable(value)) for value in values]

    table = Grid(box=box.SIMPLE_HEAD, show_edge=False)
    for field in first.schema:
        numeric = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
        table.add_column(Text(printable(field.name)), justify="right" if numeric else "left", overflow="fold")
    for batch in first.to_batches():
        for row in zip(*map(shown, batch.columns), strict=True):
            table.add_row(*row)
    console = Console()
    console.print(table)
    if count > PREVIEW_ROWS:
        console.print(Text(f"The first {PREVIEW_ROWS} of {count:,} rows; -o FILE writes them all.", "dim"))
