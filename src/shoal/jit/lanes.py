"""A cache line of floats that a kernel keeps in vector registers. `lowering.lanes` has the native functions.

In memory the lanes are sixteen float32 or eight float64. In registers they are float64, so that a long sum
loses nothing. `items` is a contiguous array, and a position counts its items, whatever its shape.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from shoal.jit.intrinsics import Position
from shoal.jit.signatures import Floats

LINE_BYTES = 64
#: Of float32, and of float64.
LANES, DOUBLE_LANES = LINE_BYTES // 4, LINE_BYTES // 8
Lanes: TypeAlias = Floats


def aligned(allocate: Callable[[int, Any], np.ndarray], length: int, dtype: Any) -> np.ndarray:
    """An array that starts on a cache line. Otherwise every load of lanes would touch two."""
    size = np.dtype(dtype).itemsize
    items = allocate(length + LINE_BYTES // size, dtype)
    return items[-items.ctypes.data % LINE_BYTES // size :][:length]


def zero_lanes() -> Lanes:
    return np.zeros(LANES)


def sign_lanes(bits: Any) -> Lanes:
    """1 for each of the lowest sixteen bits that is set, and -1 for the others."""
    return np.array([1.0 if int(bits) >> lane & 1 else -1.0 for lane in range(LANES)])


def load_lanes(items: np.ndarray, position: Position) -> Lanes:
    return items.reshape(-1)[position:][: LINE_BYTES // items.itemsize].astype(np.float64)


def store_lanes(items: np.ndarray, position: Position, lanes: Lanes) -> None:
    items.reshape(-1)[position:][: len(lanes)] = lanes


def add_scaled(total: Lanes, factor: float, lanes: Lanes) -> Lanes:
    """The product is rounded before it is added, so every processor gives the same bits."""
    return total + factor * lanes


def sum_of_squares(lanes: Lanes) -> float:
    return float(lanes @ lanes)
