import csv
import errno
import gzip
import json
import math
import pickle
import subprocess
import sys
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from effort import examples
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.dataflow.table import from_source
from shoal.formats.fs.commit import committing_folder, writing_file
from shoal.formats.fs.drafts import OVERWRITE
from shoal.formats.source import MemorySource
from shoal.formats.write import parquet, writers

ID = uuid.UUID("00112233-4455-6677-8899-aabbccddeeff")


def table(**columns):
    return from_source(MemorySource(pa.table(columns)))


def cells(path, delimiter=","):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter))


def objects(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in path.read_bytes().split(b"\n")[:-1]]


@examples(30)
@given(st.lists(st.tuples(st.text(), st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False))))
def test_text_formats_keep_every_value(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("text")
    schema = pa.schema({'the "id"': pa.string(), "n": pa.int64(), "x": pa.float64()})
    written = pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
    for name in ("out.csv", "out.tsv", "out.jsonl"):
        from_source(MemorySource(written)).write(folder / name, escape_formulas=False)
    for header, *body in (cells(folder / "out.csv"), cells(folder / "out.tsv", "\t")):
        assert header == schema.names
        assert [(text, int(n), float(x)) for text, n, x in body] == rows
    assert [(o['the "id"'], o["n"], float(o["x"])) for o in objects(folder / "out.jsonl")] == rows


def test_csv_quotes_only_what_a_reader_could_mistake(tmp_path):
    table(id=["007", "#a", " b", "", None, "C#"], x=[1.0, -2.0, 0.5, None, math.inf, 1e300]).write(
        tmp_path / "out.csv"
    )
    assert (tmp_path / "out.csv").read_text() == 'id,x\n007,1.0\n"#a",-2.0\n" b",0.5\n"",\n,inf\nC#,1e+300\n'


def test_a_lone_null_is_still_a_row(tmp_path):
    table(a=[1, None]).write(tmp_path / "out.csv")
    assert cells(tmp_path / "out.csv") == [["a"], ["1"], [""]]


@pytest.fixture
def varied(monkeypatch):
    monkeypatch.setattr(writers, "TEXT_ROWS", 1)
    return table(
        uuid=pa.array([None, ID]),
        binary=[None, b"\x00\xff"],
        origin=[None, {"file": 'a"b', "row": 2**63 - 1}],
        vector=pa.array([None, [1.0, math.nan, -math.inf]], pa.list_(pa.float64(), 3)),
        kind=pa.array([None, "x"]).dictionary_encode(),
        view=pa.array([None, "y"], pa.string_view()),
        flag=[None, True],
    )


def test_json_lines_of_every_kind_of_value(tmp_path, varied):
    varied.write(tmp_path / "out.jsonl")
    nulls, values = objects(tmp_path / "out.jsonl")
    assert nulls == dict.fromkeys(varied.columns)
    origin = {"file": 'a"b', "row": 2**63 - 1}
    assert list(values.values()) == [str(ID), "00ff", origin, [1.0, "NaN", "-Infinity"], "x", "y", True]


def test_csv_of_every_kind_of_value(tmp_path, varied):
    varied.write(tmp_path / "out.csv")
    _, nulls, values = cells(tmp_path / "out.csv")
    assert nulls == [""] * 7
    origin = '{"file":"a\\"b","row":9223372036854775807}'
    assert values == [str(ID), "00ff", origin, '[1.0,"NaN","-Infinity"]', "x", "y", "true"]


def test_parquet_and_arrow_keep_types(tmp_path, varied):
    varied.write(tmp_path / "out.parquet")
    varied.write(tmp_path / "out", format="arrow")
    for back in (pq.read_table(tmp_path / "out.parquet"), pa.ipc.open_file(tmp_path / "out").read_all()):
        assert repr(back.to_pylist()) == repr(varied.to_arrow().to_pylist())
        assert back.schema.field("uuid").type == pa.uuid()


def test_formulas_are_escaped_on_request(tmp_path):
    ids = ["=1+1", "+a", "-a", "@a", " =a", "\ta", "'=1+1", "a=b"]
    table(**{"=id": ids, "n": [-1] * 8}).write(tmp_path / "out.csv", escape_formulas=True)
    expected = [["'=id", "n"], *(["'" + text, "-1"] for text in ids[:-1]), ["a=b", "-1"]]
    assert cells(tmp_path / "out.csv") == expected


def test_text_is_compressed_by_its_name(tmp_path):
    table(a=[1]).write(tmp_path / "OUT.CSV.GZ")
    assert gzip.decompress((tmp_path / "OUT.CSV.GZ").read_bytes()) == b"a\n1\n"


def test_part_files(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "BINARY_ROWS", 2)
    monkeypatch.setattr(writers, "PART_ROWS", 4)
    folder = tmp_path / "parts"
    table(a=range(8)).write(f"{folder}/")
    assert [pq.read_table(p)["a"].to_pylist() for p in sorted(folder.iterdir())] == [
        [0, 1, 2, 3],
        [4, 5, 6, 7],
    ]
    with pytest.raises(shoal.InputError, match="overwrite"):
        table(a=[1]).write(f"{folder}/")
    table(a=[1]).filter("false").write(f"{folder}/", format="csv", overwrite=True)
    assert {part.name: part.read_text() for part in folder.iterdir()} == {"part-00000.csv": "a\n"}
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("out.ods", {}, "no format"),
        ("out.csv", {"format": "xml"}, "unknown format"),
        ("out.parquet.gz", {}, "gzip"),
        ("out.parquet", {"escape_formulas": True}, "only in CSV"),
        ("missing/out.csv", {}, "no folder"),
        (".", {"format": "csv"}, "not a file"),
        ("./", {"overwrite": True}, "working folder"),
    ],
)
def test_bad_outputs_are_refused(tmp_path, monkeypatch, name, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(shoal.InputError, match=message):
        table(a=[1]).write(name, **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), shoal.ShoalError)],
)
def test_a_failure_leaves_the_old_output(tmp_path, failure, raised):
    old = tmp_path / "folder" / "old"
    old.parent.mkdir()
    old.write_text("old")
    with pytest.raises(raised), writing_file(old) as file:
        file.write(b"new")
        raise failure
    with pytest.raises(raised), committing_folder(old.parent, OVERWRITE) as (staging, _):
        with staging.create("new") as file:
            file.write(b"new")
        raise failure
    assert sorted(tmp_path.rglob("*")) == [old.parent, old]
    assert old.read_text() == "old"


