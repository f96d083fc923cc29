"""Loads what Numba knows only as it is needed. All of it takes as long as compiling a program does."""

import operator
from functools import cache
from typing import Any

from numba.core import imputils, optional  # noqa: F401 (these register what they know)
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing import arraydecl, builtins, templates  # noqa: F401
from numba.cpython import builtins as _builtins  # noqa: F401
from numba.cpython import numbers, rangeobj, slicing, tupleobj  # noqa: F401
from numba.np import arrayobj  # noqa: F401


class _WithoutAttributes(templates.RegistryLoader):
    """Typing even one attribute would make Numba load everything."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def new_registrations(self, name: str) -> Any:
        return () if name == "attributes" else self._loader.new_registrations(name)


def load_basics() -> None:
    """Numbers, tuples, the items of arrays, and what Shoal has registered."""
    typing, target, registry = (
        cpu_target.typing_context,
        cpu_target.target_context,
        templates.builtin_registry,
    )
    rtsys.initialize(target)
    target.install_registry(imputils.builtin_registry)
    loader = typing._registries.setdefault(registry, templates.RegistryLoader(registry))
    typing._registries[registry] = _WithoutAttributes(loader)
    try:
        typing.install_registry(registry)
    finally:
        typing._registries[registry] = loader


def typing_context_for(function: Any) -> Any:
    """It knows the function."""
    if function not in (operator.getitem, operator.setitem, slice):
        _load_everything()
    return cpu_target.typing_context


def array_attribute(array: Any, name: str) -> Any:
    """Its type."""
    return arraydecl.ArrayAttribute(cpu_target.typing_context).resolve(array, name)


@cache
def _load_everything() -> None:
    cpu_target.target_context.refresh()
