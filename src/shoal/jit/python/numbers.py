"""The operators and built-in functions of single numbers."""

import enum
import operator
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import FLAG, REAL, Number, classes_of, scalar_type
from shoal.jit.python import floats, integers
from shoal.jit.python.cases import Case, by_class
from shoal.jit.python.rules import Code, Operation, Value, calling, constant, give_up, rule
from shoal.jit.python.ufuncs import (
    FLOAT_LOOPS,
    INTEGER_LOOPS,
    SYMBOLS,
    UFUNCS,
    apply_ufunc,
    cast_case,
    compare_floats,
    compare_integers,
    truth_case,
    ufunc_case,
)
from shoal.jit.python.value_types import Known
from shoal.jit.scalars import NUMPY_CLASSES, LargeInt, is_bool, is_float, is_numpy

#: The ufunc that does each operator's work.
OPERATORS: dict[Any, Any] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.true_divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    pow: np.power,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    operator.abs: np.absolute,
    abs: np.absolute,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
}
_INT_OR_FLOAT = scalar_type([int, float])


def _operator(ufunc: Any, *operands: Any) -> Operation | None:
    if len(operands) != ufunc.nin:
        return None
    if ufunc in SYMBOLS and all(isinstance(operand, types.IntegerLiteral) for operand in operands):
        return constant(bool(ufunc(*(operand.literal_value for operand in operands))))
    is_natural = isinstance(operands[-1], types.IntegerLiteral) and operands[-1].literal_value >= 0
    is_total = ufunc is np.add and int in classes_of(operands[0]) and len(classes_of(operands[0])) > 1

    def choose(*classes: type) -> Case | None:
        if not any(map(is_numpy, classes)):
            return _python_case(ufunc, is_natural, *classes)
        case = ufunc_case(ufunc, *classes)
        is_small = case and case.result in (np.uint8, np.uint16)
        return case._replace(emit=_add_to_small_total) if case and is_small and is_total else case

    return by_class(choose, *operands)


def _add_to_small_total(
    code: Code, ufunc: Any, inputs: Any, output: type, total: Number, item: Number
) -> Any:
    """`total = 0; total += bytes[i]` wraps in NumPy, which whoever started from an int cannot have wanted."""
    result = apply_ufunc(code, ufunc, inputs, output, total, item)
    has_wrapped = code.builder.icmp_unsigned("<", code.builder.zext(result, WORD), total.bits)
    advice = f"this sum has become an np.{output.__name__} and would wrap: add int(item) instead"
    code.give_up_if(has_wrapped, OverflowError, advice)
    return result


def _python_case(ufunc: Any, is_natural: bool, *classes: type) -> Case | None:
    """`is_natural` says that the last operand is surely not negative."""
    has_float = float in classes
    if ufunc in SYMBOLS:
        if has_float and set(classes) & {int, LargeInt}:
            return Case(bool, _compare_exactly, (SYMBOLS[ufunc],))
        return Case(bool, compare_floats if has_float else compare_integers, (SYMBOLS[ufunc],))
    if has_float:
        if ufunc in (np.true_divide, np.floor_divide, np.remainder):
            return Case(float, _divide_floats, (ufunc,))
        if ufunc is np.power:
            return Case(float, _float_power)
        return _like_numpy(float, ufunc, np.float64) if ufunc in FLOAT_LOOPS else None
    if LargeInt in classes:
        raise TypingError("integers of 2**63 and above compile only beside NumPy's unsigned types")
    if ufunc in (np.bitwise_and, np.bitwise_or, np.bitwise_xor) and set(classes) == {bool}:
        return _like_numpy(bool, ufunc, np.bool_)
    if ufunc in (np.true_divide, np.floor_divide, np.remainder):
        return Case(float if ufunc is np.true_divide else int, _divide_integers, (ufunc,))
    if ufunc in (np.left_shift, np.right_shift):
        return Case(int, _shift, (ufunc,))
    if ufunc is np.power and not is_natural:
        return Case(_INT_OR_FLOAT, _integer_power)
    return _like_numpy(int, ufunc, np.int64)


def _like_numpy(result: type, ufunc: Any, loop: type) -> Case:
    return Case(result, apply_ufunc, (ufunc, (loop,) * ufunc.nin, loop))


def _compare_exactly(code: Code, symbol: str, left: Number, right: Number) -> Any:
    """An int and a float. Where the int rounds to that very float, the integers decide."""
    builder = code.builder
    result = code.variable(compare_floats(code, symbol, left, right))
    is_large = builder.fcmp_ordered(">=", code.intrinsic("fabs", right.real), REAL(2.0**53))
    with builder.if_then(
        builder.and_(builder.fcmp_ordered("==", left.real, right.real), is_large), likely=False
    ):
        # They lie within 2**11 of each other, so their difference can be taken modulo 2**64.
        size = builder.shl(
            builder.fptoui(builder.fmul(code.intrinsic("fabs", right.real), REAL(0.5)), WORD), WORD(1)
        )
        whole = builder.select(builder.fcmp_ordered("<", right.real, REAL(0)), builder.neg(size), size)
        sides = [builder.select(number.is_float, whole, number.bits) for number in (left, right)]
        builder.store(builder.icmp_signed(symbol, builder.sub(*sides), WORD(0)), result)
    return builder.load(result)


