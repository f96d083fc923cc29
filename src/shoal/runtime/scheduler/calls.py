"""A task's function and arguments, and what comes of calling it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

from shoal.errors import ProgramError
from shoal.runtime.blame import user_code
from shoal.runtime.engine import Engine


@dataclass(frozen=True, slots=True)
class Placeholder:
    """Stands among the arguments for the task's input at this position."""

    position: int


class Call(NamedTuple):
    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    outputs: int

    def run(self, inputs: Sequence[Any], engine: Engine) -> list[Any]:
        arguments = self.arguments
        if inputs:
            arguments = replaced(arguments, Placeholder, lambda placeholder: inputs[placeholder.position])
        with engine, user_code(self.name):
            returned = self.function(*arguments)
            values = [returned] if self.outputs == 1 else list(returned)
        if len(values) != self.outputs:
            raise ProgramError(f"{self.name} returned {len(values)} values, not {self.outputs}")
        return values


class Stored(ABC):
    """A value that is kept on a cluster."""

    __slots__ = ()

    @abstractmethod
    def fetch(self) -> Any:
        """The value, or Lost."""


class Lost(Exception):
    """A worker died, or these stored values went with their machine. Running tasks again may mend it."""

    def __init__(self, reason: str, values: Sequence[Stored] = ()) -> None:
        super().__init__(reason)
        self.values = values


class NeedsProcess(BaseException):
    """A task on a thread has found that it holds the GIL too long. It starts again, in a worker process."""


class AttemptResult(NamedTuple):
    values: Sequence[Any] = ()
    error: BaseException | None = None
    warnings: Sequence[str] = ()
    #: Where it ran and for how long, if that is known.
    worker: str = ""
    seconds: float = 0.0


def replaced(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """`value` with each `kind` in its lists, tuples and dicts replaced. Those without one are not copied."""
    if isinstance(value, kind):
        return replace(value)
    if not isinstance(value, list | tuple | dict):
        return value
    searched = (kind, list, tuple, dict)
    changes = [
        (key, new)
        for key, old in (value.items() if isinstance(value, dict) else enumerate(value))
        if isinstance(old, searched) and (new := replaced(old, kind, replace)) is not old
    ]
    if not changes:
        return value
    changed: Any = list(value) if isinstance(value, tuple) else copy(value)
    for key, new in changes:
        changed[key] = new
    return tuple.__new__(type(value), changed) if isinstance(value, tuple) else changed
