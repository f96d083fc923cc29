"""MapReduce's blocks from plain Python objects, and back."""

import struct
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from shoal.jit.signatures import UInt8s
from shoal.mapreduce.blocks import (
    HAS_ORIGINAL,
    GroupBlock,
    PairBlock,
    block_of,
    has_original,
    read_group,
    read_original,
    read_pair,
    read_run,
    size_of,
)


class EncodedPair(NamedTuple):
    key: bytes
    value: bytes
    original: bytes | None = None


class EncodedGroup(NamedTuple):
    key: bytes
    values: list[bytes]
    original: bytes | None = None


def pair_bytes(key: bytes, value: bytes, original: bytes | None = None) -> bytes:
    """One record of a pair block."""
    key_size, stored = _stored_key(key, original)
    return struct.pack("<II", key_size, len(value)) + stored + value


def pair_block(pairs: Iterable[tuple[bytes, bytes] | EncodedPair]) -> PairBlock:
    return block_of(b"".join(pair_bytes(*pair) for pair in pairs))


def group_block(groups: Iterable[tuple[bytes, list[bytes]] | EncodedGroup]) -> GroupBlock:
    parts = []
    for key, values, original in (EncodedGroup(*group) for group in groups):
        runs = b"".join(struct.pack("<II", len(list(same)), len(it)) + it for it, same in groupby(values))
        key_size, stored = _stored_key(key, original)
        parts += [struct.pack("<IQ", key_size, len(runs)), stored, runs]
    return block_of(b"".join(parts))


def pairs_in(block: PairBlock) -> Iterator[EncodedPair]:
    at = 0
    while at < size_of(block):
        key, key_size, value, value_size = read_pair(block, at)
        original = _original_in(block, at, key + key_size)
        at = value + value_size
        yield EncodedPair(block[key : key + key_size].tobytes(), block[value:at].tobytes(), original)


def groups_in(block: GroupBlock) -> Iterator[EncodedGroup]:
    at = 0
    while at < size_of(block):
        key, key_size, run, end = read_group(block, at)
        values = []
        while run < end:
            repeats, value, value_size = read_run(block, run)
            run = value + value_size
            values += [block[value:run].tobytes()] * repeats
        yield EncodedGroup(
            block[key : key + key_size].tobytes(), values, _original_in(block, at, key + key_size)
        )
        at = end


def _stored_key(key: bytes, original: bytes | None) -> tuple[int, bytes]:
    if original is None:
        return len(key), key
    return len(key) | HAS_ORIGINAL, key + struct.pack("<I", len(original)) + original


def _original_in(block: UInt8s, at: int, key_end: int) -> bytes | None:
    if not has_original(block, at):
        return None
    start, size = read_original(block, key_end)
    return block[start : start + size].tobytes()
