"""Row groups that were encoded apart make the same file that PyArrow would write."""

import datetime
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shoal
from shoal.formats.write import id_pages, parquet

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
        parquet.join_groups(
            file, rows.schema, parquet.encode_groups(rows.schema, pieces, codec, has_ids=False), codec
        )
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


def awkward_ids(random):
    """Every length that fits, repeats, prefixes that end anywhere, and like ids too far apart for a copy."""
    stems = ["", "a", "é" * 20, "crm-" * 14, "\0" * 56]
    ids = [stems[random.integers(5)][: random.integers(57)] + "xy"[: random.integers(3)] for _ in range(3000)]
    ids = [id for id in ids if len(id.encode()) <= 56]
    return ["far", *ids, *(f"web-{n:016x}" for n in random.integers(2**63, size=4000)), "far", *[""] * 1000]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@pytest.mark.parametrize(("piece_rows", "page_rows"), [(10_000, 10_000), (999, 100)])
def test_readers_decode_pages_of_ids(tmp_path, monkeypatch, kind, piece_rows, page_rows):
    for name, value in {"_LEAST_ID_ROWS": 1, "_MOST_GROWTH": 99, "_ID_PAGE_ROWS": page_rows}.items():
        monkeypatch.setattr(parquet, name, value)
    monkeypatch.setattr(parquet, "_ROW_GROUP_ROWS", 3000)
    ids = awkward_ids(np.random.default_rng(0))
    fields = [("id", kind), ("n", pa.int64()), pa.field("label", kind, nullable=False), ("long", kind)]
    columns = [ids, range(len(ids)), sorted(ids), [id * 2 for id in ids], [None, *ids[1:]]]
    rows = pa.table(
        [*columns, [{"a": 1, "b": id} for id in ids]],
        pa.schema([*fields, ("gaps", kind), ("parts", pa.struct({"a": pa.int8(), "b": kind}))]),
    )
    with pa.OSFile(path := str(tmp_path / "out.parquet"), "wb") as file:
        groups = parquet.encode_groups(rows.schema, rows.to_batches(piece_rows), "snappy", has_ids=True)
        parquet.join_groups(file, rows.schema, groups, "snappy")

    assert pq.read_table(path) == rows
    assert duckdb.read_parquet(path).to_arrow_table().to_pylist() == rows.to_pylist()
    assert pl.read_parquet(path).to_dicts() == rows.to_pylist()


def test_a_result_takes_pages_of_ids_only_where_they_are_small(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_LEAST_ID_ROWS", 1)
    counts, page_of = [], id_pages.page_of
    monkeypatch.setattr(
        id_pages, "page_of", lambda ids, *more: counts.append(len(ids)) or page_of(ids, *more)
    )
    ids = sorted(f"crm-{n:016x}" for n in np.random.default_rng(0).integers(2**63, size=5000))
    shoal.Graph([(ids[0], id) for id in ids]).components().write(tmp_path / "out.parquet")

    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {"id": ids, "component": ids[:1] * 5000}
    assert counts.count(5000) == 1  # Snappy does far better on the one label
