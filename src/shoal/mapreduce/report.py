"""What a task tells the driver beside its output: counters, above all."""

import base64
import pickle
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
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

    def as_text(self) -> str:
        return base64.b64encode(pickle.dumps(self)).decode()

    @staticmethod
    def from_text(text: str) -> "TaskReport":
        return pickle.loads(base64.b64decode(text))


# A worker process runs one task at a time, and that task's own threads may count too.
_open: list[TaskReport] = []


@contextmanager
def reporting() -> Iterator[TaskReport]:
    _open[:] = [report := TaskReport()]
    try:
        yield report
    finally:
        if _open and _open[0] is report:
            _open.clear()


def current_report() -> TaskReport:
    return _open[0]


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
    if _open:
        _open[0].counters[name] += amount
    else:
        warn("shoal.count counts nothing outside the functions of a map_reduce job")
