"""How the names of columns are compared, looked up and made distinct."""

import re
from collections.abc import Container, Sequence

from shoal.errors import InputError


def folded(name: str) -> str:
    """A column name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def matching(wanted: str, names: Sequence[str]) -> list[str]:
    """The column called exactly `wanted`, or else those that differ from it only by folding."""
    if wanted in names:
        return [wanted]
    return [name for name in names if folded(name) and folded(name) == folded(wanted)]


def distinct_names(cells: Sequence[str]) -> list[str]:
    """Names for a header's cells: `column3` for an empty one, `name_1` for a repeated one."""
    names: list[str] = []
    taken: set[str] = set()
    for position, cell in enumerate(cells):
        name = stem = cell or f"column{position}"
        repeats = 0
        while name.casefold() in taken:
            repeats += 1
            name = f"{stem}_{repeats}"
        taken.add(name.casefold())
        names.append(name)
    return names


def find_column(wanted: str, names: Sequence[str], label: str) -> str:
    found = matching(wanted, names)
    if len(found) != 1:
        raise InputError(f"{label} has no column {wanted!r}; its columns are {', '.join(names)}")
    return found[0]


def free_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name
