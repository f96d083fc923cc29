"""Bridges and articulation points: the edges and vertices that a component would fall apart without.

One depth-first search finds both (Hopcroft and Tarjan, 1973), with a stack of its own so that no path is too
long. A subtree hangs by its parent if none of its edges leads above the parent, and by one edge if no other
leads even to the parent. The search needs random access.
"""

from typing import NamedTuple

import numpy as np

from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.arrays import pin, zero_table, zeros
from shoal.graph.primitives.random_access import kept_part, whole_graph
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.derived import facing, subgraph
from shoal.graph.storage.edges import EdgeChunk
from shoal.graph.storage.store import Store
from shoal.jit.indexes import NO_INDEX
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Bools, Int64s, UInt32s
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory.pieces import tabulate

_AHEAD = 16


class _Cuts(NamedTuple):
    """Both go by index."""

    is_articulation: Bools
    #: The vertex's parent in the search if a bridge joins the two, and otherwise NO_INDEX.
    across: UInt32s


class _Path(NamedTuple):
    """The search's stack, by depth."""

    vertices: UInt32s
    #: The least depth that an edge leads to from the vertex's subtree, apart from the edge to its parent.
    lows: UInt32s
    cursors: Int64s
    has_met_parent: Bools


def articulation_points(store: Store) -> Result:
    flags = _find_cuts(store, "the search for articulation points").is_articulation
    return store.result({"is_articulation": from_numbers(kept_part(store, flags))})


def bridges(store: Store) -> Store:
    """The graph with only its bridges."""
    across, first = _find_cuts(store, "the search for bridges").across, int(store.ids.bounds[0])
    is_bridge = zeros(len(store.edges), np.bool_)

    def flag(chunk: EdgeChunk) -> None:
        ones, others = (store.global_indexes(ends) - first for ends in chunk.ends)
        is_bridge[chunk.span] = (across.take(ones) == others) | (across.take(others) == ones)

    with pin(across, what="the ends of the bridges"):
        store.edges.scan(flag)
    return subgraph(store, is_bridge, None)


def _find_cuts(store: Store, algorithm: str) -> _Cuts:
    graph, count = facing(whole_graph(store, algorithm), "both"), store.vertex_count
    rows, index_of = graph.adjacency("out"), graph.layout.index_of
    cuts = _Cuts(zero_table(count, np.bool_), tabulate(count, np.uint32, lambda _: NO_INDEX, is_table=True))
    path = _Path(*(zero_table(count + 1, dtype) for dtype in (np.uint32, np.uint32, np.int64, np.bool_)))
    depths = zero_table(count, np.uint32)
    report("searching")
    with pin(*rows, index_of, depths, *path, *cuts, what="the edges and their search"):
        interruptible(lambda: _search(rows, index_of, depths, path, cuts))
    return cuts


@inline
def _look_ahead(rows: Csr, depths: UInt32s, vertex: int) -> None:
    """The search waits for memory at every step, unless a vertex's first neighbours are loaded together."""
    for position in range(rows.starts[vertex], min(rows.starts[vertex] + 4, rows.ends[vertex])):
        prefetch(depths, rows.neighbors[position])
        prefetch(rows.starts, rows.neighbors[position])


@inline
def _look_further(rows: Csr, depths: UInt32s, vertex: int) -> None:
    if not depths[vertex]:
        for position in range(rows.starts[vertex], min(rows.starts[vertex] + 4, rows.ends[vertex])):
            prefetch(rows.neighbors, rows.starts[rows.neighbors[position]])


@kernel
def _search(rows: Csr, index_of: UInt32s, depths: UInt32s, path: _Path, cuts: _Cuts) -> None:
    """A root's depth is 1, and an unseen vertex's 0. A seen neighbour is an ancestor or a descendant."""
    vertices, lows, cursors, has_met_parent = path
    for root in range(len(depths)):
        if root + _AHEAD < len(depths):  # Among small clusters, most roots are new.
            if not depths[root + _AHEAD]:
                _look_ahead(rows, depths, root + _AHEAD)
            _look_further(rows, depths, root + _AHEAD // 2)
        if depths[root]:
            continue
        depth, root_children = 1, 0
        depths[root] = lows[1] = 1
        vertices[1], cursors[1] = root, rows.starts[root]
        while depth:
            vertex, position, low = vertices[depth], cursors[depth], lows[depth]
            end = rows.ends[vertex]
            while position < end and depths[rows.neighbors[position]]:
                reached = depths[rows.neighbors[position]]
                if reached == depth - 1 and not has_met_parent[depth]:  # a parallel edge does count
                    has_met_parent[depth] = True
                else:
                    low = min(low, reached)
                position += 1
            if position < end:
                lows[depth], cursors[depth], child = low, position + 1, rows.neighbors[position]
                depth += 1
                if depth < _AHEAD:  # It pays only in small clusters.
                    _look_ahead(rows, depths, child)
                depths[child] = lows[depth] = depth
                vertices[depth], cursors[depth], has_met_parent[depth] = child, rows.starts[child], False
                continue
            depth -= 1
            if depth and low >= depth:
                parent = index_of[vertices[depth]]
                root_children += depth == 1
                if depth > 1 or root_children > 1:
                    cuts.is_articulation[parent] = True
                if low > depth:
                    cuts.across[index_of[vertex]] = parent
            lows[depth] = min(lows[depth], low)
