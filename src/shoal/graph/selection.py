"""The vertices that an SQL condition or a table of ids chooses. Naming a few takes no pass over the rest."""

from bisect import bisect_left, bisect_right
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.dataflow.predicate import alternatives_in, rows_matching
from shoal.errors import InputError
from shoal.formats.arrow.arrays import is_text
from shoal.formats.source import Comparison, Source
from shoal.graph.ingest.build import listed_vertices
from shoal.graph.ingest.choose_columns import id_columns
from shoal.graph.storage.derived import are_few, flags_at, vertex_subset
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import vertex_table
from shoal.runtime.memory.pieces import positions_where


def chosen_vertices(store: Store, choice: str | Source) -> np.ndarray:
    """Their indexes, in order. This is a collective."""
    return store.communicator.broadcast(lambda: _indexes(store, choice), np.int64)


def first_unknown(store: Store, ids: list[Any]) -> tuple[int, str] | None:
    """The position of the first of these that is not a vertex, and what is wrong with it."""
    with suppress(InputError):
        store.ids.indexes(ids, "the id")
        return None
    for position, id in enumerate(ids):
        try:
            store.ids.index(id, "the id")
        except InputError as error:
            return position, str(error)
    return None


def _indexes(store: Store, choice: str | Source) -> np.ndarray:
    if not isinstance(choice, str):
        listed = listed_vertices(store, choice, id_columns(choice, "id", store.origin.source))
        if are_few(len(listed), store.vertex_count):
            return np.unique(listed).astype(np.int64)
        flags = flags_at(listed, store.vertex_count)
    else:
        ranges = [_range_of(store, bounds) for bounds in alternatives_in(vertex_table(store), choice)]
        if are_few(sum(map(len, ranges)), store.vertex_count):
            few = np.unique(np.concatenate([np.arange(own.start, own.stop) for own in ranges]))
            return few[rows_matching(vertex_table(vertex_subset(store, few, shares=True)), choice)]
        flags = rows_matching(vertex_table(store), choice)
    return positions_where(len(flags), flags.__getitem__)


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
