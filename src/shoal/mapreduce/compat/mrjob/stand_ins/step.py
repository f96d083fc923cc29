"""The steps of a job."""

from collections.abc import Iterator
from typing import Any

from shoal.errors import InputError

ROLES = ("mapper", "combiner", "reducer")
_ENDINGS = ("", "_init", "_final", "_cmd", "_pre_filter")
HOOKS = (*(role + ending for role in ROLES for ending in _ENDINGS), "mapper_raw")

INPUT, OUTPUT, GENERIC_ARGS = "<input>", "<output>", "<generic args>"


class MRStep:
    def __init__(self, **parts: Any) -> None:
        if unknown := sorted(parts.keys() - {*HOOKS, "jobconf"}):
            raise TypeError(f"MRStep takes no argument {unknown[0]!r}")
        if parts.keys().isdisjoint(HOOKS):
            raise ValueError("an MRStep needs a mapper, a combiner or a reducer")
        self._parts = {name: part for name, part in parts.items() if part}
        rivals = {f"{role}_cmd": self._hooks_of(role) for role in ROLES}
        for hook, others in (rivals | {"mapper_raw": {"mapper", "mapper_pre_filter"}}).items():
            if hook in self._parts and (clashes := self._parts.keys() & others - {hook}):
                raise ValueError(f"a step cannot have both {hook} and {min(clashes)}")

    def __getitem__(self, name: str) -> Any:
        if name in ROLES and name not in self._parts:
            return _same_pair if name == "mapper" else _same_pairs
        return self._parts.get(name)

    def _hooks_of(self, role: str) -> set[str]:
        return {name for name in self._parts if name.startswith(role)}

    def roles(self, number: int) -> list[str]:
        """Those that run. The first step and a combiner need a mapper, if only to change the protocol."""
        given = [role for role in ROLES if self._hooks_of(role)]
        return list(dict.fromkeys(["mapper", *given])) if number == 0 or "combiner" in given else given


def _same_pair(key: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    yield key, value


def _same_pairs(key: Any, values: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
    return ((key, value) for value in values)


class _Refused:
    def __init__(self, *arguments: Any, **options: Any) -> None:
        raise InputError(f"{type(self).__name__} is not supported: Shoal runs neither Spark nor Java")


class JarStep(_Refused): ...


class SparkStep(_Refused): ...


class SparkJarStep(_Refused): ...


class SparkScriptStep(_Refused): ...


class StepFailedException(Exception): ...
