"""The two byte formats in which the steps of a MapReduce task pass pairs to each other.

A *pair block* holds records of `u32 key size, u32 value size, key, value`. A *group block* holds whole
groups in order of key, each as `u32 key size, u64 size of its runs, key, runs`. A *run* is a value with the
number of times that it came in a row: `u32 repeats, u32 value size, value`. In both formats, the top bit of
a key's size says that `u32 size, original` follows the key: the object that the key's bytes stand for.

Numbers are little-endian and unaligned. Every block ends with `SPARE` bytes that mean nothing, so that a
kernel may load whole words. A block is good only until the next one is asked for.
"""

import struct
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from shoal.jit.intrinsics import copy_items, load_word, store_uint32, store_word
from shoal.jit.kernel import inline
from shoal.jit.signatures import UInt8s

PairBlock: TypeAlias = UInt8s
GroupBlock: TypeAlias = UInt8s

SPARE = 16
PAIR_HEADER, GROUP_HEADER, RUN_HEADER, ORIGINAL_HEADER = 8, 12, 8, 4
HAS_ORIGINAL = 1 << 31
MOST_REPEATS = (1 << 32) - 1
#: Pair blocks of about this size stay in the processor's cache between their writer and their reader.
PAIR_BLOCK_BYTES = 1 << 18


def new_block(size: int) -> UInt8s:
    """A block with room for `size` bytes."""
    return np.empty(size + SPARE, np.uint8)


def filled(block: UInt8s, size: int) -> UInt8s:
    """The first `size` bytes as a block, with no copy."""
    return block[: size + SPARE]


def with_room(block: UInt8s, used: int, more: int) -> UInt8s:
    """The block itself if `more` bytes fit after the `used` ones, and otherwise a larger copy of those."""
    if used + more <= size_of(block):
        return block
    larger = new_block(max(used + more + more // 8, 2 * used))
    larger[:used] = block[:used]
    return larger


def head_of(block: GroupBlock, at: int, runs_size: int) -> UInt8s:
    """A copy of a group's header, key and original, for runs of another size."""
    head = block[at : read_group(block, at)[2]].copy()
    store_word(head, 4, runs_size)
    return head


def block_of(data: bytes | bytearray | memoryview) -> UInt8s:
    """A copy of whole records or groups, as a block."""
    block = np.zeros(len(data) + SPARE, np.uint8)
    block[:-SPARE] = np.frombuffer(data, np.uint8)
    return block


@inline
def size_of(block: UInt8s) -> int:
    """Where its records or groups end."""
    return len(block) - SPARE


@inline
def load_uint32(block: UInt8s, at: int) -> int:
    return int(np.int64(load_word(block, at) & np.uint64(0xFFFFFFFF)))


@inline
def read_pair(block: PairBlock, at: int) -> tuple[int, int, int, int]:
    """The start and size of the key, and those of the value, at whose end the next record starts."""
    key_size = load_uint32(block, at) & HAS_ORIGINAL - 1
    return at + PAIR_HEADER, key_size, _after_key(block, at, at + PAIR_HEADER), load_uint32(block, at + 4)


@inline
def read_group(block: GroupBlock, at: int) -> tuple[int, int, int, int]:
    """The start and size of the key, and the start and end of the runs. The next group starts at that end."""
    runs = _after_key(block, at, at + GROUP_HEADER)
    key_size = load_uint32(block, at) & HAS_ORIGINAL - 1
    return at + GROUP_HEADER, key_size, runs, runs + int(np.int64(load_word(block, at + 4)))


@inline
def read_run(block: GroupBlock, at: int) -> tuple[int, int, int]:
    """The repeats, and the start and size of the value, at whose end the next run starts."""
    return load_uint32(block, at), at + RUN_HEADER, load_uint32(block, at + 4)


@inline
def has_original(block: UInt8s, at: int) -> bool:
    """Whether the record or group that starts at `at` has one."""
    return load_uint32(block, at) >= HAS_ORIGINAL


@inline
def read_original(block: UInt8s, key_end: int) -> tuple[int, int]:
    """Its start and size."""
    return key_end + ORIGINAL_HEADER, load_uint32(block, key_end)


@inline
def _after_key(block: UInt8s, at: int, key: int) -> int:
    end = key + (load_uint32(block, at) & HAS_ORIGINAL - 1)
    return end + ORIGINAL_HEADER + load_uint32(block, end) if has_original(block, at) else end


@inline
def write_pair_header(block: PairBlock, at: int, key_size: int, value_size: int) -> None:
    """It may be written after the key and the value. Add `HAS_ORIGINAL` to `key_size` if there is one."""
    store_word(block, at, key_size | value_size << 32)


@inline
def write_group_header(block: GroupBlock, at: int, key_size: int, runs_size: int) -> None:
    store_uint32(block, at, key_size)
    store_word(block, at + 4, runs_size)


@inline
def write_run_header(block: GroupBlock, at: int, repeats: int, value_size: int) -> None:
    store_word(block, at, repeats | value_size << 32)


@inline
def copy_bytes(block: UInt8s, at: int, source: UInt8s, start: int, size: int) -> None:
    """Both arrays must have `SPARE` bytes after the stretch, and those of `block` may be overwritten."""
    if size <= SPARE:
        low, high = load_word(source, start), load_word(source, start + 8)
        store_word(block, at, low)
        store_word(block, at + 8, high)
    else:
        copy_items(block, at, source, start, size)


def pair_block(pairs: Iterable[tuple[bytes, bytes]]) -> PairBlock:
    return block_of(b"".join(struct.pack("<II", len(key), len(value)) + key + value for key, value in pairs))
