"""Parquet pages of short string ids, in Snappy's format but without its search for matches.

Ids such as crm-9f2c41d07be35a68 share a prefix and then differ at random. Snappy spends most of its time on
chance matches in the random part, which save little. Here a value copies its length and prefix from the last
one that was like it, and the rest is a literal. Any reader decodes that as it does other Snappy.
"""

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import allocate, text_buffers
from shoal.formats.write.thrift import varint
from shoal.jit.intrinsics import copy_items, lowest_bit, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.ragged import Ragged, Strings, load_bytes, span_of, value_count
from shoal.jit.signatures import Int64s, UInt8s

#: With the four bytes of its length, such a value fits in a literal whose tag is one byte.
_LONGEST = 56
#: A copy's distance has 16 bits.
_FARTHEST = 0xFFFF
_KINDS = 256


def are_short(ids: pa.Array) -> bool:
    is_text = ids.type in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())
    return is_text and not ids.null_count and np.diff(text_buffers(ids)[0]).max(initial=0) <= _LONGEST


def page_of(ids: pa.Array, is_nullable: bool) -> tuple[list[bytes | np.ndarray], int]:
    """The parts of a compressed page of ids that `are_short`, and its size when it is decompressed."""
    strings, levels = Ragged.of(*text_buffers(ids)), b""
    if is_nullable:  # one run of ones says that no value is null
        run = varint(len(ids) << 1) + b"\1"
        levels = len(run).to_bytes(4, "little") + run
    size = len(levels) + 4 * len(ids) + strings.item_count
    packed = allocate(size + len(ids), np.uint8)
    count = _compress(strings.loadable(), np.full(_KINDS, -1), packed)
    return [varint(size), levels and bytes([len(levels) - 1 << 2]) + levels, packed[:count]], size


@inline
def _prefix_length(text: UInt8s, one: int, other: int, length: int) -> int:
    for done in range(0, length, 8):
        differing = load_bytes(text, one + done, length - done) ^ load_bytes(
            text, other + done, length - done
        )
        if differing:
            return done + (lowest_bit(differing) >> 3)
    return length


@inline
def _put_copy(packed: UInt8s, end: int, count: int, distance: int) -> int:
    """A short copy from nearby takes two bytes, and another three. Returns the new end."""
    is_short = (count < 12) & (distance < 2048)
    packed[end] = distance >> 8 << 5 | count - 4 << 2 | 1 if is_short else count - 1 << 2 | 2
    packed[end + 1], packed[end + 2] = distance, distance >> 8
    return end + 3 - is_short


@kernel
def _compress(ids: Strings, latest: Int64s, packed: UInt8s) -> int:
    """`latest` has the last position of each kind of id, by its length and its first byte."""
    end = 0
    for position in range(value_count(ids)):
        start, length = span_of(ids, position)
        kind = to_word(7 * length + np.int64(load_bytes(ids.items, start, min(length, 1))) & _KINDS - 1)
        other, latest[kind] = latest[kind], position
        other_start, other_length = span_of(ids, max(other, 0))
        distance, shared = start - other_start + 4 * (position - other), 0
        if other >= 0 and other_length == length and distance <= _FARTHEST:
            shared = _prefix_length(ids.items, start, other_start, length)
            end = _put_copy(packed, end, 4 + shared, distance)
            packed[end] = length - shared - 1 << 2
            end += shared < length
        else:
            packed[end], packed[end + 1] = length + 3 << 2, length
            packed[end + 2] = packed[end + 3] = packed[end + 4] = 0
            end += 5
        copy_items(packed, end, ids.items, start + shared, length - shared)
        end += length - shared
    return end
