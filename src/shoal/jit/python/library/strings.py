"""Indexing, searching, stripping and joining text. A match of UTF-8 bytes is a match of characters."""

from collections.abc import Iterator
from operator import index
from typing import Any

from shoal.jit.python.heap import set_item
from shoal.jit.python.library.characters import (
    SPACES,
    byte_after,
    byte_before,
    byte_of,
    character_between,
    is_ascii,
)
from shoal.jit.python.library.tables import NumberTable, entry_of
from shoal.jit.python.lists import list_with_room
from shoal.jit.python.rules import rarely, unchecked
from shoal.jit.python.texts import (
    byte_at,
    bytes_between,
    concatenated,
    copy_into,
    has_at,
    new_text,
    part_of,
    put_byte,
    size_of,
    window_at,
    within,
    written,
)
from shoal.jit.python.windows import WIDTH, after_last_bit, among, between, count_bits, first_bit, first_bits

#: In a table of bytes, for one that is left out. UTF-8 never has it.
DROPPED = 0xFF
_FIRST_ROOM = 128


@unchecked
def character_at(text: str, position: int) -> str:
    position = index(position)
    if not -len(text) <= position < len(text):
        raise IndexError("string index out of range")
    start = byte_of(text, position + len(text) if position < 0 else position)
    return character_between(text, start, byte_after(text, start))


def between_places(text: str, part: slice) -> str:
    """For a slice that has no step."""
    start, stop, _ = part.indices(len(text))
    return part_of(text, byte_of(text, start), byte_of(text, max(start, stop)))


def sliced(text: str, part: slice) -> str:
    return between_places(text, part) if part.indices(0)[2] == 1 else "".join(list(text)[part])


def backwards(text: str) -> Iterator[str]:
    stop = size_of(text)
    while stop:
        start = byte_before(text, stop)
        yield character_between(text, start, stop)
        stop = start


def listed(text: str) -> list[str]:
    found = list_with_room(len(text))
    for character in text:
        found.append(character)
    return found


@unchecked
def in_order(text: str) -> list[str]:
    """`sorted(text)`. In a short one, a character's place is counted with no branch to mispredict."""
    if not is_ascii(text) or size_of(text) > WIDTH:
        return sorted(listed(text))
    found, window = listed(text), window_at(text, 0)
    for byte in range(size_of(text)):
        code = byte_at(text, byte)
        later = between(window, code, 0xFF) & ~(between(window, code, code) & first_bits(byte))
        set_item(found, count_bits(within(text, 0) & ~later), character_between(text, byte, byte + 1))
    return found


@rarely
def repeated(text: str, count: int) -> str:
    count = max(index(count), 0) if text else 0
    if count <= 1:
        return text if count else ""
    result = new_text(size_of(text) * count, len(text) * count)
    for copy in range(count):
        copy_into(result, copy * size_of(text), text)
    return result


@unchecked
def join_list(separator: str, parts: list[str]) -> str:
    gaps = max(len(parts) - 1, 0)
    size, length = gaps * size_of(separator), gaps * len(separator)
    for part in parts:
        size, length = size + size_of(part), length + len(part)
    result, byte = new_text(size, length), 0
    for part in parts:
        byte = copy_into(result, byte, part)
        if separator and byte < size:
            byte = copy_into(result, byte, separator)
    return result


@rarely
def _enlarged(text: str, size: int, room: int) -> str:
    result = new_text(room, 0)
    copy_into(result, 0, written(text, size, 0))
    return result


@unchecked
def join(separator: str, parts: Any, /) -> str:
    """The parts are copied as they come, with no list of them."""
    result, size, length, is_first = new_text(_FIRST_ROOM, 0), 0, 0, True
    for part in parts:
        if (needed := size + size_of(separator) + size_of(part)) > size_of(result):
            result = _enlarged(result, size, 2 * needed)
        if separator and not is_first:
            size, length = copy_into(result, size, separator), length + len(separator)
        size, length, is_first = copy_into(result, size, part), length + len(part), False
    return written(result, size, length)


@unchecked
def is_at(text: str, wanted: str, byte: int) -> bool:
    return 0 <= byte <= size_of(text) - size_of(wanted) and has_at(text, wanted, byte)


