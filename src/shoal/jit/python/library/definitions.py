"""Ways to make rules of functions that are written in Python."""

from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from shoal.jit.python.rules import calling, constant, rule
from shoal.jit.python.source import own_function
from shoal.jit.python.value_types import BoundMethod

_Operands = ParamSpec("_Operands")
_Result = TypeVar("_Result")


def stand_in(own: Any, module: Any, names: str) -> None:
    """The functions of our module take the place of those of the same names in Python's."""
    for name in names.split():
        rule(getattr(module, name))(partial(calling, getattr(own, name)))


def when_compiling(function: Callable[_Operands, _Result]) -> Callable[_Operands, _Result]:
    """For a function of functions. It runs in the compiler, once, and its result becomes a constant."""
    result_for: Any = cache(function)
    rule(function)(lambda *operands: constant(result_for(*map(_function_of, operands))))
    return function


def _function_of(known: Any) -> Any:
    is_method = isinstance(known, BoundMethod)
    return getattr(known.parts[0].value, known.purpose[1:]) if is_method else known.value


def writer(scope: dict[str, Any]) -> Callable[[str, str], FunctionType]:
    """Makes functions of the source of their parameters and of their result. They see a module's globals."""
    return cache(
        lambda parameters, result: own_function(f"def it({parameters}): return {result}", "it", scope)
    )


def listed(template: str, items: Any) -> str:
    """The source of the items of a tuple, or of parameters. A number stands for the numbers below it."""
    return "".join(f"{template.format(item)}, " for item in (range(items) if type(items) is int else items))
