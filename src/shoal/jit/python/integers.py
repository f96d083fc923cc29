"""Machine code for integer arithmetic that gives Python's answer, or reports an overflow.

The operands have one width. Unsigned results wrap, as NumPy's do.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import REAL
from shoal.jit.python.rules import Code
from shoal.jit.scalars import EXACT_IN_FLOAT, OVERFLOW

_WIDE = ir.IntType(128)


def _overflow_if(code: Code, condition: Any, result: Any) -> Any:
    width = result.type.width
    code.overflow_if(condition, OVERFLOW if width == 64 else f"the result does not fit np.int{width}")
    return result


def _checked(name: str) -> Callable[..., Any]:
    def operate(code: Code, signed: bool, left: Any, right: Any) -> Any:
        builder = code.builder
        if not signed or code.is_unchecked:
            return getattr(builder, name)(left, right)
        pair = getattr(builder, f"s{name}_with_overflow")(left, right)
        return _overflow_if(code, builder.extract_value(pair, 1), builder.extract_value(pair, 0))

    return operate


add, subtract, multiply = map(_checked, ("add", "sub", "mul"))


def negative(code: Code, signed: bool, number: Any) -> Any:
    return subtract(code, signed, number.type(0), number)


def absolute(code: Code, signed: bool, number: Any) -> Any:
    if not signed:
        return number
    return code.builder.select(is_negative(code, number), negative(code, signed, number), number)


def is_negative(code: Code, number: Any) -> Any:
    return code.builder.icmp_signed("<", number, number.type(0))


def is_zero(code: Code, number: Any) -> Any:
    return code.builder.icmp_signed("==", number, number.type(0))


def magnitude(code: Code, number: Any) -> Any:
    """To be read as unsigned."""
    return code.builder.select(is_negative(code, number), code.builder.neg(number), number)


def _floored(code: Code, left: Any, right: Any) -> tuple[Any, Any]:
    """The quotient and remainder. The processor traps on the least integer over -1, so that is left out."""
    builder, of = code.builder, left.type
    divisor = builder.select(builder.icmp_signed("==", right, of(-1)), of(1), right)
    quotient, rest = builder.sdiv(left, divisor), builder.srem(left, divisor)
    is_over = builder.and_(builder.not_(is_zero(code, rest)), is_negative(code, builder.xor(rest, right)))
    return (
        builder.sub(quotient, builder.zext(is_over, of)),
        builder.select(is_over, builder.add(rest, right), rest),
    )


def floor_divide(code: Code, signed: bool, left: Any, right: Any) -> Any:
    """The divisor is not 0."""
    builder = code.builder
    if not signed:
        return builder.udiv(left, right)
    is_minus_one = builder.icmp_signed("==", right, right.type(-1))
    negated = negative(code, signed, builder.select(is_minus_one, left, left.type(0)))
    return builder.select(is_minus_one, negated, _floored(code, left, right)[0])


def remainder(code: Code, signed: bool, left: Any, right: Any) -> Any:
    """The divisor is not 0."""
    return _floored(code, left, right)[1] if signed else code.builder.urem(left, right)


def shift_left(code: Code, signed: bool, bits: Any, places: Any) -> Any:
    builder = code.builder
    is_near = builder.icmp_unsigned("<", places, bits.type(bits.type.width))
    shifted = builder.select(is_near, builder.shl(bits, places), bits.type(0))
    if not signed:
        return shifted
    return _overflow_if(
        code, builder.icmp_signed("!=", shift_right(code, True, shifted, places), bits), shifted
    )


def shift_right(code: Code, signed: bool, bits: Any, places: Any) -> Any:
    builder, last = code.builder, bits.type(bits.type.width - 1)
    is_near = builder.icmp_unsigned("<=", places, last)
    if signed:
        return builder.ashr(bits, builder.select(is_near, places, last))
    return builder.select(is_near, builder.lshr(bits, places), bits.type(0))


def power(code: Code, signed: bool, base: Any, exponent: Any) -> Any:
    """The exponent is not negative."""
    return by_squaring(code, base, exponent, base.type(1), lambda a, b: multiply(code, signed, a, b))


def by_squaring(code: Code, base: Any, exponent: Any, one: Any, times: Callable[[Any, Any], Any]) -> Any:
    builder, of = code.builder, exponent.type
    result, square, rest = code.variable(one), code.variable(base), code.variable(exponent)
    again, squaring, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(again)
    builder.position_at_end(again)
    with builder.if_then(builder.trunc(builder.load(rest), ir.IntType(1))):
        builder.store(times(builder.load(result), builder.load(square)), result)
    builder.store(builder.lshr(builder.load(rest), of(1)), rest)
    builder.cbranch(is_zero(code, builder.load(rest)), done, squaring)
    builder.position_at_end(squaring)
    builder.store(times(builder.load(square), builder.load(square)), square)
    builder.branch(again)
    builder.position_at_end(done)
    return builder.load(result)


def _divide_wide(code: Code, dividend: Any, divisor: Any) -> tuple[Any, Any]:
    """The quotient, below 2**63, and remainder of an unsigned 128-bit integer and a 64-bit one.

    LLVM would call a library that may not be there. Floats estimate the quotient, and then its error.
    """
    builder = code.builder
    wide_divisor, real_divisor = builder.zext(divisor, _WIDE), builder.uitofp(divisor, REAL)

    def estimate(number: Any, cut: int, high_to_float: Any) -> Any:
        high = high_to_float(builder.trunc(builder.ashr(number, _WIDE(cut)), WORD), REAL)
        low = builder.uitofp(builder.trunc(number, ir.IntType(cut)), REAL)
        return builder.fdiv(builder.fadd(builder.fmul(high, REAL(2.0**cut)), low), real_divisor)

    first = builder.zext(builder.fptoui(estimate(dividend, 64, builder.uitofp), WORD), _WIDE)
    error = estimate(builder.sub(dividend, builder.mul(first, wide_divisor)), 32, builder.sitofp)
    quotient = builder.add(first, builder.sext(builder.fptosi(code.intrinsic("floor", error), WORD), _WIDE))
    rest = builder.sub(dividend, builder.mul(quotient, wide_divisor))
    is_low, is_high = builder.icmp_signed(">=", rest, wide_divisor), is_negative(code, rest)
    step = builder.sub(builder.zext(is_low, _WIDE), builder.zext(is_high, _WIDE))
    rest = builder.sub(rest, builder.mul(step, wide_divisor))
    return builder.trunc(builder.add(quotient, step), WORD), builder.trunc(rest, WORD)


def residue(code: Code, number: Any, modulus: Any) -> Any:
    """From 0 to below the modulus, which is unsigned."""
    builder = code.builder
    rest = builder.urem(magnitude(code, number), modulus)
    is_behind = builder.and_(is_negative(code, number), builder.not_(is_zero(code, rest)))
    return builder.select(is_behind, builder.sub(modulus, rest), rest)


def multiply_modulo(code: Code, left: Any, right: Any, modulus: Any) -> Any:
    """Both factors are below the modulus, which is at most 2**63."""
    product = code.builder.mul(code.builder.zext(left, _WIDE), code.builder.zext(right, _WIDE))
    return _divide_wide(code, product, modulus)[1]


def power_modulo(code: Code, base: Any, exponent: Any, modulus: Any) -> Any:
    one = code.builder.urem(WORD(1), modulus)
    return by_squaring(code, base, exponent, one, lambda a, b: multiply_modulo(code, a, b, modulus))


def is_exact_as_float(code: Code, number: Any) -> Any:
    shifted = code.builder.add(number, WORD(EXACT_IN_FLOAT))
    return code.builder.icmp_unsigned("<=", shifted, WORD(2 * EXACT_IN_FLOAT))


def true_divide(code: Code, left: Any, right: Any) -> Any:
    """The float nearest to the quotient. Dividing the nearest floats would round up to three times."""
    builder = code.builder
    result = code.variable(builder.fdiv(builder.sitofp(left, REAL), builder.sitofp(right, REAL)))
    is_exact = builder.and_(is_exact_as_float(code, left), is_exact_as_float(code, right))
    with builder.if_then(builder.not_(builder.or_(is_exact, is_zero(code, left))), likely=False):
        sizes = [magnitude(code, number) for number in (left, right)]
        zeros = [builder.ctlz(size, cgutils.true_bit) for size in sizes]
        top, bottom = (builder.shl(size, places) for size, places in zip(sizes, zeros, strict=True))
        # The quotient has 55 or 56 bits, and its last one records whether anything was left over.
        quotient, rest = _divide_wide(code, builder.shl(builder.zext(top, _WIDE), _WIDE(55)), bottom)
        quotient = builder.or_(quotient, builder.zext(builder.not_(is_zero(code, rest)), WORD))
        exponent = builder.add(builder.sub(zeros[1], zeros[0]), WORD(1023 - 55))
        size = builder.fmul(
            builder.uitofp(quotient, REAL), builder.bitcast(builder.shl(exponent, WORD(52)), REAL)
        )
        builder.store(code.intrinsic("copysign", size, builder.load(result)), result)
    return builder.load(result)
