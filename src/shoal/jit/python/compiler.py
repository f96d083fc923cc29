"""Where a kernel calls a user's function."""

from types import FunctionType
from typing import Any

from numba import types

from shoal.jit.lowering.views import Compiled
from shoal.jit.python import (  # noqa: F401 (they register rules)
    array_functions,
    calls,
    choices,
    constants,
    copies,
    durations,
    enums,
    exceptions,
    folds,
    matching,
    maths,
    objects,
    records,
    sorting,
    starred,
)
from shoal.jit.python.inference import Unit, units, within
from shoal.jit.python.library import (  # noqa: F401
    byte_rules,
    collection_rules,
    csv_rows,
    format_rules,
    idiom_rules,
    iterator_rules,
    number_rules,
    text_rules,
)
from shoal.jit.python.rules import Code, Operation, Value, calling
from shoal.jit.python.value_types import shared, undefined


class CompiledFunction(Compiled):
    def __init__(self, function: FunctionType, unit: Unit | None = None, *, is_static: bool = False) -> None:
        super().__init__(function, is_static)
        self._unit = unit

    def called_by_kernel(self, *operands: Any) -> Operation:
        given = [*map(types.unliteral, operands)]
        with within(unit := self._unit or units[0]):
            inner = calling(self.function, *given[self.is_static :])
        result = types.none if inner.result is undefined else shared(types.unliteral(inner.result))

        def emit(code: Code, *values: Value) -> Any:
            arguments = [Value(own, value.native) for own, value in zip(given, values, strict=True)]
            with within(unit), code.scope():
                found = code.temporary(Value(inner.result, inner.emit(code, *arguments[self.is_static :])))
                return code.retained(code.converted(found, result))

        return Operation(result, emit)
