"""Loops over edges that are pulled, dense supersteps and thin ones give what the interpreter gives."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from effort import examples
from graphs import Setup, answers, graph_of, samples, setups, stops, under, with_a_break
from hypothesis import given

import shoal
from shoal.algorithms.generate import grid, rmat
from shoal.graph.engine.pregel.edge_formulas import EdgeLoops
from shoal.graph.engine.pregel.edge_loops import rewrite_loops
from shoal.graph.tuning import Tuning
from shoal.jit.program import NativeProgram


class Rounds(shoal.VertexProgram[float, float]):
    combiner = sum

    def initial(self, vertex):
        return float(vertex.index % 5)

    def compute(self, vertex, messages):
        vertex.value = (vertex.value + sum(messages) + len(messages)) % 7
        if vertex.superstep < 4 and vertex.value != 3:
            self.spread(vertex)
        if vertex.superstep >= 4 or vertex.index % 3:
            vertex.vote_to_halt()


class Affine(Rounds):
    """Integer operands; the same loop twice in a superstep; and a second formula."""

    def spread(self, vertex):
        for _ in range(1 + vertex.index % 2):
            for edge in vertex.edges:
                edge.send(vertex.out_degree - vertex.value * edge.weight / 2)
        if vertex.superstep == 2:
            for edge in vertex.edges:
                edge.send(edge.weight + 1)


class Widest(Rounds):
    combiner = max

    def spread(self, vertex):
        for edge in vertex.edges:
            edge.send(max(min(vertex.value, edge.weight), 0.5) + 1 / (edge.weight + 1))


class Same(Rounds):
    combiner = min

    def spread(self, vertex):
        for edge in vertex.edges:
            edge.send(vertex.value + 8 // len(vertex.edges))


class Single(Rounds):
    """NumPy multiplies these as float32."""

    combiner = min

    def spread(self, vertex):
        share = np.float32(vertex.value + 0.1)
        for edge in vertex.edges:
            edge.send(share * edge.weight)


@pytest.mark.parametrize(
    "program", [Affine(), Widest(), Same(), Single()], ids=lambda one: type(one).__name__
)
@examples(40)
@given(samples(), setups, stops, setups)
def test_a_rewritten_loop_sends_what_python_would(program, sample, setup, stop, later):
    with under(Setup(1, Tuning(pull_share=2.0))):
        expected = answers(sample.graph().run(program, compile=False))
    found = with_a_break(lambda: sample.graph().run(program, compile=True), stop, setup, later)
    assert answers(found) == expected


def test_every_edge_of_an_unweighted_graph_weighs_one():
    graph = shoal.Graph(rmat(6))
    assert answers(graph.run(Affine(), compile=True)) == answers(graph.run(Affine(), compile=False))


def draws(vertex):
    for edge in vertex.edges:
        edge.send(vertex.random() * edge.weight)


def reads_the_last_edge(vertex):
    for edge in vertex.edges:
        edge.send(edge.weight)
    return edge.other


def reads_the_other_end(vertex):
    for edge in vertex.edges:
        edge.send(edge.other)


def catches(vertex):
    try:
        for edge in vertex.edges:
            edge.send(1 / edge.weight)
    except ZeroDivisionError:
        pass


def has_its_own_min(vertex, min):
    for edge in vertex.edges:
        edge.send(min(1.0, edge.weight))


def reads_the_inner_loops_edge(vertex):
    for edge in vertex.in_edges:
        for edge in vertex.edges:
            edge.send(1.0)
        vertex.value += edge.weight


def walks_something_else(side):
    for edge in side.edges:
        edge.send(edge.weight)


def test_which_loops_are_rewritten():
    def formula(function):
        edited, found = rewrite_loops([Rounds.compute, function], sends_floats=True)
        return found if edited else "unchanged"

    assert formula(Affine.spread) == (("subtract", 0, ("divide", ("multiply", 1, "weight"), 2)), 3)
    assert formula(Same.spread) is None
    unusual = catches, has_its_own_min, reads_the_inner_loops_edge, walks_something_else
    for function in (draws, reads_the_last_edge, reads_the_other_end, *unusual):
        assert formula(function) == "unchanged"


class Plain(Rounds):
    def spread(self, vertex):
        vertex.send_to_neighbors(vertex.value)


class Overriding(Plain):
    def spread(self, vertex):
        for edge in vertex.edges:
            edge.send(vertex.value * edge.weight)


class Extending(Plain):
    def spread(self, vertex):
        super().spread(vertex)
        for edge in vertex.edges:
            edge.send(vertex.value * edge.weight)


class Naming(Plain):
    def spread(self, vertex):
        Plain.spread(self, vertex)
        for edge in vertex.edges:
            edge.send(vertex.value * edge.weight)


@pytest.mark.parametrize(("cls", "is_pulled"), [(Overriding, True), (Extending, False), (Naming, False)])
def test_an_overridden_broadcast_counts_only_if_it_can_be_called(cls, is_pulled):
    loops = EdgeLoops(sends_floats=True)
    program = NativeProgram(cls(), ["compute"], edit=loops.rewrite)
    assert (loops.formula_of(program) is not None) == is_pulled


class Inverse(Rounds):
    def spread(self, vertex):
        for edge in vertex.edges:
            edge.send(vertex.value / edge.weight)


def test_a_division_by_a_weight_of_zero_fails_at_its_sender():
    graph = graph_of(("a", "b", 1.0), ("b", "c", 2.0), ("b", "a", 0.0))
    with pytest.raises(shoal.ProgramError, match=r"(?s)vertex 'b' in superstep 0.*ZeroDivisionError"):
        graph.run(Inverse(), compile=True)


def test_a_checkpoint_changes_no_digit_of_an_aggregator():
    edges, setup = rmat(9).to_arrow(), Setup(2, Tuning(block_size=200, grain=50))

    def job():
        return shoal.Graph(edges).run(Roots(), compile=True)

    with under(setup):
        plain = job()
    stopped = with_a_break(job, 3, setup, setup)
    assert (answers(stopped), stopped.aggregates) == (answers(plain), plain.aggregates)


class Roots(shoal.VertexProgram[float, float]):
    combiner = sum
    aggregators = {"total": shoal.Sum(float)}

    def initial(self, vertex):
        return vertex.index / 7

    def compute(self, vertex, messages):
        vertex.value = math.sqrt(vertex.value + sum(messages) + vertex.aggregated("total") % 1)
        vertex.aggregate("total", vertex.value)
        if vertex.superstep < 6:
            vertex.send_to_neighbors(vertex.value)
        else:
            vertex.vote_to_halt()


@dataclass
class Wave(shoal.VertexProgram[int, int]):
    """Each vertex notes when the wave reached it, and how many messages came."""

    fails_at: int = -1
    flood: int = 0
    combiner = sum

    def initial(self, vertex):
        return -1

    def compute(self, vertex, messages):
        if vertex.value < 0 and (messages or vertex.index == 0):
            vertex.value = 10**6 * vertex.superstep + sum(messages) + 0 // (vertex.superstep - self.fails_at)
            vertex.send_to_neighbors(1)
            for edge in vertex.edges:
                for _ in range(self.flood * (vertex.superstep == 9)):
                    edge.send(1)
        vertex.vote_to_halt()


@pytest.mark.parametrize("flood", [0, 500])
@pytest.mark.parametrize("sizes", [Tuning(), Tuning(grain=30, wave_bytes=2000), Tuning(block_size=40)])
def test_thin_supersteps_that_stay_in_the_kernel(sizes, flood):
    expected = shoal.Graph(grid(30, 40), directed=False).run(Wave(flood=flood), compile=False)
    with under(Setup(2, sizes)):
        found = shoal.Graph(grid(30, 40), directed=False).run(Wave(flood=flood), compile=True)
    assert (answers(found), found.supersteps) == (answers(expected), expected.supersteps)


def test_thin_supersteps_heed_the_limit_and_name_the_one_that_fails():
    graph = shoal.Graph(grid(1, 300), directed=False)
    with pytest.warns(shoal.ShoalWarning, match="max_supersteps=100"):
        result = graph.run(Wave(), max_supersteps=100, compile=True)
    assert (result.supersteps, max(answers(result).values())) == (100, 99_000_001)
    with pytest.raises(shoal.ProgramError, match="at vertex 77 in superstep 77"):
        graph.run(Wave(fails_at=77), compile=True)
