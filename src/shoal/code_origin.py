"""Whose code a file or module is: Shoal's, Python's, an installed package's, or else the user's.

Errors point at the user's lines, the user's modules travel to workers by value, and caches digest the
user's code where a library counts by its release. All of them ask here.
"""

import os
import sys
from functools import cache
from importlib.util import find_spec

_SHOAL = os.path.dirname(__file__) + os.sep
_STANDARD = os.path.dirname(os.__file__) + os.sep, "<frozen "
_PACKAGE_FOLDERS = frozenset({"site-packages", "dist-packages"})
_VERSIONED = ("llvmlite", "numba", "numpy")


def is_shoal_file(file: str) -> bool:
    return file.startswith(_SHOAL)


def is_standard_file(file: str) -> bool:
    """Packages may be installed inside the standard library's folder, and are no part of it."""
    return file.startswith(_STANDARD) and not is_installed_file(file)


def is_installed_file(file: str) -> bool:
    return not _PACKAGE_FOLDERS.isdisjoint(file.split(os.sep))


@cache
def is_user_file(file: str) -> bool:
    return not (is_shoal_file(file) or is_standard_file(file) or is_installed_file(file))


def is_versioned(module: str | None) -> bool:
    """Whether a module is Python's, NumPy's or Numba's own, so that a version number stands for it."""
    top = (module or "").partition(".")[0]
    if top not in sys.stdlib_module_names:
        return top in _VERSIONED
    # A user's own `code.py` or `parser.py` may hide a module of the standard library.
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    return is_standard_file(file) or not file.endswith(".py")


def is_library(module: str | None) -> bool:
    """Whether a module is Python's, Shoal's or an installed package's, and so not edited by the user."""
    top = (module or "").partition(".")[0]
    return top != "__main__" and (top == "shoal" or is_versioned(top) or _is_installed(top))


@cache
def _is_installed(top: str) -> bool:
    if top in sys.modules:
        places = [getattr(sys.modules[top], "__file__", None), *getattr(sys.modules[top], "__path__", ())]
    else:
        spec = find_spec(top) if top.isidentifier() else None
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return any(is_installed_file(os.fspath(place)) for place in places if place)
