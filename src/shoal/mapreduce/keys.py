"""Keys as bytes that sort as the keys do, and are equal in every process when the keys are.

Kinds sort in the order of their tags below. NaN is one key, above all other numbers. No key's bytes begin
another's, so a tuple's are just those of its items in a row, and then a zero.

- A string is its UTF-8 with one added to each byte, and then a zero. So nothing needs an escape.
- A number is the nearest float, big-endian and flipped so that it sorts, and then the side of that float
  on which the number lies. Only a number that is not exactly a float has more.

The bytes give back None, integers of 64 bits, valid strings and tuples of those. Any other key travels with
its original, in the encoding of `values`. The native writers take the address to write at, and return
the address after what they wrote. They may read and write up to seven bytes too many.
"""

import math
import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from reprlib import repr as brief
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np

from shoal.errors import ProgramError
from shoal.jit.intrinsics import float_bits
from shoal.jit.kernel import inline
from shoal.jit.packed.addresses import (
    big_endian_at,
    byte_at,
    float_of_bits,
    set_big_endian_at,
    set_byte_at,
    set_word_at,
    word_at,
)

END, NONE, NUMBER, TEXT, BYTES, _DATE, _CLOCK, _MOMENT, _TIME, _SPAN, _UUID, TUPLE, _SET = range(13)
#: The most that an integer of 64 bits or a float takes.
NUMBER_BYTES = 13

_BELOW, _EXACT, _ABOVE = b"<=>"
_SIGN, _NAN, _ONES = -(2**63), 0x7FF8 << 48, 0x0101010101010101
_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F
_EXACT_FLOATS, _INT64_LIMIT = 2**53, 2.0**63
#: It is added to the distance between a large integer and its float, which is at most 1024.
_MIDDLE = 1 << 15
_INVERTED = bytes(range(255, -1, -1))
_RAISED = bytes([*range(1, 256), 0])
_MICROSECOND = timedelta(microseconds=1)


@inline
def write_tag(at: int, tag: int) -> int:
    """For NONE, and for the TUPLE and END around a tuple's items."""
    set_byte_at(at, tag)
    return at + 1


@inline
def write_text(at: int, source: int, size: int) -> int:
    """It takes `size + 2` bytes."""
    set_byte_at(at, TEXT)
    done = 0
    while True:
        set_word_at(at + 1 + done, word_at(source + done) + _ONES)
        done += 8
        if done >= size:
            return write_tag(at + 1 + size, END)


@inline
def write_float(at: int, number: float) -> int:
    """The key needs its original too."""
    bits = float_bits(number + 0.0) if number == number else _NAN
    set_byte_at(at, NUMBER)
    set_big_endian_at(at + 1, bits ^ (bits >> 63 | _SIGN))
    return write_tag(at + 9, _EXACT)


@inline
def write_int(at: int, number: int) -> int:
    nearest = float(number)
    end = write_float(at, nearest)
    if -_EXACT_FLOATS <= number <= _EXACT_FLOATS:
        return end
    distance = (number >> 1) - int(nearest / 2)
    distance = 2 * distance + (number & 1)
    if not distance:
        return end
    set_byte_at(end - 1, _BELOW if distance < 0 else _ABOVE)
    set_byte_at(end, distance + _MIDDLE >> 8)
    set_byte_at(end + 1, distance + _MIDDLE)
    return write_tag(end + 2, _EXACT)


@inline
def read_int(at: int) -> tuple[int, int]:
    """The integer whose tag is at `at`, and the address after it."""
    bits = big_endian_at(at + 1)
    nearest = float_of_bits(bits ^ (~bits >> 63 | _SIGN))
    if byte_at(at + 9) == _EXACT:
        return int(nearest), at + 10
    half = int(nearest / 2)
    return half + ((byte_at(at + 10) << 8 | byte_at(at + 11)) - _MIDDLE) + half, at + NUMBER_BYTES


@inline
def read_text(at: int, target: int) -> int:
    """Copy the UTF-8 of the string whose tag is at `at`, and return its size, two less than the key."""
    size = 0
    while True:
        word = word_at(at + 1 + size)
        set_word_at(target + size, word - _ONES)
        if (word - _ONES) & ~word & _HIGH_BITS:
            while byte_at(at + 1 + size):
                size += 1
            return size
        size += 8


