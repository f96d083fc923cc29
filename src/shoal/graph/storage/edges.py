"""The edges as read: chunks of vertex indexes, in input order. Every other form is built from these."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from shoal.graph.tuning import tuning
from shoal.jit.indexes import LocalIndex
from shoal.runtime.memory.manager import Arena, evict
from shoal.runtime.memory.pieces import concatenate, evicting, scan
from shoal.runtime.threads import spans

Outcome = TypeVar("Outcome")


class EdgeChunk(NamedTuple):
    #: The chunk's place among all the edges.
    span: slice
    sources: np.ndarray
    targets: np.ndarray

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        return self.sources, self.targets


def both_ways(sources: np.ndarray, targets: np.ndarray, *more: np.ndarray) -> list[np.ndarray]:
    """Undirected edges as arcs, in order: each one both ways and a loop once. `more` columns go along."""
    is_arc = np.column_stack([np.ones(len(sources), np.bool_), sources != targets])
    pairs = zip((sources, targets, *more), (targets, sources, *more), strict=True)
    return [np.column_stack(pair)[is_arc] for pair in pairs]


class EdgeList:
    def __init__(self, pairs: Sequence[Sequence[np.ndarray]]) -> None:
        self.chunks: list[EdgeChunk] = []
        self._count = 0
        for sources, targets in pairs:
            for part in spans(len(sources), tuning.get().block_size):
                span = slice(self._count + part.start, self._count + part.stop)
                self.chunks.append(EdgeChunk(span, sources[part], targets[part]))
            self._count += len(sources)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[EdgeChunk]:
        return evicting(self.chunks)

    def __getitem__(self, position: int) -> tuple[int, int]:
        sources, targets = self.take(np.array([position]))
        return int(sources[0]), int(targets[0])

    def take(self, positions: np.ndarray) -> np.ndarray:
        """A row of sources and a row of targets, for a few sorted positions."""
        ends, done = np.empty((2, len(positions)), LocalIndex), 0
        while done < len(positions):
            chunk = self.chunks[bisect_right(self.chunks, positions[done], key=lambda chunk: chunk.span.stop)]
            stop = int(np.searchsorted(positions, chunk.span.stop))
            ends[:, done:stop] = [end[positions[done:stop] - chunk.span.start] for end in chunk.ends]
            done = stop
            evict()
        return ends

    @property
    def longest_chunk(self) -> int:
        return max((len(chunk.sources) for chunk in self.chunks), default=0)

    def scan(self, work: Callable[[EdgeChunk], Outcome]) -> list[Outcome]:
        """`work` for each chunk, on all threads."""
        return scan(work, self.chunks, lambda chunk: chunk.ends)

    def rewritten(self, pairs_of: Callable[[EdgeChunk], Iterable[np.ndarray]]) -> "EdgeList":
        """The sources and targets that are made of each chunk."""
        arena = Arena()
        return EdgeList(self.scan(lambda chunk: list(map(arena.add, pairs_of(chunk)))))

    def where(self, keep: np.ndarray) -> "EdgeList":
        return self.rewritten(lambda chunk: [ends[keep[chunk.span]] for ends in chunk.ends])

    def column(self, end: str) -> np.ndarray:
        """All the "sources" or "targets", copied into one array."""
        return concatenate([getattr(chunk, end) for chunk in self.chunks], LocalIndex)
