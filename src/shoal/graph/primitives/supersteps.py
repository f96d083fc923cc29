"""The steps of an algorithm: they are counted, reported and kept in checkpoints."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np

from shoal.graph.checkpoint.checkpointer import Checkpointer, checkpointing
from shoal.graph.primitives import by_index
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.events import note, report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import cut, evicting, fill, row_size


class Supersteps:
    def __init__(
        self,
        graph: LocalGraph,
        checkpointer: Checkpointer | None,
        state: Sequence[VertexArray],
        holds_indexes: bool = False,
    ) -> None:
        self._graph, self._checkpointer, self._state = graph, checkpointer, state
        #: A checkpoint counts vertices from 0, so this is taken from the values that it keeps.
        self._base = int(graph.bounds[0]) if holds_indexes else 0
        #: How many steps have ended.
        self.count = 0
        #: A small value that is kept with the arrays, and is the same on all workers.
        self.progress: Any = None

    def resume(self, limit: int | None = None) -> bool:
        """Restore the latest checkpoint within `limit` steps, and say whether there was one.

        A checkpoint goes by global index, so the earlier workers may have owned other ranges.
        """
        if not (found := self._checkpointer and self._checkpointer.resume(limit)):
            return False
        (self.count, parts), graph = found, self._graph
        told = graph.communicator.all_gather([progress for _, progress, _ in parts[:1]])
        self.progress = next(chain(*told))
        for place, array in enumerate(self._state):
            self._restore(array, [(first, arrays[place]) for first, _, arrays in parts])
        return True

    def _restore(self, array: VertexArray, parts: list[tuple[int, np.ndarray]]) -> None:
        """From this worker's share of the saved ranges, each with the position of its first vertex."""
        graph, restored = self._graph, memory.empty(array.shape, array.dtype)
        runs = [
            (first + span.start, values[span])
            for first, values in parts
            for span in cut(len(values), row_size(values))
        ]
        runs += [(0, array[:0])] * (max(graph.communicator.all_gather(len(runs))) - len(runs))
        for first, values in evicting(runs):
            by_index.put(graph.store, restored, graph.bounds[0] + first + np.arange(len(values)), values)
        fill(array, take(restored, graph.layout.index_of).__getitem__)
        if self._base:
            fill(array, lambda span: array[span] + self._base)

    def _saved(self) -> tuple[int, Any, list[np.ndarray]]:
        graph = self._graph
        arrays = [*map(graph.by_index, self._state)]
        for array in arrays if self._base else ():
            fill(array, lambda span, array=array: array[span] - self._base)  # type: ignore[misc]
        return graph.owned.start - int(graph.bounds[0]), self.progress, arrays

    def barrier(self, progress: Any = None, *, active: int | None = None, messages: int = 0) -> None:
        """End a step. This is a collective. The counts are for the monitor, and cover all workers."""
        check_cancelled()
        memory.evict()
        if self._checkpointer and active is not None:
            note("superstep", number=self.count, active=active, messages=messages, aggregates={})
        self.progress = progress
        self.count += 1
        if self._checkpointer:
            size = sum(array.nbytes for array in self._state)
            self._checkpointer.save_if_due(self.count, size, self._saved)
            report("running", self.count, None, "supersteps")


@contextmanager
def supersteps(
    graph: LocalGraph,
    name: str | None,
    work: object,
    state: Sequence[VertexArray],
    *,
    weighted: bool = False,
    holds_indexes: bool = False,
) -> Iterator[Supersteps]:
    """`work` is the code and its parameters, and `state` all that changes. Checkpoints need a `name`.

    holds_indexes: the values of the state are global indexes.
    """
    if name is None:
        yield Supersteps(graph, None, state)
        return
    with checkpointing(graph.store, name, work, [graph.store.weight or ""] * weighted) as checkpointer:
        yield Supersteps(graph, checkpointer, state, holds_indexes)
