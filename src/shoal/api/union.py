"""The union of two graphs, which is built from the unions of their tables, and so also runs on a cluster."""

from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import pyarrow as pa

from shoal.api.handle import GraphHandle
from shoal.api.loading import build_graph
from shoal.dataflow.sql.syntax import quoted
from shoal.dataflow.table import Table, from_source
from shoal.errors import InputError
from shoal.formats.arrow.arrays import is_text
from shoal.formats.arrow.column_names import free_name
from shoal.graph.ids.dictionary import has_kinds
from shoal.graph.ingest.vertex_kinds import with_kind_column
from shoal.graph.partition.methods import Partitioning
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import edges_with_ends, vertices_with_id


class _Schema(NamedTuple):
    id_type: pa.DataType
    edge_types: dict[str, pa.DataType]
    vertex_types: dict[str, pa.DataType]
    weight: str | None
    names_weight: bool
    ignores_weights: bool
    is_untyped: bool
    partitioning: Partitioning


def _schema(store: Store) -> _Schema:
    has_kind_column = has_kinds(store.ids.type)
    return _Schema(
        store.ids.type,
        {name: column.type for name, column in store.edge_columns.items()},
        {
            name: column.type
            for name, column in store.vertex_columns.items()
            if not (has_kind_column and name == "kind")
        },
        store.weight,
        store.origin.names_weight,
        store.ignores_weights,
        store.origin.untyped,
        getattr(store, "partitioning", "range"),
    )


def union(ours: GraphHandle, theirs: GraphHandle) -> GraphHandle:
    if ours.facts.directed != theirs.facts.directed:
        raise InputError(
            "a directed and an undirected graph have no union: make both with the same `directed`"
        )
    both = ours, theirs
    schemas: list[_Schema] = [handle.value(_schema) for handle in both]
    typed = [
        schema.id_type for schema, handle in zip(schemas, both, strict=True) if handle.facts.vertex_count
    ]
    if len(set(map(has_kinds, typed))) > 1:
        raise InputError("only one of the graphs has kinds of vertex: make both with `kinds`")
    taken = {name.lower() for schema in schemas for name in (*schema.edge_types, *schema.vertex_types)}
    source, target, id = (free_name(name, taken) for name in ("source", "target", "id"))
    id_sql = _common_id(typed or [schemas[0].id_type])

    def concatenate(
        rows: list[Table], ends: list[str], columns: list[dict[str, pa.DataType]], added: list[dict[str, str]]
    ) -> Table:
        names = {name.lower(): name for own in reversed(columns) for name in own}
        order = dict.fromkeys(name.lower() for own in columns for name in own)
        parts = []
        for table, own, more, handle in zip(rows, columns, added, both, strict=True):
            found = {name.lower(): quoted(name) for name in own}
            wanted = {
                end: id_sql.format(quoted(end)) if handle.facts.vertex_count else "NULL" for end in ends
            }
            wanted |= {names[key]: found.get(key, "NULL") for key in order}
            parts.append(table.select(**wanted, **more))
        return parts[0].union(parts[1]) if typed else rows[0]

    edges = [from_source(handle.rows(partial(edges_with_ends, names=(source, target)))) for handle in both]
    vertices = [
        from_source(handle.rows(partial(vertices_with_id, name=id), are_vertices=True)) for handle in both
    ]
    weight: str | Literal[False] = schemas[0].weight or False
    own_weights: list[dict[str, str]] = [{}, {}]
    weight_columns = {schema.weight and schema.weight.lower() for schema in schemas}
    if typed and len(weight_columns) > 1:  # A new column lets each edge keep its weight.
        weight = free_name("weight", taken)
        own_weights = [{weight: quoted(schema.weight) if schema.weight else "1"} for schema in schemas]
    all_edges = concatenate(edges, [source, target], [schema.edge_types for schema in schemas], own_weights)
    all_vertices = concatenate(vertices, [id], [schema.vertex_types for schema in schemas], [{}, {}])
    if columns := all_vertices.columns[1:]:
        all_vertices = all_vertices.group_by(id).agg(**{name: _merged_value(name, id) for name in columns})
    handle = build_graph(
        all_edges,
        all_vertices,
        schemas[0].partitioning,
        source=source,
        target=target,
        weight=weight,
        id=id,
        directed=ours.facts.directed,
        invalid="error",
    )
    is_untyped = any(schema.is_untyped for schema in schemas) or "VARCHAR" in id_sql
    names_weight = any(schema.names_weight for schema in schemas)
    ignores_weights = not weight and any(schema.ignores_weights for schema in schemas)
    return handle.derived(_as_union, names_weight, ignores_weights, is_untyped)


def _common_id(id_types: list[pa.DataType]) -> str:
    """SQL for an id, with `{0}` for its column. Integers beside text become text."""
    if len({(pa.types.is_struct(id_type), id_type.num_fields) for id_type in id_types}) > 1:
        raise InputError(f"the graphs' ids are of different types: {' and '.join(map(str, id_types))}")
    if not pa.types.is_struct(id_types[0]):
        is_mixed = any(map(is_text, id_types)) and any(map(pa.types.is_integer, id_types))
        return "{0}::VARCHAR" if is_mixed else "{0}"
    parts = []
    for position, field in enumerate(id_types[0]):
        sql = _common_id([id_type.field(position).type for id_type in id_types])
        part = f"struct_extract_at({{0}}, {position + 1})"
        parts.append(f"{quoted(field.name)} := {sql.format(part)}")
    return f"struct_pack({', '.join(parts)})"


def _merged_value(name: str, id: str) -> str:
    """A vertex's value, which either graph may lack."""
    column, text = quoted(name), name.replace("'", "''")
    conflict = f"error('the graphs give vertex ' || {quoted(id)}::VARCHAR || ' two values of {text}')"
    return f"CASE WHEN min({column}) IS DISTINCT FROM max({column}) THEN {conflict} ELSE min({column}) END"


def _as_union(store: Store, names_weight: bool, ignores_weights: bool, is_untyped: bool) -> Store:
    origin = replace(store.origin, label="the union", names_weight=names_weight, untyped=is_untyped)
    store = replace(store, origin=origin, ignores_weights=ignores_weights)
    return with_kind_column(store) if has_kinds(store.ids.type) else store
