"""All that a user's functions read from outside themselves, as it was when the program was given."""

import copy
import dataclasses
import sys
import types
import typing
from abc import ABCMeta
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from shoal.code_origin import is_library, is_versioned
from shoal.jit.packed.schemas import DICT_CLASSES
from shoal.jit.walk import ATOMS, globals_of, names_in

_DEEPEST = 12
_COLLECTIONS = (list, tuple, deque, set, frozenset, *DICT_CLASSES)
_METHODS = (FunctionType, property, staticmethod, classmethod)
_DEFAULTS = ("__defaults__", "__kwdefaults__")
#: Compiled code calls special methods without naming them, but none of these.
_NEVER_CALLED = frozenset(
    "__repr__ __new__ __getnewargs__ __getstate__ __setstate__ __reduce__ __reduce_ex__ __replace__ "  # noqa: SIM905
    "__init_subclass__ __annotate__ __annotate_func__ __class_getitem__ __dir__ __delattr__".split()
)


class Undefined(NamedTuple):
    """Takes the place of a global or attribute that does not exist."""

    name: str


class Endless:
    """Takes the place of a value from outside that holds itself, or nests very deeply."""


def is_record_class(cls: Any) -> bool:
    """A class of the user's whose objects are only their attributes."""
    if type(cls) not in (type, ABCMeta) or any("__new__" in vars(base) for base in cls.__mro__[:-1]):
        return False
    return dataclasses.is_dataclass(cls) or not is_library(cls.__module__)


def attributes_in(record: Any) -> dict[str, Any]:
    slots = [name for cls in type(record).__mro__ for name in vars(cls).get("__slots__", ())]
    slots = [name for name in slots if not name.startswith("__") and hasattr(record, name)]
    return {name: getattr(record, name) for name in slots} | getattr(record, "__dict__", {})


def _as_written(value: Any) -> Any:
    """The Python function behind one that the user gave to Numba, and any other value as it is."""
    dispatcher = getattr(sys.modules.get("numba.core.dispatcher"), "Dispatcher", ())
    return value.py_func if isinstance(value, dispatcher) else value


def read_now(owner: Any, name: str) -> Any:
    """A variable that a function reads from outside, or an attribute of a module, or a class's own."""
    if isinstance(owner, FunctionType) and name not in _DEFAULTS:
        if name not in owner.__code__.co_freevars:
            return owner.__globals__.get(name, Undefined(name))
        with suppress(ValueError):  # it is not assigned yet
            return (owner.__closure__ or ())[owner.__code__.co_freevars.index(name)].cell_contents
        return Undefined(name)
    return vars(owner).get(name) if isinstance(owner, type) else getattr(owner, name, Undefined(name))


def is_built_in(owner: Any) -> bool:
    """Whether it is Python's, NumPy's or Shoal's, so that a version stands for all that is in it."""
    module = owner.__name__ if isinstance(owner, ModuleType) else getattr(owner, "__module__", "numpy")
    if (
        isinstance(owner, type) and module == "types" and not hasattr(types, owner.__name__)
    ):  # `new_class` made it
        return False
    if isinstance(owner, FunctionType):  # the layers over GAS, and the solvers, are programs like any other
        return is_versioned(module) or str(module).startswith("shoal.jit.")
    return is_versioned(module) or str(module).partition(".")[0] == "shoal"


