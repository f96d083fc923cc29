"""Times and durations in a program's fields. They are integer microseconds, as they are in columns."""

import operator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

_MICROSECOND, _EPOCH = timedelta(microseconds=1), datetime(1970, 1, 1, tzinfo=UTC)


class Microseconds(int):
    """For the interpreter, it still has the attributes of the object that it stands for, and mixes with such.

    A time with no zone counts as UTC, as one in a column does.
    """

    _shoal_stands_for = int
    original: date | timedelta

    def __new__(cls, original: date | timedelta) -> "Microseconds":
        since: Any = original
        if not isinstance(since, timedelta):
            moment = since if isinstance(since, datetime) else datetime.combine(since, time())
            since = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
        (made := super().__new__(cls, since // _MICROSECOND)).original = original
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return Microseconds, (self.original,)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "original":
            raise AttributeError(name)
        return getattr(self.original, name)

    def __neg__(self) -> int:
        return _duration(-int(self)) if isinstance(self.original, timedelta) else -int(self)

    def __abs__(self) -> int:
        return -self if self < 0 else self

    __hash__ = int.__hash__


def _duration(microseconds: int) -> int:
    return Microseconds(timedelta(microseconds=microseconds)) if abs(microseconds) < 2**63 else microseconds


def _operation(name: str, *, is_reflected: bool = False) -> Any:
    operate = getattr(operator, name)

    def method(self: Microseconds, other: Any) -> Any:
        if isinstance(other, date | timedelta):
            result = operate(other, self.original) if is_reflected else operate(self.original, other)
            return Microseconds(result) if isinstance(result, date | timedelta) else result
        plain = int(other) if isinstance(other, Microseconds) else other
        result = operate(plain, int(self)) if is_reflected else operate(int(self), plain)
        if type(result) is not int:
            return result
        moments = [it for it in (self, other) if isinstance(getattr(it, "original", None), date)]
        if len(moments) == 1 and isinstance(other, Microseconds) and name in ("add", "sub"):
            return _moved(moments[0], result)
        return _duration(result)

    return method


def _moved(moment: Any, microseconds: int) -> int:
    """The time of so many microseconds, in the zone of another."""
    original, step = moment.original, timedelta(microseconds=microseconds - int(moment))
    try:
        if getattr(original, "tzinfo", None):
            return Microseconds((original.astimezone(UTC) + step).astimezone(original.tzinfo))
        is_exact = isinstance(original, datetime) or not step % timedelta(days=1)
        return Microseconds((original if is_exact else datetime.combine(original, time())) + step)
    except OverflowError:
        return microseconds


for _name in ("lt", "le", "gt", "ge", "eq", "ne", "add", "sub", "mul", "floordiv", "truediv", "mod"):
    setattr(Microseconds, f"__{_name}__", _operation(_name))
    if len(_name) > 2:
        setattr(Microseconds, f"__r{_name}__", _operation(_name, is_reflected=True))
