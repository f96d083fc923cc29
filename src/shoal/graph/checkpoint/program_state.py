"""What uncompiled code, mostly the master, has changed on a program since its run began.

A copy must behave as the original would. So attributes that share an object are copied together, and state
that a copy cannot stand for, such as an object that a global holds too, is refused.
"""

import copy
import enum
import gc
import random
from collections import Counter
from collections.abc import Iterator, MutableMapping, MutableSequence, MutableSet
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from shoal.jit.identity import PythonWalk, UnknownValueError, identity, members_of
from shoal.jit.vertex_id import VertexId
from shoal.jit.walk import ATOMS, globals_of

_UNCHANGING = (
    type,
    ModuleType,
    BuiltinFunctionType,
    enum.Enum,
    VertexId,
    np.generic,
    np.dtype,
    range,
    complex,
)
_GENERATORS: dict[str, Any] = {
    "random": (random.getstate, random.setstate),
    "numpy": (lambda: np.random.get_state(), lambda state: np.random.set_state(state)),
}


class NotKeptError(Exception):
    """Its text says what cannot be kept."""


class ProgramState:
    def __init__(self, program: Any) -> None:
        self._program = program
        self._first = _attributes(program)
        self._first_digests = {name: identity(value) for name, value in self._first.items()}
        self._code_digest, _ = self._code()
        self._draws = {name: identity(get()) for name, (get, _) in _GENERATORS.items()}

    def snapshot(self) -> Any:
        attributes = _attributes(self._program)
        try:
            code_digest, outside = self._code()
            kept = {name: value for name, value in attributes.items() if not self._is_as_it_was(name, value)}
        except UnknownValueError as error:
            raise NotKeptError(f"it holds a {error}, which cannot be stored") from None
        if code_digest != self._code_digest:
            raise NotKeptError(
                "it has changed a global, a closure or its class; keep changing values on `self`"
            )
        if kept:
            kept = _with_their_sharers(kept, attributes)
            _check_copyable(kept, {id(item) for item in _objects_in(outside)} | {id(self._program)})
        draws = {name: get() for name, (get, _) in _GENERATORS.items()}
        drawn = {name: state for name, state in draws.items() if identity(state) != self._draws[name]}
        return kept, [name for name in self._first if name not in attributes], drawn

    def restore(self, snapshot: Any) -> None:
        kept, deleted, drawn = copy.deepcopy(snapshot)  # its arrays are the file's
        for name in deleted:
            object.__delattr__(self._program, name)
        uses, old_uses = (Counter(map(id, _objects_in([*state.values()]))) for state in (kept, self._first))
        for name, value in kept.items():
            old = self._first.get(name)
            if not (uses[id(value)] == old_uses[id(old)] == 1 and _refill(old, value)):
                object.__setattr__(self._program, name, value)
        for name, state in drawn.items():
            _GENERATORS[name][1](state)

    def _is_as_it_was(self, name: str, value: Any) -> bool:
        return (
            name in self._first
            and self._first[name] is value
            and identity(value) == self._first_digests[name]
        )

    def _code(self) -> tuple[str, list[Any]]:
        """A digest of the program's code with all that it reads, and those things."""
        walk = PythonWalk()
        walk.follow(
            (type(self._program), [item for item in self._first.values() if isinstance(item, FunctionType)])
        )
        scopes = [*map(globals_of, walk.functions), *map(members_of, walk.classes)]
        scopes += [{name: vars(module)[name] for name in read} for module, read in walk.modules.items()]
        return walk.digest.hexdigest(), [
            *walk.functions,
            *(item for scope in scopes for item in scope.values()),
        ]


def _attributes(program: Any) -> dict[str, Any]:
    state: Any = object.__getstate__(program)
    return (state[0] or {}) | state[1] if isinstance(state, tuple) else dict(state or {})


def _objects_in(values: list[Any]) -> Iterator[Any]:
    """Each object whose identity could matter, once for every reference to it."""
    waiting, seen = list(values), set[int]()
    while waiting:
        value = waiting.pop()
        if type(value) in ATOMS or isinstance(value, _UNCHANGING):
            continue
        if not isinstance(value, tuple | frozenset):
            yield value
        if id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, FunctionType):
                waiting += value.__closure__ or ()
            else:
                waiting += [value.base] if isinstance(value, np.ndarray) else gc.get_referents(value)


def _with_their_sharers(kept: dict[str, Any], attributes: dict[str, Any]) -> dict[str, Any]:
    objects = {name: set(map(id, _objects_in([value]))) for name, value in attributes.items()}
    names = list(kept)
    for name in names:
        names += [other for other in attributes if other not in names and objects[name] & objects[other]]
    return {name: attributes[name] for name in names}


def _check_copyable(kept: dict[str, Any], outside: set[int]) -> None:
    objects = {name: list(_objects_in([value])) for name, value in kept.items()}
    uses = Counter(map(id, _objects_in(list(kept.values()))))
    for name, found in objects.items():
        if any(id(item) in outside or isinstance(item, FunctionType) for item in found):
            raise NotKeptError(
                f"self.{name} holds a function, or something that a global or the class holds too"
            )
        if any(
            isinstance(item, np.ndarray) and item.base is not None and uses[id(item.base)] > 1
            for item in found
        ):
            raise NotKeptError(f"self.{name} holds a view of another array")


def _refill(old: Any, value: Any) -> bool:
    """Make an object like another, if that can be done, since the program's caller may hold it too."""
    if type(old) is not type(value):
        return False
    if isinstance(old, np.ndarray):
        if is_alike := old.flags.writeable and (old.shape, old.dtype) == (value.shape, value.dtype):
            old[...] = value
        return is_alike
    is_container = isinstance(old, MutableMapping | MutableSequence | MutableSet)
    if (
        is_container
        and not getattr(old, "__dict__", None)
        and getattr(old, "maxlen", 0) == getattr(value, "maxlen", 0)
    ):
        old.clear()
        (old.extend if isinstance(old, MutableSequence) else old.update)(value)
        return True
    return False
