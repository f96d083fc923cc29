"""The functions of `math` that count or take many numbers, and the methods of numbers."""

import math
from operator import index
from typing import Any

from shoal.jit.python.numbers import multiply_add


def prod(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def _natural(number: int) -> int:
    if number < 0:
        raise ValueError("the argument must not be negative")
    return index(number)


def perm(n: int, k: int | None = None, /) -> int:
    total = _natural(n)
    chosen = total if k is None else _natural(k)
    return prod(range(total, total - chosen, -1)) if chosen <= total else 0


def factorial(n: int, /) -> int:
    return perm(n)


def comb(n: int, k: int, /) -> int:
    total, chosen = _natural(n), _natural(k)
    ways = int(chosen <= total)
    for step in range(min(chosen, total - chosen)):
        shared = math.gcd(ways, step + 1)  # dividing first keeps every step below the result
        ways = ways // shared * ((total - step) // ((step + 1) // shared))
    return ways


def isqrt(n: int, /) -> int:
    root = int(math.sqrt(_natural(n)))
    return root - (root * root > index(n))


def gcd(*numbers: int) -> int:
    return gcd_of(numbers)


def gcd_of(numbers: Any) -> int:
    divisor = 0
    for number in numbers:
        divisor = math.gcd(divisor, number)
    return divisor


def lcm(*numbers: int) -> int:
    return lcm_of(numbers)


def lcm_of(numbers: Any) -> int:
    multiple = 1
    for number in numbers:
        multiple = multiple and multiple // math.gcd(multiple, number) * abs(index(number))
    return multiple


def _real(number: float) -> float:
    return math.copysign(number, number)  # `float` would take text too


def isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    first, second, relative = _real(a), _real(b), _real(rel_tol)
    if relative < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    if first == second or math.isinf(first) or math.isinf(second):
        return first == second
    gap = abs(first - second)
    return gap <= abs(relative * first) or gap <= abs(relative * second) or gap <= _real(abs_tol)


def _length(sides: Any) -> float:
    """Correctly rounded, as Python's is: a step of Newton's method takes up what the squares lost."""
    longest, has_nan = 0.0, False
    for side in sides:
        longest, has_nan = max(longest, abs(_real(side))), has_nan or side != side
    if math.isinf(longest) or has_nan or longest == 0:
        return math.nan if has_nan and not math.isinf(longest) else longest
    scale = 2.0**-600 if longest > 2.0**400 else 2.0**600 if longest < 2.0**-400 else 1.0
    total = lost = 0.0
    for side in sides:
        scaled = _real(side) * scale
        square = scaled * scaled
        larger, smaller = max(total, square), min(total, square)
        total = larger + smaller
        lost += (larger - total) + smaller + multiply_add(scaled, scaled, -square)
    root = math.sqrt(total + lost)
    return (root + (multiply_add(-root, root, total) + lost) / (2 * root)) / scale


def hypot(*sides: float) -> float:
    return _length(sides)


def hypot_of(sides: Any) -> float:
    return _length(list(sides))


def modf(number: float, /) -> tuple[float, float]:
    real = _real(number)
    fraction = math.copysign(0.0, real) if math.isinf(real) else math.fmod(real, 1.0)
    return fraction, math.copysign(real - fraction, real)


def power(base: int, exp: int, mod: int) -> int:
    return pow(base, exp, mod)


def dist(p: Any, q: Any, /) -> float:
    sides, others = [_real(number) for number in p], [_real(number) for number in q]
    if len(sides) != len(others):
        raise ValueError("both points must have the same number of dimensions")
    for place in range(len(sides)):
        sides[place] -= others[place]
    return _length(sides)


def is_integer(number: float) -> bool:
    return bool(number % 1 == 0)
