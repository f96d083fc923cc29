"""The superstep loop, for every model, on one machine or on each worker of a cluster."""

import numpy as np

from shoal.errors import warn
from shoal.graph.checkpoint.checkpointer import Checkpointer
from shoal.graph.engine.program_run import ProgramRun
from shoal.graph.engine.runner import SuperstepInput
from shoal.graph.program.control import Control
from shoal.jit.vertex_id import id_at
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.events import is_observed, note, report

_SUSPECT_SILENCE, _MANY = 1000, 1 << 40


def run_supersteps(
    run: ProgramRun, checkpointer: Checkpointer, limit: int | None, first_active: np.ndarray | None
) -> tuple[int, bool]:
    """How many supersteps ran, and whether the run ended by itself before the limit."""
    (store, _, declaration, *_), aggregates = run.setup, run.aggregates
    id_at.set(lambda index: run.runner.ids[index])
    if found := checkpointer.resume(limit):
        superstep, parts = found
        has_work, totals = store.communicator.all_gather([part[:2] for part in parts[:1]])[0][0]
        aggregates.restore(totals)
        run.restore([state for _, _, state in parts])
    else:
        superstep, has_work = (
            0,
            any(store.communicator.all_gather(run.runner.start(aggregates.as_dict(), first_active))),
        )

    def snapshot() -> object:
        return has_work, aggregates.snapshot(), run.runner.snapshot()

    has_vertices, size = store.vertex_count > 0, run.runner.state_bytes()
    ends_only_by_vote, silent = not (declaration.phases or declaration.has_master) and limit is None, 0
    sees_every_barrier = is_observed() or checkpointer.is_keeping
    while True:
        check_cancelled()
        control = Control(superstep, aggregates)
        if declaration.has_master:
            run.call_master(control)
        if control._halted or not (has_work or (control._activates_all and has_vertices)):
            return superstep, True
        if superstep == limit:
            return superstep, False
        report("running", superstep, None, "supersteps")
        more = 0 if sees_every_barrier else min(_MANY if limit is None else limit - superstep - 1, _MANY)
        step = SuperstepInput(superstep, aggregates.as_dict(), control._activates_all, more)
        has_work, contributions, active, messages, more = run.run_superstep(step)
        aggregates.advance(contributions)
        silent = 0 if messages else 1 if more else silent + 1
        if silent == _SUSPECT_SILENCE and has_work and ends_only_by_vote:
            warn(
                f"vertices are still active after {silent:,} supersteps with no message; "
                "the run ends only when each has called vertex.vote_to_halt()"
            )
        if is_observed():
            numbers = {
                name: value for name, value in aggregates.as_dict().items() if type(value) in (int, float)
            }
            note("superstep", number=superstep, active=active, messages=messages, aggregates=numbers)
        superstep += 1 + more
        checkpointer.save_if_due(superstep, size, snapshot)
