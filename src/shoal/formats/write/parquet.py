"""Writes a Parquet file on all threads.

PyArrow's writer has one thread. So each row group is written as a file of its own, in memory. Their pages are
then put one after another, under a footer that lists all the row groups where they now stand.
"""

from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import Any, NamedTuple

import pyarrow as pa

from shoal.formats.arrow.arrays import is_text, whole
from shoal.formats.write import thrift
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.allocators import release_freed
from shoal.runtime.threads import parallel_stream, spans

_ROW_GROUP_ROWS = 1 << 18
#: A row group is held whole, by its writer and by its readers, so wide rows make it short.
ROW_GROUP_BYTES = 32 << 20
#: Trino, and Spark before 3.5, cannot read LZ4_RAW. Snappy writes as fast, and faster than Zstandard.
PARQUET_CODEC = "snappy"
PARQUET_CODECS = ("snappy", "zstd", "gzip", "lz4", "brotli", "none")

#: Shorter row groups are not worth a trial of `id_pages`, which is made on this many of their rows.
_LEAST_ID_ROWS, _TRIAL_ROWS = 1 << 16, 1 << 11
_ID_PAGE_ROWS = 1 << 15
#: Those pages are used unless the trial shows them to be larger than Snappy's own by this factor.
_MOST_GROWTH = 1.15

_MAGIC = b"PAR1"
# Field numbers in parquet.thrift: of FileMetaData, RowGroup, ColumnChunk, ColumnMetaData and PageHeader.
_NUM_ROWS, _ROW_GROUPS = 3, 4
_COLUMNS, _GROUP_SIZE, _GROUP_ROWS, _GROUP_OFFSET, _GROUP_STORED, _ORDINAL = 1, 2, 3, 5, 6, 7
_CHUNK_OFFSET, _META_DATA = 2, 3
_VALUES, _SIZE, _STORED, _PAGE_OFFSETS = 5, 6, 7, (9, 10, 11)
_PAGE_SIZE, _PAGE_STORED, _DATA_PAGE, _PAGE_VALUES = 2, 3, 5, 1


class _Group(NamedTuple):
    """A row group, or some of its columns, as if it began a file."""

    pages: list[Any]
    meta: thrift.Struct


def encode_groups(
    schema: pa.Schema, pieces: Iterable[pa.RecordBatch], codec: str, *, has_ids: bool
) -> Iterator[_Group]:
    """Row groups for `join_groups`. They pickle, so each machine can encode its own rows.

    has_ids: its text is likely to be a graph's ids, for which it is worth loading a kernel.
    """
    has_text = any(is_text(field.type) for field in schema)

    def encode(batches: list[pa.RecordBatch]) -> _Group:
        rows = pa.Table.from_batches(batches, schema)
        batches.clear()  # or they would be held while the next group is gathered
        if has_ids and has_text and codec == "snappy" and len(rows) >= _LEAST_ID_ROWS:
            return _side_by_side([_id_column(rows.select([at])) for at in range(len(schema))])
        return _group(rows, codec)

    is_tight = memory.thread_window() < ROW_GROUP_BYTES
    for group in (map if is_tight else parallel_stream)(encode, _row_groups(pieces)):
        memory.evict()  # The rows may be mapped from a file.
        if is_tight and group.meta[_GROUP_SIZE] >= ROW_GROUP_BYTES:
            release_freed()
        yield group


def join_groups(file: pa.NativeFile, schema: pa.Schema, groups: Iterable[_Group], codec: str) -> None:
    _, footer = _encoded(pa.Table.from_batches([], schema), codec)
    file.write(_MAGIC)
    written = 0
    for pages, group in groups:
        footer[_NUM_ROWS] += group[_GROUP_ROWS]
        footer[_ROW_GROUPS][1].append(_moved(group, written))
        written += sum(map(file.write, pages))
        pages.clear()
    encoded = thrift.encode(footer)
    file.write(encoded + len(encoded).to_bytes(4, "little") + _MAGIC)


