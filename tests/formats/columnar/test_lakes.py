"""Delta tables and Hive folders."""

import json
import struct
import zlib
from datetime import UTC, date, datetime

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from deltalake import DeltaTable, write_deltalake
from reading import opened, rows, saved, shipped

import shoal
from shoal.cli.commands import app
from shoal.errors import InputError
from shoal.formats.fs import reads
from shoal.formats.source import Comparison
from shoal.formats.write import writers

EDGES = pa.table({"day": ["a b/%", "007", None, "007"], "source": [1, 2, 3, 4], "target": [2, 3, 4, 5]})


def records(table):
    table = table if isinstance(table, pa.Table) else table.to_arrow()
    return sorted(table.to_pylist(), key=lambda row: repr(sorted(row.items())))


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=2)


def logged(root, fields, files, features=(), keys=(), **configuration):
    """A Delta log as the protocol describes it, for what `deltalake` cannot write."""
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    metadata = {
        "id": "7c80037b-335a-4e69-81e3-13652533ad90",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": list(keys),
        "configuration": configuration,
    }
    actions = [{"protocol": protocol | {"readerFeatures": features, "writerFeatures": features}}]
    actions.append({"metaData": metadata})
    for path, more in files.items():
        add = {"path": path, "partitionValues": {}, "modificationTime": 0, "dataChange": True}
        actions.append({"add": add | {"size": (root / path).stat().st_size} | more})
    saved(root, f"_delta_log/{0:020}.json", "".join(f"{json.dumps(it)}\n" for it in actions))


def field(name, number=None):
    mapped = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"col-{number}"}
    return {"name": name, "type": "long", "nullable": True, "metadata": mapped if number else {}}


@pytest.mark.parametrize("keys", [[], ["day"], ["source", "day"]])
def test_a_delta_table_gives_only_its_live_rows(tmp_path, keys):
    root = tmp_path / "t"
    write_deltalake(root, EDGES.slice(0, 1).set_column(2, "target", [[99]]), partition_by=keys)
    write_deltalake(root, EDGES, mode="overwrite", partition_by=keys)
    DeltaTable(root).delete("target = 3")
    live = records(EDGES.take([0, 2, 3]))
    for paths in (
        root,
        f"{root}/",
        f"{root}/**/*.parquet",
        f"{root}/*",
        f"{root}/**",
        sorted(root.rglob("part*.parquet")),
    ):
        assert records(shoal.read(paths)) == live
        assert shoal.read(paths).columns == EDGES.column_names
    assert records(shoal.read(root, format="delta").filter("day = '007'")) == records(EDGES.take([3]))
    assert shoal.read(root, types={"source": "string"}).to_arrow().schema.field("source").type == pa.string()
    assert shoal.read_graph(root).edge_count == 3
    source = opened(root)
    assert [row for split in shipped(source, 3) for row in rows(split)] == rows(source)


def test_a_dead_file_is_refused_and_an_emptied_table_keeps_its_columns(tmp_path):
    write_deltalake(tmp_path, EDGES)
    (first,) = tmp_path.glob("*.parquet")
    assert records(shoal.read(first)) == records(EDGES)
    with reads.recording() as recorded:
        shoal.read(tmp_path)
    assert reads.are_unchanged(recorded)
    DeltaTable(tmp_path).delete()
    assert not reads.are_unchanged(recorded)
    with pytest.raises(InputError, match=f"{first.name} is not a live file"):
        shoal.read(first)
    assert shoal.read(tmp_path).to_arrow() == EDGES.slice(0, 0)


def test_added_columns_are_null_in_older_files_and_keys_keep_their_types(tmp_path):
    time = pa.array([datetime(2024, 5, 1, 12, 30, tzinfo=UTC)], pa.timestamp("us", "UTC"))
    first = {"time": time, "code": ["7"], "point": [{"x": 1}]}
    write_deltalake(tmp_path, pa.table(first), partition_by=["time", "code"])
    later = pa.table(first | {"point": [{"x": 2, "y": 3}], "note": ["n"]})
    write_deltalake(tmp_path, later, mode="append", schema_mode="merge")
    DeltaTable(tmp_path).create_checkpoint()
    assert records(shoal.read(tmp_path)) == records(
        DeltaTable(tmp_path).to_pyarrow_table(engine="datafusion")
    )
    assert records(shoal.read(tmp_path).select("note")) == [{"note": "n"}, {"note": None}]


