"""Merges sorted group blocks into one stream of groups, with a tree of losers (Knuth, 5.4.1).

The blocks stay where they are, in memory or mapped from files. The groups of one key are joined in the order
of their blocks. The merge first lists the next groups, and then copies them, so it knows beforehand whether
a group is too large for memory.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from shoal.jit.intrinsics import load_word, prefetch, store_word, swap_bytes, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.ragged import compare_bytes
from shoal.jit.signatures import Int64s, UInt8s, UInt64s
from shoal.mapreduce.blocks import (
    SPARE,
    GroupBlock,
    copy_bytes,
    filled,
    head_of,
    new_block,
    read_group,
    size_of,
    with_room,
)
from shoal.mapreduce.shuffle.options import ShuffleLimits
from shoal.runtime.memory.pieces import byte_pieces, evicting
from shoal.runtime.memory.scratch import spooled

#: The tree caches so many bytes of each block's next key, and then its size, up to one more.
_CACHED = 15
_MOST_LISTED = 1 << 14


class _Tree(NamedTuple):
    #: The stretch of addresses in which all the blocks lie. Only their own bytes may be read.
    memory: UInt8s
    #: For each block: where its next group starts, where it ends, and two words that sort as that key does.
    heads: Int64s
    stops: Int64s
    firsts: UInt64s
    seconds: UInt64s
    #: The block that lost at each node. In the place of node 0 is the winner.
    losers: Int64s


def merged(blocks: Sequence[GroupBlock], limits: ShuffleLimits) -> Iterator[GroupBlock]:
    """No key may come twice in one block."""
    blocks = list(blocks)
    first = 0
    while len(blocks) > limits.fan_in:
        # Only as many are merged early as must be. They are neighbours, so that values keep their order.
        first = first if first + 1 < len(blocks) else 0
        some = slice(first, first + min(limits.fan_in, len(blocks) - limits.fan_in + 1))
        blocks[some] = [spooled_block(block[:-SPARE] for block in _merged(blocks[some], limits))]
        first += 1
    return _merged(blocks, limits)


def spooled_block(parts: Iterable[Any]) -> UInt8s:
    """A block of these bytes, mapped from a scratch file."""
    return spooled(partial(_write, parts))


def _write(parts: Iterable[Any], file: IO[bytes]) -> None:
    for part in parts:
        file.writelines(byte_pieces(part))
    file.write(bytes(SPARE))


def _merged(blocks: Sequence[GroupBlock], limits: ShuffleLimits) -> Iterator[GroupBlock]:
    if not blocks:
        return
    tree, output = _tree_of(blocks), new_block(0)
    listed = np.empty(_MOST_LISTED + len(blocks), np.int64)
    for count, size, last, last_size in evicting(
        iter(lambda: _list_groups(tree, limits.block_bytes, listed), (0, 0, 0, 0))
    ):
        is_large = last_size > limits.block_bytes
        if before := last if is_large else count:
            output = with_room(output, 0, size - is_large * last_size)
            yield filled(output, _join(tree.memory, listed[:before], output))
        if is_large and count - last == 1:
            yield filled(tree.memory[listed[last] :], last_size)
        elif is_large and last_size > limits.held_bytes:
            yield spooled_block(_parts_of(tree.memory, listed[last:count]))
        elif is_large:
            output = with_room(output, 0, last_size)
            yield filled(output, _join(tree.memory, listed[last:count], output))


def _tree_of(blocks: Sequence[GroupBlock]) -> _Tree:
    """It is good for as long as the blocks are kept."""
    starts, count = np.array([block.ctypes.data for block in blocks]), len(blocks)
    heads = starts - starts.min()
    stops = heads + [size_of(block) for block in blocks]
    memory = as_strided(blocks[starts.argmin()], (stops.max() + SPARE,), writeable=False)
    words = np.empty((2, count), np.uint64)
    tree = _Tree(memory, heads, stops, words[0], words[1], np.empty(count, np.int64))
    _build(tree, np.empty(2 * count, np.int64))
    return tree


def _parts_of(memory: UInt8s, listed: Int64s) -> Iterator[UInt8s]:
    """The bytes of one joined group."""
    first, *others = listed.tolist()
    spans = [read_group(memory, at)[2:] for at in (first, *(~at for at in others))]
    yield head_of(memory, first, sum(end - runs for runs, end in spans))
    yield from (memory[runs:end] for runs, end in spans)


@inline
def _load_head(tree: _Tree, block: int) -> None:
    at, ones = tree.heads[to_word(block)], ~np.uint64(0)
    first = second = ones  # after the end
    if at < tree.stops[to_word(block)]:
        key, size, _, end = read_group(tree.memory, at)
        prefetch(tree.memory, end + SPARE)
        low, high = to_word(4 * min(size, 8)), to_word(4 * min(max(size - 8, 0), _CACHED - 8))
        first = swap_bytes(load_word(tree.memory, key)) & ~(ones >> low >> low)
        second = swap_bytes(load_word(tree.memory, key + 8)) & ~(ones >> high >> high)
        second |= to_word(min(size, _CACHED + 1))
    tree.firsts[to_word(block)], tree.seconds[to_word(block)] = first, second


@inline
def _is_long(second: np.uint64) -> bool:
    return bool(second & np.uint64(0xFF) == _CACHED + 1)


@inline
def _compare_rest(memory: UInt8s, one: int, other: int) -> int:
    """Of the long keys of two groups, whose cached bytes are equal."""
    key, size, _, _ = read_group(memory, one)
    other_key, other_size, _, _ = read_group(memory, other)
    return compare_bytes(memory, key + _CACHED, size - _CACHED, other_key + _CACHED, other_size - _CACHED)


@inline
def _wins(tree: _Tree, one: int, other: int) -> bool:
    """It has no branch but for long keys, since the processor could not predict one."""
    first, other_first = tree.firsts[to_word(one)], tree.firsts[to_word(other)]
    second, other_second = tree.seconds[to_word(one)], tree.seconds[to_word(other)]
    if _is_long(second) and (first == other_first) & (second == other_second):
        order = _compare_rest(tree.memory, tree.heads[one], tree.heads[other])
        return order < 0 or (order == 0 and one < other)
    by_second = (second < other_second) | (second == other_second) & (one < other)
    return bool((first < other_first) | (first == other_first) & by_second)


@kernel
def _build(tree: _Tree, winners: Int64s) -> None:
    count = len(tree.heads)
    for block in range(count):
        _load_head(tree, block)
        winners[count + block] = block
    for node in range(count - 1, 0, -1):
        left, right = winners[2 * node], winners[2 * node + 1]
        winners[node], tree.losers[node] = (left, right) if _wins(tree, left, right) else (right, left)
    tree.losers[0] = winners[1]


@kernel
def _list_groups(tree: _Tree, wanted: int, listed: Int64s) -> tuple[int, int, int, int]:
    """List the starts of the next groups, inverted where a group has the key of the one before.

    It stops at a new key, once they fill `wanted` bytes. Returns their number and their size when joined, and
    for the last key, its first place in the list and its size.
    """
    memory, heads, stops, firsts, seconds, losers = tree
    count = size = last = last_start = 0
    winner, last_first, last_second = losers[0], ~np.uint64(0), ~np.uint64(0)
    while heads[to_word(winner)] < stops[to_word(winner)]:
        at, first, second = heads[to_word(winner)], firsts[to_word(winner)], seconds[to_word(winner)]
        _, _, runs, end = read_group(memory, at)
        is_same = (first == last_first) & (second == last_second)
        if _is_long(second) and is_same:
            is_same = _compare_rest(memory, at, listed[last]) == 0
        if (size >= wanted or count >= _MOST_LISTED) and not is_same:
            break
        last, last_start = (last, last_start) if is_same else (count, size)
        listed[count], size = ~at if is_same else at, size + end - (runs if is_same else at)
        count, last_first, last_second = count + 1, first, second
        heads[to_word(winner)] = end
        _load_head(tree, winner)
        node = winner + len(heads) >> 1
        while node:
            loser = losers[to_word(node)]
            change = (loser ^ winner) & -np.int64(_wins(tree, loser, winner))
            losers[to_word(node)], winner = loser ^ change, winner ^ change
            node >>= 1
    losers[0] = winner
    return count, size, last, size - last_start


@kernel
def _join(memory: UInt8s, listed: Int64s, block: GroupBlock) -> int:
    """Copy the listed groups. Returns their size."""
    size = group = group_runs = 0
    for at in listed:
        _, _, runs, end = read_group(memory, max(at, ~at))
        if at >= 0:
            group, group_runs = size, size + runs - at
        start = at if at >= 0 else runs
        copy_bytes(block, size, memory, start, end - start)
        size += end - start
        store_word(block, group + 4, size - group_runs)
    return size
