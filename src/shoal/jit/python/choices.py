"""Calls of a variable that may hold any of several functions, as after `pick = min if low else max`."""

from functools import partial
from typing import Any

from numba import types

from shoal.jit.python.heap import primitive
from shoal.jit.python.library.definitions import listed, writer
from shoal.jit.python.routing import Fixed, Gathered, as_given, by_key, routed
from shoal.jit.python.rules import Operation, calling, rule
from shoal.jit.python.value_types import Choice, tuple_type

_written = writer(globals())
_position = primitive(lambda _: Operation(types.int64, lambda code, it: code.items(it)[0].native))


@rule("call")
def _call(choice: Any, /, *operands: Any, **keywords: Any) -> Operation | None:
    if not isinstance(choice, Choice):
        return None
    arguments, last = f"{listed('item{}', len(operands))}**named", len(choice.purpose) - 1
    calls = "".join(f"functions[{at}]({arguments}) if _position(choice) == {at} else " for at in range(last))
    parameters = f"functions, choice, {listed('item{}', len(operands))}/, **named"
    call = _written(parameters, f"{calls}functions[{last}]({arguments})")
    positional, named = as_given(given := by_key((choice, *operands), keywords))
    functions = Gathered(tuple_type, [*map(Fixed, choice.purpose)])
    return routed(partial(calling, call), given, [functions, *positional], named)
