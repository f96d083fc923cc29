"""Communities by synchronous label propagation, as LDBC Graphalytics defines it.

Every vertex starts with its own id, and in each round takes the commonest label among its in- and
out-neighbours, the smallest on a tie. Labels are counted where they lie: no combiner applies, so a vertex
program would copy one message for every edge. Once few labels change, only their neighbours count again.
If the labels do not fit in memory, each round first shuffles a copy of them to where the edges lie.
On a cluster, where labels must travel anyway, it is a vertex program.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import to_numbers
from shoal.graph.checkpoint.checkpointer import checkpointing
from shoal.graph.distributed.shard import Shard
from shoal.graph.engine.pregel.views import Vertex
from shoal.graph.engine.run import execute
from shoal.graph.program.aggregators import Sum
from shoal.graph.program.base import VertexProgram
from shoal.graph.program.control import Control
from shoal.graph.storage.answers import VertexIds
from shoal.graph.storage.csr import Csr, blocks
from shoal.graph.storage.store import Store
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import inline
from shoal.jit.kernel import template as kernel
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import copy_of, fill, scan, tabulate
from shoal.runtime.threads import parallel_map


@dataclass
class Commonest(VertexProgram[int, int]):
    iterations: int

    aggregators = {"changed": Sum(int)}

    def initial(self, vertex: Vertex[int, int]) -> int:
        return vertex.index

    def compute(self, vertex: Vertex[int, int], messages: Sequence[int]) -> None:
        labels, best, most, run = np.empty(len(messages), np.uint32), vertex.value, 0, 0
        for place in range(len(labels)):
            labels[place] = messages[place]
        labels.sort()
        for place in range(len(labels)):
            run = run + 1 if place and labels[place] == labels[place - 1] else 1
            if run > most:
                best, most = int(np.int64(labels[place])), run
        vertex.aggregate("changed", int(best != vertex.value))
        vertex.value = best
        if vertex.superstep < self.iterations:
            self.tell(vertex)

    def tell(self, vertex: Vertex[int, int]) -> None:
        vertex.send_to_neighbors(vertex.value)

    def master(self, control: Control) -> None:
        done = control.superstep - 1
        if done == self.iterations or (done > 0 and not control.aggregated("changed")):
            control.halt()


class DirectedCommonest(Commonest):
    def tell(self, vertex: Vertex[int, int]) -> None:
        vertex.send_to_neighbors(vertex.value)
        for edge in vertex.in_edges:
            edge.send(vertex.value)


def _by_messages(store: Store, iterations: int) -> Result:
    outcome = execute(store, (DirectedCommonest if store.directed else Commonest)(iterations))
    found = to_numbers(outcome.columns["value"])
    labels = VertexIds(tabulate(len(found), np.uint32, found.__getitem__))
    return store.result({"label": labels}, supersteps=max(0, outcome.supersteps - 1))


def label_propagation(store: Store, iterations: int) -> Result:
    whole_number(iterations, "iterations")
    if isinstance(store, Shard):
        return _by_messages(store, iterations)
    rounds, done, is_changing = _Rounds(store), 0, True
    with checkpointing(store, "label_propagation", label_propagation) as checkpointer:
        if found := checkpointer.resume(iterations):
            done, [(is_changing, labels)] = found
            fill(rounds.labels, labels.__getitem__)
        while done < iterations and is_changing:
            report("spreading labels", done, iterations, "rounds")
            done, is_changing = done + 1, interruptible(rounds.advance)
            checkpointer.save_if_due(done, rounds.labels.nbytes, lambda: (is_changing, rounds.labels))  # noqa: B023
    return store.result({"label": VertexIds(take(rounds.labels, store.layout.number_of))}, supersteps=done)


class _Rounds:
    def __init__(self, store: Store) -> None:
        count, outward = store.vertex_count, store.adjacency("out")
        if store.directed:
            inward = store.adjacency("in")
        else:
            inward = Csr.of(memory.zeros(count + 1, np.int64), np.empty(0, np.uint32))
        self._sides = outward, inward
        self._blocks = blocks(outward.starts, inward.starts)
        self.labels = copy_of(store.layout.index_of, is_table=True)
        self._is_stale = tabulate(count, np.bool_, lambda _: True, is_table=True)
        self._chosen = copy_of(self.labels)

    def advance(self) -> bool:
        """Say whether any label changed."""
        with memory.pin_if_they_fit(self.labels, self._is_stale) as fits:
            if fits:
                return self._advance(self._sides, are_labels=False)
        shuffled = [Csr.of(offsets, take(self.labels, others)) for offsets, _, others, _ in self._sides]
        return self._advance(shuffled, are_labels=True)

    def _advance(self, sides: Sequence[Csr], *, are_labels: bool) -> bool:
        labels, chosen, is_stale = self.labels, self._chosen, self._is_stale

        def relabel(rows: slice) -> int:
            degrees = sum(np.diff(offsets[rows.start : rows.stop + 1]) for offsets, *_ in sides)
            tally = memory.buffer((4 * min(int(np.max(degrees)), len(labels)) + 4, 2), np.uint32)
            _relabel(
                *sides[0][::2],
                *sides[1][::2],
                are_labels,
                labels,
                is_stale,
                chosen,
                tally,
                rows.start,
                rows.stop,
            )
            return int(np.sum(degrees, where=chosen[rows] != labels[rows]))

        def adopt(rows: slice) -> None:
            for edges in () if is_widespread else sides:
                _mark_neighbors(
                    *edges[::2], rows.start + np.flatnonzero(chosen[rows] != labels[rows]), is_stale
                )
            labels[rows] = chosen[rows]

        changed_edges = sum(scan(relabel, self._blocks, lambda rows: [it.block(rows)[0] for it in sides]))
        is_widespread = are_labels or changed_edges > sum(len(it.neighbors) for it in sides) // 8
        fill(is_stale, lambda _: is_widespread)
        parallel_map(adopt, self._blocks)
        return changed_edges > 0


@inline
def _count(
    neighbors: np.ndarray,
    start: int,
    stop: int,
    are_labels: bool,
    labels: np.ndarray,
    tally: np.ndarray,
    shift: int,
    best: np.uint64,
) -> np.uint64:
    """Add the neighbours' labels to a hash table. `best` is a count, then the complement of its label."""
    low = np.uint64(0xFFFFFFFF)
    for position in range(np.uint64(start), np.uint64(stop)):
        if position + np.uint64(64) < len(neighbors):
            prefetch(labels, neighbors[position + np.uint64(64)])
        label = neighbors[position] if are_labels else labels[neighbors[position]]
        slot = np.uint64(label) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(shift)
        while tally[slot, 0] != label and tally[slot, 1] != 0:
            slot = (slot + np.uint64(1)) << np.uint64(shift) >> np.uint64(shift)
        tally[slot, 0] = label
        tally[slot, 1] += 1
        score = np.uint64(tally[slot, 1]) << np.uint64(32) | (label ^ low)
        best = score if score > best else best
    return best


