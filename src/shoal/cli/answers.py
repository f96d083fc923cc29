"""What --top, --keep and --flatten do to a command's rows."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from shoal.api.graph import Graph
from shoal.dataflow.sql.syntax import quoted, resolved
from shoal.dataflow.table import Table, from_source
from shoal.errors import InputError
from shoal.graph.storage.tables import vertices_with_id

#: A vertex may have a column called `id` that is not its id.
_ID = "shoal:id"


def vertices_of(graph: Graph) -> Table:
    """The ids, as the first column, and the vertices' columns."""
    return from_source(graph._handle.rows(partial(vertices_with_id, name=_ID), are_vertices=True))


def shaped(
    graph: Graph, job: Callable[[], Table], keep: list[str] | None, top: int | None, flatten: bool
) -> Table:
    kept = _kept_columns(graph, keep) if keep else None  # A misspelt name should cost no run.
    rows = job()
    if kept and "id" not in rows.columns:
        raise InputError(f"--keep needs rows with a column id, and these have {', '.join(rows.columns)}")
    order = rows.columns[: rows.columns.index("id") + 1] if kept else []
    descending = [False] * len(order)
    if top is not None:
        answer = rows.schema.field(1)
        # DuckDB takes NaN for the largest number.
        nans = [f"isnan({quoted(answer.name)})"] * pa.types.is_floating(answer.type)
        order, descending = [*nans, answer.name, rows.columns[0]], [*[False] * len(nans), True, False]
        rows = rows.sort(*order, descending=descending).limit(top)
    if kept:
        for name in kept.columns:
            if name.lower() in map(str.lower, rows.columns):
                raise InputError(f"cannot keep the column {name!r}, since the answer has one of that name")
        rows = rows.join(kept, on={"id": _ID}, how="left").sort(*order, descending=descending)
    return rows.flatten() if flatten else rows


def _kept_columns(graph: Graph, names: list[str]) -> Table:
    vertices = vertices_of(graph)
    if not (columns := vertices.columns[1:]):
        raise InputError("--keep takes a column of the vertices, which have none; give them with --vertices")
    kept = {resolved(name, columns, "--keep: the table of vertices"): None for name in names}
    return vertices.drop(*(name for name in columns if name not in kept)).select(_ID, *kept)
