"""Makes a kernel's entries. Numba types it once, and LLVM then optimises it for each CPU level."""

import pickle
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from llvmlite import binding
from numba import typeof, types
from numba.core.codegen import _parse_refprune_flags
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import TypingError
from numba.core.llvm_bindings import create_pass_builder
from numba.core.registry import CPUDispatcher

from shoal.jit.code_store import recall, remember
from shoal.jit.dispatch import numba_signature
from shoal.jit.fingerprint import fingerprint
from shoal.jit.inlining import NO_WRAPPERS, InlinedLibrary, InliningPipeline
from shoal.jit.kernel import Template
from shoal.jit.lowering.views import attributes_read
from shoal.jit.precompiled.stored import LEVELS, StoredEntry
from shoal.jit.precompiled.wrapper import add_wrapper
from shoal.jit.program import NativeProgram
from shoal.jit.signatures import Signature


def compile_declared(kernel: Template, signature: Signature) -> dict[str, StoredEntry]:
    """An entry for each level."""
    declared = numba_signature(signature)
    return _entries(kernel, declared.args, declared.return_type, None)


def compile_for(kernel: Template, arguments: Sequence[Any]) -> dict[str, StoredEntry]:
    notes = next((it.attributes_read for it in arguments if isinstance(it, NativeProgram)), None)
    token = attributes_read.set(notes)
    try:
        return _entries(kernel, tuple(_writable(typeof(it)) for it in arguments), None, arguments)
    finally:
        attributes_read.reset(token)


@global_compiler_lock
def compile_for_level(kernel: Template, key: str, level: str, arguments: Sequence[Any]) -> StoredEntry:
    """One entry, for a caller that keeps it under a `key` of its own."""
    return _new_entries(kernel, key, tuple(map(typeof, arguments)), None, arguments, [level])[level]


def _writable(given: Any) -> Any:
    """An entry takes read-only arrays too."""
    if isinstance(given, types.BaseTuple):
        return types.BaseTuple.from_types([*map(_writable, given)], getattr(given, "instance_class", None))
    return given.copy(readonly=False) if isinstance(given, types.Array) else given


def _outline(given: Any, example: Any) -> Any:
    if not isinstance(given, types.BaseTuple):
        return given.name, getattr(example, "type_name", None)
    cls: Any = getattr(given, "instance_class", tuple)
    items = [_outline(it, example[place] if example else None) for place, it in enumerate(given)]
    return cls.__module__, cls.__name__, getattr(cls, "_fields", ()), items


@global_compiler_lock
def _entries(
    kernel: Template, given: Any, result: Any, examples: Sequence[Any] | None
) -> dict[str, StoredEntry]:
    """They are cached on disk, so that after an edit only what it touched is compiled again."""
    key = fingerprint(kernel.py_func, kernel.allocates, _outline(types.Tuple(given), examples), str(result))
    if cached := recall(key):
        return pickle.loads(cached)
    entries = _new_entries(kernel, key, given, result, examples, LEVELS)
    remember(key, pickle.dumps(entries))
    return entries


def _new_entries(
    kernel: Template, key: str, given: Any, result: Any, examples: Sequence[Any] | None, levels: Iterable[str]
) -> dict[str, StoredEntry]:
    symbol, compiled = f"{kernel.py_func.__name__}.{key}", _unoptimised(kernel, given, result)
    if compiled.library.has_dynamic_globals:
        raise TypingError("code that holds an address, as it does of a large array, cannot be stored")
    wrapper = compiled.target_context.create_module(symbol)
    constants = add_wrapper(wrapper, symbol, compiled.target_context, compiled.fndesc, examples)
    module = compiled.library._final_module
    module.link_in(binding.parse_assembly(str(wrapper)))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    _optimise(module, next(iter(LEVELS)), speed=0)
    notes = tuple(sorted(attributes_read.get() or ()))
    entries = {}
    for level in levels:
        _optimise(own := module.clone(), level, speed=3)
        code = _machine(level).emit_object(own)
        entries[level] = StoredEntry(symbol, code, _imports(own), pickle.dumps(constants, 5), notes)
    return entries


def _unoptimised(kernel: Template, given: Any, result: Any) -> Any:
    usual = kernel.dispatcher

    class Unoptimised(usual._compiler.pipeline_class, InliningPipeline):  # type: ignore[name-defined]
        library_class = InlinedLibrary  # for a template's pipeline

    dispatcher = CPUDispatcher(kernel.py_func, {}, usual.targetoptions | NO_WRAPPERS, Unoptimised)
    dispatcher.compile(result(*given) if result else given)
    return dispatcher.overloads[given]


def _optimise(module: Any, level: str, *, speed: int) -> None:
    """As Numba does: first only inline, and drop the counting of references, and then the rest."""
    builder = create_pass_builder(_machine(level), speed, loop_vectorize=bool(speed))
    passes = builder.getModulePassManager()
    if not speed:
        passes.add_loop_rotate_pass()
        passes.add_instruction_combine_pass()
        passes.add_jump_threading_pass()
    passes.add_refprune_pass(_parse_refprune_flags())
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, builder)


def _imports(module: Any) -> tuple[str, ...]:
    values = (*module.functions, *module.global_variables)
    return tuple(it.name for it in values if it.is_declaration and not it.name.startswith("llvm."))


@cache
def _machine(level: str) -> Any:
    target = binding.Target.from_triple(binding.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(level, opt=3, reloc=relocation, jit=True)
