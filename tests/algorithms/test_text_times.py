"""Conditions of patterns and searches on times that are text."""

import pytest

import shoal

CHAIN = "(a)-[x]->(b)-[y]->(c)"
#: Each list is 8:00, 9:00 and 10:00, and is not in that order as text.
PLAIN = ["2024-01-01T08:00", "2024-01-01 09:00:00", "2024-01-01 10:00:00.000"]
ZONED = ["2024-01-01T10:00:00+02:00", "2024-01-01T09:00:00Z", "2024-01-01T05:00:00-05:00"]


def ring(times):
    return shoal.Graph({"source": ["p", "q", "r", "r"], "target": ["q", "r", "p", "s"], "t": [*times, None]})


def firsts(matches):
    return sorted(matches.select("a.id").to_arrow()["id"].to_pylist())


@pytest.mark.parametrize("times", [PLAIN, ZONED])
def test_iso_text_is_compared_as_times(times):
    graph = ring(times)
    for where in (
        "x.t < y.t",
        "y.t - x.t = INTERVAL 1 HOUR",
        "y.t BETWEEN x.t AND x.t + INTERVAL 1 DAY",
        "x.t < y.t OR x = y",
        f"x.t <= '{times[1]}'",
    ):
        assert firsts(graph.find(CHAIN, where=where).filter("y.t IS NOT NULL").distinct()) == ["p", "q"]
    assert graph.find(CHAIN + "-[z]->(a)", where="x.t < y.t AND y.t < z.t").count() == 1


def test_other_text_stays_text():
    assert firsts(ring([*PLAIN[:2], "soon"]).find(CHAIN, where="x.t < y.t")) == ["q"]
    assert firsts(ring(PLAIN).find("(a)-[x]->()", where="x.t > '2024-01'")) == ["p", "q", "r"]
    assert ring(PLAIN).subgraph(edges="t IS NULL").find(CHAIN, where="x.t = upper(y.t)").count() == 0


@pytest.mark.parametrize("times", [PLAIN, ZONED])
def test_a_search_compares_them_as_times_too(times):
    near = ring(times).neighborhoods("p", 3, where=f"T <= '{times[1]}' AND source != 's'")
    assert near.to_arrow()["id"].to_pylist() == ["p", "q", "r"]
    assert ring(times).neighborhoods("p", 3, where=f"t < '{times[1]}'").count() == 2


def test_times_of_which_only_some_have_an_offset_are_refused():
    graph = ring([*PLAIN[:2], ZONED[2]])
    with pytest.raises(shoal.InputError, match="'t' has times with an offset from UTC and times without"):
        graph.find(CHAIN, where="x.t < y.t")
    assert graph.find(CHAIN, where="x.t::TIMESTAMPTZ != y.t::TIMESTAMPTZ").count() == 3
