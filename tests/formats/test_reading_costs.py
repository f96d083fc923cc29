"""Reading costs what the file needs. These count passes and bytes."""

from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import opened, rows, saved, shipped

import shoal
from shoal.errors import InputError
from shoal.formats.csv.delimited import DelimitedSource
from shoal.formats.small_files import LEAST_FILES
from shoal.runtime.engine import Engine


def test_saving_takes_as_many_passes_for_many_columns_as_for_few(tmp_path):
    def passes(width):
        header = ["source", "target", *(f"c{it}" for it in range(width))]
        lines = [header, *([str(row + it) for it in range(width + 2)] for row in range(3))]
        path = saved(tmp_path, f"{width}.csv", "".join(",".join(line) + "\n" for line in lines))
        with patch.object(DelimitedSource, "scan", autospec=True, side_effect=DelimitedSource.scan) as scan:
            shoal.read_graph(path).save(tmp_path / str(width))
        edges = shoal.read_graph(tmp_path / str(width)).edges.to_arrow()
        assert edges[header[-1]].to_pylist() == [width + 1, width + 2, width + 3]
        return scan.call_count

    assert passes(60) == passes(1) <= 3


@pytest.mark.parametrize("is_nested", [False, True])
def test_long_text_that_a_dictionary_hides_is_read_in_small_batches(tmp_path, is_nested):
    texts = pa.DictionaryArray.from_arrays([it % 2 for it in range(2000)], ["a" * 50_000, "b" * 50_000])
    column = pa.ListArray.from_arrays(range(2001), texts) if is_nested else texts
    pq.write_table(pa.table({"text": column}), tmp_path / "a.parquet", store_schema=False)
    source = opened(tmp_path / "a.parquet", "table")
    with Engine(workers=2, memory="128MB"):
        sizes = [(batch.num_rows, batch.nbytes) for batch in source.batches()]
    assert sum(count for count, _ in sizes) == 2000
    assert max(size for _, size in sizes) < 8 << 20
    assert source.local_parquet() is None


def test_short_text_is_left_to_duckdb(tmp_path):
    pq.write_table(pa.table({"text": [f"id{it}" for it in range(5000)]}), tmp_path / "a.parquet")
    assert opened(tmp_path / "a.parquet", "table").local_parquet()


def small_files(folder, ending, changed=()):
    """Each has two rows, but those in `changed` have the given content."""
    for number in range(LEAST_FILES + 20):
        path = folder / f"{number:03}.{ending}"
        if ending == "parquet":
            pq.write_table(pa.table({"source": [number, -1], "target": [0, 1]}), path)
        else:
            path.write_text("source,target\n" * (ending == "csv") + f"{number},0\n-1,1")
    for number, content in dict(changed).items():
        if isinstance(content, pa.Table):
            pq.write_table(content, folder / f"{number:03}.{ending}")
        else:
            saved(folder, f"{number:03}.{ending}", content)
    return folder


@pytest.mark.parametrize("ending", ["csv", "txt", "parquet"])
def test_small_files_are_read_together_and_keep_their_places(tmp_path, ending):
    source = opened(small_files(tmp_path, ending))
    expected = [row for number in range(LEAST_FILES + 20) for row in [(number, 0), (-1, 1)]]
    assert len(source._parts) == 2
    assert rows(source) == [row for split in shipped(source, 7) for row in rows(split)] == expected
    assert source.local_parquet() is None
    for row in (2, 3, 100, 101, len(expected) - 1):
        unit = "row" if ending == "parquet" else "line"
        place = f"{row // 2:03}.{ending}, {unit} {row % 2 + 1 + (ending == 'csv')}"
        assert source.locate(row).endswith(place)
    saved(tmp_path, f"050.{ending}", (tmp_path / f"100.{ending}").read_bytes())
    assert opened(tmp_path).identity() != source.identity()


@pytest.mark.parametrize(
    ("ending", "content"),
    [
        ("csv", "target,source\n5,6\n"),
        ("csv", "source,target\n"),
        ("csv", ""),
        ("csv", 'source,target\n\n"a\nb",007\r'),
        ("csv", 'source,target\n1,"2\n'),
        ("csv", "source,target\n1,2\n1,2,3\n"),
        ("csv", "source,target\n1,\0\n"),
        ("csv", "source,other\n1,2\n"),
        ("txt", "source,target\n1,2\n"),
        ("txt", "1 2\n"),
        ("parquet", pa.table({"target": [5], "source": [6]})),
        ("parquet", pa.table({"source": ["a"], "target": [6]})),
        ("parquet", b"PAR1\x15 and no more"),
    ],
)
def test_a_small_file_that_differs_is_read_as_it_is_among_few(tmp_path, ending, content):
    def outcome():
        try:
            return rows(opened(tmp_path))
        except InputError as error:
            return str(error)

    small_files(tmp_path, ending, {50: content, 51: content})
    with patch("shoal.formats.small_files.LEAST_FILES", 10**6):
        expected = outcome()
    assert outcome() == expected


def test_small_files_keep_the_keys_of_their_folders(tmp_path):
    for day in (1, 2):
        (tmp_path / f"day={day}").mkdir()
        small_files(tmp_path / f"day={day}", "csv")
    count = 2 * (LEAST_FILES + 20)
    assert shoal.read(tmp_path).to_arrow()["day"].to_pylist() == [1] * count + [2] * count
