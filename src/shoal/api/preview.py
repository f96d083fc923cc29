"""A graph as a notebook shows it. Only its first edges are read, and no column is loaded."""

from html import escape
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.api.handle import GraphHandle
from shoal.formats.arrow.arrays import whole
from shoal.formats.write.cells import shown_values
from shoal.graph.storage.store import Store
from shoal.runtime.monitor.words import shortened

_EDGES, _COLUMNS, _LETTERS = 5, 20, 60


class _Outline(NamedTuple):
    id_type: pa.DataType
    weight: str | None
    vertex_columns: list[str]
    edge_columns: list[str]
    first_edges: list[tuple[str | None, str | None]]


def size_in_words(vertex_count: int, edge_count: int) -> str:
    vertices = "1 vertex" if vertex_count == 1 else f"{vertex_count:,} vertices"
    return f"{vertices} and {edge_count:,} edge{'s' * (edge_count != 1)}"


def as_html(graph: GraphHandle) -> str:
    facts = graph.facts
    outline: _Outline = graph.value(_outline)
    arrow = "→" if facts.directed else "—"
    edges = [f"{_text(source)} {arrow} {_text(target)}" for source, target in outline.first_edges]
    rows = {
        "Ids": _text(str(outline.id_type)),
        "Weight": "" if outline.weight is None else _text(outline.weight),
        "Vertex columns": _listed(outline.vertex_columns),
        "Edge columns": _listed(outline.edge_columns),
        "First edges": "<br>".join(edges + ["…"] * (facts.edge_count > len(edges))),
    }
    style = 'style="text-align: left; vertical-align: top"'
    body = "".join(
        f"<tr><th {style}>{name}</th><td {style}>{cell or '<i>none</i>'}</td></tr>"
        for name, cell in rows.items()
    )
    kind = "A directed" if facts.directed else "An undirected"
    return (
        f"<p>{kind} graph of {size_in_words(facts.vertex_count, facts.edge_count)}</p><table>{body}</table>"
    )


def _outline(store: Store) -> _Outline:
    count = min(_EDGES - store.first_position, len(store.edges))
    ends = map(store.global_indexes, store.edges.take(np.arange(count)))
    sources, targets = (shown_values(whole(store.ids.take(indexes))) for indexes in ends)
    edges = [*chain(*store.communicator.all_gather(list(zip(sources, targets, strict=True))))]
    return _Outline(store.ids.type, store.weight, [*store.vertex_columns], [*store.edge_columns], edges)


def _listed(names: list[str]) -> str:
    more = [f"and {len(names) - _COLUMNS:,} more"] if len(names) > _COLUMNS else []
    return ", ".join([*map(_text, names[:_COLUMNS]), *more])


def _text(value: str | None) -> str:
    # MathJax looks for no formula inside <code>.
    return f"<code>{escape(shortened(value or '', _LETTERS))}</code>"
