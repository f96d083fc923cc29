"""Hadoop's comparator and partitioners. The KeyFieldBased ones take the `-k`, `-n` and `-r` of `sort`."""

import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

_POSITION = r"(0*[1-9]\d{0,8})(?:\.(\d{1,9}))?([nr]*)"
_KEY = re.compile(rf"-k{_POSITION}(?:,{_POSITION})?")
_NUMBER = re.compile(rb"[ \t]*(-?)0*(\d*)(?:\.(\d*))?")
_INVERTED = bytes(range(255, -1, -1))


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

    def order(self, keys: Sequence[bytes]) -> list[bytes]:
        """Whole keys settle ties, as in `sort`, so different keys never become one."""
        columns = [_sortable([self._part(key, span) for key in keys], span.letters) for span in self.spans]
        whole = _sortable(keys, "r") if self.is_reversed else keys
        return list(map(b"".join, zip(*columns, whole, strict=True)))

    def partition(self, key: bytes, count: int) -> int:
        """Hadoop's own hash, since jobs choose keys for the part files that it gives them."""
        if not self.names_fields:  # then it hashes a Java string
            return _java_hash(key.decode(errors="replace").encode("utf-16")[2:], "H") % count
        return _java_hash(b"".join([self._part(key, span) for span in self.spans]), "b") % count

    def _part(self, key: bytes, span: Span) -> bytes:
        first, first_byte, last, last_byte, _ = span
        fields = key.split(self.separator, max(first, last))
        if first > len(fields):
            return b""
        if first == last and first_byte == 1 and not last_byte:
            return fields[first - 1]
        width = len(self.separator)
        start = sum(map(len, fields[: first - 1])) + (first - 1) * width + first_byte - 1
        if not 0 < last <= len(fields):
            return key[start:]
        stop = sum(map(len, fields[: last - 1])) + (last - 1) * width + (last_byte or len(fields[last - 1]))
        return key[start:stop]


def _sortable(parts: Sequence[bytes], letters: str) -> list[bytes]:
    """No code is the start of another, so they can be joined, and inverting them reverses their order."""
    if "n" in letters:
        codes = list(map(_number_code, parts))
    else:
        codes = [part.replace(b"\0", b"\0\xff") + b"\0\0" for part in parts]
    return [code.translate(_INVERTED) for code in codes] if "r" in letters else codes


def _number_code(text: bytes) -> bytes:
    """Of the decimal number that the text starts with, exactly. Without one, it is 0."""
    found = _NUMBER.match(text)
    assert found
    minus, whole, fraction = found.groups(b"")
    digits = whole + fraction.rstrip(b"0")
    size = len(whole).to_bytes(4) + digits + b"\0"
    return b"-" + size.translate(_INVERTED) if minus and digits else b"0" + size


def hash_partition(key: bytes, count: int) -> int:
    """HashPartitioner's choice. The hash of a Text starts from 1, where a Java string's starts from 0."""
    return _java_hash(key, "b", 1) % count


@lru_cache(1024)
def _java_hash(text: bytes, unit_type: str, code: int = 0) -> int:
    for unit in array(unit_type, text):
        code = (31 * code + unit) & 0x7FFFFFFF
    return code
