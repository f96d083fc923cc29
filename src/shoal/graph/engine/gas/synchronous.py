"""GAS in rounds. All active vertices gather and apply; then their values change; then they scatter."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from shoal.graph.engine.gas.neighbor_data import visited_neighbors
from shoal.graph.engine.gas.phases import gather_and_apply, scatter, schedule_if_activated
from shoal.graph.engine.gas.runner import GASRunner
from shoal.graph.engine.runner import RunSetup, SuperstepInput, VertexTask
from shoal.graph.engine.thread_context import Contributions, ThreadContext
from shoal.graph.primitives.vertex_subset import wake
from shoal.graph.storage.store import Direction
from shoal.jit.kernel import template
from shoal.jit.slot_access import retained
from shoal.jit.views import View
from shoal.runtime.memory import manager as memory

# Scatter draws from another stretch of the vertex's random sequence than gather and apply.
_SCATTER_DRAWS = 1 << 31


class SynchronousRunner(GASRunner):
    def __init__(self, setup: RunSetup) -> None:
        super().__init__(setup, has_barriers=True)
        # Until the swap they hold the new values, and after it the previous ones.
        self._others = self.values.family.new(self._store.vertex_count)
        self._assemble({"others": self._others, "shown_others": self._others.read_only()})

    @property
    def _own_count(self) -> int:
        """The number of vertices that run here."""
        return self._store.vertex_count

    def _superstep(self, step: SuperstepInput) -> Contributions:
        self._prepare(step)
        contributions = self._apply_phase()
        self._show_new_values()
        if self._scattered:
            contributions += self._scatter_phase()
            self._settle_edges()
        return contributions

    def _apply_phase(self) -> Contributions:
        self.counters["updates"] += len(self._active)
        is_dense = 2 * len(self._active) > self._own_count
        apply = partial(self._call_for_each, "", _apply_all, more=(self._combining, is_dense))
        return self._run_phase(apply, self._gathered)

    def _show_new_values(self) -> None:
        self._mode.map(lambda task: self._mode.call(swap_values, self._run, self._active[task]), self._tasks)

    def _scatter_phase(self) -> Contributions:
        return self._run_phase(partial(self._call_for_each, "", _scatter_all), self._scattered)

    def _random_reads(self) -> dict[str, list[np.ndarray]]:
        return super()._random_reads() | {"the vertices' flags": [self._frontier.flags]}

    def _run_phase(self, work: VertexTask, sides: Sequence[Direction]) -> Contributions:
        around = self._neighbor_data
        if not around or not sides or self._bounds is None:
            return self._run_tasks(work, *sides)
        with memory.pin_if_they_fit(*around.arrays()) as fits:
            if fits:
                return self._run_tasks(work, *sides)
        tasks = [self._active[task] for task in self._tasks if task.start < task.stop]
        neighbors, slots = visited_neighbors(self._run, self._mode, tasks, sides)
        first_slots = {int(numbers[0]): slot for numbers, slot in zip(tasks, slots, strict=True)}

        def work_in_slots(context: ThreadContext, numbers: np.ndarray) -> None:
            context.state.slot = first_slots[int(numbers[0])] if len(numbers) else 0
            work(context, numbers)

        with around.shuffled(neighbors):
            return self._run_tasks(work_in_slots, *sides)

    def _compile(self, context: ThreadContext) -> None:
        program = self._program
        self._compile_apply(context)
        if self._scattered:
            program.compile(_scatter_all, program, context.frame, self._active)

    def _compile_apply(self, context: ThreadContext) -> None:
        self._program.compile(_apply_all, self._program, context.frame, self._active, self._combining, True)


class NextSuperstep(View):
    __slots__ = ("_awake",)

    def __init__(self, awake: Any) -> None:
        self._awake = awake

    def add(self, number: int, priority: float) -> None:
        if not self._awake.vertices[number]:  # or the threads would fight over cache lines
            wake(self._awake, number)


@template
def _apply_all(program: Any, context: Any, numbers: np.ndarray, combining: Any, is_dense: bool) -> None:
    run = context.run
    for position in range(len(numbers)):
        if run.stop.requested:
            return
        number, context.state.draws = int(np.int64(numbers[position])), 0
        gather_and_apply(program, combining, context, number, run.others, is_dense)
        schedule_if_activated(context, number, NextSuperstep(run.awake))


@template
def swap_values(run: Any, numbers: np.ndarray) -> None:
    for position in range(len(numbers)):
        number = int(np.int64(numbers[position]))
        previous = retained(run.values, number)
        run.values[number] = run.others[number]
        run.others[number] = previous
        run.updated_at[number] = run.clock.superstep


@template
def _scatter_all(program: Any, context: Any, numbers: np.ndarray) -> None:
    run = context.run
    for position in range(len(numbers)):
        if run.stop.requested:
            return
        number, context.state.draws = int(np.int64(numbers[position])), _SCATTER_DRAWS
        scatter(program, context, number, run.shown_others[number], NextSuperstep(run.awake))
        schedule_if_activated(context, number, NextSuperstep(run.awake))
