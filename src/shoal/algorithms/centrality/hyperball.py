"""Estimates of how many vertices reach each one within each number of hops.

The sets are HyperLogLog sketches, which merge by `max`, as in PEGASUS's HADI and in HyperBall (Boldi and
Vigna, 2013). Their size is Ertl's estimate (2017), which has no table of corrections for small sets.

A vertex program sends whole sketches, a hop to a superstep. That suits the first hops, in which many
registers rise. But a register rises only about ln n times in all, so on a long, thin graph the later hops
change little. If there is room, one thread makes those, and sends only the registers that rose. The estimates
are the same.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from shoal.dataflow.arguments import whole_number
from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.graph.engine.output import RunOutput
from shoal.graph.engine.pregel.views import Vertex
from shoal.graph.engine.run import execute
from shoal.graph.primitives.arrays import pin, zero_table
from shoal.graph.primitives.random_access import has_room_for, kept_part, whole_graph
from shoal.graph.program.aggregators import SumSeries
from shoal.graph.program.base import VertexProgram
from shoal.graph.storage.answers import Answer
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.store import Store
from shoal.jit.intrinsics import prefetch, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.packed.annotations import Array
from shoal.jit.signatures import Floats, Int64s, Matrix, UInt8s
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import concatenate, evicting, tabulate

_HIGHEST = 46  # so that 2**16 registers' terms add up within 63 bits
#: Small worlds end within so many supersteps.
_WIDE_SUPERSTEPS = 32
#: What `_Balls` takes for each vertex, besides its sketch.
_VERTEX_BYTES = 64
#: A kernel returns after about so many steps, for Ctrl-C.
_STEPS_A_CALL = 1 << 22
#: How far ahead in the queue each stage of `_prefetch` looks.
_AHEAD = 16
#: Places in `_Balls.progress`.
_SCANNED, _HEAD, _NEXT_HOP, _TAIL, _HOP, _LAST_SENT, _ROOM_NEEDED = range(7)


class Ball(NamedTuple):
    sketch: Array[np.uint8]
    size: float
    harmonic: float


@dataclass
class HyperBall(VertexProgram[Ball, Array[np.uint8]]):
    """After superstep h, a sketch holds the vertices within h hops."""

    #: For each number of empty registers, what they add to the estimate's denominator.
    empty_terms: np.ndarray

    combiner = max
    aggregators = {"pairs": SumSeries(float)}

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
            vertex.aggregate("pairs", size - before)
        if has_grown or vertex.superstep == 0:
            vertex.send_to_neighbors(sketch)
        vertex.vote_to_halt()

    def size(self, sketch: np.ndarray) -> float:
        empty = terms = 0
        for place in range(len(sketch)):
            empty += sketch[place] == 0
            terms += 1 << (_HIGHEST - int(sketch[place]))
        return _size(self.empty_terms, empty, terms)


@inline
def _size(empty_terms: np.ndarray, empty: int, terms: int) -> float:
    """`terms` is the sum of 2^(_HIGHEST - register)."""
    filled = (terms - (empty << _HIGHEST)) / 2.0**_HIGHEST
    return (len(empty_terms) - 1) ** 2 / (2 * math.log(2)) / (empty_terms[empty] + filled)


def hyperball(store: Store, registers: int, seed: int) -> tuple[Answer, list[float]]:
    """Harmonic centrality, and for each superstep how many pairs are that many hops apart."""
    count = whole_number(registers, "registers", 16, 2**16)
    shares = np.arange(count + 1) / count
    program = HyperBall(count * (shares + sum(shares ** (2.0**k) * 2.0 ** (k - 1) for k in range(1, 64))))
    has_room = has_room_for(store, store.vertex_count * (count + _VERTEX_BYTES))
    output = execute(store, program, _WIDE_SUPERSTEPS if has_room else None, seed)
    if output.converged:
        return output.columns["harmonic"], output.aggregates["pairs"]
    graph = whole_graph(store, None)
    columns = [_gathered(store, cast(pa.Array, output.columns.pop(name))) for name in Ball._fields]
    harmonic, pairs = interruptible(lambda: _finish(graph, columns, output, program.empty_terms))
    return from_numbers(kept_part(store, harmonic)), pairs


def _gathered(store: Store, column: pa.Array) -> np.ndarray:
    """The numbers in a column of all workers, end to end."""
    is_sketch = pa.types.is_fixed_size_list(column.type)
    return store.communicator.all_gather_array(to_numbers(column.values if is_sketch else column))


class _Balls(NamedTuple):
    """The arrays of the later hops. Vertices go by number."""

    rows: Csr
    empty_terms: Floats
    sketches: Matrix[np.uint8]
    #: For each vertex, its empty registers and its terms; and its size and harmonic centrality.
    counts: Matrix[np.int64]
    estimates: Matrix[np.float64]
    pairs: Floats
    #: A ring of the rises that are yet to be sent, each a vertex, a register and its value in one word. Those
    #: from `_HEAD` to `_NEXT_HOP` are sent in this hop. Its length is a power of two.
    rises: Int64s
    progress: Int64s


def _finish(
    graph: Store, columns: list[np.ndarray], output: RunOutput, empty_terms: np.ndarray
) -> tuple[np.ndarray, list[float]]:
    """It empties `columns`, which are the fields of `Ball` by index."""
    count, layout, first_hop = graph.vertex_count, graph.layout, output.supersteps
    sketches, sizes, harmonic = (columns.pop(0) for _ in Ball._fields)
    sketches = take(sketches.reshape(count, -1), layout.index_of)
    estimates = tabulate(
        (count, 2),
        np.float64,
        lambda span: np.column_stack([column[layout.index_of[span]] for column in (sizes, harmonic)]),
        is_table=True,
    )
    pairs, progress = zero_table(count + first_hop, np.float64), np.zeros(_ROOM_NEEDED + 1, np.int64)
    pairs[:first_hop], progress[[_HOP, _LAST_SENT]] = output.aggregates["pairs"], first_hop
    rows, counts, lowest = graph.adjacency("out"), zero_table((count, 2), np.int64), sketches[0].copy()
    balls = _Balls(rows, empty_terms, sketches, counts, estimates, pairs, np.zeros(1, np.int64), progress)
    with pin(*rows, sketches, counts, estimates):
        for _ in evicting(repeat(None)):
            if progress[_SCANNED] < count:
                _find_rises(balls, lowest)
            elif progress[_HEAD] < progress[_TAIL]:
                _send_rises(balls)
            else:
                break
            report("running", int(progress[_HOP]), None, "supersteps")
            while len(balls.rises) < progress[_ROOM_NEEDED]:  # in two copies, each position keeps its rise
                balls = balls._replace(rises=concatenate([balls.rises] * 2, np.int64))
    return take(estimates, layout.number_of)[:, 1], pairs[: progress[_LAST_SENT] + 1].tolist()


@kernel
def _find_rises(balls: _Balls, lowest: UInt8s) -> None:
    """Queue each register that is above a neighbour's, and count the terms."""
    rows, _, sketches, counts, _, _, rises, progress = balls
    vertex, tail, steps = progress[_SCANNED], progress[_TAIL], 0
    while vertex < len(sketches) and steps < 16 * _STEPS_A_CALL and tail + len(lowest) <= len(rises):
        own = sketches[vertex]
        for register in range(len(lowest)):
            lowest[register] = own[register]
        for other in rows.neighbors[rows.starts[vertex] : rows.ends[vertex]]:
            theirs = sketches[other]
            for register in range(len(lowest)):
                lowest[register] = min(lowest[register], theirs[register])
        empty = terms = 0
        for register in range(len(lowest)):
            value: Any = np.int64(own[register])
            empty, terms = empty + (value == 0), terms + (1 << (_HIGHEST - value))
            rises[tail] = vertex << 24 | register << 8 | value
            tail += value > lowest[register]
        counts[vertex, 0], counts[vertex, 1] = empty, terms
        steps += len(lowest) * (1 + rows.ends[vertex] - rows.starts[vertex])
        vertex += 1
    progress[_SCANNED], progress[_ROOM_NEEDED] = vertex, tail + len(lowest)
    progress[_NEXT_HOP] = progress[_TAIL] = tail


