"""Compressed sparse rows: the one form in which kernels read edges that are grouped by vertex."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from shoal.graph.storage.layout import Layout, Ranges
from shoal.graph.tuning import tuning
from shoal.jit.kernel import inline
from shoal.jit.signatures import Floats, Int64s, UInt32s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import prefix_sum, scan, tabulate

Outcome = TypeVar("Outcome")


class Csr(NamedTuple):
    """The neighbours of vertex v are `neighbors[starts[v] : ends[v]]`. Vertices go by number."""

    #: It rises, and has one more entry than `ends`. Rows that have shrunk leave gaps.
    starts: Int64s
    ends: Int64s
    neighbors: UInt32s
    #: Empty if every edge weighs 1.
    weights: Floats

    @classmethod
    def of(cls, offsets: np.ndarray, neighbors: np.ndarray, weights: np.ndarray | None = None) -> "Csr":
        """Rows with no gaps between them."""
        return cls(offsets, offsets[1:], neighbors, np.empty(0) if weights is None else weights)

    def block(self, rows: slice) -> list[np.ndarray]:
        """The neighbours and the weights of a range of rows."""
        edges = slice(self.starts[rows.start], self.ends[rows.stop - 1])
        return [self.neighbors[edges], self.weights[edges]]

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Where the edges of these rows lie."""
        lengths = self.ends[rows] - self.starts[rows]
        return np.repeat(self.ends[rows] - np.cumsum(lengths), lengths) + np.arange(lengths.sum())

    def scan(self, work: Callable[[slice], Outcome], tasks: list[slice]) -> list[Outcome]:
        """Call `work` for ranges of rows, on all threads, which read ahead if the edges are on disk."""
        return scan(work, tasks, self.block)


@inline
def weight_at(weights: np.ndarray, position: int | np.uint64) -> float:
    return weights[position] if len(weights) else 1


def blocks(*offsets: np.ndarray) -> list[slice]:
    """Ranges of rows that each hold about a block's worth of vertices plus edges, in all these directions."""
    work_before = tabulate(
        len(offsets[0]),
        np.int64,
        lambda span: sum(starts[span] for starts in offsets) + np.arange(span.start, span.stop),
    )
    settings, total = tuning.get(), int(work_before[-1])
    return Ranges.of_equal_work(work_before, -(-total // settings.task_size(total))).slices


def sorted_by_index(edges: Csr, tasks: list[slice], layout: Layout) -> Csr:
    """A copy of rows that have no gaps, with each in order of its neighbours' indexes, and no weights."""
    ordered = Csr.of(edges.starts, memory.empty(len(edges.neighbors), np.uint32))
    number_of = layout.number_of

    def sort(rows: slice) -> None:
        keys = np.repeat(
            np.arange(rows.stop - rows.start, dtype=np.uint64) << 32, edges.ends[rows] - edges.starts[rows]
        )
        keys |= layout.index_of[edges.block(rows)[0]]
        keys.sort()
        ordered.block(rows)[0][:] = number_of[keys.astype(np.uint32)]

    edges.scan(sort, tasks)
    return ordered


def tasks_over(degrees: np.ndarray) -> list[slice]:
    """As `blocks`, for rows of these lengths."""
    return blocks(prefix_sum(len(degrees), degrees.__getitem__))
