"""How the compiler finds the types that annotations leave open, such as that of the items of a bare `list`.

It compiles with what is known. Where the program stores something wider, that is a *lesson*, and compiling
starts again with the wider type. Types only grow, so this ends.
"""

from collections.abc import Callable
from typing import TypeVar

from shoal.jit.kinds import Kind, Leaf
from shoal.jit.packed.schemas import MismatchError

Outcome = TypeVar("Outcome")

#: With more, a value is nested one level deeper each time, as in `vertex.value = [vertex.value]`.
_MOST_LESSONS = 24


class Lesson(BaseException):
    """It is no Exception, so that it passes through the handlers of the compiler."""

    def __init__(self, leaf: Leaf) -> None:
        #: It is to take the place of the one that has its role.
        self.leaf = leaf


def learning(kinds: list[Kind], compile: Callable[[list[Kind]], Outcome]) -> Outcome:
    """What `compile` gives once it has no more to learn. Raises MismatchError if that is never."""
    for _ in range(_MOST_LESSONS):
        try:
            return compile(kinds)
        except Lesson as lesson:
            wider = lesson.leaf
        kinds = [kind.with_packed(lambda leaf: wider if leaf.role == wider.role else leaf) for kind in kinds]  # noqa: B023
    raise MismatchError("a value that holds ever deeper copies of itself does not compile")
