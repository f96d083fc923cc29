"""`format` of numbers and text, and the `repr` of floats and text."""

import math
from operator import index
from typing import NamedTuple

from shoal.jit.python.library.characters import passes
from shoal.jit.python.library.numerals import digits_in_base, fixed_digits, leading_digits, shortest_digits
from shoal.jit.python.library.strings import padded
from shoal.jit.python.rules import give_up, rarely


class FormatSpec(NamedTuple):
    """The parts of a format specification. What is left out is empty, or -1."""

    fill: str
    align: str
    sign: str
    drops_minus_of_zero: bool
    is_alternate: bool
    has_zero: bool
    width: int
    separator: str
    precision: int
    kind: str


@rarely
def _take(text: str, choices: str) -> tuple[str, str]:
    return (text[0], text[1:]) if text and text[0] in choices else ("", text)


@rarely
def _take_number(text: str) -> tuple[int, str]:
    number = -1
    while text[:1].isdecimal():
        number, text = max(number, 0) * 10 + int(text[0]), text[1:]
    return number, text


@rarely
def parse_spec(text: str) -> FormatSpec:
    fill = text[0] if len(text) > 1 and text[1] in "<>=^" else ""
    align, text = _take(text[len(fill) :], "<>=^")
    sign, text = _take(text, "+- ")
    z, text = _take(text, "z")
    alternate, text = _take(text, "#")
    zero, text = _take(text, "" if fill else "0")
    width, text = _take_number(text)
    separator, text = _take(text, ",_")
    point, text = _take(text, ".")
    precision, kind = _take_number(text)
    if kind == "n" or (point and kind.startswith((",", "_"))):
        give_up(ValueError, "this format does not compile")
    if len(kind) > 1 or bool(point) != (precision >= 0):
        raise ValueError("invalid format specifier")
    fill = fill or zero or " "
    return FormatSpec(
        fill, align, sign, bool(z), bool(alternate), bool(zero), width, separator, precision, kind
    )


@rarely
def _aligned(text: str, align: str, spec: FormatSpec) -> str:
    spare = spec.width - len(text)
    before = 0 if align == "<" else spare // 2 if align == "^" else spare
    return padded(text, before, spare - before, spec.fill) if spare > 0 else text


def format_text(text: str, spec: FormatSpec) -> str:
    is_for_numbers = bool(spec.sign or spec.separator) or spec.is_alternate or spec.drops_minus_of_zero
    if is_for_numbers or spec.align == "=" or spec.kind not in "s":
        raise ValueError("this format is not for a str")
    return _aligned(text if spec.precision < 0 else text[: spec.precision], spec.align or "<", spec)


@rarely
def _grouped(digits: str, separator: str, size: int, width: int) -> str:
    """Zeros before the digits bring it to the width."""
    text, count = "", 0
    while count < len(digits) or len(text) < width:
        gap = separator if count and count % size == 0 else ""
        text = (digits[~count] if count < len(digits) else "0") + gap + text
        count += 1
    return text


@rarely
def _assembled(is_negative: bool, prefix: str, whole: str, rest: str, size: int, spec: FormatSpec) -> str:
    """The digits of `whole` are in groups of `size`."""
    head = ("-" if is_negative else "" if spec.sign == "-" else spec.sign) + prefix
    align = spec.align or ("=" if spec.has_zero else ">")
    room = spec.width - len(head) - len(rest) if align == "=" else 0
    if spec.separator and whole:
        whole = _grouped(whole, spec.separator, size, room if spec.fill == "0" else 0)
    return _aligned(head + spec.fill * (room - len(whole)) + whole + rest, align, spec)


@rarely
def format_integer(number: int, spec: FormatSpec) -> str:
    kind = spec.kind
    base = 10 if kind in "dc" else 2 if kind == "b" else 8 if kind == "o" else 16 if kind in "xX" else 0
    is_refused = spec.precision >= 0 or spec.drops_minus_of_zero or (spec.separator == "," and base != 10)
    if not base or is_refused or (kind == "c" and (spec.sign or spec.is_alternate or spec.separator)):
        raise ValueError("this format is not for an int")
    if kind == "c":
        if not 0 <= number < 0x110000:
            raise OverflowError("%c arg not in range(0x110000)")
        return _assembled(False, "", "", chr(number), 3, spec)
    prefix = "0" + kind if spec.is_alternate and base != 10 else ""
    digits = digits_in_base(number, base, kind == "X")
    return _assembled(number < 0, prefix, digits, "", 3 if base == 10 else 4, spec)


