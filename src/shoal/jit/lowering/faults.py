"""The code that notes where and why a thread failed, and that measures its stack."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from shoal.jit.faults import KEY_COUNT, KEYS, MESSAGE, PLACE, STACK_START
from shoal.jit.lowering.extend import WORD

#: A recursion may take this much. Threads have at least twice as much.
_STACK_BYTES = 1 << 20


def place_text(file: str, line: int) -> str:
    return f"{line}:{file}"


def _call(builder: Any, name: str, result: Any, key: int, *arguments: Any) -> Any:
    module = builder.module
    keys = module.globals.get(KEYS) or ir.GlobalVariable(module, ir.ArrayType(WORD, KEY_COUNT), KEYS)
    arguments = (builder.load(cgutils.gep_inbounds(builder, keys, 0, key)), *arguments)
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(module, signature, name), arguments)


def note_place(builder: Any, text: Any) -> None:
    _call(builder, "pthread_setspecific", ir.IntType(32), PLACE, text)


def take_place(builder: Any) -> Any:
    """For an exception that is caught, so that its line is not blamed for a later one."""
    text = _call(builder, "pthread_getspecific", cgutils.voidptr_t, PLACE)
    note_place(builder, cgutils.voidptr_t(None))
    return text


def note_message(builder: Any, address: Any, size: Any) -> None:
    """Keep a copy of some bytes, in the place of the last."""
    pointer, module = cgutils.voidptr_t, builder.module
    free = cgutils.get_or_insert_function(module, ir.FunctionType(ir.VoidType(), [pointer]), "free")
    duplicate = cgutils.get_or_insert_function(module, ir.FunctionType(pointer, [pointer, WORD]), "strndup")
    builder.call(free, [_call(builder, "pthread_getspecific", pointer, MESSAGE)])
    copy = builder.call(duplicate, [builder.inttoptr(address, pointer), size])
    _call(builder, "pthread_setspecific", ir.IntType(32), MESSAGE, copy)


def is_stack_deep(builder: Any) -> Any:
    """The highest address that this thread's recursions have seen stands for the start of its stack."""
    builder.module.recurses = True
    here = cgutils.alloca_once(builder, ir.IntType(8))
    start = _call(builder, "pthread_getspecific", cgutils.voidptr_t, STACK_START)
    used = builder.sub(builder.ptrtoint(start, WORD), builder.ptrtoint(here, WORD))
    with builder.if_then(builder.icmp_signed("<", used, WORD(0)), likely=False):
        _call(builder, "pthread_setspecific", ir.IntType(32), STACK_START, here)
    return builder.icmp_signed(">", used, WORD(_STACK_BYTES))
