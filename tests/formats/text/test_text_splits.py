"""Splitting text by byte range."""

import csv
import gzip
import io
import json
import os
import pickle
import shutil
import warnings
from unittest.mock import patch

import pyarrow as pa
import pytest
from effort import examples
from hypothesis import given
from hypothesis import strategies as st
from reading import chunks_of, opened, rows, saved, shipped

from shoal import Engine, InputError, ShoalWarning, read
from shoal.formats.csv import layout
from shoal.formats.source import MemorySource
from shoal.formats.text import untyped
from shoal.formats.text.decoding import Text
from shoal.formats.write.writers import Output
from shoal.runtime.scheduler.tasks import current_tasks

COUNTS = st.integers(1, 40)
CHUNKS = st.sampled_from([7, 64, 1 << 20])
STRINGS = {"id": "string", "weight": "string"}
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r"])


def joined(source, count):
    splits = shipped(source, count)
    assert 1 <= len(splits) <= count
    assert all(split.schema == source.schema for split in splits)
    return [row for split in splits for row in rows(split)]


@given(
    st.lists(st.lists(st.text('a,"\n\r# é', max_size=12), min_size=1, max_size=12), min_size=1, max_size=3),
    st.sampled_from(["csv", "csv.gz", "jsonl"]),
    LINE_ENDS,
    COUNTS,
    CHUNKS,
)
def test_splits_hold_what_was_written(tmp_path_factory, files, ending, line_end, count, chunk):
    folder = tmp_path_factory.mktemp("parts")
    expected = []
    for number, texts in enumerate(files):
        records = [(n, f"x{text}") for n, text in enumerate(texts)]
        if ending == "jsonl":
            content = "".join(json.dumps({"id": n, "text": text}) + line_end for n, text in records)
        else:
            buffer = io.StringIO()
            writer = csv.writer(buffer, lineterminator=line_end, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerows([("id", "text"), *records])
            content = buffer.getvalue()
        data = gzip.compress(content.encode()) if ending.endswith("gz") else content
        path = saved(folder, f"{number}.{ending}", data)
        expected += [(n, text, str(path), n + 1) for n, text in records]
    with chunks_of(chunk):
        assert joined(opened(folder, "table", origin=True), count) == expected


@examples(150)
@given(
    st.sampled_from(["", "\ufeff", "\ufeffA title\n\n", '# a "comment\n']),
    st.lists(
        st.sampled_from(
            [
                *'1a, "#\n\n\r',
                '""',
                '"\n',
                '\n"',
                ',"',
                '",',
                "\r\n",
                "\n\ufeff",
                "\n# ",
                "id,weight\n",
                '"a\nb"',
            ]
        ),
        max_size=40,
    ),
    st.sampled_from([{"delimiter": ","}, {"delimiter": " "}, {"format": "lines"}]),
    COUNTS,
    CHUNKS,
)
def test_any_text_gives_the_rows_or_the_error_of_the_whole(
    tmp_path_factory, top, body, options, count, chunk
):
    head = ("id,weight\n" + "1,2\n" * 5).replace(",", options.get("delimiter", ","))
    path = saved(tmp_path_factory.mktemp("one"), "t.txt", top + head + "".join(body))
    # The layout is found on the sound rows, so that faults are met while reading.
    with patch.object(layout, "SAMPLE_ROWS", 3), patch("shoal.formats.text.decoding.SAMPLE_BYTES", 4):
        source = opened(path, "table", **options, types={} if "format" in options else STRINGS)

    def outcome(reading):
        try:
            return reading()
        except InputError as error:
            return str(error)

    with chunks_of(chunk), warnings.catch_warnings(action="ignore"):
        whole, split = outcome(lambda: rows(source)), outcome(lambda: joined(source, count))
    # Of two faults in one chunk, an open quote is met first.
    assert split == whole or ("a quote" in whole and "more fields" in split)


def test_rows_of_many_lines_are_spread_evenly(tmp_path):
    text = "\n".join(f'{n},""looks like a row""' for n in range(20))
    path = saved(tmp_path, "t.csv", "id,text\n" + "".join(f'{n},"{text}"\n' for n in range(100, 900)))
    splits = shipped(opened(path, "table"), 8)
    assert len(splits) == 8
    assert all(99 <= len(rows(split)) <= 101 for split in splits)
    assert max(len(pickle.dumps(split)) for split in splits) < 4000


@pytest.mark.parametrize(
    ("name", "good", "bad", "options"),
    [
        (
            "t.csv",
            b'1,"a\r\nb"\r\n',
            b"x,b\r\n",
            {"names": ["id", "text"], "header": False, "types": {"id": "int"}},
        ),
        ("t.jsonl", b'{"id": 1}\n\n', b'{"id": "x"}\n', {"types": {"id": "int"}}),
        ("t.txt", b"a\rb\n", b"\xff\n", {"format": "lines"}),
    ],
)
def test_a_split_names_the_line_in_the_file(tmp_path, name, good, bad, options):
    source = opened(saved(tmp_path, name, good * 50 + bad), "table", **options)
    *earlier, last = shipped(source, 4)
    with pytest.raises(InputError, match=f"{name}, line 101: "):
        rows(last)
    assert earlier[1].locate(0) == source.locate(len(rows(earlier[0])))


def test_types_hold_for_all_splits(tmp_path):
    path = saved(tmp_path, "t.csv", "id,weight\n" + "1,2\n" * 50 + "x,0.5\n")
    assert joined(opened(path, "table"), 5) == [("1", 2.0)] * 50 + [("x", 0.5)]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.csv.gz", gzip.compress(b"id\n" + b"1\n" * 50), {}),
        ("t.csv", ("id\n" + "1\n" * 50).encode("utf-16"), {"encoding": "utf-16"}),
    ],
    ids=["compressed", "encoded"],
)
def test_some_files_are_split_only_from_each_other(tmp_path, name, content, options):
    paths = [saved(tmp_path, f"{number}{name}", content) for number in range(3)]
    assert [rows(split) for split in shipped(opened(paths, "table", **options), 9)] == [[(1,)] * 50] * 3


