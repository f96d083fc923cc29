"""Truth, identity, equality and order of everything but two numbers or two texts."""

import operator
from collections import deque
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError

from shoal.jit.lowering.scalars import classes_of
from shoal.jit.lowering.vertex_id import COMPARISONS, vertex_id_type
from shoal.jit.lowering.views import SequenceType, ViewType
from shoal.jit.python import floats
from shoal.jit.python.elementwise import IN_PLACE
from shoal.jit.python.heap import item_at, primitive
from shoal.jit.python.inference import units
from shoal.jit.python.joining import joined
from shoal.jit.python.rules import (
    Code,
    NoRuleError,
    Operation,
    Value,
    calling,
    calling_with,
    constant,
    resolve,
    rule,
)
from shoal.jit.python.value_types import (
    NO_ITEMS,
    Choice,
    Collection,
    Container,
    Dict,
    DictView,
    EnumType,
    Group,
    Known,
    Opaque,
    Record,
    Set,
    SplitParts,
    holds,
    is_flavour,
    is_iterator,
    is_list,
    is_mixed_enum,
    is_text,
    is_tuple,
    required,
    undefined,
)
from shoal.jit.vertex_id import COMPARISON_ADVICE

EQUALITY = (operator.eq, operator.ne)
#: A value of one of these sorts is never equal to one of another.
_SORTS = {
    "number": classes_of,
    "text": is_text,
    "tuple": is_tuple,
    "list": is_list,
    "deque": lambda it: is_flavour(it, deque),
    "set": lambda it: isinstance(it, Set),
    "dict": lambda it: isinstance(it, Dict),
    "function": lambda it: isinstance(it, Known),
}


def _sort_of(numba_type: Any) -> Any:
    if isinstance(numba_type, EnumType) and not is_mixed_enum(numba_type):
        return numba_type
    return next((name for name, test in _SORTS.items() if test(numba_type)), None)


def _are_unlike(left: Any, right: Any) -> bool:
    return None not in (sorts := (_sort_of(left), _sort_of(right))) and sorts[0] != sorts[1]


def _present_as(result: Any) -> Operation:
    emit = lambda code, given: code.retained(code.converted(code.unwrapped(given), result))  # noqa: E731
    return Operation(result, emit, {0: result}, _present_as)


def present(value: Any) -> Any:
    """A value that is known not to be None."""
    return value


rule("present", present)(lambda value: _present_as(required(value)))


def _is_filled(items: Any) -> bool:
    return len(items) > 0


def _is_true(value: Any) -> bool:
    return value is not None and bool(value)


@rule(bool)
def _bool(value: Any) -> Operation | None:
    match value:
        case types.Optional():
            return calling(_is_true, value)
        case types.NoneType() | types.BaseTuple():
            return constant(value != types.none and len(value) > 0)
        case Known() if value.value is NO_ITEMS:
            return constant(False)
        case types.StringLiteral():
            return constant(bool(value.literal_value))
        case Opaque() | SplitParts():
            return calling(_is_filled, value)
        case _ if isinstance(value, Collection | DictView | SequenceType | types.RangeType) or is_text(value):
            return calling(_is_filled, value)
    is_true = value == vertex_id_type or isinstance(value, ViewType | Known | Group) or is_iterator(value)
    return constant(True) if is_true else None


def negated(operation: Operation) -> Operation:
    is_known = isinstance(operation.result, types.BooleanLiteral)
    result = types.literal(not operation.result.literal_value) if is_known else types.boolean
    return Operation(
        result, lambda code, *values: code.builder.not_(operation.emit(code, *values)), operation.needs
    )


rule(operator.not_)(lambda value: negated(resolve(bool, value)))


def _same_bits(code: Code, left: Value, right: Value) -> Any:
    return code.builder.icmp_unsigned("==", left.native, right.native)


def _is_optional(left: Any, right: Any) -> bool:
    if left is None or right is None:
        return left is None and right is None
    return left is right


