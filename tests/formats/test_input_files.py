import io
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from reading import chunks_of, loose_rows, opened, rows, saved

from shoal.errors import InputError, ShoalError, ShoalWarning
from shoal.formats.options import ReadOptions
from shoal.runtime import events
from shoal.runtime.engine import Engine

TABLE = pa.table({"src": range(1000), "dst": pa.array([2**64 - 1] * 1000, pa.uint64()), "note": ["x"] * 1000})
CODECS = [("gz", "gzip"), ("bz2", "bz2"), ("zst", "zstd")]


def packed(content, codec):
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, codec) as stream:
        stream.write(content)
    return sink.getvalue().to_pybytes()


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 300)


WRITERS = {
    "t.parquet": lambda table, path: pq.write_table(table, path, row_group_size=7),
    "big.parquet": pq.write_table,
    "t.feather": pa.feather.write_feather,
    "t.arrows": write_stream,
}


@pytest.mark.parametrize(("ending", "codec"), CODECS)
def test_archives_joined_end_to_end_are_both_read(tmp_path, ending, codec):
    content = packed(b"1,2\n", codec) + packed(b"3,4\n", codec)
    for name in (f"e.csv.{ending}", "nameless"):
        assert rows(opened(saved(tmp_path, name, content))) == [(1, 2), (3, 4)]


@pytest.mark.parametrize(("ending", "codec"), CODECS)
def test_an_archive_cut_anywhere_is_an_error(tmp_path, ending, codec):
    first = packed(b"1 2\n", codec)
    content = first + packed(b"3 4\n" * 9, codec)
    for size in set(range(len(content))) - {len(first)}:
        with pytest.raises(InputError, match=f"e.txt.{ending} is .*cut short"):
            rows(opened(saved(tmp_path, f"e.txt.{ending}", content[:size])))


@pytest.mark.parametrize("name", WRITERS)
def test_columnar_files(tmp_path, monkeypatch, name):
    monkeypatch.setattr("shoal.formats.source.BATCH_ROWS", 64)
    WRITERS[name](TABLE, tmp_path / name)
    content = (tmp_path / name).read_bytes()
    for path in (
        tmp_path / name,
        saved(tmp_path, "x", content),
        saved(tmp_path, "y.gz", packed(content, "gzip")),
    ):
        source = opened(path)
        assert pa.Table.from_batches(source.batches()) == TABLE
        assert pa.Table.from_batches(source.batches(["note", "src"])) == TABLE.select(["note", "src"])
        assert sum(batch.num_rows for batch in source.batches([])) == 1000
        assert max(batch.num_rows for batch in source.batches()) <= 64
    with pytest.raises(InputError, match=f"{name} is damaged or cut short"):
        rows(opened(saved(tmp_path, name, content[:-20])))


def test_parquet_columns_with_dots_and_nesting(tmp_path):
    table = pa.table({"a": [{"b": 1}] * 3, "a.b": [2] * 3, "id": pa.array([b"x" * 16] * 3, pa.uuid())})
    pq.write_table(table, path := tmp_path / "t.parquet", row_group_size=2)
    assert pa.Table.from_batches(opened(path).batches()) == table
    assert pa.Table.from_batches(opened(path).batches(["a.b"])) == table.select(["a.b"])


def test_names_and_types_for_parquet(tmp_path):
    pq.write_table(TABLE, path := tmp_path / "t.parquet")
    assert rows(opened(path, names=["a", "b", "c"], types={"a": "string"}))[1] == ("1", 2**64 - 1, "x")
    with pytest.raises(InputError, match="row 129: 128 in column 'src' cannot be read as int8"):
        rows(opened(path, types={"src": "tinyint"}))


def test_parts_are_aligned_by_name_and_typed_together(tmp_path):
    saved(tmp_path, "b.csv.gz", packed(b"DST;Src\n4;007\n\n6;\n", "gzip"))
    saved(tmp_path, "a.csv", "src,dst\n1,2\n")
    saved(tmp_path, "c/empty.csv", "")
    for skipped in ("_SUCCESS", ".a.csv.crc", "_temporary/x.csv"):
        saved(tmp_path, skipped, b"\0")
    for paths in (tmp_path, f"{tmp_path}/*", [tmp_path / "a.csv", f"{tmp_path}/b.*"]):
        source = opened(paths)
        assert rows(source) == [("1", 2), ("007", 4), (None, 6)]
        assert loose_rows(source) == [(1, 2), ("007", 4), (None, 6)]
        assert source.locate(2).endswith("b.csv.gz, line 4")


def test_names_do_not_hide_parts_in_another_order(tmp_path):
    saved(tmp_path, "a.csv", "src,dst\n1,2\n")
    saved(tmp_path, "b.csv", "dst,src\n4,3\n")
    with pytest.raises(InputError, match=r"b\.csv has the header dst, src"):
        opened(tmp_path, names=["u", "v"])


