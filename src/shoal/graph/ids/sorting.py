"""Sorts distinct ids by 64-bit keys. An integer is its own key, and a string's key caches seven of its bytes.

A string key's last byte is how many bytes remain, up to 8, so distinct strings with equal keys both go on.
All threads split a long range together, at a sample of its keys. One thread then sorts each short range by
radix, always on the highest bits in which its keys differ, so that shared prefixes cost little.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shoal.graph.tuning import tuning
from shoal.jit.counting_sort import count_key, next_place, start_cursors
from shoal.jit.indexes import LocalIndex, LocalIndexes
from shoal.jit.intrinsics import prefetch, swap_bytes, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.ragged import Ragged, Strings, load_bytes, span_of
from shoal.jit.signatures import Int64s, Matrix, UInt8s, UInt64s
from shoal.runtime.threads import parallel_map, spans

_FEWEST, _FEW = 16, 96
_BITS = 8
_BUCKETS = 1 << _BITS
_KEY_BYTES = 7
_AHEAD = 16
_BLOCK = 512


class Keyed(NamedTuple):
    keys: UInt64s
    #: The code of the id that each key is of.
    codes: LocalIndexes

    @classmethod
    def empty(cls, count: int) -> "Keyed":
        return cls(np.empty(count, np.uint64), np.empty(count, LocalIndex))

    def part(self, span: slice) -> "Keyed":
        return Keyed(self.keys[span], self.codes[span])


class _Range(NamedTuple):
    keyed: Keyed
    #: Where in the strings the keys start.
    depth: int
    #: All keys are equal, so the strings' next bytes decide.
    is_tied: bool


def sort_ids(keyed: Keyed, strings: Strings | None = None) -> None:
    """Sort in place: by the keys, which are distinct, or else by the `strings` that the codes stand for."""
    waiting, short = [_Range(keyed, -_KEY_BYTES, strings is not None)], []
    texts = Ragged.empty(np.uint8, offset_type=np.int32) if strings is None else strings
    while waiting:
        unsorted = waiting.pop()
        if len(unsorted.keyed.keys) > 16 * tuning.get().grain:
            waiting += _split(unsorted, texts)
        elif len(unsorted.keyed.keys) > 1:
            short.append(unsorted)

    def sort_short(unsorted: _Range) -> None:
        own, depth, is_tied = unsorted
        if is_tied:
            _load_keys(texts, own, 0, len(own.keys), depth := depth + _KEY_BYTES)
        stack = np.empty((len(own.keys) // 2 + 1, 3), np.int64)
        stack[0] = 0, len(own.keys), depth
        _radix_sort(texts, own, Keyed.empty(max(len(own.keys), _FEW)), np.empty(_BUCKETS, np.int64), stack)

    parallel_map(sort_short, short)


def _split(unsorted: _Range, strings: Strings) -> list[_Range]:
    """One pass of a sample sort. Each sampled key has a bucket to itself, so the pass always gets further."""
    keyed, depth, is_tied = unsorted
    count = len(keyed.keys)
    parts = spans(count, max(tuning.get().grain, count >> 8))
    if is_tied:
        depth += _KEY_BYTES
        parallel_map(lambda span: _load_keys(strings, keyed, span.start, span.stop, depth), parts)
    sample = np.sort(keyed.keys[:: count // (8 * _BUCKETS) + 1])
    sample = sample[np.arange(1, _BUCKETS // 2) * len(sample) // (_BUCKETS // 2)]
    bounds = np.sort(np.concatenate([np.zeros(2, np.uint64), sample, sample + np.uint64(1)]))
    buckets = np.empty(count, np.uint8)

    def classify(span: slice) -> Int64s:
        _classify(keyed.keys[span], bounds, buckets[span], counts := np.zeros(_BUCKETS, np.int64))
        return counts

    counts = np.array(parallel_map(classify, parts))
    edges = np.cumsum([0, *counts.sum(axis=0)])
    if np.diff(edges).max() < count:
        spare, cursors = Keyed.empty(count), edges[:-1] + np.cumsum(counts, axis=0) - counts

        def copy_back(span: slice) -> None:
            keyed.keys[span], keyed.codes[span] = spare.part(span)

        parallel_map(
            lambda at: _deal(keyed.part(parts[at]), buckets[parts[at]], cursors[at], spare), range(len(parts))
        )
        parallel_map(copy_back, parts)
    widths = np.diff(bounds, append=np.uint64(0)).tolist()
    return [
        _Range(keyed.part(slice(start, stop)), depth, width == 1)
        for (start, stop), width in zip(pairwise(edges.tolist()), widths, strict=True)
    ]


def ranks_of(codes: LocalIndexes, code_limit: int) -> LocalIndexes:
    """Each code's place among `codes`."""
    ranks = np.empty(code_limit, LocalIndex)
    parallel_map(lambda span: _invert(codes[span], span.start, ranks), spans(len(codes), 1 << 18))
    return ranks


@kernel
def _load_keys(strings: Strings, keyed: Keyed, start: int, stop: int, depth: int) -> None:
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
        word = load_bytes(strings.items, first + depth, left if left < _KEY_BYTES else _KEY_BYTES)
        keys[place] = swap_bytes(word) | np.uint64(left if left < 8 else 8)


@kernel
def _classify(keys: UInt64s, bounds: UInt64s, buckets: UInt8s, counts: Int64s) -> None:
    """A key's bucket is that of the last bound that is no greater. The search has no branch."""
    for position in range(len(keys)):
        bucket = np.uint64(0)
        for bit in range(_BITS):
            step = np.uint64(_BUCKETS >> bit + 1)
            bucket += step * np.uint64(bounds[bucket + step] <= keys[position])
        buckets[position] = bucket
    for bucket in buckets:
        count_key(counts, bucket)


@kernel
def _deal(keyed: Keyed, buckets: UInt8s, cursors: Int64s, dealt: Keyed) -> None:
    for position in range(len(buckets)):
        place = next_place(cursors, buckets[position])
        dealt.keys[place], dealt.codes[place] = keyed.keys[position], keyed.codes[position]


@kernel
def _invert(codes: LocalIndexes, first: int, ranks: LocalIndexes) -> None:
    for position in range(len(codes)):
        if position + 2 * _AHEAD < len(codes):
            prefetch(ranks, codes[position + 2 * _AHEAD])
        ranks[codes[position]] = first + position


@kernel
def _radix_sort(
    strings: Strings, keyed: Keyed, spare: Keyed, cursors: Int64s, stack: Matrix[np.int64]
) -> None:
    """The stack starts with one range, as (start, stop, depth)."""
    keys, codes = keyed
    top = 1
    while top:
        top -= 1
        start, stop, depth = stack[top, 0], stack[top, 1], stack[top, 2]
        differing = np.uint64(0)
        for place in range(to_word(start), to_word(stop)):
            differing |= keys[place] ^ keys[start]
        if differing == 0:
            _load_keys(strings, keyed, start, stop, depth + _KEY_BYTES)
            top = _push(stack, top, start, stop, depth + _KEY_BYTES)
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
