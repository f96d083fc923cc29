"""What the kernels of this package know of Python: the addresses of some classes and constants."""

from types import GeneratorType
from typing import NamedTuple

import numpy as np

from shoal.jit.signatures import Int64s
from shoal.mapreduce.values import DEEPEST

#: A kernel's scratch memory starts with words for the C interface. Then each open container has a frame.
FRAME_BYTES = 32


class Known(NamedTuple):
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


KNOWN = Known(*map(id, (str, int, float, bytes, tuple, list, dict, GeneratorType, None, False, True)))


def new_scratch() -> Int64s:
    return np.empty((DEEPEST + 2) * FRAME_BYTES // 8, np.int64)