def test_graph_formats(tmp_path):
    lists = opened(saved(tmp_path, "g.adj", "".join(f"{n}: {n + 1} {n + 2}\n" for n in range(30))))
    assert joined(lists, 4) == [(n, n + step) for n in range(30) for step in (1, 2)]
    saved(tmp_path, "g.properties", "graph.g.meta.edges = 30\n")
    assert joined(opened(saved(tmp_path, "g.e", "1 2\n" * 30)), 4) == [(1, 2)] * 30


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.mtx", "%%MatrixMarket matrix coordinate pattern general\n3 3 2\n1 2\n2 3\n"),
        ("g.graph", "3 2\n2\n1 3\n2\n"),
        ("g.gr", "p sp 3 2\na 1 2 5\na 2 3 5\n"),
        ("g.konect", "% asym unweighted\n1 2\n2 3\n"),
    ],
    ids=["mtx", "metis", "dimacs", "konect"],
)
def test_a_job_gets_the_rows_of_a_format_that_is_not_divided(place, tmp_path, name, content):
    path = saved(tmp_path, name, content)
    assert opened(path).splits(2) is None
    edges = read(path).select("source", "target").repartition(2).sort("source")
    assert edges.to_arrow().to_pydict() == {"source": [1, 2], "target": [2, 3]}


def test_another_machine_may_number_the_file_differently(tmp_path):
    path = saved(tmp_path, "t.csv", "id\n" + "1\n" * 50)
    source = opened(path, "table")
    splits = shipped(source, 2)
    os.replace(shutil.copy2(path, tmp_path / "copy"), path)
    assert opened(path, "table").identity() == source.identity()
    assert rows(splits[0]) + rows(splits[1]) == [(1,)] * 50
    path.write_text("id\n2\n")
    with pytest.raises(InputError, match="has changed"):
        rows(splits[1])


def test_identities_differ_where_rows_do(tmp_path):
    path = saved(tmp_path, "t.csv", "id;weight\n" + "é;2,5\n" * 50)
    options = [
        {},
        {"header": False},
        {"names": ["a", "b"]},
        {"types": {"weight": "string"}},
        {"delimiter": "|"},
        {"decimal": "."},
        {"encoding": "cp1252"},
        {"format": "lines"},
        {"origin": True},
    ]
    sources = [opened(path, "table", **it) for it in options]
    identities = [source.identity() for source in [*sources, *sources[0].splits(3)]]
    assert None not in identities
    assert len(set(identities)) == len(identities)


def test_a_cluster_reads_the_text_instead_of_the_driver(tmp_path, ray_cluster, monkeypatch):
    block = "id,weight,text\n" + '1,2,"a\nb"\n' * 100
    paths = [saved(tmp_path, "1.csv", block + '3,0.5,"c"\n'), saved(tmp_path, "2.csv", block + block)]
    source = opened(paths, "table", origin=True)
    with Engine(cluster=ray_cluster.address), monkeypatch.context() as driver:
        driver.setattr(untyped, "INFERENCE_BYTES", 500)
        driver.setattr(Text, "scan", None)
        driver.setattr("shoal.formats.text.cuts.TextRows", None)
        with pytest.warns(ShoalWarning, match=r"2\.csv, line 202: rows that repeat the header") as heard:
            splits = shipped(source, 5)
    assert len(heard) == 1
    assert source.schema.types[:3] == [pa.int64(), pa.float64(), pa.string()]
    numbers = [row[-1] for split in splits for row in rows(split)]
    assert numbers == [*range(1, 102), *range(1, 201)]


def test_a_cluster_finds_the_keys_of_json_lines(tmp_path, ray_cluster, monkeypatch):
    block = '{"a": 1}\n' * 30_000
    path = saved(tmp_path, "t.jsonl", block + '{"c": 2}\n' + block + '{"b": 3, "c": 4}\n')
    with Engine(cluster=ray_cluster.address), monkeypatch.context() as driver:
        driver.setattr(untyped, "INFERENCE_BYTES", 200_000)
        driver.setattr(Text, "scan", None)
        source = opened(path, "table")
    assert (source.names, rows(source)[-1]) == (["a", "c", "b"], (None, 4, 3))


def test_a_clusters_workers_reach_the_drivers_bucket(ray_cluster, bucket):
    expected = pa.table({"id": range(100), "text": [f"a\n{n}" for n in range(100)]})
    Output(f"{bucket}/in.csv").write(MemorySource(expected))

    def copy(split, write_part):
        return write_part(split.schema, split.batches())

    def produce(write_part):
        splits = opened(f"{bucket}/in.csv", "table").splits(3)
        return [current_tasks().submit(copy, split, write_part)[0].result() for split in splits]

    with Engine(cluster=ray_cluster.address):
        Output(f"{bucket}/out/").write_parts(produce)
    parts = opened(f"{bucket}/out/", "table")
    assert ("files", "3") in parts.reading.details
    assert pa.Table.from_batches(parts.batches()) == expected
