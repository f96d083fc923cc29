"""`EdgeMap`: messages along the edges of a frontier, as in Ligra, with Gemini's signal and slot.

An *edge function* is a NamedTuple (see `functions`) of vertex arrays and numbers. Its first field is the
array that its condition reads. It has:

| Method | Meaning |
|---|---|
| `message(source)` | What a vertex of the frontier sends. Annotate it as a number, or a tuple of them. |
| `update(target, message)` | Take a message, and say whether the target joins the next frontier. |
| `along(message, weight)` | Optional. The message as it arrives over one edge. |
| `condition(target, message)` | Optional. Whether the message is of any use. Once false, it stays so. |
| `is_unvisited(target)` | Optional. Instead of those two: true until a first message, whichever it is. |
| `combine(first, second)` | Optional. Messages for another worker's vertex are then sent as one. |

A method may touch only the vertex that it is given. None needs an atomic, since one thread at a time
updates a vertex. A message may be made before or after the updates of its own step.

Each step takes the cheapest way that is open to it:

- A thin frontier runs on one thread, step after step, without returning to Python.
- Any frontier can be pushed through send buffers: on all threads, over the disk or to other workers.
- With `is_unvisited`, threads push in place, and two of them may then update one vertex with their messages.
  A very wide frontier is pulled instead (Beamer, Asanovic and Patterson, 2012).
"""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from shoal.graph.primitives.buckets import SAMPLE, sample_limit, take_up_to
from shoal.graph.primitives.edge_kernels import NEAREST, ThinQueue, kernels_for
from shoal.graph.primitives.functions import arrays_of
from shoal.graph.primitives.local_graph import LocalGraph, LocalRows, VertexArray
from shoal.graph.primitives.push import BufferedPush
from shoal.graph.primitives.supersteps import Supersteps, supersteps
from shoal.graph.primitives.vertex_subset import VertexSubset
from shoal.graph.storage.store import Direction
from shoal.graph.tuning import tuning
from shoal.jit.indexes import LocalIndex, LocalIndexes
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Bools
from shoal.runtime.cancellation import interruptible
from shoal.runtime.engine import current_engine
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import cut, pieces
from shoal.runtime.threads import parallel_map

#: A frontier with more than this share of the edges is pulled.
_PULL_SHARE = 1 / 15
#: A frontier with fewer grains of edges is thin.
_THIN_GRAINS = 8
#: A message that goes through a send buffer costs as much as testing so many edges.
_BUFFER_COST = 4
#: On disk each edge may touch other pages, so a thin run takes only so many before pages are released.
_PAGED_WORK = 256


class EdgeMap:
    """The edges of a graph in one direction. Making it is a collective, and so is each method."""

    def __init__(
        self, graph: LocalGraph, direction: Direction = "out", *, weighted: bool = False, simple: bool = False
    ) -> None:
        self.graph, self._weighted, self._is_alone = graph, weighted, graph.communicator.is_alone
        self.rows = graph.rows(direction, weighted=weighted, simple=simple)
        #: The vertices that wait for the next step.
        self.waiting = VertexSubset(self.rows.lengths, native=True)
        self._bucket, self._useful = memory.state(graph.size, LocalIndex), np.ones(1)
        self._push = BufferedPush(graph, self.rows, self.waiting)
        # Building the opposite rows would cost more than pulling saves.
        opposite: Direction = "in" if direction == "out" else "out"
        can_pull = self._is_alone and not (weighted or simple) and graph.store.has_built(opposite)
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
        flags = self.waiting.flags[: self.graph.size]
        state, work = [*arrays_of(function), flags], (type(function), parameters)
        with supersteps(self.graph, name, work, state, weighted=self._weighted) as steps:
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
        queue, run_thin = self._thin_queue(function, by), kernels_for(function.__class__).run_thin
        gather = self.graph.communicator.all_gather
        with memory.pin_if_they_fit(*self.rows.csr, queue.waiting, queue.bucket) as has_edges:
            is_thin, is_direct = self._is_alone, has_vertices and has_edges and self._is_alone
            if not is_direct:
                queue = queue._replace(
                    wide=min(queue.wide, _PAGED_WORK), most_useful=np.inf, budget=_PAGED_WORK
                )
            # On disk and on a cluster a step costs more, so a bucket is half of the waiting vertices.
            nearest = NEAREST if is_direct else SAMPLE // 2
            while True:
                frontier, bound = self.waiting.take_all(), np.inf
                if by is not None and len(frontier) and not is_thin:
                    bound = sample_limit(by, frontier, len(frontier), nearest, queue.sample)
                counts, bounds = zip(*gather((len(frontier), bound)), strict=True)
                if not any(counts) or steps.count == limit:
                    return not any(counts)
                if is_thin:
                    is_thin = run_thin(function, self.rows.csr, self.waiting.awake, queue, len(frontier))
                    steps.barrier()
                    continue
                if by is not None:
                    frontier = take_up_to(min(bounds), by, frontier, self.waiting)
                work = self._step(frontier, function, has_vertices)
                is_thin = self._is_alone and (work < queue.wide or self._useful[0] >= queue.most_useful)
                active, messages = map(sum, zip(*gather((len(frontier), work - len(frontier))), strict=True))
                steps.barrier(active=active, messages=messages)

    def _thin_queue(self, function: Any, by: VertexArray | None) -> ThinQueue:
        """All threads are faster than one unless too many messages must go through their buffers."""
        settings, threads = tuning.get(), current_engine().workers
        most_useful = np.inf if hasattr(function, "is_unvisited") else (threads - 1) / _BUFFER_COST
        arrays = (
            self.waiting.found,
            self._bucket,
            np.empty(0) if by is None else by,
            np.empty(SAMPLE),
            self._useful,
        )
        return ThinQueue(*arrays, _THIN_GRAINS * settings.grain, most_useful, 16 * settings.block_size)

    def _step(self, frontier: np.ndarray, function: Any, has_vertices: bool) -> int:
        """Returns the work, in vertices plus edges."""
        tasks, work = self.waiting.cut(frontier, self.graph.layout.streaming_bounds(), is_exact=True)
        if not (has_vertices and self._is_alone and hasattr(function, "is_unvisited")):
            self._useful[0] = self._push.run(frontier, tasks, function, has_vertices) / max(work, 1)
        elif (
            self._opposite
            and len(tasks) > 1
            and work > len(frontier) + _PULL_SHARE * len(self.rows.csr.neighbors)
        ):
            self._pull(frontier, function, self._opposite)
        else:
            visit = partial(
                kernels_for(function.__class__).visit, function, self.rows.csr, self.waiting.awake
            )
            parallel_map(self._push.reading_ahead(visit, frontier, tasks), tasks)
        return work

    def _pull(self, frontier: np.ndarray, function: Any, opposite: LocalRows) -> None:
        is_source = self.graph.array(np.bool_)
        pull = partial(
            kernels_for(function.__class__).pull, function, opposite.csr, self.waiting.awake, is_source
        )
        with memory.pin(is_source):
            parallel_map(lambda span: _flag(frontier[span], is_source), cut(len(frontier), most_rows=1 << 18))
            opposite.csr.scan(lambda rows: pull(rows.start, rows.stop), opposite.blocks)


@kernel
def _flag(vertices: LocalIndexes, flags: Bools) -> None:
    for vertex in vertices:
        flags[vertex] = True