def is_for_floats(spec: FormatSpec) -> bool:
    return spec.kind != "" and spec.kind in "eEfFgG%"


@rarely
def _laid_out(digits: str, point: int, mark: str, bare: str) -> tuple[str, str]:
    """The whole part and the rest. `mark` starts an exponent, and `bare` stands in for a missing fraction."""
    exponent = ""
    if mark:
        power = abs(point - 1)
        exponent, point = mark + ("-" if point < 1 else "+") + "0" * (power < 10) + str(power), 1
    digits = "0" * (1 - point) + digits + "0" * (point - len(digits))
    point = max(point, 1)
    return digits[:point], ("." + digits[point:] if point < len(digits) else bare) + exponent


def _is_negative(number: float) -> bool:
    return math.copysign(1.0, number) < 0 and number == number


def _not_finite(number: float) -> str:
    return "nan" if number != number else "inf" if number > 0 else "-inf"


@rarely
def float_repr(number: float) -> str:
    if not math.isfinite(number):
        return _not_finite(number)
    digits, point = shortest_digits(abs(number))
    is_plain = -4 < point <= 16
    whole, rest = _laid_out(digits.rstrip("0"), point, "" if is_plain else "e", ".0" if is_plain else "")
    return ("-" if _is_negative(number) else "") + whole + rest


@rarely
def _float_parts(size: float, spec: FormatSpec) -> tuple[str, str]:
    kind, precision = spec.kind, 6 if spec.precision < 0 else spec.precision
    mark, bare = "E" if kind == "E" or kind == "G" else "e", "." if spec.is_alternate else ""
    if kind == "e" or kind == "E":
        digits, point = leading_digits(size, precision + 1)
    elif kind not in "gG":
        (digits, point), mark = fixed_digits(size, precision), ""
    else:
        is_shortest = not kind and spec.precision < 0
        count = 17 if is_shortest else max(precision, 1)
        digits, point = shortest_digits(size) if is_shortest else leading_digits(size, count)
        if is_shortest or not spec.is_alternate:
            digits = digits.rstrip("0")
        if -4 < point <= count - (not kind):
            mark, bare = "", bare if kind else ".0"
    return _laid_out(digits, point, mark, bare)


@rarely
def format_float(number: float, spec: FormatSpec) -> str:
    if spec.kind and not is_for_floats(spec):
        raise ValueError("this format is not for a float")
    unit, is_negative = "%" if spec.kind == "%" else "", _is_negative(number)
    size = abs(number) * 100 if unit else abs(number)
    if math.isfinite(size):
        whole, rest = _float_parts(size, spec)
        if spec.drops_minus_of_zero and (size == 0 or not (whole + rest).strip("0.")):
            is_negative = False
    elif spec.kind and spec.kind in "EFG":
        whole, rest = "", "NAN" if size != size else "INF"
    else:
        whole, rest = "", "nan" if size != size else "inf"
    return _assembled(is_negative, "", whole, rest + unit, 3, spec)


@rarely
def format_fixed(number: float, decimals: int) -> str:
    """For a format such as ".2f"."""
    if not math.isfinite(number):
        return _not_finite(number)
    digits, point = fixed_digits(abs(number), decimals)
    return f"{'-' if _is_negative(number) else ''}{digits[:point]}{'.' if decimals else ''}{digits[point:]}"


def with_prefix(form: tuple[str, int], number: int, /) -> str:
    """`bin`, `oct` and `hex`."""
    return ("-" if number < 0 else "") + form[0] + digits_in_base(index(number), form[1], False)


@rarely
def _escaped(character: str, quote: str) -> str:
    code = ord(character)
    if character == quote or character == "\\":
        return "\\" + character
    if passes(str.isprintable, code):
        return character
    if character in "\t\n\r":
        return "\\t" if code == 9 else "\\n" if code == 10 else "\\r"
    start, width = ("\\x", 2) if code < 0x100 else ("\\u", 4) if code < 0x10000 else ("\\U", 8)
    return start + digits_in_base(code, 16, False).zfill(width)


@rarely
def text_repr(text: str) -> str:
    quote = '"' if "'" in text and '"' not in text else "'"
    return quote + "".join([_escaped(character, quote) for character in text]) + quote
