"""The union of two graphs, which is built from the unions of their tables, and so runs wherever they live."""

from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import pyarrow as pa

from shoal.api import handle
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


class _Outline(NamedTuple):
    id_type: pa.DataType
    edge_types: dict[str, pa.DataType]
    vertex_types: dict[str, pa.DataType]
    weight: str | None
    names_weight: bool
    ignores_weights: bool
    is_untyped: bool
    partitioning: Partitioning


def _outline(store: Store) -> _Outline:
    is_kinded = has_kinds(store.ids.values.type)
    return _Outline(
        store.ids.values.type,
        {name: column.type for name, column in store.edge_columns.items()},
        {name: it.type for name, it in store.vertex_columns.items() if not (is_kinded and name == "kind")},
        store.weight,
        store.origin.names_weight,
        store.ignores_weights,
        store.origin.untyped,
        getattr(store, "partitioning", "range"),
    )


def union(ours: handle.GraphHandle, theirs: handle.GraphHandle) -> handle.GraphHandle:
    if ours.facts.directed != theirs.facts.directed:
        raise InputError(
            "a directed and an undirected graph have no union: make both with the same `directed`"
        )
    both = ours, theirs
    outlines: list[_Outline] = [home.value(_outline) for home in both]
    typed = [it.id_type for it, home in zip(outlines, both, strict=True) if home.facts.vertex_count]
    if len(set(map(has_kinds, typed))) > 1:
        raise InputError("only one of the graphs has kinds of vertex: make both with `kinds`")
    taken = {name.lower() for it in outlines for name in (*it.edge_types, *it.vertex_types)}
    source, target, id = (free_name(name, taken) for name in ("source", "target", "id"))
    id_sql = _common_id(typed or [outlines[0].id_type])

    def united(
        rows: list[Table], ends: list[str], columns: list[dict[str, pa.DataType]], added: list[dict[str, str]]
    ) -> Table:
        names = {name.lower(): name for own in reversed(columns) for name in own}
        order = dict.fromkeys(name.lower() for own in columns for name in own)
        parts = []
        for table, own, more, home in zip(rows, columns, added, both, strict=True):
            found = {name.lower(): quoted(name) for name in own}
            wanted = {end: id_sql.format(quoted(end)) if home.facts.vertex_count else "NULL" for end in ends}
            wanted |= {names[key]: found.get(key, "NULL") for key in order}
            parts.append(table.select(**wanted, **more))
        return parts[0].union(parts[1]) if typed else rows[0]

    edges = [from_source(home.rows(partial(edges_with_ends, names=(source, target)))) for home in both]
    vertices = [
        from_source(home.rows(partial(vertices_with_id, name=id), are_vertices=True)) for home in both
    ]
    weight: str | Literal[False] = outlines[0].weight or False
    own_weights: list[dict[str, str]] = [{}, {}]
    if typed and len({it.weight and it.weight.lower() for it in outlines}) > 1:  # each edge keeps its weight
        weight = free_name("weight", taken)
        own_weights = [{weight: quoted(it.weight) if it.weight else "1"} for it in outlines]
    all_edges = united(edges, [source, target], [it.edge_types for it in outlines], own_weights)
    all_vertices = united(vertices, [id], [it.vertex_types for it in outlines], [{}, {}])
    if columns := all_vertices.columns[1:]:
        all_vertices = all_vertices.group_by(id).agg(**{name: _agreed(name, id) for name in columns})
    home = handle.built(
        all_edges,
        all_vertices,
        outlines[0].partitioning,
        source=source,
        target=target,
        weight=weight,
        id=id,
        directed=ours.facts.directed,
        invalid="error",
    )
    is_untyped = any(it.is_untyped for it in outlines) or "VARCHAR" in id_sql
    names_weight = any(it.names_weight for it in outlines)
    ignores_weights = not weight and any(it.ignores_weights for it in outlines)
    return home.derived(_as_union, names_weight, ignores_weights, is_untyped)


def _common_id(id_types: list[pa.DataType]) -> str:
    """SQL for an id, with `{0}` for its column. Integers beside text become text."""
    if len(set(map(pa.types.is_struct, id_types))) > 1 or len({it.num_fields for it in id_types}) > 1:
        raise InputError(f"the graphs' ids are of different types: {' and '.join(map(str, id_types))}")
    if not pa.types.is_struct(id_types[0]):
        is_mixed = any(map(is_text, id_types)) and any(map(pa.types.is_integer, id_types))
        return "{0}::VARCHAR" if is_mixed else "{0}"
    parts = (
        (
            quoted(field.name),
            _common_id([it.field(at).type for it in id_types]).format(f"struct_extract_at({{0}}, {at + 1})"),
        )
        for at, field in enumerate(id_types[0])
    )
    return f"struct_pack({', '.join(f'{name} := {sql}' for name, sql in parts)})"


def _agreed(name: str, id: str) -> str:
    """A vertex's value, which either graph may lack."""
    column, text = quoted(name), name.replace("'", "''")
    conflict = f"error('the graphs give vertex ' || {quoted(id)}::VARCHAR || ' two values of {text}')"
    return f"CASE WHEN min({column}) IS DISTINCT FROM max({column}) THEN {conflict} ELSE min({column}) END"


def _as_union(store: Store, names_weight: bool, ignores_weights: bool, is_untyped: bool) -> Store:
    origin = replace(store.origin, label="the union", names_weight=names_weight, untyped=is_untyped)
    store = replace(store, origin=origin, ignores_weights=ignores_weights)
    return with_kind_column(store) if has_kinds(store.ids.values.type) else store
