"""Brings a whole graph to the first worker, for the few jobs that compare any row with any other.

These declare that they need random access: an SQL condition with a window or a subquery, and the trial of
partitionings in `shoal info`. What the first worker's memory cannot hold goes to its disk.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from shoal.graph.distributed.moving_rows import move_rows
from shoal.graph.distributed.shard import parts_of
from shoal.graph.ids.dictionary import IdDictionary, as_given
from shoal.graph.ids.table import check_vertex_count
from shoal.graph.primitives.shuffle import Columns, Routes
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.store import Store
from shoal.jit.indexes import LocalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import concatenate, pieces


def vertices_on_first(shard: Store) -> Store:
    """A collective. The first worker gets all vertices with their columns, and the others an empty graph."""
    check_vertex_count(shard.vertex_count)
    own = shard.ids.own.values
    arrived, rows = move_rows(
        len(own), lambda span: _to_first([own[span]]), shard.vertex_columns, shard.origin.label
    )
    ids = IdDictionary(as_given(pa.chunked_array([some for (some,) in arrived], own.type), own.type))
    plain = Store(**parts_of(shard))
    return replace(plain, ids=ids, vertex_columns=rows.columns(), edges=EdgeList([]), built=Forms())


def whole_on_first(shard: Store) -> Store:
    """As `vertices_on_first`, with the edges and their columns too."""
    vertices, first = vertices_on_first(shard), shard.ids.bounds[0]
    chunks = {chunk.span.start: chunk for chunk in shard.edges.chunks}

    def route(span: slice) -> tuple[Columns, Routes]:
        ends = chunks[span.start].ends
        return _to_first([(shard.global_indexes(end) - first).astype(LocalIndex) for end in ends])

    spans = [chunk.span for chunk in shard.edges.chunks]
    arrived, rows = move_rows(spans, route, shard.edge_columns, shard.origin.label)
    return replace(vertices, edges=EdgeList(arrived), edge_columns=rows.columns())


def _to_first(columns: Columns) -> tuple[Columns, Routes]:
    return columns, [(0, np.arange(len(columns[0])))]


def flags_from_first(make: Callable[[], np.ndarray], count: int) -> np.ndarray:
    """A collective. The first worker makes a flag for the rows of all, and this one gets its `count`."""
    group = communicator()
    bounds = pairwise(accumulate(group.all_gather(count), initial=0))
    flags = np.empty(0, np.bool_) if group.rank else make()
    shares = enumerate(flags[start:stop] for start, stop in bounds)
    streams = group.all_to_all((rank, share[span]) for rank, share in shares for span in pieces(len(share)))
    return concatenate(list(streams[0]), np.bool_)
