"""Reads tables of edges and vertices into a Store, in one pass over each."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa

from shoal.errors import InputError, warn
from shoal.formats.arrow.arrays import empty_batch, from_numbers, takeable, to_numbers
from shoal.formats.arrow.casts import with_points
from shoal.formats.arrow.large_integers import EXACT_BELOW, holds_integers
from shoal.formats.arrow.long_columns import Collector, collected, slices
from shoal.formats.source import Source
from shoal.graph.ids.dictionary import IdDictionary, has_kinds
from shoal.graph.ids.numbering import Lookup, Numbering, Sieve, missing_ids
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
from shoal.graph.ingest.vertex_kinds import (
    Kinds,
    checked_kinds,
    kinded_key,
    kinds_in,
    of_kind,
    with_kind_column,
)
from shoal.graph.storage.columns import ABSENT, Column, as_floats
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.store import Origin, Store
from shoal.jit.indexes import NO_INDEX
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import concatenate, evicting, first_where, positions_where, tabulate, total

Invalid = Literal["error", "drop"]
#: As R, pandas and databases write a null.
_NULL_MARKS = ("na", "nan", "null", "none", "\\n")
_DROP_ADVICE = 'to drop such rows, pass invalid="drop" (--invalid drop)'


class _IdReader:
    """One pass over a source's id columns. Rows with a missing id are an error, or are skipped."""

    def __init__(
        self,
        source: Source,
        keys: Sequence[tuple[str, ...]],
        numbering: Numbering | Lookup,
        drop: bool,
        kinds: Sequence[str | None] | None = None,
    ) -> None:
        """`kinds` has, for each key, the kind of vertex that its ids are of."""
        self._kinds = kinds or [None] * len(keys)
        #: As in a text file, integers become text if other ids are text.
        self.is_untyped = source.reading.untyped or len(set(self._kinds)) > 1
        self.source, self.keys, self._numbering, self._drop = source, keys, numbering, drop
        #: For each batch, the array of indexes for each key.
        self.indexes: list[list[np.ndarray]] = []
        self._skipped: list[np.ndarray] = []
        self._arena = memory.Arena()
        self.row_count = 0

    def batches(self, extra: Sequence[str] = ()) -> Iterator[pa.RecordBatch]:
        source = self.source
        id_names = list(dict.fromkeys(name for key in self.keys for name in key))
        for batch in evicting(source.loose_batches(list(dict.fromkeys([*id_names, *extra])), id_names)):
            self._add(batch)
            self.row_count += batch.num_rows
            yield batch
        if not self.row_count and not source.reading.untyped:  # the ids still have a type
            self._add(empty_batch(source.schema))

    def read(self) -> None:
        for _ in self.batches():
            pass

    @property
    def skipped_count(self) -> int:
        return sum(map(len, self._skipped))

    def kept_rows(self) -> np.ndarray | None:
        """The source's row for each of `indexes`, or None if no row was skipped."""
        if not self._skipped:
            return None
        is_kept = tabulate(self.row_count, np.bool_, lambda _: True)
        put(is_kept, concatenate(self._skipped, np.int64), False)
        return positions_where(self.row_count, is_kept.__getitem__)

    def known(self) -> tuple[np.ndarray, np.ndarray]:
        """For a single key, once it is numbered: the indexes of known vertices, and their rows."""
        indexes, kept = concatenate([indexes for (indexes,) in self.indexes], np.uint32), self.kept_rows()
        places = positions_where(len(indexes), lambda span: indexes[span] != NO_INDEX)
        return take(indexes, places), places if kept is None else take(kept, places)

    def _add(self, batch: pa.RecordBatch) -> None:
        untyped = self.source.reading.untyped
        missing = {name: missing_ids(batch[name], untyped=untyped) for key in self.keys for name in key}
        if gaps := {name: flags for name, flags in missing.items() if flags is not None}:
            if not self._drop:
                row, name = min((int(flags.argmax()), name) for name, flags in gaps.items())
                place = self.source.locate(self.row_count + row)
                raise InputError(f"{place}: column {name!r} has no id; {_DROP_ADVICE}")
            skip = np.logical_or.reduce(list(gaps.values()))
            self._skipped.append(self._arena.add(self.row_count + np.flatnonzero(skip)))
            batch = takeable(batch.select(list(missing))).filter(from_numbers(~skip))
        columns = [_ids(batch, key) for key in self.keys]
        columns = [
            of_kind(kind, ids) if kind else ids for kind, ids in zip(self._kinds, columns, strict=True)
        ]
        places = [_place(self.source, key) for key in self.keys]
        self.indexes.append(self._numbering.add(columns, places, untyped=self.is_untyped))


