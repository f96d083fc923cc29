"""Integers that a float would round."""

import re

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import to_numbers

#: A float holds every integer below this, so a sum of integers that stays below it is exact.
EXACT_BELOW = 2.0**53


def holds_integers(given: pa.DataType) -> bool:
    return pa.types.is_integer(given) or (pa.types.is_decimal(given) and given.scale <= 0)


def first_rounded(values: pa.Array, floats: np.ndarray) -> int | None:
    """The position of the first integer among the values that differs from its float."""
    if pa.types.is_floating(values.type) or not len(large := np.flatnonzero(np.abs(floats) >= EXACT_BELOW)):
        return None
    if pa.types.is_integer(values.type):
        integers, near = to_numbers(values)[large], floats[large]
        fits = near < float(np.iinfo(integers.dtype).max)  # that limit itself rounds up
        changed = large[~fits | (np.where(fits, near, 0).astype(integers.dtype) != integers)]
        return int(changed[0]) if len(changed) else None
    for position in large.tolist():
        digits = re.fullmatch(r"([+-]?\d{1,400})(\.0*)?", str(values[position].as_py()))
        if digits and int(digits[1]) != float(floats[position]):
            return position
    return None
