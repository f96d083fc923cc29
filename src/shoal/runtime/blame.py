"""Errors in users' code, reported with the users' own lines."""

import inspect
import linecache
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from reprlib import Repr
from types import TracebackType

from shoal.code_origin import is_shoal_file, is_user_file
from shoal.errors import ProgramError, ShoalError, ShoalWarning

_brief = Repr()
_brief.maxstring = _brief.maxother = 80
#: A user's value, cut short for a message.
brief = _brief.repr


@contextmanager
def user_code(name: str) -> Iterator[None]:
    """Turn an exception in the block into a ProgramError, whose `__cause__` it becomes."""
    try:
        yield
    except (ShoalError, ShoalWarning, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise _blamed(name, error) from error


def explain(error: Exception) -> str:
    """The exception, with the last line of the user's that it passed through."""
    is_typo = isinstance(error, AttributeError) and error.name
    near = get_close_matches(error.name, dir(error.obj), 1) if is_typo else []  # type: ignore[attr-defined]
    hint = f"; did you mean {near[0]!r}?" if near else ""
    place = _place(_outside_shoal(traceback.extract_tb(error.__traceback__)))
    return f"{type(error).__name__}: {error}{hint}{place}"


def _outside_shoal(frames: Iterable[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    return [frame for frame in frames if not is_shoal_file(frame.filename)]


def has_place(error: BaseException) -> bool:
    return bool(_outside_shoal(traceback.extract_tb(error.__traceback__)))


def place_at(error: BaseException, file: str, line: int) -> None:
    """End the error's traceback at a line that Python did not run."""
    code = compile("frame()", file, "eval").replace(co_firstlineno=line, co_name="<program>")
    last = TracebackType(None, eval(code, {"frame": sys._getframe}), -1, line)
    if (entry := error.__traceback__) is None:
        error.__traceback__ = last
        return
    while entry.tb_next:
        entry = entry.tb_next
    entry.tb_next = last


def place_at_member(error: BaseException, program: object, name: str) -> None:
    """Unless the error has a line of the user's, give it the one that defines a method or class attribute.

    If that is not the user's, as with `pregel`, it is the line of a function that the program holds.
    """
    if not has_place(error) and (place := next(_definitions(program, name), None)):
        place_at(error, *place)


def _definitions(program: object, name: str) -> Iterator[tuple[str, int]]:
    classes = type(program).__mro__
    owner = next((cls for cls in classes if name in vars(cls)), object)
    yield from _functions_in({name: vars(owner).get(name)})
    for file, line in _functions_in(vars(owner)):  # `inspect` finds a class only in an imported module
        lines = linecache.getlines(file)
        starts = [
            at for at, text in enumerate(lines[:line]) if re.match(rf"\s*class {owner.__name__}\b", text)
        ]
        for number, text in (
            enumerate(inspect.getblock(lines[starts[-1] :]), starts[-1] + 1) if starts else ()
        ):
            if re.match(rf"\s*{name}\s*[:=]", text):
                yield file, number
    for holder in (program, *classes):
        yield from _functions_in(getattr(holder, "__dict__", {}))


def _functions_in(members: Mapping[str, object]) -> Iterator[tuple[str, int]]:
    for name, member in members.items():
        code = getattr(getattr(member, "__func__", member), "__code__", None)
        if code and not is_shoal_file(code.co_filename) and not name.startswith("_"):
            yield code.co_filename, code.co_firstlineno


def _place(frames: list[traceback.FrameSummary]) -> str:
    """The last that is not in a library, if there is one."""
    own = [frame for frame in frames if is_user_file(frame.filename)] or frames
    return f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""


def _blamed(name: str, error: BaseException) -> ProgramError:
    trace = traceback.TracebackException.from_exception(error)
    frames = [
        frame for frame in trace.stack if frame.name != "__exit__" or "contextlib" not in frame.filename
    ]
    own = _outside_shoal(frames)
    trace.stack[:] = own or frames
    blamed = ProgramError(f"{name} failed: {type(error).__name__}: {trace}{_place(own)}")
    # A traceback does not leave its process, but a note does, and both Python and the command print it.
    blamed.add_note("".join(trace.format()).rstrip())
    return blamed
