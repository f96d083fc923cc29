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
from shoal.graph.distributed.edge_shuffle import as_runs, none_held, sent_home
from shoal.graph.distributed.local_partition import LocalPartition
from shoal.graph.distributed.placement import Placement, adopt, placement_of
from shoal.graph.distributed.runner import DistributedRunner, StepStatistics
from shoal.graph.distributed.shard import Shard
from shoal.graph.distributed.supervisor import WHOLE_PROGRAM, Decision
from shoal.graph.engine.outcome import Outcome
from shoal.graph.engine.program_run import ProgramRun
from shoal.graph.engine.runner import Orders, Report, Setup
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.program.control import Control
from shoal.graph.storage.answers import Answer, VertexIds
from shoal.jit.program import NativeProgram
from shoal.runtime.events import BALANCING, note, report
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import concatenate
from shoal.runtime.serialize.pickling import unpack

# Numba remembers that a function failed but not where, so members of one process must not fail side by side.
_compiling = threading.Lock()


class DistributedRun(ProgramRun):
    runner: DistributedRunner

    def __init__(self, setup: Setup, new_runner: Callable[[Setup], Any], compile: bool | None) -> None:
        assert isinstance(setup.store, Shard)
        self._share = setup.store
        no_ids = IdDictionary(self._share.ids.values[:0])
        super().__init__(
            setup._replace(store=replace(none_held(self._share), ids=no_ids)), new_runner, compile
        )
        self.setup = setup._replace(declaration=self.runner.declaration)
        #: As the runner has it: compiled, or as the driver's master last sent it.
        self._program = self.native or setup.program
        self._needs, self._is_cut = self.runner.needs(), self.runner.is_cut
        self._check_columns()
        self._better: Placement | None = None
        self._settle(placement_of(self._share))
        self._has_hosted_master = setup.declaration.has_master and communicator().ask(
            "begin", bool(self.native)
        )
        self._has_decided = False

    def _compile(self, setup: Setup, compile: bool | None) -> tuple[NativeProgram, Any] | None:
        with _compiling:
            found = super()._compile(setup, compile)
        return found if all(communicator().all_gather(bool(found))) else None

    def call_master(self, control: Control) -> None:
        """A user's master runs in the driver. That of a built-in algorithm runs on every worker."""
        if not self._has_hosted_master:
            super().call_master(control)
            return
        totals = self.aggregates.snapshot()
        decision: Decision = communicator().ask("decide", control.superstep, totals, not self._has_decided)
        self._has_decided = True
        decision.pass_to(control)
        if WHOLE_PROGRAM in decision.changes:
            self._program = unpack(decision.changes[WHOLE_PROGRAM])
            self.runner.use_program(self._program)
        elif decision.changes and self.native:
            for name, value in decision.changes.items():
                object.__setattr__(self.setup.program, name, unpack(value))
            self.native.refresh()

    def round(self, orders: Orders) -> Report:
        if self._better:
            self._move(self._better)
        started = communicator().busy_seconds()
        done = self.runner.round(orders)
        tidings = communicator().all_gather(
            StepStatistics(*done, self.runner.noticed_edges(), communicator().busy_seconds() - started)
        )
        self.runner.hear(tidings)
        if not self._is_cut:
            self._better = self._balancer.advice([it.busy_seconds for it in tidings])
        has_work, contributions, active, messages, *_ = zip(*tidings, strict=True)
        return Report(any(has_work), [*chain(*contributions)], sum(active), sum(messages))

    def outcome(self, supersteps: int, converged: bool) -> Outcome:
        worker, share = self.runner, self._share
        worker.gather_values()
        outcome = super().outcome(supersteps, converged)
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
        for name in (self.runner.columns_read() or set()) & share.edge_columns.keys():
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
        self.runner = self._new_runner(self.setup._replace(store=site.store, program=self._program))
        self.runner.join(site)
        loads = site.placement.loads().tolist()
        note("partitions", name="the graph, by machine", unit="edge ends and vertices", sizes=loads)
        self._balancer = Balancer(
            placement, communicator().all_gather(communicator().busy_seconds() - started)
        )

    def _move(self, placement: Placement) -> None:
        moved = np.count_nonzero(placement.owner_of_part != placement_of(self._share).owner_of_part)
        report(BALANCING, int(moved), None, "parts")
        states = communicator().all_gather_streams([self.runner.snapshot()])
        del self.runner, self._balancer  # their edges go before the new ones come
        adopt(self._share, placement)
        self._settle(placement)
        self.restore([*chain(*states)])


def _as_arrow(column: Answer) -> pa.Array | pa.ChunkedArray:
    return from_numbers(column.indexes) if isinstance(column, VertexIds) else column


def _like(old: Answer, new: pa.ChunkedArray) -> Answer:
    return (
        VertexIds(concatenate(list(map(to_numbers, new.chunks)), np.uint32))
        if isinstance(old, VertexIds)
        else new
    )
