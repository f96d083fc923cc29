"""Numbers from their digits, and digits from numbers.

The C library rounds between floats and decimals. It never gets or gives a decimal point that we rely on,
since that depends on the locale.
"""

import math
import sys
from operator import index

from shoal.jit.python.library.c_library import print_float, read_float
from shoal.jit.python.library.characters import byte_after, code_at, in_numeral
from shoal.jit.python.library.tables import NumberTable, entry_of
from shoal.jit.python.rules import give_up, rarely, unchecked
from shoal.jit.python.texts import (
    byte_at,
    bytes_between,
    concatenated,
    new_text,
    padded_digits,
    part_of,
    put_byte,
    size_of,
    window_at,
    within,
    written,
)
from shoal.jit.python.windows import between, count_bits, words_in

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_SMALLEST_NORMAL = sys.float_info.min
_MOST_WHOLE_DIGITS = 309
_FAR_EXPONENT = 10**15
#: Python may be set to refuse an integer with more digits than this, even if they are zeros.
_MOST_DIGITS = 640
#: A float holds every integer of so many digits, and each of these powers of ten.
_EXACT_DIGITS = 15
_POWERS_OF_TEN = NumberTable([10**power for power in range(19)])
_ZERO, _NINE, _MINUS, _PLUS, _POINT, _UNDERSCORE, _SPACE = b"09-+._ "


@rarely
@unchecked
def _normalised(text: str) -> str:
    """In ASCII and lower case, with no space around it, and then a zero byte that is not counted."""
    result, size, kept, byte = new_text(size_of(text), 0), 0, 0, 0
    while byte < size_of(text):
        code, byte = in_numeral(code_at(text, byte)), byte_after(text, byte)
        put_byte(result, size, code)
        if code != _SPACE:
            kept = size + 1
        size += kept > 0
    put_byte(result, kept, 0)
    return written(result, kept, kept)


@unchecked
def _after_sign(text: str, byte: int) -> int:
    sign = byte_at(text, byte)
    return byte + ((sign == _MINUS) | (sign == _PLUS))


@unchecked
def _digit(code: int) -> int:
    """36 if it is a digit in no base."""
    return code - _ZERO if _ZERO <= code <= _NINE else code - 87 if 97 <= code < 123 else 36


@rarely
@unchecked
def _after_digits(text: str, byte: int, base: int) -> int:
    """In a normalised text. Single underscores may stand between them."""
    stop = byte
    while _digit(byte_at(text, byte)) < base:
        stop = byte + 1
        byte = stop + (byte_at(text, stop) == _UNDERSCORE)
    return stop


@rarely
def _integer_from(text: str, start: int, base: int) -> int:
    """Of a normalised text whose digits start there."""
    if start == size_of(text) or _after_digits(text, start, base) != size_of(text):
        raise ValueError("invalid literal or base for int()")
    if size_of(text) > _MOST_DIGITS:
        give_up(ValueError, "this integer has too many digits")
    negated = 0  # since -2**63 has no positive counterpart
    while start < size_of(text):
        if byte_at(text, start) != _UNDERSCORE:
            negated = negated * base - _digit(byte_at(text, start))
        start += 1
    return negated if byte_at(text, 0) == _MINUS else -negated


def read_in_base(text: str, /, base: int) -> int:
    plain, radix = _normalised(text), index(base)
    start = _after_sign(plain, 0)
    letter = byte_at(plain, start + 1) if byte_at(plain, start) == _ZERO else 0
    named = 2 if letter == ord("b") else 8 if letter == ord("o") else 16 if letter == ord("x") else 0
    if named and (radix == 0 or radix == named):
        radix, start = named, start + 2 + (byte_at(plain, start + 2) == _UNDERSCORE)
    elif radix == 0:
        radix = 1 if letter else 10  # only zeros may follow a leading zero
    return _integer_from(plain, start, 0 if base == 1 or radix > 36 else radix)


@unchecked
def _value_of_digits(word: int, count: int) -> int:
    """Of the first 1 to 8 bytes. Neighbours are joined into pairs, then fours, then eight."""
    word = word << 64 - 8 * count & 0x0F0F_0F0F_0F0F_0F0F
    word = word * 10 + (word >> 8) & 0x00FF_00FF_00FF_00FF
    word = word * 100 + (word >> 16) & 0x0000_FFFF_0000_FFFF
    return word * 10_000 + (word >> 32) & 0xFFFF_FFFF


@unchecked
def read_integer(text: str, /) -> int:
    window, size = window_at(text, 0), size_of(text)
    if 0 < size <= 8 and not within(text, 0) & ~between(window, _ZERO, _NINE):
        return _value_of_digits(words_in(window, 8)[0], size)
    return _read_other_integer(text)


@rarely
@unchecked
def _plain_digits(text: str) -> int:
    """The value of the digits, without a sign or point that is among them."""
    number = start = 0
    while start < size_of(text):
        digit, start = byte_at(text, start) - _ZERO, start + 1
        number = number * 10 + digit if digit >= 0 else number
    return number


