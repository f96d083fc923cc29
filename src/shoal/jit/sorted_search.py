"""Finds the first place from `low` up to `high` whose item is not below the wanted one, or else `high`."""

from typing import Any

import numpy as np

from shoal.jit.intrinsics import to_word
from shoal.jit.kernel import inline


@inline
def bisect(items: np.ndarray, low: int, high: int, wanted: Any) -> int:
    """No branch depends on an item, so none is mispredicted."""
    left = high - low
    while left:
        half = left >> 1
        is_below = items[to_word(low + half)] < wanted
        low, left = low + is_below * (left - half), half
    return low


@inline
def gallop(items: np.ndarray, low: int, high: int, wanted: Any) -> int:
    """For a place that is likely to be near `low`."""
    stride = 1
    while low + stride <= high and items[to_word(low + stride - 1)] < wanted:
        low, stride = low + stride, 2 * stride
    return bisect(items, low, min(low + stride - 1, high), wanted)
