"""Machine code for the float operations that are more than one instruction."""

import math
from typing import Any

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import REAL
from shoal.jit.python.rules import Code


def from_library(code: Code, name: str, *arguments: Any) -> Any:
    """Call the C library, as Python does. LLVM must not put anything in its place that rounds otherwise."""
    function = code.declared(name if arguments[0].type == REAL else f"{name}f", arguments)
    for attribute in ("nobuiltin", "nounwind", "readnone"):
        function.attributes.add(attribute)
    return code.builder.call(function, arguments)


def is_zero(code: Code, number: Any) -> Any:
    return code.builder.fcmp_ordered("==", number, number.type(0))


def is_nan(code: Code, number: Any) -> Any:
    return code.builder.fcmp_unordered("uno", number, number)


def is_finite(code: Code, number: Any) -> Any:
    return code.builder.fcmp_ordered("<", code.intrinsic("fabs", number), number.type(math.inf))


def is_infinite(code: Code, number: Any) -> Any:
    return code.builder.fcmp_ordered("==", code.intrinsic("fabs", number), number.type(math.inf))


def _floored(code: Code, left: Any, right: Any) -> tuple[Any, Any]:
    builder, of = code.builder, left.type
    rest, ratio = builder.frem(left, right), builder.fdiv(left, right)
    signs = [builder.fcmp_ordered("<", number, of(0)) for number in (rest, right)]
    is_over = builder.and_(builder.not_(is_zero(code, rest)), builder.xor(*signs))
    near = builder.fsub(builder.fdiv(builder.fsub(left, rest), right), builder.uitofp(is_over, of))
    below = code.intrinsic("floor", near)
    quotient = builder.fadd(
        below, builder.uitofp(builder.fcmp_ordered(">", builder.fsub(near, below), of(0.5)), of)
    )
    quotient = builder.select(is_zero(code, near), code.intrinsic("copysign", of(0), ratio), quotient)
    rest = builder.select(is_zero(code, rest), code.intrinsic("copysign", of(0), right), rest)
    return (
        builder.select(is_zero(code, right), ratio, quotient),
        builder.select(is_over, builder.fadd(rest, right), rest),
    )


def floor_divide(code: Code, left: Any, right: Any) -> Any:
    return _floored(code, left, right)[0]


def remainder(code: Code, left: Any, right: Any) -> Any:
    return _floored(code, left, right)[1]


def power(code: Code, base: Any, exponent: Any) -> Any:
    builder, of = code.builder, base.type
    square = builder.fmul(base, base)
    result = code.variable(square)
    # A square needs no call unless it lies almost half-way between two floats, where `pow` may err.
    error = code.intrinsic("fma", base, base, builder.fneg(square))
    is_clear = builder.fcmp_ordered("==", builder.fadd(square, builder.fmul(error, of(1.1))), square)
    is_normal = builder.fcmp_ordered(">", square, of(2.0**-64))
    is_square = builder.and_(builder.fcmp_ordered("==", exponent, of(2)), builder.and_(is_clear, is_normal))
    with builder.if_then(builder.not_(is_square)):
        builder.store(from_library(code, "pow", base, exponent), result)
    return builder.load(result)


def to_integer(code: Code, whole: Any) -> Any:
    """The float64 has no fraction."""
    builder = code.builder
    is_inside = builder.and_(
        builder.fcmp_ordered(">=", whole, REAL(-(2.0**63))), builder.fcmp_ordered("<", whole, REAL(2.0**63))
    )
    with builder.if_then(builder.not_(is_inside), likely=False):
        code.raise_if(is_nan(code, whole), ValueError, "cannot convert float NaN to integer")
        code.raise_if(is_infinite(code, whole), OverflowError, "cannot convert float infinity to integer")
        code.overflow_if(builder.not_(is_inside))
    return builder.fptosi(whole, WORD)
