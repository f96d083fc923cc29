"""Find every public name. The site's reference and the tests of docstrings both start from this list."""

import inspect
import re
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, get_origin

import shoal
import shoal.typing


def exported() -> dict[str, Any]:
    """The names that users import."""
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (shoal, shoal.typing)
        for name in module.__all__
    }


def members(owner: Any) -> dict[str, Any]:
    """The functions behind a class's public methods and properties, including those that it inherits."""
    found = {}
    for name, member in inspect.getmembers_static(owner) if inspect.isclass(owner) else ():
        if isinstance(member, property | cached_property):
            member = member.fget if isinstance(member, property) else member.func
        function = getattr(member, "__func__", member)
        if name[0] != "_" and inspect.isfunction(function) and function.__module__.startswith("shoal."):
            found[name] = function
    return found


def returned() -> dict[str, type]:
    """The classes that users never import but get from a call, such as `Grouping`, by their full names."""
    known = list(exported().values())
    found = {}
    for owner in known:  # The list grows as classes are found.
        for function in [owner, *members(owner).values()]:
            cls = _class_returned_by(function)
            # A view of a vertex's edges is documented as the sequence that it is.
            if cls and not any(cls is other for other in known) and not issubclass(cls, Sequence):
                known.append(cls)
                found[f"{cls.__module__}.{cls.__name__}"] = cls
    return found


def _class_returned_by(function: Any) -> type | None:
    annotation = function.__annotations__.get("return") if inspect.isfunction(function) else None
    # Text may name a class that only type checkers import, but no two of Shoal's classes share a name.
    if isinstance(annotation, str) and (name := annotation.partition("[")[0]) in _class_modules():
        return getattr(import_module(_class_modules()[name]), name)
    cls = get_origin(annotation) or annotation
    return cls if inspect.isclass(cls) and cls.__module__.startswith("shoal.") else None


@cache
def _class_modules() -> dict[str, str]:
    package = Path(shoal.__file__).parent
    return {
        name: ".".join(path.relative_to(package.parent).with_suffix("").parts)
        for path in package.rglob("*.py")
        for name in re.findall(r"^class (\w+)", path.read_text(encoding="utf-8"), re.MULTILINE)
    }
