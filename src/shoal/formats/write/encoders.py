"""Batches of rows as the bytes of an Arrow file, or of text."""

from collections.abc import Iterable
from typing import BinaryIO

import pyarrow as pa

from shoal.errors import warn
from shoal.runtime.threads import parallel_stream

DELIMITERS = {"csv": ",", "tsv": "\t"}
BINARY_ROWS = 1 << 19


def write_arrow(file: pa.NativeFile, schema: pa.Schema, pieces: Iterable[pa.RecordBatch]) -> None:
    # An Arrow file holds one dictionary a column, but each batch may bring its own.
    plain = pa.schema(
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in schema
    )
    with pa.ipc.new_file(file, plain) as writer:
        for piece in pieces:
            writer.write_batch(piece if piece.schema == plain else piece.cast(plain))


def write_text(
    sink: BinaryIO,
    schema: pa.Schema,
    pieces: Iterable[pa.RecordBatch],
    format: str,
    escape_formulas: bool | None,
) -> None:
    from shoal.formats.write import cells

    if format == "jsonl":
        for text in parallel_stream(cells.json_lines, pieces):
            sink.write(text)
        return
    encoder = cells.CsvEncoder(schema.names, DELIMITERS[format], escape_formulas)
    sink.write(encoder.header())
    for text in parallel_stream(encoder.lines, pieces):
        sink.write(text)
    if encoder.has_escaped and escape_formulas is None:
        warn(
            "text that a spreadsheet would run as a formula was written with an apostrophe before it; "
            "--no-escape-formulas (escape_formulas=False in Python) writes exact text"
        )
