"""Finds the vertices that the user names in a table of pairs."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.algorithms.id_types import all_as_type
from shoal.algorithms.paths.starts import UNKNOWN
from shoal.algorithms.table_ids import (
    Columns,
    TableIds,
    columns_among,
    columns_called,
    flattened,
    holds_plain_ids,
    vertex_kinds,
)
from shoal.errors import InputError
from shoal.formats.name_pairs import is_row_index, pairs_in
from shoal.formats.source import Source
from shoal.formats.write.cells import plain_text
from shoal.graph.ids.dictionary import has_kinds
from shoal.graph.ingest.choose_columns import edge_columns
from shoal.graph.ingest.column_samples import sample_columns
from shoal.graph.ingest.guess_ends import listed_columns
from shoal.graph.ingest.rival_columns import may_be_end
from shoal.graph.ingest.vertex_kinds import of_kind
from shoal.graph.primitives.keys import find
from shoal.graph.storage.store import Store
from shoal.jit.indexes import NO_GLOBAL_INDEX


def read_pairs(store: Store, table: Source, name: str) -> tuple[list[Any], np.ndarray]:
    """The ids at each end, and a row of two global indexes, or UNKNOWN, for each pair.

    The ids are for naming an unknown one, and may be left out if there is none. `name` is the argument's.
    This is a collective, and every worker gets all the pairs.
    """
    keys = _named_ends(store, table) or _guessed_ends(store, table, name)
    batches = list(TableIds(store, table, chain(*keys)).batches(*keys))
    columns = (
        _with_parts(store, table, key, [batch[end] for batch in batches]) for end, key in enumerate(keys)
    )
    wanted, ends = zip(*(_look_up(store, chunks) for chunks in columns), strict=True)
    return list(wanted), np.column_stack(ends)


def _with_parts(store: Store, table: Source, key: Columns, chunks: list[pa.Array]) -> list[pa.Array]:
    """Where ids have several parts, a column of plain ids must be named after their kind of vertex."""
    if not pa.types.is_struct(store.ids.type) or not holds_plain_ids(store, table, key):
        return chunks
    if has_kinds(store.ids.type) and key[0] in vertex_kinds(store):
        return [of_kind(key[0], ids) for ids in chunks]
    raise InputError(
        f"the graph's ids have several parts, but column {key[0]!r} of {table.label} has only one. Give the "
        f"pairs the columns {_header(store)}"
    )


def _header(store: Store) -> str:
    return ",".join([*flattened(store, "source"), *flattened(store, "target")])


def _look_up(store: Store, chunks: list[pa.Array]) -> tuple[Any, np.ndarray]:
    group = store.communicator
    found = group.all_gather_array(find(store, store.ids, all_as_type(chunks, store.ids.type)))
    if not (is_unknown := found == NO_GLOBAL_INDEX).any():
        return (), found
    texts = [plain_text(ids).cast(pa.large_string()) for ids in chunks]
    return pa.chunked_array([*chain(*group.all_gather(texts))]), np.where(is_unknown, UNKNOWN, found)


def _named_ends(store: Store, table: Source) -> list[Columns]:
    """The columns that are named as usual, as the graph's ends are, or as those of `similarity` are."""
    if not table.reading.named:
        return []
    for keys in (
        [columns_called(store, table, end) for end in ("source", "target")],
        [columns_among(table, end) for end in (store.origin.source, store.origin.target)],
        [columns_called(store, table, end) for end in ("id", "other")],
    ):
        if all(keys):
            return keys
    return []


def _guessed_ends(store: Store, table: Source, name: str) -> list[Columns]:
    keys = _paired_ends(store, table) or [(column,) for column in _possible_ends(store, table)]
    header = _header(store)
    if len(keys) != 2:
        raise InputError(
            f"cannot tell which columns of {table.label} hold the pairs of {name}: it has "
            f"{listed_columns(table)}. Call them {header} in its header"
        )
    names = [*chain(*keys)]
    if table.reading.named and (any if table.reading.header_guessed else all)(_are_vertices(store, names)):
        raise InputError(
            f"the columns of {name} are called {' and '.join(map(repr, names))}, as vertices are, so its "
            f"first pair may have been taken for a header. Give it the header {header}"
        )
    return keys


def _paired_ends(store: Store, table: Source) -> list[Columns]:
    """Those of a table of edges, if their names make them a pair, as `left_id` and `right_id` do."""
    if pairs := [set(pair.names) for pair in pairs_in(table.names)]:
        # The warnings and errors about edges advise options that this table does not have.
        edges = copy(table)
        edges.reading = replace(table.reading, header_guessed=False)
        with suppress(InputError):
            found = edge_columns(edges, None, None, False, store.communicator.all_gather)
            if {found.source[-1], found.target[-1]} in pairs:
                return [found.source, found.target]
    return []


def _possible_ends(store: Store, table: Source) -> list[str]:
    """Of more than two columns, those whose first rows hold a vertex, or integers if the ids are such."""
    names = [name for name in table.names if len(table.names) == 2 or not is_row_index(name)]
    if len(names) <= 2:
        return names
    samples = sample_columns(table, names, store.communicator.all_gather)
    if not samples[names[0]].cells:
        return names[:2]
    forms = ("integer", "whole") if pa.types.is_integer(store.ids.type) else ()
    return [
        name
        for name, sample in samples.items()
        if may_be_end(name, samples)
        and (sample.form in forms or _are_vertices(store, sorted(sample.values)).any())
    ]


def _are_vertices(store: Store, texts: list[str]) -> np.ndarray:
    ids = all_as_type([pa.array(texts, pa.string())], store.ids.type)
    return find(store, store.ids, ids) != NO_GLOBAL_INDEX
