"""A column of the edges as *keys*: 64-bit integers that are in the same order as its values.

Integers, decimals, dates and timestamps keep their own digits and units, so nothing is rounded. Text is read
as ISO 8601 timestamps, since that is how a CSV file holds them.
"""

import math
import re
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, is_numeric, is_text, null_flags, to_numbers, whole
from shoal.formats.arrow.casts import with_points
from shoal.graph.storage.columns import Column
from shoal.graph.storage.store import Store
from shoal.runtime.memory.pieces import tabulate

#: The key of a null or a NaN. It is below every other key.
NO_TIME = -(2**63)
LAST_TIME = 2**63 - 1

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
_NANOSECONDS |= {"min": 60 * 10**9, "h": 3600 * 10**9, "d": 86_400 * 10**9, "w": 7 * 86_400 * 10**9}
_UNIT_NAMES = ["nanosecond", "microsecond", "millisecond", "second", "minute", "hour", "day", "week"]
_UNITS = _NANOSECONDS | {
    name + ending: size
    for name, size in zip(_UNIT_NAMES, _NANOSECONDS.values(), strict=True)
    for ending in ("", "s")
}
_DURATION_PART = r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*"


class TimeColumn(NamedTuple):
    name: str
    #: Floats of any width count as float64.
    type: pa.DataType

    def decoded(self, keys: np.ndarray) -> pa.Array:
        """The values, with a null for NO_TIME."""
        is_valid, kind = keys != NO_TIME, self.type
        if pa.types.is_floating(kind):
            return from_numbers(_floats_of(keys), is_valid)
        if pa.types.is_decimal(kind):
            digits = from_numbers(keys, is_valid).cast(pa.decimal128(38, 0))
            return digits.view(pa.decimal128(38, kind.scale)).cast(kind)
        if pa.types.is_integer(kind):
            return from_numbers(keys, is_valid).cast(kind)
        return from_numbers(keys.astype(f"i{kind.byte_width}"), is_valid).view(kind)

    def span(self, given: Any, role: str) -> int | float:
        """The user's number or duration, in the unit of the keys. It is a float only if the values are."""
        amount, is_duration = _amount(given, role)
        if is_duration != pa.types.is_temporal(self.type):
            remedy = "a number in its unit" if is_duration else "a timedelta, or text such as '1 day'"
            raise InputError(
                f"{role} is {given!r}, but column {self.name!r} is of type {self.type}: give {remedy}"
            )
        if amount == math.inf or pa.types.is_floating(self.type):
            return float(amount) if amount < 2**1023 else math.inf
        if is_duration:
            is_date = pa.types.is_date(self.type)
            unit = ("d" if self.type == pa.date32() else "ms") if is_date else self.type.unit
            return int(amount // _NANOSECONDS[unit])
        return math.floor(amount * Fraction(10) ** getattr(self.type, "scale", 0))

    def later_by(self, keys: np.ndarray, span: int | float) -> np.ndarray:
        """The keys of the values plus a `span`, or LAST_TIME where that is too large."""
        if span == math.inf:
            return np.full(len(keys), LAST_TIME)
        if pa.types.is_floating(self.type):
            with np.errstate(over="ignore"):
                return _keys_of_floats(_floats_of(keys) + span)
        room = np.uint64(LAST_TIME) - keys.view(np.uint64)
        return keys + np.minimum(room, np.uint64(min(span, 2**64 - 1))).view(np.int64)


def time_column(store: Store, name: Any, role: str) -> TimeColumn:
    """`role` is the parameter that names the column. This is a collective."""
    if not isinstance(name, str) or name not in store.edge_columns:
        raise InputError(
            f"{role} is {name!r}, but the edges have no such column; they have "
            f"{', '.join(store.edge_columns) or 'none'}"
        )
    column = store.edge_columns[name]
    if pa.types.is_floating(kind := column.type) or _holds_numerals(column):
        return TimeColumn(name, pa.float64())
    if is_text(kind):
        # Parsing refuses a text that has another form.
        has_offsets = "TIMESTAMPTZ" in text_types(store, column)
        return TimeColumn(name, pa.timestamp("us", "UTC" if has_offsets else None))
    if pa.types.is_null(kind):
        return TimeColumn(name, pa.int64())
    if not (is_numeric(kind) or pa.types.is_temporal(kind)) or pa.types.is_interval(kind):
        raise InputError(
            f"{role} is {name!r}, a column of type {kind}, but it must hold numbers, dates or timestamps; "
            "cast it to one of those first"
        )
    return TimeColumn(name, kind)


def edge_times(store: Store, times: TimeColumn) -> np.ndarray:
    """The keys of all workers' edges, by position. This is a collective."""
    column = store.edge_columns[times.name]
    values = column.values

    def keys(span: slice) -> np.ndarray:
        try:
            return _keys(whole(values[span]), times.type)
        except pa.ArrowInvalid as error:
            wanted = "be like 2024-01-31 12:00:00" if is_text(values.type) else "fit in 64 bits"
            raise InputError(
                f"{column.source.label}: column {times.name!r} cannot serve as times, which must "
                f"{wanted}: {error}"
            ) from None

    return store.communicator.all_gather_array(tabulate(len(values), np.int64, keys))


def _holds_numerals(column: Column) -> bool:
    return is_text(column.type) and column.name in column.source.numerals


def text_types(store: Store, column: Column) -> set[str]:
    """The SQL types of the times in all workers' text. This is a collective."""
    return set[str]().union(*store.communicator.all_gather(column.time_types))


def _keys(values: pa.Array, kind: pa.DataType) -> np.ndarray:
    if is_text(values.type):
        values = (with_points(values) if pa.types.is_floating(kind) else values).cast(kind)
    if pa.types.is_decimal(kind):
        values = values.cast(pa.decimal128(38, kind.scale)).view(pa.decimal128(38, 0))
    if values.type != pa.int64() and not pa.types.is_temporal(kind):
        values = values.cast(pa.float64() if pa.types.is_floating(kind) else pa.int64())
    is_null = null_flags(values) if values.null_count else np.False_
    if pa.types.is_floating(kind):
        keys = _keys_of_floats(to_numbers(values))
    elif (((keys := to_numbers(values).astype(np.int64, copy=False)) == NO_TIME) & ~is_null).any():
        raise pa.ArrowInvalid(f"{NO_TIME} is too small")
    return np.where(is_null, NO_TIME, keys) if values.null_count else keys


def _keys_of_floats(floats: np.ndarray) -> np.ndarray:
    sizes = np.abs(floats).view(np.int64)
    return np.where(np.isnan(floats), NO_TIME, np.where(floats < 0, -sizes, sizes))


def _floats_of(keys: np.ndarray) -> np.ndarray:
    return np.copysign(np.abs(keys).view(np.float64), keys)


def _amount(given: Any, role: str) -> tuple[Fraction | float, bool]:
    """A number or a count of nanoseconds, and whether it is the latter."""
    amount: Fraction | float = -1
    is_duration = isinstance(given, timedelta | np.timedelta64)
    with suppress(ValueError, TypeError, KeyError, ZeroDivisionError):
        if isinstance(given, timedelta):  # pandas has nanoseconds too
            microseconds = (given.days * 86_400 + given.seconds) * 10**6 + given.microseconds
            amount = Fraction(1000 * microseconds + getattr(given, "nanoseconds", 0))
        elif isinstance(given, np.timedelta64):
            unit, multiple = np.datetime_data(given.dtype)
            size = _NANOSECONDS["min" if unit == "m" else unit if unit == "M" else unit.lower()]
            amount = Fraction(int(given.astype(np.int64)) * multiple * size)
        elif isinstance(given, str) and re.fullmatch(f"(?:{_DURATION_PART})+", text := given.lower()):
            parts, is_duration = re.findall(_DURATION_PART, text), True
            amount = sum(Fraction(number) * _UNITS[unit] for number, unit in parts)
        elif isinstance(given, Real | Decimal | str) and not isinstance(given, bool):
            is_infinite = not isinstance(given, Integral) and float(given) == math.inf
            amount = math.inf if is_infinite else Fraction(str(given))  # 0.3 means three tenths
    if amount < 0:
        raise InputError(
            f"{role} must be a number, a timedelta or text such as '1 day' or '90 minutes', "
            f"and not negative, but it is {given!r}"
        )
    return amount, is_duration
