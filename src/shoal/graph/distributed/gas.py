"""Synchronous GAS on one worker of a group.

With whole vertices placed, an owner has all their edges, and so computes exactly what one machine would.
Under a vertex cut, as in PowerGraph, every mirror gathers from its own edges, the owner (the *master*) adds
the parts up and applies, and every mirror scatters.

A ghost has a copy of its vertex's value, which the owner sends again after each update.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from shoal.graph.distributed.edge_shuffle import shuffle_edges
from shoal.graph.distributed.local_partition import EdgeNeeds, LocalPartition, localised
from shoal.graph.distributed.local_store import LocalStore
from shoal.graph.distributed.mirrors import Mirrors
from shoal.graph.distributed.placement import Payload, Placement
from shoal.graph.distributed.runner import DistributedRunner
from shoal.graph.distributed.shard import Shard
from shoal.graph.engine.gas.phases import apply, before_update, gather, schedule_if_activated
from shoal.graph.engine.gas.runner import GASRunner
from shoal.graph.engine.gas.synchronous import NextSuperstep, SynchronousRunner, swap_values
from shoal.graph.engine.pregel import message_kernels
from shoal.graph.engine.pregel.message_store import Inbox
from shoal.graph.engine.runner import RunSetup, Snapshot, SuperstepInput
from shoal.graph.engine.thread_context import Contributions, ThreadContext
from shoal.graph.partition.vertex_cuts import cut_shard
from shoal.graph.primitives.vertex_subset import VertexSubset
from shoal.graph.program.declaration import ProgramDeclaration
from shoal.jit.indexes import LocalIndex
from shoal.jit.kernel import template
from shoal.jit.program import NativeProgram
from shoal.runtime.memory.pieces import concatenate


class DistributedGASRunner(DistributedRunner, GASRunner):
    def needs(self) -> EdgeNeeds:
        return super().needs()._replace(has_full_ghosts=True)

    def use_program(self, program: Any) -> None:
        super().use_program(program)
        self._combining = None if self._combining is None else program

    def start(self, aggregated: dict[str, Any], active: np.ndarray | None) -> bool:
        has_work = super().start(aggregated, active)
        for ghosts, values in self.local.mirrors.send_all(self.values.export):
            self.values.store(ghosts, values)
        return has_work

    def restore(self, snapshots: list[Snapshot]) -> None:
        super().restore(snapshots)
        self._update_ghosts(self.local.mirrors.send_all(self._value_and_time))

    def _value_and_time(self, numbers: np.ndarray) -> tuple[Any, np.ndarray]:
        return self.values.export(numbers), self._updated_at.take(numbers)

    def _update_ghosts(self, arrived: Iterator[tuple[Any, Any]]) -> None:
        for ghosts, (values, times) in arrived:
            self.values.store(ghosts, values)
            self._updated_at[ghosts] = times


class DistributedSynchronousRunner(DistributedGASRunner, SynchronousRunner):
    @property
    def _own_count(self) -> int:
        return self._store.own_count

    def _superstep(self, step: SuperstepInput) -> Contributions:
        contributions = super()._superstep(step)
        if self._scattered or self.is_cut:
            for numbers, _ in self.local.mirrors.to_owners(self._take_awake_ghosts(), _nothing):
                self._frontier.wake(numbers)
        return contributions

    def _show_new_values(self) -> None:
        super()._show_new_values()
        for ghosts, values in self._send_for_active(self.values.export):
            self._others.store(ghosts, values)
            self._mode.call(swap_values, self._run, ghosts)

    def _send_for_active(self, payload: Payload) -> Iterator[tuple[np.ndarray, Any]]:
        """A collective, to the mirrors of the active vertices. If all are active, no places need travel."""
        mirrors, is_all = self.local.mirrors, len(self._active) == self._own_count
        return (
            (np.arange(it.start, it.stop, dtype=LocalIndex) if isinstance(it, slice) else it, carried)
            for it, carried in (mirrors.send_all(payload) if is_all else mirrors.send(self._active, payload))
        )


def suits_a_cut(program: Any, declaration: ProgramDeclaration) -> bool:
    """Whether the answer is the same however a vertex's edges are split up."""
    if declaration.has_combiner_method or any(
        leaf.is_object for leaf in declaration.message.leaves
    ):  # the order may matter
        return False
    # What `super` and `getattr` lead to cannot be seen, and may draw random numbers too.
    return NativeProgram(program, ("gather", "scatter")).names.isdisjoint({"random", "super", "getattr"})


def _place_by_cut(needs: EdgeNeeds, shard: Shard) -> LocalPartition:
    """A collective. The shard keeps the edges for later runs."""

    def place() -> tuple[Placement, LocalStore, Mirrors]:
        ranks, masters = cut_shard(shard, str(shard.partitioning))
        placement = Placement.chosen(shard, masters, np.arange(shard.communicator.size, dtype=np.uint16))
        edges = shuffle_edges(shard, placement, lambda chunk: (ranks[chunk.span.start], None), needs.fields)
        return placement, *localised(shard, placement, edges, needs._replace(sides=frozenset()))

    placed = shard.built.get_together(("cut", needs.fields), place, uses_weights=True)
    return LocalPartition.over(shard, *placed, needs)


class VertexCutRunner(DistributedSynchronousRunner):
    is_cut = True

    def __init__(self, setup: RunSetup) -> None:
        super().__init__(setup)
        self._around = VertexSubset(self._work, native=self._mode.native)
        #: The active vertices that are owned or mirrored here, and tasks over them.
        self._nearby: tuple[np.ndarray, list[slice]] = self._active, []

    def placer(self) -> Callable[[Shard], LocalPartition]:
        return partial(_place_by_cut, self.needs())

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
        partials = self._partials
        self._around.take(None)  # adding up parts leaves some awake
        self._around.wake(self._active)
        mirrored = [ghosts for ghosts, _ in self._send_for_active(_nothing)]
        for numbers in mirrored:
            self._around.wake(numbers)
        self._nearby = self._around.take(self._bounds)[:2]
        with self._over_mirrors():
            contributions = self._run_phase(
                lambda context, numbers: self._call("", _gather_all, context, numbers, partials.frame),
                self._gathered,
            )
        leaving = concatenate(mirrored, LocalIndex)
        leaving = leaving[partials.counts[leaving] != 0]
        partials.counts[leaving] = 0
        for numbers, parts in self.local.mirrors.to_owners(leaving, partials.frame.messages.export):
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
