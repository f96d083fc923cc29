"""One step of an edge function, through send buffers. It works wherever the vertices are."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from shoal.graph.primitives.edge_kernels import kernels_for
from shoal.graph.primitives.ghosts import Addressed, GhostMessages
from shoal.graph.primitives.local_graph import LocalGraph, LocalRows
from shoal.graph.primitives.outbox import Outbox, deliver
from shoal.graph.primitives.send_buffer import MessageBatch, SendBuffer
from shoal.graph.primitives.vertex_subset import VertexSubset, dense_range
from shoal.graph.storage.layout import Ranges
from shoal.jit.mode import Mode
from shoal.runtime.engine import current_engine
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import evicting, reading_ahead

#: Each thread runs so many tasks between two flushes. The condition then drops most messages of later ones.
_TASKS_A_FLUSH = 4


class BufferedPush:
    def __init__(self, graph: LocalGraph, rows: LocalRows, chosen: VertexSubset) -> None:
        self._graph, self._rows, self._awake = graph, rows, chosen.awake
        self._outbox, self._mode = Outbox(), Mode(native=True)
        self._idle_buffers: dict[type, list[SendBuffer]] = {}
        # The ghosts of each other worker are one more partition.
        own, ghosts = graph.layout.partitions, rows.ghosts
        self._own_partitions = len(own.bounds) - 1
        self._outbox.partitions = (
            Ranges.at(np.append(own.bounds, graph.size + ghosts.starts[1:])) if ghosts else own
        )

    def run(self, frontier: np.ndarray, tasks: list[slice], function: Any, has_vertices: bool) -> None:
        """A collective. `has_vertices` if the function's arrays are in memory."""
        kernels, graph = kernels_for(function.__class__), self._graph
        leaving = self._send(frontier, tasks, function, has_vertices)
        for places, exported in evicting(chain(*graph.communicator.all_to_all(leaving))):
            messages = kernels.messages.holding(exported, len(places))
            targets = take(graph.layout.number_of, places)
            kernels.receive(function, self._awake, targets, messages, 0, len(targets))

    def reading_ahead(
        self, work: Callable[[np.ndarray], Any], frontier: np.ndarray, tasks: list[slice]
    ) -> Callable[[slice], Any]:
        """`work` for a task's vertices, which first asks the disk for the edges of a later task."""

        def edges_of(task: slice) -> list[np.ndarray]:
            return self._rows.csr.block(rows) if (rows := dense_range(frontier[task])) else []

        return reading_ahead(lambda task: work(frontier[task]), tasks, edges_of)

    def _send(
        self, frontier: np.ndarray, tasks: list[slice], function: Any, has_vertices: bool
    ) -> Iterator[Addressed]:
        """Deliver the messages for the owned vertices, and yield the rest."""
        kernels, outbox, ghosts, size = (
            kernels_for(function.__class__),
            self._outbox,
            self._rows.ghosts,
            self._graph.size,
        )
        idle, is_alone = (
            self._idle_buffers.setdefault(type(function), []),
            len(tasks) == 1 and has_vertices and not ghosts,
        )

        def send(sources: np.ndarray) -> list[MessageBatch]:
            try:
                buffer = idle.pop()
            except IndexError:
                # A mode of its own, since a mode calls each kernel with the types that it first saw.
                buffer = SendBuffer(kernels.messages, Mode(native=True), outbox.spill)
            kernels.send(function, self._rows.csr, buffer.frame, sources, size * has_vertices)
            batches = outbox.take(buffer, is_alone=is_alone)
            idle.append(buffer)
            return batches

        leaving = GhostMessages(
            ghosts, size, kernels.messages, kernels.combine and partial(kernels.combine, function)
        )
        # If the targets are on disk, each partition is visited once, at the end.
        most, receive = (
            _TASKS_A_FLUSH * current_engine().workers,
            partial(kernels.receive, function, self._awake),
        )
        for outcomes in outbox.run(
            self._mode, self.reading_ahead(send, frontier, tasks), tasks, can_flush=has_vertices, most=most
        ):
            deliver([*chain(*outcomes)], self._mode, receive, self._own_partitions)
            for targets, messages, starts in evicting(chain(*outcomes) if ghosts else ()):
                yield from leaving.add(targets, messages, starts[self._own_partitions], starts[-1])
        yield from leaving.finish()
