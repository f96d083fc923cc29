"""Programs that change the graph or its edges' values, against a plain reference."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import TINY, Sample, answers, graph_of, setups, stops, under, with_a_break
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.graph.distributed.mutation import runner as mutation_runner

both_ways = pytest.mark.parametrize("compile", [True, False])
clusters = st.builds(
    lambda setup, workers: setup._replace(workers=workers), setups, st.sampled_from([2, 3, 5])
)


@dataclass
class Restless(shoal.VertexProgram[int, int, int]):
    """Every kind of change, many in conflict, chosen by a digest of all that the vertex can see."""

    salt: int

    def initial(self, vertex):
        return vertex.index * 17 + self.salt

    def initial_edge(self, edge):
        return int(edge.weight)

    def compute(self, vertex, messages):
        digest = vertex.value + vertex.vertex_count + 3 * vertex.out_degree + 5 * vertex.in_degree
        for message in messages:
            digest = (digest * 31 + message) % 10_007
        for edge in vertex.in_edges:
            digest = (digest * 31 + edge.value + int(edge.weight)) % 10_007
            if digest % 11 == 0:
                edge.remove()
        vertex.value = digest
        if vertex.superstep > 4:
            vertex.vote_to_halt()
            return
        vertex.send_to_neighbors(digest)
        for edge in vertex.edges:
            digest = (digest * 31 + edge.value + (edge.other < vertex.id)) % 10_007
            if digest % 2:
                edge.value = digest % 100
            if digest % 7 == 0:
                edge.remove()
            elif digest % 7 == 1:
                vertex.add_edge(edge.other, vertex.id, digest % 5, digest % 9)
            elif digest % 23 == 2:
                vertex.remove_vertex(edge.other)
            elif digest % 23 == 3:
                vertex.add_vertex(edge.other, digest)
        if digest % 3 == 0:
            new = 100 + vertex.superstep * 10 + digest % 4
            vertex.add_vertex(new, digest)
            vertex.add_edge(vertex.id, new)
        if digest % 13 == 0:
            vertex.remove_vertex(vertex.id)
        if digest % 5 < 2:
            vertex.vote_to_halt()


class RestlessSum(Restless):
    combiner = sum


@dataclass(eq=False)
class Link:
    ends: tuple
    weight: float
    value: int


class Plain:
    """Pregel over lists and dicts. A VertexId is the user's id, since new ones are the greatest here."""

    def __init__(self, sample, program):
        self.program, self.directed = program, sample.directed
        self.edges = [Link(ends=(s, t), weight=w, value=int(w)) for s, t, w in sample.edges]
        self.values = {it: at * 17 + program.salt for at, it in enumerate(sorted(sample.vertices))}
        self.dropped = self.ignored = self.superstep = 0
        active, inboxes = set(self.values), {}
        while active:
            self.sent, self.asked, self.written, awake = [], [], {}, set()
            for id in sorted(active):
                vertex = self.vertex(id)
                program.compute(vertex, inboxes.get(id, []))
                self.values[id] = vertex.value
                awake |= set() if vertex.halted else {id}
            awake |= self.barrier()
            inboxes = {}
            for target, message in self.sent:
                inboxes.setdefault(target, []).append(message)
            if program.combiner:
                inboxes = {id: [sum(messages)] for id, messages in inboxes.items()}
            self.dropped += sum(len(messages) for id, messages in inboxes.items() if id not in self.values)
            active, self.superstep = (awake | set(inboxes)) & set(self.values), self.superstep + 1

    def vertex(self, id):
        run, drafts = self, {}

        class Edge:
            def __init__(self, edge):
                self.edge, self.weight, self.other = edge, edge.weight, edge.ends[edge.ends[0] == id]

            def write(self, value):
                drafts[self.edge] = value
                if run.written.get(self.edge, (id,))[0] == id:
                    run.written[self.edge] = id, value

            value = property(lambda self: drafts.get(self.edge, self.edge.value), write)

            def remove(self):
                run.asked.append(("remove_edge", self.edge))

        outward, inward = (
            [Edge(it) for it in self.edges if it.ends[end] == id or (not self.directed and id in it.ends)]
            for end in (0, 1)
        )
        vertex = SimpleNamespace(id=id, value=self.values[id], edges=outward, in_edges=inward, halted=False)
        vertex.superstep, vertex.vertex_count = self.superstep, len(self.values)
        vertex.out_degree, vertex.in_degree = len(outward), len(inward)
        vertex.vote_to_halt = lambda: setattr(vertex, "halted", True)
        vertex.send_to_neighbors = lambda message: self.sent.extend((it.other, message) for it in outward)
        for name in ("add_edge", "add_vertex", "remove_vertex"):
            setattr(vertex, name, lambda *arguments, name=name: self.asked.append((name, *arguments)))
        return vertex

    def barrier(self):
        def asked(name):
            return [arguments for what, *arguments in self.asked if what == name]

        for edge, (_, value) in self.written.items():
            edge.value = value
        for (id,) in asked("remove_vertex"):
            self.values.pop(id, None)
        self.edges = [
            edge
            for edge in self.edges
            if set(edge.ends) <= set(self.values) and [edge] not in asked("remove_edge")
        ]
        born = set()
        for id, value in asked("add_vertex"):
            self.ignored += id in self.values
            born |= {id} - set(self.values)
            self.values.setdefault(id, value)
        for source, target, *rest in asked("add_edge"):
            weight, value = rest or (1, 0)
            if source in self.values and target in self.values:
                self.edges.append(Link(ends=(source, target), weight=weight, value=value))
            else:
                self.ignored += 1
        return born


