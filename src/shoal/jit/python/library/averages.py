"""`statistics`. As in Python, a mean or a variance is computed exactly and rounded once."""

import math
from collections import Counter
from statistics import StatisticsError
from typing import Any

from shoal.jit.python.library.exact_sums import add_product, fsum, grow, product, rounded
from shoal.jit.python.rules import give_up, rarely

#: Sizes between which the products that are needed neither overflow nor underflow.
_MEAN_LIMIT, _VARIANCE_LIMIT = 1e250, 1e100


def _check_count(count: int, least: int) -> None:
    if count < least:
        raise StatisticsError("there are too few data points")


@rarely
def _parts(number: Any, limit: float) -> list[float]:
    if isinstance(number, float):
        if number and not 1 / limit <= abs(number) <= limit:
            give_up(OverflowError, "exact statistics do not compile for numbers so large or so small")
        return [float(number)]
    low = int(number) & 0xFFFFFFFF
    return [float(low), float(int(number) - low)]


@rarely
def _excess(top: list[float], bottom: list[float], guess: list[float], is_root: bool) -> float:
    """It has the sign of `top / bottom`, or of its root, less the guess."""
    rest = top.copy()
    add_product(rest, [-part for part in bottom], product(guess, guess) if is_root else guess)
    return rounded(rest)


@rarely
def _nearest(top: list[float], bottom: list[float], is_root: bool) -> float:
    """The float nearest to `top / bottom`, or to its square root."""
    guess = rounded(top) / rounded(bottom)
    guess = math.sqrt(guess) if is_root else guess
    while excess := _excess(top, bottom, [guess], is_root):
        other = math.nextafter(guess, math.copysign(math.inf, excess))
        half = (other - guess) / 2
        beyond = _excess(top, bottom, [half, guess], is_root)
        if beyond == 0:
            return guess + half  # the processor breaks the tie
        if (beyond < 0) != (excess < 0):
            break
        guess = other
    return guess


@rarely
def _ratio(top: list[float], bottom: list[float], has_float: bool) -> Any:
    """Of integers it is an integer, if it is whole."""
    ratio = _nearest(top, bottom, False)
    if has_float or ratio % 1:
        return ratio
    near = int(ratio)  # beyond 2**53, the integer may lie a few steps from its float
    rest = top.copy()
    add_product(rest, bottom, [-ratio])
    step = round(rounded(rest) / rounded(bottom))
    return ratio if _excess(rest, bottom, [float(step)], False) else near + step


def mean(data: Any) -> Any:
    total, unbounded, count, has_float = [0.0], 0.0, 0, False
    for number in data:
        count, has_float = count + 1, has_float or isinstance(number, float)
        if math.isfinite(number):
            for part in _parts(number, _MEAN_LIMIT):
                grow(total, part)
        else:
            unbounded += float(number)
    _check_count(count, 1)
    return unbounded or _ratio(total, [float(count)], has_float)


def _spread(data: Any, correction: int) -> tuple[list[float], list[float], bool]:
    """The variance as a numerator and a denominator, and whether any number was a float."""
    total, squares, count, has_float = [0.0], [0.0], 0, False
    for number in data:
        count, has_float = count + 1, has_float or isinstance(number, float)
        parts = _parts(number, _VARIANCE_LIMIT)
        add_product(total, parts, [1.0])
        add_product(squares, parts, parts)
    _check_count(count, 1 + correction)
    top = product(squares, [float(count)])
    add_product(top, total, [-part for part in total])
    return top, product([float(count)], [float(count - correction)]), has_float


def variance(data: Any) -> Any:
    return _ratio(*_spread(data, 1))


def pvariance(data: Any) -> Any:
    return _ratio(*_spread(data, 0))


def stdev(data: Any) -> float:
    top, bottom, _ = _spread(data, 1)
    return _nearest(top, bottom, True)


def pstdev(data: Any) -> float:
    top, bottom, _ = _spread(data, 0)
    return _nearest(top, bottom, True)


def fmean(data: Any) -> float:
    numbers = list(data)
    _check_count(len(numbers), 1)
    return fsum(numbers) / len(numbers)


def _middle(data: Any) -> tuple[Any, Any, bool]:
    """The two middle items, and whether they are one."""
    ordered = sorted(data)
    _check_count(len(ordered), 1)
    return ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2], len(ordered) % 2 == 1


def median(data: Any) -> Any:
    low, high, are_one = _middle(data)
    return low if are_one else (low + high) / 2


def median_low(data: Any) -> Any:
    return _middle(data)[0]


def median_high(data: Any) -> Any:
    return _middle(data)[1]


def multimode(data: Any) -> list[Any]:
    counts = Counter(iter(data))
    most = max(counts.values(), default=0)
    return [item for item, count in counts.items() if count == most]


def mode(data: Any) -> Any:
    modes = multimode(data)
    _check_count(len(modes), 1)
    return modes[0]