def test_deletion_vectors_remove_rows(tmp_path):
    root = tmp_path / "a b%"
    parquet(root / "a.parquet", n=range(9))
    gone = [0, 3, 4]
    # The magic number, and a 64-bit Roaring bitmap with one array container.
    bitmap = struct.pack("<IQIIIHHI3H", 1681511377, 1, 0, 12346, 1, 0, len(gone) - 1, 16, *gone)
    stored = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    saved(root, "deletion_vector_00000000-0000-0000-0000-000000000000.bin", stored)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(bitmap)}
    add = {"deletionVector": vector | {"cardinality": len(gone)}, "stats": '{"numRecords": 9}'}
    logged(root, [field("n")], {"a.parquet": add}, ["deletionVectors"])
    for path in (root, f"{root}/*"):
        assert rows(source := opened(path, "table")) == [(1,), (2,), (5,), (6,), (7,), (8,)]
    assert [row for split in shipped(source, 4) for row in rows(split)] == rows(source)
    assert source.locate(2).endswith("row 6")
    assert records(shoal.read(root).filter("n > 2").group_by().agg(n="sum(n)")) == [{"n": 26}]


def test_columns_are_mapped_by_name_and_what_is_not_read_is_refused_by_name(tmp_path):
    parquet(tmp_path / "x7/a.parquet", **{"col-2": [1], "col-1": [2], "col-9": [3]})
    fields = [field("source", 1), field("day", 3), field("target", 2)]
    files = {"x7/a.parquet": {"partitionValues": {"col-3": "5"}}}
    logged(tmp_path, fields, files, ["columnMapping"], ["day"], **{"delta.columnMapping.mode": "name"})
    assert records(shoal.read(tmp_path)) == [{"source": 2, "day": 5, "target": 1}]
    logged(tmp_path, fields, files, ["columnMapping"], ["day"], **{"delta.columnMapping.mode": "id"})
    with pytest.raises(InputError, match="column mapping by id"):
        shoal.read(tmp_path)
    logged(tmp_path, [field("n")], {"x7/a.parquet": {}}, ["fromTheFuture"])
    with pytest.raises(InputError, match="fromTheFuture"):
        shoal.read(tmp_path)
    saved(tmp_path, f"_delta_log/{0:020}.json", '{"add": ')
    with pytest.raises(InputError, match=f"{tmp_path.name} as a Delta table"):
        shoal.read(tmp_path)


@pytest.mark.parametrize(
    ("kind", "mark"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")]
)
def test_iceberg_and_hudi_are_refused_by_name(tmp_path, kind, mark):
    parquet(part := tmp_path / "t/data/day=1/a.parquet", n=[1])
    saved(tmp_path / "t", mark, "{}")
    for path in (tmp_path, tmp_path / "t", tmp_path / "t/data", f"{tmp_path}/t/**/*.parquet", part):
        with pytest.raises(InputError, match=f"t is an? {kind} table"):
            shoal.read(path)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["-1", "7", "__HIVE_DEFAULT_PARTITION__"], [-1, 7, None]),
        (["007", "7"], ["007", "7"]),
        (["2024-05-01", "2024-05-02"], [date(2024, 5, 1), date(2024, 5, 2)]),
        (["false", "true"], [False, True]),
        (["0.5", "1.0"], [0.5, 1.0]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["18446744073709551615", "2"], [2**64 - 1, 2]),
        (["a%2Fb%3D", "c+d e"], ["a/b=", "c+d e"]),
    ],
)
def test_hive_keys_are_typed_columns(tmp_path, texts, values):
    for number, text in enumerate(texts):
        parquet(tmp_path / f"seed=3/_k={text}/a.parquet", n=[number])
    for junk in ("_SUCCESS", "_committed_1", "_temporary/0/_k=1/a.parquet", f"_k={texts[0]}/.a.parquet.crc"):
        saved(tmp_path / "seed=3", junk, "junk")
    for path in (tmp_path / "seed=3", f"{tmp_path}/seed=3/**/*.parquet"):
        assert shoal.read(path).to_arrow().to_pydict() == {"n": [*range(len(texts))], "_k": values}


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_filter_on_a_key_skips_folders(tmp_path, format):
    days = pa.table({"day": [date(2024, 5, it) for it in (1, 2, 3)], "k": [1, 2, 3], "n": [4, 5, 6]})
    shoal.table(days).write(tmp_path / "t", format=format, partition_by=["day", "k"])
    table = shoal.read(tmp_path / "t")
    assert records(table.filter("k > 0")) == records(days)
    assert not rows(opened(tmp_path / "t", "table").narrowed([Comparison("k", ">", 3)]))
    next((tmp_path / "t/day=2024-05-01/k=1").iterdir()).unlink()
    for condition in ("k >= 2", "day > '2024-05-01'", "day >= DATE '2024-05-02'", "k BETWEEN 2 AND 3"):
        assert records(table.filter(condition)) == records(days.slice(1))
    assert records(table.filter("k = 9")) == []


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_key_can_be_the_source_of_a_graph(tmp_path, format):
    shoal.table(EDGES).write(tmp_path / "t", format=format, partition_by="source")
    assert records(shoal.read_graph(tmp_path / "t").edges) == records(EDGES)
    assert shoal.read(tmp_path / "t", types={"source": "string"}).to_arrow()["source"][0].as_py() == "1"


