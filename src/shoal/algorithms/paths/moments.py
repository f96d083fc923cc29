"""Places a number, a date or a time that the user gives among the keys of a column, with no rounding."""

import math
import re
import sys
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.algorithms.times import LAST_TIME, NO_TIME, TimeColumn
from shoal.errors import InputError

_EPOCH = datetime(1970, 1, 1)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def key_at_or_before(column: TimeColumn, given: Any, role: str) -> int:
    """The values that are later than the given one are exactly those with a larger key."""
    kind = column.type
    ticks: Fraction | float
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        unit = getattr(kind, "unit", "ms")
        per_second = Fraction(1, 86_400) if kind == pa.date32() else _TICKS_PER_SECOND[unit]
        ticks = _seconds(column, given, role) * per_second
    elif pa.types.is_temporal(kind):  # a duration, or the time since midnight
        ticks = column.span(given, role)
    elif pa.types.is_floating(kind):
        return int(
            column.later_by(np.zeros(1, np.int64), _float_at_or_below(_number(column, given, role)))[0]
        )
    else:
        ticks = _number(column, given, role) * Fraction(10) ** getattr(kind, "scale", 0)
    return math.floor(min(max(ticks, NO_TIME), LAST_TIME))


def _float_at_or_below(number: Fraction | float) -> float:
    if number == math.inf:
        return math.inf
    nearest = float(min(max(number, -sys.float_info.max), sys.float_info.max))
    return nearest if nearest <= number else math.nextafter(nearest, -math.inf)


def _number(column: TimeColumn, given: Any, role: str) -> Fraction | float:
    """A float counts by its digits against decimals, and digits count as a float against floats."""
    if isinstance(given, Real | Decimal | str) and not isinstance(given, bool):
        with suppress(ValueError):
            if isinstance(given, Integral) or re.fullmatch(r"[+-]?\d+", str(given)):
                return Fraction(int(given))  # type: ignore[arg-type]
            if math.isinf(value := float(given)):
                return value
            is_binary = isinstance(given, Real) and not pa.types.is_decimal(column.type)
            return Fraction(value if is_binary or pa.types.is_floating(column.type) else str(given))
    raise InputError(
        f"{role} must be a number, since column {column.name!r} is of type {column.type}, but it is {given!r}"
    )


def _seconds(column: TimeColumn, given: Any, role: str) -> Fraction:
    """Since 1970. A date is its midnight, and a time with no zone is in the column's."""
    text = given.isoformat() if isinstance(given, date) else str(given)
    # A datetime would drop nanoseconds.
    fraction = re.search(r"(?<=:\d\d)\.\d+", text)
    try:
        if not isinstance(given, date | np.datetime64 | str):
            raise ValueError
        moment = datetime.fromisoformat(text.replace(fraction[0], "") if fraction else text)
    except ValueError:
        raise InputError(
            f"{role} must be a date or a time, such as '2024-01-31 12:00', since column {column.name!r} "
            f"is of type {column.type}, but it is {given!r}"
        ) from None
    has_zone = bool(getattr(column.type, "tz", None))
    if moment.tzinfo and not has_zone:
        raise InputError(f"{role} has a time zone, but column {column.name!r} has none: leave the zone out")
    if has_zone and not moment.tzinfo:
        moment = moment.replace(tzinfo=pa.scalar(0, pa.timestamp("s", column.type.tz)).as_py().tzinfo)
    since = moment - _EPOCH.replace(tzinfo=UTC if has_zone else None)
    return Fraction(since // timedelta(microseconds=1), 10**6) + Fraction(fraction[0] if fraction else 0)
