"""Lanes are the same compiled and interpreted."""

import numpy as np
import pytest

from shoal.jit import lanes
from shoal.jit.kernel import generic_kernel


@generic_kernel
def use_lanes(items, bits):
    total = lanes.add_scaled(lanes.zero_lanes(), 0.5, lanes.sign_lanes(bits))
    total = lanes.add_scaled(total, 3.0, lanes.load_lanes(items, 1))
    lanes.store_lanes(items, 21, total)
    return lanes.sum_of_squares(total)


@pytest.mark.parametrize("function", [use_lanes, use_lanes.py_func], ids=["compiled", "interpreted"])
def test_lanes_start_at_any_item_and_touch_no_other(function):
    items = np.arange(40, dtype=np.float32).reshape(2, 20)
    expected = [3 * (1 + lane) + (0.5 if lane in (0, 2, 15) else -0.5) for lane in range(16)]
    assert function(items, np.uint64(0x1_8005)) == sum(value**2 for value in expected)
    assert items.ravel().tolist() == [*range(21), *expected, 37, 38, 39]


@generic_kernel
def add_doubles(values, amounts):
    lanes.store_lanes(
        values, 1, lanes.add_scaled(lanes.load_lanes(values, 1), 0.5, lanes.load_lanes(amounts, 0))
    )


@pytest.mark.parametrize("function", [add_doubles, add_doubles.py_func], ids=["compiled", "interpreted"])
def test_a_line_holds_eight_doubles(function):
    function(values := np.ones(10), 2.0 * np.arange(1, 10))
    assert values.tolist() == [1, 2, 3, 4, 5, 6, 7, 8, 9, 1]
