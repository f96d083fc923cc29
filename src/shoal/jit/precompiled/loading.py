"""Turns precompiled entries into Python functions. Of the compiler it needs only LLVM's linker."""

import ctypes
import os
import pickle
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any, NoReturn

import numpy as np

from shoal.errors import warn
from shoal.jit.faults import SYMBOLS
from shoal.jit.precompiled.naming import name_of
from shoal.jit.precompiled.stored import FOLDER, LEVELS, Entries, StoredEntry, read_level, sources_digest

_TAKES_KEYWORDS = 1 | 2  # METH_VARARGS | METH_KEYWORDS
_lock = threading.RLock()


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def _raise(pickled: bytes) -> NoReturn:
    cls, arguments, _ = pickle.loads(pickled)
    raise cls(*arguments)


#: What every wrapper is given after the function that it passes other types to, and before its constants.
SHARED = (_raise, "type_name", np.ndarray)


class LoadedEntry:
    def __init__(self, entry: StoredEntry) -> None:
        self.notes = entry.notes
        with _lock:  # Or two threads would link it, and only one definition would last.
            self._definition = _linked(entry)
        self._constants = pickle.loads(entry.constants)
        #: Says whether it takes these arguments, and runs nothing.
        self.accepts = self.or_else(None)

    def or_else(self, otherwise: Callable[..., Any] | None) -> Callable[..., Any]:
        """The kernel, which passes a call with other types on to `otherwise`."""
        given = (otherwise, *SHARED, *self._constants)
        return _new_function(ctypes.addressof(self._definition), given, None)


def loaded_entries(function: Callable[..., Any]) -> list[LoadedEntry]:
    with _lock:
        entries = _entries().get(name_of(function) or "", ()) if _entries() else ()
        return [LoadedEntry(entry) for entry in entries if all(map(is_provided, entry.imports))]


def check_sources_again() -> None:
    sources_digest.cache_clear()
    _entries.cache_clear()


@cache
def _entries() -> Entries:
    """Of the fastest level that this processor has, or the one that SHOAL_CPU names."""
    wanted = os.environ.get("SHOAL_CPU", "")
    if wanted not in ("", "host", *LEVELS):
        warn(f"SHOAL_CPU is {wanted!r}, not {' or '.join(LEVELS)}, so kernels are compiled for the host")
    if wanted not in ("", *LEVELS) or not FOLDER.exists():
        return {}
    return next((read_level(level) for level in fitting_levels() if wanted in ("", level)), {})


def fitting_levels() -> list[str]:
    """Those that this processor runs, fastest first."""
    from llvmlite.binding import get_host_cpu_features

    return [
        level for level, needs in LEVELS.items() if not needs or all(map(get_host_cpu_features().get, needs))
    ]


@cache
def is_provided(symbol: str) -> bool:
    """LLVM would abort the process if it were not."""
    return _own_address(symbol) is not None or hasattr(ctypes.pythonapi, symbol)


def _own_address(symbol: str) -> int | None:
    return _allocator().get(symbol[4:]) if symbol.startswith("NRT_") else SYMBOLS.get(symbol)


@cache
def _allocator() -> dict[str, int]:
    """The functions of Numba's runtime, which is an extension module that needs no other part of Numba."""
    name, package = "numba.core.runtime._nrt_python", find_spec("numba")
    assert package and package.origin
    spec = PathFinder.find_spec(name, [os.path.join(os.path.dirname(package.origin), "core", "runtime")])
    assert spec
    runtime = sys.modules.get(name) or module_from_spec(spec)
    runtime.memsys_use_cpython_allocator()  # Numba will, if it is imported later.
    return runtime.c_helpers


@cache  # Functions point at their definition, so it must last.
def _linked(entry: StoredEntry) -> _MethodDefinition:
    from llvmlite.binding import ObjectFileRef, add_symbol

    with _lock:
        for symbol in entry.imports:
            if address := _own_address(symbol):
                add_symbol(symbol, address)
        _linker().add_object_file(ObjectFileRef.from_data(entry.object_code))
        address = _linker().get_function_address(entry.symbol)
    return _MethodDefinition(entry.symbol.rpartition(".")[0].encode(), address, _TAKES_KEYWORDS, None)


@cache
def _linker() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(opt=0, jit=True)
    linker = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linker))  # At exit, other threads may still run its code.
    return linker
