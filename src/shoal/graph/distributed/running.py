"""A program's run on one member of a group.

Every member runs the superstep loop, on the same merged reports, and so they stop together. What only the
driver can do, they ask of its `Supervisor`.
"""

import threading
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.graph.distributed.balance import Balancer
from shoal.graph.distributed.checkpointer import DistributedCheckpointer
from shoal.graph.distributed.edge_shuffle import as_runs, none_held, sent_home
from shoal.graph.distributed.local_partition import LocalPartition
from shoal.graph.distributed.placement import Placement, adopt, placement_of
from shoal.graph.distributed.runner import DistributedRunner, StepStatistics
from shoal.graph.distributed.shard import Shard
from shoal.graph.distributed.supervisor import WHOLE_PROGRAM, Decision
from shoal.graph.engine.compiling import compiled, guarded_master
from shoal.graph.engine.loop import Control, Orders, Report, run_supersteps
from shoal.graph.engine.outcome import Outcome, outcome_of
from shoal.graph.engine.runner import Setup
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.program.aggregators import Aggregates
from shoal.graph.storage.answers import Answer, VertexIds
from shoal.jit.program import NativeProgram
from shoal.jit.vertex_id import id_at
from shoal.runtime.events import BALANCING, note, report
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import concatenate
from shoal.runtime.serialize.pickling import unpack

# Numba remembers that a function failed but not where, so members of one process must not fail side by side.
_compiling = threading.Lock()


class Crew:
    """To the loop, all the members' workers as one."""

    def __init__(
        self, setup: Setup, new_worker: Callable[[Setup], DistributedRunner], compile: bool | None
    ) -> None:
        assert isinstance(setup.store, Shard)
        self._share, self._new_worker, self._bound = setup.store, new_worker, setup.program
        no_ids = IdDictionary(self._share.ids.values[:0])
        probe = setup._replace(store=replace(none_held(self._share), ids=no_ids))
        with _compiling:
            found = compiled(new_worker, probe, compile)
        self.native: NativeProgram | None
        self.native, worker = (
            found if all(communicator().all_gather(bool(found))) and found else (None, new_worker(probe))
        )
        self._setup = setup._replace(program=self.native or setup.program, declaration=worker.declaration)
        self._needs, self._is_cut, self.columns_read = worker.needs(), worker.is_cut, worker.columns_read()
        self._check_columns()
        self._better: Placement | None = None
        self._settle(placement_of(self._share))

    def round(self, orders: Orders) -> Report:
        if self._better:
            self._move(self._better)
        started = communicator().busy_seconds()
        done = self.worker.round(orders)
        tidings = communicator().all_gather(
            StepStatistics(*done, self.worker.noticed_edges(), communicator().busy_seconds() - started)
        )
        self.worker.hear(tidings)
        if not self._is_cut:
            self._better = self._balancer.advice([it.busy_seconds for it in tidings])
        has_work, contributions, active, messages, *_ = zip(*tidings, strict=True)
        return Report(any(has_work), [*chain(*contributions)], sum(active), sum(messages))

    def heed(self, changes: dict[str, Any]) -> None:
        """Take up what a master in the driver has changed on the program."""
        if WHOLE_PROGRAM in changes:
            self._setup = self._setup._replace(program=unpack(changes[WHOLE_PROGRAM]))
            self.worker.use_program(self._setup.program)
        elif changes and self.native:
            for name, value in changes.items():
                object.__setattr__(self._bound, name, unpack(value))
            self.native.refresh()

    def outcome(self, aggregates: Aggregates, supersteps: int, converged: bool) -> Outcome:
        worker, share = self.worker, self._share
        worker.gather_values()
        outcome = outcome_of(worker, aggregates, supersteps, converged)
        columns = [_as_arrow(it) for it in outcome.edge_columns.values()]
        if (left := worker.surviving_edges()) is not None:
            rows = np.flatnonzero(np.isin(left, worker.own_edges(), assume_unique=True))
            share, columns = as_runs(share, outcome.store, rows, worker.positions_of(left[rows]), columns)
        elif columns:
            rows = worker.own_edges()
            columns = sent_home(columns, rows, worker.positions_of(rows), np.array(share.starts[:-1]))
        pairs = zip(outcome.edge_columns.items(), columns, strict=True)
        return outcome._replace(
            store=share, edge_columns={name: _like(old, new) for (name, old), new in pairs}
        )

    def _check_columns(self) -> None:
        """Here a bad value can still be named by its file and row."""
        share = self._share
        for name in (self.columns_read or set()) & share.edge_columns.keys():
            values = share.edge_columns[name].complete(share.describe_edge)
            if name == share.weight and not pa.types.is_floating(values.type):
                share.edge_weights(rounds=True)

    def _settle(self, placement: Placement) -> None:
        started, share = communicator().busy_seconds(), self._share
        site = (
            LocalPartition.of_cut(share, self._needs.cargo)
            if self._is_cut
            else LocalPartition.of(share, placement, self._needs)
        )
        self.worker = self._new_worker(self._setup._replace(store=site.store))
        self.worker.join(site)
        loads = site.placement.loads().tolist()
        note("partitions", name="the graph, by machine", unit="edge ends and vertices", sizes=loads)
        self._balancer = Balancer(
            placement, communicator().all_gather(communicator().busy_seconds() - started)
        )

    def _move(self, placement: Placement) -> None:
        moved = np.count_nonzero(placement.owner_of_part != placement_of(self._share).owner_of_part)
        report(BALANCING, int(moved), None, "parts")
        states = communicator().all_gather_streams([self.worker.state()])
        del self.worker, self._balancer  # their edges go before the new ones come
        adopt(self._share, placement)
        self._settle(placement)
        self.worker.take_over(chain(*states))


