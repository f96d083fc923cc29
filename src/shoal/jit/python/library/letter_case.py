"""The methods of `str` that change case or classify characters."""

from typing import Any

from shoal.jit.python.library.characters import (
    byte_after,
    byte_before,
    changed,
    code_at,
    is_ascii,
    passes,
)
from shoal.jit.python.rules import rarely
from shoal.jit.python.texts import byte_at, new_text, part_of, put_byte, size_of

_CAPITAL_SIGMA, _FINAL_SIGMA = "\u03a3", "\u03c2"


def _is_cased(character: str) -> bool:
    return character.islower() or character.istitle()


def _is_skipped_by_sigma(character: str) -> bool:
    """Unicode's Case_Ignorable, which Python shows only by how it lowers a sigma."""
    after_letter, alone = f"A{character}\u03a3".lower(), f"{character}\u03a3".lower()
    return after_letter[-1] != alone[-1]


@rarely
def _is_final(text: str, start: int, stop: int) -> bool:
    """Whether the character between these bytes ends a word."""
    follows_letter = False
    while start:
        start = byte_before(text, start)
        if not passes(_is_skipped_by_sigma, code_at(text, start)):
            follows_letter = passes(_is_cased, code_at(text, start))
            break
    while stop < size_of(text):
        if not passes(_is_skipped_by_sigma, code_at(text, stop)):
            return follows_letter and not passes(_is_cased, code_at(text, stop))
        stop = byte_after(text, stop)
    return follows_letter


@rarely
def _recased(text: str, change: Any, is_lowered: Any) -> str:
    """`is_lowered(text, byte)` picks the characters that are lowered. The others get `change`."""
    parts, start = [], 0
    while start < size_of(text):
        stop = byte_after(text, start)
        character = part_of(text, start, stop)
        if not is_lowered(text, start):
            parts.append(changed(change, character))
        elif character == _CAPITAL_SIGMA and _is_final(text, start, stop):
            parts.append(_FINAL_SIGMA)
        else:
            parts.append(changed(str.lower, character))
        start = stop
    return "".join(parts)


def _flipped(text: str, first: int) -> str:
    """ASCII text in which the 26 letters from the code `first` have changed case."""
    result = new_text(size_of(text), len(text))
    for place in range(size_of(text)):
        code = byte_at(text, place)
        put_byte(result, place, code ^ 32 if first <= code < first + 26 else code)
    return result


def lower(text: str) -> str:
    return _flipped(text, 65) if is_ascii(text) else _recased(text, str.lower, lambda _, __: True)


def upper(text: str) -> str:
    return _flipped(text, 97) if is_ascii(text) else "".join([changed(str.upper, old) for old in text])


def casefold(text: str) -> str:
    return _flipped(text, 65) if is_ascii(text) else "".join([changed(str.casefold, old) for old in text])


def capitalize(text: str) -> str:
    return _recased(text, str.title, lambda _, byte: byte > 0)


def title(text: str) -> str:
    return _recased(text, str.title, _follows_letter)


def _follows_letter(text: str, byte: int) -> bool:
    return byte > 0 and passes(_is_cased, code_at(text, byte_before(text, byte)))


def swapcase(text: str) -> str:
    return _recased(text, _raised_if_lower, lambda whole, byte: passes(str.isupper, code_at(whole, byte)))


def _raised_if_lower(character: str) -> str:
    return character.upper() if character.islower() else character


def all_pass(test: Any, text: str) -> bool:
    byte = 0
    while byte < size_of(text):
        if not passes(test, code_at(text, byte)):
            return False
        byte = byte_after(text, byte)
    return byte > 0


def has_only_case(test: Any, text: str) -> bool:
    is_found = False
    for character in text:
        if passes(test, ord(character)):
            is_found = True
        elif passes(_is_cased, ord(character)):
            return False
    return is_found


def istitle(text: str) -> bool:
    is_found = is_in_word = False
    for character in text:
        is_letter = passes(_is_cased, ord(character))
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
