"""The narrowest type that holds every value of a column that is seen a piece at a time."""

from dataclasses import dataclass
from enum import Flag, auto
from functools import reduce
from operator import or_

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.formats.arrow.casts import all_match, try_convert, with_decimal_points, with_points
from shoal.runtime.lazy import LazyModule

pc = LazyModule("pyarrow.compute")

NO_POINT = -1
_MAX_EXACT = 2**53
#: As many as are needed to write any double.
_DIGITS = 17
_PLAIN_NUMBER = r"^(0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,14})\.\d+)$"
_PLAIN_WITH_COMMA = r"^-?(0|[1-9]\d{0,14}),\d+$"
_GROUP_OF_THREE = r"^-?[1-9]\d{0,2}\.\d{3}$"
_CODE = r"^\d{2,}[eE]\d+$"
# No leading zeros, as in codes; no sign on a bare integer, as in telephone numbers; no integer that a
# double would round; no exponent that would overflow.
_HARMLESS_NUMBER = (
    r"^(0|-?[1-9]\d{0,14}|(?i:[+-]?(nan|inf|infinity))|[+-]?((0|[1-9]\d*)\.\d*|\.\d+)"
    r"|[+-]?(0|[1-9]\d*)?(\.\d*)?[eE]([+-]?([0-2]?\d?\d|30[0-8])|-3[0-2]\d))$"
)


class CellKind(Flag):
    """What has been seen in a column. Pieces combine with `|`."""

    NOTHING = 0
    INTEGER = auto()
    NEGATIVE = auto()
    PAST_INT64 = auto()
    PAST_DOUBLE = auto()
    FRACTION = auto()
    #: Only words such as "nan", which are numbers beside fractions and ids beside integers.
    NUMBER_WORD = auto()
    BOOLEAN = auto()
    TEXT = auto()
    #: A fraction in delimited text, written as SQL would read it but for its decimal mark.
    NUMERAL = auto()
    COMMA = auto()
    #: Grouped thousands, which no code has.
    GROUPED = auto()
    #: Such as 2.0, and such as 1.10.
    POINT_ZERO = auto()
    PADDED = auto()
    #: Such as .5, +0.5 and 1e3, or more digits than a double has.
    ODD_FORM = auto()
    #: Such as 2310009E13, which no program writes for a number.
    CODE = auto()

    @property
    def arrow_type(self) -> pa.DataType:
        if CellKind.BOOLEAN in self:
            return pa.bool_() if self == CellKind.BOOLEAN else pa.string()
        if not self or CellKind.TEXT in self:
            return pa.string()
        if CellKind.FRACTION in self:
            return pa.string() if CellKind.PAST_DOUBLE in self else pa.float64()
        if CellKind.NUMBER_WORD in self or CellKind.NEGATIVE | CellKind.PAST_INT64 in self:
            return pa.string()
        return pa.uint64() if CellKind.PAST_INT64 in self else pa.int64()


def kind_of_range(least: int, most: int) -> CellKind:
    if least < -(2**63) or most >= 2**64:
        return CellKind.TEXT
    kind = CellKind.INTEGER
    if least < 0:
        kind |= CellKind.NEGATIVE
    if most >= 2**63:
        kind |= CellKind.PAST_INT64
    if max(-least, most) > _MAX_EXACT:
        kind |= CellKind.PAST_DOUBLE
    return kind


def kind_of_integers(integers: pa.Array) -> CellKind:
    if integers.null_count == len(integers):
        return CellKind.NOTHING
    extremes = pc.min_max(integers).as_py()
    return kind_of_range(extremes["min"], extremes["max"])


@dataclass(frozen=True)
class Contents:
    """A column's kind, and the numbers of digits after its decimal points. Pieces combine with `|`."""

    kind: CellKind = CellKind.NOTHING
    #: NO_POINT stands for an integer.
    decimals: frozenset[int] = frozenset()

    def __or__(self, other: "Contents") -> "Contents":
        return Contents(self.kind | other.kind, self.decimals | other.decimals)

    @property
    def are_numerals(self) -> bool:
        """Whether they are numbers, not all integers, that SQL can read once their mark is a point."""
        is_plain = CellKind.NUMERAL in self.kind and CellKind.GROUPED not in self.kind
        return is_plain and self.kind.arrow_type == pa.float64()

    @property
    def may_coincide(self) -> bool:
        """Whether two numerals could be one double. A program's never are, as it writes all in one form."""
        return (
            CellKind.ODD_FORM in self.kind
            or (CellKind.PADDED in self.kind and len(self.decimals) > 1)
            or (CellKind.POINT_ZERO in self.kind and NO_POINT in self.decimals)
        )