@kernel
def _send_rises(balls: _Balls) -> None:
    """It returns early if the ring may be too small."""
    (starts, ends, neighbors, _), empty_terms, sketches, counts, estimates, pairs, rises, progress = balls
    head, next_hop, tail, hop = progress[_HEAD], progress[_NEXT_HOP], progress[_TAIL], progress[_HOP]
    mask, steps = len(rises) - 1, 0
    while head < tail and steps < _STEPS_A_CALL:
        if head + 3 * _AHEAD < tail:
            _prefetch(balls, head)
        rise = rises[to_word(head & mask)]
        vertex, register, value = to_word(rise >> 24), to_word(rise >> 8 & 0xFFFF), rise & 0xFF
        degree = ends[vertex] - starts[vertex]
        if tail + degree - head > len(rises):
            progress[_ROOM_NEEDED] = tail + degree - head
            break
        for position in range(to_word(starts[vertex]), to_word(ends[vertex])):
            other, progress[_LAST_SENT] = neighbors[position], hop
            before = np.int64(sketches[other, register])
            if before < value:
                sketches[other, register] = value
                counts[other, 0] -= before == 0
                counts[other, 1] += (1 << (_HIGHEST - value)) - (1 << (_HIGHEST - before))
                rises[to_word(tail & mask)], tail = np.int64(other) << 24 | rise & 0xFFFFFF, tail + 1
        head, steps = head + 1, steps + degree + 1
        if head == next_hop:
            gained = 0.0
            for place in range(head, tail):  # a vertex that comes again gains nothing more
                vertex = to_word(rises[to_word(place & mask)] >> 24)
                size = _size(empty_terms, counts[vertex, 0], counts[vertex, 1])
                gain, estimates[vertex, 0] = size - estimates[vertex, 0], size
                estimates[vertex, 1] += gain / hop
                gained += gain
            pairs[hop], next_hop, hop = gained, tail, hop + 1
    progress[_HEAD], progress[_NEXT_HOP], progress[_TAIL], progress[_HOP] = head, next_hop, tail, hop


@inline
def _prefetch(balls: _Balls, head: int) -> None:
    """Three stages, each of which needs what the one before has loaded. The last takes a row's two ends."""
    (starts, ends, neighbors, _), rises, mask = balls.rows, balls.rises, len(balls.rises) - 1
    prefetch(starts, rises[to_word(head + 3 * _AHEAD & mask)] >> 24)
    prefetch(neighbors, starts[to_word(rises[to_word(head + 2 * _AHEAD & mask)] >> 24)])
    rise = rises[to_word(head + _AHEAD & mask)]
    start, end = starts[to_word(rise >> 24)], ends[to_word(rise >> 24)]
    if start < end:
        for other in (np.int64(neighbors[to_word(start)]), np.int64(neighbors[to_word(end - 1)])):
            prefetch(balls.sketches, other * balls.sketches.shape[1] + (rise >> 8 & 0xFFFF))
            prefetch(balls.counts, 2 * other)
