"""What a Python object costs in memory."""

import sys
from itertools import islice
from typing import Any

import numpy as np

_SAMPLED_ITEMS = 8
_SAMPLED_DEPTH = 4


def weight(value: Any, depth: int = _SAMPLED_DEPTH) -> int:
    """About the bytes that it adds to a process. Equal values weigh the same, so a repeated task repeats."""
    if value is None or (isinstance(value, int) and -5 <= value <= 256):
        return 0  # Python has one of each
    if isinstance(value, str):
        return 56 + len(value) * (1 if value.isascii() else 2)
    if isinstance(value, np.ndarray):
        return 128 + value.nbytes
    if depth and isinstance(value, tuple | list | set | frozenset | dict):
        items = [*islice(value.items() if isinstance(value, dict) else value, _SAMPLED_ITEMS)]
        return 64 + len(value) * sum(8 + weight(item, depth - 1) for item in items) // max(1, len(items))
    if depth and hasattr(value, "__dict__") and not isinstance(value, type):
        return 64 + weight([*vars(value).values()], depth - 1)
    return sys.getsizeof(value)
