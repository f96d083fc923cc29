"""Aggregators of arrays and containers, with functions of their own, and with names that are worked out."""

import math
import operator
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from effort import examples
from graphs import answers, graph_of, samples, setups, stops, with_a_break
from hypothesis import given

import shoal

BOTH_WAYS = pytest.mark.parametrize("compiled", [True, False])
EDGES = ("a", "b"), ("a", "c"), ("b", "c"), ("d", "a")


def degrees_of(sample):
    counts = Counter(source for source, _, _ in sample.arcs())
    return {vertex: counts[vertex] for vertex in sorted(sample.vertices)}


class Moments(shoal.VertexProgram[float, int]):
    aggregators = {
        "outer": shoal.Sum(shoal.Array[float], persistent=True),
        "most": shoal.Max(shoal.Array[int]),
        "bits": shoal.Aggregator(int, operator.or_, initial=1 << 40),
        "product": shoal.Aggregator(int, lambda a, b: a * b % 1009, initial=2, persistent=True),
    }

    def initial(self, vertex):
        return 0

    def compute(self, vertex, messages):
        if len(vertex.aggregated("outer")):
            vertex.value += vertex.aggregated("outer")[0, 1] + vertex.aggregated("most")[0]
        point = np.array([vertex.out_degree, 1])
        vertex.aggregate("outer", np.outer(point, point))
        vertex.aggregate("most", point)
        vertex.aggregate("bits", 1 << vertex.out_degree % 30)
        vertex.aggregate("product", vertex.out_degree + 1)
        if vertex.superstep == 2:
            vertex.vote_to_halt()


@BOTH_WAYS
@examples(12)
@given(samples(), stops, setups, setups)
def test_arrays_and_functions(compiled, sample, stop, before, after):
    result = with_a_break(lambda: sample.graph().run(Moments(), compile=compiled), stop, before, after)
    degrees, totals = list(degrees_of(sample).values()), result.aggregates
    points = np.array([[degree, 1] for degree in degrees])
    assert totals["outer"].tolist() == (3 * points.T @ points).tolist()
    assert totals["most"].tolist() == [max(degrees), 1]
    assert totals["bits"] == sum({1 << degree % 30 for degree in degrees}) + (1 << 40)
    assert totals["product"] == 2 * math.prod(degree + 1 for degree in degrees) ** 3 % 1009
    assert set(answers(result).values()) == {3 * sum(degrees) + 2 * max(degrees)}


class Busiest(NamedTuple):
    degree: int
    name: str


def tally(first, second):
    for key, count in second.items():
        first[key] = first.get(key, 0) + count
    return first


class Census(shoal.VertexProgram[int, int]):
    aggregators = {
        "degrees": shoal.Aggregator(dict[int, int], tally, initial={}),
        "sinks": shoal.Aggregator(set, lambda a, b: a | b, initial=set(), persistent=True),
        "busiest": shoal.Max(Busiest),
        "all": shoal.Sum(list[shoal.VertexId]),
    }

    def initial(self, vertex):
        return 0

    def compute(self, vertex, messages):
        vertex.value = vertex.aggregated("degrees").get(vertex.out_degree, 0) + (
            vertex.id in vertex.aggregated("sinks")
        )
        vertex.aggregate("degrees", {vertex.out_degree: 1})
        vertex.aggregate("busiest", Busiest(vertex.out_degree, "v" + str(vertex.index)))
        vertex.aggregate("all", [vertex.id])
        if not vertex.out_degree:
            vertex.aggregate("sinks", {vertex.id})
        if vertex.superstep == 1:
            vertex.vote_to_halt()

    def master(self, control):
        control.aggregated("degrees").clear()  # It is a copy.


@BOTH_WAYS
@examples(12)
@given(samples(), stops, setups, setups)
def test_containers(compiled, sample, stop, before, after):
    result = with_a_break(lambda: sample.graph().run(Census(), compile=compiled), stop, before, after)
    degrees, totals = degrees_of(sample), result.aggregates
    counts = Counter(degrees.values())
    assert totals["degrees"] == counts
    assert totals["sinks"] == [vertex for vertex, degree in degrees.items() if not degree]
    assert totals["busiest"] == max((degree, f"v{index}") for index, degree in enumerate(degrees.values()))
    assert sorted(totals["all"]) == list(degrees)
    assert answers(result) == {vertex: counts[degree] + (not degree) for vertex, degree in degrees.items()}


@dataclass
class Bins(shoal.VertexProgram[float, int]):
    prefix: str = "bin"
    aggregators = {"mean": shoal.Sum(float)} | {f"bin{degree}": shoal.Sum(int) for degree in range(3)}

    def initial(self, vertex):
        return 0

    def compute(self, vertex, messages):
        name = self.prefix + str(vertex.out_degree)
        vertex.value = vertex.aggregated(name if vertex.index else "mean")
        vertex.aggregate(name, 1)
        vertex.aggregate("mean", 0.125)
        if vertex.superstep:
            vertex.vote_to_halt()


@BOTH_WAYS
def test_a_name_can_be_worked_out(compiled):
    result = graph_of(*EDGES).run(Bins(), compile=compiled)
    assert result.aggregates == {"mean": 0.5, "bin0": 1, "bin1": 2, "bin2": 1}
    assert answers(result) == {"a": 0.5, "b": 2, "c": 1, "d": 2}
    with pytest.raises(shoal.ProgramError, match=r"not declared|no aggregator"):
        graph_of(*EDGES).run(Bins("box"), compile=compiled)


@BOTH_WAYS
def test_arrays_of_two_shapes_are_an_error(compiled):
    class Uneven(Moments):
        def compute(self, vertex, messages):
            vertex.aggregate("most", np.ones(1 + vertex.index, np.int64))

    with pytest.raises(shoal.ProgramError, match="one shape"):
        graph_of(*EDGES).run(Uneven(), compile=compiled)


def test_a_wrong_declaration_is_named():
    with pytest.raises(shoal.ProgramError, match=r"Bits.combine\(\) would never be called.*shoal.Aggregator"):

        class Bits(shoal.Sum):
            def combine(self, first, second):
                return first | second

    with pytest.raises(shoal.ProgramError, match="initial value is not of its type"):
        shoal.Aggregator(int, max, initial=0.5)
    with pytest.raises(shoal.ProgramError, match="needs a function"):
        shoal.Aggregator(int, "max", initial=0)
