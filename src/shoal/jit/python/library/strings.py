"""Indexing, searching, splitting and joining text. A match of UTF-8 bytes is a match of characters."""

from collections.abc import Iterator
from operator import index
from typing import Any

from shoal.jit.python.library.characters import byte_after, byte_before, byte_of, code_at, passes
from shoal.jit.python.rules import rarely
from shoal.jit.python.texts import byte_at, copy_into, new_text, part_of, size_of

_LINE_BREAKS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"


def character_at(text: str, position: int) -> str:
    position = index(position)
    if not -len(text) <= position < len(text):
        raise IndexError("string index out of range")
    start = byte_of(text, position + len(text) if position < 0 else position)
    return part_of(text, start, byte_after(text, start))


def sliced(text: str, part: slice) -> str:
    start, stop, step = part.indices(len(text))
    if step == 1:
        return part_of(text, byte_of(text, start), byte_of(text, max(start, stop)))
    return "".join(list(text)[part])


def backwards(text: str) -> Iterator[str]:
    stop = size_of(text)
    while stop:
        start = byte_before(text, stop)
        yield part_of(text, start, stop)
        stop = start


@rarely
def repeated(text: str, count: int) -> str:
    count = max(index(count), 0) if text else 0
    result = new_text(size_of(text) * count, len(text) * count)
    for copy in range(count):
        copy_into(result, copy * size_of(text), text)
    return result


@rarely
def join_list(separator: str, parts: list[str]) -> str:
    gaps = max(len(parts) - 1, 0)
    size, length = gaps * size_of(separator), gaps * len(separator)
    for part in parts:
        size, length = size + size_of(part), length + len(part)
    result, byte = new_text(size, length), 0
    for part in parts:
        copy_into(result, byte, part)
        byte += size_of(part)
        if byte < size:
            copy_into(result, byte, separator)
            byte += size_of(separator)
    return result


def join(separator: str, parts: Any, /) -> str:
    return join_list(separator, list(parts))


def _is_at(text: str, wanted: str, byte: int) -> bool:
    if byte < 0 or byte + size_of(wanted) > size_of(text):
        return False
    place = 0
    while place < size_of(wanted) and byte_at(text, byte + place) == byte_at(wanted, place):
        place += 1
    return place == size_of(wanted)


def _search(text: str, wanted: str, byte: int, step: int) -> int:
    """The byte of the first match from this byte on, going forwards or backwards, or -1."""
    while 0 <= byte <= size_of(text) - size_of(wanted):
        if _is_at(text, wanted, byte):
            return byte
        byte += step
    return -1


def _search_back(text: str, wanted: str, stop: int) -> int:
    return _search(text, wanted, stop - size_of(wanted), -1)


def _rest(text: str, byte: int) -> str:
    return part_of(text, byte, size_of(text))


def contains(text: str, wanted: str) -> bool:
    return _search(text, wanted, 0, 1) >= 0


def _window(text: str, start: int | None, end: int | None) -> tuple[str, int]:
    """The part to look in and its position, which is -1 if not even an empty text lies there."""
    if start is None and end is None:
        return text, 0
    first = 0 if start is None else _from_start(text, start)
    last = len(text) if end is None else min(_from_start(text, end), len(text))
    if first > last:
        return "", -1
    return part_of(text, byte_of(text, first), byte_of(text, last)), first


def _from_start(text: str, position: int) -> int:
    return index(position) if position >= 0 else max(index(position) + len(text), 0)


def find(text: str, wanted: str, start: int | None = None, end: int | None = None, /) -> int:
    part, first = _window(text, start, end)
    byte = _search(part, wanted, 0, 1)
    return -1 if byte < 0 else first + len(part_of(part, 0, byte))


def rfind(text: str, wanted: str, start: int | None = None, end: int | None = None, /) -> int:
    part, first = _window(text, start, end)
    byte = _search_back(part, wanted, size_of(part))
    return -1 if byte < 0 else first + len(part_of(part, 0, byte))


def _found(position: int) -> int:
    if position < 0:
        raise ValueError("substring not found")
    return position


def index_of(text: str, wanted: str, start: int | None = None, end: int | None = None, /) -> int:
    return _found(find(text, wanted, start, end))


def rindex(text: str, wanted: str, start: int | None = None, end: int | None = None, /) -> int:
    return _found(rfind(text, wanted, start, end))


def count(text: str, wanted: str, start: int | None = None, end: int | None = None, /) -> int:
    part, first = _window(text, start, end)
    if not wanted:
        return len(part) + (first >= 0)
    total, byte = 0, _search(part, wanted, 0, 1)
    while byte >= 0:
        total, byte = total + 1, _search(part, wanted, byte + size_of(wanted), 1)
    return total


def _has_at_edge(text: str, choices: Any, start: int | None, end: int | None, is_end: bool) -> bool:
    part, first = _window(text, start, end)
    if isinstance(choices, str):
        return first >= 0 and _is_at(part, choices, size_of(part) - size_of(choices) if is_end else 0)
    return any(_has_at_edge(text, choice, start, end, is_end) for choice in choices)


def startswith(text: str, prefix: Any, start: int | None = None, end: int | None = None, /) -> bool:
    return _has_at_edge(text, prefix, start, end, False)


def endswith(text: str, suffix: Any, start: int | None = None, end: int | None = None, /) -> bool:
    return _has_at_edge(text, suffix, start, end, True)


def removeprefix(text: str, prefix: str, /) -> str:
    return _rest(text, size_of(prefix)) if _is_at(text, prefix, 0) else text


