"""Values as bytes: a tag, and then what the tag needs.

| Tag | Then |
|---|---|
| NONE, FALSE, TRUE | Nothing |
| INT, FLOAT | Eight bytes, little-endian |
| TEXT, BYTES | A 32-bit size and the bytes. TEXT is always valid UTF-8 |
| TUPLE, LIST, DICT | A 32-bit count and the items. A dict has a key and a value for each |
| PICKLE | A 32-bit size and a pickle |

The tags are for exactly those classes. A value that holds anything else, or is nested too deeply, is one
pickle as a whole. The native writers take the address to write at, and return the address after what they
wrote. They may read and write up to seven bytes too many.
"""

import struct
from itertools import chain
from types import NoneType
from typing import Any

from shoal.jit.intrinsics import float_bits
from shoal.jit.kernel import inline
from shoal.jit.packed.addresses import (
    copy_bytes,
    float_of_bits,
    set_byte_at,
    set_uint32_at,
    set_word_at,
    uint32_at,
    word_at,
)
from shoal.mapreduce.pickles import pickled

NONE, FALSE, TRUE, INT, FLOAT, TEXT, BYTES, TUPLE, LIST, DICT, PICKLE = range(11)
#: What a number takes, and what a tag with a size or a count takes.
NUMBER_BYTES, HEADER_BYTES = 9, 5
#: The most containers that lie inside each other.
DEEPEST = 32

_HEADER = struct.Struct("<BI")
_CONTAINERS: dict[type, int] = {tuple: TUPLE, list: LIST, dict: DICT}


@inline
def write_tag(at: int, tag: int) -> int:
    """For NONE, FALSE and TRUE."""
    set_byte_at(at, tag)
    return at + 1


@inline
def write_int(at: int, number: int) -> int:
    set_byte_at(at, INT)
    set_word_at(at + 1, number)
    return at + NUMBER_BYTES


@inline
def write_float(at: int, number: float) -> int:
    set_byte_at(at, FLOAT)
    set_word_at(at + 1, float_bits(number))
    return at + NUMBER_BYTES


@inline
def write_header(at: int, tag: int, count: int) -> int:
    """For TUPLE, LIST and DICT. The items follow."""
    set_byte_at(at, tag)
    set_uint32_at(at + 1, count)
    return at + HEADER_BYTES


@inline
def write_sized(at: int, tag: int, source: int, size: int) -> int:
    """For TEXT and BYTES."""
    at = write_header(at, tag, size)
    if size > 16:
        copy_bytes(at, source, size)
    else:
        set_word_at(at, word_at(source))
        if size > 8:
            set_word_at(at + 8, word_at(source + 8))
    return at + size


@inline
def int_at(at: int) -> int:
    """This and the next two readers take the address of the tag."""
    return word_at(at + 1)


@inline
def float_at(at: int) -> float:
    return float_of_bits(word_at(at + 1))


@inline
def count_at(at: int) -> int:
    """A size or a count. The bytes or items start HEADER_BYTES after the tag."""
    return uint32_at(at + 1)


def encode_value(value: Any) -> bytes:
    try:
        return _plain(value, 0)
    except (TypeError, UnicodeError, struct.error):
        pass
    return pickle_value(value)


def pickle_value(value: Any) -> bytes:
    data = pickled(value)
    return _HEADER.pack(PICKLE, len(data)) + data


def _plain(value: Any, depth: int) -> bytes:
    kind = type(value)
    if kind is NoneType or kind is bool:
        return bytes([NONE if value is None else FALSE + value])
    if kind is int or kind is float:
        return struct.pack("<Bq", INT, value) if kind is int else struct.pack("<Bd", FLOAT, value)
    if kind is str or kind is bytes:
        tag, data = (TEXT, value.encode()) if kind is str else (BYTES, value)
        return _HEADER.pack(tag, len(data)) + data
    if kind not in _CONTAINERS or depth == DEEPEST:
        raise TypeError
    items = chain.from_iterable(value.items()) if kind is dict else value
    return _HEADER.pack(_CONTAINERS[kind], len(value)) + b"".join([_plain(item, depth + 1) for item in items])
