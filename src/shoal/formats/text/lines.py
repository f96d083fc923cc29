"""Text as it stands, a line to a row."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import record_batch
from shoal.formats.arrow.casts import BadValueError, convert
from shoal.formats.source import Reading
from shoal.formats.text.decoding import NOT_UTF8, Chunk, Text, TextError
from shoal.formats.text.source import TextSource
from shoal.runtime.lazy import LazyModule

pc = LazyModule("pyarrow.compute")


class LinesSource(TextSource):
    def __init__(self, text: Text) -> None:
        self._text = text
        self.label = text.label
        self.names = ["line"]
        self.reading = Reading("lines", details=text.file.details)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([("line", pa.string())])

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        for lines in self._text.scan(split_lines):
            yield record_batch([lines], self.names, len(lines)).select(
                self.names if columns is None else columns
            )

    def locate(self, row: int) -> str:
        return f"{self.label}, line {self._text.lines_before() + row + 1}"

    def _settings(self) -> tuple[object, ...]:
        return ()


def line_starts(data: bytes) -> np.ndarray:
    """Where each line of a chunk starts, and then the chunk's length."""
    text = np.frombuffer(data, np.uint8)
    is_end = text == ord("\n")
    if b"\r" in data:
        is_end[:-1] |= (text[:-1] == ord("\r")) & ~is_end[1:]
        is_end[-1] = True
    return np.concatenate(([0], np.flatnonzero(is_end) + 1))


def split_lines(chunk: Chunk) -> pa.Array:
    """The chunk's lines as strings, without their ends."""
    offsets = line_starts(chunk.data).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(chunk.data)]
    try:
        lines = convert(pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers), pa.string())
    except BadValueError as bad:
        raise TextError(chunk.offset + int(offsets[bad.position]), NOT_UTF8) from None
    return pc.ascii_rtrim(lines, "\r\n")
