"""Finds ids that come in order by walking beside the sorted ids of a dictionary, with no hash table."""

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import is_text, null_flags, text_buffers, to_numbers
from shoal.graph.ids.dictionary import IdDictionary
from shoal.jit.indexes import NO_GLOBAL_INDEX, GlobalIndex, GlobalIndexes
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.ragged import Ragged, Strings, compare_bytes, span_of
from shoal.jit.signatures import Bools, Int64s, UInt32s
from shoal.runtime.memory import manager as memory

_AHEAD = 24


def can_walk(known: IdDictionary) -> bool:
    """Whether they are integers or text, and are all in this process's memory."""
    is_plain = pa.types.is_integer(known.type) or is_text(known.type)
    if not (is_plain and known.own is known and len(known)):
        return False
    return not memory.bytes_on_disk(*filter(None, known.values.buffers()))


def walk(known: IdDictionary, wanted: pa.Array) -> GlobalIndexes:
    """Each id's index, or NO_GLOBAL_INDEX. If `wanted` is not sorted, known ids may get that too."""
    found = np.full(len(wanted), NO_GLOBAL_INDEX, GlobalIndex)
    if wanted.null_count or not len(wanted):
        return found
    if known.numbers is None:
        _walk(_strings(known.values), _strings(wanted), found)
    elif ((keys := to_numbers(wanted))[1:] >= keys[:-1]).all():
        first, last = known.numbers[:-1].searchsorted(keys[[0, -1]])
        places = first + known.numbers[first:last].searchsorted(keys)
        np.copyto(found, places, where=known.numbers.take(places) == keys)
    return found


def are_at(known: IdDictionary, indexes: np.ndarray, wanted: pa.Array) -> np.ndarray:
    """Whether each id is the known one at its index. A null is not. No string is copied."""
    if known.numbers is None:
        _match(_strings(known.values), indexes, _strings(wanted), flags := np.empty(len(wanted), np.bool_))
    else:
        flags = known.numbers.take(indexes) == to_numbers(wanted)
    return flags & ~null_flags(wanted) if wanted.null_count else flags


def _strings(ids: pa.Array) -> Strings:
    return Ragged.of(*text_buffers(ids)).loadable()


@kernel
def _walk(known: Strings, wanted: Strings, found: Int64s) -> None:
    """A galloping search from the last place. It never goes back, so disorder costs one comparison an id."""
    low, count = 0, len(known.offsets) - 1
    for row in range(len(found)):
        high, step, is_galloping = count, 0, True
        while low < high:
            probe = min(low + step, high - 1) if is_galloping else (low + high) // 2
            sign = _compare(known, probe, wanted, row)
            if sign > 0:
                high, is_galloping = probe, False
            else:
                low, step = probe + 1, 2 * step + 1
            if sign == 0:
                found[row] = probe
                break


@kernel
def _match(known: Strings, indexes: UInt32s, wanted: Strings, flags: Bools) -> None:
    last = len(flags) - 1
    for row in range(len(flags)):
        prefetch(known.offsets, indexes[min(row + 2 * _AHEAD, last)])
        soon = indexes[min(row + _AHEAD, last)]
        prefetch(known.items, known.offsets[soon])
        prefetch(known.items, known.offsets[np.int64(soon) + 1])
        flags[row] = _compare(known, int(np.int64(indexes[row])), wanted, row) == 0


@inline
def _compare(ones: Strings, one: int, others: Strings, other: int) -> int:
    start, length = span_of(ones, one)
    other_start, other_length = span_of(others, other)
    return compare_bytes(ones.items, start, length, others.items, other_start, other_length)
