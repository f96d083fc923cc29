"""The earliest time at which each vertex is reached by a path whose edges' times strictly increase.

An earlier arrival opens every edge that a later one does, so Dijkstra's order applies: the waiting vertex
with the earliest arrival is final, and its row is read once. The arrays are touched only for vertices
that are reached. Times are compared as 64-bit keys, since a float would round timestamps.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.algorithms.paths.moments import key_at_or_before
from shoal.algorithms.paths.starts import find_vertices
from shoal.algorithms.times import NO_TIME, edge_times, time_column
from shoal.dataflow.result import Result
from shoal.formats.arrow.long_columns import collected
from shoal.graph.primitives.arrays import empty, pin, zero_table
from shoal.graph.primitives.heap import Heap, pop, rise
from shoal.graph.primitives.random_access import as_global, whole_graph
from shoal.graph.storage.answers import VertexIds
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.derived import are_few
from shoal.graph.storage.store import Store
from shoal.jit.indexes import LocalIndex, LocalIndexes
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Bools, Int64s
from shoal.runtime.cancellation import check_cancelled, interruptible
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import pieces, positions_where, searchsorted

#: A kernel returns to Python after so many edges and vertices.
_CALL_WORK = 1 << 19


class _Arrivals(NamedTuple):
    """By number. `times` holds something only where `is_reached` is set."""

    times: Int64s
    is_reached: Bools
    waiting: Heap
    #: The vertices whose times are final.
    settled: LocalIndexes


def earliest_arrivals(store: Store, starts: Any, time: str, after: Any, invalid: str) -> Result:
    column = time_column(store, time, "time")
    departure = NO_TIME if after is None else key_at_or_before(column, after, "after")
    indexes, dropped = find_vertices(store, starts, "start", invalid)
    graph, first = whole_graph(store, "earliest_arrivals"), int(store.ids.bounds[0])
    arc_times = graph.built.get_together(
        ("arc times", time), lambda: take(edge_times(store, column), graph.edge_positions("out"))
    )
    numbers = take(graph.layout.number_of, indexes - first)
    times, reached = interruptible(lambda: _search(graph, arc_times, numbers, departure))
    put(times, numbers, NO_TIME)

    kept = np.array([store.ids.kept.start - first, store.ids.kept.stop - first], LocalIndex)
    reached = reached[slice(*searchsorted(reached, kept))]
    keys, stored = take(times, take(graph.layout.number_of, reached)), store.edge_columns[time].type
    kind = stored if pa.types.is_floating(stored) else column.type
    decoded = (column.decoded(keys[span]) for span in pieces(len(keys)))
    arrivals = collected((some if some.type == kind else some.cast(kind) for some in decoded), kind)
    result = store.listing(
        {"id": VertexIds(as_global(store, reached)), "arrival": arrivals}, slice(0, len(keys))
    )
    result.counters |= dropped
    return result


def _search(
    graph: Store, arc_times: np.ndarray, starts: np.ndarray, departure: int
) -> tuple[np.ndarray, np.ndarray]:
    """The arrivals by number, and the sorted indexes of the vertices that have one."""
    size, rows, layout = graph.vertex_count, graph.adjacency("out"), graph.layout
    heap = Heap(zero_table(size, LocalIndex), zero_table(size, LocalIndex))
    found = _Arrivals(zero_table(size, np.int64), zero_table(size, np.bool_), heap, empty(size, LocalIndex))
    put(found.times, starts, departure)
    put(found.is_reached, starts, True)
    waiting, settled = len(starts), 0
    heap.vertices[:waiting] = starts
    with pin(
        rows.starts, rows.neighbors, arc_times, found.times, found.is_reached, *heap, what="the edges' times"
    ):
        while waiting:
            check_cancelled()
            waiting, settled = _settle(rows, arc_times, found, waiting, settled, _CALL_WORK)
    if are_few(settled, size):
        return found.times, np.sort(take(layout.index_of, found.settled[:settled]))
    return found.times, positions_where(
        size, lambda span: found.is_reached[layout.number_of[span]], LocalIndex
    )


@kernel
def _settle(
    rows: Csr, arc_times: Int64s, found: _Arrivals, waiting: int, settled: int, work: int
) -> tuple[int, int]:
    """Takes and returns how many vertices are waiting, and how many are settled."""
    times, heap = found.times, found.waiting
    while waiting and work > 0:
        found.settled[settled] = source = pop(heap, times, waiting - 1)
        waiting, settled, now = waiting - 1, settled + 1, times[source]
        for arc in range(np.uint64(rows.starts[source]), np.uint64(rows.ends[source])):
            target, time = rows.neighbors[arc], arc_times[arc]
            if time > now and (not found.is_reached[target] or time < times[target]):
                is_new = not found.is_reached[target]
                times[target], found.is_reached[target] = time, True
                rise(heap, times, target, waiting if is_new else int(np.int64(heap.places[target])))
                waiting += is_new
        work -= 1 + rows.ends[source] - rows.starts[source]
    return waiting, settled
