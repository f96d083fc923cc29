"""A hash table that gives small codes to global indexes, in order of first appearance."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from shoal.graph.primitives.arrays import pin, zero_table
from shoal.jit.indexes import NO_INDEX, ONE
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.random import GOLDEN_GAMMA
from shoal.jit.signatures import UInt32s
from shoal.runtime.memory import manager as memory

#: For kernels that take global indexes, which have 32 bits where that is enough.
Index = TypeVar("Index", np.uint32, np.int64)

_GOLDEN, _AHEAD = np.uint64(GOLDEN_GAMMA), 16


class IndexTable:
    """`distinct[codes]` is the indexes that it was made from."""

    def __init__(self, indexes: np.ndarray) -> None:
        bits = (len(indexes) * 3 // 2 + 1).bit_length()
        #: A slot holds a code plus one, or 0 if it is free.
        self._slots, self._shift = zero_table(1 << bits, np.uint32), 64 - bits
        self.codes, distinct = (
            memory.empty(len(indexes), np.uint32),
            memory.table(len(indexes), indexes.dtype),
        )
        with pin(self._slots, distinct):
            self.distinct = distinct[: _add(self._slots, self._shift, distinct, indexes, self.codes)]

    def find(self, indexes: np.ndarray) -> np.ndarray:
        """Their codes, with NO_INDEX for those that it does not have."""
        _find(self._slots, self._shift, self.distinct, indexes, codes := np.empty(len(indexes), np.uint32))
        return codes


@inline
def _slot_for(slots: UInt32s, shift: int, distinct: Any, indexes: Any, place: int) -> np.uint64:
    """The slot that has `indexes[place]`, or the free one where it belongs."""
    prefetch(slots, np.uint64(indexes[min(place + _AHEAD, len(indexes) - 1)]) * _GOLDEN >> np.uint64(shift))
    slot = np.uint64(indexes[place]) * _GOLDEN >> np.uint64(shift)
    while slots[slot] and distinct[slots[slot] - ONE] != indexes[place]:
        slot = (slot + ONE) & np.uint64(len(slots) - 1)
    return slot


@kernel
def _add(
    slots: UInt32s, shift: int, distinct: NDArray[Index], indexes: NDArray[Index], codes: UInt32s
) -> int:
    count = 0
    for place in range(len(indexes)):
        slot = _slot_for(slots, shift, distinct, indexes, place)
        if not slots[slot]:
            distinct[count] = indexes[place]
            slots[slot] = count = count + 1
        codes[place] = slots[slot] - ONE
    return count


@kernel
def _find(
    slots: UInt32s, shift: int, distinct: NDArray[Index], indexes: NDArray[Index], codes: UInt32s
) -> None:
    for place in range(len(indexes)):
        found = slots[_slot_for(slots, shift, distinct, indexes, place)]
        codes[place] = found - 1 if found else NO_INDEX
