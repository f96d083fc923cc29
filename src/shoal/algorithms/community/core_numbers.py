"""Core numbers in the simple undirected graph: the largest k for which a vertex is in a subgraph where every
degree is at least k.

For rising k, vertices with at most k neighbours left are peeled off, which may expose more. That jumps about
the edges. If they do not fit in memory, or are spread over a cluster, a vertex program peels in supersteps.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shoal.algorithms.patterns.triangles import oriented
from shoal.algorithms.rows import Rows, distinct
from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.graph.distributed.shard import Shard, as_shard
from shoal.graph.engine.pregel.views import Vertex
from shoal.graph.engine.run import execute
from shoal.graph.program.aggregators import Min, Sum
from shoal.graph.program.base import VertexProgram
from shoal.graph.program.control import Control
from shoal.graph.storage.csr import blocks
from shoal.graph.storage.derived import facing
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.store import Store
from shoal.jit.kernel import template as kernel
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import tabulate
from shoal.runtime.threads import parallel_map

_BYTES_PER_EDGE, _BYTES_PER_VERTEX = 16, 80
_NONE_LEFT = 2**63 - 1


class Layer(NamedTuple):
    #: Neighbours left and, once peeled, the core number.
    core: int
    is_peeled: bool


class Peel(VertexProgram[Layer, int]):
    """Once a level is quiet, all vertices are woken for the next: a sweep, which also finds empty levels."""

    combiner = sum
    aggregators = {
        "level": Sum(int, persistent=True),
        "sweep": Sum(int, persistent=True),
        "sent": Sum(int),
        "least": Min(int),
    }

    def initial(self, vertex: Vertex[Layer, int]) -> Layer:
        return Layer(vertex.out_degree, False)

    def compute(self, vertex: Vertex[Layer, int], messages: Sequence[int]) -> None:
        if not vertex.value.is_peeled:
            left, level = vertex.value.core - sum(messages), vertex.aggregated("level")
            vertex.value = Layer(max(left, level), left <= level)
            if left <= level:
                vertex.send_to_neighbors(1)
                vertex.aggregate("sent", vertex.out_degree)
            else:
                vertex.aggregate("least", left)
        vertex.vote_to_halt()

    def master(self, control: Control) -> None:
        if control.superstep and not control.aggregated("sent"):
            has_swept = control.aggregated("sweep") == control.superstep - 1
            level = control.aggregated("least") if has_swept else control.aggregated("level") + 1
            if level == _NONE_LEFT:
                control.halt()
            control.set("level", level)
            control.set("sweep", control.superstep)
            control.activate_all()


def core_numbers(store: Store) -> Result:
    size = _BYTES_PER_EDGE * len(store.edges) + _BYTES_PER_VERTEX * store.vertex_count
    fits = not isinstance(store, Shard) and memory.fit(more=size)
    cores = interruptible(lambda: _in_memory(facing(store, "both")) if fits else _in_supersteps(store))
    return store.result({"core": from_numbers(cores)})


def _in_memory(store: Store) -> np.ndarray:
    rows, number_of = distinct(Rows.of(store)), store.layout.number_of
    degrees = (rows.ends - rows.starts[:-1]).astype(np.uint32)
    report("peeling")
    _peel(rows, degrees, np.arange(len(degrees), dtype=np.uint32), np.empty(len(degrees) + 1, np.uint32))
    return tabulate(len(degrees), np.int64, lambda it: degrees.take(number_of[it]))


def _in_supersteps(store: Store) -> np.ndarray:
    """The program runs on the distinct edges that triangles are counted on, whose vertices go by rank."""
    graph, arena = oriented(store, count_directions=False), memory.Arena()

    def edges(rows: slice) -> list[np.ndarray]:
        lengths = graph.lengths[rows]
        gaps = np.repeat(graph.offsets[rows] - (np.cumsum(lengths) - lengths), lengths)
        sources = np.repeat(np.arange(rows.start, rows.stop, dtype=np.uint32), lengths)
        return [arena.add(sources), arena.add(graph.neighbors.take(gaps + np.arange(len(gaps))))]

    pairs = EdgeList(parallel_map(edges, blocks(graph.offsets)))
    simple = replace(store, edges=pairs, directed=False, edge_columns={}, weight=None, built=Forms())
    if isinstance(store, Shard):
        simple = as_shard(simple, "hash")  # ranges of ranks would put all hubs on one member
    return take(to_numbers(execute(simple, Peel()).columns["core"]), graph.ranks)


@kernel
def _peel(rows: Rows, degrees: np.ndarray, left: np.ndarray, queue: np.ndarray) -> None:
    """A degree never falls below the level, so it ends as the core number."""
    count, level = len(left), 0
    while count:
        kept = waiting = done = 0
        for vertex in left[:count]:
            queue[waiting] = left[kept] = vertex
            waiting += degrees[vertex] == level
            kept += degrees[vertex] > level
        while done < waiting:
            vertex, done = queue[done], done + 1
            for neighbor in rows.neighbors[rows.starts[vertex] : rows.ends[vertex]]:
                degree = degrees[neighbor]
                degrees[neighbor] = degree - (degree > level)
                if degree == level + 1:
                    queue[waiting] = neighbor
                    waiting += 1
        count, level = kept, level + 1
