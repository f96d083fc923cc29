"""Splitting, narrowing and identifying Parquet and Arrow files."""

import os

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import opened, rows, shipped

from shoal.errors import InputError
from shoal.formats.source import Comparison


def write(path, table, group_rows):
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=group_rows)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, group_rows)
    return path


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9)), min_size=1, max_size=4),
    st.sampled_from(["parquet", "arrow"]),
    st.integers(1, 12),
    st.booleans(),
)
def test_splits_hold_the_rows_in_order(tmp_path_factory, files, ending, count, origin):
    folder = tmp_path_factory.mktemp("parts")
    expected = []
    for number, (length, group_rows) in enumerate(files):
        values = range(100 * number, 100 * number + length)
        table = pa.table({"n": pa.array(values, pa.int64() if number else pa.int8())})
        path = write(folder / f"{number}.{ending}", table, group_rows)
        expected += [(n, str(path), n % 100 + 1) if origin else (n,) for n in values]
    source = opened(folder, "table", origin=origin)
    splits = shipped(source, count)
    assert 1 <= len(splits) <= count
    assert all(split.schema == source.schema for split in splits)
    assert [row for split in splits for row in rows(split)] == expected


_COLUMNS = {
    pa.int64(): st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1),
    pa.uint64(): st.integers(0, 3) | st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(width=32),
    pa.float64(): st.floats(),
    pa.string(): st.text("abé", max_size=3),
}


@given(st.sampled_from(list(_COLUMNS)), st.sampled_from(["=", "<", "<=", ">", ">="]), st.data())
def test_narrowing_keeps_every_row_that_passes(tmp_path_factory, type, operator, data):
    values = data.draw(st.lists(st.none() | _COLUMNS[type], min_size=1, max_size=12))
    value = data.draw(st.sampled_from(values).filter(lambda it: it is not None) | _COLUMNS[type])
    numbers = pa.table({"x": pa.array(values, type), "n": range(len(values))})
    source = opened(write(tmp_path_factory.mktemp("one") / "t.parquet", numbers, 2), "table")
    passing = duckdb.execute(f"select n, x {operator} ? from numbers", [value]).fetchall()
    kept = {n for _, n in rows(source.narrowed([Comparison("x", operator, value)]))}
    assert {n for n, passes in passing if passes} <= kept


def test_narrowing_skips_row_groups(tmp_path):
    source = opened(write(tmp_path / "t.parquet", pa.table({"n": range(100)}), 10), "table")
    narrow = source.narrowed([Comparison("n", ">=", 25), Comparison("n", "<", 40)])
    assert rows(narrow) == [(n,) for n in range(20, 40)]
    assert narrow.local_parquet() is None
    assert [file.path for file in source.local_parquet()] == [str(tmp_path / "t.parquet")]
    assert narrow.identity() != source.identity()


def test_a_split_notices_a_changed_file(tmp_path):
    path = write(tmp_path / "t.parquet", pa.table({"n": range(10)}), 5)
    source = opened(path, "table")
    assert source.identity() == opened(path, "table").identity()
    split = shipped(source, 2)[1]
    write(path, pa.table({"n": range(1, 11)}), 5)
    os.utime(path, ns=(1, 1))
    assert source.identity() != opened(path, "table").identity()
    with pytest.raises(InputError, match="has changed"):
        rows(split)
