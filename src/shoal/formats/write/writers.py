"""Rows to files, a short piece at a time, so that memory stays flat and Ctrl-C is handled."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, cast

import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.long_columns import row_bytes
from shoal.formats.extras import library
from shoal.formats.fs.commit import (
    check_file,
    check_folder,
    committing_file,
    committing_folder,
    has_local_drafts,
    local_draft,
    writing_file,
)
from shoal.formats.fs.drafts import ONLY_EMPTY, OVERWRITE, OverwritePolicy, Staging, UnsharedError
from shoal.formats.fs.paths import PathName
from shoal.formats.source import Source
from shoal.formats.write.encoders import BINARY_ROWS, DELIMITERS, write_arrow, write_text
from shoal.formats.write.parquet import PARQUET_CODEC, PARQUET_CODECS, encode_groups, join_groups
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.events import report
from shoal.runtime.threads import spans

FORMATS = ("parquet", "csv", "tsv", "jsonl", "arrow", "xlsx")
_ALIASES = {"pq": "parquet", "ndjson": "jsonl", "json": "jsonl", "feather": "arrow", "ipc": "arrow"}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_BINARY = ("parquet", "arrow", "xlsx")

TEXT_ROWS = 1 << 16
#: A piece of wider rows than this, such as embeddings, has fewer of them.
_ROW_BYTES = 64
PART_ROWS = 1 << 23
#: Well below the 5 GB that Amazon S3 copies in one request.
PART_BYTES = 1 << 30

#: Writes rows where a commit can find them, and returns the names of their drafts.
WritePart = Callable[[pa.Schema, Iterable[pa.RecordBatch]], object]


class Output:
    """A place to write a table. Making one checks it, so a bad name is refused before the work."""

    def __init__(
        self,
        path: PathName,
        *,
        format: str | None = None,
        overwrite: bool = False,
        escape_formulas: bool | None = None,
        compression: str | None = None,
        partition_by: Sequence[str] = (),
    ) -> None:
        self.path = os.fspath(path)
        self.overwrite = overwrite
        self.escape_formulas = escape_formulas
        self.keys = list(dict.fromkeys(partition_by))
        self.is_folder = self.path.endswith(("/", os.sep)) or bool(self.keys)
        self.codec = PARQUET_CODEC if compression is None else str(compression).lower()
        stem, ending = os.path.splitext(self.path.lower())
        self.compression = _COMPRESSIONS.get(ending)
        if self.compression:
            ending = os.path.splitext(stem)[1]
        if self.is_folder:
            check_folder(self.path, self._policy)
        else:
            check_file(self.path)

        is_shown = not self.is_folder or ending[1:] in (*FORMATS, *_ALIASES)
        name = (format or (ending[1:] if is_shown else "parquet")).lower()
        self.format = _ALIASES.get(name, name)
        if self.format not in FORMATS:
            problem = f"unknown format {format!r}" if format else "its name shows no format"
            raise InputError(f"cannot write {self.path}: {problem}; use one of {', '.join(FORMATS)}")
        if self.compression and self.format in _BINARY:
            raise InputError(
                f"cannot write {self.path}: only CSV, TSV and JSON Lines take {self.compression}"
            )
        if escape_formulas and self.format not in DELIMITERS:
            raise InputError(f"cannot write {self.path}: formulas are escaped only in CSV and TSV")
        if compression is not None and self.format != "parquet":
            raise InputError(
                f"cannot write {self.path}: compression is for Parquet; text takes an ending such as .gz"
            )
        if self.codec not in PARQUET_CODECS:
            raise InputError(f"compression must be one of {', '.join(PARQUET_CODECS)}, not {compression!r}")
        if self.format == "xlsx":
            library("xlsxwriter", self.path)

    @property
    def _policy(self) -> OverwritePolicy:
        return OVERWRITE if self.overwrite else ONLY_EMPTY

    def write(self, source: Source) -> None:
        held = source.write_where_held
        if self.is_folder:
            self.write_parts(
                lambda write: held(write, None) if held else [write(source.schema, source.batches())]
            )
            return
        if held:
            # A file on the driver's own disk can only be written by the driver.
            with suppress(UnsharedError), committing_file(self.path) as (staging, commit):
                encode = partial(self._encode, has_ids=source.has_ids)
                commit(cast(str, held(partial(self._stage_encoded, staging), encode)[0]))
                return
        schema = source.schema
        encoded = self._encode(schema, source.batches(), has_ids=source.has_ids)
        with closing(encoded), writing_file(self.path) as file:
            self._write_file(file, schema, encoded)

    def local_parquet_draft(self) -> AbstractContextManager[Path] | None:
        """For one local Parquet file: an empty file that becomes the output if the block ends well."""
        is_one_local_file = not self.is_folder and has_local_drafts(self.path)
        is_usual = (self.format, self.codec) == ("parquet", PARQUET_CODEC)
        return local_draft(self.path) if is_one_local_file and is_usual else None

    def write_parts(self, produce: Callable[[WritePart], Sequence[object]]) -> None:
        """Call `produce(write_part)`, and commit the drafts that it returns, in that order.

        `write_part` pickles, may run in any process and any number of times, and names its drafts.
        """
        if not self.is_folder:
            raise InputError(f"cannot write {self.path} in parts: a folder's name ends with /")
        with committing_folder(self.path, self._policy) as (staging, commit):
            drafts = cast(Sequence[list[tuple[str, str]]], produce(partial(self._write_part, staging)))
            staged = list(chain.from_iterable(drafts))
            if self.keys:  # a file outside the keys' folders only keeps the columns of a table with no rows
                staged = [draft for draft in staged if draft[1]] or staged[:1]
            digits = max(5, len(str(len(staged) - 1)))
            ending = self.format + (os.path.splitext(self.path)[1] if self.compression else "")
            commit(
                [(name, f"{at}part-{number:0{digits}}.{ending}") for number, (name, at) in enumerate(staged)]
            )

    def _write_part(
        self, staging: Staging, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
    ) -> list[tuple[str, str]]:
        """Returns each draft with its subfolder."""
        with closing(self._pieces(batches)) as pieces:
            staged = []
            if self.keys:
                from shoal.formats.columnar.hive import by_folder, check_keys, stored_schema

                check_keys(schema, self.keys, self.path)
                stored = stored_schema(schema, self.keys)
                for folder, rows in by_folder(schema, pieces, self.keys):
                    staged += [(self._stage(staging, stored, part), f"{folder}/") for part in _parts(rows)]
            return staged or [(self._stage(staging, schema, part), "") for part in _parts(pieces)]

    def _stage(self, staging: Staging, schema: pa.Schema, pieces: Iterable[pa.RecordBatch]) -> str:
        return self._stage_encoded(staging, schema, self._encode_pieces(schema, pieces, has_ids=False))

    def _stage_encoded(self, staging: Staging, schema: pa.Schema, encoded: Iterable[Any]) -> str:
        with staging.create(name := os.urandom(8).hex()) as file:
            self._write_file(file, schema, encoded)
        return name

    def _encode(
        self, schema: pa.Schema, batches: Iterable[pa.RecordBatch], *, has_ids: bool
    ) -> Generator[Any, None, None]:
        """What `_write_file` takes: Parquet's row groups, or pieces of rows for any other format."""
        with closing(self._pieces(batches)) as pieces:
            yield from self._encode_pieces(schema, pieces, has_ids=has_ids)

    def _encode_pieces(
        self, schema: pa.Schema, pieces: Iterable[pa.RecordBatch], *, has_ids: bool
    ) -> Iterator[Any]:
        with self._reporting_types():
            is_parquet = self.format == "parquet"
            yield from encode_groups(schema, pieces, self.codec, has_ids=has_ids) if is_parquet else pieces

    def _pieces(self, batches: Iterable[pa.RecordBatch]) -> Generator[pa.RecordBatch, None, None]:
        return _pieces(batches, BINARY_ROWS if self.format in _BINARY else TEXT_ROWS, f"Writing {self.path}")

    def _write_file(self, file: pa.NativeFile, schema: pa.Schema, pieces: Iterable[Any]) -> None:
        with self._reporting_types():
            if self.format == "parquet":
                join_groups(file, schema, pieces, self.codec)
            elif self.format == "xlsx":
                from shoal.formats.write.workbook import write_workbook

                write_workbook(file, schema, pieces, self.path)
            elif self.format == "arrow":
                write_arrow(file, schema, pieces)
            else:
                packer = self.compression and pa.CompressedOutputStream(file, self.compression)
                with packer or nullcontext(file) as sink:
                    write_text(sink, schema, pieces, self.format, self.escape_formulas)

    @contextmanager
    def _reporting_types(self) -> Iterator[None]:
        try:
            yield
        except pa.ArrowNotImplementedError as error:
            raise InputError(f"cannot write {self.path} as {self.format}: {error}") from error


