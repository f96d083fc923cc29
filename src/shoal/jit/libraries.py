"""How LLVM turns a template's module into machine code: optimised, or as soon as it can."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary, RuntimeLinker
from numba.core.llvm_bindings import create_pass_builder
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

_ENVIRONMENT = "_ZN08NumbaEnv"
#: Programs over numbers have fewer.
_MANY_INSTRUCTIONS = 5000


class OptimisedLibrary(JITCodeLibrary):
    _is_thorough = False

    def add_ir_module(self, module: Any) -> None:
        self._is_thorough = self._suits_function_passes(module)
        super().add_ir_module(module)

    def _suits_function_passes(self, module: Any) -> bool:
        """They gain a little in a loop over numbers, and double the time that a large module takes."""
        size = sum(len(block.instructions) for function in module.functions for block in function.blocks)
        return size < _MANY_INSTRUCTIONS

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        if self._is_thorough:
            super()._optimize_functions(module)


class UnoptimisedLibrary(OptimisedLibrary):
    """Its code is made in a fifth of the time or less, and does just the same, up to twenty times slower."""

    _recurses = False

    def _suits_function_passes(self, module: Any) -> bool:
        self._recurses |= getattr(module, "recurses", False)
        return self._recurses and super()._suits_function_passes(module)

    def _optimize_final_module(self) -> None:
        if self._recurses:  # Unoptimised code takes more stack, so it would fail sooner.
            return super()._optimize_final_module()
        machine, passes = _machine(self._codegen), binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, create_pass_builder(machine, 0))
        # Numba's engine, which would optimise, takes this as it takes code from the cache.
        self._object_code = machine.emit_object(self._final_module.clone())
        return self._set_compiled_object(self._object_code)

    def _get_compiled_object(self) -> bytes:
        return vars(self).get("_object_code") or super()._get_compiled_object()


class _LinkedLibrary(OptimisedLibrary):
    """For a function that Python never calls. It is optimised, and made machine code, where it is linked."""

    def _suits_function_passes(self, module: Any) -> bool:
        return False

    def _is_recursive(self) -> bool:
        """Numba then needs its address."""
        return any(it.name.startswith(RuntimeLinker.PREFIX) for it in self._final_module.global_variables)

    def _optimize_final_module(self) -> None:
        if self._is_recursive():
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._is_recursive():
            return super()._finalize_final_module()
        self._finalize_dynamic_globals()
        # Its environment, which some exceptions need, must be where all that link it will find it.
        environments = self._codegen._create_empty_module(self.name)
        for variable in self._final_module.global_variables:
            if variable.name.startswith(_ENVIRONMENT) and not self._codegen._engine.is_symbol_defined(
                variable.name
            ):
                cpu_target.target_context.declare_env_global(environments, variable.name)
        self._codegen._add_module(binding.parse_assembly(str(environments)))
        self._codegen._engine.finalize_object()
        self._finalized = True
        return None


@contextmanager
def only_linking(codegen: Any) -> Iterator[None]:
    """Meanwhile the functions that Numba compiles for its own operations get no machine code of their own."""

    def new_library(*arguments: Any) -> Any:
        return (_LinkedLibrary if ConfigStack().top().no_cpython_wrapper else usual)(*arguments)

    usual, codegen._library_class = codegen._library_class, new_library
    try:
        yield
    finally:
        codegen._library_class = usual


@cache
def _machine(codegen: Any) -> Any:
    options = {"opt": 0}
    codegen._customize_tm_options(options)
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(**options)