def test_partitioned_output_is_read_by_others_and_keeps_the_order_of_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "BINARY_ROWS", 7)
    names = ["a b/%", "007", None, "é=.."]
    table = pa.table({"k": [names[it % 4] for it in range(99)], "j": [it % 3 for it in range(99)]})
    table = table.append_column("n", [range(99)])
    shoal.table(table).filter("n >= 0").write(out := tmp_path / "t", partition_by=["k", "j"])
    assert records(ds.dataset(out, partitioning="hive").to_table()) == records(table)
    assert records(duckdb.sql(f"FROM '{out}/*/*/*.parquet'").to_arrow_table()) == records(table)
    assert records(shoal.read(out)) == records(table)
    (part,) = (out / "k=007/j=1").iterdir()
    assert pq.ParquetFile(part).read().to_pydict() == {"n": [*range(1, 99, 12)]}

    with pytest.raises(InputError, match="not empty"):
        shoal.table(table).write(out, partition_by="j")
    for keys, problem in ((["x"], "the columns are k, j, n"), (["k", "j", "n"], "all its columns")):
        with pytest.raises(InputError, match=problem):
            shoal.table(table).write(out, partition_by=keys, overwrite=True)
    shoal.table(table).filter("n < 0").write(out, partition_by="j", overwrite=True)
    assert shoal.read(out).to_arrow() == table.slice(0, 0)


def test_keys_that_look_like_null_stay_apart_from_it(tmp_path):
    table = pa.table({"k": ["", None, "__HIVE_DEFAULT_PARTITION__"], "n": [1, 2, 3]})
    shoal.table(table).write(tmp_path / "t/", partition_by="k")
    assert records(shoal.read(tmp_path / "t")) == records(table)


def test_keys_keep_their_types_in_parquet_unless_that_would_change_one(tmp_path):
    keys = {"text": ["7"], "small": pa.array([7], pa.int8()), "time": [datetime(2024, 5, 1, 3, 0, 0, 5)]}
    shoal.table(table := pa.table({"n": [1]} | keys)).write(tmp_path / "t", partition_by=list(keys))
    assert shoal.read(tmp_path / "t").to_arrow() == table
    parquet(tmp_path / "t/text=8/small=007/a.parquet", n=[2])
    assert shoal.read(tmp_path / "t").to_arrow()["small"].to_pylist() == ["7", "007"]


def test_compression_chooses_the_codec(tmp_path):
    shoal.table(EDGES).filter("source > 0").write(path := tmp_path / "a.parquet", compression="zstd")
    assert pq.read_metadata(path).row_group(0).column(0).compression == "ZSTD"
    flags = ["-o", f"{tmp_path}/t/", "--compression", "gzip", "--partition-by", "component"]
    assert CliRunner().invoke(app, ["components", str(path), *flags]).exit_code == 0
    (part,) = tmp_path.glob("t/component=1/*.parquet")
    assert pq.read_metadata(part).row_group(0).column(0).compression == "GZIP"
    for name, codec, problem in (("b.parquet", "zip", "must be one of"), ("b.csv", "gzip", "for Parquet")):
        with pytest.raises(InputError, match=problem):
            shoal.table(EDGES).write(tmp_path / name, compression=codec)


def test_lakes_are_read_and_written_wherever_the_job_runs(tmp_path, place):
    write_deltalake(tmp_path / "delta", EDGES, partition_by=["day"])
    DeltaTable(tmp_path / "delta").delete("source = 2")
    live = records(EDGES.take([0, 2, 3]))
    shoal.read(tmp_path / "delta").repartition(3).write(tmp_path / "hive", partition_by="source")
    assert records(shoal.read(tmp_path / "hive").filter("source > 0")) == live
    for name in ("delta", "hive"):
        graph = shoal.read_graph(tmp_path / name)
        assert records(graph.edges) == live
    graph.edges.write(tmp_path / "edges", partition_by="day")
    assert records(shoal.read(tmp_path / "edges")) == live


def test_a_spark_stream_gives_the_files_that_its_log_lists(tmp_path):
    for number in range(3):
        parquet(tmp_path / "day=1" / f"part-{number}.parquet", source=[number], target=[9])
    (log := tmp_path / "_spark_metadata").mkdir()
    for name, number in (("9.compact", 0), ("10", 2), (".11.tmp", 1)):
        entry = {"path": f"hdfs://elsewhere/day=1/part-{number}.parquet", "action": "add"}
        (log / name).write_text(f"v1\n{json.dumps(entry)}")
    assert [row["source"] for row in records(shoal.read(tmp_path))] == [0, 2]
    (log / "10").write_text('v1\n{"pa')
    with pytest.raises(InputError, match="10 is damaged"):
        shoal.read(tmp_path)
