"""What the superstep loop drives: a program's runner, its master and its aggregators."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from shoal.errors import CompileError, InputError, ProgramError
from shoal.graph.engine.graph_frames import read_from
from shoal.graph.engine.output import FinalState, RunOutput, collect_output
from shoal.graph.engine.pregel.edge_formulas import EdgeLoops
from shoal.graph.engine.runner import ProgramRunner, RunSetup, Snapshot, SuperstepInput, SuperstepResult
from shoal.graph.program.aggregators import Aggregates
from shoal.graph.program.control import Control, call_master
from shoal.graph.program.declaration import ColumnName, ProgramDeclaration
from shoal.graph.storage.columns import Column
from shoal.graph.storage.store import Store
from shoal.graph.tuning import tuning
from shoal.jit.kinds import Kind, declared_kind
from shoal.jit.packed.lessons import learning
from shoal.jit.packed.schemas import MismatchError
from shoal.jit.program import TYPE_ADVICE, NativeProgram, first_compiled
from shoal.runtime.lazy import LazyModule

if TYPE_CHECKING:
    from shoal.graph.storage import packed_columns
else:
    packed_columns = LazyModule("shoal.graph.storage.packed_columns")


class ProgramRun:
    def __init__(self, setup: RunSetup, new_runner: Callable[[RunSetup], Any], compile: bool | None) -> None:
        self.setup, self._new_runner = setup, new_runner
        self.aggregates = Aggregates(setup.declaration.aggregators, setup.program)
        self.native: NativeProgram | None
        self.runner: ProgramRunner
        #: Where the first null is, for each column with nulls that the compiled program reads.
        self._first_nulls: dict[str, str] = {}
        self.native, self.runner = self._compile_for_nulls(setup, compile) or (None, new_runner(setup))
        #: With the types that compiling has found.
        self.declaration = self.runner.declaration
        if not self._input.is_weighted and self._input.edge_columns and self._reads_weights():
            self._input.check_unnamed_weights(self.declaration.name, optional=True)

    def _reads_weights(self) -> bool:
        if self.native:
            return "weight" in read_from(self.native.attributes_read, "Edge")
        return "weight" in NativeProgram(self.setup.program, self.declaration.entries).names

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

    def blame_nulls(self, error: ProgramError) -> None:
        """Name the null that a program has probably stumbled on, if there is one."""
        if not isinstance(error.__cause__, TypeError | AttributeError) or "None" not in str(error.__cause__):
            return
        nulls = self._first_nulls if self.native else self._nulls_loaded()
        if nulls:
            name = max(nulls, key=lambda name: f".{name}" in str(error))
            blamed = InputError(f"{nulls[name]}, and {error}")
            blamed._position = error._position
            raise blamed from error.__cause__

    def _nulls_loaded(self) -> dict[str, str]:
        names = NativeProgram(self.setup.program, self.declaration.entries).names
        columns = ((name, column, describe) for (_, name), (column, describe) in self._columns().items())
        found = (
            (name, it.first_null(describe))
            for name, it, describe in columns
            if name in names and "data" in names
        )
        return {name: null for name, null in found if null}

    def _columns(self) -> dict[ColumnName, tuple[Column, Callable[[int], str]]]:
        """Each with what names its rows."""
        store = self._input
        return {
            ("VertexRow", name): (it, store.describe_vertex) for name, it in store.vertex_columns.items()
        } | {("EdgeRow", name): (it, store.describe_edge) for name, it in store.edge_columns.items()}

    @property
    def _input(self) -> Store:
        return self.setup.store

    def _is_small(self) -> bool:
        store = self.setup.store
        return store.vertex_count + len(store.edges) < tuning.get().unoptimised_size

    def _compile_for_nulls(self, setup: RunSetup, compile: bool | None) -> tuple[NativeProgram, Any] | None:
        """Only compiling shows which columns are read. If those have nulls, it is done again."""
        while found := self._compile(setup, compile):
            nulls, own = dict(setup.declaration.nulls), []
            for (owner, name), (column, describe) in self._columns().items():
                if f"{owner}.{name}" in found[0].attributes_read and (
                    depths := packed_columns.null_depths(column.values)
                ):
                    own.append(((owner, name), depths, column.first_null(describe)))
            for key, depths, first in chain(*self._input.communicator.all_gather(own)):
                nulls[key] = nulls.get(key, frozenset()) | depths
                if first:
                    self._first_nulls.setdefault(key[1], first)
            if nulls == setup.declaration.nulls:
                break
            setup = setup._replace(declaration=replace(setup.declaration, nulls=nulls))
        return found

    def _compile(self, setup: RunSetup, compile: bool | None) -> tuple[NativeProgram, Any] | None:
        def attempt(case: ProgramDeclaration, native: NativeProgram) -> Any:
            if kind := next((kind for kind in case.kinds if not kind.is_native), None):
                raise CompileError(
                    f"{native.place}: values and messages of type {kind} do not compile: {TYPE_ADVICE}"
                )
            case = replace(case, formula=loops.formula_of(native))
            try:
                kinds = _taught_by_first_values(case)
                return learning(
                    kinds,
                    lambda it: self._new_runner(
                        setup._replace(program=native, declaration=case.with_kinds(it))
                    ),
                )
            except MismatchError as error:
                raise CompileError(f"{native.place}: {error}") from None

        declaration = setup.declaration
        loops = EdgeLoops(sends_floats=declaration.message == declared_kind(float))
        edit = loops.rewrite if declaration.merge and not declaration.phases else None
        attempts = (partial(attempt, case) for case in declaration.with_each_dimensionality())
        new_native = partial(
            NativeProgram,
            setup.program,
            declaration.entries,
            edit=edit,
            # An asynchronous sweep is one call, within which its code cannot be replaced.
            compiles_quickly=compile is None and setup.is_synchronous and self._is_small(),
        )
        return first_compiled(declaration.name, new_native, attempts, compile)


def _taught_by_first_values(declaration: ProgramDeclaration) -> list[Kind]:
    """Its kinds, widened for the values that Python stores before any kernel runs."""
    edge = declaration.edge
    if edge and "initial_edge" not in declaration.entries:
        edge = edge.taught_by(edge.zero())
    rules = {
        name: rule._replace(kind=rule.kind.taught_by(rule.initial))
        for name, rule in declaration.aggregators.items()
    }
    return replace(declaration, edge=edge, aggregators=rules).kinds
