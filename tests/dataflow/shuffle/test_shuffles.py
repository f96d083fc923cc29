"""Keys, types and aggregates that come out wrong when rows cross a connector carelessly."""

import datetime
import decimal
import math
import uuid
from collections import Counter

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import shoal
from shoal.dataflow.execution.digests import Digest
from shoal.dataflow.shuffle.aggregates import MERGEABLE


@pytest.fixture(autouse=True)
def small_partitions(staged):
    staged(most_bytes=400)


def table(**columns):
    return shoal.table(columns)


def rows(found):
    return list(zip(*found.to_arrow().to_pydict().values(), strict=True))


def count_rows(*parts):
    return {"rows": [sum(part.num_rows for part in parts)]}


def test_keys_meet_whatever_the_hash_seed_of_each_process(place):
    keys = table(word=["elm", None, "elm"] * 20, extra=[None, None, "x"] * 20).repartition(4)
    sent = keys.map_partitions(lambda part: part).repartition(3, by=["word", "extra"])
    groups = sent.map_partitions(lambda part: part.group_by(["word", "extra"]).aggregate([([], "count_all")]))
    assert Counter(rows(groups)) == Counter([("elm", None, 20), (None, None, 20), ("elm", "x", 20)])


@pytest.mark.parametrize("kind", [pa.int64(), pa.float64()])
def test_equal_numbers_of_different_types_meet(kind, place):
    keys = pa.array(range(-20, 20), pa.int32())
    left, right = (table(k=it).repartition(5, by="k") for it in (keys, keys.cast(kind)))
    assert len(rows(left.join(right, "k"))) == 40
    assert len(rows(left.join(right, "k", "full"))) == 40

    def matches(ours, theirs):
        return {"n": [len({*ours["k"].to_pylist()} & {*theirs["k"].to_pylist()})]}

    assert sum(n for (n,) in rows(left.map_partitions(matches, right))) == 40


@pytest.mark.parametrize(("how", "count"), [("inner", 1), ("full", 5)])
def test_signed_and_unsigned_keys_are_not_rounded(how, count):
    signed = table(k=pa.array([2**60 + 1, -1, 7], pa.int64())).repartition(3)
    unsigned = table(k=pa.array([2**60 + 2, 2**64 - 1, 7], pa.uint64())).repartition(2)
    assert len(set(rows(signed.join(unsigned, "k", how)))) == count


@pytest.mark.parametrize("count", [127, 128, 129, 256, 257])
def test_a_self_join_loses_no_row(count, staged):
    staged(most_bytes=1 << 20, always_staged=count == 129)
    keys = table(k=np.arange(2000)).repartition(count, by="k")
    assert sorted(rows(keys.join(keys, "k"))) == [(k,) for k in range(2000)]


@pytest.mark.parametrize("aggregate", ["count(*)", "len(list(k))"])
def test_nan_and_zero_are_each_one_group(aggregate, place):
    keys = table(k=[math.nan, 4.5, -math.nan, 0.0, -0.0] * 30).repartition(7)
    assert rows(keys.group_by("k").agg(n=aggregate).sort("k").select("n")) == [(60,), (30,), (60,)]


@pytest.mark.parametrize("how", ["inner", "left", "right", "semi", "anti"])
def test_a_skewed_key_is_split(how, staged):
    staged(most_bytes=20_000)
    keys = np.where(np.arange(20_000) % 10, 7, np.arange(20_000))
    facts, labels = table(k=keys), table(k=np.arange(10_000), label=np.arange(10_000) * 2)
    joined = labels.join(facts, "k", how) if how == "right" else facts.join(labels, "k", how)
    kept = {"anti": keys >= 10_000, "inner": keys < 10_000, "semi": keys < 10_000}.get(how, keys >= 0)
    assert np.array_equal(np.sort(joined.to_arrow()["k"]), np.sort(keys[kept]))
    assert "a skewed key is split" in joined.explain(run=True)


