"""The compiler for users' functions, which notes the line where it fails."""

import linecache
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from numba import types
from numba.core import postproc, typed_passes, untyped_passes
from numba.core.compiler import Compiler, CompilerBase
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.errors import TypingError
from numba.core.ir_utils import build_definitions

from shoal.code_origin import is_shoal_file
from shoal.jit.python import passes
from shoal.jit.python.inference import Inference
from shoal.jit.python.lowering import PythonLower
from shoal.jit.python.rules import compiled as compiled  # it needs the pipelines below
from shoal.jit.python.rules import pipelines
from shoal.jit.python.value_types import joined
from shoal.jit.python.yields import yield_into_sink
from shoal.jit.vertex_id import COMPARISON_ADVICE


class Failure(NamedTuple):
    """Why a line did not compile. A mistake would fail interpreted too."""

    file: str
    line: int
    reason: str
    is_mistake: bool = False

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f"{self.file}, line {self.line}{f' (`{text}`)' if text else ''}: {self.reason}"


#: Gains each failure of the compilation under way, innermost first.
failures: ContextVar[list[Failure]] = ContextVar("failures")


def _as_pass(step: Callable[[Any], None]) -> Any:
    def run_pass(self: Any, state: Any) -> bool:
        step(state)
        return True

    members = {
        "_name": f"shoal_{step.__name__}",
        "run_pass": run_pass,
        "__init__": lambda self: FunctionPass.__init__(self),
    }
    return register_pass(mutates_CFG=True, analysis_only=False)(type(step.__name__, (FunctionPass,), members))


def _read_bytecode(state: Any) -> None:
    with passes.reading_faithfully():
        untyped_passes.TranslateByteCode().run_pass(state)


def _inline_closures(state: Any) -> None:
    with passes.reading_faithfully():
        untyped_passes.InlineClosureLikes().run_pass(state)


def _guard_unassigned(state: Any) -> None:
    if not is_shoal_file(state.func_id.filename):
        passes.guard_unassigned(state)


def _infer_types(state: Any) -> None:
    function = state.func_ir = typed_passes.PreLowerStripPhis()._strip_phi_nodes(state.func_ir)
    inference = state.metadata["inference"] = Inference(function, tuple(state.args))
    inference.run()
    function._definitions, function.generator_info = build_definitions(function.blocks), None
    postproc.PostProcessor(function).run()
    state.typemap, state.return_type, state.calltypes = inference.types, inference.returned, {}
    if function.is_generator:
        state.return_type = _generator_type(function, state.args, inference.types)


def _generator_type(function: Any, arguments: Any, typemap: dict[str, Any]) -> Any:
    found = function.generator_info
    yielded = types.unliteral(joined(*(typemap[point.inst.value.name] for point in found.get_yield_points())))
    if any(
        isinstance(part, types.Array | types.List | types.Optional)
        for part in getattr(yielded, "types", [yielded])
    ):
        raise TypingError("a helper that yields arrays, lists or None does not compile")  # it would leak them
    kept = [typemap[name] for name in found.state_vars]
    return types.Generator(function.func_id.func, yielded, arguments, kept, has_finalizer=True)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "shoal_lowering"

    @property
    def lowering_class(self) -> Any:
        return PythonLower


_READING = (_as_pass(_read_bytecode), untyped_passes.FixupArgs)
_COMPILING = (
    untyped_passes.IRProcessing,
    _as_pass(passes.refuse_deletions),
    _as_pass(_inline_closures),
    untyped_passes.GenericRewrites,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.MakeFunctionToJitFunction,
    _as_pass(passes.adopt_lambdas),
    _as_pass(passes.simplify_arguments),
    _as_pass(_guard_unassigned),
    untyped_passes.ReconstructSSA,
    _as_pass(_infer_types),
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    _Lowering,
    typed_passes.NoPythonBackend,
)


class _PythonCompiler(CompilerBase):
    steps: tuple[Any, ...] = (*_READING, *_COMPILING)

    def define_pipelines(self) -> list[Any]:
        pipeline = PassManager("python")
        for step in self.steps:
            pipeline.add_pass(step)
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, func: Any) -> Any:
        found = failures.get([])
        earlier = len(found)
        try:
            result = super().compile_extra(func)
        except Exception as error:
            failure = _failure(func.__code__, error)
            found[earlier:] = [failure]
            error.failure = failure  # type: ignore[attr-defined]
            raise
        del found[earlier:]  # those were of types that have since grown
        return result


class _PushingCompiler(_PythonCompiler):
    steps = (*_READING, _as_pass(yield_into_sink), *_COMPILING)


class _NumbaCompiler(Compiler):
    """For the functions that the user gave to Numba."""


pipelines.update(python=_PythonCompiler, pushing=_PushingCompiler, numba=_NumbaCompiler)


def _failure(code: Any, error: Exception) -> Failure:
    inner: Failure | None = getattr(error, "failure", None)
    if inner and not is_shoal_file(inner.file):
        return inner
    message = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    place = getattr(error, "loc", None)
    if place is not None and place.filename == code.co_filename:
        line = place.line
    else:
        named = re.search(rf'{re.escape(code.co_filename.rpartition("/")[2])}(?:", line | \()(\d+)', message)
        line = int(named[1]) if named else code.co_firstlineno
    if COMPARISON_ADVICE in message:
        return Failure(code.co_filename, line, COMPARISON_ADVICE, is_mistake=True)
    lines = [text.strip() for text in message.splitlines()]
    ours = [text for text in lines if re.search(r"\bexpected .*, not |that compiles$|is read-only$", text)]
    general = [text for text in lines if text and not text.startswith(("Failed in", "- Resolution"))]
    reason = (ours or general or [type(error).__name__])[0].removeprefix("TypingError: ")
    if reason.startswith("No implementation") and (call := re.search(r">>> (\w+\(.*)", message)):
        reason = f"{call[1]} does not compile"
    return Failure(code.co_filename, line, re.sub(r"#[0-9a-f]{32}", "", reason)[:200])
