"""Connectors that users ask for, and their own operators, on one machine and on a cluster."""

import os
import re
import shutil
import subprocess
import time
import uuid
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import shoal

SHUFFLED = np.random.default_rng(0).permutation(1000)


@pytest.fixture
def numbers():
    return shoal.table({"n": SHUFFLED, "k": SHUFFLED % 10})


def parts(table, column="n"):
    return [future.result()[column].to_pylist() for future in table.partitions()]


def noting(folder):
    """An operator that leaves a file for each of its calls."""

    def note(rows):
        (folder / uuid.uuid4().hex).touch()
        return rows

    return note


def test_even_runs_keep_the_order(numbers, place):
    assert parts(numbers.repartition(4)) == SHUFFLED.reshape(4, -1).tolist()
    assert parts(numbers.repartition(4).repartition(1)) == [SHUFFLED.tolist()]
    assert list(map(len, parts(numbers.limit(2).repartition(4)))) == [0, 1, 0, 1]


@pytest.mark.parametrize("channel", [None, "memory", "network", "files"])
def test_equal_keys_share_a_partition(numbers, channel, place):
    found = parts(numbers.repartition(5).repartition(3, by="k", channel=channel), "k")
    assert len(found) == 3
    assert sum(len(set(part)) for part in found) == 10
    assert sum(map(len, found)) == 1000


def test_ranges_are_even_and_in_order(numbers, place):
    found = parts(numbers.repartition(3).repartition(4, by="n", ranges=True))
    assert [n for part in found for n in sorted(part)] == list(range(1000))
    assert all(200 < len(part) < 300 for part in found)


def test_a_users_partitioner(numbers, place):
    found = parts(numbers.repartition(2, partitioner=lambda rows: rows["n"].to_numpy() >= 900))
    assert list(map(sorted, found)) == [list(range(900)), list(range(900, 1000))]
    with pytest.raises(shoal.ShoalError, match="chose 2, outside 0 to 1"):
        parts(numbers.repartition(2, partitioner=lambda rows: np.full(len(rows), 2)))


def test_sorted_merge(numbers, place):
    senders = numbers.repartition(5)
    assert parts(senders.repartition(1, sort_by="n", descending=True)) == [list(range(999, -1, -1))]
    found = parts(senders.repartition(3, by="k", sort_by="n"))
    assert all(part == sorted(part) for part in found)
    assert sorted(n for part in found for n in part) == list(range(1000))


def test_a_sorted_merge_of_runs_larger_than_its_memory():
    values = np.random.default_rng(1).integers(0, 50_000, 1_500_000)
    with shoal.Engine(memory="64MB", workers=2):
        merged = shoal.table({"n": values}).repartition(4).repartition(1, sort_by="n").to_arrow()
    assert np.array_equal(merged["n"], np.sort(values))


def test_a_vertex_of_several_inputs(numbers, place):
    def scaled(rows, names, factor):
        assert set(rows["k"].to_pylist()) == set(names["k"].to_pylist())
        return {"n": pc.multiply(rows["n"], pc.sum(factor["f"]))}

    names = shoal.table({"k": range(10)}).repartition(3, by="k")
    factor = shoal.table({"f": [1, 2]}).repartition(2).broadcast()
    found = numbers.repartition(3, by="k").map_partitions(scaled, names, factor).sort("n").to_arrow()
    assert found["n"].to_pylist() == list(range(0, 3000, 3))


@pytest.mark.parametrize("schema", [None, {"n": pa.int64(), "k": pa.int64()}])
def test_a_branch_used_twice_is_computed_once(numbers, schema, tmp_path, place):
    branch = numbers.repartition(3).map_partitions(noting(tmp_path), schema=schema)
    sizes = branch.group_by("k").agg(size="count(*)")
    assert branch.join(sizes, "k").to_arrow()["size"].to_pylist() == [100] * 1000
    assert len(os.listdir(tmp_path)) == 3


def test_a_shared_random_branch_has_one_value(numbers, place):
    drawn = numbers.repartition(3).select("n", draw="random()")
    assert drawn.join(drawn, ["n", "draw"]).to_arrow().num_rows == 1000


def test_a_cache_outlives_its_job(numbers, tmp_path, place):
    cached = numbers.repartition(3, by="k").map_partitions(noting(tmp_path)).cache()
    assert cached.filter("n < 10").to_arrow().num_rows == 10
    assert cached.group_by("k").agg().to_arrow().num_rows == 10
    assert len(os.listdir(tmp_path)) == 3


def test_a_limit_stops_early(numbers, tmp_path, place):
    mapped = numbers.repartition(20).map_partitions(noting(tmp_path), schema=numbers.to_arrow().schema)
    assert mapped.limit(60).to_arrow()["n"].to_pylist() == SHUFFLED[:60].tolist()
    assert len(os.listdir(tmp_path)) == 5


