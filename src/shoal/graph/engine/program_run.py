"""What the superstep loop drives: a program's runner, its master and its aggregators."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from shoal.errors import CompileError
from shoal.graph.engine.output import FinalState, RunOutput, collect_output
from shoal.graph.engine.pregel.edge_loops import EdgeLoops
from shoal.graph.engine.runner import ProgramRunner, RunSetup, Snapshot, SuperstepInput, SuperstepResult
from shoal.graph.program.aggregators import Aggregates
from shoal.graph.program.control import Control, call_master
from shoal.graph.program.declaration import ProgramDeclaration
from shoal.jit.kinds import declared_kind
from shoal.jit.program import NativeProgram, first_compiled


class ProgramRun:
    def __init__(self, setup: RunSetup, new_runner: Callable[[RunSetup], Any], compile: bool | None) -> None:
        self.setup, self._new_runner = setup, new_runner
        self.aggregates = Aggregates(setup.declaration.aggregators, setup.program)
        self.native: NativeProgram | None
        self.runner: ProgramRunner
        self.native, self.runner = self._compile(setup, compile) or (None, new_runner(setup))

    def call_master(self, control: Control) -> None:
        call_master(self.setup.program, self.setup.declaration.name, control)
        if self.native:
            self.native.refresh()

    def run_superstep(self, step: SuperstepInput) -> SuperstepResult:
        return self.runner.run_superstep(step)

    def restore(self, snapshots: list[Snapshot]) -> None:
        if not self.native:  # It may change a value in place, and a snapshot's arrays are read-only.
            snapshots = [
                part | deepcopy({key: part.get(key) for key in ("values", "messages")}) for part in snapshots
            ]
        self.runner.restore(snapshots)

    def stop(self) -> None:
        self.runner.stop()

    def output(self, supersteps: int, converged: bool) -> RunOutput:
        """The last call, since it drops the runner."""
        state = FinalState.of(self.runner)
        del self.runner
        return collect_output(state, self.aggregates, supersteps, converged)

    def _compile(self, setup: RunSetup, compile: bool | None) -> tuple[NativeProgram, Any] | None:
        def attempt(case: ProgramDeclaration, native: NativeProgram) -> Any:
            if kind := next((kind for kind in (case.value, case.message) if not kind.is_native), None):
                raise CompileError(f"{native.place}: values and messages of type {kind} do not compile")
            case = replace(case, formula=loops.formula)
            return self._new_runner(setup._replace(program=native, declaration=case))

        declaration = setup.declaration
        loops = EdgeLoops(sends_floats=declaration.message == declared_kind(float))
        edit = loops.rewrite if declaration.merge and not declaration.phases else None
        attempts = (partial(attempt, case) for case in declaration.with_each_dimensionality())
        new_native = partial(NativeProgram, setup.program, declaration.entries, edit=edit)
        return first_compiled(declaration.name, new_native, attempts, compile)
