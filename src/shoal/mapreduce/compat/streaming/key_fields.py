"""Hadoop's comparator and partitioners. The KeyFieldBased ones take the `-k`, `-n` and `-r` of `sort`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shoal.jit.intrinsics import store_uint32
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Int64s, Matrix, UInt8s
from shoal.mapreduce.blocks import (
    HAS_ORIGINAL,
    ORIGINAL_HEADER,
    PAIR_HEADER,
    GroupBlock,
    PairBlock,
    block_of,
    copy_bytes,
    read_group,
    read_pair,
    size_of,
    write_pair_header,
)
from shoal.mapreduce.compat.lines import RECORD, TAB_BYTE, converted, line_key, starts_with

_POSITION = r"(0*[1-9]\d{0,8})(?:\.(\d{1,9}))?([nr]*)"
_KEY = re.compile(rf"-k{_POSITION}(?:,{_POSITION})?")
_SPACE, _MINUS, _POINT, _ZERO, _NINE = b" -.09"
#: The columns of a table of spans.
_FIRST_FIELD, _FIRST_BYTE, _LAST_FIELD, _LAST_BYTE, _IS_NUMERIC, _IS_REVERSED = range(6)
_REPLACEMENT_CHARACTER = 0xFFFD


class Span(NamedTuple):
    """Fields and bytes count from 1. A last field of 0 is the key's end, and a last byte of 0 the field's."""

    first_field: int
    first_byte: int
    last_field: int
    last_byte: int
    letters: str


@dataclass(frozen=True)
class KeyFields:
    spans: tuple[Span, ...]
    separator: bytes
    is_reversed: bool
    names_fields: bool

    @staticmethod
    def parse(options: str, separator: bytes) -> "KeyFields":
        spans, for_all = [], ""
        for word in re.sub(r"-k\s+", "-k", options).split():
            if re.fullmatch("-[nr]+", word):
                for_all += word[1:]
            elif (found := _KEY.fullmatch(word)) and int(found[2] or 1):
                first, start, letters, last, stop, more = found.groups("")
                spans.append(
                    Span(int(first), int(start or 1), int(last or 0), int(stop or 0), letters + more)
                )
            else:
                raise ValueError(f"has {word}, which is not -n, -r or -kFIELD[.BYTE][nr][,FIELD[.BYTE][nr]]")
        lettered = [
            span._replace(letters=span.letters or for_all) for span in spans or [Span(1, 1, 0, 0, "")]
        ]
        return KeyFields(tuple(lettered), separator, "r" in for_all, bool(spans))

    def partitions(self, groups: GroupBlock, count: int) -> Int64s:
        """Hadoop's own hash, since jobs choose keys for the part files that it gives them."""
        spans = self.table() if self.names_fields else self.table()[:0]
        return _partitions(groups, count, spans, self.separator, 0)

    def table(self) -> Matrix[np.int64]:
        return np.array(
            [(*span[:4], "n" in span.letters, "r" in span.letters) for span in self.spans], np.int64
        )


def in_order(pairs: Iterator[PairBlock], comparator: KeyFields | None) -> Iterator[PairBlock]:
    """The pairs, with keys whose bytes sort in the comparator's order.

    Whole keys settle ties, as in `sort`, so different keys never become one.
    """
    if not comparator:
        return pairs
    settings = comparator.table(), block_of(comparator.separator), comparator.is_reversed
    return converted(pairs, _encode_keys, *settings)


def hash_partitions(groups: GroupBlock, count: int) -> Int64s:
    """HashPartitioner's choice. The hash of a Text starts from 1, where a Java string's starts from 0."""
    return _partitions(groups, count, np.array([(1, 1, 0, 0, 0, 0)], np.int64), b"\t", 1)


def _partitions(
    groups: GroupBlock, count: int, spans: Matrix[np.int64], separator: bytes, seed: int
) -> Int64s:
    codes = np.empty(_count_groups(groups), np.int64)
    _hash_keys(groups, spans, block_of(separator), seed, codes)
    return codes % count


@inline
def _end_of_field(text: UInt8s, at: int, end: int, separator: UInt8s) -> int:
    while at < end and not starts_with(text, at, end, separator):
        at += 1
    return at


@inline
def _start_of_field(text: UInt8s, at: int, end: int, separator: UInt8s, field: int) -> int:
    """It is beyond `end` if there are too few fields."""
    while field > 1 and at <= end:
        at, field = _end_of_field(text, at, end, separator) + size_of(separator), field - 1
    return at


@inline
def _find_span(text: UInt8s, key: int, end: int, separator: UInt8s, span: Int64s) -> tuple[int, int]:
    """Its start and stop in the key."""
    start = min(_start_of_field(text, key, end, separator, span[_FIRST_FIELD]) + span[_FIRST_BYTE] - 1, end)
    stop = end
    if span[_LAST_FIELD]:
        last = _start_of_field(text, key, end, separator, span[_LAST_FIELD])
        stop = last + span[_LAST_BYTE] if span[_LAST_BYTE] else _end_of_field(text, last, end, separator)
    return start, max(start, min(stop, end))


@inline
def _invert(code: UInt8s, start: int, stop: int) -> None:
    """No code is the start of another, so codes can be joined, and inverting them reverses their order."""
    for at in range(start, stop):
        code[at] ^= 0xFF


