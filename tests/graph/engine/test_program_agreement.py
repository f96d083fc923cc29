"""Compiled, interpreted and a plain Pregel agree, for any workers, partitions and block size."""

import copy
from collections import defaultdict
from functools import partial, reduce
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from effort import examples
from graphs import answers, samples, setups, stops, under, with_a_break
from hypothesis import given
from programs import example

import shoal

Distance = example("distance")["Distance"]


class Mixed(shoal.VertexProgram[int, int]):
    """Broadcasts, some twice, beside point messages; with aggregators and a master that wakes everyone."""

    combiner = sum
    aggregators = {"total": shoal.Sum(int), "peak": shoal.Max(int, persistent=True), "phase": shoal.Sum(int)}

    def initial(self, vertex):
        return vertex.index + vertex.in_degree

    def compute(self, vertex, messages):
        seen = vertex.aggregated("total") + vertex.aggregated("phase") + max(vertex.aggregated("peak"), 0)
        vertex.value = (vertex.value * 3 + sum(messages) + seen + len(messages)) % 1009
        vertex.aggregate("total", vertex.value)
        vertex.aggregate("peak", vertex.value)
        if vertex.superstep % 4 < 2:
            for _ in range(vertex.value % 3):
                vertex.send_to_neighbors(vertex.value)
            if vertex.value % 5 == 0:
                vertex.send(vertex.id, 7)
        if vertex.value % 7 or vertex.superstep % 4 > 1:
            vertex.vote_to_halt()

    def master(self, control):
        control.set("phase", control.superstep * 2)
        if control.superstep in (3, 4):
            control.activate_all()


class Note(NamedTuple):
    sender: shoal.VertexId
    amount: float


class Record(NamedTuple):
    digest: int
    last: shoal.VertexId
    heard: bool


class InOrder(shoal.VertexProgram[Record, Note]):
    """No combiner, and a value that depends on the order of messages and of edges."""

    def initial(self, vertex):
        return Record(0, vertex.id, False)

    def compute(self, vertex, messages):
        digest = vertex.value.digest
        for note in messages:
            digest = (digest * 31 + int(note.amount * 8)) % 1_000_003
        if messages:
            vertex.value = vertex.value._replace(digest=digest, last=messages[-1].sender, heard=True)
        if vertex.superstep == 0:
            vertex.send_to_neighbors(Note(vertex.id, vertex.index))
            for position, edge in enumerate(vertex.in_edges):
                if edge.target != vertex.id or edge.source != edge.other:
                    raise ValueError("the edge is the wrong way round")
                edge.send(Note(vertex.id, edge.weight + position))
        elif vertex.superstep == 1:
            vertex.send(vertex.value.last, Note(vertex.id, digest))
        vertex.vote_to_halt()


class FirstOfTies(shoal.VertexProgram[shoal.VertexId, Note]):
    """A combiner that is not commutative, so that any order but the senders' would show."""

    def initial(self, vertex):
        return vertex.id

    def combiner(self, first, second):
        return first if first.amount >= second.amount else second

    def compute(self, vertex, messages):
        for note in messages:
            vertex.value = note.sender
        if vertex.superstep < 2:
            vertex.send_to_neighbors(Note(vertex.value, vertex.out_degree % 2))
        vertex.vote_to_halt()


class Nearest(NamedTuple):
    hops: int
    origin: shoal.VertexId


class Voronoi(shoal.VertexProgram[Nearest, Nearest]):
    combiner = min

    def initial(self, vertex):
        return Nearest(99, vertex.id)

    def compute(self, vertex, messages):
        is_seed = vertex.superstep == 0 and vertex.index % 5 == 0
        best = Nearest(0, vertex.id) if is_seed else min(messages, default=vertex.value)
        if best < vertex.value:
            vertex.value = best
            vertex.send_to_neighbors(Nearest(best.hops + 1, best.origin))
        vertex.vote_to_halt()


class Smooth(shoal.VertexProgram[shoal.Array[float], shoal.Array[float]]):
    """Arrays: changed in place after sending, and read after a new value replaced them."""

    combiner = sum

    def initial(self, vertex):
        return np.arange(3.0) + vertex.index

    def compute(self, vertex, messages):
        old = vertex.value
        for message in messages:
            vertex.value = message + 1
        vertex.value[0] += old[1]
        if vertex.superstep < 3:
            vertex.send_to_neighbors(vertex.value)
            vertex.send(vertex.id, old[::-1])
            vertex.value[2] = -1.0
        vertex.vote_to_halt()