@st.composite
def numbered_samples(draw):
    vertices = draw(st.lists(st.integers(-20, 60), min_size=1, max_size=20, unique=True))
    end = st.sampled_from(vertices)
    return Sample(
        vertices, draw(st.lists(st.tuples(end, end, st.integers(0, 9)), max_size=70)), draw(st.booleans())
    )


@both_ways
@pytest.mark.parametrize("program", [Restless, RestlessSum])
@given(sample=numbered_samples(), setup=setups, later=setups, stop=stops, salt=st.integers(0, 999))
@examples(20)
def test_every_change_is_the_plain_one(program, compile, sample, setup, later, stop, salt):
    with under(setup):
        graph = sample.graph()
        before = answers(graph.degrees()), graph.edges.to_arrow()
        result = graph.run(program(salt), compile=compile)
        assert (answers(graph.degrees()), graph.edges.to_arrow()) == before
    again = with_a_break(lambda: graph.run(program(salt), compile=compile), stop, setup, later)
    assert (answers(again), again.counters) == (answers(result), result.counters)
    assert again.edges.to_arrow() == result.edges.to_arrow()
    assert again.graph.edges.to_arrow() == result.graph.edges.to_arrow()
    plain = Plain(sample, program(salt))
    assert (list(answers(result).items()), result.supersteps) == (
        sorted(plain.values.items()),
        plain.superstep,
    )
    columns = [
        *result.edges.to_arrow().to_pydict().values(),
        result.graph.edges.to_arrow()["weight"].to_pylist(),
    ]
    assert list(zip(*columns, strict=True)) == [(*it.ends, it.value, it.weight) for it in plain.edges]
    counts = [result.counters.get(name, 0) for name in ("dropped_messages", "ignored_additions")]
    assert counts == [plain.dropped, plain.ignored]


class Known(NamedTuple):
    digest: int
    #: The last vertex that it heard of, which need not be a neighbour or be left.
    last: shoal.VertexId


@dataclass
class Gossip(shoal.VertexProgram[Known, shoal.VertexId]):
    """It only broadcasts at first. Then it adds ids all over the range, and sends to any vertex."""

    salt: int

    def initial(self, vertex):
        return Known(vertex.index + self.salt, vertex.id)

    def master(self, control):
        if control.superstep == 4:
            control.activate_all()

    def compute(self, vertex, messages):
        digest, last = vertex.value
        for message in messages:
            digest, last = (digest * 31 + (message < last)) % 10_007, message
        digest = (digest * 31 + vertex.vertex_count + vertex.in_degree + vertex.index) % 10_007
        vertex.value = Known(digest, last)
        vertex.vote_to_halt()
        if vertex.superstep > 6:
            return
        vertex.send_to_neighbors(vertex.id)
        if vertex.superstep > 1:
            vertex.send(last, vertex.id)
            if digest % 2:
                new = digest % 150 - 50
                vertex.add_vertex(new, Known(digest, vertex.id))
                vertex.add_edge(new, last, digest % 3)
            elif digest % 5 == 0:
                vertex.remove_vertex(last)


