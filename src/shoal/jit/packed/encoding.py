"""Packs Python's values into blobs, and unpacks them. `schemas` describes the layout."""

import struct
from collections import defaultdict, deque
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from shoal.jit.packed.schemas import WORD_BYTES, Form, MismatchError, Schema, aligned
from shoal.jit.scalars import OVERFLOW, class_with_tag, is_float, tag_number
from shoal.jit.vertex_id import NO_VERTEX, VertexId, index_of, to_vertex_id

#: Writes a value's fixed part at a position of a blob, and appends its items.
Writer: TypeAlias = Callable[[bytearray, int, Any], None]
Reader: TypeAlias = Callable[[Any, int], Any]

_WORD, _SPAN, _UNION = struct.Struct("q"), struct.Struct("qq"), struct.Struct("Bqd")
#: Python's strings may hold these, though UTF-8 may not.
_SURROGATES = "surrogatepass"


def encode(schema: Schema, value: Any) -> bytearray:
    """A blob, after the word that gives its size. Raises MismatchError if the value is of another schema."""
    blob = bytearray(WORD_BYTES + aligned(schema.size))
    try:
        _writer(schema)(blob, WORD_BYTES, value)
    except (struct.error, OverflowError):
        raise MismatchError(OVERFLOW) from None
    _WORD.pack_into(blob, 0, len(blob) - WORD_BYTES)
    return blob


def decode(schema: Schema, data: Any, start: int) -> Any:
    """The value of the blob that starts there in a buffer."""
    return _reader(schema)(data, start)


def _reserve(blob: bytearray, at: int, count: int, size: int) -> int:
    """Append room for so many items, and point to it from `at`."""
    start = len(blob)
    _SPAN.pack_into(blob, at, start - at, count)
    blob += bytes(aligned(count * size))
    return start