def removesuffix(text: str, suffix: str, /) -> str:
    byte = size_of(text) - size_of(suffix)
    return part_of(text, 0, byte) if _is_at(text, suffix, byte) else text


def _is_among(text: str, byte: int, chars: str | None) -> bool:
    if chars is None:
        return passes(str.isspace, code_at(text, byte))
    return contains(chars, part_of(text, byte, byte_after(text, byte)))


@rarely
def _skip(text: str, byte: int, chars: str | None, are_among: bool) -> int:
    """The byte after a run of characters that are, or are not, among these. None stands for white space."""
    while byte < size_of(text) and _is_among(text, byte, chars) == are_among:
        byte = byte_after(text, byte)
    return byte


@rarely
def _skip_back(text: str, byte: int, chars: str | None, are_among: bool) -> int:
    while byte and _is_among(text, byte_before(text, byte), chars) == are_among:
        byte = byte_before(text, byte)
    return byte


def lstrip(text: str, chars: str | None = None, /) -> str:
    return _rest(text, _skip(text, 0, chars, True))


def rstrip(text: str, chars: str | None = None, /) -> str:
    return part_of(text, 0, _skip_back(text, size_of(text), chars, True))


def strip(text: str, chars: str | None = None, /) -> str:
    return rstrip(lstrip(text, chars), chars)


def _check_separator(separator: str) -> None:
    if not separator:
        raise ValueError("empty separator")


def split(text: str, sep: str | None = None, maxsplit: int = -1) -> list[str]:
    parts: list[str] = []
    start, limit = 0, index(maxsplit)
    if sep is None:
        while (start := _skip(text, start, None, True)) < size_of(text):
            stop = size_of(text) if len(parts) == limit else _skip(text, start, None, False)
            parts.append(part_of(text, start, stop))
            start = stop
        return parts
    _check_separator(sep)
    while len(parts) != limit and (stop := _search(text, sep, start, 1)) >= 0:
        parts.append(part_of(text, start, stop))
        start = stop + size_of(sep)
    parts.append(_rest(text, start))
    return parts


def rsplit(text: str, sep: str | None = None, maxsplit: int = -1) -> list[str]:
    parts: list[str] = []
    stop, limit = size_of(text), index(maxsplit)
    if sep is None:
        while stop := _skip_back(text, stop, None, True):
            start = 0 if len(parts) == limit else _skip_back(text, stop, None, False)
            parts.append(part_of(text, start, stop))
            stop = start
    else:
        _check_separator(sep)
        while len(parts) != limit and (start := _search_back(text, sep, stop)) >= 0:
            parts.append(part_of(text, start + size_of(sep), stop))
            stop = start
        parts.append(part_of(text, 0, stop))
    parts.reverse()
    return parts


def splitlines(text: str, keepends: bool = False) -> list[str]:
    lines, start = [], 0
    while start < size_of(text):
        end = stop = _skip(text, start, _LINE_BREAKS, False)
        if stop < size_of(text):
            end = stop + 2 if _is_at(text, "\r\n", stop) else byte_after(text, stop)
        lines.append(part_of(text, start, end if keepends else stop))
        start = end
    return lines


def _around(text: str, separator: str, byte: int) -> tuple[str, str, str]:
    _check_separator(separator)
    return part_of(text, 0, byte), separator, _rest(text, byte + size_of(separator))


def partition(text: str, separator: str, /) -> tuple[str, str, str]:
    byte = _search(text, separator, 0, 1)
    return (text, "", "") if byte < 0 else _around(text, separator, byte)


def rpartition(text: str, separator: str, /) -> tuple[str, str, str]:
    byte = _search_back(text, separator, size_of(text))
    return ("", "", text) if byte < 0 else _around(text, separator, byte)


def replace(text: str, old: str, new: str, count: int = -1, /) -> str:
    if old:
        return join_list(new, split(text, old, count))
    parts, start = [""], 0
    while start < size_of(text) and len(parts) != count:
        parts.append(part_of(text, start, byte_after(text, start)))
        start = byte_after(text, start)
    parts.append(_rest(text, start))
    return join_list(new, parts) if count else text


def translate(text: str, table: dict[int, Any], /) -> str:
    parts = []
    for character in text:
        if ord(character) not in table:
            parts.append(character)
        elif (new := table[ord(character)]) is not None:
            parts.append(new if isinstance(new, str) else chr(new))
    return join_list("", parts)


def maketrans(_: Any, old: str, new: str, dropped: str = "", /) -> dict[int, int | None]:
    if len(old) != len(new):
        raise ValueError("the first two maketrans arguments must have equal length")
    table: dict[int, int | None] = {ord(key): ord(value) for key, value in zip(old, new, strict=True)}
    for character in dropped:
        table[ord(character)] = None
    return table


@rarely
def padded(text: str, before: int, after: int, fill: str) -> str:
    if len(fill) != 1:
        raise TypeError("the fill character must be exactly one character long")
    return repeated(fill, before) + text + repeated(fill, after)


def ljust(text: str, width: int, fill: str = " ", /) -> str:
    return padded(text, 0, index(width) - len(text), fill)


def rjust(text: str, width: int, fill: str = " ", /) -> str:
    return padded(text, index(width) - len(text), 0, fill)


def center(text: str, width: int, fill: str = " ", /) -> str:
    spare = max(index(width) - len(text), 0)
    before = (spare + index(width) % 2) // 2
    return padded(text, before, spare - before, fill)


def zfill(text: str, width: int, /) -> str:
    byte = int(_is_at(text, "-", 0) or _is_at(text, "+", 0))
    return part_of(text, 0, byte) + repeated("0", index(width) - len(text)) + _rest(text, byte)