class GossipMax(Gossip):
    combiner = max


class GossipLatest(Gossip):
    def combiner(self, first, second):
        return second


def outcome(result):
    tables = result, result.graph.edges, result.graph.vertices, result.graph.degrees()
    return [table.to_arrow() for table in tables], result.counters, result.supersteps


@both_ways
@pytest.mark.parametrize("program", [Restless, Gossip, GossipMax, GossipLatest])
@given(
    sample=numbered_samples(),
    setup=clusters,
    later=clusters,
    stop=st.integers(0, 6),
    salt=st.integers(0, 999),
)
@examples(8)
def test_workers_change_the_graph_as_one_machine_does(program, compile, sample, setup, later, stop, salt):
    result = with_a_break(lambda: sample.graph().run(program(salt), compile=compile), stop, setup, later)
    assert outcome(result) == outcome(sample.graph().run(program(salt), compile=False))


class Peel(shoal.VertexProgram[shoal.VertexId, bool]):
    """Removes vertices of fewer than two light edges, until none is left. Each remembers a lost neighbour."""

    def initial(self, vertex):
        return shoal.NO_VERTEX

    def compute(self, vertex, messages):
        if vertex.superstep == 0:
            vertex.value = min([edge.other for edge in vertex.edges], default=shoal.NO_VERTEX)
        if sum(edge.data.load < vertex.data.limit for edge in vertex.edges) < 2:
            vertex.remove_vertex(vertex.id)
            vertex.send_to_neighbors(True)
        vertex.vote_to_halt()


@both_ways
def test_columns_and_ids_follow_the_changed_graph(compile, tmp_path):
    edges = {"source": [*"abcde", "c"], "target": [*"bcdec", "f"], "load": [1, 2, 3, 4, 5, 6]}
    vertices = {"id": [*"abcdef"], "limit": [9] * 6, "name": [*"ABCDEF"]}
    result = shoal.Graph(edges, vertices=vertices, directed=False).run(Peel(), compile=compile)
    assert answers(result) == {"c": "b", "d": "c", "e": "c"}
    result.graph.save(tmp_path / "left.shoal")
    left = shoal.read_graph(tmp_path / "left.shoal")
    assert left.vertices.to_arrow()["name"].to_pylist() == [*"CDE"]
    assert left.edges.to_arrow()["load"].to_pylist() == [3, 4, 5]
    assert answers(left.triangles()) == {"c": 1, "d": 1, "e": 1}


class Grow(shoal.VertexProgram[shoal.Array[int], int, shoal.Array[float]]):
    """A chain that gains a vertex in each superstep, with ids that fall."""

    def initial(self, vertex):
        return np.array([50, 0])

    def initial_edge(self, edge):
        return np.zeros(2)

    def compute(self, vertex, messages):
        if not vertex.out_degree and vertex.value[0] > 0:
            new = vertex.value[0] - 1
            vertex.add_vertex(new, vertex.value + np.array([-1, 1]))
            vertex.add_edge(vertex.id, new, 0.5, np.full(2, 1.0 * new))
        vertex.vote_to_halt()


@both_ways
def test_a_graph_that_keeps_growing(compile):
    result = graph_of((99, 50)).run(Grow(), compile=compile)
    assert list(answers(result).items()) == [(id, [id, 50 - id]) for id in range(51)] + [(99, [50, 0])]
    assert result.edges.to_arrow()["value"].to_pylist()[1:] == [[id, id] for id in range(49, -1, -1)]
    assert answers(result.graph.shortest_paths(99))[0] == 26


@dataclass
class Once(shoal.VertexProgram[int, int]):
    change: object

    def initial(self, vertex):
        return 0

    def compute(self, vertex, messages):
        if vertex.superstep == 0:
            self.change(vertex)
        else:
            vertex.value = vertex.data.size + sum(edge.data.load for edge in vertex.edges)
            vertex.vote_to_halt()


