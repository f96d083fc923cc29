"""What one worker holds for a run: its own vertices, their edges, and ghosts at those edges' other ends."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.formats.source import MemorySource
from shoal.graph.distributed.edge_shuffle import EdgeFields, ShuffledEdges, shuffle_edges, toward
from shoal.graph.distributed.local_store import LocalStore, with_ghosts
from shoal.graph.distributed.mirrors import Mirrors
from shoal.graph.distributed.placement import Placement
from shoal.graph.distributed.shard import Shard, parts_of
from shoal.graph.ids.directory import ShardedColumn
from shoal.graph.storage.columns import Column, load_columns
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.layout import Layout
from shoal.graph.storage.store import Direction
from shoal.jit.indexes import GlobalIndex, LocalIndex
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.allocators import release_freed
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, concatenate, fill, padded


class EdgeNeeds(NamedTuple):
    """What a program does with the graph."""

    #: The directions in which it needs all edges of its vertices.
    sides: frozenset[Direction]
    fields: EdgeFields = EdgeFields()
    vertex_columns: frozenset[str] = frozenset()
    #: Ghosts have rows, degrees, columns and values, as the own vertices do.
    has_full_ghosts: bool = False
    #: It sees no edge. Only the rows of in-edges are then kept, and ghosts have no global indexes.
    only_broadcasts: bool = False


@dataclass
class LocalPartition:
    shard: Shard
    placement: Placement
    #: What the run's kernels work on.
    store: LocalStore
    mirrors: Mirrors

    @classmethod
    def of(cls, shard: Shard, placement: Placement, needs: EdgeNeeds) -> "LocalPartition":
        """A collective. The placement keeps the edges for later runs."""
        if needs.sides and not shard.directed:
            needs = needs._replace(sides=frozenset(("in", "out")))

        def build() -> tuple[LocalStore, Mirrors]:
            if not needs.sides:
                return localised(shard, placement, ShuffledEdges.none(shard), needs)
            shuffled = shuffle_edges(shard, placement, toward(placement, needs.sides), needs.fields)
            store, mirrors = localised(shard, placement, shuffled, needs)
            del shuffled
            if needs.only_broadcasts:
                store.adjacency("in")
                store = replace(store, edges=EdgeList([]))
            release_freed()
            return store, mirrors

        store, mirrors = placement.forms.get_together(needs._replace(vertex_columns=frozenset()), build)
        return cls.over(shard, placement, store, mirrors, needs)

    @classmethod
    def over(
        cls, shard: Shard, placement: Placement, store: LocalStore, mirrors: Mirrors, needs: EdgeNeeds
    ) -> "LocalPartition":
        """A collective, which gives what `localised` made the vertex columns that the program reads."""
        columns = dict(shard.vertex_columns)
        if needs.vertex_columns and (store.has_full_ghosts or not placement.is_home):
            indexes = store.global_indexes(store.layout.number_of)
            load_columns(columns[name] for name in needs.vertex_columns)
            for name in sorted(needs.vertex_columns):
                values = _fetched(shard, columns[name].values, indexes)
                columns[name] = Column(MemorySource(pa.table({name: values}), shard.origin.label), name)
        return cls(shard, placement, replace(store, vertex_columns=columns), mirrors)


def without_vertices(shard: Shard) -> LocalStore:
    """It has the shard's types, which is enough to compile a program."""
    return replace(LocalStore(**parts_of(shard)), edges=EdgeList([]), built=Forms())


def localised(
    shard: Shard, placement: Placement, shuffled: ShuffledEdges, needs: EdgeNeeds
) -> tuple[LocalStore, Mirrors]:
    """A collective."""
    layout, own_count = placement.layout, len(placement.own)
    mirrors = Mirrors.agree(placement, shuffled.ghosts)
    first_own = placement.own.start if needs.only_broadcasts and isinstance(placement.own, range) else None
    named_count = mirrors.local_count if not needs.only_broadcasts else own_count * (first_own is None)
    global_of = memory.empty(named_count, GlobalIndex, is_table=True)
    fill(global_of[:own_count], lambda span: placement.indexes_at(layout.index_of[span]))
    if not needs.only_broadcasts:
        for ghosts, indexes in mirrors.send_all(partial(take, global_of)):
            global_of[ghosts] = indexes
    store = replace(
        without_vertices(shard),
        edges=shuffled.edges,
        edge_columns=shuffled.columns,
        positions=shuffled.positions,
        own_count=own_count,
        ghost_count=mirrors.local_count - own_count,
        listed_indexes=global_of,
        first_own=first_own,
        sides=needs.sides,
        has_full_ghosts=needs.has_full_ghosts,
    )
    store.built.put("layout", _with_full_ghosts(layout, mirrors, shard) if needs.has_full_ghosts else layout)
    return store, mirrors


def _with_full_ghosts(layout: Layout, mirrors: Mirrors, shard: Shard) -> Layout:
    count = mirrors.local_count

    def mirrored(own: np.ndarray) -> np.ndarray:
        degrees = padded(own, count)
        for ghosts, found in mirrors.send_all(own.take):
            degrees[ghosts] = found
        return degrees

    ghosts = arange(count, LocalIndex)[len(layout.index_of) :]
    out_degree = mirrored(layout.out_degree)
    in_degree = mirrored(layout.in_degree) if shard.directed else out_degree
    index_of = concatenate([layout.index_of, ghosts], LocalIndex)
    return Layout(with_ghosts(layout.partitions, count), index_of, out_degree, in_degree)


def _fetched(shard: Shard, kept: pa.ChunkedArray, indexes: np.ndarray) -> pa.ChunkedArray:
    return ShardedColumn(lambda: kept, shard.ids.bounds, kept.type).take(indexes)
