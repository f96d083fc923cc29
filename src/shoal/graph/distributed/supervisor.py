"""The driver's part in a run: the user's master, and the list of checkpoints. Workers `ask` for it.

The master runs here, once for each superstep, so its effects are those that it would have on one machine. Its
decisions are kept. Workers that go back after a loss are told them again.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

from shoal.errors import ClusterError
from shoal.formats.fs.place import Place
from shoal.graph.checkpoint.folder import CheckpointFolder, checkpoints_for
from shoal.graph.checkpoint.program_state import ProgramState
from shoal.graph.program.aggregators import Aggregates
from shoal.graph.program.control import Control, call_master
from shoal.graph.program.declaration import ProgramDeclaration
from shoal.jit.program import NativeProgram
from shoal.jit.vertex_id import id_at
from shoal.runtime.engine import current_engine
from shoal.runtime.serialize.pickling import Packed, pack

#: Stands for all attributes of an interpreted program, and the globals that it reads.
WHOLE_PROGRAM = ""


class Decision(NamedTuple):
    aggregated: dict[str, Any]
    halts: bool
    activates_all: bool
    #: To the program, by attribute.
    changes: dict[str, Packed]

    def pass_to(self, control: Control) -> None:
        for name, value in self.aggregated.items():
            control.set(name, value)
        control._halted, control._activates_all = self.halts, self.activates_all


class _Recorded(Aggregates):
    def __init__(self, declaration: ProgramDeclaration, snapshot: dict[str, Any]) -> None:
        super().__init__(declaration.aggregators, None)
        self.restore(snapshot)
        self.names_set: set[str] = set()

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        self.names_set.add(name)


class Master:
    def __init__(
        self, program: Any, bound: Any, declaration: ProgramDeclaration, find_id: Callable[[int], Any]
    ) -> None:
        """`bound` is the copy of the program that has the graph's own ids."""
        self._find_id = find_id
        self.program, self.bound, self._declaration = program, bound, declaration
        self.decisions: dict[int, Decision] = {}
        self._native: NativeProgram | None = None
        self._sent: dict[str, Packed] | None = None
        self.next_superstep = 0

    def begin(self, is_native: bool) -> None:
        if self._sent is None:
            self._native = NativeProgram(self.bound, self._declaration.entries) if is_native else None
            self._sent = self._pack_program()

    def decide(self, superstep: int, aggregated: dict[str, Any], is_first: bool) -> Decision:
        """`is_first` is true for workers that have had no decision yet, and so lack all earlier changes."""
        if superstep == self.next_superstep:
            self.decisions[superstep] = self._consult(superstep, aggregated)
            self.next_superstep += 1
        if superstep not in self.decisions:
            raise ClusterError(
                f"a machine was lost, and the checkpoint that {self._declaration.name} went on from is gone; "
                "run it again"
            )
        if not is_first:
            return self.decisions[superstep]
        earlier = (decision.changes for step, decision in self.decisions.items() if step <= superstep)
        return self.decisions[superstep]._replace(
            changes={name: changed[name] for changed in earlier for name in changed}
        )

    def _consult(self, superstep: int, aggregated: dict[str, Any]) -> Decision:
        control = Control(superstep, aggregates := _Recorded(self._declaration, aggregated))
        token = id_at.set(self._find_id)
        try:
            call_master(self.bound, self._declaration.name, control)
            if self._native:
                self._native.refresh()
        finally:
            id_at.reset(token)
        sent, self._sent = self._sent or {}, self._pack_program()
        changes = {name: value for name, value in self._sent.items() if value != sent.get(name)}
        values = {name: aggregates[name] for name in aggregates.names_set}
        return Decision(values, control._halted, control._activates_all, changes)

    def _pack_program(self) -> dict[str, Packed]:
        bound = self.bound
        parts = (
            {name: getattr(bound, name) for name in self._native.parameters}
            if self._native
            else {WHOLE_PROGRAM: bound}
        )
        return {name: pack(value, self._declaration.name, snapshot=True) for name, value in parts.items()}


class _MasterState(ProgramState):
    def __init__(self, master: Master) -> None:
        super().__init__(master.bound)
        self._master = master

    def snapshot(self) -> Any:
        return self._master.next_superstep, super().snapshot()

    def restore(self, snapshot: Any) -> None:
        """After a loss only the workers go back, since the master was not lost."""
        if not self._master.decisions:
            self._master.next_superstep = snapshot[0]
            super().restore(snapshot[1])


class Supervisor(ExitStack):
    """After its block it keeps no checkpoints, but can still see a run through again."""

    def __init__(self, master: Master | None = None) -> None:
        super().__init__()
        self._master = master
        self.keeps = bool(current_engine().checkpoints)
        self.callback(setattr, self, "keeps", False)
        self._opened: dict[str, CheckpointFolder] = {}

    def begin(self, is_native: bool) -> bool:
        """Whether the master runs here."""
        if self._master:
            self._master.begin(is_native)
        return self._master is not None

    def decide(self, *arguments: Any) -> Decision:
        assert self._master
        return self._master.decide(*arguments)

    def open_checkpoints(self, name: str, key: str | None) -> Place | None:
        if key is None or not self.keeps:
            return None
        if key not in self._opened:
            classes = self._master and type(self._master.program)
            self._opened[key] = self.enter_context(checkpoints_for(name, classes, lambda: key))
            if self._master and self._opened[key].folder:
                self._opened[key].program = _MasterState(self._master)
        return self._opened[key].folder

    def ask_checkpoints(self, key: str, method: str, *arguments: Any) -> Any:
        if method == "prepare" and self._master and arguments[0] != self._master.next_superstep:
            return None  # The workers are catching up after a loss, so the master's state is of a later time.
        return self._opened[key].answer(method, *arguments)