@rarely
@unchecked
def _read_other_integer(text: str) -> int:
    others = within(text, 0) & ~between(window_at(text, 0), _ZERO, _NINE)
    is_negative = size_of(text) > 1 and byte_at(text, 0) == _MINUS
    if 0 < size_of(text) <= 18 and others == is_negative:
        return _plain_digits(text) * (1 - 2 * is_negative)
    plain = _normalised(text)
    return _integer_from(plain, _after_sign(plain, 0), 10)


@rarely
@unchecked
def _only_digits(text: str, start: int, stop: int) -> str:
    digits, count = new_text(stop - start, 0), 0
    while start < stop:
        put_byte(digits, count, byte := byte_at(text, start))
        start, count = start + 1, count + (_ZERO <= byte <= _NINE)
    return written(digits, count, count)


@rarely
def _nearest(digits: str, exponent: int) -> float:
    return read_float(concatenated(digits, "e", str(exponent), "\0"))


@unchecked
def _read_size(text: str, start: int) -> float:
    """Of a normalised text, after its sign."""
    point = stop = _after_digits(text, start, 10)
    if byte_at(text, point) == _POINT:
        stop = _after_digits(text, point + 1, 10)
    power = byte = end = _after_sign(text, stop + 1) if byte_at(text, stop) == ord("e") else stop
    if power > stop:
        end = _after_digits(text, power, 10)
    digits, exponent = _only_digits(text, start, stop), 0
    if not digits or end != size_of(text) or end == power > stop:
        raise ValueError("could not convert string to float")
    while byte < end:
        if byte_at(text, byte) != _UNDERSCORE:
            exponent = min(exponent * 10 + byte_at(text, byte) - _ZERO, _FAR_EXPONENT)
        byte += 1
    exponent = 0 - exponent if byte_at(text, power - 1) == _MINUS else exponent
    return _nearest(digits, exponent - size_of(_only_digits(text, point, stop)))


@rarely
def _read_other_real(text: str) -> float:
    plain = _normalised(text)
    rest = bytes_between(plain, start := _after_sign(plain, 0), size_of(plain))
    size = (
        math.inf
        if rest == "inf" or rest == "infinity"
        else math.nan
        if rest == "nan"
        else _read_size(plain, start)
    )
    return -size if byte_at(plain, 0) == _MINUS else size


@rarely
@unchecked
def read_real(text: str, /) -> float:
    """Few digits and their power of ten are both exact floats, so their quotient is rounded correctly."""
    window, inside = window_at(text, 0), within(text, 0)
    digits, points = between(window, _ZERO, _NINE) & inside, between(window, _POINT, _POINT) & inside
    minus = between(window, _MINUS, _MINUS) & 1
    if (
        not 0 < count_bits(digits) <= _EXACT_DIGITS
        or digits | points | minus != inside
        or points & points - 1
    ):
        return _read_other_real(text)
    size = float(_plain_digits(text)) / _power_of_ten(count_bits(digits & 0 - points))
    return -size if minus else size


def _power_of_ten(power: int) -> float:
    return float(entry_of(_POWERS_OF_TEN, power))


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


def _scaled_digits(size: float, decimals: int) -> int:
    """The integer nearest to `size * 10**decimals`, or -1 if a product of floats cannot tell.

    Rounding the product cannot take it past a half, since that is a float too, but can take it to one.
    """
    scaled = size * _power_of_ten(decimals) if decimals <= 18 else math.inf
    if not scaled < 10**_EXACT_DIGITS:
        return -1
    whole = int(scaled)
    return -1 if scaled - whole == 0.5 else whole + (scaled - whole > 0.5)


def fixed_digits(size: float, decimals: int) -> tuple[str, int]:
    """The digits of a finite float that is not negative, and how many come before the point."""
    if (scaled := _scaled_digits(size, decimals)) >= 0:
        digits = padded_digits(scaled, decimals + 1)
    else:
        digits = _only_digits(text := _printed("%.*f\0", decimals, size), 0, size_of(text))
    return digits, len(digits) - decimals


@rarely
def leading_digits(size: float, count: int) -> tuple[str, int]:
    """As `fixed_digits`, to a number of significant digits."""
    text = _printed("%.*e\0", count - 1, size)
    digits, exponent = _only_digits(text, 0, size_of(text)), 0
    for place in range(count, size_of(digits)):
        exponent = exponent * 10 + byte_at(digits, place) - 48
    is_negative = byte_at(text, size_of(text) - (size_of(digits) - count) - 1) == 45
    return part_of(digits, 0, count), 1 - exponent if is_negative else 1 + exponent


@rarely
def shortest_digits(size: float) -> tuple[str, int]:
    """The fewest digits that read back as this float, perhaps with zeros after them."""
    if 1e-4 <= size < 10**_EXACT_DIGITS:  # No two decimals with so few digits give one float.
        decimals = 0
        while (scaled := _scaled_digits(size, decimals)) >= 0:
            if scaled / _power_of_ten(decimals) == size:
                return (digits := str(scaled)), len(digits) - decimals
            decimals += 1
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
