"""Compiles functions that are only ever inlined as far as LLVM's instructions, and no further.

Numba would optimise each and make machine code of it, which the kernel that inlines it would throw away.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class InlinedLibrary(JITCodeLibrary):
    #: Numba would write the function's environment into its machine code.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class InliningPipeline(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, InlinedLibrary(target.codegen(), "inlined"), *others)
