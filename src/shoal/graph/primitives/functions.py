"""How an algorithm hands code to a primitive: as a NamedTuple of its arrays and numbers, with methods.

The primitive's kernels are compiled once for each such class, with the methods inlined. A method is written
as a kernel is. It may call functions marked `inline`, but no other method.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from shoal.jit.kernel import inline

_inlined = cache(inline)


def method_of(
    function_class: type, name: str, default: Callable[..., Any] | None = None
) -> Callable[..., Any]:
    """A method as a function that kernels can call, with the NamedTuple as its first argument."""
    return _inlined(getattr(function_class, name, default) if default else getattr(function_class, name))


def has_condition(function_class: type) -> bool:
    """Whether an edge function can drop a message before it is sent."""
    return hasattr(function_class, "condition") or hasattr(function_class, "is_unvisited")


def arrays_of(function: tuple[Any, ...]) -> list[np.ndarray]:
    return [field for field in function if isinstance(field, np.ndarray)]


def always(function: Any, vertex: int, degree: int = 0) -> bool:
    return True


def unchanged(function: Any, message: Any, weight: float) -> Any:
    return message
