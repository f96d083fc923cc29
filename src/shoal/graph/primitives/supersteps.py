"""The steps of an algorithm: they are counted, reported and kept in checkpoints."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from shoal.graph.checkpoint.checkpointer import Checkpointer, checkpointing
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.events import note, report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import fill


class Supersteps:
    def __init__(
        self, graph: LocalGraph, checkpointer: Checkpointer | None, state: Sequence[VertexArray]
    ) -> None:
        self._graph, self._checkpointer, self._state = graph, checkpointer, state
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
        (self.count, parts), own = found, self._graph.owned
        for place, array in enumerate(self._state):
            by_index = memory.empty(array.shape, array.dtype)
            for first, self.progress, arrays in parts:
                start, stop = max(first, own.start), min(first + len(arrays[place]), own.stop)
                if start < stop:
                    fill(
                        by_index[start - own.start : stop - own.start],
                        arrays[place][start - first : stop - first].__getitem__,
                    )
            fill(array, take(by_index, self._graph.layout.index_of).__getitem__)
        return True

    def barrier(self, progress: Any = None, *, active: int | None = None, messages: int = 0) -> None:
        """End a step. This is a collective. The counts are for the monitor, and cover all workers."""
        check_cancelled()
        memory.evict()
        if self._checkpointer and active is not None:
            note("superstep", number=self.count, active=active, messages=messages, aggregates={})
        self.progress = progress
        self.count += 1
        if self._checkpointer:
            graph, size = self._graph, sum(array.nbytes for array in self._state)
            self._checkpointer.save_if_due(
                self.count,
                size,
                lambda: (graph.owned.start, self.progress, [*map(graph.by_index, self._state)]),
            )
            report("running", self.count, None, "supersteps")


@contextmanager
def supersteps(
    graph: LocalGraph, name: str | None, work: object, state: Sequence[VertexArray], *, weighted: bool = False
) -> Iterator[Supersteps]:
    """`work` is the code and its parameters, and `state` all that changes. Checkpoints need a `name`."""
    if name is None:
        yield Supersteps(graph, None, state)
        return
    with checkpointing(graph.store, name, work, [graph.store.weight or ""] * weighted) as checkpointer:
        yield Supersteps(graph, checkpointer, state)
