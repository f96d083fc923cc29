"""The graph that one worker's kernels work on: its own vertices, numbered first, and then its ghosts.

A ghost is another worker's vertex at which a local edge ends. Ghosts may outnumber the own vertices, so by
default they are *light*: they have a number and a global index, but no rows, degrees, columns or values.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from shoal.graph.storage.csr import Csr
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.grouping import Arcs, group
from shoal.graph.storage.layout import Ranges, count_degrees, partition
from shoal.graph.storage.store import Direction, Store
from shoal.jit.indexes import GlobalIndex, GlobalIndexes, LocalIndex
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, prefix_sum, tabulate


@dataclass(frozen=True)
class LocalStore(Store):
    """Its `ids` are the whole graph's. Its `edges` are in input order, and name their ends by number."""

    own_count: int = 0
    ghost_count: int = 0
    #: The global index of each number. It leaves the ghosts out if the program cannot see them.
    listed_indexes: GlobalIndexes = field(default_factory=lambda: np.empty(0, GlobalIndex))
    #: If those would be a range, its start. Then none is listed, and each follows from the layout.
    first_own: int | None = None
    #: The directions in which it has all edges of its own vertices.
    sides: frozenset[Direction] = frozenset()
    has_full_ghosts: bool = False
    #: Of each edge among all of them, if they were asked for.
    positions: np.ndarray | None = None

    @property
    def vertex_count(self) -> int:
        """Of the vertices that have rows."""
        return self.local_count if self.has_full_ghosts else self.own_count

    @property
    def local_count(self) -> int:
        return self.own_count + self.ghost_count

    @property
    def global_of(self) -> GlobalIndexes:
        """By number, whether or not they are listed."""
        if self.first_own is None:
            return self.listed_indexes
        first, index_of = GlobalIndex(self.first_own), self.layout.index_of
        return self.built.get(
            "global indexes",
            lambda: tabulate(self.own_count, GlobalIndex, lambda span: index_of[span] + first, is_table=True),
        )

    def global_indexes(self, local: np.ndarray) -> np.ndarray:
        return take(self.global_of, local)

    def describe_vertex(self, row: int) -> str:
        return f"vertex {self.ids[int(self.global_of[self.layout.number_of[row]])]!r}"

    @property
    def local_partitions(self) -> Ranges:
        """Of all numbers, whether or not the layout has the ghosts."""
        return self.built.get(
            "local partitions", lambda: with_ghosts(self.layout.partitions, self.local_count)
        )

    def row_lengths(self, direction: Direction) -> np.ndarray:
        if not self.has_full_ghosts:
            is_held = direction in self.sides
            return super().row_lengths(direction) if is_held else memory.zeros(self.own_count, np.int64)

        def count() -> np.ndarray:
            sides = self.counted_ends((int(direction == "in"),) if self.directed else (0, 1))
            return tabulate(
                self.local_count, np.int64, lambda span: sum(one[span].astype(np.int64) for one in sides)
            )

        return self.built.get(("row lengths", self.stored_direction(direction)), count)

    def inbound(self) -> Csr:
        """The arcs into the own vertices, by sender. It has a row for every ghost."""
        return self.built.get("inbound", self._transpose_in_edges)

    def _transpose_in_edges(self) -> Csr:
        offsets, _, senders, _ = self.adjacency("in")

        def targets(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            lengths = np.diff(offsets[rows.start : rows.stop + 1])
            return (found := np.repeat(np.arange(rows.start, rows.stop, dtype=LocalIndex), lengths)), found

        arcs = [
            Arcs(
                some := senders[offsets[rows.start] : offsets[rows.stop]], some, False, partial(targets, rows)
            )
            for rows in self.blocks("in")
        ]
        (counts,) = count_degrees(EdgeList([(senders, senders)]), self.local_count, (True, True), (0,))
        starts = prefix_sum(self.local_count, counts.__getitem__)
        numbers = arange(self.local_count, LocalIndex)
        return Csr.of(starts, group(arcs, np.dtype(LocalIndex), self.local_partitions, starts, numbers))

    def _group(self, direction: Direction, column: Callable[[slice], np.ndarray] | None) -> np.ndarray:
        report("grouping edges")
        count, offsets, arena = self.vertex_count, self.offsets(direction), memory.Arena()
        dtype = column(slice(0, 0)).dtype if column else np.dtype(LocalIndex)

        def arcs(chunk: EdgeChunk) -> Arcs:
            rows, others = chunk.ends if direction == "out" else chunk.ends[::-1]

            def items() -> tuple[np.ndarray, np.ndarray]:
                return (others, rows) if column is None else ((values := column(chunk.span)), values)

            if rows.max() < count and (self.directed or others.max() < count):
                return Arcs(rows, others, not self.directed, items)

            def held(first: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
                """Of the items of the edges and their mirror images, those whose rows are here."""
                if self.directed:
                    return first[rows < count]
                is_held = np.column_stack([rows < count, (others < count) & (others != rows)])
                return np.column_stack([first, mirrored])[is_held]

            own = arena.add(held(rows, others))
            return Arcs(own, own, False, lambda: ((found := held(*items())), found))

        chunks = self.edges.scan(arcs) if offsets[-1] else []
        return memory.reread(group(chunks, dtype, self.layout.partitions, offsets, arange(count, LocalIndex)))


def with_ghosts(partitions: Ranges, local_count: int) -> Ranges:
    """The partitions of the own vertices, and then some for the ghosts."""
    first = int(partitions.bounds[-1])
    more = partition(local_count - first, lambda span: np.ones(span.stop - span.start, np.int64))
    return Ranges.at(np.append(partitions.bounds, first + more.bounds[1:]))
