"""Shoal's hash of an integer, and its random generator: SplitMix64 (Steele, Lea and Flood, 2014).

A random number is a hash of a key and a position, so any thread can draw it, in any order. Keys and positions
have 64 bits, and the numbers are the same compiled and interpreted. For one sequence to each vertex, use
`random_word(key, index)` as that vertex's key.
"""

from typing import Any

import numpy as np

from shoal.jit.intrinsics import to_word
from shoal.jit.kernel import inline
from shoal.jit.signatures import UInt64s

#: 2^64 over the golden ratio. Multiplying by it spreads consecutive integers evenly over the high bits.
GOLDEN_GAMMA = 0x9E3779B97F4A7C15


def keys_of(seed: int, count: int = 1) -> UInt64s:
    """Unrelated keys."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64)  # type: ignore[return-value]


@inline
def mix(number: Any) -> Any:
    """A permutation of the unsigned 64-bit words, in which every bit reaches every bit of the result."""
    word = to_word(number)
    word = to_word((word ^ word >> 30) * 0xBF58476D1CE4E5B9)
    word = to_word((word ^ word >> 27) * 0x94D049BB133111EB)
    return word ^ word >> 31


@inline
def random_word(key: Any, position: Any) -> Any:
    """An unsigned 64-bit word."""
    return mix(to_word(key) + to_word(position) * GOLDEN_GAMMA)


@inline
def uniform(key: Any, position: Any) -> float:
    """A float in [0, 1)."""
    return float(np.int64(random_word(key, position) >> 11)) / 2**53


@inline
def random_below(key: Any, position: Any, limit: Any) -> int:
    """A whole number below `limit`, which is at most 2^32."""
    return int(np.int64((random_word(key, position) >> 32) * to_word(limit) >> 32))
