"""The built-in functions that reduce an iterable to one value."""

import math
import operator
import sys
from functools import partial
from typing import Any

from numba import types

from shoal.jit.lowering.scalars import classes_of
from shoal.jit.python.calls import when_starred
from shoal.jit.python.iteration import item_type
from shoal.jit.python.joining import joined
from shoal.jit.python.rules import Code, Operation, Value, calling, calling_with, give_up, identity, rule


def _any(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def _all(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


rule(any)(partial(calling, _any))
rule(all)(partial(calling, _all))


def add_term(total: Any, lost: float, item: Any) -> Any:
    """One step of `sum`, which since Python 3.12 keeps what adding floats loses to rounding."""
    if not is_python_float(total):
        return total + item, lost
    if not is_python_float(item) and not isinstance(item, int):
        return settled(total, lost) + item, 0.0
    new = total + item
    if is_python_float(item) or _COMPENSATES_INTEGERS:
        lost += float((total - new) + item if abs(total) >= abs(item) else (item - new) + total)
    return new, lost


def settled(total: Any, lost: float) -> Any:
    return total + lost if lost and math.isfinite(lost) else total


def is_python_float(number: Any) -> bool:
    return type(number) is float


_COMPENSATES_INTEGERS = sys.version_info >= (3, 14)


def _is_compensated(*operands: Any) -> bool:
    return sys.version_info >= (3, 12) and any(float in classes_of(operand) for operand in operands)


@rule(is_python_float)
def _is_python_float(number: Any) -> Operation:
    return Operation(types.boolean, lambda code, value: code.number(value).is_of([float]))


@rule(add_term)
def _add_term(total: Any, lost: Any, item: Any) -> Operation | None:
    if _is_compensated(total):
        return calling(add_term, total, lost, item)
    return calling(_add_plainly, total, lost, item)


def _add_plainly(total: Any, lost: float, item: Any) -> Any:
    return total + item, lost


@rule(settled)
def _settled(total: Any, lost: Any) -> Operation:
    if _is_compensated(total):
        return calling(settled, total, lost)
    return identity(total)


def _sum(items: Any, start: Any = 0) -> Any:
    total, lost = start, 0.0
    for item in items:
        total, lost = add_term(total, lost, item)
    return settled(total, lost)


def _sum_of_arrays(items: Any, start: Any = 0) -> Any:
    iterator = iter(items)
    for first in iterator:
        total = start + first
        for item in iterator:
            total += item
        return total
    return give_up(ValueError, "the sum of no arrays has no shape: test `if messages` first")


@rule(sum)
def _add_up(items: Any, *start: Any, **named: Any) -> Operation:
    first = (*start, *named.values(), types.int64)[0]
    is_of_arrays = isinstance(item_type(items), types.Array) and not isinstance(first, types.Array)
    return calling(_sum_of_arrays if is_of_arrays else _sum, items, *start, **named)


_NO_DEFAULT: Any = object()


def _extreme(beats: Any, items: Any, /, *, key: Any = None, default: Any = _NO_DEFAULT) -> Any:
    is_found = False
    for item in items:
        score = item if key is None else key(item)
        if not is_found or beats(score, best_score):  # type: ignore[has-type]  # noqa: F821
            best, best_score, is_found = item, score, True  # noqa: F841
    if is_found:
        return best
    if default is _NO_DEFAULT:
        raise ValueError("min() or max() of an empty sequence")
    return default


def _extreme_of_several(beats: Any, /, *items: Any, key: Any = None) -> Any:
    return _extreme(beats, items, key=key)


def _compared(items: Any) -> list[Any]:
    """The arguments in `min(*items)`. Python would look inside a single one, for a result of another type."""
    listed = list(items)
    if len(listed) < 2:
        if not listed or isinstance(listed[0], (int, float)):
            raise TypeError("min() or max() needs an iterable, or at least two arguments")
        give_up(TypeError, "`*` gave min() or max() a single argument: pass a list, without `*`")
    return listed


def _choose(beats: Any, *items: Any, **named: Any) -> Operation | None:
    if len(items) == 1:
        return calling_with(_extreme, beats, *items, **named)
    if named or not all(map(classes_of, items)):
        return calling_with(_extreme_of_several, beats, *items, **named)
    result = types.unliteral(joined(*items))

    def emit(code: Code, first: Value, *others: Value) -> Any:
        best = code.variable(code.converted(first, result).native)
        for other in others:
            with code.builder.if_then(code.is_true(beats, other, first)):
                code.builder.store(code.converted(other, result).native, best)
            first = Value(result, code.builder.load(best))
        return first.native

    return Operation(result, emit)


rule(min)(partial(_choose, operator.lt))
rule(max)(partial(_choose, operator.gt))
when_starred(min, lambda items, *, key=None: min(_compared(items), key=key))
when_starred(max, lambda items, *, key=None: max(_compared(items), key=key))
