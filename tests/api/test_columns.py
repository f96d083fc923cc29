"""Columns in programs, `with_vertices` and `subgraph`."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from effort import examples
from graphs import SMALL, TINY, answers, samples, setups, under
from hypothesis import given

import shoal
from shoal.dataflow.table import from_source
from shoal.formats.source import MemorySource

BOTH_WAYS = pytest.mark.parametrize("compiled", [True, False])
EDGES = pa.table(
    {
        "left": ["a", "b", "c", "a"],
        "right": ["b", "c", "a", "d"],
        "score": pa.array([0.5, 1.0, 0.25, 2.0], pa.float32()),
        "trusted": [True, False, True, True],
        "gap": [1, None, 3, 4],
        "note": ["w", "x", "y", "z"],
    }
)
PEOPLE = pa.table(
    {
        "id": ["d", "c", "b", "a"],
        "risk": [1, 10, 100, 1000],
        "seen": pa.array(
            [datetime(1970, 1, 1, 0, 0, second, tzinfo=UTC) for second in range(4)], pa.timestamp("ns", "UTC")
        ),
        "born": [date(1970, 1, 2)] * 4,
        "place": pa.array([[0.0, 1.0], [2.0, 3.0], [4.0, 5.0], [6.0, 7.0]], pa.list_(pa.float32(), 2)),
    }
)


class Once(shoal.VertexProgram[float, float]):
    def initial(self, vertex):
        return self.read(vertex)

    def compute(self, vertex, messages):
        vertex.vote_to_halt()


class Exposure(Once):
    def read(self, vertex):
        gap = 0.0  # named like a column with a null, which is not read
        for edge in vertex.in_edges:
            if edge.data.trusted:
                gap += edge.data.score * vertex.data.risk
        return gap


class Watched(MemorySource):
    def __init__(self, table):
        super().__init__(table)
        self.read = set()

    def batches(self, columns=None):
        self.read.update(self.names if columns is None else columns)
        return super().batches(columns)


@BOTH_WAYS
def test_only_the_columns_that_a_program_uses_are_loaded(compiled):
    edges, people = Watched(EDGES), Watched(PEOPLE)
    with under(TINY):
        graph = shoal.Graph(from_source(edges), vertices=from_source(people))
        assert answers(graph.run(Exposure(), compile=compiled)) == {"a": 250, "b": 50, "c": 0, "d": 2}
    assert (edges.read, people.read) == ({"left", "right", "score", "trusted"}, {"id", "risk"})


@BOTH_WAYS
def test_times_are_microseconds_and_fixed_lists_are_arrays(compiled):
    class Reads(Once):
        def read(self, vertex):
            return vertex.data.seen + vertex.data.born + vertex.data.place[1]

    found = answers(shoal.Graph(EDGES, vertices=PEOPLE).run(Reads(), compile=compiled))
    assert (found["d"], found["a"]) == (86_400_000_001, 86_403_000_007)


@BOTH_WAYS
def test_a_null_is_an_error_that_names_it(compiled):
    class Gaps(Once):
        def read(self, vertex):
            return sum(edge.data.gap for edge in vertex.edges)

    with pytest.raises(shoal.InputError, match="row 2: column 'gap' is null for the edge 'b' -> 'c'"):
        shoal.Graph(EDGES).run(Gaps(), compile=compiled)
    assert answers(shoal.Graph(EDGES).subgraph("gap IS NOT NULL").run(Gaps(), compile=compiled))["a"] == 5
    with pytest.raises(shoal.InputError, match="column 'risk' is null for vertex 'a'"):
        shoal.Graph(EDGES).with_vertices(PEOPLE[:3]).run(Exposure(), compile=compiled)


def test_text_columns_compile_and_unknown_ones_are_named():
    class Notes(Once):
        def read(self, vertex):
            return sum(edge.data.note == "z" for edge in vertex.edges)

    found = shoal.Graph(EDGES, directed=False).run(Notes(), compile=True)
    assert answers(found) == {"a": 1, "b": 0, "c": 0, "d": 1}
    with pytest.raises(shoal.InputError, match="the vertices have no column 'risk'"):
        shoal.Graph(EDGES).run(Exposure(), compile=False)


def test_one_result_feeds_the_next_program():
    class Doubles(Once):
        def read(self, vertex):
            return 2 * vertex.data.hops

    graph = shoal.Graph(EDGES)
    extra = graph.bfs("a").union(shoal.table({"id": ["stranger"], "hops": [9]}))
    assert answers(graph.with_vertices(extra).run(Doubles())) == {"a": 0, "b": 2, "c": 4, "d": 2}


def test_subgraphs_by_condition_and_by_table():
    graph = shoal.Graph(EDGES, vertices=PEOPLE, weight="score")
    strong = graph.subgraph(edges="score > 0.4 AND \"right\" <> 'd'")
    assert answers(strong.components()) == {"a": "a", "b": "a", "c": "a", "d": "d"}
    assert answers(strong.subgraph("source = 'b'").shortest_paths("b")) == {
        "a": None,
        "b": 0,
        "c": 1,
        "d": None,
    }
    for vertices in ("risk <> 100", {"id": ["a", "c", "d", "stranger"]}):
        assert answers(graph.subgraph(vertices=vertices).run(Exposure())) == {"a": 250, "c": 0, "d": 2}
    assert answers(graph.subgraph(vertices="false").pagerank()) == {}
    assert graph.edge_count == 4
    with pytest.raises(shoal.ShoalError, match="colour"):
        graph.subgraph("colour = 1")


@examples(20)
@given(samples(), setups)
def test_a_subgraph_equals_the_graph_of_the_same_rows(sample, setup):
    kept = sample.vertices[::2]
    edges = [edge for edge in sample.edges if edge[2] < 4 and {edge[0], edge[1]} <= set(kept)]
    with under(setup):
        found = sample.graph().subgraph("weight < 4", {"id": kept}).shortest_paths(kept[0])
    assert answers(found) == answers(
        sample._replace(vertices=kept, edges=edges).graph().shortest_paths(kept[0])
    )


@pytest.mark.parametrize("workers", [0, 3])
def test_a_float32_score_meets_the_condition_that_it_prints_as(workers):
    scores = pa.array([0.9, 0.89], pa.float32())
    with under(SMALL._replace(workers=workers)):
        graph = shoal.Graph(pa.table({"source": [1, 2], "target": [2, 3], "weight": scores}))
        assert answers(graph.subgraph("weight >= 0.9").components()) == {1: 1, 2: 1, 3: 3}
        assert answers(graph.shortest_paths(1))[2] == scores[0].as_py()
        with pytest.warns(shoal.ShoalWarning, match="no edge between two vertices weighs 90 or more"):
            graph.components(thresholds=[90, 95])
