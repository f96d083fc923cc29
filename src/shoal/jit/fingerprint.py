"""A digest of everything that compiled code depends on.

Numba freezes globals, closures and helpers into machine code, yet its own cache looks at none of them.
"""

import enum
import sys
from collections import deque
from datetime import datetime, timedelta
from functools import cache, partial
from operator import attrgetter, itemgetter
from pathlib import Path
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
import xxhash

from shoal.code_origin import is_library, is_versioned
from shoal.jit.user_code import attributes_in, is_record_class
from shoal.jit.vertex_id import VertexId, index_of
from shoal.jit.walk import UnknownValueError, Walk, attributes_of

_PLAIN = (datetime, timedelta, int, float, complex, str, bytes, range, slice, np.generic, np.dtype)
#: Objects whose class says all that there is to say.
_MARKERS = (object, MemberDescriptorType)


def fingerprint(*things: object) -> str:
    walk = _CompiledWalk()
    walk.add((_toolchain(), *things))
    return walk.digest.hexdigest()


@cache
def _toolchain() -> tuple[str, ...]:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    return (*versions, xxhash.xxh3_128_hexdigest(sources))


class _CompiledWalk(Walk):
    def _add_other(self, value: Any, attributes: frozenset[str]) -> None:
        if isinstance(value, VertexId):
            self._write(index_of(value))
        elif isinstance(value, _PLAIN):
            self._write(value.tobytes() if isinstance(value, np.generic) else value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._write(value.dtype, value.shape, value.strides)
            self.digest.update(value.tobytes())
        elif isinstance(value, tuple | list):
            self._write(len(value), getattr(value, "_fields", None))
            for item in value:
                self.add(item, attributes)
        elif isinstance(value, set | frozenset):
            is_ordered = all(
                isinstance(item, int | float) for item in value
            )  # others' order varies by process
            self._write(list(value) if is_ordered else sorted(map(fingerprint, value)))
        elif isinstance(value, dict):
            self.add((list(value.items()), getattr(value, "default_factory", None)), attributes)
        elif isinstance(value, deque):
            self.add((list(value), value.maxlen), attributes)
        elif isinstance(value, partial | itemgetter | attrgetter):
            self.add(value.__reduce__()[1:], attributes)
        elif isinstance(value, numba.types.Type):
            self._write(value.name)
        elif isinstance(value, ModuleType):
            self._write(value.__name__)
            if not is_versioned(value.__name__) and self._is_new((value, attributes)):
                self.add(
                    {name: getattr(value, name) for name in attributes_of(value, attributes)}, attributes
                )
        elif isinstance(value, numba.core.dispatcher.Dispatcher):
            self._write(sorted(value.targetoptions.items()), value.locals)
            self.add(value.py_func)
        elif type(value).__module__ == "shoal.jit.kernel":  # one kernel that another calls
            self._write(value.signatures)
            self.add(value.py_func)
        else:
            self._add_definition(value)

    def _add_definition(self, value: Any) -> None:
        module = getattr(value, "__module__", None)
        name = getattr(value, "__qualname__", getattr(value, "__name__", None))
        is_made_at_run_time = name is None or "<locals>" in name
        if not is_made_at_run_time and (is_versioned(module) or str(module).startswith("shoal.jit.")):
            self._write(module, name)
        elif not isinstance(value, FunctionType | type):
            self._add_object(value)
        elif self._is_new(value):
            self._write(name)
            self._add_function(value) if isinstance(value, FunctionType) else self._add_class(value)

    def _add_object(self, value: Any) -> None:
        if is_record_class(type(value)):
            if self._is_new(id(value)):
                self.add((type(value), attributes_in(value)))
        elif type(value) not in _MARKERS and type(value).__module__ not in ("dataclasses", "_collections"):
            raise UnknownValueError(type(value).__name__)

    def _add_class(self, cls: Any) -> None:
        self._write(cls.__module__)
        if issubclass(cls, enum.Enum):
            self.add({name: member.value for name, member in cls.__members__.items()})
        elif issubclass(cls, tuple):
            self.add((getattr(cls, "_fields", None), getattr(cls, "_field_defaults", None)))
            self._write(getattr(cls, "__annotations__", None), [sorted(vars(it)) for it in cls.__mro__[:-2]])
        elif cls.__module__.startswith("shoal."):
            members = {name: it for name, it in vars(cls).items() if isinstance(it, FunctionType | property)}
            self.add((members, cls.__bases__))
        elif is_library(cls.__module__) and not issubclass(cls, BaseException):
            raise UnknownValueError(cls.__name__)
        else:  # what compiled code reads from it is in `ReachedValues.outline`
            self.add(cls.__bases__)
