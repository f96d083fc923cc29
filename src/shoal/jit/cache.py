"""Keeps dispatchers' code in `code_store`. Numba's private cache interface is used only here."""

import copy
import itertools
import os
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import xxhash
from llvmlite.binding import address_of_symbol
from numba import types
from numba.core import serialize
from numba.core.bytecode import FunctionIdentity
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.sigutils import normalize_signature

from shoal.jit.code_store import recall, remember
from shoal.jit.shared_code import CodeMissing, shared_code


def _renumber_functions() -> None:
    """Loaded code is linked by name, and Numba tells same-named closures apart by a counter. If every process
    started it at 1, one program's cached code could call another's.
    """
    FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(7)))


_renumber_functions()
os.register_at_fork(after_in_child=_renumber_functions)


def cache_on_disk(dispatcher: Any, key: Callable[[], str]) -> None:
    """Keep the code of a dispatcher under `key()` and its arguments' type names.

    An argument type may have `notes`, a set that compiling fills and that loading fills again, or
    `cacheable = False`.
    """
    dispatcher._cache = _DiskCache(key)


class _DiskCache(NullCache):
    def __init__(self, key: Callable[[], str]) -> None:
        self._key = key

    def _key_for(self, signature: Any, codegen: Any) -> str:
        arguments, result = normalize_signature(signature)
        identity = repr((self._key(), [*map(_name, arguments)], str(result), codegen.magic_tuple()))
        return xxhash.xxh3_128_hexdigest(identity.encode())

    def holds(self, sig: Any, target_context: Any) -> bool:
        return recall(self._key_for(sig, target_context.codegen())) is not None

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        loaded = self._load(sig, target_context)
        if loaded is None and (shared := shared_code.get()) and not shared.may_compile:
            if _are_cacheable(normalize_signature(sig)[0]):
                raise CodeMissing
            shared.may_compile = True  # Nobody could supply it, so waiting would gain nothing.
        return loaded

    def _load(self, sig: Any, target_context: Any) -> Any:
        if (payload := recall(self._key_for(sig, target_context.codegen()))) is None:
            return None
        try:
            symbols, notes, reduced = pickle.loads(payload)
        except (ImportError, AttributeError):  # it names a user's class that has since moved
            return None
        # Numba's cache always refreshes the whole target context, which doubles the start-up time.
        rtsys.initialize(target_context)
        if not all(map(address_of_symbol, symbols)):
            target_context.refresh()
        if not all(map(address_of_symbol, symbols)):  # LLVM would abort the process
            return None
        arguments, _ = normalize_signature(sig)
        for argument, noted in zip(arguments, notes, strict=True):
            getattr(argument, "notes", set()).update(noted)
        loaded = CompileResult._rebuild(target_context, *reduced)
        loaded.fndesc.argtypes = tuple(arguments)  # A kernel that calls this one finds it by them.
        return loaded._replace(signature=loaded.signature.return_type(*arguments))

    def save_overload(self, sig: Any, cres: Any) -> None:
        arguments, _ = normalize_signature(sig)
        holds_addresses = cres.library.has_dynamic_globals or cres.lifted
        symbols = _external_symbols(cres.library._final_module)
        is_recursive = any(name.startswith(".numba.unresolved") for name in symbols)
        if holds_addresses or is_recursive or not _are_cacheable(arguments):
            return
        # Argument types can hold users' classes, and are known again on loading, so they are left out.
        description = copy.copy(cres.fndesc)
        description.argtypes = ()
        bare = cres._replace(fndesc=description, signature=cres.signature.return_type(), type_annotation="")
        with suppress(pickle.PicklingError):
            notes = [getattr(argument, "notes", ()) for argument in arguments]
            remember(self._key_for(sig, cres.codegen), serialize.dumps((symbols, notes, bare._reduce())))


def _are_cacheable(arguments: Iterable[Any]) -> bool:
    return all(getattr(argument, "cacheable", True) for argument in arguments)


def _name(argument: Any) -> Any:
    """Numba's name for a NamedTuple leaves out the names of its fields, which the code depends on."""
    if isinstance(argument, types.BaseTuple):
        return argument.name, getattr(argument, "fields", ()), [*map(_name, argument)]
    return argument.name


def _external_symbols(module: Any) -> list[str]:
    values = (*module.functions, *module.global_variables)
    return [value.name for value in values if value.is_declaration and not value.name.startswith("llvm.")]
