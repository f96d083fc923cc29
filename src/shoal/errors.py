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
    """The base of Shoal's errors. The message is meant for the user as it stands."""


class InputError(ShoalError):
    """A file, table or argument cannot be used. The message names it, and the place in it."""


class ProgramError(ShoalError):
    """A user's program is declared wrongly or raised an exception, which is then the `__cause__`."""


class CompileError(ProgramError):
    """A user's program cannot run as native code."""


class ClusterError(ShoalError):
    """A cluster cannot be used, or a task's workers kept dying."""


class CancelledError(ShoalError):
    """A task was stopped before it had a result."""


class ShoalWarning(UserWarning):
    """The job goes on, but perhaps not as the user meant."""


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
