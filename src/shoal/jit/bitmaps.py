"""A bit for each vertex, which stays in cache where a byte would not."""

import numpy as np

from shoal.jit.indexes import ONE
from shoal.jit.kernel import inline
from shoal.jit.signatures import UInt64s

_SHIFT, _MASK = np.uint64(6), np.uint64(63)


def new_bitmap(count: int) -> UInt64s:
    return np.zeros(count // 64 + 1, np.uint64)


@inline
def has_bit(bits: UInt64s, place: int) -> bool:
    return bool(bits[np.uint64(place) >> _SHIFT] >> (np.uint64(place) & _MASK) & ONE)


@inline
def set_bit(bits: UInt64s, place: int) -> None:
    bits[np.uint64(place) >> _SHIFT] |= ONE << (np.uint64(place) & _MASK)