def check_streamable(format: str, escape_formulas: bool | None) -> None:
    if format in _BINARY:
        raise InputError(f"{format} cannot go to standard output; name a file with -o")
    if escape_formulas and format not in DELIMITERS:
        raise InputError("formulas are escaped only in CSV and TSV")


def stream_text(
    source: Source, sink: BinaryIO, *, format: str = "csv", escape_formulas: bool | None = None
) -> None:
    """Write CSV, TSV or JSON Lines to an open file, such as a pipe."""
    with closing(_pieces(source.batches(), TEXT_ROWS, "Writing")) as pieces:
        write_text(sink, source.schema, pieces, format, escape_formulas)


def _pieces(
    batches: Iterable[pa.RecordBatch], rows: int, stage: str
) -> Generator[pa.RecordBatch, None, None]:
    done = 0
    for batch in batches:
        for span in spans(batch.num_rows, max(1, rows * _ROW_BYTES // max(_ROW_BYTES, row_bytes(batch)))):
            check_cancelled()
            report(stage, done, unit="rows")
            yield batch[span]
            done += span.stop - span.start


def _parts(pieces: Iterator[pa.RecordBatch]) -> Iterator[Iterator[pa.RecordBatch]]:
    """Runs of about PART_ROWS or PART_BYTES, each to be used up before the next. No rows make one part."""

    def part(first: list[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = size = 0
        for piece in chain(first, pieces):
            yield piece
            rows += piece.num_rows
            size += piece.nbytes
            if rows >= PART_ROWS or size >= PART_BYTES:
                return

    yield part([])
    for piece in pieces:
        yield part([piece])
