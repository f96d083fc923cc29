"""For the interpreter: copies that refuse to be changed, where a change to a copy would be silently lost."""

import copy
import dataclasses
from collections import Counter, defaultdict, deque
from functools import cache
from typing import Any, NoReturn

import numpy as np

from shoal.jit.packed.schemas import field_names, is_named_tuple

READ_ONLY = "this value is read-only: make a changed copy, as in `edge.value = edge.value + [x]`"
_CHANGING = (
    *(
        "append",
        "appendleft",
        "extend",
        "extendleft",
        "insert",
        "remove",
        "pop",
        "popleft",
        "popitem",
        "clear",
    ),
    *("sort", "reverse", "rotate", "add", "discard", "update", "subtract", "setdefault", "difference_update"),
    *("intersection_update", "symmetric_difference_update", "__setitem__", "__delitem__"),
)
#: `edge.value += [x]` then assigns a changed copy.
_IN_PLACE = ("__iadd__", "__imul__", "__ior__", "__iand__", "__isub__", "__ixor__")


def read_only_copy(value: Any) -> Any:
    """It may share parts with the value, which must itself be a copy."""
    cls = type(value)
    if cls is tuple or is_named_tuple(cls):
        return tuple.__new__(cls, map(read_only_copy, value))
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif cls in (list, set, deque):
        guarded = cls.__new__(_guarded_class(cls))
        items = value if cls is set else map(read_only_copy, value)
        cls.__init__(guarded, items, *[getattr(value, "maxlen", None)] * (cls is deque))
        return guarded
    elif cls in (dict, Counter, defaultdict):
        guarded = cls.__new__(_guarded_class(cls))
        dict.update(guarded, ((key, read_only_copy(item)) for key, item in value.items()))
        if cls is defaultdict:
            guarded.default_factory = value.default_factory
        return guarded
    elif dataclasses.is_dataclass(cls) and value.__class__ is cls:  # It may be met twice.
        for name in field_names(cls):
            object.__setattr__(value, name, read_only_copy(getattr(value, name)))
        object.__setattr__(value, "__class__", _guarded_class(cls))
    return value


def _refuse(*arguments: Any, **keywords: Any) -> NoReturn:
    raise TypeError(READ_ONLY)


def _writable(value: Any) -> Any:
    """A shallow copy, of the ordinary class."""
    cls = value.__class__
    if dataclasses.is_dataclass(cls):
        record = object.__new__(cls)  # type: ignore[arg-type]
        for name in (*field_names(cls), *getattr(value, "__dict__", ())):
            object.__setattr__(record, name, getattr(value, name))
        return record
    if cls is defaultdict:
        return cls(value.default_factory, value)
    return cls(value, value.maxlen) if cls is deque else cls(value)


def _on_a_copy(name: str) -> Any:
    return lambda self, *others: getattr(_writable(self), name)(*others)


@cache
def _guarded_class(cls: Any) -> Any:
    members: dict[str, Any] = {
        "__slots__": (),
        "__class__": property(lambda _: cls),  # A dataclass is equal only to one of its own class.
        "_shoal_stands_for": cls,
        "__copy__": _writable,
        "__deepcopy__": lambda self, memo: copy.deepcopy(_writable(self), memo),
        "__repr__": _on_a_copy("__repr__"),
    }
    if dataclasses.is_dataclass(cls):
        members |= {"__setattr__": _refuse, "__delattr__": _refuse}
    else:
        members |= {name: _refuse for name in _CHANGING if hasattr(cls, name)}
        copying = (*_IN_PLACE, "copy", "__add__", "__mul__", "__or__")
        members |= {name: _on_a_copy(name) for name in copying if hasattr(cls, name)}
        if cls is defaultdict:
            members["__missing__"] = lambda self, key: read_only_copy(self.default_factory())
    return type(cls.__name__, (cls,), members)
