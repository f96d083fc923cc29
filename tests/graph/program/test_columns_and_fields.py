"""Programs that read columns of strings, lists and nulls, and fields that are containers or times."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import answers, setups, under
from hypothesis import given
from hypothesis import strategies as st

import shoal

BOTH_WAYS = pytest.mark.parametrize("compiled", [True, False])
words = st.sampled_from(["", "road", "rail", "fähre", "a much longer word"])
EDGE_TYPES = pa.schema(
    {
        "source": pa.int64(),
        "target": pa.int64(),
        "kind": pa.string(),
        "stops": pa.list_(pa.int32()),
        "toll": pa.float64(),
    }
)


class Once(shoal.VertexProgram[float, int]):
    def initial(self, vertex):
        return 0

    def compute(self, vertex, messages):
        vertex.value = self.answer(vertex)
        vertex.vote_to_halt()


def score(kind, stops, toll, tags):
    known = sum(stop for stop in stops if stop is not None) if stops else -1
    return (len(kind) if kind in tags else 100) + known + (0.5 if toll is None else toll)


class Scores(Once):
    def answer(self, vertex):
        tags = vertex.data.tags
        return sum(score(edge.data.kind, edge.data.stops, edge.data.toll, tags) for edge in vertex.edges)


class GatheredScores(shoal.GASProgram[float, float]):
    combiner, gather_edges = sum, "out"

    def initial(self, vertex):
        return 0

    def gather(self, vertex, edge, neighbor):
        return score(edge.data.kind, edge.data.stops, edge.data.toll, neighbor.data.tags)

    def apply(self, vertex, total):
        return total or 0


ends = st.integers(0, 7)
stops = st.none() | st.lists(st.none() | st.integers(0, 9), max_size=3)
edges = st.lists(st.tuples(ends, ends, words, stops, st.none() | st.integers(0, 9).map(float)), max_size=40)


@BOTH_WAYS
@pytest.mark.parametrize(("program", "end"), [(Scores, 0), (GatheredScores, 1)])
@examples(12)
@given(edges, st.lists(st.lists(words, max_size=3), min_size=8, max_size=8), setups)
def test_columns_of_strings_lists_and_nulls(compiled, program, end, rows, tags, setup):
    rows = [*rows, (0, 1, "rail", None, None), (1, 0, "road", [None], 2.0)]  # so that it compiles once
    table = pa.table(list(map(list, zip(*rows, strict=True))), schema=EDGE_TYPES)
    with under(setup):
        graph = shoal.Graph(
            table, vertices=pa.table({"id": range(8), "tags": pa.array(tags, pa.list_(pa.string()))})
        )
        found = answers(graph.run(program(), compile=compiled))
    assert found == {v: sum(score(*row[2:], tags[row[end]]) for row in rows if row[0] == v) for v in range(8)}


@BOTH_WAYS
def test_a_null_that_is_not_tested_for_is_named(compiled):
    class Tolls(Once):
        def answer(self, vertex):
            return sum(edge.data.toll for edge in vertex.edges)

    graph = shoal.Graph({"source": [1, 2], "target": [2, 3], "toll": [1.5, None]})
    with pytest.raises(
        shoal.InputError, match=r"column 'toll' is null for the edge 2 -> 3, and Tolls.compute"
    ):
        graph.run(Tolls(), compile=compiled)


@dataclass
class Rates:
    base: float
    by_kind: dict[str, float]


@dataclass
class Prices(Once):
    seeds: set[shoal.VertexId]
    bonus: dict[shoal.VertexId, float]
    rates: Rates
    grid: list[list[int]]
    closed: frozenset[str] = frozenset()
    names: list[str] = field(default_factory=list)

    def answer(self, vertex):
        price = self.bonus.get(vertex.id, 0) + 1000 * (vertex.id in self.seeds) + sum(self.grid[vertex.index])
        for edge in vertex.edges:
            if edge.data.kind not in self.closed:
                price += self.rates.by_kind.get(edge.data.kind, self.rates.base)
        return price + len(self.names)


RAILWAY = {"source": [100, 100, 7], "target": [7, 50, 50], "kind": ["rail", "road", "bus"]}


@BOTH_WAYS
def test_fields_that_are_containers(compiled):
    def prices(*fields):
        return answers(shoal.Graph(RAILWAY).run(Prices(*fields), compile=compiled))

    rates = Rates(0.5, {"rail": 20.0, "road": 40.0})
    assert prices({100}, {7: 0.25}, rates, [[1, 2], [], [4]], frozenset({"road"}), ["x"]) == {
        7: 4.75,
        50: 1,
        100: 1025,
    }
    assert prices(set(), {}, rates, [[], [], []]) == {7: 0.5, 50: 0, 100: 60}


@pytest.mark.parametrize("compiled", [None, False])
@pytest.mark.parametrize("seeds", [{100}, {100: 1.0}])
@pytest.mark.filterwarnings("ignore:.*runs interpreted")
def test_an_id_is_never_silently_missed_among_plain_ones(seeds, compiled):
    @dataclass
    class Seeded(Once):
        seeds: object

        def answer(self, vertex):
            return vertex.id in self.seeds

    with pytest.raises(shoal.ProgramError, match=r"shoal\.VertexId"):
        shoal.Graph(RAILWAY).run(Seeded(seeds), compile=compiled)


@BOTH_WAYS
def test_the_master_can_change_a_container(compiled):
    class Learns(shoal.VertexProgram[int, int]):
        def __init__(self):
            self.seen = {-1: 5}

        def initial(self, vertex):
            return 0

        def compute(self, vertex, messages):
            vertex.value += sum(self.seen.values())

        def master(self, control):
            self.seen[control.superstep] = 10
            if control.superstep == 2:
                control.halt()

    assert set(answers(shoal.Graph(RAILWAY).run(Learns(), compile=compiled)).values()) == {15 + 25}


@BOTH_WAYS
@pytest.mark.parametrize("stride", [1, 2])
def test_the_master_can_change_a_number_or_an_array_in_just_some_supersteps(compiled, stride):
    class Adds(shoal.VertexProgram[int, int]):
        def __init__(self):
            self.scale, self.terms = 1, np.ones(4, np.int64)[::stride]

        def initial(self, vertex):
            return 0

        def compute(self, vertex, messages):
            vertex.value += self.scale * self.terms[1]

        def master(self, control):
            if control.superstep == 2:
                self.scale = 10
            if control.superstep == 4:
                self.terms[1] = 10
            if control.superstep == 6:
                self.terms = np.full(2, 100)
            if control.superstep == 8:
                control.halt()

    assert set(answers(shoal.Graph(RAILWAY).run(Adds(), compile=compiled)).values()) == {2222}


@dataclass
class Recent(Once):
    since: datetime | date
    window: timedelta

    def answer(self, vertex):
        late = [
            edge.data.at - self.since
            for edge in vertex.edges
            if self.since <= edge.data.at < self.since + self.window
        ]
        return sum(wait / self.window for wait in late) + (2 * self.window).total_seconds()


@BOTH_WAYS
@pytest.mark.parametrize("since", [datetime(2024, 3, 1), datetime(2024, 3, 1, tzinfo=UTC), date(2024, 3, 1)])
def test_fields_that_are_times(since, compiled):
    times = [datetime(2024, 2, 29, 23), datetime(2024, 3, 1, 12), datetime(2024, 3, 3)]
    graph = shoal.Graph({"source": [1, 1, 1], "target": [2, 2, 2], "at": times})
    assert answers(graph.run(Recent(since, timedelta(days=2)), compile=compiled)) == {
        1: 345_600.25,
        2: 345_600,
    }


def test_an_interpreted_program_still_sees_the_parts_of_a_time():
    class Parts(Recent):
        def answer(self, vertex):
            assert datetime(2024, 1, 1) < self.since == datetime(2024, 3, 1) and self.window > timedelta(0)
            return (self.since + self.window).day + self.window.days + (self.since - timedelta(1)).month / 4

    graph = shoal.Graph({"source": [1], "target": [1]})
    assert answers(graph.run(Parts(datetime(2024, 3, 1), timedelta(days=2)), compile=False)) == {1: 5.5}


class Strength(shoal.VertexProgram[float, float]):
    def initial(self, vertex):
        return 0.0

    def compute(self, vertex, messages):
        vertex.value = float(sum(edge.weight for edge in vertex.edges))
        vertex.vote_to_halt()


@pytest.mark.parametrize("compile", [True, False])
def test_reading_weights_that_were_not_named_warns(compile):
    pairs = {"source": ["a"], "target": ["b"], "score": [0.5]}
    with pytest.warns(shoal.ShoalWarning, match="every edge weighs 1 in Strength.*--weight score"):
        shoal.Graph(pairs).run(Strength(), compile=compile)
    for weight, strength in (("score", 0.5), (False, 1)):
        assert answers(shoal.Graph(pairs, weight=weight).run(Strength(), compile=compile))["a"] == strength