def test_a_slow_reader_holds_the_tasks_back(numbers, tmp_path):
    mapped = numbers.repartition(50).map_partitions(noting(tmp_path), schema=numbers.to_arrow().schema)
    with shoal.Engine(workers=2):
        reader = pa.RecordBatchReader.from_stream(mapped)
        reader.read_next_batch()
        time.sleep(0.5)
        assert len(os.listdir(tmp_path)) <= 5
        assert reader.read_all().num_rows == 980


def test_a_streaming_operator_and_a_blocking_one(place):
    def running_total(batches):
        total = 0
        for batch in batches:
            total += batch.num_rows
            yield {"total": [total]}

    rows = shoal.table({"n": np.arange(3_000_000)}).repartition(1)
    totals = rows.map_partitions(running_total, stream=True).to_arrow()["total"].to_pylist()
    assert len(totals) > 1
    assert totals[-1] == 3_000_000
    assert rows.map_partitions(lambda whole: {"total": [len(whole)]}).to_arrow().to_pylist() == [
        {"total": 3_000_000}
    ]


def test_stated_needs_are_granted_or_refused(numbers, place):
    def granted(_):
        from shoal.runtime.engine import current_engine

        return {"cpus": [current_engine().workers], "memory": [current_engine().memory]}

    found = numbers.repartition(1).map_partitions(granted, cpus=2, memory=2**28).to_arrow()
    assert found.to_pylist() == [{"cpus": 2, "memory": 2**28}]
    with pytest.raises(shoal.InputError, match="asks for"):
        numbers.map_partitions(granted, cpus=999).to_arrow()


def test_partitions_types_are_unified():
    def guess(rows):
        return {"x": [[None], [1], [2.5], []][rows["n"][0].as_py()]}

    found = shoal.table({"n": range(4)}).repartition(4).map_partitions(guess).filter("x > 0").to_arrow()
    assert found.equals(pa.table({"x": [1.0, 2.5]}))


def test_tables_and_tasks_hand_futures_to_each_other(numbers, place):
    @shoal.task
    def largest(rows):
        return {"n": [pc.max(rows["n"]).as_py()]}

    found = shoal.table([largest(part) for part in numbers.repartition(4).partitions()])
    assert found.to_arrow()["n"].to_pylist() == SHUFFLED.reshape(4, -1).max(axis=1).tolist()


def test_part_files_hold_a_sort_in_order(numbers, tmp_path, place, staged):
    staged(most_bytes=4000, always_staged=True)
    numbers.sort("n").write(f"{tmp_path}/out/")
    assert len(os.listdir(tmp_path / "out")) > 1
    assert pq.read_table(tmp_path / "out")["n"].to_pylist() == list(range(1000))


def test_a_graph_from_a_users_operator(numbers, place):
    edges = numbers.repartition(3).map_partitions(lambda rows: rows.rename_columns(["source", "target"]))
    assert set(shoal.Graph(edges).components().to_arrow()["component"].to_pylist()) == set(range(10))


def test_a_long_loop_makes_no_deep_recursion(numbers):
    for _ in range(1100):
        numbers = numbers.select("k", n="n + 1")
    assert np.array_equal(numbers.to_arrow()["n"], SHUFFLED + 1100)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t: t.repartition(0), "at least 1"),
        (lambda t: t.repartition(10**6), "at most 10,000"),
        (lambda t: t.repartition(2, by="m"), "\\bm\\b"),
        (lambda t: t.repartition(2, by="random()"), "make it a column"),
        (lambda t: t.repartition(2, channel="pigeon"), "channel must be"),
        (lambda t: t.repartition(2, partitioner=lambda rows: [0]), "an integer for each"),
        (lambda t: t.map_partitions(lambda a, b: a, t), "paired by number"),
        (lambda t: t.repartition(2).map_partitions(lambda a, b: a, t.repartition(3)), "2 and 3"),
        (lambda t: t.map_partitions(lambda rows: 3), "cannot use the result"),
        (lambda t: t.map_partitions(lambda rows: None), "state a schema"),
        (lambda t: t.map_partitions(lambda rows: rows, schema={"n": pa.int64()}), "its schema has"),
        (lambda t: t.map_partitions(lambda rows: {"n": [1.5]}, schema={"n": pa.int64()}), "does not fit"),
        (lambda t: t.repartition(2).map_partitions(lambda rows: {f"c{rows['n'][0]}": [1]}), "and another"),
    ],
)
def test_mistakes_are_explained(numbers, mistake, message):
    with pytest.raises(shoal.ShoalError, match=message):
        mistake(numbers).to_arrow()


