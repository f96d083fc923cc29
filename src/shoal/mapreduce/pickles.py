"""Pickles of single values. A class of the user's travels once, in the task's report, and not with each."""

import io
import pickle
import sys
import threading
from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

from xxhash import xxh3_128_digest

from shoal.code_origin import is_user_file
from shoal.mapreduce.report import TaskReport, current_report
from shoal.runtime.serialize.pickling import Packed, pack, unpack

_WHAT = "a key or a value"
#: The first byte says which unpickler is needed.
_QUICK, _PACKED = b"q", b"p"
#: A function that makes a class for each record must not fill the report.
_MOST_CLASSES = 256
_HOLD_NOTHING = frozenset({int, str, complex, date, timedelta, Decimal})

_loaded: dict[bytes, type] = {}


def pickled(value: Any) -> bytes:
    if type(value) in _HOLD_NOTHING:
        return _QUICK + pickle.dumps(value, 5)
    try:
        return _pickler.dumps(value)
    except (
        Exception
    ):  # It holds a function, say, or no task is running. `pack` explains what is really wrong.
        return _PACKED + pack(value, _WHAT, snapshot=True).data


def unpickled(data: bytes) -> Any:
    return pickle.loads(data[1:]) if data[:1] == _QUICK else unpack(Packed(data[1:], []))


def load_classes(definitions: Mapping[bytes, bytes]) -> None:
    """For reading values outside the tasks of the job that made them."""
    for digest in definitions.keys() - _loaded.keys():
        _loaded[digest] = unpack(Packed(definitions[digest], []))


def _class(digest: bytes) -> type:
    if digest not in _loaded:
        load_classes(current_report().definitions)
    return _loaded[digest]


@cache
def _is_importable(module: str) -> bool:
    """Whether every worker has the same module."""
    if module == "__main__" or module not in sys.modules:
        return False
    file = getattr(sys.modules[module], "__file__", None)
    return not is_user_file(file) if file else module in sys.builtin_module_names


class _Pickler(pickle.Pickler):
    """One task's. A later task may have another version of the same class."""

    def __init__(self, report: TaskReport) -> None:
        self.file, self.report = io.BytesIO(), report
        self._references: dict[type, Any] = {}
        super().__init__(self.file, 5)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            return self._references.get(value) or self._refer_to(value)
        is_own_function = callable(value) and not _is_importable(
            getattr(value, "__module__", None) or "builtins"
        )
        if is_own_function or type(value).__module__ == "pyarrow.lib":
            raise pickle.PicklingError
        return NotImplemented

    def _refer_to(self, cls: type) -> Any:
        if _is_importable(cls.__module__):
            return NotImplemented
        if len(self._references) == _MOST_CLASSES:
            raise pickle.PicklingError
        definition = pack(cls, _WHAT, snapshot=True).data
        self.report.definitions[digest := xxh3_128_digest(definition)] = definition
        _loaded[digest] = cls
        return self._references.setdefault(cls, (_class, (digest,)))


class _ThreadsPickler(threading.local):
    _pickler: _Pickler | None = None

    def dumps(self, value: Any) -> bytes:
        report = current_report()
        if not self._pickler or self._pickler.report is not report:
            self._pickler = _Pickler(report)
        pickler, file = self._pickler, self._pickler.file
        try:
            file.write(_QUICK)
            pickler.dump(value)
            return file.getvalue()
        finally:
            pickler.clear_memo()
            file.seek(0)
            file.truncate()


_pickler = _ThreadsPickler()
