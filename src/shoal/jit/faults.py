"""What compiled code keeps for each thread: where and why it failed, and where its stack began."""

import ctypes
import re

from shoal.runtime.blame import place_at

KEY_COUNT = 3
PLACE, MESSAGE, STACK_START = range(KEY_COUNT)
#: Stands in an exception's arguments for text that is known only at run time, and ends each such text.
GAP = "\x1f"
KEYS = "shoal_thread_keys"

_system = ctypes.CDLL(None)
_system.pthread_getspecific.restype = ctypes.c_char_p
_keys = (ctypes.c_ulong * KEY_COUNT)()
for _key in range(len(_keys)):
    _offset = _key * ctypes.sizeof(ctypes.c_ulong)
    _system.pthread_key_create(ctypes.byref(_keys, _offset), _system.free if _key == MESSAGE else None)
#: Whoever loads machine code must give LLVM these addresses first.
SYMBOLS = {KEYS: ctypes.addressof(_keys)}


def add_place(error: Exception) -> None:
    """Complete the error that compiled code has just raised: its message, and the user's line."""
    if any(isinstance(it, str) and GAP in it for it in error.args):
        message = _system.pthread_getspecific(ctypes.c_ulong(_keys[MESSAGE])) or b""
        texts = iter(message.decode(errors="replace").split(GAP))
        error.args = tuple(
            re.sub(GAP, lambda _: next(texts, ""), it) if isinstance(it, str) else it for it in error.args
        )
    key = ctypes.c_ulong(_keys[PLACE])
    if text := _system.pthread_getspecific(key):
        _system.pthread_setspecific(key, None)
        line, _, file = text.decode().partition(":")
        place_at(error, file, int(line))
