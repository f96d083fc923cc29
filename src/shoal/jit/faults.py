"""What compiled code keeps for each thread: where and why it failed, and where its stack began."""

import ctypes
import re
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils

from shoal.jit.extend import WORD
from shoal.runtime.blame import place_at

#: A recursion may take this much. Threads have at least twice as much.
_STACK_BYTES = 1 << 20
_PLACE, _MESSAGE, _STACK_START = range(3)
#: Stands in an exception's arguments for text that is known only at run time, and ends each such text.
GAP = "\x1f"
_KEYS = "shoal_thread_keys"

_system = ctypes.CDLL(None)
_system.pthread_getspecific.restype = ctypes.c_char_p
_keys = (ctypes.c_ulong * 3)()
for _key in range(len(_keys)):
    _offset = _key * ctypes.sizeof(ctypes.c_ulong)
    _system.pthread_key_create(ctypes.byref(_keys, _offset), _system.free if _key == _MESSAGE else None)
binding.add_symbol(_KEYS, ctypes.addressof(_keys))


def place_text(file: str, line: int) -> str:
    return f"{line}:{file}"


def _call(builder: Any, name: str, result: Any, key: int, *arguments: Any) -> Any:
    module = builder.module
    keys = module.globals.get(_KEYS) or ir.GlobalVariable(module, ir.ArrayType(WORD, len(_keys)), _KEYS)
    arguments = (builder.load(cgutils.gep_inbounds(builder, keys, 0, key)), *arguments)
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(module, signature, name), arguments)


def note_place(builder: Any, text: Any) -> None:
    _call(builder, "pthread_setspecific", ir.IntType(32), _PLACE, text)


def take_place(builder: Any) -> Any:
    """For an exception that is caught, so that its line is not blamed for a later one."""
    text = _call(builder, "pthread_getspecific", cgutils.voidptr_t, _PLACE)
    note_place(builder, cgutils.voidptr_t(None))
    return text


def note_message(builder: Any, address: Any, size: Any) -> None:
    """Keep a copy of some bytes, in the place of the last."""
    pointer, module = cgutils.voidptr_t, builder.module
    free = cgutils.get_or_insert_function(module, ir.FunctionType(ir.VoidType(), [pointer]), "free")
    duplicate = cgutils.get_or_insert_function(module, ir.FunctionType(pointer, [pointer, WORD]), "strndup")
    builder.call(free, [_call(builder, "pthread_getspecific", pointer, _MESSAGE)])
    copy = builder.call(duplicate, [builder.inttoptr(address, pointer), size])
    _call(builder, "pthread_setspecific", ir.IntType(32), _MESSAGE, copy)


def is_stack_deep(builder: Any) -> Any:
    """The highest address that this thread's recursions have seen stands for the start of its stack."""
    here = cgutils.alloca_once(builder, ir.IntType(8))
    start = _call(builder, "pthread_getspecific", cgutils.voidptr_t, _STACK_START)
    used = builder.sub(builder.ptrtoint(start, WORD), builder.ptrtoint(here, WORD))
    with builder.if_then(builder.icmp_signed("<", used, WORD(0)), likely=False):
        _call(builder, "pthread_setspecific", ir.IntType(32), _STACK_START, here)
    return builder.icmp_signed(">", used, WORD(_STACK_BYTES))


def add_place(error: Exception) -> None:
    """Complete the error that compiled code has just raised: its message, and the user's line."""
    if any(isinstance(it, str) and GAP in it for it in error.args):
        message = _system.pthread_getspecific(ctypes.c_ulong(_keys[_MESSAGE])) or b""
        texts = iter(message.decode(errors="replace").split(GAP))
        error.args = tuple(
            re.sub(GAP, lambda _: next(texts, ""), it) if isinstance(it, str) else it for it in error.args
        )
    key = ctypes.c_ulong(_keys[_PLACE])
    if text := _system.pthread_getspecific(key):
        _system.pthread_setspecific(key, None)
        line, _, file = text.decode().partition(":")
        place_at(error, file, int(line))
