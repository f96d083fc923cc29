"""Arrow arrays from and to buffers. PyArrow's converters would import pandas, which takes half a second."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from shoal.jit.ragged import Ragged

Columns = TypeVar("Columns", pa.Table, pa.RecordBatch)

_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def allocate(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.empty`, from Arrow's pool, which reuses large blocks instead of faulting in new pages."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return (
        pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)])
        if column.num_chunks != 1
        else column.chunk(0)
    )


def to_numbers(array: pa.Array) -> np.ndarray:
    """An array of numbers or bools. What stands in the place of a null is undefined."""
    if pa.types.is_boolean(array.type):
        return to_numbers(array.cast(pa.uint8())).view(np.bool_)
    letter = (
        "f" if pa.types.is_floating(array.type) else "u" if pa.types.is_unsigned_integer(array.type) else "i"
    )
    dtype = np.dtype(f"{letter}{array.type.byte_width}")
    return _view(array.buffers()[1], dtype)[array.offset : array.offset + len(array)]


def text_buffers(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and bytes of an array of binary or strings."""
    if array.type in (pa.binary(), pa.string()) and len(array):
        offsets = _view(array.buffers()[1], np.dtype(np.int32))[array.offset :][: len(array) + 1]
        return offsets, _view(array.buffers()[2], np.dtype(np.uint8))[: offsets[-1]]
    offsets, text = Ragged.from_arrow(array).used()
    return read_only(offsets), read_only(text)


def _view(buffer: pa.Buffer | None, dtype: np.dtype) -> np.ndarray:
    return read_only(np.frombuffer(buffer or b"", dtype, (buffer.size if buffer else 0) // dtype.itemsize))


def read_only(array: np.ndarray) -> np.ndarray:
    """Arrow's buffers may be writable or not, and a template would be compiled for each case."""
    view = array.view()
    view.flags.writeable = False
    return view


def from_numbers(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """Numbers or bools, null where `valid` is false. Further dimensions become fixed-size lists."""
    if values.ndim > 1:
        rows, width, *rest = values.shape
        items = from_numbers(values.reshape(rows * width, *rest))
        return pa.Array.from_buffers(pa.list_(items.type, width), rows, [None], children=[items])
    data = _bits(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    nulls = None if valid is None or valid.all() else _bits(valid)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [nulls, data])


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def take(
    array: pa.Array | pa.ChunkedArray, positions: np.ndarray, valid: np.ndarray | None = None
) -> pa.Array:
    is_plain = isinstance(array, pa.Array) and pa.types.is_integer(array.type) and not array.null_count
    if is_plain and (valid is None or valid.all()):
        return from_numbers(to_numbers(array).take(positions))  # Arrow's would import `pyarrow.compute`.
    return whole(array.take(from_numbers(positions, valid)))


def takeable(rows: Columns) -> Columns:
    """Arrow's `take` and `filter` have no kernel for views."""
    for position, old in enumerate(rows.schema):
        if new := _WITHOUT_VIEWS.get(old.type):
            rows = rows.set_column(position, old.name, rows.column(position).cast(new))
    return rows


def null_flags(array: pa.Array) -> np.ndarray:
    return to_numbers(array.is_null())


def from_bytes(values: Sequence[bytes]) -> pa.Array:
    offsets = np.cumsum([0, *map(len, values)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(pa.large_binary(), len(values), buffers)


def from_strings(values: Sequence[str | None]) -> pa.Array:
    encoded = [(value or "").encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    valid = np.array([value is not None for value in values], bool)
    buffers = [_bits(valid), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def record_batch(arrays: Sequence[pa.Array], names: Sequence[str], rows: int) -> pa.RecordBatch:
    """A batch that has its number of rows even when it has no columns."""
    if arrays:
        return pa.RecordBatch.from_arrays(list(arrays), names=list(names))
    return pa.RecordBatch.from_arrays([pa.nulls(rows)], names=[""]).select([])


def leaves(array: pa.Array) -> Iterator[pa.Array]:
    """The array itself or, if it is nested or encoded, the plain arrays of the values inside it."""
    kind = array.type
    if pa.types.is_struct(kind):
        inner = array.flatten()
    elif pa.types.is_map(kind):
        inner = [array.cast(pa.list_(kind.field(0)))]
    elif pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        inner = [array.dictionary if pa.types.is_dictionary(kind) else array.values]
    elif pa.types.is_union(kind):
        inner = [array.field(position) for position in range(kind.num_fields)]
    elif pa.types.is_nested(kind):
        inner = [array.flatten()]
    else:
        yield array
        return
    for part in inner:
        yield from leaves(part)


def decoded_type(kind: pa.DataType) -> pa.DataType:
    """The type of the same values with no dictionary and no view, at any depth."""
    if pa.types.is_dictionary(kind):
        return decoded_type(kind.value_type)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(decoded_type(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items = kind.value_field.with_type(decoded_type(kind.value_type))
        return pa.list_(items) if pa.types.is_list(kind) else pa.large_list(items)
    return _WITHOUT_VIEWS.get(kind, kind)


def decoded_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema(field.with_type(decoded_type(field.type)) for field in schema)