def _divide_floats(code: Code, ufunc: Any, left: Number, right: Number) -> Any:
    code.raise_if(floats.is_zero(code, right.real), ZeroDivisionError, "division by zero")
    return FLOAT_LOOPS[ufunc](code, left.real, right.real)


def _divide_integers(code: Code, ufunc: Any, left: Number, right: Number) -> Any:
    code.raise_if(integers.is_zero(code, right.bits), ZeroDivisionError, "division by zero")
    if ufunc is np.true_divide:
        return integers.true_divide(code, left.bits, right.bits)
    return INTEGER_LOOPS[ufunc](code, True, left.bits, right.bits)


def _shift(code: Code, ufunc: Any, bits: Number, places: Number) -> Any:
    if code.is_unchecked:
        return (code.builder.shl if ufunc is np.left_shift else code.builder.ashr)(bits.bits, places.bits)
    code.raise_if(integers.is_negative(code, places.bits), ValueError, "negative shift count")
    return INTEGER_LOOPS[ufunc](code, True, bits.bits, places.bits)


def _float_power(code: Code, base: Number, exponent: Number) -> Any:
    builder = code.builder
    result = floats.power(code, base.real, exponent.real)
    are_finite = builder.and_(floats.is_finite(code, base.real), floats.is_finite(code, exponent.real))
    with builder.if_then(
        builder.and_(builder.not_(floats.is_finite(code, result)), are_finite), likely=False
    ):
        code.raise_if(floats.is_zero(code, base.real), ZeroDivisionError, "zero to a negative power")
        code.give_up_if(floats.is_nan(code, result), ValueError, "this power is a complex number")
        code.raise_if(FLAG(1), OverflowError, "this power is too large for a float")
    return result


def _integer_power(code: Code, base: Number, exponent: Number) -> Any:
    builder = code.builder
    result = code.variable(code.context.get_constant_null(_INT_OR_FLOAT))
    with builder.if_else(integers.is_negative(code, exponent.bits), likely=False) as (fraction, whole):
        with fraction:
            found = Value(types.float64, _float_power(code, base, exponent))
            builder.store(code.converted(found, _INT_OR_FLOAT).native, result)
        with whole:
            found = Value(types.int64, integers.power(code, True, base.bits, exponent.bits))
            builder.store(code.converted(found, _INT_OR_FLOAT).native, result)
    return builder.load(result)


for _function, _ufunc in OPERATORS.items():
    rule(_function)(partial(_operator, _ufunc))


def _ufunc_of_numbers(ufunc: Any, *operands: Any) -> Operation | None:
    return by_class(partial(ufunc_case, ufunc), *operands) if len(operands) == ufunc.nin else None


for _ufunc in UFUNCS:
    rule(_ufunc)(partial(_ufunc_of_numbers, _ufunc))


def _construct(cls: type, number: Any) -> Operation | None:
    return by_class(partial(cast_case, cls), number)


for _class in NUMPY_CLASSES:
    rule(_class)(partial(_construct, _class))


@rule(bool)
def _bool(number: Any) -> Operation | None:
    if isinstance(number, types.IntegerLiteral | types.BooleanLiteral):
        return constant(bool(number.literal_value))
    return by_class(partial(truth_case, bool), number)


@rule(float)
def _float(number: Any) -> Operation | None:
    if isinstance(number, types.StringLiteral):
        try:
            value = float(number.literal_value)
        except ValueError:
            return None
        return constant(value)
    return by_class(lambda _: Case(float, nearest_float), number)


def nearest_float(code: Code, number: Number) -> Any:
    return number.real


def _same_integer(code: Code, number: Number) -> Any:
    code.overflow_if(number.is_above_int64)
    return number.bits


def _rounded_to_integer(code: Code, direction: str, number: Number) -> Any:
    return floats.to_integer(code, code.intrinsic(direction, number.real))


def integer_case(direction: str, cls: type) -> Case:
    """`direction` is the name that LLVM has for the way of rounding."""
    return Case(int, _rounded_to_integer, (direction,)) if is_float(cls) else Case(int, _same_integer)


@rule(int)
def _int(number: Any) -> Operation | None:
    return by_class(partial(integer_case, "trunc"), number)


@rule(operator.index)
def _index(number: Any) -> Operation | None:
    return by_class(
        lambda cls: None if is_float(cls) or cls is np.bool_ else Case(int, _same_integer), number
    )


@rule(".item")
def _item(number: Any) -> Operation | None:
    def choose(cls: type) -> Case | None:
        if not is_numpy(cls):
            return None
        if is_bool(cls):
            return truth_case(bool, cls)
        return Case(float, nearest_float) if is_float(cls) else Case(int, _same_integer)

    return by_class(choose, number, error=AttributeError)