#: Is told which column has the weights, if any, before the edges are read.
weight_listener: ContextVar[Callable[[str | None], None] | None] = ContextVar("weight_listener", default=None)


def _ids(batch: pa.RecordBatch, key: tuple[str, ...]) -> pa.Array:
    return batch[key[0]] if len(key) == 1 else pa.StructArray.from_arrays([batch[name] for name in key], key)


def _place(source: Source, key: tuple[str, ...]) -> str:
    return f"column {', '.join(map(repr, key))} of {source.label}"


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
    shards: int = 1,
) -> Store:
    """A `sieve` may thin the edges as they are read. The graph then has no edge columns.

    shards: of how many parts of a graph these edges are one.
    """
    memory.check_budget()
    if invalid not in ("error", "drop"):
        raise InputError(f'invalid must be "error" or "drop", not {invalid!r}')
    gather: Gather = communicator().all_gather if shards > 1 else lambda value: [value]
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
        lambda: _build(edges, columns, listed, has_direction, invalid == "drop", sieve, shards)
    )
    if shards == 1:  # shards must agree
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
    shards: int,
) -> Store:
    details = (("format", edges.reading.format), *edges.reading.details, ("columns", ", ".join(edges.names)))
    origin = Origin(
        edges.label, columns.source, columns.target, untyped=edges.reading.untyped, details=details
    )
    # An index takes half of what an id does, or less.
    expected = 0 if sieve and not vertices else edges.size([columns.source[0], columns.target[0]]) // 2
    arena = memory.Arena(expected)
    numbering: Numbering | Lookup = Numbering(arena, sieve)
    vertex_columns: dict[str, Column] = {}
    if vertices:
        table, key, kind = *vertices, None
        if columns.kinds:
            key, kind = kinded_key(table, key, set(columns.kinds))
        known, vertex_columns = _read_vertices(table, key, kind, drop, origin.counters)
        origin = replace(origin, id=key, untyped=table.reading.untyped)
        numbering = Lookup(known, _place(*vertices), untyped=origin.untyped, arena=arena)

    reader = _IdReader(edges, (columns.source, columns.target), numbering, drop, columns.kinds)
    origin = origin if vertices else replace(origin, untyped=reader.is_untyped)
    weights = _read_edges(reader, None if sieve else columns.weight, 2 * expected, shards)
    report("numbering vertices")
    ids = numbering.finish()
    if edges.reading.untyped and not vertices:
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
                f"is not among the vertices of {vertices[0].label}; {_DROP_ADVICE}"
            )
        positions = positions_where(len(listed), listed.__getitem__)
        edge_list, rows = edge_list.where(listed), positions if rows is None else take(rows, positions)
        dropped += len(listed) - len(positions)
    if drop:
        origin.counters["dropped_edges"] = dropped
    if sieve:
        return Store(ids, edge_list, directed, origin)

    endpoints = {*columns.source, *columns.target}
    others = {
        name: Column(edges, name, rows, weights if name == columns.weight else None)
        for name in edges.names
        if name == columns.weight or name not in endpoints
    }
    store = Store(ids, edge_list, directed, origin, others, vertex_columns, columns.weight)
    return with_kind_column(store) if columns.kinds or has_kinds(ids.type) else store


