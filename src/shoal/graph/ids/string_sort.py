"""Sorts distinct byte strings: a radix sort on keys that cache seven bytes at a time.

A key's last byte is how many bytes remain, up to 8, so distinct strings with equal keys both go on.
Each pass splits a range on the highest bits in which its keys differ, so shared prefixes cost little.
"""

from typing import NamedTuple

import numpy as np

from shoal.graph.tuning import tuning
from shoal.jit.counting_sort import count_key, next_place, start_cursors
from shoal.jit.intrinsics import load_word, prefetch, swap_bytes
from shoal.jit.kernel import inline, kernel
from shoal.jit.ragged import Strings, span_of, value_count
from shoal.jit.signatures import Int64s, Matrix, UInt8s, UInt32s, UInt64s
from shoal.runtime.threads import parallel_map

#: Strings are read a word at a time, so their items must have room for this many more bytes.
PADDING = 8
_FEW = 24
_BITS = 8


class _Keyed(NamedTuple):
    keys: UInt64s
    #: The position of the string that each key is of.
    order: UInt32s


def sorted_order(strings: Strings) -> np.ndarray:
    """The positions of the strings, in byte order."""
    count = value_count(strings)
    order = np.arange(count, dtype=np.uint32)
    keys = np.zeros(count, np.uint64)  # all tied, before the first byte

    def refine(task: list[int]) -> list[list[int]]:
        start, stop, depth = task
        size = stop - start
        is_large = size > 4 * tuning.get().grain
        stack = np.empty((1 << _BITS if is_large else size // 2 + 1, 3), np.int64)
        stack[0] = 0, size, depth
        keyed = _Keyed(keys[start:stop], order[start:stop])
        spare = _Keyed(np.empty(size, np.uint64), np.empty(size, np.uint32))
        left = _refine(strings, keyed, spare, np.empty(1 << _BITS, np.int64), stack, is_large)
        return (stack[:left] + np.array([start, start, 0])).tolist()

    tasks = [[0, count, -7]] if count > 1 else []
    while tasks:
        tasks = [task for parts in parallel_map(refine, tasks) for task in parts]
    return order


@inline
def load_bytes(text: UInt8s, position: int, count: int) -> np.uint64:
    """The next `count` bytes, or eight if that is fewer, as a little-endian number."""
    word = load_word(text, position)
    return word if count >= 8 else word & ((np.uint64(1) << np.uint64(8 * count)) - np.uint64(1))


@inline
def _key(text: UInt8s, position: int, remaining: int) -> np.uint64:
    word = load_bytes(text, position, remaining if remaining < 7 else 7)
    return swap_bytes(word) | np.uint64(remaining if remaining < 8 else 8)


@kernel
def _refine(
    strings: Strings, keyed: _Keyed, spare: _Keyed, cursors: Int64s, stack: Matrix[np.int64], one_pass: bool
) -> int:
    """Sort the (start, stop, depth) range on the stack, and return how many unsorted ranges it then holds."""
    keys, order = keyed
    top = 1
    while top:
        top -= 1
        start, stop, depth = stack[top, 0], stack[top, 1], stack[top, 2]
        differing = np.uint64(0)
        for place in range(start, stop):
            differing |= keys[place] ^ keys[start]
        if differing == 0:
            for place in range(start, stop):
                if place + 16 < stop:
                    prefetch(strings.offsets, order[place + 16])
                    prefetch(strings.items, strings.offsets[order[place + 8]] + depth + 7)
                first, length = span_of(strings, np.int64(order[place]))
                keys[place] = _key(strings.items, first + depth + 7, length - depth - 7)
            top = _push(stack, top, start, stop, depth + 7)
        elif stop - start <= _FEW:
            for place in range(start + 1, stop):
                key, moved, hole = keys[place], order[place], place
                while hole > start and keys[hole - 1] > key:
                    keys[hole], order[hole] = keys[hole - 1], order[hole - 1]
                    hole -= 1
                keys[hole], order[hole] = key, moved
            run = start
            for place in range(start + 1, stop + 1):
                if place == stop or keys[place] != keys[run]:
                    top = _push(stack, top, run, place, depth)
                    run = place
        else:
            shift, mask = np.uint64(0), np.uint64((1 << _BITS) - 1)
            while differing >> shift > mask:
                shift += np.uint64(1)
            for digit in range(len(cursors)):
                cursors[digit] = 0
            for place in range(start, stop):
                count_key(cursors, keys[place] >> shift & mask)
            start_cursors(cursors, start)
            for place in range(start, stop):
                moved_to = next_place(cursors, keys[place] >> shift & mask)
                spare.keys[moved_to], spare.order[moved_to] = keys[place], order[place]
            run = start
            for end in cursors:
                top, run = _push(stack, top, run, end, depth), end
            for place in range(start, stop):
                keys[place], order[place] = spare.keys[place], spare.order[place]
        if one_pass:
            break
    return top


@inline
def _push(stack: np.ndarray, top: int, start: int, stop: int, depth: int) -> int:
    if stop - start < 2:
        return top
    stack[top, 0], stack[top, 1], stack[top, 2] = start, stop, depth
    return top + 1
