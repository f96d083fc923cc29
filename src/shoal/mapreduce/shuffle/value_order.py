"""Sorts the values of each group, just before a combiner or a reducer gets them. The sort is stable.

A value's *sort key* is bytes that sort as the value does. Python's order has sort keys for integers, floats,
strings and bytes, and for flat tuples and lists of the first three, if all of a group's values have one
*shape*. Any other group is decoded and sorted by Python. A large group is sorted in chunks, which are merged.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from shoal.jit.intrinsics import load_word, store_word, swap_bytes
from shoal.jit.kernel import inline, kernel
from shoal.jit.radix_sort import sort_strings
from shoal.jit.ragged import Ragged, compare_bytes
from shoal.jit.signatures import Int64s, UInt8s, UInt32s
from shoal.mapreduce import values
from shoal.mapreduce.blocks import (
    GROUP_HEADER,
    RUN_HEADER,
    SPARE,
    GroupBlock,
    copy_bytes,
    filled,
    head_of,
    load_uint32,
    new_block,
    read_group,
    read_run,
    size_of,
    write_group_header,
)
from shoal.mapreduce.objects.reading import EncodedValues
from shoal.mapreduce.shuffle.merge import merged, spooled_block
from shoal.mapreduce.shuffle.options import Shuffle, ShuffleLimits, ValueOrder
from shoal.runtime.blame import user_code
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import evicting

#: The shape of values that have no sort keys, or differ in shape. Any other is their tags, four bits each.
_MIXED = -1
_MOST_ITEMS = 14
_SORTING = "sorting a key's values"
_SIGN, _INFINITY = -(2**63), 0x7FF << 52
#: Sorting takes several times the size of the runs, and more in Python.
_CHUNKS_IN_MEMORY, _MOST_CHUNK_BYTES = 8, 8 << 20


class _Runs(NamedTuple):
    """The runs of a block's groups."""

    #: For each group, its first run and its shape.
    firsts: Int64s
    shapes: Int64s
    #: For each run, where it starts in the block, and where its sort key starts in `keys`.
    starts: Int64s
    key_starts: Int64s
    keys: UInt8s


