"""Python's stable C interface, for kernels that read and make Python objects.

An object is its address, as `id` gives it.
"""

import ctypes
from typing import Any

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
