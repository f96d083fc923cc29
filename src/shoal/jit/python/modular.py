"""Makes `(a * x + b) % p` and `(h * 31 + x) & mask` exact, however large the part in brackets grows.

That part is computed with 64 bits, and a flag records whether it overflowed. If it did, a smaller number
that gives the same remainder, or the same masked bits, takes its place.
"""

import operator
from typing import Any, NamedTuple

import numpy as np
from numba import types

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import FLAG, classes_of
from shoal.jit.python import integers
from shoal.jit.python.elementwise import IN_PLACE
from shoal.jit.python.flow import ControlFlow, Operand, Step, Variable
from shoal.jit.python.rules import Code, Value
from shoal.jit.scalars import LargeInt, is_float

_BITWISE = (operator.and_, operator.or_, operator.xor, operator.invert)
#: For each operator, how many of its operands may have wrapped.
_WRAPPING = {
    **dict.fromkeys((operator.add, operator.sub, operator.mul, *_BITWISE), 2),
    **dict.fromkeys((operator.neg, operator.lshift, operator.rshift, operator.pow), 1),
}
_REDUCING = {operator.mod: 1, operator.and_: 2}


class Term(NamedTuple):
    """A number that may have wrapped, and how it was made."""

    bits: Any
    overflowed: Any = FLAG(0)
    function: Any = None
    operands: tuple["Term", ...] = ()

    @property
    def is_polynomial(self) -> bool:
        return self.function not in (*_BITWISE, operator.rshift) and all(
            it.is_polynomial for it in self.operands
        )

    def right_bits(self, code: Code) -> Any:
        """A mask of the bits that are right in spite of wrapping. A right shift brings wrong ones down."""
        builder, mask = code.builder, WORD(-1)
        for term in self.operands[: _WRAPPING.get(self.function, 0)]:
            mask = builder.and_(mask, term.right_bits(code))
        if self.function is operator.rshift:
            mask = integers.shift_right(code, False, mask, self.operands[1].bits)
        return builder.select(self.overflowed, mask, WORD(-1))


def wrapping_results(flow: ControlFlow, typemap: dict[Any, Any]) -> set[Variable]:
    """Those that are used only to take a remainder or to be masked, later in their block."""
    found: set[Variable] = set()
    for block in flow.blocks:
        wanted: set[Operand] = set()
        for step in reversed(block.steps):
            function, given = operator_of(step), [classes_of(typemap.get(it)) for it in step.operands]
            if step.result in wanted and _may_wrap(function, given, classes_of(typemap.get(step.result))):
                found.add(step.result)
                count = _WRAPPING[function]
            else:
                count = _REDUCING.get(function, 0) * all(given)
            wanted |= {it for it in step.operands[:count] if flow.uses[it] == 1}
    return found


def operator_of(step: Step) -> Any:
    """For numbers, `+=` is `+`."""
    return IN_PLACE.get(step.function, step.function)


def _may_wrap(function: Any, given: list[tuple[type, ...]], results: tuple[type, ...]) -> bool:
    are_integers = all(
        it and not any(is_float(cls) or cls in (LargeInt, np.uint64) for cls in it) for it in given
    )
    return function in _WRAPPING and are_integers and set(results) <= {int, np.int64, float}


def wrapped(code: Code, function: Any, values: list[Value], terms: list[Term | None]) -> tuple[Value, Term]:
    """Apply an operator whose result may wrap."""
    builder = code.builder
    operands = tuple(term or Term(code.number(it).bits) for it, term in zip(values, terms, strict=True))
    code.overflowed = flag = code.variable(builder.or_(operands[0].overflowed, operands[-1].overflowed))
    result = code.call(function, *values)
    code.overflowed = None
    number = code.number(result)
    code.overflow_if(builder.and_(builder.load(flag), number.is_float))
    return result, Term(number.bits, builder.load(flag), function, operands)


def reduced(code: Code, function: Any, values: list[Value], terms: list[Term | None]) -> Value:
    """Apply `%` or `&` to operands that may have wrapped."""
    builder, numbers = code.builder, [code.number(value) for value in values]
    flags = [term.overflowed if term else FLAG(0) for term in terms]
    if function is operator.and_:
        masks = [
            builder.not_(builder.or_(flag, integers.is_negative(code, number.bits)))
            for flag, number in zip(flags, numbers, strict=True)
        ]
        code.overflow_if(builder.and_(builder.or_(*flags), builder.not_(builder.or_(*masks))))
        for term, mask in zip(terms, numbers[::-1], strict=True):
            if term:
                _check_right(code, term, mask.bits)
        return code.call(function, *values)
    term, divisor, left = terms[0], numbers[1], code.variable(values[0].native)
    assert term
    with builder.if_then(term.overflowed):
        code.overflow_if(builder.or_(divisor.is_float, divisor.is_of([LargeInt, np.uint64])))
        modulus = integers.magnitude(code, divisor.bits)
        below = builder.sub(modulus, WORD(1))
        with builder.if_else(integers.is_zero(code, builder.and_(modulus, below))) as (power_of_two, other):
            with power_of_two:  # wrapping keeps that remainder
                _check_right(code, term, below)
            with other:
                if term.is_polynomial:
                    smaller = code.number(Value(types.int64, _residue(code, term, modulus)))
                    builder.store(smaller.widened(values[0].type, numbers[0].tag), left)
                else:
                    code.overflow_if(FLAG(1))
    return code.call(function, Value(values[0].type, builder.load(left)), values[1])


def _check_right(code: Code, term: Term, wanted: Any) -> None:
    wrong = code.builder.and_(wanted, code.builder.not_(term.right_bits(code)))
    code.overflow_if(code.builder.not_(integers.is_zero(code, wrong)))


def _residue(code: Code, term: Term, modulus: Any) -> Any:
    builder = code.builder
    if term.function is None:
        return integers.residue(code, term.bits, modulus)
    left, count = _residue(code, term.operands[0], modulus), term.operands[-1].bits
    if term.function is operator.pow:
        return integers.power_modulo(code, left, count, modulus)
    if term.function is operator.lshift:
        return integers.multiply_modulo(
            code, left, integers.power_modulo(code, WORD(2), count, modulus), modulus
        )
    left, right = (
        (WORD(0), left)
        if term.function is operator.neg
        else (left, _residue(code, term.operands[1], modulus))
    )
    if term.function is operator.mul:
        return integers.multiply_modulo(code, left, right, modulus)
    total = builder.add(left, right if term.function is operator.add else builder.sub(modulus, right))
    return builder.select(builder.icmp_unsigned(">=", total, modulus), builder.sub(total, modulus), total)
