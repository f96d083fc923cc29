"""The characters of UTF-8 text, and what Unicode says of them.

The tables are read from the running Python's own `str`, when a function that needs one is compiled.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate, chain
from operator import index
from typing import Any

import numpy as np

from shoal.jit.python.library.definitions import when_compiling
from shoal.jit.python.rules import give_up, rarely
from shoal.jit.python.texts import byte_at, new_text, part_of, put_byte, size_of

ASCII = 128
#: Unicode's other planes are empty or for private use.
_ASSIGNED = (range(0x40000), range(0xE0000, 0xE1000))
_BLOCK = 256


def is_ascii(text: str) -> bool:
    return size_of(text) == len(text)


def byte_after(text: str, byte: int) -> int:
    """Where the next character starts."""
    first = byte_at(text, byte)
    return byte + 1 + (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0)


def byte_before(text: str, byte: int) -> int:
    byte -= 1
    while byte_at(text, byte) & 0xC0 == 0x80:
        byte -= 1
    return byte


def byte_of(text: str, position: int) -> int:
    """Where a character starts, counted from the nearer end."""
    return position if is_ascii(text) else _walk_to(text, position)


@rarely
def _walk_to(text: str, position: int) -> int:
    byte = 0
    if position <= len(text) // 2:
        while position:
            byte, position = byte_after(text, byte), position - 1
    else:
        byte = size_of(text)
        while position < len(text):
            byte, position = byte_before(text, byte), position + 1
    return byte


def characters(text: str) -> Iterator[str]:
    start = 0
    while start < size_of(text):
        stop = byte_after(text, start)
        yield part_of(text, start, stop)
        start = stop


def code_at(text: str, byte: int) -> int:
    code = byte_at(text, byte)
    if code >= ASCII:
        stop = byte_after(text, byte)
        code &= 0x7F >> (stop - byte)
        for place in range(byte + 1, stop):
            code = code << 6 | byte_at(text, place) & 0x3F
    return code


def code_of(text: str, /) -> int:
    if len(text) != 1:
        raise TypeError("ord() expected a character")
    return code_at(text, 0)


@rarely
def character_of(code: int, /) -> str:
    code = index(code)
    if not 0 <= code < 0x110000:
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


@when_compiling
def _ascii_answers(test: Callable[[str], bool]) -> Any:
    return np.array([test(chr(code)) for code in range(ASCII)])


@when_compiling
def _bounds(test: Callable[[str], bool]) -> Any:
    """The codes at which the test's answer changes."""
    answers = np.zeros(_ASSIGNED[-1].stop + 1, bool)
    for codes in _ASSIGNED:
        answers[codes.start : codes.stop] = np.frombuffer(bytes(map(test, _text_of(codes))), bool)
    return np.flatnonzero(np.diff(answers, prepend=False)).astype(np.int32)


def _text_of(codes: range) -> str:
    return np.arange(codes.start, codes.stop, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def passes(test: Any, code: int) -> bool:
    """`test(chr(code))`."""
    return bool(_ascii_answers(test)[code]) if code < ASCII else _passes_by_table(test, code)


@rarely
def _passes_by_table(test: Any, code: int) -> bool:
    return bisect_right(_bounds(test), code) % 2 == 1


def decimal_value(code: int) -> int:
    """Of a decimal digit of any script. They come in runs from 0 to 9."""
    bounds = _bounds(str.isdecimal)
    return (code - int(bounds[bisect_right(bounds, code) - 1])) % 10


@when_compiling
def _changes(change: Callable[[str], str]) -> tuple[Any, Any, str]:
    """The codes of the characters that change, and the bytes of one text at which their new forms start."""
    everything = "".join(map(_text_of, _ASSIGNED))
    blocks = (everything[start : start + _BLOCK] for start in range(0, len(everything), _BLOCK))
    cased = chain.from_iterable(block for block in blocks if block.lower() != block.upper())
    forms = {ord(old): change(old) for old in cased if change(old) != old}
    starts = accumulate((len(form.encode()) for form in forms.values()), initial=0)
    return np.array([*forms], np.int32), np.array([*starts], np.int32), "".join(forms.values())


@rarely
def changed(change: Any, character: str) -> str:
    """`change(character)`, for a change of case."""
    codes, starts, forms = _changes(change)
    code = code_at(character, 0)
    place = bisect_right(codes, code) - 1
    if place < 0 or codes[place] != code:
        return character
    return part_of(forms, int(starts[place]), int(starts[place + 1]))