class ReachedValues:
    def __init__(self) -> None:
        #: Every global and attribute that the functions mention.
        self.names: set[str] = set()
        #: The functions, classes and modules, in the order in which they were met.
        self.owners: list[Any] = []
        #: Whether the compiler has read something that was not foreseen, and so is in no fingerprint.
        self.has_strayed = False
        #: What `lowering.user_code` has made of the functions that the user gave to Numba.
        self.numba_copies: dict[Any, Any] = {}
        self._values: dict[tuple[Any, str], Any] = {}
        self._met: dict[int, Any] = {}
        self._programs: list[type] = []

    @property
    def functions(self) -> list[FunctionType]:
        return [owner for owner in self.owners if isinstance(owner, FunctionType)]

    @property
    def classes(self) -> tuple[type, ...]:
        return tuple(it for it in self.owners if isinstance(it, type) and it not in self._programs)

    def add(self, value: Any) -> None:
        """Follow a function, class, annotation or other value to all that it may lead compiled code to."""
        self._meet(value)
        count = None
        while count != (count := len(self._values) + len(self.owners) + len(self._met)):
            for owner in list(self.owners):
                for name in self._names_on(owner):
                    if (owner, name) not in self._values:
                        self._values[owner, name] = found = frozen(read_now(owner, name))
                        self._meet(found)

    def add_program(self, cls: type, entries: Iterable[str]) -> None:
        """Its methods are followed even if it is a library's, and so are the types that it declares."""
        self.names |= set(entries)
        self._programs = [base for base in cls.__mro__ if not is_built_in(base)]
        self.owners += [base for base in self._programs if base not in self.owners]
        self.add([vars(base).get("__orig_bases__", ()) for base in cls.__mro__])

    def _names_on(self, owner: Any) -> list[str]:
        if isinstance(owner, FunctionType):
            return [*globals_of(owner), *owner.__code__.co_freevars, *_DEFAULTS]
        if isinstance(owner, ModuleType):
            return [name for name in sorted(self.names) if not name.startswith("__") and hasattr(owner, name)]
        special = (
            name for name, it in vars(owner).items() if name.startswith("__") and isinstance(it, FunctionType)
        )
        own = {name for name in self.names if not name.startswith("__")}
        if owner in self._programs:  # its data are parameters, unless they may be read through the class
            is_named = any(id(it) in self._met for it in self._programs[: self._programs.index(owner) + 1])
            is_named |= not self.names.isdisjoint(("type", "__class__"))
            is_named |= any(isinstance(it, classmethod) for it in self._met.values())
            if not (is_named or "super" in self.names):  # nothing can call what is overridden
                own = own.difference(*map(vars, self._programs[: self._programs.index(owner)]))
            found = {name: it for name, it in vars(owner).items() if name in own}
            return sorted(name for name, it in found.items() if is_named or isinstance(it, _METHODS))
        own |= set(special)
        return sorted(own & vars(owner).keys() - _NEVER_CALLED)

    def _meet(self, value: Any) -> None:
        value = _as_written(value)
        if isinstance(value, FunctionType | type | ModuleType):
            self._met[id(value)] = value
            if value not in self.owners and not is_built_in(value):
                self._meet_owner(value)
        elif id(value) not in self._met:
            self._met[id(value)] = value
            for part in _parts(value):
                self._meet(part)

    def _meet_owner(self, owner: Any) -> None:
        if isinstance(owner, type) and is_library(owner.__module__) and not dataclasses.is_dataclass(owner):
            return
        self.owners.append(owner)
        if isinstance(owner, FunctionType):
            self.names |= names_in(owner)
        elif isinstance(owner, type):
            self._meet(owner.__bases__)
            with suppress(Exception):  # annotations may be anything
                self._meet(list(typing.get_type_hints(owner).values()))

    def read(self, owner: Any, name: str) -> Any:
        """As `read_now` gave it."""
        if (owner, name) in self._values:
            return self._values[owner, name]
        found = read_now(owner, name)
        is_unread = isinstance(found, Undefined) or (
            name.startswith("__") and not isinstance(found, FunctionType)
        )
        self.has_strayed |= not is_built_in(owner) and not is_unread
        return found

    def outline(self) -> list[Any]:
        """All of it, for a fingerprint."""
        places = {owner: place for place, owner in enumerate(self.owners)}
        owners = [it for it in self.owners if it not in self._programs]
        code = [it.__code__ if isinstance(it, FunctionType) else _outline(it) for it in owners]
        return [code, [(places[owner], name, value) for (owner, name), value in self._values.items()]]

    def changed(self) -> str | None:
        """The name of a global, or the like, that is no longer what it was."""
        for (owner, name), before in self._values.items():
            if (now := read_now(owner, name)) is not before and not is_same(now, before):
                return name
        return None


def _outline(owner: Any) -> Any:
    if isinstance(owner, ModuleType):
        return owner.__name__
    fields = [it.name for it in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else None
    return (
        owner,
        fields,
        getattr(owner, "__match_args__", None),
        sorted(vars(owner).keys() - {"__slotnames__"}),
    )


def _leading_on(items: Any) -> list[Any]:
    """Plain numbers and texts lead nowhere, and a field may hold millions."""
    return [item for item in items if type(item) not in ATOMS]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [*_leading_on(value), *_leading_on(value.values()), getattr(value, "default_factory", None)]
    if isinstance(value, _COLLECTIONS):
        return [type(value), *_leading_on(value)]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if origin := typing.get_origin(value):
        return [origin, *typing.get_args(value)]
    if hasattr(value, "func") and hasattr(value, "keywords"):  # a partial
        return [value.func, value.args, value.keywords]
    return [type(value), *(attributes_in(value).values() if is_record_class(type(value)) else ())]


def frozen(value: Any, within: tuple[int, ...] = ()) -> Any:
    """A copy that later changes leave alone. Numba would hold a large array by its address."""
    cls, path = type(value), (*within, id(value))
    if id(value) in within or len(within) > _DEEPEST:
        return Endless()
    if cls in (list, tuple):
        return cls(frozen(item, path) for item in value)
    if isinstance(value, dict) and cls in _COLLECTIONS:
        made = copy.copy(value)
        dict.update(made, {key: frozen(item, path) for key, item in value.items()})
        return made
    if cls is set:
        return next((it for it in (value.copy(), set(iter(value))) if list(it) == list(value)), value.copy())
    if is_record_class(cls):
        made = object.__new__(cls)
        for name, part in attributes_in(value).items():
            object.__setattr__(made, name, frozen(part, path))
        return made
    return value.copy() if isinstance(value, np.ndarray | deque) else value


def is_same(now: Any, before: Any) -> bool:
    """Whether a value is as it was when `frozen` copied it."""
    if isinstance(before, np.ndarray):
        return isinstance(now, np.ndarray) and now.shape == before.shape and now.tobytes() == before.tobytes()
    if type(now) is not type(before):
        return False
    if isinstance(before, dict):
        return is_same(list(now.items()), list(before.items()))
    if type(before) in (list, tuple):
        return len(now) == len(before) and all(map(is_same, now, before))
    if is_record_class(type(before)):
        return is_same(attributes_in(now), attributes_in(before))
    return now is before or bool(now == before)