def contents_of_integers(integers: pa.Array) -> Contents:
    kind = kind_of_integers(integers)
    return Contents(kind, frozenset([NO_POINT] if kind else []))


def contents_of_text(strings: pa.Array, decimal: str) -> Contents:
    """For text that is not all plain integers."""
    if try_convert(strings[:16], pa.float64(), decimal) is None:
        return Contents(CellKind.TEXT)
    strings, commas = strings.drop_null(), Contents()
    if "," in decimal and (has_comma := pc.match_substring_regex(strings, _PLAIN_WITH_COMMA)).true_count:
        commas = Contents(CellKind.COMMA) | _plain_contents(with_points(strings.filter(has_comma)))
        strings = strings.filter(pc.invert(has_comma))
    is_plain = pc.match_substring_regex(strings, _PLAIN_NUMBER)
    if "," in decimal:  # then a point may group thousands
        is_plain = pc.and_not(is_plain, pc.match_substring_regex(strings, _GROUP_OF_THREE))
    plain = strings.filter(is_plain) if is_plain.false_count else strings
    return commas | _plain_contents(plain) | _other_contents(strings.filter(pc.invert(is_plain)), decimal)


def _plain_contents(numbers: pa.Array) -> Contents:
    if not len(numbers):
        return Contents()
    lengths, points = to_numbers(pc.binary_length(numbers)), to_numbers(pc.find_substring(numbers, "."))
    decimals = np.where(points < 0, NO_POINT, lengths - points - 1)
    ends_in_zero = to_numbers(pc.ends_with(numbers, "0"))
    long = numbers.filter(from_numbers(lengths > _DIGITS + 1))
    signs = {
        CellKind.FRACTION | CellKind.NUMERAL: points >= 0,
        CellKind.POINT_ZERO: ends_in_zero & (decimals == 1),
        CellKind.PADDED: ends_in_zero & (decimals > 1),
        CellKind.ODD_FORM: to_numbers(pc.binary_length(pc.ascii_ltrim(long, "-0."))) > _DIGITS + 1,
    }
    kind = reduce(or_, (kind for kind, flags in signs.items() if flags.any()), CellKind.NOTHING)
    return Contents(kind, frozenset((np.flatnonzero(np.bincount(decimals + 1)) - 1).tolist()))


def _other_contents(strings: pa.Array, decimal: str) -> Contents:
    if not len(strings):
        return Contents()
    if try_convert(strings, pa.float64(), decimal) is None:
        return Contents(CellKind.TEXT)
    numbers = with_decimal_points(strings, decimal)
    harmless = pc.match_substring_regex(numbers, _HARMLESS_NUMBER)
    # The pattern stops at 15 digits, but integers are exact a little further.
    rest = numbers.filter(pc.invert(harmless))
    if not all_match(rest, r"^-?[1-9]\d{15}$") or CellKind.PAST_DOUBLE in kind_of_integers(
        rest.cast(pa.int64())
    ):
        return Contents(CellKind.TEXT)
    if all_match(strings, r"^-?\d+$|^\D+$"):
        return Contents(CellKind.INTEGER if len(rest) == len(strings) else CellKind.NUMBER_WORD)
    kind = CellKind.FRACTION | CellKind.NUMERAL
    if not numbers.equals(strings):
        kind |= CellKind.COMMA if numbers.equals(with_points(strings)) else CellKind.GROUPED
    if not all_match(strings, r"[eE][+-]|^-?\d+$|^\D+$"):
        kind |= CellKind.ODD_FORM
    if pc.match_substring_regex(strings, _CODE).true_count:
        kind |= CellKind.CODE
    return Contents(kind)
