"""A problem made ready for the kernels, compiled or interpreted, and each thread's context for it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from reprlib import repr as brief
from typing import Any

import numpy as np

from shoal.errors import CompileError
from shoal.jit.mode import Mode
from shoal.jit.program import NativeProgram, first_compiled
from shoal.jit.slots import SlotFamily
from shoal.runtime.blame import place_at_member, user_code
from shoal.runtime.memory.object_sizes import weight
from shoal.search.declaration import METHODS, ProblemDeclaration
from shoal.search.kernels import COST, PROMISED, Children, explore
from shoal.search.nodes import Nodes, State
from shoal.search.open_list import SLOT_BYTES, OpenList

# By how much, relatively, a solution may beat a bound: LP solvers are no more exact.
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Searcher:
    declaration: ProblemDeclaration
    program: Any

    @classmethod
    def of(cls, problem: Any, declaration: ProblemDeclaration, compile: bool | None) -> "Searcher":
        def compiled(native: NativeProgram) -> Searcher:
            if not declaration.kind.is_native:
                raise CompileError(f"{native.place}: nodes of type {declaration.kind} do not compile")
            SearchContext(searcher := cls(declaration, native), np.zeros(2), 0).compile()
            return searcher

        new_native = partial(NativeProgram, problem, METHODS, pushing="branch")
        found = first_compiled(declaration.name, new_native, [compiled], compile)
        return found[1] if found else cls(declaration, _Interpreted(problem))

    @property
    def is_native(self) -> bool:
        return isinstance(self.program, NativeProgram)

    def node_bytes(self, nodes: Nodes) -> int:
        """Judged by the deepest, since Python's objects tend to grow on the way down."""
        if self.is_native or not len(nodes):
            return SLOT_BYTES + sum(column[:1].nbytes for column in nodes.columns)
        return SLOT_BYTES + 8 + weight(nodes.value(self.declaration.kind, int(nodes.depths.argmax())))


class _Interpreted:
    def __init__(self, problem: Any) -> None:
        self.written = problem
        self.bound, self.objective, self._branch = problem.bound, problem.objective, problem.branch

    def push(self, children: Children, node: Any) -> None:
        found: Iterable[Any] | None = self._branch(node)
        for child in () if found is None else found:
            children.add(child)


class SearchContext:
    """What one thread searches with: its open list, its counters and its best solution."""

    def __init__(self, searcher: Searcher, costs: np.ndarray, strategy: int) -> None:
        self._searcher, self._mode = searcher, Mode(native=searcher.is_native)
        _, kind, sign = searcher.declaration
        family = SlotFamily(kind, native=searcher.is_native)
        self.open_list = OpenList(family, self._mode)
        # Padded, so that two threads' share no cache line.
        self.attention, self._found = np.zeros(16, np.int64), np.full(16, math.inf)
        self._best = family.new(1)
        fixed = {
            "sign": sign,
            "strategy": strategy,
            "copies": int(searcher.is_native and kind.array_count > 0),
        }
        arrays = {"costs": costs, "attention": self.attention, "found": self._found}
        frame = self._mode.frame(fixed | arrays | {"best": self._best, "current": family.new(1)})
        self.counters = self._mode.frame(
            dict.fromkeys(("lease", "dived", "method", "pool_limit"), 0), mutable=True
        )
        self._arguments = searcher.program, frame, self.counters, self.open_list.frame
        self._bound_violation: tuple[float, float] | None = None

    def compile(self) -> None:
        self._searcher.program.compile(explore, *self._arguments)

    @property
    def cost(self) -> float:
        """Of the best solution that it has found."""
        return float(self._found[COST])

    def explore(self) -> None:
        try:
            self._mode.call(explore, *self._arguments)
        except (Exception, SystemExit) as error:
            self._blame(error)
        cost, promised = self.cost, float(self._found[PROMISED])
        if cost < promised and not math.isclose(cost, promised, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE):
            self._bound_violation = cost, promised

    def _blame(self, error: BaseException) -> None:
        name, kind, _ = self._searcher.declaration
        node = self.open_list.next().value(kind)
        shown = ", ".join(map(brief, node)) if kind.record else brief(node)
        place_at_member(error, self._searcher.program.written, method := METHODS[self.counters.method])
        with user_code(f"{name}.{method}() for the node ({shown})"):
            raise error

    def state(self) -> State:
        best = Nodes.in_slot(self._best) if self.cost < math.inf else None
        return State(self.open_list.all(), best, self.cost, 0, self._bound_violation)
