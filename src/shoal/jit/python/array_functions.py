"""NumPy's functions and methods of whole arrays.

Those that only move or compare items are Numba's, once NumPy has confirmed the type of their result.
Those that compute are written here, so that they round and overflow as the operators do.
"""

import math
import operator
import warnings
from functools import partial, reduce
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError

from shoal.jit.lowering.scalars import classes_of, scalar_type
from shoal.jit.python.arrays import dtype_named
from shoal.jit.python.elementwise import is_array
from shoal.jit.python.joining import constant_type
from shoal.jit.python.numbers import round_like_numpy
from shoal.jit.python.rules import (
    Code,
    Operation,
    Value,
    by_numba,
    calling,
    calling_with,
    machine,
    resolve,
    rule,
)
from shoal.jit.python.value_types import item_class
from shoal.jit.scalars import is_bool, is_float, is_unsigned

_FROM_NUMBA = (
    "zeros ones empty zeros_like ones_like empty_like eye identity copy ascontiguousarray transpose reshape "
    "expand_dims concatenate stack vstack hstack column_stack append repeat roll flip diag tril triu sort "
    "unique nonzero flatnonzero argwhere where count_nonzero searchsorted bincount array_equal isclose "
    "allclose median dot vdot linalg.solve linalg.inv linalg.norm linalg.det linalg.cholesky "
    "linalg.pinv linalg.eigh linalg.eigvalsh linalg.qr linalg.svd shape delete isin intersect1d nanmin nanmax"
)
_METHODS_FROM_NUMBA = "copy flatten reshape transpose nonzero dot repeat sort"
_BLOCK, _LANES = 128, 8  # of NumPy's pairwise sum


def _sample(numba_type: Any, one: int, prefers_float: bool) -> tuple[Any, Any]:
    """A value of the type for NumPy, and the type for Numba."""
    if classes := classes_of(numba_type):
        classes = [cls for cls in classes if is_float(cls) == prefers_float] or classes  # type: ignore[assignment]
        is_literal = isinstance(numba_type, types.BooleanLiteral)
        wanted = machine(scalar_type(classes_of(numba_type) if prefers_float else classes))
        return numba_type.literal_value if is_literal else classes[0](
            one
        ), numba_type if is_literal else wanted
    if is_array(numba_type):
        return np.ones((1,) * numba_type.ndim, item_class(numba_type)), numba_type
    if isinstance(numba_type, types.BaseTuple):
        pairs = [_sample(item, one, prefers_float) for item in numba_type]
        return tuple(value for value, _ in pairs), types.BaseTuple.from_types([wanted for _, wanted in pairs])
    if cls := dtype_named(numba_type):
        return cls, types.DType(machine(scalar_type([cls])))
    if isinstance(numba_type, types.StringLiteral | types.NoneType):
        return getattr(numba_type, "literal_value", None), machine(numba_type)
    raise TypingError("this argument of a NumPy function does not compile")


def _outline(numba_type: Any) -> Any:
    if isinstance(numba_type, types.BaseTuple):
        return [_outline(item) for item in numba_type]
    return (numba_type.dtype, numba_type.ndim) if is_array(numba_type) else types.unliteral(numba_type)


def _tried(function: Any, operands: dict[Any, Any], prefers_float: bool) -> tuple[Any, dict[Any, Any]] | None:
    """The type of what NumPy gives for such operands, and the types that Numba should get."""
    for one in (1, 0):
        samples = {key: _sample(operand, one, prefers_float) for key, operand in operands.items()}
        values = [value for key, (value, _) in samples.items() if isinstance(key, int)]
        named = {key: value for key, (value, _) in samples.items() if isinstance(key, str)}
        call = getattr(np.ndarray, function[1:]) if isinstance(function, str) else function
        try:
            with warnings.catch_warnings(action="ignore"):
                result = call(*values, **named)
        except (ValueError, TypeError, IndexError):
            continue
        return constant_type(result), {key: wanted for key, (_, wanted) in samples.items()}
    return None


