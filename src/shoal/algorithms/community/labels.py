"""Reads a user's table of labels, and numbers its clusters. The functions are collectives."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.algorithms.id_types import all_as_type
from shoal.algorithms.table_ids import (
    Columns,
    TableIds,
    columns_among,
    columns_called,
    holds_plain_ids,
    no_column,
    no_vertex,
    vertex_kinds,
)
from shoal.dataflow.table import as_source, from_source
from shoal.errors import InputError, warn
from shoal.formats.arrow.arrays import from_numbers, is_text
from shoal.formats.arrow.column_names import matching
from shoal.formats.arrow.long_columns import collected, with_nulls
from shoal.formats.source import MemorySource, Source
from shoal.graph.ids.dictionary import absent_in, has_kinds, is_bytes
from shoal.graph.ids.numbering import missing_ids
from shoal.graph.ingest.choose_columns import id_columns
from shoal.graph.ingest.vertex_kinds import kinded_key, of_kind
from shoal.graph.ingest.vertex_tables import attach
from shoal.graph.primitives.arrays import zeros
from shoal.graph.primitives.keys import Keys
from shoal.graph.storage.answers import Answer, AnswerSource, VertexIds
from shoal.graph.storage.columns import ABSENT, Column, ColumnSource
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import held
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import for_pieces, positions_where

#: Among several columns, one with such a name has the labels.
_USUAL_NAMES = ("component", "community", "label")


class Labelling(NamedTuple):
    name: str
    #: For each kept vertex, its label or a number that sorts as the label does.
    values: pa.ChunkedArray
    #: A collective, which gives the labels of the vertices at some global indexes.
    labels_of: Callable[[np.ndarray], Answer]


def read_labels(store: Store, table: Source) -> Labelling:
    key, kind = _id_key(store, table)
    name, label_key = _label_key(store, table, key)
    # The labels of this graph's own result are still indexes, so no text is made and then matched again.
    indexes = table.vertices_named(label_key[0], store.ids) if isinstance(table, AnswerSource) else None
    if indexes is not None and not store.is_shard:
        numbers = with_nulls(from_numbers(indexes), lambda span: indexes[span] != absent_in(indexes))
        return Labelling(name, held(numbers).load(), lambda vertices: VertexIds(take(indexes, vertices)))
    reader = TableIds(store, table, [*key, *label_key])
    given = (ids for (ids,) in reader.batches(key))
    given = given if kind is None else (of_kind(kind, ids) for ids in given)
    ids = collected(all_as_type(given, store.ids.type), store.ids.type)
    rows = ColumnSource(table.label, {name: _labels(store, table, reader, label_key)}, {"id": held(ids)})
    column = attach(replace(store, vertex_columns={}), rows, ("id",)).vertex_columns[name]
    _check_overlap(store, table, key, column, len(ids))
    read = replace(store, vertex_columns={name: column}).vertex_reader()
    return Labelling(name, column.values, partial(read, name))


def _id_key(store: Store, table: Source) -> tuple[Columns, str | None]:
    """The columns of the ids, and the kind of vertex if ids have kinds and the table leaves it out."""
    key = columns_called(store, table, "id") or columns_among(table, store.origin.id)
    try:
        key = key or id_columns(table, "id", store.origin.source)
    except InputError:
        raise no_column(store, table, "labels", "id", "ids") from None
    if has_kinds(store.ids.type) and holds_plain_ids(store, table, key):
        return kinded_key(table, key, vertex_kinds(store), store.communicator.all_gather)
    return key, None


def _label_key(store: Store, table: Source, key: Columns) -> tuple[str, Columns]:
    """The labels' name, and their column, or their columns if they were flattened."""
    kinds = matching("kind", table.names) if has_kinds(store.ids.type) else []
    names = [name for name in table.names if name not in (*key, *kinds)]
    found: dict[str, Columns] = {name: (name,) for name in names}
    for stem in (name[: cut.start()] for name in names for cut in re.finditer("_", name)):
        if len(parts := columns_called(store, table, stem)) > 1 and set(parts) <= set(found):
            found = {name: some for name, some in found.items() if name not in parts} | {stem: parts}
    if len(chosen := [name for name in found if name in _USUAL_NAMES] or list(found)) != 1:
        raise InputError(
            f"labels needs the ids and one column of labels, but {table.label} has "
            f"{', '.join(table.names)}. Select the two, or call the labels' column label"
        )
    return chosen[0], found[chosen[0]]


def _labels(store: Store, table: Source, reader: TableIds, key: Columns) -> Column:
    """Labels may have any type, and are read as ids only where saving may have changed them."""
    column = Column(table, key[0])
    if len(key) == 1 and not (table.reading.untyped and (is_text(column.type) or key[0] in reader.floats)):
        return column
    empty = pa.RecordBatch.from_pylist([], pa.schema(map(table.schema.field, key)))
    kind = reader.ids_in(empty, key).type
    if len(key) > 1:
        kind = pa.struct(map(pa.Field.with_name, kind, store.ids.type.names))
    labels = collected(all_as_type((reader.ids_in(batch, key) for batch in table.batches(key)), kind), kind)
    return Column(MemorySource(pa.table({"label": labels})), "label")


def _check_overlap(store: Store, table: Source, key: Columns, column: Column, given: int) -> None:
    rows, gather = column.rows, store.communicator.all_gather
    assert rows is not None
    found = sum(for_pieces(lambda span: np.count_nonzero(rows[span] != ABSENT), len(rows)))
    given, found = np.sum(gather((given, found)), axis=0).tolist()
    if given and len(store.ids) and not found:
        first = next(chain(*gather(table.first_rows(key, 1))))
        raise no_vertex(store, table, "labels", ",".join(part or "" for part in first))
    if found < given:
        warn(f"{given - found:,} of the {given:,} rows of labels are left out: their ids are not vertices")


def number_labels(store: Store, labels: pa.ChunkedArray) -> tuple[Keys, np.ndarray]:
    """The distinct labels in sorted order, and the rows that have one. A null or a NaN is no label."""
    source, is_missing = _as_ids(labels, store.ids.type), zeros(len(labels), np.bool_)

    def present() -> Iterator[pa.Array]:
        done = 0
        for (chunk,) in (batch.columns for batch in source.batches()):
            span = slice(done, done := done + len(chunk))
            if (flags := missing_ids(chunk)) is not None:
                is_missing[span], chunk = flags, chunk.filter(from_numbers(~flags))
            yield chunk

    keys = Keys(store, present(), source.schema.field(0).type)
    return keys, positions_where(len(labels), lambda span: ~is_missing[span])


def _as_ids(labels: pa.ChunkedArray, id_type: pa.DataType) -> Source:
    """Labels of a type that ids cannot have become bytes that compare as they do."""
    source, kind = MemorySource(pa.table({"label": labels})), labels.type
    if kind == id_type or pa.types.is_integer(kind) or is_text(kind) or is_bytes(kind):
        return source
    is_absent = "label IS NULL" + " OR isnan(label)" * pa.types.is_floating(kind)
    key = f"CASE WHEN NOT ({is_absent}) THEN create_sort_key(label, 'ASC NULLS LAST') END"
    return as_source(from_source(source).select(label=key))
