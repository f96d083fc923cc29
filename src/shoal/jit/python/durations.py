"""What compiles of a `timedelta`, which is an integer of microseconds (see `jit.times`)."""

from typing import Any

from numba import types

from shoal.jit.python.rules import Operation, calling, rule


def _in_seconds(microseconds: int) -> float:
    return microseconds / 1_000_000


@rule(".total_seconds")
def _total_seconds(duration: Any) -> Operation | None:
    return calling(_in_seconds, duration) if duration == types.int64 else None
