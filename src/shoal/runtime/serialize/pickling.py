"""Functions and values as bytes, for another process or machine.

The user's own modules travel by value. A worker therefore needs no copy of them, and one that outlives
an edit or a change to a global never runs the old code. What the compiler would look up in such a module or
its file, the meaning of annotations and the text of generator expressions, travels too.
"""

import io
import linecache
import marshal
import os
import pickle
import sys
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, ForwardRef, NamedTuple
from weakref import WeakSet

import cloudpickle

from shoal.code_origin import is_user_file
from shoal.errors import ProgramError, ShoalError

_CachedFunction = type(cache(len))
_sent_classes: WeakSet[type] = WeakSet()
_received_classes: WeakSet[type] = WeakSet()
# cloudpickle has one list of by-value modules for the whole process.
_registry_lock = threading.RLock()
os.register_at_fork(
    before=_registry_lock.acquire,
    after_in_parent=_registry_lock.release,
    after_in_child=_registry_lock._at_fork_reinit,  # type: ignore[attr-defined]
)


class Packed(NamedTuple):
    """A pickle, with its large buffers beside it so that they need no copy."""

    data: bytes
    buffers: list[Any]

    @property
    def size(self) -> int:
        return len(self.data) + sum(memoryview(buffer).nbytes for buffer in self.buffers)


def pack(value: object, what: str, *, snapshot: bool = False) -> Packed:
    """With `snapshot`, arrays are copied, so that later changes to them do not show."""
    try:
        try:
            return _Pickler(by_value=True, snapshot=snapshot).pack(value)
        except (TypeError, pickle.PicklingError):
            # A module with a lock or a connection among its globals can still be imported over there.
            return _Pickler(by_value=False, snapshot=snapshot).pack(value)
    except (ShoalError, MemoryError):
        raise
    except Exception as error:
        raise ProgramError(f"{what} cannot be sent to another process: {error}") from error


def unpack(packed: Packed) -> Any:
    return _Unpickler(io.BytesIO(packed.data), buffers=packed.buffers).load()


def received_id(cls: type) -> str | None:
    """What every process that received this class calls it, or None if it did not come by value."""
    return cloudpickle.cloudpickle._get_or_create_tracker_id(cls) if cls in _received_classes else None


def _users_module(name: object) -> ModuleType | None:
    module = sys.modules.get(name) if isinstance(name, str) else None
    if not module or module.__name__ != name:
        return None
    file = vars(module).get("__file__") or ""
    return module if file.endswith(".py") and is_user_file(file) else None


class _Pickler(cloudpickle.Pickler):
    def __init__(self, *, by_value: bool, snapshot: bool) -> None:
        self._file = io.BytesIO()
        self._buffers: list[Any] = []
        self._by_value = by_value
        self._registered: list[ModuleType] = []
        super().__init__(self._file, 5, None if snapshot else self._buffers.append)

    def pack(self, value: object) -> Packed:
        with _registry_lock:
            try:
                self.dump(value)
            finally:
                for module in self._registered:
                    cloudpickle.unregister_pickle_by_value(module)
        return Packed(self._file.getvalue(), self._buffers)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file's name, which tracebacks need
            return _code, (marshal.dumps(value), _source_for(value))
        if isinstance(value, ModuleType):
            self._register(value.__name__)
        elif isinstance(value, type | FunctionType):
            self._register(value.__module__)
            if isinstance(value, type) and value not in _received_classes:
                _sent_classes.add(value)
                return _with_annotations_resolved(value, super().reducer_override(value))
        elif isinstance(value, _CachedFunction):
            if value.__module__ == "__main__" or (self._by_value and _users_module(value.__module__)):
                return _cached, (value.__wrapped__, value.cache_parameters())
        elif type(value).__module__ == "pyarrow.lib" and type(value).__name__ in ("Table", "RecordBatch"):
            return _reduce_rows(value)
        return super().reducer_override(value)

    def _register(self, name: object) -> None:
        module = _users_module(name) if self._by_value else None
        if module and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._registered.append(module)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if (module, name) != ("cloudpickle.cloudpickle", "_class_setstate"):
            return found

        def fill(cls: type, state: object) -> None:
            # A class that returns to the process that sent it would get copies of its methods,
            # with frozen copies of their globals.
            if cls not in _sent_classes:
                _received_classes.add(cls)
                found(cls, state)

        return fill


def _source_for(code: CodeType) -> list[str] | None:
    """The lines of its file, if the compiler will need them."""

    def has_generator(outer: CodeType) -> bool:
        inner = (constant for constant in outer.co_consts if isinstance(constant, CodeType))
        return any(nested.co_name == "<genexpr>" or has_generator(nested) for nested in inner)

    if not (is_user_file(code.co_filename) and has_generator(code)):
        return None
    return _lines_of(code.co_filename)


def _lines_of(file: str) -> list[str]:
    linecache.checkcache(file)
    return linecache.getlines(file)


def _code(marshalled: bytes, lines: list[str] | None) -> CodeType:
    code = marshal.loads(marshalled)
    if lines and lines != _lines_of(file := code.co_filename):
        linecache.cache[file] = sum(map(len, lines)), None, lines, file  # with no time, it is never checked
    return code


def _with_annotations_resolved(cls: type, reduced: Any) -> Any:
    """Those that are text name things in the class's module, which stays behind."""
    module = sys.modules.get(cls.__module__)

    def resolved(annotation: Any) -> Any:
        text = annotation.__forward_arg__ if isinstance(annotation, ForwardRef) else annotation
        try:
            return eval(text, vars(module)) if isinstance(text, str) else annotation
        except Exception:  # such as a name that exists only for a type checker
            return annotation

    match reduced:
        case (_, _, ({"__annotations__": dict(annotations)} as attributes, _), *_) if module:
            attributes["__annotations__"] = {
                name: resolved(annotation) for name, annotation in annotations.items()
            }
    return reduced


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _reduce_rows(rows: Any) -> tuple[Any, ...]:
    """Arrow's own pickle of a slice holds the whole table that it was cut from."""
    import pyarrow as pa

    def write(sink: Any) -> Any:
        with pa.ipc.new_stream(sink, rows.schema) as writer:
            writer.write(rows)
        return sink

    stream = pa.allocate_buffer(write(pa.MockOutputStream()).size())
    write(pa.FixedSizeBufferWriter(stream))
    return _read_rows, (pickle.PickleBuffer(stream), isinstance(rows, pa.Table))


def _read_rows(stream: Any, whole: bool) -> Any:
    import pyarrow as pa

    reader = pa.ipc.open_stream(pa.py_buffer(stream))
    return reader.read_all() if whole else reader.read_next_batch()
