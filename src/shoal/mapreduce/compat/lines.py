"""From blocks of lines to pair blocks, and from pair blocks and group blocks back to lines.

A pair's value starts with a tab, whatever the separator was. It is empty if the line had no separator, and
so such a line comes out as it went in. A key that is not sorted by its own bytes is its pair's original.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.jit.intrinsics import load_word, lowest_bit, store_uint32
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Int64s, UInt8s
from shoal.mapreduce.blocks import (
    HAS_ORIGINAL,
    ORIGINAL_HEADER,
    PAIR_BLOCK_BYTES,
    PAIR_HEADER,
    SPARE,
    GroupBlock,
    PairBlock,
    block_of,
    copy_bytes,
    filled,
    has_original,
    new_block,
    read_group,
    read_original,
    read_pair,
    read_run,
    size_of,
    write_pair_header,
)
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.memory import manager as memory

TAB = b"\t"
TAB_BYTE, LINE_FEED = b"\t\n"
_MINUS, _ZERO = b"-0"
#: A kernel's place in its source: the start of a line, pair or group; the start of a run, if it is inside
#: that group; and how many of that run's repeats are done.
RECORD, RUN, REPEATS_DONE = range(3)
ONES, TOP_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)


def converted(sources: Iterable[UInt8s], convert: Callable[..., int], *settings: Any) -> Iterator[UInt8s]:
    """The blocks that `convert(source, place, target, *settings)` writes, none of them empty.

    That kernel writes what fits in the target, advances `place`, and returns how much it wrote.
    """
    target = new_block(PAIR_BLOCK_BYTES)
    for source in sources:
        place = np.zeros(3, np.int64)
        while place[RECORD] < size_of(source):
            check_cancelled()
            if size := convert(source, place, target, *settings):
                yield filled(target, size)
                memory.evict()  # the source may be mapped from a file
            else:
                target = new_block(2 * len(target))


@dataclass(frozen=True)
class KeySplitter:
    """A line's key is its first `fields` fields, or all of it if there are no more."""

    separator: bytes = TAB
    fields: int = 1
    #: Keys are sorted as the starts of whole lines are, so that the tab after them takes part.
    sorts_tab: bool = False

    def pairs(self, blocks: Iterable[bytes | memoryview]) -> Iterator[PairBlock]:
        """Each block must end with a line feed, unless it is empty."""
        settings = block_of(self.separator), self.fields, self.sorts_tab
        return converted(map(block_of, blocks), _cut_lines, *settings)

    def rejoined(self, blocks: Iterator[bytes], joiner: bytes) -> Iterator[bytes]:
        """The lines with `joiner` between key and value."""
        return blocks if joiner == self.separator else lines_of_pairs(self.pairs(blocks), joiner)


def lines_of_pairs(pairs: Iterable[PairBlock], joiner: bytes) -> Iterator[bytes]:
    return map(content_of, converted(pairs, _join_pairs, block_of(joiner)))


def lines_of_groups(groups: Iterable[GroupBlock], joiner: bytes = TAB) -> Iterator[bytes]:
    """Blocks, none of them empty, with a line for each value."""
    return map(content_of, converted(groups, _join_groups, block_of(joiner)))


def content_of(block: UInt8s) -> bytes:
    return block[:-SPARE].tobytes()


@inline
def line_key(block: UInt8s, at: int, key: int, key_size: int) -> tuple[int, int]:
    """The start and size of the key as its line has it, for the pair or group that starts at `at`."""
    if has_original(block, at):
        return read_original(block, key + key_size)
    return key, key_size


@inline
def starts_with(text: UInt8s, at: int, end: int, start: UInt8s) -> bool:
    """Whether the text from `at` to `end` starts with the content of the block `start`."""
    if at + size_of(start) > end:
        return False
    matched = 0
    while matched < size_of(start) and text[at + matched] == start[matched]:
        matched += 1
    return matched == size_of(start)


@inline
def flag_byte(word: np.uint64, byte: int) -> np.uint64:
    """Sets the top bit of the word's first such byte, and of none before it."""
    differences = word ^ ONES * np.uint64(byte)
    return (differences - ONES) & ~differences & TOP_BITS


@inline
def _find_in_line(text: UInt8s, at: int, byte: int) -> int:
    """The next such byte, or else the end of the line."""
    while True:
        word = load_word(text, at)
        flags = flag_byte(word, byte) | flag_byte(word, LINE_FEED)
        if flags:
            return at + (lowest_bit(flags) >> 3)
        at += 8


