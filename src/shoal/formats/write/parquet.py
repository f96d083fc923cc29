"""Writes a Parquet file on all threads.

PyArrow's writer has one thread. So each row group is written as a file of its own, in memory. Their pages are
then put one after another, under a footer that lists all the row groups where they now stand.
"""

from collections.abc import Iterable, Iterator
from io import BytesIO

import pyarrow as pa

from shoal.formats.write import thrift
from shoal.runtime.memory import manager as memory
from shoal.runtime.threads import parallel_stream

_ROW_GROUP_ROWS = 1 << 18
#: A row group is held whole, by its writer and by its readers, so wide rows make it short.
ROW_GROUP_BYTES = 32 << 20
#: Trino, and Spark before 3.5, cannot read LZ4_RAW. Snappy writes as fast, and faster than Zstandard.
PARQUET_CODEC = "snappy"
PARQUET_CODECS = ("snappy", "zstd", "gzip", "lz4", "brotli", "none")

_MAGIC = b"PAR1"
# Field numbers in parquet.thrift: of FileMetaData, RowGroup, ColumnChunk and ColumnMetaData.
_NUM_ROWS, _ROW_GROUPS = 3, 4
_COLUMNS, _GROUP_OFFSET, _ORDINAL = 1, 5, 7
_CHUNK_OFFSET, _META_DATA = 2, 3
_PAGE_OFFSETS = 9, 10, 11


def write_parquet(
    file: pa.NativeFile, schema: pa.Schema, pieces: Iterable[pa.RecordBatch], codec: str = PARQUET_CODEC
) -> None:
    import pyarrow.parquet as pq

    # Ids are mostly distinct, so dictionaries and string statistics cost time and save nothing.
    numeric = [field.name for field in schema if pa.types.is_primitive(field.type)]

    def encode(group: list[pa.RecordBatch]) -> tuple[pa.Buffer, thrift.Struct]:
        """The pages, and the footer."""
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(
            sink, schema, compression=codec, use_dictionary=False, write_statistics=numeric
        ) as writer:
            if group:
                writer.write_table(pa.Table.from_batches(group, schema))
        whole = sink.getvalue()
        end = len(whole) - 8 - int.from_bytes(whole[-8:-4].to_pybytes(), "little")
        return whole[len(_MAGIC) : end], thrift.decode(BytesIO(whole[end:]))

    _, footer = encode([])
    file.write(_MAGIC)
    written, in_order = 0, parallel_stream if memory.thread_window() >= ROW_GROUP_BYTES else map
    for pages, own in in_order(encode, _row_groups(pieces)):
        footer[_NUM_ROWS] += own[_NUM_ROWS]
        footer[_ROW_GROUPS][1].extend(_moved(group, written) for group in own[_ROW_GROUPS][1])
        written += file.write(pages)
    encoded = thrift.encode(footer)
    file.write(encoded + len(encoded).to_bytes(4, "little") + _MAGIC)


def _row_groups(pieces: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    rows = size = 0
    for piece in pieces:
        group.append(piece)
        rows, size = rows + piece.num_rows, size + piece.nbytes
        if rows >= _ROW_GROUP_ROWS or size >= ROW_GROUP_BYTES:
            yield group
            group, rows, size = [], 0, 0
    if group:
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
