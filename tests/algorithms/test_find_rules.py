"""What `find` refuses, the columns that it gives, and the conditions that it must not move."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from graphs import TINY, copies_allowed, under

import shoal

CHAIN, RING = "(a)-[x]->(b)-[y]->(c)", "(a)-[x]->(b)-[y]->(c)-[z]->(a)"


@pytest.fixture
def graph():
    edges = {"source": [0, 1, 1, 2, 2], "target": [1, 0, 2, 3, 0], "n": [0, 1, 2, 3, 4]}
    return shoal.Graph(edges, vertices={"id": [0, 1, 2, 3], "name": ["a", "b", "c's", "d"]})


def rows_of(table):
    return sorted(tuple(row.values()) for row in table.to_arrow().to_pylist())


@pytest.mark.parametrize(
    ("pattern", "problem"),
    [
        ("^", "expected a vertex"),
        ("(a^", r"expected '\)'"),
        ("(a^:Person)", "conditions go in `where`"),
        ("^->(a)", "expected a vertex"),
        ("(a)-^->(b)", r"expected '\['"),
        ("(a)-[e]^>(b)", "expected '->' or '-'"),
        ("(a)-[]->(b)^, (c)", "expected ';'"),
        ("(a);^;(b)", "expected a vertex"),
        ("^()", "must name"),
        ("(a); ^()-[]->()", "must name"),
        ("^!()-[]-()", "must name"),
        ("^!(a)", "only an edge"),
        ("!^!(a)-[]->(b)", "expected a vertex"),
        ("!(a)-[^e]->(b)", "cannot have a name"),
        ("!(a)^-[*1..3]->(b)", "cannot have a length"),
        ("!(a)^<-[]->(b)", "cannot be negated"),
        ("!(a)-[]->(b)^-[]->(c)", "one edge"),
        ("(a)-[^a]->(b)", "name of a vertex"),
        ("(a)-[e]->(b); ()-[^e]->()", "name of an edge"),
        ("(a)-[e]->(b); (^e)", "name of an edge"),
        ("(a)-[]->(^A)", "letter case"),
        ("(a)-[*^]->(b)", "expected a length"),
        ("(a)-[*^0]->(b)", "expected a length"),
        ("(a)-[*^..3]->(b)", "expected a length"),
        ("(a)-[*1..^]->(b)", "expected a length"),
        ("(a)-[*^99999999999]->(b)", "expected a length"),
        ("(a)-[*3..^2]->(b)", "shorter length"),
        ("(a)-[*1..30]->(b)^-[*1..30]->(c)", "combinations"),
    ],
)
def test_a_bad_pattern_is_pointed_at(graph, pattern, problem):
    place, pattern = pattern.index("^"), pattern.replace("^", "")
    with pytest.raises(shoal.InputError, match=f"column {place + 1}: .*{problem}") as caught:
        graph.find(pattern)
    assert str(caught.value).endswith(f"\n    {pattern}\n    {' ' * place}^")


def test_a_pattern_of_several_lines(graph):
    assert graph.find("\n(a) - [ ] -> (b);\n\t(b)-[]->(a);\n").count() == 2
    with pytest.raises(shoal.InputError, match=r"line 2, column 4: .*\n    \(b\)->\(a\)\n"):
        graph.find("(a)-[]->(b);\n(b)->(a)")


@pytest.mark.parametrize(
    ("where", "problem"),
    [
        ("", "empty"),
        (3, "as a string"),
        ("x.n >", "not an SQL expression"),
        ("true) FROM range(3) WHERE (true", "not one SQL condition"),
        ("true), (false", "not one SQL condition"),
        ("x.amount > 1", "the edge x has no column 'amount'; it has source, target, n"),
        ("q.n > 1", "no name 'q'; it has a, x, b, y, c"),
        ("n > 1", r"as in x\.n"),
        ("a.name = bob", "single quotes"),
        ("sum(x.n) > 1", "aggregate"),
    ],
)
def test_a_bad_condition_is_refused_at_once(graph, where, problem):
    with pytest.raises(shoal.InputError, match=problem):
        graph.find(CHAIN, where=where)


@pytest.mark.parametrize(
    ("pattern", "columns"),
    [
        ("(u)-[]->(v); ()-[vw]->()", "u v vw"),
        ("(u)<-[e]-(v); !(w)-[]->(u); (k)", "u e v w k"),
        ("(u)<-[e]->(v)", "u e1 e2 v"),
        ("(u)-[*1..3]-(v)", "u v"),
        ("(u)-[e*3]->(v)", "u _e1 _uv1 _e2 _uv2 _e3 v"),
        ("()-[e*2]->()", "_e1 _e2"),
        ("(u)-[e*1..2]->(v); (u)-[f*1..2]->(v)", "u _e1 _uv1 _e2 _hop v _f1 _f_uv1 _f2 _f_hop"),
        ("(select)-[1]->(é)", "select 1 é"),
    ],
)
def test_columns(graph, pattern, columns):
    assert graph.find(pattern).to_arrow().column_names == columns.split()


@pytest.mark.parametrize("pattern", [CHAIN, RING])
@pytest.mark.parametrize(
    "where",
    [
        "a != c AND x != y",
        "A.ID = 1 AND X.N BETWEEN 1 AND 2 -- a comment",
        "b.name = 'c''s' OR a.name = '; AND '",
        "a.name.upper() = 'A'",
        "a['id'] = 1",
        "len(list_filter([{'n': 7}], lambda x: x.n > 5)) = 1 AND y.n > 0",
        "len(list_filter([1, 2], lambda n: n > x.n)) = 1",
        "a.id IN (SELECT * FROM range(2))",
        "a.id IN (SELECT b.id FROM (SELECT 1 AS id) b)",
        "EXISTS (SELECT 1 FROM range(3) r(k) WHERE k = x.n + y.n)",
        "x.n < epoch(now()) AND current_date > DATE '2000-01-01'",
        "x.source = y.target OR x.n + y.n > 4",
        "a.id < b.id AND a.id != c.id",
        "x.n",
        "false",
        "NULL",
    ],
)
def test_a_condition_means_what_a_later_filter_would(graph, pattern, where):
    expected = shoal.table(graph.find(pattern).to_arrow()).filter(where).flatten()
    for found in (graph.find(pattern, where=where), graph.find(pattern).filter(where)):
        assert rows_of(found.flatten()) == rows_of(expected)
        assert found.count() == expected.count()


def test_a_random_condition_is_drawn_once():
    star = shoal.Graph([(-1, 0), *((0, leaf) for leaf in range(1, 2000))])
    assert 800 < star.find(CHAIN, where="random() < 0.5 + 0 * (x.source + y.target)").count() < 1200


def test_counts_are_exact_beyond_64_bits():
    star = shoal.Graph([(0, leaf) for leaf in range(1, 10_002)])
    assert star.find("; ".join(f"(a)-[]->(b{leaf})" for leaf in range(6))).count() == 10_001**6
    assert star.find("(a)-[]-(b)-[]-(c)-[]-(d); (e)").count() == 2 * 10_001**2 * 10_002


def test_conditions_come_first_and_vertex_columns_last(graph):
    plan = graph.find(CHAIN, where="x.n > 1 AND x.n < y.n").select("c").explain().split("\n\n")[0]
    steps = [line.strip() for line in plan.splitlines() if "join" in line or "filter" in line]
    assert steps == [
        "inner join on (c)",
        'filter (("x.n" < "y.n"))',
        "inner join on (b)",
        'filter (("x.n" > 1))',
    ]
    assert "a.name" not in plan
    plan = graph.find(RING, where="x.n > 1 AND x.n < y.n").explain()
    assert "intersect the neighbours" in plan
    assert "test x.n < y.n" in plan
    assert "filter" not in plan


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("pattern", [CHAIN, RING, "(a)-[x]->(b)-[y]->(c)-[e*1..2]->(a)"])
def test_columns_keep_their_types(tmp_path, pattern, workers):
    times = [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
    edges = {
        "source": ["p", "q", "r"],
        "target": ["q", "r", "p"],
        "at": pa.array(times, pa.timestamp("ms", "Asia/Tokyo")),
        "took": pa.array([timedelta(seconds=5), None, timedelta(days=2)], pa.duration("s")),
        'a "b".c': [[1], [], None],
    }
    with under(TINY._replace(workers=workers)), copies_allowed():
        found = shoal.Graph(edges).find(pattern, where="x.at < y.at AND x.took < INTERVAL 1 DAY")
        found.write(tmp_path / "found.parquet")
    (x,) = pq.read_table(tmp_path / "found.parquet")["x"]
    assert x.as_py() == pa.table(edges).to_pylist()[0]
    assert [x.type.field(name).type for name in ("at", "took")] == [edges["at"].type, edges["took"].type]


@pytest.mark.parametrize("pattern", [CHAIN, RING])
def test_columns_with_the_names_of_ids(pattern):
    edges = {"payer": [1, 2, 3], "payee": [2, 3, 1], "source": ["web", "app", "app"]}
    vertices = {"account": [1, 2, 3], "id": [7, 7, 8]}
    graph = shoal.Graph(edges, source="payer", target="payee", vertices=vertices, id="account")
    found = graph.find(pattern, where="a.id = b.id AND x.source = 'web' AND a != c")
    assert rows_of(found.select("a.account", "x.source", "y.payee")) == [(1, "web", 3)]


@pytest.mark.parametrize("pattern", [CHAIN, RING])
def test_ends_that_are_swapped(pattern):
    graph = shoal.Graph({"source": [1, 2, 3], "target": [2, 3, 1]}, source="target", target="source")
    assert rows_of(graph.find(pattern, where="x.source = 2").select(a="a.id", b="b.id")) == [(2, 1)]


def test_kinds():
    logins = shoal.Graph([(1, 7), (7, 7), (2, 1)], kinds=("account", "device"))
    found = logins.find("(a)-[]->(d)<-[]-(b)", where="d.kind = 'device' AND a.id.id < b.id.id")
    assert rows_of(found.select(a="a.id.id", b="b.id.id")) == [(1, 7)]


def test_the_result_is_a_table_like_any_other(graph, tmp_path):
    found = graph.find(CHAIN, distinct=True)
    assert len(found.head(2).to_arrow()) == 2
    assert rows_of(found.group_by("b.name").agg(n="count(*)")) == [("a", 1), ("b", 1), ("c's", 2)]
    assert found.union(found).cache().count() == 8
    assert shoal.Graph(found.select(source="a.id", target="c.id")).edge_count == 4
    assert "stage 1" in found.explain(run=True)
    graph.edges.write(path := tmp_path / "edges.csv")
    with pytest.raises(shoal.InputError):
        shoal.read_graph(path).find(CHAIN).write(path, overwrite=True)


@pytest.mark.parametrize("pattern", [CHAIN, RING])
def test_codes_are_compared_as_numbers(tmp_path, pattern):
    (path := tmp_path / "edges.csv").write_text("source,target,code\n1,2,1.10\n2,3,1.1\n3,1,10.5\n")
    found = shoal.read_graph(path).find(pattern, where="y.code > 2 AND x.code < y.code")
    assert rows_of(found.select(x="x.code", y="y.code")) == [("1.1", "10.5")]


def test_a_chain_orders_text_ids_as_python_does():
    ids = ["b", "B", "é", "10", "9", "", "b\U0001f41f", "b\uffff", "a" * 30, "a" * 29 + "B"]
    graph = shoal.Graph([(id, "hub") for id in ids])
    found = graph.find("(a)-[]->(h); (b)-[]->(h)", where="a.id < b.id")
    pairs = sorted((row["a"]["id"], row["b"]["id"]) for row in found.to_arrow().to_pylist())
    assert pairs == sorted((a, b) for a in ids for b in ids if a < b) and found.count() == len(pairs)
