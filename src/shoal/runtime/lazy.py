"""Attributes and modules that cost nothing until they are used.

A job should import only what it runs. A function that alone needs a module imports it itself. Where many
functions of a file need one that most jobs do not, the file names it as a `LazyModule`.
"""

import functools
import sys
from contextlib import nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Without Python 3.11's one lock for all instances, with which two threads could hang."""

        def __init__(self, function: Any) -> None:
            super().__init__(function)
            self.lock = nullcontext()


class LazyModule:
    """Stands for a module, and imports it when an attribute is first read.

    For one of Shoal's own, import the real one under `TYPE_CHECKING`, so that types and layers are checked.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # Pickling and inspecting ask for these.
            raise AttributeError(attribute)
        return getattr(import_module(self._name), attribute)


def imported(name: str) -> Any:
    """A module if something has imported it, else None. It waits if another thread is half way through."""
    return import_module(name) if sys.modules.get(name) else None
