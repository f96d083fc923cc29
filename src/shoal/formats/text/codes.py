"""Codes that look like numbers, such as the versions 1.1 and 1.10. A column of them is read as text."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.formats.arrow.casts import with_points
from shoal.runtime.engine import current_engine
from shoal.runtime.lazy import LazyModule

pc = LazyModule("pyarrow.compute")

#: The memory that finding distinct values takes for each byte of their text.
_OVERHEAD = 16
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def any_coincide(numerals: Callable[[], Iterator[pa.Array]], size: int, *, has_commas: bool) -> bool:
    """Whether two different numerals are one double. There are about `size` bytes of them.

    Each pass looks at a share of the doubles that fits in memory.
    """
    passes = 1 + size * _OVERHEAD // max(current_engine().memory, 64 << 20)
    for share in range(passes):
        held = []
        for texts in numerals():
            # With a signed exponent it is surely a number, and the words for NaN are all one value.
            texts = pc.unique(texts.drop_null())
            texts = pc.unique(with_points(texts)) if has_commas else texts
            texts = texts.filter(pc.invert(pc.match_substring_regex(texts, r"[eE][+-]|^\D*$")))
            bits = to_numbers(texts.cast(pa.float64())).view(np.uint64)
            if len(np.unique(bits)) < len(bits):
                return True
            held.append(texts.filter(from_numbers((bits * _MIXER >> np.uint64(32)) % passes == share)))
        distinct = pc.unique(pa.chunked_array(held, pa.string()).cast(pa.large_string()))
        if len(np.unique(to_numbers(distinct.cast(pa.float64())).view(np.uint64))) < len(distinct):
            return True
    return False
