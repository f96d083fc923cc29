"""Rows so long that a task's scratch space for one would exceed the budget. They are read in pieces."""

from collections.abc import Iterator, Sequence

import numpy as np

from shoal.graph.primitives.local_graph import LocalGraph, LocalRows, VertexArray
from shoal.graph.primitives.localise import localise
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.layout import count_degrees
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import first_where, largest


def longest_row(graph: LocalGraph, bytes_per_edge: int) -> int:
    """The highest degree that is not a hub's. A hub costs a pass over the vertices, so there must be few."""
    room = max(memory.thread_window(), memory.leeway())
    return max(room // bytes_per_edge, graph.size // memory.most_pieces())


def commonest_neighbors(
    graph: LocalGraph, sides: Sequence[LocalRows], labels: VertexArray, hubs: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Each hub with its neighbours' commonest label, the smallest on a tie. This is a collective.

    A label is a global index.
    """
    tables = [side.ghosts.extend(graph.communicator, labels) for side in sides]
    for hub in hubs.tolist():
        rows = (side.csr.block(slice(hub, hub + 1))[0] for side in sides)
        # A label's count is its degree, in a graph that has a loop for each time that it was seen.
        loops = EdgeList([(seen, seen) for seen in map(take, tables, rows)])
        if graph.store.is_shard:  # It has no room for a count of every label.
            loops, distinct = localise(chunk.ends for chunk in loops)
            yield hub, int(distinct[_commonest(loops, len(distinct))])
        else:
            yield hub, _commonest(loops, graph.size)


def _commonest(loops: EdgeList, label_count: int) -> int:
    [counts] = count_degrees(loops, label_count, (True, True), ends=(0,))
    most = largest(counts)
    return first_where(len(counts), lambda span: counts[span] == most) or 0
