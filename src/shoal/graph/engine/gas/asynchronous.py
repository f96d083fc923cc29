"""GAS with no barrier: threads take vertices from queues, and each update is seen at once.

To the superstep loop, a round is a sweep: as many updates as there are vertices. Between sweeps the
aggregators are refreshed and the master runs. On disk, a sweep goes from one streaming partition to the next.
"""

from typing import Any

import numpy as np

from shoal.graph.engine.gas.locks import acquire, release
from shoal.graph.engine.gas.phases import (
    fetch_neighbors,
    fetch_rows,
    gather_and_apply,
    scatter,
    schedule_if_activated,
)
from shoal.graph.engine.gas.queues import BATCH, DUE, IDLE, Queues, SharedQueues
from shoal.graph.engine.gas.runner import GASRunner
from shoal.graph.engine.runner import RunSetup, Snapshot, SuperstepInput
from shoal.graph.engine.thread_context import Contributions, ThreadContext
from shoal.graph.tuning import tuning
from shoal.jit.intrinsics import atomic_load, atomic_store, fence, fetch_add, give_way
from shoal.jit.kernel import inline, inline_allocating, template
from shoal.jit.slot_access import retained
from shoal.runtime.engine import current_engine
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import evicting

_MAX_THREADS = 255  # a thread's tag is a byte
# The counts that a sweep's threads share, each in a cache line of its own.
_UPDATES, _SEEDS_TAKEN, _BUSY, _COUNTS = range(16, 80, 16)


class AsynchronousRunner(GASRunner):
    #: Whether some vertices are closed to the queues.
    _defers = False

    def __init__(self, setup: RunSetup, *, by_priority: bool, consistency: str) -> None:
        super().__init__(setup, has_barriers=False)
        store, mode = self._store, self._mode
        worth = (store.vertex_count + self._arc_count) // tuning.get().grain
        self._threads = max(1, min(current_engine().workers, _MAX_THREADS, worth)) if mode.native else 1
        unbuilt = {store.stored_direction(side) for side in self._walked() if not store.has_built(side)}
        bounds = self._layout.streaming_bounds(4 * self._arc_count * len(unbuilt))
        bounds = np.array([0, store.vertex_count]) if bounds is None or len(bounds) < 3 else bounds
        self._queues = SharedQueues(bounds, self._threads, by_priority, mode, defers=self._defers)
        self._next_partition = 0
        self._owners = memory.zeros(store.vertex_count, np.uint8, is_table=True)
        self._draws = memory.zeros(store.vertex_count, np.uint32)
        self._counts = np.zeros(_COUNTS, np.int64)
        self._locked = store.stored_directions if consistency != "vertex" and self._threads > 1 else ()
        self._assemble(
            {
                "queues": self._queues.frame,
                "counts": self._counts,
                "sweep_size": store.vertex_count,
                "owners": self._owners,
                "locked_sides": len(self._locked),
                "holds_neighbors": int(consistency == "full"),
                "draws": self._draws,
                "keeps_draws": 0,
                "keeps_times": 0,
            }
        )
        self._run.keeps_draws = int(self._reads("GASVertex.random"))
        self._run.keeps_times = int(self._reads("Neighbor.updated_at"))

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {"queues": self._queues.snapshot()}

    def restore(self, snapshots: list[Snapshot]) -> None:
        super().restore(snapshots)
        self._queues.restore([run for snapshot in snapshots for run in snapshot["queues"]])

    def _vertex_arrays(self) -> dict[str, np.ndarray]:
        return super()._vertex_arrays() | {"draws": self._draws}

    def _random_reads(self) -> dict[str, list[np.ndarray]]:
        assert self._neighbor_data
        return super()._random_reads() | {
            "the vertices of an asynchronous run": [
                *self._neighbor_data.arrays(),
                self._owners,
                *self._queues.tables(),
            ]
        }

    def _superstep(self, step: SuperstepInput) -> Contributions:
        self._prepare(step)
        is_whole = self._queues.partition_count == 1
        # The vertices that start active, or that the master wakes, come first and need no queue.
        seeds = [self._as_seeds(task) for task in evicting([slice(None)] if is_whole else self._tasks)]
        return self._sweep(seeds, self._store.vertex_count)

    def _has_work(self) -> bool:
        return len(self._queues) > 0

    def _sweep(self, seeds: list[np.ndarray], most_updates: int) -> Contributions:
        for direction in self._locked:
            self._graph.neighbors(direction)
        queues, contributions = self._queues, Contributions()
        self._counts[_UPDATES] = skipped = self._store.vertex_count - most_updates
        queues.open(0 if queues.partition_count == 1 else None)
        for some in evicting(seeds):
            contributions += self._drain_together(some)
        while len(queues) and self._counts[_UPDATES] < self._store.vertex_count:
            # The next sweep starts further on, or a partition that never settles would starve the others.
            partition, self._next_partition = (
                self._next_partition,
                (self._next_partition + 1) % queues.partition_count,
            )
            if queues.open(partition):
                contributions += self._drain_together(self._active[:0])
                memory.evict()
        self.counters["updates"] += int(self._counts[_UPDATES]) - skipped
        return contributions

    def _as_seeds(self, task: slice) -> np.ndarray:
        numbers = self._active[task]
        seeds = numbers[self._queues.states[numbers] == IDLE]
        self._queues.states[seeds] = DUE
        numbers[: len(seeds)] = seeds
        return numbers[: len(seeds)]

    def _drain_together(self, seeds: np.ndarray) -> Contributions:
        self._counts[_SEEDS_TAKEN] = self._counts[_BUSY] = 0

        def drain(context: ThreadContext, thread: int) -> None:
            try:
                self._call("", _drain, context, self._combining, seeds, thread, self.counters["updates"])
            except BaseException:
                self.stop()  # the others may be waiting for this thread
                raise

        outcomes = self._mode.map(lambda thread: self._in_context(drain, thread), range(self._threads))
        return [partial for _, contributions in outcomes for partial in contributions]

    def _context_fields(self) -> dict[str, Any]:
        return super()._context_fields() | {"batch": np.empty(2 * BATCH, np.uint32)}

    def _compile(self, context: ThreadContext) -> None:
        self._program.compile(_drain, self._program, context.frame, self._combining, self._active, 0, 0)


