"""Merges sorted group blocks into one stream of groups, with a tree of losers (Knuth, 5.4.1).

The groups of one key are joined in the order of their blocks. The merge first lists the next groups, and then
copies them, so it knows beforehand whether a group is too large for memory.

A touch of a mapped file may bring 2 MiB into the process, which is too much for each of many blocks. These
are read through *windows*: small copies of their next groups. Of a group that is larger than a window, only
the head is copied.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from shoal.jit.intrinsics import copy_items, load_word, prefetch, store_word, swap_bytes, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.ragged import compare_bytes
from shoal.jit.signatures import Int64s, UInt8s, UInt64s
from shoal.mapreduce.blocks import (
    GROUP_HEADER,
    HAS_ORIGINAL,
    SPARE,
    GroupBlock,
    copy_bytes,
    filled,
    head_of,
    load_uint32,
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
_TOUCHED_BYTES, _MOST_WINDOW_BYTES = 2 << 20, 1 << 18


class _Tree(NamedTuple):
    #: The stretch of addresses in which all the blocks lie. Only their own bytes may be read.
    memory: UInt8s
    #: For each block: where its next group starts, and where the groups in its window end.
    heads: Int64s
    stops: Int64s
    #: For each block: the start and end of what has not been in its window yet.
    rests: Int64s
    ends: Int64s
    #: For each block: two words that sort as its next key does.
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
    merge, output, used = _Merge(blocks, limits.held_bytes), new_block(0), 0
    for listed, size, last, last_size in evicting(merge.lists(limits.block_bytes)):
        is_large = last_size > min(limits.block_bytes, merge.window_bytes)
        output = with_room(output, used, size - last_size if is_large else size)
        used += _join(merge.tree.memory, listed[:last] if is_large else listed, output[used:])
        if used and (is_large or 2 * used >= limits.block_bytes):
            yield filled(output, used)
            used = 0
        if is_large and last_size > limits.held_bytes:
            yield spooled_block(merge.parts_of(listed[last:]))
        elif is_large:
            output = with_room(output, 0, last_size)
            merge.copy(listed[last:], output)
            yield filled(output, last_size)
    if used:
        yield filled(output, used)


class _Merge:
    def __init__(self, blocks: Sequence[GroupBlock], room: int) -> None:
        count = len(blocks)
        has_windows = room < min(sum(map(len, blocks)), 2 * count * _TOUCHED_BYTES)
        self.window_bytes = min(room // count, _MOST_WINDOW_BYTES) if has_windows else room
        self._windows = new_block(count * (self.window_bytes + SPARE) if has_windows else 0)
        #: The tree has only their addresses.
        self._kept = [*blocks, self._windows]
        addresses = np.array([block.ctypes.data for block in self._kept])
        starts = addresses - addresses.min()
        ends = starts + [size_of(block) for block in self._kept]
        memory = as_strided(self._kept[addresses.argmin()], (ends.max() + SPARE,), writeable=False)
        self._first_window, starts, ends = int(starts[-1]), starts[:-1], ends[:-1]
        stops, (firsts, seconds) = starts if has_windows else ends, np.empty((2, count), np.uint64)
        self.tree = _Tree(
            memory, starts, stops.copy(), stops.copy(), ends, firsts, seconds, np.empty_like(ends)
        )
        #: From the start of each head that is alone in its window to the start of its group.
        self._wholes: dict[int, int] = {}

    def lists(self, wanted: int) -> Iterator[tuple[Int64s, int, int, int]]:
        """What `_list_groups` gives, with the list in the place of its length."""
        tree = self.tree
        listed, winners = (
            np.empty(_MOST_LISTED + len(tree.heads), np.int64),
            np.empty(2 * len(tree.heads), np.int64),
        )
        while True:
            for block in evicting(
                np.flatnonzero((tree.heads >= tree.stops) & (tree.rests < tree.ends)).tolist()
            ):
                self._refill(block)
            _build(tree, winners)
            count, size, last, last_size = _list_groups(tree, wanted, listed)
            if not count:
                return
            yield listed[:count], size, last, last_size

    def _refill(self, block: int) -> None:
        start, whole = block * (self.window_bytes + SPARE), int(self.tree.rests[block])
        window = self._windows[start : start + self.window_bytes + SPARE]
        self._wholes.pop(self._first_window + start, None)
        if _fill_window(self.tree, block, window, self._first_window + start):
            self._wholes[self._first_window + start] = whole

    def parts_of(self, listed: Int64s) -> Iterator[UInt8s]:
        """The bytes of the one group that these make."""
        memory, starts = self.tree.memory, np.maximum(listed, ~listed).tolist()
        spans = [read_group(memory, at)[2:] for at in starts]
        yield head_of(memory, starts[0], sum(end - runs for runs, end in spans))
        for at, (runs, end) in evicting(zip(starts, spans, strict=True)):
            shift = self._wholes.get(at, at) - at
            yield memory[runs + shift : end + shift]

    def copy(self, listed: Int64s, block: GroupBlock) -> None:
        """Write the one group that these make."""
        if self._wholes.keys().isdisjoint(np.maximum(listed, ~listed).tolist()):
            _join(self.tree.memory, listed, block)
            return
        at = 0
        for part in self.parts_of(listed):
            block[at : at + len(part)] = part
            at += len(part)


@kernel
def _fill_window(tree: _Tree, block: int, window: UInt8s, window_start: int) -> bool:
    """Returns whether it holds only the head of a group. A head that is too long for it stays where it is."""
    start = tree.rests[block]
    _, _, runs, end = read_group(tree.memory, start)
    size, fits = runs - start, end - start <= size_of(window)
    if fits:
        size = min(size_of(window), tree.ends[block] - start)
    if size <= size_of(window):
        copy_items(window, 0, tree.memory, start, size + SPARE)
    else:
        window_start = start
    stop = end - start
    # The window has been read in order, so walking it is quicker than walking the block.
    while fits and stop < size:
        key_end = stop + GROUP_HEADER + (load_uint32(window, stop) & ~HAS_ORIGINAL)
        if key_end > size or read_group(window, stop)[3] > size:
            break
        stop = read_group(window, stop)[3]
    tree.heads[block], tree.stops[block], tree.rests[block] = window_start, window_start + stop, start + stop
    return not fits and window_start != start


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
    return compare_bytes(
        memory, key + _CACHED, size - _CACHED, memory, other_key + _CACHED, other_size - _CACHED
    )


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

    It stops at a new key, once they fill `wanted` bytes or a window is used up. Returns their number and
    their size when joined, and for the last key, its first place in the list and its size.
    """
    memory, heads, stops, _, _, firsts, seconds, losers = tree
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
        if end == stops[to_word(winner)]:
            wanted = 0
        _load_head(tree, winner)
        node = winner + len(heads) >> 1
        while node:
            loser = losers[to_word(node)]
            change = (loser ^ winner) & -np.int64(_wins(tree, loser, winner))
            losers[to_word(node)], winner = loser ^ change, winner ^ change
            node >>= 1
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
