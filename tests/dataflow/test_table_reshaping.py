"""Counting, showing, renaming, flattening and sampling a table."""

import math
import pickle
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shoal
from shoal import InputError
from shoal.dataflow.execution.job import QueryJob

PEOPLE = {"name": ["Ash", "日本", None], "age": [31, 5, None]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def jobs(monkeypatch):
    """Gains an item for each query that runs."""
    started, enter = [], QueryJob.__enter__
    monkeypatch.setattr(QueryJob, "__enter__", lambda job: started.append(job) or enter(job))
    return started


@pytest.fixture(params=["known", "unknown"])
def table(request):
    """Makes a table whose columns are known at once, or only when it runs."""
    return shoal.table if request.param == "known" else lambda it: shoal.table(it).map_partitions(lambda x: x)


def columns(table):
    return list(table.to_arrow().to_pydict().items())


def test_files_and_results_are_counted_and_shown_with_no_query(jobs):
    for name in "ab":
        pq.write_table(pa.table({"n": range(25)}), f"{name}.parquet", row_group_size=4)
    result = shoal.Graph([(it, it + 1) for it in range(29)]).components()
    for rows, count in (shoal.read("a.parquet"), 25), (shoal.read("*.parquet"), 50), (result, 30):
        assert rows.count() == len(rows) == count
        assert rows.head(9).to_arrow()[0].to_pylist() == list(range(9))
        assert (len(rows.head(0)), len(rows.head(99))) == (0, count)
    assert not jobs


def test_a_query_is_counted_and_its_head_is_computed_once(table, jobs):
    query = table(PEOPLE).filter("age > 9")
    assert (query.count(), len(query.filter("false"))) == (1, 0)
    assert query.schema == query.to_arrow().schema
    head, before = query.head(), len(jobs)
    assert "Ash" in repr(head) and "Ash" in head._repr_html_() and len(jobs) == before


def test_rows_are_aligned_and_printable():
    assert repr(shoal.table(PEOPLE).head()).splitlines() == [
        "name   age",
        "----  ----",
        "Ash     31",
        "日本     5",
        "null  null",
        "(3 rows)",
    ]
    assert "\x1b" not in repr(shoal.table({"\x1b[2J": ["\x1b[2J"]}))
    assert r"<code>\(a\)</code>" in shoal.table({"a": [r"\(a\)"]})._repr_html_()
    many = shoal.table({"n": range(100)})
    assert repr(many).endswith("9\n(The first 10 of 100 rows)") and repr(many.head(50)).endswith(
        "49\n(50 rows)"
    )


def test_a_result_prints_its_rows_and_facts():
    with pytest.warns(shoal.ShoalWarning):
        text = str(shoal.Graph([("a", "b")]).pagerank(max_iterations=1))
    assert text.split()[:2] == ["id", "rank"] and "(2 rows; not converged; supersteps 1" in text


def test_a_head_keeps_its_input_from_being_overwritten():
    Path("a.csv").write_text("n\n1\n2\n")
    with pytest.raises(InputError, match="input"):
        shoal.read("a.csv").filter("n > 0").head(1).write("a.csv")


def test_a_length_runs_no_hidden_job(jobs):
    query = shoal.table(PEOPLE).filter("false")
    assert query and "Not run yet" in str(query) and "Not run yet" in query._repr_html_()
    for use in (list, tuple, sorted, np.array, lambda it: it["age"], lambda it: 1 in it):
        with pytest.raises(TypeError, match="to_arrow"):
            use(query)
    with suppress(TypeError):
        pandas.DataFrame(query)
    assert not jobs
    for runs, use in enumerate(
        (pa.table, polars.DataFrame, polars.from_arrow, pandas.DataFrame.from_arrow), 1
    ):
        assert len(use(query)) == 0 and len(jobs) == runs


@pytest.mark.parametrize(("name", "hint"), [("show", "head"), ("collect", "to_arrow"), ("to_csv", "write")])
def test_other_libraries_methods_get_a_hint(name, hint):
    with pytest.raises(AttributeError, match=f"use {hint}"):
        getattr(shoal.table(PEOPLE), name)


def test_odd_names_are_renamed_dropped_and_replaced(table):
    rows = table({'a "b"': [1], "c.d": [2], "*": [3], "self": [4], "E": [5]})
    changed = (
        rows.rename(**{"c.d": 'a "b"', 'a "b"': "c.d"}).drop("*").with_columns(e="E + 1", f="E", self="0")
    )
    expected = [("c.d", [1]), ('a "b"', [2]), ("self", [0]), ("e", [6]), ("f", [5])]
    assert columns(changed) == columns(pickle.loads(pickle.dumps(changed.head()))) == expected


def test_names_that_differ_only_in_case_can_be_told_apart():
    rows = shoal.table({"a": [1], "A": [2]})
    assert columns(rows.rename(b="A").filter("b > a")) == [("a", [1]), ("b", [2])]
    assert columns(rows.drop("a").filter("true")) == [("A", [2])]


def test_a_column_that_only_a_later_expression_uses_is_still_computed():
    rows = shoal.table(PEOPLE).with_columns(years="age", months="years * 12")
    assert columns(rows.select("months")) == [("months", [372, 60, None])]


def test_numbers_keep_their_digits_and_times_their_zone():
    Path("a.csv").write_text("price,n\n1.50,1\n")
    shoal.read("a.csv").rename(cost="price").drop("n").with_columns(m="2").sample(1).write("b.csv")
    assert Path("b.csv").read_text() == "cost,m\n1.50,2\n"
    kind = pa.timestamp("us", "Asia/Tokyo")
    times = shoal.table({"t": pa.array([datetime(2020, 1, 1, tzinfo=UTC)], kind)})
    assert times.rename(u="t").sample(1).head().schema.types == [kind]


def test_flatten(table):
    rows = table({"n": [1, 2], "i d": [{"a.b": "x", "in": {"'": 7}}, None], "l": [[{"k": 1}], []]})
    assert columns(rows.flatten()) == [
        ("n", [1, 2]),
        ("i d_a.b", ["x", None]),
        ("i d_in_'", [7, None]),
        ("l", [[{"k": 1}], []]),
    ]


def test_a_suffix_goes_on_the_right_tables_shared_names(table):
    joined = table({"k": [1], "v": [2], "j": [3]}).join(
        {"j": [1], "V": [4], "k": [5]}, {"k": "j"}, suffix="_r"
    )
    assert columns(joined) == [("k", [1]), ("v", [2]), ("j", [3]), ("V_r", [4]), ("k_r", [5])]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t: t.rename(x="nope"), "no column 'nope'"),
        (lambda t: t.rename(k="key"), "new name comes first"),
        (lambda t: t.rename(K="s"), "two columns called"),
        (lambda t: t.rename(a="k", b="k"), "two names"),
        (lambda t: t.drop("nope"), "no column 'nope'"),
        (lambda t: t.drop(["k"]), "as a string"),
        (lambda t: t.drop("k", "s", "S_x"), "no columns"),
        (lambda t: t.with_columns(a="1", A="2"), "two columns called"),
        (lambda t: t.with_columns(a="*"), "one column"),
        (lambda t: t.flatten(), "two columns called 'S_x'"),
        (lambda t: t.join(t, "k"), "suffix"),
        (lambda t: t.join(t.select("k", "s"), "k", suffix="_x"), "two columns called 's_x'"),
        (lambda t: t.join(t, "k", suffix=""), "suffix must be"),
        (lambda t: t.sample(0.5), "whole number"),
        (lambda t: t.head(-1), "whole number"),
    ],
)
def test_mistakes(table, mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(table({"k": [1], "s": [{"x": 1}], "S_x": [2]})).to_arrow()


def test_a_sample_is_uniform_among_equal_rows_too():
    values = [0] * 5000 + [1] * 1000 + list(range(2, 4002))
    for seed in range(3):
        drawn = shoal.table({"n": values}).sample(2000, seed=seed).to_arrow()["n"].to_pylist()
        assert len(drawn) == 2000 and not Counter(drawn) - Counter(values)
        for share, count in (0.5, drawn.count(0)), (0.1, drawn.count(1)), (0.2, sum(n > 2001 for n in drawn)):
            assert abs(count - 2000 * share) < 4 * math.sqrt(2000 * share * (1 - share))


def test_a_sample_depends_on_the_seed_and_not_on_the_partitions(staged):
    rows = shoal.table({"n": [it % 70 for it in range(200)], "l": [[], None] * 100, "x": [0.0, -0.0] * 100})
    expected = repr(columns(rows.sample(30, seed=1)))
    assert repr(columns(rows.sample(30, seed=2))) != expected
    assert Counter(map(repr, rows.sample(999).to_arrow().to_pylist())) == Counter(
        map(repr, rows.to_arrow().to_pylist())
    )
    staged(most_bytes=1500)
    for moved in rows, rows.repartition(7), rows.repartition(3, by="n"), rows.sort("n", descending=True):
        with shoal.Engine(workers=3):
            assert repr(columns(moved.sample(30, seed=1))) == expected


def test_a_sample_fits_a_small_budget():
    rows = shoal.table({"n": np.r_[np.arange(2_000_000), np.zeros(2_000_000, int)]})
    expected = columns(rows.sample(50))
    with shoal.Engine(workers=2, memory="64MB"):
        assert columns(rows.sample(50)) == expected
