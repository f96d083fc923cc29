"""PEGASUS's generalised iterative matrix-vector product, as a GAS program:

    new[i] = assign(old[i], combine_all of combine2(weight, old[j]) over the edges j -> i)

A row is computed again only if its own value, or one that it reads, has changed.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.graph.engine.gas.functions import UserFunction, check_functions, of_two, program_class, starting
from shoal.graph.engine.run import execute, result_of
from shoal.graph.program.aggregators import Sum
from shoal.graph.program.base import GASProgram, Message, Value
from shoal.graph.program.control import Control
from shoal.graph.program.declaration import declaration_of
from shoal.graph.storage.store import Store


@dataclass
class MatrixVectorProduct(GASProgram[Value, Message]):
    start: UserFunction
    combine2: UserFunction
    assign: UserFunction
    tolerance: float
    differs: Any = None
    #: What `combine_all` makes of no values, if that is known.
    empty: Any = None

    aggregators = {"moved": Sum(int)}
    _shoal_functions = {"initial": "initial", "gather": "combine2() or combine_all()", "apply": "assign()"}

    def initial(self, vertex: Any) -> Any:
        return self.start(vertex)

    def gather(self, vertex: Any, edge: Any, neighbor: Any) -> Any:
        return self.combine2(edge.weight, neighbor.value)

    def apply(self, vertex: Any, total: Any) -> Any:
        if total is not None:
            return self.assigned(vertex, total)
        if self.empty is None:
            return vertex.value
        return self.assigned(vertex, self.empty)

    def assigned(self, vertex: Any, total: Any) -> Any:
        value = self.assign(vertex.value, total)
        if self.differs(value, vertex.previous, 0.0):
            vertex.activate()
            vertex.aggregate("moved", int(self.differs(value, vertex.previous, self.tolerance)))
        return value

    def scatter(self, vertex: Any, edge: Any, neighbor: Any) -> bool:
        return self.differs(vertex.value, vertex.previous, 0.0)

    def master(self, control: Control) -> None:
        if control.superstep and not control.aggregated("moved"):
            control.halt()


def gimv(
    store: Store,
    functions: tuple[UserFunction, Any, UserFunction],
    initial: Any,
    value_type: Any,
    iterations: int | None,
    tolerance: float,
    max_iterations: int,
    compile: bool | None,
) -> Result:
    combine2, combine_all, assign = functions
    check_functions(combine2=combine2, combine_all=combine_all, assign=assign)
    if not isinstance(tolerance, Real) or not float(tolerance) >= 0:
        raise InputError(f"tolerance must be 0 or more, not {tolerance!r}")
    name, limit = ("max_iterations", max_iterations) if iterations is None else ("iterations", iterations)
    store, start = starting(store, initial)
    program = program_class("gimv", MatrixVectorProduct, value_type, value_type, combine_all)(
        start, of_two(combine2), of_two(assign), float(tolerance) if iterations is None else 0.0
    )
    declared = declaration_of(program)
    kind = declared.value
    if kind.array_count and kind.record:
        raise InputError("gimv takes an Array as the whole value, not as a field")
    is_number = not kind.record and kind.leaves[0].cls in (float, int)
    if tolerance and not (is_number or kind.array_count):
        raise InputError(f"tolerance is for numbers and arrays, not for {kind}")
    program.differs = _arrays_differ if kind.array_count else _numbers_differ if is_number else _others_differ
    if declared.merge and kind.is_scalar:
        program.empty = kind.identity(declared.merge)
    output = execute(store, program, whole_number(limit, name), compile=compile)
    output = output._replace(converged=output.converged or iterations is not None, aggregates={})
    return result_of(output, "gimv", f"max_iterations={max_iterations}")


def _numbers_differ(new: float, old: float, tolerance: float) -> bool:
    """Two NaNs are the same, and a NaN is far from any number."""
    is_near = tolerance > 0 and abs(new * 1.0 - old) <= tolerance
    return new != old and (new == new or old == old) and not is_near


def _arrays_differ(new: np.ndarray, old: np.ndarray, tolerance: float) -> bool:
    for position in range(min(new.size, old.size)):
        if _numbers_differ(new.flat[position], old.flat[position], tolerance):
            return True
    return False


def _others_differ(new: Any, old: Any, tolerance: float) -> bool:
    return new != old
