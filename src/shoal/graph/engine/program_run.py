"""What the superstep loop drives: a program's runner, its master and its aggregators."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from shoal.errors import CompileError
from shoal.graph.engine.outcome import Outcome, outcome_of
from shoal.graph.engine.runner import Orders, ProgramRunner, Report, Setup, Snapshot
from shoal.graph.program.aggregators import Aggregates
from shoal.graph.program.control import Control, call_master
from shoal.graph.program.declaration import Declaration
from shoal.jit.program import NativeProgram, first_compiled


class ProgramRun:
    def __init__(self, setup: Setup, new_runner: Callable[[Setup], Any], compile: bool | None) -> None:
        self.setup, self._new_runner = setup, new_runner
        self.aggregates = Aggregates(setup.declaration.aggregators, setup.program)
        self.native: NativeProgram | None
        self.runner: ProgramRunner
        self.native, self.runner = self._compile(setup, compile) or (None, new_runner(setup))

    def call_master(self, control: Control) -> None:
        call_master(self.setup.program, self.setup.declaration.name, control)
        if self.native:
            self.native.refresh()

    def round(self, orders: Orders) -> Report:
        return self.runner.round(orders)

    def restore(self, snapshots: list[Snapshot]) -> None:
        # An interpreted program may change its values in place, and a snapshot's arrays are read-only.
        self.runner.restore(snapshots if self.native else deepcopy(snapshots))

    def outcome(self, supersteps: int, converged: bool) -> Outcome:
        return outcome_of(self.runner, self.aggregates, supersteps, converged)

    def _compile(self, setup: Setup, compile: bool | None) -> tuple[NativeProgram, Any] | None:
        def attempt(case: Declaration, native: NativeProgram) -> Any:
            if kind := next((kind for kind in (case.value, case.message) if not kind.is_native), None):
                raise CompileError(f"{native.place}: values and messages of type {kind} do not compile")
            return self._new_runner(setup._replace(program=native, declaration=case))

        declaration = setup.declaration
        attempts = (partial(attempt, case) for case in declaration.with_each_dimensionality())
        new_native = partial(NativeProgram, setup.program, declaration.entries)
        return first_compiled(declaration.name, new_native, attempts, compile)
