"""Machine code that converts numbers and arrays to their declared types, and refuses to lose anything."""

from typing import Any

import numpy as np
from numba import types

from shoal.jit.lowering.scalars import Number, classes_of, numpy_class, raise_if, scalar_type
from shoal.jit.packed.conforming import ARRAY_OVERFLOW, INEXACT_FLOAT, may_not_fit
from shoal.jit.scalars import EXACT_IN_FLOAT, OVERFLOW, is_bool, is_float


def _classes(given: Any) -> tuple[type, ...]:
    """Kernels store numbers of any of Numba's types."""
    return classes_of(given) or (
        (numpy_class(given),) if isinstance(given, types.Integer | types.Float) else ()
    )


def can_store_number(cls: type, given: Any) -> bool:
    """Whether such a number may fit. If it is of several classes, that shows when it is stored."""
    classes = _classes(given)
    if cls is bool:
        return bool(classes) and all(map(is_bool, classes))
    return any(cls is float or not is_float(own) for own in classes)


def stored_number(
    context: Any, builder: Any, cls: type, given: Any, value: Any, *, is_assumed: bool = False
) -> Any:
    if cls in (int, float) and not all(map(is_float, _classes(given))):
        number = Number(builder, scalar_type(_classes(given)), value)
        if cls is int:
            raise_if(context, builder, number.is_above_int64, OverflowError, OVERFLOW)
        else:
            is_lost = builder.not_(builder.or_(number.is_float, number.is_within(EXACT_IN_FLOAT)))
            is_lost = is_lost if is_assumed else builder.and_(is_lost, number.is_rounded)
            raise_if(context, builder, is_lost, OverflowError, INEXACT_FLOAT)
    return context.cast(builder, value, given, scalar_type([cls]))


def can_store_array(dtype: Any, dimensions: int, given: Any) -> bool:
    is_alike = isinstance(given, types.Array) and given.ndim == dimensions
    return is_alike and np.can_cast(np.dtype(str(given.dtype)), np.dtype(dtype), "same_kind")


def stored_array(context: Any, builder: Any, wanted: Any, given: Any, value: Any) -> Any:
    """A new array, in C order."""
    dtype, own = wanted.dtype, given.dtype
    is_checked = may_not_fit(np.dtype(str(own)), np.dtype(str(dtype)))

    def convert(array: Any) -> Any:
        stored = np.ascontiguousarray(array.astype(dtype))
        if is_checked and ((stored.astype(own) != array) | ((stored < 0) != (array < 0))).any():
            raise OverflowError(ARRAY_OVERFLOW)
        return stored

    return context.compile_internal(builder, convert, wanted(given), [value])