def test_parts_of_text_without_headers_warn_once(tmp_path):
    for name in "abc":
        saved(tmp_path, name, f"{name} x\n")
    with pytest.warns(ShoalWarning, match="--header") as caught:
        assert len(rows(opened(tmp_path))) == 3
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("src,dst,weight\n1,2,3\n", "b has the columns"),
        ("3,4\n", "b has none"),
        ("p sp 2 0\n", "b is a whole graph"),
    ],
)
def test_a_part_that_differs_is_named(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        opened([saved(tmp_path, "a", "src,dst\n1,2\n"), saved(tmp_path, "b", second)])


def test_parquet_parts_share_the_wider_type(tmp_path):
    pq.write_table(pa.table({"a": pa.array([1], pa.int32()), "b": [None]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"B": ["x"], "a": [2**40]}), tmp_path / "1.parquet")
    assert rows(opened(tmp_path)) == loose_rows(opened(tmp_path)) == [(1, None), (2**40, "x")]
    pq.write_table(pa.table({"a": ["x"], "b": ["y"]}), tmp_path / "2.parquet")
    with pytest.raises(InputError, match=r"2\.parquet has 'a' as string"):
        rows(opened(tmp_path))


def test_lines_and_their_origin(tmp_path):
    first, second = saved(tmp_path, "a", '\ufeff# "é\r\n\n x \ry'), saved(tmp_path, "b", "z\r")
    with chunks_of(3):
        source = opened([first, second], "table", format="lines", origin=True)
        assert source.names == ["line", "file", "row"]
        lines = [(line, str(first), row) for row, line in enumerate(['# "é', "", " x ", "y"], 1)]
        assert rows(source) == [*lines, ("z", str(second), 1)]
        assert [it for batch in source.batches(["row"]) for it in batch["row"].to_pylist()] == [1, 2, 3, 4, 1]
    with pytest.raises(InputError, match="already has a column 'Row'"):
        opened(saved(tmp_path, "c.csv", "id,Row\n1,2\n"), origin=True)


def test_public_books_as_lines(shared_data):
    for path in (shared_data / "text").iterdir():
        is_utf8 = path.read_bytes().startswith(b"\xef\xbb\xbf")
        expected = path.read_text("utf-8-sig" if is_utf8 else "latin-1").removesuffix("\n").split("\n")
        source = opened(path, "table", format="lines", encoding=None if is_utf8 else "latin-1")
        assert [line for (line,) in rows(source)] == expected
        if not is_utf8:
            with pytest.raises(InputError, match="--encoding"):
                rows(opened(path, "table", format="lines"))


def test_standard_input_and_pipes_can_be_read_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed(b"1 2\n", "zstd"))))
    reader, writer = os.pipe()
    os.write(writer, b"3 4\n")
    os.close(writer)
    with Engine(scratch=tmp_path):
        source = opened(["-", f"/dev/fd/{reader}"])
    os.close(reader)
    assert rows(source) == rows(source) == [(1, 2), (3, 4)]
    assert source.locate(0) == "standard input, line 1"
    assert list(tmp_path.iterdir()) == []


def test_paths(tmp_path):
    assert rows(opened(saved(tmp_path, "a [1]*.txt", "1 2\n"))) == [(1, 2)]
    (tmp_path / "none").mkdir()
    for path, message in [("no.csv", "no such file"), ("*.csv", "no file matches"), ("none", "no files")]:
        with pytest.raises(InputError, match=message):
            opened(tmp_path / path)


def test_a_file_that_changes_between_passes_is_an_error(tmp_path):
    source = opened(saved(tmp_path, "e.txt", "1 2\n"))
    saved(tmp_path, "e.txt", "1 2\n3 4\n")
    with pytest.raises(InputError, match="has changed"):
        loose_rows(source)


def test_progress_counts_the_bytes_of_all_parts(tmp_path):
    source = opened([saved(tmp_path, name, "1 2\n") for name in "ab"])
    reports = []
    with events.listening(reports.append):
        loose_rows(source)
    assert max(reports) == events.Progress("reading", 8, 8, "bytes")


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("format", "xls"),
        ("header", 0),
        ("names", "ab"),
        ("names", ["a", "a"]),
        ("types", ["int64"]),
        ("types", {"a": "wide"}),
        ("delimiter", ""),
        ("delimiter", '"'),
        ("delimiter", "\n"),
        ("skip_rows", -1),
        ("skip_rows", True),
        ("quote", "ab"),
        ("escape", "n"),
        ("decimal", ";"),
        ("encoding", "hex"),
        ("origin", "yes"),
    ],
)
def test_a_bad_option_is_named(keyword, value):
    with pytest.raises(InputError, match=keyword):
        ReadOptions(**{keyword: value})


def test_reading_imports_nothing_heavy(tmp_path):
    pq.write_table(TABLE, tmp_path / "t.parquet")
    saved(tmp_path, "e.csv", "src,dst,weight\na,,0.5\n")
    saved(tmp_path, "e.jsonl", '{"src": 1, "dst": "a", "weight": 0.5}\n')
    script = """if True:
        import sys
        from shoal.formats.open import ReadOptions, open_source
        for path in sys.argv[1:]:
            list(open_source([path, path], ReadOptions(origin=True)).batches())
        print(*sorted({"pandas", "scipy.sparse", "pyarrow.dataset"} & set(sys.modules)))
    """
    done = subprocess.run(
        [sys.executable, "-c", script, *tmp_path.iterdir()], capture_output=True, check=True
    )
    assert done.stdout.split() == []


def test_a_copy_in_scratch_blames_the_side_that_failed(tmp_path):
    pq.write_table(TABLE, tmp_path / "t.parquet")
    whole = packed((tmp_path / "t.parquet").read_bytes(), "gzip")
    with pytest.raises(InputError, match=r"cut\.parquet\.gz is damaged or cut short"):
        opened(saved(tmp_path, "cut.parquet.gz", whole[:-100]), format="parquet")
    with (
        Engine(scratch=tmp_path / "t.parquet" / "under"),
        pytest.raises(ShoalError, match="scratch files in"),
    ):
        opened(saved(tmp_path, "t.parquet.gz", whole))
