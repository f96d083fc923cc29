"""A user's functions, and the helpers that they reach, as inlined native functions with no decorator."""

import builtins
from collections.abc import Callable
from functools import partial
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher

from shoal.code_origin import is_versioned
from shoal.jit.fingerprint import is_users_namespace
from shoal.jit.python.compiler import compiled
from shoal.jit.python.generators import LOOP_HELPERS, without_generators
from shoal.jit.python.source import FunctionSource
from shoal.jit.walk import attributes_of, globals_of, names_in


def closure_of(function: FunctionType) -> dict[str, Any]:
    variables = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            variables[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    return variables


def users_function(value: Any) -> FunctionType | None:
    function = value.py_func if isinstance(value, Dispatcher) else value
    return function if isinstance(function, FunctionType) and not is_versioned(function.__module__) else None


class ReachedValues:
    """The names that functions and their helpers mention, and the values from outside that they read."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.functions: list[FunctionType] = []
        self._bindings: list[tuple[str, Callable[[], Any], Any]] = []

    def add(self, function: FunctionType) -> None:
        if function in self.functions:
            return
        self.functions.append(function)
        names = names_in(function)
        self.names |= names
        readers = [(name, partial(function.__globals__.get, name)) for name in globals_of(function)]
        readers += [(name, partial(_closed_over, function, name)) for name in closure_of(function)]
        namespaces = set()
        for name, read in readers:
            value = read()
            self._bindings.append((name, read, frozen(value)))
            if helper := users_function(value):
                self.add(helper)
            elif is_users_namespace(value) and value not in namespaces:
                namespaces.add(value)
                readers += [(it, partial(getattr, value, it)) for it in attributes_of(value, names)]

    @property
    def classes(self) -> tuple[type, ...]:
        return tuple(value for _, _, value in self._bindings if isinstance(value, type))

    def changed(self) -> str | None:
        """The name of a value that is no longer what it was."""
        for name, read, before in self._bindings:
            if (now := read()) is not before and not _is_same(now, before):
                return name
        return None


def _closed_over(function: FunctionType, name: str) -> Any:
    return closure_of(function).get(name)


def frozen(value: Any) -> Any:
    """A value that compiled code can hold as a constant. Numba would hold a large array by its address."""
    if type(value) in (list, tuple):
        return tuple(map(frozen, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _is_same(now: Any, before: Any) -> bool:
    if isinstance(before, np.ndarray):
        return isinstance(now, np.ndarray) and now.shape == before.shape and now.tobytes() == before.tobytes()
    if type(before) is tuple:
        return type(now) in (list, tuple) and len(now) == len(before) and all(map(_is_same, now, before))
    return now is before or (type(now) is type(before) and bool(now == before))


class Translator:
    """Copies functions with their helpers replaced, leaving the user's own objects untouched."""

    def __init__(self, edited: dict[FunctionType, FunctionSource]) -> None:
        self._edited = edited
        self._done: dict[Any, Any] = {}

    def pushing(self, generator: FunctionType) -> Any:
        """As `python.yields` describes."""
        return self._function(generator, "pushing")

    def _function(self, original: FunctionType, pipeline: str = "python") -> Any:
        if (key := (original, pipeline)) in self._done:
            return self._done[key]
        code, loops = without_generators(original, self._edited.get(original))
        cells = {name: CellType() for name in code.co_freevars}
        scope = {"__builtins__": builtins, "__name__": __name__, **LOOP_HELPERS}
        self._done[key] = self._dispatcher(code, scope, original, tuple(cells.values()), pipeline)
        names = frozenset(names_in(original))
        scope |= {name: self.value(value, names) for name, value in globals_of(original).items()}
        scope |= {name: self._dispatcher(loop, scope) for name, loop in loops.items()}
        for name, value in closure_of(original).items():
            cells[name].cell_contents = self.value(value, names)
        return self._done[key]

    def _dispatcher(
        self,
        code: CodeType,
        scope: dict[str, Any],
        original: Any = None,
        cells: tuple[CellType, ...] = (),
        pipeline: str = "python",
    ) -> Any:
        function = FunctionType(code, scope, code.co_name, original and original.__defaults__, cells)
        function.__kwdefaults__ = original and original.__kwdefaults__
        return compiled(function, pipeline)

    def value(self, value: Any, names: frozenset[str] = frozenset()) -> Any:
        """`names` are those that may be looked up on `value`, should it be a module or class."""
        if helper := users_function(value):
            return self._function(helper, "numba" if isinstance(value, Dispatcher) else "python")
        if not is_users_namespace(value):
            return frozen(value)
        if (value, names) not in self._done:
            self._done[value, names] = stand_in = ModuleType(value.__name__)
            for name in attributes_of(value, names):
                setattr(stand_in, name, self.value(getattr(value, name), names))
        return self._done[value, names]
