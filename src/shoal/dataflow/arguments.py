"""Checks on what users pass to a Table's methods, so that a mistake shows where it is made."""

import os
import shlex
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from shoal.dataflow.sql.syntax import check_unique
from shoal.errors import InputError
from shoal.runtime.sizes import parse_size

if TYPE_CHECKING:
    from shoal.dataflow.plan.operators import Resources

_SHELL_MARKS = {"|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"}

#: Compiled code can add two such numbers.
_MOST = 2**62 - 1


def expressions(*texts: Any) -> tuple[str, ...]:
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"expected a column name or SQL as a string, not {text!r}")
    return texts


def names(*given: Any) -> tuple[str, ...]:
    for name in given:
        if not isinstance(name, str):
            raise InputError(
                f"expected a column's name as a string, not {name!r}; "
                'write drop("a", "b") or rename(new="old")'
            )
    return given


def suffix(given: Any) -> str:
    if not isinstance(given, str) or not given:
        raise InputError(f'suffix must be text such as "_right", not {given!r}')
    return given


def several(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, list | tuple) else (given,)


def keys(given: Any) -> tuple[str, ...]:
    return expressions(*several(given))


def flags(descending: bool | Sequence[bool], keys: Sequence[str]) -> list[bool]:
    given = list(descending) if isinstance(descending, Sequence) else [descending] * len(keys)
    if len(given) != len(keys):
        raise InputError("give one `descending` for all sort keys, or one for each")
    return list(map(bool, given))


def whole_number(value: Any, name: str, least: int = 0, most: float = _MOST) -> int:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or not least <= value <= most:
        kind = (
            f"of at least {least}"
            if most >= _MOST and not (is_whole and value > most)
            else f"from {least} to {most}"
        )
        raise InputError(f"{name} must be a whole number {kind}, not {value!r}")
    return int(value)


def needs(cpus: Any, memory: Any) -> "Resources":
    from shoal.dataflow.plan.operators import Resources

    return Resources(whole_number(cpus, "cpus", 1), None if memory is None else parse_size(str(memory)))


def schema(given: Any) -> pa.Schema | None:
    if given is None:
        return None
    try:
        declared = pa.schema(dict(given) if isinstance(given, Mapping) else given)
    except (TypeError, ValueError) as error:
        raise InputError(f"schema must be an Arrow schema, or a dict of Arrow types: {error}") from error
    if not declared.names:
        raise InputError("the schema has no columns")
    check_unique(declared.names, "the schema")
    return declared


def words(command: Any) -> tuple[str, ...]:
    try:
        split = shlex.split(command) if isinstance(command, str) else list(map(os.fsdecode, several(command)))
        unquoted = (
            shlex.split(command, posix=False) if isinstance(command, str) and "\\" not in command else []
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot read the command {command!r}: {error}") from error
    if not split:
        raise InputError("the command is empty")
    if marks := _SHELL_MARKS.intersection(unquoted):
        raise InputError(f"no shell runs the command, so {min(marks)} means nothing; use ['sh', '-c', ...]")
    return tuple(split)