@unchecked
def _candidates(text: str, wanted: str, byte: int) -> int:
    """The mask of the places from this byte on where the first and last bytes match. It has room for one."""
    last = size_of(wanted) - 1
    head, tail = byte_at(wanted, 0), byte_at(wanted, last)
    found = between(window_at(text, byte), head, head) & within(text, byte + last)
    return found & between(window_at(text, byte + last), tail, tail) if last else found


@unchecked
def search(text: str, wanted: str, byte: int) -> int:
    """The byte of the first match from this byte on, or -1."""
    while byte + size_of(wanted) <= size_of(text):
        marks = _candidates(text, wanted, byte) if wanted else 1
        while marks:
            found, marks = byte + first_bit(marks), marks & marks - 1
            if size_of(wanted) <= 2 or has_at(text, wanted, found):
                return found
        byte += WIDTH
    return -1


@unchecked
def search_back(text: str, wanted: str, stop: int) -> int:
    """The byte of the last match that ends by `stop`, or -1."""
    if not wanted:
        return stop
    places = stop - size_of(wanted) + 1
    while places > 0:
        byte = max(places - WIDTH, 0)
        marks = _candidates(text, wanted, byte) & first_bits(places - byte)
        while marks:
            place = after_last_bit(marks) - 1
            if size_of(wanted) <= 2 or has_at(text, wanted, byte + place):
                return byte + place
            marks ^= 1 << place
        places = byte
    return -1


def rest_of(text: str, byte: int) -> str:
    return part_of(text, byte, size_of(text))


def contains(text: str, wanted: str) -> bool:
    return search(text, wanted, 0) >= 0


def _searched(text: str, start: int | None, end: int | None) -> tuple[str, int]:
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
    part, first = _searched(text, start, end)
    byte = search(part, wanted, 0)
    return -1 if byte < 0 else first + len(part_of(part, 0, byte))


def rfind(text: str, wanted: str, start: int | None = None, end: int | None = None, /) -> int:
    part, first = _searched(text, start, end)
    byte = search_back(part, wanted, size_of(part))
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
    part, first = _searched(text, start, end)
    if not wanted:
        return len(part) + (first >= 0)
    total, byte = 0, search(part, wanted, 0)
    while byte >= 0:
        total, byte = total + 1, search(part, wanted, byte + size_of(wanted))
    return total


def _has_at_edge(text: str, choices: Any, start: int | None, end: int | None, is_end: bool) -> bool:
    part, first = _searched(text, start, end)
    if isinstance(choices, str):
        return first >= 0 and is_at(part, choices, size_of(part) - size_of(choices) if is_end else 0)
    return any(_has_at_edge(text, choice, start, end, is_end) for choice in choices)


def startswith(text: str, prefix: Any, start: int | None = None, end: int | None = None, /) -> bool:
    return _has_at_edge(text, prefix, start, end, False)


def endswith(text: str, suffix: Any, start: int | None = None, end: int | None = None, /) -> bool:
    return _has_at_edge(text, suffix, start, end, True)


def removeprefix(text: str, prefix: str, /) -> str:
    return rest_of(text, size_of(prefix)) if is_at(text, prefix, 0) else text


def removesuffix(text: str, suffix: str, /) -> str:
    byte = size_of(text) - size_of(suffix)
    return part_of(text, 0, byte) if is_at(text, suffix, byte) else text


@unchecked
def _start_without(text: str, chars: str) -> int:
    """The byte after a run of the ASCII characters of a constant."""
    byte = 0
    while (run := first_bit(~(among(window_at(text, byte), chars) & within(text, byte)))) == WIDTH:
        byte += WIDTH
    return byte + run


@unchecked
def _stop_without(text: str, chars: str) -> int:
    stop = size_of(text)
    while True:
        byte = max(stop - WIDTH, 0)
        kept = after_last_bit(~among(window_at(text, byte), chars) & first_bits(stop - byte))
        if kept or not byte:
            return byte + kept
        stop = byte


@rarely
def _has_character(chars: str, text: str, start: int, stop: int) -> bool:
    return contains(chars, character_between(text, start, stop))


@rarely
def skip(text: str, byte: int, chars: str, are_among: bool) -> int:
    """The byte after a run of characters that are, or are not, among these."""
    while (
        byte < size_of(text)
        and _has_character(chars, text, byte, after := byte_after(text, byte)) == are_among
    ):
        byte = after
    return byte