def _confirmed(function: Any, /, *operands: Any, **keywords: Any) -> Operation | None:
    if isinstance(function, str) and not is_array(operands[0]):
        return None
    given: dict[Any, Any] = dict(enumerate(operands)) | keywords
    trials = [trial for prefers_float in (False, True) if (trial := _tried(function, given, prefers_float))]
    if not trials or _outline(trials[0][0]) != _outline(trials[-1][0]):
        return None
    result, wanted = trials[-1]
    found = by_numba(
        function, *(wanted[at] for at in range(len(operands))), **{key: wanted[key] for key in keywords}
    )
    if _outline(found.result) != _outline(machine(result)):
        return None

    def emit(code: Code, *values: Value, **named: Value) -> Any:
        def passed(key: Any, value: Value) -> Value:
            is_dtype = isinstance(wanted[key], types.DType)
            return (
                Value(wanted[key], code.context.get_dummy_value())
                if is_dtype
                else code.converted(value, wanted[key])
            )

        return found.emit(
            code, *map(passed, range(len(values)), values), **{k: passed(k, v) for k, v in named.items()}
        )

    return Operation(types.unliteral(result) if classes_of(result) else found.result, emit)


rule(np.linalg.norm)(lambda items, *, axis: calling(_norms, items, axis=axis) if classes_of(axis) else None)
for _name in _FROM_NUMBA.split():
    rule(_function := reduce(getattr, _name.split("."), np))(partial(_confirmed, _function))
for _name in _METHODS_FROM_NUMBA.split():
    rule(f".{_name}")(partial(_confirmed, f".{_name}"))
rule(operator.matmul, np.matmul)(partial(_confirmed, np.dot))


def _count_in_floats(start: float, stop: float, step: float = 1.0) -> Any:
    """As NumPy does, by the step that the first two items really have."""
    count = max(math.ceil((stop - start) / step), 0)
    first = float(start)
    items = np.arange(count) * (float(start + step) - first) + first
    items[1:2] = start + step
    return items


@rule(np.arange)
def _count(*limits: Any, **named: Any) -> Operation | None:
    found = _confirmed(np.arange, *limits, **named)
    if not found or len(limits) == 1 or not is_float(item_class(found.result)):
        return found
    return None if named or found.result.dtype != types.float64 else calling(_count_in_floats, *limits)


@rule(np.ravel, ".ravel")
def _ravel(array: Any) -> Operation | None:
    """NumPy gives a view if it can, so a copy must not be written to."""
    if not is_array(array):
        return None
    found = _confirmed(np.ravel if array.layout == "C" else ".flatten", array)
    return (
        found if not found or array.layout == "C" else found._replace(result=found.result.copy(readonly=True))
    )


def _stable_order(array: Any) -> Any:
    """NaNs come last."""
    keys = [(item != item, item if item == item else 0, position) for position, item in enumerate(array)]
    return np.array([key[2] for key in sorted(keys)])


@rule(np.argsort, ".argsort")
def _argsort(array: Any, /, *, kind: Any = None, stable: Any = None) -> Operation | None:
    if not is_array(array) or array.ndim != 1:
        return None
    if getattr(kind, "literal_value", None) not in ("stable", "mergesort") and not getattr(
        stable, "literal_value", None
    ):
        raise TypingError('NumPy orders ties as it likes, so argsort compiles only with kind="stable"')
    found = calling(_stable_order, array)
    return found._replace(emit=lambda code, given, **_: found.emit(code, given))


