"""`EdgeMap`: messages along the edges of a frontier, as in Ligra, with Gemini's signal and slot.

An *edge function* is a NamedTuple (see `functions`) of vertex arrays and numbers. Its first field is the
array that its condition reads. It has:

| Method | Meaning |
|---|---|
| `message(source)` | What a vertex of the frontier sends. Annotate it as a number, or a tuple of them. |
| `update(target, message)` | Take a message, and say whether the target joins the next frontier. |
| `along(message, weight)` | Optional. The message as it arrives over one edge. |
| `condition(target, message)` | Optional. Whether the message is of any use. Once false, it stays so. |
| `is_unvisited(target)` | Optional. A condition that the first message, whichever it is, makes false. |
| `combine(first, second)` | Optional. Messages for another worker's vertex are then sent as one. |

A method may touch only the vertex that it is given. One thread at a time updates a vertex, so none needs an
atomic. A message may be made before or after the updates of its own step.

Each step takes one of three ways. A thin frontier runs on one thread, step after step, without returning to
Python. A wide one is pushed through send buffers, on all threads, over the disk or to other workers. If the
function has `is_unvisited`, a very wide one is pulled (Beamer, Asanovic and Patterson, 2012).
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from shoal.graph.primitives.buckets import SAMPLE, sample_limit, take_up_to
from shoal.graph.primitives.edge_kernels import NEAREST, ThinQueue, kernels_for
from shoal.graph.primitives.functions import arrays_of
from shoal.graph.primitives.ghosts import Addressed, GhostMessages
from shoal.graph.primitives.local_graph import LocalGraph, LocalRows, VertexArray
from shoal.graph.primitives.outbox import Outbox, deliver
from shoal.graph.primitives.send_buffer import MessageBatch, SendBuffer
from shoal.graph.primitives.supersteps import Supersteps, supersteps
from shoal.graph.primitives.vertex_subset import VertexSubset
from shoal.graph.storage.layout import Ranges
from shoal.graph.storage.store import Direction
from shoal.graph.tuning import tuning
from shoal.jit.indexes import LocalIndexes
from shoal.jit.kernel import kernel
from shoal.jit.mode import Mode
from shoal.jit.signatures import Bools
from shoal.runtime.cancellation import interruptible
from shoal.runtime.engine import current_engine
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import cut, evicting, pieces, reading_ahead

#: A frontier with more than this share of the edges is pulled.
_PULL_SHARE = 1 / 15
#: A frontier with fewer grains of edges is thin.
_THIN_GRAINS = 8
#: Each thread runs so many tasks between two flushes. The condition then drops most messages of later ones.
_TASKS_A_FLUSH = 4


class EdgeMap:
    """The edges of a graph in one direction. Making it is a collective, and so is each method."""

    def __init__(
        self, graph: LocalGraph, direction: Direction = "out", *, weighted: bool = False, simple: bool = False
    ) -> None:
        self._graph, self._weighted = graph, weighted
        self.rows = graph.rows(direction, weighted=weighted, simple=simple)
        #: The vertices that wait for the next step.
        self.waiting = VertexSubset(self.rows.lengths, native=True)
        self._bucket = memory.state(graph.size, np.uint32)
        self._outbox, self._mode = Outbox(), Mode(native=True)
        partitions, ghosts = graph.layout.partitions, self.rows.ghosts
        self._own_partitions = len(partitions.bounds) - 1
        self._outbox.partitions = (
            Ranges.at(np.append(partitions.bounds, graph.size + ghosts.starts[1:])) if ghosts else partitions
        )
        self._buffers: dict[type, list[SendBuffer]] = {}
        # Building the opposite rows would cost more than pulling saves.
        opposite: Direction = "in" if direction == "out" else "out"
        can_pull = (
            graph.communicator.size == 1 and not (weighted or simple) and graph.store.has_built(opposite)
        )
        self._opposite = graph.rows(opposite) if can_pull else None

    def step(self, frontier: np.ndarray, function: Any) -> None:
        """Send from these sorted vertices. Those that the function chooses are added to `waiting`."""
        with self._pinned(function) as has_vertices:
            interruptible(partial(self._step, frontier, function, has_vertices))

    def traverse(
        self,
        frontier: np.ndarray,
        function: Any,
        *,
        by: VertexArray | None = None,
        limit: int | None = None,
        checkpoints: tuple[str, object] | None = None,
    ) -> bool:
        """Step until no vertex waits. Returns False if it gave up after `limit` steps of all threads.

        by: priorities. Only the lowest part of the waiting vertices goes in each step.
        checkpoints: the algorithm's name, and the parameters that a checkpoint is good for.
        """
        name, parameters = checkpoints or (None, None)
        flags = self.waiting.flags[: self._graph.size]
        state, work = [*arrays_of(function), flags], (type(function), parameters)
        with supersteps(self._graph, name, work, state, weighted=self._weighted) as steps:
            if steps.resume(limit):
                self.waiting.wake_flagged(flags)
            else:
                for span in pieces(len(frontier)):
                    self.waiting.wake(frontier[span])
            with self._pinned(function) as has_vertices:
                return interruptible(partial(self._traverse, function, by, limit, steps, has_vertices))

    def _pinned(self, function: Any) -> AbstractContextManager[bool]:
        return memory.pin_if_they_fit(*arrays_of(function), self.waiting.flags)

    def _traverse(
        self, function: Any, by: VertexArray | None, limit: int | None, steps: Supersteps, has_vertices: bool
    ) -> bool:
        graph, settings, sample = self._graph, tuning.get(), np.empty(SAMPLE)
        with memory.pin_if_they_fit(*self.rows.csr, self.waiting.found, self._bucket) as has_edges:
            is_direct = is_thin = has_vertices and has_edges and graph.communicator.size == 1
            can_share = current_engine().workers > 1 or (self._opposite and hasattr(function, "is_unvisited"))
            wide = _THIN_GRAINS * settings.grain if can_share else 16 * settings.block_size
            priorities = np.empty(0) if by is None else by
            queue = ThinQueue(
                self.waiting.found, self._bucket, priorities, sample, wide, 16 * settings.block_size
            )
            # On disk and on a cluster a step costs more, so a bucket is half of the waiting vertices.
            nearest = NEAREST if is_direct else SAMPLE // 2
            while True:
                frontier = self.waiting.take_all()
                has_bucket = by is not None and len(frontier) and not is_thin
                bound = (
                    sample_limit(priorities, frontier, len(frontier), nearest, sample)
                    if has_bucket
                    else np.inf
                )
                counts, bounds = zip(*graph.communicator.all_gather((len(frontier), bound)), strict=True)
                if not any(counts) or steps.count == limit:
                    return not any(counts)
                if is_thin:
                    run_thin = kernels_for(function.__class__).run_thin
                    is_thin = run_thin(function, self.rows.csr, self.waiting.awake, queue, len(frontier))
                else:
                    if by is not None:
                        frontier = take_up_to(min(bounds), by, frontier, self.waiting)
                    is_thin = self._step(frontier, function, has_vertices) < wide and is_direct
                steps.barrier()

    def _step(self, frontier: np.ndarray, function: Any, has_vertices: bool) -> int:
        """Returns a bound on the work."""
        tasks, work = self.waiting.cut(frontier, self._graph.layout.streaming_bounds())
        is_very_wide = work > len(frontier) + _PULL_SHARE * len(self.rows.csr.neighbors)
        if (
            self._opposite
            and has_vertices
            and is_very_wide
            and len(tasks) > 1
            and hasattr(function, "is_unvisited")
        ):
            self._pull(frontier, function, self._opposite)
            return work
        kernels, graph = kernels_for(function.__class__), self._graph
        leaving = self._push(frontier, tasks, function, has_vertices)
        for indexes, exported in evicting(chain(*graph.communicator.all_to_all(leaving))):
            messages = kernels.messages.holding(exported, len(indexes))
            kernels.receive(
                function, self.waiting.awake, graph.numbers_of(indexes), messages, 0, len(indexes)
            )
        return work

    def _pull(self, frontier: np.ndarray, function: Any, opposite: LocalRows) -> None:
        is_source = self._graph.array(np.bool_)
        self._mode.map(lambda span: _flag(frontier[span], is_source), cut(len(frontier), most_rows=1 << 18))
        pull = partial(
            kernels_for(function.__class__).pull, function, opposite.csr, self.waiting.awake, is_source
        )
        with memory.pin(is_source):
            opposite.csr.scan(lambda rows: pull(rows.start, rows.stop), opposite.blocks)

    def _push(
        self, frontier: np.ndarray, tasks: list[slice], function: Any, has_vertices: bool
    ) -> Iterator[Addressed]:
        """Deliver the messages for the owned vertices, and yield the rest."""
        kernels, outbox, (csr, _, _, ghosts), size = (
            kernels_for(function.__class__),
            self._outbox,
            self.rows,
            self._graph.size,
        )
        idle, is_alone = (
            self._buffers.setdefault(type(function), []),
            len(tasks) == 1 and has_vertices and not ghosts,
        )

        def send(task: slice) -> list[MessageBatch]:
            try:
                buffer = idle.pop()
            except IndexError:
                buffer = SendBuffer(kernels.messages, self._mode, outbox.spill)
            kernels.send(function, csr, buffer.frame, frontier[task], size * has_vertices)
            batches = outbox.take(buffer, is_alone=is_alone)
            idle.append(buffer)
            return batches

        def edges_of(task: slice) -> list[np.ndarray]:
            first, last = frontier[task][[0, -1]].tolist()
            return csr.block(slice(first, last + 1)) if last - first < 8 * (task.stop - task.start) else []

        send_ahead, done = reading_ahead(send, tasks, edges_of), 0
        # If the targets are on disk, each partition is visited once, at the end.
        most, until = (
            (_TASKS_A_FLUSH * current_engine().workers, outbox.is_full)
            if has_vertices
            else (len(tasks), bool)
        )
        combine = kernels.combine and partial(kernels.combine, function)
        leaving = GhostMessages(ghosts, size, kernels.messages, combine)
        while done < len(tasks):
            outcomes = self._mode.map(send_ahead, tasks[done : done + most], until)
            done, batches = done + len(outcomes), [*chain(*outcomes)]
            outbox.clear()
            deliver(
                batches,
                self._mode,
                partial(kernels.receive, function, self.waiting.awake),
                self._own_partitions,
            )
            for targets, messages, starts in evicting(batches if ghosts else ()):
                yield from leaving.add(targets, messages, starts[self._own_partitions], starts[-1])
            del outcomes, batches  # or they would last through the next flush
        yield from leaving.finish()


@kernel
def _flag(vertices: LocalIndexes, flags: Bools) -> None:
    for vertex in vertices:
        flags[vertex] = True
