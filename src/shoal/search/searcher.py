"""A problem made ready for the kernels, compiled or interpreted, and each thread's context for it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from reprlib import repr as brief
from typing import Any

import numpy as np

from shoal.errors import CompileError
from shoal.jit.kinds import Kind
from shoal.jit.mode import Mode
from shoal.jit.packed.lessons import learning
from shoal.jit.packed.schemas import MismatchError
from shoal.jit.program import TYPE_ADVICE, NativeProgram, first_compiled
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
    def of(
        cls,
        problem: Any,
        declaration: ProblemDeclaration,
        compile: bool | None,
        given: Sequence[Nodes] = (),
        *,
        quickly: bool = False,
    ) -> "Searcher":
        """It will be able to store the `given` nodes."""

        def compiled(native: NativeProgram) -> Searcher:
            kind = declaration.kind
            if not kind.is_native:
                raise CompileError(f"{native.place}: nodes of type {kind} do not compile: {TYPE_ADVICE}")
            try:
                for nodes in given:
                    kind = nodes.taught(kind)
                return learning([kind], lambda kinds: compiled_for(native, *kinds))
            except MismatchError as error:
                raise CompileError(f"{native.place}: {error}") from None

        def compiled_for(native: NativeProgram, kind: Kind) -> Searcher:
            SearchContext(searcher := cls(declaration._replace(kind=kind), native), np.zeros(2), 0).compile()
            for nodes in given:
                searcher.adopted(nodes[:1])
            return searcher

        new_native = partial(NativeProgram, problem, METHODS, pushing="branch", compiles_quickly=quickly)
        found = first_compiled(declaration.name, new_native, [compiled], compile)
        return found[1] if found else cls(declaration, _Interpreted(problem))

    @property
    def is_native(self) -> bool:
        return isinstance(self.program, NativeProgram)

    def adopted(self, nodes: Nodes) -> Nodes:
        """Nodes from anywhere, in the form that it searches them in."""
        return nodes.packed(self.declaration.kind) if self.is_native else nodes.unpacked()

    def node_bytes(self, nodes: Nodes) -> int:
        """Judged by the deepest, since nodes of any length tend to grow on the way down."""
        if not len(nodes):
            return SLOT_BYTES
        deepest = np.array([nodes.depths.argmax()])
        if self.is_native:
            return SLOT_BYTES + sum(column[deepest].nbytes for column in nodes.columns)
        return SLOT_BYTES + 8 + weight(nodes.value(self.declaration.kind, int(deepest[0])))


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
        self.starts_unoptimised = searcher.is_native and searcher.program.compiles_quickly
        self._searcher = searcher
        self._mode = Mode(native=searcher.is_native, compiles_quickly=self.starts_unoptimised)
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
        self._best.family.compact()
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
