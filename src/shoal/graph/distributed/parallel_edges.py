"""Brings the edges that join the same two vertices to one worker, to be counted or merged there."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.distributed.moving_rows import move_rows
from shoal.graph.distributed.shard import parts_of
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ids.hashing import ranks_of_keys
from shoal.graph.primitives.localise import localise
from shoal.graph.primitives.shuffle import Columns, Routes, by_range, by_rank
from shoal.graph.storage import derived
from shoal.graph.storage.columns import ABSENT, Column
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.store import Store
from shoal.jit.indexes import GlobalIndex, LocalIndex
from shoal.jit.random import GOLDEN_GAMMA
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import arange, concatenate, evicting, positions_where, tabulate


def together(shard: Store, names: Sequence[str], *, has_positions: bool) -> tuple[Store, np.ndarray]:
    """A collective. A graph of the edges that come here, in input order, and their positions if wanted.

    It has the columns of these `names`, and its ids are the places of the vertices among all.
    """
    report("moving edges")
    chunks = {chunk.span.start: chunk for chunk in shard.edges.chunks}
    first, start, count = shard.ids.bounds[0], shard.first_position, shard.communicator.size
    index_type = LocalIndex if shard.vertex_count <= 2**32 else GlobalIndex

    def route(span: slice) -> tuple[Columns, Routes]:
        ends = [(shard.global_indexes(end) - first).astype(index_type) for end in chunks[span.start].ends]
        low, high = (pick(*ends).astype(np.uint64) for pick in (np.minimum, np.maximum))
        positions = [start + np.arange(span.start, span.stop)] if has_positions else []
        return [*ends, *positions], by_rank(ranks_of_keys(low * GOLDEN_GAMMA + high, count))

    columns = {name: shard.edge_columns[name] for name in names}
    spans = [chunk.span for chunk in shard.edges.chunks]
    arrived, rows = move_rows(spans, route, columns, shard.origin.label)
    edges, places = localise(piece[:2] for piece in evicting(arrived))
    store = replace(
        Store(**parts_of(shard)),
        ids=IdDictionary(from_numbers(places)),
        edges=edges,
        edge_columns=rows.columns(),
        vertex_columns={},
        built=Forms(),
    )
    return store, concatenate([piece[2] for piece in arrived if has_positions], np.int64)


def merged_edges(shard: Store, aggregates: Mapping[str, str], names: Sequence[str]) -> Store:
    """A collective. The aggregates, of columns with these `names`, go back to where each pair first stood."""
    by_pair, positions = together(shard, names, has_positions=True)
    merged, firsts = derived.merged_edges(by_pair, aggregates)
    positions, group = take(positions, firsts), shard.communicator
    del by_pair, firsts
    starts = np.cumsum([0, *group.all_gather(len(shard.edges))])
    arrived, rows = move_rows(
        len(positions),
        lambda span: ([positions[span]], by_range(starts, positions[span])),
        merged.edge_columns,
        "the merged edges",
    )
    own = concatenate([some for (some,) in arrived], np.int64)
    own = tabulate(len(own), np.int64, lambda span: own[span] - starts[group.rank])
    row_of = tabulate(len(shard.edges), np.int64, lambda _: ABSENT)
    put(row_of, own, arange(len(own), np.int64))
    is_first = derived.flags_at(own, len(shard.edges))
    order = take(row_of, positions_where(len(is_first), is_first.__getitem__))
    columns = {name: Column(rows, name, order) for name in rows.names}
    run = shard.with_run(shard.edges.where(is_first), columns)
    label, first = rows.label, run.first_position
    rows.place_of = lambda row: f"{label}, row {first + int(np.argmax(order == row)) + 1}"
    return replace(run, weight=merged.weight)
