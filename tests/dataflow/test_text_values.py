"""Codes, empty text and nulls on their way through CSV, and text that SQL compares with numbers."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from effort import examples
from hypothesis import given
from hypothesis import strategies as st
from reading import chunks_of, saved

import shoal


def rows(table):
    return [tuple(row.values()) for row in table.to_arrow().to_pylist()]


@pytest.fixture(params=["one query", "stages"])
def _either_way(request, staged):
    if request.param == "stages":
        staged()


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("chunk", [4, 4096])
@pytest.mark.parametrize(
    "codes",
    [
        ["1.1", "1.10", "1.9"],
        ["250", "250.0", "250.1"],
        ["2310009E13"],
        ["1000", "1e3"],
        [".5", "0.5"],
        ["1700000000.123456781", "1700000000.123456782"],
    ],
    ids=str,
)
def test_codes_stay_distinct_and_unchanged(tmp_path, codes, chunk):
    with chunks_of(chunk):
        table = shoal.read(saved(tmp_path, "t.csv", "code,n\n" + "".join(f"{it},1\n" for it in codes * 2)))
        assert rows(table.group_by("code").agg(n="sum(n)").sort("code")) == [(it, 2) for it in codes]
        assert len(rows(table.distinct())) == len(codes)
        assert len(rows(table.join(table.select("code"), "code"))) == 4 * len(codes)
        assert rows(table.group_by().agg(n="count(DISTINCT code)")) == [(len(codes),)]
        assert rows(table.filter(f"code = '{codes[-1]}'").select("code")) == [(codes[-1],)] * 2
        table.write(tmp_path / "out.parquet")
        table.write(tmp_path / "out.csv")
    assert pq.read_table(tmp_path / "out.parquet")["code"].to_pylist() == codes * 2
    assert (tmp_path / "out.csv").read_text() == (tmp_path / "t.csv").read_text()


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("codes", [["1,1", "1,10"], ["250", "250,0"], [",5", "0,5"]], ids=str)
def test_codes_with_a_decimal_comma(tmp_path, codes):
    text = "code;n\n" + "".join(f"{it};1\n" for it in codes * 2)
    table = shoal.read(saved(tmp_path, "t.csv", text), decimal=",")
    assert rows(table.group_by("code").agg(n="sum(n)").sort("code")) == [(it, 2) for it in codes]
    table.write(tmp_path / "out.csv")
    assert rows(shoal.read(tmp_path / "out.csv").select("code")) == [(it,) for it in codes * 2]


@pytest.mark.usefixtures("_either_way")
def test_other_numbers_with_a_decimal_comma_are_doubles(tmp_path):
    table = shoal.read(saved(tmp_path, "t.csv", "price;total\n1,10;1.234,50\n2,5;1234,5\n"))
    assert rows(table) == [(1.1, 1234.5), (2.5, 1234.5)]
    both = table.union(shoal.read(saved(tmp_path, "u.csv", "price,total\n1.10,1.5\n")))
    assert rows(both.select("price").distinct().sort("price")) == [(1.1,), (2.5,)]
    both.sort("price", "total").write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "price,total\n1.10,1.5\n1.10,1234.5\n2.5,1234.5\n"


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize(
    "unite",
    [
        lambda a, b, c: a.union(b).union(c),
        lambda a, b, c: c.union(a).filter("code > 1").union(b.select("n", "code")),
        lambda a, b, c: a.select(old="code", n="n").select("n", code="old").union(c.union(b.cache())),
        lambda a, b, c: a.union(b).cache().union(c),
        lambda a, b, c: c.union(a.union(b).distinct()),
    ],
    ids=range(5),
)
def test_codes_may_lie_in_tables_that_are_united(tmp_path, unite):
    codes = ["1.1", "1.10", "9.50"]
    tables = [shoal.read(saved(tmp_path, f"{it}.csv", f"code,n\n{it},1\n")) for it in codes]
    counts = unite(*tables).group_by("code").agg(n="sum(n)").sort("code")
    assert rows(counts) == [(it, 1) for it in codes]
    counts.write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "code,n\n1.1,1\n1.10,1\n9.50,1\n"
    assert rows(unite(*tables).group_by().agg(most="max(code)")) == [(9.5,)]
    assert rows(tables[1].union(tables[2]).sort("code")) == [(1.1, 1), (9.5, 1)]


def test_codes_may_lie_in_different_parts(tmp_path):
    for name, code in {"a": "1.1", "b": "1.10"}.items():
        saved(tmp_path, f"{name}.csv", f"code,n\n{code},1\n")
    assert rows(shoal.read(tmp_path).filter("code > 1")) == [("1.1", 1), ("1.10", 1)]


@pytest.mark.parametrize(
    "scores",
    ["0.50 0.95 10.00", "0.50 0.9 1", "2.0 3", "1e-05 0.00001", "-0.00 0.00 0.1", "nan NaN 0.10 0.2"],
)
def test_numbers_with_spare_zeros_are_still_doubles(tmp_path, scores):
    table = shoal.read(saved(tmp_path, "t.csv", "score\n" + scores.replace(" ", "\n")))
    assert repr(rows(table)) == repr([(float(it),) for it in scores.split()])


QUERIES = [
    lambda it: it.filter("score > 0.9").select("n"),
    lambda it: it.filter("score = 0.5 OR SCORE BETWEEN 9 AND 10").select("n"),
    lambda it: it.filter("score IN (0.5, 9.5) AND score < other").select("n"),
    lambda it: it.select("n", "score * 2", half="coalesce(score, 0) / 2", near="round(score)"),
    lambda it: it.select("*", x="CASE WHEN n > 1 THEN score ELSE -1 END").select("x"),
    lambda it: it.select("score AS s", t="score").filter("s > 1").select(x="s + t"),
    lambda it: it.group_by().agg(a="sum(score)", b="max(score)", c="arg_max(n, score)", d="median(score)"),
    lambda it: it.group_by().agg(a="list(n ORDER BY score, n)"),
    lambda it: it.sort("score", "n", descending=True).limit(4).select("n"),
    lambda it: it.repartition(1, sort_by=["score", "n"]).select("n"),
    lambda it: it.select("n", rank="rank() OVER (ORDER BY score)").sort("n"),
    lambda it: it.select("score::DOUBLE", "score::DECIMAL(5, 2)", x="TRY_CAST(score AS FLOAT)"),
    lambda it: (
        it.union({"n": [9], "score": [11.5], "other": [1.0]}).filter("score >= 10").select("n").sort("n")
    ),
    lambda it: it.union({"n": [9], "score": [None], "other": [1.0]}).filter("score >= 10").select("n"),
    lambda it: it.union(it).cache().filter("score >= 10").select("n"),
    lambda it: it.select("n").join(it, "n").sort("n").select(x="greatest(score, other)"),
]


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
@pytest.mark.parametrize("last", ["0.5", "0.75"], ids=["codes", "doubles"])
@pytest.mark.parametrize("marks", [",.", ";,"], ids=["point", "comma"])
def test_scores_compute_as_numbers_however_they_are_written(tmp_path, query, last, marks):
    scores = ["0.50", "10.0", "9.50", "", last]
    text = "n,score,other\n" + "".join(f"{n},{it},9.75\n" for n, it in enumerate(scores))
    table = shoal.read(saved(tmp_path, "t.csv", text.translate(str.maketrans(",.", marks))))
    plain = shoal.table(
        {"n": range(5), "score": [float(it) if it else None for it in scores], "other": [9.75] * 5}
    )
    assert query(table).to_arrow() == query(plain).to_arrow()
    for name, rows in {"found.csv": table, "expected.csv": plain}.items():
        query(rows).write(tmp_path / name)
    assert (tmp_path / "found.csv").read_text() == (tmp_path / "expected.csv").read_text()


@pytest.mark.parametrize("is_query", [False, True])
@pytest.mark.parametrize("marks", [",.", ";,"], ids=["point", "comma"])
def test_weights_that_are_written_in_two_ways(tmp_path, is_query, marks):
    text = "source,target,weight,x\n1,2,0.5,1.0\n2,3,0.50,1\n1,3,10.0,0\n"
    table = shoal.read(saved(tmp_path, "e.csv", text.translate(str.maketrans(",.", marks))))
    graph = shoal.Graph(table.filter("weight > 0") if is_query else table)
    assert rows(graph.subgraph("x > 0.5 AND weight < 9").shortest_paths(1).select("distance")) == [
        (0,),
        (0.5,),
        (1,),
    ]


@pytest.mark.usefixtures("_either_way")
def test_numbers_keep_their_digits_from_text_to_text(tmp_path):
    table = shoal.read(saved(tmp_path, "t.csv", "code,score\n1.10,0.950\n1.20,0.50\n10.5,1\n"))
    for query, expected in [
        (table, "1.10,0.950\n1.20,0.50\n10.5,1\n"),
        (table.filter("score > 0.9").sort("code", descending=True), "10.5,1\n1.10,0.950\n"),
        (table.group_by("code").agg(score="sum(score)").sort("code").limit(1), "1.10,0.95\n"),
        (table.limit(1).union({"code": [2.5], "score": [0.25]}).sort("code"), "1.1,0.95\n2.5,0.25\n"),
    ]:
        query.write(tmp_path / "out.csv")
        assert (tmp_path / "out.csv").read_text() == "code,score\n" + expected
    with pytest.raises(shoal.InputError, match="read from text as floats"):
        table.join(table.select("code"), "code").write(tmp_path / "out.csv")


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("id = 7", ["7"]),
        ("n = id", ["7"]),
        ("id <> 7", ["007", "x"]),
        ("trim(id) IN (7, 8)", ["7"]),
        ("id NOT IN (SELECT 7)", ["007", "x"]),
        ("CASE id WHEN 7 THEN true END", ["7"]),
        ("id IS NOT DISTINCT FROM n + 0", ["7"]),
        ("nullif(id, 7) IS NULL", ["7"]),
        ("n = '007'", ["7", "007", "x"]),
    ],
)
def test_sql_compares_an_integer_with_text_as_text(condition, expected):
    table = shoal.table({"id": ["7", "007", "x"], "n": [7] * 3})
    assert rows(table.filter(condition).select("id")) == [(it,) for it in expected]
    assert table.select("id = 7", "id = 7 AS hit").columns == ["(id = 7)", "hit"]


@examples(40)
@given(
    st.lists(st.lists(st.sampled_from([None, "", "x", "id", "name"]), min_size=2, max_size=2)), st.booleans()
)
def test_nulls_and_empty_text_come_back_from_csv(tmp_path_factory, records, has_two):
    names = ["id", "name"][: 1 + has_two]
    records = [tuple(it[: len(names)]) for it in records if set(it[: len(names)]) != {""}]
    written = pa.table(
        {name: pa.array([it[at] for it in records], pa.string()) for at, name in enumerate(names)}
    )
    for name in ("out.csv", "out.tsv"):
        shoal.table(written).write(path := tmp_path_factory.mktemp("text") / name)
        assert rows(shoal.read(path)) == records


def test_a_row_of_nulls_is_a_row_of_a_table_but_no_edge(tmp_path):
    records = {"source": [1, None, 2], "target": [2, None, 3]}
    shoal.table(records).write(tmp_path / "e.csv")
    assert shoal.read(tmp_path / "e.csv").to_arrow().to_pydict() == records
    assert rows(shoal.read_graph(tmp_path / "e.csv").components().select("id")) == [(1,), (2,), (3,)]


def test_empty_text_is_no_id(tmp_path):
    table = shoal.read(saved(tmp_path, "e.csv", 'source,target\na,b\nb,""\n'))
    for edges in (table, table.filter("true")):
        with pytest.raises(shoal.InputError, match="'target' has no id"):
            shoal.Graph(edges)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *((sign + "infinity", kind) for sign in ("", "-") for kind in ("DATE", "TIMESTAMP", "TIMESTAMPTZ")),
        ("24:00:00", "TIME"),
        ("12000-01-01", "DATE"),
        ("101", "BIT"),
    ],
)
def test_unusual_values_are_written_as_sql_reads_them(tmp_path, text, kind):
    shoal.table({"n": [1, 2], "v": [text, None]}).select("n", v=f"v::{kind}").write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == f"n,v\n1,{text}\n2,\n"


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMPTZ"])
def test_a_time_too_far_off_for_text_is_an_error(tmp_path, kind):
    with pytest.raises(shoal.InputError, match="too far off"):
        shoal.table({"v": ["99999-01-01"]}).select(v=f"v::{kind}").write(tmp_path / "out.jsonl")
