"""Readies a user's program to be run: compiled if it can be, and with its master guarded."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from shoal.errors import CompileError, ProgramError
from shoal.graph.engine.loop import Control
from shoal.graph.engine.runner import Setup
from shoal.graph.program.declaration import Declaration
from shoal.jit.program import NativeProgram, first_compiled
from shoal.runtime.blame import explain

Worker = TypeVar("Worker")


def compiled(
    new_worker: Callable[[Setup], Worker], setup: Setup, compile: bool | None
) -> tuple[NativeProgram, Worker] | None:
    declaration = setup.declaration

    def attempt(case: Declaration, native: NativeProgram) -> Worker:
        if kind := next((it for it in (case.value, case.message) if not it.is_native), None):
            raise CompileError(f"{native.place}: values and messages of type {kind} do not compile")
        return new_worker(setup._replace(program=native, declaration=case))

    attempts = (partial(attempt, case) for case in declaration.with_each_dimensionality())
    new_native = partial(NativeProgram, setup.program, declaration.entries)
    return first_compiled(declaration.name, new_native, attempts, compile)


def guarded_master(program: Any, native: NativeProgram | None, name: str) -> Callable[[Control], None]:
    def call(control: Control) -> None:
        try:
            program.master(control)
        except Exception as error:
            raise ProgramError(
                f"{name}.master() failed before superstep {control.superstep}: {explain(error)}"
            ) from error
        if native:
            native.refresh()

    return call
