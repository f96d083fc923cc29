"""Named arrays, slots and numbers that a kernel reaches through a single pointer.

A kernel then has few arguments, which keeps calls, and compiling, quick. Interpreted, a frame is an
ordinary object, so the same kernel source runs both ways.
"""

import ctypes
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from shoal.jit.callbacks import address_of
from shoal.jit.descriptions import Description, PassedByAddress, description_of, lowering

_Callback = ctypes.CFUNCTYPE(ctypes.c_int64)
_PADDING = 16  # words on each side, so that the frames of two threads share no cache line
#: A user's column or attribute may have one of these names. Only kernels can then read that field.
_OWN_ATTRIBUTES = frozenset({"address", "type_name", "_description", "_words", "_positions", "_held"})


class FrameDescription(Description):
    """A field is "none", "int", "callback", the dtype of an array, or a description."""

    def __init__(self, fields: dict[str, Any], mutable: bool) -> None:
        self.fields, self.mutable = fields, mutable
        super().__init__("Frame", mutable, *fields.items())

    def _new_numba_type(self) -> Any:
        return lowering("frames").frame_type(self)


class NativeFrame(PassedByAddress):
    """Fields keep the types that they start with. Kernels may set the integers of a mutable frame."""

    def __init__(self, fields: dict[str, Any], mutable: bool) -> None:
        words = np.zeros(len(fields) + 2 * _PADDING, np.int64)[_PADDING:]
        positions = {name: position for position, name in enumerate(fields)}
        vars(self).update(_words=words.data, _positions=positions, _held={}, address=words.ctypes.data)
        self._describe(FrameDescription({name: _described(it) for name, it in fields.items()}, mutable))
        for name, value in fields.items():
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name not in self._positions:
            raise AttributeError(name)
        return self._words[self._positions[name]]

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, int | None):
            word = value or 0
        else:
            if callable(value):
                value = _Callback(value)
                word = address_of(value)
            else:
                word = value.ctypes.data if isinstance(value, np.ndarray) else value.address
            (self._held if name in _OWN_ATTRIBUTES else vars(self))[name] = value
        self._words[self._positions[name]] = word


class PlainFrame(SimpleNamespace):
    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = plain(value)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"{name!r} is not declared, only {', '.join(map(repr, vars(self))) or 'nothing'}"
        )


class LazyFrame:
    """An interpreted frame whose fields are loaded when first read."""

    def __init__(self, load: Callable[[str], Any]) -> None:
        self.__load = load

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = value = plain(self.__load(name))
        return value


def plain(value: Any) -> Any:
    """An array of numbers as a memoryview, whose items are Python's numbers and not NumPy's."""
    is_numbers = isinstance(value, np.ndarray) and value.ndim == 1 and not value.dtype.hasobject
    return value.data if is_numbers else value


def frame(fields: dict[str, Any], *, native: bool, mutable: bool = False) -> Any:
    """Fields are integers, None, flat arrays, slots, frames, programs, or callbacks that give an integer."""
    if native:
        return NativeFrame(fields, mutable)
    return PlainFrame(**{name: plain(value) for name, value in fields.items()})


def member(owner: Any, name: str) -> Any:
    """`getattr` for a frame. In a kernel the name must be a constant."""
    return getattr(owner, name)


def load_invariants(holder: Any) -> None:
    """Read now all that a frame, or a view such as a program, holds fixed. Interpreted, it does nothing."""


def _described(value: Any) -> Any:
    if value is None:
        return "none"
    if isinstance(value, int):
        return "int"
    if isinstance(value, np.ndarray):
        return value.dtype
    return "callback" if callable(value) else description_of(value)
