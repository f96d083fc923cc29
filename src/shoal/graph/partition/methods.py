"""The ways to share a graph among machines, and those of them that place whole vertices."""

from collections.abc import Callable
from numbers import Integral
from operator import index
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pyarrow as pa

from shoal.errors import InputError, ProgramError
from shoal.graph.ids.dictionary import CHUNK, IdDictionary
from shoal.graph.storage.layout import Layout, Ranges
from shoal.jit.kernel import kernel
from shoal.jit.random import random_below
from shoal.jit.signatures import Int64s, UInt16s
from shoal.runtime.blame import user_code
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import cut, evicting, prefix_sum

Method: TypeAlias = Literal["range", "hash", "random", "grid", "greedy"]
Partitioning: TypeAlias = Method | Callable[[Any], int]

METHODS: tuple[str, ...] = get_args(Method)
MOST_PARTS = 1024


def check_partitioning(value: object) -> None:
    if not (callable(value) or (isinstance(value, str) and value in METHODS)):
        raise InputError(
            f"partitioning must be {', '.join(map(repr, METHODS))} or a function from an id to a "
            f"whole number, not {value!r}"
        )


def check_part_count(count: object) -> None:
    if not isinstance(count, Integral) or isinstance(count, bool) or not 1 <= int(count) <= MOST_PARTS:
        raise InputError(f"partitions must be a whole number from 1 to {MOST_PARTS}, not {count!r}")


def degrees_by_index(layout: Layout, span: slice) -> np.ndarray:
    """How many edges each vertex in the span has, in either direction."""
    numbers = layout.number_of[span]
    degrees = layout.out_degree.take(numbers)
    return degrees if layout.in_degree is layout.out_degree else degrees + layout.in_degree.take(numbers)


def id_ranges(layout: Layout, count: int) -> Ranges:
    """At most `count` ranges of indexes, with about equal vertices plus edges."""
    vertex_count = len(layout.number_of)  # which is built here, or each thread would build it
    work_before = prefix_sum(vertex_count, lambda span: degrees_by_index(layout, span) + 1)
    return Ranges.of_equal_work(work_before, count)


def hashed_parts(span: slice, count: int) -> np.ndarray:
    parts = memory.buffer(span.stop - span.start, np.uint16)
    for piece in evicting(cut(len(parts))):
        _hash_indexes(span.start + piece.start, count, parts[piece])
    return parts


def parts_by_hash(indexes: np.ndarray, first: int, count: int) -> np.ndarray:
    """As `hashed_parts`, for any global indexes. `first` is that of the graph's first vertex."""
    _hash_each(indexes.astype(np.int64) - first, count, parts := np.empty(len(indexes), np.uint16))
    return parts


@kernel
def _hash_each(indexes: Int64s, count: int, parts: UInt16s) -> None:
    for place in range(len(parts)):
        parts[place] = random_below(indexes[place], 1, count)


@kernel
def _hash_indexes(first: int, count: int, parts: UInt16s) -> None:
    for place in range(len(parts)):
        parts[place] = random_below(first + place, 1, count)


def chosen_parts(function: Callable[[Any], int], ids: IdDictionary, span: slice, count: int) -> np.ndarray:
    """`function(id) % count` for each id in the span."""
    values = ids.values[span]
    parts = memory.buffer(len(values), np.uint16)
    for piece in evicting(cut(len(values), most_rows=CHUNK)):
        parts[piece] = _choices(function, _as_python(values[piece]), count)
    return parts


def _as_python(ids: pa.Array) -> list[Any]:
    if pa.types.is_struct(ids.type):
        return list(zip(*map(_as_python, ids.flatten()), strict=True))
    return ids.to_pylist()


def _choices(function: Callable[[Any], int], ids: list[Any], count: int) -> list[int]:
    parts = []
    for vertex in ids:
        try:
            answer = function(vertex)
        except (Exception, SystemExit):
            # Entered only now, since it would cost more than the function does.
            with user_code(f"the partitioning function, for the id {vertex!r},"):
                raise
        try:
            parts.append(index(answer) % count)
        except TypeError:
            raise ProgramError(
                f"the partitioning function gave {answer!r} for the id {vertex!r}, not a whole number"
            ) from None
    return parts