def _pairwise_sum(items: Any) -> Any:
    """In NumPy's order, so that it rounds alike."""
    count = len(items)
    if count > _BLOCK:
        half = count // 2 // _LANES * _LANES
        return _pairwise_sum(items[:half]) + _pairwise_sum(items[half:])
    total, whole = _zero(items), count // _LANES * _LANES
    if whole:
        lane = items[:whole]
        total = ((_lane(lane, 0) + _lane(lane, 1)) + (_lane(lane, 2) + _lane(lane, 3))) + (
            (_lane(lane, 4) + _lane(lane, 5)) + (_lane(lane, 6) + _lane(lane, 7))
        )
    for position in range(whole, count):
        total += items[position]
    return total


def _lane(items: Any, first: int) -> Any:
    total = items[first]
    for position in range(first + _LANES, len(items), _LANES):
        total += items[position]
    return total


def _zero(items: Any) -> Any:
    """In the type in which NumPy adds up such items."""
    raise NotImplementedError


@rule(_zero)
def _zero_rule(items: Any) -> Operation:
    cls = item_class(items)
    zero = (cls if is_float(cls) else np.uint64 if is_unsigned(cls) else np.int64)(0)
    return Operation(constant_type(zero), lambda code, _: code.constant(zero).native)


def _sum_in_order(items: Any) -> Any:
    total = _zero(items)
    for item in items:
        total += item
    return total


def _sum_of_floats(items: Any) -> Any:
    return _zero(items) + _pairwise_sum(items)


def _sum(items: Any) -> Any:
    raise NotImplementedError


rule(_sum)(lambda items: calling(_sum_of_floats if is_float(item_class(items)) else _sum_in_order, items))


def _product(items: Any) -> Any:
    total = _zero(items) + 1
    for item in items:
        total *= item
    return total


def _as_floats(items: Any) -> Any:
    return items / 1


def _mean(items: Any) -> Any:
    return _sum(_as_floats(items)) / len(items)


def _mean_in_order(items: Any) -> Any:
    return _sum_in_order(_as_floats(items)) / len(items)


def _variance(items: Any) -> Any:
    return _mean(np.square(items - _mean(items)))


def _deviation(items: Any) -> Any:
    return np.sqrt(_variance(items))


def _place_of(beats: Any, items: Any) -> Any:
    if len(items) == 0:
        raise ValueError("an empty array has no least or greatest item")
    best = 0
    for position, item in enumerate(items):
        if item != item:
            return np.int64(position)
        best = position if beats(item, items[best]) else best
    return np.int64(best)


def _place_of_least(items: Any) -> Any:
    return _place_of(operator.lt, items)


def _place_of_greatest(items: Any) -> Any:
    return _place_of(operator.gt, items)


def _least(items: Any) -> Any:
    return items[_place_of_least(items)]


def _greatest(items: Any) -> Any:
    return items[_place_of_greatest(items)]


def _any(items: Any) -> Any:
    return np.bool_(any(items))


def _all(items: Any) -> Any:
    return np.bool_(all(items))


def _running_sum(items: Any) -> Any:
    total = _zero(items)
    sums = np.full(len(items), total)
    for position, item in enumerate(items):
        total = total + item if position else (total + 1) * item
        sums[position] = total
    return sums


def _over_all(function: Any, array: Any, axis: None = None) -> Any:
    return function(np.asarray(array).flat)


def _over_axis(functions: Any, array: Any, axis: int) -> Any:
    """NumPy sums pairwise only along the axis whose items lie next to each other."""
    if not -2 <= axis < 2:
        raise ValueError("the axis is out of bounds")
    rows = array.T if axis % 2 == 0 else array
    if abs(rows.strides[1]) <= abs(rows.strides[0]) or len(rows) == 1:
        return np.array([functions[0](row) for row in rows])
    return np.array([functions[1](row) for row in rows])


def _reduction(function: Any, array: Any, /, *axis: Any, **named: Any) -> Operation | None:
    given = (*axis, *named.values(), types.none)[0]
    if given == types.none:
        return calling_with(_over_all, function, array, *axis, **named) if not classes_of(array) else None
    if not is_array(array) or array.ndim != 2 or function is _running_sum:
        return None
    in_order = {_sum: _sum_in_order, _mean: _mean_in_order}.get(function, function)
    return calling_with(_over_axis, (function, in_order), array, *axis, **named)


