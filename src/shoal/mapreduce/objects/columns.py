"""Shapes and Arrow arrays straight from encoded values, a level of nesting at a time.

The answers are those that `shapes` and Arrow give for the Python objects. For a column of any unusual mix,
the objects are made and they are asked.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers
from shoal.jit.kernel import inline, kernel
from shoal.jit.packed.addresses import byte_at, copy_bytes, start_of
from shoal.jit.signatures import Int64s, UInt8s
from shoal.mapreduce.objects.reading import EncodedValues
from shoal.mapreduce.shapes import MOST_FIELDS, NULL, Shape, joined_all, positions, shape_of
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
from shoal.runtime.memory.pieces import evicting

_SIZED = {pa.string(): TEXT, pa.binary(): BYTES}
#: Lists are read so many items at a time, since each item takes several words while it is looked at.
_PIECE_ITEMS = 1 << 16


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
        _find_items(*self.column, np.zeros(3, np.int64), starts)
        return EncodedValues(self.column.data, starts)

    def item_pieces(self) -> Iterator[EncodedValues]:
        """The items of lists and tuples, in one piece at least."""
        count, cursor = int(self.words.sum()), np.zeros(3, np.int64)
        for done in evicting(range(0, max(count, 1), _PIECE_ITEMS)):
            _find_items(*self.column, cursor, starts := np.empty(min(count - done, _PIECE_ITEMS), np.int64))
            yield EncodedValues(self.column.data, starts)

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
        shapes = [shape_of_column(piece, of_objects) for piece in level.item_pieces()]
        return Shape("list", parts=(joined_all(shapes),))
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
        return level.nested(kind, level.offsets(), children=[_array_of_items(level, kind.value_type)])
    if pa.types.is_struct(kind) and (fields := level.fields()) and set(fields) == set(kind.names):
        children = [array_of(level.with_nulls(fields[field.name]), field.type) for field in kind]
        return level.nested(kind, children=children)
    return pa.array(column.objects(), kind)


def _array_of_items(level: _Level, kind: pa.DataType) -> pa.Array:
    count, arrays = int(level.words.sum()), (array_of(piece, kind) for piece in level.item_pieces())
    if count <= _PIECE_ITEMS:
        return next(arrays)
    if kind not in (pa.int64(), pa.float64()):
        return pa.concat_arrays(list(arrays))
    # Numbers go straight to their places, so that they are not held twice.
    words, valid = np.empty(count, np.int64), None
    for at, array in zip(range(0, count, _PIECE_ITEMS), arrays, strict=True):
        words[at : at + len(array)] = np.frombuffer(array.buffers()[1], np.int64, len(array))
        if array.null_count:
            valid = np.ones(count, bool) if valid is None else valid
            bits = np.frombuffer(array.buffers()[0], np.uint8)
            valid[at : at + len(array)] = np.unpackbits(bits, count=len(array), bitorder="little")
    return from_numbers(words, valid).view(kind)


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
def _find_items(data: UInt8s, starts: Int64s, cursor: Int64s, items: Int64s) -> None:
    """`cursor` has the next container, the next item's address, and how many are left in its container."""
    container, at, left = cursor[0], cursor[1], cursor[2]
    for found in range(len(items)):
        while not left:
            at = start_of(data) + starts[container]
            container, at, left = container + 1, at + HEADER_BYTES, _item_count(at)
        items[found] = at - start_of(data)
        at, left = _skip(at), left - 1
    cursor[0], cursor[1], cursor[2] = container, at, left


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