@rule(operator.is_)
def _is(left: Any, right: Any) -> Operation | None:
    sides = left, right
    if types.none in sides:
        if not any(isinstance(side, types.Optional) for side in sides):
            return constant(left == right)
        return Operation(types.boolean, lambda code, *both: code.builder.and_(*map(code.is_none, both)))
    if any(isinstance(side, Choice | Opaque) for side in sides):
        return None
    if any(isinstance(side, Known) for side in sides) and not any(
        isinstance(it, types.Optional) for it in sides
    ):
        return constant(left == right)
    if any(isinstance(side, types.Optional) for side in sides):
        return calling(_is_optional, left, right)
    if isinstance(right, types.BooleanLiteral) and classes_of(left):

        def emit(code: Code, value: Value, wanted: Value) -> Any:
            number, builder = code.number(value), code.builder
            return builder.and_(
                number.is_of([bool]), builder.icmp_signed("==", number.bits, code.number(wanted).bits)
            )

        return Operation(types.boolean, emit)
    if vertex_id_type == left == right:
        raise TypingError("compare ids with ==, not `is`")
    are_objects = all(isinstance(it, Container) and not is_flavour(it, tuple, frozenset) for it in sides)
    is_users = any(it.routine.is_users for it in units[-1].unfinished[-1:])  # ours use it only as a shortcut
    if are_objects and is_users and any(it.is_read_only for it in sides):  # they may be copies of one
        return None
    if are_objects or (isinstance(left, EnumType) and left == right):
        return Operation(types.boolean, _same_bits)
    return constant(False) if _are_unlike(left, right) else None


rule(operator.is_not)(lambda left, right: negated(resolve(operator.is_, left, right)))


def same(left: Any, right: Any) -> bool:
    """Equality as containers test it."""
    return left is right or left == right


def _same_objects(left: Any, right: Any) -> bool:
    return left is right or bool(left == right)


@rule(same)
def _same(left: Any, right: Any) -> Operation:
    if undefined in (left, right):
        return constant(False)
    if isinstance(left, Record) and isinstance(right, Record):
        return calling(_same_objects, left, right)
    resolve(bool, resolve(operator.eq, left, right).result)

    def emit(code: Code, *values: Value) -> Any:
        if classes_of(required(left)) and classes_of(required(right)):
            are_nan = (floats.is_nan(code, code.number(code.unwrapped(value)).real) for value in values)
            advice = "NaN cannot be sorted, looked up or compared inside a container"
            code.give_up_if(code.builder.and_(*are_nan), ValueError, advice)
        return code.is_true(operator.eq, *values)

    return Operation(types.boolean, emit)


def _check_no_nan(key: Any) -> None:
    same(key, key)


@primitive
def check_orderable(key: Any) -> Operation:
    """With a NaN, or with sets, which are only partly ordered, a sort's result would depend on its method."""
    if holds(key, Set):
        raise TypingError("sorting sets does not compile, as they have no total order: sort by `key=sorted`")
    return calling(_check_no_nan, key)


def _compare(comparison: Any, left: Any, right: Any) -> Operation | None:
    sides = left, right
    if any(isinstance(required(side), types.Array) for side in sides):
        return None
    if comparison in EQUALITY and (types.none in sides or all(isinstance(side, Known) for side in sides)):
        return resolve(operator.is_ if comparison is operator.eq else operator.is_not, left, right)
    if any(isinstance(side, types.Optional) for side in sides):
        return calling_with(_compare_optional, comparison, *sides) if comparison in EQUALITY else None
    if vertex_id_type in sides and left != right:
        raise TypingError(COMPARISON_ADVICE)
    if left == right and (left == vertex_id_type or (isinstance(left, EnumType) and comparison in EQUALITY)):
        symbol = COMPARISONS[comparison]
        return Operation(
            types.boolean, lambda code, a, b: code.builder.icmp_unsigned(symbol, a.native, b.native)
        )
    if all(isinstance(side, types.BaseTuple) for side in sides):
        return _compare_tuples(comparison, left, right)
    if _sort_of(left) == _sort_of(right) and _sort_of(left) in ("tuple", "list", "deque"):
        return calling_with(_compare_sequences, comparison, *sides)
    return constant(comparison is operator.ne) if comparison in EQUALITY and _are_unlike(*sides) else None


