"""Decorators for Shoal's own native code.

Indexing is unchecked, so a kernel trusts its caller. Keep each call short, for Ctrl-C, and allocate
arrays in Python: NumPy functions and slice assignment inside a kernel are slow to compile.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

from shoal.jit import intrinsics_lowering  # noqa: F401
from shoal.jit.cache import cache_on_disk
from shoal.jit.fingerprint import fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])

NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
INLINED_OVERLOAD = {"jit_options": {"forceinline": True}, "strict": False}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    cache_on_disk(dispatcher, cache(lambda: fingerprint(function)))
    return dispatcher


def template(function: Function) -> Function:
    """A kernel that is compiled for whatever types it is called with, such as those of a user's program."""
    return kernel(function)


def inline(function: Function) -> Function:
    """Let kernels call a plain function, at no cost. It cannot allocate, and stays callable from Python."""
    return register_jitable(forceinline=True, error_model="numpy", _nrt=False, **NO_WRAPPERS)(function)


def inline_allocating(function: Function) -> Function:
    """Like `inline`, for a function that may allocate. It pays for counting references to its arrays."""
    return register_jitable(forceinline=True, error_model="numpy", **NO_WRAPPERS)(function)
