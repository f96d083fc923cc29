"""Runs a program of any model, on one machine or as one worker of a group."""

from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np

from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError, ProgramError, warn
from shoal.graph.checkpoint.checkpointer import checkpointing
from shoal.graph.engine.loop import run_supersteps
from shoal.graph.engine.output import RunOutput
from shoal.graph.engine.pregel.runner import PregelRunner
from shoal.graph.engine.program_run import ProgramRun
from shoal.graph.engine.runner import RunSetup
from shoal.graph.program.declaration import ProgramDeclaration, declaration_of
from shoal.graph.program.parameters import bound_to
from shoal.graph.storage.store import Store
from shoal.runtime.cancellation import interruptible
from shoal.runtime.engine import current_engine
from shoal.runtime.events import note
from shoal.runtime.memory.manager import check_budget

SCHEDULES = ("sync", "fifo", "priority")
CONSISTENCIES = ("vertex", "edge", "full")


class Schedule(NamedTuple):
    name: str = "sync"
    consistency: str | None = None
    #: Flags for the kept vertices that start active. By default all do.
    active: np.ndarray | None = None


def result_of(output: RunOutput, name: str, limit: str) -> Result:
    if not output.converged:
        warn(f"{name} had not converged when it reached {limit}")
    result = output.store.result(
        output.columns,
        converged=output.converged,
        supersteps=output.supersteps,
        aggregates=output.aggregates,
    )
    result.counters |= output.counters
    return result


def execute(
    store: Store,
    program: Any,
    limit: int | None = None,
    seed: int = 0,
    compile: bool | None = True,
    schedule: Schedule = Schedule(),  # noqa: B008
) -> RunOutput:
    if limit is not None:
        whole_number(limit, "max_supersteps")
    if not isinstance(seed, Integral):
        raise InputError(f"seed must be a whole number, not {seed!r}")
    check_budget()
    declaration = declaration_of(program)
    new_runner = runner_class(store, program, declaration, schedule)
    setup = RunSetup(store, bound_to(program, store.ids), declaration, seed, schedule.name == "sync")
    note("program", name=declaration.name)
    with current_engine():  # entered, so that its settings are read once
        run = _run_class(store)(setup, new_runner, compile)
        work = program, seed, schedule, _classes(run.declaration), bool(run.native), type(run.runner).__name__
        changeable = setup.program if declaration.has_master or not run.native else None
        columns = run.runner.columns_read()
        with checkpointing(store, declaration.name, work, columns, changeable) as checkpointer:

            def loop() -> tuple[int, bool]:
                return copy_context().run(run_supersteps, run, checkpointer, limit, schedule.active)

            try:
                # Interpreted code stays on the caller's thread, where a debugger expects it.
                supersteps, converged = interruptible(loop) if run.native else loop()
            except ProgramError as error:
                run.blame_nulls(error)
                raise
            finally:
                run.stop()
    return run.output(supersteps, converged)


def _classes(declaration: ProgramDeclaration) -> list[Any]:
    """What the program's type parameters stand for. Its class shows no sign of them to `identity`."""
    return [
        (kind.record, [(leaf.cls, str(leaf), leaf.schema and leaf.schema.outline) for leaf in kind.leaves])
        for kind in declaration.kinds
    ]


def _run_class(store: Store) -> type[ProgramRun]:
    if not store.is_shard:
        return ProgramRun
    from shoal.graph.distributed.program_run import DistributedRun

    return DistributedRun


def runner_class(
    store: Store, program: Any, declaration: ProgramDeclaration, schedule: Schedule
) -> Callable[[RunSetup], Any]:
    name, consistency, _ = schedule
    if name not in SCHEDULES:
        raise InputError(f"schedule must be one of {', '.join(SCHEDULES)}, not {name!r}")
    if consistency not in (None, *CONSISTENCIES):
        raise InputError(f"consistency must be one of {', '.join(CONSISTENCIES)}, not {consistency!r}")
    if name == "sync":
        if consistency:
            raise InputError("consistency is for the asynchronous schedules, fifo and priority")
        return _synchronous_runner(store, program, declaration)
    if not declaration.phases:
        raise InputError(f"the schedule {name} needs a GASProgram, but {declaration.name} is a VertexProgram")
    return partial(
        _asynchronous_runner(store), by_priority=name == "priority", consistency=consistency or "edge"
    )


def _synchronous_runner(store: Store, program: Any, declaration: ProgramDeclaration) -> type:
    if not store.is_shard:
        if not declaration.phases:
            return PregelRunner
        from shoal.graph.engine.gas.synchronous import SynchronousRunner

        return SynchronousRunner
    if not declaration.phases:
        from shoal.graph.distributed.mutation.runner import MutatingPregelRunner

        return MutatingPregelRunner
    from shoal.graph.distributed.gas import DistributedSynchronousRunner, VertexCutRunner, suits_a_cut
    from shoal.graph.distributed.shard import Shard
    from shoal.graph.partition.vertex_cuts import CUTS

    is_cut = cast(Shard, store).partitioning in CUTS and suits_a_cut(program, declaration)
    return VertexCutRunner if is_cut else DistributedSynchronousRunner


def _asynchronous_runner(store: Store) -> type:
    if store.is_shard:
        from shoal.graph.distributed.asynchronous import DistributedAsynchronousRunner

        return DistributedAsynchronousRunner
    from shoal.graph.engine.gas.asynchronous import AsynchronousRunner

    return AsynchronousRunner
