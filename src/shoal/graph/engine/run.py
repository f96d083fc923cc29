"""Runs a program of any model, on one machine or as one member of a group."""

from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError, warn
from shoal.graph.checkpoint.checkpointer import Checkpointer
from shoal.graph.checkpoint.digests import digest_of
from shoal.graph.checkpoint.folder import checkpoints_for
from shoal.graph.distributed.asynchronous import DistributedAsynchronousRunner
from shoal.graph.distributed.gas import DistributedSynchronousRunner, VertexCutRunner, suits_a_cut
from shoal.graph.distributed.pregel import DistributedPregelRunner
from shoal.graph.distributed.running import run_together
from shoal.graph.distributed.shard import Shard
from shoal.graph.engine.compiling import compiled, guarded_master
from shoal.graph.engine.gas.asynchronous import AsynchronousRunner
from shoal.graph.engine.gas.synchronous import SynchronousRunner
from shoal.graph.engine.loop import run_supersteps
from shoal.graph.engine.outcome import Outcome, outcome_of
from shoal.graph.engine.pregel.runner import PregelRunner
from shoal.graph.engine.runner import ProgramRunner, Setup
from shoal.graph.partition.vertex_cuts import CUTS
from shoal.graph.program.aggregators import Aggregates
from shoal.graph.program.declaration import Declaration, declaration_of
from shoal.graph.program.parameters import bound_to
from shoal.graph.storage.store import Store
from shoal.jit.vertex_id import id_at
from shoal.runtime.cancellation import interruptible
from shoal.runtime.engine import current_engine
from shoal.runtime.events import note
from shoal.runtime.memory.manager import check_budget

SCHEDULES = ("sync", "fifo", "priority")
CONSISTENCIES = ("vertex", "edge", "full")


class Schedule(NamedTuple):
    name: str = "sync"
    consistency: str | None = None
    #: The vertices that start active, by index. By default all do.
    active: np.ndarray | None = None


def result_of(outcome: Outcome, name: str, limit: str) -> Result:
    if not outcome.converged:
        warn(f"{name} had not converged when it reached {limit}")
    result = outcome.store.result(
        outcome.columns,
        converged=outcome.converged,
        supersteps=outcome.supersteps,
        aggregates=outcome.aggregates,
    )
    result.counters |= outcome.counters
    return result


def execute(
    store: Store,
    program: Any,
    limit: int | None = None,
    seed: int = 0,
    compile: bool | None = True,
    schedule: Schedule = Schedule(),  # noqa: B008
) -> Outcome:
    if limit is not None:
        whole_number(limit, "max_supersteps")
    if not isinstance(seed, Integral):
        raise InputError(f"seed must be a whole number, not {seed!r}")
    check_budget()
    declaration = declaration_of(program)
    new_worker = _kind_of_worker(store, program, declaration, schedule)
    setup = Setup(store, bound_to(program, store.ids), declaration, seed)
    work = program, seed, schedule, _classes(declaration)
    note("program", name=declaration.name)
    if isinstance(store, Shard):
        return run_together(setup, new_worker, compile, limit, schedule.active, work)
    aggregates = Aggregates(declaration.aggregators, setup.program)
    with current_engine():  # entered, so that its settings are read once
        worker: ProgramRunner
        native, worker = compiled(new_worker, setup, compile) or (None, new_worker(setup))
        master = guarded_master(setup.program, native, declaration.name) if declaration.has_master else None

        def loop(keeper: Checkpointer) -> tuple[int, bool]:
            id_at.set(lambda index: worker.ids[index])
            start = keeper.resume(limit) or (0, worker.start(aggregates.as_dict(), schedule.active))
            has_vertices = store.vertex_count > 0
            return run_supersteps(
                worker,
                master,
                aggregates,
                limit,
                has_vertices,
                start,
                keeper.at_barrier,
                not declaration.phases,
            )

        digest = partial(digest_of, store, worker.columns_read())
        with checkpoints_for(declaration.name, (work, bool(native)), digest) as checkpoints:
            changeable = setup.program if master or not native else None
            run = partial(loop, Checkpointer(checkpoints, worker, aggregates, changeable))
            try:
                # Interpreted code stays on the caller's thread, where a debugger expects it.
                supersteps, converged = interruptible(run) if native else copy_context().run(run)
            finally:
                worker.stop()
    return outcome_of(worker, aggregates, supersteps, converged)


def _classes(declaration: Declaration) -> list[Any]:
    """What the program's type parameters stand for. Its class shows no sign of them to `identity`."""
    kinds = filter(None, (declaration.value, declaration.message, declaration.edge))
    return [(kind.record, [(leaf.cls, str(leaf)) for leaf in kind.leaves]) for kind in kinds]


def _kind_of_worker(
    store: Store, program: Any, declaration: Declaration, schedule: Schedule
) -> Callable[[Setup], Any]:
    name, consistency, _ = schedule
    if name not in SCHEDULES:
        raise InputError(f"schedule must be one of {', '.join(SCHEDULES)}, not {name!r}")
    if consistency not in (None, *CONSISTENCIES):
        raise InputError(f"consistency must be one of {', '.join(CONSISTENCIES)}, not {consistency!r}")
    if name == "sync":
        if consistency:
            raise InputError("consistency is for the asynchronous schedules, fifo and priority")
        if not isinstance(store, Shard):
            return SynchronousRunner if declaration.phases else PregelRunner
        if not declaration.phases:
            return DistributedPregelRunner
        is_cut = store.partitioning in CUTS and suits_a_cut(program, declaration)
        return VertexCutRunner if is_cut else DistributedSynchronousRunner
    if not declaration.phases:
        raise InputError(f"the schedule {name} needs a GASProgram, but {declaration.name} is a VertexProgram")
    cls = DistributedAsynchronousRunner if isinstance(store, Shard) else AsynchronousRunner
    return partial(cls, by_priority=name == "priority", consistency=consistency or "edge")
