"""What a problem's class and its root say about it, checked before the search."""

from typing import Any, NamedTuple

from shoal.errors import ProgramError
from shoal.jit.kinds import Kind, declared_kind, type_arguments
from shoal.jit.packed.schemas import Form
from shoal.jit.vertex_id import VertexId
from shoal.runtime.blame import user_code
from shoal.search.problem import SearchProblem

#: In the order in which they see a node.
METHODS = ("bound", "objective", "branch")
_SIGNS = {"min": 1, "max": -1}


class ProblemDeclaration(NamedTuple):
    name: str
    kind: Kind
    sign: int


def declared(problem: object) -> tuple[ProblemDeclaration, Any]:
    """Also gives the root, whose arrays show how many dimensions all nodes' have."""
    if not isinstance(problem, SearchProblem):
        is_class = isinstance(problem, type) and issubclass(problem, SearchProblem)
        advice = ": call it, as in shoal.solve(Problem())" if is_class else ""
        raise ProgramError(f"expected an instance of a shoal.SearchProblem, not {problem!r}{advice}")
    cls, name = type(problem), type(problem).__name__
    for method in ("root", *METHODS):
        if getattr(cls, method) is getattr(SearchProblem, method):
            raise ProgramError(f"{name} has no method {method}()")
    if not isinstance(problem.sense, str) or problem.sense not in _SIGNS:
        raise ProgramError(f'{name}.sense must be "min" or "max", not {problem.sense!r}')
    kind = declared_kind(*type_arguments(cls, SearchProblem))
    if any(leaf.cls is VertexId or (leaf.schema and leaf.schema.holds(Form.ID)) for leaf in kind.leaves):
        raise ProgramError(f"a node of {name} cannot hold a VertexId, which means something only in a graph")
    with user_code(f"{name}.root()"):
        root = kind.conform(problem.root())
    return ProblemDeclaration(name, kind.fitted_to(root), _SIGNS[problem.sense]), root
