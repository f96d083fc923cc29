"""Streams of batches: handing them to other libraries, and keeping them to be read again."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import copy_context
from typing import IO

import pyarrow as pa

from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.memory.scratch import spooled


def arrow_reader(
    schema: pa.Schema, batches: Callable[[], Iterator[pa.RecordBatch]]
) -> Callable[[], pa.RecordBatchReader]:
    """Opens readers that call `batches` at their first read, under the caller's Engine on any thread."""
    settings = copy_context()

    def pull() -> Iterator[pa.RecordBatch]:
        context = settings.copy()
        stream = context.run(batches)
        while (batch := context.run(next, stream, None)) is not None:
            yield batch

    return lambda: pa.RecordBatchReader.from_batches(schema, pull())


def spool(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """The batches, mapped from a scratch file."""

    def write(file: IO[bytes]) -> None:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                check_cancelled()
                writer.write_batch(batch)

    return pa.ipc.open_stream(pa.py_buffer(spooled(write))).read_all()
