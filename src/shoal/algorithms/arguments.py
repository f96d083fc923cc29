"""Checks of the arguments that several algorithms take."""

import math
from numbers import Real
from typing import Any

from shoal.dataflow.arguments import whole_number
from shoal.errors import InputError


def check_positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    if not isinstance(value, Real) or not (0 < float(value) < math.inf or (or_zero and value == 0)):
        raise InputError(f"{name} must be a number {'from' if or_zero else 'above'} 0, not {value!r}")
    return float(value)


def check_total_weight(algorithm: str, total: float) -> None:
    if not 1e-280 < total < math.inf:
        raise InputError(
            f"the weights add up to about {total:g}, which is out of range for {algorithm}; scale them"
        )


def check_seed(seed: int) -> int:
    return whole_number(seed, "seed", 0, 2**64 - 1)
