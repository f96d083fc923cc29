"""Digests a user's function with all that it reads, and sees without the compiler if it cannot compile."""

import dis
import enum
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from shoal.code_origin import is_library, is_versioned
from shoal.jit.identity import PythonWalk
from shoal.jit.walk import NO_NAMES, UnknownValueError, nested_code

#: The modules of which the compiler knows at least a part.
_MODULES = frozenset(
    "_bisect _blake2 _collections _csv _functools _hashlib _heapq _operator abc bisect builtins collections "  # noqa: SIM905
    "copy copyreg csv dataclasses enum functools hashlib heapq itertools math numpy operator reprlib shoal "
    "statistics string types typing zlib".split()
)
_EFFECTS = frozenset({"print", "open", "input", "eval", "exec", "globals"})
_ASSIGNS_GLOBAL = {dis.opmap["STORE_GLOBAL"], dis.opmap["DELETE_GLOBAL"]}
#: Every task digests the constants, and each takes time to compile.
_MOST_ITEMS, _BYTES_IN_ITEM = 20_000, 256


def digest_of(function: Any) -> str | None:
    """None if the function plainly needs the interpreter."""
    walk = _Screening()
    try:
        walk.follow(function)
    except Exception:  # The walk runs the code of whatever objects it meets.
        return None
    return walk.digest.hexdigest()


class _Screening(PythonWalk):
    def __init__(self) -> None:
        super().__init__()
        self._items = 0

    def add(self, value: Any, attributes: frozenset[str] = NO_NAMES) -> None:
        if isinstance(value, list | tuple | set | frozenset | dict | np.ndarray):
            self._items += value.size if isinstance(value, np.ndarray) else len(value)
        elif isinstance(value, str | bytes | bytearray):
            self._items += len(value) // _BYTES_IN_ITEM
        # Compiled code would take these for plain integers.
        is_odd_integer = isinstance(value, enum.Flag) or (
            isinstance(value, int) and type(value) not in (int, bool) and not isinstance(value, enum.Enum)
        )
        if self._items > _MOST_ITEMS or is_odd_integer:
            raise UnknownValueError(type(value).__name__)
        super().add(value, attributes)

    def _write_atoms(self, atoms: Any) -> None:
        for atom in atoms if isinstance(atoms, tuple | list) else [atoms]:
            if isinstance(atom, str) and not is_valid_text(atom):
                raise UnknownValueError("a surrogate")
        super()._write_atoms(atoms)

    def _add_name(self, module: str, name: str) -> None:
        """The versions of these libraries are in the key of the code."""
        if is_library(module) and module.partition(".")[0] not in _MODULES:
            raise UnknownValueError(module)
        self._write(module, name)

    def _add_other(self, value: Any, attributes: frozenset[str] = NO_NAMES) -> None:
        if type(value).__module__.partition(".")[0] in ("pyarrow", "pandas", "numba"):
            raise UnknownValueError(type(value).__name__)
        if isinstance(value, ModuleType) and value.__name__ == "numpy.random":
            raise UnknownValueError(value.__name__)
        super()._add_other(value, attributes)

    def _add_set(self, items: Any) -> None:
        """A set of numbers has the same order in every process, and compiled code keeps it."""
        is_ordered = all(isinstance(item, int | float) for item in items)
        self.add(list(items) if is_ordered else sorted(items, key=repr))

    def _add_definition(self, value: Any) -> None:
        """A function from an installed package is read as the user's own are."""
        module = str(value.__module__)
        if value.__name__ == "__repr__" and hasattr(
            value, "__wrapped__"
        ):  # A dataclass's guard uses threads.
            self.add(value.__wrapped__)
        elif is_versioned(module) or module.partition(".")[0] == "shoal":
            super()._add_definition(value)
        elif self._is_new(value):
            self._write(value.__qualname__)
            self._add_class(value) if isinstance(value, type) else self._add_function(value)

    def _add_function(self, function: FunctionType) -> None:
        for code in nested_code(function.__code__):
            if not _EFFECTS.isdisjoint(code.co_names) and _calls_for_effect(code):
                raise UnknownValueError("a function with effects")
            if not _ASSIGNS_GLOBAL.isdisjoint(code.co_code[::2]):
                raise UnknownValueError("a function that assigns to a global")
        super()._add_function(function)


def _calls_for_effect(code: Any) -> bool:
    return any(it.opname == "LOAD_GLOBAL" and it.argval in _EFFECTS for it in dis.get_instructions(code))


def is_valid_text(text: str) -> bool:
    return text.isascii() or text.encode("utf-8", "ignore").decode() == text