@rarely
def skip_back(text: str, byte: int, chars: str, are_among: bool) -> int:
    while byte and _has_character(chars, text, before := byte_before(text, byte), byte) == are_among:
        byte = before
    return byte


def stripped(sides: str, text: str, chars: str | None = None, /) -> str:
    """`sides` has an "l" for the left, and an "r" for the right."""
    given = SPACES if chars is None else chars
    start = 0 if sides == "r" else skip(text, 0, given, True)
    stop = size_of(text) if sides == "l" else skip_back(text, size_of(text), given, True)
    return part_of(text, start, max(start, stop))


def stripped_of_constant(sides: str, text: str, chars: str, are_ascii: bool) -> str:
    if not are_ascii and not is_ascii(text):
        return stripped(sides, text, chars)
    start = 0 if sides == "r" else _start_without(text, chars)
    stop = size_of(text) if sides == "l" else _stop_without(text, chars)
    return part_of(text, start, max(start, stop))


def check_separator(separator: str) -> None:
    if not separator:
        raise ValueError("empty separator")


def _around(text: str, separator: str, byte: int) -> tuple[str, str, str]:
    check_separator(separator)
    return part_of(text, 0, byte), separator, rest_of(text, byte + size_of(separator))


def partition(text: str, separator: str, /) -> tuple[str, str, str]:
    byte = search(text, separator, 0)
    return (text, "", "") if byte < 0 else _around(text, separator, byte)


def rpartition(text: str, separator: str, /) -> tuple[str, str, str]:
    byte = search_back(text, separator, size_of(text))
    return ("", "", text) if byte < 0 else _around(text, separator, byte)


def replace(text: str, old: str, new: str, count: int = -1, /) -> str:
    """The matches are found twice, since their number gives the size."""
    limit, matches, byte = index(count), 0, 0
    while matches != limit and (byte := search(text, old, byte)) >= 0:
        matches, byte = matches + 1, _after_match(text, old, byte)
    if not matches:
        return text
    growth = size_of(new) - size_of(old)
    result = new_text(size_of(text) + matches * growth, len(text) + matches * (len(new) - len(old)))
    _put_replaced(result, text, old, new, matches)
    return result


@unchecked
def _after_match(text: str, old: str, byte: int) -> int:
    """Where the next search starts. An empty text matches before each character, and at the end."""
    if old:
        return byte + size_of(old)
    return byte_after(text, byte) if byte < size_of(text) else byte + 1


@unchecked
def _put_replaced(result: str, text: str, old: str, new: str, matches: int) -> None:
    size = start = byte = 0
    while matches:
        stop = search(text, old, byte)
        size = copy_into(result, copy_into(result, size, bytes_between(text, start, stop)), new)
        start, byte, matches = stop + size_of(old), _after_match(text, old, stop), matches - 1
    copy_into(result, size, bytes_between(text, start, size_of(text)))


@rarely
@unchecked
def translate_bytes(text: str, table: NumberTable) -> str:
    """For a table that changes or drops only ASCII characters, each to one byte."""
    result, size = new_text(size_of(text), 0), 0
    for byte in range(size_of(text)):
        put_byte(result, size, new := entry_of(table, byte_at(text, byte)))
        size += new != DROPPED
    return written(result, size, len(text) - size_of(text) + size)


def _translated(text: str, table: dict[int, Any]) -> Iterator[str]:
    for character in text:
        if ord(character) not in table:
            yield character
        elif (new := table[ord(character)]) is not None:
            yield new if isinstance(new, str) else chr(new)


def translate(text: str, table: dict[int, Any], /) -> str:
    return join("", _translated(text, table))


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
    return concatenated(repeated(fill, before), text, repeated(fill, after))


def ljust(text: str, width: int, fill: str = " ", /) -> str:
    return padded(text, 0, index(width) - len(text), fill)


def rjust(text: str, width: int, fill: str = " ", /) -> str:
    return padded(text, index(width) - len(text), 0, fill)


def center(text: str, width: int, fill: str = " ", /) -> str:
    spare = max(index(width) - len(text), 0)
    before = (spare + index(width) % 2) // 2
    return padded(text, before, spare - before, fill)


def zfill(text: str, width: int, /) -> str:
    byte = int(is_at(text, "-", 0) or is_at(text, "+", 0))
    return concatenated(part_of(text, 0, byte), repeated("0", index(width) - len(text)), rest_of(text, byte))
