"""What a program's checkpoint holds: the worker's state, the aggregators and the master's changes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from shoal.errors import ShoalError
from shoal.graph.checkpoint.folder import Checkpoints
from shoal.graph.checkpoint.program_state import NotKeptError, ProgramState
from shoal.graph.engine.runner import ProgramRunner
from shoal.graph.program.aggregators import Aggregates
from shoal.runtime.scheduler.calls import Lost


class Checkpointer:
    def __init__(
        self, checkpoints: Checkpoints, worker: ProgramRunner, aggregates: Aggregates, program: Any
    ) -> None:
        """Make it before the run starts. `program` is None if no uncompiled code could change it."""
        self._checkpoints, self._worker, self._aggregates = checkpoints, worker, aggregates
        self._program = ProgramState(program) if checkpoints.are_kept and program is not None else None

    def resume(self, limit: int | None) -> tuple[int, bool] | None:
        """Restore the latest checkpoint, if any. Returns its superstep, and whether there is work."""
        if not (found := self._checkpoints.latest(limit)):
            return None
        superstep, (has_work, aggregates, program, worker) = found
        self._aggregates.restore(aggregates)
        self._worker.restore(worker)
        if self._program:
            self._program.restore(program)
        return superstep, has_work

    def at_barrier(self, superstep: int, has_work: bool) -> None:
        checkpoints = self._checkpoints
        if not checkpoints.is_due(self._worker.state_bytes):
            return
        worker = self._worker.snapshot()
        with unless_unstorable(checkpoints.give_up), checkpoints.timing():
            program = self._program and self._program.snapshot()
            checkpoints.save(superstep, (has_work, self._aggregates.snapshot(), program, worker))


@contextmanager
def unless_unstorable(give_up: Callable[[str], object]) -> Iterator[None]:
    """A user's value that cannot be stored costs a run its checkpoints, not its answer."""
    try:
        yield
    except NotKeptError as error:
        give_up(str(error))
    except (ShoalError, Lost, MemoryError):
        raise
    except Exception as error:
        give_up(f"its values cannot be stored: {error}")
