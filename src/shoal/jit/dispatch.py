"""Numba's side of `kernel` and `template`: finds the code for a call's types, and loads or compiles it."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import from_dtype, types
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

from shoal.jit.cache import cache_on_disk
from shoal.jit.faults import SYMBOLS
from shoal.jit.fingerprint import fingerprint
from shoal.jit.inlining import InliningPipeline
from shoal.jit.signatures import ArrayType, DeclaredType, Signature
from shoal.jit.tiers import TemplateDispatcher

_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = {"forceinline": True, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

for _name, _address in SYMBOLS.items():
    add_symbol(_name, _address)


def new_dispatcher(
    function: Callable[..., Any],
    signatures: list[Signature] | None,
    allocates: bool,
    unregistered: list[tuple[Callable[..., Any], bool]],
) -> Any:
    """Without `signatures` it takes any types. `unregistered` is emptied whenever something is compiled."""

    class Pipeline(Compiler):
        """Numba makes one only to compile, so code that is loaded from the cache is spared these steps."""

        def __init__(self, *arguments: Any) -> None:
            import shoal.jit.lowering.everything  # noqa: F401

            while unregistered:
                inlined, may_allocate = unregistered.pop()
                pipeline = InliningPipeline if may_allocate else Compiler
                register_jitable(_nrt=may_allocate, pipeline_class=pipeline, **_INLINED)(inlined)
            super().__init__(*arguments)

    options = _OPTIONS | {"_nrt": allocates}
    if allocates:
        return TemplateDispatcher(function, options)
    if signatures is None:
        dispatcher = CPUDispatcher(function, {}, options, Pipeline)
    else:
        dispatcher = _DeclaredDispatcher(function, {}, options, Pipeline)
        dispatcher.declared = list(map(numba_signature, signatures))
        dispatcher.entries = {}
    cache_on_disk(dispatcher, cache(lambda: fingerprint(function, allocates)))
    return dispatcher


class _DeclaredDispatcher(CPUDispatcher):
    """Calls whose types differ only in what can be converted, such as read-only arrays, share their code."""

    declared: list[Any]
    #: The code for each tuple of types that has been given.
    entries: dict[tuple[Any, ...], Any]

    @global_compiler_lock
    def compile(self, given: tuple[Any, ...]) -> Any:
        if given not in self.entries:
            signature = self._signature_for(given)
            self.entries[given] = entry = super().compile(signature)
            if given != signature.args:
                self._insert([argument._code for argument in given], entry, False)
        return self.entries[given]

    def _signature_for(self, given: tuple[Any, ...]) -> Any:
        for signature in self.declared:
            if all(map(_accepts, signature.args, given)):
                return signature
        nearest = max(self.declared, key=lambda signature: sum(map(_accepts, signature.args, given)))
        faults = [
            f"{name} is {actual}, not {wanted}"
            for name, wanted, actual in zip(
                self.py_func.__code__.co_varnames, nearest.args, given, strict=False
            )
            if not _accepts(wanted, actual)
        ]
        raise TypeError(f"the kernel {self.py_func.__qualname__} was given other types: {'; '.join(faults)}")


def numba_signature(signature: Signature) -> Any:
    return _numba_type(signature.result)(*map(_numba_type, signature.arguments))


def _numba_type(declared: DeclaredType) -> Any:
    if declared is None:
        return types.none
    if isinstance(declared, np.dtype):
        return from_dtype(declared)
    if isinstance(declared, ArrayType):
        return types.Array(from_dtype(declared.dtype), declared.dimensions, "C")
    return types.BaseTuple.from_types(list(map(_numba_type, declared.fields)), declared.cls)


def _accepts(wanted: Any, given: Any) -> bool:
    if isinstance(wanted, types.Array):
        return isinstance(given, types.Array) and given.copy(readonly=False) == wanted
    if isinstance(wanted, types.BaseTuple):
        return (
            isinstance(given, types.BaseTuple)
            and getattr(given, "instance_class", None) is getattr(wanted, "instance_class", None)
            and len(given) == len(wanted)
            and all(map(_accepts, wanted, given))
        )
    if isinstance(wanted, types.Integer | types.Float):
        return isinstance(given, types.Integer | type(wanted))
    return given == wanted
