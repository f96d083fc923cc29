"""Python's stable C interface, for kernels that read and make Python objects.

An object is its address, as `id` gives it. A kernel starts without the GIL, so it does such work between
`take_gil` and `drop_gil`. It counts references as C code would.
"""

import ctypes
from typing import Any

from shoal.jit.kernel import inline
from shoal.jit.packed.addresses import word_at

#: The result and then the arguments: `p` is a pointer, `n` a word, `i` an int, `d` a double and `v` void.
SIGNATURES = {
    "PyBytes_AsStringAndSize": "ippp",
    "PyBytes_FromStringAndSize": "ppn",
    "PyDict_New": "p",
    "PyDict_Next": "ipppp",
    "PyDict_SetItem": "ippp",
    "PyDict_Size": "np",
    "PyErr_Clear": "v",
    "PyErr_Fetch": "vppp",
    "PyErr_NormalizeException": "vppp",
    "PyErr_Occurred": "p",
    "PyException_SetTraceback": "ipp",
    "PyFloat_AsDouble": "dp",
    "PyFloat_FromDouble": "pd",
    "PyGILState_Ensure": "i",
    "PyGILState_Release": "vi",
    "PyIter_Next": "pp",
    "PyList_GetItem": "ppn",
    "PyList_New": "pn",
    "PyList_SetItem": "ipnp",
    "PyList_Size": "np",
    "PyLong_AsLongLongAndOverflow": "npp",
    "PyLong_FromLongLong": "pn",
    "PyObject_GetIter": "pp",
    "PyObject_Vectorcall": "pppnp",
    "PyTuple_GetItem": "ppn",
    "PyTuple_New": "pn",
    "PyTuple_SetItem": "ipnp",
    "PyTuple_Size": "np",
    "PyUnicode_AsUTF8AndSize": "ppp",
    "PyUnicode_FromStringAndSize": "ppn",
    "Py_DecRef": "vp",
    "Py_IncRef": "vp",
}
_C_TYPES: dict[str, Any] = {
    "p": ctypes.c_ssize_t,
    "n": ctypes.c_int64,
    "i": ctypes.c_int,
    "d": ctypes.c_double,
}


def c_call(name: str, *arguments: Any) -> Any:
    """Call one of the functions in `SIGNATURES`. In a kernel, its name must be a literal."""
    types: list[Any] = list(map(_C_TYPES.get, SIGNATURES[name]))
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))(*arguments)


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