def _append(blob: bytearray, at: int, count: int, items: bytes) -> None:
    start = _reserve(blob, at, count, len(items) // max(count, 1))
    blob[start : start + len(items)] = items


@lru_cache(maxsize=1024)
def _writer(schema: Schema) -> Writer:
    write = _unchecked_writer(schema)
    if schema.form is Form.OPTIONAL:
        return write
    classes = schema.detail if schema.form is Form.NUMBER else () if schema.cls is object else (schema.cls,)
    factory, count = schema.detail, len(schema.parts)

    def fits(value: Any) -> bool:
        if schema.form is Form.ARRAY:
            is_array = isinstance(value, np.ndarray)
            return is_array and (value.dtype, value.ndim) == (schema.item.dtype, schema.dimensions)
        return (
            getattr(type(value), "_shoal_stands_for", type(value)) in classes
            and (schema.cls is not defaultdict or value.default_factory is factory)
            and (schema.form is not Form.TUPLE or len(value) == count)
            and (schema.form is not Form.RECORD or len(getattr(value, "__dict__", ())) <= count)
            and (schema.form is not Form.UNKNOWN or (schema.cls is tuple and not value))
        )

    is_atom = not schema.parts and schema.form not in (Form.TUPLE, Form.UNKNOWN)

    def write_checked(blob: bytearray, at: int, value: Any) -> None:
        if not (is_atom and type(value) in classes) and not fits(value):
            raise MismatchError(f"expected {schema}, not the {type(value).__name__} {value!r}")
        write(blob, at, value)

    return write_checked


def _unchecked_writer(schema: Schema) -> Writer:
    if schema.dtype:
        pack = struct.Struct(schema.dtype.char).pack_into
        if schema.form is Form.NUMBER:
            return pack
        position = index_of if schema.form is Form.ID else list(schema.cls).index
        return lambda blob, at, value: pack(blob, at, position(value))
    if schema.is_struct or schema.form is Form.UNKNOWN:
        return _struct_writer(schema)
    if schema.form is Form.OPTIONAL:
        return _optional_writer(schema)
    if schema.form in (Form.SEQUENCE, Form.SET, Form.DICT):
        return _items_writer(schema)
    return {Form.NUMBER: _write_union, Form.ARRAY: _write_array}.get(schema.form, _write_text)


def _write_union(blob: bytearray, at: int, value: Any) -> None:
    cls = getattr(type(value), "_shoal_stands_for", type(value))
    _UNION.pack_into(blob, at, tag_number(cls), 0 if is_float(cls) else int(value), float(value))


def _write_text(blob: bytearray, at: int, value: str) -> None:
    data = value.encode(errors=_SURROGATES)
    _append(blob, at, len(data), data)
    _WORD.pack_into(blob, at + 2 * WORD_BYTES, len(value))


def _write_array(blob: bytearray, at: int, value: np.ndarray) -> None:
    _append(blob, at, value.size, value.tobytes())
    struct.pack_into(f"{value.ndim}q", blob, at + 2 * WORD_BYTES, *value.shape)


def _struct_writer(schema: Schema) -> Writer:
    writers, is_record = (
        list(zip(map(_writer, schema.parts), schema.offsets, strict=False)),
        schema.form is Form.RECORD,
    )

    def write(blob: bytearray, at: int, value: Any) -> None:
        parts = [getattr(value, name) for name in schema.names] if is_record else value
        for (write_part, offset), part in zip(writers, parts, strict=True):
            write_part(blob, at + offset, part)

    return write


def _optional_writer(schema: Schema) -> Writer:
    write_item = _writer(schema.item)

    def write(blob: bytearray, at: int, value: Any) -> None:
        if value is not None:
            blob[at + schema.item.size] = 1
            write_item(blob, at, value)

    return write


def _items_writer(schema: Schema) -> Writer:
    item = schema.item
    write_item, size = _writer(item), item.size
    is_flat = item.dtype is not None and item.form is not Form.ENUM
    flat_classes = {VertexId} if item.form is Form.ID else set(item.detail) if is_flat else set()

    def write(blob: bytearray, at: int, value: Any) -> None:
        if schema.cls is deque:
            _WORD.pack_into(blob, at + 2 * WORD_BYTES, -1 if value.maxlen is None else value.maxlen)
        if is_flat and flat_classes.issuperset(map(type, value)):
            numbers = map(index_of, value) if item.form is Form.ID else value
            _append(blob, at, len(value), np.fromiter(numbers, item.dtype, len(value)).tobytes())
            return
        start = _reserve(blob, at, len(value), size)
        for position, part in enumerate(value.items() if schema.form is Form.DICT else value):
            write_item(blob, start + position * size, part)

    return write


@lru_cache(maxsize=1024)
def _reader(schema: Schema) -> Reader:
    cls = schema.cls
    if schema.dtype:
        unpack = struct.Struct(schema.dtype.char).unpack_from
        make = (
            _vertex
            if schema.form is Form.ID
            else list(cls).__getitem__
            if schema.form is Form.ENUM
            else schema.detail[0]
        )
        return lambda data, at: make(unpack(data, at)[0])
    if schema.form is Form.UNKNOWN:
        return lambda data, at: ()
    if schema.is_struct:
        readers = list(zip(map(_reader, schema.parts), schema.offsets, strict=False))
        return lambda data, at: assemble(schema, [read(data, at + offset) for read, offset in readers])
    if schema.form is Form.OPTIONAL:
        read, flag = _reader(schema.item), schema.item.size
        return lambda data, at: read(data, at) if data[at + flag] else None
    if schema.form in (Form.SEQUENCE, Form.SET, Form.DICT, Form.ARRAY):
        return _items_reader(schema)
    return _read_union if schema.form is Form.NUMBER else _read_text


def assemble(schema: Schema, parts: list[Any]) -> Any:
    """A tuple or record of these parts. As in a copy, no code of its class runs."""
    if schema.form is Form.TUPLE:
        return tuple.__new__(schema.cls, parts)
    record = object.__new__(schema.cls)
    for name, part in zip(schema.names, parts, strict=True):
        object.__setattr__(record, name, part)
    return record


def _vertex(index: int) -> VertexId:
    return NO_VERTEX if index == index_of(NO_VERTEX) else to_vertex_id(index)


def _read_union(data: Any, at: int) -> Any:
    tag, whole, real = _UNION.unpack_from(data, at)
    cls = class_with_tag(tag)
    return cls(real if is_float(cls) else whole % 2**64 if cls is np.uint64 else whole)


def _read_text(data: Any, at: int) -> str:
    distance, size = _SPAN.unpack_from(data, at)
    return str(data[at + distance : at + distance + size], "utf-8", _SURROGATES)


def _items_reader(schema: Schema) -> Reader:
    cls, item = schema.cls, schema.item
    read_item = _reader(item)

    def read(data: Any, at: int) -> Any:
        distance, count = _SPAN.unpack_from(data, at)
        if schema.form is Form.ARRAY:
            shape = struct.unpack_from(f"{schema.dimensions}q", data, at + 2 * WORD_BYTES)
            return np.frombuffer(data, item.dtype, count, at + distance).reshape(shape).copy()
        items = (read_item(data, at + distance + position * item.size) for position in range(count))
        if cls is deque:
            (most,) = _WORD.unpack_from(data, at + 2 * WORD_BYTES)
            return deque(items, None if most < 0 else most)
        if cls is defaultdict:
            return defaultdict(schema.detail, items)
        return cls(dict(items) if schema.form is Form.DICT else items)

    return read
