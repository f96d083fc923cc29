"""Pickles that a later run opens. A copy of the user's class would not be that run's class, and its instances
would equal nothing, so classes are found again by name among those that the run can reach.
"""

import io
import pickle
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import cloudpickle

from shoal.code_origin import is_library
from shoal.jit.identity import PythonWalk
from shoal.runtime.scheduler.futures import futures_pickled_as
from shoal.runtime.serialize.pickling import pack, unpack


class UnusableError(Exception):
    """Its text completes "the checkpoint ..."."""


def dumps(value: object, buffers: list[pickle.PickleBuffer] | None = None) -> bytes:
    """Given a list of `buffers`, arrays are added to it and not copied."""
    _Pickler(pickled := io.BytesIO(), 5, None if buffers is None else buffers.append).dump(value)
    return pickled.getvalue()


def loads(data: bytes, context: object, buffers: Iterable[Any] | None = None) -> Any:
    """Classes are those that can be reached from `context`."""
    return _Unpickler(data, context, buffers).load()


def why_unusable(error: Exception) -> str:
    return str(error) if isinstance(error, UnusableError) else f"cannot be read ({error})"


def _users_class(module: str, name: str, copy: Any) -> type:
    return unpack(copy)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and not is_library(value.__module__):
            return _users_class, (value.__module__, value.__qualname__, pack(value, value.__qualname__))
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, context: object, buffers: Iterable[Any] | None) -> None:
        super().__init__(io.BytesIO(data), buffers=buffers)
        self._classes: Callable[[], list[type]] = cache(lambda: _classes_in(context))

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._current_class if found is _users_class else found

    def _current_class(self, module: str, name: str, copy: Any) -> type:
        found = [cls for cls in self._classes() if (cls.__module__, cls.__qualname__) == (module, name)]
        if len(found) > 1:
            raise UnusableError(f"holds a {name}, and several classes have that name")
        return found[0] if found else unpack(copy)


def _classes_in(context: object) -> list[type]:
    walk = PythonWalk()
    with futures_pickled_as(lambda _: (object, ())):
        walk.follow(context)
    return walk.classes
