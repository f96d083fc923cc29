"""The classes of the numbers that compiled code knows."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

OVERFLOW = "an integer needs more than 64 bits"
#: A float holds every integer up to this one.
EXACT_IN_FLOAT = 2**53


class LargeInt(int):
    """The class of a constant from 2**63 to 2**64 - 1, which NumPy's unsigned types accept."""


_INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
NUMPY_CLASSES = (np.bool_, *_INTEGERS, np.float32, np.float64)
#: A class's position here is its tag.
_CLASSES: tuple[type, ...] = (bool, int, float, LargeInt, *NUMPY_CLASSES)


def class_name(cls: type) -> str:
    return f"np.{cls.__name__}" if is_numpy(cls) else "int" if cls is LargeInt else cls.__name__


def is_numpy(cls: type) -> bool:
    return issubclass(cls, np.generic)


def is_float(cls: type) -> bool:
    return issubclass(cls, float | np.floating)


def is_bool(cls: type) -> bool:
    return cls in (bool, np.bool_)


def is_unsigned(cls: type) -> bool:
    return issubclass(cls, LargeInt | np.unsignedinteger)


def in_tag_order(classes: Iterable[type]) -> tuple[type, ...]:
    return tuple(sorted(set(classes), key=tag_number))


def tag_number(cls: type) -> int:
    return _CLASSES.index(cls)


def class_with_tag(tag: int) -> type:
    return _CLASSES[tag]


def as_float(number: Any) -> float:
    """A number that a user's function gave to a kernel. Unlike `float`, it takes no text."""
    return float(number + 0)


def as_int(number: Any) -> int:
    return operator.index(number)


def is_integer(number: Any) -> bool:
    return isinstance(number, int | np.integer)
