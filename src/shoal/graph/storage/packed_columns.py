"""Converts between Arrow's columns and packed values, a whole level of nesting at a time."""

import enum
import math
import weakref
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import (
    from_numbers,
    from_strings,
    is_text,
    null_flags,
    take,
    text_buffers,
    to_numbers,
    whole,
)
from shoal.formats.arrow.long_columns import row_bytes
from shoal.graph.storage.columns import program_dtype, program_values
from shoal.jit.packed.blobs import Blobs
from shoal.jit.packed.encoding import decode
from shoal.jit.packed.schemas import WORD_BYTES, Form, Schema, aligned, number
from shoal.jit.scalars import is_float, tag_number
from shoal.runtime.lazy import LazyModule
from shoal.runtime.memory import lookups
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import evicting, for_pieces

pc = LazyModule("pyarrow.compute")

#: Gives the user's ids at some indexes.
FindIds = Callable[[np.ndarray], pa.Array | pa.ChunkedArray]


def is_list(arrow_type: pa.DataType) -> bool:
    return pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type)


def null_depths(values: pa.ChunkedArray) -> frozenset[int]:
    """0 if the column has nulls, 1 if its lists hold some, and so on."""
    depths = set()
    for chunk in evicting(values.chunks):
        for depth in count():
            depths |= {depth} if chunk.null_count else set()
            if not is_list(chunk.type):
                break
            chunk = chunk.flatten()
    return frozenset(depths)


def column_schema(arrow_type: pa.DataType, nulls: frozenset[int], depth: int = 0) -> Schema | None:
    """How compiled code holds a column that has nulls at these depths. None if it cannot."""
    dtype, dimensions = program_dtype(arrow_type)
    is_number = (
        pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type) or arrow_type == pa.bool_()
    )
    if is_text(arrow_type):
        schema = Schema(Form.TEXT, str)
    elif is_list(arrow_type) and (item := column_schema(arrow_type.value_type, nulls, depth + 1)):
        schema = Schema(Form.SEQUENCE, list, (item,))
    elif dtype.hasobject or (
        depth and not is_number
    ):  # Inside a list, times and decimals are Python's objects.
        return None
    elif dimensions:
        schema = Schema(Form.ARRAY, np.ndarray, (number([dtype.type]),), dimensions)
    else:
        schema = number([type(dtype.type().item())])
    return Schema(Form.OPTIONAL, parts=(schema,)) if depth in nulls else schema