@kernel
def _relabel(
    out_offsets: np.ndarray,
    out_neighbors: np.ndarray,
    in_offsets: np.ndarray,
    in_neighbors: np.ndarray,
    are_labels: bool,
    labels: np.ndarray,
    is_stale: np.ndarray,
    chosen: np.ndarray,
    tally: np.ndarray,
    first: int,
    stop: int,
) -> None:
    for vertex in range(first, stop):
        if not is_stale[vertex]:
            continue
        degree = out_offsets[vertex + 1] - out_offsets[vertex] + in_offsets[vertex + 1] - in_offsets[vertex]
        bits = 1
        while 1 << bits < 2 * degree and 1 << bits < 2 * len(labels):
            bits += 1
        for slot in range(1 << bits):
            tally[slot, 0] = tally[slot, 1] = 0
        best = np.uint64(labels[vertex] ^ 0xFFFFFFFF)
        best = _count(
            out_neighbors,
            out_offsets[vertex],
            out_offsets[vertex + 1],
            are_labels,
            labels,
            tally,
            64 - bits,
            best,
        )
        best = _count(
            in_neighbors,
            in_offsets[vertex],
            in_offsets[vertex + 1],
            are_labels,
            labels,
            tally,
            64 - bits,
            best,
        )
        chosen[vertex] = ~best


@kernel
def _mark_neighbors(
    offsets: np.ndarray, neighbors: np.ndarray, vertices: np.ndarray, marks: np.ndarray
) -> None:
    for vertex in vertices:
        for position in range(offsets[vertex], offsets[vertex + 1]):
            marks[neighbors[position]] = True
