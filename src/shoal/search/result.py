"""What a search has found and proved."""

import math
import os
from typing import Generic, Literal

from shoal.search import saved
from shoal.search.declaration import ProblemDeclaration
from shoal.search.plan import relative_gap
from shoal.search.problem import Node


class SearchResult(Generic[Node]):
    """Whatever stopped the search, the optimum lies between `objective` and `bound`.

    status: "optimal" or "infeasible" once that is proved, and otherwise "limit".
    best, objective: the best solution and its value, or None.
    gap: their distance, as a share of the objective.
    nodes: how many were visited, those of resumed searches included.
    """

    def __init__(self, declaration: ProblemDeclaration, stopped: saved.Stopped) -> None:
        self._stopped = stopped
        state, sign = stopped.state, declaration.sign
        has_solution = state.cost < math.inf
        self.status: Literal["optimal", "infeasible", "limit"] = (
            "limit" if state.bound < state.cost else "optimal" if has_solution else "infeasible"
        )
        self.best: Node | None = state.best.value(declaration.kind) if state.best else None
        self.objective = sign * state.cost + 0.0 if has_solution else None
        self.bound = sign * state.bound + 0.0
        self.gap = relative_gap(state.cost, state.bound)
        self.nodes = state.visited

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the open nodes and the best solution to one file, atomically, for `solve(resume=path)`."""
        saved.save(self._stopped, os.fsdecode(path))

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in ("status", "objective", "bound", "nodes"))
        return f"SearchResult({', '.join(shown)})"


def stopped_of(result: SearchResult[Node]) -> saved.Stopped:
    return result._stopped
