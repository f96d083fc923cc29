"""Sorts ids by 64-bit keys. An integer is its own key, and a string's key caches seven of its bytes.

All threads split a long range together, at a sample of its keys. One thread then sorts each short range by
radix (see `jit.radix_sort`).
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shoal.graph.tuning import tuning
from shoal.jit.counting_sort import count_key, next_place
from shoal.jit.indexes import LocalIndex, LocalIndexes
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import kernel
from shoal.jit.radix_sort import KEY_BYTES, Keyed, load_keys, sort_ranges
from shoal.jit.ragged import Ragged, Strings
from shoal.jit.signatures import Int64s, UInt8s, UInt64s
from shoal.runtime.threads import parallel_map, spans

_BITS = 8
_BUCKETS = 1 << _BITS
_AHEAD = 16


class _Range(NamedTuple):
    keyed: Keyed
    #: Where in the strings the keys start.
    depth: int
    #: All keys are equal, so the strings' next bytes decide.
    is_tied: bool


def sort_ids(keyed: Keyed, strings: Strings | None = None) -> None:
    """Sort in place: by the keys, which are distinct, or else by the `strings` that the codes stand for."""
    waiting, short = [_Range(keyed, -KEY_BYTES, strings is not None)], []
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
            load_keys(texts, own, 0, len(own.keys), depth := depth + KEY_BYTES)
        sort_ranges(texts, own, np.array([0]), np.array([len(own.keys)]), depth)

    parallel_map(sort_short, short)


def _split(unsorted: _Range, strings: Strings) -> list[_Range]:
    """One pass of a sample sort. Each sampled key has a bucket to itself, so the pass always gets further."""
    keyed, depth, is_tied = unsorted
    count = len(keyed.keys)
    parts = spans(count, max(tuning.get().grain, count >> 8))
    if is_tied:
        depth += KEY_BYTES
        parallel_map(lambda span: load_keys(strings, keyed, span.start, span.stop, depth), parts)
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
        for (start, stop), key, width in zip(pairwise(edges.tolist()), bounds.tolist(), widths, strict=True)
        if width != 1 or key & 0xFF > KEY_BYTES  # Strings that end within equal keys are equal.
    ]


def ranks_of(codes: LocalIndexes, code_limit: int) -> LocalIndexes:
    """Each code's place among `codes`."""
    ranks = np.empty(code_limit, LocalIndex)
    parallel_map(lambda span: _invert(codes[span], span.start, ranks), spans(len(codes), 1 << 18))
    return ranks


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
