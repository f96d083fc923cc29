"""Strings by position, from a column too long for the cache. Arrow's `take` waits for each miss in turn."""

from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shoal.formats.arrow.arrays import allocate, take, text_buffers
from shoal.jit.indexes import LocalIndexes
from shoal.jit.intrinsics import copy_items, prefetch, to_word
from shoal.jit.kernel import kernel
from shoal.jit.ragged import Ragged
from shoal.jit.signatures import UInt8s

_AHEAD = 48
_Offset = TypeVar("_Offset", np.int32, np.int64)


def gather(strings: pa.Array, positions: LocalIndexes) -> pa.Array:
    """There is no null among the strings, and every position is within them."""
    offsets, text = text_buffers(strings)
    starts, new_offsets = np.empty(len(positions), offsets.dtype), np.zeros(len(positions) + 1, offsets.dtype)
    size = measure(offsets, positions, starts, new_offsets[1:])
    if size != new_offsets[-1]:  # the offsets have overflowed
        return take(strings, positions)
    copy_strings(text, starts, new_offsets, new_text := allocate(size, np.uint8))
    return Ragged.of(new_offsets, new_text).to_arrow(strings.type)


@kernel
def measure(
    offsets: NDArray[_Offset], positions: LocalIndexes, starts: NDArray[_Offset], ends: NDArray[_Offset]
) -> int:
    """Note where each string starts now, and where it will end once they are joined. Return their size."""
    size = 0
    for at in range(len(positions)):
        if at + _AHEAD < len(positions):
            prefetch(offsets, positions[to_word(at + _AHEAD)])
        starts[at] = offsets[positions[at]]
        size += offsets[np.int64(positions[at]) + 1] - starts[at]
        ends[at] = size
    return size


@kernel
def copy_strings(
    text: UInt8s, starts: NDArray[_Offset], new_offsets: NDArray[_Offset], new_text: UInt8s
) -> None:
    for at in range(len(starts)):
        coming = min(at + _AHEAD, len(starts) - 1)
        prefetch(text, starts[coming])
        prefetch(text, starts[coming] + new_offsets[coming + 1] - new_offsets[coming] - 1)
        copy_items(new_text, new_offsets[at], text, starts[at], new_offsets[at + 1] - new_offsets[at])
