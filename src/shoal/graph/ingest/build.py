"""Reads tables of edges and vertices into a Store, in one pass over each."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa

from shoal.errors import InputError, warn
from shoal.formats.arrow.arrays import to_numbers
from shoal.formats.arrow.casts import with_points
from shoal.formats.arrow.large_integers import EXACT_BELOW, holds_integers
from shoal.formats.arrow.long_columns import Collector, collected, slices
from shoal.formats.source import Source
from shoal.graph.ids.dictionary import IdDictionary, has_kinds
from shoal.graph.ids.numbering import Numbering, Sieve
from shoal.graph.ingest.choose_columns import (
    EdgeColumns,
    Key,
    Weight,
    edge_columns,
    id_columns,
    is_directed,
    names_in,
)
from shoal.graph.ingest.column_samples import Gather
from shoal.graph.ingest.id_reader import DROP_ADVICE, IdReader
from shoal.graph.ingest.indexer import Indexer
from shoal.graph.ingest.vertex_kinds import (
    Kinds,
    checked_kinds,
    kinded_key,
    with_kind_column,
)
from shoal.graph.storage.columns import Column, as_floats
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.store import Origin, Store
from shoal.jit.indexes import NO_INDEX
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import first_where, positions_where

Invalid = Literal["error", "drop"]
#: As R, pandas and databases write a null.
_NULL_MARKS = ("na", "nan", "null", "none", "\\n")


#: Is told which column has the weights, if any, before the edges are read.
weight_listener: ContextVar[Callable[[str | None], None] | None] = ContextVar("weight_listener", default=None)


def build(
    edges: Source,
    vertices: Source | None,
    *,
    source: Key | None,
    target: Key | None,
    weight: Weight,
    id: Key,
    directed: bool | None,
    invalid: Invalid,
    kinds: Kinds | None = None,
    sieve: Sieve | None = None,
    indexer: Indexer | None = None,
) -> Store:
    """A `sieve` may thin the edges as they are read. The graph then has no edge columns.

    indexer: a worker's, if the tables are its parts of a graph's.
    """
    memory.check_budget()
    if invalid not in ("error", "drop"):
        raise InputError(f'invalid must be "error" or "drop", not {invalid!r}')
    indexer = indexer or Indexer()
    gather: Gather = indexer.group.all_gather
    columns = edge_columns(edges, source, target, weight, gather)
    if tell := weight_listener.get():
        tell(columns.weight)
    columns = columns._replace(kinds=checked_kinds(kinds) or columns.kinds)
    if columns.kinds:
        sieve = None  # it takes ids of one part
    vertices = vertices or edges.vertices()
    listed = (vertices, id_columns(vertices, id, columns.source)) if vertices else None
    has_direction = is_directed(edges, columns, directed, gather)
    store = interruptible(
        lambda: _build(edges, columns, listed, has_direction, invalid == "drop", sieve, indexer)
    )
    if indexer.group.is_alone:  # shards must agree
        store = with_integer_weights(store, gather)
    origin = replace(store.origin, names_weight=bool(names_in(weight)))
    return replace(store, ignores_weights=weight is False, origin=origin)


def _build(
    edges: Source,
    columns: EdgeColumns,
    vertices: tuple[Source, tuple[str, ...]] | None,
    directed: bool,
    drop: bool,
    sieve: Sieve | None,
    indexer: Indexer,
) -> Store:
    group = indexer.group
    details = (("format", edges.reading.format), *edges.reading.details, ("columns", ", ".join(edges.names)))
    origin = Origin(
        edges.label, columns.source, columns.target, untyped=edges.reading.untyped, details=details
    )
    # An index takes half of what an id does, or less.
    expected = 0 if sieve and not vertices else edges.size([columns.source[0], columns.target[0]]) // 2
    arena = memory.Arena(expected)
    if vertices:
        table, key, kind = *vertices, None
        if columns.kinds:
            key, kind = kinded_key(table, key, set(columns.kinds), group.all_gather)
        # A vertex that has columns may be listed only once.
        numbering = Numbering(expects_repeats=set(table.names) <= set(key))
        listing = IdReader(table, [key], numbering, drop, [kind])
        listing.read()
        if skipped := sum(group.all_gather(listing.skipped_count)):
            origin.counters["dropped_vertices"] = skipped
        origin = replace(origin, id=key, untyped=table.reading.untyped)
        coder = indexer.start_listed(listing, numbering, arena)
        del listing, numbering
    else:
        coder = indexer.start(arena, sieve, 2 * expected)

    reader = IdReader(edges, (columns.source, columns.target), coder, drop, columns.kinds)
    origin = origin if vertices else replace(origin, untyped=reader.is_untyped)
    with indexer.reading():
        weights = _read_edges(reader, None if sieve else columns.weight, 2 * expected, group.size)
    report("numbering vertices")
    ids = indexer.finish(reader)
    if edges.reading.untyped and not vertices and not group.rank:
        _warn_of_null_mark(edges, ids)
    edge_list, rows, dropped = EdgeList(reader.indexes), reader.kept_rows(), reader.skipped_count
    if vertices and any(max(chunk.sources.max(), chunk.targets.max()) == NO_INDEX for chunk in edge_list):
        listed = memory.empty(len(edge_list), np.bool_)
        for span, sources, targets in edge_list:
            listed[span] = (sources != NO_INDEX) & (targets != NO_INDEX)
        if not drop:
            row = first_where(len(listed), lambda span: ~listed[span]) or 0
            key = columns.source if edge_list[row][0] == NO_INDEX else columns.target
            raise InputError(
                f"{edges.locate(row)}: {_id_at(edges, key, row)!r}, in column {', '.join(map(repr, key))}, "
                f"is not among the vertices of {vertices[0].label}; {DROP_ADVICE}"
            )
        positions = positions_where(len(listed), listed.__getitem__)
        edge_list, rows = edge_list.where(listed), positions if rows is None else take(rows, positions)
        dropped += len(listed) - len(positions)
    if drop:
        origin.counters["dropped_edges"] = sum(group.all_gather(dropped))
    if sieve:
        return Store(ids, edge_list, directed, origin, vertex_columns=indexer.listed_columns)

    endpoints = {*columns.source, *columns.target}
    others = {
        name: Column(edges, name, rows, weights if name == columns.weight else None)
        for name in edges.names
        if name == columns.weight or name not in endpoints
    }
    store = Store(ids, edge_list, directed, origin, others, indexer.listed_columns, columns.weight)
    return with_kind_column(store) if columns.kinds or has_kinds(ids.type) else store


def _warn_of_null_mark(edges: Source, ids: IdDictionary) -> None:
    """Letters sort after digits, so the ends of the sorted ids show whether only the last is no number."""
    first, stop = ids.bounds[[0, -1]].tolist()
    if len(ids) < 3 or not isinstance(last := ids[stop - 1], str) or last.lower() not in _NULL_MARKS:
        return
    if ids[first].lstrip("-").isdecimal() and ids[stop - 2].isdecimal():
        warn(
            f"{edges.label}: {last!r} is one vertex, but all other ids are integers. If it stands for a "
            "missing id, leave those rows out with shoal.read(...).filter(...), or write them as empty fields"
        )


def _read_edges(
    reader: IdReader, weight: str | None, expected_bytes: int, shards: int
) -> pa.ChunkedArray | None:
    """Run the reader, and keep the weights as floats.

    If one is bad they are not kept, since that is an error only if they are used. If their integers add up
    to 2^53, so that a float might round one or a sum of some, they keep their own type.
    """
    room = EXACT_BELOW / shards
    weights, source = None if weight is None else Collector(expected_bytes), reader.source
    # Widened, a float32 score of 0.9 would fail the condition `>= 0.9`.
    is_single = weight and not source.reading.untyped and source.schema.field(weight).type == pa.float32()
    kind = pa.float32() if is_single else pa.float64()
    for batch in reader.batches([] if weight is None else [weight]):
        if not weights:
            continue
        given = batch[weight]
        if weight in source.reading.numerals:
            given = with_points(given)
        try:
            floats = given if is_single else as_floats(given)
        except pa.ArrowException:
            weights = None
            continue
        numbers = to_numbers(floats.drop_null())
        if holds_integers(getattr(given.type, "value_type", given.type)):
            room -= np.abs(numbers).sum()
        elif (source.reading.untyped or given.type != kind) and _has_large(numbers):
            room = 0  # only the column's own type says whether that was written as an integer
        weights.add(floats)
        weights = weights if room > 0 else None
    if weight and room <= 0 and shards == 1:  # shards must first agree on a type, so they read it later
        return Column(source, weight).values
    return weights and weights.finish(kind)


def with_integer_weights(store: Store, of_all: Callable[[float], Sequence[float]]) -> Store:
    """Weights that their format made floats become integers if they are whole and add up to 2^53.

    `of_all` gives a figure of each shard, given that of this one.
    """
    column = store.edge_columns.get(store.weight or "")
    if column is None or column.name not in column.source.reading.assumed_floats:
        return store
    kept = column.kept
    assert kept is not None

    def sizes() -> Iterator[np.ndarray]:
        return (np.abs(to_numbers(piece.drop_null())) for piece in slices(kept))

    with np.errstate(over="ignore"):
        total = sum(of_all(sum(float(piece.sum()) for piece in sizes())))
    if not total >= EXACT_BELOW:
        return store
    if not all(of_all(all(((piece < 2.0**63) & (piece == np.floor(piece))).all() for piece in sizes()))):
        return store
    integers = collected((piece.cast(pa.int64()) for piece in slices(kept)), pa.int64())
    return replace(store, edge_columns=store.edge_columns | {column.name: replace(column, kept=integers)})


def _has_large(numbers: np.ndarray) -> bool:
    return bool(np.isfinite(numbers[np.abs(numbers) >= EXACT_BELOW]).any())


def _id_at(source: Source, key: tuple[str, ...], row: int) -> object:
    for batch in source.loose_batches(key, key):
        if row < batch.num_rows:
            parts = tuple(column[row].as_py() for column in batch.columns)
            return parts if len(parts) > 1 else parts[0]
        row -= batch.num_rows
    raise InputError(f"{source.label} changed while it was being read")
