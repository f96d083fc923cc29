"""Calls as data, which the driver can schedule without unpickling any of the user's code or values."""

from typing import NamedTuple

#: A future: the position of an earlier step, or `~position` among the futures that came from outside.
Link = int
#: A pickle, or the position of a large one, which travels beside the plan.
Blob = bytes | int

#: The code of the task that made the plan.
OWN_CODE = -1


class PickledCode(NamedTuple):
    """A task function, pickled with all that it reads, including other task functions."""

    blob: Blob
    #: The futures in its closure and globals. They stay futures, to be passed on.
    captured: list[Link]


class CacheKey(NamedTuple):
    """What makes two cached calls equal."""

    function: str
    code: str
    #: Digests, and futures that stand for the digests of their values.
    parts: list[str | Link]


class PlannedCall(NamedTuple):
    name: str
    #: A position in the plan's code, or OWN_CODE. With None the step gives its one argument.
    code: int | None
    #: Which of the task functions in that code.
    function: int
    #: The last of them are passed by `keywords`. Each `Placeholder` in them is a position in `inputs`.
    arguments: list[Blob]
    keywords: tuple[str, ...]
    inputs: list[Link]
    #: Calls that must finish first, though their values are not needed.
    after: tuple[Link, ...] = ()
    cpus: int = 1
    memory: int | None = None
    key: CacheKey | None = None


class CallPlan(NamedTuple):
    """The last step gives the result, and depends on all the others."""

    code: list[PickledCode]
    steps: list[PlannedCall]
    large: int
