"""The vertices that an SQL condition or a table of ids chooses. Naming a few takes no pass over the rest."""

from bisect import bisect_left, bisect_right
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.dataflow.predicate import alternatives_in, is_row_wise, rows_matching
from shoal.errors import InputError
from shoal.formats.arrow.arrays import is_text
from shoal.formats.source import Comparison, Source
from shoal.graph.ingest.choose_columns import id_columns
from shoal.graph.ingest.vertex_tables import listed_vertices
from shoal.graph.storage.derived import are_few, flags_at, vertex_subset
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import edge_table, vertex_table
from shoal.runtime.memory.pieces import positions_where


def chosen_vertices(store: Store, choice: str | Source) -> np.ndarray:
    """Their rows among the vertices that this worker keeps, in order. This is a collective."""
    count = len(store.ids.own)
    if not isinstance(choice, str):
        listed = listed_vertices(store, choice, id_columns(choice, "id", store.origin.source))
        if are_few(len(listed), count):
            return np.unique(listed).astype(np.int64)
        flags = flags_at(listed, count)
    elif store.communicator.is_alone or is_row_wise(vertex_table(store), choice):
        own = Store(store.ids.own, EdgeList([]), store.directed, store.origin, {}, store.vertex_columns)
        ranges = [_range_of(own, bounds) for bounds in alternatives_in(vertex_table(own), choice)]
        if are_few(sum(map(len, ranges)), count):
            few = np.unique(np.concatenate([np.arange(span.start, span.stop) for span in ranges]))
            return few[rows_matching(vertex_table(vertex_subset(own, few, shares=True)[0]), choice)]
        flags = rows_matching(vertex_table(own), choice)
    else:
        from shoal.graph.distributed.gathering import flags_from_first, vertices_on_first

        whole = vertices_on_first(store)
        flags = flags_from_first(lambda: rows_matching(vertex_table(whole), choice), count)
    return positions_where(len(flags), flags.__getitem__)


def flags_of(store: Store, choice: str | Source | None) -> np.ndarray | None:
    """As `chosen_vertices`, with a flag for each vertex that this worker keeps."""
    return None if choice is None else flags_at(chosen_vertices(store, choice), len(store.ids.own))


def chosen_edges(store: Store, condition: str) -> np.ndarray:
    """A flag for each of this worker's edges. This is a collective."""
    if store.communicator.is_alone or is_row_wise(edge_table(store), condition):
        return rows_matching(edge_table(store), condition)
    from shoal.graph.distributed.gathering import flags_from_first, whole_on_first

    whole = whole_on_first(replace(store, vertex_columns={}))
    return flags_from_first(lambda: rows_matching(edge_table(whole), condition), len(store.edges))


def first_unknown(store: Store, ids: list[Any]) -> tuple[int, str] | None:
    """The position of the first of these that is not a vertex, and what is wrong with it."""
    if store.communicator.rank:  # the first worker answers
        return None
    with suppress(InputError):
        store.ids.indexes(ids, "the id")
        return None
    for position, id in enumerate(ids):
        try:
            store.ids.index(id, "the id")
        except InputError as error:
            return position, str(error)
    return None


def _range_of(store: Store, comparisons: list[Comparison]) -> range:
    """The indexes of the ids that meet those of the comparisons that are of the id."""
    ids, start, stop = store.ids, 0, store.vertex_count
    kind = int if pa.types.is_integer(ids.type) else str if is_text(ids.type) else None
    for column, operator, value in comparisons:
        if type(value) is kind and column not in store.vertex_columns:
            first, after = bisect_left(ids, value), bisect_right(ids, value)
            start = max(start, {"=": first, ">=": first, ">": after}.get(operator, start))
            stop = min(stop, {"=": after, "<=": after, "<": first}.get(operator, stop))
    return range(start, stop)
