"""What a task tells the driver beside its output: counters, above all."""

import base64
import pickle
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from operator import index
from typing import Any

from shoal.errors import ProgramError, warn


@dataclass
class TaskReport:
    counters: Counter[Hashable] = field(default_factory=Counter)
    #: How many pairs the mapper gave for each partition.
    tallies: dict[int, int] = field(default_factory=dict)
    #: Whatever the task's last step has to say of what it made.
    result: Any = None
    #: The pickles of the user's classes that values refer to, by digest, with those of earlier stages.
    definitions: dict[bytes, bytes] = field(default_factory=dict)
    #: How many calls of each function, by role and name, ran as compiled code, and how many in Python.
    compiled: Counter[tuple[str, str]] = field(default_factory=Counter)
    interpreted: Counter[tuple[str, str]] = field(default_factory=Counter)

    def as_text(self) -> str:
        return base64.b64encode(pickle.dumps(self)).decode()

    @staticmethod
    def from_text(text: str) -> "TaskReport":
        return pickle.loads(base64.b64decode(text))


_current: ContextVar[TaskReport | None] = ContextVar("task report", default=None)
# Threads that a user's function starts do not inherit its context, and they may count too.
_of_process: list[TaskReport] = []


@contextmanager
def reporting(*, owns_process: bool = True) -> Iterator[TaskReport]:
    """Open a task's report. A task on one of the driver's threads does not own its process."""
    _current.set(report := TaskReport())
    if owns_process:
        _of_process[:] = [report]
    try:
        yield report
    finally:
        # An abandoned task's generator may be closed late, in the context of another task.
        if _current.get() is report:
            _current.set(None)
        if _of_process and _of_process[0] is report:
            _of_process.clear()


def current_report() -> TaskReport:
    return _current.get() or _of_process[0]


def count_calls(role: str, name: str, *, compiled: int = 0, interpreted: int = 0) -> None:
    """Add to the records or groups that the "mapper", "combiner" or "reducer" treated in each way."""
    report = current_report()
    report.compiled[role, name] += compiled
    report.interpreted[role, name] += interpreted


def count(name: str, n: int = 1) -> None:
    """Add to a counter, from a mapper, a combiner or a reducer.

    The sums are the `counters` of the job's result. A task that is run again counts once. Outside a job,
    this warns and counts nothing.

    Parameters
    ----------
    name
        The counter's name.
    n
        The whole number to add.

    Raises
    ------
    ProgramError
        If `name` is not a string.

    Examples
    --------
    >>> def mapper(key, row):
    ...     shoal.count("letters", len(row["word"]))
    ...     yield row["word"], 1
    >>> shoal.map_reduce(shoal.table({"word": ["to", "be"]}), mapper).counters["letters"]
    4
    """
    if not isinstance(name, str):
        raise ProgramError(f"a counter's name must be a string, not {name!r}")
    amount = index(n)
    if _current.get() or _of_process:
        current_report().counters[name] += amount
    else:
        warn("shoal.count counts nothing outside the functions of a map_reduce job")
