"""`function(*items)`, where the number of items varies and the user's function takes only so many."""

import inspect
from functools import partial
from types import FunctionType
from typing import Any, NoReturn

from numba import types

from shoal.code_origin import is_versioned
from shoal.jit.kinds import is_named_tuple
from shoal.jit.python.library.definitions import listed, writer
from shoal.jit.python.routing import Picked, by_key, routed
from shoal.jit.python.rules import Operation, calling, rule
from shoal.jit.python.tuples import is_inherited
from shoal.jit.python.value_types import Closure, Keywords, Known
from shoal.jit.user_code import is_record_class

_written = writer(globals())


def _wrong_number() -> NoReturn:
    raise TypeError("the wrong number of arguments after `*`")


def _counts(callee: Any) -> range:
    """The numbers of positional arguments that it takes, if it is the user's and they have a limit."""
    if isinstance(callee, Closure):
        code, defaults = callee.purpose.code, len(callee.parts[-2])
    elif isinstance(callee, Known) and (function := _function_of(callee.value)):
        code, defaults = function.__code__, len(function.__defaults__ or ())
    else:
        return range(0)
    most = code.co_argcount - isinstance(getattr(callee, "value", None), type)
    return range(0) if code.co_flags & inspect.CO_VARARGS else range(max(most - defaults, 0), most + 1)


def _function_of(value: Any) -> FunctionType | None:
    if is_named_tuple(value) or is_record_class(value):
        value = value.__new__ if is_named_tuple(value) else value.__init__
    elif isinstance(value, FunctionType) and is_versioned(value.__module__):
        return None
    return value if isinstance(value, FunctionType) else None


@rule("call_starred")
def _call_by_count(callee: Any, items: Any, keywords: Any) -> Operation | None:
    if isinstance(items, types.BaseTuple) or keywords != Keywords(()) or not (counts := _counts(callee)):
        return None
    calls = "".join(f"callee({listed('row[{}]', it)}) if len(row) == {it} else " for it in counts)
    call = _written("callee, items", f"(lambda row: {calls}_wrong_number())(list(items))")
    return routed(partial(calling, call), by_key((callee, items, keywords), {}), [Picked(0), Picked(1)])


def _make(cls: Any, items: Any) -> Any:
    row = tuple(items)
    if len(row) != len(cls._fields):
        _wrong_number()
    return cls(*row)


@rule("._make")
def _make_named_tuple(cls: Any, items: Any) -> Operation | None:
    fits = isinstance(cls, Known) and is_named_tuple(cls.value) and is_inherited(cls.value, "_make")
    return calling(_make, cls, items) if fits else None
