"""The walk from a function to everything that it reads, on which `fingerprint` and `identity` both rest."""

import dis
import enum
import marshal
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

import xxhash

ATOMS = frozenset({type(None), type(...), bool, int, float, complex, str, bytes})
NO_NAMES: frozenset[str] = frozenset()
#: The instructions that read a global, each with how many low bits of its argument are flags.
_NAME_SHIFTS = {dis.opmap["LOAD_GLOBAL"]: 1, dis.opmap["LOAD_NAME"]: 0}


class UnknownValueError(Exception):
    """A value whose effect on code cannot be told, so that nothing may be cached under it."""


def attributes_of(namespace: Any, names: Iterable[str]) -> list[str]:
    return [name for name in sorted(names) if not name.startswith("__") and hasattr(namespace, name)]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def names_in(function: FunctionType) -> set[str]:
    """Every global and attribute name that a function mentions."""
    return {name for code in nested_code(function.__code__) for name in code.co_names}


@lru_cache(maxsize=4096)  # a cached task's code is digested at each call
def _global_names(outermost: CodeType) -> list[str]:
    """It reads the bytes itself, since `dis` takes twenty times as long."""
    names = []
    for code in nested_code(outermost):
        steps, argument = code.co_code, 0
        for operation, low_byte in zip(steps[::2], steps[1::2], strict=True):
            argument |= low_byte
            if operation in _NAME_SHIFTS:
                names.append(code.co_names[argument >> _NAME_SHIFTS[operation]])
            argument = argument << 8 if operation == dis.EXTENDED_ARG else 0
    return names


def globals_of(function: FunctionType) -> dict[str, Any]:
    """The module-level values that a function reads."""
    scope = function.__globals__
    return {name: scope[name] for name in _global_names(function.__code__) if name in scope}


class Walk(ABC):
    """Digests plain values and code. A subclass says what modules, classes and other objects stand for."""

    def __init__(self) -> None:
        self.digest = xxhash.xxh3_128()
        self._seen: dict[object, int] = {}

    def _write(self, *words: object) -> None:
        self.digest.update(ascii(words).encode())

    def _write_atoms(self, atoms: object) -> None:
        # Later versions of marshal record which objects are shared, and that varies between runs.
        self.digest.update(marshal.dumps(atoms, 2))  # type: ignore[arg-type]

    def _is_new(self, key: object) -> bool:
        known = len(self._seen)
        self._write(self._seen.setdefault(key, known))
        return len(self._seen) > known

    def add(self, value: Any, attributes: frozenset[str] = NO_NAMES) -> None:
        """`attributes` are the names that may be looked up on `value`, should it be a module or class."""
        kind = type(value)
        if kind in ATOMS or (kind in (tuple, list) and ATOMS.issuperset(map(type, value))):
            self._write_atoms(value)
            return
        self._write(kind.__qualname__)
        if kind in (tuple, list):
            self._write(len(value))
            for item in value:
                self.add(item, attributes)
        elif kind is dict:
            self.add((list(value), list(value.values())), attributes)
        elif kind is CodeType:
            self._write(value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames)
            self._write(value.co_freevars, value.co_cellvars, value.co_flags)
            self._write(value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount)
            self.add(value.co_consts)
        elif isinstance(value, enum.Enum):
            self.add((kind, value.name, value.value))
        elif isinstance(value, property):
            self.add((value.fget, value.fset))
        elif isinstance(value, staticmethod | classmethod):
            self.add(value.__func__)
        else:
            self._add_other(value, attributes)

    @abstractmethod
    def _add_other(self, value: Any, attributes: frozenset[str]) -> None: ...

    def _add_function(self, function: FunctionType) -> None:
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        parts = (function.__code__, function.__defaults__, function.__kwdefaults__, closure)
        self.add((*parts, globals_of(function)), frozenset(names_in(function)))
