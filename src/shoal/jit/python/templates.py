"""Compiles a template, with all that it calls, as one module of LLVM's.

Numba's own pipeline takes 15 ms or more for each function however small, and a program involves about fifty.
"""

from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.bytecode import FunctionIdentity
from numba.core.compiler import compile_result
from numba.core.environment import Environment
from numba.core.funcdesc import PythonFunctionDescriptor
from numba.core.targetconfig import ConfigStack

from shoal.jit.libraries import only_linking
from shoal.jit.python import compiler  # noqa: F401 (it registers the rules)
from shoal.jit.python.convention import kernel_context
from shoal.jit.python.failures import RefusalError, failures
from shoal.jit.python.kernel_rules import calling_kernel
from shoal.jit.python.registries import load_basics
from shoal.jit.python.rules import Code, Value
from shoal.jit.python.value_types import undefined


def compile_template(
    function: FunctionType, arguments: tuple[Any, ...], context: Any, library: Any, flags: Any
) -> Any:
    """Gives Numba's record of the code, which is put in `library`."""
    load_basics()
    module = library.create_ir_module(function.__name__)
    inherited = flags.copy()  # by the functions that Numba compiles for its own operations
    inherited.forceinline = inherited.no_cpython_wrapper = True
    try:
        with (
            context.push_code_library(library),
            ConfigStack().enter(inherited),
            only_linking(context.codegen()),
        ):
            description = _define(function, arguments, context, module)
    except RefusalError as error:
        failures.get([]).append(error.failure)
        raise
    environment = Environment.from_fndesc(description)
    context.declare_env_global(module, context.get_env_name(description))
    context.post_lowering(module, library)
    library.add_ir_module(module)
    if not flags.no_cpython_wrapper:
        uncounting = kernel_context(context).subtarget(enable_nrt=False)
        uncounting.create_cpython_wrapper(library, description, environment, None, release_gil=True)
    entry = context.get_executable(library, description, environment)
    context.insert_user_function(entry, description, [library])
    return compile_result(
        typing_context=context.typing_context,
        target_context=context,
        entry_point=entry,
        library=library,
        signature=description.restype(*arguments),
        objectmode=False,
        lifted=(),
        fndesc=description,
        environment=environment,
        metadata={},
        reload_init=[],
    )


def _define(function: FunctionType, arguments: tuple[Any, ...], context: Any, module: Any) -> Any:
    """Add a function that follows Numba's convention, and give its description."""
    call = calling_kernel(function, *arguments)
    result = types.none if call.result is undefined else types.unliteral(call.result)
    identity = FunctionIdentity.from_function(function)
    description = PythonFunctionDescriptor(
        native=True,
        modname=function.__module__,
        qualname=identity.func_qualname,
        unique_name=identity.unique_name,
        doc="",
        typemap=None,
        restype=result,
        calltypes=None,
        args=tuple(identity.arg_names),
        kws=(),
        mangler=context.mangler,
        argtypes=arguments,
        uid=identity.unique_id,
    )
    entry = context.declare_function(module, description)
    code = Code(context, ir.IRBuilder(entry.append_basic_block()))
    natives = context.call_conv.decode_arguments(code.builder, arguments, entry)
    found = call.emit(
        code, *(_uncounted(code, Value(*pair)) for pair in zip(arguments, natives, strict=True))
    )
    returned = code.converted(Value(call.result, found), result).native
    context.call_conv.return_value(code.builder, context.get_return_value(code.builder, result, returned))
    return description


def _uncounted(code: Code, value: Value) -> Value:
    """The caller holds the arrays, so counting references to them would only cost time."""
    if isinstance(value.type, types.BaseTuple):
        return code.tuple(value.type, [_uncounted(code, item) for item in code.items(value)])
    if not isinstance(value.type, types.Array):
        return value
    return Value(value.type, code.builder.insert_value(value.native, value.native.type.elements[0](None), 0))