@template
def _drain(program: Any, context: Any, combining: Any, seeds: np.ndarray, thread: int, earlier: int) -> None:
    """Update vertices until the sweep is full, or none waits and no thread can add one."""
    run, rival = context.run, thread
    fetch_add(run.counts, _BUSY, 1)
    while True:
        done = fetch_add(run.counts, _UPDATES, BATCH)
        queues, most = Queues(earlier + done, run.queues), min(BATCH, run.sweep_size - done)
        count = _take_seeds(run, seeds, context.batch, most) if most > 0 else 0
        is_seed = count > 0
        if most > 0 and not is_seed:
            rival = (rival + 1) % run.queues.count
            rival = (rival + (rival == thread)) % run.queues.count
            count = queues.take(thread, rival, context.batch, most)
        fetch_add(run.counts, _UPDATES, count - BATCH)
        if not is_seed:
            fetch_rows(run, context.batch, count)
        for place in range(count):
            if not is_seed and place + 1 < count:
                fetch_neighbors(run, context.batch[place + 1])
            if run.stop.requested or not _update(
                program, combining, context, context.batch[place], queues, thread + 1, is_seed
            ):
                return
        if not count:
            fetch_add(run.counts, _BUSY, -1)
            if most <= 0 or not _wait_for_work(run, queues):
                return
            fetch_add(run.counts, _BUSY, 1)


@inline
def _take_seeds(run: Any, seeds: np.ndarray, batch: Any, most: int) -> int:
    if atomic_load(run.counts, _SEEDS_TAKEN) >= len(seeds):
        return 0
    first = fetch_add(run.counts, _SEEDS_TAKEN, most)
    count = max(0, min(most, len(seeds) - first))
    for place in range(count):
        batch[place] = seeds[first + place]
    return count


@inline
def _wait_for_work(run: Any, queues: Any) -> bool:
    while not queues.has_any():
        if run.stop.requested or not atomic_load(run.counts, _BUSY):
            return False
        give_way()
    return True


@inline_allocating
def _update(
    program: Any, combining: Any, context: Any, number: int, queues: Any, thread_tag: int, is_seed: bool
) -> bool:
    """False if the run was stopped first."""
    run = context.run
    is_shared = run.queues.count > 1
    # From here a neighbour that changes queues the vertex again. Taking the lock is the fence for that.
    atomic_store(run.queues.states, number, IDLE)
    if is_shared and not acquire(run, number, thread_tag):
        return False
    if run.keeps_draws:  # a vertex may be updated twice in a sweep, and must then draw other numbers
        context.state.draws = run.draws[number]
    previous = retained(run.shown_values, number)
    gather_and_apply(program, combining, context, number, run.values, is_seed)
    if run.keeps_times:
        run.updated_at[number] = run.clock.superstep
    if is_shared and not run.locked_sides:
        fence()
    scatter(program, context, number, previous, queues)
    schedule_if_activated(context, number, queues)
    if run.keeps_draws:
        run.draws[number] = context.state.draws & 0x7FFFFFFF
    if is_shared:
        release(run, number, thread_tag)
    return True
