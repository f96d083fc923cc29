"""Makes an overflow of NumPy's signed integers an error when interpreted, as it is when compiled."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from types import FunctionType
from typing import Any

import numpy as np

from shoal.code_origin import is_installed_file
from shoal.jit.sites import mentions_at
from shoal.jit.walk import names_in

_ADVICE = "a NumPy integer overflows: compute with int(x), or with NumPy's unsigned types to wrap"
_GROWING = (np.add, np.subtract, np.multiply, np.power, np.square, np.negative, np.absolute, np.matmul)


class SumOverflowError(OverflowError):
    """Of a built-in combiner or aggregator, which has no line of the user's."""


def watching_scalars() -> Any:
    """A context manager for interpreted code."""
    return np.errstate(over="log", call=_Watcher) if np.geterr()["over"] == "warn" else np.errstate()


class _Watcher:
    @staticmethod
    def write(message: str) -> None:
        frame = sys._getframe(1)
        mentions = mentions_at(frame.f_code, frame.f_lasti)
        kinds = {kind for mention in mentions for kind in _dtype_kinds(mention.value(frame))}
        if "scalar" not in message or "f" in kinds or is_installed_file(frame.f_code.co_filename):
            warnings.warn(message.removeprefix("Warning: ").strip(), RuntimeWarning, stacklevel=2)
        elif "u" not in kinds:
            raise OverflowError(_ADVICE)
        elif "i" in kinds:  # it may be either
            warnings.warn(message.removeprefix("Warning: ").strip(), RuntimeWarning, stacklevel=2)


def _dtype_kinds(value: Any, depth: int = 3) -> Iterator[str]:
    """NumPy's letters for the numbers that a value holds or makes."""
    value = getattr(value, "__func__", value)
    if isinstance(value, np.ndarray | np.generic):
        yield value.dtype.kind
    elif isinstance(value, type) and issubclass(value, np.number):
        yield np.dtype(value).kind
    elif isinstance(value, float):
        yield "f"
    elif isinstance(value, FunctionType):
        yield from ("u" for name in names_in(value) if name.startswith("uint"))
    elif (
        depth
        and hasattr(value, "__len__")
        and hasattr(value, "__iter__")
        and not isinstance(value, str | type)
    ):
        with suppress(TypeError):  # A Table has a length, but refuses to be iterated.
            for item in islice(value.values() if isinstance(value, dict) else value, 16):
                yield from _dtype_kinds(item, depth - 1)


def has_wrapped(result: Any, estimate: Any) -> bool:
    """Whether signed integers are far from the same computation in floats."""
    return bool(np.any(~(np.abs(result - estimate) < 2.0 ** (8 * result.dtype.itemsize - 2))))


class CheckedArray(np.ndarray):
    """An array of signed integers. NumPy's own wrap without a word."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        plain = [it.view(np.ndarray) if isinstance(it, CheckedArray) else it for it in inputs]
        outputs = options.pop("out", None)
        estimate = None
        if method != "at" and "where" not in options and (ufunc in _GROWING or ufunc is np.left_shift):
            with np.errstate(all="ignore"):
                reals = [
                    np.asarray(it, float) if place < ufunc.nin and (method != "reduceat" or not place) else it
                    for place, it in enumerate(plain)
                ]
                loose = {name: it for name, it in options.items() if name != "dtype"}
                estimate = (
                    reals[0] * 2.0 ** reals[-1]
                    if ufunc is np.left_shift
                    else getattr(ufunc, method)(*reals, **loose)
                )
        if outputs:
            options["out"] = tuple(
                it.view(np.ndarray) if isinstance(it, CheckedArray) else it for it in outputs
            )
        result = getattr(ufunc, method)(*plain, **options)
        is_signed = isinstance(result, np.ndarray | np.generic) and result.dtype.kind == "i"
        if is_signed and estimate is not None and has_wrapped(result, np.nan_to_num(estimate)):
            raise OverflowError(_ADVICE)
        return outputs[0] if outputs and len(outputs) == 1 else checked(result)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


def checked(value: Any) -> Any:
    is_signed = type(value) is np.ndarray and value.dtype.kind == "i"
    return value.view(CheckedArray) if is_signed else value
