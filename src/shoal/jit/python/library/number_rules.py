"""`statistics`, the functions of `math` that take many numbers, and the methods of numbers."""

import math
from functools import partial
from importlib import import_module
from types import FunctionType
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError

from shoal.code_origin import is_versioned
from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import classes_of
from shoal.jit.python import integers
from shoal.jit.python.calls import when_starred
from shoal.jit.python.iteration import item_type
from shoal.jit.python.library import arithmetic, exact_sums
from shoal.jit.python.library.definitions import stand_in
from shoal.jit.python.rules import Code, Operation, Value, calling, calling_with, constant, rule
from shoal.jit.scalars import is_numpy

#: Python gives these the class of the data, which for NumPy's integers cuts the fraction off.
_EXACT = ("mean", "variance", "pvariance", "stdev", "pstdev")
_OTHERS = ("fmean", "median", "median_low", "median_high", "mode", "multimode")

stand_in(exact_sums, math, "fsum")
stand_in(arithmetic, math, "prod comb perm factorial isqrt lcm isclose dist hypot modf")
when_starred(math.gcd, arithmetic.gcd_of)
when_starred(math.lcm, arithmetic.lcm_of)
when_starred(math.hypot, arithmetic.hypot_of)
rule(pow)(lambda *numbers, **named: calling(arithmetic.power, *numbers, **named) if "mod" in named else None)
rule(math.gcd)(lambda *numbers: None if len(numbers) == 2 else calling(arithmetic.gcd, *numbers))
rule(".is_integer")(lambda number: calling(arithmetic.is_integer, number) if classes_of(number) else None)
for _class in (bool, int, float):
    rule(_class)(partial(constant, _class()))


def _as_float(function: Any, data: Any) -> float:
    return float(function(data))


@rule()
def _statistic(function: Any, data: Any, /) -> Operation | None:
    """Our module is imported only here, since Python's takes long to import and the user has by now."""
    if not isinstance(function, FunctionType) or function.__module__ != "statistics":
        return None
    if function.__name__ not in (*_EXACT, *_OTHERS) or not is_versioned("statistics"):
        return None
    own = getattr(import_module(f"{__package__}.averages"), function.__name__)
    classes = classes_of(item_type(data)) if function.__name__ in _EXACT else ()
    if any(map(is_numpy, classes)):
        raise TypingError(
            f"statistics.{function.__name__}() of NumPy's numbers does not compile: use NumPy's own"
        )
    return calling_with(_as_float, own, data) if set(classes) == {float} else calling(own, data)


def _count_bits(count: Any, number: Any) -> Operation | None:
    def emit(code: Code, value: Value) -> Any:
        return count(code.builder, integers.magnitude(code, code.number(value).bits))

    classes = set(classes_of(number))
    return Operation(types.int64, emit) if classes and classes <= {int, bool} else None


rule(".bit_count")(partial(_count_bits, lambda builder, bits: builder.ctpop(bits)))
rule(".bit_length")(
    partial(_count_bits, lambda builder, bits: builder.sub(WORD(64), builder.ctlz(bits, cgutils.false_bit)))
)