@pytest.mark.parametrize(("how", "count"), [("inner", 4_000_000), ("full", 7_599_999), ("semi", 400_001)])
def test_one_key_with_most_of_the_rows_fits_a_small_budget(how, count, staged):
    staged(most_bytes=128 << 20, always_staged=False)
    numbers = np.arange(4_000_000)
    skewed, wider = (
        table(k=np.where(numbers % 10, 7, numbers), v=numbers),
        table(k=numbers, a=numbers, b=numbers),
    )
    with shoal.Engine(memory="64MB", workers=1):
        assert wider.join(skewed, "k", how).to_arrow().num_rows == count


def test_an_aggregate_that_duckdb_cannot_spill_is_run_in_partitions(staged):
    staged(most_bytes=128 << 20, always_staged=False)
    numbers = np.arange(3_000_000)
    with shoal.Engine(memory="64MB", workers=1):
        middles = table(k=numbers // 3, v=numbers).group_by("k").agg(middle="median(v)").to_arrow()
    assert np.array_equal(np.sort(middles["middle"]), numbers[1::3])


def call_of(name):
    if name == "count_star":
        return "count_star()"
    if name in ("count_if", "bool_and", "bool_or"):
        return f"{name}(whole > 3)"
    if name in ("covar_pop", "covar_samp", "corr"):
        return f"{name}(part, whole)"
    if name in ("arg_min", "arg_max", "min_by", "max_by"):
        return f"{name}(text, part)"
    if name == "any_value":
        return "any_value(sign(whole + 1))"
    return f"{name}({'whole' if name.startswith('bit_') else 'part'})"


@pytest.fixture(scope="module")
def measures():
    random = np.random.default_rng(0)
    part = pa.array(random.uniform(0.5, 1.5, 300), mask=random.random(300) < 0.1)
    columns = {"k": random.integers(0, 9, 300) ** 2 // 9, "whole": random.integers(0, 99, 300), "part": part}
    return pa.table(columns | {"text": [f"{'long' * (n % 9)}{n}" for n in range(300)]})


def check_aggregates(measures, calls, keys, condition="true"):
    named = {f"a{at}": call for at, call in enumerate(calls)}
    grouped = shoal.table(measures).filter(condition).group_by(*keys).agg(**named)
    found = grouped.to_arrow().sort_by((keys or ["a0"])[0])
    reference = duckdb.connect()
    reference.register("measures", measures)
    items = ", ".join([*keys, *(f"{call} AS {name}" for name, call in named.items())])
    wanted = reference.sql(f"SELECT {items} FROM measures WHERE {condition} GROUP BY ALL ORDER BY 1")
    wanted = wanted.to_arrow_table()
    assert found.schema == wanted.schema
    for name in found.column_names:
        values = wanted[name].to_pylist()
        is_float = pa.types.is_floating(wanted[name].type)
        assert found[name].to_pylist() == (pytest.approx(values, nan_ok=True) if is_float else values), name
    return grouped.explain(run=True)


@pytest.mark.parametrize(("keys", "condition"), [(["k"], "true"), ([], "true"), ([], "whole > 1000")])
def test_every_mergeable_aggregate_is_combined_early(measures, keys, condition, staged):
    staged(most_bytes=2000, fan_in=2)
    others = ["min(text)", "sum(whole)", "sum(part::DECIMAL(9, 3))", "avg(whole)"]
    calls = [*map(call_of, sorted(MERGEABLE)), *others]
    assert "combine early" in check_aggregates(measures, calls, keys, condition)


@pytest.mark.parametrize(
    "call", ["median(part)", "count(DISTINCT whole)", "string_agg(text ORDER BY text)", "max(whole, 2)"]
)
def test_other_aggregates_see_their_whole_group(measures, call, staged):
    staged(most_bytes=2000)
    assert "combine early" not in check_aggregates(measures, ["count(*)", call], ["k"])


def test_many_small_states_go_through_a_tree(measures, staged):
    staged(most_bytes=400, fan_in=3)
    assert "aggregation tree" in check_aggregates(measures, ["sum(whole)"], [])


VALUES = {
    "uuid": pa.array([uuid.UUID(int=n << 120) for n in (200, 1, 130)], pa.uuid()),
    "binary": pa.array([b"\xff", b"", b"\x00a"]),
    "text": pa.array(["b" * 300 + "x", "b" * 300, "é"]),
    "view": pa.array(["b", "a" * 40, "c"], pa.string_view()),
    "dictionary": pa.array(["z", "a", "m"]).dictionary_encode(),
    "decimal": pa.array(map(decimal.Decimal, ["1.50", "-3.25", "0.00"]), pa.decimal128(30, 2)),
    "uint64": pa.array([2**64 - 1, 0, 2**63], pa.uint64()),
    "float": pa.array([math.inf, -1.5, 0.0], pa.float32()),
    "bool": pa.array([True, False]),
    "date": pa.array([datetime.date(2020, 1, 1), datetime.date(1900, 1, 1)]),
    "zoned": pa.array([5, -7, 10**15], pa.timestamp("us", "Europe/Oslo")),
    "duration": pa.array([10**12, -5, 3], pa.duration("us")),
    "list": pa.array([[2, 1], [], [2, None]]),
    "struct": pa.array([{"a": 2, "b": "x"}, {"a": 1, "b": None}]),
}


@pytest.mark.parametrize("name", VALUES)
def test_every_type_crosses_connectors_as_a_key(name, staged):
    column = pa.chunked_array([VALUES[name], pa.nulls(1, VALUES[name].type)] * 5)
    keys = table(k=column, n=np.arange(len(column)))
    totals = keys.group_by("k").agg(total="sum(n)", middle="median(n)")
    query = keys.join(totals, "k", "full").sort("k", "n", descending=[True, False]).filter("n IS NOT NULL")
    staged(most_bytes=200)
    in_stages = query.to_arrow()
    staged(always_staged=False)
    assert in_stages.equals(query.to_arrow())
    assert in_stages.num_rows == len(column)


@pytest.mark.parametrize("name", VALUES)
def test_aggregates_of_every_type(name, staged):
    column = pa.chunked_array([VALUES[name], pa.nulls(1, VALUES[name].type)] * 5)
    numbers = np.arange(len(column))
    calls = {"a": "min(v)", "b": "max(v) FILTER (n > 3)", "c": "count(v)", "d": "min([v, NULL])"}
    for named, is_split in ((calls, True), ({"a": "arg_max(v, n)", "b": "arg_min(n, (v, n))"}, False)):
        query = table(k=numbers % 2, n=numbers, v=column).group_by("k").agg(**named)
        staged(always_staged=False)
        as_one = query.to_arrow().sort_by("k")
        staged(most_bytes=200)
        assert query.to_arrow().sort_by("k").equals(as_one)
        assert ("combine early" in query.explain(run=True)) == is_split


def test_keys_that_are_expressions():
    numbers = table(x=[15, 25, 27], s=["a b"] * 3).repartition(2)
    tens = numbers.group_by("x // 10 AS x").agg(least="x // 10 * 10", n="count(*)")
    assert sorted(rows(tens)) == [(1, 10, 1), (2, 20, 2)]
    words = numbers.group_by("regexp_split_to_table(s, ' ') AS word").agg(middle="median(x)")
    assert sorted(rows(words)) == [("a", 25), ("b", 25)]
    spread = numbers.select(id="{'a': x // 10, 'b': s}").group_by("id.*").agg(n="count(*)")
    assert sorted(rows(spread)) == [(1, "a b", 1), (2, "a b", 2)]


@pytest.mark.parametrize(
    ("value", "message"),
    [("s COLLATE nocase", "COLLATE"), ("['12:00:00+02'::TIMETZ]", "cast it to text"), ("'101'::BIT", "BIT")],
)
def test_what_arrow_would_change_is_refused(value, message):
    with pytest.raises(shoal.InputError, match=message):
        table(s=["a", "A"]).select(v=value).repartition(2).distinct().to_arrow()


@pytest.mark.parametrize("kind", [pa.int64(), pa.decimal256(50, 0)])
def test_a_digest_depends_on_the_rows_but_not_on_their_batches(kind):
    def digest(values, batch, is_ordered=False):
        digest = Digest(is_ordered=is_ordered)
        list(digest.passing(pa.table({"n": pa.array(values).cast(kind)}).to_batches(batch)))
        return digest.value

    assert digest([1, None, 3], 1) == digest([3, 1, None], 2) != digest([2, None, 2], 3)
    assert digest([1, None, 3], 1, True) == digest([1, None, 3], 2, True) != digest([3, 1, None], 2, True)
