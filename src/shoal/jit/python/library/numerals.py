"""Numbers from their digits, and digits from numbers.

The C library rounds between floats and decimals. It never gets or gives a decimal point that we rely on,
since that depends on the locale.
"""

import math
import sys
from operator import index

from shoal.jit.python.library.c_library import print_float, read_float
from shoal.jit.python.library.characters import ASCII, decimal_value, is_ascii, passes
from shoal.jit.python.rules import rarely
from shoal.jit.python.texts import byte_at, new_text, part_of, put_byte, size_of

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_SMALLEST_NORMAL = sys.float_info.min
_MOST_WHOLE_DIGITS = 309
_FAR_EXPONENT = 10**15


@rarely
def _in_ascii(code: int) -> str:
    if code < ASCII:
        return chr(code)
    if passes(str.isdecimal, code):
        return chr(48 + decimal_value(code))
    return " " if passes(str.isspace, code) else "?"


def _signed(text: str) -> tuple[bool, str]:
    """Whether there is a minus, and what follows the sign."""
    first = byte_at(text, 0) if text else 0
    return first == 45, part_of(text, int(first == 45 or first == 43), size_of(text))


@rarely
def _trimmed(text: str) -> str:
    plain = text if is_ascii(text) else "".join([_in_ascii(ord(character)) for character in text])
    return plain.strip(" \t\n\r\v\f")


def _digit(code: int) -> int:
    """36 if it is a digit in no base."""
    return code - 48 if 48 <= code < 58 else (code | 32) - 87 if 97 <= code | 32 < 123 else 36


@rarely
def _are_digits(text: str, base: int) -> bool:
    """Single underscores may stand between them."""
    follows_digit = False
    for place in range(size_of(text)):
        is_digit = _digit(byte_at(text, place)) < base
        if not is_digit and not (follows_digit and byte_at(text, place) == 95):
            return False
        follows_digit = is_digit
    return follows_digit


def read_integer(text: str, /, base: int = 10) -> int:
    is_negative, digits = _signed(_trimmed(text))
    radix = index(base)
    letter = byte_at(digits, 1) | 32 if size_of(digits) > 2 and byte_at(digits, 0) == 48 else 0
    named = 2 if letter == 98 else 8 if letter == 111 else 16 if letter == 120 else 0
    if named and (radix == 0 or radix == named):
        radix, digits = named, part_of(digits, 2 + (byte_at(digits, 2) == 95), size_of(digits))
    elif radix == 0:
        radix = 1 if digits and byte_at(digits, 0) == 48 else 10  # only zeros may follow a leading zero
    if base == 1 or radix > 36 or not _are_digits(digits, radix):
        raise ValueError("invalid literal or base for int()")
    negated = 0  # since -2**63 has no positive counterpart
    for place in range(size_of(digits)):
        if byte_at(digits, place) != 95:
            negated = negated * radix - _digit(byte_at(digits, place))
    return negated if is_negative else -negated


@rarely
def _only_digits(text: str) -> str:
    digits, count = new_text(size_of(text), size_of(text)), 0
    for place in range(size_of(text)):
        if 48 <= byte_at(text, place) < 58:
            put_byte(digits, count, byte_at(text, place))
            count += 1
    return part_of(digits, 0, count)


@rarely
def _nearest(digits: str, exponent: int) -> float:
    return read_float(digits + "e" + str(exponent) + "\0")


def _read_size(text: str) -> float:
    mantissa, mark, power = text.partition("e") if "e" in text else text.partition("E")
    whole, _, fraction = mantissa.partition(".")
    is_negative, power = _signed(power)
    is_valid = (not whole or _are_digits(whole, 10)) and (not fraction or _are_digits(fraction, 10))
    if not is_valid or not (whole or fraction) or (mark and not _are_digits(power, 10)):
        raise ValueError("could not convert string to float")
    exponent = 0
    for place in range(size_of(power)):
        if byte_at(power, place) != 95:
            exponent = min(exponent * 10 + byte_at(power, place) - 48, _FAR_EXPONENT)
    exponent = -exponent if is_negative else exponent
    return _nearest(_only_digits(mantissa), exponent - len(_only_digits(fraction)))


@rarely
def _spells(text: str, word: str) -> bool:
    """In either case."""
    place = 0
    while place < min(size_of(text), size_of(word)) and byte_at(text, place) | 32 == byte_at(word, place):
        place += 1
    return place == size_of(text) == size_of(word)


def read_real(text: str, /) -> float:
    is_negative, rest = _signed(_trimmed(text))
    if _spells(rest, "inf") or _spells(rest, "infinity"):
        size = math.inf
    else:
        size = math.nan if _spells(rest, "nan") else _read_size(rest)
    return -size if is_negative else size


@rarely
def digits_in_base(number: int, base: int, is_upper: bool) -> str:
    """Without the sign."""
    text, place = new_text(64, 64), 64
    negated = number if number < 0 else -number
    while negated or place == 64:
        digit = -(negated % -base)
        negated, place = (negated + digit) // base, place - 1
        put_byte(text, place, byte_at(_DIGITS, digit) - 32 * (is_upper and digit > 9))
    return part_of(text, place, 64)


@rarely
def _printed(template: str, decimals: int, size: float) -> str:
    room = new_text(decimals + _MOST_WHOLE_DIGITS + 16, decimals + _MOST_WHOLE_DIGITS + 16)
    return part_of(room, 0, print_float(room, template, decimals, size))


def fixed_digits(size: float, decimals: int) -> tuple[str, int]:
    """The digits of a finite float that is not negative, and how many come before the point."""
    digits = _only_digits(_printed("%.*f\0", decimals, size))
    return digits, len(digits) - decimals


@rarely
def leading_digits(size: float, count: int) -> tuple[str, int]:
    """As `fixed_digits`, to a number of significant digits."""
    text = _printed("%.*e\0", count - 1, size)
    digits, exponent = _only_digits(text), 0
    for place in range(count, size_of(digits)):
        exponent = exponent * 10 + byte_at(digits, place) - 48
    is_negative = byte_at(text, size_of(text) - (size_of(digits) - count) - 1) == 45
    return part_of(digits, 0, count), 1 - exponent if is_negative else 1 + exponent


@rarely
def shortest_digits(size: float) -> tuple[str, int]:
    """The fewest digits that read back as this float, perhaps with zeros after them."""
    count = 15 if size >= _SMALLEST_NORMAL else 1
    while True:
        digits, point = leading_digits(size, count)
        found = _nearest(digits, point - count)
        if found == size:
            return digits, point
        # Floats lie twice as far apart above a power of two, so rounding up may serve instead.
        last = byte_at(digits, count - 1) - 48
        if found < size and last < 9:
            above = part_of(digits, 0, count - 1) + str(last + 1)
            if _nearest(above, point - count) == size:
                return above, point
        count += 1
