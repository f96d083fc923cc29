"""A stable radix sort by 64-bit keys, for one thread. A string's key caches seven of its bytes.

A string key's last byte is how many bytes remain, up to 8, so distinct strings with equal keys both go on.
Each pass is on the highest bits in which a range's keys differ, so that shared prefixes cost little.
"""

from typing import NamedTuple

import numpy as np

from shoal.jit.counting_sort import count_key, next_place, start_cursors
from shoal.jit.indexes import LocalIndex, LocalIndexes
from shoal.jit.intrinsics import prefetch, swap_bytes, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.ragged import Strings, load_bytes, span_of, value_count
from shoal.jit.signatures import Int64s, Matrix, UInt64s

KEY_BYTES = 7

_FEWEST, _FEW = 16, 96
_BUCKETS = 256
_BLOCK = 512


class Keyed(NamedTuple):
    keys: UInt64s
    #: The code of the item that each key is of.
    codes: LocalIndexes

    @classmethod
    def empty(cls, count: int) -> "Keyed":
        return cls(np.empty(count, np.uint64), np.empty(count, LocalIndex))

    def part(self, span: slice) -> "Keyed":
        return Keyed(self.keys[span], self.codes[span])


def sort_strings(strings: Strings, bounds: Int64s | None = None) -> LocalIndexes:
    """The strings' positions in stable order. Each stretch between two `bounds` is sorted apart."""
    count = value_count(strings)
    bounds = np.array([0, count]) if bounds is None else bounds
    keyed = Keyed(np.empty(count, np.uint64), np.arange(count, dtype=LocalIndex))
    load_keys(strings := strings.loadable(), keyed, 0, count, 0)
    sort_ranges(strings, keyed, bounds[:-1], bounds[1:], 0)
    return keyed.codes


def sort_ranges(strings: Strings, keyed: Keyed, starts: Int64s, stops: Int64s, depth: int) -> None:
    """Sort in place. The keys are distinct, or were loaded from the `strings` at `depth`."""
    unsorted = stops - starts > 1
    stack, top = np.empty((len(keyed.keys) // 2 + 1, 3), np.int64), int(np.count_nonzero(unsorted))
    stack[:top, 0], stack[:top, 1], stack[:top, 2] = starts[unsorted], stops[unsorted], depth
    spare = Keyed.empty(max(len(keyed.keys), _FEW))
    _radix_sort(strings, keyed, spare, np.empty(_BUCKETS, np.int64), stack, top)


@kernel
def load_keys(strings: Strings, keyed: Keyed, start: int, stop: int, depth: int) -> None:
    keys, codes = keyed
    for place in range(start, stop):
        if (place - start) % _BLOCK == 0:
            block = codes[place : min(place + _BLOCK, stop)]
            for code in block:
                prefetch(strings.offsets, code)
            for code in block:
                prefetch(strings.items, strings.offsets[code] + depth)
        first, length = span_of(strings, np.int64(codes[place]))
        left = length - depth
        word = load_bytes(strings.items, first + depth, left if left < KEY_BYTES else KEY_BYTES)
        keys[place] = swap_bytes(word) | np.uint64(left if left < 8 else 8)


@kernel
def _radix_sort(
    strings: Strings, keyed: Keyed, spare: Keyed, cursors: Int64s, stack: Matrix[np.int64], top: int
) -> None:
    """The stack starts with `top` ranges, as (start, stop, depth)."""
    keys, codes = keyed
    while top:
        top -= 1
        start, stop, depth = stack[top, 0], stack[top, 1], stack[top, 2]
        differing = np.uint64(0)
        for place in range(to_word(start), to_word(stop)):
            differing |= keys[place] ^ keys[start]
        if differing == 0:
            if keys[start] & np.uint64(0xFF) <= KEY_BYTES:  # the strings are equal
                continue
            load_keys(strings, keyed, start, stop, depth + KEY_BYTES)
            top = _push(stack, top, start, stop, depth + KEY_BYTES)
        elif stop - start <= _FEW:
            if stop - start <= _FEWEST:  # a constant length is unrolled
                _sort_few(keyed, start, stop, spare, cursors, _FEWEST)
            else:
                _sort_few(keyed, start, stop, spare, cursors, _FEW)
            run = start
            for place in range(start + 1, stop + 1):
                if place == stop or keys[place] != keys[run]:
                    top = _push(stack, top, run, place, depth)
                    run = place
        else:
            shift, mask = np.uint64(0), np.uint64(_BUCKETS - 1)
            while differing >> shift > mask:
                shift += np.uint64(1)
            for digit in range(len(cursors)):
                cursors[digit] = 0
            for place in range(to_word(start), to_word(stop)):
                count_key(cursors, keys[place] >> shift & mask)
            start_cursors(cursors, start)
            for place in range(to_word(start), to_word(stop)):
                moved_to = next_place(cursors, keys[place] >> shift & mask)
                spare.keys[moved_to], spare.codes[moved_to] = keys[place], codes[place]
            run = start
            for end in cursors:
                top, run = _push(stack, top, run, end, depth), end
            for place in range(to_word(start), to_word(stop)):
                keys[place], codes[place] = spare.keys[place], spare.codes[place]


@inline
def _sort_few(keyed: Keyed, start: int, stop: int, spare: Keyed, cursors: Int64s, most: int) -> None:
    """A key's place is the number of smaller ones. Counting them takes vector instructions and no branch."""
    keys, codes = keyed.keys[start:stop], keyed.codes[start:stop]
    for at in range(most):
        spare.keys[at], cursors[at] = ~np.uint64(0), at
    for at in range(len(keys)):
        spare.keys[at], spare.codes[at] = keys[at], codes[at]
    for at in range(len(keys)):
        smaller = 0
        for other in range(most):
            smaller += spare.keys[other] < spare.keys[at]
        place = next_place(cursors, smaller)
        keys[place], codes[place] = spare.keys[at], spare.codes[at]


@inline
def _push(stack: np.ndarray, top: int, start: int, stop: int, depth: int) -> int:
    if stop - start < 2:
        return top
    stack[top, 0], stack[top, 1], stack[top, 2] = start, stop, depth
    return top + 1