def test_replacing_follows_links_and_keeps_permissions(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(mode=0o600)
    link.symlink_to(real)
    table(a=[1]).write(link)
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("a\n1\n", 0o600)


def test_writing_a_result_imports_neither_duckdb_nor_pandas(tmp_path):
    script = """
import sys, pyarrow as pa, shoal
from shoal.formats.source import MemorySource
ids = pa.Array.from_buffers(pa.int64(), 1, [None, pa.py_buffer(bytes(8))])
rows = pa.Table.from_arrays([ids, ids.cast(pa.string()), ids.cast(pa.float64())], ["a", "b", "c"])
result = shoal.Result(MemorySource(rows))
result.to_arrow()
for ending in ("csv", "jsonl", "parquet", "arrow"):
    result.write("out." + ending)
print(sorted({"duckdb", "pandas"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[]\n"


def numbers(*values):
    source = MemorySource(pa.table({"n": values}))
    return source.schema, source.batches()


def test_only_the_winning_attempts_become_parts(tmp_path):
    kept = []

    def produce(write_part):
        kept.append(write_part := pickle.loads(pickle.dumps(write_part)))
        second, _, first = (write_part(*numbers(value)) for value in (2, 0, 1))
        assert not (tmp_path / "out").exists()
        return [first, second]

    writers.Output(f"{tmp_path}/out/", format="csv").write_parts(produce)
    with pytest.raises(shoal.ShoalError, match="cannot write"):
        kept[0](*numbers(3))
    found = {str(it.relative_to(tmp_path)): it.is_file() and it.read_text() for it in tmp_path.rglob("*")}
    assert found == {"out": False, "out/part-00000.csv": "n\n1\n", "out/part-00001.csv": "n\n2\n"}


def test_parts_of_a_failed_job_are_dropped(tmp_path):
    def produce(write_part):
        write_part(*numbers(2))
        raise KeyboardInterrupt

    table(n=[1]).write(f"{tmp_path}/out/", format="csv")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(KeyboardInterrupt):
        writers.Output(f"{tmp_path}/out/", format="csv", overwrite=True).write_parts(produce)
    assert sorted(tmp_path.rglob("*")) == before
    assert before[-1].read_text() == "n\n1\n"


def test_wide_rows_make_more_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "BINARY_ROWS", 1)
    monkeypatch.setattr(writers, "PART_BYTES", 2000)
    writers.Output(f"{tmp_path}/out/").write(MemorySource(pa.table({"text": ["x" * 1000] * 5})))
    assert [pq.read_metadata(it).num_rows for it in sorted((tmp_path / "out").iterdir())] == [2, 2, 1]


def test_the_draft_that_another_writer_fills(tmp_path):
    path = tmp_path / "t.parquet"
    with writers.Output(path).local_parquet_draft() as draft:
        pq.write_table(pa.table({"n": [1]}), draft)
        assert not path.exists()
    assert pq.read_table(path).to_pydict() == {"n": [1]}
    assert writers.Output(tmp_path / "t.csv").local_parquet_draft() is None
    assert writers.Output(f"{tmp_path}/out/").local_parquet_draft() is None


def test_duckdbs_writer_gives_the_schema_of_any_other(tmp_path):
    pq.write_table(pa.table({"id": [2, 1], "name": ["b", "a"]}), tmp_path / "in.parquet")
    query = shoal.read(tmp_path / "in.parquet").sort("id").select("*", twice="id::HUGEINT * 2")
    query.write(tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").equals(query.to_arrow())


def test_wide_rows_are_not_all_held_for_one_row_group(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 4500)
    rows = pa.concat_tables(pa.table({"text": [str(number) * 1000]}) for number in range(10))
    shoal.table(rows).write(tmp_path / "wide.parquet")
    file = pq.ParquetFile(tmp_path / "wide.parquet")
    assert [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)] == [4, 4, 2]
    assert file.read().to_pylist() == rows.to_pylist()


def test_one_batch_of_wide_rows_is_written_in_several_row_groups(tmp_path):
    vectors = pa.FixedSizeListArray.from_arrays(pa.repeat(1.5, 10_000_000), 1000)
    shoal.table(pa.table({"vector": vectors})).write(tmp_path / "wide.parquet")
    file = pq.ParquetFile(tmp_path / "wide.parquet")
    assert file.num_row_groups > 1 and file.metadata.num_rows == len(vectors)
