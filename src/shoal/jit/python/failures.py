"""Why a line did not compile, in the user's terms."""

import linecache
import re
import traceback
from contextvars import ContextVar
from typing import Any, NamedTuple

from numba.core.errors import TypingError

from shoal.code_origin import is_shoal_file
from shoal.jit.plain_ids import LOOKUP_ADVICE
from shoal.jit.python.value_types import described
from shoal.jit.vertex_id import COMPARISON_ADVICE

_GENERAL_ADVICE = "write it with what docs/compiling.md lists, or pass compile=False"


class Failure(NamedTuple):
    file: str
    line: int
    reason: str

    @property
    def is_mistake(self) -> bool:
        """Whether it would fail interpreted too."""
        return self.reason in (COMPARISON_ADVICE, LOOKUP_ADVICE)

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        advice = f": {_GENERAL_ADVICE}" if self.reason.endswith(" not compile") else ""
        return f"{self.file}, line {self.line}{f' (`{text}`)' if text else ''}: {self.reason}{advice}"


#: Gains each failure of the compilation under way.
failures: ContextVar[list[Failure]] = ContextVar("failures")


class RefusalError(TypingError):
    """A failure at a line of the user's."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.reason, highlighting=False)
        self.failure = failure


class KernelError(TypingError):
    """A failure in kernel code for which Shoal has no reason to give a user."""


#: Gains the types of each call of `too_narrow`.
narrow_containers: ContextVar[list[tuple[Any, Any]]] = ContextVar("narrow containers")


def too_narrow(given: Any, wanted: Any) -> TypingError:
    """For a container that a kernel handed over, and that would have to have a wider type."""
    narrow_containers.get([]).append((given, wanted))
    return TypingError(
        f"this {described(given)} would have to become a {described(wanted)}: declare it so, or use a copy"
    )


def refusal(error: Exception, routine: Any, line: int, otherwise: str) -> Exception:
    """`otherwise` is the reason, unless Shoal has given one."""
    if isinstance(error, RefusalError):
        return RefusalError(error.failure)
    reason = own_reason(error)
    failure = Failure(routine.code.co_filename, line, reason or otherwise)
    if routine.is_kernel and not reason:
        return KernelError(f"{failure.file}, line {line}: {otherwise}", highlighting=False)
    return RefusalError(failure) if routine.is_users else TypingError(failure.reason, highlighting=False)


def own_reason(error: Exception) -> str | None:
    """What a rule or a view said, without whatever Numba has wrapped it in."""
    if not isinstance(error, TypingError) or isinstance(error, KernelError):
        return None
    message = re.sub(r"\x1b\[[0-9;]*m|#[0-9a-f]{32}", "", str(error))
    quoted = re.findall(r"TypingError: (.*)\n\s*raised from (.*)", message)
    found = [reason for reason, file in quoted if is_shoal_file(file)]
    if frames := traceback.extract_tb(error.__traceback__):
        found += message.splitlines() * is_shoal_file(frames[-1].filename)
    found += re.findall(r"\bexpected .*, not .*|'\w+' is unknown, .*", message)
    return next((it.strip() for it in found if it.strip() and not it.startswith("Failed in")), None)
