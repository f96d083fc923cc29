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
- In memory, a `Team` of threads does the same with a frontier that has enough work to share.
- Any frontier can be pushed through send buffers: over the disk, or to other workers.
- With `is_unvisited`, threads push in place, and two of them may then update one vertex with their messages.
  A very wide frontier is pulled instead (Beamer, Asanovic and Patterson, 2012).
"""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from shoal.graph.primitives.buckets import median_priority, take_up_to
from shoal.graph.primitives.edge_kernels import kernels_for
from shoal.graph.primitives.functions import arrays_of, has_condition
from shoal.graph.primitives.heap import Heap
from shoal.graph.primitives.local_graph import LocalGraph, LocalRows, VertexArray
from shoal.graph.primitives.push import BufferedPush
from shoal.graph.primitives.supersteps import Supersteps, supersteps
from shoal.graph.primitives.team import MOST_THREADS, Team
from shoal.graph.primitives.thin_steps import LONG_ROW, STALLED, WIDE, ThinQueue, thin_queues
from shoal.graph.primitives.vertex_subset import VertexSubset
from shoal.graph.storage.store import Direction
from shoal.graph.tuning import tuning
from shoal.jit.bitmaps import new_bitmap
from shoal.jit.indexes import ONE, LocalIndexes
from shoal.jit.kernel import kernel
from shoal.jit.signatures import UInt64s
from shoal.runtime.cancellation import check_cancelled, interruptible
from shoal.runtime.engine import current_engine
from shoal.runtime.machine import usable_cores
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import pieces
from shoal.runtime.threads import parallel_map

#: Pushing a message costs as much as so many tests of an edge in a pull.
_PUSH_COST = 4
#: A frontier with fewer grains of edges is thin.
_THIN_GRAINS = 8
#: A step is worth sharing if it has this part of a grain of work.
_TEAM_SHARE = 1 / 128
#: Mailing a message costs as much as delivering so many on one thread.
_MAIL_COST = 4
#: On disk each edge may touch other pages, so a thin run takes only so many before pages are released.
_PAGED_WORK = 256
#: Some weights make buckets repeat their work without end. After so many passes' worth, a heap takes over.
_MOST_PASSES = 12
#: A kernel returns to Python after so many blocks' worth of work.
_CALL_BLOCKS = 16
_NEVER = 1 << 62


class EdgeMap:
    """The edges of a graph in one direction. Making it is a collective, and so is each method."""

    def __init__(
        self, graph: LocalGraph, direction: Direction = "out", *, weighted: bool = False, simple: bool = False
    ) -> None:
        self.graph, self._weighted, self._is_alone = graph, weighted, graph.communicator.is_alone
        self.rows = graph.rows(direction, weighted=weighted, simple=simple)
        #: The vertices that wait for the next step.
        self.waiting = VertexSubset(self.rows.lengths, native=True)
        self._teams: dict[tuple[int, type], tuple[Team, list[ThinQueue]]] = {}
        self._explored, self._threads = 0, min(current_engine().workers, usable_cores(), MOST_THREADS)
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

        by: priorities. Only the lower half of the waiting vertices goes in each step.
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
        queue, gather = self._team(1, function)[1][0], self.graph.communicator.all_gather
        patience = _MOST_PASSES * (self.graph.size + len(self.rows.csr.neighbors))
        with memory.pin_if_they_fit(*self.rows.csr, queue.waiting, queue.bucket) as has_edges:
            is_direct = has_vertices and has_edges and self._is_alone
            wide = min(_THIN_GRAINS * tuning.get().grain, _NEVER if is_direct else _PAGED_WORK)
            # So many threads take the next steps inside a kernel.
            threads = int(self._is_alone)
            while True:
                frontier, bound = self.waiting.take_all(), np.inf
                if by is not None and len(frontier) and not threads:
                    bound = median_priority(by, frontier, len(frontier), queue.sample)
                counts, bounds = zip(*gather((len(frontier), bound)), strict=True)
                if not any(counts) or steps.count == limit:
                    return not any(counts)
                if by is not None and patience < 0 and self._is_alone and has_vertices:
                    self._run_in_order(function, frontier, by, Heap(queue.waiting, queue.bucket))
                elif threads:
                    threads, work = self._run_thin(function, frontier, by, threads, wide, is_direct)
                    patience -= work
                    steps.barrier()
                else:
                    if by is not None:
                        frontier = take_up_to(min(bounds), by, frontier, self.waiting)
                    work = self._step(frontier, function, has_vertices)
                    threads, patience = int(self._is_alone and work < wide), patience - work - sum(counts)
                    active, sent = map(sum, zip(*gather((len(frontier), work - len(frontier))), strict=True))
                    steps.barrier(active=active, messages=sent)

    def _run_in_order(self, function: Any, frontier: np.ndarray, by: VertexArray, heap: Heap) -> None:
        run = partial(
            kernels_for(function.__class__).run_in_order, function, self.rows.csr, self.waiting.awake
        )
        budget = _CALL_BLOCKS * tuning.get().block_size
        count = run(frontier, by, heap, 0, budget)
        while count:
            check_cancelled()
            memory.evict()
            count = run(frontier[:0], by, heap, count, budget)

    def _team(self, size: int, function: Any) -> tuple[Team, list[ThinQueue]]:
        if (key := (size, type(function))) not in self._teams:
            team, family = Team.over(self.rows.csr.starts, size), kernels_for(function.__class__).messages
            self._teams[key] = team, thin_queues(team, self.waiting.found, family, 2 * tuning.get().grain)
        return self._teams[key]

    def _run_thin(
        self, function: Any, frontier: np.ndarray, by: Any, threads: int, wide: int, is_direct: bool
    ) -> tuple[int, int]:
        """Returns how many threads should go on in this way, and the work."""
        settings, (team, queues) = tuning.get(), self._team(threads, function)
        most = self._threads if is_direct and not memory.is_streaming() else 1
        # `_step` is faster on a wide frontier if it can pull, or if it has threads that no team may have.
        leaves_wide = (
            hasattr(function, "is_unvisited") or not is_direct or most == 1 < current_engine().workers
        )
        has_long_rows = len(self.rows.csr.neighbors) > LONG_ROW * self.graph.size
        if has_long_rows and most < _MAIL_COST and not has_condition(function.__class__):
            most = 1
        is_settled = is_direct and threads == most
        limits = (
            wide if leaves_wide or not is_settled else _NEVER,
            _CALL_BLOCKS * settings.block_size if is_settled else max(wide, 1),
        )
        shared = function, self.rows.csr, self.waiting.awake, frontier, np.empty(0) if by is None else by
        run_thin = kernels_for(function.__class__).run_thin
        ending, work, steps = team.run(lambda thread: run_thin(*shared, *limits, team, queues[thread]))
        if ending == STALLED:
            self._threads = 1
            return 1, work
        if ending == WIDE:
            return 0 if leaves_wide else most, work
        return most if work >= _TEAM_SHARE * settings.grain * steps else 1, work

    def _step(self, frontier: np.ndarray, function: Any, has_vertices: bool) -> int:
        """Returns the work, in vertices plus edges."""
        tasks, work = self.waiting.cut(frontier, self.graph.layout.streaming_bounds(), is_exact=True)
        if not (has_vertices and self._is_alone and hasattr(function, "is_unvisited")):
            self._push.run(frontier, tasks, function, has_vertices)
        elif self._opposite and len(tasks) > 1 and self._is_worth_pulling(work):
            self._pull(frontier, function, self._opposite)
        else:
            visit = partial(
                kernels_for(function.__class__).visit, function, self.rows.csr, self.waiting.awake
            )
            parallel_map(self._push.reading_ahead(visit, frontier, tasks), tasks)
        self._explored += work
        return work

    def _is_worth_pulling(self, work: int) -> bool:
        """An unvisited vertex tests edges until it meets the frontier, which the more of them lead to."""
        size, arcs = self.graph.size, len(self.rows.csr.neighbors)
        left = max(size + arcs - self._explored - work, 0)
        unvisited = size * (1 - (self._explored + work) / (size + arcs))
        return _PUSH_COST * work > size / 4 + min(left, max(unvisited, 0) * (left + work) / work)

    def _pull(self, frontier: np.ndarray, function: Any, opposite: LocalRows) -> None:
        sources = new_bitmap(self.graph.size)
        _set_bits(frontier, sources)
        pull = partial(
            kernels_for(function.__class__).pull, function, opposite.csr, self.waiting.awake, sources
        )
        opposite.csr.scan(lambda rows: pull(rows.start, rows.stop), opposite.blocks)


@kernel
def _set_bits(vertices: LocalIndexes, bits: UInt64s) -> None:
    """The vertices are sorted."""
    word = last = np.uint64(0)
    for vertex in vertices:
        place = np.uint64(vertex >> 6)
        word = (word if place == last else np.uint64(0)) | ONE << np.uint64(vertex & 63)
        bits[place], last = word, place
