"""Arrow columns that may be longer than memory, and are then mapped from scratch files."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import take, text_buffers, whole
from shoal.formats.arrow.gather import gather
from shoal.jit.indexes import LocalIndex
from shoal.jit.ragged import Ragged
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import Route, is_direct
from shoal.runtime.memory.pieces import cut, evicting, pieces, tabulate
from shoal.runtime.threads import parallel_map, parallel_stream

#: Copying so many rows together costs about as much as slicing out one.
_ROWS_WORTH_A_SLICE = 4096
_OFFSET_TYPES = {
    pa.string(): np.int32,
    pa.binary(): np.int32,
    pa.large_string(): np.int64,
    pa.large_binary(): np.int64,
}
#: So many strings stay in the cache, and need no kernel to take them.
_CACHED_STRINGS = 1 << 19


class Collector:
    """Keeps the chunks of a column: in memory while there is room, and from then on in scratch files."""

    def __init__(self, expected_bytes: int = 0, arena: memory.Arena | None = None) -> None:
        """Columns that are read together share a `arena`, so that many short ones count as one long one."""
        self._arena = arena or memory.Arena(expected_bytes)
        self._held_bytes = 0
        self.chunks: list[pa.Array] = []

    def go_to_disk(self) -> None:
        self._arena.go_to_disk()

    def add(self, chunk: pa.Array) -> pa.Array:
        if self._arena.admits(chunk.nbytes):
            self._held_bytes += chunk.nbytes
            memory.charge(self, chunk.nbytes)
        else:
            batch, sink = pa.RecordBatch.from_arrays([chunk], [""]), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            stored = self._arena.add(np.frombuffer(sink.getvalue(), np.uint8))
            chunk = pa.ipc.open_stream(pa.py_buffer(stored)).read_next_batch().column(0)
            memory.evict()
        self.chunks.append(chunk)
        return chunk

    def finish(self, arrow_type: pa.DataType) -> pa.ChunkedArray:
        memory.charge(column := pa.chunked_array(self.chunks, arrow_type), self._held_bytes)
        return column


def collected(chunks: Iterable[pa.Array], arrow_type: pa.DataType) -> pa.ChunkedArray:
    collector = Collector()
    for chunk in chunks:
        collector.add(chunk)
    return collector.finish(arrow_type)


def _buffers_of(column: pa.Array | pa.ChunkedArray) -> list[pa.Buffer]:
    return [buffer for chunk in getattr(column, "chunks", [column]) for buffer in chunk.buffers() if buffer]


def row_bytes(column: pa.Array | pa.ChunkedArray | pa.RecordBatch) -> int:
    return column.nbytes // max(1, len(column)) + 1


def slices(column: pa.Array | pa.ChunkedArray) -> Iterator[pa.Array]:
    """The column, in pieces that are small enough to work on."""
    for chunk in getattr(column, "chunks", [column]):
        yield from (chunk[span] for span in pieces(len(chunk), row_bytes(chunk)))


def taken(
    column: pa.Array | pa.ChunkedArray,
    positions: np.ndarray,
    absent: int = -1,
    spans: list[slice] | None = None,
) -> Iterator[pa.Array]:
    """The rows at `positions`, in pieces or for each of `spans`, with a null for `absent`."""
    buffers, size = _buffers_of(column), row_bytes(column)
    spans = spans or cut(len(positions), size, 1 << 18)
    is_whole = getattr(column, "num_chunks", 1) == 1
    if len(positions) * _ROWS_WORTH_A_SLICE < len(column) and not (
        is_whole and is_direct(positions, *buffers)
    ):
        yield from (_one_by_one(column, positions[span], absent) for span in spans)
        return
    if (
        not len(column)
        or not len(positions)
        or (is_direct(positions, *buffers) if is_whole else column.nbytes <= memory.room())
    ):
        flat = whole(column)
        with memory.pin_if_they_fit(*_buffers_of(flat)):
            each: Callable[..., Iterator[pa.Array]] = map if len(spans) == 1 else parallel_stream
            yield from each(lambda span: _take(flat, positions[span], absent), spans)
        return
    route, found = Route(positions, len(column), 3 * size, spans), Collector()
    by_piece: list[list[pa.Array]] = [[] for _ in route.pieces]
    found.go_to_disk()  # the memory is for the column's parts
    for part, rows in enumerate(route.parts):
        pa.default_memory_pool().release_unused()
        held = _in_memory([column[rows]])
        for piece, span in route.spans_in(part):
            wanted = route.positions[span]
            by_piece[piece].append(found.add(take(held, wanted - rows.start, wanted != absent)))
        del held
    for span, arrays in zip(route.pieces, by_piece, strict=True):
        order = np.empty(span.stop - span.start, np.uint32)
        order[route.origins[span]] = np.arange(len(order), dtype=np.uint32)
        yield take(_in_memory(arrays), order) if arrays else pa.nulls(0, column.type)


def _one_by_one(column: pa.Array | pa.ChunkedArray, positions: np.ndarray, absent: int) -> pa.Array:
    """Neither joins the column's chunks nor passes over them."""
    rows = [
        pa.nulls(1, column.type)
        if position == absent
        else pa.concat_arrays([whole(column.slice(position, 1))])
        for position in evicting(positions.tolist())
    ]
    return whole(pa.chunked_array(rows, column.type))


