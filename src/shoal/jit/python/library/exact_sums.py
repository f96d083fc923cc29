"""Sums and products of floats with no rounding, after Shewchuk (1997).

An *expansion* is a list of floats that stands for their exact sum. They rise in size, none is zero, and no
two have a binary place in common.
"""

import math
from typing import Any

from shoal.jit.python.numbers import multiply_add
from shoal.jit.python.rules import rarely


@rarely
def grow(expansion: list[float], term: float) -> None:
    kept = 0
    for part in expansion:
        total = term + part
        lost = part - (total - term) if abs(term) >= abs(part) else term - (total - part)
        if lost:
            expansion[kept] = lost
            kept += 1
        term = total
    while len(expansion) > kept:
        expansion.pop()
    if term:
        expansion.append(term)


@rarely
def add_product(expansion: list[float], left: list[float], right: list[float]) -> None:
    """No product may overflow or underflow."""
    for first in left:
        for second in right:
            grow(expansion, multiply_add(first, second, -(first * second)))
            grow(expansion, first * second)


@rarely
def product(left: list[float], right: list[float]) -> list[float]:
    expansion = [0.0]
    add_product(expansion, left, right)
    return expansion


@rarely
def rounded(expansion: list[float]) -> float:
    total = 0.0
    for place in range(len(expansion) - 1, -1, -1):
        before, total = total, total + expansion[place]
        lost = expansion[place] - (total - before)
        if lost:
            # If that was a tie, the parts below it say which way it should have gone.
            is_pushed = place > 0 and (expansion[place - 1] < 0) == (lost < 0)
            return total + 2 * lost if is_pushed and (total + 2 * lost) - total == 2 * lost else total
    return total


def fsum(items: Any, /) -> float:
    expansion, unbounded, infinite = [0.0], 0.0, 0.0
    for item in items:
        term = float(item + 0)  # the sum refuses text
        if math.isfinite(term):
            grow(expansion, term)
            if expansion and not math.isfinite(expansion[-1]):
                raise OverflowError("intermediate overflow in fsum")
        else:
            unbounded, infinite = unbounded + term, infinite + (term if term == term else 0.0)
            expansion.clear()
    if infinite != infinite:
        raise ValueError("-inf + inf in fsum")
    return unbounded or rounded(expansion)
