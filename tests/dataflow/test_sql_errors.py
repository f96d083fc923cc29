"""Wherever a user gives SQL, its errors speak only of what the user wrote."""

import re

import pytest

import shoal

INTERNALS = re.compile(
    r"shoal[:_]|unnamed_subquery|input_\d|verdict|FROM clause|CAST\(|AS \"|Candidate|LINE "
)
ROWS = shoal.table({"id": ["a", "b"], "name": ["p", "q"]})


class Idle(shoal.VertexProgram[float, float]):
    def initial(self, vertex):
        return 0.0

    def compute(self, vertex, messages):
        vertex.vote_to_halt()


def graph():
    return shoal.Graph({"source": ["a"], "target": ["b"], "name": ["x"]}, vertices=ROWS)


ON_TABLES = {
    "select": lambda sql: ROWS.select(x=sql),
    "with_columns": lambda sql: ROWS.with_columns(x=sql).sample(1),
    "filter": lambda sql: ROWS.join(ROWS, "id", suffix="_r").filter(sql),
    "sort": lambda sql: ROWS.sort(sql),
    "group_by": lambda sql: ROWS.group_by(sql).agg(x="count(*)"),
    "agg": lambda sql: ROWS.group_by("name").agg(x=sql),
    "repartition": lambda sql: ROWS.repartition(2, by=sql),
    "merge_edges": lambda sql: graph().merge_edges(x=sql).edges,
}
ON_GRAPHS = {
    "edges": lambda sql: graph().subgraph(sql).edges,
    "vertices": lambda sql: graph().subgraph(vertices=sql).edges,
    "active": lambda sql: graph().run(Idle(), active=sql, compile=False),
    "initial": lambda sql: graph().pregel(sql, max, lambda *_: None, min, compile=False),
}


def message_of(use, sql):
    with pytest.raises(shoal.InputError) as raised:
        use(sql).to_arrow()
    message = str(raised.value)
    assert not INTERNALS.search(message), message
    return message


@pytest.mark.parametrize("in_stages", [False, True])
@pytest.mark.parametrize("place", ON_TABLES | ON_GRAPHS)
def test_mistakes_in_sql(place, in_stages, staged):
    staged(always_staged=in_stages)
    use = (ON_TABLES | ON_GRAPHS)[place]
    assert message_of(use, "nme > 1").startswith('there is no column "nme"; did you mean "name"')
    assert message_of(use, "name >").startswith("'name >' is not an SQL expression")
    for sql, part in {
        "ro": 'no column "ro"',
        "x.name": 'no column "x"',
        "name + 1": "+(VARCHAR",
        "name = 'a": "unterminated",
        "name::INT > 0": "name",
        "": "",
    }.items():
        assert part in message_of(use, sql)


@pytest.mark.parametrize("place", ON_GRAPHS)
def test_an_expression_on_a_graph_gives_one_value_a_row(place):
    assert "OVER ()" in message_of(ON_GRAPHS[place], "count(*) > 0")
    assert "cannot unnest" in message_of(ON_GRAPHS[place], "unnest([1, 0])")
    message_of(ON_GRAPHS[place], "*")


def test_a_subquery_may_unnest():
    assert graph().subgraph(vertices="id IN (SELECT unnest(['a']))").vertex_count == 1
