"""Finds the vertices that the user names in a table of pairs."""

from typing import Any

import numpy as np
import pyarrow as pa

from shoal.algorithms.paths.starts import UNKNOWN, locate, read_id_columns
from shoal.errors import InputError
from shoal.formats.source import Source
from shoal.graph.ids.dictionary import IdText
from shoal.graph.ingest.choose_columns import edge_columns
from shoal.graph.storage.store import Store


def read_pairs(store: Store, table: Source, name: str) -> tuple[list[Any], np.ndarray]:
    """The ids at each end, and a row of two global indexes, or UNKNOWN, for each pair.

    `name` is the argument's. This is a collective, and every worker gets all the pairs.
    """
    wanted = [read_id_columns(store, table, key) for key in _ends(store, table, name)]
    return wanted, np.column_stack([locate(store, ids, f"an id in {name}") for ids in wanted])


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
