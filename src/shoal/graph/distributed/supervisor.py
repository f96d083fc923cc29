"""The driver's part in a run: the user's master, and the list of checkpoints. Members `ask` for it.

The master runs here, once for each superstep, so its effects are those that it would have on one machine. Its
decisions are kept. Members that go back after a loss are told them again.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

from shoal.errors import ClusterError
from shoal.formats.fs.place import Place
from shoal.graph.checkpoint.checkpointer import unless_unstorable
from shoal.graph.checkpoint.folder import Checkpoints, checkpoints_for
from shoal.graph.checkpoint.program_state import NotKeptError, ProgramState
from shoal.graph.engine.compiling import guarded_master
from shoal.graph.engine.loop import Control
from shoal.graph.program.aggregators import Aggregates
from shoal.graph.program.declaration import Declaration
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
    def __init__(self, declaration: Declaration, snapshot: dict[str, Any]) -> None:
        super().__init__(declaration.aggregators, None)
        self.restore(snapshot)
        self.names_set: set[str] = set()

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        self.names_set.add(name)


class Master:
    def __init__(
        self, program: Any, bound: Any, declaration: Declaration, find_id: Callable[[int], Any]
    ) -> None:
        """`bound` is the copy of the program that has the graph's own ids."""
        self._find_id = find_id
        self.program, self._bound, self._declaration = program, bound, declaration
        self._decisions: dict[int, Decision] = {}
        self._state = ProgramState(bound) if current_engine().checkpoints else None
        self._native: NativeProgram | None = None
        self._sent: dict[str, Packed] | None = None
        self.next_superstep = 0

    def begin(self, is_native: bool) -> None:
        if self._sent is None:
            self._native = NativeProgram(self._bound, self._declaration.entries) if is_native else None
            self._sent = self._as_it_is()

    def decide(self, superstep: int, aggregated: dict[str, Any], is_first: bool) -> Decision:
        if superstep == self.next_superstep:
            self._decisions[superstep] = self._consult(superstep, aggregated)
            self.next_superstep += 1
        if superstep not in self._decisions:
            raise ClusterError(
                f"a machine was lost, and the checkpoint that {self._declaration.name} went on from is gone; "
                "run it again"
            )
        if not is_first:
            return self._decisions[superstep]
        earlier = (it.changes for step, it in self._decisions.items() if step <= superstep)
        return self._decisions[superstep]._replace(changes={name: it[name] for it in earlier for name in it})

    def snapshot(self) -> Any:
        return self._state and self._state.snapshot()

    def resume(self, superstep: int, snapshot: Any) -> None:
        if self._state and not self._decisions:
            self._state.restore(snapshot)
            self.next_superstep = superstep

    def _consult(self, superstep: int, aggregated: dict[str, Any]) -> Decision:
        control = Control(superstep, aggregates := _Recorded(self._declaration, aggregated))
        token = id_at.set(self._find_id)
        try:
            guarded_master(self._bound, self._native, self._declaration.name)(control)
        finally:
            id_at.reset(token)
        sent, self._sent = self._sent or {}, self._as_it_is()
        changes = {name: it for name, it in self._sent.items() if it != sent.get(name)}
        values = {name: aggregates[name] for name in aggregates.names_set}
        return Decision(values, control._halted, control._activates_all, changes)

    def _as_it_is(self) -> dict[str, Packed]:
        bound = self._bound
        parts = (
            {it: getattr(bound, it) for it in self._native.parameters}
            if self._native
            else {WHOLE_PROGRAM: bound}
        )
        return {name: pack(value, self._declaration.name, snapshot=True) for name, value in parts.items()}


class Supervisor(ExitStack):
    """After its block it keeps no checkpoints, but can still see a run through again."""

    def __init__(self, master: Master | None = None) -> None:
        super().__init__()
        self._master = master
        self._keeps = bool(current_engine().checkpoints)
        self.callback(setattr, self, "_keeps", False)
        self._opened: dict[str, Checkpoints] = {}
        self._checkpoints = Checkpoints("")
        self._found: tuple[int, Any] = 0, None
        self._saving = ExitStack()

    def begin(self, is_native: bool) -> tuple[bool, bool]:
        """Whether the master runs here, and whether checkpoints are kept."""
        if self._master:
            self._master.begin(is_native)
        return self._master is not None, self._keeps

    def decide(self, superstep: int, aggregated: dict[str, Any], is_first: bool) -> Decision:
        assert self._master
        return self._master.decide(superstep, aggregated, is_first)

    def open(self, name: str, key: str | None) -> Place | None:
        if key is None:
            return None
        if key not in self._opened:
            classes = self._master and type(self._master.program)
            self._opened[key] = self.enter_context(checkpoints_for(name, classes, lambda: key))
        self._checkpoints = self._opened[key]
        return self._checkpoints.folder

    def latest(self, limit: int | None) -> tuple[int, bool, list[str]] | None:
        if not (found := self._checkpoints.latest(limit)):
            return None
        superstep, (has_work, names, program) = found
        self._found = superstep, program
        return superstep, has_work, names

    def discard(self, superstep: int, reason: str) -> None:
        self._checkpoints.discard(superstep, reason)

    def resume(self) -> None:
        if self._master:
            self._master.resume(*self._found)

    def stem_if_due(self, superstep: int, size: int) -> str | None:
        """How the names of the parts start."""
        is_behind_master = self._master and superstep != self._master.next_superstep
        if is_behind_master or not self._checkpoints.is_due(lambda: size):
            return None
        self._saving = ExitStack()
        self._saving.enter_context(self._checkpoints.timing())
        return f"part-{superstep}-{os.urandom(8).hex()}"

    def commit(self, superstep: int, has_work: bool, names: list[str], flaw: str | None) -> None:
        checkpoints = self._checkpoints
        with self._saving, unless_unstorable(checkpoints.give_up):
            if flaw:
                raise NotKeptError(flaw)
            checkpoints.save(superstep, (has_work, names, self._master and self._master.snapshot()))
