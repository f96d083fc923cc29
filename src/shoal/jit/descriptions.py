"""The types of the objects that kernels take by address, described without Numba.

A description gives both the name by which precompiled code knows a type, and Numba's type. Two types never
share a name. One that involves only Shoal's classes has the same name in every process.
"""

import os
import sys
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import xxhash

from shoal.runtime.lazy import cached_property

#: A class or function of these packages is known by its name.
_NAMED_PACKAGES = ("_operator", "builtins", "collections", "numpy", "shoal")


def lowering(module: str) -> Any:
    """A module of `jit.lowering`. This imports Numba."""
    return import_module(f"shoal.jit.lowering.{module}")


class Description:
    def __init__(self, label: str, *outline: Any) -> None:
        """`outline` is all that the type depends on, as `spelled` takes it."""
        self.name = f"{label}#{xxhash.xxh3_128_hexdigest(spelled(outline).encode())}"

    @cached_property
    def numba_type(self) -> Any:
        return self._new_numba_type()

    def _new_numba_type(self) -> Any:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Description) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)


class PassedByAddress:
    """An object that a kernel receives as a pointer to words."""

    address: int
    #: The name of its description.
    type_name: str
    _description: Description

    def _describe(self, description: Description) -> None:
        vars(self).update(_description=description, type_name=description.name)

    @property
    def _numba_type_(self) -> Any:
        return self._description.numba_type


def description_of(argument: PassedByAddress) -> Any:
    """It is no attribute, since a frame's attributes are its fields."""
    return argument._description


def spelled(outline: Any) -> str:
    """Text that differs for different outlines.

    An outline is a text, number, None, dtype, description, class or function, or a tuple of outlines.
    """
    if type(outline) is tuple:
        return f"({','.join(map(spelled, outline))})"
    if outline is None or type(outline) in (str, int, bool, float):
        return ascii(outline)
    return outline.name if isinstance(outline, Description) else _name_of(outline)


@cache
def _name_of(value: Any) -> str:
    if isinstance(value, np.dtype):
        return f"dtype({value.descr if value.names else value.str})"
    return f"{value.__module__}.{value.__qualname__}" if has_lasting_name(value) else unique_name()


def unique_name() -> str:
    """For what a user wrote. Its own name does not say what is in it, so nothing precompiled may match it."""
    return f"?{os.urandom(16).hex()}"


def has_lasting_name(value: Any) -> bool:
    """Whether it is a class or function of Python's, NumPy's or Shoal's, to which its name leads."""
    module = str(getattr(value, "__module__", ""))
    found = sys.modules.get(module) if module.partition(".")[0] in _NAMED_PACKAGES else None
    for part in getattr(value, "__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found is not None and found is value
