"""The unchecked steps and the small types of which the loops, readers and writers are made."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from numba import types
from numba.core.datamodel import models
from numba.extending import register_model

from shoal.jit.packed.addresses import byte_at, set_word_at, uint32_at, word_at
from shoal.jit.python.calls import gathering
from shoal.jit.python.kernel_rules import calling_kernel, resolve_in_kernel
from shoal.jit.python.rules import Code, Value, calling, rule
from shoal.jit.python.value_types import Compound

Function = TypeVar("Function", bound=Callable[..., Any])

for _function in (byte_at, uint32_at, word_at):
    rule(_function)(partial(resolve_in_kernel, _function))


def trusted(function: Function) -> Function:
    """It is kernel code, whose integers wrap, even where checked code calls it."""
    rule(function)(partial(calling_kernel, function))
    return function


def checked(function: Function) -> Function:
    """It means what users' code does, even where kernel code calls it."""
    rule(function)(partial(calling, function))
    return function


def call_trusted(code: Code, function: Any, *values: Value) -> Value:
    operation = calling_kernel(function, *(value.type for value in values))
    return Value(operation.result, operation.emit(code, *values))


@trusted
def get(state: int, field: int) -> int:
    return word_at(state + 8 * field)


@trusted
def put(state: int, field: int, number: int) -> None:
    set_word_at(state + 8 * field, number)


class Sealed(Compound):
    """Its value is its parts' values. It has no rules but its own, so any other use does not compile."""

    def __init__(self, purpose: Any, *parts: Any) -> None:
        self.purpose = purpose
        super().__init__(type(self).__name__.lower(), purpose, [*map(types.unliteral, parts)])

    def with_parts(self, parts: Sequence[Any]) -> Any:
        return type(self)(self.purpose, *parts)

    def __init_subclass__(cls) -> None:
        register_model(cls)(
            lambda manager, it: models.StructModel(
                manager, it, [(f"part{at}", part) for at, part in enumerate(it.parts)]
            )
        )

    @classmethod
    def maker(cls, purpose: Any) -> Callable[..., Any]:
        """A function with which compiled code makes one of its parts."""

        def make(*parts: Any) -> Any:
            raise NotImplementedError("it exists only in compiled code")

        rule(make)(lambda *parts: gathering(cls(purpose, *parts)))
        return make
