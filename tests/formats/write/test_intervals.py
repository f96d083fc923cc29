"""A difference of two times can be shown, and written as text."""

import duckdb

import shoal


def test_an_interval_is_written_as_text_that_sql_reads_back(tmp_path):
    texts = ["00:00:00", "1 day 01:30:00", "-2 days -00:00:01.25", "14 months 100:00:00.000001", None]
    spans = shoal.table({"text": texts}).select(span="text::INTERVAL")
    spans.write(tmp_path / "spans.jsonl")
    written = shoal.read(tmp_path / "spans.jsonl").to_arrow()["span"].to_pylist()
    assert written == texts
    assert "1 day 01:30:00" in str(spans.head())
    assert duckdb.execute("SELECT epoch(?::INTERVAL)", [written[2]]).fetchall() == [(-172801.25,)]
