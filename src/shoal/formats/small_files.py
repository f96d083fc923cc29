"""Runs of small files that are alike, copied into one file of their format.

Opening a file, sampling it and making a pass over it cost far more than a few rows do. A file that is unlike
the first in any way is left by itself, so it is read, or refused, as it would be among large files.
"""

import io
import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import pyarrow as pa

from shoal.formats.csv.delimited import DelimitedSource
from shoal.formats.fs.input_file import InputFile, spool
from shoal.formats.options import ReadOptions
from shoal.formats.source import Source
from shoal.formats.text.decoding import Chunk, Quoting, TextError, count_lines
from shoal.formats.text.rows import Dialect, TextRows
from shoal.runtime.cancellation import check_cancelled

#: With fewer files there is little to gain.
LEAST_FILES = 100
_SMALL_BYTES, _RUN_BYTES = 32 << 10, 1 << 20
#: Each row of a Parquet file may repeat one long value.
_MOST_DECODED_BYTES = 32 << 20
_DIGITS = re.compile(rb"\d+")


class _SmallFile(NamedTuple):
    file: InputFile
    #: Its lines below any header, as bytes, or its rows, as a table.
    body: Any
    length: int
    size: int


class JoinedFile(InputFile):
    """It has the name of its first member, and its places are those in the members."""

    def __init__(self, members: Sequence[_SmallFile], contents: bytes, header_lines: int) -> None:
        first = members[0].file
        vars(self).update(vars(spool(first.label, io.BytesIO(contents))))
        self.is_shared, self.share = True, first.share
        self._labels = [member.file.label for member in members]
        self._identity = tuple(member.file.identity() for member in members)
        self._header_lines = header_lines
        self._befores = list(accumulate((member.length for member in members[:-1]), initial=0))

    def identity(self) -> object:
        return self._identity

    def place(self, unit: str, number: int) -> str:
        member = max(0, bisect_right(self._befores, number - self._header_lines - 1) - 1)
        return f"{self._labels[member]}, {unit} {number - self._befores[member]}"


def joined(files: Sequence[InputFile], first: Source, options: ReadOptions) -> Iterator[InputFile]:
    """The files after `files[0]`, which was opened as `first`, with each run of small ones as one."""
    model, rest = files[0], files[1:]
    if len(files) < LEAST_FILES or not model.is_local or model.compression or model.delta or options.origin:
        return iter(rest)
    if first.reading.format == "parquet":
        return _parquet_runs(model, rest)
    if type(first) is DelimitedSource and not (options.encoding or options.skip_rows):
        return _text_runs(model, rest, first, Quoting(options.quote, options.escape))
    return iter(rest)


def _runs(
    files: Sequence[InputFile],
    read_alike: Callable[[InputFile, bytes], _SmallFile | None],
    join: Callable[[Sequence[_SmallFile]], JoinedFile],
) -> Iterator[InputFile]:
    run: list[_SmallFile] = []
    size, last_kind = 0, None
    for file in files:
        check_cancelled()
        is_small = file.is_local and file.size <= _SMALL_BYTES and not file.compression
        member = read_alike(file, file.head(file.size)) if is_small and not file.delta else None
        # A folder's name may give its files a column, and an ending gives the format.
        kind = file.path.rpartition(os.sep)[0], file.name.rpartition(".")[2] if "." in file.name else ""
        if run and (member is None or kind != last_kind or size >= _RUN_BYTES):
            yield join(run) if len(run) > 1 else run[0].file
            run, size = [], 0
        if member is None:
            yield file
        else:
            run.append(member)
            size, last_kind = size + member.size, kind
    if run:
        yield join(run) if len(run) > 1 else run[0].file


def _text_runs(
    model: InputFile, files: Sequence[InputFile], first: DelimitedSource, quoting: Quoting
) -> Iterator[InputFile]:
    """Files are alike if they start with the same header, or with rows of numbers in the same form."""
    layout = first.layout
    top, line_end, _ = model.head(_SMALL_BYTES).partition(b"\n")
    is_one_line = line_end and b"\r" not in top[:-1] and "\n" not in "".join(layout.header or ())
    if layout.start or not is_one_line or not (layout.header or re.fullmatch(rb"\d[\d\s.,;:|]*", top)):
        return iter(files)
    header, form = top + line_end if layout.header else b"", _DIGITS.sub(b"0", top)
    dialect = Dialect(layout.delimiter, keep_marked=True)

    def read_alike(file: InputFile, data: bytes) -> _SmallFile | None:
        is_alike = data.startswith(header) if header else _DIGITS.sub(b"0", data.partition(b"\n")[0]) == form
        body = (data if data.endswith(b"\n") else data + b"\n")[len(header) :]
        if not is_alike or b"\0" in body or _ends_in_quotes(body, dialect, quoting):
            return None
        return _SmallFile(file, body, count_lines(body), len(body))

    def join(run: Sequence[_SmallFile]) -> JoinedFile:
        return JoinedFile(
            run, header + b"".join(member.body for member in run), header_lines=count_lines(header)
        )

    return _runs(files, read_alike, join)


def _ends_in_quotes(lines: bytes, dialect: Dialect, quoting: Quoting) -> bool:
    if not quoting.quote or quoting.quote.encode() not in lines:
        return False
    try:
        return TextRows(Chunk(0, lines), dialect, quoting).unfinished is not None
    except TextError:
        return True


def _parquet_runs(model: InputFile, files: Sequence[InputFile]) -> Iterator[InputFile]:
    """Files are alike if they have the same schema."""
    import pyarrow.parquet as pq

    with model.reporting_damage(), model.open_raw() as raw:
        parquet = pq.ParquetFile(raw)
        stored, schema = parquet.schema, parquet.schema_arrow
    if any(column.physical_type == "INT96" for column in stored):  # each file chooses their unit
        return iter(files)

    def read_alike(file: InputFile, data: bytes) -> _SmallFile | None:
        reader = pq.ParquetReader()
        try:
            reader.open(pa.BufferReader(data), page_checksum_verification=True, arrow_extensions_enabled=True)
            footer = reader.metadata
            if footer.num_rows * len(data) > _MOST_DECODED_BYTES or not footer.schema.equals(stored):
                return None
            table = reader.read_all(use_threads=False)
            table.validate(full=True)
        except (OSError, pa.ArrowException, UnicodeDecodeError):
            return None
        size = table.get_total_buffer_size()
        return _SmallFile(file, table, table.num_rows, size) if table.schema.equals(schema) else None

    def join(run: Sequence[_SmallFile]) -> JoinedFile:
        table = pa.concat_tables(member.body for member in run).combine_chunks()
        pq.write_table(table, sink := io.BytesIO(), compression="none", use_dictionary=False)
        return JoinedFile(run, sink.getvalue(), header_lines=0)

    return _runs(files, read_alike, join)