def _warn_of_null_mark(edges: Source, ids: IdDictionary) -> None:
    """Letters sort after digits, so the ends of the sorted ids show whether only the last is no number."""
    if len(ids) < 3 or not isinstance(last := ids[len(ids) - 1], str) or last.lower() not in _NULL_MARKS:
        return
    if ids[0].lstrip("-").isdecimal() and ids[len(ids) - 2].isdecimal():
        warn(
            f"{edges.label}: {last!r} is one vertex, but all other ids are integers. If it stands for a "
            "missing id, leave those rows out with shoal.read(...).filter(...), or write them as empty fields"
        )


def _read_edges(
    reader: _IdReader, weight: str | None, expected_bytes: int, shards: int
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


def _read_vertices(
    table: Source, key: tuple[str, ...], kind: str | None, drop: bool, counters: dict[str, int]
) -> tuple[IdDictionary, dict[str, Column]]:
    numbering = Numbering()
    reader = _IdReader(table, [key], numbering, drop, [kind])
    reader.read()
    ids = numbering.finish()
    if reader.skipped_count:
        counters["dropped_vertices"] = reader.skipped_count
    return ids, _vertex_columns(table, key, reader, ids)


def attach(store: Store, table: Source, key: tuple[str, ...]) -> Store:
    """The graph with the table's columns on its vertices. Rows for other ids are ignored."""
    reader = _look_up(store, table, key)
    columns = _vertex_columns(table, reader.keys[0], reader, store.ids)
    store = replace(store, vertex_columns=store.vertex_columns | columns)
    return with_kind_column(store) if has_kinds(store.ids.type) else store


def listed_vertices(store: Store, table: Source, key: tuple[str, ...]) -> np.ndarray:
    """The index of the vertex in each row that has one."""
    return _look_up(store, table, key).known()[0]


def _look_up(store: Store, table: Source, key: tuple[str, ...]) -> _IdReader:
    is_kinded, kind = has_kinds(store.ids.type), None
    lookup = Lookup(store.ids, "the graph", untyped=store.origin.untyped or is_kinded)
    if is_kinded:
        key, kind = kinded_key(table, key, kinds_in(store.ids))
    reader = _IdReader(table, [key], lookup, drop=True, kinds=[kind])
    interruptible(reader.read)
    interruptible(lookup.finish)
    return reader


def _vertex_columns(
    table: Source, key: tuple[str, ...], reader: _IdReader, ids: IdDictionary
) -> dict[str, Column]:
    names = [name for name in table.names if name not in key]
    if not names:
        return {}
    indexes, rows = reader.known()
    row_of = tabulate(len(ids), np.int64, lambda _: ABSENT)
    put(row_of, indexes, rows)
    if total(tabulate(len(ids), np.bool_, lambda span: row_of[span] != ABSENT)) < len(rows):
        repeat = _first_repeat(indexes, len(ids))
        raise InputError(
            f"{table.locate(int(rows[repeat]))}: vertex {ids[indexes[repeat]]!r} is listed a second time, "
            "so its columns are ambiguous"
        )
    return {name: Column(table, name, row_of) for name in names}


def _first_repeat(indexes: np.ndarray, vertex_count: int) -> int:
    is_seen = memory.zeros(vertex_count, np.bool_, is_table=True)

    def repeats(span: slice) -> np.ndarray:
        is_repeat = np.ones(span.stop - span.start, np.bool_)
        is_repeat[np.unique(indexes[span], return_index=True)[1]] = False
        is_repeat |= is_seen[indexes[span]]
        is_seen[indexes[span]] = True
        return is_repeat

    return first_where(len(indexes), repeats) or 0


def _id_at(source: Source, key: tuple[str, ...], row: int) -> object:
    for batch in source.loose_batches(key, key):
        if row < batch.num_rows:
            parts = tuple(column[row].as_py() for column in batch.columns)
            return parts if len(parts) > 1 else parts[0]
        row -= batch.num_rows
    raise InputError(f"{source.label} changed while it was being read")
