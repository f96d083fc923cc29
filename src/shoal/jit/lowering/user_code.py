"""Functions that a user gave to Numba, as a compiled program calls them."""

from types import CellType, FunctionType
from typing import Any

import numba
from numba.core.dispatcher import Dispatcher

from shoal.code_origin import is_versioned
from shoal.jit.inlining import NO_WRAPPERS
from shoal.jit.user_code import ReachedValues
from shoal.jit.walk import globals_of


def numba_copy(reach: ReachedValues, value: Any) -> Any:
    """Such a function is compiled anew for what its globals now are. Any other value stays as it is."""
    if not isinstance(value, Dispatcher):
        return value
    original, copies = value.py_func, reach.numba_copies
    if (
        original not in copies
        and isinstance(original, FunctionType)
        and not is_versioned(original.__module__)
    ):
        scope, cells = dict(original.__globals__), [CellType() for _ in original.__code__.co_freevars]
        function = FunctionType(original.__code__, scope, None, original.__defaults__, tuple(cells))
        options = {"forceinline": True, "boundscheck": True, "error_model": "python", **NO_WRAPPERS}
        copies[original] = numba.njit(**options)(function)
        scope |= {name: numba_copy(reach, reach.read(original, name)) for name in globals_of(original)}
        for name, cell in zip(original.__code__.co_freevars, cells, strict=True):
            cell.cell_contents = numba_copy(reach, reach.read(original, name))
    return copies.get(original, value)
