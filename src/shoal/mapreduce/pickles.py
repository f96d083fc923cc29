"""Pickles of single values. A class of the user's travels once, in the task's report, and not with each."""

import io
import pickle
import sys
import threading
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np

from shoal.code_origin import is_user_file
from shoal.mapreduce.report import TaskReport, current_report
from shoal.runtime.serialize.pickling import Packed, pack, received_id, unpack

_WHAT = "a key or a value"
#: The first byte says how the rest is read.
_QUICK, _PACKED, _NUMBER, _CLOCK, _ROW = b"q", b"p", b"n", b"c", b"r"
_HOLD_NOTHING = frozenset({type(None), bool, int, float, str, bytes, complex, date, timedelta, Decimal})
#: The codes of the NumPy numbers that Python's hold exactly. Their own pickles are slow, as each has a dtype.
_NUMBER_CODES = {np.dtype(code).type: code.encode() for code in "?bBhHiIlLqQefd"}

#: By an id that is the same in all workers, so that a task that is run again gives the same pickles.
_classes: dict[bytes, type] = {}


def pickled(value: Any) -> bytes:
    kind = type(value)
    if kind in _HOLD_NOTHING or (kind in (tuple, set) and _HOLD_NOTHING.issuperset(map(type, value))):
        return _QUICK + pickle.dumps(value, 5)
    if kind in _NUMBER_CODES:
        return _NUMBER + _NUMBER_CODES[kind] + value.data
    if kind is datetime and value.tzinfo is None and not value.fold:
        return _CLOCK + value.isoformat().encode()
    try:
        return _pickler.dumps(value)
    except Exception:  # It holds a function, say, or no task is running. `pack` explains what is wrong.
        return _PACKED + pack(value, _WHAT, snapshot=True).data


def unpickled(data: bytes) -> Any:
    form = data[:1]
    if form == _QUICK:
        return pickle.loads(data[1:])
    if form == _ROW:
        name, items = pickle.loads(data[1:])
        return _classes[name]._make(items)  # type: ignore[attr-defined]
    if form == _NUMBER:
        return np.frombuffer(data, chr(data[1]), 1, 2)[0]
    if form == _CLOCK:
        return datetime.fromisoformat(data[1:].decode())
    return unpack(Packed(data[1:], []))


def load_classes(definitions: Mapping[bytes, bytes]) -> None:
    """A task must do this before it reads another's values. A class may have changed since an earlier job."""
    for name, definition in definitions.items():
        _classes[name] = unpack(Packed(definition, []))


def _class(name: bytes) -> type:
    return _classes[name]


@cache
def _is_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return module != "__main__" and (not is_user_file(file) if file else module in sys.builtin_module_names)


def _is_only_a_row(cls: type) -> bool:
    """Whether it is a named tuple whose items are all that a pickle of it would hold."""
    hooks = {"__reduce__", "__reduce_ex__", "__getstate__"}
    return cls.__bases__ == (tuple,) and "_make" in vars(cls) and hooks.isdisjoint(vars(cls))


class _Pickler(pickle.Pickler):
    """One task's. It refuses what needs `pack`."""

    def __init__(self, report: TaskReport) -> None:
        self.file, self.report = io.BytesIO(), report
        self._references: dict[type, Any] = {}
        #: The ids of the user's named tuples that it has met.
        self.rows: dict[type, bytes] = {}
        super().__init__(self.file, 5)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            if value not in self._references:
                self._references[value] = self._refer_to(value)
            return self._references[value]
        if type(value) in _NUMBER_CODES:
            return type(value), (value.item(),)
        is_users = callable(value) and not _is_library(getattr(value, "__module__", None) or "builtins")
        if is_users or type(value).__module__ == "pyarrow.lib":
            raise pickle.PicklingError
        return NotImplemented

    def _refer_to(self, cls: type) -> Any:
        if text := received_id(cls):
            self.report.definitions[name := text.encode()] = pack(cls, _WHAT, snapshot=True).data
            _classes[name] = cls
            if _is_only_a_row(cls):
                self.rows[cls] = name
            return _class, (name,)
        if cls.__module__ == "__main__":
            raise pickle.PicklingError
        return NotImplemented  # This process imported it, so the others can. Pickle checks its name.


class _ThreadsPickler(threading.local):
    _pickler: _Pickler | None = None

    def dumps(self, value: Any) -> bytes:
        report = current_report()
        if not self._pickler or self._pickler.report is not report:
            self._pickler = _Pickler(report)
        pickler, file = self._pickler, self._pickler.file
        if (name := pickler.rows.get(type(value))) and _HOLD_NOTHING.issuperset(map(type, value)):
            return _ROW + pickle.dumps((name, tuple(value)), 5)
        try:
            file.write(_QUICK)
            pickler.dump(value)
            return file.getvalue()
        finally:
            pickler.clear_memo()
            file.seek(0)
            file.truncate()


_pickler = _ThreadsPickler()
