"""NumPy's arithmetic on single numbers, and its conversions between their types.

NumPy itself is asked which type each combination of operands gives. Signed results that overflow are errors.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.errors import TypingError
from numba.core.imputils import force_error_model

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import FLAG, REAL, Number, machine_type
from shoal.jit.python import floats, integers
from shoal.jit.python.cases import Case
from shoal.jit.python.rules import Code
from shoal.jit.scalars import NUMPY_CLASSES, LargeInt, class_name, is_bool, is_float, is_numpy, is_unsigned

SYMBOLS: dict[Any, str] = {
    np.equal: "==",
    np.not_equal: "!=",
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
}


def _instruction(name: str) -> Callable[..., Any]:
    return lambda code, *operands: getattr(code.builder, name)(*operands)


def _bitwise(name: str) -> Callable[..., Any]:
    return lambda code, signed, *operands: getattr(code.builder, name)(*operands)


INTEGER_LOOPS: dict[Any, Callable[..., Any]] = {
    np.add: integers.add,
    np.subtract: integers.subtract,
    np.multiply: integers.multiply,
    np.floor_divide: integers.floor_divide,
    np.remainder: integers.remainder,
    np.power: integers.power,
    np.left_shift: integers.shift_left,
    np.right_shift: integers.shift_right,
    np.negative: integers.negative,
    np.absolute: integers.absolute,
    np.square: lambda code, signed, number: integers.multiply(code, signed, number, number),
    np.bitwise_and: _bitwise("and_"),
    np.bitwise_or: _bitwise("or_"),
    np.bitwise_xor: _bitwise("xor"),
    np.invert: _bitwise("not_"),
    **dict.fromkeys((np.positive, np.floor, np.ceil, np.trunc), lambda code, signed, number: number),
}
FLOAT_LOOPS: dict[Any, Callable[..., Any]] = {
    np.add: _instruction("fadd"),
    np.subtract: _instruction("fsub"),
    np.multiply: _instruction("fmul"),
    np.true_divide: _instruction("fdiv"),
    np.negative: _instruction("fneg"),
    np.floor_divide: floats.floor_divide,
    np.remainder: floats.remainder,
    np.power: floats.power,
    np.absolute: lambda code, number: code.intrinsic("fabs", number),
    np.positive: lambda code, number: number,
}
_FROM_NUMBA = (
    "minimum maximum fmin fmax sign sqrt cbrt exp exp2 expm1 log log2 log10 log1p logaddexp sin cos tan "
    "arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh hypot degrees radians deg2rad "
    "rad2deg rint fabs copysign signbit isnan isinf isfinite logical_and logical_or logical_xor logical_not"
)
UFUNCS = {*INTEGER_LOOPS, *FLOAT_LOOPS, *SYMBOLS, *(getattr(np, name) for name in _FROM_NUMBA.split())}


def ufunc_case(ufunc: Any, *classes: type) -> Case | None:
    if ufunc in SYMBOLS and not any(map(is_float, classes)):
        return Case(np.bool_, compare_integers, (SYMBOLS[ufunc],))
    # NumPy lets Python's own numbers take the other operand's type.
    given = [int if cls is LargeInt else cls if cls in (int, float) else np.dtype(cls) for cls in classes]
    try:
        *inputs, output = (np.dtype(it.name).type for it in ufunc.resolve_dtypes((*given, None)))
    except TypeError:
        return None
    if output not in NUMPY_CLASSES or (LargeInt in classes and inputs[0] is np.int64):
        raise TypingError(f"np.{ufunc.__name__} of {' and '.join(map(class_name, classes))} does not compile")
    if ufunc in SYMBOLS and inputs[0] is np.float64:
        return Case(output, compare_floats, (SYMBOLS[ufunc],))
    return Case(output, apply_ufunc, (ufunc, tuple(inputs), output))


def apply_ufunc(code: Code, ufunc: Any, inputs: tuple[type, ...], output: type, *numbers: Number) -> Any:
    operands = [_promoted(code, cls, number) for cls, number in zip(inputs, numbers, strict=True)]
    if is_float(output) and ufunc in FLOAT_LOOPS:
        return FLOAT_LOOPS[ufunc](code, *operands)
    if issubclass(output, np.integer) and ufunc in INTEGER_LOOPS:
        if ufunc in (np.floor_divide, np.remainder):
            code.give_up_if(
                integers.is_zero(code, operands[1]), ZeroDivisionError, "integer division by zero"
            )
        elif ufunc is np.power and not is_unsigned(output):
            advice = "NumPy takes no integer to a negative power"
            code.raise_if(integers.is_negative(code, operands[1]), ValueError, advice)
        return INTEGER_LOOPS[ufunc](code, not is_unsigned(output), *operands)
    letters = "".join(np.dtype(cls).char for cls in inputs)
    loop = code.context.get_ufunc_info(ufunc).get(f"{letters}->{np.dtype(output).char}")
    if loop is None:
        raise TypingError(f"np.{ufunc.__name__} of {class_name(inputs[0])} does not compile")
    signature = machine_type(output)(*map(machine_type, inputs))
    with force_error_model(code.context, "numpy"):
        result = loop(code.context, code.builder, signature, operands)
    return code.context.data_model_manager[signature.return_type].from_return(code.builder, result)


def compare_integers(code: Code, symbol: str, left: Number, right: Number) -> Any:
    builder = code.builder
    above = left.is_above_int64, right.is_above_int64
    by_bits, by_size = (
        builder.icmp_signed(symbol, left.bits, right.bits),
        builder.icmp_unsigned(symbol, *above),
    )
    return builder.select(builder.xor(*above), by_size, by_bits)


def compare_floats(code: Code, symbol: str, left: Number, right: Number) -> Any:
    compare = code.builder.fcmp_unordered if symbol == "!=" else code.builder.fcmp_ordered
    return compare(symbol, left.real, right.real)


def _promoted(code: Code, wanted: type, number: Number) -> Any:
    if is_float(wanted):
        return code.builder.fptrunc(number.real, ir.FloatType() if wanted is np.float32 else REAL)
    return _truth(code, number) if is_bool(wanted) else _narrowed(code, wanted, False, number)


def _truth(code: Code, number: Number) -> Any:
    if any(map(is_float, number.classes)):
        return code.builder.fcmp_unordered("!=", number.real, REAL(0))
    return code.builder.icmp_signed("!=", number.bits, WORD(0))


def truth_case(result: type, _: type) -> Case:
    return Case(result, _truth)


def _narrowed(code: Code, wanted: type, wraps: bool, number: Number) -> Any:
    builder = code.builder
    narrow = builder.trunc(number.bits, ir.IntType(machine_type(wanted).bitwidth))
    if not wraps and not all(
        is_bool(cls) or np.can_cast(str(machine_type(cls)), wanted) for cls in number.classes
    ):
        back = (builder.zext if is_unsigned(wanted) else builder.sext)(narrow, WORD)
        is_above = integers.is_negative(code, back) if is_unsigned(wanted) else FLAG(0)
        differs = builder.or_(
            builder.icmp_signed("!=", back, number.bits), builder.xor(is_above, number.is_above_int64)
        )
        code.raise_if(differs, OverflowError, f"an integer is out of bounds for {class_name(wanted)}")
    return narrow


def _cut(code: Code, wanted: type, number: Number) -> Any:
    builder, limits = code.builder, np.iinfo(wanted)
    whole = code.intrinsic("trunc", number.real)
    is_inside = builder.and_(
        builder.fcmp_ordered(">=", whole, REAL(float(limits.min))),
        builder.fcmp_ordered("<", whole, REAL(float(limits.max + 1))),
    )
    code.give_up_if(
        builder.not_(is_inside), OverflowError, f"a float is out of bounds for {class_name(wanted)}"
    )
    return (builder.fptoui if is_unsigned(wanted) else builder.fptosi)(whole, ir.IntType(limits.bits))


def _rounded_once(code: Code, signed: bool, number: Number) -> Any:
    return (code.builder.sitofp if signed else code.builder.uitofp)(number.bits, ir.FloatType())


def cast_case(wanted: type, given: type, *, is_store: bool = False) -> Case:
    """As `wanted(number)`, or as storing the number in an array. Only NumPy's own integers may wrap."""
    if wanted is np.float32 and issubclass(given, np.integer) and not is_store:
        return Case(wanted, _rounded_once, (not is_unsigned(given),))
    if is_float(wanted) or is_bool(wanted):
        return Case(wanted, _promoted, (wanted,))
    if is_float(given):
        return Case(wanted, _cut, (wanted,))
    return Case(wanted, _narrowed, (wanted, is_numpy(given) and (is_unsigned(wanted) or not is_store)))


def store_case(wanted: type) -> Callable[[type], Case]:
    return partial(cast_case, wanted, is_store=True)
