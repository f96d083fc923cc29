"""The `math` module."""

import math
import operator
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import REAL, Number, classes_of
from shoal.jit.python import floats
from shoal.jit.python.cases import Case, by_class
from shoal.jit.python.numbers import integer_case
from shoal.jit.python.rules import Code, Operation, Value, by_numba, calling, converting, rule
from shoal.jit.scalars import is_numpy

_OF_ONE = (
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh "
    "atanh erf erfc fabs"
)
_OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh", "pow")
_OF_TWO = "atan2 fmod copysign pow nextafter"


def _checked(code: Code, name: str, *numbers: Number) -> Any:
    """Python makes an error of a NaN or an infinity that the arguments did not bring."""
    builder, arguments = code.builder, [number.real for number in numbers]
    if name == "nextafter":
        return floats.from_library(code, name, *arguments)
    if name in ("sqrt", "fabs", "copysign"):
        result = code.intrinsic(name, *arguments)
    else:
        result = floats.from_library(code, name, *arguments)
    with builder.if_then(builder.not_(floats.is_finite(code, result)), likely=False):
        brought_nan = builder.or_(*(floats.is_nan(code, arguments[at]) for at in (0, -1)))
        are_finite = builder.and_(*(floats.is_finite(code, arguments[at]) for at in (0, -1)))
        is_new_nan = builder.and_(floats.is_nan(code, result), builder.not_(brought_nan))
        if name in _OVERFLOWING:
            is_pole = floats.is_zero(code, arguments[0])  # zero to a negative power
            is_large = builder.and_(floats.is_infinite(code, result), builder.not_(is_pole))
            code.raise_if(builder.and_(is_large, are_finite), OverflowError, "math range error")
        code.raise_if(builder.or_(is_new_nan, are_finite), ValueError, "math domain error")
    return result


def _of_floats(count: int, case: Case, *operands: Any) -> Operation | None:
    return by_class(lambda *_: case, *operands) if len(operands) == count else None


def _tested(code: Code, test: Any, number: Number) -> Any:
    return test(code, number.real)


def _scaled(code: Code, factor: float, number: Number) -> Any:
    return code.builder.fmul(number.real, REAL(factor))


def _whole(direction: str, number: Any) -> Operation | None:
    # NumPy's integers have no __floor__, so they pass through a float.
    return by_class(lambda cls: integer_case(direction, float if is_numpy(cls) else cls), number)


for _count, _names in enumerate((_OF_ONE, _OF_TWO), 1):
    for _name in _names.split():
        rule(getattr(math, _name))(partial(_of_floats, _count, Case(float, _checked, (_name,))))
for _function, _case in {
    math.isnan: Case(bool, _tested, (floats.is_nan,)),
    math.isinf: Case(bool, _tested, (floats.is_infinite,)),
    math.isfinite: Case(bool, _tested, (floats.is_finite,)),
    math.degrees: Case(float, _scaled, (180 / math.pi,)),
    math.radians: Case(float, _scaled, (math.pi / 180,)),
}.items():
    rule(_function)(partial(_of_floats, 1, _case))
for _name in ("floor", "ceil", "trunc"):
    rule(getattr(math, _name))(partial(_whole, _name))


def _logarithm(number: float, base: float) -> float:
    return math.log(number) / math.log(base)


def _greatest_divisor(first: int, second: int) -> int:
    first, second = operator.index(first), operator.index(second)
    while second:
        first, second = second, first % second
    return abs(first)


def _times_power_of_two(code: Code, number: Number, exponent: Number) -> Any:
    limited = code.intrinsic("smax", code.intrinsic("smin", exponent.bits, WORD(9999)), WORD(-9999))
    result = floats.from_library(code, "ldexp", number.real, code.builder.trunc(limited, ir.IntType(32)))
    has_grown = code.builder.and_(floats.is_infinite(code, result), floats.is_finite(code, number.real))
    code.raise_if(has_grown, OverflowError, "math range error")
    return result


@rule(math.ldexp)
def _ldexp(number: Any, exponent: Any) -> Operation | None:
    return by_class(lambda _, cls: Case(float, _times_power_of_two) if cls is int else None, number, exponent)


def _of_two(function: Any, first: Any, second: Any) -> Operation | None:
    return calling(function, first, second) if classes_of(first) and classes_of(second) else None


rule(math.log)(partial(_of_two, _logarithm))
rule(math.gcd)(partial(_of_two, _greatest_divisor))


@rule(math.frexp)
def _split(number: Any) -> Operation:
    found = converting(by_numba(math.frexp, types.float64), types.float64)
    pair = types.Tuple((types.float64, types.int64))
    return Operation(
        pair, lambda code, it: code.converted(Value(found.result, found.emit(code, it)), pair).native
    )
