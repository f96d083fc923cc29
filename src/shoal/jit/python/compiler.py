"""Where a kernel calls a user's function."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from numba import types
from numba.core.errors import TypingError

from shoal.jit.lowering.views import Compiled
from shoal.jit.python import (  # noqa: F401 (they register rules)
    array_functions,
    calls,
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
)
from shoal.jit.python.failures import RefusalError, failures
from shoal.jit.python.inference import Unit, units, within
from shoal.jit.python.library import (  # noqa: F401
    collection_rules,
    format_rules,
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

    def result_for(self, arguments: tuple[Any, ...]) -> Any:
        with self._compiling():
            result = self._operation(arguments).result
        return types.none if result is undefined else shared(types.unliteral(result))

    def lower(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code = Code(context, builder)
        with self._compiling(), code.scope():
            operation = self._operation(signature.args)
            values = [*map(Value, signature.args, arguments)][self.is_static :]
            found = code.temporary(Value(operation.result, operation.emit(code, *values)))
            return code.retained(code.converted(found, signature.return_type))

    def _operation(self, arguments: tuple[Any, ...]) -> Operation:
        return calling(self.function, *arguments[self.is_static :])

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        """Numba would bury the failure in a message of its own."""
        try:
            with within(self._unit or units[0]):
                yield
        except RefusalError as error:
            failures.get([]).append(error.failure)
            raise TypingError(error.failure.reason) from error
