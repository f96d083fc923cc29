"""What kernels know of Python: some classes and constants, and how to read objects."""

from types import GeneratorType
from typing import NamedTuple

import numpy as np

from shoal.jit.c_api import c_call
from shoal.jit.kernel import inline
from shoal.jit.packed.addresses import set_word_at, uint32_at, word_at
from shoal.jit.python_objects import class_of
from shoal.jit.signatures import Int64s
from shoal.mapreduce import values
from shoal.mapreduce.values import DEEPEST

#: A kernel's scratch memory starts with words for the C interface. Then each open container has a frame.
FRAME_BYTES = 32


class KnownObjects(NamedTuple):
    str_class: int
    int_class: int
    float_class: int
    bytes_class: int
    tuple_class: int
    list_class: int
    dict_class: int
    generator_class: int
    none: int
    false: int
    true: int


KNOWN = KnownObjects(*map(id, (str, int, float, bytes, tuple, list, dict, GeneratorType, None, False, True)))


def new_scratch() -> Int64s:
    return np.empty((DEEPEST + 2) * FRAME_BYTES // 8, np.int64)


@inline
def call(function: int, argument: int, scratch: int) -> int:
    set_word_at(scratch, argument)
    return c_call("PyObject_Vectorcall", function, scratch, 1, 0)


@inline
def bytes_of(value: int, scratch: int) -> tuple[int, int]:
    c_call("PyBytes_AsStringAndSize", value, scratch, scratch + 8)
    return word_at(scratch), word_at(scratch + 8)


@inline
def utf8_of(value: int, scratch: int) -> tuple[int, int]:
    """The address is 0 for a string with a lone surrogate. Else it is aligned, so whole words can be read."""
    source = c_call("PyUnicode_AsUTF8AndSize", value, scratch)
    if not source:
        c_call("PyErr_Clear")
    return source, word_at(scratch)


@inline
def int64_of(value: int, scratch: int) -> tuple[int, bool]:
    number = c_call("PyLong_AsLongLongAndOverflow", value, scratch)
    return number, not uint32_at(scratch)


@inline
def container(value: int, known: KnownObjects) -> tuple[int, int]:
    """Its tag and its length, which is -1 unless it is exactly a tuple, a list or a dict."""
    if class_of(value) == known.tuple_class:
        return values.TUPLE, c_call("PyTuple_Size", value)
    if class_of(value) == known.list_class:
        return values.LIST, c_call("PyList_Size", value)
    return values.DICT, c_call("PyDict_Size", value) if class_of(value) == known.dict_class else -1


@inline
def next_item(frame: int, known: KnownObjects, scratch: int) -> int:
    """A frame has a container, the number of items left, a position, and the value of a dict's latest key."""
    whole, left, position = word_at(frame), word_at(frame + 8), word_at(frame + 16)
    set_word_at(frame + 8, left - 1)
    if class_of(whole) == known.dict_class:
        if left & 1:
            return word_at(frame + 24)
        c_call("PyDict_Next", whole, frame + 16, scratch, frame + 24)
        return word_at(scratch)
    set_word_at(frame + 16, position + 1)
    if class_of(whole) == known.tuple_class:
        return c_call("PyTuple_GetItem", whole, position)
    return c_call("PyList_GetItem", whole, position)