@inline
def _end_of_key(text: UInt8s, at: int, separator: UInt8s, fields: int) -> int:
    while True:
        at = _find_in_line(text, at, separator[0])
        if text[at] == LINE_FEED:
            return at
        if size_of(separator) > 1 and not starts_with(text, at, size_of(text), separator):
            at += 1
        elif fields == 1:
            return at
        else:
            at, fields = at + size_of(separator), fields - 1


@kernel
def _cut_lines(
    text: UInt8s, place: Int64s, pairs: PairBlock, separator: UInt8s, fields: int, sorts_tab: bool
) -> int:
    at, size = place[RECORD], 0
    while at < size_of(text):
        key_end = rest = end = _end_of_key(text, at, separator, fields)
        if text[key_end] != LINE_FEED:
            rest += size_of(separator)
            end = _find_in_line(text, rest, LINE_FEED)
        key_size, value_size = key_end - at, end - rest + (rest > key_end)
        value = size + PAIR_HEADER + (2 * key_size + 1 + ORIGINAL_HEADER if sorts_tab else key_size)
        if value + value_size >= size_of(pairs):
            break
        copy_bytes(pairs, size + PAIR_HEADER, text, at, key_size)
        if sorts_tab:
            pairs[size + PAIR_HEADER + key_size] = TAB_BYTE
            store_uint32(pairs, value - key_size - ORIGINAL_HEADER, key_size)
            copy_bytes(pairs, value - key_size, text, at, key_size)
            key_size += 1 + HAS_ORIGINAL
        write_pair_header(pairs, size, key_size, value_size)
        pairs[value] = TAB_BYTE
        copy_bytes(pairs, value + 1, text, rest, end - rest)
        at, size = end + 1, value + value_size
    place[RECORD] = at
    return size


@inline
def _write_line(
    text: UInt8s, at: int, source: UInt8s, key: tuple[int, int], joiner: UInt8s, value: tuple[int, int]
) -> int:
    """`key` and `value` are starts and sizes. Returns the line's size, which is 0 if it does not fit."""
    size = key[1] + (size_of(joiner) + value[1] if value[1] else 1)
    if at + size > size_of(text):
        return 0
    copy_bytes(text, at, source, key[0], key[1])
    if value[1]:
        copy_bytes(text, at + key[1], joiner, 0, size_of(joiner))
        copy_bytes(text, at + size - value[1], source, value[0] + 1, value[1] - 1)
    text[at + size - 1] = LINE_FEED
    return size


@kernel
def _join_pairs(pairs: PairBlock, place: Int64s, text: UInt8s, joiner: UInt8s) -> int:
    at, size = place[RECORD], 0
    while at < size_of(pairs):
        key, key_size, value, value_size = read_pair(pairs, at)
        line_size = _write_line(
            text, size, pairs, line_key(pairs, at, key, key_size), joiner, (value, value_size)
        )
        if not line_size:
            break
        at, size = value + value_size, size + line_size
    place[RECORD] = at
    return size


@kernel
def _join_groups(groups: GroupBlock, place: Int64s, text: UInt8s, joiner: UInt8s) -> int:
    at, run, done, size = place[RECORD], place[RUN], place[REPEATS_DONE], 0
    while at < size_of(groups):
        start, key_size, first_run, end = read_group(groups, at)
        key, run = line_key(groups, at, start, key_size), max(run, first_run)
        while run < end:
            repeats, value, value_size = read_run(groups, run)
            line, line_size = size, _write_line(text, size, groups, key, joiner, (value, value_size))
            if line_size:
                size, done = size + line_size, done + 1
                while done < repeats and size + line_size <= size_of(text):
                    copy_bytes(text, size, text, line, line_size)
                    size, done = size + line_size, done + 1
            if done < repeats:
                break
            run, done = value + value_size, 0
        if run < end:
            break
        at = end
    place[RECORD], place[RUN], place[REPEATS_DONE] = at, run, done
    return size


@inline
def write_decimal(text: UInt8s, at: int, number: int) -> int:
    """Returns where it ends. The number must be greater than -2**63."""
    text[at] = _MINUS
    at, rest = at + (number < 0), abs(number)
    end, shorter = at + 1, rest // 10
    while shorter:
        end, shorter = end + 1, shorter // 10
    for position in range(end - 1, at - 1, -1):
        text[position], rest = _ZERO + rest % 10, rest // 10
    return end