def test_a_join_is_broadcast_or_shuffled_by_its_measured_size(numbers, staged):
    staged(most_bytes=10_000)
    other = numbers.select("n", m="k")
    assert "broadcast, since it is small" in numbers.join(other.filter("n % 99 = 0"), "n").explain(run=True)
    assert "shuffled; partitions chosen" in numbers.join(other.filter("n % 99 > 0"), "n").explain(run=True)


def test_filters_and_columns_reach_the_scans(tmp_path, staged):
    staged()
    pq.write_table(pa.table({"k": range(100), "a": range(100), "unused": range(100)}), tmp_path / "t.parquet")
    joined = shoal.read(tmp_path / "t.parquet").join({"k": [1, 2]}, "k").filter("k < 2").select("a")
    assert "t.parquet (k, a) where k < 2" in joined.explain()
    assert "[hash or broadcast, by size]" in joined.explain()
    assert joined.to_arrow().to_pylist() == [{"a": 1}]


@pytest.mark.parametrize("run", [False, True])
def test_graphviz_draws_the_plan(numbers, run):
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    query = numbers.filter(r"""'"a\' <> '<&amp;>'""").repartition(2, by="k").group_by("k").agg(n="count(*)")
    text = query.explain(format="dot", run=run)
    drawing = subprocess.run(["dot", "-Tsvg"], input=text, text=True, capture_output=True, check=True).stdout
    assert "hash of k" in drawing
    assert "&quot;a\\&#39; &lt;&gt; &#39;&lt;&amp;amp;&gt;" in drawing


def test_a_cache_keeps_types_and_reaches_tasks():
    levels = shoal.table({"p": ["high", "low", "mid"]}).select(p="p::ENUM('low', 'mid', 'high')").cache()
    first = shoal.task(lambda rows: rows.sort("p").to_arrow()["p"].to_pylist())
    assert first(levels).result() == first.__wrapped__(levels) == ["low", "mid", "high"]
    assert first(levels).result() == ["low", "mid", "high"]


def test_a_filter_takes_a_columns_exact_name():
    rows = shoal.table({"a": [1, 2], "b": [1, 1], "a-b": [True, False]})
    assert rows.filter("a-b").to_arrow()["a"].to_pylist() == [1]


def test_a_renamed_key_that_was_read_as_floats_is_still_refused(tmp_path):
    (tmp_path / "f.csv").write_text("key,v\n1.2,a\n1.10,b\n")
    rows = shoal.read(tmp_path / "f.csv")
    for renamed in (rows.select("v", id="key"), rows.select("key AS id")):
        with pytest.raises(shoal.InputError, match="read from text as floats"):
            renamed.join({"id": [1.1]}, "id").to_arrow()


def test_results_are_not_rounded_to_fit():
    rows = shoal.table({"n": [0, 1]}).repartition(2)
    with pytest.raises(shoal.ProgramError, match="exact"):
        rows.map_partitions(lambda part: {"a": [0.5 if part["n"][0].as_py() else 10**30 + 1]}).to_arrow()
    with pytest.raises(shoal.ProgramError, match="exact"):
        rows.map_partitions(lambda part: {"a": ["007"]}, schema={"a": pa.int64()}).to_arrow()


def test_a_larger_side_is_broadcast_to_fewer_tasks(staged):
    staged(most_bytes=20_000)
    facts, labels = {"k": np.arange(40_000) % 3000}, {"k": np.arange(2000), "label": np.arange(2000) * 2}
    with shoal.Engine(workers=2):
        joined = shoal.table(facts).filter("k % 7 > 0").join(labels, "k", "left")
        assert re.search(r"broadcast, since it is small\nstage 2: 2 tasks", joined.explain(run=True))
        found = Counter(zip(*joined.to_arrow().to_pydict().values(), strict=True))
    assert found == Counter((k, 2 * k if k < 2000 else None) for k in facts["k"].tolist() if k % 7)


def test_the_clock_shows_one_time_for_the_whole_job(staged):
    staged()
    rows = shoal.table({"n": range(6), "today": range(6)}).repartition(3)
    early = rows.select("n", "today", "now()", a="current_timestamp", b="ago(INTERVAL 0 DAYS)").cache()
    times = early.repartition(2).select(
        "*", c="localtimestamp::TIMESTAMPTZ", day="today()", clock="localtime"
    )
    before = datetime.now(UTC)
    found = times.to_arrow().to_pydict()
    (time,) = {it for name in ("now()", "a", "b", "c") for it in found[name]}
    assert before <= time <= datetime.now(UTC)
    assert (len(set(found["clock"])), found["today"]) == (1, list(range(6)))
    later = times.to_arrow().to_pydict()
    assert later["a"][0] == time < later["c"][0]
