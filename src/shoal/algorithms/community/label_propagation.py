"""Communities by synchronous label propagation, as LDBC Graphalytics defines it.

Every vertex starts with its own id, and in each round takes the commonest label among its in- and
out-neighbours, the smallest on a tie. Once few labels change, only their neighbours count again.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.graph.primitives.arrays import buffer
from shoal.graph.primitives.edge_map import EdgeMap
from shoal.graph.primitives.hubs import commonest_neighbors, longest_row
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.graph.primitives.neighbor_reduce import neighbor_reduce
from shoal.graph.primitives.supersteps import supersteps
from shoal.graph.storage.answers import VertexIds
from shoal.graph.storage.store import Store
from shoal.jit.indexes import ONE
from shoal.jit.signatures import Bools, Int64s, Matrix, UInt32s
from shoal.runtime.memory.pieces import copy_of, fill

#: A tally has up to four rows of two cells for each edge.
_TALLY_CELLS = 8
#: The best so far, as its count and then the complement of its label; the hash table's shift; and the degree.
Total = tuple[np.uint64, np.uint64, int]


class _Commonest(NamedTuple):
    chosen: UInt32s | Int64s
    is_stale: Bools
    #: A hash table with a label and a count in each row.
    tally: Matrix[np.uint32] | Matrix[np.int64]
    longest: int
    #: A label takes so many bits of a score, and a count of up to `longest` fits in the rest.
    label_bits: int

    def condition(self, vertex: int, degree: int) -> bool:
        return self.is_stale[vertex] and 0 < degree <= self.longest

    def begin(self, vertex: int, degree: int) -> Total:
        bits = 1
        while 1 << bits < 2 * degree and 2 << bits <= len(self.tally):
            bits += 1
        for slot in range(1 << bits):
            self.tally[slot, 0] = self.tally[slot, 1] = 0
        return np.uint64(0), np.uint64(64 - bits), degree

    def add(self, total: Total, labels: UInt32s | Int64s, place: int, weight: float) -> Total:
        (best, shift, degree), label, tally = total, labels[place], self.tally
        slot = np.uint64(label) * np.uint64(0x9E3779B97F4A7C15) >> shift
        while tally[slot, 0] != label and tally[slot, 1] != 0:
            slot = (slot + np.uint64(1)) << shift >> shift
        tally[slot, 0] = label
        tally[slot, 1] += 1
        bits = np.uint64(self.label_bits)
        score = np.uint64(tally[slot, 1]) << bits | (np.uint64(label) ^ ((ONE << bits) - ONE))
        return score if score > best else best, shift, degree

    def finish(self, vertex: int, total: Total) -> float:
        """Returns the edges of a vertex that changes."""
        label = ~total[0] & ((ONE << np.uint64(self.label_bits)) - ONE)
        before, self.chosen[vertex] = self.chosen[vertex], label
        return total[2] * (self.chosen[vertex] != before)


class _MakeStale(NamedTuple):
    is_stale: Bools

    def message(self, source: int) -> bool:
        return True

    def condition(self, target: int, message: bool) -> bool:
        return not self.is_stale[target]

    def combine(self, first: bool, second: bool) -> bool:
        return True

    def update(self, target: int, message: bool) -> bool:
        self.is_stale[target] = True
        return False


def label_propagation(store: Store, iterations: int) -> Result:
    whole_number(iterations, "iterations")
    graph = LocalGraph(store)
    labels = graph.indexes()
    with supersteps(graph, "label_propagation", _Commonest, [labels], holds_indexes=True) as steps:
        is_changing = steps.progress if steps.resume(iterations) else True
        rounds = _rounds(graph, labels)
        while steps.count < iterations and is_changing:
            steps.barrier(is_changing := next(rounds))
    return graph.result({"label": VertexIds(graph.by_index(labels))}, supersteps=steps.count)


def _rounds(graph: LocalGraph, labels: VertexArray) -> Iterator[bool]:
    """Change the labels round by round, and say each time whether any did change."""
    edge_maps = [EdgeMap(graph, direction) for direction in graph.store.stored_directions]
    sides, chosen, is_stale = (
        [edges.rows for edges in edge_maps],
        copy_of(labels),
        graph.array(np.bool_, True),
    )

    def degrees(span: slice) -> np.ndarray:
        return reduce(np.add, (side.lengths[span] for side in sides))

    arcs = graph.vertex_reduce(sum, lambda span: int(degrees(span).sum()))
    longest = longest_row(graph, _TALLY_CELLS * labels.itemsize)
    if longest >= graph.vertex_count:  # there are no more labels than that
        longest = arcs
    label_bits = max(32, int(graph.bounds[-1]).bit_length())
    longest = min(longest, 2 ** (64 - label_bits) - 1)
    hubs = graph.where(lambda span: degrees(span) > longest)
    has_hubs = any(graph.communicator.all_gather(len(hubs)))

    def choose_for_hubs() -> int:
        changed_arcs = 0
        for hub, label in commonest_neighbors(graph, sides, labels, hubs[is_stale[hubs]]):
            changed_arcs += int(degrees(slice(hub, hub + 1))[0]) * (label != int(labels[hub]))
            chosen[hub] = label
        return sum(graph.communicator.all_gather(changed_arcs))

    def commonest(span: slice) -> _Commonest:
        most_labels = min(int(degrees(span).max()), longest, graph.vertex_count)
        tally = buffer((4 * most_labels + 4, 2), labels.dtype)
        return _Commonest(chosen, is_stale, tally, longest, label_bits)

    while True:
        changed_arcs = neighbor_reduce(graph, sides, labels, commonest)
        if has_hubs:
            changed_arcs += choose_for_hubs()
        is_widespread = changed_arcs > arcs / 8
        fill(is_stale, lambda _, flag=is_widespread: flag)  # type: ignore[misc]
        if not is_widespread:
            changed = graph.where(lambda span: chosen[span] != labels[span])
            for edges in edge_maps:
                edges.step(changed, _MakeStale(is_stale))
        fill(labels, chosen.__getitem__)
        yield changed_arcs > 0