@inline
def _encode_text(code: UInt8s, at: int, text: UInt8s, start: int, stop: int) -> int:
    for position in range(start, stop):
        code[at], code[at + 1] = text[position], 0xFF
        at += 1 if text[position] else 2
    code[at] = code[at + 1] = 0
    return at + 2


@inline
def _skip_between(text: UInt8s, at: int, stop: int, least: int, most: int) -> int:
    while at < stop and least <= text[at] <= most:
        at += 1
    return at


@inline
def _encode_number(code: UInt8s, at: int, text: UInt8s, start: int, stop: int) -> int:
    """Of the decimal number that the text starts with, exactly. Without one, it is 0.

    The code is a sign, the number of digits before the point, all digits, and a zero byte.
    """
    while start < stop and text[start] in (_SPACE, TAB_BYTE):
        start += 1
    has_minus = start < stop and text[start] == _MINUS
    whole = _skip_between(text, start + int(has_minus), stop, _ZERO, _ZERO)
    point = _skip_between(text, whole, stop, _ZERO, _NINE)
    for byte in range(4):
        code[at + 1 + byte] = (point - whole) >> (24 - 8 * byte) & 0xFF
    copy_bytes(code, at + 5, text, whole, point - whole)
    end = at + 5 + point - whole
    if point < stop and text[point] == _POINT:
        last = _skip_between(text, point + 1, stop, _ZERO, _NINE)
        while text[last - 1] == _ZERO:
            last -= 1
        copy_bytes(code, end, text, point + 1, last - point - 1)
        end += last - point - 1
    code[at], code[end] = _ZERO, 0
    if has_minus and end > at + 5:
        code[at] = _MINUS
        _invert(code, at + 1, end + 1)
    return end + 1


@kernel
def _encode_keys(
    source: PairBlock,
    place: Int64s,
    target: PairBlock,
    spans: Matrix[np.int64],
    separator: UInt8s,
    is_reversed: bool,
) -> int:
    at, size = place[RECORD], 0
    while at < size_of(source):
        key, key_size, value, value_size = read_pair(source, at)
        if size + (len(spans) + 2) * (2 * key_size + 8) + value_size > size_of(target):
            break
        end = size + PAIR_HEADER
        for span in spans:
            start, stop = _find_span(source, key, key + key_size, separator, span)
            code = end
            if span[_IS_NUMERIC]:
                end = _encode_number(target, code, source, start, stop)
            else:
                end = _encode_text(target, code, source, start, stop)
            if span[_IS_REVERSED]:
                _invert(target, code, end)
        code, end = end, _encode_text(target, end, source, key, key + key_size)
        if is_reversed:
            _invert(target, code, end)
        write_pair_header(target, size, end - size - PAIR_HEADER + HAS_ORIGINAL, value_size)
        store_uint32(target, end, key_size)
        copy_bytes(target, end + ORIGINAL_HEADER, source, key, key_size + value_size)
        at, size = value + value_size, end + ORIGINAL_HEADER + key_size + value_size
    place[RECORD] = at
    return size


@inline
def _read_character(text: UInt8s, at: int, end: int) -> tuple[int, int]:
    """The code point of UTF-8, and where it ends. The longest start of a wrong one is replaced as a whole."""
    first = int(np.int64(text[at]))
    if not 0xC2 <= first <= 0xF4:
        return first if first < 0x80 else _REPLACEMENT_CHARACTER, at + 1
    size = 2 if first < 0xE0 else 3 if first < 0xF0 else 4
    least = 0xA0 if first == 0xE0 else 0x90 if first == 0xF0 else 0x80
    most = 0x9F if first == 0xED else 0x8F if first == 0xF4 else 0xBF
    point = first & 0x7F >> size
    for position in range(at + 1, at + size):
        if position == end or not least <= text[position] <= most:
            return _REPLACEMENT_CHARACTER, position
        point, least, most = point << 6 | int(np.int64(text[position])) & 0x3F, 0x80, 0xBF
    return point, at + size


@inline
def _hash_step(code: int, unit: int) -> int:
    return (31 * code + unit) & 0x7FFFFFFF


@inline
def _hash_string(text: UInt8s, at: int, end: int) -> int:
    """Java's hash of the UTF-16 units."""
    code = 0
    while at < end:
        point, at = _read_character(text, at, end)
        if point > 0xFFFF:
            code, point = _hash_step(code, 0xD7C0 + (point >> 10)), 0xDC00 + (point & 0x3FF)
        code = _hash_step(code, point)
    return code


@kernel
def _count_groups(groups: GroupBlock) -> int:
    at = count = 0
    while at < size_of(groups):
        at, count = read_group(groups, at)[3], count + 1
    return count


@kernel
def _hash_keys(
    groups: GroupBlock, spans: Matrix[np.int64], separator: UInt8s, seed: int, codes: Int64s
) -> None:
    """Hashes the signed bytes of the spans. If there are none, it hashes the key as a Java string."""
    at = 0
    for group in range(len(codes)):
        key, key_size, _, end = read_group(groups, at)
        key, key_size = line_key(groups, at, key, key_size)
        code = seed if len(spans) else _hash_string(groups, key, key + key_size)
        for span in spans:
            start, stop = _find_span(groups, key, key + key_size, separator, span)
            for position in range(start, stop):
                code = _hash_step(code, (int(np.int64(groups[position])) ^ 0x80) - 0x80)
        codes[group], at = code, end
