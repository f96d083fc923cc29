"""Harmonic centrality and the effective diameter, from how the set of vertices that reach each one grows.

    harmonic(v) = sum of 1 / hops(u, v) over the other vertices u that reach v

The sets are HyperLogLog sketches, which merge by `max`, as in PEGASUS's HADI and in HyperBall (Boldi and
Vigna, 2013). Their size is Ertl's estimate (2017), which has no table of corrections for small sets.
Exact answers take a search from every vertex. These run 64 at a time, with a bit for each.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from numbers import Real
from typing import NamedTuple

import numpy as np

from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.engine.pregel.views import Vertex
from shoal.graph.engine.run import execute
from shoal.graph.primitives.arrays import pin, zero_table
from shoal.graph.primitives.random_access import deal_to_threads, whole_graph
from shoal.graph.program.aggregators import Sum
from shoal.graph.program.base import VertexProgram
from shoal.graph.program.control import Control
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.store import Store
from shoal.jit.intrinsics import count_bits
from shoal.jit.kernel import kernel
from shoal.jit.kinds import Array
from shoal.jit.signatures import Floats, Int64s, UInt32s
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import tabulate
from shoal.runtime.threads import parallel_map

_HIGHEST = 46  # so that 2**16 registers' terms add up within 63 bits


class Ball(NamedTuple):
    sketch: Array[np.uint8]
    size: float
    harmonic: float


@dataclass
class HyperBall(VertexProgram[Ball, Array[np.uint8]]):
    """After superstep h, a sketch holds the vertices within h hops."""

    #: For each number of empty registers, what they add to the estimate's denominator.
    empty_terms: np.ndarray
    #: The master notes here how many pairs are each number of hops apart.
    pairs: list[float] = field(default_factory=list)

    combiner = max
    aggregators = {"gained": Sum(float)}

    def initial(self, vertex: Vertex[Ball, Array[np.uint8]]) -> Ball:
        sketch = np.zeros(len(self.empty_terms) - 1, np.uint8)
        sketch[int(vertex.random() * len(sketch))] = min(1 + int(-math.log2(1 - vertex.random())), _HIGHEST)
        return Ball(sketch, self.size(sketch), 0.0)

    def compute(self, vertex: Vertex[Ball, Array[np.uint8]], messages: Sequence[Array[np.uint8]]) -> None:
        sketch, before, harmonic = vertex.value
        has_grown = False
        for heard in messages:
            for place in range(len(sketch)):
                has_grown |= heard[place] > sketch[place]
                sketch[place] = max(sketch[place], heard[place])
        if has_grown:
            size = self.size(sketch)
            vertex.value = Ball(sketch, size, harmonic + (size - before) / vertex.superstep)
            vertex.aggregate("gained", size - before)
        if has_grown or vertex.superstep == 0:
            vertex.send_to_neighbors(sketch)
        vertex.vote_to_halt()

    def size(self, sketch: np.ndarray) -> float:
        empty = terms = 0
        for place in range(len(sketch)):
            empty += sketch[place] == 0
            terms += 1 << (_HIGHEST - int(sketch[place]))
        filled = (terms - (empty << _HIGHEST)) / 2.0**_HIGHEST
        return len(sketch) ** 2 / (2 * math.log(2)) / (self.empty_terms[empty] + filled)

    def master(self, control: Control) -> None:
        if control.superstep:
            self.pairs[control.superstep - 1 :] = [control.aggregated("gained")]


def hyperball(registers: int) -> HyperBall:
    count = whole_number(registers, "registers", 16, 2**16)
    shares = np.arange(count + 1) / count
    return HyperBall(count * (shares + sum(shares ** (2.0**k) * 2.0 ** (k - 1) for k in range(1, 64))))


def harmonic_centrality(store: Store, registers: int, seed: int, exact: bool) -> Result:
    if exact:
        return store.result({"harmonic": from_numbers(search_from_all(store)[0])})
    outcome = execute(store, hyperball(registers), seed=seed)
    return store.result({"harmonic": outcome.columns["harmonic"]}, supersteps=outcome.supersteps)


def check_fraction(fraction: float) -> None:
    if not isinstance(fraction, Real) or not 0 < fraction <= 1:
        raise InputError(f"fraction must be above 0 and at most 1, not {fraction!r}")


def hops_within(pairs: Sequence[float], fraction: float) -> float:
    """The hops within which this share of the pairs lie, interpolated between whole numbers."""
    within = np.cumsum([0.0, *pairs[1:]])
    if not (goal := fraction * within[-1]):
        return 0.0
    hops = int(np.searchsorted(within, goal))
    return float(hops - (within[hops] - goal) / (within[hops] - within[hops - 1]))


def exact_pairs(store: Store) -> list[float]:
    pairs = search_from_all(store)[1]
    return np.trim_zeros(pairs, "b").tolist()


class _Searches(NamedTuple):
    """One thread's arrays. `arrived` goes by place in the frontier, and `seen` and `arriving` by vertex."""

    harmonic: Floats
    pairs: Floats
    seen: Int64s
    arrived: Int64s
    arriving: Int64s
    frontier: UInt32s
    following: UInt32s
    visited: UInt32s


def search_from_all(store: Store) -> tuple[np.ndarray, np.ndarray]:
    """Harmonic centrality by index, and how many pairs are each number of hops apart."""
    graph, count = whole_graph(store, "an exact search from every vertex"), store.vertex_count
    rows, number_of = graph.adjacency("out"), graph.layout.number_of
    dealt, dtypes = (
        deal_to_threads(store, np.arange(0, count, 64)),
        [np.float64] * 2 + [np.int64] * 3 + [np.uint32] * 3,
    )
    searches = [_Searches(*(zero_table(count + 1, dtype) for dtype in dtypes)) for _ in dealt]

    def search(thread: int) -> None:
        for done, first in enumerate(dealt[thread]):
            check_cancelled()
            report("searching", done, len(dealt[thread]), "batches a thread")
            _search(rows, number_of[first : first + 64], searches[thread])

    with pin(*rows, *chain(*searches), what="the edges and their searches"):
        parallel_map(search, range(len(dealt)))
    harmonic = tabulate(count, np.float64, lambda span: sum(own.harmonic[span] for own in searches))
    pairs = tabulate(count, np.float64, lambda span: sum(own.pairs[span] for own in searches))
    return store.communicator.all_reduce(take(harmonic, number_of)), store.communicator.all_reduce(pairs)


@kernel
def _search(rows: Csr, sources: UInt32s, searches: _Searches) -> None:
    harmonic, pairs, seen, arrived, arriving, frontier, following, visited = searches
    size = reached = len(sources)
    for place in range(size):
        frontier[place] = visited[place] = sources[place]
        seen[sources[place]] = arrived[place] = 1 << place
    hops = 0
    while size:
        hops, offered = hops + 1, 0
        for place in range(size):
            vertex, bits = frontier[place], arrived[place]
            for other in rows.neighbors[rows.starts[vertex] : rows.ends[vertex]]:
                following[offered] = other
                offered += arriving[other] == 0
                arriving[other] |= bits
        size = count = 0
        for vertex in following[:offered]:
            bits, arriving[vertex] = arriving[vertex] & ~seen[vertex], 0
            frontier[size], arrived[size], visited[reached] = vertex, bits, vertex
            size, reached = size + (bits != 0), reached + (seen[vertex] == 0)
            seen[vertex] |= bits
            harmonic[vertex] += count_bits(bits) / hops
            count += count_bits(bits)
        pairs[hops] += count
    for vertex in visited[:reached]:
        seen[vertex] = 0
