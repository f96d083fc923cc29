"""A problem's text file as lines of fields, each of which knows its place."""

import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from shoal.errors import InputError

_FIELD = re.compile(r"""[^\s,;:"']+""")
_NUMBER = re.compile(r"[+-]?(\d{1,40}\.?\d{0,40}|\.\d{1,40})(e[+-]?\d{1,2})?", re.ASCII | re.IGNORECASE)
#: Sums below this are exact as floats, with room for a bound's arithmetic.
MOST_TOTAL = 10**14


class InstanceLine(NamedTuple):
    place: str
    fields: list[str]

    @property
    def keyword(self) -> str:
        return self.fields[0].upper()

    @property
    def is_numbers(self) -> bool:
        return bool(_NUMBER.fullmatch(self.fields[0]))

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}: {message}")

    def expect(self, form: str) -> None:
        """That it has as many fields as `form` has words."""
        if len(self.fields) != len(form.split()):
            raise self.error(f"expected `{form}`, not the {len(self.fields)} fields {self.fields[:6]}")

    def number(self, position: int, name: str, *, signed: bool = False) -> Decimal:
        if not _NUMBER.fullmatch(text := self.fields[position]):
            raise self.error(f"{name} must be a number, not {text[:40]!r}")
        if (number := Decimal(text)) < 0 and not signed:
            raise self.error(f"{name} must not be negative, as {text} is")
        return number

    def whole(self, position: int, name: str, least: int, most: int) -> int:
        number = self.number(position, name, signed=True)
        if number != int(number) or not least <= number <= most:
            raise self.error(f"{name} must be a whole number from {least:,} to {most:,}, not {number}")
        return int(number)


def lines_of(path: str) -> Iterator[InstanceLine]:
    """Those that are not empty. TSPLIB's files come as `.gz`."""
    opened = gzip.open if path.lower().endswith(".gz") else open
    try:
        with opened(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            text = file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    if "\0" in text:
        raise InputError(f"{path} is not text in UTF-8; unpack it, or save it again")
    for number, line in enumerate(text.splitlines(), 1):
        if fields := _FIELD.findall(line):
            yield InstanceLine(f"{path}, line {number}", fields)


def scaled(numbers: Sequence[Decimal], what: str) -> tuple[list[int], int]:
    """Decimals as whole numbers, and the power of ten that made them so."""
    ratios, scale = [number.as_integer_ratio() for number in numbers], 1
    for _, denominator in ratios:
        while scale % denominator:
            scale *= 10
    wholes = [numerator * scale // denominator for numerator, denominator in ratios]
    if sum(wholes) >= MOST_TOTAL or scale >= MOST_TOTAL:
        raise InputError(f"{what} have too many digits: their sum may have 14, with the decimal places")
    return wholes, scale
