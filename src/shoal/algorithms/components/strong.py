"""Strong components, each labelled by its smallest id.

Tarjan's search, with a stack of its own so that no path is too long. It jumps about the edges. If they do
not fit in memory, or are spread over a cluster, two streaming searches first find the component of the
best-connected vertex, as in Multistep (Slota, Rajamanickam and Madduri, 2014). Most real graphs then have
few edges left that could lie on a cycle, and Tarjan's search gets only those.
"""

import numpy as np

from shoal.algorithms.arguments import flagged
from shoal.algorithms.components.weak import components
from shoal.algorithms.paths.bfs import Hops
from shoal.algorithms.places import graph_everywhere, whole_graph
from shoal.algorithms.rows import Rows, zero_table
from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.graph.distributed.shard import Shard
from shoal.graph.engine.run import execute
from shoal.graph.storage.answers import VertexIds
from shoal.graph.storage.derived import facing
from shoal.graph.storage.edges import EdgeChunk
from shoal.graph.storage.store import Store
from shoal.jit.kernel import template as kernel
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import fill, first_where, for_pieces

_BYTES_PER_VERTEX = 28
_MOST_SUPERSTEPS = 500
_FORWARD, _BACKWARD, _BOTH = 1, 2, 3
_DONE = 2**32 - 1


def strong_components(store: Store) -> Result:
    if not store.directed or not store.vertex_count:
        return components(store)
    more = _BYTES_PER_VERTEX * store.vertex_count
    fits = not isinstance(store, Shard) and memory.fit(*store.adjacency("out"), more=more)
    return store.result({"component": VertexIds(_labels(store) if fits else _around_the_giant(store))})


def finishing_order(store: Store) -> Result:
    """The components numbered as a search from each vertex in turn ends them: no edge leads to a later."""
    whole = whole_graph(store, "the order of strong components", weighted=False)
    return store.result({"order": from_numbers(_labels(whole, counts=True).astype(np.int64))})


def _labels(store: Store, *, counts: bool = False) -> np.ndarray:
    rows, index_of, number_of = Rows.of(store), store.layout.index_of, store.layout.number_of
    labels, *stacks = (zero_table(store.vertex_count, it) for it in [np.uint32] * 5 + [np.int64])
    report("searching")
    with memory.pin(*rows, index_of, labels, *stacks, what="the edges that may lie on cycles"):
        interruptible(lambda: _search(rows, index_of, number_of, counts, labels, *stacks))
    return labels


def _around_the_giant(store: Store) -> np.ndarray:
    is_pivot = flagged(store, np.array([_pivot(store)]))
    sides, finished = zero_table(store.vertex_count, np.uint8), 0
    for side, direction in (_FORWARD, "out"), (_BACKWARD, "in"):
        search = execute(facing(store, direction), Hops(is_pivot), _MOST_SUPERSTEPS)
        hops, finished = to_numbers(search.columns["value"]), finished + side * search.converged
        fill(sides, lambda it, hops=hops, side=side: sides[it] + side * (hops[it] >= 0))  # type: ignore[misc]
    # Even searches that were cut short meet only in the pivot's component, so those vertices become one.
    first = np.uint32(first_where(len(sides), lambda it: sides[it] == _BOTH) or 0)

    def left(chunk: EdgeChunk) -> list[np.ndarray]:
        ours, theirs = (sides.take(it) for it in chunk.ends)
        kept = ((ours ^ theirs) & finished == 0) & (ours & theirs != _BOTH)
        pairs = zip(chunk.ends, (ours, theirs), strict=True)
        return [np.where(side[kept] == _BOTH, first, ends[kept]) for ends, side in pairs]

    with memory.pin(sides, what="the vertices' flags"):
        edges = store.edges.rewritten(left)
    labels = _labels(graph_everywhere(store, edges))
    giant = labels[first]
    return fill(labels, lambda it: np.where(sides[it] == _BOTH, giant, labels[it]))


def _pivot(store: Store) -> int:
    layout = store.layout

    def best(span: slice) -> tuple[int, int]:
        degrees = np.minimum(layout.in_degree[span], layout.out_degree[span])
        return int(degrees.max()), -(span.start + int(degrees.argmax()))

    return int(layout.index_of[-max(for_pieces(best, store.vertex_count))[1]])


@kernel
def _search(
    rows: Rows,
    index_of: np.ndarray,
    roots: np.ndarray,
    counts: bool,
    labels: np.ndarray,
    low: np.ndarray,
    open_vertices: np.ndarray,
    path: np.ndarray,
    heights: np.ndarray,
    cursors: np.ndarray,
) -> None:
    """A vertex's `low` is the least height, from 1, among the open vertices that it is known to reach."""
    height = finished = 0
    for root in roots:
        depth, vertex = -1, root
        while depth >= 0 or not low[vertex]:
            if not low[vertex]:
                open_vertices[height] = vertex
                depth, height = depth + 1, height + 1
                low[vertex] = heights[depth] = height
                path[depth], cursors[depth] = vertex, rows.starts[vertex]
            position, end, least = cursors[depth], rows.ends[vertex], low[vertex]
            while position < end and low[rows.neighbors[position]]:
                least = min(least, low[rows.neighbors[position]])
                position += 1
            low[vertex], cursors[depth] = least, position
            if position < end:  # this edge is looked at again on the way back
                vertex = rows.neighbors[position]
                continue
            if least == heights[depth]:
                label = index_of[vertex]
                for member in open_vertices[least - 1 : height]:
                    label = min(label, index_of[member])
                for member in open_vertices[least - 1 : height]:
                    labels[index_of[member]], low[member] = finished if counts else label, _DONE
                height, finished = least - 1, finished + 1
            depth -= 1
            vertex = path[max(depth, 0)]
