"""Splitting text. The parts share its memory."""

from collections.abc import Iterator
from operator import index
from typing import Any

from shoal.jit.python.library.characters import SPACES, byte_after, code_at, is_ascii, is_wide_space
from shoal.jit.python.library.strings import check_separator, is_at, search_back, skip, skip_back
from shoal.jit.python.lists import list_with_room
from shoal.jit.python.rules import rarely, unchecked
from shoal.jit.python.texts import byte_at, part_of, size_of
from shoal.jit.python.windows import (
    WIDEST,
    after_last_bit,
    among,
    between,
    first_bit,
    first_bits,
    load_window,
)

_LINE_BREAKS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
#: A list of parts starts with room for so many, which keeps it among the blocks that `malloc` has at hand.
USUAL_PARTS = 24


@unchecked
def _widest_at(text: Any, byte: int) -> Any:
    return load_window(text._data + byte, text._size - byte, WIDEST)


@rarely
@unchecked
def _wide_spaces(text: str, byte: int, marks: int) -> int:
    """The mask of the white space among the characters that start at the marks, and end in the window."""
    spaces = 0
    while marks:
        start, marks = first_bit(marks), marks & marks - 1
        stop = byte_after(text, byte + start) - byte
        if stop <= WIDEST and is_wide_space(code_at(text, byte + start)):
            spaces |= first_bits(stop) ^ first_bits(start)
    return spaces


@unchecked
def _spaces(text: str, byte: int) -> int:
    """The mask of white space, and of all that lies beyond the text."""
    window, inside = _widest_at(text, byte), first_bits(size_of(text) - byte)
    spaces = among(window, SPACES) | ~inside
    if is_ascii(text):
        return spaces
    return spaces | _wide_spaces(
        text, byte, (between(window, 0xC2, 0xC2) | between(window, 0xE1, 0xE3)) & inside
    )


@rarely
@unchecked
def _next_space(text: str, byte: int) -> int:
    """The windows overlap, so that each character lies wholly in one."""
    while not (spaces := _spaces(text, byte)):
        byte += WIDEST - 2
    return byte + first_bit(spaces)


@unchecked
def _word_bounds(text: str, limit: int) -> Iterator[tuple[int, int]]:
    """Each window begins after the last space of the one before, so no word lies in two."""
    starts = stops = first = last = following = 0
    while True:
        while not stops:
            if following >= size_of(text):
                return
            spaces, first = _spaces(text, following), following
            follow_space = spaces << 1 | 1
            starts, stops = follow_space & ~spaces, spaces & ~follow_space
            last, following = first, first + after_last_bit(spaces)
            if not spaces:  # The word is longer than a window.
                following, stops = _next_space(text, first), 1
                last = following
        start, stop = first + first_bit(starts), last + first_bit(stops)
        starts, stops = starts & starts - 1, stops & stops - 1
        if limit == 0:
            stop, following, stops = size_of(text), size_of(text), 0
        limit -= limit > 0
        yield start, stop


@unchecked
def _field_bounds(text: str, separator: str, limit: int) -> Iterator[tuple[int, int]]:
    start, marks, first = 0, 0, -WIDEST
    while start <= size_of(text):
        while not marks and first + WIDEST < size_of(text):
            first, head = first + WIDEST, byte_at(separator, 0)
            marks = between(_widest_at(text, first), head, head) & first_bits(size_of(text) - first)
        stop = size_of(text)
        if marks and limit != 0:
            stop, marks = first + first_bit(marks), marks & marks - 1
            if size_of(separator) > 1 and (stop < start or not is_at(text, separator, stop)):
                continue
        limit -= limit > 0
        yield start, stop
        start = stop + size_of(separator)


def bounds(text: str, separator: str | None, limit: int) -> Iterator[tuple[int, int]]:
    """The bytes at which each part starts and stops. The separator's type says whether it is None."""
    return _word_bounds(text, limit) if separator is None else _field_bounds(text, separator, limit)


def _listed(text: str, places: Iterator[tuple[int, int]]) -> list[str]:
    parts = list_with_room(USUAL_PARTS)
    for start, stop in places:
        parts.append(part_of(text, start, stop))
    return parts


def split(text: str, sep: str | None = None, maxsplit: int = -1) -> list[str]:
    if sep is None:
        return _listed(text, _word_bounds(text, index(maxsplit)))
    check_separator(sep)
    return _listed(text, _field_bounds(text, sep, index(maxsplit)))


def rsplit(text: str, sep: str | None = None, maxsplit: int = -1) -> list[str]:
    parts: list[str] = []
    stop, limit = size_of(text), index(maxsplit)
    if sep is None:
        while stop := skip_back(text, stop, SPACES, True):
            start = 0 if len(parts) == limit else skip_back(text, stop, SPACES, False)
            parts.append(part_of(text, start, stop))
            stop = start
    else:
        check_separator(sep)
        while len(parts) != limit and (start := search_back(text, sep, stop)) >= 0:
            parts.append(part_of(text, start + size_of(sep), stop))
            stop = start
        parts.append(part_of(text, 0, stop))
    parts.reverse()
    return parts


def splitlines(text: str, keepends: bool = False) -> list[str]:
    lines, start = [], 0
    while start < size_of(text):
        end = stop = skip(text, start, _LINE_BREAKS, False)
        if stop < size_of(text):
            end = stop + 2 if is_at(text, "\r\n", stop) else byte_after(text, stop)
        lines.append(part_of(text, start, end if keepends else stop))
        start = end
    return lines
