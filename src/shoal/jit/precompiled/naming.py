"""The name that finds a kernel's precompiled code. It is the same in every process and version of Python."""

from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from shoal.code_origin import is_shoal_file
from shoal.jit.descriptions import Description, has_lasting_name
from shoal.jit.walk import UnknownValueError, Walk


def name_of(function: Callable[..., Any]) -> str | None:
    """None if it closes over anything that Shoal's sources do not define."""
    walk = _NameWalk()
    try:
        walk.add(function)
    except UnknownValueError:
        return None
    return f"{function.__module__}.{function.__name__}.{walk.digest.hexdigest()}"


class _NameWalk(Walk):
    def _add_other(self, value: Any, attributes: frozenset[str]) -> None:
        if isinstance(value, np.generic | np.dtype):
            self._write(str(value))
        elif isinstance(value, Description):
            self._write(value.name)
        elif isinstance(value, tuple):
            self.add((type(value), *value))
        elif isinstance(value, FunctionType) and _is_told_by_its_line(value):
            code = value.__code__
            if self._is_new(value):
                self._write(value.__module__, code.co_name, code.co_firstlineno)
                self.add(([cell.cell_contents for cell in value.__closure__ or ()], value.__defaults__))
        elif isinstance(value, type | BuiltinFunctionType) and has_lasting_name(value):
            self._write(value.__module__, value.__qualname__)
        elif type(value).__module__ == "shoal.jit.kernel":
            self.add(value.py_func)
        else:
            raise UnknownValueError(repr(value))


def _is_told_by_its_line(function: FunctionType) -> bool:
    """Two lambdas may share a line."""
    return is_shoal_file(function.__code__.co_filename) and function.__code__.co_name != "<lambda>"
