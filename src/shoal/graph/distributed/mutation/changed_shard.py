"""Makes an ordinary shard of the graph that a program has left.

Removals leave the remaining ids and edges where they were. If vertices or edges were added, those are dealt
out again in even ranges, since the new ones would otherwise often fall to the last worker.
"""

from dataclasses import replace

import numpy as np

from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.graph.distributed.moving_rows import move_rows
from shoal.graph.distributed.mutation.collectives import ask, count_before
from shoal.graph.distributed.mutation.topology import ShardedTopology
from shoal.graph.distributed.placement import send_to
from shoal.graph.distributed.shard import Shard, as_shard
from shoal.graph.engine.pregel.topology import subsets, weight_column, weight_name
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.primitives import by_index
from shoal.graph.primitives.localise import localise
from shoal.graph.primitives.shuffle import Columns, Routes, by_range
from shoal.graph.storage.columns import Column
from shoal.graph.storage.forms import Forms
from shoal.jit.indexes import NO_GLOBAL_INDEX, GlobalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import arange, concatenate, pieces, positions_where, tabulate


def changed_shard(changed: ShardedTopology) -> tuple[Shard, np.ndarray]:
    """A collective. Also gives, by number, the global index in it of each own vertex that is left."""
    shard, placement = changed.shard, changed.placement
    is_left, removed = tabulate(len(shard.ids.own), np.bool_, lambda _: True), changed.removed_vertices()
    removed = removed[removed < placement.first_added]
    by_index.put(shard, is_left, removed, np.zeros(len(removed), np.bool_))
    rows = positions_where(len(is_left), is_left.__getitem__)
    is_added_left = changed.alive[placement.added.values]
    ids, columns, indexes = _vertices(changed, rows, changed.growing_ids.added.values[is_added_left])

    put(by_row := tabulate(len(is_left), GlobalIndex, lambda _: NO_GLOBAL_INDEX), rows, indexes[: len(rows)])
    by_number = tabulate(placement.local_count, GlobalIndex, lambda _: NO_GLOBAL_INDEX)
    old = placement.global_of.values[: len(placement.own_numbers()) - len(is_added_left)]
    by_number[: len(old)] = by_index.take(shard, by_row, old)
    by_number[placement.added.values[is_added_left]] = indexes[len(rows) :]

    (sources, targets), edge_columns, weight = _edges(changed, shard.at_ends(by_row), by_number)
    edges, end_indexes = localise((sources[span], targets[span]) for span in pieces(len(sources)))
    left = replace(
        shard,
        ids=ids,
        edges=edges,
        edge_columns=edge_columns,
        vertex_columns=columns,
        weight=weight,
        built=Forms(),
    )
    return as_shard(left, end_indexes, shard.partitioning), by_number


def _vertices(
    changed: ShardedTopology, rows: np.ndarray, added: np.ndarray
) -> tuple[IdDictionary, dict[str, Column], np.ndarray]:
    """The ids and columns, and the new global indexes of these kept rows and then of the added ids."""
    shard, size = changed.shard, communicator().size
    if changed.index_count == changed.placement.first_added:
        ids = shard.ids.with_own(shard.ids.own.subset(rows))
        columns = subsets(shard.vertex_columns, rows, len(shard.ids.own))
        return ids, columns, ids.kept.start + np.arange(len(rows))
    own = concatenate([take(to_numbers(shard.ids.own.values), rows), added], added.dtype)
    order, places = np.argsort(own, kind="stable"), np.empty(len(own), np.int64)
    places[order], count = count_before(own[order])
    columns = _with_nulls(shard.vertex_columns, rows, len(shard.ids.own), len(added))
    (own,), columns = _dealt(np.arange(size + 1) * count // size, places, [own], columns, shard.origin.label)
    ids = shard.ids.with_own(IdDictionary(from_numbers(own)))
    return ids, columns, ids.bounds[0] + places


def _edges(
    changed: ShardedTopology, by_local_index: np.ndarray, by_number: np.ndarray
) -> tuple[list[np.ndarray], dict[str, Column], str | None]:
    """The ends by new global index, the columns, and the name of the weights."""
    shard, placement, edges = changed.shard, changed.placement, changed.changed_edges()
    is_left = tabulate(len(shard.edges), np.bool_, lambda _: True)
    lost = edges.positions[edges.positions < shard.starts[-1]]
    for positions in send_to(np.searchsorted(shard.starts[1:], lost, "right").astype(np.uint16), lost.take):
        is_left[positions - shard.first_position] = False
    rows = positions_where(len(is_left), is_left.__getitem__)
    ends = [take(by_local_index, take(shard.edges.column(end), rows)) for end in ("sources", "targets")]
    if not changed.has_new_edges:
        return ends, subsets(shard.edge_columns, rows, len(is_left)), shard.weight

    def renamed(indexes: np.ndarray) -> np.ndarray:
        return ask(placement.owners(indexes), indexes, lambda some: by_number[placement.numbers_of(some)])

    positions, sources, targets, weights, _ = (column[edges.is_alive] for column in edges)
    ends = [
        concatenate([old, renamed(new)], GlobalIndex)
        for old, new in zip(ends, (sources, targets), strict=True)
    ]
    columns, weight = _with_nulls(shard.edge_columns, rows, len(is_left), len(positions)), shard.weight
    if changed.is_weighted:
        old = take(shard.edge_weights(), rows) if shard.is_weighted else np.ones(len(rows))
        weight = weight_name(shard)
        columns[weight] = weight_column(weight, concatenate([old, weights], np.float64))
    positions = concatenate([shard.first_position + rows, positions], np.int64)
    return *_dealt(changed.edge_starts(), positions, ends, columns, shard.origin.label), weight


def _with_nulls(columns: dict[str, Column], rows: np.ndarray, count: int, nulls: int) -> dict[str, Column]:
    """Some of the `count` rows, and then so many nulls."""
    return subsets(columns, concatenate([rows, count + arange(nulls, np.int64)], np.int64), count)


def _dealt(
    bounds: np.ndarray, keys: np.ndarray, arrays: list[np.ndarray], columns: dict[str, Column], label: str
) -> tuple[list[np.ndarray], dict[str, Column]]:
    """A collective. Worker r gets the rows whose keys lie from `bounds[r]` to `bounds[r + 1]`, in order."""

    def route(span: slice) -> tuple[Columns, Routes]:
        return [array[span] for array in (keys, *arrays)], by_range(bounds, keys[span])

    arrived, moved = move_rows(len(keys), route, columns, label)
    found = [concatenate([it[at] for it in arrived], old.dtype) for at, old in enumerate((keys, *arrays))]
    order = np.argsort(found[0], kind="stable")
    return [take(array, order) for array in found[1:]], subsets(moved.columns(), order, len(order))
