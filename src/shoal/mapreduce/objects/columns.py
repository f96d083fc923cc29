"""Shapes and Arrow arrays straight from encoded values, a level of nesting at a time.

The answers are those that `shapes` and Arrow give for the Python objects. For a column of any unusual mix,
the objects are made and they are asked.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers
from shoal.jit.kernel import inline, kernel
from shoal.jit.packed.addresses import byte_at, copy_bytes, start_of
from shoal.jit.signatures import Int64s, UInt8s
from shoal.mapreduce.objects.reading import EncodedValues
from shoal.mapreduce.shapes import MOST_FIELDS, NULL, Shape, positions, shape_of
from shoal.mapreduce.values import (
    BYTES,
    DICT,
    FALSE,
    FLOAT,
    HEADER_BYTES,
    INT,
    LIST,
    NONE,
    NUMBER_BYTES,
    TEXT,
    TRUE,
    TUPLE,
    count_at,
    int_at,
)

_SIZED = {pa.string(): TEXT, pa.binary(): BYTES}


class _Level:
    """A column's tags, and the word after each: a number, a size or a count, and 0 for None."""

    def __init__(self, column: EncodedValues) -> None:
        self.column = column
        self.tags, self.words = np.empty(len(column.starts), np.uint8), np.empty_like(column.starts)
        found = _read_heads(*column, self.tags, self.words)
        self.kinds = {tag for tag in range(NONE + 1, found.bit_length()) if found >> tag & 1}
        self.valid = self.tags != NONE if found >> NONE & 1 else None

    def items(self) -> EncodedValues:
        """Of all containers, in a row."""
        starts = np.empty(int(self.words.sum()) * (2 if DICT in self.kinds else 1), np.int64)
        _find_items(*self.column, starts)
        return EncodedValues(self.column.data, starts)

    def fields(self) -> dict[str, EncodedValues] | None:
        """For tuples of one length, or dicts with the same names in the same order. A None has none."""
        counts = self.words if self.valid is None else self.words[self.valid]
        if self.kinds not in ({TUPLE}, {DICT}) or not 0 < counts.min() == counts.max() <= MOST_FIELDS:
            return None
        data, starts = self.items()
        columns = [EncodedValues(data, row) for row in starts.reshape(len(counts), -1).T.copy()]
        if TUPLE in self.kinds:
            return dict(zip(positions(len(columns)), columns, strict=True))
        if not all(_is_one_text(*names) for names in columns[::2]):
            return None
        return dict(
            zip(EncodedValues(data, starts[: len(columns) : 2].copy()).objects(), columns[1::2], strict=True)
        )

    def nested(self, kind: pa.DataType, *buffers: np.ndarray, children: list[pa.Array] | None) -> pa.Array:
        nulls = None if self.valid is None else pa.py_buffer(np.packbits(self.valid, bitorder="little"))
        return pa.Array.from_buffers(
            kind, len(self.tags), [nulls, *map(pa.py_buffer, buffers)], children=children
        )

    def offsets(self) -> np.ndarray:
        offsets = np.zeros(len(self.words) + 1, np.int32)
        np.cumsum(self.words, out=offsets[1:])
        return offsets

    def with_nulls(self, field: EncodedValues) -> EncodedValues:
        """A field with a None wherever this column has one."""
        if self.valid is None:
            return field
        starts = self.column.starts.copy()
        starts[self.valid] = field.starts
        return EncodedValues(field.data, starts)


def shape_of_column(column: EncodedValues, of_objects: Callable[[list[Any]], Shape] = shape_of) -> Shape:
    level = _Level(column)
    if not (kinds := level.kinds):
        return NULL
    if kinds <= {INT, FLOAT}:
        integers = level.words[level.tags != NONE] if kinds == {INT} else level.words * (level.tags == INT)
        return Shape("number", (int(integers.min()), int(integers.max()), FLOAT in kinds))
    if kinds <= {FALSE, TRUE}:
        return Shape("plain", pa.bool_())
    if kinds in ({TEXT}, {BYTES}):
        return Shape("plain", pa.string() if TEXT in kinds else pa.binary())
    if fields := level.fields():
        parts = tuple(shape_of_column(field, of_objects) for field in fields.values())
        return Shape("tuple" if TUPLE in kinds else "record", tuple(fields), parts)
    if kinds <= {TUPLE, LIST}:
        return Shape("list", parts=(shape_of_column(level.items(), of_objects),))
    return of_objects(column.objects())


def array_of(column: EncodedValues, kind: pa.DataType) -> pa.Array:
    level = _Level(column)
    if not (kinds := level.kinds):
        return pa.nulls(len(level.tags), kind)
    if kind == pa.int64() and kinds == {INT}:
        return from_numbers(level.words, level.valid)
    if kind == pa.float64() and kinds <= {INT, FLOAT}:
        return from_numbers(np.where(level.tags == INT, level.words, level.words.view(float)), level.valid)
    if kind == pa.bool_() and kinds <= {FALSE, TRUE}:
        return from_numbers(level.tags == TRUE, level.valid)
    if kinds == {_SIZED.get(kind)}:
        offsets = level.offsets()
        _copy_contents(*column, level.words, contents := np.empty(offsets[-1], np.uint8))
        return level.nested(kind, offsets, contents, children=None)
    if pa.types.is_list(kind) and kinds <= {TUPLE, LIST}:
        return level.nested(kind, level.offsets(), children=[array_of(level.items(), kind.value_type)])
    if pa.types.is_struct(kind) and (fields := level.fields()) and set(fields) == set(kind.names):
        children = [array_of(level.with_nulls(fields[field.name]), field.type) for field in kind]
        return level.nested(kind, children=children)
    return pa.array(column.objects(), kind)


@kernel
def _read_heads(data: UInt8s, starts: Int64s, tags: UInt8s, words: Int64s) -> int:
    """Returns a bit for each tag that it found."""
    found = 0
    for place in range(len(starts)):
        at = start_of(data) + starts[place]
        tags[place] = tag = byte_at(at)
        words[place] = 0 if tag < INT else int_at(at) if tag <= FLOAT else count_at(at)
        found |= 1 << tag
    return found


@inline
def _item_count(at: int) -> int:
    tag = byte_at(at)
    return 2 * count_at(at) if tag == DICT else count_at(at) if TUPLE <= tag <= LIST else 0


@inline
def _skip(at: int) -> int:
    left = 1
    while left:
        tag = byte_at(at)
        left += _item_count(at) - 1
        if tag <= FLOAT:
            at += 1 if tag < INT else NUMBER_BYTES
        else:
            at += HEADER_BYTES + (count_at(at) if tag <= BYTES else 0)
    return at


@kernel
def _find_items(data: UInt8s, starts: Int64s, items: Int64s) -> None:
    found = 0
    for start in starts:
        at = start_of(data) + start + HEADER_BYTES
        for _ in range(_item_count(start_of(data) + start)):
            items[found] = at - start_of(data)
            at, found = _skip(at), found + 1


@kernel
def _is_one_text(data: UInt8s, starts: Int64s) -> bool:
    first = starts[0]
    if data[first] != TEXT:
        return False
    for start in starts:
        for place in range(HEADER_BYTES + count_at(start_of(data) + first)):
            if data[start + place] != data[first + place]:
                return False
    return True


@kernel
def _copy_contents(data: UInt8s, starts: Int64s, sizes: Int64s, contents: UInt8s) -> None:
    at = start_of(contents)
    for place in range(len(starts)):
        copy_bytes(at, start_of(data) + starts[place] + HEADER_BYTES, sizes[place])
        at += sizes[place]
