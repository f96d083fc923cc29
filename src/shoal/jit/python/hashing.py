"""Hashes. Those of numbers, ids, and tuples and frozensets of them are Python's, so sets keep its order.

Python's hashes of texts, and so of enums, change from one process to the next, so any will do for those.
"""

import math
from typing import Any

from numba import types
from numba.core.errors import TypingError

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import Number
from shoal.jit.lowering.vertex_id import vertex_id_type
from shoal.jit.python import integers
from shoal.jit.python.cases import Case, by_class
from shoal.jit.python.heap import on_words, primitive
from shoal.jit.python.inference import units
from shoal.jit.python.rules import Code, Operation, Value, calling, constant, give_up, rarely, resolve, rule
from shoal.jit.python.value_types import (
    Collection,
    EnumType,
    Record,
    TextLiteral,
    TextType,
    described,
    holds,
    is_flavour,
    is_mixed_enum,
    undefined,
)
from shoal.jit.scalars import is_float

_MODULUS = 2**61 - 1
_PRIME_1, _PRIME_2, _PRIME_5 = 11400714785074694791, 14029467366897019727, 2870177450012600261
_OF_NONE = 0xFCA86420


def key_hash(key: Any) -> int:
    """Equal for equal keys of any type, and never -1."""
    return hash(key)


def _unless_minus_one(code: Code, bits: Any, other: int) -> Any:
    return code.builder.select(code.builder.icmp_signed("==", bits, WORD(-1)), WORD(other), bits)


def _of_integer(code: Code, number: Number) -> Any:
    builder, found = code.builder, code.variable(number.bits)
    with builder.if_then(builder.not_(number.is_within(_MODULUS - 1)), likely=False):
        is_negative = builder.and_(
            integers.is_negative(code, number.bits), builder.not_(number.is_above_int64)
        )
        rest = builder.urem(
            builder.select(is_negative, builder.neg(number.bits), number.bits), WORD(_MODULUS)
        )
        builder.store(builder.select(is_negative, builder.neg(rest), rest), found)
    return _unless_minus_one(code, builder.load(found), -2)


def _of_float(code: Code, number: Number) -> Any:
    return code.call(_of_real, Value(types.float64, number.real)).native


@rarely
def _of_real(number: float) -> int:
    """The number's exact value, modulo a prime for which doubling is a rotation of 61 bits."""
    if number != number:
        give_up(ValueError, "NaN does not compile as a key")
    if math.isinf(number):
        return 314159 if number > 0 else -314159
    bits = _bits_of(abs(number))
    exponent, fraction = bits >> 52, bits & (2**52 - 1)
    whole, places = fraction + 2**52 * (exponent > 0), (max(exponent, 1) - 1075) % 61
    rest = (whole << places) & _MODULUS | whole >> (61 - places)
    return -2 if number < 0 and rest == 1 else -rest if number < 0 else rest


@primitive
def _bits_of(number: Any) -> Operation:
    return Operation(types.int64, lambda code, it: code.builder.bitcast(it.native, WORD))


def _mix(code: Code, state: Any, lane: Any) -> Any:
    builder = code.builder
    state = builder.add(state, builder.mul(lane, WORD(_PRIME_2)))
    return builder.mul(code.intrinsic("fshl", state, state, WORD(31)), WORD(_PRIME_1))


def _finish(code: Code, state: Any, length: Any) -> Any:
    return _unless_minus_one(
        code, code.builder.add(state, code.builder.xor(length, WORD(_PRIME_5 ^ 3527539))), 1546275796
    )


@primitive
def mix(state: Any, lane: Any) -> Operation:
    """A round of xxHash."""
    return on_words(types.int64, _mix, 2)


@primitive
def finish(state: Any, length: Any) -> Operation:
    return on_words(types.int64, _finish, 2)


@primitive
def spread(hashed: Any) -> Operation:
    """32 bits that all depend on all of a hash."""
    emit = lambda code, bits: code.builder.lshr(code.builder.mul(bits, WORD(0x9E3779B97F4A7C15)), WORD(32))  # noqa: E731
    return on_words(types.int64, emit, 1)


def _of_fixed_tuple(code: Code, key: Value) -> Any:
    state = WORD(_PRIME_5)
    for item in code.items(key):
        state = _mix(code, state, code.call(key_hash, item).native)
    return _finish(code, state, WORD(len(key.type)))


def _of_tuple(key: Any) -> int:
    state = _PRIME_5
    for item in key:
        state = mix(state, key_hash(item))
    return finish(state, len(key))


@primitive
def _shuffled(hashed: Any) -> Operation:
    def emit(code: Code, bits: Any) -> Any:
        builder = code.builder
        return builder.mul(
            builder.xor(builder.xor(bits, WORD(89869747)), builder.shl(bits, WORD(16))), WORD(3644798167)
        )

    return on_words(types.int64, emit, 1)


@primitive
def _dispersed(state: Any, length: Any) -> Operation:
    def emit(code: Code, bits: Any, length: Any) -> Any:
        builder = code.builder
        bits = builder.xor(bits, builder.mul(builder.add(length, WORD(1)), WORD(1927868237)))
        bits = builder.xor(bits, builder.xor(builder.lshr(bits, WORD(11)), builder.lshr(bits, WORD(25))))
        return _unless_minus_one(
            code, builder.add(builder.mul(bits, WORD(69069)), WORD(907133923)), 590923713
        )

    return on_words(types.int64, emit, 2)


def _of_frozenset(key: Any) -> int:
    state = 0
    for item in key:
        state ^= _shuffled(key_hash(item))
    return _dispersed(state, len(key))


def _of_optional(key: Any) -> int:
    return _OF_NONE if key is None else key_hash(key)


def _widened(code: Code, key: Value) -> Any:
    return code.builder.zext(key.native, WORD)


@rule(key_hash)
def _key_hash(key: Any) -> Operation | None:
    match key:
        case types.BaseTuple():
            for item in key:
                resolve(key_hash, item)
            return Operation(types.int64, _of_fixed_tuple)
        case types.Optional() | types.NoneType():
            return calling(_of_optional, key)
        case Collection() if is_flavour(key, tuple, frozenset):
            return calling(_of_tuple if key.flavour is tuple else _of_frozenset, key)
        case Collection() | types.Array():
            raise TypingError(f"a {described(key)} cannot be a key: make it a tuple or a frozenset")
        case EnumType() if is_mixed_enum(key):
            return calling(_of_value, key)
        case _ if key == vertex_id_type or isinstance(key, EnumType):
            return Operation(types.int64, _widened)
        case _ if key is undefined:
            return constant(0)
    return by_class(lambda cls: Case(int, _of_float if is_float(cls) else _of_integer), key)


def _of_value(member: Any) -> int:
    return key_hash(member.value)


@rule(hash)
def _hash(key: Any) -> Operation:
    is_for_key = any(it.routine.code.co_name == "__hash__" for it in units[-1].unfinished)
    if not is_for_key and holds(
        key, TextType | TextLiteral | EnumType | Record | types.Optional | types.NoneType
    ):
        raise TypingError(
            "this hash() differs from one process to the next: hash a number, such as vertex.index"
        )
    return resolve(key_hash, key)