def _compare_optional(comparison: Any, left: Any, right: Any) -> Any:
    if left is None or right is None:
        return comparison(left is None, right is None)
    return comparison(left, right)


def _compare_sequences(comparison: Any, left: Any, right: Any) -> Any:
    if len(left) == len(right) or (comparison is not operator.eq and comparison is not operator.ne):
        for position in range(min(len(left), len(right))):
            if not same(item_at(left, position), item_at(right, position)):
                return decided(comparison, item_at(left, position), item_at(right, position))
    return comparison(len(left), len(right))


def decided(comparison: Any, left: Any, right: Any) -> Any:
    """The comparison of two containers whose first unequal items are these."""
    return comparison is operator.ne if comparison in EQUALITY else comparison(left, right)


@rule(decided)
def _decided(comparison: Any, left: Any, right: Any) -> Operation:
    if comparison.value in EQUALITY:
        return constant(comparison.value is operator.ne)
    try:
        order = resolve(comparison, left, right)
    except NoRuleError:  # as for the last item of `(cost, count, node)`, which Python may never reach
        return Operation(types.boolean, _give_up_on_order)
    return Operation(order.result, lambda code, _, *items: order.emit(code, *items))


def _give_up_on_order(code: Code, *_: Value) -> Any:
    code.give_up_if(cgutils.true_bit, TypeError, "a tie is left to values that have no order")
    return cgutils.false_bit


def _compare_tuples(comparison: Any, left: Any, right: Any) -> Operation:
    pairs = list(zip(left, right, strict=False))
    for pair in pairs:
        resolve(same, *pair)
    result = joined(types.boolean, *(resolve(decided, Known(comparison), *pair).result for pair in pairs))

    def emit(code: Code, *tuples: Value) -> Any:
        builder, by_length = code.builder, code.constant(comparison(len(left), len(right)))
        answer, done = code.variable(code.converted(by_length, result).native), builder.append_basic_block()
        for items in zip(*map(code.items, tuples), strict=False):
            with cgutils.ifnot(builder, code.call(same, *items).native):
                found = code.call(decided, code.constant(comparison), *items)
                builder.store(code.converted(found, result).native, answer)
                builder.branch(done)
        builder.branch(done)
        builder.position_at_end(done)
        return builder.load(answer)

    return Operation(result, emit)


for _comparison in COMPARISONS:
    rule(_comparison)(partial(_compare, _comparison))


def scan_for(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if same(item, wanted):
            return True
    return False


def _is_in_range(numbers: range, wanted: int) -> bool:
    is_between = (
        numbers.start <= wanted < numbers.stop if numbers.step > 0 else numbers.stop < wanted <= numbers.start
    )
    return bool(is_between and (wanted - numbers.start) % numbers.step == 0)


@rule(operator.contains)
def _contains(items: Any, wanted: Any) -> Operation | None:
    if isinstance(items, types.RangeType) and classes_of(wanted):
        return calling(_is_in_range, items, wanted)
    is_scanned = is_list(items) or is_tuple(items) or is_flavour(items, deque) or is_iterator(items)
    is_scanned |= items == Known(NO_ITEMS)
    return calling(scan_for, items, wanted) if is_scanned else None


@rule()
def _not_in_place(function: Any, left: Any, right: Any, /) -> Operation | None:
    """`+=` is `+` for what cannot change, and for the user's classes that have no `__iadd__`."""
    can_change = isinstance(left, types.Array | types.Optional) or (
        isinstance(left, Collection) and not is_flavour(left, tuple, frozenset)
    )
    return resolve(IN_PLACE[function], left, right) if function in IN_PLACE and not can_change else None