@pytest.mark.parametrize(
    ("ids", "change", "message"),
    [
        (["a", "b"], lambda it: it.add_vertex(3, 0), "ids are string"),
        ([1, 2], lambda it: it.add_edge(it.id, 7), "at vertex 1, named 7, which has never been a vertex"),
        ([1, 2], lambda it: it.remove_vertex(shoal.NO_VERTEX), "NO_VERTEX cannot be"),
        ([1, 2], lambda it: it.add_vertex("c", 0), "expected a VertexId or a 64-bit integer"),
        (pa.array([1, 2], pa.uint8()), lambda it: it.add_vertex(257, 0), "ids are uint8"),
        ([1, 2], lambda it: it.add_vertex(3, 0), "a vertex that the program added has no data"),
        ([1, 2], lambda it: it.add_edge(2, 1, value=3), "third type parameter"),
        ([1, 2], lambda it: it.add_edge(2, 1), "an edge that the program added has no data"),
    ],
)
@pytest.mark.parametrize("workers", [0, 3])
def test_mistakes_are_explained(ids, change, message, workers):
    with under(TINY._replace(workers=workers)):
        graph = shoal.Graph(
            {"source": ids[:1], "target": ids[1:], "load": [1]}, vertices={"id": ids, "size": [1, 2]}
        )
        with pytest.raises(shoal.ProgramError, match=message):
            graph.run(Once(change), compile=False)


@pytest.mark.parametrize("workers", [0, 3])
def test_columns_stay_with_their_rows_among_added_ones(workers):
    def change(vertex):
        if vertex.index == 0:
            vertex.add_vertex(3, 0)
            vertex.add_vertex(9, 0)
            vertex.add_edge(9, 3)
            vertex.add_edge(4, 9)
            vertex.remove_vertex(2)

    ids = pa.array([2, 4, 2**63, 2**64 - 1], pa.uint64())
    edges = {"source": ids[:3], "target": ids[1:], "road": [*"abc"]}
    with under(TINY._replace(workers=workers)), pytest.warns(shoal.ShoalWarning, match="converged"):
        graph = shoal.Graph(edges, vertices={"id": ids, "name": [*"ABCD"]})
        left = graph.run(Once(change), max_supersteps=1, compile=False).graph
    assert left.vertices.to_arrow().to_pydict() == {
        "id": [3, 4, 9, 2**63, 2**64 - 1],
        "name": [None, "B", None, "C", "D"],
    }
    assert left.edges.to_arrow().to_pydict() == {
        "source": [4, 2**63, 9, 4],
        "target": [2**63, 2**64 - 1, 3, 9],
        "road": ["b", "c", None, None],
    }


class Sprout(shoal.VertexProgram[int, int]):
    """One vertex asks for a long path, all of whose ids lie beyond the graph's."""

    def initial(self, vertex):
        return 0

    def compute(self, vertex, messages):
        for id in range(2, 1000 if vertex.index == 0 else 0):
            vertex.add_vertex(id, 0)
            vertex.add_edge(id - 1, id)
        vertex.vote_to_halt()


def test_workers_share_what_is_added(monkeypatch):
    held, changed_shard = [], mutation_runner.changed_shard

    def counting(changed):
        left, indexes = changed_shard(changed)
        held.append((changed.placement.local_count, len(changed.ends[0]), len(left.ids.own), len(left.edges)))
        return left, indexes

    monkeypatch.setattr(mutation_runner, "changed_shard", counting)
    with under(TINY._replace(workers=8)):
        assert len(answers(graph_of((0, 1)).run(Sprout(), compile=False))) == 1000
    # A worker has an eighth of the vertices, each with two edges and two ghosts.
    assert (np.max(held, 0) <= [380, 252, 125, 125]).all()


def test_new_weights_spare_a_column_that_was_ignored():
    graph = shoal.Graph({"source": [1], "target": [2], "weight": [10]}, weight=False)
    with pytest.warns(shoal.ShoalWarning, match="converged"):
        result = graph.run(
            Once(lambda it: it.index or it.add_edge(2, 1, 7.0)), max_supersteps=1, compile=False
        )
    assert result.graph.edges.select("weight", "new_weight").to_arrow().to_pydict() == {
        "weight": [10, None],
        "new_weight": [1, 7],
    }
