"""Every error and warning that Shoal raises on purpose."""

import contextlib
import sys
import warnings
from collections.abc import Callable
from contextvars import ContextVar

from shoal.code_origin import is_shoal_file

#: Takes the warnings of a worker, for its driver to issue.
warning_sink: ContextVar[Callable[[str], None] | None] = ContextVar("warning sink", default=None)


class ShoalError(Exception):
    """The base class of Shoal's errors.

    Its message is meant to be shown to the user as it stands.

    Examples
    --------
    >>> try:
    ...     shoal.Engine(workers=0)
    ... except shoal.ShoalError as error:
    ...     print(error)
    workers must be a whole number from 1 to 1024, not '0'
    """

    #: Where one machine would meet it. Of the errors that workers meet together, the earliest is raised.
    _position: int = 0


class InputError(ShoalError):
    """A file, a table or an argument cannot be used.

    The message names it, and the place in it.

    Examples
    --------
    >>> try:
    ...     shoal.read_graph("missing.csv")
    ... except shoal.InputError as error:
    ...     print("missing.csv" in str(error))
    True
    """


class ProgramError(ShoalError):
    """A user's program is declared wrongly, or has raised an exception.

    In the second case, that exception is the `__cause__`.

    Examples
    --------
    >>> class Share(shoal.VertexProgram[float, float]):
    ...     def initial(self, vertex):
    ...         return 1 / vertex.out_degree
    ...     def compute(self, vertex, messages):
    ...         vertex.vote_to_halt()
    >>> try:
    ...     shoal.Graph([("a", "b")]).run(Share(), compile=False)
    ... except shoal.ProgramError as error:
    ...     print(type(error.__cause__).__name__)
    ZeroDivisionError
    """


class CompileError(ProgramError):
    """A user's program cannot run as native code.

    It is raised only under `compile=True`. By default, such a program is interpreted after a warning.

    Examples
    --------
    >>> import re
    >>> class Digits(shoal.VertexProgram[int, int]):
    ...     def initial(self, vertex):
    ...         return len(re.findall("[0-9]", "route 66"))
    ...     def compute(self, vertex, messages):
    ...         vertex.vote_to_halt()
    >>> try:
    ...     shoal.Graph([("a", "b")]).run(Digits(), compile=True)
    ... except shoal.CompileError:
    ...     print("it does not compile")
    it does not compile
    """


class ClusterError(ShoalError):
    """A cluster cannot be used, or a task's workers kept dying."""


class CancelledError(ShoalError):
    """A task was stopped before it had a result."""


class ShoalWarning(UserWarning):
    """The job goes on, but perhaps not as the user meant.

    A warnings filter can turn these into errors.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=shoal.ShoalWarning):
    ...     shoal.count("lines")
    Traceback (most recent call last):
    shoal.errors.ShoalWarning: shoal.count counts nothing outside the functions of a map_reduce job
    """


def warn(message: str) -> None:
    """Issue a ShoalWarning at the first caller outside Shoal."""
    if sink := warning_sink.get():
        sink(message)
        return
    frame, level = sys._getframe(), 1
    # contextlib wraps some of Shoal's functions.
    while frame.f_back and (is_shoal_file(file := frame.f_code.co_filename) or file == contextlib.__file__):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ShoalWarning, stacklevel=level)
