"""What one task hands to the next: batches in memory or in a file, perhaps sorted by bucket.

A bundle is a run of Arrow IPC streams of one batch each, so a batch may bring its own types and
dictionaries. Where rows are routed, each batch is sorted by a last column that holds their buckets.
"""

import builtins
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.dataflow.sql.exchange import cast
from shoal.errors import ProgramError, ShoalError
from shoal.formats.arrow.arrays import to_numbers
from shoal.formats.fs.reads import Read
from shoal.formats.fs.refusals import UNSHARED, writing
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.memory.scratch import mapped

_NOTE = b"shoal:note"
_OTHER_ROWS = (
    "a task was run again after a loss and gave other rows than the first time; functions and "
    "expressions must give equal results for equal inputs, so seed whatever is random"
)


@dataclass(frozen=True)
class Bundle:
    segments: Sequence[pa.Buffer] = ()
    path: Path | None = None
    digest: int = 0

    def batches(self) -> Iterator[pa.RecordBatch]:
        for segment in self.segments:
            yield pa.ipc.open_stream(segment).read_next_batch()
        if self.path:
            try:
                with self.path.open("rb") as stored:
                    file = pa.BufferReader(pa.py_buffer(mapped(stored)))
            except FileNotFoundError:
                raise ShoalError(
                    f"cannot find the stage file {self.path}: it was removed, or {UNSHARED}"
                ) from None
            while file.tell() < file.size():
                yield from pa.ipc.open_stream(file)

    def between(self, buckets: range) -> Iterator[pa.RecordBatch]:
        """The rows of some buckets, with their bucket column."""
        ends = np.array([buckets.start, buckets.stop], np.uint16)
        for batch in self.batches():
            start, stop = np.searchsorted(to_numbers(batch.columns[-1]), ends)
            if stop > start:
                yield batch.slice(start, stop - start)


class CheckedBundle(NamedTuple):
    """A bundle that must hold the rows that its task gave the first time. On the driver it is a Ref."""

    bundle: Any
    digest: int

    def batches(self) -> Iterator[pa.RecordBatch]:
        return self._same().batches()

    def between(self, buckets: range) -> Iterator[pa.RecordBatch]:
        return self._same().between(buckets)

    def _same(self) -> Bundle:
        if self.bundle.digest != self.digest:
            raise ProgramError(_OTHER_ROWS)
        return self.bundle


@dataclass
class Summary:
    """What the driver learns of a bundle."""

    #: The rows in each bucket.
    rows: np.ndarray
    bytes: int = 0
    #: Each schema that a batch had, and whether one with rows had it.
    schemas: dict[builtins.bytes, bool] = field(default_factory=dict)
    file: str | None = None
    checksum: int = 0
    #: What the task said in `closing_note`. Only the attempt that won counts, and only once.
    note: str = ""
    #: Of the rows, where a second run of the task might give others.
    digest: int = 0
    #: The files that the task's functions and subqueries opened.
    reads: Sequence[Read] = ()

    def bytes_by_bucket(self) -> np.ndarray:
        return self.rows * (self.bytes / max(1, self.rows.sum()))


@dataclass(frozen=True)
class BundleStorage:
    """Where a stage's tasks keep their bundles: in memory, or past `limit` bytes in `folder`."""

    folder: Path | None = None
    limit: int = 0
    checksums: bool = False


def closing_note(text: str) -> pa.RecordBatch:
    """A batch with no rows, for the end of a task's output."""
    return pa.RecordBatch.from_arrays([], schema=pa.schema([], {_NOTE: text}))


def bundled(
    batches: Iterable[pa.RecordBatch], buckets: int | None, storage: BundleStorage
) -> tuple[Bundle, Summary]:
    summary = Summary(np.zeros(buckets or 1, np.int64))

    def segments() -> Iterator[pa.Buffer]:
        for batch in batches:
            check_cancelled()
            if not batch.num_columns and _NOTE in (batch.schema.metadata or ()):
                summary.note = batch.schema.metadata[_NOTE].decode()
            elif buckets:
                summary.rows += np.bincount(to_numbers(batch.columns[-1]), minlength=buckets)
            else:
                summary.rows += batch.num_rows
                schema = batch.schema.serialize().to_pybytes()
                summary.schemas[schema] = summary.schemas.get(schema, False) or batch.num_rows > 0
            if batch.num_rows:
                segment = _serialised(batch)
                summary.bytes += segment.size
                yield segment

    held: list[pa.Buffer] = []
    for segment in (rest := segments()):
        held.append(segment)
        if storage.folder and summary.bytes > storage.limit:
            break
    else:
        return Bundle(held), summary
    if not storage.folder.is_dir():
        raise ShoalError(f"a worker cannot see the folder {storage.folder}: {UNSHARED}")
    # Two attempts at one task may run at once.
    summary.file = f"{os.urandom(8).hex()}.arrows"
    with (
        writing(f"stage files in {storage.folder.parent}"),
        open(storage.folder / summary.file, "wb") as file,
    ):
        for segment in chain((held.pop(0) for _ in range(len(held))), rest):
            file.write(segment)
            if storage.checksums:
                summary.checksum = zlib.crc32(segment, summary.checksum)
    return Bundle(path=storage.folder / summary.file), summary


def _serialised(batch: pa.RecordBatch) -> pa.Buffer:
    def write(sink: pa.NativeFile) -> pa.NativeFile:
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return sink

    segment = pa.allocate_buffer(write(pa.MockOutputStream()).size())
    write(pa.FixedSizeBufferWriter(segment))
    return segment


def cut(bundles: Sequence[Bundle | CheckedBundle], ranges: Sequence[range]) -> list[Bundle] | Bundle:
    """A bundle for each range of buckets, so that no machine fetches rows that are not its own."""
    pieces = [
        Bundle([_serialised(batch) for bundle in bundles for batch in bundle.between(buckets)])
        for buckets in ranges
    ]
    return pieces if len(pieces) > 1 else pieces[0]


def unbundled(
    schema: pa.Schema, bundles: Sequence[Bundle | CheckedBundle], buckets: range | None, expected: int
) -> Iterator[pa.RecordBatch]:
    """The columns of `schema` from some bundles, in order."""
    rows = 0
    for bundle in bundles:
        for batch in bundle.batches() if buckets is None else bundle.between(buckets):
            rows += batch.num_rows
            yield conformed(batch, schema)
    if rows != expected:
        raise ProgramError(_OTHER_ROWS)


def conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    batch = batch.select(schema.names)
    if batch.schema.equals(schema, check_metadata=True):
        return batch
    columns = []
    for column, wanted in zip(batch.columns, schema, strict=True):
        try:
            columns.append(column if column.type == wanted.type else cast(column, wanted.type))
        except pa.ArrowException as error:
            problem = f"column {wanted.name!r} is {column.type} and cannot become {wanted.type}"
            raise ProgramError(f"{problem}: {error}") from error
    return pa.RecordBatch.from_arrays(columns, schema=schema)
