"""What a search has found and proved."""

import math
import os
from typing import Generic, Literal

from shoal.search import saved
from shoal.search.declaration import ProblemDeclaration
from shoal.search.plan import relative_gap
from shoal.search.problem import Node


class SearchResult(Generic[Node]):
    """What `solve` has found and proved.

    Whatever stopped the search, the optimum lies between `objective` and `bound`.

    Attributes
    ----------
    status
        "optimal" or "infeasible" once that is proved, and otherwise "limit".
    best
        The best solution that was found, or None.
    objective
        Its value, or None.
    bound
        A value that no solution beats.
    gap
        The distance between `objective` and `bound`, as a share of the objective.
    nodes
        The number of nodes visited, including those of the searches that this one resumed.

    Examples
    --------
    What is the most that coins of 5 and 7 can pay, up to 23?

    >>> class Pay(shoal.SearchProblem[int]):
    ...     sense = "max"
    ...     def root(self):
    ...         return 0
    ...     def branch(self, total):
    ...         yield from (total + coin for coin in (7, 5) if total + coin <= 23)
    ...     def bound(self, total):
    ...         return 23
    ...     def objective(self, total):
    ...         return total
    >>> result = shoal.solve(Pay(), compile=False)
    >>> result.status, result.best, result.bound, result.gap
    ('optimal', 22, 22.0, 0.0)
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
        """Write the open nodes and the best solution to one file, from which `solve` can resume.

        Parameters
        ----------
        path
            The file, which is written atomically.

        Examples
        --------
        >>> class Pay(shoal.SearchProblem[int]):
        ...     sense = "max"
        ...     def root(self):
        ...         return 0
        ...     def branch(self, total):
        ...         yield from (total + coin for coin in (7, 5) if total + coin <= 23)
        ...     def bound(self, total):
        ...         return 23
        ...     def objective(self, total):
        ...         return total
        >>> shoal.solve(Pay(), node_limit=2, compile=False).save("stopped.search")
        >>> shoal.solve(Pay(), resume="stopped.search", compile=False).best
        22
        """
        saved.save(self._stopped, os.fsdecode(path))

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in ("status", "objective", "bound", "nodes"))
        return f"SearchResult({', '.join(shown)})"


def stopped_of(result: SearchResult[Node]) -> saved.Stopped:
    return result._stopped