def _encoded(rows: pa.Table, codec: str, **options: str) -> tuple[pa.Buffer, thrift.Struct]:
    """PyArrow's pages and footer."""
    import pyarrow.parquet as pq

    # Ids are mostly distinct, so dictionaries and string statistics cost time and save nothing.
    numeric = [field.name for field in rows.schema if pa.types.is_primitive(field.type)]
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink, rows.schema, compression=codec, use_dictionary=False, write_statistics=numeric, **options
    ) as writer:
        if len(rows):
            writer.write_table(rows, len(rows))
    data = sink.getvalue()
    end = len(data) - 8 - int.from_bytes(data[-8:-4].to_pybytes(), "little")
    return data[len(_MAGIC) : end], thrift.decode(BytesIO(data[end:]))


def _group(rows: pa.Table, codec: str, **options: str) -> _Group:
    pages, footer = _encoded(rows, codec, **options)
    return _Group([pages], footer[_ROW_GROUPS][1][0])


def _id_column(rows: pa.Table) -> _Group:
    """One column, as `id_pages` if they suit it. The headers are PyArrow's for a trial, with new sizes."""
    from shoal.formats.write.id_pages import are_short, page_of

    chunks, is_nullable = list(filter(len, rows.column(0).chunks)), rows.field(0).nullable
    if not all(map(are_short, chunks)):
        return _group(rows, "snappy")
    trial = rows.slice(len(rows) // 2, _TRIAL_ROWS)
    (theirs,), group = _group(trial, "snappy", data_page_version="1.0")
    if sum(map(len, page_of(whole(trial.column(0)), is_nullable)[0])) > _MOST_GROWTH * len(theirs):
        return _group(rows, "snappy")
    header, pages, size = thrift.decode(BytesIO(theirs)), [], 0
    for ids in (chunk[span] for chunk in chunks for span in spans(len(chunk), _ID_PAGE_ROWS)):
        parts, header[_PAGE_SIZE] = page_of(ids, is_nullable)
        header[_PAGE_STORED], header[_DATA_PAGE][_PAGE_VALUES] = sum(map(len, parts)), len(ids)
        pages += [encoded := thrift.encode(header), *parts]
        size += len(encoded) + header[_PAGE_SIZE]
    column = group[_COLUMNS][1][0][_META_DATA]
    for field in [field for field in column if field > _PAGE_OFFSETS[0]]:
        del column[field]  # optional counts, which are those of the trial
    column[_VALUES] = group[_GROUP_ROWS] = len(rows)
    column[_SIZE] = group[_GROUP_SIZE] = size
    column[_STORED] = group[_GROUP_STORED] = sum(map(len, pages))
    return _Group(pages, group)


def _side_by_side(columns: list[_Group]) -> _Group:
    (pages, group), *others = columns
    for more, other in others:
        pages += more
        group[_COLUMNS][1].extend(_moved(other, group[_GROUP_STORED])[_COLUMNS][1])
        group[_GROUP_SIZE] += other[_GROUP_SIZE]
        group[_GROUP_STORED] += other[_GROUP_STORED]
    return _Group(pages, group)


def _row_groups(pieces: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    rows = size = 0
    for piece in pieces:
        group.append(piece)
        rows, size = rows + piece.num_rows, size + piece.nbytes
        # The next piece is likely to be as large.
        if rows >= _ROW_GROUP_ROWS or (rows and size + piece.nbytes > ROW_GROUP_BYTES):
            yield group
            group, rows, size = [], 0, 0
    if rows:
        yield group


def _moved(group: thrift.Struct, distance: int) -> thrift.Struct:
    """There are no page indexes or Bloom filters, whose offsets would have to move too."""
    group.pop(_ORDINAL, None)  # only encrypted files need it
    offsets = [(group, _GROUP_OFFSET)]
    for chunk in group[_COLUMNS][1]:
        offsets += [(chunk, _CHUNK_OFFSET), *((chunk[_META_DATA], field) for field in _PAGE_OFFSETS)]
    for struct, field in offsets:
        if struct.get(field):  # 0 stands for none
            struct[field] += distance
    return group
