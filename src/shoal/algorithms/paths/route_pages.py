"""The way from two 64-bit integer ids to the rows of a short route, with little Python.

Making an Arrow table takes several times as long as a short search. So routes are written one after another
on a *page*, which is a table with room for many, and each gets a slice of it. No row is written twice.
"""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers
from shoal.jit.intrinsics import to_word
from shoal.jit.kernel import Kernel, kernel
from shoal.jit.signatures import Floats, Int64s, UInt32s

COLUMNS = ["step", "id", "distance"]
#: A route that is kept keeps its whole page.
PAGE_ROWS = 256


class Pages:
    """For the routes that one scratch finds, in `path` and, if there are weights, in `lengths`."""

    def __init__(self, ids: Int64s, index_of: UInt32s, path: UInt32s, lengths: Floats | None) -> None:
        self._route = ids, index_of, path, np.empty(0) if lengths is None else lengths
        self._code = cast(Kernel, _write_rows).code_for(*self._route, *_new_columns(), 0, 0)
        self._turn()

    def _turn(self) -> None:
        columns, self._used = _new_columns(), 0
        self._page = pa.Table.from_arrays(list(map(from_numbers, columns)), COLUMNS)
        self._write = partial(self._code, *self._route, *columns)

    def add(self, count: int) -> pa.Table:
        """The latest route, which has `count` vertices, at most PAGE_ROWS."""
        if self._used + count > PAGE_ROWS:
            self._turn()
        first = self._used
        self._used = first + count
        self._write(first, count)
        return self._page.slice(first, count)


def _new_columns() -> tuple[Int64s, Int64s, Floats]:
    return np.zeros(PAGE_ROWS, np.int64), np.zeros(PAGE_ROWS, np.int64), np.zeros(PAGE_ROWS)


def number_finder(ids: Int64s, number_of: UInt32s) -> Callable[[int, int], tuple[int, int]]:
    """From two ids, which must fit in 64 bits, their vertices' numbers. Both are -1 if either is unknown."""
    return partial(cast(Kernel, _find_numbers).code_for(ids, number_of, 0, 0), ids, number_of)


@kernel
def _find_numbers(ids: Int64s, number_of: UInt32s, start: int, target: int) -> tuple[int, int]:
    """The two binary searches go in step, so that their cache misses overlap."""
    first, second, size = 0, 0, len(ids)
    while size > 1:
        half = size >> 1
        first += half * (ids[to_word(first + half)] <= start)
        second += half * (ids[to_word(second + half)] <= target)
        size -= half
    if not size or ids[first] != start or ids[second] != target:
        return -1, -1
    return int(np.int64(number_of[first])), int(np.int64(number_of[second]))


@kernel
def _write_rows(
    ids: Int64s,
    index_of: UInt32s,
    path: UInt32s,
    lengths: Floats,
    steps: Int64s,
    found_ids: Int64s,
    distances: Floats,
    first: int,
    count: int,
) -> None:
    for step in range(count):
        steps[first + step], found_ids[first + step] = step, ids[index_of[path[step]]]
        distances[first + step] = lengths[step] if len(lengths) else float(step)
