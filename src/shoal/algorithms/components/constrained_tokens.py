"""Reads the arguments `unique` and `apart` of `components`. Both functions are collectives."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.algorithms.paths.starts import UNKNOWN, locate, read_id_columns
from shoal.errors import InputError, warn
from shoal.formats.arrow.arrays import to_numbers
from shoal.formats.source import Source
from shoal.graph.ids.dictionary import IdText
from shoal.graph.ingest.choose_columns import edge_columns
from shoal.graph.storage.store import Store
from shoal.runtime.memory.pieces import concatenate


def value_codes(store: Store, name: str) -> tuple[np.ndarray, int]:
    """A number for each kept vertex's value, or -1 for a null; and how many values there are."""
    values = _values(store, name)
    if pa.types.is_nested(values.type):
        raise InputError(f"unique needs a column of plain values, but {name!r} has the type {values.type}")
    if pa.types.is_null(values.type):
        values = values.cast(pa.int8())
    elif pa.types.is_floating(values.type):
        values = pc.add(values.cast(pa.float64()), 0.0)  # so that -0.0 is 0.0
    elif isinstance(values.type, pa.BaseExtensionType):
        values = values.cast(values.type.storage_type)
    distinct = pc.unique(values).drop_null()
    if store.is_shard:
        distinct = pc.unique(pa.chunked_array(store.communicator.all_gather(distinct)))
    codes = pc.index_in(values, distinct).fill_null(-1)
    return concatenate([to_numbers(chunk) for chunk in codes.chunks], np.int32), len(distinct)


def _values(store: Store, name: str) -> pa.ChunkedArray:
    """A column of the vertices, or else a part of their ids."""
    parts = [part.name for part in store.ids.type] if pa.types.is_struct(store.ids.type) else []
    names = list(dict.fromkeys([*store.vertex_columns, *parts]))
    if name not in names:
        raise InputError(
            f"unique is {name!r}, but the vertices have no such column; "
            f"they have {', '.join(names) or 'none'}. Their columns come from vertices= (--vertices)"
        )
    if name in store.vertex_columns:
        return store.vertex_columns[name].values
    own = store.ids.own.values
    return pa.chunked_array([own.flatten()[parts.index(name)] if len(own) else _none(store, name)])


def _none(store: Store, part: str) -> pa.Array:
    return pa.array([], store.ids.type.field(part).type)


def pairs_apart(store: Store, table: Source) -> np.ndarray:
    """A row of two global indexes for each pair whose ids are both vertices. Every worker gets them all."""
    wanted = [read_id_columns(store, table, key) for key in _ends(store, table)]
    pairs = np.column_stack([locate(store, ids, "an id in apart") for ids in wanted])
    is_known = (pairs != UNKNOWN).all(axis=1)
    if len(loops := np.flatnonzero(is_known & (pairs[:, 0] == pairs[:, 1]))):
        raise InputError(
            f"pair {loops[0] + 1} of apart names {store.ids[int(pairs[loops[0], 0])]!r} twice, but a vertex "
            "cannot be kept apart from itself. Remove that pair"
        )
    if not is_known.all():
        row, end = np.argwhere(pairs == UNKNOWN)[0]
        warn(
            f"{np.count_nonzero(~is_known):,} of the {len(pairs):,} pairs in apart have no effect, since "
            f"they name an id that is not a vertex, such as {wanted[end][row]}"
        )
    return pairs[is_known]


def _ends(store: Store, table: Source) -> list[tuple[str, ...]]:
    """The columns are named as the graph's own are, or are found as those of any table of edges."""
    choices: list[list[tuple[str, ...]]]
    choices = [[store.origin.source, store.origin.target], [("source",), ("target",)]]
    if pa.types.is_struct(store.ids.type):
        choices.insert(
            0, [tuple(f"{end}_{part.name}" for part in store.ids.type) for end in ("source", "target")]
        )
    for sources, targets in choices:
        if {*sources, *targets} <= set(table.names):
            return [sources, targets]
    found = edge_columns(table, None, None, False, store.communicator.all_gather)
    if table.reading.named and not pa.types.is_struct(store.ids.type):
        names = [*found.source, *found.target]
        if (locate(store, [*map(IdText, names)], "a column of apart") != UNKNOWN).all():
            raise InputError(
                f"the columns of apart are called {' and '.join(map(repr, names))}, which are vertices, so "
                "its first pair may have been taken for a header. Give it the header source,target"
            )
    return [found.source, found.target]
