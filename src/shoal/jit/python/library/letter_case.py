"""The methods of `str` that change case or classify characters."""

from typing import Any

import numpy as np

from shoal.jit.python.library.characters import (
    CODES,
    SCRIPTS,
    ascii_passing,
    byte_after,
    byte_before,
    changed,
    code_at,
    is_ascii,
    is_cased,
    passes,
    text_of,
)
from shoal.jit.python.library.definitions import when_compiling
from shoal.jit.python.library.tables import NumberTable, in_two_stages, look_up
from shoal.jit.python.rules import rarely, unchecked
from shoal.jit.python.texts import (
    characters_in,
    copy_into,
    new_text,
    put_window,
    size_of,
    window_at,
    within,
    written,
)
from shoal.jit.python.windows import WIDTH, among, between, first_bit, flipped

_CAPITAL_SIGMA, _FINAL_SIGMA = 0x3A3, "\u03c2"
#: What a character beside a sigma is, other than one that is passed over.
_OTHER, _LETTER = 0, 2
#: No character takes more than so many times its bytes in another case.
_MOST_GROWTH = 3


@when_compiling
def _sigma_table() -> tuple[NumberTable, NumberTable]:
    """Python shows Unicode's Case_Ignorable only by how it lowers a sigma that follows the character."""
    rows = np.tile(np.array([ord(" "), 0, _CAPITAL_SIGMA, ord(" ")], "<u4"), (len(SCRIPTS), 1))
    rows[:, 1] = np.where(SCRIPTS == 0x130, ord("I"), SCRIPTS)  # No other becomes two characters.
    roles = np.zeros(CODES, np.uint8)
    for first in " A":
        rows[:, 0] = ord(first)
        lowered = np.frombuffer(text_of(rows).lower().encode("utf-32-le", "surrogatepass"), "<u4")
        roles[SCRIPTS] += lowered[2::4] == ord(_FINAL_SIGMA)
    return in_two_stages(roles)


@rarely
@unchecked
def _is_final(text: str, start: int, stop: int) -> bool:
    """Whether the character between these bytes ends a word."""
    before = after = 1
    while start and _OTHER < before < _LETTER:
        before = look_up(_sigma_table(), code_at(text, start := byte_before(text, start)))
    while stop < size_of(text) and _OTHER < after < _LETTER:
        after, stop = look_up(_sigma_table(), code_at(text, stop)), byte_after(text, stop)
    return before == _LETTER and after != _LETTER


def _form(change: Any, text: str, start: int, stop: int) -> str:
    """As `changed`, but a sigma is lowered by its place in the word."""
    if _lowers(change) and code_at(text, start) == _CAPITAL_SIGMA and _is_final(text, start, stop):
        return _FINAL_SIGMA
    return changed(change, text, start, stop)


@when_compiling
def _lowers(change: Any) -> bool:
    return change is str.lower


def _finished(result: Any, size: int) -> str:
    return written(result, size, characters_in(result._data, size))


@rarely
@unchecked
def _recased(text: str, change: Any, is_lowered: Any) -> str:
    """`is_lowered(text, byte)` picks the characters that are lowered. The others get `change`."""
    result, size, start = new_text(_MOST_GROWTH * size_of(text), 0), 0, 0
    while start < size_of(text):
        stop = byte_after(text, start)
        form = (
            _form(str.lower, text, start, stop)
            if is_lowered(text, start)
            else _form(change, text, start, stop)
        )
        size, start = copy_into(result, size, form), stop
    return _finished(result, size)


@rarely
@unchecked
def _wide_in_one_case(text: str, change: Any, first: int) -> str:
    """Runs of ASCII are changed a window at a time."""
    result, size, start = new_text(_MOST_GROWTH * size_of(text), 0), 0, 0
    while start < size_of(text):
        window = window_at(text, start)
        if run := first_bit(between(window, 0x80, 0xFF) | ~within(text, start)):
            put_window(result, size, flipped(window, first))
            size, start = size + run, start + run
        else:
            stop = byte_after(text, start)
            size, start = copy_into(result, size, _form(change, text, start, stop)), stop
    return _finished(result, size)


@unchecked
def _in_one_case(text: str, change: Any, first: int) -> str:
    """Of ASCII, `change` alters the 26 letters from the code `first`."""
    if not is_ascii(text):
        return _wide_in_one_case(text, change, first)
    if size_of(text) <= WIDTH and not between(window_at(text, 0), first, first + 25) & within(text, 0):
        return text
    return _flipped(text, first)


@unchecked
def _flipped(text: str, first: int) -> str:
    result, byte = new_text(size_of(text), len(text)), 0
    while byte < size_of(text):
        put_window(result, byte, flipped(window_at(text, byte), first))
        byte += WIDTH
    return result


def lower(text: str) -> str:
    return _in_one_case(text, str.lower, ord("A"))


def upper(text: str) -> str:
    return _in_one_case(text, str.upper, ord("a"))


def casefold(text: str) -> str:
    return _in_one_case(text, str.casefold, ord("A"))


def capitalize(text: str) -> str:
    return _recased(text, str.title, lambda _, byte: byte > 0)


def title(text: str) -> str:
    return _recased(text, str.title, _follows_letter)


def _follows_letter(text: str, byte: int) -> bool:
    return byte > 0 and is_cased(code_at(text, byte_before(text, byte)))


def swapcase(text: str) -> str:
    return _recased(text, _raised_if_lower, lambda whole, byte: passes(str.isupper, code_at(whole, byte)))


def _raised_if_lower(character: str) -> str:
    return character.upper() if character.islower() else character


@unchecked
def all_pass(test: Any, text: str) -> bool:
    if not is_ascii(text):
        return _all_wide_pass(test, text)
    byte = 0
    while not within(text, byte) & ~among(window_at(text, byte), ascii_passing(test)):
        if (byte := byte + WIDTH) >= size_of(text):
            return size_of(text) > 0
    return False


@rarely
def _all_wide_pass(test: Any, text: str) -> bool:
    byte = 0
    while byte < size_of(text) and passes(test, code_at(text, byte)):
        byte = byte_after(text, byte)
    return byte == size_of(text)


def has_only_case(test: Any, text: str) -> bool:
    is_found = False
    for character in text:
        if passes(test, ord(character)):
            is_found = True
        elif is_cased(ord(character)):
            return False
    return is_found


def istitle(text: str) -> bool:
    is_found = is_in_word = False
    for character in text:
        is_letter = is_cased(ord(character))
        if is_letter and passes(str.istitle, ord(character)) == is_in_word:
            return False
        is_found, is_in_word = is_found or is_letter, is_letter
    return is_found


def isprintable(text: str) -> bool:
    return not text or all_pass(str.isprintable, text)


def _continues_name(character: str) -> bool:
    return f"a{character}".isidentifier()


def isidentifier(text: str) -> bool:
    return all_pass(_continues_name, text) and passes(str.isidentifier, code_at(text, 0))