def with_sorted_values(
    blocks: Iterable[GroupBlock], how: Shuffle, limits: ShuffleLimits
) -> Iterator[GroupBlock]:
    if not how.sort_values:
        yield from blocks
        return
    order = how.sort_values if isinstance(how.sort_values, ValueOrder) else None
    chunk_bytes = min(limits.held_bytes // _CHUNKS_IN_MEMORY, _MOST_CHUNK_BYTES)
    for block in blocks:
        at = 0
        while at < size_of(block):
            end = groups_within(block, at, min(chunk_bytes, limits.block_bytes))
            some = filled(block[at:], end - at)
            is_large = end - at > chunk_bytes
            yield _sorted_large(some, order, chunk_bytes, limits) if is_large else _sorted(some, order)
            at = end


def _sorted(block: GroupBlock, order: ValueOrder | None) -> GroupBlock:
    runs = _runs_of(block, order)
    if len(runs.starts) == len(runs.shapes):
        return block
    ranked = _ranked(runs)
    lengths = np.diff(runs.firsts)
    if order and (is_left := (runs.shapes == _MIXED) & (lengths > 1)).any():
        left = np.flatnonzero(np.repeat(is_left, lengths))
        found = EncodedValues(block, runs.starts[left] + RUN_HEADER).objects()
        ranked[left] = left[_ranked_by_python(found, np.cumsum(lengths[is_left]).tolist(), order.key)]
    _permute(block, runs, ranked, permuted := new_block(size_of(block)))
    return permuted


def _ranked_by_python(found: list[Any], ends: list[int], key: Callable[[Any], Any] | None) -> list[int]:
    """The positions of the values, sorted within each group."""
    ranked = []
    with user_code(_SORTING):
        # A comprehension lets a StopIteration from the user's function through, where `map` would end.
        key_at = ([key(value) for value in found] if key else found).__getitem__
        for start, stop in pairwise([0, *ends]):
            ranked += sorted(range(start, stop), key=key_at)
    return ranked


def _runs_of(block: GroupBlock, order: ValueOrder | None) -> _Runs:
    groups, count = _count_runs(block)
    firsts, key_starts = np.empty(groups + 1, np.int64), np.empty(count + 1, np.int64)
    runs = _Runs(
        firsts, np.empty(groups, np.int64), np.empty(count, np.int64), key_starts, new_block(size_of(block))
    )
    _list_runs(block, order is None, order is not None and order.key is not None, runs)
    return runs


def _ranked(runs: _Runs) -> UInt32s:
    return sort_strings(Ragged.of(runs.key_starts, runs.keys), runs.firsts)


def _sorted_large(
    block: GroupBlock, order: ValueOrder | None, chunk_bytes: int, limits: ShuffleLimits
) -> GroupBlock:
    """`block` has one group."""
    _, _, first, end = read_group(block, 0)
    if read_run(block, first)[2] == end - first - RUN_HEADER:
        return block
    cuts = [first]
    while cuts[-1] < end:
        cuts.append(_runs_within(block, cuts[-1], end, chunk_bytes))
        memory.evict()

    def chunks() -> Iterator[GroupBlock]:
        return (_chunk(block, start, stop) for start, stop in evicting(pairwise(cuts)))

    parts: Iterable[Any]
    shapes = {int(_runs_of(chunk, order).shapes[0]) for chunk in chunks()} if order else {0}
    if order and (_MIXED in shapes or len(shapes) > 1):
        ordered = _spooled_apart(_sorted(chunk, order) for chunk in chunks())
        parts = _merged_by_python(ordered, order.key, chunk_bytes)
    else:
        ordered = _spooled_apart(_by_sort_key(chunk, order) for chunk in chunks())
        parts = chain.from_iterable(map(_without_keys, merged(ordered, limits)))
    return spooled_block(chain([head_of(block, 0, end - first)], parts))


def _chunk(block: GroupBlock, start: int, stop: int) -> GroupBlock:
    """A copy of some runs, as a group with an empty key."""
    write_group_header(chunk := new_block(GROUP_HEADER + stop - start), 0, 0, stop - start)
    chunk[GROUP_HEADER:-SPARE] = block[start:stop]
    return chunk


def _spooled_apart(blocks: Iterable[GroupBlock]) -> list[GroupBlock]:
    """The same blocks, mapped from one scratch file."""
    bounds = [0]

    def measured() -> Iterator[GroupBlock]:
        for block in blocks:
            bounds.append(bounds[-1] + len(block))
            yield block

    data = spooled_block(measured())
    return [data[start:stop] for start, stop in pairwise(bounds)]


def _by_sort_key(chunk: GroupBlock, order: ValueOrder | None) -> GroupBlock:
    """The runs of one group, as a group for each sort key."""
    runs = _runs_of(chunk, order)
    block = new_block(size_of(chunk) + GROUP_HEADER * len(runs.starts) + int(runs.key_starts[-1]))
    return filled(block, _group_by_sort_key(chunk, runs, _ranked(runs), block))


def _without_keys(block: GroupBlock) -> Iterator[UInt8s]:
    """The runs of all its groups."""
    _, _, runs, end = read_group(block, 0)
    if end == size_of(block):  # it may be too large to copy
        yield block[runs:end]
    else:
        yield (copy := new_block(size_of(block)))[: _copy_runs(block, copy)]


def _merged_by_python(
    chunks: list[GroupBlock], key: Callable[[Any], Any] | None, size: int
) -> Iterator[bytearray]:
    each = [_keyed_runs(chunk, key, size // len(chunks)) for chunk in chunks]
    runs = heapq.merge(*each, key=itemgetter(0))
    while True:
        part = bytearray()
        with user_code(_SORTING):
            for _, run in runs:
                part += run
                if len(part) >= size:
                    break
        if not part:
            return
        yield part


def _keyed_runs(
    chunk: GroupBlock, key: Callable[[Any], Any] | None, size: int
) -> Iterator[tuple[Any, bytes]]:
    """What each run is sorted by, and its bytes. About `size` bytes are decoded at a time."""
    at = GROUP_HEADER
    while at < size_of(chunk):
        end = _runs_within(chunk, at, size_of(chunk), size)
        some = _chunk(chunk, at, end)
        memory.evict()
        starts, data, at = _runs_of(some, ValueOrder(key)).starts, some.tobytes(), end
        found = EncodedValues(some, starts + RUN_HEADER).objects()
        for value, (start, stop) in zip(found, pairwise([*starts.tolist(), size_of(some)]), strict=True):
            yield key(value) if key else value, data[start:stop]


@kernel
def groups_within(block: GroupBlock, start: int, size: int) -> int:
    """The end of as many groups as fit in `size`, but of one at least."""
    at = read_group(block, start)[3]
    while at < size_of(block) and read_group(block, at)[3] - start <= size:
        at = read_group(block, at)[3]
    return at


@kernel
def _runs_within(block: GroupBlock, start: int, end: int, size: int) -> int:
    """The end of the first run that brings them to `size`."""
    at = start
    while at < end and at - start <= size:
        at += RUN_HEADER + read_run(block, at)[2]
    return at


@kernel
def _count_runs(block: GroupBlock) -> tuple[int, int]:
    """The numbers of groups and of runs."""
    groups = count = at = 0
    while at < size_of(block):
        _, _, at, end = read_group(block, at)
        groups += 1
        while at < end:
            at, count = at + RUN_HEADER + read_run(block, at)[2], count + 1
    return groups, count


@kernel
def _list_runs(block: GroupBlock, by_bytes: bool, by_function: bool, runs: _Runs) -> None:
    firsts, shapes, starts, key_starts, keys = runs
    count = at = key_end = 0
    for group in range(len(shapes)):
        _, _, at, end = read_group(block, at)
        firsts[group], shapes[group] = count, _MIXED if by_function else 0
        while at < end:
            _, value, size = read_run(block, at)
            starts[count], key_starts[count] = at, key_end
            if by_bytes:
                copy_bytes(keys, key_end, block, value, size)
                key_end += size
            elif shapes[group] != _MIXED:
                shape, key_end = _write_sort_key(keys, key_end, block, value, size)
                shapes[group] = shape if count == firsts[group] or shape == shapes[group] else _MIXED
            at, count = value + size, count + 1
    firsts[len(shapes)], key_starts[count] = count, key_end


@inline
def _write_sort_key(keys: UInt8s, end: int, block: GroupBlock, at: int, size: int) -> tuple[int, int]:
    """Returns the value's shape and the key's end. The key is no longer than the value."""
    shape, items = int(np.int64(block[at])), 1
    if shape == values.TEXT or shape == values.BYTES:
        copy_bytes(keys, end, block, at + values.HEADER_BYTES, size - values.HEADER_BYTES)
        return shape, end + size - values.HEADER_BYTES
    if shape == values.TUPLE or shape == values.LIST:
        items, at = load_uint32(block, at + 1), at + values.HEADER_BYTES
    if items > _MOST_ITEMS:
        return _MIXED, end
    for _ in range(items):
        tag, word = int(np.int64(block[at])), int(np.int64(load_word(block, at + 1)))
        shape = shape << 4 | tag
        if tag == values.TEXT:
            # UTF-8 has no byte of 255, so one can be added to each, and a zero can end the text.
            at, length = at + values.HEADER_BYTES, load_uint32(block, at + 1)
            for offset in range(length):
                keys[end + offset] = block[at + offset] + 1
            keys[end + length] = 0
            at, end = at + length, end + length + 1
            continue
        if tag == values.FLOAT and word & ~_SIGN <= _INFINITY:
            word = -(word & ~_SIGN) if word < 0 else word
        elif tag != values.INT:
            return _MIXED, end
        store_word(keys, end, swap_bytes(np.uint64(word ^ _SIGN)))
        at, end = at + values.NUMBER_BYTES, end + 8
    return shape, end


@kernel
def _permute(block: GroupBlock, runs: _Runs, ranked: UInt32s, permuted: GroupBlock) -> None:
    at = 0
    for group in range(len(runs.shapes)):
        first = read_group(block, at)[2]
        copy_bytes(permuted, at, block, at, first - at)
        at = first
        for rank in range(runs.firsts[group], runs.firsts[group + 1]):
            start = runs.starts[ranked[rank]]
            size = RUN_HEADER + read_run(block, start)[2]
            copy_bytes(permuted, at, block, start, size)
            at += size


@kernel
def _group_by_sort_key(chunk: GroupBlock, runs: _Runs, ranked: UInt32s, block: GroupBlock) -> int:
    at = group = last = last_size = 0
    for rank in range(len(ranked)):
        run = np.int64(ranked[rank])
        key, key_size = runs.key_starts[run], runs.key_starts[run + 1] - runs.key_starts[run]
        if rank == 0 or compare_bytes(runs.keys, key, key_size, runs.keys, last, last_size):
            copy_bytes(block, at + GROUP_HEADER, runs.keys, key, key_size)
            group, at, last, last_size = at, at + GROUP_HEADER + key_size, key, key_size
        size = RUN_HEADER + read_run(chunk, runs.starts[run])[2]
        copy_bytes(block, at, chunk, runs.starts[run], size)
        at += size
        write_group_header(block, group, key_size, at - group - GROUP_HEADER - key_size)
    return at


@kernel
def _copy_runs(block: GroupBlock, copy: UInt8s) -> int:
    at = size = 0
    while at < size_of(block):
        _, _, runs, at = read_group(block, at)
        copy_bytes(copy, size, block, runs, at - runs)
        size += at - runs
    return size