def run_together(
    setup: Setup,
    new_worker: Callable[[Setup], DistributedRunner],
    compile: bool | None,
    limit: int | None,
    active: np.ndarray | None,
    work: object,
) -> Outcome:
    """`work` is the code and its parameters."""
    crew, declaration = Crew(setup, new_worker, compile), setup.declaration
    aggregates = Aggregates(declaration.aggregators, setup.program)
    has_hosted_master, keeps_checkpoints = communicator().ask("begin", bool(crew.native))
    master = None
    if has_hosted_master:
        master = _hosted_master(crew, aggregates)
    elif declaration.has_master:
        master = guarded_master(setup.program, crew.native, declaration.name)
    id_at.set(lambda index: crew.worker.ids[index])
    keeper = DistributedCheckpointer(lambda: crew.worker, aggregates, (work, bool(crew.native)))
    if keeps_checkpoints:
        keeper.open(crew.columns_read)
    try:
        start = keeper.resume(limit) or (
            0,
            any(communicator().all_gather(crew.worker.start(aggregates.as_dict(), active))),
        )
        has_vertices = setup.store.vertex_count > 0
        ending = run_supersteps(
            crew, master, aggregates, limit, has_vertices, start, keeper.at_barrier, not declaration.phases
        )
    finally:
        id_at.set(None)
    return crew.outcome(aggregates, *ending)


def _hosted_master(crew: Crew, aggregates: Aggregates) -> Callable[[Control], None]:
    is_first = True

    def call(control: Control) -> None:
        nonlocal is_first
        decision: Decision = communicator().ask("decide", control.superstep, aggregates.snapshot(), is_first)
        is_first = False
        decision.pass_to(control)
        crew.heed(decision.changes)

    return call


def _as_arrow(column: Answer) -> pa.Array | pa.ChunkedArray:
    return from_numbers(column.indexes) if isinstance(column, VertexIds) else column


def _like(old: Answer, new: pa.ChunkedArray) -> Answer:
    return (
        VertexIds(concatenate(list(map(to_numbers, new.chunks)), np.uint32))
        if isinstance(old, VertexIds)
        else new
    )