def _method(function: Any, array: Any, /, *operands: Any, **named: Any) -> Operation | None:
    return resolve(function, array, *operands, **named) if is_array(array) else None


for _name, _own in {
    "sum": _sum,
    "prod": _product,
    "mean": _mean,
    "var": _variance,
    "std": _deviation,
    "min": _least,
    "max": _greatest,
    "argmin": _place_of_least,
    "argmax": _place_of_greatest,
    "any": _any,
    "all": _all,
    "cumsum": _running_sum,
}.items():
    rule(getattr(np, _name))(partial(_reduction, _own))
    rule(f".{_name}")(partial(_method, getattr(np, _name)))
rule(np.amin)(partial(_reduction, _least))
rule(np.amax)(partial(_reduction, _greatest))


def _outer(first: Any, second: Any) -> Any:
    return np.asarray(first).flatten()[:, None] * np.asarray(second).flat


def _differences(items: Any) -> Any:
    return items[1:] - items[:-1]


def _trace(matrix: Any) -> Any:
    return np.diag(matrix).sum()


def _clipped(items: Any, low: Any, high: Any) -> Any:
    above = items if low is None else np.maximum(items, low)
    return above if high is None else np.minimum(above, high)


def _spaced(start: float, stop: float, num: int = 50) -> Any:
    steps = np.arange(num) * ((float(stop) - float(start)) / max(num - 1, 1)) + start
    if num > 1:
        steps[-1] = stop
    return steps


def _take(items: Any, positions: Any) -> Any:
    return items.flat[positions]


def _fill_diagonal(matrix: Any, value: float) -> None:
    for position in range(min(matrix.shape)):
        matrix[position, position] = value


def _average(items: Any, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(items)
    if weights.shape != items.shape:
        raise TypeError("the weights must have the shape of the items")
    if weights.sum() == 0:
        raise ZeroDivisionError("the weights sum to zero")
    return (_as_floats(items) * weights).sum() / _as_floats(weights).sum()


def _norms(items: Any, axis: int) -> Any:
    return np.sqrt(np.square(_as_floats(items)).sum(axis=axis))


def _to_list(items: Any) -> Any:
    return [item.item() for item in items]


def _has(array: Any, wanted: Any) -> bool:
    return bool((array == wanted).any())


def _flat(function: Any, array: Any) -> Operation | None:
    return calling(function, array) if is_array(array) and array.ndim == 1 else None


rule(np.outer)(partial(calling, _outer))
rule(np.take)(lambda items, positions: calling(_take, items, positions))
rule(np.fill_diagonal)(
    lambda matrix, value: calling(_fill_diagonal, matrix, value) if matrix.ndim == 2 else None
)
rule(np.average)(lambda items, **named: calling(_average, items, **named))
rule(np.linspace)(partial(calling, _spaced))
rule(np.clip)(partial(calling, _clipped))
rule(".clip")(partial(_method, np.clip))
rule(np.diff)(
    lambda items: None if is_array(items) and is_bool(item_class(items)) else _flat(_differences, items)
)
rule(np.trace)(lambda matrix: calling(_trace, matrix) if is_array(matrix) and matrix.ndim == 2 else None)
rule(".tolist")(partial(_flat, _to_list))
rule(operator.contains)(lambda array, wanted: calling(_has, array, wanted) if is_array(array) else None)


@rule(np.round, np.around, ".round")
def _round(items: Any, /, *digits: Any, **named: Any) -> Operation | None:
    classes = (item_class(items),) if is_array(items) else classes_of(items)
    return (
        calling(round_like_numpy, items, *digits, **named)
        if classes and set(classes) <= {float, np.float64}
        else None
    )