def _take(column: pa.Array, positions: np.ndarray, absent: int) -> pa.Array:
    is_present = positions != absent
    is_long_text = column.type in _OFFSET_TYPES and len(column) > _CACHED_STRINGS and not column.null_count
    if (
        is_long_text
        and positions.dtype == LocalIndex
        and positions.max(initial=0) < len(column)
        and is_present.all()
    ):
        return gather(column, np.ascontiguousarray(positions))
    return take(column, positions, is_present)


def _in_memory(arrays: list[pa.Array]) -> pa.Array:
    """Each array is copied by itself first, so that the pages around it can be released."""
    return pa.concat_arrays([pa.concat_arrays([piece]) for array in arrays for piece in slices(array)])


def concatenated(column: pa.ChunkedArray, arrow_type: pa.DataType) -> pa.Array:
    """One array of the given type, of ids or their parts. There are no nulls."""
    if isinstance(arrow_type, pa.BaseExtensionType):
        stored = [getattr(chunk, "storage", chunk) for chunk in column.chunks]
        storage = pa.chunked_array(stored, getattr(column.type, "storage_type", column.type))
        return pa.ExtensionArray.from_storage(arrow_type, concatenated(storage, arrow_type.storage_type))
    if pa.types.is_struct(arrow_type):
        parts = zip(column.flatten(), arrow_type, strict=True)
        return pa.StructArray.from_arrays(
            [concatenated(part, field.type) for part, field in parts], fields=arrow_type
        )
    offset_type = _OFFSET_TYPES.get(arrow_type)
    is_alike = column.type == arrow_type or (offset_type and offset_type == _OFFSET_TYPES.get(column.type))
    if is_alike and column.num_chunks == 1:
        flat = column.chunk(0).view(arrow_type)
        memory.charge(flat, max(0, flat.nbytes - memory.bytes_on_disk(*_buffers_of(flat))))
        return flat
    if offset_type:
        return _joined_texts(column, arrow_type, offset_type)
    width = arrow_type.byte_width
    data, done = memory.empty(len(column) * width, np.uint8), 0
    # A cast to the same type would still import `pyarrow.compute`.
    for piece in (piece if is_alike else piece.cast(arrow_type) for piece in slices(column)):
        size = len(piece) * width
        data[done : done + size] = np.frombuffer(piece.buffers()[1], np.uint8, size, piece.offset * width)
        done += size
    return pa.Array.from_buffers(arrow_type, len(column), [None, pa.py_buffer(data)])


def text_sizes(column: pa.ChunkedArray) -> tuple[int, int]:
    """The bytes of all its values, and of the longest."""

    def measure(piece: pa.Array) -> tuple[int, int]:
        offsets, _ = text_buffers(piece if piece.type in _OFFSET_TYPES else piece.cast(pa.large_binary()))
        return int(offsets[-1] - offsets[0]), int(np.diff(offsets).max())

    parts = [chunk[span] for chunk in column.chunks for span in cut(len(chunk), row_bytes(chunk), 1 << 18)]
    sizes = parallel_map(measure, parts) if len(parts) > 1 else list(map(measure, parts))
    return sum(size for size, _ in sizes), max((longest for _, longest in sizes), default=0)


def _joined_texts(column: pa.ChunkedArray, arrow_type: pa.DataType, offset_type: type) -> pa.Array:
    size, _ = text_sizes(column)
    joined = Ragged.empty(np.uint8, len(column), size, offset_type=offset_type)
    for piece in slices(column):
        joined.extend(Ragged.from_arrow(piece.cast(pa.large_binary())))
    return joined.to_arrow(arrow_type)


def with_nulls(
    values: pa.Array | pa.ChunkedArray, is_valid: Callable[[slice], np.ndarray]
) -> pa.Array | pa.ChunkedArray:
    """The values, null where they are not valid."""
    if isinstance(values, pa.ChunkedArray) or not pa.types.is_primitive(values.type) or values.offset:
        parts = (
            take(values[span], np.arange(span.stop - span.start), is_valid(span))
            for span in pieces(len(values))
        )
        return collected(parts, values.type)

    def bits(span: slice) -> np.ndarray:
        return np.packbits(
            is_valid(slice(8 * span.start, min(8 * span.stop, len(values)))), bitorder="little"
        )

    valid = pa.py_buffer(tabulate(-(-len(values) // 8), np.uint8, bits))
    return pa.Array.from_buffers(values.type, len(values), [valid, values.buffers()[1]])
