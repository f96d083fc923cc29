"""From a graph and the arguments of `Graph.draw` to a Picture."""

import textwrap
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.api.drawing import graphviz
from shoal.api.drawing.part import DrawnPart, most_connected_part
from shoal.api.drawing.picture import Picture
from shoal.api.drawing.scales import GREY, PALETTE, USUAL_SIZE, Values, color_scale, size_scale
from shoal.api.drawing.scene import MOST_PARALLEL, Legend, Mark, scene
from shoal.api.handle import GraphHandle
from shoal.api.loading import rows_of
from shoal.api.preview import size_in_words
from shoal.dataflow.result import Result
from shoal.dataflow.table import Table, from_source
from shoal.errors import InputError, warn
from shoal.formats.arrow.arrays import whole
from shoal.formats.write.cells import shown_values
from shoal.graph import operations
from shoal.graph.ids.dictionary import has_kinds
from shoal.graph.storage import derived
from shoal.graph.storage.store import Store
from shoal.runtime.monitor.watching import watched
from shoal.runtime.monitor.words import printable

_LETTERS_PER_LINE, _LINES = 20, 2


@watched()
def draw(graph: GraphHandle, color: Any, size: Any, label: Any) -> Picture:
    graphviz.check_installed()
    part = most_connected_part(graph)
    drawn = _DrawnVertices(graph.derived(_drawn_part, part.indexes))
    ids = drawn.ids
    shows_kinds = color is None and has_kinds(ids.type)
    colors, sizes, legends = [PALETTE[0]] * len(ids), [USUAL_SIZE] * len(ids), []

    if color is not None or shows_kinds:
        values = Values("kind", ids.field("kind")) if shows_kinds else drawn.values("color", color)
        title, colors, color_rows = color_scale(values)
        legends.append(_legend(title, [(look, 11, text) for look, text in color_rows]))
    if size is not None:
        title, sizes, size_rows = size_scale(drawn.values("size", size))
        legends.append(_legend(title, [(GREY, look or 0, text) for look, text in size_rows]))
    if label is False:
        labels = [""] * len(ids)
    elif label is None or label is True:
        labels = _texts(ids.field("id") if shows_kinds else ids)
    else:
        labels = _texts(drawn.values("label", label).array)

    marks = [Mark(*fields) for fields in zip(colors, sizes, map(_lines, labels), strict=True)]
    summary, caption = _caption(graph, part)
    dot = scene(marks, part.edge_counts, graph.facts.directed, legends, caption)
    return Picture(dot, summary, drawn.read_from)


class _DrawnVertices:
    """The vertices in the picture, and the values that an argument gives them."""

    def __init__(self, subgraph: GraphHandle) -> None:
        self._subgraph, self.read_from = subgraph, subgraph.read_from
        self.ids: pa.Array = subgraph.value(_ids)

    def values(self, option: str, given: Any) -> Values:
        if isinstance(given, str):
            return Values(given, self._subgraph.value(_column, option, given))
        if np.isscalar(given) or isinstance(given, list | tuple):
            raise InputError(
                f"{option} takes the name of a vertex column, or a table of `id` and one value column, "
                f"not a value of type {type(given).__name__}"
            )
        rows = given if isinstance(given, Table) else rows_of(given)
        table = rows if isinstance(rows, Table) else from_source(rows)
        names = [name for name in table.columns if name != "id"]
        # The first column of a Result is its main answer, such as `degree` or `distance`.
        if "id" not in table.columns or not names or (len(names) > 1 and not isinstance(given, Result)):
            raise InputError(
                f"{option} takes a table of `id` and one value column, but this one has "
                f"{', '.join(table.columns)}"
            )
        argument = self._subgraph.table_argument(rows_of(table))
        joined = self._subgraph.derived(operations.with_vertices, argument, "id")
        self.read_from |= joined.read_from
        array = joined.value(_column, option, names[0])
        if len(array) and array.null_count == len(array):
            warn(f"the table for {option} has no value for any vertex in the picture")
        return Values(names[0], array)


def _drawn_part(store: Store, indexes: np.ndarray) -> Store:
    rows = indexes - (store.ids.kept.start - store.ids.bounds[0])
    return derived.subgraph(store, None, rows[(rows >= 0) & (rows < len(store.ids.own))])


def _of_all_workers(store: Store, own: pa.Array) -> pa.Array:
    return pa.concat_arrays(store.communicator.all_gather(own))


def _ids(store: Store) -> pa.Array:
    return _of_all_workers(store, store.ids.own.values)


def _column(store: Store, option: str, name: str) -> pa.Array:
    if name in store.vertex_columns:
        return _of_all_workers(store, whole(store.vertex_columns[name].values))
    if name == "id":
        return _ids(store)
    names = ", ".join(["id", *store.vertex_columns])
    raise InputError(f"{option}: the vertices have no column {name!r}; they have {names}")


def _texts(array: pa.Array) -> list[str]:
    """A struct is its parts with commas between them, and null is no text."""
    if pa.types.is_struct(array.type):
        return [", ".join(filter(None, parts)) for parts in zip(*map(_texts, array.flatten()), strict=True)]
    return [text or "" for text in shown_values(array)]


def _lines(text: str) -> list[str]:
    """The start of a text, in short lines. Control characters are spelled out, since XML cannot hold them."""
    start = " ".join(text.split())[: 2 * _LINES * _LETTERS_PER_LINE]
    # Joiners shape Persian and Indic words, and emoji.
    shown = "".join(letter if letter in "\u200c\u200d" else printable(letter) for letter in start)
    is_wide = any(unicodedata.east_asian_width(letter) == "W" for letter in shown)
    lines = textwrap.wrap(shown, _LETTERS_PER_LINE * 2 // 3 if is_wide else _LETTERS_PER_LINE)
    return lines if len(lines) <= _LINES else [*lines[: _LINES - 1], lines[_LINES - 1] + "…"]


def _legend(title: str, rows: list[tuple[str | None, float, str]]) -> Legend:
    marks = [Mark(color, diameter, [" ".join(_lines(text))]) for color, diameter, text in rows]
    return Legend(" ".join(_lines(title)), marks)


def _caption(graph: GraphHandle, part: DrawnPart) -> tuple[str, list[str]]:
    """What is drawn, in a phrase, and the lines that the picture needs below it."""
    summary, lines = size_in_words(len(part.indexes), int(part.edge_counts.sum())), []
    if len(part.indexes) < graph.facts.vertex_count:
        summary += f", of {size_in_words(graph.facts.vertex_count, graph.facts.edge_count)}"
        lines.append(f"The most connected part: {summary}.")
    if not len(part.indexes):
        lines.append("The graph has no vertices.")
    if (part.edge_counts > MOST_PARALLEL).any():
        lines.append(f"A thick line stands for more than {MOST_PARALLEL} parallel edges.")
    return summary, lines
