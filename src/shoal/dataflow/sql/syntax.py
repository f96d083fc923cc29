"""Pieces of DuckDB SQL, and the rules for its names."""

from collections.abc import Iterable, Sequence

from shoal.errors import InputError


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


def enclosed(expression: str) -> str:
    """A user's expression as one operand, even if it ends in a comment."""
    return f"({expression}\n)" if "--" in expression else f"({expression})"


def resolved(name: str, columns: Sequence[str], where: str) -> str:
    """The column of exactly this name, or else the one that SQL would take it for."""
    if name in columns:
        return name
    for column in columns:
        if isinstance(name, str) and column.lower() == name.lower():
            return column
    raise InputError(f"{where} has no column {name!r}; it has {', '.join(columns)}")


def check_unique(columns: Sequence[str], where: str) -> None:
    """DuckDB would rename a second column of one name, in any letter case, and say nothing."""
    seen = set()
    for column in columns:
        if column.lower() in seen:
            raise InputError(f"{where} has two columns called {column!r}; rename or drop one of them")
        seen.add(column.lower())


def with_point(codes: str) -> str:
    """SQL for codes such as 1,10 as text that can be cast to a number."""
    return f"replace({codes}, ',', '.')"
