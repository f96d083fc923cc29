"""Holding the GIL, counting references and catching exceptions, in a kernel that works on Python's objects.

A kernel starts without the GIL, so it does such work between `take_gil` and `drop_gil`. It counts references
as C code would.
"""

from shoal.jit.c_api import c_call
from shoal.jit.kernel import inline
from shoal.jit.packed.addresses import word_at


@inline
def take_gil() -> int:
    return c_call("PyGILState_Ensure")


@inline
def drop_gil(state: int) -> None:
    c_call("PyGILState_Release", state)


@inline
def class_of(value: int) -> int:
    return word_at(value + 8)


@inline
def retained(value: int) -> int:
    c_call("Py_IncRef", value)
    return value


@inline
def release(value: int) -> None:
    """It does nothing for 0."""
    c_call("Py_DecRef", value)


@inline
def caught_error(scratch: int) -> int:
    """Clear the exception that is set, and return it, or 0. `scratch` is the address of three words."""
    if not c_call("PyErr_Occurred"):
        return 0
    c_call("PyErr_Fetch", scratch, scratch + 8, scratch + 16)
    c_call("PyErr_NormalizeException", scratch, scratch + 8, scratch + 16)
    error, traceback = word_at(scratch + 8), word_at(scratch + 16)
    if traceback:
        c_call("PyException_SetTraceback", error, traceback)
    release(word_at(scratch))
    release(traceback)
    return error