class PackedColumn:
    """The `addresses` of a column's values, which are valid while it lives.

    Unlike blobs they cannot be moved, since their parts lie apart. Equal strings of one piece are held once.
    """

    def __init__(self, schema: Schema, values: pa.ChunkedArray, name: str) -> None:
        self._name, self._arena, self._held = name, memory.Arena(), list[Any]()
        self.addresses = memory.empty(len(values), np.int64)

        def pack(span: slice) -> None:
            piece, codes = whole(values[span]), np.arange(span.stop - span.start)
            if is_text(piece.type):
                encoded = piece.dictionary_encode("encode")
                piece, codes = encoded.dictionary, to_numbers(encoded.indices).astype(np.int64)
            self.addresses[span] = self._items(schema, piece) + schema.size * codes

        for_pieces(pack, len(values), row_bytes(values))

    def take(self, positions: np.ndarray) -> np.ndarray:
        """Some addresses, in an array that keeps them valid."""
        weakref.finalize(
            addresses := lookups.take(self.addresses, positions), self._held.clear
        ).atexit = False
        return addresses

    def _new_bytes(self, size: int) -> np.ndarray:
        self._held.append(data := self._arena.empty(aligned(size) + WORD_BYTES, np.uint8))
        return data

    def _items(self, schema: Schema, values: pa.Array) -> int:
        """Lay the values side by side, and return the address of the first."""
        data = self._new_bytes(len(values) * schema.size)
        self._write(schema, values, data, schema.size * np.arange(len(values)))
        return data.ctypes.data

    def _write(self, schema: Schema, values: pa.Array, data: np.ndarray, at: np.ndarray) -> None:
        def store(words: int, numbers: np.ndarray) -> None:
            data.view(numbers.dtype)[at // numbers.itemsize + words] = numbers

        if schema.form is Form.OPTIONAL:
            data[at + schema.item.size] = is_there = ~null_flags(values)
            self._write(schema.item, values.drop_null(), data, at[is_there])
            return
        if schema.form is Form.NUMBER:
            store(0, program_values(values, self._name))
            return
        if schema.form is Form.TEXT:
            offsets, text = text_buffers(values.cast(pa.large_string()))
            (copy := self._new_bytes(len(text)))[: len(text)] = text
            first, size = copy.ctypes.data, 1
            store(2, to_numbers(pc.utf8_length(values.cast(pa.large_string()))))
        elif schema.form is Form.ARRAY:
            arrays = program_values(values, self._name)
            (copy := self._new_bytes(arrays.nbytes))[: arrays.nbytes] = arrays.reshape(-1).view(np.uint8)
            offsets = np.arange(len(at) + 1) * math.prod(arrays.shape[1:])
            first, size = copy.ctypes.data, arrays.itemsize
            for axis, length in enumerate(arrays.shape[1:]):
                store(2 + axis, np.full(len(at), length))
        else:
            offsets = _offsets(to_numbers(values.value_lengths()))
            first, size = self._items(schema.item, values.flatten()), schema.item.size
        store(0, first + size * offsets[:-1] - (data.ctypes.data + at))
        store(1, np.diff(offsets))


def to_arrow(schema: Schema, blobs: Blobs, find_ids: FindIds) -> pa.Array:
    """Sets are sorted lists, and dicts are lists of `key` and `value`."""
    return _Reader(blobs.words.view(np.uint8), find_ids).column(schema, blobs.starts)


class _Reader:
    """Each method takes the positions of some values' fixed parts among the bytes."""

    def __init__(self, data: np.ndarray, find_ids: FindIds) -> None:
        self._data, self._find_ids = data, find_ids

    def column(self, schema: Schema, at: np.ndarray) -> pa.Array:
        match schema.form:
            case Form.NUMBER:
                return from_numbers(self._numbers(schema, at))
            case Form.ID:
                return whole(self._find_ids(self._load(schema.dtype, at)))
            case Form.ENUM:
                return take(_members(schema.cls), self._load(np.int64, at))
            case Form.TEXT:
                offsets, places = self._items(at, 1)
                buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._data[places])]
                text = pa.Array.from_buffers(pa.large_string(), len(at), buffers)
                text.validate(full=True)  # Python's strings may hold surrogates.
                return text.cast(pa.string())
            case Form.OPTIONAL:
                is_there = self._data[at + schema.item.size] != 0
                return take(self.column(schema.item, at[is_there]), np.cumsum(is_there) - 1, is_there)
            case Form.TUPLE | Form.RECORD:
                return self._struct(schema, at)
            case Form.ARRAY:
                return self._arrays(schema, at)
            case Form.UNKNOWN:
                return pa.nulls(len(at))
        offsets, places = self._items(at, schema.item.size)
        if schema.form is Form.DICT:
            return _lists(offsets, self._fields(schema.item, places, ("key", "value")))
        if schema.form is Form.SET:
            places = places[self._sorted(schema.item, offsets, places)]
        return _lists(offsets, self.column(schema.item, places))

    def _load(self, dtype: Any, at: np.ndarray) -> np.ndarray:
        return self._data.view(dtype)[at // np.dtype(dtype).itemsize]

    def _numbers(self, schema: Schema, at: np.ndarray) -> np.ndarray:
        """Numbers of several classes are floats if any may be one."""
        if schema.dtype:
            return self._load(schema.dtype, at)
        wholes = self._load(np.int64, at + WORD_BYTES)
        if not any(map(is_float, schema.detail)):
            return wholes.astype(np.result_type(*schema.detail))
        is_whole = ~np.isin(self._data[at], [tag_number(cls) for cls in schema.detail if is_float(cls)])
        from_numbers(wholes[is_whole]).cast(pa.float64())  # It refuses what a float would round.
        return self._load(np.float64, at + 2 * WORD_BYTES)

    def _items(self, at: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Arrow's offsets for some containers, and the positions of all their items."""
        counts = self._load(np.int64, at + WORD_BYTES)
        offsets = _offsets(counts)
        shifts = at + self._load(np.int64, at) - size * offsets[:-1]
        return offsets, np.repeat(shifts, counts) + size * np.arange(offsets[-1])

    def _struct(self, schema: Schema, at: np.ndarray) -> pa.Array:
        """A plain tuple is a list if its parts are alike, and else has fields `value0`, `value1`..."""
        if schema.names or len({str(part) for part in schema.parts}) > 1:
            return self._fields(schema, at, schema.names or [f"value{it}" for it in range(len(schema.parts))])
        places = (at[:, np.newaxis] + np.array(schema.offsets[:-1], np.int64)).ravel()
        items = self.column(schema.parts[0], places) if schema.parts else pa.nulls(0)
        return _lists(np.arange(len(at) + 1) * len(schema.parts), items)

    def _fields(self, schema: Schema, at: np.ndarray, names: Any) -> pa.Array:
        parts = zip(schema.parts, schema.offsets, strict=False)
        return pa.StructArray.from_arrays([self.column(part, at + offset) for part, offset in parts], names)

    def _arrays(self, schema: Schema, at: np.ndarray) -> pa.Array:
        column = self.column(schema.item, self._items(at, schema.item.size)[1])
        sizes = [self._load(np.int64, at + (2 + axis) * WORD_BYTES) for axis in range(schema.dimensions)]
        for axis in reversed(range(schema.dimensions)):
            rows = np.prod([np.ones(len(at), np.int64), *sizes[:axis]], axis=0)
            column = _lists(_offsets(np.repeat(sizes[axis], rows)), column)
        return column

    def _sorted(self, item: Schema, offsets: np.ndarray, at: np.ndarray) -> np.ndarray:
        """The order in which each set's items are sorted."""
        sets = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        return np.lexsort([*reversed(self._sort_keys(item, at)), sets])

    def _sort_keys(self, schema: Schema, at: np.ndarray) -> list[np.ndarray]:
        if schema.dtype:
            return [self._load(schema.dtype, at)]
        if schema.is_struct:
            parts = zip(schema.parts, schema.offsets, strict=False)
            return [key for part, offset in parts for key in self._sort_keys(part, at + offset)]
        if schema.form is Form.TEXT:  # UTF-8 sorts as the characters do
            coded = self.column(schema, at).dictionary_encode()
            return [to_numbers(pc.rank(coded.dictionary)).take(to_numbers(coded.indices))]
        keys = [_sort_key(decode(schema, self._data.data, position)) for position in at.tolist()]
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        return [np.fromiter(map(ranks.__getitem__, keys), np.int64, len(keys))]


def _sort_key(item: Any) -> Any:
    """It orders what Python does not, too. None comes last."""
    if isinstance(item, tuple | frozenset):
        return 0, tuple((sorted if isinstance(item, frozenset) else list)(map(_sort_key, item)))
    if hasattr(item, "__dataclass_fields__"):
        return _sort_key(tuple(getattr(item, name) for name in item.__dataclass_fields__))
    if isinstance(item, enum.Enum):
        return 0, list(type(item)).index(item)
    return (1, 0) if item is None else (0, item)


def _members(cls: Any) -> pa.Array:
    """The values of an enum whose members are integers or strings themselves, and the names of any other."""
    if issubclass(cls, int):
        return from_numbers(np.array([member.value for member in cls], np.int64))
    return from_strings([member.value if issubclass(cls, str) else member.name for member in cls])


def _offsets(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts)], dtype=np.int64)


def _lists(offsets: np.ndarray, items: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(from_numbers(offsets).cast(pa.int32()), items)
