"""Deals ids out to workers by their hashes."""

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import text_buffers, to_numbers
from shoal.graph.ids.numbering import as_bytes
from shoal.graph.ids.strings import hash_of
from shoal.jit.kernel import kernel
from shoal.jit.ragged import Ragged, Strings
from shoal.jit.random import GOLDEN_GAMMA
from shoal.jit.signatures import UInt64s


def hashed_ranks(ids: pa.Array, count: int) -> np.ndarray:
    """For each id, a rank below `count`. The ids of one rank still spread over a whole hash table."""
    if pa.types.is_integer(ids.type):
        keys = to_numbers(ids).astype(np.uint64)
    else:
        keys = np.empty(len(ids), np.uint64)
        _hash_strings(Ragged.of(*text_buffers(as_bytes(ids))).loadable(), keys)
    return ranks_of_keys(keys, count)


def ranks_of_keys(keys: UInt64s, count: int) -> np.ndarray:
    """Fibonacci hashing."""
    return ((keys * GOLDEN_GAMMA >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)).astype(np.uint16)


@kernel
def _hash_strings(strings: Strings, keys: UInt64s) -> None:
    for position in range(len(keys)):
        keys[position] = hash_of(strings, position)
