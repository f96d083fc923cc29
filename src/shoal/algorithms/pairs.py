"""Finds the vertices that the user names in a table of pairs."""

from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.algorithms.components.stable_types import as_type
from shoal.algorithms.paths.starts import UNKNOWN, locate, read_id_columns
from shoal.errors import InputError
from shoal.formats.arrow.arrays import is_text
from shoal.formats.source import Source
from shoal.formats.write.cells import plain_text
from shoal.graph.ids.dictionary import IdText
from shoal.graph.ingest.choose_columns import edge_columns
from shoal.graph.primitives.keys import find
from shoal.graph.storage.store import Store
from shoal.jit.indexes import NO_GLOBAL_INDEX


def read_pairs(store: Store, table: Source, name: str) -> tuple[list[Any], np.ndarray]:
    """The ids at each end, and a row of two global indexes, or UNKNOWN, for each pair.

    The ids are for naming an unknown one, and may be left out if there is none. `name` is the argument's.
    This is a collective, and every worker gets all the pairs.
    """
    wanted, ends = zip(
        *(_read_end(store, table, key, name) for key in _ends(store, table, name)), strict=True
    )
    return list(wanted), np.column_stack(ends)


def _read_end(store: Store, table: Source, key: tuple[str, ...], name: str) -> tuple[Any, np.ndarray]:
    """Vertices that are named in the type of the ids are found in bulk, with no Python object for each."""
    id_type, gather = store.ids.type, store.communicator.all_gather

    def is_alike(column: pa.Array) -> bool:
        return any(
            test(column.type) and test(id_type) for test in (is_text, pa.types.is_integer, id_type.equals)
        )

    def as_ids(column: pa.Array) -> pa.Array:
        is_readable = is_alike(column) or (table.reading.untyped and pa.types.is_integer(id_type))
        return as_type(column, id_type) if is_readable else pa.nulls(len(column), id_type)

    if len(key) == 1 and not pa.types.is_struct(id_type):
        columns = [batch[key[0]] for batch in table.loose_batches(key, ids=key)]
        found = store.communicator.all_gather_array(find(store, store.ids, map(as_ids, columns)))
        if not (is_unknown := found == NO_GLOBAL_INDEX).any():
            return (), found
        if all(gather(all(map(is_alike, columns)))):
            texts = [plain_text(column).cast(pa.large_string()) for column in columns]
            return pa.chunked_array([*chain(*gather(texts))]), np.where(is_unknown, UNKNOWN, found)
    wanted = read_id_columns(store, table, key)
    return wanted, locate(store, wanted, f"an id in {name}")


def _ends(store: Store, table: Source, name: str) -> list[tuple[str, ...]]:
    """The columns are named as the graph's own or those of `similarity` are, or are found as edges' are."""
    usual = [("source", "target"), ("id", "other")]
    choices: list[list[tuple[str, ...]]] = [[store.origin.source, store.origin.target]]
    choices += [[(end,) for end in ends] for ends in usual]
    if pa.types.is_struct(store.ids.type):
        choices[:0] = [
            [tuple(f"{end}_{part.name}" for part in store.ids.type) for end in ends] for ends in usual
        ]
    for sources, targets in choices:
        if {*sources, *targets} <= set(table.names):
            return [sources, targets]
    found = edge_columns(table, None, None, False, store.communicator.all_gather)
    if table.reading.named and not pa.types.is_struct(store.ids.type):
        names = [*found.source, *found.target]
        if (locate(store, [*map(IdText, names)], f"a column of {name}") != UNKNOWN).all():
            raise InputError(
                f"the columns of {name} are called {' and '.join(map(repr, names))}, which are vertices, so "
                "its first pair may have been taken for a header. Give it the header source,target"
            )
    return [found.source, found.target]