@rule(round)
def _round(number: Any, /, ndigits: Any = types.none) -> Operation | None:
    if ndigits == types.none:
        found = by_class(lambda cls: None if cls is np.bool_ else integer_case("rint", cls), number)
        return found and found._replace(emit=lambda code, value, ndigits=None: found.emit(code, value))

    def choose(cls: type) -> Case | None:
        function = {
            float: _round_float,
            int: _round_integer,
            bool: _round_integer,
            np.float64: round_like_numpy,
        }
        if cls not in function:
            raise TypingError("round() to a number of digits compiles for int, float and np.float64")
        return Case(int if cls is bool else cls, _call_on, (function[cls], cls))

    def emit(code: Code, value: Value, ndigits: Value) -> Any:
        return operation.emit(code, value, code.call(operator.index, ndigits))

    operation: Any = by_class(lambda cls, _: choose(cls), number, types.int64)
    return operation and operation._replace(emit=emit)


def _call_on(code: Code, function: Any, cls: type, number: Number, digits: Number) -> Any:
    value = Value(scalar_type([cls]), number.real) if is_float(cls) else Value(types.int64, number.bits)
    return code.call(function, value, Value(types.int64, digits.bits)).native


def _round_integer(number: int, ndigits: int) -> int:
    if ndigits >= 0:
        return number
    unit = int(10**-ndigits)
    count, rest = number // unit, number % unit
    return (count + (rest > unit - rest or (rest == unit - rest and count % 2 == 1))) * unit


def _round_float(number: float, ndigits: int) -> float:
    """Python rounds the float's exact value, so a tie in the scaled float is settled by what scaling lost."""
    if number - number != 0 or number == 0:
        return number
    if abs(ndigits) > 22 or (ndigits < 0 and abs(number) >= 2.0**52):
        give_up(ValueError, "round() compiles for up to 22 digits, and for tens of numbers below 2**52")
    unit = 10.0 ** abs(ndigits)
    scaled = number * unit if ndigits >= 0 else number / unit
    if abs(scaled) >= 2.0**53:
        return number
    lost = multiply_add(number, unit, -scaled) if ndigits >= 0 else multiply_add(-scaled, unit, number)
    whole = float(round(scaled))
    if abs(scaled - whole) == 0.5 and lost != 0:
        whole = scaled + 0.5 if lost > 0 else scaled - 0.5
    size = abs(whole / unit if ndigits >= 0 else whole * unit)
    return -size if number < 0 else size


def round_like_numpy(number: Any, decimals: int = 0) -> Any:
    if abs(decimals) > 22:
        give_up(ValueError, "rounding compiles for up to 22 digits")
    unit = 10.0 ** abs(decimals)
    return np.rint(number * unit) / unit if decimals >= 0 else np.rint(number / unit) * unit


def multiply_add(left: float, right: float, addend: float) -> float:
    """Rounded once."""
    raise NotImplementedError


@rule(multiply_add)
def _multiply_add(*_: Any) -> Operation:
    return Operation(
        types.float64, lambda code, *values: code.intrinsic("fma", *(it.native for it in values))
    )


def _quotient_and_rest(left: Any, right: Any) -> Any:
    return left // right, left % right


@rule(divmod)
def _divmod(left: Any, right: Any) -> Operation:
    return calling(_quotient_and_rest, left, right)


def _modular_power(code: Code, base: Number, exponent: Number, modulus: Number) -> Any:
    code.raise_if(integers.is_zero(code, modulus.bits), ValueError, "pow() 3rd argument cannot be 0")
    advice = "pow() with a modulus does not compile for a negative exponent"
    code.give_up_if(integers.is_negative(code, exponent.bits), ValueError, advice)
    size = integers.magnitude(code, modulus.bits)
    result = integers.power_modulo(code, integers.residue(code, base.bits, size), exponent.bits, size)
    return integers.remainder(code, True, result, modulus.bits)


@rule(pow)
def _pow(base: Any, exponent: Any, modulus: Any) -> Operation | None:
    def choose(*classes: type) -> Case | None:
        return Case(int, _modular_power) if set(classes) <= {int, bool} else None

    return by_class(choose, base, exponent, modulus)


@rule(isinstance)
def _isinstance(number: Any, wanted: Any) -> Operation | None:
    choices = list(wanted) if isinstance(wanted, types.BaseTuple) else [wanted]
    if not classes_of(number) or not all(isinstance(it, Known) for it in choices):
        return None
    if any(isinstance(it.value, enum.EnumType) for it in choices):  # a member may have become its value
        return None
    matching = [cls for cls in classes_of(number) if issubclass(cls, tuple(it.value for it in choices))]
    if len(matching) in (0, len(classes_of(number))):
        return constant(bool(matching))
    return Operation(types.boolean, lambda code, value, _: code.number(value).is_of(matching))
