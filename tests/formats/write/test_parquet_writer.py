"""Row groups that were encoded apart make the same file that PyArrow would write."""

import datetime
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shoal
from shoal.formats.write import parquet

ROWS = pa.table(
    {
        "n": [None if n % 7 == 0 else n - 2**40 for n in range(60)],
        "x": [n / 4 for n in range(60)],
        "flag": [n % 3 == 0 for n in range(60)],
        "text": ["é" * n for n in range(60)],
        "kind": pa.array(["a", "b", None] * 20).dictionary_encode(),
        "price": [Decimal(n) / 4 for n in range(60)],
        "day": [datetime.date(2000 + n, 1, 1) for n in range(60)],
        "nested": [{"items": list(range(n % 4)), "name": str(n)} for n in range(60)],
        **{f"more{n}": range(60) for n in range(15)},
    }
)


@pytest.mark.parametrize("codec", ["snappy", "zstd", "none"])
@pytest.mark.parametrize(("groups", "threads"), [(0, 2), (1, 2), (14, 1), (15, 4), (20, 4)])
def test_readers_find_every_row_group(tmp_path, monkeypatch, groups, threads, codec):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 1)
    rows, path, plain = ROWS[: 3 * groups], tmp_path / "out.parquet", tmp_path / "plain.parquet"
    pieces = [piece for piece in rows.to_batches(3) if piece.num_rows]
    with shoal.Engine(workers=threads), pa.OSFile(str(path), "wb") as file:
        parquet.write_parquet(file, rows.schema, pieces, codec)
    numeric = [field.name for field in rows.schema if pa.types.is_primitive(field.type)]
    with pq.ParquetWriter(
        plain, rows.schema, compression=codec, use_dictionary=False, write_statistics=numeric
    ) as writer:
        for piece in pieces:
            writer.write_batch(piece)

    assert pq.read_metadata(path).to_dict() == pq.read_metadata(plain).to_dict()
    assert pq.read_table(path).to_pylist() == rows.to_pylist()
    assert duckdb.read_parquet(str(path)).to_arrow_table().to_pylist() == rows.to_pylist()
    assert pl.read_parquet(path).to_dicts() == rows.to_pylist()
    assert path.read_bytes() == plain.read_bytes()
