"""Refuses old labels whose ids differ from the graph's in leading zeros, as after pandas has saved them."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.algorithms.id_types import all_as_type
from shoal.errors import InputError
from shoal.formats.arrow.arrays import leaves
from shoal.formats.arrow.long_columns import Collector
from shoal.formats.source import Source
from shoal.graph.primitives.keys import Keys, find
from shoal.graph.storage.store import Store
from shoal.jit.indexes import NO_GLOBAL_INDEX
from shoal.runtime.memory.pieces import first_where, tabulate

_PADDED = r"^0+(\d+)$"


def check_leading_zeros(store: Store, table: Source, left: Iterable[pa.Array], new_rows: np.ndarray) -> None:
    """A collective. `left` has the ids that are no vertex, and `new_rows` the vertices with no label."""
    gather, id_type, text = store.communicator.all_gather, store.ids.type, pa.large_string()
    text_type = pa.struct([(name, text) for name in id_type.names]) if pa.types.is_struct(id_type) else text
    new = tabulate(len(new_rows), np.int64, lambda span: new_rows[span] + store.ids.kept.start)
    sides, is_padded = (Collector(), Collector()), False
    for side, chunks in zip(sides, (left, store.ids.stream(new)), strict=True):
        for ids in map(pc.drop_null, all_as_type(chunks, text_type)):
            unpadded = _unpadded(ids)
            is_padded = is_padded or not unpadded.equals(ids)
            side.add(unpadded)
    if not any(gather(is_padded)):
        return
    twins = find(store, Keys(store, sides[0].chunks, text_type).ids, sides[1].chunks)
    place = first_where(len(twins), lambda span: twins[span] != NO_GLOBAL_INDEX)
    for vertex in filter(None, gather(None if place is None else repr(store.ids[int(new[place])]))):
        raise InputError(
            f"{table.label} lacks the vertex {vertex}, but has an id that differs from it only in leading "
            "zeros, so labels would be lost. pandas and spreadsheets drop such zeros unless they read ids "
            "as text (dtype=str). If these really are two records, empty the id of the one that left"
        )


def _unpadded(ids: pa.Array) -> pa.Array:
    parts = [
        pc.replace_substring_regex(part, _PADDED, r"\1") if pc.starts_with(part, "0").true_count else part
        for part in leaves(ids)
    ]
    return pa.StructArray.from_arrays(parts, ids.type.names) if pa.types.is_struct(ids.type) else parts[0]