def plain_pregel(program, sample):
    """Pregel over dicts, with the user's own ids, sharing no code with Shoal."""
    ids = sorted(sample.vertices)
    sent, aggregated, contributed = defaultdict(list), {}, defaultdict(list)
    merges = {"sum": (lambda one, other: one + other, 0), "max": (max, -(2**63))}
    state = SimpleNamespace(superstep=0, awake=set(ids))

    def send(target, message):
        sent[target].append(copy.deepcopy(message))

    def edge(source, target, weight, other):
        return SimpleNamespace(
            source=source, target=target, weight=weight, other=other, send=lambda it: send(other, it)
        )

    def read(name):
        return aggregated.get(name, merges[program.aggregators[name]._rule.merge][1])

    class Vertex:
        superstep = property(lambda self: state.superstep)

        def __init__(self, vertex):
            self.id, self.index, self.send, self.aggregated = vertex, ids.index(vertex), send, read
            self.edges = [edge(*arc, arc[1]) for arc in sample.arcs() if arc[0] == vertex]
            self.in_edges = [edge(*arc, arc[0]) for arc in sample.arcs() if arc[1] == vertex]
            self.out_degree, self.in_degree = len(self.edges), len(self.in_edges)
            self.aggregate = lambda name, value: contributed[name].append(value)
            self.vote_to_halt = lambda: state.awake.discard(vertex)
            self.send_to_neighbors = lambda message: [it.send(message) for it in self.edges]
            self.value = program.initial(self)

    vertices = {vertex: Vertex(vertex) for vertex in ids}
    combine = merges["sum"][0] if program.combiner is sum else program.combiner
    while True:
        wake = lambda: state.awake.update(ids)  # noqa: E731
        program.master(
            SimpleNamespace(superstep=state.superstep, set=aggregated.__setitem__, activate_all=wake)
        )
        state.awake.update(sent)
        if not state.awake:
            break
        inboxes = {vertex: [reduce(combine, mail)] if combine else mail for vertex, mail in sent.items()}
        sent.clear()
        for vertex in sorted(state.awake):
            program.compute(vertices[vertex], inboxes.get(vertex, []))
        for name, aggregator in program.aggregators.items():
            merge, nothing = merges[aggregator._rule.merge]
            aggregated[name] = reduce(
                merge, contributed.pop(name, []), read(name) if aggregator._rule.persistent else nothing
            )
        state.superstep += 1
    values = {
        it.id: it.value.tolist() if isinstance(it.value, np.ndarray) else it.value for it in vertices.values()
    }
    return values, state.superstep, aggregated


@pytest.mark.parametrize("cls", [Distance, Mixed, InOrder, FirstOfTies, Voronoi, Smooth])
@examples(20)
@given(samples(), setups, setups, stops)
def test_compiled_interpreted_and_plain_agree(cls, sample, setup, later, stop):
    program = cls(sample.vertices[0]) if cls is Distance else cls()
    expected = plain_pregel(program, sample)
    with under(setup):
        graph = sample.graph()
    for compiled in (True, False):
        result = with_a_break(partial(graph.run, program, compile=compiled), stop, setup, later)
        assert (answers(result), result.supersteps, result.aggregates) == expected
        assert result.converged


class Draws(shoal.VertexProgram[shoal.Array[float], float]):
    def initial(self, vertex):
        return np.full(5, vertex.random())

    def compute(self, vertex, messages):
        vertex.value[1 + 2 * vertex.superstep] = vertex.random()
        vertex.value[2 + 2 * vertex.superstep] = vertex.random()
        if vertex.superstep == 1:
            vertex.vote_to_halt()


@examples(10)
@given(samples(), setups)
def test_random_numbers_depend_only_on_seed_vertex_and_superstep(sample, setup):
    expected = answers(sample._replace(edges=[]).graph().run(Draws(), seed=5, compile=False))
    with under(setup):
        assert answers(sample.graph().run(Draws(), seed=5, compile=True)) == expected


def test_random_numbers_are_distinct_and_uniform():
    graph = shoal.Graph({"source": np.arange(4000), "target": np.arange(4000)})
    draws = np.array([list(answers(graph.run(Draws(), seed=seed)).values()) for seed in (0, 1)])
    assert len(np.unique(draws)) == draws.size
    counts, _ = np.histogram(draws, 10, (0, 1))
    assert counts.sum() == draws.size and counts.min() > 3800
    assert np.abs(np.corrcoef(np.hstack(draws).T) - np.eye(10)).max() < 0.06
