"""Synchronous GAS on one worker of a group.

With whole vertices placed, an owner has all their edges, and so computes exactly what one machine would.
Under a vertex cut, as in PowerGraph, every mirror gathers from its own edges, the owner (the *master*) adds
the parts up and applies, and every mirror scatters.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from shoal.graph.distributed.local_partition import LocalPartition
from shoal.graph.distributed.runner import DistributedRunner
from shoal.graph.engine.gas.phases import apply, before_update, gather, schedule_if_activated
from shoal.graph.engine.gas.runner import GASRunner
from shoal.graph.engine.gas.synchronous import NextSuperstep, SynchronousRunner, swap_values
from shoal.graph.engine.pregel import message_kernels
from shoal.graph.engine.pregel.message_store import Inbox
from shoal.graph.engine.runner import RunSetup, SuperstepInput
from shoal.graph.engine.thread_context import Contributions, ThreadContext
from shoal.graph.primitives.vertex_subset import VertexSubset
from shoal.graph.program.declaration import ProgramDeclaration
from shoal.jit.kernel import template
from shoal.jit.program import NativeProgram
from shoal.runtime.memory.pieces import concatenate


class DistributedGASRunner(DistributedRunner, GASRunner):
    def join(self, local: LocalPartition) -> None:
        super().join(local)
        self._mirrors = local.mirrors()

    def use_program(self, program: Any) -> None:
        super().use_program(program)
        self._combining = None if self._combining is None else program

    def start(self, aggregated: dict[str, Any], active: np.ndarray | None) -> bool:
        has_work = super().start(aggregated, active)
        own = self._owned().astype(np.uint32)
        for numbers, values in self._mirrors.send(own, self.values.export):
            self.values.store(numbers, values)
        return has_work


class DistributedSynchronousRunner(DistributedGASRunner, SynchronousRunner):
    def _superstep(self, step: SuperstepInput) -> Contributions:
        contributions = super()._superstep(step)
        if self._scattered or self.is_cut:
            for numbers, _ in self.local.to_owners(
                self._frontier.keep(self.local.placement.is_own), _nothing
            ):
                self._frontier.wake(numbers)
        return contributions

    def _show_new_values(self) -> None:
        super()._show_new_values()
        for numbers, values in self._mirrors.send(self._active, self.values.export):
            self._others.store(numbers, values)
            self._mode.call(swap_values, self._run, numbers.copy())


def suits_a_cut(program: Any, declaration: ProgramDeclaration) -> bool:
    """Whether the answer is the same however a vertex's edges are split up."""
    if declaration.has_combiner_method or any(
        leaf.is_object for leaf in declaration.message.leaves
    ):  # the order may matter
        return False
    # What `super` and `getattr` lead to cannot be seen, and may draw random numbers too.
    return NativeProgram(program, ("gather", "scatter")).names.isdisjoint({"random", "super", "getattr"})


class VertexCutRunner(DistributedSynchronousRunner):
    is_cut = True

    def __init__(self, setup: RunSetup) -> None:
        super().__init__(setup)
        self._around = VertexSubset(self._work, native=self._mode.native)
        #: The active vertices that are owned or mirrored here, and tasks over them.
        self._nearby: tuple[np.ndarray, list[slice]] = self._active, []

    def _compile_apply(self, context: ThreadContext) -> None:
        program, partials = self._program, self._partials.frame
        program.compile(_gather_all, program, context.frame, self._active, partials)
        program.compile(_apply_totals, program, context.frame, self._active, partials)

    def _finish_run(self) -> None:
        super()._finish_run()
        self._partials = Inbox(self._store.vertex_count, self._sums, True, self._mode)

    def _initialise_edges(self) -> None:
        self._around.wake_all()
        self._nearby = self._around.take(self._bounds)[:2]
        with self._over_mirrors():
            super()._initialise_edges()

    @contextmanager
    def _over_mirrors(self) -> Iterator[None]:
        own, (self._active, self._tasks) = (self._active, self._tasks), self._nearby
        yield
        self._active, self._tasks = own

    def _apply_phase(self) -> Contributions:
        self.counters["updates"] += len(self._active)
        partials, is_own = self._partials, self.local.placement.is_own
        self._around.take(None)  # adding up parts leaves some awake
        self._around.wake(self._active)
        mirrored = [numbers.copy() for numbers, _ in self._mirrors.send(self._active, _nothing)]
        for numbers in mirrored:
            self._around.wake(numbers)
        self._nearby = self._around.take(self._bounds)[:2]
        with self._over_mirrors():
            contributions = self._run_phase(
                lambda context, numbers: self._call("", _gather_all, context, numbers, partials.frame),
                self._gathered,
            )
        leaving = concatenate(mirrored, np.uint32)
        leaving = leaving[(partials.counts[leaving] != 0) & ~is_own[leaving]]
        partials.counts[leaving] = 0
        for numbers, parts in self.local.to_owners(leaving, partials.frame.messages.export):
            batch = numbers.copy(), self._sums.holding(parts, len(numbers)), 0, len(numbers)
            self._mode.call(message_kernels.combine, partials.frame, self._around.awake, *batch)
        return contributions + self._run_tasks(
            lambda context, numbers: self._call("", _apply_totals, context, numbers, partials.frame)
        )

    def _scatter_phase(self) -> Contributions:
        with self._over_mirrors():
            return super()._scatter_phase()


def _nothing(numbers: np.ndarray) -> None:
    pass


@template
def _gather_all(program: Any, context: Any, numbers: np.ndarray, partials: Any) -> None:
    for position in range(len(numbers)):
        if context.run.stop.requested:
            return
        number = int(np.int64(numbers[position]))
        total, found = gather(program, None, context, before_update(context, number), number, False)
        if found:
            partials.messages[number] = total
            partials.counts[number] = 1
        schedule_if_activated(context, number, NextSuperstep(context.run.awake))


@template
def _apply_totals(program: Any, context: Any, numbers: np.ndarray, partials: Any) -> None:
    for position in range(len(numbers)):
        if context.run.stop.requested:
            return
        number, context.state.draws = int(np.int64(numbers[position])), 0
        vertex, found = before_update(context, number), partials.counts[number] != 0
        partials.counts[number] = 0
        apply(program, context, vertex, number, partials.messages[number], found, context.run.others)
        schedule_if_activated(context, number, NextSuperstep(context.run.awake))
