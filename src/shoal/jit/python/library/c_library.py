"""The C library's conversions between floats and decimals, which round correctly."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import REAL
from shoal.jit.python.heap import primitive
from shoal.jit.python.rules import Code, Operation, Value

_POINTER, _INT = cgutils.voidptr_t, ir.IntType(32)


def _field(code: Code, text: Value, name: str) -> Any:
    return code.call(getattr, text, code.constant(name)).native


def _bytes_of(code: Code, text: Value) -> Any:
    return code.builder.inttoptr(_field(code, text, "_data"), _POINTER)


@primitive
def print_float(room: Any, template: Any, decimals: Any, number: Any) -> Operation:
    """Writes into a new text, by a template that ends with a zero byte. Gives the number of bytes."""

    def emit(code: Code, room: Value, template: Value, decimals: Value, number: Value) -> Any:
        builder, signature = code.builder, ir.FunctionType(_INT, [_POINTER, WORD, _POINTER], var_arg=True)
        fixed = [_bytes_of(code, room), _field(code, room, "_size"), _bytes_of(code, template)]
        further = [builder.trunc(decimals.native, _INT), code.number(number).real]
        function = cgutils.get_or_insert_function(builder.module, signature, "snprintf")
        return builder.sext(builder.call(function, fixed + further), WORD)

    return Operation(types.int64, emit)


@primitive
def read_float(text: Any) -> Operation:
    """The text ends with a zero byte."""
    emit = lambda code, given: code.call_c("strtod", REAL, _bytes_of(code, given), _POINTER(None))  # noqa: E731
    return Operation(types.float64, emit)
