"""Which bytes of an uncompressed Arrow IPC file hold some of its rows.

Arrow reads a mapped file without a look at its values, so only its metadata and those bytes need be there.
The layouts are those of the Arrow columnar format.
"""

import struct
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

#: The footer's length, and the magic word.
TRAILER = slice(-10, None)
_BLOCK = struct.Struct("<qi4xq")
#: Where the footer's table of fields points to the dictionaries' blocks and to the batches'.
_DICTIONARIES, _BATCHES = 8, 10
_BYTE_STRINGS = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())


def footer_of(file: np.ndarray) -> slice:
    """It reads the TRAILER."""
    stop = len(file) + TRAILER.start
    return slice(stop - struct.unpack_from("<i", file.data, stop)[0], stop)


def headers_in(footer: bytes) -> tuple[list[slice], list[slice]]:
    """The metadata of each dictionary, and that of each batch. The footer is a FlatBuffer."""

    def number(code: str, place: int) -> int:
        return struct.unpack_from(f"<{code}", footer, place)[0]

    table = number("I", 0)
    fields = table - number("i", table)

    def headers(field: int) -> list[slice]:
        if field >= number("H", fields) or not (offset := number("H", fields + field)):
            return []
        vector = table + offset + number("I", table + offset)
        blocks = footer[vector + 4 :][: number("I", vector) * _BLOCK.size]
        return [slice(start, start + size) for start, size, _ in _BLOCK.iter_unpack(blocks)]

    return headers(_DICTIONARIES), headers(_BATCHES)


def extents_of(arrays: list[pa.Array], file: np.ndarray) -> Iterator[list[slice]]:
    """The bytes of `file` that some slices of its arrays use, one level of nesting at a time.

    A level must be there before the next is asked for, since its offsets say where the next one is.
    """
    while arrays := [getattr(array, "storage", array) for array in arrays if len(array)]:
        yield [extent for array in arrays for extent in _own_extents(array, file)]
        arrays = [child for array in arrays for child in _children(array)]


def _own_extents(array: pa.Array, file: np.ndarray) -> Iterator[slice]:
    def extent(buffer: pa.Buffer, bits: int, count: int) -> slice:
        start = buffer.address - file.ctypes.data
        assert 0 <= start < len(file), "Arrow has copied the buffer"
        return slice(start + array.offset * bits // 8, start - (array.offset + count) * bits // -8)

    kind, (validity, *buffers) = array.type, array.buffers()
    if validity:
        yield extent(validity, 1, len(array))
    if (offset_type := _offset_type(kind)) is not None:
        yield extent(buffers[0], 8 * offset_type.itemsize, len(array) + 1)
    elif pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_fixed_size_binary(kind):
        if not pa.types.is_null(kind) and kind.bit_width:
            yield extent(buffers[0], kind.bit_width, len(array))
    elif not (pa.types.is_struct(kind) or pa.types.is_fixed_size_list(kind) or pa.types.is_null(kind)):
        yield slice(None)  # The rows of a view, a union or a dictionary may refer to any place.


def _children(array: pa.Array) -> list[pa.Array]:
    kind = array.type
    if pa.types.is_struct(kind):
        return [array.field(place) for place in range(kind.num_fields)]
    if pa.types.is_fixed_size_list(kind):
        return [array.values.slice(array.offset * kind.list_size, len(array) * kind.list_size)]
    if (offset_type := _offset_type(kind)) is None:
        return []
    buffers = array.buffers()
    offsets = np.frombuffer(buffers[1], offset_type, len(array) + 1, array.offset * offset_type.itemsize)
    start, stop = int(offsets[0]), int(offsets[-1])
    if kind in _BYTE_STRINGS:
        return [pa.Array.from_buffers(pa.uint8(), stop - start, [None, buffers[2]], offset=start)]
    return [array.values[start:stop]]


def _offset_type(kind: pa.DataType) -> np.dtype | None:
    if kind in (pa.large_string(), pa.large_binary()) or pa.types.is_large_list(kind):
        return np.dtype("<i8")
    if kind in _BYTE_STRINGS or pa.types.is_list(kind) or pa.types.is_map(kind):
        return np.dtype("<i4")
    return None
