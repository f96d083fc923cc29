"""The characters of UTF-8 text, and what Unicode says of them.

The tables are read from the running Python's own `str`, when a function that needs one is compiled.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain
from operator import index
from typing import Any

import numpy as np

from shoal.jit.python.library.definitions import when_compiling
from shoal.jit.python.library.tables import NumberTable, entry_of, in_two_stages, look_up
from shoal.jit.python.rules import give_up, rarely, unchecked
from shoal.jit.python.texts import byte_at, bytes_between, new_text, put_byte, size_of, text_in

ASCII = 128
CODES = 0x110000
#: White space beyond ASCII. It is listed so that `split` and `strip` need no table of all characters.
WIDE_SPACES = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
SPACES = "\t\n\v\f\r\x1c\x1d\x1e\x1f " + WIDE_SPACES
#: Unicode's other planes are empty or for private use.
_ASSIGNED = (range(0x40000), range(0xE0000, 0xE1000))
#: The rest hold only ideographs.
SCRIPTS = np.r_[0:0x20000, 0xE0000:0xE1000]
_BLOCK = 256


def is_ascii(text: str) -> bool:
    return size_of(text) == len(text)


@unchecked
def byte_after(text: str, byte: int) -> int:
    """Where the next character starts."""
    first = byte_at(text, byte)
    return byte + 1 + (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0)


@unchecked
def byte_before(text: str, byte: int) -> int:
    byte -= 1
    while byte_at(text, byte) & 0xC0 == 0x80:
        byte -= 1
    return byte


def byte_of(text: str, position: int) -> int:
    """Where a character starts, counted from the nearer end."""
    return position if is_ascii(text) else _walk_to(text, position)


@rarely
@unchecked
def _walk_to(text: str, position: int) -> int:
    byte = 0
    if position <= len(text) >> 1:
        while position:
            byte, position = byte_after(text, byte), position - 1
    else:
        byte = size_of(text)
        while position < len(text):
            byte, position = byte_before(text, byte), position + 1
    return byte


@unchecked
def character_between(text: Any, start: int, stop: int) -> str:
    return text_in(text, text._data + start, stop - start, 1)


@unchecked
def characters(text: str) -> Iterator[str]:
    start = 0
    while start < size_of(text):
        stop = byte_after(text, start)
        yield character_between(text, start, stop)
        start = stop


@unchecked
def code_at(text: str, byte: int) -> int:
    code = byte_at(text, byte)
    return code if code < ASCII else _wide_code_at(text, byte)


@rarely
@unchecked
def _wide_code_at(text: str, byte: int) -> int:
    first, second = byte_at(text, byte), byte_at(text, byte + 1) & 0x3F
    if first < 0xE0:
        return (first & 0x1F) << 6 | second
    code = (first & 0x0F) << 12 | second << 6 | byte_at(text, byte + 2) & 0x3F
    return code if first < 0xF0 else code << 6 | byte_at(text, byte + 3) & 0x3F


def code_of(text: str, /) -> int:
    if len(text) != 1:
        raise TypeError("ord() expected a character")
    return code_at(text, 0)


@rarely
@unchecked
def character_of(code: int, /) -> str:
    code = index(code)
    if not 0 <= code < CODES:
        raise ValueError("chr() arg not in range(0x110000)")
    if 0xD800 <= code < 0xE000:
        give_up(ValueError, "compiled text cannot hold a surrogate")
    size = 1 + (code >= ASCII) + (code >= 0x800) + (code >= 0x10000)
    text = new_text(size, 1)
    for place in range(size - 1, 0, -1):
        put_byte(text, place, 0x80 | code & 0x3F)
        code >>= 6
    put_byte(text, 0, code if size == 1 else 0xF00 >> size & 0xFF | code)
    return text


@unchecked
def is_wide_space(code: int) -> bool:
    """Whether it is in `WIDE_SPACES`."""
    return 0x2000 <= code <= 0x200A or code in (0x85, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000)


def text_of(codes: Any) -> str:
    return np.asarray(codes, "<u4").tobytes().decode("utf-32-le", "surrogatepass")


@when_compiling
def ascii_passing(test: Callable[[str], bool]) -> str:
    return "".join(filter(test, map(chr, range(ASCII))))


@cache
def _answers(test: Callable[[str], bool]) -> Any:
    answers = np.zeros(CODES, np.uint8)
    for codes in _ASSIGNED:
        text = text_of(np.arange(codes.start, codes.stop))
        answers[codes.start : codes.stop] = np.frombuffer(bytes(map(test, text)), np.uint8)
    return answers


@when_compiling
def _answer_table(*tests: Callable[[str], bool]) -> tuple[NumberTable, NumberTable]:
    return in_two_stages(np.bitwise_or.reduce([*map(_answers, tests)]))


def passes(test: Any, code: int) -> bool:
    """`test(chr(code))`."""
    return look_up(_answer_table(test), code) != 0


def is_cased(code: int) -> bool:
    return look_up(_answer_table(str.islower, str.istitle), code) != 0


@when_compiling
def _numeral_table() -> tuple[NumberTable, NumberTable]:
    forms = np.full(CODES, ord("?"), np.uint8)
    digits = re.findall(r"\d", text_of(SCRIPTS))
    forms[[*map(ord, digits)]] = [ord("0") + int(digit) for digit in digits]
    forms[:ASCII] = [*bytes(range(ASCII)).lower()]
    forms[[*map(ord, "\t\n\v\f\r" + WIDE_SPACES)]] = ord(" ")
    return in_two_stages(forms)


def in_numeral(code: int) -> int:
    """What `int` and `float` read for a character: ASCII in lower case, " " for any space, or else "?"."""
    return look_up(_numeral_table(), code)


@when_compiling
def _changes(change: Callable[[str], str]) -> tuple[tuple[NumberTable, NumberTable], NumberTable, str]:
    """For each character its number among those that change, or 0; where their forms end; and the forms."""
    everything = text_of(SCRIPTS)
    blocks = (everything[start : start + _BLOCK] for start in range(0, len(everything), _BLOCK))
    cased = chain.from_iterable(block for block in blocks if block.lower() != block.upper())
    forms = {ord(old): change(old) for old in cased if change(old) != old}
    numbers = np.zeros(CODES, np.uint16)
    numbers[[*forms]] = range(1, len(forms) + 1)
    ends = np.cumsum([0, *(len(form.encode()) for form in forms.values())])
    return in_two_stages(numbers), NumberTable(ends), "".join(forms.values())


@unchecked
def changed(change: Any, text: Any, start: int, stop: int) -> str:
    """The character between these bytes after a change of case, as `bytes_between` gives it."""
    numbers, ends, forms = _changes(change)
    if number := look_up(numbers, code_at(text, start)):
        first = entry_of(ends, number - 1)
        return bytes_between(forms, first, entry_of(ends, number))
    return bytes_between(text, start, stop)
