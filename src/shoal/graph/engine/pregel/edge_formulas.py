"""How a program's broadcasts depend on the edges' weights. `edge_loops` finds that in its source."""

from types import FunctionType
from typing import Any

from shoal.graph.program.declaration import EdgeFormula
from shoal.jit.program import NativeProgram


class EdgeLoops:
    """It serves one program that has a built-in combiner, as its NativeProgram's editor."""

    def __init__(self, sends_floats: bool) -> None:
        self._sends_floats = sends_floats
        self._formula: EdgeFormula | None = None
        self._is_stated = False

    def formula_of(self, program: NativeProgram) -> EdgeFormula | None:
        """Shoal's own programs state theirs as `_shoal_formula`, so that precompiled ones parse no source."""
        if program.is_built_in:
            self._formula, self._is_stated = getattr(program.written, "_shoal_formula", None), True
            return self._formula
        return self._formula if program.is_edited else None

    def rewrite(self, functions: list[FunctionType]) -> dict[FunctionType, Any]:
        from shoal.graph.engine.pregel.edge_loops import rewrite_loops

        edited, formula = rewrite_loops(functions, self._sends_floats)
        if self._is_stated and edited and formula != self._formula:
            raise AssertionError(f"a program states {self._formula}, but its loops have {formula}")
        self._formula = formula
        return edited
