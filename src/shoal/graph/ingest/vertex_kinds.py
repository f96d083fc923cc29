"""Kinds of vertex, which keep account 7 and device 7 apart. An id is then the struct (kind, id)."""

from bisect import bisect_right
from dataclasses import replace
from operator import itemgetter
from typing import Any

import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.column_names import matching
from shoal.formats.source import MemorySource, Source
from shoal.graph.ids.dictionary import KIND_FIELDS, IdDictionary
from shoal.graph.ingest.column_samples import Gather
from shoal.graph.storage.columns import Column
from shoal.graph.storage.store import Store

#: Of the edges' sources and of their targets.
Kinds = tuple[str, str]


def checked_kinds(kinds: Any) -> Kinds | None:
    if kinds is None:
        return None
    if (
        not isinstance(kinds, list | tuple)
        or len(kinds) != 2
        or not all(isinstance(kind, str) and kind for kind in kinds)
    ):
        raise InputError(
            f'kinds is a pair of names, for sources and targets, as in ("account", "device"), not {kinds!r}'
        )
    return kinds[0], kinds[1]


def of_kind(kind: str, ids: pa.Array) -> pa.Array:
    if pa.types.is_struct(ids.type):
        raise InputError("with kinds, an id is one column of integers or text")
    return pa.StructArray.from_arrays([pa.repeat(kind, len(ids)), ids], KIND_FIELDS)


def kinded_key(
    table: Source, key: tuple[str, ...], kinds: set[str], gather: Gather
) -> tuple[tuple[str, ...], str | None]:
    """For a table of vertices: the columns that hold kind and id, and the kind if none of them does.

    `kinds` are the graph's.
    """
    if found := [name for name in matching("kind", table.names) if name not in key]:
        _check_same_kinds(table, found[0], kinds, gather)
    id_type = None if table.reading.untyped else table.schema.field(key[0]).type
    if len(key) > 1 or (id_type and pa.types.is_struct(id_type)):
        return key, None
    if found:
        return (found[0], *key), None
    if len(kinds) > 1 and id_type != pa.null():
        raise InputError(
            f"{table.label} does not say of which kind each vertex is: add a column `kind`, or in a list, "
            'name each vertex as in ("account", 7). A file that numbers its own vertices takes no kinds'
        )
    return key, min(kinds, default="vertex")


def _check_same_kinds(table: Source, column: str, kinds: set[str], gather: Gather) -> None:
    """Rows for other vertices are ignored, which would hide a column `kind` that means something else."""
    given = {str(kind) for batch in table.batches([column]) for kind in batch.column(0).unique().drop_null()}
    given = given.union(*gather(given))
    spellings = {kind.casefold() for kind in kinds}
    misspelled = {kind for kind in given - kinds if kind.strip().casefold() in spellings}
    if misspelled or (given and kinds and given.isdisjoint(kinds)):
        raise InputError(
            f"column {column!r} of {table.label} has {min(misspelled or given)!r}, but the graph's kinds of "
            f"vertex are {', '.join(sorted(kinds))}: use those, or rename the column"
        )


def kinds_in(ids: IdDictionary) -> set[str]:
    kinds, first = set[str](), 0
    while first < len(ids):
        kinds.add(kind := ids[first][0])
        first = bisect_right(ids, kind, first, key=itemgetter(0))
    return kinds


def with_kind_column(store: Store) -> Store:
    """Programs and conditions read a vertex's kind as a column. This is a collective."""
    values = store.ids.own.values
    kinds, own_ids = (
        values.flatten() if store.vertex_count else (pa.array([], pa.string()), pa.array([], pa.int64()))
    )
    column = Column(MemorySource(pa.table({"kind": kinds}), "the vertices' kinds"), "kind")
    ids = store.ids.with_own(IdDictionary(pa.StructArray.from_arrays([kinds, own_ids], KIND_FIELDS)))
    others = {name: other for name, other in store.vertex_columns.items() if name.lower() != "kind"}
    return replace(store, ids=ids, vertex_columns={"kind": column, **others})
