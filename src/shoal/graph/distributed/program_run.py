"""What a cluster adds to a program's run: it places the edges, merges statistics and rebalances.

Every worker runs the superstep loop on the same merged results, and so they stop together. What only the
driver can do, they ask of its `Supervisor`.
"""

import threading
from collections import ChainMap
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.graph.distributed.balance import Balancer
from shoal.graph.distributed.edge_shuffle import send_to_shards
from shoal.graph.distributed.local_partition import without_vertices
from shoal.graph.distributed.placement import VertexParts, adopt
from shoal.graph.distributed.runner import DistributedRunner
from shoal.graph.distributed.shard import Shard
from shoal.graph.distributed.supervisor import WHOLE_PROGRAM, Decision
from shoal.graph.engine.output import RunOutput
from shoal.graph.engine.program_run import ProgramRun
from shoal.graph.engine.runner import RunSetup, Snapshot, SuperstepInput, SuperstepResult
from shoal.graph.program.control import Control
from shoal.graph.storage.answers import Answer, VertexIds
from shoal.jit.program import NativeProgram
from shoal.jit.shared_code import compile_once
from shoal.runtime.events import BALANCING, note, report
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import concatenate
from shoal.runtime.serialize.pickling import unpack

# Numba remembers that a function failed but not where, so workers of one process must not fail side by side.
_compiling = threading.Lock()


class DistributedRun(ProgramRun):
    runner: DistributedRunner

    def __init__(self, setup: RunSetup, new_runner: Callable[[RunSetup], Any], compile: bool | None) -> None:
        assert isinstance(setup.store, Shard)
        self._shard = setup.store
        super().__init__(setup._replace(store=without_vertices(self._shard)), new_runner, compile)
        self.setup = setup._replace(declaration=self.runner.declaration)
        #: As the runner has it: compiled, or as the driver's master last sent it.
        self._program = self.native or setup.program
        self._placer, self._is_cut = self.runner.placer(), self.runner.is_cut
        self._check_weights()
        if not self.native:  # The worker that stumbles on a null need not be the one that read it.
            found = communicator().all_gather(super()._nulls_loaded())
            self._first_nulls = dict(ChainMap(*found))
        self._better: VertexParts | None = None
        self._place()
        has_master, self._has_decided = setup.declaration.has_master, False
        self._driver_runs_master = has_master and communicator().ask("begin", bool(self.native))

    def _is_small(self) -> bool:
        """The workers share their code before they start, so it must be final."""
        return False

    def _compile(self, setup: RunSetup, compile: bool | None) -> tuple[NativeProgram, Any] | None:
        def compile_here() -> tuple[NativeProgram, Any] | None:
            with _compiling:
                return ProgramRun._compile(self, setup, compile)

        return compile_once(compile_here, {})

    def call_master(self, control: Control) -> None:
        """A user's master runs in the driver. That of a built-in algorithm runs on every worker."""
        if not self._driver_runs_master:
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

    def run_superstep(self, step: SuperstepInput) -> SuperstepResult:
        if self._better:
            self._move(self._better)
        started = communicator().busy_seconds()
        done = self.runner.run_superstep(step._replace(more=0))
        seconds = communicator().busy_seconds() - started
        has_work, contributions, active, messages, _, busy = zip(
            *self.runner.exchange((*done, seconds)), strict=True
        )
        if not self._is_cut:
            self._better = self._balancer.better_parts(busy)
        return SuperstepResult(any(has_work), [*chain(*contributions)], sum(active), sum(messages))

    def stop(self) -> None:
        """A worker runs its kernels to their end, or is killed."""

    def output(self, supersteps: int, converged: bool) -> RunOutput:
        runner, starts = self.runner, self.runner.edge_starts()
        runner.return_values()
        positions = runner.positions_of(runner.own_edges()) if runner.edge_state else None
        del runner
        output = super().output(supersteps, converged)
        if positions is None:
            return output
        columns = [_as_arrow(column) for column in output.edge_columns.values()]
        columns = send_to_shards(columns, np.arange(len(positions)), positions, starts)
        pairs = zip(output.edge_columns.items(), columns, strict=True)
        return output._replace(edge_columns={name: _like(old, new) for (name, old), new in pairs})

    def _nulls_loaded(self) -> dict[str, str]:
        return self._first_nulls

    def _check_weights(self) -> None:
        """Here a bad weight can still be named by its file and row."""
        shard = self._shard
        if not (self.native and shard.weight and self._reads_weights()):
            return
        if not pa.types.is_floating(shard.edge_columns[shard.weight].complete(shard.describe_edge).type):
            shard.edge_weights(rounds=True)

    @property
    def _input(self) -> Shard:
        return self._shard

    def _place(self) -> None:
        started = communicator().busy_seconds()
        local = self._placer(self._shard)
        self.runner = self._new_runner(self.setup._replace(store=local.store, program=self._program))
        self.runner.join(local)
        parts = local.placement.parts
        note(
            "partitions",
            name="the graph, by machine",
            unit="edge ends and vertices",
            sizes=parts.loads().tolist(),
        )
        self._balancer = Balancer(parts, communicator().all_gather(communicator().busy_seconds() - started))

    def _move(self, parts: VertexParts) -> None:
        moved = np.count_nonzero(parts.owner_of_part != self.runner.local.placement.parts.owner_of_part)
        report(BALANCING, int(moved), None, "parts")
        state = self.runner.snapshot()
        del self.runner  # its edges go before the new ones come
        adopt(self._shard, parts)
        self._place()
        self.runner.restore([state])

    def restore(self, snapshots: list[Snapshot]) -> None:
        self.runner.restore(snapshots)


def _as_arrow(column: Answer) -> pa.Array | pa.ChunkedArray:
    return from_numbers(column.indexes) if isinstance(column, VertexIds) else column


def _like(old: Answer, new: pa.ChunkedArray) -> Answer:
    return (
        VertexIds(concatenate(list(map(to_numbers, new.chunks)), old.indexes.dtype))
        if isinstance(old, VertexIds)
        else new
    )