def encode_key(key: Any) -> bytes:
    kind: type = type(key)
    return _encoder(kind)(key)


@cache
def _encoder(kind: type) -> Callable[[Any], bytes]:
    return next((encoder for kinds, encoder in _ENCODERS if issubclass(kind, kinds)), _refused)


def _refused(key: Any) -> bytes:
    raise ProgramError(
        f"{brief(key)} cannot be a key or a part of one, as a {type(key).__name__} has no order that "
        "all workers share; use None, numbers, strings, bytes, dates, UUIDs, or tuples or frozensets of those"
    )


def _text(key: str) -> bytes:
    return b"%c%b\0" % (TEXT, str.encode(key, "utf-8", "surrogatepass").translate(_RAISED))


def _number(key: Any) -> bytes:
    try:
        nearest = float(key) + 0.0
    except OverflowError:
        nearest = math.inf if key > 0 else -math.inf
    bits = struct.unpack("q", struct.pack("d", nearest))[0] if nearest == nearest else _NAN
    start = struct.pack(">Bq", NUMBER, bits ^ (bits >> 63 | _SIGN))
    if isinstance(key, float) or nearest != nearest or (isinstance(key, int) and key == nearest):
        return b"%b%c" % (start, _EXACT)
    exact, rounded = Decimal(key), Decimal.from_float(nearest)
    if exact == rounded:
        return b"%b%c" % (start, _EXACT)
    start += b"%c" % (_BELOW if exact < rounded else _ABOVE)
    if _EXACT_FLOATS <= abs(nearest) <= _INT64_LIMIT:
        whole = math.floor(exact)
        start += struct.pack(">HB", whole - int(nearest) + _MIDDLE, _EXACT if whole == exact else _ABOVE)
        if whole == exact:
            return start
    return start + _digits(exact)


def _digits(number: Decimal) -> bytes:
    magnitude = (number.adjusted() + 2**63).to_bytes(8)
    magnitude += "".join(map(str, number.as_tuple().digits)).rstrip("0").encode() + b"\0"
    return magnitude.translate(_INVERTED) if number < 0 else magnitude


def _counted(tag: int, number: int) -> bytes:
    """For keys that come down to a whole number."""
    return b"%c%b" % (tag, (number + 2**128).to_bytes(17))


def _moment(key: datetime) -> tuple[int, int]:
    is_naive = key.utcoffset() is None
    since = key - datetime(1970, 1, 1, tzinfo=key.tzinfo if is_naive else UTC)
    return _CLOCK if is_naive else _MOMENT, _nanoseconds(since)


def _nanoseconds(span: timedelta) -> int:
    """Python's own times stop at microseconds, but those of pandas, which tables give, do not."""
    return span // _MICROSECOND * 1000 + getattr(span, "nanoseconds", 0)


_ENCODERS: list[tuple[Any, Callable[[Any], bytes]]] = [
    (NoneType, lambda key: b"%c" % NONE),
    (str, _text),
    (bytes, lambda key: b"%c%b\0\0" % (BYTES, key.replace(b"\0", b"\0\1"))),
    ((int, float, Decimal), _number),
    (np.timedelta64, _refused),  # NumPy takes it for an integer
    ((np.integer, np.bool_), lambda key: _number(key.item())),
    (np.floating, lambda key: _number(float(key))),
    (tuple, lambda key: b"%c%b\0" % (TUPLE, b"".join(map(encode_key, key)))),
    (frozenset, lambda key: b"%c%b\0" % (_SET, b"".join(sorted(map(encode_key, key))))),
    (datetime, lambda key: _counted(*_moment(key))),
    (date, lambda key: _counted(_DATE, key.toordinal())),
    (time, lambda key: _counted(_TIME, _moment(datetime.combine(date(2000, 1, 1), key))[1])),
    (timedelta, lambda key: _counted(_SPAN, _nanoseconds(key))),
    (UUID, lambda key: _counted(_UUID, key.int)),
]
