"""Reads a user's table of labels, and numbers its clusters. The functions are collectives."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.algorithms.components.stable_types import all_as_type
from shoal.dataflow.table import as_source, from_source
from shoal.errors import InputError, warn
from shoal.formats.arrow.arrays import from_numbers, is_text
from shoal.formats.arrow.arrays import take as take_rows
from shoal.formats.arrow.long_columns import collected, slices, with_nulls
from shoal.formats.source import MemorySource, Source
from shoal.graph.ids.dictionary import absent_in, has_kinds, is_bytes
from shoal.graph.ids.numbering import missing_ids
from shoal.graph.ingest.choose_columns import id_columns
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
    id_type = store.ids.type
    table = _with_structs(store, table) if pa.types.is_struct(id_type) else table
    key = id_columns(table, "id", store.origin.source)
    names = [
        name
        for name in table.names
        if name not in key and not (has_kinds(id_type) and name.lower() == "kind")
    ]
    if len(chosen := [name for name in names if name in _USUAL_NAMES] or names) != 1:
        raise InputError(
            f"labels needs the ids and one column of labels, but {table.label} has "
            f"{', '.join(table.names)}. Select the two, or call the labels' column label"
        )
    name = chosen[0]
    # The labels of this graph's own result are still indexes, so no text is made and then matched again.
    indexes = table.vertices_named(name, store.ids) if isinstance(table, AnswerSource) else None
    if indexes is not None and not store.is_shard:
        numbers = with_nulls(from_numbers(indexes), lambda span: indexes[span] != absent_in(indexes))
        return Labelling(name, held(numbers).load(), lambda vertices: VertexIds(take(indexes, vertices)))
    column = _attached(store, table, key, name)
    read = replace(store, vertex_columns={name: column}).vertex_reader()
    return Labelling(name, column.values, partial(read, name))


def _with_structs(store: Store, table: Source) -> Source:
    """Ids of several parts are saved flattened, or in a file of text as JSON. This puts them together."""
    id_type = store.ids.type
    columns, structs = {name: Column(table, name) for name in table.names}, {}
    for stem in (name.removesuffix(f"_{id_type.names[0]}") for name in table.names):
        if set(names := [f"{stem}_{part}" for part in id_type.names]) <= set(columns):
            chunks = (batch.rename_columns(id_type.names).to_struct_array() for batch in table.batches(names))
            kind = pa.struct(table.schema.field(f"{stem}_{part}").with_name(part) for part in id_type.names)
            structs[stem] = collected(map(_null_if_a_part_is, chunks), kind)
            columns = {name: column for name, column in columns.items() if name not in names}
    is_json = "id" in columns and any((id or "").startswith("{") for (id,) in table.first_rows(["id"], 1))
    if any(store.communicator.all_gather(is_json and is_text(columns["id"].type))):
        structs["id"] = columns.pop("id").values
    if not structs:
        return table
    if "id" in structs:  # An id that the graph's type cannot hold is no vertex, and becomes null.
        structs["id"] = collected(all_as_type(slices(structs["id"]), id_type), id_type)
    return ColumnSource(table.label, columns, {name: held(values) for name, values in structs.items()})


def _null_if_a_part_is(structs: pa.StructArray) -> pa.Array:
    flags = missing_ids(structs)
    return structs if flags is None else take_rows(structs, np.arange(len(structs)), ~flags)


def _attached(store: Store, table: Source, key: tuple[str, ...], name: str) -> Column:
    column = attach(replace(store, vertex_columns={}), table, key).vertex_columns[name]
    rows = column.rows
    assert rows is not None
    given = table.row_count or sum(batch.num_rows for batch in table.batches([name]))
    found = sum(for_pieces(lambda span: np.count_nonzero(rows[span] != ABSENT), len(rows)))
    given, found = np.sum(store.communicator.all_gather((given, found)), axis=0).tolist()
    if found < given:
        warn(f"{given - found:,} of the {given:,} rows of labels are left out: their ids are not vertices")
    return column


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
